//! Packs the events and notifications of a database that has a row for each, and drops the tables of those rows.

use crate::model::{AccessAttributes, Error, Event, Key, Label, NotificationId, Position, Result};
use crate::storage::LogWriter;
use crate::storage::backend::{Connection, Inserts, Query, Row, query, values};
use crate::storage::events::{EventExtras, pack_events};
use crate::storage::queues::{Made, Progress, QueueEntry, RecordHash, insert_entries, store_apart};

/// A batch has up to this many rows, and ends early once their `bytes` reach [`BATCH_BYTES`].
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 16 << 20;

pub(super) async fn run(log: &mut LogWriter) -> Result<()> {
    let connection = &mut log.transaction;
    // Each batch of rows is deleted once it is packed, so that SQLite can use their pages again.
    let sizes =
        "SELECT position, LENGTH(data) AS bytes FROM notifications WHERE position > $1 ORDER BY position LIMIT $2";
    let mut after = Position(0);
    while let Some(last) = end_of_batch(connection, query(sizes, values![after, BATCH_ROWS])).await? {
        let sql = "SELECT n.*, e.id, e.kind, e.source, e.vocabulary, e.extras, e.subject,
                (SELECT subject FROM events s WHERE s.position = n.shown) AS shown_subject
            FROM notifications n JOIN events e ON e.position = n.event WHERE n.position > $1 AND n.position <= $2";
        let rows = query(sql, values![after, last]).fetch_all(&mut *connection).await?;
        let mut entries = rows.iter().map(decode_notification).collect::<Result<Vec<_>>>()?;
        let delete = "DELETE FROM notifications WHERE position > $1 AND position <= $2";
        query(delete, values![after, last]).execute(&mut *connection).await?;
        store_apart(connection, &mut entries).await?;
        insert_entries(connection, entries).await?;
        after = last;
    }

    let sizes = "SELECT position, LENGTH(payload) + COALESCE(LENGTH(original), 0) AS bytes FROM events
        WHERE position > $1 ORDER BY position LIMIT $2";
    let mut after = Position(0);
    while let Some(last) = end_of_batch(connection, query(sizes, values![after, BATCH_ROWS])).await? {
        let sql = "SELECT * FROM events WHERE position > $1 AND position <= $2 ORDER BY position";
        let rows = query(sql, values![after, last]).fetch_all(&mut *connection).await?;
        let events = rows.iter().map(decode_event).collect::<Result<Vec<_>>>()?;
        let delete = "DELETE FROM events WHERE position > $1 AND position <= $2";
        query(delete, values![after, last]).execute(&mut *connection).await?;
        let mut inserts = Inserts::default();
        pack_events(&events, &mut inserts)?;
        inserts.execute(connection).await?;
        after = last;
    }
    Ok(connection.execute_script("DROP TABLE notifications; DROP TABLE events").await?)
}

/// The position of the last row that fits in a batch, or `None` if no row is left.
async fn end_of_batch(connection: &mut Connection, sizes: Query) -> Result<Option<Position>> {
    let mut last = None;
    let mut bytes = 0;
    for row in sizes.fetch_all(connection).await? {
        if bytes >= BATCH_BYTES as i64 {
            break;
        }
        bytes += row.optional_integer("bytes")?.unwrap_or(0);
        last = Some(row.position("position")?);
    }
    Ok(last)
}

fn decode_event(row: &Row) -> Result<(Position, Event)> {
    let EventExtras { audience, lineage, attachment, quality, mode, replaces, provenance, attributes, .. } =
        EventExtras::decode(row.optional_text("extras")?)?;
    let event = Event {
        suppressed: 0,
        id: row.parsed("id")?,
        kind: row.parsed("kind")?,
        source: row.parsed("source")?,
        vocabulary: row.optional_parsed("vocabulary")?,
        publisher: row.parsed("publisher")?,
        time: row.time("time")?,
        received: row.time("received")?,
        expires: row.optional_time("expires")?,
        priority: row.priority()?,
        label: row.label()?,
        subject: row.optional_string("subject")?,
        area: row.optional_string("area")?,
        content: row.content("media_type", "payload")?,
        original: row.optional_content("original_type", "original")?,
        topic: row.optional_parsed("topic")?,
        quality,
        audience,
        mode,
        replaces,
        provenance,
        lineage,
        attachment,
        attributes,
    };
    Ok((row.position("position")?, event))
}

fn decode_notification(row: &Row) -> Result<QueueEntry> {
    let term_label = row.optional_text("term_label")?.unwrap_or("{}");
    Ok(QueueEntry {
        id: NotificationId { event: row.parsed("id")?, position: row.position("position")? },
        consumer: row.key("consumer")?,
        attributes: AccessAttributes {
            label: row.label()?,
            term_label: Label::from_json(term_label).map_err(Error::internal)?,
            is_barred: row.flag("barred")?,
            kind: row.parsed("kind")?,
            source: row.parsed("source")?,
            vocabulary: row.optional_parsed("vocabulary")?,
            origins: EventExtras::decode(row.optional_text("extras")?)?.lineage.map(|lineage| lineage.origins()),
            subscription: row.optional_parsed("subscription")?.zip(row.optional_integer("subscription_key")?.map(Key)),
            sending_owner: row.parsed("sender")?,
        },
        priority: row.priority()?,
        event: row.position("event")?,
        shown: row.optional_integer("shown")?.map(Position),
        change: row.optional_parsed("change")?,
        expires: row.optional_time("expires")?,
        size: row.amount("size")?,
        queued: row.time("queued")?,
        made: row.optional_content("media_type", "data")?.map(Made::Inline),
        record: row.optional_text("subject")?.map(RecordHash::of),
        shown_record: row.optional_text("shown_subject")?.map(RecordHash::of),
        progress: Progress {
            attempts: row.amount("attempts")?,
            server_errors: 0,
            leased_until: row.integer("leased_until")?,
            streamed: row.optional_integer("streamed")?.map(|_| row.amount("streamed")).transpose()?,
            failed: row.optional_integer("failed")?,
            reason: row.optional_string("reason")?,
            is_unmatched: !row.flag("replayable")?,
            is_replayed: row.flag("replayed")?,
            reviewed: row.integer("reviewed")?,
        },
    })
}
