//! Tells the routes of a keyed source what has become of a record.

use std::collections::BTreeSet;

use super::SentRecord;
use crate::engine::access::Cleared;
use crate::engine::budget::OwnerBudgets;
use crate::engine::routing::sending::Dispatch;
use crate::engine::routing::way::Way;
use crate::engine::routing::{Journal, RouteKey, Snapshot, SubscriptionEntry};
use crate::model::{Event, Key, Label, Limits, Notification, NotificationData, Position, RecordChange, Status, now};

/// Writes the changes of one snapshot's routes.
pub(super) struct Teller<'a> {
    snapshot: &'a Snapshot,
    pub journal: &'a mut Journal,
    purse: OwnerBudgets<'a>,
}

pub(super) fn route_of(source: Key, notification: &Notification) -> RouteKey {
    RouteKey {
        source,
        subscription: notification.subscription.as_ref().map_or(RouteKey::OF_LINK, |(_, key)| *key),
        consumer: notification.consumer,
    }
}

impl<'a> Teller<'a> {
    pub fn new(snapshot: &'a Snapshot, journal: &'a mut Journal, limits: &'a Limits) -> Self {
        Self { snapshot, journal, purse: OwnerBudgets::new(limits) }
    }

    /// If anything may take it now.
    fn open_way(&mut self, route: RouteKey) -> Option<Way<'a>> {
        let is_active = |entry: &SubscriptionEntry| entry.spec.status(now()) == Status::Active;
        if let Some(link) = self.snapshot.consumers.by_key(route.consumer).filter(|it| it.meta.owner.is_peer()) {
            return Some(self.snapshot.way(self.snapshot.sources.by_key(route.source)?, None, link));
        }
        self.snapshot
            .way_by_key(route)
            .filter(|way| way.subscription.is_some_and(is_active) && way.is_route(&mut self.purse))
    }

    /// Sends a record that matches, and gives what the consumer then holds.
    pub fn send(
        &mut self,
        notification: Cleared<Notification>,
        held: Option<SentRecord>,
        change: RecordChange,
        (route, key): (RouteKey, &str),
        (event, size): (Position, usize),
    ) -> Option<SentRecord> {
        if notification.failure.is_some() {
            self.journal.notify(event, notification);
            return held;
        }
        if let Some(held) = &held {
            self.replace(held, &notification.label);
        }
        let made = notification.data.made().cloned();
        let priority = notification.priority;
        let label = notification.label.clone();
        let position = self.journal.notify(event, notification.with_change(change));
        let holding = SentRecord { position, route, key: key.to_owned(), event, size, made, label, priority };
        self.journal.sent_records.inserted.insert(position, holding.clone());
        Some(holding)
    }

    /// Tells a consumer that it no longer has a record, and says whether it did. One whose route is gone for now is
    /// told if that comes back. The word carries the old record, and tells of its cause, so it has the labels of both.
    pub fn withdraw(&mut self, holding: &SentRecord, cause: Position, of_cause: &Label) -> bool {
        let way = self.open_way(holding.route);
        let Some((way, label)) = way.and_then(|way| Some((way, way.carries(of_cause)?))) else { return false };
        let removal = Notification {
            consumer: holding.route.consumer,
            subscription: None,
            sender: way.sender().clone(),
            label: self.snapshot.join_labels(&label, &holding.label),
            // It must not overtake what it takes back, and it stays true however late it comes.
            priority: holding.priority,
            expires: None,
            change: Some(RecordChange::Removed),
            data: match holding.made.clone() {
                Some(made) => NotificationData::MadeEarlier(holding.event, made),
                None => NotificationData::Earlier(holding.event, holding.size),
            },
            failure: None,
        };
        let Some(removal) = way.clear(removal) else { return false };
        self.replace(holding, &removal.label);
        self.journal.notify(cause, removal);
        true
    }

    /// What some routes would be sent of a record if it matched. Labels and constraints hold as ever.
    pub fn as_if_matched(&mut self, event: &Event, routes: &BTreeSet<RouteKey>) -> Vec<Cleared<Notification>> {
        let snapshot = self.snapshot;
        let limits = self.purse.limits;
        let mut notifications = Vec::new();
        let ways: Vec<_> = routes.iter().filter_map(|route| self.open_way(*route)).collect();
        if ways.is_empty() {
            return notifications;
        }
        if let (Ok(understood), Some(origins)) =
            (snapshot.parse_and_reason(event, None, limits), snapshot.origins(event, &[], limits))
        {
            let mut dispatch = Dispatch {
                snapshot,
                origins: &origins,
                event,
                understood: &understood,
                now: event.received,
                is_filtered: false,
                links: Vec::new(),
                purse: OwnerBudgets::new(limits),
                notifications: &mut notifications,
                inputs: &mut Vec::new(),
            };
            ways.iter().for_each(|way| dispatch.send(way.subscription, vec![way.consumer], &Ok(None)));
        }
        notifications.retain(|it| it.failure.is_none());
        notifications
    }

    /// Ends a holding, as its route is sent later word under the label `by`. For a consumer that wants only the latest, the
    /// earlier word leaves the queue. One under another label stays queued, as its going would tell of the other.
    pub fn replace(&mut self, held: &SentRecord, by: &Label) {
        let wants_latest =
            self.snapshot.consumers.by_key(held.route.consumer).is_some_and(|entry| entry.spec.options().latest_only);
        self.journal.superseded.extend((wants_latest && held.label == *by).then_some(held.position));
        self.journal.sent_records.delete(held.position);
    }
}
