//! The rows behind reviews, which `broker::queues` carries out and explains.
//!
//! A row of `reviews` says that a queue needs a review. A notification's `term_label` and `barred` hold its last
//! verdict, and its `reviewed` holds the registry's position that the verdict was made at.

use super::class::{ClassId, attribute_columns, decode_attributes};
use super::raw::{QueueReader, QueueTransaction, RawQueues};
use crate::engine::routing::{ReviewCause, ReviewVerdict};
use crate::model::{AccessAttributes, Id, Key, Position, RecordChange, Result, Timestamp};
use crate::storage::LogWriter;
use crate::storage::backend::{Row, execute_batched, fetch_batched, in_list, query, values};

/// A review that a queue needs before it is next read.
pub struct DueReview {
    consumer: Key,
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
    pub class: ClassId,
    /// These include the verdict that it has so far.
    pub attributes: AccessAttributes,
    pub change: Option<RecordChange>,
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
        let if_not_empty = for_queues!(
            "EXISTS (SELECT 1 FROM notifications WHERE consumer = q.consumer AND failed IS NULL)
             OR EXISTS (SELECT 1 FROM notifications WHERE consumer = q.consumer AND failed IS NOT NULL)"
        );
        let review = |cause: &str, source: &str| values![cause, source, self.registry_position, self.position];
        let statement = match cause {
            ReviewCause::Terms => query(if_not_empty, review("terms", "")),
            ReviewCause::Constraint(source) => query(if_not_empty, review("constraint", source.as_str())),
            ReviewCause::Parties(None) => {
                let sql = for_queues!("consumer IN (SELECT consumer FROM notifications WHERE barred = 1)");
                query(sql, review("parties", ""))
            }
            ReviewCause::Parties(Some(consumer)) => {
                let sql = for_queues!(
                    "consumer = $5 AND EXISTS (SELECT 1 FROM notifications WHERE consumer = $5 AND barred = 1)"
                );
                query(sql, review("parties", "").into_iter().chain(values![*consumer]))
            }
        };
        statement.execute(&mut self.transaction).await?;
        Ok(())
    }
}

impl RawQueues {
    pub async fn due_reviews(&self, consumer: Key) -> Result<Vec<DueReview>> {
        let decode = |row: &Row| {
            let cause = row.string("cause")?;
            Ok(DueReview {
                consumer,
                position: row.position("position")?,
                constrained_source: (cause == "constraint").then(|| row.parsed("source")).transpose()?,
                last: row.position("last")?,
                cause,
            })
        };
        let select = query("SELECT * FROM reviews WHERE consumer = $1", values![consumer]);
        select.fetch_all(&self.store.readers).await?.iter().map(decode).collect()
    }

    /// The notifications that a review has yet to look at, for a reviewer whose snapshot is at `registry`.
    ///
    /// A review that is newer than the snapshot may have overwritten the row of an older one. So it is not skipped, but
    /// carried out as far as the snapshot goes.
    pub async fn positions_to_review(&self, review: &DueReview, registry: Position) -> Result<Vec<Position>> {
        let sql = "SELECT n.position FROM (
                SELECT position, event, barred, reviewed FROM notifications WHERE consumer = $1 AND failed IS NULL UNION ALL
                SELECT position, event, barred, reviewed FROM notifications WHERE consumer = $1 AND failed IS NOT NULL
            ) n WHERE n.position <= $2 AND n.reviewed < $3 AND ($4 = 'terms' OR n.barred = 1 OR ($4 = 'constraint' AND EXISTS (
                SELECT 1 FROM events e WHERE e.position = n.event AND (e.source = $5 OR e.kind <> 'infod.event'))))";
        let source = review.constrained_source.as_ref().map_or("", Id::as_str);
        let parameters =
            values![review.consumer, review.last, review.position.min(registry), review.cause.as_str(), source];
        let rows = query(sql, parameters).fetch_all(&self.store.readers).await?;
        rows.iter().map(|row| row.position("position")).collect()
    }

    /// Deletes the reviews of a queue that the changes up to `registry` made due.
    pub async fn finish_reviews(&self, consumer: Key, registry: Position) -> Result<()> {
        let sql = "DELETE FROM reviews WHERE consumer = $1 AND position <= $2";
        query(sql, values![consumer, registry]).execute(&self.store.writers).await?;
        Ok(())
    }
}

impl QueueReader {
    /// Reads notifications for a review at `registry`. It leaves out those that another reviewer has got to first.
    pub async fn under_review(
        &mut self,
        positions: &[Position],
        registry: Position,
    ) -> Result<Vec<NotificationUnderReview>> {
        let sql = concat!(
            "SELECT n.position, n.change, e.id, e.media_type, e.received, s.id AS shown_id,
                (SELECT COUNT(*) FROM notifications a
                 WHERE a.event = n.shown AND a.consumer = n.consumer AND a.position < n.position AND a.shown IS NULL) AS waiting, ",
            attribute_columns!(),
            " FROM notifications n JOIN events e ON e.position = n.event LEFT JOIN events s ON s.position = n.shown
             WHERE n.reviewed < $1 AND n.position IN"
        );
        let positions = in_list(positions.iter().copied());
        fetch_batched(&mut self.connection, sql, &values![registry], positions, decode_under_review).await
    }
}

fn decode_under_review(row: &Row) -> Result<NotificationUnderReview> {
    let own_event = if row.text("media_type")?.is_empty() { None } else { Some(row.parsed("id")?) };
    let change = row.optional_parsed("change")?;
    Ok(NotificationUnderReview {
        position: row.position("position")?,
        class: ClassId::decode(row)?,
        attributes: decode_attributes(row)?,
        change,
        received: row.time("received")?,
        events: own_event.into_iter().chain(row.optional_parsed("shown_id")?).collect(),
        repeats_delivered_record: change == Some(RecordChange::Removed) && row.integer("waiting")? == 0,
    })
}

impl QueueTransaction {
    /// Stores a verdict that was made at `registry`, and moves the notifications to `class`. A verdict from the same or
    /// a later position is kept.
    pub async fn store_verdict(
        &mut self,
        positions: Vec<Position>,
        class: ClassId,
        verdict: &ReviewVerdict,
        registry: Position,
    ) -> Result<()> {
        let sql = "UPDATE notifications SET class = $1, term_label = $2, barred = $3, reviewed = $4 WHERE reviewed < $4 AND position IN";
        let term_label = Some(&verdict.term_label).filter(|label| !label.is_empty());
        let parameters = values![class.0, term_label, verdict.is_barred, registry];
        execute_batched(&mut self.connection, sql, &parameters, in_list(positions)).await.map(drop)
    }

    /// Deletes those of the notifications about a source's keyed records that a later, delivered one has overtaken.
    ///
    /// The last thing that a route was told of a record is in its row of `holdings`. If there is no such row, the last
    /// thing was a removal. Either has been delivered if its notification is gone from the queue.
    pub async fn delete_overtaken(&mut self, source: Key, positions: Vec<Position>) -> Result<()> {
        execute_batched(&mut self.connection, DELETE_OVERTAKEN, &values![source], in_list(positions)).await.map(drop)
    }
}

const DELETE_OVERTAKEN: &str = "DELETE FROM notifications WHERE position IN (
    SELECT n.position FROM notifications n JOIN events e ON e.position = COALESCE(n.shown, n.event)
    LEFT JOIN holdings h ON h.source = $1 AND h.record_key = e.subject AND h.consumer = n.consumer
        AND h.subscription = COALESCE(n.subscription_key, 0)
    WHERE CASE WHEN h.position IS NULL
        THEN n.change <> 'removed' AND NOT EXISTS (SELECT 1 FROM events l JOIN notifications r ON r.shown = l.position
            WHERE l.source = e.source AND l.subject = e.subject AND r.consumer = n.consumer AND r.position > n.position)
        ELSE h.position > n.position AND NOT EXISTS (SELECT 1 FROM notifications l WHERE l.position = h.position) END
    AND n.position IN {})";
