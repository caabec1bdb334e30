//! Writing the `added`, `changed` and `removed` notifications of keyed records.

use std::collections::BTreeSet;

use crate::engine::access::Cleared;
use crate::engine::budget::OwnerBudgets;
use crate::engine::routing::dispatch::{Deliveries, NotificationBuilder, Recipient};
use crate::engine::routing::entries::SubscriptionEntry;
use crate::engine::routing::journal::{Journal, SentRecord};
use crate::engine::routing::routes::{CandidateRoute, RouteKey};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Event, Key, Label, Limits, Notification, NotificationData, Position, RecordChange, Status, now};

/// Adds the notifications of keyed records to a journal, and keeps the journal's sent records in step with them.
pub(super) struct ChangeEmitter<'a> {
    snapshot: &'a Snapshot,
    pub journal: &'a mut Journal,
    budgets: OwnerBudgets<'a>,
}

/// A keyed record whose event is in the log, or in the journal.
#[derive(Clone, Copy)]
pub(super) struct LoggedRecord<'a> {
    pub key: &'a str,
    /// The position of its event.
    pub event: Position,
    /// The length of the event's content.
    pub size: usize,
}

/// The route that a notification of an event from `source` takes.
pub(super) fn route_of(source: Key, notification: &Notification) -> RouteKey {
    RouteKey {
        source,
        subscription: notification.subscription.as_ref().map_or(RouteKey::LINK_SUBSCRIPTION, |(_, key)| *key),
        consumer: notification.consumer,
    }
}

/// The label of the news that a record with this label no longer takes a route.
pub(super) fn label_of_absence(
    label: &Label,
    route: RouteKey,
    exclusions: &[(Recipient, Label)],
    snapshot: &Snapshot,
) -> Label {
    let found = exclusions.iter().find(|(recipient, _)| *recipient == (route.subscription, route.consumer));
    found.map_or_else(|| label.clone(), |(_, of_knowledge)| snapshot.join_labels(label, of_knowledge))
}

impl<'a> ChangeEmitter<'a> {
    pub fn new(snapshot: &'a Snapshot, journal: &'a mut Journal, limits: &'a Limits) -> Self {
        Self { snapshot, journal, budgets: OwnerBudgets::new(limits) }
    }

    /// The route with this key, if events can take it at present.
    fn open_route(&mut self, route: RouteKey) -> Option<CandidateRoute<'a>> {
        let is_active = |entry: &SubscriptionEntry| entry.spec.status(now()) == Status::Active;
        if let Some(link) = self.snapshot.consumers.by_key(route.consumer).filter(|it| it.meta.owner.is_peer()) {
            return Some(self.snapshot.candidate_route(self.snapshot.sources.by_key(route.source)?, None, link));
        }
        self.snapshot
            .candidate_route_by_key(route)
            .filter(|candidate| candidate.subscription.is_some_and(is_active) && candidate.is_route(&mut self.budgets))
    }

    /// Sends a record that matches, and returns what the consumer then has. A dead letter leaves it with `previous`.
    pub fn send(
        &mut self,
        notification: Cleared<Notification>,
        previous: Option<SentRecord>,
        change: RecordChange,
        route: RouteKey,
        LoggedRecord { key, event, size }: LoggedRecord<'_>,
    ) -> Option<SentRecord> {
        if notification.failure.is_some() {
            self.journal.notify(event, notification);
            return previous;
        }
        // What was sent to an alert was not sent to the consumer.
        let change =
            if previous.as_ref().is_some_and(|it| it.alert_row().is_some()) { RecordChange::Added } else { change };
        let made = notification.data.made_for(RecordChange::Removed).cloned();
        let priority = notification.priority;
        let label = notification.label.clone();
        let position = match self.notify(event, notification, change, previous.as_ref()) {
            Some(position) => position,
            None => self.journal.next_position(),
        };
        let sent = SentRecord { position, route, key: key.to_owned(), event, size, made, label, priority };
        self.journal.sent_records.inserted.insert(position, sent.clone());
        Some(sent)
    }

    /// Queues a change, which ends the sent record `previous`. It gives the notification's position, or `None` if the
    /// subscription's `changes` leaves it out.
    pub fn notify(
        &mut self,
        event: Position,
        notification: Cleared<Notification>,
        change: RecordChange,
        previous: Option<&SentRecord>,
    ) -> Option<Position> {
        let subscription =
            notification.subscription.as_ref().and_then(|(_, key)| self.snapshot.subscriptions.table.by_key(*key));
        let is_wanted = subscription.is_none_or(|entry| entry.spec.extras().wants_change(change));
        match previous {
            Some(previous) if is_wanted => self.replace(previous, &notification.label),
            Some(previous) => self.journal.sent_records.delete(previous.position),
            None => {}
        }
        is_wanted.then(|| self.journal.notify(event, notification.with_change(change)))
    }

    /// Tells a consumer that a record is removed, and returns whether it could. If the route is closed at present, the
    /// consumer is told when it opens again.
    ///
    /// The notification carries the old record and reveals the event that caused the removal, so it has the labels of
    /// both.
    pub fn withdraw(&mut self, sent: &SentRecord, cause: Position, of_cause: &Label) -> bool {
        let candidate = self.open_route(sent.route);
        let Some((candidate, label)) =
            candidate.and_then(|candidate| Some((candidate, candidate.notification_label(of_cause)?)))
        else {
            return false;
        };
        if let Some(row) = sent.alert_row() {
            self.journal.sent_records.delete(sent.position);
            self.withdraw_from_alert(&candidate, row, cause, label);
            return true;
        }
        let removal = Notification {
            consumer: sent.route.consumer,
            subscription: None,
            sending_owner: candidate.sending_owner().clone(),
            label: self.snapshot.join_labels(&label, &sent.label),
            // A removal must not overtake the record that it removes, and it stays true however late it arrives.
            priority: sent.priority,
            expires: None,
            change: Some(RecordChange::Removed),
            data: match sent.made.clone() {
                Some(made) => NotificationData::MadeEarlier(sent.event, made),
                None => NotificationData::Earlier(sent.event, sent.size),
            },
            failure: None,
        };
        let Some(removal) = candidate.clear(removal) else { return false };
        self.notify(cause, removal, RecordChange::Removed, Some(sent));
        true
    }

    /// The notifications that these routes would get if the event matched their subscriptions. Labels and constraints
    /// still apply.
    pub fn as_if_matched(&mut self, event: &Event, routes: &BTreeSet<RouteKey>) -> Vec<Cleared<Notification>> {
        let snapshot = self.snapshot;
        let limits = self.budgets.limits;
        let candidates: Vec<_> = routes.iter().filter_map(|route| self.open_route(*route)).collect();
        if candidates.is_empty() {
            return Vec::new();
        }
        let Ok(common) = snapshot.parse_and_reason(event, None, limits) else { return Vec::new() };
        let Deliveries { mut notifications, .. } =
            snapshot.dispatch_by_views(event, &common, None, limits, |reasoned| {
                let mut deliveries = Deliveries::default();
                if let Ok(reasoned) = reasoned
                    && let Some(origins) = snapshot.origins(&reasoned.knowledge, event, &[], limits)
                {
                    let mut builder = NotificationBuilder {
                        snapshot,
                        origins: &origins,
                        event,
                        reasoned,
                        now: event.received,
                        is_filtered: false,
                        is_match: true,
                        links: Vec::new(),
                        budgets: OwnerBudgets::new(limits),
                        notifications: &mut deliveries.notifications,
                        inputs: &mut deliveries.inputs,
                    };
                    candidates.iter().for_each(|it| builder.send(it.subscription, vec![it.consumer], &Ok(None)));
                }
                deliveries
            });
        notifications.retain(|it| it.failure.is_none());
        notifications
    }

    /// Deletes a sent record, because its route is sent a later notification under the label `by`.
    ///
    /// If the consumer wants only the latest version, the earlier notification also leaves the queue. But it stays if
    /// its label differs, because its disappearance would reveal the later one.
    pub fn replace(&mut self, previous: &SentRecord, by: &Label) {
        let wants_latest = self
            .snapshot
            .consumers
            .by_key(previous.route.consumer)
            .is_some_and(|entry| entry.spec.options().latest_only);
        self.journal
            .superseded
            .extend((wants_latest && previous.label == *by).then_some((previous.route.consumer, previous.position)));
        self.journal.sent_records.delete(previous.position);
    }
}
