//! The search for matches among the rows of one partition.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashTable;
use serde_json::Value;
use smallvec::SmallVec;

use super::Automaton;
use super::registers::Register;
use crate::access::Policy;
use crate::budget::{self, Overrun};
use crate::collections::hash;
use crate::compose::{Fate, Fates};
use crate::filter::{Absence, Filter, Given, Over, Reference, Situation};
use crate::model::{Id, Key, Label, Limits, Lineage, Position, Priority, Timestamp};
use crate::reasoning::Knowledge;
use crate::scalar::{Number, Scalar};

/// What these take in memory, roughly.
const BYTES_PER_ROW: usize = 400;
const BYTES_PER_VALUE: usize = 48;
const BYTES_PER_RUN: usize = 160;
const MOST_SKEW_MS: i64 = 60_000;

/// A record, as far as a pattern needs it.
pub struct Row {
    pub position: Position,
    pub consumer: Key,
    pub id: Id,
    pub time: Timestamp,
    pub received: Timestamp,
    pub expires: Option<Timestamp>,
    pub priority: Priority,
    pub label: Label,
    pub lineage: Arc<Lineage>,
    /// By column.
    pub values: Box<[Option<Scalar>]>,
}

pub struct Match {
    pub consumer: Key,
    pub measures: Value,
    /// The event of its last row.
    pub last: Id,
    /// That of its last row, or for an absence the end of the wait.
    pub time: Timestamp,
    pub expires: Option<Timestamp>,
    pub priority: Priority,
    pub label: Label,
    pub lineage: Lineage,
}

/// What a search needs, and what comes of it.
pub struct Search<'a> {
    pub knowledge: &'a Knowledge,
    pub policy: &'a Policy,
    pub limits: &'a Limits,
    pub fates: &'a mut Fates,
    pub matches: Vec<Match>,
}

/// In the order of their times, and numbered from `first`. Each has the steps that it cost.
#[derive(Default)]
pub struct Rows {
    first: usize,
    held: VecDeque<(Row, u64)>,
}

/// A match that has begun.
#[derive(Clone, Default)]
struct Run {
    start: usize,
    last: usize,
    state: usize,
    /// The variables of its rows, each with how many rows in a row it has.
    path: SmallVec<[(u8, u32); 4]>,
    registers: SmallVec<[Register; 2]>,
}

#[derive(Default)]
pub struct Partition {
    rows: Rows,
    /// No match can have a row before this one.
    spent: usize,
    /// The first row that the runs have not seen.
    next: usize,
    /// The earliest start first, and then the preferred.
    runs: Vec<Run>,
    /// Those that are complete but for an absence.
    waiting: Vec<Run>,
    /// When the last row arrived, in milliseconds.
    heard: i64,
    row_bytes: usize,
}

impl Row {
    fn size(&self) -> usize {
        let text =
            self.values.iter().flatten().map(|value| {
                if matches!(value, Scalar::Text(_) | Scalar::Place(_)) { value.to_string().len() } else { 0 }
            });
        BYTES_PER_ROW + BYTES_PER_VALUE * (self.values.len() + 2 * self.lineage.ancestors.len()) + text.sum::<usize>()
    }
}

/// Text that is a number, written as that number would be.
fn as_number(value: Cow<'_, Scalar>) -> Cow<'_, Scalar> {
    let Scalar::Text(text) = &*value else { return value };
    Number::read(text)
        .filter(|number| number.to_string() == **text)
        .map_or(value, |number| Cow::Owned(Scalar::Number(number)))
}

impl Rows {
    fn get(&self, row: usize) -> Option<&Row> {
        self.held.get(row.checked_sub(self.first)?).map(|(row, _)| row)
    }

    fn end(&self) -> usize {
        self.first + self.held.len()
    }

    fn time(&self, row: usize) -> Option<i64> {
        self.get(row).map(|row| row.time.as_millisecond())
    }

    pub fn value(&self, row: usize, column: usize) -> Option<&Scalar> {
        self.get(row)?.values[column].as_ref()
    }
}

impl Partition {
    pub fn bytes(&self, automaton: &Automaton) -> usize {
        let of_registers = BYTES_PER_VALUE * automaton.recognition.defining.len();
        self.row_bytes
            + self
                .runs
                .iter()
                .chain(&self.waiting)
                .map(|run| BYTES_PER_RUN + of_registers + 8 * run.path.len())
                .sum::<usize>()
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.held.iter().map(|(row, _)| row)
    }

    fn latest(&self) -> i64 {
        self.rows.held.back().map_or(0, |(row, _)| row.time.as_millisecond())
    }

    fn deadline(&self, run: &Run, automaton: &Automaton) -> i64 {
        self.rows.time(run.start).zip(automaton.within).map_or(i64::MAX, |(start, within)| start + within)
    }

    /// The time of its last row, plus what has passed since that came. So a feed that runs late raises no false alarm.
    pub fn clock(&self, now: Timestamp) -> i64 {
        self.latest() + (now.as_millisecond() - self.heard)
    }

    /// When an absence is certain or, failing that, when it has been silent for too long to matter.
    pub fn due(&self, automaton: &Automaton) -> i64 {
        let Some(within) = automaton.within else { return i64::MAX / 2 + self.heard };
        let waits = self.waiting.iter().map(|run| self.deadline(run, automaton) - self.latest());
        self.heard + waits.min().unwrap_or(within) + 1
    }

    pub fn is_stale(&self, automaton: &Automaton, now: Timestamp) -> bool {
        automaton.within.is_some_and(|within| now.as_millisecond() > self.heard + within)
    }

    /// Whether it has a row that is dated well after a time of arrival.
    pub fn is_ahead_of(&self, arrival: Timestamp) -> bool {
        self.latest() > arrival.as_millisecond() + MOST_SKEW_MS
    }

    /// Whether a row can still take its place: nothing after it is spent, no wait for it is over, and the search from there is affordable.
    pub fn admits(&self, row: &Row, automaton: &Automaton, limits: &Limits) -> bool {
        if automaton
            .recognition
            .absence
            .and(automaton.within)
            .is_some_and(|within| row.time.as_millisecond() + within < self.latest())
        {
            return false;
        }

        let (time, unspent) = (row.time.as_millisecond(), self.rows.held.iter().skip(self.spent - self.rows.first));
        let is_spent = self.spent.checked_sub(1).and_then(|last| self.rows.time(last)).is_some_and(|last| time < last);
        self.rows.held.is_empty()
            || time >= self.latest()
            || (!is_spent && unspent.map(|(_, steps)| steps).sum::<u64>() <= limits.owner_budget)
    }

    pub fn insert(&mut self, row: Row, is_spent: bool) {
        let index =
            self.rows.held.partition_point(|(other, _)| (other.time, other.position) <= (row.time, row.position));
        let index = if is_spent { index } else { index.max(self.spent - self.rows.first) };
        (self.heard, self.row_bytes) = (self.heard.max(row.received.as_millisecond()), self.row_bytes + row.size());
        self.rows.held.insert(index, (row, 0));
        self.spent += usize::from(is_spent);
        if is_spent || self.rows.first + index < self.next {
            (self.next, self.runs, self.waiting) = (self.spent, Vec::new(), Vec::new());
        }
    }

    /// Goes through the rows that the runs have not seen, and then through the time up to `until`.
    pub fn search(
        &mut self,
        until: Option<i64>,
        automaton: &Automaton,
        search: &mut Search<'_>,
    ) -> Result<(), Overrun> {
        loop {
            let (horizon, mut steps) = (self.rows.time(self.next).or(until), search.limits.subscription_budget);
            let certain = self
                .waiting
                .iter()
                .filter(|run| horizon.is_some_and(|horizon| self.deadline(run, automaton) < horizon));
            let complete = match certain.min_by_key(|run| (run.start, std::cmp::Reverse(run.last))) {
                Some(run) => Some(run.clone()),
                None if self.next == self.rows.end() => break,
                None => {
                    let (runs, waiting, complete) = budget::run(&mut steps, || self.step(automaton, search.knowledge))?;
                    self.rows.held[self.next - self.rows.first].1 = search.limits.subscription_budget - steps;
                    (self.runs, self.waiting, self.next) = (runs, waiting, self.next + 1);
                    complete
                }
            };
            if let Some(run) = complete {
                let found =
                    budget::run(&mut { search.limits.subscription_budget }, || self.conclude(&run, automaton, search))?;
                search.matches.extend(found);
                [&mut self.runs, &mut self.waiting]
                    .into_iter()
                    .for_each(|runs| runs.retain(|other| other.start > run.last));
                self.spend(run.last + 1, automaton, search.fates);
            }
        }
        // While a late row could still start a match with it, a row stays.
        let needed = match automaton.within {
            Some(within) => {
                self.rows.first
                    + self.rows.held.partition_point(|(row, _)| row.time.as_millisecond() + within < self.latest())
            }
            None => self.runs.first().map_or(self.next, |run| run.start),
        };
        self.spend(needed, automaton, search.fates);
        Ok(())
    }

    /// One spent row always stays, to say what is too late.
    fn spend(&mut self, end: usize, automaton: &Automaton, fates: &mut Fates) {
        fates.extend((self.spent..end).filter_map(|row| Some((self.rows.get(row)?.position, Fate::Spent))));
        self.spent = self.spent.max(end);
        while self.rows.first + automaton.lookback.max(1) < self.spent
            && let Some((row, _)) = self.rows.held.pop_front()
        {
            fates.insert(row.position, Fate::Dropped);
            (self.rows.first, self.row_bytes) = (self.rows.first + 1, self.row_bytes - row.size());
        }
    }

    /// The values of an expression's slots, where `row` is the last.
    fn slots<T>(
        &self,
        over: &Over<T>,
        references: &[Reference],
        registers: &[Register],
        row: usize,
        automaton: &Automaton,
    ) -> Vec<Option<Cow<'_, Scalar>>> {
        let value = |slot: &usize| {
            registers[*slot].value(&references[*slot], row, &self.rows, &automaton.recognition.variables)
        };
        over.slots.iter().map(value).collect()
    }

    fn situation<'a>(
        &self,
        slots: &'a [Option<Cow<'a, Scalar>>],
        row: usize,
        knowledge: &'a Knowledge,
    ) -> Situation<'a> {
        Situation { slots, ..Situation::of(knowledge, Given::Absent, self.rows.get(row).map(|row| row.received)) }
    }

    /// The run with the next row as a variable, if that variable's condition then holds.
    fn extended(&self, run: &Run, variable: u8, automaton: &Automaton, knowledge: &Knowledge) -> Option<Run> {
        let (recognition, mut registers) = (&automaton.recognition, run.registers.clone());
        budget::charge(2 + registers.len() as u64 + run.path.len() as u64 / 16);
        registers
            .iter_mut()
            .zip(&recognition.defining)
            .for_each(|(register, reference)| register.take(reference, variable, self.next, &self.rows));
        let holds = |over: &Over<Filter>| {
            let mut slots = self.slots(over, &recognition.defining, &registers, self.next, automaton);
            // All of CSV is text, and one row's 9 must be less than another's 10.
            if recognition.is_untyped {
                slots.iter_mut().for_each(|slot| *slot = slot.take().map(as_number));
            }
            over.expression.allows(&self.situation(&slots, self.next, knowledge))
        };
        recognition.conditions[usize::from(variable)].as_ref().is_none_or(holds).then(|| {
            let mut path = run.path.clone();
            match path.last_mut() {
                Some((last, count)) if *last == variable => *count += 1,
                _ => path.push((variable, 1)),
            }
            Run { last: self.next, path, registers, ..*run }
        })
    }

    /// The runs and the waiting ones after the next row, and the run that this completes.
    fn step(&self, automaton: &Automaton, knowledge: &Knowledge) -> (Vec<Run>, Vec<Run>, Option<Run>) {
        let (recognition, time) = (&automaton.recognition, self.rows.time(self.next).unwrap_or_default());
        let is_unbroken = |run: &&Run| matches!(recognition.absence, Some(Absence::Of(variable)) if self.extended(run, variable, automaton, knowledge).is_none());
        let mut waiting: Vec<_> = self.waiting.iter().filter(is_unbroken).cloned().collect();
        let fresh = Run {
            start: self.next,
            registers: recognition.defining.iter().map(|_| Register::default()).collect(),
            ..Run::default()
        };
        let alive = self.runs.iter().filter(|run| time <= self.deadline(run, automaton));
        let (mut runs, mut seen) = (Vec::<Run>::new(), HashTable::<(u64, usize)>::new());
        for (run, states) in
            alive.map(|run| (run, &automaton.states[run.state].next)).chain([(&fresh, &automaton.first)])
        {
            for &state in states {
                let Some(run) = self.extended(run, automaton.states[state].variable, automaton, knowledge) else {
                    continue;
                };
                // With no end in time, an earlier start can do all that a later one can.
                let (run, start) = (Run { state, ..run }, |run: &Run| automaton.within.map(|_| run.start));
                let digest = hash((state, start(&run), &run.registers));
                let is_alike =
                    |other: &Run| (other.state, start(other), &other.registers) == (state, start(&run), &run.registers);
                if seen.find(digest, |(_, index)| is_alike(&runs[*index])).is_some() {
                    continue;
                }
                match (automaton.states[state].is_final, recognition.absence) {
                    (true, None) => return (Vec::new(), Vec::new(), Some(run)),
                    (true, Some(_)) => {
                        budget::charge(waiting.len() as u64 / 16);
                        waiting.retain(|other| {
                            other.last == run.last || (other.start, &other.registers) != (run.start, &run.registers)
                        });
                        waiting.push(run.clone());
                    }
                    (false, _) => {}
                }
                seen.insert_unique(digest, (digest, runs.len()), |(digest, _)| *digest);
                runs.push(run);
            }
        }
        (runs, waiting, None)
    }

    fn conclude(&self, run: &Run, automaton: &Automaton, search: &Search<'_>) -> Option<Match> {
        let (recognition, last) = (&automaton.recognition, self.rows.get(run.last)?);
        let mut registers = vec![Register::default(); recognition.measured.len()];
        let variables = run.path.iter().flat_map(|(variable, count)| std::iter::repeat_n(*variable, *count as usize));
        for (row, variable) in (run.start..).zip(variables) {
            registers
                .iter_mut()
                .zip(&recognition.measured)
                .for_each(|(register, reference)| register.take(reference, variable, row, &self.rows));
        }
        let measures = recognition.measures.iter().map(|(name, over)| {
            let slots = self.slots(over, &recognition.measured, &registers, run.last, automaton);
            let values = over.expression.values(&self.situation(&slots, run.last, search.knowledge));
            (name.as_str(), values.first().map_or(Value::Null, Scalar::to_json))
        });
        // It tells of the rows that PREV read, and of those that did not end a wait.
        let read = || (run.start.saturating_sub(automaton.lookback)..self.next).filter_map(|row| self.rows.get(row));
        let lineage = Lineage::joined(read().map(|row| &*row.lineage));
        let waited = recognition.absence.and_then(|_| Timestamp::from_millisecond(self.deadline(run, automaton)).ok());
        Some(Match {
            consumer: last.consumer,
            measures: measures.collect(),
            last: last.id.clone(),
            time: waited.unwrap_or(last.time),
            expires: last.expires.filter(|_| waited.is_none()),
            priority: (run.start..=run.last).filter_map(|row| Some(self.rows.get(row)?.priority)).max()?,
            label: read().fold(Label::default(), |so_far, row| search.policy.join(&so_far, &row.label)),
            lineage,
        })
    }
}
