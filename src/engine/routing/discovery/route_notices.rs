//! Finding the routes that a change of the registry adds, changes or removes, and writing the notices about them.
//!
//! Routes are not stored, so the candidates are checked in the snapshots before and after the change, and the results
//! are compared. Only the candidates that go through a changed entry are tried. Among those, a candidate is checked
//! only if it has a `notify` consumer or a keyed source.
//!
//! The broker calls this under the log's lock, with the journal of the change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::notice::notice_event;
use super::route_listing::Route;
use crate::engine::budget::OwnerBudgets;
use crate::engine::formats::soap::INFOD;
use crate::engine::routing::entries::ConsumerEntry;
use crate::engine::routing::journal::Journal;
use crate::engine::routing::keyed::CatchUp;
use crate::engine::routing::routes::{CandidateRoute, RouteKey};
use crate::engine::routing::snapshot::{MemberRef, Snapshot};
use crate::model::{EntryMetadata, Event, EventKind, Id, Kind, Label, Limits, now};

impl CandidateRoute<'_> {
    /// The `notify` consumers of the route's entries.
    fn listeners(&self) -> impl Iterator<Item = &Id> {
        self.members().filter_map(|(_, member)| member.profile().notify.as_ref())
    }

    /// The WS-Notification role of one of the route's entries, which goes into the topic of a notice.
    fn role_of(&self, entry: &EntryMetadata) -> &'static str {
        if entry.key == self.consumer.meta.key {
            "Consumer"
        } else if self.is_producer(entry) {
            "Publisher"
        } else {
            "Subscriber"
        }
    }

    /// Whether anything must be sent when this becomes a route or stops being one.
    fn needs_tracking(&self) -> bool {
        self.source.spec.key.is_some() || self.listeners().next().is_some()
    }
}

impl Snapshot {
    /// Writes the notices of routes and demand for the change from `before` to this snapshot, in which the entries
    /// `written` were written or deleted. It returns the routes of keyed sources that must catch up.
    pub fn write_route_notices(
        &self,
        before: &Self,
        written: &[(Kind, EntryMetadata)],
        journal: &mut Journal,
        limits: &Limits,
    ) -> CatchUp {
        let mut catch_up =
            CatchUp { includes_all_routes: !Arc::ptr_eq(&self.knowledge, &before.knowledge), ..CatchUp::default() };
        let mut changed: BTreeSet<_> =
            written.iter().flat_map(|(kind, meta)| self.affected_by(before, *kind, meta)).collect();
        if catch_up.includes_all_routes {
            changed.extend(self.affected_by_knowledge(before));
        }
        let mut budgets = OwnerBudgets::new(limits);
        // For each route, whether it was found before the change, and whether after.
        let mut routes = BTreeMap::<RouteKey, [bool; 2]>::new();
        for (side, snapshot) in [before, self].into_iter().enumerate() {
            for (kind, id) in &changed {
                snapshot.for_each_route_through(*kind, id, &mut |candidate| {
                    if candidate.needs_tracking() && candidate.is_route(&mut budgets) {
                        routes.entry(candidate.key()).or_default()[side] = true;
                    }
                });
            }
        }

        let has_offer =
            |source| [before, self].iter().filter_map(|it| it.sources.by_key(source)).any(|it| it.spec.offer.is_some());
        let demands: BTreeSet<_> =
            routes.keys().filter(|key| has_offer(key.source)).map(|key| (key.source, key.subscription)).collect();
        for (key, is_found) in routes {
            // A route that was found in only one snapshot may be a route in the other too, if it needed no tracking
            // there and so was not checked.
            let [old, new] = [(before, is_found[0]), (self, is_found[1])].map(|(snapshot, is_found)| {
                snapshot.candidate_route_by_key(key).filter(|candidate| is_found || candidate.is_route(&mut budgets))
            });
            let [was, is] = [old, new].map(|candidate| candidate.filter(CandidateRoute::has_active_source));
            self.write_notices_for_route(was.as_ref(), is.as_ref(), journal);
            match (old, new.filter(|candidate| candidate.source.spec.key.is_some())) {
                (None, Some(_)) => {
                    let was_inactive = before.subscriptions.table.by_key(key.subscription);
                    let was_inactive = was_inactive.is_some_and(|entry| entry.spec.paused || entry.spec.has_lapsed);
                    catch_up.resumed.extend(was_inactive.then_some(key.subscription));
                    catch_up.routes.insert(key, true);
                }
                (Some(old), Some(new)) if may_match_differently(&old, &new) => _ = catch_up.routes.insert(key, false),
                // A peer passes its copies on to others, so the records that it may no longer have are withdrawn from
                // it at once.
                (Some(old), None) if old.source.spec.key.is_some() && old.consumer.meta.owner.is_peer() => {
                    catch_up.routes.insert(key.as_link_route(), false);
                }
                _ => {}
            }
        }
        // The records that a link was sent are tracked under no subscription.
        let is_link =
            |route: &&RouteKey| self.consumers.by_key(route.consumer).is_some_and(|it| it.meta.owner.is_peer());
        let links: Vec<_> = catch_up.routes.keys().filter(is_link).map(|it| it.as_link_route()).collect();
        catch_up.routes.extend(links.into_iter().map(|route| (route, false)));
        for (source, subscription) in demands {
            self.write_demand_notices(before, source, subscription, journal, &mut budgets);
        }
        catch_up
    }

    /// Notifies the listeners of one route, if it differs for them between `old` and `new`.
    fn write_notices_for_route(
        &self,
        old: Option<&CandidateRoute<'_>>,
        new: Option<&CandidateRoute<'_>>,
        journal: &mut Journal,
    ) {
        let Some(candidate) = new.or(old) else { return };
        // If the route has ended, the current version of each entry that still exists says whom to notify.
        let kinds = [Kind::Publisher, Kind::Source, Kind::Subscriber, Kind::Subscription, Kind::Consumer];
        let members = candidate.members().map(|(meta, member)| {
            let mut same_id = kinds.iter().filter_map(|kind| self.member(*kind, &meta.id));
            same_id.find(|(other, _)| other.key == meta.key).unwrap_or((meta, member))
        });
        let mut listeners = BTreeMap::new();
        let mut label_now = Label::default();
        for (meta, member) in members {
            if let Some(id) = &member.profile().notify {
                listeners.entry(id).or_insert(candidate.role_of(meta));
            }
            label_now = self.join_labels(&label_now, &self.member_label(meta, member));
        }
        for (listener, role) in listeners.into_iter().filter_map(|(id, role)| Some((self.consumers.get(id)?, role))) {
            let (kind, route) = match (route_visible_to(old, listener), route_visible_to(new, listener)) {
                (None, Some(is)) => (EventKind::RouteAdded, is),
                (Some(was), Some(is)) if was != is => (EventKind::RouteChanged, is),
                (Some(was), None) => (EventKind::RouteRemoved, was),
                _ => continue,
            };
            let source = old.filter(|_| kind == EventKind::RouteRemoved).unwrap_or(candidate).source;
            let route =
                if self.access.entry_reader(&listener.meta).passes(&label_now) { route } else { route.with_ids_only() };
            let topic = format!("{{{INFOD}}}{role}Notification").parse().ok();
            self.send_notice(Event { topic, ..notice_event(kind, source, &route, &route.label) }, listener, journal);
        }
    }

    /// The entries whose routes can change when one entry is written. For a principal, those are the entries that it
    /// owns. For a vocabulary with a new label, they are its referrers. Otherwise it is the entry itself.
    fn affected_by(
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
            _ => vec![(kind, id.clone())],
        }
    }

    /// Visits every candidate route that an entry is on.
    fn for_each_route_through<'a>(&'a self, kind: Kind, id: &'a Id, visit: &mut dyn FnMut(CandidateRoute<'a>)) {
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
    fn affected_by_knowledge(&self, before: &Self) -> Vec<(Kind, Id)> {
        let offered: BTreeSet<_> = self.sources.iter().map(|entry| entry.spec.vocabulary.as_ref()).collect();
        let is_bridged_anew = |to: &&Id| {
            offered.iter().any(|from| self.knowledge.may_bridge(*from, to) != before.knowledge.may_bridge(*from, to))
        };
        let vocabularies = self.vocabularies.iter().map(|entry| &entry.meta.id).filter(is_bridged_anew);
        let subscriptions = vocabularies
            .flat_map(|id| self.referrers(Kind::Vocabulary, id))
            .filter(|(kind, _)| *kind == Kind::Subscription)
            .cloned();
        let has_offers = self.sources.iter().any(|entry| entry.spec.offer.is_some());
        let by_taxonomy = self.members().filter(|MemberRef { member, .. }| {
            member.paths().iter().any(|paths| paths.uses_taxonomy() && (has_offers || paths.mentions_a_party()))
        });
        let of_producers = self.subscriptions.table.iter().filter(|entry| entry.spec.plan.producer.is_some());
        let of_producers = of_producers.map(|entry| (Kind::Subscription, entry.meta.id.clone()));
        by_taxonomy.map(|it| (it.kind, it.meta.id.clone())).chain(subscriptions).chain(of_producers).collect()
    }
}

/// A route as a listener sees it, or `None` if it is hidden from them. So a route that becomes visible is reported as
/// added.
fn route_visible_to(candidate: Option<&CandidateRoute<'_>>, listener: &ConsumerEntry) -> Option<Route> {
    let candidate = candidate?;
    let listener_then = candidate.snapshot.consumers.by_key(listener.meta.key).map_or(listener, |entry| entry);
    Route::as_visible_to(&listener.meta.owner, candidate)
        .filter(|route| candidate.snapshot.access.entry_reader(&listener_then.meta).passes(&route.label))
}

/// Whether a route that remains may let other records through after the change, or deliver different data for them.
fn may_match_differently(old: &CandidateRoute<'_>, new: &CandidateRoute<'_>) -> bool {
    let access = |candidate: &CandidateRoute<'_>| {
        let stored_claims: Vec<_> = candidate.members().map(|(meta, _)| Arc::clone(&meta.stored_claims)).collect();
        (candidate.snapshot.access.position, candidate.label(), stored_claims)
    };
    access(old) != access(new)
        || old.depends_on_parties()
        || new.depends_on_parties()
        || old.subscription.map(|entry| entry.spec.match_signature(now()))
            != new.subscription.map(|entry| entry.spec.match_signature(now()))
}
