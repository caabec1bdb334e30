//! Removes what will not be delivered: the excess of a bounded backlog, and old dead letters.
//!
//! The excess becomes dead letters or is dropped, as the consumer's policy says, and each drop
//! queues an `infod.queue.dropped` notice with the total so far. Every gateway runs both jobs periodically.

use std::sync::Arc;

use serde_json::json;

use super::Delivery;
use crate::engine::access::clear_route;
use crate::model::{Content, Event, EventKind, Key, Label, Notification, Overflow, Priority, Result, Timestamp, now};
use crate::runtime::metrics::Count;
use crate::storage::DropSelection;

impl Delivery {
    /// Enforces the bounds of the queues that this gateway has added to since the last call.
    pub async fn enforce_backlog_bounds(self: &Arc<Self>) -> Result<()> {
        let grown = std::mem::take(&mut self.active_senders().bounds_to_check);
        let snapshot = self.replica.cached();
        for consumer in grown {
            let Some(bound) = snapshot.consumers.by_key(consumer).and_then(|entry| entry.spec.options().backlog) else {
                continue;
            };
            while self.replica.store.backlog_exceeds(consumer, bound.limit).await? {
                if bound.policy == Overflow::DeadLetterOldest {
                    let labels = self.replica.store.dead_letter_overflow(consumer, bound.limit).await?;
                    self.settings.metrics.count(Count::DeadLetters, &labels);
                } else {
                    let reason = "its backlog was over its `limit`";
                    self.drop_with_notice(consumer, DropSelection::BeyondBound(bound), reason).await?;
                }
            }
        }
        Ok(())
    }

    /// Drops the dead letters that are past their retention.
    ///
    /// It also has every bound checked again, in case a gateway died between adding to a queue and enforcing its bound.
    pub async fn drop_old_dead_letters(self: &Arc<Self>) -> Result<()> {
        let snapshot = self.replica.cached();
        let bounded: Vec<_> = snapshot
            .consumers
            .iter_after(None)
            .filter(|entry| entry.spec.options().backlog.is_some())
            .map(|entry| entry.meta.key)
            .collect();
        self.active_senders().bounds_to_check.extend(bounded);
        let cutoff = now().checked_sub(self.settings.dead_letter_retention).unwrap_or(Timestamp::MIN);
        for consumer in self.replica.store.queues_with_dead_letters_before(cutoff).await? {
            let reason = "they were dead letters past --dead-letter-retention";
            while self.drop_with_notice(consumer, DropSelection::DeadBefore(cutoff), reason).await? {}
        }
        Ok(())
    }

    /// Drops one batch of the selected notifications, and returns whether there were any.
    ///
    /// The notice replaces the one before, if that is still queued. It counts only what the consumer's owner may see.
    async fn drop_with_notice(self: &Arc<Self>, consumer: Key, selection: DropSelection, reason: &str) -> Result<bool> {
        let mut log = self.log.begin().await?;
        let snapshot = Arc::clone(&log.snapshot);
        let labels = log.writer().drop_notifications(consumer, selection).await?;
        if let Some(meta) = snapshot.consumers.by_key(consumer).map(|entry| &entry.meta).filter(|_| !labels.is_empty())
        {
            tracing::warn!(consumer = %meta.id, count = labels.len(), reason, "notifications are dropped");
            let reader = snapshot.access.entry_reader(meta).as_if_active();
            let row = log.writer().queue_row(consumer).await?;
            let mut label = Label::default();
            let mut total = 0;
            let earlier = (&row.dropped_label, row.dropped);
            for (dropped_label, count) in [earlier].into_iter().chain(labels.iter().map(|label| (label, 1))) {
                if reader.passes(dropped_label) {
                    label = snapshot.join_labels(&label, dropped_label);
                    total += count;
                }
            }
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
            log.journal.superseded.extend(position.and(row.notice).map(|notice| (consumer, notice)));
            log.writer().record_dropped(consumer, total, &label, position.or(row.notice)).await?;
        }
        log.commit().await?;
        self.settings.metrics.count(Count::Dropped, &labels);
        Ok(!labels.is_empty())
    }
}
