//! Events, their attachments, and the last event on each topic.
//!
//! An event is one row of `events`, keyed by its position. It is written under the log's lock, and then only read,
//! from any task, until retention deletes it. Its notifications, stream inputs and keyed record refer to that row.

mod attachments;
mod extras;
mod history;
mod row;
mod topics;

pub(super) use extras::EventExtras;
pub use history::EventRange;
pub(super) use history::past_events;
pub(super) use row::{decode_event, event_columns};
pub use topics::LatestOnTopic;
