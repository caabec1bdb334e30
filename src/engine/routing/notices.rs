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
use crate::engine::budget::Purse;
use crate::engine::formats::soap::INFOD;
use crate::model::{Content, Event, EventKind, Id, Kind, Label, Limits, Notification, Stamp, now};

impl Way<'_> {
    fn listeners(&self) -> impl Iterator<Item = &Id> {
        self.members().filter_map(|(_, member)| member.profile().notify.as_ref())
    }

    /// The side on which one of its entries stands.
    fn role_of(&self, entry: &Stamp) -> &'static str {
        if entry.key == self.consumer.stamp.key {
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
    pub fn tell_of_routes(
        &self,
        before: &Self,
        written: &[(Kind, Stamp)],
        journal: &mut Journal,
        limits: &Limits,
    ) -> CatchUp {
        let mut catch_up =
            CatchUp { is_for_all: !Arc::ptr_eq(&self.knowledge, &before.knowledge), ..CatchUp::default() };
        let mut changed: BTreeSet<_> =
            written.iter().flat_map(|(kind, stamp)| self.affected_by(before, *kind, stamp)).collect();
        if catch_up.is_for_all {
            changed.extend(self.leaning_on_knowledge(before));
        }
        let mut purse = Purse::new(limits);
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
                    let was_off = before.subscriptions.shelf.by_key(key.subscription);
                    let was_off = was_off.is_some_and(|entry| entry.spec.paused || entry.spec.has_lapsed);
                    catch_up.resumed.extend(was_off.then_some(key.subscription));
                    catch_up.routes.insert(key, true);
                }
                (Some(old), Some(new)) if may_match_otherwise(&old, &new) => _ = catch_up.routes.insert(key, false),
                // A peer hands its copies on to others, so it is told at once of those that it may no longer have.
                (Some(old), None) if old.source.spec.key.is_some() && old.consumer.stamp.owner.is_peer() => {
                    catch_up.routes.insert(key.as_link(), false);
                }
                _ => {}
            }
        }
        // What a link holds is under no subscription.
        let is_link =
            |route: &&RouteKey| self.consumers.by_key(route.consumer).is_some_and(|it| it.stamp.owner.is_peer());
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
        let members = way.members().map(|(stamp, member)| {
            let mut namesakes = kinds.iter().filter_map(|kind| self.member(*kind, &stamp.id));
            namesakes.find(|(other, _)| other.key == stamp.key).unwrap_or((stamp, member))
        });
        let mut listeners = BTreeMap::new();
        let mut label_now = Label::default();
        for (stamp, member) in members {
            if let Some(id) = &member.profile().notify {
                listeners.entry(id).or_insert(way.role_of(stamp));
            }
            label_now = self.join(&label_now, &self.member_label(stamp, member));
        }
        for (listener, role) in listeners.into_iter().filter_map(|(id, role)| Some((self.consumers.get(id)?, role))) {
            let (kind, way, route) = match (seen(old, listener), seen(new, listener), old) {
                (None, Some(is), _) => (EventKind::RouteAdded, way, is),
                (Some(was), Some(is), _) if was != is => (EventKind::RouteChanged, way, is),
                (Some(was), None, Some(old)) => (EventKind::RouteRemoved, old, was),
                _ => continue,
            };
            let route = if self.access.behind(&listener.stamp).passes(&label_now) { route } else { route.ids_alone() };
            let topic = format!("{{{INFOD}}}{role}Notification").parse().ok();
            self.send_notice(Event { topic, ..notice(kind, way.source, &route, &route.label) }, listener, journal);
        }
    }

    pub(super) fn send_notice(&self, notice: Event, listener: &ConsumerEntry, journal: &mut Journal) {
        let notification = Notification::of(&notice, &listener.stamp.owner);
        journal.append(notice, clear_route(notification, None, &listener.stamp, &self.access));
    }

    /// The entries whose routes can change with one that is written: through a principal's claims, a vocabulary's label, or itself.
    fn affected_by(&self, before: &Self, kind: Kind, Stamp { id, owner, .. }: &Stamp) -> Vec<(Kind, Id)> {
        match kind {
            // A lapse holds back what is queued, and leaves the routes.
            Kind::Calls => Vec::new(),
            Kind::Principal if self.access.says_the_same(&before.access, owner) => Vec::new(),
            Kind::Principal => {
                let owned = self.members().filter(|(_, stamp, _)| stamp.owner == *owner);
                owned.map(|(kind, stamp, _)| (kind, stamp.id.clone())).collect()
            }
            Kind::Vocabulary if self.vocabulary_labels.get(id) != before.vocabulary_labels.get(id) => {
                self.users(kind, id).cloned().collect()
            }
            _ => vec![(kind, id.clone())],
        }
    }

    fn each_way_through<'a>(&'a self, kind: Kind, id: &'a Id, visit: &mut dyn FnMut(Way<'a>)) {
        let users = |wanted: Kind| self.users(kind, id).filter(move |(kind, _)| *kind == wanted).map(|(_, id)| id);
        let shelf = &self.subscriptions.shelf;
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
                let to_all = self.subscriptions.to_all((!consumer.spec.shared).then_some(&consumer.stamp.owner));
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
        let vocabularies = self.vocabularies.iter().map(|entry| &entry.stamp.id).filter(is_bridged_anew);
        let subscriptions = vocabularies
            .flat_map(|id| self.users(Kind::Vocabulary, id))
            .filter(|(kind, _)| *kind == Kind::Subscription)
            .cloned();
        let has_offers = self.sources.iter().any(|entry| entry.spec.offer.is_some());
        let by_taxonomy = self.members().filter(|(.., member)| {
            member.paths().iter().any(|paths| paths.uses_taxonomy() && (has_offers || paths.mentions_a_party()))
        });
        let of_producers = self.subscriptions.shelf.iter().filter(|entry| entry.spec.plan.producer.is_some());
        let of_producers = of_producers.map(|entry| (Kind::Subscription, entry.stamp.id.clone()));
        by_taxonomy.map(|(kind, stamp, _)| (kind, stamp.id.clone())).chain(subscriptions).chain(of_producers).collect()
    }
}

/// An event that tells of a route from a source, or of a demand on it.
pub(super) fn notice(kind: EventKind, source: &SourceEntry, data: &impl Serialize, label: &Label) -> Event {
    let event = Event::new(kind, &source.stamp.id, &source.stamp.owner, Content::json(&serde_json::json!(data)));
    Event { label: label.clone(), vocabulary: source.spec.vocabulary.clone(), ..event }
}

/// A route as a listener sees it. One that comes into a listener's sight is new to them.
fn seen(way: Option<&Way<'_>>, listener: &ConsumerEntry) -> Option<Route> {
    let way = way?;
    let then = way.snapshot.consumers.by_key(listener.stamp.key).map_or(listener, |entry| entry);
    Route::seen_by(&listener.stamp.owner, way)
        .filter(|route| way.snapshot.access.behind(&then.stamp).passes(&route.label))
}

/// Whether a route that stays may now let other records through, or make something else of them.
fn may_match_otherwise(old: &Way<'_>, new: &Way<'_>) -> bool {
    let access = |way: &Way<'_>| {
        let standings: Vec<_> = way.members().map(|(stamp, _)| Arc::clone(&stamp.standing)).collect();
        (way.snapshot.access.position, way.label(), standings)
    };
    access(old) != access(new)
        || old.sifts_by_party()
        || new.sifts_by_party()
        || old.subscription.map(|entry| entry.spec.wishes(now()))
            != new.subscription.map(|entry| entry.spec.wishes(now()))
}
