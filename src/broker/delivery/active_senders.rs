//! Which queues have a sender in this process, which wait for one, and which need none for the moment.
//!
//! There is a fixed number of slots for senders. When all are taken, further queues wait in line, and each sender
//! gives up its slot after a turn. So the queues are served round-robin.
//!
//! This is plain data. `Delivery` keeps it behind one mutex.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use indexmap::IndexSet;

use crate::model::{Key, Position};

/// How long the sweep skips a [stalled](Dormant::Stalled) queue, unless the registry changes.
const STALL_RECHECK: Duration = Duration::from_secs(20);

/// The senders' slots, by the keys of their consumers.
pub struct ActiveSenders {
    max_senders: usize,
    sending: HashSet<Key>,
    /// The queues that wait for a slot, in the order of their arrival.
    waiting: VecDeque<Key>,
    /// The same queues as a set.
    is_waiting: HashSet<Key>,
    /// The queues that were woken while they had a sender. That sender may have been about to end, and so miss it.
    woken: HashSet<Key>,
    dormant: HashMap<Key, Dormant>,
    /// The queues with a bound on their backlog that may have grown since the bound was last enforced.
    pub bounds_to_check: IndexSet<Key>,
}

/// Why a queue needs no sender for the moment.
#[derive(Clone, Copy)]
pub enum Dormant {
    /// It is backing off or disabled, or another gateway has its lease. The sweep starts a sender when it is due, and
    /// new notifications do not.
    UntilDue,
    /// It had nothing that could be sent, with the registry at this position. New notifications start a sender, but the
    /// sweep does not, as it would find the same withheld notifications each second.
    Stalled { registry: Position, since: Instant },
}

/// Why a queue may need a sender.
#[derive(Clone, Copy, PartialEq)]
pub enum WakeReason {
    /// A commit has added notifications.
    Grew,
    /// The sweep found it due, with the registry at this position.
    Sweep { registry: Position },
    /// Its owner has ended its backoff.
    Resumed,
}

impl ActiveSenders {
    pub fn new(max_senders: usize) -> Self {
        Self {
            max_senders,
            sending: HashSet::new(),
            waiting: VecDeque::new(),
            is_waiting: HashSet::new(),
            woken: HashSet::new(),
            dormant: HashMap::new(),
            bounds_to_check: IndexSet::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.sending.len()
    }

    pub fn has_waiting_queues(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Asks for a slot for a queue. Returns whether it got one, in which case the caller must start its sender.
    pub fn request(&mut self, consumer: Key, reason: WakeReason) -> bool {
        match (self.dormant.get(&consumer), reason) {
            (Some(Dormant::UntilDue), WakeReason::Grew) => return false,
            (Some(Dormant::Stalled { registry: then, since }), WakeReason::Sweep { registry })
                if *then == registry && since.elapsed() < STALL_RECHECK =>
            {
                return false;
            }
            _ => self.dormant.remove(&consumer),
        };
        if self.sending.contains(&consumer) {
            if !matches!(reason, WakeReason::Sweep { .. }) {
                self.woken.insert(consumer);
            }
            return false;
        }
        if self.sending.len() < self.max_senders {
            return self.sending.insert(consumer);
        }
        self.enqueue(consumer);
        false
    }

    fn enqueue(&mut self, consumer: Key) {
        if self.is_waiting.insert(consumer) {
            self.waiting.push_back(consumer);
        }
    }

    /// A sender calls this before it reads its queue, as it will then see whatever it was woken for.
    pub fn clear_wakeup(&mut self, consumer: Key) {
        self.woken.remove(&consumer);
    }

    /// Frees the slot of a sender that ends. Returns the queue that gets the slot, which may be the same one, and whose
    /// sender the caller must start.
    pub fn finish(&mut self, consumer: Key, dormant: Option<Dormant>, has_more: bool) -> Option<Key> {
        self.sending.remove(&consumer);
        if self.woken.remove(&consumer) || has_more {
            self.enqueue(consumer);
        } else if let Some(dormant) = dormant {
            self.dormant.insert(consumer, dormant);
        }
        let next = self.waiting.pop_front()?;
        self.is_waiting.remove(&next);
        self.sending.insert(next).then_some(next)
    }

    /// Forgets the dormant queues whose consumers are deleted, or whose stall is due to be checked again.
    pub fn prune(&mut self, exists: impl Fn(Key) -> bool) {
        self.dormant.retain(|consumer, dormant| {
            exists(*consumer) && !matches!(dormant, Dormant::Stalled { since, .. } if since.elapsed() > STALL_RECHECK)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_take_turns_when_senders_are_scarce() {
        let mut senders = ActiveSenders::new(1);
        assert_eq!([1, 2, 3, 2].map(|key| senders.request(Key(key), WakeReason::Grew)), [true, false, false, false]);
        assert_eq!(senders.finish(Key(1), None, true), Some(Key(2)));
        assert_eq!(senders.finish(Key(2), None, false), Some(Key(3)));
        assert_eq!(senders.finish(Key(3), None, false), Some(Key(1)));
        assert_eq!(senders.finish(Key(1), None, false), None);
    }

    #[test]
    fn a_wakeup_for_an_ending_sender_is_not_missed_and_one_during_a_backoff_starts_none() {
        let mut senders = ActiveSenders::new(8);
        let key = Key(1);
        let registry = Position(0);
        assert!(senders.request(key, WakeReason::Grew) && !senders.request(key, WakeReason::Grew));
        assert_eq!(senders.finish(key, Some(Dormant::Stalled { registry, since: Instant::now() }), false), Some(key));
        assert_eq!(senders.finish(key, Some(Dormant::UntilDue), false), None);
        assert!(!senders.request(key, WakeReason::Grew) && senders.request(key, WakeReason::Sweep { registry }));
    }
}
