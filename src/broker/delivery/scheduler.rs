//! Decides when a queue gets a sender.
//!
//! Three things can start one: a commit on this gateway that adds to the queue, the end of a backoff by the owner's
//! request, and the sweep. The sweep asks the database each second which queues are due. It is what finds an elapsed
//! backoff, the commits of other gateways, and the queues of a gateway that has died. It leaves a sender
//! that keeps up alone. A sender is made to read its queue only if a notification has outlasted two sweeps.
//!
//! Any task may call these methods. They take only the mutexes of the active senders and of the wakeups, briefly.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;

use super::active_senders::WakeReason;
use super::{Delivery, SWEEP_INTERVAL, sender};
use crate::broker::commit::QueueObserver;
use crate::engine::routing::Snapshot;
use crate::model::{Key, Label, Position};
use crate::storage::{DueQueues, Hint};

/// The least time between two reads of the log's tail, so that under load each takes in many commits.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(15);

impl QueueObserver for Delivery {
    fn queues_grew(self: Arc<Self>, snapshot: &Snapshot, consumers: HashSet<Key>) {
        self.replica.store.hint(consumers.iter().copied(), Hint::Grew);
        self.wake(snapshot, consumers, WakeReason::Grew);
    }
}

impl Delivery {
    /// Starts the senders of queues whose backoff has been ended, or whose endpoint has been enabled or replaced.
    pub fn resume_queues(self: &Arc<Self>, snapshot: &Snapshot, consumers: impl IntoIterator<Item = Key>) {
        let consumers: HashSet<_> = consumers.into_iter().collect();
        self.replica.store.hint(consumers.iter().copied(), Hint::Resumed);
        self.wake(snapshot, consumers, WakeReason::Resumed);
    }

    /// Sweeps, and keeps up with the other gateways. It runs until it is dropped.
    pub(super) async fn run_scheduler(self: Arc<Self>) {
        let on_hint = |consumer, hint| match hint {
            Hint::Grew => self.note_growth(consumer),
            Hint::Resumed => self.read_again(consumer),
        };
        tokio::join!(self.sweep(), self.follow_log(), self.replica.store.exchange_hints(on_hint));
    }

    /// Tells a queue's readers that another gateway has added to it.
    fn note_growth(&self, consumer: Key) {
        self.replica.queues.mailboxes.note_growth(consumer);
        self.wakeups.wake(consumer);
    }

    /// Hands the senders here what has been committed for them while other gateways were committing too.
    async fn follow_log(&self) {
        let queues = &self.replica.queues;
        loop {
            let mut consumers = queues.mailboxes.wait_until_behind().await;
            consumers.extend(queues.follow_log(&self.replica.cached()).await);
            consumers.into_iter().for_each(|consumer| self.wakeups.wake(consumer));
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    }

    /// Has a queue's readers look at the database, as it may have something that no commit here has handed over.
    fn read_again(&self, consumer: Key) {
        self.replica.queues.mailboxes.close(consumer);
        self.wakeups.wake(consumer);
    }

    async fn sweep(self: &Arc<Self>) {
        let mut last_sweep = Position::default();
        loop {
            // The store logs a failure, and the next round tries again.
            let due = self.replica.store.queues_due(&self.settings.lease_holder, SWEEP_INTERVAL).await;
            if let (Ok(DueQueues { queues, as_of }), Ok(snapshot)) = (due, self.replica.fresh().await) {
                self.active_senders().prune(|consumer| snapshot.consumers.by_key(consumer).is_some());
                let handed_over = self.replica.queues.mailboxes.position();
                for &(consumer, oldest) in &queues {
                    if oldest <= last_sweep {
                        self.read_again(consumer);
                    } else if oldest > handed_over {
                        self.note_growth(consumer);
                    }
                }
                last_sweep = as_of;
                let consumers = queues.into_iter().map(|(consumer, _)| consumer).collect();
                self.wake(&snapshot, consumers, WakeReason::Sweep { registry: snapshot.position });
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    /// Wakes whoever waits on these queues, and starts a sender for each that needs one.
    fn wake(self: &Arc<Self>, snapshot: &Snapshot, consumers: HashSet<Key>, reason: WakeReason) {
        for entry in consumers.into_iter().filter_map(|key| snapshot.consumers.by_key(key)) {
            let consumer = entry.meta.key;
            match reason {
                WakeReason::Grew => self.wakeups.wake(consumer),
                WakeReason::Resumed => self.read_again(consumer),
                WakeReason::Sweep { .. } => {}
            }
            let mut active_senders = self.active_senders();
            if entry.spec.options().backlog.is_some() {
                active_senders.bounds_to_check.insert(consumer);
            }
            // If the owner may receive nothing, a sender would scan the whole backlog for each new notification, only
            // to find that all of it is withheld.
            let may_receive = || snapshot.access.entry_reader(&entry.meta).may_receive(&Label::default());
            let needs_sender = entry.spec.endpoint.is_some()
                && may_receive()
                && !self.stopping.is_cancelled()
                && active_senders.request(consumer, reason);
            if active_senders.has_waiting_queues() {
                self.slot_is_wanted.notify_one();
            }
            drop(active_senders);
            if needs_sender {
                sender::spawn(self, consumer);
            }
        }
    }
}
