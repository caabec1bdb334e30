//! Finding the routes that a change of the registry adds, changes or removes.
//!
//! Routes are not stored, so the candidates are checked in the snapshots before and after the change, and the results
//! are compared. Only the candidates that go through a changed entry are tried. Among those, a candidate is checked
//! only if it has a `notify` consumer, or a keyed source that may have records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::FieldPaths;
use crate::engine::routing::keyed::RouteChange;
use crate::engine::routing::routes::{CandidateRoute, RouteKey};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{EntryMetadata, Id, Kind, Profile, now};

/// For each route, whether it was found before the change, and whether after.
pub(super) type FoundRoutes = BTreeMap<RouteKey, [bool; 2]>;

/// A route before and after a change. It is `None` where it is no route.
pub(super) struct ComparedRoute<'a> {
    pub old: Option<CandidateRoute<'a>>,
    pub new: Option<CandidateRoute<'a>>,
}

impl CandidateRoute<'_> {
    /// The `notify` consumers of the route's entries.
    fn listeners(&self) -> impl Iterator<Item = &Id> {
        self.members().filter_map(|(_, member)| member.profile().notify.as_ref())
    }

    /// Notes the candidate if it is a route, and if anything must be sent when it becomes one or stops being one.
    pub(super) fn note_if_tracked(&self, before: &Snapshot, found: &mut FoundRoutes, budgets: &mut OwnerBudgets<'_>) {
        let may_have_records = self.source.spec.key.is_some() && self.source.meta.key.0 <= before.position.0;
        let has_listeners = self.listeners().next().is_some();
        if (may_have_records || has_listeners) && self.is_route(budgets) {
            found.entry(self.key()).or_default()[usize::from(!std::ptr::eq(self.snapshot, before))] = true;
        } else if has_listeners && self.snapshot.knowledge.has_labels() {
            // It may be a route for a listener who knows less.
            found.entry(self.key()).or_default();
        }
    }
}

impl ComparedRoute<'_> {
    /// What the route of a keyed source has to catch up with, and under which key that is tracked.
    pub fn catch_up(&self, before: &Snapshot) -> Option<(RouteKey, RouteChange)> {
        match (self.old, self.new.filter(|candidate| candidate.source.spec.key.is_some())) {
            (None, Some(new)) => {
                let key = new.key();
                let is_created = key.subscription.max(key.consumer).0 > before.position.0;
                Some((key, if is_created { RouteChange::Created } else { RouteChange::Opened }))
            }
            (Some(old), Some(new)) => may_match_differently(&old, &new).then(|| (new.key(), RouteChange::Changed)),
            // A peer passes its copies on to others, so the records that it may no longer have are withdrawn from it.
            (Some(old), None) if old.source.spec.key.is_some() && old.consumer.meta.owner.is_peer() => {
                Some((old.key().as_link_route(), RouteChange::Changed))
            }
            _ => None,
        }
    }

    /// Whether the change may lead to a notice or a catch-up for this route.
    pub fn may_have_an_effect(&self, before: &Snapshot) -> bool {
        let has_notices =
            |route: &CandidateRoute<'_>| route.listeners().next().is_some() || route.source.spec.offer.is_some();
        self.old.iter().chain(&self.new).any(has_notices) || self.catch_up(before).is_some()
    }
}

impl Snapshot {
    /// Notes the tracked routes through an entry, in `before` and in this snapshot.
    pub(super) fn find_routes(
        &self,
        before: &Self,
        kind: Kind,
        id: &Id,
        found: &mut FoundRoutes,
        budgets: &mut OwnerBudgets<'_>,
    ) {
        for snapshot in [before, self] {
            snapshot
                .for_each_route_through(kind, id, &mut |candidate| candidate.note_if_tracked(before, found, budgets));
        }
    }

    /// A route that was found in only one snapshot may be a route in the other too, if it needed no tracking there and so
    /// was not checked.
    pub(super) fn compare_route<'a>(
        &'a self,
        before: &'a Self,
        key: RouteKey,
        is_found: [bool; 2],
        budgets: &mut OwnerBudgets<'_>,
    ) -> ComparedRoute<'a> {
        let [old, new] = [(before, is_found[0]), (self, is_found[1])].map(|(snapshot, is_found)| {
            snapshot.candidate_route_by_key(key).filter(|candidate| is_found || candidate.is_route(budgets))
        });
        ComparedRoute { old, new }
    }

    /// The entries whose routes can change when one entry is written. For a principal, those are the entries that it
    /// owns. For a vocabulary with a new label, they are its referrers, and for a connection its consumers. Otherwise
    /// it is the entry itself.
    pub(super) fn affected_by(
        &self,
        before: &Self,
        kind: Kind,
        EntryMetadata { id, owner, .. }: &EntryMetadata,
    ) -> Vec<(Kind, Id)> {
        match kind {
            // Lapsed claims withhold what is queued, but do not change the routes.
            Kind::Calls => Vec::new(),
            Kind::Principal if self.access.grants_same_access(&before.access, owner) => Vec::new(),
            Kind::Principal => {
                let owned = self.members().filter(|it| it.meta.owner == *owner);
                owned.map(|it| (it.kind, it.meta.id.clone())).collect()
            }
            Kind::Vocabulary if self.vocabulary_labels.get(id) != before.vocabulary_labels.get(id) => {
                self.referrers(kind, id).cloned().collect()
            }
            Kind::Source if self.source_labels.get(id) != before.source_labels.get(id) => {
                let joins_it = |(_, other): &&(Kind, Id)| {
                    self.subscriptions.table.get(other).is_some_and(|it| it.spec.party.sources_read.contains(id))
                };
                self.referrers(kind, id).filter(joins_it).cloned().chain([(kind, id.clone())]).collect()
            }
            Kind::Connection => self.consumers_over(id).map(|it| (Kind::Consumer, it.meta.id.clone())).collect(),
            _ => vec![(kind, id.clone())],
        }
    }

    /// Visits every candidate route that an entry is on.
    pub(super) fn for_each_route_through<'a>(
        &'a self,
        kind: Kind,
        id: &'a Id,
        visit: &mut dyn FnMut(CandidateRoute<'a>),
    ) {
        let referrers =
            |wanted: Kind| self.referrers(kind, id).filter(move |(kind, _)| *kind == wanted).map(|(_, id)| id);
        let table = &self.subscriptions.table;
        match kind {
            Kind::Publisher => {
                referrers(Kind::Source).for_each(|id| self.for_each_route_through(Kind::Source, id, visit))
            }
            Kind::Subscriber => {
                referrers(Kind::Subscription).for_each(|id| self.for_each_route_through(Kind::Subscription, id, visit))
            }
            Kind::Source if let Some(source) = self.sources.get(id) => {
                for subscription in table.iter().filter(|entry| entry.spec.listens_to(id)) {
                    for consumer in self.consumers_of(subscription) {
                        visit(self.candidate_route(source, Some(subscription), consumer));
                    }
                }
            }
            Kind::Subscription if let Some(subscription) = table.get(id) => {
                let consumers = self.consumers_of(subscription);
                for source in self.sources_of(subscription) {
                    consumers
                        .iter()
                        .for_each(|consumer| visit(self.candidate_route(source, Some(subscription), consumer)));
                }
            }
            Kind::Consumer if let Some(consumer) = self.consumers.get(id) => {
                let named = referrers(Kind::Subscription).filter_map(|id| table.get(id)).map(|entry| &**entry);
                let to_all = self.subscriptions.to_all((!consumer.spec.shared).then_some(&consumer.meta.owner));
                for subscription in named.chain(to_all).filter(|subscription| self.delivers_to(subscription, consumer))
                {
                    for source in self.sources_of(subscription) {
                        visit(self.candidate_route(source, Some(subscription), consumer));
                    }
                }
            }
            _ => {}
        }
    }

    /// The entries whose routes can change with the knowledge: through a taxonomy, a bridge between vocabularies, or a
    /// `producer` condition.
    pub(super) fn affected_by_knowledge(&self, before: &Self) -> Vec<(Kind, Id)> {
        let offered: BTreeSet<_> = self.sources.iter().map(|entry| entry.spec.vocabulary.as_ref()).collect();
        let is_bridged_anew = |to: &&Id| {
            offered.iter().any(|from| {
                let bridges =
                    |it: &Self| [it.knowledge.common(), it.knowledge.whole()].map(|view| view.may_bridge(*from, to));
                // Where labelled knowledge makes the bridge, the views that have it may be others now.
                bridges(self) != bridges(before) || bridges(self) == [false, true]
            })
        };
        let has_other_rules = self.knowledge_positions.reasoning != before.knowledge_positions.reasoning;
        let vocabularies =
            self.vocabularies.iter().map(|entry| &entry.meta.id).filter(|_| has_other_rules).filter(is_bridged_anew);
        let subscriptions = vocabularies
            .flat_map(|id| self.referrers(Kind::Vocabulary, id))
            .filter(|(kind, _)| *kind == Kind::Subscription)
            .cloned();
        let has_offers = self.sources.iter().any(|entry| entry.spec.offer.is_some());
        let is_affected = |(kind, id): &&(Kind, Id)| {
            let by_taxonomy = |paths: &&FieldPaths| paths.uses_taxonomy() && (has_offers || paths.mentions_a_party());
            self.member(*kind, id).is_some_and(|(_, member)| member.paths().iter().any(by_taxonomy))
                || (*kind == Kind::Subscription
                    && self.subscriptions.table.get(id).is_some_and(|it| it.spec.plan.producer.is_some()))
        };
        self.knowledge_readers.iter().filter(is_affected).cloned().chain(subscriptions).collect()
    }
}

/// Whether a route that remains may let other records through after the change, or deliver different data for them.
fn may_match_differently(old: &CandidateRoute<'_>, new: &CandidateRoute<'_>) -> bool {
    let access = |candidate: &CandidateRoute<'_>| {
        let stored_claims: Vec<_> = candidate.members().map(|(meta, _)| Arc::clone(&meta.stored_claims)).collect();
        (candidate.snapshot.access.position, candidate.label(), stored_claims)
    };
    access(old) != access(new)
        || ((old.depends_on_parties() || new.depends_on_parties()) && !have_same_parties(old, new))
        || old.subscription.map(|entry| entry.spec.match_signature(now()))
            != new.subscription.map(|entry| entry.spec.match_signature(now()))
}

/// Whether the entries of two routes have the same constraints, and differ in nothing that an expression can read.
fn have_same_parties(old: &CandidateRoute<'_>, new: &CandidateRoute<'_>) -> bool {
    let readable =
        |profile: &Profile| serde_json::json!(Profile { description: None, notify: None, ..profile.clone() });
    let labels =
        |route: &CandidateRoute<'_>| Vec::from_iter(route.members().map(|(meta, _)| (meta.key, meta.label.clone())));
    Arc::ptr_eq(&old.snapshot.knowledge, &new.snapshot.knowledge)
        && old.snapshot.vocabulary_position == new.snapshot.vocabulary_position
        && labels(old) == labels(new)
        && old.members().zip(new.members()).all(|((old_meta, old), (new_meta, new))| {
            old_meta.position == new_meta.position || readable(old.profile()) == readable(new.profile())
        })
}
