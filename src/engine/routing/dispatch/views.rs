//! Serving each route by its own view of the knowledge.
//!
//! An event is dispatched under the common knowledge first. As a rule it reads nothing that has a label, and that is all.
//! Otherwise it is dispatched again under each view that could make a difference, and each route takes what its own view
//! has given it, with the labels of the knowledge that this has needed.

use std::cell::OnceCell;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use indexmap::IndexSet;

use super::reasoning::ReasonedContent;

use crate::engine::access::{Cleared, clear_route};
use crate::engine::knowledge::{LabelSet, ViewRuns};

use crate::engine::matching::MatchOutcome;
use crate::engine::routing::routes::RouteKey;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Error, Event, Key, Label, Limits, Notification, RecordChange, StreamInput};

/// How many labels get a view of their own before any reader has it.
const MAX_VIEWS_AHEAD: usize = 32;

/// The keys of a subscription and of one of its consumers.
pub type Recipient = (Key, Key);

/// A subscription that the indexes have found, with the outcome of its query. There is none if the event does not match,
/// and may only speak against the subscription's alert.
pub type IndexMatch = (Key, Option<MatchOutcome>);

/// What dispatching one event gives.
#[derive(Default)]
pub struct Deliveries {
    pub notifications: Vec<Cleared<Notification>>,
    /// A subscription with a pattern or an alert gets inputs instead of notifications.
    pub inputs: Vec<StreamInput>,
    pub index_matches: Vec<IndexMatch>,
    /// Who would have had a keyed record but for labelled knowledge, each with the label of that.
    pub exclusions: Vec<(Recipient, Label)>,
}

/// The deliveries under one view, with an index that is made on first use.
struct ViewDeliveries {
    all: Deliveries,
    /// The index of each recipient's notification, and of its input.
    places: OnceCell<[HashMap<Recipient, usize>; 2]>,
}

fn recipient_of(notification: &Notification) -> Recipient {
    (notification.subscription.as_ref().map_or(RouteKey::LINK_SUBSCRIPTION, |(_, key)| *key), notification.consumer)
}

impl From<Deliveries> for ViewDeliveries {
    fn from(all: Deliveries) -> Self {
        Self { all, places: OnceCell::new() }
    }
}

impl ViewDeliveries {
    fn places(&self) -> &[HashMap<Recipient, usize>; 2] {
        self.places.get_or_init(|| {
            let notifications = self.all.notifications.iter().map(|it| recipient_of(it));
            let inputs = self.all.inputs.iter().map(|it| (it.processor, it.consumer));
            [notifications.zip(0..).collect(), inputs.zip(0..).collect()]
        })
    }

    fn notification_for(&self, recipient: Recipient) -> Option<&Notification> {
        self.places()[0].get(&recipient).map(|index| &*self.all.notifications[*index])
    }

    /// Whether a recipient gets a notification or an input.
    fn reaches(&self, recipient: Recipient) -> bool {
        self.places().iter().any(|places| places.contains_key(&recipient))
    }

    fn has_notification(&self, wanted: &Notification) -> bool {
        let found = self.notification_for(recipient_of(wanted));
        found.is_some_and(|it| {
            RecordChange::ALL.iter().all(|change| it.data.made_for(*change) == wanted.data.made_for(*change))
                && it.failure == wanted.failure
        })
    }

    fn has_input(&self, wanted: &StreamInput) -> bool {
        let found = self.places()[1].get(&(wanted.processor, wanted.consumer)).map(|index| &self.all.inputs[*index]);
        found.is_some_and(|it| it.time == wanted.time && it.alert_row == wanted.alert_row)
    }
}

/// Collects each route's share of the deliveries under the different views.
struct Collector<'a> {
    snapshot: &'a Snapshot,
    runs: ViewRuns<'a, ViewDeliveries>,
    limit: Option<&'a LabelSet>,
    collected: Deliveries,
    /// The links that have their one notification.
    links: HashSet<Key>,
}

impl Collector<'_> {
    /// Whether a recipient is served by a view. A link carries what any view within its own asks for.
    fn is_served_by(&self, (subscription, consumer): Recipient, view: &LabelSet) -> bool {
        let Some(consumer) = self.snapshot.consumers.by_key(consumer) else { return false };
        let subscription = self.snapshot.subscriptions.table.by_key(subscription).map(|entry| &**entry);
        let own = self.snapshot.labels_of_route(subscription, consumer);
        match consumer.meta.owner.is_peer() {
            true => view.is_subset(&own) && !self.links.contains(&consumer.meta.key),
            false => *view == own.filter(|label| self.limit.is_none_or(|limit| limit.includes(label))),
        }
    }

    fn label_needed(&mut self, view: &LabelSet, has_result: impl Fn(&ViewDeliveries) -> bool) -> Label {
        self.runs.labels_needed(view, has_result).joined(&self.snapshot.access.policy)
    }

    fn collect(&mut self, view: &LabelSet) {
        let snapshot = self.snapshot;
        let run = self.runs.run_of(view);
        let Deliveries { notifications, inputs, .. } = &self.runs.outcome(run).all;
        let notifications = notifications.iter().filter(|it| self.is_served_by(recipient_of(it), view));
        let notifications: Vec<_> = notifications.map(|it| Notification::clone(it)).collect();
        let inputs: Vec<_> =
            inputs.iter().filter(|it| self.is_served_by((it.processor, it.consumer), view)).cloned().collect();
        for mut notification in notifications {
            if run > 0 {
                let needed = self.label_needed(view, |other| other.has_notification(&notification));
                notification.label = snapshot.join_labels(&notification.label, &needed);
            }
            let (subscription, consumer) = recipient_of(&notification);
            let subscription = snapshot.subscriptions.table.by_key(subscription).map(|entry| &entry.meta);
            let Some(consumer) = snapshot.consumers.by_key(consumer).map(|entry| &entry.meta) else { continue };
            self.links.extend(consumer.owner.is_peer().then_some(consumer.key));
            self.collected.notifications.extend(clear_route(notification, subscription, consumer, &snapshot.access));
        }
        for input in inputs {
            let needed = self.label_needed(view, |other| other.has_input(&input));
            self.collected.inputs.push(StreamInput { label: snapshot.join_labels(&input.label, &needed), ..input });
        }
    }

    fn collect_exclusions(&mut self, view: &LabelSet) {
        let run = self.runs.run_of(view);
        let Deliveries { notifications, inputs, .. } = &self.runs.outcome(0).all;
        let of_common =
            notifications.iter().map(|it| recipient_of(it)).chain(inputs.iter().map(|it| (it.processor, it.consumer)));
        let is_excluded =
            |it: &Recipient| run > 0 && !self.runs.outcome(run).reaches(*it) && self.is_served_by(*it, view);
        for recipient in of_common.filter(is_excluded).collect::<Vec<_>>() {
            let needed = self.label_needed(view, |other| !other.reaches(recipient));
            self.collected.exclusions.push((recipient, needed));
        }
    }
}

impl Snapshot {
    /// The views that routes have, as far as they are within `limit`, with the smallest first.
    fn views_within(&self, limit: Option<&LabelSet>) -> IndexSet<LabelSet> {
        let within = |view: &LabelSet| limit.map_or_else(|| view.clone(), |limit| view.intersection(limit));
        let mut views: IndexSet<_> = self.views_in_use().iter().map(within).chain(limit.cloned()).collect();
        views.sort_by_key(LabelSet::len);
        views
    }

    /// The views for which an event is made from others, such as a composite. It stays in the history, so a reader who has yet
    /// to come and passes just one of the labels has a view among them too.
    pub(in crate::engine::routing) fn views_for_derived_events(&self, limit: &LabelSet) -> Vec<LabelSet> {
        let mut views = self.views_within(Some(limit));
        views.extend(
            limit.iter().take(MAX_VIEWS_AHEAD).map(|label| self.knowledge.labels_covered_by(label).intersection(limit)),
        );
        views.sort_by_key(LabelSet::len);
        views.into_iter().collect()
    }

    /// Runs `dispatch` under as many views as it takes, and gives each route what its own view gives it. `common` is the
    /// event under the common knowledge. `dispatch` gets the error under a view that cannot reason over the event. With a
    /// `limit`, knowledge with any other label is left out.
    pub(in crate::engine::routing) fn dispatch_by_views(
        &self,
        event: &Event,
        common: &ReasonedContent,
        limit: Option<&LabelSet>,
        limits: &Limits,
        mut dispatch: impl FnMut(Result<&ReasonedContent, &Error>) -> Deliveries,
    ) -> Deliveries {
        let base = &self.knowledge;
        if !base.has_labels() {
            return dispatch(Ok(common));
        }
        let (of_common, reads) = base.record(common.reads.clone(), || dispatch(Ok(common)));
        if !base.may_differ(&reads) {
            return of_common;
        }
        let under = move |view: &Arc<_>| dispatch(self.reason_under(view, event, limits).as_ref()).into();
        let runs = ViewRuns::after(base, of_common.into(), Some(reads), under);
        let mut collector =
            Collector { snapshot: self, runs, limit, collected: Deliveries::default(), links: HashSet::new() };
        let views = self.views_within(limit);
        if views.iter().all(|view| collector.runs.run_of(view) == 0) {
            return collector.runs.into_outcome(0).all;
        }
        for view in &views {
            collector.collect(view);
            if event.subject.is_some() {
                collector.collect_exclusions(view);
            }
        }
        let Collector { mut runs, mut collected, .. } = collector;
        // The order must not show which views there are.
        collected.notifications.sort_by_key(|it| recipient_of(it));
        collected.inputs.sort_by_key(|it| (it.processor, it.consumer));
        for view in views.iter().filter(|_| limit.is_some()) {
            collected.index_matches.extend(
                runs.under(view)
                    .all
                    .index_matches
                    .iter()
                    .map(|(key, outcome)| (*key, outcome.as_ref().map(|_| Ok(None)))),
            );
        }
        collected
    }
}
