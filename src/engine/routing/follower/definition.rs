//! What a composition, a pattern or a replay reads its events under, and what a change of the registry does to that.
//!
//! A reader runs behind the log, so a change may come before it has read all that was accepted for it. Its former
//! definition is then *retired*: it is stored, reads up to the position of the change, and only then gives way to the next.

use std::sync::Arc;

use crate::engine::routing::{Change, Composer, Item, Snapshot, SubscriptionEntry};
use crate::model::{Entry, Key, Kind, Position, Stamp, Status, Timestamp};

/// One version of a reader's entry.
#[derive(Clone)]
pub enum Definition {
    Composition(Arc<Entry<Composer>>),
    Subscription(Arc<SubscriptionEntry>),
}

/// How a definition ends.
#[derive(Clone, Copy, PartialEq)]
pub struct Retirement {
    /// The key of the reader's entry.
    pub reader: Key,
    /// The position of the change.
    pub until: Position,
    pub time: Timestamp,
    /// It has yet to be sent past events.
    pub is_replaying: bool,
    /// The next definition goes on with its window, or its partial matches.
    pub keeps_state: bool,
    /// The next definition goes on with its replay.
    pub keeps_cursor: bool,
    /// The rest of its replay is given up.
    pub abandons_replay: bool,
}

#[derive(Clone)]
pub struct Retired {
    pub definition: Definition,
    pub retirement: Retirement,
}

impl Definition {
    /// `None` for an entry of another kind.
    pub fn of(Change { stamp, item, .. }: Change) -> Option<Self> {
        match item? {
            Item::Composition(spec) => Some(Self::Composition(Entry { stamp, spec }.into())),
            Item::Subscription(spec) => Some(Self::Subscription(Entry { stamp, spec }.into())),
            _ => None,
        }
    }

    pub fn stamp(&self) -> &Stamp {
        match self {
            Self::Composition(entry) => &entry.stamp,
            Self::Subscription(entry) => &entry.stamp,
        }
    }

    /// Whether the two are sure to make the same state of the same inputs.
    pub(super) fn is_compiled_as(&self, other: &Self) -> bool {
        match (self, other) {
            _ if self.stamp().position == other.stamp().position => true,
            (Self::Composition(one), Self::Composition(other)) => Arc::ptr_eq(&one.spec.plan, &other.spec.plan),
            (Self::Subscription(one), Self::Subscription(other)) => Arc::ptr_eq(&one.spec.plan, &other.spec.plan),
            _ => false,
        }
    }

    /// All that it says, without the gateway's own notes in it.
    fn content(&self) -> impl PartialEq {
        let item = match self {
            Self::Composition(entry) => {
                let mut composer = entry.spec.clone();
                composer.spec.trouble = None;
                Item::Composition(composer)
            }
            Self::Subscription(entry) => {
                let mut subscription = entry.spec.clone();
                subscription.details.change_extras(|extras| {
                    extras.is_replaying = false;
                    extras.pattern.iter_mut().for_each(|pattern| pattern.trouble = None);
                });
                Item::Subscription(subscription)
            }
        };
        (item.encode().ok(), &self.stamp().label, &self.stamp().standing)
    }
}

impl Snapshot {
    /// `None` if the key is no composition's or subscription's.
    pub fn definition(&self, key: Key) -> Option<Definition> {
        let composition = self.compositions.shelf.by_key(key).cloned().map(Definition::Composition);
        composition.or_else(|| self.subscriptions.shelf.by_key(key).cloned().map(Definition::Subscription))
    }

    /// How a change on the way from this snapshot to `after` ends a reader's definition, if it does.
    pub fn retirement(&self, change: &Change, after: &Self, time: Timestamp) -> Option<Retirement> {
        let reader =
            Some(change.stamp.key).filter(|_| matches!(change.kind, Kind::Composition | Kind::Subscription))?;
        let old = self.definition(reader)?;
        let new = after.definition(reader);
        let until = change.stamp.position;
        let mut retirement = Retirement {
            reader,
            until,
            time,
            is_replaying: false,
            keeps_state: new.is_some(),
            keeps_cursor: false,
            abandons_replay: false,
        };
        if let Definition::Subscription(entry) = &old {
            let before = entry.spec.extras();
            if before.pattern.is_none() && !before.is_replaying {
                return None;
            }
            let next = after.subscriptions.shelf.by_key(reader).map(|entry| &entry.spec.details);
            retirement.keeps_cursor = before.is_replaying && next.is_some_and(|it| it.extras().since == before.since);
            // The rest of a replay is given up if it is paused, or if those whom it is for are gone.
            let has_readers = !after.consumers_of(entry).is_empty()
                && entry.spec.subscriber.as_ref().is_none_or(|id| after.subscribers.get(id).is_some());
            retirement.is_replaying =
                retirement.keeps_cursor || (before.is_replaying && !entry.spec.paused && has_readers);
            retirement.abandons_replay = before.is_replaying && !retirement.is_replaying;
            retirement.keeps_state = next.is_some_and(|next| {
                let runs = before.pattern.as_ref().zip(next.extras().pattern.as_ref());
                runs.is_some_and(|(before, next)| before.run == next.run)
                    && (next.status(time) == Status::Active || next.extras().is_replaying)
            });
        }
        new.is_none_or(|new| new.content() != old.content()).then_some(retirement)
    }

    /// The registry with one version of a subscription in place of today's. A pause only holds a replay up, so it has none.
    pub fn with_subscription(&self, Entry { stamp, spec }: &SubscriptionEntry) -> Self {
        let mut next = self.clone();
        let mut spec = spec.clone();
        spec.details.paused = false;
        next.apply(Change { kind: Kind::Subscription, stamp: stamp.clone(), item: Some(Item::Subscription(spec)) });
        next.position = self.position;
        next
    }
}
