//! From an event to its notifications.

use super::Snapshot;
use super::subscriptions::Subscriptions;
use crate::access::{Cleared, clear_route};
use crate::graph::Statements;
use crate::matching::Outcome;
use crate::model::{Event, Key, Limits, Notification, Position, Recipients, Result, Status};
use crate::reasoning::Entailed;

/// An event with its graph. An opaque payload has none.
pub struct Lifted {
    pub event: Event,
    pub graph: Option<Statements>,
}

/// An event with all that one snapshot makes of it.
pub struct Routed {
    pub event: Event,
    pub notifications: Vec<Cleared<Notification>>,
    entailed: Option<Entailed>,
    /// By subscription.
    outcomes: Vec<(Key, Outcome)>,
}

impl Snapshot {
    pub fn route(&self, lifted: &Lifted, limits: &Limits) -> Result<Routed> {
        let event = lifted.event.clone();
        let entailed = lifted.graph.as_ref().map(|graph| self.knowledge.entail(graph, event.received, limits));
        let mut routed =
            Routed { event, notifications: Vec::new(), entailed: entailed.transpose()?, outcomes: Vec::new() };
        self.complete(&mut routed, &self.subscriptions, limits);
        Ok(routed)
    }

    /// Brings up to date what was routed at an earlier position, under the same knowledge. Only the
    /// subscriptions that were written since then are matched.
    pub fn reroute(&self, events: &mut [Routed], since: Position, limits: &Limits) {
        let recent = self.subscriptions.since(since);
        let is_unchanged =
            |key: Key| self.subscriptions.shelf.by_key(key).is_some_and(|entry| entry.stamp.position <= since);
        for routed in events {
            routed.outcomes.retain(|(key, _)| is_unchanged(*key));
            self.complete(routed, &recent, limits);
        }
    }

    /// Adds the matches among some subscriptions, and makes the notifications of all.
    fn complete(&self, routed: &mut Routed, among: &Subscriptions, limits: &Limits) {
        let event = &routed.event;
        let listens = |key: Key| {
            let subscription = among.shelf.by_key(key).map(|entry| &entry.spec);
            subscription
                .is_some_and(|spec| spec.status(event.received) == Status::Active && spec.listens_to(&event.source))
        };
        routed
            .outcomes
            .extend(among.unconditional(&event.source).filter(|key| listens(*key)).map(|key| (key, Ok(None))));
        if let Some(entailed) = &routed.entailed {
            routed.outcomes.extend(among.index.matches(entailed, event.received, limits, &listens));
        }
        routed.outcomes.sort_by_key(|(key, _)| *key);
        routed.notifications.clear();
        for (key, outcome) in &routed.outcomes {
            let Some(subscription) = self.subscriptions.shelf.by_key(*key) else { continue };
            let consumers: Vec<_> = match &subscription.spec.consumers {
                Recipients::All => self.consumers_open_to(&subscription.stamp.owner).collect(),
                Recipients::Named(ids) => ids.iter().filter_map(|id| self.consumers.get(id)).collect(),
            };
            routed.notifications.extend(
                consumers.into_iter().filter_map(|consumer| clear_route(event, subscription, consumer, outcome)),
            );
        }
    }
}
