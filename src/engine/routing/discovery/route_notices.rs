//! Writing the notices about the routes that a change of the registry adds, changes or removes.
//!
//! The broker calls this under the log's lock, with the journal of the change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::notice::notice_event;
use super::route_changes::FoundRoutes;
use super::route_listing::Route;
use super::survey::RouteSurvey;
use crate::engine::budget::OwnerBudgets;
use crate::engine::formats::soap::INFOD;
use crate::engine::routing::entries::ConsumerEntry;
use crate::engine::routing::journal::Journal;
use crate::engine::routing::keyed::{CatchUp, RouteChange};
use crate::engine::routing::routes::{CandidateRoute, RouteKey};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{EntryMetadata, Event, EventKind, Kind, Label, Limits};

impl CandidateRoute<'_> {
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
}

/// A change of the registry, apart from the snapshot that it leads to.
pub struct AppliedChanges<'a> {
    pub before: &'a Snapshot,
    /// The entries that were written or deleted.
    pub written: &'a [(Kind, EntryMetadata)],
    /// A survey of one of them, which still holds.
    pub survey: Option<&'a RouteSurvey>,
    pub term_labels_changed: bool,
}

impl Snapshot {
    /// Whether a change that was only of the knowledge is sure to call for no notice and no catch-up.
    pub fn has_same_routes_as(&self, before: &Self) -> bool {
        Arc::ptr_eq(&self.knowledge, &before.knowledge)
            || (self.knowledge_positions.reasoning == before.knowledge_positions.reasoning
                && self.affected_by_knowledge(before).is_empty()
                && self.sources_affected_by_knowledge(before, false).is_empty())
    }

    /// Writes the notices of routes and demand for the changes that have led to this snapshot. It returns the routes of
    /// keyed sources that must catch up.
    pub fn write_route_notices(&self, changes: AppliedChanges<'_>, journal: &mut Journal, limits: &Limits) -> CatchUp {
        let AppliedChanges { before, written, survey, term_labels_changed } = changes;
        let mut catch_up = CatchUp { term_labels_changed, ..CatchUp::default() };
        let mut changed: BTreeSet<_> =
            written.iter().flat_map(|(kind, meta)| self.affected_by(before, *kind, meta)).collect();
        if !Arc::ptr_eq(&self.knowledge, &before.knowledge) {
            changed.extend(self.affected_by_knowledge(before));
            catch_up.whole_sources = self.sources_affected_by_knowledge(before, term_labels_changed);
        }
        let mut budgets = OwnerBudgets::new(limits);
        let mut routes = FoundRoutes::new();
        for (kind, id) in &changed {
            let Some(survey) = survey.filter(|survey| survey.is_of(*kind, id)) else {
                self.find_routes(before, *kind, id, &mut routes, &mut budgets);
                continue;
            };
            for snapshot in [before, self] {
                survey.for_each_candidate(snapshot, &mut |it| it.note_if_tracked(before, &mut routes, &mut budgets));
            }
        }

        let has_offer =
            |source| [before, self].iter().filter_map(|it| it.sources.by_key(source)).any(|it| it.spec.offer.is_some());
        let demands: BTreeSet<_> =
            routes.keys().filter(|key| has_offer(key.source)).map(|key| (key.source, key.subscription)).collect();
        for (key, is_found) in routes {
            let route = self.compare_route(before, key, is_found, &mut budgets);
            // With labelled knowledge, it depends on the listener whether a candidate is a route.
            let [was, is] = [(before, route.old), (self, route.new)].map(|(snapshot, route)| {
                let candidate =
                    if snapshot.knowledge.has_labels() { snapshot.candidate_route_by_key(key) } else { route };
                candidate.filter(CandidateRoute::has_active_source)
            });
            self.write_notices_for_route(was.as_ref(), is.as_ref(), journal, &mut budgets);
            let Some((key, change)) = route.catch_up(before) else { continue };
            catch_up.routes.insert(key, change);
            let subscription = before.subscriptions.table.by_key(key.subscription);
            if change != RouteChange::Changed && subscription.is_some_and(|it| it.spec.paused || it.spec.has_lapsed) {
                catch_up.resumed.insert(key.subscription);
            }
        }
        // The records that a link was sent are tracked under no subscription.
        let is_link =
            |route: &&RouteKey| self.consumers.by_key(route.consumer).is_some_and(|it| it.meta.owner.is_peer());
        let links: Vec<_> = catch_up.routes.keys().filter(is_link).map(|it| it.as_link_route()).collect();
        catch_up.routes.extend(links.into_iter().map(|route| (route, RouteChange::Changed)));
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
        budgets: &mut OwnerBudgets<'_>,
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
            let (kind, route) =
                match (route_visible_to(old, listener, budgets), route_visible_to(new, listener, budgets)) {
                    (None, Some(is)) => (EventKind::RouteAdded, is),
                    (Some(was), Some(is)) if was != is => (EventKind::RouteChanged, is),
                    (Some(was), None) => (EventKind::RouteRemoved, was),
                    _ => continue,
                };
            let source = old.filter(|_| kind == EventKind::RouteRemoved).unwrap_or(candidate).source;
            let route =
                if self.access.entry_reader(&listener.meta).passes(&label_now) { route } else { route.with_ids_only() };
            let topic = format!("{{{INFOD}}}{role}Notification").parse().ok();
            let reader = self.access.entry_reader(&listener.meta);
            let of_knowledge = old
                .into_iter()
                .chain(new)
                .map(|it| it.observed_by(&reader).label_needed_for(|it| it.is_route(budgets)));
            let label = of_knowledge.fold(route.label.clone(), |so_far, label| self.join_labels(&so_far, &label));
            self.send_notice(Event { topic, ..notice_event(kind, source, &route, &label) }, listener, journal);
        }
    }
}

/// A route as a listener sees it, or `None` if it is hidden from them. So a route that becomes visible is reported as
/// added.
fn route_visible_to(
    candidate: Option<&CandidateRoute<'_>>,
    listener: &ConsumerEntry,
    budgets: &mut OwnerBudgets<'_>,
) -> Option<Route> {
    let candidate = candidate?;
    let listener_then = candidate.snapshot.consumers.by_key(listener.meta.key).map_or(listener, |entry| entry);
    let reader = candidate.snapshot.access.entry_reader(&listener_then.meta);
    let mut is_route =
        || !candidate.snapshot.knowledge.has_labels() || candidate.observed_by(&reader).is_route(budgets);
    Route::as_visible_to(&listener.meta.owner, candidate).filter(|route| reader.passes(&route.label) && is_route())
}
