//! Finding out ahead of a change which of its candidate routes matter.
//!
//! A new source may have a hundred thousand candidates, of which a few hundred are routes. Checking them all takes too
//! long to do under the log's lock. So a [`RouteSurvey`] checks them beforehand, on the registry of that moment. The
//! change itself then checks only those that the survey has kept, and those through an entry that has changed since.

use std::sync::Arc;

use super::route_changes::FoundRoutes;
use crate::engine::budget::OwnerBudgets;
use crate::engine::routing::entries::{EntryContent, RegistryChange};
use crate::engine::routing::routes::{CandidateRoute, RouteKey};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{EntryMetadata, Id, Key, Kind, Limits, Position, Recipients};

/// Fewer candidates are quick enough to check under the lock.
const MIN_CANDIDATES: usize = 500;

/// A route by the ids of its entries, as a new entry has no key yet.
struct RouteIds {
    source: Id,
    subscription: Id,
    consumer: Id,
}

/// The candidates through one entry that its change may have an effect on.
pub struct RouteSurvey {
    /// The registry that it was made on.
    pub base: Snapshot,
    kind: Kind,
    /// The entry as it was expected to be written.
    meta: EntryMetadata,
    routes: Vec<RouteIds>,
    /// The members that have been written or deleted since.
    changed_since: Vec<(Kind, Id)>,
}

impl Snapshot {
    /// Whether a change is worth a survey.
    pub fn has_many_candidates(&self, RegistryChange { kind, meta, content }: &RegistryChange) -> bool {
        let subscription = match content {
            Some(EntryContent::Subscription(spec)) => Some(spec),
            _ => self.subscriptions.table.get(&meta.id).map(|entry| &entry.spec),
        };
        let count = match (kind, subscription) {
            (Kind::Subscription, Some(spec)) => {
                let consumers = match &spec.consumers {
                    Recipients::All => self.consumers.len(),
                    Recipients::Named(ids) => ids.len(),
                };
                consumers * spec.sources.as_ref().map_or(self.sources.len(), |ids| ids.len())
            }
            (Kind::Publisher | Kind::Source | Kind::Subscriber | Kind::Consumer, _) => {
                self.subscriptions.table.len() + self.sources.len() + self.consumers.len()
            }
            _ => 0,
        };
        count >= MIN_CANDIDATES
    }

    /// Surveys a change that is about to be made, unless it has few candidates. Its key and position need not be known.
    pub fn survey_routes(&self, mut change: RegistryChange, limits: &Limits) -> Option<RouteSurvey> {
        if !self.has_many_candidates(&change) {
            return None;
        }
        let kind = change.kind;
        change.meta.position = Position(self.position.0 + 1);
        change.meta.key = self.meta(kind, &change.meta.id).map_or(Key(change.meta.position.0), |meta| meta.key);
        let meta = change.meta.clone();
        let mut after = self.clone();
        after.apply(change);

        let budgets = &mut OwnerBudgets::new(limits);
        let mut found = FoundRoutes::new();
        after.find_routes(self, kind, &meta.id, &mut found, budgets);
        let routes = found.into_iter().filter_map(|(key, is_found)| {
            let route = after.compare_route(self, key, is_found, budgets);
            let candidate = route.new.or(route.old).filter(|_| route.may_have_an_effect(self))?;
            Some(RouteIds {
                source: candidate.source.meta.id.clone(),
                subscription: candidate.subscription?.meta.id.clone(),
                consumer: candidate.consumer.meta.id.clone(),
            })
        });
        let routes = routes.collect();
        Some(RouteSurvey { base: self.clone(), kind, meta, routes, changed_since: Vec::new() })
    }
}

impl RouteSurvey {
    /// Takes in the entries that have changed since it was made. Returns `None` if it no longer holds, because one of
    /// them may bear on every route, or because `after` has the entry otherwise than expected.
    pub fn with_changes(self, mut changed_since: Vec<(Kind, Id)>, after: &Snapshot) -> Option<Self> {
        if !Arc::ptr_eq(&after.knowledge, &self.base.knowledge) {
            changed_since.extend(after.affected_by_knowledge(&self.base));
        }
        let bears_on_all =
            |(kind, id): &(Kind, Id)| matches!(kind, Kind::Vocabulary | Kind::Principal) || self.is_of(*kind, id);
        let access = |meta: &EntryMetadata| (meta.owner.clone(), meta.label.clone(), Arc::clone(&meta.stored_claims));
        let is_as_expected = after.meta(self.kind, &self.meta.id).is_none_or(|meta| access(meta) == access(&self.meta));
        (is_as_expected && !changed_since.iter().any(bears_on_all)).then_some(Self { changed_since, ..self })
    }

    pub(super) fn is_of(&self, kind: Kind, id: &Id) -> bool {
        (kind, id) == (self.kind, &self.meta.id)
    }

    /// Whether some route may go through both the surveyed entry and another.
    fn may_share_a_route(&self, kind: Kind, id: &Id, snapshot: &Snapshot) -> bool {
        let publishes = |publisher: &Id, source: &Id| {
            snapshot.sources.get(source).is_some_and(|source| source.spec.publisher.as_ref() == Some(publisher))
        };
        match (self.kind, kind) {
            (Kind::Source, Kind::Publisher) => publishes(id, &self.meta.id),
            (Kind::Publisher, Kind::Source) => publishes(&self.meta.id, id),
            (own, other) => own != other,
        }
    }

    /// Visits the candidates through the entry that have to be checked in a snapshot, some of them twice.
    pub(super) fn for_each_candidate<'a>(&'a self, snapshot: &'a Snapshot, visit: &mut dyn FnMut(CandidateRoute<'a>)) {
        let Some(own_key) = snapshot.meta(self.kind, &self.meta.id).map(|meta| meta.key) else { return };
        let candidate = |ids: &RouteIds| {
            snapshot.candidate_route_by_key(RouteKey {
                source: snapshot.sources.get(&ids.source)?.meta.key,
                subscription: snapshot.subscriptions.table.get(&ids.subscription)?.meta.key,
                consumer: snapshot.consumers.get(&ids.consumer)?.meta.key,
            })
        };
        self.routes.iter().filter_map(candidate).for_each(&mut *visit);
        for (kind, id) in self.changed_since.iter().filter(|(kind, id)| self.may_share_a_route(*kind, id, snapshot)) {
            snapshot.for_each_route_through(*kind, id, &mut |candidate| {
                if candidate.members().any(|(meta, _)| meta.key == own_key) {
                    visit(candidate);
                }
            });
        }
    }
}
