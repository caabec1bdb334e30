//! Which queues have a sender in this process, which wait for one, and which need none for now.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use indexmap::IndexSet;

use crate::model::{Key, Position};

/// How long the sweep leaves a queue alone that had only what is held back, unless the registry changes.
const STALL: Duration = Duration::from_secs(20);

pub struct Roster {
    most: usize,
    sending: HashSet<Key>,
    /// For a sender's place, in the order of their coming.
    waiting: VecDeque<Key>,
    is_waiting: HashSet<Key>,
    /// Woken while they had a sender, which may have been on its way out.
    woken: HashSet<Key>,
    rests: HashMap<Key, Rest>,
    /// Those with a bound on their backlog that have grown since it was last checked.
    pub grown: IndexSet<Key>,
}

#[derive(Clone, Copy)]
pub enum Rest {
    /// Its endpoint is held or disabled, or another gateway has it. News does not start a sender, and the sweep does.
    UntilDue,
    /// It had nothing that could be sent, as the registry stood. News starts a sender, and the sweep does not.
    Stalled(Position, Instant),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    News,
    /// The sweep found it due, with the registry at this position.
    Sweep(Position),
    /// Its owner has ended its pause.
    Mended,
}

impl Roster {
    pub fn new(most: usize) -> Self {
        Self {
            most,
            sending: HashSet::new(),
            waiting: VecDeque::new(),
            is_waiting: HashSet::new(),
            woken: HashSet::new(),
            rests: HashMap::new(),
            grown: IndexSet::new(),
        }
    }

    pub fn senders(&self) -> usize {
        self.sending.len()
    }

    pub fn is_crowded(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Says whether the caller is to start a sender.
    pub fn call(&mut self, consumer: Key, cause: Cause) -> bool {
        match (self.rests.get(&consumer), cause) {
            (Some(Rest::UntilDue), Cause::News) => return false,
            (Some(Rest::Stalled(then, since)), Cause::Sweep(now)) if *then == now && since.elapsed() < STALL => {
                return false;
            }
            _ => self.rests.remove(&consumer),
        };
        if self.sending.contains(&consumer) {
            if !matches!(cause, Cause::Sweep(_)) {
                self.woken.insert(consumer);
            }
            return false;
        }
        if self.sending.len() < self.most {
            return self.sending.insert(consumer);
        }
        self.wait(consumer);
        false
    }

    fn wait(&mut self, consumer: Key) {
        if self.is_waiting.insert(consumer) {
            self.waiting.push_back(consumer);
        }
    }

    /// A sender says that it is about to look at its queue, and so will see what it was woken for.
    pub fn look(&mut self, consumer: Key) {
        self.woken.remove(&consumer);
    }

    /// A sender ends. Gives the queue that takes its place, which may be its own.
    pub fn leave(&mut self, consumer: Key, rest: Option<Rest>, has_more: bool) -> Option<Key> {
        self.sending.remove(&consumer);
        if self.woken.remove(&consumer) || has_more {
            self.wait(consumer);
        } else if let Some(rest) = rest {
            self.rests.insert(consumer, rest);
        }
        let next = self.waiting.pop_front()?;
        self.is_waiting.remove(&next);
        self.sending.insert(next).then_some(next)
    }

    /// Forgets the rests that no longer say anything.
    pub fn prune(&mut self, exists: impl Fn(Key) -> bool) {
        self.rests.retain(|consumer, rest| {
            exists(*consumer) && !matches!(rest, Rest::Stalled(_, since) if since.elapsed() > STALL)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_take_turns_when_senders_are_scarce() {
        let mut roster = Roster::new(1);
        assert_eq!([1, 2, 3, 2].map(|key| roster.call(Key(key), Cause::News)), [true, false, false, false]);
        assert_eq!(roster.leave(Key(1), None, true), Some(Key(2)));
        assert_eq!(roster.leave(Key(2), None, false), Some(Key(3)));
        assert_eq!(roster.leave(Key(3), None, false), Some(Key(1)));
        assert_eq!(roster.leave(Key(1), None, false), None);
    }

    #[test]
    fn news_for_a_leaving_sender_is_not_missed_and_news_for_a_held_endpoint_starts_none() {
        let mut roster = Roster::new(8);
        let key = Key(1);
        assert!(roster.call(key, Cause::News) && !roster.call(key, Cause::News));
        assert_eq!(roster.leave(key, Some(Rest::Stalled(Position(0), Instant::now())), false), Some(key));
        assert_eq!(roster.leave(key, Some(Rest::UntilDue), false), None);
        assert!(!roster.call(key, Cause::News) && roster.call(key, Cause::Sweep(Position(0))));
    }
}
