//! Reads queues for those who may see what is in them.
//!
//! A notification was cleared for its consumer when it was queued, but labels, claims and constraints may have changed
//! since. So every read of a queue goes through [`Queues`], which takes three steps:
//!
//! 1. It carries out the reviews that registry changes have made due (`review`). Those decide the questions that need
//!    an event's content, and store the verdict with the notification.
//! 2. It reads entries from storage, and puts each through the reader's [`ExitCheck`]. A notification that fails is
//!    withheld: it stays in the queue, and the read skips it. Nothing in the database marks it, because the answer
//!    depends on the reader's token and changes with the registry.
//! 3. It returns the rest as [`Cleared`](crate::engine::access::Cleared) values, which are all that delivery can send.
//!
//! A withheld notification is also not counted, and cannot be acknowledged or replayed. [`Queues`] owns storage's only
//! handle on queued notifications, so no other code can skip these steps. What a commit hands straight to a sender
//! (`mailbox`) passes the same check.
//!
//! [`EventHistory`] does the same job for past events that are queried or replayed: it brings their labels up to date.
//!
//! # Concurrency
//!
//! Any task on any gateway may call any method, and none takes the log's lock. Pulls of one queue take turns on the
//! queue's row in the database. The only shared memory is the mailboxes and the cache of queues that need no review,
//! each behind a mutex that is never held across an `await`. Do not read a queue while holding a log transaction, as
//! the read may have to wait for that.

mod dead_letters;
mod history;
mod mailbox;
mod pull;
mod review;
mod verdicts;

use std::sync::atomic::{AtomicBool, Ordering};

use review::Reviewer;

use crate::engine::access::Cleared;
use crate::engine::routing::{ExitCheck, Snapshot};
use crate::model::{Key, Limits, Originals, QueuedNotification, Result};
use crate::storage::{HeadLimits, QueueCounts, QueueEntry, RawQueues, StoredHead};

pub use dead_letters::DeadLetterSelection;
pub use history::{EventHistory, relabel_sent_records};
pub use mailbox::{Committed, MAX_AGE, Mailbox, Mailboxes, data_form};
pub use pull::{PullOptions, StreamProgress};

/// Reads and consumes queues, with the access check. A gateway has one.
pub struct Queues {
    raw: RawQueues,
    reviewer: Reviewer,
    pub mailboxes: Mailboxes,
}

/// The first notifications of a queue that are due and not withheld, in the order of delivery.
pub struct QueueHead {
    pub items: Vec<Cleared<QueuedNotification>>,
    /// The size of the next notification, if the limit on bytes is what kept it out.
    pub next_size: Option<usize>,
    /// Whether a limit has kept a notification out.
    pub has_more: bool,
}

fn may_leave(check: ExitCheck<'_>, entry: &QueueEntry) -> bool {
    check.clear(entry.attributes.clone()).is_some()
}

impl Queues {
    /// `limits` bound the reasoning that reviews do.
    pub fn new(raw: RawQueues, limits: Limits) -> Self {
        Self { raw, reviewer: Reviewer::new(limits), mailboxes: Mailboxes::default() }
    }

    /// Carries out the reviews that a queue is due. Every read of a queue starts with it.
    async fn review(&self, check: ExitCheck<'_>) -> Result<()> {
        self.reviewer.review(&self.raw, check).await
    }

    /// Reads the head of a queue, and leaves it there. It is for a link's outbox, which deletes what it has sent once
    /// that is accepted.
    pub async fn peek(&self, check: ExitCheck<'_>, limits: HeadLimits) -> Result<QueueHead> {
        self.review(check).await?;
        let head = self.raw.head(check.consumer.key, limits, &|it| may_leave(check, it), |_| false).await?;
        self.load(check, head, Originals::None).await
    }

    /// Reads the head of a queue for its sender, without the entries that `skip` accepts. If that is all of the queue,
    /// the mailbox is open afterwards, and has what follows.
    pub async fn read_for_sender(
        &self,
        mailbox: &mut Mailbox<'_>,
        check: ExitCheck<'_>,
        limits: HeadLimits,
        originals: Originals,
        skip: impl FnMut(&QueueEntry) -> bool,
    ) -> Result<QueueHead> {
        self.review(check).await?;
        mailbox.open();
        let has_withheld = AtomicBool::new(false);
        let is_visible = |entry: &QueueEntry| {
            let may_leave = may_leave(check, entry);
            has_withheld.fetch_or(!may_leave, Ordering::Relaxed);
            may_leave
        };
        let head = self.raw.head(check.consumer.key, limits, &is_visible, skip).await?;
        let has_withheld = has_withheld.into_inner();
        match head.complete_up_to {
            Some(position) => mailbox.continue_after(position, has_withheld.then_some(check.snapshot.position)),
            None => mailbox.close(),
        }
        self.load(check, head, originals).await
    }

    /// Brings the open mailboxes up to the end of the log, and returns the queues that have gained something by that.
    pub async fn follow_log(&self, snapshot: &Snapshot) -> Vec<Key> {
        let mailboxes = &self.mailboxes;
        // The store logs a failure, and the senders then read their own queues.
        let tail = self.raw.tail_after(mailboxes.position(), |consumer| mailboxes.is_open(consumer)).await;
        mailboxes.hand_over_tail(tail.ok(), snapshot)
    }

    /// Makes the notifications of a head, with their labels brought up to date.
    async fn load(&self, check: ExitCheck<'_>, head: StoredHead, originals: Originals) -> Result<QueueHead> {
        let StoredHead { entries, next_size, complete_up_to } = head;
        let consumer = check.snapshot.consumers.by_key(check.consumer.key);
        let form = mailbox::data_form(consumer.map(|entry| &entry.spec.details), originals);
        let notifications = self.raw.notifications(entries, form).await?;
        let items = notifications.into_iter().filter_map(|notification| check.clear(notification)).collect();
        Ok(QueueHead { items, next_size, has_more: complete_up_to.is_none() })
    }

    /// Counts the notifications of a queue that are not withheld.
    pub async fn count(&self, check: ExitCheck<'_>) -> Result<QueueCounts> {
        self.review(check).await?;
        self.raw.count(check.consumer.key, &|entry| may_leave(check, entry)).await
    }
}
