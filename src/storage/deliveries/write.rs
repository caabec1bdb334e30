//! Appending to the delivery record.

use super::rows::pack_rows;
use crate::engine::routing::Journal;
use crate::model::{DeliveryFact, DeliveryRecord, Event, Id, Result, now};
use crate::storage::backend::{Connection, execute_batched};
use crate::storage::events::{Parts, load_events};
use crate::storage::{LogWriter, Store};

pub async fn append_records(connection: &mut Connection, records: &[DeliveryRecord]) -> Result<()> {
    let sql = "INSERT INTO deliveries (time, first_locator, last_locator, owners, records) VALUES";
    execute_batched(connection, sql, &[], pack_rows(records)?).await.map(drop)
}

fn derivation(from: &Id, made: &Event) -> DeliveryRecord {
    let Event { id, kind, source, label, .. } = made;
    let fact = DeliveryFact::Derivation(id.clone());
    DeliveryRecord { event: from.clone(), kind: *kind, source: source.clone(), label: label.clone(), time: now(), fact }
}

impl Store {
    /// Returns once the records are on disk.
    pub async fn record_deliveries(&self, records: &[DeliveryRecord]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let mut transaction = self.writers.begin().await?;
        append_records(&mut transaction, records).await?;
        transaction.commit().await
    }
}

impl LogWriter {
    pub async fn record_deliveries(&mut self, records: &[DeliveryRecord]) -> Result<()> {
        append_records(&mut self.transaction, records).await
    }

    /// Records what a journal's derived events and repeats were made from.
    pub(in crate::storage) async fn record_derivations(&mut self, journal: &Journal) -> Result<()> {
        let mut records = Vec::new();
        for (_, event) in &journal.events {
            let parents = event.lineage.iter().flat_map(|lineage| lineage.events());
            records.extend(parents.filter(|parent| **parent != event.id).map(|parent| derivation(parent, event)));
        }
        let repeated: Vec<_> = journal.repeats.iter().map(|(record, _)| *record).collect();
        let earlier = load_events(&mut self.transaction, &repeated, Parts::Header).await?;
        records.extend(journal.repeats.iter().filter_map(|(record, repeat)| {
            let record = journal.event_at(*record).or_else(|| earlier.get(record))?;
            Some(derivation(&record.id, journal.event_at(*repeat)?))
        }));
        self.record_deliveries(&records).await
    }
}
