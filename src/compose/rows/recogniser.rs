//! All partitions of one pattern: which a row belongs to, when each is due, and what they take together.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;

use super::partition::Partition;
use super::row::Row;
use super::{Automaton, Search};
use crate::budget;
use crate::compose::Fate;
use crate::model::{Event, Input, Key, Label, Limits, Position, Timestamp};
use crate::reasoning::Entailed;
use crate::scalar::Scalar;

/// A consumer, and the values of PARTITION BY.
type Name = (Key, Arc<str>);

pub struct Recogniser {
    pub automaton: Arc<Automaton>,
    /// Each with when it is due, and its bytes.
    partitions: HashMap<Name, (Partition, i64, usize)>,
    by_due: BTreeSet<(i64, Name)>,
    bytes: usize,
    /// The consumer and the label of each row and each partition that was given up as it overran its budget.
    pub overruns: Vec<(Key, Label)>,
}

impl Recogniser {
    pub fn new(automaton: Arc<Automaton>) -> Self {
        Self { automaton, partitions: HashMap::new(), by_due: BTreeSet::new(), bytes: 0, overruns: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// In milliseconds.
    pub fn due(&self) -> Option<i64> {
        self.by_due.first().map(|(due, _)| *due)
    }

    /// `None` if reading the record overruns the budget. Where ORDER BY gives no time, the event's own stands.
    pub fn row(
        &mut self,
        position: Position,
        input: &Input,
        event: &Event,
        entailed: &Entailed,
        limits: &Limits,
    ) -> Option<Row> {
        let recognition = &self.automaton.recognition;
        let read = budget::run(&mut { limits.subscription_budget }, || recognition.row(event, entailed));
        let (values, stated) = read.inspect_err(|_| self.overruns.push((input.consumer, input.label.clone()))).ok()?;
        Some(Row {
            position,
            consumer: input.consumer,
            id: event.id.clone(),
            time: stated.unwrap_or(event.time),
            received: event.received,
            expires: event.expires,
            priority: event.priority,
            label: input.label.clone(),
            lineage: event.heritage(),
            values,
        })
    }

    fn name(&self, row: &Row) -> Name {
        let text =
            |value: &Scalar| if let Scalar::Number(number) = value { number.canonical() } else { value.to_string() };
        let values: Vec<_> =
            self.automaton.recognition.partition.iter().map(|column| row.values[*column].as_ref().map(text)).collect();
        (row.consumer, serde_json::json!(values).to_string().into())
    }

    fn take_out(&mut self, name: &Name) -> Partition {
        let (partition, due, bytes) = self.partitions.remove(name).unwrap_or_default();
        self.by_due.remove(&(due, name.clone()));
        self.bytes -= bytes;
        partition
    }

    fn put_back(&mut self, name: Name, partition: Partition) {
        let due = partition.due(&self.automaton);
        let bytes = partition.bytes() + name.1.len() + size_of::<Partition>();
        self.by_due.insert((due, name.clone()));
        self.bytes += bytes;
        self.partitions.insert(name, (partition, due, bytes));
    }

    /// Gives the label of its rows.
    fn forget(partition: &Partition, search: &mut Search<'_>) -> Label {
        search.fates.extend(partition.rows().map(|row| (row.position, Fate::Dropped)));
        partition.rows().fold(Label::default(), |so_far, row| search.policy.join(&so_far, &row.label))
    }

    /// `change` says up to which time to search, and whether the partition is then done with.
    fn advance(
        &mut self,
        name: Name,
        search: &mut Search<'_>,
        change: impl FnOnce(&mut Partition) -> (Option<i64>, bool),
    ) {
        let mut partition = self.take_out(&name);
        let (until, is_done) = change(&mut partition);
        match partition.search(until, &self.automaton, search) {
            Err(_) => self.overruns.push((name.0, Self::forget(&partition, search))),
            Ok(()) if is_done => _ = Self::forget(&partition, search),
            Ok(()) => self.put_back(name, partition),
        }
    }

    /// Says whether it came in time.
    pub fn take(&mut self, row: Row, search: &mut Search<'_>) -> bool {
        let name = self.name(&row);
        let partition = self.partitions.get(&name).map(|(partition, ..)| partition);
        let mut is_in_time = partition.is_none_or(|partition| partition.admits(&row, &self.automaton, search.limits));
        // One record from a wrong clock must not make all the others late.
        if !is_in_time && partition.is_some_and(|partition| partition.is_ahead_of(row.received)) {
            Self::forget(&self.take_out(&name), search);
            is_in_time = true;
        }
        search.fates.insert(row.position, if is_in_time { Fate::Held } else { Fate::Dropped });
        if is_in_time {
            self.advance(name, search, |partition| {
                partition.insert(row, false);
                (None, false)
            });
        }
        is_in_time
    }

    /// For a row that it held before, or one that is to be sorted with others first. [`Self::resume`] follows the last.
    pub fn restore(&mut self, row: Row, is_spent: bool) {
        let name = self.name(&row);
        let mut partition = self.take_out(&name);
        partition.insert(row, is_spent);
        self.put_back(name, partition);
    }

    /// Searches all partitions, also through the time up to `until` if that is given.
    pub fn resume(&mut self, until: Option<Timestamp>, search: &mut Search<'_>) {
        let names: BTreeSet<_> = self.partitions.keys().cloned().collect();
        for name in names {
            self.advance(name, search, |_| (until.map(Timestamp::as_millisecond), false));
        }
    }

    pub fn pass_time(&mut self, now: Timestamp, search: &mut Search<'_>) {
        let automaton = Arc::clone(&self.automaton);
        while let Some((_, name)) = self.by_due.first().filter(|(due, _)| *due <= now.as_millisecond()).cloned() {
            self.advance(name, search, |partition| (Some(partition.clock(now)), partition.is_stale(&automaton, now)));
        }
    }

    /// Forgets the partitions that are due first until it fits, and gives the consumer and the label of the last.
    pub fn shrink_to(&mut self, bytes: usize, search: &mut Search<'_>) -> Option<(Key, Label)> {
        let mut last = None;
        while self.bytes > bytes
            && let Some((_, name)) = self.by_due.first().cloned()
        {
            last = Some((name.0, Self::forget(&self.take_out(&name), search)));
        }
        last
    }
}
