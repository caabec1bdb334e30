//! One partition: which rows it holds, which can still take their place, and how far the search has come.

use std::cmp::Reverse;

use super::row::{Row, Rows};
use super::run::{Frontier, Run, Step};
use super::{Automaton, Search};
use crate::budget::{self, Overrun};
use crate::compose::{Fate, Fates};
use crate::model::{Limits, Timestamp};
use crate::reasoning::Knowledge;

/// A row that is dated further than this after its arrival comes from a wrong clock.
const MOST_SKEW_MS: i64 = 60_000;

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

impl Partition {
    pub fn bytes(&self) -> usize {
        self.row_bytes + self.runs.iter().chain(&self.waiting).map(Run::size).sum::<usize>()
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.held.iter().map(|(row, _)| row)
    }

    fn latest(&self) -> i64 {
        self.rows.held.back().map_or(0, |(row, _)| row.time.as_millisecond())
    }

    fn frontier<'a>(&'a self, automaton: &'a Automaton, knowledge: &'a Knowledge) -> Frontier<'a> {
        Frontier { automaton, knowledge, rows: &self.rows, next: self.next }
    }

    /// The time of its last row, plus what has passed since that came. So a feed that runs late raises no false alarm.
    pub fn clock(&self, now: Timestamp) -> i64 {
        self.latest() + (now.as_millisecond() - self.heard)
    }

    /// When an absence is certain or, failing that, when it has been silent for too long to matter.
    pub fn due(&self, automaton: &Automaton) -> i64 {
        // Without `within` it is never due, but the longest silent still comes first, to be given up first.
        let Some(within) = automaton.within else { return i64::MAX / 2 + self.heard };
        let waits = self.waiting.iter().map(|run| run.deadline(&self.rows, automaton) - self.latest());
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
        let time = row.time.as_millisecond();
        let wait = automaton.recognition.absence.and(automaton.within);
        if wait.is_some_and(|within| time + within < self.latest()) {
            return false;
        }
        if self.rows.held.is_empty() || time >= self.latest() {
            return true;
        }
        let last_spent = self.spent.checked_sub(1).and_then(|last| self.rows.time(last));
        let unspent = self.rows.held.iter().skip(self.spent - self.rows.first);
        last_spent.is_none_or(|last| time >= last)
            && unspent.map(|(_, steps)| steps).sum::<u64>() <= limits.owner_budget
    }

    /// A row that goes before those that the runs have seen has the search start again.
    pub fn insert(&mut self, row: Row, is_spent: bool) {
        let index =
            self.rows.held.partition_point(|(other, _)| (other.time, other.position) <= (row.time, row.position));
        let index = if is_spent { index } else { index.max(self.spent - self.rows.first) };
        self.heard = self.heard.max(row.received.as_millisecond());
        self.row_bytes += row.size();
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
        let allowed = search.limits.subscription_budget;
        loop {
            // An absence is certain once its wait ends before the next row.
            let horizon = self.rows.time(self.next).or(until);
            let is_certain = |run: &&Run| horizon.is_some_and(|time| run.deadline(&self.rows, automaton) < time);
            let complete = match self.waiting.iter().filter(is_certain).min_by_key(|run| (run.start, Reverse(run.last)))
            {
                Some(run) => Some(run.clone()),
                None if self.next == self.rows.end() => break,
                None => {
                    let (frontier, mut left) = (self.frontier(automaton, search.knowledge), allowed);
                    let Step { runs, waiting, complete } =
                        budget::run(&mut left, || frontier.step(&self.runs, &self.waiting))?;
                    self.rows.held[self.next - self.rows.first].1 = allowed - left;
                    (self.runs, self.waiting) = (runs, waiting);
                    self.next += 1;
                    complete
                }
            };
            if let Some(run) = complete {
                let frontier = self.frontier(automaton, search.knowledge);
                let found = budget::run(&mut { allowed }, || frontier.conclude(&run, search.policy))?;
                search.matches.extend(found);
                self.runs.retain(|other| other.start > run.last);
                self.waiting.retain(|other| other.start > run.last);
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
            self.rows.first += 1;
            self.row_bytes -= row.size();
        }
    }
}
