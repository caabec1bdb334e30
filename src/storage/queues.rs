//! Consumers' queues: reading their heads, pulling, streaming and acknowledging.

use std::time::Duration;

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::Store;
use super::extras::EventExtras;
use super::sql::{Columns, for_rows, listed, query, values};
use super::withheld::{Sieve, attributes, read_attributes};
use crate::engine::access::Cleared;
use crate::engine::routing::ReleaseCheck;
use crate::model::{
    Attachment, Content, Key, NotificationId, Originals, QueuedNotification, RecordChange, Result, now,
};

/// How many bytes of data one pull takes, unless its first notification alone has more.
const MAX_PULLED_BYTES: usize = 16 << 20;

/// It ends with the first row that does not fit, whose data it leaves unread.
const HEAD: &str = concat!(
    "WITH head AS (
        SELECT position, priority, size FROM notifications n
        WHERE consumer = $1 AND failed IS NULL AND leased_until <= (SELECT ms FROM clock) AND (expires IS NULL OR expires > $2)
        {released} ORDER BY priority DESC, position LIMIT $3
    ), summed AS (
        SELECT position, CAST(SUM(size) OVER (ORDER BY priority DESC, position) AS BIGINT) AS bytes FROM head
    )
    SELECT n.position, n.attempts, n.queued, n.expires, n.change, n.size, bytes, e.id AS event, e.time, e.subject, s.topic,
           COALESCE(n.media_type, CASE WHEN LOWER(s.original_type) LIKE $5 THEN s.original_type END, s.media_type) AS media_type,
           CASE WHEN bytes <= $4 THEN COALESCE(n.data, CASE WHEN LOWER(s.original_type) LIKE $5 THEN s.original END, s.payload) END AS data,
        CASE WHEN bytes <= $4 AND $6 = 1 AND e.extras IS NOT NULL AND n.data IS NULL AND n.shown IS NULL
            THEN (SELECT a.bytes FROM attachments a WHERE a.event = e.position) END AS attached, ",
    attributes!(),
    " FROM summed JOIN notifications n ON n.position = summed.position JOIN events e ON e.position = n.event
         JOIN events s ON s.position = COALESCE(n.shown, n.event)
    WHERE bytes - n.size <= $4 ORDER BY n.priority DESC, n.position"
);

/// The first notifications that are due and not held back, in the order of delivery.
pub struct QueueHead {
    pub items: Vec<Cleared<QueuedNotification>>,
    /// The size of the next, if that is what kept it out.
    pub next_size: Option<usize>,
}

pub struct PullOptions {
    pub max_count: usize,
    pub lease: Duration,
    pub originals: Originals,
    /// A stream's number, and how many it has sent.
    pub stream: Option<(i64, usize)>,
}

pub(super) fn notification_id(row: &AnyRow) -> Result<NotificationId> {
    Ok(NotificationId { event: row.parsed("event")?, position: row.position("position")? })
}

fn queued(row: &AnyRow) -> Result<QueuedNotification> {
    let change = row.parsed_if_any("change")?;
    let bytes = row.try_get::<Option<Vec<u8>>, _>("attached")?;
    // The event of a removal is the one that caused it, which the consumer was not sent.
    let EventExtras { attachment, quality, .. } =
        if change == Some(RecordChange::Removed) { EventExtras::default() } else { EventExtras::read(row)? };
    Ok(QueuedNotification {
        quality,
        attachment: attachment.map(|it| Attachment { bytes: bytes.map(Into::into), ..*it }.into()),
        id: notification_id(row)?,
        attributes: read_attributes(row)?,
        subject: row.try_get("subject")?,
        topic: row.parsed_if_any("topic")?,
        change,
        time: row.time("time")?,
        queued: row.time("queued")?,
        expires: row.time_if_any("expires")?,
        size: row.amount("size")?,
        data: Content::new(
            row.try_get::<String, _>("media_type")?,
            row.try_get::<Option<Vec<u8>>, _>("data")?.unwrap_or_default(),
        ),
        attempts: row.amount("attempts")?,
    })
}

async fn head(
    connection: &mut AnyConnection,
    sieve: &mut Sieve<'_>,
    most: usize,
    bytes: usize,
    originals: Originals,
) -> Result<QueueHead> {
    let types = match originals {
        Originals::None => "",
        Originals::OfXml => "%xml%",
        Originals::All => "%",
    };
    let mut items = sieve
        .read(
            connection,
            HEAD,
            &values![sieve.consumer(), now(), most, bytes, types, sieve.wants_payloads_inline()],
            queued,
        )
        .await?;
    let is_over = items.iter().map(|queued| queued.size).sum::<usize>() > bytes;
    let next_size = items.pop_if(|_| is_over).map(|queued| queued.size);
    Ok(QueueHead { items, next_size })
}

impl Store {
    pub async fn peek(
        &self,
        release: ReleaseCheck<'_>,
        most: usize,
        bytes: usize,
        originals: Originals,
    ) -> Result<QueueHead> {
        self.review(release).await?;
        head(&mut *self.readers.acquire().await?, &mut Sieve::of_queue(release), most, bytes, originals).await
    }

    /// Takes the head of a queue, and hides it from other pulls for a while. `None` if a later stream has taken over.
    pub async fn pull(
        &self,
        release: ReleaseCheck<'_>,
        take: PullOptions,
    ) -> Result<Option<Vec<Cleared<QueuedNotification>>>> {
        self.review(release).await?;
        let mut sieve = Sieve::of_queue(release);
        let consumer = release.consumer.key;
        let first = head(&mut *self.readers.acquire().await?, &mut sieve, 1, 0, Originals::None).await?;
        if first.items.is_empty() && first.next_size.is_none() {
            let Some((number, _)) = take.stream else { return Ok(Some(Vec::new())) };
            let own = query("SELECT stream FROM queues WHERE consumer = $1 AND stream = $2", values![consumer, number]);
            return Ok(own.fetch_optional(&self.readers).await?.map(|_| Vec::new()));
        }
        let mut transaction = self.begin().await?;
        // Pulls of one queue take turns on its row.
        let turn = query("UPDATE queues SET stream = stream WHERE consumer = $1 RETURNING stream", values![consumer]);
        let latest = turn.fetch_all(&mut *transaction).await?.pop().map(|row| row.integer("stream")).transpose()?;
        if take.stream.is_some_and(|(number, _)| Some(number) != latest) {
            return Ok(None);
        }
        let bytes = first.next_size.unwrap_or(0).max(MAX_PULLED_BYTES);
        let queued = head(&mut transaction, &mut sieve, take.max_count, bytes, take.originals).await?.items;
        // Those of one batch go out in the order of the queue, so that is all that needs saying of theirs.
        let hide =
            "UPDATE notifications SET leased_until = (SELECT ms FROM clock) + $1, streamed = $2 WHERE position IN";
        let positions = listed(queued.iter().map(|queued| queued.id.position));
        for_rows(&mut transaction, hide, &values![take.lease, take.stream.map(|(_, sent)| sent)], positions).await?;
        transaction.commit().await?;
        Ok(Some(queued))
    }

    /// Counts those that were still there. One that is held back stays, and is not counted.
    pub async fn acknowledge(&self, release: ReleaseCheck<'_>, ids: &[NotificationId]) -> Result<u64> {
        self.review(release).await?;
        let positions = Sieve::of_queue(release).among(&mut *self.readers.acquire().await?, ids).await?;
        let mut transaction = self.begin().await?;
        let deleted =
            for_rows(&mut transaction, "DELETE FROM notifications WHERE position IN", &[], listed(positions)).await?;
        transaction.commit().await?;
        Ok(deleted)
    }

    /// Acknowledges what the stream before sent up to `last`, gives the rest back, and numbers the new stream.
    pub async fn open_stream(&self, release: ReleaseCheck<'_>, last: Option<&NotificationId>) -> Result<i64> {
        self.review(release).await?;
        let mut transaction = self.begin().await?;
        let mut sieve = Sieve::of_queue(release);
        let consumer = release.consumer.key;
        let open =
            query("UPDATE queues SET stream = stream + 1 WHERE consumer = $1 RETURNING stream", values![consumer]);
        let number = open.fetch_all(&mut *transaction).await?.pop().map_or(Ok(0), |row| row.integer("stream"))?;
        if let Some(last) = sieve.among(&mut transaction, last.map_or(&[], std::slice::from_ref)).await?.pop() {
            let sql =
                "DELETE FROM notifications WHERE position IN (SELECT n.position FROM notifications n, notifications l
                WHERE l.position = $2 AND n.consumer = $1 AND n.failed IS NULL AND n.streamed IS NOT NULL {released}
                  AND (n.streamed, -n.priority, n.position) <= (l.streamed, -l.priority, l.position))";
            sieve.find_withheld(&mut transaction).await?;
            sieve.statement(sql, &values![consumer, last]).execute(&mut *transaction).await?;
        }
        let rest =
            "UPDATE notifications SET streamed = NULL, leased_until = 0 WHERE consumer = $1 AND streamed IS NOT NULL";
        query(rest, values![consumer]).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(number)
    }

    /// Ends the leases of what a stream has sent. Their order is kept, for the client that resumes.
    pub async fn close_stream(&self, consumer: Key, number: i64) -> Result<()> {
        let mut transaction = self.begin().await?;
        let turn =
            query("UPDATE queues SET stream = stream WHERE consumer = $1 AND stream = $2", values![consumer, number]);
        if turn.execute(&mut *transaction).await?.rows_affected() > 0 {
            let sql = "UPDATE notifications SET leased_until = 0 WHERE consumer = $1 AND streamed IS NOT NULL";
            query(sql, values![consumer]).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
