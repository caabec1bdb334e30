//! Notifications that are set aside, and their way back into the queue.

use std::ops::RangeInclusive;

use sqlx::Row;
use sqlx::any::AnyRow;

use super::Store;
use super::leases::enable;
use super::queues::notification_id;
use super::sql::{Columns, for_rows, listed, values};
use super::withheld::{Sieve, attributes, read_attributes};
use crate::engine::access::Cleared;
use crate::engine::routing::ReleaseCheck;
use crate::model::{DeadLetter, NotificationId, Position, Result, Timestamp, now};

macro_rules! replay {
    ($and:literal) => {
        concat!(
            "UPDATE notifications AS n SET failed = NULL, reason = NULL, replayed = 1, attempts = 0, leased_until = 0, streamed = NULL
             WHERE consumer = $1 AND failed IS NOT NULL AND replayable = 1 AND queued >= $2 AND queued <= $3
                AND (expires IS NULL OR expires > $4) ",
            $and
        )
    };
}

pub struct DeadLetterSelection {
    /// `None` for all.
    pub ids: Option<Vec<NotificationId>>,
    pub queued: RangeInclusive<Timestamp>,
}

fn dead_letter(row: &AnyRow) -> Result<DeadLetter> {
    Ok(DeadLetter {
        id: notification_id(row)?,
        attributes: read_attributes(row)?,
        reason: row.try_get("reason")?,
        queued: row.time("queued")?,
        failed: row.time("failed")?,
        attempts: row.amount("attempts")?,
        replayable: row.flag("replayable")?,
    })
}

impl Store {
    pub async fn dead_letters(
        &self,
        release: ReleaseCheck<'_>,
        after: Position,
        most: usize,
    ) -> Result<Vec<Cleared<DeadLetter>>> {
        let sql = concat!(
            "SELECT n.position, n.reason, n.queued, n.failed, n.attempts, n.replayable, e.id AS event, ",
            attributes!(),
            " FROM notifications n JOIN events e ON e.position = n.event
             WHERE consumer = $1 AND failed IS NOT NULL AND (n.expires IS NULL OR n.expires > $4)
                AND n.position > $2 {released} ORDER BY n.position LIMIT $3"
        );
        self.review(release).await?;
        let mut connection = self.readers.acquire().await?;
        let parameters = values![release.consumer.key, after, most, now()];
        Sieve::of_dead_letters(release).read(&mut connection, sql, &parameters, dead_letter).await
    }

    /// Puts back dead letters that are not held back, and counts them. If there are any, it also ends a pause.
    pub async fn replay(
        &self,
        release: ReleaseCheck<'_>,
        DeadLetterSelection { ids, queued }: &DeadLetterSelection,
    ) -> Result<u64> {
        self.review(release).await?;
        let mut transaction = self.begin().await?;
        let mut sieve = Sieve::of_dead_letters(release);
        let parameters = values![sieve.consumer(), *queued.start(), *queued.end(), now()];
        // First, as senders and deletions too lock the queue's row before its notifications.
        enable(&mut transaction, sieve.consumer()).await?;
        let replayed = match ids {
            Some(ids) => {
                let positions = sieve.among(&mut transaction, ids).await?;
                for_rows(&mut transaction, replay!("AND position IN"), &parameters, listed(positions)).await?
            }
            None => {
                sieve.find_withheld(&mut transaction).await?;
                sieve.statement(replay!("{released}"), &parameters).execute(&mut *transaction).await?.rows_affected()
            }
        };
        if replayed > 0 {
            transaction.commit().await?;
        } else {
            transaction.rollback().await?;
        }
        Ok(replayed)
    }
}
