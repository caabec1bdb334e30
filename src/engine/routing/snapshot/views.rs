//! Which view of the knowledge each route has, and which views the routes have between them.

use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;

use super::Snapshot;
use crate::engine::knowledge::LabelSet;
use crate::engine::routing::entries::{ConsumerEntry, SourceEntry, SubscriptionEntry};
use crate::model::{EntryMetadata, Key, Kind};

/// The label sets of all subscriptions, consumers and routes, and perhaps of some that are gone. They are found on first
/// use, and from then on each new entry adds its own.
#[derive(Clone, Default)]
pub(super) struct ViewsInUse(Arc<OnceLock<IndexSet<LabelSet>>>);

impl Snapshot {
    /// The labels of the knowledge that an entry's stored claims pass.
    pub fn labels_of(&self, entry: &EntryMetadata) -> LabelSet {
        self.knowledge.labels().filter(|label| self.access.entry_reader(entry).as_if_active().passes(label))
    }

    pub(in crate::engine::routing) fn labels_of_subscription(&self, subscription: &SubscriptionEntry) -> LabelSet {
        self.labels_of(&subscription.meta).filter(|label| self.is_within_up_to(subscription, label))
    }

    /// The labels of the knowledge by which a consumer is served, through a subscription or without one.
    pub(in crate::engine::routing) fn labels_of_route(
        &self,
        subscription: Option<&SubscriptionEntry>,
        consumer: &ConsumerEntry,
    ) -> LabelSet {
        let of_consumer = self.labels_of(&consumer.meta);
        match subscription.filter(|_| !of_consumer.is_empty()) {
            Some(subscription) => of_consumer.intersection(&self.labels_of_subscription(subscription)),
            None => of_consumer,
        }
    }

    /// The labels of the knowledge by which a source derives its events' labels, and by which it derives all else. The
    /// latter shows in the events, so all their readers must pass it.
    pub fn labels_for_deriving(&self, source: &SourceEntry) -> [LabelSet; 2] {
        let of_owner = self.labels_of(&source.meta);
        let of_readers = of_owner.intersection(&self.knowledge.labels_covered_by(&self.source_event_label(source)));
        [of_owner, of_readers]
    }

    fn views_of_subscription<'a>(
        &'a self,
        subscription: &SubscriptionEntry,
    ) -> impl Iterator<Item = LabelSet> + use<'a> {
        let own = self.labels_of_subscription(subscription);
        let consumers = if own.is_empty() { Vec::new() } else { self.consumers_of(subscription) };
        [own.clone()]
            .into_iter()
            .chain(consumers.into_iter().map(move |it| own.intersection(&self.labels_of(&it.meta))))
    }

    /// Every label set that a route has, and some more.
    pub(in crate::engine::routing) fn views_in_use(&self) -> &IndexSet<LabelSet> {
        self.views_in_use.0.get_or_init(|| {
            let of_subscriptions = self.subscriptions.table.iter().flat_map(|it| self.views_of_subscription(it));
            let of_consumers = self.consumers.iter().map(|consumer| self.labels_of(&consumer.meta));
            [LabelSet::default()].into_iter().chain(of_subscriptions).chain(of_consumers).collect()
        })
    }

    /// Brings [`Self::views_in_use`] up to date with a change of one entry.
    pub(super) fn note_views_of(&mut self, kind: Kind, key: Key) {
        if !self.knowledge.has_labels() {
            return;
        }
        let added: Vec<_> = match (kind, self.views_in_use.0.get()) {
            (Kind::Subscription, Some(_)) => {
                self.subscriptions.table.by_key(key).into_iter().flat_map(|it| self.views_of_subscription(it)).collect()
            }
            (Kind::Consumer, Some(known)) => {
                let own = self.consumers.by_key(key).map(|it| self.labels_of(&it.meta)).unwrap_or_default();
                known.iter().map(|other| own.intersection(other)).chain([own.clone()]).collect()
            }
            (Kind::Subscription | Kind::Consumer | Kind::Principal | Kind::Connection, _) => {
                self.views_in_use = ViewsInUse::default();
                return;
            }
            _ => return,
        };
        let known = self.views_in_use();
        if !added.iter().all(|labels| known.contains(labels)) {
            let all: IndexSet<_> = known.iter().cloned().chain(added).collect();
            self.views_in_use = ViewsInUse(Arc::new(all.into()));
        }
    }
}
