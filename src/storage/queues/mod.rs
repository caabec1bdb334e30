//! Consumers' queues.
//!
//! A notification is stored as an *entry* (`entry`), and passes through two tables:
//!
//! 1. A commit appends all its entries to the *intake*, whichever queues they are for (`enqueue`). That writes a page
//!    or two, where adding to each queue would write a page for each.
//! 2. A moment later, the entries of many commits are *distributed* together to their queues (`intake`). There they lie
//!    in *chunks* (`chunks`, `rewrite`) until they are delivered, acknowledged, dropped or expired. An entry that has
//!    been delivered by then is never put in a chunk.
//!
//! Whoever reads or changes a queue distributes the intake first, so nothing outside this module sees the two steps.
//! The order of delivery is the highest priority first, and then the lowest position.
//!
//! - [`RawQueues`] reads entries (`read`) and changes them for a consumer (`consume`, `reviews`). It checks no access:
//!   `broker::queues` does, and passes down which entries to skip.
//! - A sender holds its queue's lease and records its requests (`leases`, `attempts`).
//! - `backlogs` cuts queues back, `counts`, `classes` and `activity` measure them, and `keyed` follows changes to keyed records.
//! - `recording` adds what happens to entries to the delivery record, and `recall` takes recalled events out of the queues.
//! - `hints` tells other gateways that a queue has grown, and `tail` reads what they have added.
//!
//! # Concurrency
//!
//! Only a commit adds to the intake. Consuming does not need the log's lock. On Postgres, a transaction
//! takes its locks in this order, so that no two wait for each other:
//!
//! 1. The log's, if it needs that.
//! 2. The intake's, if it distributes, changes several queues or a link with its queue, or holds the log's lock.
//! 3. The row of each queue whose chunks it rewrites.

mod activity;
mod attempts;
mod backlogs;
mod chunks;
mod classes;
mod consume;
mod counts;
mod enqueue;
mod entry;
mod hints;
mod intake;
mod keyed;
mod leases;
mod raw;
mod read;
mod recall;
mod recording;
mod reviews;
mod rewrite;
mod scan;
mod state;
mod tail;

pub use activity::{ActivityCount, ActivityKind};
pub use backlogs::DropSelection;
pub(super) use chunks::{chunks_referring_to, insert_entries, visit_entries};
pub use counts::QueueGroup;
pub use enqueue::MAX_INLINE_DATA_BYTES;
pub(super) use enqueue::{new_entries, pack_intake, store_apart};
pub use entry::{DataForm, QueueEntry};
pub(super) use entry::{Made, Progress, RecordHash};
pub use hints::Hint;
pub(super) use hints::HintChannel;
pub(super) use intake::{Distribution, lock_intake};
pub(super) use keyed::Renewal;
pub use leases::{
    Backoff, DueQueues, EndpointState, Failure, FailureCount, LEASE_DURATION, LeaseAction, Settlement, Settlements,
};
pub use raw::RawQueues;
pub use read::{HeadLimits, QueueCounts, StoredHead};
pub use recall::Withdrawal;
pub(super) use recording::record_entries;
pub use reviews::NotificationUnderReview;
pub(super) use rewrite::{Edit, edit_at, lock_queues};
pub use tail::{Additions, LogTail};
