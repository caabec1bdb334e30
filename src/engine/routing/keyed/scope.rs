//! Which current records a subscription or a change of the knowledge can concern, so that no others are read.
//!
//! Every answer may name too much, but never too little.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;

use crate::engine::routing::entries::{AnyMember, SourceEntry, SubscriptionEntry};
use crate::engine::routing::snapshot::Snapshot;
use crate::engine::scalar::Scalar;
use crate::model::{Id, Key};

/// The records of a filter with more values are read like any others.
const MAX_LOOKUPS: usize = 256;

/// For some sources, the [loose keys](loose_key) of the only records that are wanted.
pub type KeyLookups = BTreeMap<Key, BTreeSet<String>>;

/// Some of the current records. The default is all of them.
#[derive(Default)]
pub struct RecordScope {
    /// The sources of which all records are wanted. `None` stands for all sources.
    pub whole_sources: Option<BTreeSet<Key>>,
    pub lookups: KeyLookups,
}

/// The form of a record's key that is the same for all keys which a filter finds equal, such as `7` and `007`.
pub fn loose_key(key: &str) -> String {
    Scalar::text(key).equality_text()
}

fn uses_taxonomy(member: &dyn AnyMember) -> bool {
    member.paths().iter().any(|paths| paths.uses_taxonomy())
}

impl Snapshot {
    pub(in crate::engine::routing) fn keyed_sources(&self) -> impl Iterator<Item = &SourceEntry> {
        self.sources.iter().map(|entry| &**entry).filter(|entry| entry.spec.key.is_some())
    }

    /// Whether a record of the source may say more than its own fields do.
    fn may_infer_about(&self, source: &SourceEntry) -> bool {
        source.spec.mirrors.is_some() || self.knowledge.may_fire_on_records(source.spec.vocabulary.as_ref())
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

    /// The keyed sources whose records may go elsewhere under this snapshot's knowledge than under that of `before`.
    pub(in crate::engine::routing) fn sources_affected_by_knowledge(
        &self,
        before: &Self,
        term_labels_changed: bool,
    ) -> BTreeSet<Key> {
        if self.keyed_sources().next().is_none() {
            return BTreeSet::new();
        }
        let mut listeners = Listeners::default();
        let mut knowledge_readers = Listeners::default();
        for subscription in self.subscriptions.table.iter() {
            let spec = &subscription.spec;
            listeners.add(subscription);
            if spec.sparql.is_some() || spec.plan.producer.is_some() || uses_taxonomy(spec) {
                knowledge_readers.add(subscription);
            }
        }
        let affects_any_route = term_labels_changed
            || self.publishers.iter().any(|entry| uses_taxonomy(&entry.spec))
            || self.subscribers.iter().any(|entry| uses_taxonomy(&entry.spec))
            || self.consumers.iter().any(|entry| uses_taxonomy(&entry.spec));
        let is_affected = |source: &&SourceEntry| {
            let has_routes = listeners.include(source) || !self.peers.is_empty();
            let is_read_anew = || {
                affects_any_route
                    || uses_taxonomy(&source.spec)
                    || self.may_infer_about(source)
                    || before.may_infer_about(source)
            };
            knowledge_readers.include(source) || (has_routes && is_read_anew())
        };
        self.keyed_sources().filter(is_affected).map(|source| source.meta.key).collect()
    }
}

/// The sources that some subscriptions listen to.
#[derive(Default)]
struct Listeners<'a> {
    to_all: bool,
    named: HashSet<&'a Id>,
}

impl<'a> Listeners<'a> {
    fn add(&mut self, subscription: &'a SubscriptionEntry) {
        self.to_all |= subscription.spec.sources.is_none();
        self.named.extend(subscription.spec.sources.iter().flatten());
    }

    fn include(&self, source: &SourceEntry) -> bool {
        self.to_all || self.named.contains(&source.meta.id)
    }
}
