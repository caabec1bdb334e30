//! Versions of stream processors' entries, and what a change of the registry does to them.
//!
//! A processor runs behind the log, so its entry may change before it has read all the inputs that were accepted for
//! it. The old definition is then *retired*. It is stored, goes on reading up to the position of the change, and only
//! then gives way to the new one.

use std::sync::Arc;

use crate::engine::routing::entries::{CompiledComposition, EntryContent, RegistryChange, SubscriptionEntry};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Entry, EntryMetadata, Key, Kind, Position, Status, Timestamp};

/// One version of the entry of a composition, or of a subscription with a pattern, an alert or a replay.
#[derive(Clone)]
pub enum StreamDefinition {
    Composition(Arc<Entry<CompiledComposition>>),
    Subscription(Arc<SubscriptionEntry>),
}

/// How a definition ends, and what the definition that replaces it inherits.
#[derive(Clone, Copy, PartialEq)]
pub struct Retirement {
    /// The key of the processor's entry.
    pub processor: Key,
    /// The position of the change that ends the definition.
    pub until: Position,
    pub time: Timestamp,
    /// Whether the retired definition has yet to be sent past events.
    pub is_replaying: bool,
    /// Whether the next definition inherits the window, the partial matches or the partitions.
    pub keeps_state: bool,
    /// Whether the next definition continues the replay.
    pub keeps_cursor: bool,
    /// Whether the rest of the replay is given up.
    pub abandons_replay: bool,
}

/// A definition that has been replaced or deleted, and still has inputs to read.
#[derive(Clone)]
pub struct RetiredDefinition {
    pub definition: StreamDefinition,
    pub retirement: Retirement,
}

impl StreamDefinition {
    /// The definition that a change writes. `None` for a deletion, or for an entry of another kind.
    pub fn of(RegistryChange { meta, content, .. }: RegistryChange) -> Option<Self> {
        match content? {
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

    /// Whether the two are certain to build the same state from the same inputs.
    pub(super) fn is_compiled_as(&self, other: &Self) -> bool {
        match (self, other) {
            _ if self.meta().position == other.meta().position => true,
            (Self::Composition(one), Self::Composition(other)) => Arc::ptr_eq(&one.spec.plan, &other.spec.plan),
            (Self::Subscription(one), Self::Subscription(other)) => Arc::ptr_eq(&one.spec.plan, &other.spec.plan),
            _ => false,
        }
    }

    /// What the owner has written, for comparison. It leaves out the status that the gateway keeps in the entry.
    fn content(&self) -> impl PartialEq {
        let content = match self {
            Self::Composition(entry) => {
                let mut composition = entry.spec.clone();
                composition.spec.trouble = None;
                EntryContent::Composition(composition)
            }
            Self::Subscription(entry) => {
                let mut subscription = entry.spec.clone();
                subscription.details.change_extras(|extras| {
                    extras.is_replaying = false;
                    extras.trouble_mut().into_iter().for_each(|trouble| *trouble = None);
                });
                EntryContent::Subscription(subscription)
            }
        };
        (content.encode().ok(), &self.meta().label, &self.meta().stored_claims)
    }
}

impl Snapshot {
    /// The current definition under a key. `None` if that is not the key of a composition or a subscription.
    pub fn stream_definition(&self, key: Key) -> Option<StreamDefinition> {
        let composition = self.compositions.table.by_key(key).cloned().map(StreamDefinition::Composition);
        composition.or_else(|| self.subscriptions.table.by_key(key).cloned().map(StreamDefinition::Subscription))
    }

    /// How a change between this snapshot and `after` ends a processor's definition. `None` if it does not.
    pub fn retirement_caused_by(&self, change: &RegistryChange, after: &Self, time: Timestamp) -> Option<Retirement> {
        let processor =
            Some(change.meta.key).filter(|_| matches!(change.kind, Kind::Composition | Kind::Subscription))?;
        let old = self.stream_definition(processor)?;
        let new = after.stream_definition(processor);
        let until = change.meta.position;
        let mut retirement = Retirement {
            processor,
            until,
            time,
            is_replaying: false,
            keeps_state: new.is_some(),
            keeps_cursor: false,
            abandons_replay: false,
        };
        if let StreamDefinition::Subscription(entry) = &old {
            let before = entry.spec.extras();
            if before.run().is_none() && !before.is_replaying {
                return None;
            }
            let next = after.subscriptions.table.by_key(processor).map(|entry| &entry.spec.details);
            retirement.keeps_cursor = before.is_replaying && next.is_some_and(|it| it.extras().since == before.since);
            // The rest of a replay is given up if the subscription was paused, or if its recipients are gone.
            let has_recipients = !after.consumers_of(entry).is_empty()
                && entry.spec.subscriber.as_ref().is_none_or(|id| after.subscribers.get(id).is_some());
            retirement.is_replaying =
                retirement.keeps_cursor || (before.is_replaying && !entry.spec.paused && has_recipients);
            retirement.abandons_replay = before.is_replaying && !retirement.is_replaying;
            retirement.keeps_state = next.is_some_and(|next| {
                before.run().is_some()
                    && before.run() == next.extras().run()
                    && (next.status(time) == Status::Active || next.extras().is_replaying)
            });
        }
        new.is_none_or(|new| new.content() != old.content()).then_some(retirement)
    }

    /// A copy of the registry with this version of a subscription in place of the current one. The version is made
    /// unpaused, because a pause only delays a replay.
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
