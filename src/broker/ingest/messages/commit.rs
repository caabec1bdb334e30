//! Commits a batch of messages together with its positions, while its source is locked.
//!
//! A message whose offset lies before the stored position of its partition has been committed already, by this gateway
//! before a crash or by another before a rebalance. It is skipped, so no message makes its events twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Item, LiftedMessages};
use crate::broker::commit::{CommitLog, EventBatch, LogTransaction, RecordKeys};
use crate::broker::ingest::releases::follow_releases;

use crate::broker::ingest::lift::Lifted;
use crate::broker::ingest::restarts::Restarts;
use crate::broker::ingest::{Admitted, Ingest};
use crate::engine::routing::{FanOutBudget, KeysToLoad, RoutedEvent};
use crate::model::{Error, Event, InputMessage, Key, Notification, Result, ResumePosition};
use crate::runtime::metrics::Count;
use crate::storage::IdempotencyReceipt;

/// The partition whose stored position says that the start of an input has been fixed.
const START_MARKER: &str = "";

/// Tells whether a notification has gone straight to its consumer's broker, and so must not be queued.
pub type AlreadySent = Arc<dyn Fn(&Event, &Notification) -> bool + Send + Sync>;

/// Where the messages of a batch come from.
#[derive(Clone)]
pub enum MessageOrigin {
    Broker,
    /// The broker of a source without history. Only the events that a queue needs are committed.
    Stream(AlreadySent),
    /// The list of rejected messages, in which they have these numbers.
    RejectedList(Arc<[i64]>),
}

/// For each message, whether it is new. It moves `positions` on past them all.
fn advance<'a>(positions: &mut BTreeMap<&'a str, i64>, messages: &'a [InputMessage]) -> Vec<bool> {
    let is_new = |message: &'a InputMessage| {
        let Some(position) = &message.position else { return true };
        let next = positions.entry(&position.partition).or_insert(position.offset);
        let is_new = position.is_rewound || position.offset >= *next;
        if is_new {
            *next = position.offset + 1;
        }
        is_new
    };
    messages.iter().map(is_new).collect()
}

impl LiftedMessages {
    fn remove_sent(&mut self, is_sent: &AlreadySent) {
        self.items.retain_mut(|(_, item)| {
            let Item::Events(lifted) = item else { return true };
            for RoutedEvent { event, notifications, .. } in &mut lifted.events {
                notifications.retain(|notification| !is_sent(event, notification));
            }
            self.unlogged.take_from(lifted);
            !lifted.events.is_empty()
        });
    }

    /// Writes the positions after the batch, and drops the items of the messages that lie before the stored ones.
    async fn claim_by_position(&mut self, log: &mut LogTransaction) -> Result<()> {
        let source = &self.admitted.source;
        if self.batch.messages.iter().all(|message| message.position.is_none()) {
            return Ok(());
        }
        let stored = log.writer().input_positions(source.meta.key).await?;
        let mut positions = stored.iter().map(|(partition, it)| (partition.as_str(), it.next)).collect();
        let is_new = advance(&mut positions, &self.batch.messages);
        self.items.retain(|(index, _)| is_new[*index]);
        positions.retain(|partition, next| stored.get(*partition).is_none_or(|stored| stored.next != *next));
        let is_lower_bound = source.spec.is_streaming;
        let moved = positions.into_iter().map(|(partition, next)| (partition, ResumePosition { next, is_lower_bound }));
        log.writer().write_input_positions(source.meta.key, &moved.collect::<Vec<_>>()).await
    }

    /// Takes the messages that can now be read off the list, and gives the others their new reasons. It drops the items
    /// of those that are off the list already.
    async fn claim_from_list(&mut self, log: &mut LogTransaction, numbers: &[i64]) -> Result<()> {
        let source = self.admitted.source.meta.key;
        let mut items: BTreeMap<_, _> = std::mem::take(&mut self.items).into_iter().collect();
        for (index, number) in numbers.iter().enumerate() {
            match items.remove(&index) {
                Some(Item::Rejected(again)) => {
                    log.writer().update_rejected(source, *number, &again.reason, &again.label).await?
                }
                item if log.writer().delete_rejected(source, &[*number]).await? > 0 => {
                    self.items.extend(item.map(|item| (index, item)))
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Drops the CloudEvents that have come before, and returns the receipts of the others.
    async fn drop_duplicates(&mut self, log: &mut LogTransaction) -> Result<Vec<IdempotencyReceipt>> {
        let items =
            self.items.iter_mut().filter_map(|(_, item)| if let Item::Events(it) = item { Some(it) } else { None });
        let lifted: Vec<_> = items.filter(|lifted| !lifted.cloud_events.is_empty()).collect();
        let mut receipts = log.writer().receipts(lifted.iter().flat_map(|it| it.receipt_names()).collect()).await?;
        let known = receipts.len();
        lifted.into_iter().try_for_each(|lifted| lifted.drop_duplicates(&mut receipts))?;
        Ok(receipts.into_values().skip(known).collect())
    }

    async fn read_records(&self, log: &mut LogTransaction) -> Result<()> {
        let source = self.admitted.source.meta.key;
        let mut keys = KeysToLoad::default();
        for (_, item) in &self.items {
            match item {
                Item::Events(lifted) => keys.add_batch(&lifted.events, &[]),
                Item::Removal(key) => _ = keys.changing.insert(key.clone()),
                Item::Rejected(_) => {}
            }
        }
        log.read_records(source, &keys).await?;
        log.read_snapshot_time(source).await
    }

    fn add_to(self, log: &mut LogTransaction, origin: &MessageOrigin) -> Result<()> {
        let Admitted { source, snapshot, .. } = &self.admitted;
        let record_keys = || match source.spec.key {
            Some(_) => RecordKeys::OfSource { source: source.meta.key, snapshot: None },
            None => RecordKeys::None,
        };
        let mut items = self.items.into_iter().map(|(_, item)| item).peekable();
        // Adding many events at once costs less. The budgets of joined messages are held until they have all been added.
        let is_plain =
            |item: &Item| matches!(item, Item::Events(it) if !it.fan_out.is_deferred() && source.spec.key.is_none());
        let mut budgets = Vec::new();
        while let Some(mut item) = items.next() {
            if is_plain(&item)
                && let Item::Events(first) = &mut item
            {
                while let Some(Item::Events(next)) = items.next_if(is_plain) {
                    first.events.extend(next.events);
                    budgets.push(next.fan_out);
                }
            }
            match (item, origin) {
                // Routing an event again would bring back what has been sent, so that is done here, and undone.
                (Item::Events(Lifted { events, fan_out, .. }), MessageOrigin::Stream(is_sent)) => {
                    for mut routed in events {
                        fan_out.finish_routing(&mut routed, snapshot.position, &log.snapshot, &log.limits())?;
                        routed.notifications.retain(|notification| !is_sent(&routed.event, notification));
                        let (events, routed_at) = (vec![routed], log.snapshot.position);
                        log.add_events(EventBatch {
                            events,
                            routed_at,
                            fan_out: FanOutBudget::default(),
                            record_keys: record_keys(),
                        })?;
                    }
                }
                (Item::Events(Lifted { events, fan_out, .. }), _) => {
                    log.add_events(EventBatch {
                        events,
                        routed_at: snapshot.position,
                        fan_out,
                        record_keys: record_keys(),
                    })?;
                }
                (Item::Removal(key), _) => _ = log.delete_records(source, vec![key])?,
                (Item::Rejected(_), _) => {}
            }
        }
        follow_releases(log)
    }

    /// Returns `false`, and writes nothing, if a change of the registry means that the batch must be lifted again.
    async fn commit(mut self, log: Arc<CommitLog>, origin: MessageOrigin) -> Result<bool> {
        let source = Arc::clone(&self.admitted.source);
        let mut log = log.turn().await?.begin_in_lane(&[source.meta.key]).await?;
        if self.admitted.is_outdated(&log.snapshot) {
            return Ok(false);
        }
        match &origin {
            MessageOrigin::RejectedList(numbers) => self.claim_from_list(&mut log, numbers).await?,
            _ => self.claim_by_position(&mut log).await?,
        }
        log.writer()
            .add_rejected(source.meta.key, &self.rejected().map(|(_, it)| it.clone()).collect::<Vec<_>>())
            .await?;
        if source.spec.key.is_some() {
            self.read_records(&mut log).await?;
        }
        // A stream has sent some of its notifications already, and keeps nothing for each event.
        let receipts = match origin {
            MessageOrigin::Stream(_) => Vec::new(),
            _ => self.drop_duplicates(&mut log).await?,
        };
        log.claim_positions().await?;
        let (log, ()) = log.run_blocking(move |log| self.add_to(log, &origin)).await?;
        log.commit_with_receipts(&receipts).await
    }
}

impl Ingest {
    /// Returns once the batch is durable, with the indexes of its rejected messages.
    pub async fn commit_messages(&self, mut lifted: LiftedMessages, origin: MessageOrigin) -> Result<Vec<usize>> {
        let mut restarts = Restarts::new(&self.replica);
        loop {
            if let MessageOrigin::Stream(is_sent) = &origin {
                lifted.remove_sent(is_sent);
            }
            let batch = lifted.batch.clone();
            let snapshot = Arc::clone(lifted.snapshot());
            let unlogged = std::mem::take(&mut lifted.unlogged);
            let rejected: Vec<_> = lifted.rejected().map(|(index, it)| (index, it.label.clone())).collect();
            let has_nothing_to_write = lifted.items.is_empty() && matches!(origin, MessageOrigin::Stream(_));
            // In a task of its own, so that a commit is announced even if its reader is stopped.
            let commit = || tokio::spawn(lifted.commit(Arc::clone(&self.log), origin.clone()));
            if has_nothing_to_write || commit().await.map_err(Error::internal)?? {
                unlogged.count(&self.metrics);
                for (_, label) in &rejected {
                    self.metrics.record(Some(label), |traffic| traffic.add(Count::Rejected, 1));
                }
                return Ok(rejected.into_iter().map(|(index, _)| index).collect());
            }
            Box::pin(restarts.next_snapshot(&snapshot)).await?;
            lifted = self.lift_messages(&batch).await?;
            lifted.admitted.is_fresh = true;
        }
    }

    /// Stores the offsets at which a new input starts, unless a gateway has done so already.
    pub async fn fix_start(&self, source: Key, reader: &str, offsets: &[(String, i64)]) -> Result<()> {
        let mut log = self.log.turn().await?.begin_in_lane(&[source]).await?;
        let input = log.snapshot.sources.by_key(source).and_then(|source| source.spec.input.as_ref());
        if input.is_none_or(|input| input.reader != reader) || self.is_start_fixed(source).await? {
            return Ok(());
        }
        let offsets = offsets.iter().map(|(partition, next)| (partition.as_str(), *next)).chain([(START_MARKER, 0)]);
        let positions = offsets.map(|(partition, next)| (partition, ResumePosition { next, is_lower_bound: true }));
        log.writer().write_input_positions(source, &positions.collect::<Vec<_>>()).await?;
        log.claim_positions().await?;
        log.commit().await
    }

    pub async fn is_start_fixed(&self, source: Key) -> Result<bool> {
        Ok(self.replica.store.input_positions(source).await?.contains_key(START_MARKER))
    }

    /// Takes messages off a source's list of rejected ones, and returns how many were on it.
    pub async fn delete_rejected(&self, source: Key, numbers: &[i64]) -> Result<usize> {
        let mut log = self.log.turn().await?.begin_in_lane(&[source]).await?;
        let deleted = log.writer().delete_rejected(source, numbers).await?;
        log.claim_positions().await?;
        log.commit().await.map(|()| deleted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MessagePosition;

    #[test]
    fn a_message_before_the_stored_position_is_new_only_if_its_partition_was_rewound() {
        let messages = [("a", 4, false), ("a", 5, false), ("b", 0, false), ("a", 2, true), ("a", 3, false)].map(
            |(partition, offset, is_rewound)| InputMessage {
                position: Some(MessagePosition { partition: partition.into(), offset, is_rewound }),
                ..InputMessage::default()
            },
        );
        let mut positions = BTreeMap::from([("a", 5)]);
        assert_eq!(advance(&mut positions, &messages), [false, true, true, true, true]);
        assert_eq!(positions, BTreeMap::from([("a", 4), ("b", 1)]));
    }
}
