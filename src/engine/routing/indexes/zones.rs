//! An index of the areas to which subscriptions are limited.
//!
//! Each distinct area is a zone. A subscription with a zone is indexed under its ordinary scopes, each hashed together
//! with the zone. An event is looked up under the same hashes, for every zone that it may intersect.

use imbl::HashMap;

use super::area_tree::AreaTree;
use crate::engine::filter::PlaceLocator;
use crate::engine::matching::EventScope;
use crate::engine::reasoning::Entailed;
use crate::engine::routing::entries::Member;
use crate::engine::scalar::Place;
use crate::model::Subscription;
use crate::model::collections::hash;

/// An area to which a subscription is limited.
pub(super) struct Zone {
    /// Where a record has the place to compare with. `None` means the event's own `area`.
    locator: Option<PlaceLocator>,
    place: Place,
    /// A hash of the other two fields, which identifies the zone.
    digest: u64,
}

impl Zone {
    /// The zone of a subscription: its `area`, or else the area that its filter requires.
    pub fn of(Member { plan, .. }: &Member<Subscription>) -> Option<Self> {
        let of_filter = || plan.filter.as_ref()?.zone().map(|(locator, place)| (Some(locator), place));
        let (locator, place) = plan.area.as_ref().map(|area| (None, Place::clone(area))).or_else(of_filter)?;
        Some(Self { digest: hash((&locator, place.to_string())), locator, place })
    }

    /// The scope of the events that are both in `scope` and in this zone.
    pub fn within(&self, scope: EventScope) -> EventScope {
        within(self.digest, scope)
    }
}

fn within(zone: u64, scope: EventScope) -> EventScope {
    EventScope(hash((zone, scope.0)))
}

/// The digests of all zones, in one spatial index for each locator.
#[derive(Clone, Default)]
pub(super) struct Zones(HashMap<Option<PlaceLocator>, AreaTree<u64>>);

impl Zones {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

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

    /// Combines each of an event's `others` scopes with each zone that the event may intersect.
    pub fn scopes<'a>(
        &self,
        others: &[EventScope],
        area: impl Fn() -> Option<&'a Place>,
        content: Option<&Entailed>,
    ) -> Vec<EventScope> {
        let zones = self.0.iter().filter_map(|(locator, tree)| match locator {
            Some(locator) => Some(tree.near(&locator.read(content?)?)),
            None => Some(tree.near(area()?)),
        });
        zones.flatten().flat_map(|zone| others.iter().map(move |scope| within(zone, *scope))).collect()
    }
}
