//! Runs one row pattern over all its partitions: it sends each row to its partition, wakes partitions at their
//! deadlines, accounts for their memory, and chooses which to evict.
//!
//! A partition's deadline and size change whenever it is searched. So it is always taken out of the indexes first, and
//! put back afterwards.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;

use super::nfa::PatternNfa;
use super::partition::Partition;
use super::row::Row;
use super::{SearchContext, Watermark};
use crate::engine::access::Policy;
use crate::engine::budget;
use crate::engine::filter::{Catalogue, RowOrder};
use crate::engine::patterns::{InputState, LabelRank};
use crate::engine::reasoning::Entailed;
use crate::engine::scalar::Scalar;
use crate::model::{Event, Key, Label, Limits, Position, StreamInput, Timestamp};

/// Identifies a partition.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct PartitionKey {
    consumer: Key,
    /// The values of PARTITION BY, as a JSON array.
    values: Arc<str>,
}

/// Sorts partitions in the order in which they are evicted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EvictionKey {
    label_rank: Reverse<LabelRank>,
    deadline: i64,
    key: PartitionKey,
}

/// A partition, with the values under which it was last indexed and counted.
#[derive(Default)]
struct IndexedPartition {
    partition: Partition,
    deadline: i64,
    bytes: usize,
    /// The highest rank that any of its rows' labels has had.
    label_rank: LabelRank,
}

impl IndexedPartition {
    fn eviction_key(&self, key: &PartitionKey) -> EvictionKey {
        EvictionKey { label_rank: Reverse(self.label_rank), deadline: self.deadline, key: key.clone() }
    }
}

/// The state of one running row pattern. It has one owner, and no locks.
pub struct PatternMatcher {
    pub nfa: Arc<PatternNfa>,
    /// For each column, whether the vocabulary declares it to be a string.
    strings: Arc<[bool]>,
    partitions: HashMap<PartitionKey, IndexedPartition>,
    by_deadline: BTreeSet<(i64, PartitionKey)>,
    /// The partitions that have had a labelled row, in the order in which they are evicted.
    labelled: BTreeSet<EvictionKey>,
    bytes: usize,
    /// The consumer and the label of each row or partition that was dropped for overrunning its budget. The owner
    /// drains this list.
    pub overruns: Vec<(Key, Label)>,
}

impl PatternMatcher {
    pub fn new(nfa: Arc<PatternNfa>, catalogue: &dyn Catalogue) -> Self {
        Self {
            strings: nfa.definition.string_columns(catalogue).into(),
            nfa,
            partitions: HashMap::new(),
            by_deadline: BTreeSet::new(),
            labelled: BTreeSet::new(),
            bytes: 0,
            overruns: Vec::new(),
        }
    }

    /// Roughly how much memory the partitions take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// When [`Self::advance_time`] next has work to do, in milliseconds since the epoch.
    pub fn next_deadline(&self) -> Option<i64> {
        self.by_deadline.first().map(|(deadline, _)| *deadline)
    }

    /// Computes the row for a record. Its time is the one that ORDER BY gives, or else the event's. `None` if that
    /// overruns the budget.
    pub fn read_row(
        &mut self,
        position: Position,
        input: &StreamInput,
        event: &Event,
        entailed: &Entailed,
        limits: &Limits,
    ) -> Option<Row> {
        let definition = &self.nfa.definition;
        let read = budget::run(&mut { limits.subscription_budget }, || definition.row(event, entailed, &self.strings));
        let (values, RowOrder { time, rank }) =
            read.inspect_err(|_| self.overruns.push((input.consumer, input.label.clone()))).ok()?;
        Some(Row {
            position,
            consumer: input.consumer,
            id: event.id.clone(),
            rank,
            time: time.unwrap_or(event.time),
            received: event.received,
            expires: event.expires,
            priority: event.priority,
            label: input.label.clone(),
            lineage: event.lineage_to_pass_on(),
            values,
            strings: Arc::clone(&self.strings),
        })
    }

    /// All that the pattern can learn of a record under its view of the knowledge, for comparison. `None` if finding that
    /// overruns the budget.
    pub fn reading_of(&self, event: &Event, entailed: &Entailed, limits: &Limits) -> Option<(String, Vec<bool>)> {
        let definition = &self.nfa.definition;
        let read = || {
            let (values, _) = definition.row(event, entailed, &self.strings);
            (format!("{values:?}"), definition.concept_relations(&values, entailed.knowledge()))
        };
        budget::run(&mut { limits.subscription_budget }, read).ok()
    }

    fn partition_key(&self, row: &Row) -> PartitionKey {
        let text =
            |value: &Scalar| if let Scalar::Number(number) = value { number.canonical() } else { value.to_string() };
        let values: Vec<_> =
            self.nfa.definition.partition.iter().map(|column| row.values[*column].as_ref().map(text)).collect();
        PartitionKey { consumer: row.consumer, values: serde_json::json!(values).to_string().into() }
    }

    fn take_out(&mut self, key: &PartitionKey) -> IndexedPartition {
        let indexed = self.partitions.remove(key).unwrap_or_default();
        self.by_deadline.remove(&(indexed.deadline, key.clone()));
        self.labelled.remove(&indexed.eviction_key(key));
        self.bytes -= indexed.bytes;
        indexed
    }

    fn put_back(&mut self, key: PartitionKey, mut indexed: IndexedPartition) {
        indexed.deadline = indexed.partition.next_deadline(&self.nfa);
        indexed.bytes = indexed.partition.bytes() + key.values.len() + size_of::<Partition>();
        self.by_deadline.insert((indexed.deadline, key.clone()));
        if indexed.label_rank > LabelRank::default() {
            self.labelled.insert(indexed.eviction_key(&key));
        }
        self.bytes += indexed.bytes;
        self.partitions.insert(key, indexed);
    }

    /// Marks all of a partition's rows as dropped, and returns the join of their labels.
    fn drop_rows(partition: &Partition, context: &mut SearchContext<'_>) -> Label {
        context.input_states.extend(partition.rows().map(|row| (row.position, InputState::Dropped)));
        partition.rows().fold(Label::default(), |so_far, row| context.policy.join(&so_far, &row.label))
    }

    /// Searches a partition that has been taken out. It is put back unless `is_done` is set or it overruns its budget.
    fn advance(
        &mut self,
        key: PartitionKey,
        mut indexed: IndexedPartition,
        watermark: Watermark,
        is_done: bool,
        context: &mut SearchContext<'_>,
    ) {
        match indexed.partition.search(watermark, &self.nfa, &(context.knowledge_for)(key.consumer), context) {
            Err(_) => self.overruns.push((key.consumer, Self::drop_rows(&indexed.partition, context))),
            Ok(()) if is_done => _ = Self::drop_rows(&indexed.partition, context),
            Ok(()) => self.put_back(key, indexed),
        }
    }

    /// Takes the row's partition out, and inserts the row into it.
    fn take_out_with_row(&mut self, key: &PartitionKey, row: Row, is_spent: bool, policy: &Policy) -> IndexedPartition {
        let mut indexed = self.take_out(key);
        indexed.label_rank = indexed.label_rank.max(LabelRank::of(&row.label, policy));
        indexed.partition.insert(row, is_spent);
        indexed
    }

    /// Adds a new row and searches its partition. Returns false if the row came too late, and was dropped.
    pub fn push(&mut self, row: Row, context: &mut SearchContext<'_>) -> bool {
        let key = self.partition_key(&row);
        let partition = self.partitions.get(&key).map(|indexed| &indexed.partition);
        let mut is_in_time = partition.is_none_or(|partition| partition.is_in_time(&row, &self.nfa, context.limits));
        // One record from a wrong clock must not make all the others late, so the partition starts afresh.
        if !is_in_time && partition.is_some_and(|partition| partition.is_ahead_of(row.received)) {
            let indexed = self.take_out(&key);
            self.advance(key.clone(), indexed, Watermark::end(None), true, context);
            is_in_time = true;
        }
        context.input_states.insert(row.position, if is_in_time { InputState::Held } else { InputState::Dropped });
        if is_in_time {
            let indexed = self.take_out_with_row(&key, row, false, context.policy);
            self.advance(key, indexed, Watermark::default(), false, context);
        }
        is_in_time
    }

    /// Adds a row without searching: one that was held before a restart, or one of many that must be sorted first. Call
    /// [`Self::resume`] after the last.
    pub fn restore(&mut self, row: Row, is_spent: bool, policy: &Policy) {
        let key = self.partition_key(&row);
        let indexed = self.take_out_with_row(&key, row, is_spent, policy);
        self.put_back(key, indexed);
    }

    /// Searches all the partitions up to the watermark.
    pub fn resume(&mut self, watermark: Watermark, context: &mut SearchContext<'_>) {
        let keys: BTreeSet<_> = self.partitions.keys().cloned().collect();
        for key in keys {
            let indexed = self.take_out(&key);
            self.advance(key, indexed, watermark, false, context);
        }
    }

    /// Searches the partitions whose deadlines have passed, and drops those that have gone stale.
    pub fn advance_time(&mut self, now: Timestamp, context: &mut SearchContext<'_>) {
        while let Some((_, key)) =
            self.by_deadline.first().filter(|(deadline, _)| *deadline <= now.as_millisecond()).cloned()
        {
            let indexed = self.take_out(&key);
            let watermark = Watermark { time: Some(indexed.partition.watermark_time(now)), is_end: false };
            let is_stale = indexed.partition.is_stale(&self.nfa, now);
            self.advance(key, indexed, watermark, is_stale, context);
        }
    }

    /// The label rank of the partition that [`Self::evict`] would drop. `None` if there is no partition.
    pub fn eviction_rank(&self) -> Option<LabelRank> {
        let labelled = self.labelled.first().map(|first| first.label_rank.0);
        labelled.or(self.by_deadline.first().map(|_| LabelRank::default()))
    }

    /// Drops one partition to free memory, and returns its consumer and the join of its labels.
    ///
    /// It is the one with the earliest deadline among those with the highest label, so that secret rows cost the
    /// readers of lower labels nothing.
    pub fn evict(&mut self, context: &mut SearchContext<'_>) -> Option<(Key, Label)> {
        let labelled = self.labelled.first().map(|first| &first.key);
        let key = labelled.or(self.by_deadline.first().map(|(_, key)| key))?.clone();
        Some((key.consumer, Self::drop_rows(&self.take_out(&key).partition, context)))
    }
}
