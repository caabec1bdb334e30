//! Adding what happens to entries to the delivery record, in the transaction in which it happens.

use super::entry::QueueEntry;
use super::raw::QueueTransaction;
use crate::model::{DeliveryRecord, DeliveryStep, Recipient, Result, Via, now};
use crate::storage::backend::Connection;
use crate::storage::deliveries::append_records;
use crate::storage::events::{Parts, load_events};

/// Records a step of some entries of one queue. Notices are left out.
pub async fn record_entries(
    connection: &mut Connection,
    entries: &[QueueEntry],
    recipient: &Recipient,
    step: DeliveryStep,
) -> Result<()> {
    let removed: Vec<_> = entries.iter().filter(|it| it.is_removal()).map(QueueEntry::disclosed_position).collect();
    let removed = load_events(connection, &removed, Parts::Header).await?;
    let streamed = Recipient { via: Via::Stream, ..recipient.clone() };
    let time = now();
    let record = |entry: &QueueEntry| {
        let event = match entry.is_removal() {
            true => &removed.get(&entry.disclosed_position()).filter(|event| !event.is_blank())?.id,
            false => &entry.id.event,
        };
        let recipient = if entry.progress.streamed.is_some() { &streamed } else { recipient };
        Some(DeliveryRecord::new(event, &entry.attributes, recipient, step, time))
    };
    let records: Vec<_> = entries.iter().filter(|it| !it.attributes.kind.is_notice()).filter_map(record).collect();
    append_records(connection, &records).await
}

impl QueueTransaction {
    /// Records a step of some of the queue's entries.
    pub async fn record(&mut self, entries: &[QueueEntry], recipient: &Recipient, step: DeliveryStep) -> Result<()> {
        record_entries(&mut self.connection, entries, recipient, step).await
    }
}
