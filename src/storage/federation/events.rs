//! Events that cross links: dropping duplicates that arrive, and reading and parking those that are to go out.

use hashbrown::{HashMap, HashSet};

use crate::model::{Event, Id, Key, Position, Result, Timestamp, now};
use crate::storage::backend::{Row, execute_batched, fetch_batched, in_list, query, values};
use crate::storage::events::{EventExtras, decode_event, event_columns};
use crate::storage::{LogWriter, Store};

/// The event behind a notification in a link's queue. The peer is sent the event, and not the notification.
pub struct CausingEvent {
    /// The version of a keyed record, or of its removal, if it was published here. It is the node's epoch plus the
    /// event's position, so the versions of a new database come after those of the one that it replaces.
    pub version: i64,
    pub event: Event,
    /// The key of the record that the notification shows, if that record is another event.
    pub shown_key: Option<String>,
    /// When the record was published again, if that is what the notification reports.
    pub repeated: Option<Timestamp>,
}

impl LogWriter {
    /// Records that events have arrived, and returns the ids that are new. The others came by a second path, or were
    /// published here.
    pub async fn record_arrivals(&mut self, mut ids: HashSet<Id>) -> Result<HashSet<Id>> {
        for sql in ["SELECT id FROM arrivals WHERE id IN", "SELECT id FROM events WHERE id IN"] {
            let known = fetch_batched(&mut self.transaction, sql, &[], in_list(ids.iter().map(Id::as_str)), |row| {
                row.parsed::<Id>("id")
            });
            for id in known.await? {
                ids.remove(&id);
            }
        }
        let rows = ids.iter().map(|id| values![id.as_str(), now()]).collect();
        execute_batched(&mut self.transaction, "INSERT INTO arrivals (id, time) VALUES", &[], rows).await?;
        Ok(ids)
    }

    /// Hides notifications from the head of their queue, with a lease that never ends.
    pub async fn park_notifications(&mut self, notifications: Vec<Position>) -> Result<()> {
        let sql = "UPDATE notifications SET leased_until = $1 WHERE position IN";
        execute_batched(&mut self.transaction, sql, &values![i64::MAX], in_list(notifications)).await.map(drop)
    }

    /// Returns all of a queue's parked notifications to their places.
    pub async fn unpark_notifications(&mut self, queue: Key) -> Result<()> {
        let sql =
            "UPDATE notifications SET leased_until = 0 WHERE consumer = $1 AND failed IS NULL AND leased_until > 0";
        query(sql, values![queue]).execute(&mut self.transaction).await?;
        Ok(())
    }
}

impl Store {
    /// The events behind some notifications, by the notifications' positions.
    pub async fn causing_events(&self, notifications: Vec<Position>) -> Result<HashMap<Position, CausingEvent>> {
        let sql = concat!(
            "SELECT n.position AS number, CASE WHEN s.kind <> 'repeat' THEN s.subject END AS shown_key,
            CASE WHEN s.kind = 'repeat' THEN s.time END AS repeated,
            CASE WHEN s.kind = 'repeat' THEN s.expires ELSE COALESCE(r.expires, e.expires) END AS expires,
            s.extras AS shown_extras, (SELECT epoch FROM node) AS epoch, ",
            event_columns!(),
            " FROM notifications n JOIN events e ON e.position = n.event LEFT JOIN events s ON s.position = n.shown
            LEFT JOIN records r ON r.event = e.position WHERE n.position IN"
        );
        let cause = |row: &Row| {
            let (position, mut event) = decode_event(row)?;
            // If this gateway itself removes its copy of another node's record, the removal takes back that very
            // version.
            event.provenance = event.provenance.or(EventExtras::decode(row, "shown_extras")?.provenance);
            let cause = CausingEvent {
                version: row.integer("epoch")? + position.0,
                event,
                shown_key: row.optional_string("shown_key")?,
                repeated: row.optional_time("repeated")?,
            };
            Ok((row.position("number")?, cause))
        };
        Ok(fetch_batched(&mut self.readers.acquire().await?, sql, &[], in_list(notifications), cause)
            .await?
            .into_iter()
            .collect())
    }
}
