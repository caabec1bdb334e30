//! The identity of a route.

use crate::model::Key;

/// Identifies a route by the keys of its entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RouteKey {
    pub source: Key,
    pub subscription: Key,
    pub consumer: Key,
}

impl RouteKey {
    /// Stands in for the subscription on the route of a link. An event crosses a link once, however many subscriptions
    /// want it, so what a link was sent is recorded under no subscription.
    pub const LINK_SUBSCRIPTION: Key = Key(0);

    pub(in crate::engine::routing) fn is_link_route(&self) -> bool {
        self.subscription == Self::LINK_SUBSCRIPTION
    }

    /// The key under which the records sent to this route's consumer are tracked, if that consumer is a link.
    pub(in crate::engine::routing) fn as_link_route(self) -> Self {
        Self { subscription: Self::LINK_SUBSCRIPTION, ..self }
    }
}
