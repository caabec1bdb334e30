//! What leaves a queue undelivered: the excess of a bounded backlog, and old dead letters. Neither goes in silence.

use std::sync::Arc;

use serde_json::json;

use super::Delivery;
use crate::engine::access::clear_route;
use crate::model::{Content, Event, EventKind, Key, Label, Notification, Overflow, Priority, Result, Timestamp, now};
use crate::runtime::metrics::Count;
use crate::storage::DropSelection;

impl Delivery {
    /// For the queues that this gateway has added to since the last call.
    pub async fn enforce_backlog_bounds(self: &Arc<Self>) -> Result<()> {
        let grown = std::mem::take(&mut self.roster().grown);
        let snapshot = self.replica.cached();
        for consumer in grown {
            let Some(bound) = snapshot.consumers.by_key(consumer).and_then(|entry| entry.spec.options().backlog) else {
                continue;
            };
            while self.replica.store.backlog_exceeds(consumer, bound.limit).await? {
                if bound.policy == Overflow::DeadLetterOldest {
                    self.settings.metrics.count(
                        Count::DeadLetters,
                        &self.replica.store.dead_letter_overflow(consumer, bound.limit).await?,
                    );
                } else {
                    self.drop_from(consumer, DropSelection::BeyondBound(bound), "its backlog was over its `limit`")
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Also has every bound checked, in case the gateway that added to a queue died before it could.
    pub async fn drop_old_dead_letters(self: &Arc<Self>) -> Result<()> {
        let snapshot = self.replica.cached();
        let bounded: Vec<_> = snapshot
            .consumers
            .iter_after(None)
            .filter(|entry| entry.spec.options().backlog.is_some())
            .map(|entry| entry.meta.key)
            .collect();
        self.roster().grown.extend(bounded);
        let cutoff = now().checked_sub(self.settings.dead_letter_retention).unwrap_or(Timestamp::MIN);
        for consumer in self.replica.store.queues_with_dead_letters_before(cutoff).await? {
            while self
                .drop_from(
                    consumer,
                    DropSelection::DeadBefore(cutoff),
                    "they were dead letters past --dead-letter-retention",
                )
                .await?
            {}
        }
        Ok(())
    }

    /// Drops some of the excess, and says whether there was any. The notice takes the place of the one before.
    async fn drop_from(self: &Arc<Self>, consumer: Key, excess: DropSelection, reason: &str) -> Result<bool> {
        let mut log = self.log.begin().await?;
        let snapshot = Arc::clone(&log.snapshot);
        let labels = log.writer().drop_notifications(consumer, excess).await?;
        if let Some(meta) = snapshot.consumers.by_key(consumer).map(|entry| &entry.meta).filter(|_| !labels.is_empty())
        {
            tracing::warn!(consumer = %meta.id, count = labels.len(), reason, "notifications are dropped");
            let reader = snapshot.access.entry_reader(meta).as_if_active();
            let row = log.writer().queue_row(consumer).await?;
            let told = [(&row.dropped_label, row.dropped)].into_iter().chain(labels.iter().map(|label| (label, 1)));
            let told = told.filter(|(label, _)| reader.passes(label));
            let (label, total) = told.fold((Label::default(), 0), |(so_far, total), (label, count)| {
                (snapshot.join_labels(&so_far, label), total + count)
            });
            let content = Content::json(&json!({"dropped": total, "reason": reason}));
            let event = Event {
                label: label.clone(),
                priority: Priority::HIGHEST,
                ..Event::new(EventKind::Dropped, &meta.id, &meta.owner, content)
            };
            let notice = clear_route(Notification::for_event(&event, &meta.owner), None, meta, &snapshot.access)
                .filter(|_| total > 0);
            log.journal.append(event, notice);
            let position = log.journal.notifications.last().map(|last| last.position);
            log.journal.superseded.extend(position.and(row.notice));
            log.writer().record_dropped(consumer, total, &label, position.or(row.notice)).await?;
        }
        log.commit().await?;
        self.settings.metrics.count(Count::Dropped, &labels);
        Ok(!labels.is_empty())
    }
}
