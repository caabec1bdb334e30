//! Consumers' queues: reading their heads, leasing, and settling what was tried.

use std::time::Duration;

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::sql::{Columns, for_rows, listed, query, values};
use super::withheld::{Sieve, bearing, read_bearing};
use super::{LogWriter, Store};
use crate::access::Cleared;
use crate::model::{Content, Key, NotificationId, Owner, Position, Queued, Result, now};
use crate::routing::Release;

/// How many bytes of data one read takes, beyond its first notification.
const MOST_BYTES: usize = 16 << 20;

const HEAD: &str = concat!(
    "WITH head AS (
        SELECT position, priority, size FROM notifications n
        WHERE consumer = $1 AND failed IS NULL AND leased_until <= (SELECT ms FROM clock) AND (expires IS NULL OR expires > $2)
        {released} ORDER BY priority DESC, position LIMIT $3
    ), summed AS (
        SELECT position, SUM(size) OVER (ORDER BY priority DESC, position) - size AS bytes_before FROM head
    )
    SELECT n.position, n.attempts, n.expires, n.change, e.id AS event, e.time, e.subject,
           COALESCE(n.media_type, s.media_type) AS media_type, COALESCE(n.data, s.payload) AS data, ",
    bearing!(),
    " FROM summed JOIN notifications n ON n.position = summed.position JOIN events e ON e.position = n.event
         JOIN events s ON s.position = COALESCE(n.shown, n.event)
    WHERE bytes_before < $4 ORDER BY n.priority DESC, n.position"
);

/// What came of a turn at an endpoint.
#[derive(Default)]
pub struct Settlement {
    pub delivered: Vec<Position>,
    /// The notification that ended the turn, with the reason.
    pub failed: Option<(Position, Verdict, String)>,
}

#[derive(Debug, Clone, Copy)]
pub enum Verdict {
    /// The whole queue waits this long.
    Retry(Duration),
    DeadLetter,
}

pub(super) fn notification_id(row: &AnyRow) -> Result<NotificationId> {
    Ok(NotificationId { event: row.parsed("event")?, position: Position(row.integer("position")?) })
}

fn queued(row: &AnyRow) -> Result<Queued> {
    Ok(Queued {
        id: notification_id(row)?,
        bearing: read_bearing(row)?,
        subject: row.try_get("subject")?,
        change: row.parsed_if_any("change")?,
        time: row.time("time")?,
        expires: row.expires()?,
        data: Content::new(row.try_get::<String, _>("media_type")?, row.try_get::<Vec<u8>, _>("data")?),
        attempts: row.integer("attempts")?.try_into().unwrap_or(u32::MAX),
    })
}

async fn head(connection: &mut AnyConnection, sieve: &mut Sieve<'_>, most: usize) -> Result<Vec<Cleared<Queued>>> {
    sieve.read(connection, HEAD, &values![sieve.consumer(), now(), most, MOST_BYTES], queued).await
}

async fn delete(connection: &mut AnyConnection, consumer: Key, positions: &[Position]) -> Result<u64> {
    let sql = "DELETE FROM notifications WHERE consumer = $1 AND position IN";
    for_rows(connection, sql, &values![consumer], listed(positions.iter().copied())).await
}

impl LogWriter {
    /// Also ends a pause, as a consumer is often replaced to mend its endpoint.
    pub(super) async fn open_queue(&mut self, consumer: Key, pushes: bool) -> Result<()> {
        let sql = "INSERT INTO queues (consumer, pushes) VALUES ($1, $2)
            ON CONFLICT (consumer) DO UPDATE SET pushes = excluded.pushes, not_before = 0";
        query(sql, values![consumer, pushes]).execute(&mut *self.transaction).await?;
        Ok(())
    }

    pub(super) async fn delete_queue(&mut self, consumer: Key) -> Result<()> {
        for sql in [
            "DELETE FROM queues WHERE consumer = $1",
            "DELETE FROM notifications WHERE consumer = $1 AND failed IS NULL",
            "DELETE FROM notifications WHERE consumer = $1 AND failed IS NOT NULL",
        ] {
            query(sql, values![consumer]).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }
}

impl Store {
    /// The first notifications that are due and not held back, in the order of delivery.
    pub async fn peek(&self, release: Release<'_>, most: usize) -> Result<Vec<Cleared<Queued>>> {
        head(&mut *self.readers.acquire().await?, &mut Sieve::of_queue(release), most).await
    }

    /// As [`Self::peek`], and hides them from other pulls for a while.
    pub async fn pull(&self, release: Release<'_>, most: usize, lease: Duration) -> Result<Vec<Cleared<Queued>>> {
        let (mut sieve, consumer) = (Sieve::of_queue(release), release.consumer.key);
        if head(&mut *self.readers.acquire().await?, &mut sieve, 1).await?.is_empty() {
            return Ok(Vec::new());
        }
        let mut transaction = self.begin().await?;
        // Pulls of one queue take turns on its row.
        query("UPDATE queues SET pushes = pushes WHERE consumer = $1", values![consumer])
            .execute(&mut *transaction)
            .await?;
        let queued = head(&mut transaction, &mut sieve, most).await?;
        let hide = "UPDATE notifications SET leased_until = (SELECT ms FROM clock) + $1 WHERE position IN";
        for_rows(&mut transaction, hide, &values![lease], listed(queued.iter().map(|queued| queued.id.position)))
            .await?;
        transaction.commit().await?;
        Ok(queued)
    }

    /// Counts those that were still there. One that is held back stays, and is not counted.
    pub async fn acknowledge(&self, release: Release<'_>, ids: &[NotificationId]) -> Result<u64> {
        let mut transaction = self.begin().await?;
        let positions = Sieve::of_queue(release).among(&mut transaction, ids).await?;
        let deleted = delete(&mut transaction, release.consumer.key, &positions).await?;
        transaction.commit().await?;
        Ok(deleted)
    }

    /// How many notifications each sender has that are not delivered.
    pub async fn backlogs(&self) -> Result<Vec<(Owner, u64)>> {
        let rows = query("SELECT sender, COUNT(*) AS length FROM notifications GROUP BY sender", []);
        let backlog = |row: &AnyRow| Ok((row.parsed("sender")?, row.integer("length")?.unsigned_abs()));
        rows.fetch_all(&self.readers).await?.iter().map(backlog).collect()
    }

    /// The queues with something to post that no other gateway holds, and whose pause ends within `soon`.
    pub async fn queues_due(&self, holder: &str, soon: Duration) -> Result<Vec<Key>> {
        let sql = "SELECT consumer FROM queues q, clock
            WHERE pushes = 1 AND not_before <= ms + $2 AND (holder = $1 OR q.leased_until <= ms) AND EXISTS (
                SELECT 1 FROM notifications n WHERE n.consumer = q.consumer AND failed IS NULL AND (expires IS NULL OR expires > $3))";
        let rows = query(sql, values![holder, soon, now()]).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.integer("consumer").map(Key)).collect()
    }

    /// Records a turn, and takes or renews the queue's lease for the next.
    ///
    /// Gives how long the queue is still paused, or `None` if another gateway holds it or it is gone.
    pub async fn settle(
        &self,
        consumer: Key,
        settlement: &Settlement,
        holder: &str,
        lease: Duration,
    ) -> Result<Option<Duration>> {
        let mut transaction = self.begin().await?;
        let pause = match settlement.failed {
            Some((_, Verdict::Retry(pause), _)) => Some(pause),
            _ => None,
        };
        let renew = "UPDATE queues SET holder = $2, leased_until = (SELECT ms FROM clock) + $3,
                not_before = COALESCE((SELECT ms FROM clock) + $4, not_before)
            WHERE consumer = $1 AND pushes = 1 AND (holder = $2 OR leased_until <= (SELECT ms FROM clock))
            RETURNING not_before - (SELECT ms FROM clock) AS pause";
        let held = query(renew, values![consumer, holder, lease, pause]).fetch_all(&mut *transaction).await?.pop();
        delete(&mut transaction, consumer, &settlement.delivered).await?;
        if let Some((position, verdict, reason)) = settlement.failed.as_ref().filter(|_| held.is_some()) {
            let failed = matches!(verdict, Verdict::DeadLetter).then(now);
            let sql = "UPDATE notifications SET attempts = attempts + 1, failed = $2, reason = $3 WHERE position = $1";
            query(sql, values![*position, failed, reason.as_str()]).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        held.map(|row| Ok(Duration::from_millis(row.integer("pause")?.try_into().unwrap_or(0)))).transpose()
    }

    pub async fn release(&self, consumer: Key, holder: &str) -> Result<()> {
        let sql = "UPDATE queues SET holder = NULL, leased_until = 0 WHERE consumer = $1 AND holder = $2";
        query(sql, values![consumer, holder]).execute(&self.writers).await?;
        Ok(())
    }
}
