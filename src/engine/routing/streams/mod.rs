//! Stream processing: compositions, patterns, alerts, replays, and queries of past events.
//!
//! Routing does not run compositions and patterns. It only stores an input for each one that an event concerns. The
//! broker later reads the inputs back in order, and gives them to a [`StreamProcessor`], which holds a composition's
//! window or a pattern's partial matches. The processor's [`StreamOutput`] has the new events, and says which inputs
//! are still needed. After a restart, the state is rebuilt from those inputs. An alert keeps no
//! input: its output has the partitions that have changed, and it is rebuilt from those.
//!
//! A [`HistoryMatcher`] tries events from the log on one subscription, for a replay or a query.
//!
//! # Concurrency
//!
//! A processor is mutable state with one owner. It takes no locks, and can move between threads. A history matcher is
//! immutable, and can be shared.

mod alert;
mod composition;
mod definition;
mod history;
mod pattern;
mod processor;
mod step;

pub use self::definition::{RetiredDefinition, Retirement, StreamDefinition};
pub use self::history::{HistoryMatcher, HistoryOutcome, PastSearch};
pub use self::processor::StreamProcessor;
pub use self::step::{StoredInput, StreamContext, StreamFault, StreamOutput};
