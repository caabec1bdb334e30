//! Events, their attachments, and the last event on each topic.
//!
//! The events of a commit are packed into a few rows of `segments` (`segment`). They are written once,
//! and then only read, from any task, until retention deletes them or a
//! `recall` blanks them. Notifications, stream inputs and keyed records
//! refer to an event by its position.
//!
//! | To find an event by | Read |
//! |---|---|
//! | Its position | `load` |
//! | Its id or its time | `search`, which gives positions |

mod attachments;
mod extras;
mod history;
mod load;
mod recall;
mod search;
mod segment;
mod topics;

pub(super) use attachments::pack_attachments;
pub(super) use extras::EventExtras;
pub use history::EventRange;
pub(super) use load::{Parts, load_events, load_page};
pub(super) use search::{TimeRange, ids_among, positions_by_time, positions_in_order};
pub(super) use segment::{MAX_SPAN_MILLIS, pack_events, rewrite_segment};
pub use topics::LatestOnTopic;
