//! Answers a scrape of the metrics. The gauges are read from the database and the registry each time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::Delivery;
use crate::engine::access::{Principal, Role};
use crate::engine::routing::Snapshot;
use crate::model::{Content, Error, Id, Key, Label, Result, Timestamp, now};
use crate::runtime::metrics::{LabelFilter, Scrape};
use crate::storage::QueueGroup;

/// Only this many of the longest backlogs get a series of their own, as one for each consumer would swamp the scraper.
const MAX_CONSUMERS: usize = 20;
/// A scraper gives up after ten seconds, as a rule.
const MAX_WAIT_FOR_DATABASE: Duration = Duration::from_secs(2);

/// One consumer's waiting notifications, as far as they are visible.
struct Backlog<'a> {
    consumer: &'a Id,
    count: u64,
    oldest: Timestamp,
}

impl Delivery {
    /// All metrics, counting only what has a label that the caller passes. The operator's own port has no caller, and
    /// counts everything.
    pub async fn metrics(&self, caller: Option<&Principal>) -> Result<Content> {
        if caller.is_some_and(|caller| !caller.has_role(Role::Admin)) {
            return Err(Error::forbidden("the metrics need the role `admin`, or the port of --metrics-listen"));
        }
        // If the database is down, the other metrics are still worth having.
        let store = &self.replica.store;
        let is_up = matches!(tokio::time::timeout(MAX_WAIT_FOR_DATABASE, store.check_fence()).await, Ok(Ok(())));
        let groups = if is_up { store.queue_groups().await.ok() } else { None };
        let snapshot = self.replica.cached();
        let reader = caller.map(|caller| snapshot.access.caller_reader(caller));
        let is_visible =
            |label: Option<&Label>| reader.is_none_or(|reader| label.is_some_and(|label| reader.passes(label)));
        let mut scrape = Scrape::default();
        self.settings.metrics.add_to(&mut scrape, &is_visible);
        scrape.gauge("database_up", "Whether the database answered this scrape.", u32::from(groups.is_some()));
        add_registry_gauges(&mut scrape, &snapshot, &is_visible);
        // These cannot be split by label, so only the operator gets them.
        if caller.is_none() {
            scrape.gauge(
                "senders",
                "Queues that this gateway is posting, or has just posted.",
                self.active_senders().count(),
            );
            if groups.is_some()
                && let Ok(count) = store.count_waiting_inputs().await
            {
                scrape.gauge(
                    "waiting_inputs",
                    "Events that compositions, patterns and alerts have yet to take.",
                    count,
                );
            }
            if groups.is_some()
                && let Ok(jobs) = store.unfinished_catch_ups().await
            {
                scrape.gauge("catch_ups", "Changes whose routes are still being sent current records.", jobs.len());
            }
        }
        if let Some(groups) = groups {
            add_queue_gauges(&mut scrape, &groups, &snapshot, &is_visible);
        }
        scrape.encode()
    }
}

fn add_registry_gauges(scrape: &mut Scrape, snapshot: &Snapshot, is_visible: LabelFilter<'_>) {
    let counts = snapshot.entry_counts().map(|(kind, count)| (kind.tag(), count));
    scrape.gauges_by("kind", "entries", "Entries in the registry.", counts);
    scrape.gauge(
        "knowledge_triples",
        "Triples in the knowledge that has no label, with its entailments.",
        snapshot.knowledge.common().triples(),
    );
    let unindexed =
        snapshot.subscriptions.scanned().filter(|it| is_visible(Some(&snapshot.member_label(&it.meta, &it.spec))));
    let help = "Those that the index cannot narrow down, as their `warnings` say.";
    scrape.gauge("unindexed_subscriptions", help, unindexed.count());
}

fn add_queue_gauges(scrape: &mut Scrape, groups: &[QueueGroup], snapshot: &Snapshot, is_visible: LabelFilter<'_>) {
    let mut backlogs = BTreeMap::<Key, Backlog<'_>>::new();
    let mut dead_letters = 0;
    for group in groups.iter().filter(|group| is_visible(Some(&group.label))) {
        let Some(consumer) = snapshot.consumers.by_key(group.consumer).filter(|it| is_visible(Some(&it.meta.label)))
        else {
            continue;
        };
        if group.is_dead {
            dead_letters += group.count;
            continue;
        }
        let empty = Backlog { consumer: &consumer.meta.id, count: 0, oldest: group.oldest };
        let backlog = backlogs.entry(group.consumer).or_insert(empty);
        backlog.count += group.count;
        backlog.oldest = backlog.oldest.min(group.oldest);
    }
    let age = |since: Timestamp| now().duration_since(since).as_secs_f64().max(0.0);
    let total: u64 = backlogs.values().map(|it| it.count).sum();
    let oldest = backlogs.values().map(|it| it.oldest).min();
    scrape.gauge("backlog", "Notifications that wait, in all queues of the database.", total);
    scrape.gauge("backlog_age_seconds", "How long the oldest of them has waited.", oldest.map_or(0.0, age));
    scrape.gauge("dead_letters", "Notifications that are set aside, in all queues of the database.", dead_letters);

    let mut longest: Vec<_> = backlogs.into_values().collect();
    longest.sort_by_key(|it| Reverse(it.count));
    longest.truncate(MAX_CONSUMERS);
    let counts = longest.iter().map(|it| (it.consumer, it.count));
    scrape.gauges_by("consumer", "consumer_backlog", "The longest backlogs.", counts);
    let ages = longest.iter().map(|it| (it.consumer, age(it.oldest)));
    scrape.gauges_by("consumer", "consumer_backlog_age_seconds", "Their ages.", ages);
}
