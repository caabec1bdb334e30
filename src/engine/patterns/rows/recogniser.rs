//! Runs one row pattern over all its partitions: it sends each row to its partition, wakes partitions at their
//! deadlines, accounts for their memory, and chooses which to evict.
//!
//! A partition's deadline and size change whenever it is searched. So it is always taken out of the indexes first, and
//! put back afterwards.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;

use super::partition::Partition;
use super::row::Row;
use super::{PatternNfa, SearchContext, Watermark};
use crate::engine::access::Policy;
use crate::engine::budget;
use crate::engine::filter::{Catalogue, RowOrder};
use crate::engine::patterns::{InputState, LabelRank};
use crate::engine::reasoning::Entailed;
use crate::engine::scalar::Scalar;
use crate::model::{Event, Key, Label, Limits, Position, StreamInput, Timestamp};

/// Identifies a partition.
type Name = (Key, Arc<str>);

/// A partition, with the values under which it was last indexed and counted.
#[derive(Default)]
struct Filed {
    partition: Partition,
    due: i64,
    bytes: usize,
    /// The highest rank that any of its rows' labels has had.
    height: LabelRank,
}

/// The state of one running row pattern. It has one owner, and no locks.
pub struct PatternMatcher {
    pub nfa: Arc<PatternNfa>,
    /// For each column, whether the vocabulary declares it to be a string.
    strings: Arc<[bool]>,
    partitions: HashMap<Name, Filed>,
    by_due: BTreeSet<(i64, Name)>,
    /// The partitions that have had a labelled row, in the order in which they are evicted.
    labelled: BTreeSet<(Reverse<LabelRank>, i64, Name)>,
    bytes: usize,
    /// The consumer and the label of each row or partition that was dropped for overrunning its budget. The owner
    /// drains this list.
    pub overruns: Vec<(Key, Label)>,
}

impl PatternMatcher {
    pub fn new(automaton: Arc<PatternNfa>, catalogue: &dyn Catalogue) -> Self {
        Self {
            strings: automaton.definition.strings(catalogue).into(),
            nfa: automaton,
            partitions: HashMap::new(),
            by_due: BTreeSet::new(),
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
        self.by_due.first().map(|(due, _)| *due)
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
        let recognition = &self.nfa.definition;
        let read = budget::run(&mut { limits.subscription_budget }, || recognition.row(event, entailed, &self.strings));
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

    fn name(&self, row: &Row) -> Name {
        let text =
            |value: &Scalar| if let Scalar::Number(number) = value { number.canonical() } else { value.to_string() };
        let values: Vec<_> =
            self.nfa.definition.partition.iter().map(|column| row.values[*column].as_ref().map(text)).collect();
        (row.consumer, serde_json::json!(values).to_string().into())
    }

    fn take_out(&mut self, name: &Name) -> Filed {
        let filed = self.partitions.remove(name).unwrap_or_default();
        self.by_due.remove(&(filed.due, name.clone()));
        self.labelled.remove(&(Reverse(filed.height), filed.due, name.clone()));
        self.bytes -= filed.bytes;
        filed
    }

    fn put_back(&mut self, name: Name, mut filed: Filed) {
        filed.due = filed.partition.due(&self.nfa);
        filed.bytes = filed.partition.bytes() + name.1.len() + size_of::<Partition>();
        self.by_due.insert((filed.due, name.clone()));
        if filed.height > LabelRank::default() {
            self.labelled.insert((Reverse(filed.height), filed.due, name.clone()));
        }
        self.bytes += filed.bytes;
        self.partitions.insert(name, filed);
    }

    /// Marks all of a partition's rows as dropped, and returns the join of their labels.
    fn forget(partition: &Partition, search: &mut SearchContext<'_>) -> Label {
        search.input_states.extend(partition.rows().map(|row| (row.position, InputState::Dropped)));
        partition.rows().fold(Label::default(), |so_far, row| search.policy.join(&so_far, &row.label))
    }

    /// Searches a partition that has been taken out. It is put back unless `is_done` is set or it overruns its budget.
    fn advance(
        &mut self,
        name: Name,
        mut filed: Filed,
        horizon: Watermark,
        is_done: bool,
        search: &mut SearchContext<'_>,
    ) {
        match filed.partition.search(horizon, &self.nfa, search) {
            Err(_) => self.overruns.push((name.0, Self::forget(&filed.partition, search))),
            Ok(()) if is_done => _ = Self::forget(&filed.partition, search),
            Ok(()) => self.put_back(name, filed),
        }
    }

    /// Takes the row's partition out, and inserts the row into it.
    fn with_row(&mut self, name: &Name, row: Row, is_spent: bool, policy: &Policy) -> Filed {
        let mut filed = self.take_out(name);
        filed.height = filed.height.max(LabelRank::of(&row.label, policy));
        filed.partition.insert(row, is_spent);
        filed
    }

    /// Adds a new row and searches its partition. Returns false if the row came too late, and was dropped.
    pub fn push(&mut self, row: Row, search: &mut SearchContext<'_>) -> bool {
        let name = self.name(&row);
        let partition = self.partitions.get(&name).map(|filed| &filed.partition);
        let mut is_in_time = partition.is_none_or(|partition| partition.admits(&row, &self.nfa, search.limits));
        // One record from a wrong clock must not make all the others late, so the partition starts afresh.
        if !is_in_time && partition.is_some_and(|partition| partition.is_ahead_of(row.received)) {
            let filed = self.take_out(&name);
            self.advance(name.clone(), filed, Watermark::end(None), true, search);
            is_in_time = true;
        }
        search.input_states.insert(row.position, if is_in_time { InputState::Held } else { InputState::Dropped });
        if is_in_time {
            let filed = self.with_row(&name, row, false, search.policy);
            self.advance(name, filed, Watermark::default(), false, search);
        }
        is_in_time
    }

    /// Adds a row without searching: one that was held before a restart, or one of many that must be sorted first. Call
    /// [`Self::resume`] after the last.
    pub fn restore(&mut self, row: Row, is_spent: bool, policy: &Policy) {
        let name = self.name(&row);
        let filed = self.with_row(&name, row, is_spent, policy);
        self.put_back(name, filed);
    }

    /// Searches all the partitions up to the watermark.
    pub fn resume(&mut self, horizon: Watermark, search: &mut SearchContext<'_>) {
        let names: BTreeSet<_> = self.partitions.keys().cloned().collect();
        for name in names {
            let filed = self.take_out(&name);
            self.advance(name, filed, horizon, false, search);
        }
    }

    /// Searches the partitions whose deadlines have passed, and drops those that have gone stale.
    pub fn advance_time(&mut self, now: Timestamp, search: &mut SearchContext<'_>) {
        while let Some((_, name)) = self.by_due.first().filter(|(due, _)| *due <= now.as_millisecond()).cloned() {
            let filed = self.take_out(&name);
            let horizon = Watermark { time: Some(filed.partition.clock(now)), is_end: false };
            let is_stale = filed.partition.is_stale(&self.nfa, now);
            self.advance(name, filed, horizon, is_stale, search);
        }
    }

    /// The label rank of the partition that [`Self::evict`] would drop. `None` if there is no partition.
    pub fn eviction_rank(&self) -> Option<LabelRank> {
        let labelled = self.labelled.first().map(|(Reverse(height), ..)| *height);
        labelled.or(self.by_due.first().map(|_| LabelRank::default()))
    }

    /// Drops one partition to free memory, and returns its consumer and the join of its labels.
    ///
    /// It is the one with the earliest deadline among those with the highest label, so that secret rows cost the
    /// readers of lower labels nothing.
    pub fn evict(&mut self, search: &mut SearchContext<'_>) -> Option<(Key, Label)> {
        let labelled = self.labelled.first().map(|(.., name)| name);
        let name = labelled.or(self.by_due.first().map(|(_, name)| name))?.clone();
        Some((name.0, Self::forget(&self.take_out(&name).partition, search)))
    }
}
