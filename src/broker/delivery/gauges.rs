//! The metrics that are read from the database and the registry at each scrape.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Delivery;
use crate::engine::access::{Principal, Role};
use crate::engine::routing::Snapshot;
use crate::model::{Content, Error, Key, Label, Result, Timestamp, now};
use crate::runtime::metrics::{Exposition, LabelFilter};
use crate::storage::QueueGroup;

/// A series for each consumer would swamp the scraper.
const MAX_CONSUMERS: usize = 20;

impl Delivery {
    /// Of what the caller passes or, for the operator's own port, of everything.
    pub async fn metrics(&self, caller: Option<&Principal>) -> Result<Content> {
        if caller.is_some_and(|caller| !caller.has_role(Role::Admin)) {
            return Err(Error::forbidden("the metrics need the role `admin`, or the port of --metrics-listen"));
        }
        // The counts are still worth having while the database is away.
        let groups = self.replica.store.queue_groups().await;
        let snapshot = self.replica.cached();
        let reader = caller.map(|caller| snapshot.access.caller_reader(caller));
        let sees = |label: Option<&Label>| reader.is_none_or(|reader| label.is_some_and(|label| reader.passes(label)));
        let mut page = Exposition::default();
        self.settings.metrics.write(&mut page, &sees);
        page.gauge("database_up", "Whether the database answered this scrape.", u8::from(groups.is_ok()));
        let counts = snapshot.entry_counts().map(|(kind, count)| (format!("kind=\"{}\"", kind.tag()), count));
        page.family("entries", "gauge", "Entries in the registry.", counts);
        page.gauge(
            "knowledge_triples",
            "Triples in the knowledge, with its entailments.",
            snapshot.knowledge.triples(),
        );
        let scanned = snapshot
            .subscriptions
            .scanned()
            .filter(|entry| sees(Some(&snapshot.member_label(&entry.meta, &entry.spec))));
        page.gauge(
            "unindexed_subscriptions",
            "Those that the index cannot narrow down, as their `warnings` say.",
            scanned.count(),
        );
        if caller.is_none() {
            page.gauge("senders", "Queues that this gateway is posting.", self.active_senders().count());
            if groups.is_ok()
                && let Ok(count) = self.replica.store.count_waiting_inputs().await
            {
                page.gauge("waiting_inputs", "Events that compositions and patterns have yet to take.", count);
            }
        }

        if let Ok(groups) = groups {
            write_queues(&mut page, &groups, &snapshot, &sees);
        }
        Ok(Content::new(Exposition::MEDIA_TYPE, page.0))
    }
}

fn write_queues(page: &mut Exposition, groups: &[QueueGroup], snapshot: &Snapshot, sees: LabelFilter<'_>) {
    let mut backlogs = BTreeMap::<Key, (u64, Timestamp)>::new();
    let mut dead_letters = 0;
    let is_seen = |key| snapshot.consumers.by_key(key).is_some_and(|entry| sees(Some(&entry.meta.label)));
    for group in groups.iter().filter(|group| sees(Some(&group.label)) && is_seen(group.consumer)) {
        if group.is_dead {
            dead_letters += group.count;
            continue;
        }
        let (count, oldest) = backlogs.entry(group.consumer).or_insert((0, group.oldest));
        (*count, *oldest) = (*count + group.count, group.oldest.min(*oldest));
    }
    let age = |since: Timestamp| now().duration_since(since).as_secs_f64().max(0.0);
    page.gauge(
        "backlog",
        "Notifications that wait, in all queues of the database.",
        backlogs.values().map(|(count, _)| count).sum::<u64>(),
    );
    page.gauge(
        "backlog_age_seconds",
        "How long the oldest of them has waited.",
        backlogs.values().map(|(_, oldest)| *oldest).min().map_or(0.0, age),
    );
    page.gauge("dead_letters", "Notifications that are set aside, in all queues of the database.", dead_letters);

    let mut longest: Vec<_> = backlogs
        .into_iter()
        .filter_map(|(key, backlog)| Some((&snapshot.consumers.by_key(key)?.meta.id, backlog)))
        .collect();
    longest.sort_by_key(|(_, (count, _))| Reverse(*count));
    let longest = longest.iter().take(MAX_CONSUMERS).map(|(id, backlog)| (format!("consumer=\"{id}\""), backlog));
    page.family(
        "consumer_backlog",
        "gauge",
        "The longest backlogs.",
        longest.clone().map(|(id, (count, _))| (id, count)),
    );
    page.family(
        "consumer_backlog_age_seconds",
        "gauge",
        "Their ages.",
        longest.map(|(id, (_, oldest))| (id, age(*oldest))),
    );
}
