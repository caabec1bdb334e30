//! Notifications that are set aside, and their way back into the queue.

use sqlx::Row;

use super::Store;
use super::queues::notification_id;
use super::sql::{Columns, for_rows, listed, query, values};
use crate::model::{DeadLetter, Key, Position, Result};

macro_rules! replay {
    ($and:literal) => {
        concat!(
            "UPDATE notifications SET failed = NULL, reason = NULL, attempts = 0, leased_until = 0
             WHERE consumer = $1 AND failed IS NOT NULL AND replayable = 1",
            $and
        )
    };
}

impl Store {
    pub async fn dead_letters(&self, consumer: Key, after: Position, most: usize) -> Result<Vec<DeadLetter>> {
        let sql =
            "SELECT n.position, n.subscription, n.label, n.reason, n.failed, n.attempts, n.replayable, e.id AS event
            FROM notifications n JOIN events e ON e.position = n.event
            WHERE consumer = $1 AND failed IS NOT NULL AND n.position > $2 ORDER BY n.position LIMIT $3";
        let rows = query(sql, values![consumer, after, most]).fetch_all(&self.readers).await?;
        let letters = rows.iter().map(|row| {
            Ok(DeadLetter {
                id: notification_id(row)?,
                subscription: row.parsed_if_any("subscription")?,
                label: row.label()?,
                reason: row.try_get("reason")?,
                failed: row.time("failed")?,
                attempts: row.integer("attempts")?.try_into().unwrap_or(u32::MAX),
                replayable: row.integer("replayable")? == 1,
            })
        });
        letters.collect()
    }

    /// Puts back the dead letters at `positions`, or all of them, and counts them.
    pub async fn replay(&self, consumer: Key, positions: Option<Vec<Position>>) -> Result<u64> {
        let mut transaction = self.begin().await?;
        query("UPDATE queues SET not_before = 0 WHERE consumer = $1", values![consumer])
            .execute(&mut *transaction)
            .await?;
        let replayed = match positions {
            Some(positions) => {
                for_rows(&mut transaction, replay!(" AND position IN"), &values![consumer], listed(positions)).await?
            }
            None => query(replay!(""), values![consumer]).execute(&mut *transaction).await?.rows_affected(),
        };
        transaction.commit().await?;
        Ok(replayed)
    }
}
