//! Bringing routed events up to date with the changes of the registry that have come before their commit.

use std::cell::OnceCell;

use super::matching::DispatchTargets;
use super::routed_event::RoutedEvent;
use crate::engine::routing::entries::SubscriptionEntry;
use crate::engine::routing::indexes::Subscriptions;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{EventKind, Key, Limits, Position, Result};

impl Snapshot {
    /// Brings up to date events that were routed on the snapshot at `since`. Their source must not have changed,
    /// nor the knowledge in more than its facts. Only the subscriptions written since then are matched, and an event's notifications are made again
    /// only if a change may bear on them.
    pub fn reroute(&self, events: &mut [RoutedEvent], since: Position, limits: &Limits) -> Result<()> {
        let recent = self.subscriptions.written_since(since);
        for routed in events {
            // A graph that lies on earlier facts cannot be compared with the present views.
            if self.knowledge_positions.facts > since {
                routed.free_graphs();
            }
            if !self.notifications_stand(routed, since, &recent, limits)? {
                // What the indexes have found holds for one view only.
                let is_whole = self.knowledge.has_labels();
                routed.index_matches.retain(|(key, _)| !is_whole && self.is_unchanged_since(*key, since));
                self.route_among(routed, if is_whole { &self.subscriptions } else { &recent }, limits)?;
            }
            if self.compositions.position.max(self.access.position) > since {
                self.add_composition_inputs(routed, limits)?;
            }
            self.reroute(&mut routed.follow_ups.inconsistencies, since, limits)?;
        }
        Ok(())
    }

    /// Whether [`Self::reroute`] would leave these events as they are, given that none contradicts the knowledge. That is
    /// so if only facts and subscriptions have changed, and none of the latter bears on them.
    pub fn routing_stands(&self, events: &[RoutedEvent], since: Position, limits: &Limits) -> bool {
        if since == self.position || self.position_apart_from_subscriptions > since {
            return since == self.position;
        }
        let recent = self.subscriptions.written_since(since);
        events.iter().all(|routed| self.notifications_stand(routed, since, &recent, limits).unwrap_or(false))
    }

    /// Whether no change after `since` bears on an event's notifications. `recent` are the subscriptions written since.
    fn notifications_stand(
        &self,
        routed: &RoutedEvent,
        since: Position,
        recent: &Subscriptions,
        limits: &Limits,
    ) -> Result<bool> {
        if self.knowledge.has_labels() {
            return Ok(self.position_apart_from_subscriptions.max(self.subscriptions.position) <= since);
        }
        Ok(self.position_apart_from_subscriptions <= since
            && routed.index_matches.iter().all(|(key, _)| self.is_unchanged_since(*key, since))
            && !self.may_match_any(routed, recent, limits)?)
    }

    fn is_unchanged_since(&self, subscription: Key, since: Position) -> bool {
        self.subscriptions.table.by_key(subscription).is_some_and(|entry| entry.meta.position <= since)
    }

    /// Whether the indexes of some subscriptions find any of them for the event.
    fn may_match_any(&self, routed: &RoutedEvent, subscriptions: &Subscriptions, limits: &Limits) -> Result<bool> {
        let RoutedEvent { event, reasoned, .. } = routed;
        if event.kind == EventKind::Match || subscriptions.table.is_empty() {
            return Ok(event.kind == EventKind::Match);
        }
        let recomputed = reasoned.is_none().then(|| self.parse_and_reason(event, None, limits)).transpose()?;
        let entailed = reasoned.as_ref().or(recomputed.as_ref()).and_then(|reasoned| reasoned.entailed.as_ref());
        let consumers = &|_: &SubscriptionEntry| Vec::new();
        let targets = DispatchTargets {
            subscriptions,
            owner: None,
            consumers,
            now: event.received,
            is_past: false,
            knowledge_labels: None,
        };
        Ok(!targets.look_up(event, entailed, &OnceCell::new(), &mut 0, limits).is_empty())
    }
}
