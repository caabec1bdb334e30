//! What a change of the registry does to routes, and who is told.
//!
//! Only the ways through a changed entry are tried, and of those only the ones that someone asks to
//! be told of, or whose source holds state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::way::{ConsumerEntry, SourceEntry, Way};
use super::{CatchUp, Journal, Route, RouteKey, Snapshot};
use crate::engine::access::clear_route;
use crate::engine::budget::OwnerBudgets;
use crate::engine::formats::soap::INFOD;
use crate::model::{Content, EntryMetadata, Event, EventKind, Id, Kind, Label, Limits, Notification, now};

impl Way<'_> {
    fn listeners(&self) -> impl Iterator<Item = &Id> {
        self.members().filter_map(|(_, member)| member.profile().notify.as_ref())
    }

    /// The side on which one of its entries stands.
    fn role_of(&self, entry: &EntryMetadata) -> &'static str {
        if entry.key == self.consumer.meta.key {
            "Consumer"
        } else if self.is_producer(entry) {
            "Publisher"
        } else {
            "Subscriber"
        }
    }

    /// Whether anything is owed when it becomes a route, or ceases to be one.
    fn matters(&self) -> bool {
        self.source.spec.key.is_some() || self.listeners().next().is_some()
    }
}

impl Snapshot {
    /// Writes the notices of the step from `before`, in which these entries were written or deleted.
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
            changed.extend(self.leaning_on_knowledge(before));
        }
        let mut purse = OwnerBudgets::new(limits);
        // Each with whether it is found before the step, and after.
        let mut routes = BTreeMap::<RouteKey, [bool; 2]>::new();
        for (side, snapshot) in [before, self].into_iter().enumerate() {
            for (kind, id) in &changed {
                snapshot.each_way_through(*kind, id, &mut |way| {
                    if way.matters() && way.is_route(&mut purse) {
                        routes.entry(way.key()).or_default()[side] = true;
                    }
                });
            }
        }

        let has_offer =
            |source| [before, self].iter().filter_map(|it| it.sources.by_key(source)).any(|it| it.spec.offer.is_some());
        let demands: BTreeSet<_> =
            routes.keys().filter(|key| has_offer(key.source)).map(|key| (key.source, key.subscription)).collect();
        for (key, is_found) in routes {
            // It may be a route on the other side too, where it did not matter.
            let [old, new] = [(before, is_found[0]), (self, is_found[1])].map(|(snapshot, is_found)| {
                snapshot.way_by_key(key).filter(|way| is_found || way.is_route(&mut purse))
            });
            let [was, is] = [old, new].map(|way| way.filter(Way::has_active_source));
            self.tell(was.as_ref(), is.as_ref(), journal);
            match (old, new.filter(|way| way.source.spec.key.is_some())) {
                (None, Some(_)) => {
                    let was_off = before.subscriptions.table.by_key(key.subscription);
                    let was_off = was_off.is_some_and(|entry| entry.spec.paused || entry.spec.has_lapsed);
                    catch_up.resumed.extend(was_off.then_some(key.subscription));
                    catch_up.routes.insert(key, true);
                }
                (Some(old), Some(new)) if may_match_otherwise(&old, &new) => _ = catch_up.routes.insert(key, false),
                // A peer hands its copies on to others, so it is told at once of those that it may no longer have.
                (Some(old), None) if old.source.spec.key.is_some() && old.consumer.meta.owner.is_peer() => {
                    catch_up.routes.insert(key.as_link(), false);
                }
                _ => {}
            }
        }
        // What a link holds is under no subscription.
        let is_link =
            |route: &&RouteKey| self.consumers.by_key(route.consumer).is_some_and(|it| it.meta.owner.is_peer());
        let links: Vec<_> = catch_up.routes.keys().filter(is_link).map(|it| it.as_link()).collect();
        catch_up.routes.extend(links.into_iter().map(|route| (route, false)));
        for (source, subscription) in demands {
            self.tell_of_demand(before, source, subscription, journal, &mut purse);
        }
        catch_up
    }

    fn tell(&self, old: Option<&Way<'_>>, new: Option<&Way<'_>>, journal: &mut Journal) {
        let Some(way) = new.or(old) else { return };
        // Of a route that ends, an entry that is still there says whom to tell now.
        let kinds = [Kind::Publisher, Kind::Source, Kind::Subscriber, Kind::Subscription, Kind::Consumer];
        let members = way.members().map(|(meta, member)| {
            let mut namesakes = kinds.iter().filter_map(|kind| self.member(*kind, &meta.id));
            namesakes.find(|(other, _)| other.key == meta.key).unwrap_or((meta, member))
        });
        let mut listeners = BTreeMap::new();
        let mut label_now = Label::default();
        for (meta, member) in members {
            if let Some(id) = &member.profile().notify {
                listeners.entry(id).or_insert(way.role_of(meta));
            }
            label_now = self.join_labels(&label_now, &self.member_label(meta, member));
        }
        for (listener, role) in listeners.into_iter().filter_map(|(id, role)| Some((self.consumers.get(id)?, role))) {
            let (kind, way, route) = match (seen(old, listener), seen(new, listener), old) {
                (None, Some(is), _) => (EventKind::RouteAdded, way, is),
                (Some(was), Some(is), _) if was != is => (EventKind::RouteChanged, way, is),
                (Some(was), None, Some(old)) => (EventKind::RouteRemoved, old, was),
                _ => continue,
            };
            let route =
                if self.access.entry_reader(&listener.meta).passes(&label_now) { route } else { route.ids_alone() };
            let topic = format!("{{{INFOD}}}{role}Notification").parse().ok();
            self.send_notice(Event { topic, ..notice(kind, way.source, &route, &route.label) }, listener, journal);
        }
    }

    pub(super) fn send_notice(&self, notice: Event, listener: &ConsumerEntry, journal: &mut Journal) {
        let notification = Notification::for_event(&notice, &listener.meta.owner);
        journal.append(notice, clear_route(notification, None, &listener.meta, &self.access));
    }

    /// The entries whose routes can change with one that is written: through a principal's claims, a vocabulary's label, or itself.
    fn affected_by(
        &self,
        before: &Self,
        kind: Kind,
        EntryMetadata { id, owner, .. }: &EntryMetadata,
    ) -> Vec<(Kind, Id)> {
        match kind {
            // A lapse holds back what is queued, and leaves the routes.
            Kind::Calls => Vec::new(),
            Kind::Principal if self.access.grants_same_access(&before.access, owner) => Vec::new(),
            Kind::Principal => {
                let owned = self.members().filter(|(_, meta, _)| meta.owner == *owner);
                owned.map(|(kind, meta, _)| (kind, meta.id.clone())).collect()
            }
            Kind::Vocabulary if self.vocabulary_labels.get(id) != before.vocabulary_labels.get(id) => {
                self.referrers(kind, id).cloned().collect()
            }
            _ => vec![(kind, id.clone())],
        }
    }

    fn each_way_through<'a>(&'a self, kind: Kind, id: &'a Id, visit: &mut dyn FnMut(Way<'a>)) {
        let users = |wanted: Kind| self.referrers(kind, id).filter(move |(kind, _)| *kind == wanted).map(|(_, id)| id);
        let shelf = &self.subscriptions.table;
        match kind {
            Kind::Publisher => users(Kind::Source).for_each(|id| self.each_way_through(Kind::Source, id, visit)),
            Kind::Subscriber => {
                users(Kind::Subscription).for_each(|id| self.each_way_through(Kind::Subscription, id, visit))
            }
            Kind::Source if let Some(source) = self.sources.get(id) => {
                for subscription in shelf.iter().filter(|entry| entry.spec.listens_to(id)) {
                    for consumer in self.consumers_of(subscription) {
                        visit(self.way(source, Some(subscription), consumer));
                    }
                }
            }
            Kind::Subscription if let Some(subscription) = shelf.get(id) => {
                let consumers = self.consumers_of(subscription);
                for source in self.sources_of(subscription) {
                    consumers.iter().for_each(|consumer| visit(self.way(source, Some(subscription), consumer)));
                }
            }
            Kind::Consumer if let Some(consumer) = self.consumers.get(id) => {
                let named = users(Kind::Subscription).filter_map(|id| shelf.get(id)).map(|entry| &**entry);
                let to_all = self.subscriptions.to_all((!consumer.spec.shared).then_some(&consumer.meta.owner));
                for subscription in named.chain(to_all).filter(|subscription| self.delivers_to(subscription, consumer))
                {
                    for source in self.sources_of(subscription) {
                        visit(self.way(source, Some(subscription), consumer));
                    }
                }
            }
            _ => {}
        }
    }

    /// The entries whose routes can change with the knowledge: by a taxonomy, or by a bridge between vocabularies.
    fn leaning_on_knowledge(&self, before: &Self) -> Vec<(Kind, Id)> {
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
        let by_taxonomy = self.members().filter(|(.., member)| {
            member.paths().iter().any(|paths| paths.uses_taxonomy() && (has_offers || paths.mentions_a_party()))
        });
        let of_producers = self.subscriptions.table.iter().filter(|entry| entry.spec.plan.producer.is_some());
        let of_producers = of_producers.map(|entry| (Kind::Subscription, entry.meta.id.clone()));
        by_taxonomy.map(|(kind, meta, _)| (kind, meta.id.clone())).chain(subscriptions).chain(of_producers).collect()
    }
}

/// An event that tells of a route from a source, or of a demand on it.
pub(super) fn notice(kind: EventKind, source: &SourceEntry, data: &impl Serialize, label: &Label) -> Event {
    let event = Event::new(kind, &source.meta.id, &source.meta.owner, Content::json(&serde_json::json!(data)));
    Event { label: label.clone(), vocabulary: source.spec.vocabulary.clone(), ..event }
}

/// A route as a listener sees it. One that comes into a listener's sight is new to them.
fn seen(way: Option<&Way<'_>>, listener: &ConsumerEntry) -> Option<Route> {
    let way = way?;
    let then = way.snapshot.consumers.by_key(listener.meta.key).map_or(listener, |entry| entry);
    Route::seen_by(&listener.meta.owner, way)
        .filter(|route| way.snapshot.access.entry_reader(&then.meta).passes(&route.label))
}

/// Whether a route that stays may now let other records through, or make something else of them.
fn may_match_otherwise(old: &Way<'_>, new: &Way<'_>) -> bool {
    let access = |way: &Way<'_>| {
        let standings: Vec<_> = way.members().map(|(meta, _)| Arc::clone(&meta.stored_claims)).collect();
        (way.snapshot.access.position, way.label(), standings)
    };
    access(old) != access(new)
        || old.sifts_by_party()
        || new.sifts_by_party()
        || old.subscription.map(|entry| entry.spec.match_signature(now()))
            != new.subscription.map(|entry| entry.spec.match_signature(now()))
}
