//! Which current records a subscription or a change of the knowledge can concern, so that no others are read.
//!
//! Every answer may name too much, but never too little.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::routing::entries::{AnyMember, SourceEntry, SubscriptionEntry};
use crate::engine::routing::snapshot::Snapshot;
use crate::engine::scalar::Scalar;
use crate::model::{Event, Key, Kind, Position};

/// The records of a filter with more values are read like any others.
const MAX_LOOKUPS: usize = 256;

/// For some sources, the [loose keys](crate::engine::knowledge::loose_key) of the only records that are wanted.
pub type KeyLookups = BTreeMap<Key, BTreeSet<String>>;

/// Some of the current records. The default is all of them.
#[derive(Default)]
pub struct RecordScope {
    /// The sources of which all records are wanted. `None` stands for all sources.
    pub whole_sources: Option<BTreeSet<Key>>,
    pub lookups: KeyLookups,
}

impl Snapshot {
    pub(in crate::engine::routing) fn keyed_sources(&self) -> impl Iterator<Item = &SourceEntry> {
        self.sources.iter().map(|entry| &**entry).filter(|entry| entry.spec.key.is_some())
    }

    /// Whether a filter may read more in a record of the source than its own fields.
    fn may_infer_about(&self, source: &SourceEntry) -> bool {
        source.spec.mirrors.is_some() || self.knowledge.whole().may_rewrite_records(source.spec.vocabulary.as_ref())
    }

    /// The loose keys of the only records of a source that a subscription can match, if its filter names them.
    pub(in crate::engine::routing) fn keys_wanted_by(
        &self,
        subscription: &SubscriptionEntry,
        source: &SourceEntry,
    ) -> Option<BTreeSet<String>> {
        let [field] = source.spec.plan.key.as_deref()? else { return None };
        let values = subscription.spec.plan.filter.as_ref()?.required_values(field)?;
        (values.len() <= MAX_LOOKUPS && !self.may_infer_about(source))
            .then(|| values.iter().map(Scalar::equality_text).collect())
    }

    /// The current records that a subscription may match.
    pub fn records_wanted_by(&self, subscription: &SubscriptionEntry) -> RecordScope {
        let mut whole_sources = BTreeSet::new();
        let mut lookups = KeyLookups::new();
        for source in self.keyed_sources().filter(|source| subscription.spec.listens_to(&source.meta.id)) {
            match self.keys_wanted_by(subscription, source) {
                Some(keys) => _ = lookups.insert(source.meta.key, keys),
                None => _ = whole_sources.insert(source.meta.key),
            }
        }
        let is_narrowed = whole_sources.len() < self.keyed_sources().count();
        RecordScope { whole_sources: is_narrowed.then_some(whole_sources), lookups }
    }

    /// Whether a change of the knowledge may change where the records of a keyed source go.
    fn is_routed_by_knowledge(&self, source: &SourceEntry) -> bool {
        let id = &source.meta.id;
        let by_any_party = || {
            let kinds = [Kind::Publisher, Kind::Subscriber, Kind::Consumer];
            self.knowledge_readers.iter().any(|(kind, _)| kinds.contains(kind))
        };
        self.subscriptions.listeners.reading_knowledge.include(id)
            || (self.has_listeners(source)
                && (source.spec.uses_taxonomy() || self.may_infer_about(source) || by_any_party()))
    }

    fn has_listeners(&self, source: &SourceEntry) -> bool {
        self.subscriptions.listeners.all.include(&source.meta.id) || !self.peers.is_empty()
    }

    /// Whether an event is a keyed record that must be routed again, because facts have changed after `since`. The catch-up
    /// of that change may have passed its key already.
    pub(in crate::engine::routing) fn has_outdated_record(&self, event: &Event, since: Position) -> bool {
        event.subject.is_some()
            && self.knowledge_positions.facts > since
            && self.sources.get(&event.source).is_some_and(|source| self.is_routed_by_knowledge(source))
    }

    /// The keyed sources whose records may go elsewhere under this snapshot's knowledge than under that of `before`.
    pub(in crate::engine::routing) fn sources_affected_by_knowledge(
        &self,
        before: &Self,
        term_labels_changed: bool,
    ) -> BTreeSet<Key> {
        let is_affected = |source: &&SourceEntry| {
            self.is_routed_by_knowledge(source)
                || (self.has_listeners(source) && (term_labels_changed || before.may_infer_about(source)))
        };
        self.keyed_sources().filter(is_affected).map(|source| source.meta.key).collect()
    }
}
