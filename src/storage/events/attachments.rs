//! The payloads of information objects, and the consumers that each was queued for.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::engine::routing::Journal;
use crate::model::{Key, Position, Result};
use crate::storage::backend::{Inserts, execute_batched, query, values};
use crate::storage::{LogWriter, Store};

impl Store {
    /// The payload that is attached to an event.
    pub async fn attachment(&self, event: Position) -> Result<Option<Bytes>> {
        let select = query("SELECT bytes FROM attachments WHERE event = $1", values![event]);
        let row = select.fetch_optional(&self.readers).await?;
        row.map(|row| row.bytes("bytes").map(Bytes::copy_from_slice)).transpose()
    }

    /// Whether an information object was queued for a consumer. The consumer 0 stands for any: it marks objects that
    /// were stored before recipients were recorded.
    pub async fn is_recipient(&self, event: Position, consumer: Key) -> Result<bool> {
        let sql = "SELECT event FROM recipients WHERE event = $1 AND consumer IN ($2, 0)";
        Ok(query(sql, values![event, consumer]).fetch_optional(&self.readers).await?.is_some())
    }
}

/// Adds the payloads that are attached to a journal's events, and their recipients. `queued` has the event and the
/// consumer of each notification.
pub fn pack_attachments(journal: &Journal, queued: impl Iterator<Item = (Position, Key)>, inserts: &mut Inserts) {
    let events = journal.events.iter();
    let attached: BTreeMap<_, _> =
        events.filter_map(|(position, event)| Some((*position, event.attachment.as_ref()?.bytes.as_ref()?))).collect();
    let recipients: BTreeSet<_> = queued.filter(|(event, _)| attached.contains_key(event)).collect();
    let rows = attached.into_iter().map(|(event, bytes)| values![event, &bytes[..]]);
    inserts.add("INSERT INTO attachments (event, bytes)", 1, rows.collect());
    let rows = recipients.into_iter().map(|(event, consumer)| values![event, consumer]);
    inserts.add("INSERT INTO recipients (event, consumer)", 1, rows.collect());
}

impl LogWriter {
    /// Records that stored information objects, by the positions of their events, were queued for consumers.
    pub(in crate::storage) async fn write_recipients(&mut self, recipients: Vec<(Position, Key)>) -> Result<()> {
        let sql = "INSERT INTO recipients (event, consumer) SELECT a.event, queued.column2 FROM (VALUES {}) queued, attachments a
            WHERE a.event = queued.column1 ON CONFLICT DO NOTHING";
        let rows = recipients.into_iter().map(|(event, consumer)| values![event, consumer]).collect();
        execute_batched(&mut self.transaction, sql, &[], rows).await.map(drop)
    }
}
