//! Runs one alert over all its partitions: it sends each record to its partition, wakes partitions at their deadlines,
//! accounts for their memory, and notes which have changed.
//!
//! A partition's deadline and size change with it. So it is always taken out of the indexes first, and put back afterwards.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::AlertContext;
use super::partition::{Partition, Turn};
use super::plan::AlertPlan;
use super::row::AlertRecord;
use crate::engine::access::Policy;
use crate::engine::patterns::LabelRank;
use crate::model::{Label, PartitionId, Timestamp};

/// Roughly what the indexes take for one partition.
const BYTES_PER_ENTRY: usize = 160;
/// One call wakes no more partitions than this, and none once it has this many messages.
const MAX_WOKEN: usize = 2000;
/// The most messages that the end of a search of the past may make.
const MAX_LAST_MESSAGES: usize = 200_000;

/// A partition, with the values under which it was last indexed and counted.
struct Indexed {
    partition: Partition,
    deadline: i64,
    rank: LabelRank,
    bytes: usize,
}

/// The state of one running alert.
pub struct AlertTracker {
    plan: Arc<AlertPlan>,
    partitions: HashMap<PartitionId, Indexed>,
    /// Each partition is in one of these two, by its deadline.
    active: BTreeSet<(i64, PartitionId)>,
    idle: BTreeSet<(i64, PartitionId)>,
    /// The partitions that rest on labelled records, in the order in which they are evicted.
    labelled: BTreeSet<(Reverse<LabelRank>, i64, PartitionId)>,
    changed: HashSet<PartitionId>,
    bytes: usize,
}

impl AlertTracker {
    pub fn new(plan: Arc<AlertPlan>) -> Self {
        let (active, idle, labelled) = Default::default();
        Self { plan, partitions: HashMap::new(), active, idle, labelled, changed: HashSet::new(), bytes: 0 }
    }

    /// Roughly how much memory the partitions take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn by_deadline(&mut self, partition: &Partition) -> &mut BTreeSet<(i64, PartitionId)> {
        if partition.is_idle() { &mut self.idle } else { &mut self.active }
    }

    fn take_out(&mut self, id: &PartitionId) -> Option<Partition> {
        let Indexed { partition, deadline, rank, bytes } = self.partitions.remove(id)?;
        self.by_deadline(&partition).remove(&(deadline, id.clone()));
        self.labelled.remove(&(Reverse(rank), deadline, id.clone()));
        self.bytes -= bytes;
        self.changed.insert(id.clone());
        Some(partition)
    }

    /// Adds a partition as it was stored.
    pub fn restore(&mut self, id: PartitionId, partition: Partition, policy: &Policy) {
        let deadline = partition.deadline(&self.plan);
        let rank = LabelRank::of(&partition.label(policy), policy);
        let bytes = partition.bytes() + id.name.len() + BYTES_PER_ENTRY;
        self.by_deadline(&partition).insert((deadline, id.clone()));
        self.labelled.extend((rank > LabelRank::default()).then(|| (Reverse(rank), deadline, id.clone())));
        self.bytes += bytes;
        self.partitions.insert(id, Indexed { partition, deadline, rank, bytes });
    }

    /// Applies a record to its partition. Returns false if it has come too late to count in full.
    ///
    /// With a `clock`, the partition first does what the silence before the record has made due.
    pub fn push(&mut self, record: &AlertRecord<'_>, clock: Option<i64>, context: &mut AlertContext<'_>) -> bool {
        let id = PartitionId { consumer: record.consumer, name: record.row.partition.as_str().into() };
        let known = self.take_out(&id);
        // A new partition has nothing to remember of a record against it, but for its time if others may be earlier.
        let may_be_overtaken = record.event.time != record.event.received && record.event.subject.is_none();
        if known.is_none() && !record.row.matches() && !may_be_overtaken {
            return true;
        }
        let mut partition = known.unwrap_or_else(|| Partition::starting_with(record));
        let mut turn = Turn { consumer: id.consumer, plan: &self.plan, context };
        if let Some(clock) = clock {
            partition.wait_until(partition.time_at(clock), &mut turn);
        }
        let is_in_time = partition.apply(record, &mut turn);
        self.changed.insert(id.clone());
        self.restore(id, partition, context.policy);
        is_in_time
    }

    fn first_due(&self) -> Option<&(i64, PartitionId)> {
        self.active.first().into_iter().chain(self.idle.first()).min()
    }

    /// When [`Self::advance_time`] next has work to do.
    pub fn next_deadline(&self) -> Option<i64> {
        self.first_due().map(|(deadline, _)| *deadline)
    }

    /// Does some of what silence has made due, and drops partitions that have been idle for long.
    pub fn advance_time(&mut self, clock: i64, context: &mut AlertContext<'_>) {
        for _ in 0..MAX_WOKEN {
            let Some((_, id)) = self
                .first_due()
                .filter(|(deadline, _)| *deadline <= clock && context.messages.len() < MAX_WOKEN)
                .cloned()
            else {
                return;
            };
            if let Some(mut partition) = self.take_out(&id).filter(|partition| !partition.is_idle()) {
                partition.wait_until(
                    partition.time_at(clock),
                    &mut Turn { consumer: id.consumer, plan: &self.plan, context },
                );
                self.restore(id, partition, context.policy);
            }
        }
    }

    /// Ends a search of the past: it does all that is due by an event time. Returns false if that is too much.
    pub fn finish(&mut self, until: Timestamp, context: &mut AlertContext<'_>) -> bool {
        for (_, id) in self.active.clone() {
            if context.messages.len() > MAX_LAST_MESSAGES {
                return false;
            }
            if let Some(mut partition) = self.take_out(&id) {
                partition
                    .wait_until(until.as_millisecond(), &mut Turn { consumer: id.consumer, plan: &self.plan, context });
            }
        }
        true
    }

    /// Sends `removed` for all that is raised, as the alert is replaced at `clock`.
    pub fn clear_all(&mut self, clock: i64, context: &mut AlertContext<'_>) {
        for (_, id) in self.active.clone() {
            if let Some(mut partition) = self.take_out(&id) {
                partition
                    .clear(partition.time_at(clock), &mut Turn { consumer: id.consumer, plan: &self.plan, context });
            }
        }
    }

    /// The partitions that have changed since the last call, each in its stored form. One that is gone has none.
    pub fn take_changes(&mut self) -> impl Iterator<Item = (PartitionId, Option<Vec<u8>>)> {
        self.changed.drain().map(|id| {
            let state = self.partitions.get(&id).map(|indexed| indexed.partition.encode());
            (id, state)
        })
    }

    /// The label rank of the partition that [`Self::evict`] would drop. `None` if there is no partition.
    pub fn eviction_rank(&self) -> Option<LabelRank> {
        self.labelled.first().map(|(rank, ..)| rank.0).or(self.first_due().map(|_| LabelRank::default()))
    }

    /// Drops one partition to free memory. Unless that was idle, it gives its id and label.
    ///
    /// Those with the highest label go first, so that secret records cost the readers of lower labels nothing. Of the
    /// rest, idle ones go before those that have something to send.
    pub fn evict(&mut self, policy: &Policy) -> Option<Option<(PartitionId, Label)>> {
        let unlabelled = self.idle.first().or(self.active.first()).map(|(_, id)| id);
        let id = self.labelled.first().map(|(.., id)| id).or(unlabelled)?.clone();
        let partition = self.take_out(&id)?;
        Some((!partition.is_idle()).then(|| (id, partition.label(policy))))
    }
}
