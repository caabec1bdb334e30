//! What a composition, a pattern or a replay reads its events under, and what a change of the registry does to that.
//!
//! A reader runs behind the log, so a change may come before it has read all that was accepted for it. Its former
//! definition is then *retired*: it is stored, reads up to the position of the change, and only then gives way to the next.

use std::sync::Arc;

use crate::engine::routing::{CompiledComposition, EntryContent, RegistryChange, Snapshot, SubscriptionEntry};
use crate::model::{Entry, EntryMetadata, Key, Kind, Position, Status, Timestamp};

/// One version of a reader's entry.
#[derive(Clone)]
pub enum StreamDefinition {
    Composition(Arc<Entry<CompiledComposition>>),
    Subscription(Arc<SubscriptionEntry>),
}

/// How a definition ends.
#[derive(Clone, Copy, PartialEq)]
pub struct Retirement {
    /// The key of the reader's entry.
    pub processor: Key,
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
pub struct RetiredDefinition {
    pub definition: StreamDefinition,
    pub retirement: Retirement,
}

impl StreamDefinition {
    /// `None` for an entry of another kind.
    pub fn of(RegistryChange { meta, content: item, .. }: RegistryChange) -> Option<Self> {
        match item? {
            EntryContent::Composition(spec) => Some(Self::Composition(Entry { meta, spec }.into())),
            EntryContent::Subscription(spec) => Some(Self::Subscription(Entry { meta, spec }.into())),
            _ => None,
        }
    }

    pub fn meta(&self) -> &EntryMetadata {
        match self {
            Self::Composition(entry) => &entry.meta,
            Self::Subscription(entry) => &entry.meta,
        }
    }

    /// Whether the two are sure to make the same state of the same inputs.
    pub(super) fn is_compiled_as(&self, other: &Self) -> bool {
        match (self, other) {
            _ if self.meta().position == other.meta().position => true,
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
                EntryContent::Composition(composer)
            }
            Self::Subscription(entry) => {
                let mut subscription = entry.spec.clone();
                subscription.details.change_extras(|extras| {
                    extras.is_replaying = false;
                    extras.pattern.iter_mut().for_each(|pattern| pattern.trouble = None);
                });
                EntryContent::Subscription(subscription)
            }
        };
        (item.encode().ok(), &self.meta().label, &self.meta().stored_claims)
    }
}

impl Snapshot {
    /// `None` if the key is no composition's or subscription's.
    pub fn stream_definition(&self, key: Key) -> Option<StreamDefinition> {
        let composition = self.compositions.table.by_key(key).cloned().map(StreamDefinition::Composition);
        composition.or_else(|| self.subscriptions.table.by_key(key).cloned().map(StreamDefinition::Subscription))
    }

    /// How a change on the way from this snapshot to `after` ends a reader's definition, if it does.
    pub fn retirement_caused_by(&self, change: &RegistryChange, after: &Self, time: Timestamp) -> Option<Retirement> {
        let reader = Some(change.meta.key).filter(|_| matches!(change.kind, Kind::Composition | Kind::Subscription))?;
        let old = self.stream_definition(reader)?;
        let new = after.stream_definition(reader);
        let until = change.meta.position;
        let mut retirement = Retirement {
            processor: reader,
            until,
            time,
            is_replaying: false,
            keeps_state: new.is_some(),
            keeps_cursor: false,
            abandons_replay: false,
        };
        if let StreamDefinition::Subscription(entry) = &old {
            let before = entry.spec.extras();
            if before.pattern.is_none() && !before.is_replaying {
                return None;
            }
            let next = after.subscriptions.table.by_key(reader).map(|entry| &entry.spec.details);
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
    pub fn with_subscription_version(&self, Entry { meta, spec }: &SubscriptionEntry) -> Self {
        let mut next = self.clone();
        let mut spec = spec.clone();
        spec.details.paused = false;
        next.apply(RegistryChange {
            kind: Kind::Subscription,
            meta: meta.clone(),
            content: Some(EntryContent::Subscription(spec)),
        });
        next.position = self.position;
        next
    }
}
