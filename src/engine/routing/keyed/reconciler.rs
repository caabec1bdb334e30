//! Brings the routes of a [`CatchUp`] up to date, one key at a time.

use hashbrown::{HashMap, HashSet};

use super::alerts::FollowedInput;
use super::catch_up::{CatchUp, RouteChange};
use super::emitter::{ChangeEmitter, LoggedRecord, label_of_absence, route_of};
use crate::engine::routing::dispatch::{DispatchTargets, RoutedEvent};
use crate::engine::routing::entries::SubscriptionEntry;
use crate::engine::routing::indexes::Subscriptions;
use crate::engine::routing::journal::{Journal, SentRecord};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Event, Label, Limits, Position, RecordChange, now};

/// With more routes, the index of all subscriptions is used, as making one of their own would take too long.
const MAX_ROUTES_FOR_OWN_INDEX: usize = 256;

/// One key's current record, with the position of its event, and what the routes were last sent under that key.
pub struct RecordState {
    pub current: Option<(Position, Event)>,
    pub sent: Vec<SentRecord>,
}

/// A record that was sent on a route, and that the route should no longer have.
pub struct Withdrawal {
    pub sent: SentRecord,
    /// The label of the key's current record, if there is one.
    pub label: Option<Label>,
}

/// Compares what routes were sent with what they match under one snapshot.
pub struct Reconciler<'a> {
    snapshot: &'a Snapshot,
    catch_up: &'a CatchUp,
    /// An index that has the subscriptions on those routes.
    subscriptions: Subscriptions,
    limits: &'a Limits,
}

impl<'a> Reconciler<'a> {
    pub fn new(snapshot: &'a Snapshot, catch_up: &'a CatchUp, limits: &'a Limits) -> Self {
        let subscriptions = if catch_up.whole_sources.is_empty() && catch_up.routes.len() <= MAX_ROUTES_FOR_OWN_INDEX {
            snapshot
                .subscriptions
                .subset(catch_up.routes.keys().map(|route| route.subscription).collect::<HashSet<_>>())
        } else {
            snapshot.subscriptions.clone()
        };
        Self { snapshot, catch_up, subscriptions, limits }
    }

    /// Whether [`Self::send`] and [`Self::withdraw`] would add anything to a journal.
    pub fn would_send(&self, state: RecordState) -> bool {
        let mut journal = Journal::after(Position(0));
        self.send(state, &mut journal).into_iter().for_each(|unwanted| self.withdraw(unwanted, &mut journal));
        !(journal.notifications.is_empty()
            && journal.rechecks.is_empty()
            && journal.sent_records.is_empty()
            && journal.inputs.is_empty())
    }

    /// Sends a key's current record to the routes that match it and do not have it. It returns the withdrawals for the
    /// routes that no longer match.
    pub fn send(
        &self,
        RecordState { current, sent: sent_records }: RecordState,
        journal: &mut Journal,
    ) -> Vec<Withdrawal> {
        let Some((position, event)) = current else {
            return sent_records.into_iter().map(|sent| Withdrawal { sent, label: None }).collect();
        };
        let Self { snapshot, catch_up, limits, .. } = *self;
        let Some(source) = snapshot.sources.get(&event.source).map(|entry| entry.meta.key) else { return Vec::new() };
        let consumers = |entry: &SubscriptionEntry| catch_up.consumers(source, entry, snapshot);
        let key = event.subject.clone().unwrap_or_default();
        let record = LoggedRecord { key: &key, event: position, size: event.size() };
        let mut routed = RoutedEvent::new(event, None);
        let targets = DispatchTargets {
            subscriptions: &self.subscriptions,
            owner: None,
            consumers: &consumers,
            now: now(),
            is_past: false,
            knowledge_labels: None,
        };
        snapshot.dispatch_stored(&mut routed, &targets, limits);
        let RoutedEvent { event, mut notifications, mut follow_ups, .. } = routed;
        journal.recheck_at(source, &key, follow_ups.recheck);
        // A link that carries all records is notified whichever routes are tried, and what it was sent has not been read.
        notifications.retain(|notification| catch_up.includes(&route_of(source, notification)));

        let mut emitter = ChangeEmitter::new(snapshot, journal, limits);
        let mut sent_records: HashMap<_, _> = sent_records.into_iter().map(|sent| (sent.route, sent)).collect();
        // A peer's copy is withdrawn if the record may no longer cross the link, or only under another label.
        sent_records.retain(|route, previous| {
            let is_withdrawn = route.is_link_route()
                && emitter.as_if_matched(&event, &[*route].into()).first().is_none_or(|it| it.label != previous.label)
                && emitter.withdraw(previous, previous.event, &event.label);
            !is_withdrawn
        });
        for notification in notifications {
            let route = route_of(source, &notification);
            let previous = sent_records.remove(&route);
            let is_new = catch_up.routes.get(&route).is_some_and(|change| *change != RouteChange::Changed)
                && previous.as_ref().is_none_or(|previous| previous.position <= catch_up.position);
            let is_the_same = |previous: &SentRecord| {
                // A notification that was queued under a higher label may be withheld from a route that opens under a
                // lower one.
                let can_be_read = !is_new || snapshot.access.policy.covers(&notification.label, &previous.label);
                can_be_read
                    && notification.failure.is_none()
                    && previous.made.as_ref() == notification.data.made_for(RecordChange::Removed)
                    && (previous.made.is_some() || previous.event == position)
            };
            let same = previous.as_ref().filter(|previous| is_the_same(previous));
            let is_sent_again = is_new && catch_up.resumed.contains(&route.subscription);
            // If the same record is still queued from before the pause, the new notification replaces it.
            emitter
                .journal
                .superseded
                .extend(same.filter(|_| is_sent_again).map(|previous| (route.consumer, previous.position)));
            if same.is_none() || is_sent_again {
                let change = if is_new || previous.is_none() { RecordChange::Added } else { RecordChange::Changed };
                emitter.send(notification, previous, change, route, record);
            }
        }
        for mut input in FollowedInput::split_off(&mut follow_ups.subscription_inputs, source) {
            let change = catch_up.routes.get(&input.route);
            let previous = sent_records.remove(&input.route);
            // A changed subscription may have started afresh.
            if previous.as_ref().map_or(input.row.matches(), |previous| change.is_some() || !input.repeats(previous)) {
                let subscription = snapshot.subscriptions.table.by_key(input.route.subscription);
                let reads_clock = subscription.is_some_and(|it| it.spec.plan.clock_conditions().next().is_some());
                // For a new route, the filter has held since the record came.
                input.row.found =
                    (change != Some(&RouteChange::Created) || reads_clock).then(|| now().as_millisecond());
                emitter.send_to_alert(input, previous, record);
            }
        }
        let label_for = |route| Some(label_of_absence(&event.label, route, &follow_ups.exclusions, snapshot));
        sent_records.into_values().map(|sent| Withdrawal { label: label_for(sent.route), sent }).collect()
    }

    /// Tells a route that it no longer has a record.
    pub fn withdraw(&self, Withdrawal { sent, label }: Withdrawal, journal: &mut Journal) {
        // A peer keeps its copy of a record that it no longer asks for, and is sent the next change to it.
        if sent.route.is_link_route() {
            return;
        }
        let snapshot = self.snapshot;
        let of_source = || snapshot.sources.by_key(sent.route.source).map(|source| snapshot.source_event_label(source));
        let label = label.or_else(of_source).unwrap_or_default();
        ChangeEmitter::new(snapshot, journal, self.limits).withdraw(&sent, sent.event, &label);
    }
}
