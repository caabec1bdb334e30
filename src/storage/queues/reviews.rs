//! The rows behind reviews, which `broker::queues` carries out and explains.
//!
//! A row of `reviews` says that a queue needs a review. An entry's `term_label` and `is_barred` hold its last verdict,
//! and its `reviewed` holds the registry's position that the verdict was made at.

use std::sync::Arc;

use hashbrown::HashMap;

use super::chunks::{Lanes, visit_entries};
use super::entry::QueueEntry;
use super::raw::{QueueTransaction, RawQueues};
use super::rewrite::Edit;
use crate::engine::routing::{ReviewCause, ReviewVerdict};
use crate::model::{AccessAttributes, EventKind, Id, Key, Lineage, Position, RecordChange, Result, Timestamp};
use crate::storage::LogWriter;
use crate::storage::backend::{Durability, Row, fetch_batched, in_list, query, values};
use crate::storage::events::{Parts, load_events};

/// A review that a queue needs before it is next read.
pub struct DueReview {
    /// `terms`, `constraint` or `parties`, for the variants of [`ReviewCause`].
    cause: String,
    /// The position of the registry change that made it due.
    position: Position,
    /// The source that has a new constraint, if that is the cause.
    pub constrained_source: Option<Id>,
    /// The review covers the notifications up to this position. Later ones were routed with the change in force.
    pub last: Position,
}

/// What a review needs to know of one notification.
pub struct NotificationUnderReview {
    pub position: Position,
    /// These include the verdict that it has so far.
    pub attributes: AccessAttributes,
    pub change: Option<RecordChange>,
    pub lineage: Option<Arc<Lineage>>,
    /// When its event arrived.
    pub received: Timestamp,
    /// Its event, if that has content, and the other event that it shows, if any.
    pub events: Vec<Id>,
    /// Whether it is a removal that shows a record which its consumer has been sent already.
    pub repeats_delivered_record: bool,
}

impl LogWriter {
    /// Makes a review due in each queue that `cause` can affect. It covers all notifications so far, so call it after
    /// the registry changes and the journal are written.
    pub async fn schedule_review(&mut self, cause: &ReviewCause) -> Result<()> {
        macro_rules! for_queues {
            ($condition:literal) => {
                concat!(
                    "INSERT INTO reviews (consumer, cause, source, position, last) SELECT consumer, $1, $2, $3, $4 FROM queues q WHERE ",
                    $condition,
                    " ON CONFLICT (consumer, cause, source) DO UPDATE SET position = excluded.position, last = excluded.last"
                )
            };
        }
        if !matches!(cause, ReviewCause::Parties(_)) {
            self.lock_intake().await?;
        }
        let if_not_empty = for_queues!("(SELECT position FROM chunks WHERE consumer = q.consumer LIMIT 1) IS NOT NULL");
        let review = |cause: &str, source: &str| values![cause, source, self.registry.position, self.position];
        let statement = match cause {
            ReviewCause::Terms => query(if_not_empty, review("terms", "")),
            ReviewCause::Constraint(source) => query(if_not_empty, review("constraint", source.as_str())),
            ReviewCause::Parties(None) => {
                let sql = for_queues!("consumer IN (SELECT consumer FROM chunks WHERE has_barred = 1)");
                return self.defer(sql, review("parties", "")).await;
            }
            ReviewCause::Parties(Some(consumer)) => {
                let sql = for_queues!(
                    "consumer = $5 AND EXISTS (SELECT 1 FROM chunks WHERE consumer = $5 AND has_barred = 1)"
                );
                query(sql, review("parties", "").into_iter().chain(values![*consumer]))
            }
        };
        statement.execute(&mut self.transaction).await?;
        Ok(())
    }
}

impl DueReview {
    /// Whether a reviewer whose snapshot is at `registry` has yet to look at an entry.
    ///
    /// A review that is newer than the snapshot may have overwritten the row of an older one. So it is not skipped, but
    /// carried out as far as the snapshot goes.
    fn covers(&self, entry: &QueueEntry, registry: Position) -> bool {
        let AccessAttributes { kind, source, is_barred, .. } = &entry.attributes;
        let is_constrained = |constrained| source == constrained || *kind != EventKind::Published;
        entry.position() <= self.last
            && entry.progress.reviewed < self.position.min(registry).0
            && (self.cause == "terms" || *is_barred || self.constrained_source.as_ref().is_some_and(is_constrained))
    }
}

impl RawQueues {
    pub async fn due_reviews(&self, consumer: Key) -> Result<Vec<DueReview>> {
        let decode = |row: &Row| {
            let cause = row.string("cause")?;
            Ok(DueReview {
                position: row.position("position")?,
                constrained_source: (cause == "constraint").then(|| row.parsed("source")).transpose()?,
                last: row.position("last")?,
                cause,
            })
        };
        let select = query("SELECT cause, source, position, last FROM reviews WHERE consumer = $1", values![consumer]);
        select.fetch_all(&self.store.readers).await?.iter().map(decode).collect()
    }

    /// The notifications that some reviews have yet to look at, for a reviewer whose snapshot is at `registry`.
    pub async fn positions_to_review(
        &self,
        consumer: Key,
        reviews: &[DueReview],
        registry: Position,
    ) -> Result<Vec<Position>> {
        let mut positions = Vec::new();
        let check = |entry: QueueEntry| {
            positions.extend(reviews.iter().any(|review| review.covers(&entry, registry)).then(|| entry.position()));
        };
        visit_entries(&mut self.reader(consumer).await?.connection, Lanes::ALL.select(consumer), check).await?;
        positions.sort_unstable();
        Ok(positions)
    }

    /// Reads notifications for a review at `registry`. It leaves out those that another reviewer has got to first.
    pub async fn under_review(
        &self,
        consumer: Key,
        positions: &[Position],
        registry: Position,
    ) -> Result<Vec<NotificationUnderReview>> {
        // Without the queue's lock, an entry that is moving to another chunk could be missed.
        let mut transaction = self.begin(consumer, Durability::Deferred).await?;
        let mut entries = Vec::new();
        let collect = |entry: &mut QueueEntry| {
            entries.extend((entry.progress.reviewed < registry.0).then(|| entry.clone()));
            Edit::Unchanged
        };
        transaction.edit_at(positions.to_vec(), collect).await?;
        let sql = "SELECT oldest_event, MIN(position + 0) AS position FROM chunks
            WHERE consumer + 0 = $1 AND record + 0 IS NOT NULL AND shown_record + 0 IS NULL AND oldest_event IN {}
            GROUP BY oldest_event";
        let shown = in_list(entries.iter().filter_map(|entry| entry.shown));
        let decode = |row: &Row| Ok((row.position("oldest_event")?, row.position("position")?));
        let waiting = fetch_batched(&mut transaction.connection, sql, &values![consumer], shown, decode).await?;
        let first_waiting: HashMap<_, _> = waiting.into_iter().collect();
        transaction.rollback().await?;

        let referred: Vec<_> = entries.iter().flat_map(QueueEntry::events).collect();
        let events = load_events(&mut self.store.readers.acquire().await?, &referred, Parts::Header).await?;
        let under_review = |entry: QueueEntry| {
            let event = events.get(&entry.event)?;
            let own = Some(event).filter(|event| !event.content.media_type.is_empty());
            let shown = entry.shown.and_then(|shown| events.get(&shown));
            let first_waiting = entry.shown.and_then(|shown| first_waiting.get(&shown));
            Some(NotificationUnderReview {
                position: entry.position(),
                repeats_delivered_record: entry.change == Some(RecordChange::Removed)
                    && first_waiting.is_none_or(|first| *first > entry.position()),
                attributes: entry.attributes,
                change: entry.change,
                lineage: event.lineage.clone(),
                received: event.received,
                events: own.into_iter().chain(shown).map(|event| event.id.clone()).collect(),
            })
        };
        Ok(entries.into_iter().filter_map(under_review).collect())
    }

    /// Deletes the reviews of a queue that the changes up to `registry` made due.
    pub async fn finish_reviews(&self, consumer: Key, registry: Position) -> Result<()> {
        let sql = "DELETE FROM reviews WHERE consumer = $1 AND position <= $2";
        query(sql, values![consumer, registry]).execute(&self.store.writers).await?;
        Ok(())
    }
}

impl QueueTransaction {
    /// Stores the verdicts that were made at `registry`. A verdict from the same or a later position is kept.
    pub async fn store_verdicts(
        &mut self,
        verdicts: &HashMap<Position, ReviewVerdict>,
        registry: Position,
    ) -> Result<()> {
        let store = |entry: &mut QueueEntry| match verdicts.get(&entry.position()) {
            Some(verdict) if entry.progress.reviewed < registry.0 => {
                entry.attributes.term_label = verdict.term_label.clone();
                entry.attributes.is_barred = verdict.is_barred;
                entry.progress.reviewed = registry.0;
                Edit::Changed
            }
            _ => Edit::Unchanged,
        };
        self.edit_at(Vec::from_iter(verdicts.keys().copied()), store).await
    }
}
