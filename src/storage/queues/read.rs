//! Reading one queue: its head, its dead letters, and its length.

use super::class::{ClassId, ClassSet, Classified, attribute_columns, decode_attributes, query_skipping};
use super::raw::QueueReader;
use crate::model::{
    AccessAttributes, Attachment, Content, DeadLetter, NotificationId, Originals, Position, QueuedNotification,
    RecordChange, Result, Timestamp, now,
};
use crate::storage::backend::{Query, Row, fetch_batched, in_list, query, values};
use crate::storage::events::EventExtras;

/// The two parts of a queue.
#[derive(Clone, Copy)]
pub enum QueuePart {
    /// The notifications that are still to be delivered.
    Backlog,
    DeadLetters,
}

/// How much of a queue's head to read, and in which form.
#[derive(Clone, Copy)]
pub struct HeadLimits {
    pub max_count: usize,
    pub max_bytes: usize,
    /// The events whose original bytes are read in place of their JSON.
    pub originals: Originals,
    /// Whether to read the payloads of information objects too.
    pub with_attachments: bool,
}

/// The length of one part of a queue.
pub struct PartLength {
    pub count: u64,
    /// When its oldest notification was queued.
    pub oldest: Option<Timestamp>,
}

/// `head` takes the first rows, and `summed` gives each the running total of their sizes. A notification's data is its
/// own if it has any, and otherwise that of the event `s` that it shows, which as a rule is its own event `e`.
const HEAD: &str = concat!(
    "WITH head AS (
        SELECT position, priority, size FROM notifications n
        WHERE consumer = $1 AND failed IS NULL AND leased_until <= (SELECT ms FROM clock) AND (expires IS NULL OR expires > $2)
        {skip} ORDER BY priority DESC, position LIMIT $3
    ), summed AS (
        SELECT position, CAST(SUM(size) OVER (ORDER BY priority DESC, position) AS BIGINT) AS bytes FROM head
    )
    SELECT n.position, n.attempts, n.queued, n.expires, n.change, n.size, bytes, e.id AS event, e.time, e.subject, s.topic,
           COALESCE(n.media_type, CASE WHEN LOWER(s.original_type) LIKE $5 THEN s.original_type END, s.media_type) AS media_type,
           CASE WHEN bytes <= $4 THEN COALESCE(n.data, CASE WHEN LOWER(s.original_type) LIKE $5 THEN s.original END, s.payload) END AS data,
        CASE WHEN bytes <= $4 AND $6 = 1 AND e.extras IS NOT NULL AND n.data IS NULL AND n.shown IS NULL
            THEN (SELECT a.bytes FROM attachments a WHERE a.event = e.position) END AS attached, ",
    attribute_columns!(),
    " FROM summed JOIN notifications n ON n.position = summed.position JOIN events e ON e.position = n.event
         JOIN events s ON s.position = COALESCE(n.shown, n.event)
    WHERE bytes - n.size <= $4 ORDER BY n.priority DESC, n.position"
);

impl QueueReader {
    /// The first notifications that are neither leased nor expired, in the order of delivery.
    ///
    /// If `max_bytes` cuts the head short, the last item is the first one that does not fit. It has its size but no
    /// data.
    pub async fn head(
        &mut self,
        limits: HeadLimits,
        skipped: &ClassSet,
    ) -> Result<Vec<Classified<QueuedNotification>>> {
        let HeadLimits { max_count, max_bytes, originals, with_attachments } = limits;
        let original_types = match originals {
            Originals::None => "",
            Originals::OfXml => "%xml%",
            Originals::All => "%",
        };
        let parameters = values![self.consumer, now(), max_count, max_bytes, original_types, with_attachments];
        self.fetch_classified(query_skipping(HEAD, skipped, parameters), decode_queued).await
    }

    /// The dead letters after a position that have not expired, in the order of their positions.
    pub async fn dead_letters(
        &mut self,
        after: Position,
        limit: usize,
        skipped: &ClassSet,
    ) -> Result<Vec<Classified<DeadLetter>>> {
        let sql = concat!(
            "SELECT n.position, n.reason, n.queued, n.failed, n.attempts, n.replayable, e.id AS event, ",
            attribute_columns!(),
            " FROM notifications n JOIN events e ON e.position = n.event
             WHERE consumer = $1 AND failed IS NOT NULL AND (n.expires IS NULL OR n.expires > $4)
                AND n.position > $2 {skip} ORDER BY n.position LIMIT $3"
        );
        let parameters = values![self.consumer, after, limit, now()];
        self.fetch_classified(query_skipping(sql, skipped, parameters), decode_dead_letter).await
    }

    /// The attributes of each class that occurs in one part of the queue.
    pub async fn classes(&mut self, part: QueuePart) -> Result<Vec<Classified<AccessAttributes>>> {
        macro_rules! classes {
            ($failed:literal) => {
                concat!(
                    "SELECT ",
                    attribute_columns!(),
                    " FROM notifications n JOIN events e ON e.position = n.event WHERE n.position IN (
                SELECT MIN(position) FROM notifications WHERE consumer = $1 AND failed ",
                    $failed,
                    " GROUP BY class)"
                )
            };
        }
        let sql = match part {
            QueuePart::Backlog => classes!("IS NULL"),
            QueuePart::DeadLetters => classes!("IS NOT NULL"),
        };
        self.fetch_classified(query(sql, values![self.consumer]), decode_attributes).await
    }

    /// The attributes of the notifications at the positions of `ids`, in either part of this queue. They come with
    /// their stored ids, whose events may differ from those that were asked for.
    pub async fn attributes_at(&mut self, ids: &[NotificationId]) -> Result<Vec<(NotificationId, AccessAttributes)>> {
        let sql = concat!(
            "SELECT n.position, e.id AS event, ",
            attribute_columns!(),
            " FROM notifications n JOIN events e ON e.position = n.event WHERE n.consumer = $1 AND n.position IN"
        );
        let positions = in_list(ids.iter().map(|id| id.position));
        let decode = |row: &Row| Ok((decode_notification_id(row)?, decode_attributes(row)?));
        fetch_batched(&mut self.connection, sql, &values![self.consumer], positions, decode).await
    }

    /// Counts the notifications in one part of the queue that have not expired.
    pub async fn length(&mut self, part: QueuePart, skipped: &ClassSet) -> Result<PartLength> {
        macro_rules! length {
            ($failed:literal) => {
                concat!(
                    "SELECT COUNT(*) AS length, MIN(queued) AS oldest FROM notifications n WHERE consumer = $1 AND failed ",
                    $failed,
                    " AND (expires IS NULL OR expires > $2) {skip}"
                )
            };
        }
        let sql = match part {
            QueuePart::Backlog => length!("IS NULL"),
            QueuePart::DeadLetters => length!("IS NOT NULL"),
        };
        let row = query_skipping(sql, skipped, values![self.consumer, now()]).fetch_one(&mut self.connection).await?;
        Ok(PartLength { count: row.amount("length")?, oldest: row.optional_time("oldest")? })
    }

    /// Whether `number` is the queue's latest stream.
    pub async fn is_latest_stream(&mut self, number: i64) -> Result<bool> {
        let sql = "SELECT stream FROM queues WHERE consumer = $1 AND stream = $2";
        Ok(query(sql, values![self.consumer, number]).fetch_optional(&mut self.connection).await?.is_some())
    }

    async fn fetch_classified<T>(
        &mut self,
        statement: Query,
        decode: fn(&Row) -> Result<T>,
    ) -> Result<Vec<Classified<T>>> {
        let rows = statement.fetch_all(&mut self.connection).await?;
        rows.into_iter().map(|row| Ok(Classified { class: ClassId::decode(&row)?, item: decode(&row)? })).collect()
    }
}

fn decode_notification_id(row: &Row) -> Result<NotificationId> {
    Ok(NotificationId { event: row.parsed("event")?, position: row.position("position")? })
}

fn decode_queued(row: &Row) -> Result<QueuedNotification> {
    let change = row.optional_parsed("change")?;
    let bytes = row.optional_bytes("attached")?.map(<[u8]>::to_vec);
    // A removal's event is the one that caused the removal. The consumer was not sent that event, so it gets none of
    // its extras.
    let EventExtras { attachment, quality, .. } = if change == Some(RecordChange::Removed) {
        EventExtras::default()
    } else {
        EventExtras::decode(row, "extras")?
    };
    Ok(QueuedNotification {
        quality,
        attachment: attachment.map(|it| Attachment { bytes: bytes.map(Into::into), ..*it }.into()),
        id: decode_notification_id(row)?,
        attributes: decode_attributes(row)?,
        subject: row.optional_string("subject")?,
        topic: row.optional_parsed("topic")?,
        change,
        time: row.time("time")?,
        queued: row.time("queued")?,
        expires: row.optional_time("expires")?,
        size: row.amount("size")?,
        data: Content::new(
            row.string("media_type")?,
            row.optional_bytes("data")?.map(<[u8]>::to_vec).unwrap_or_default(),
        ),
        attempts: row.amount("attempts")?,
    })
}

fn decode_dead_letter(row: &Row) -> Result<DeadLetter> {
    Ok(DeadLetter {
        id: decode_notification_id(row)?,
        attributes: decode_attributes(row)?,
        reason: row.string("reason")?,
        queued: row.time("queued")?,
        failed: row.time("failed")?,
        attempts: row.amount("attempts")?,
        replayable: row.flag("replayable")?,
    })
}
