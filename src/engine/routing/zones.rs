//! The places that subscriptions keep to, as scopes of the index.

use imbl::HashMap;

use super::Member;
use super::area_tree::AreaTree;
use crate::engine::filter::PlaceLocator;
use crate::engine::graph::View;
use crate::engine::matching::EventScope;
use crate::engine::scalar::Place;
use crate::model::Subscription;
use crate::model::collections::hash;

/// A place, with where an event has its own: in a record or, with `None`, as its `area`.
pub(super) struct Zone {
    locator: Option<PlaceLocator>,
    place: Place,
    /// Equal zones have the same.
    digest: u64,
}

impl Zone {
    pub fn of(Member { plan, .. }: &Member<Subscription>) -> Option<Self> {
        let of_filter = || plan.filter.as_ref()?.zone().map(|(locator, place)| (Some(locator), place));
        let (locator, place) = plan.area.as_ref().map(|area| (None, Place::clone(area))).or_else(of_filter)?;
        Some(Self { digest: hash((&locator, place.to_string())), locator, place })
    }

    pub fn within(&self, scope: EventScope) -> EventScope {
        within(self.digest, scope)
    }
}

fn within(zone: u64, scope: EventScope) -> EventScope {
    EventScope(hash((zone, scope.0)))
}

#[derive(Clone, Default)]
pub(super) struct Zones(HashMap<Option<PlaceLocator>, AreaTree<u64>>);

impl Zones {
    pub fn insert(&mut self, zone: Zone) {
        self.0.entry(zone.locator).or_default().insert(zone.digest, &zone.place);
    }

    pub fn remove(&mut self, zone: &Zone) {
        let Some(tree) = self.0.get_mut(&zone.locator) else { return };
        tree.remove(zone.digest);
        if tree.is_empty() {
            self.0.remove(&zone.locator);
        }
    }

    /// Each of an event's other scopes, within each zone that it may meet.
    pub fn scopes<'a>(
        &self,
        others: &[EventScope],
        area: impl Fn() -> Option<&'a Place>,
        view: Option<View<'_>>,
    ) -> Vec<EventScope> {
        let zones = self.0.iter().filter_map(|(locator, tree)| match locator {
            Some(locator) => Some(tree.near(&locator.read(view?))),
            None => Some(tree.near(area()?)),
        });
        zones.flatten().flat_map(|zone| others.iter().map(move |scope| within(zone, *scope))).collect()
    }
}
