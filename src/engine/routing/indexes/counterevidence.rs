//! The index of the alerts that need the records which fail their filters, as those end what has held.
//!
//! The main index finds only what may match. This one finds an alert for every record of its sources or topics, but for
//! those of partitions where its filter can never hold. So with `by: [zone]`, the filter `zone = 'a' AND temp > 25` is
//! found for every record of the zone `a`, and for no other.

use smallvec::SmallVec;

use super::scoped_keys::ScopedKeys;
use crate::engine::matching::{Eligibility, EventScope, IndexEntry, QueryIndex};
use crate::engine::reasoning::Entailed;
use crate::engine::routing::entries::SubscriptionEntry;
use crate::model::collections::hash;
use crate::model::{Entry, Event, Key, Limits, Timestamp};

#[derive(Clone, Default)]
pub struct Counterevidence {
    by_partition: QueryIndex,
    others: ScopedKeys,
    count: usize,
}

/// The scope of the events in `scope` that have no key.
fn unkeyed(scope: &EventScope) -> EventScope {
    EventScope(hash(("unkeyed", scope.0)))
}

/// The scopes under which a subscription is indexed here, given its usual ones. `None` if it is not indexed here.
fn own_scopes(
    Entry { spec, .. }: &SubscriptionEntry,
    scopes: impl FnOnce() -> Vec<EventScope>,
) -> Option<Vec<EventScope>> {
    let alert = spec.plan.alert.as_ref().filter(|alert| alert.follows_unkeyed_records())?;
    let mut scopes =
        if alert.needs_failing_keyed_records() { scopes() } else { scopes().iter().map(unkeyed).collect() };
    scopes.sort_unstable();
    Some(scopes)
}

fn index_entry(Entry { meta, spec }: &SubscriptionEntry, scopes: &[EventScope]) -> Option<IndexEntry> {
    Some(IndexEntry {
        key: meta.key,
        owner: meta.owner.clone(),
        query: spec.plan.partition_query.clone()?,
        scopes: scopes.to_vec(),
    })
}

impl Counterevidence {
    pub(super) fn insert(&mut self, entry: &SubscriptionEntry, scopes: impl FnOnce() -> Vec<EventScope>) {
        let Some(scopes) = own_scopes(entry, scopes) else { return };
        self.count += 1;
        match index_entry(entry, &scopes) {
            Some(indexed) => self.by_partition.insert(&indexed),
            None => self.others.insert(entry.meta.key, &scopes),
        }
    }

    pub(super) fn remove(&mut self, entry: &SubscriptionEntry, scopes: impl FnOnce() -> Vec<EventScope>) {
        let Some(scopes) = own_scopes(entry, scopes) else { return };
        self.count -= 1;
        match index_entry(entry, &scopes) {
            Some(indexed) => self.by_partition.remove(&indexed),
            None => self.others.remove(entry.meta.key, &scopes),
        }
    }

    /// The alerts that an event may speak against. A key may appear twice.
    pub fn find(
        &self,
        event: &Event,
        entailed: Option<&Entailed>,
        now: Timestamp,
        limits: &Limits,
        Eligibility { scopes, admit }: Eligibility<'_>,
    ) -> Vec<Key> {
        if self.count == 0 {
            return Vec::new();
        }
        let of_unkeyed = scopes.iter().filter(|_| event.subject.is_none()).map(unkeyed);
        let mut scopes: SmallVec<[EventScope; 8]> = scopes.iter().copied().chain(of_unkeyed).collect();
        scopes.sort_unstable();
        let eligibility = Eligibility { scopes: &scopes, admit: &|key| admit(key) };
        let found = entailed.map(|it| self.by_partition.matches(it, now, limits, eligibility));
        let found = found.into_iter().flatten().map(|(key, _)| key);
        found.chain(self.others.within(&scopes).filter(|key| admit(*key).is_some())).collect()
    }
}
