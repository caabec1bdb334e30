//! The state of stream processors: compositions, patterns, alerts and replays.
//!
//! - `inputs` has the events that each processor has yet to process, or still holds.
//! - `partitions` has what alerts remember.
//! - `replays` has how far each subscription that starts in the past has got.
//! - `retired` has the former definitions that still have inputs to process.
//! - `lease` says which gateway runs the processors.
//!
//! Apart from new inputs, the first four change only under the log's lock, in the same transaction as the events that a processor emits.

mod inputs;
mod lease;
mod partitions;
mod replays;
mod retired;

pub use inputs::CompositionBacklog;
pub(super) use inputs::pack_inputs;
pub use lease::{STREAM_LEASE, StreamLease};
pub use replays::ReplayCursor;
