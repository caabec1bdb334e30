//! Consumers' queues.
//!
//! A queue is one row of `queues`, and the rows of `notifications` that name its consumer. A notification's row lives
//! until it is delivered, acknowledged, dropped or expired. If its `failed` is set, it is a dead letter. The order of
//! delivery is the highest priority first, and then the lowest position.
//!
//! - A commit adds notifications (`enqueue`), counts them (`activity`), and tells other gateways (`hints`).
//! - [`RawQueues`] reads them (`read`) and changes them for a consumer (`consume`, `reviews`). It checks no access:
//!   `broker::queues` does, and passes down the classes of notifications to skip (`class`).
//! - A sender holds its queue's lease and records its requests (`leases`, `attempts`).
//! - `backlogs` measures queues and cuts them back.
//!
//! # Concurrency
//!
//! Only a commit adds notifications, under the log's lock. Consuming them needs no such lock. A transaction that
//! changes both a queue's row and its notifications should lock the queue's row first, so that no two wait for each
//! other.

mod activity;
mod attempts;
mod backlogs;
mod class;
mod consume;
mod enqueue;
mod hints;
mod leases;
mod raw;
mod read;
mod reviews;
mod state;

pub use activity::{ActivityCount, ActivityKind};
pub use backlogs::{DropSelection, QueueGroup};
pub use class::{ClassId, ClassSet, Classified};
pub use leases::{Backoff, EndpointState, FailedBatch, LEASE_DURATION, LeaseAction, Settlement};
pub use raw::{QueueReader, RawQueues};
pub use read::{HeadLimits, QueuePart};
pub use reviews::NotificationUnderReview;
