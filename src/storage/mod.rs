//! Every SQL statement of the gateway, on SQLite and Postgres.
//!
//! Storage reads and writes plain rows. It does not know what a match is or who may see what: the broker decides, and
//! storage records the decision. Nothing outside this module sees SQL, sqlx, or which database is in use.
//!
//! There are three handles:
//!
//! - [`Store`] reads, and makes the writes that need no position in the log.
//! - [`LogWriter`] is a transaction that holds the log's lock. Whatever takes a position is written through it, or is
//!   [appended](Store::append_packed).
//! - [`RawQueues`] reads the notifications in queues, with no access check. Only `broker::queues` has it.
//!
//! Each submodule adds the methods of its own tables to those handles:
//!
//! | Module | What it stores |
//! |---|---|
//! | `log`, `journal` | The log's lock and positions, and the order in which one commit is written |
//! | `events` | Events, their attachments, and the last event on each topic |
//! | `queues` | Notifications, leases, dead letters, delivery attempts and reviews |
//! | `tally` | What each commit adds to the subscriptions' counts and to the last events on topics |
//! | `records` | The current records of keyed sources, and what each route was sent of them |
//! | `releases` | Which copy each release has made of each current record |
//! | `deliveries` | Who has had which event, and what was made from it |
//! | `recalls` | The recalls that are not finished |
//! | `streams` | The inputs, replay cursors and retired definitions of stream processors |
//! | `registry` | Entries, the audit log, and the state that belongs to an entry |
//! | `federation` | This node, its links to peers, and the events that have arrived from them |
//! | `inputs` | Which gateway reads each input, its positions in a broker's log, and the messages that it has rejected |
//! | `requests` | Idempotency receipts and nonces, which recognise a repeated request |
//!
//! Beside them, `backend` hides the two drivers, `packing` encodes many items as one value, `open` and `upgrade` prepare
//! a database, `health` checks that it may still be used, `encryption` protects stored credentials, and `retention`
//! deletes old rows. The schema is in
//! `migrations/`. Some of its names differ from the code's: `holdings` has sent records, `former_records` has
//! tombstones, and a `reader` is a stream processor.
//!
//! # Concurrency
//!
//! Any task may use a [`Store`], and on Postgres several gateways share one database. A [`LogWriter`] runs alone
//! across all of them, unless it is in a lane. Queues are worked on beside the log: on Postgres they wait for a [`LogWriter`] only if that
//! edits queues, while on SQLite all writes share one connection. So a task that holds a [`LogWriter`] may read through
//! the [`Store`], but must not write through it. Reading a queue, a subscription's counts or a topic's last event is a
//! write in this sense, as it first brings those up to date.
//!
//! Leases are timed by the database's clock, as the gateways' clocks may differ.

mod backend;
mod deliveries;
mod encryption;
mod events;
mod federation;
mod health;
mod inputs;
mod journal;
mod log;
mod open;
mod packing;
mod queues;
mod recalls;
mod records;
mod registry;
mod releases;
mod requests;
mod retention;
mod streams;
mod tally;
mod upgrade;

use std::sync::Arc;

pub use backend::{Durability, Opening, Page, wait_for_writer};
use backend::{Fence, Pool};
pub use deliveries::{DeliveryCursor, Descent};
pub use encryption::{EncryptionKey, Keyring};
pub use events::{EventRange, LatestOnTopic};
pub use federation::{CausingEvent, LinkState, LinkTraffic, PeerExchange};
pub use inputs::{ReaderReport, ReaderRow};
pub use journal::{Appended, PackedAppend, QueueChanges};
pub use log::LogWriter;
pub use open::Database;
pub use queues::{
    ActivityCount, ActivityKind, Additions, Backoff, DataForm, DropSelection, DueQueues, EndpointState, Failure,
    FailureCount, HeadLimits, Hint, LEASE_DURATION, LeaseAction, LogTail, MAX_INLINE_DATA_BYTES,
    NotificationUnderReview, QueueCounts, QueueEntry, QueueGroup, RawQueues, Settlement, Settlements, StoredHead,
    Withdrawal,
};
use queues::{Distribution, HintChannel};
pub use records::{CatchUpCursor, CatchUpKey};
pub use registry::{AuditQuery, ChangeRow, PatchRow, SetMembers, SetName, StandingResults, StoredChange, TableChange};
pub use releases::{ReleaseFailures, ReleasedRecord};
pub use requests::{IdempotencyReceipt, Receipts};
pub use streams::{CompositionBacklog, ReplayCursor, STREAM_LEASE, StreamLease};

/// A handle on the database. Its clones share the same connections.
#[derive(Clone)]
pub struct Store {
    /// Kept apart from `writers`, so that whoever holds the log's lock can still read while others wait for the lock.
    readers: Pool,
    writers: Pool,
    fence: Fence,
    key: Arc<EncryptionKey>,
    distribution: Arc<Distribution>,
    /// `None` on SQLite, which only one gateway uses, and behind a pooler.
    hints: Option<Arc<HintChannel>>,
}

impl Store {
    /// Closes the connections.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}
