//! One partition of a row pattern: its buffer of rows, its runs, and the decisions on when a match is certain and when
//! a row is too late.
//!
//! Rows are numbered in their sort order, and two cursors divide them:
//!
//! ```text
//! rows.first       spent                      next              rows.end()
//!     | kept for PREV | seen by the runs, and    | not searched yet |
//!     |               | may be part of a match   |                  |
//! ```
//!
//! A row is *spent* once no future match can contain it. A row that arrives out of order can be inserted anywhere after
//! the spent ones; `next` then goes back to `spent`, and the runs are computed again.

use std::cmp::Reverse;
use std::sync::Arc;

use super::nfa::PatternNfa;
use super::row::{HeldRow, Row, Rows};
use super::run::{Frontier, Run, Step};
use super::{SearchContext, Watermark};
use crate::engine::budget::{self, Overrun};
use crate::engine::patterns::{InputState, InputStates, MAX_SKEW_MS};
use crate::engine::reasoning::Knowledge;
use crate::model::{Limits, Timestamp};

/// The rows that have the same consumer and the same values of PARTITION BY, and the search among them.
#[derive(Default)]
pub struct Partition {
    rows: Rows,
    /// The number of the first row that is not spent.
    spent: usize,
    /// The number of the first row that the runs have not seen.
    next: usize,
    /// The partial matches, by their start and then by preference.
    runs: Vec<Run>,
    /// The runs that are complete, except that they wait for an absence.
    waiting: Vec<Run>,
    /// The most preferred complete run. It is sent once no run can grow.
    complete: Option<Run>,
    /// The latest time that any row has had, in milliseconds since the epoch.
    latest: Option<i64>,
    /// When the last row arrived, in milliseconds since the epoch.
    last_arrival: i64,
    row_bytes: usize,
}

impl Partition {
    pub fn bytes(&self) -> usize {
        self.row_bytes + self.runs.iter().chain(&self.waiting).chain(&self.complete).map(Run::size).sum::<usize>()
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.held.iter().map(|held| &held.row)
    }

    fn latest(&self) -> i64 {
        self.latest.unwrap_or_default()
    }

    /// The latest time of a row that could make a complete match longer. `None` if none could.
    fn grows_until(&self, nfa: &PatternNfa) -> Option<i64> {
        let growing = self.runs.iter().filter(|run| run.may_grow(nfa));
        growing.map(|run| run.deadline(&self.rows, nfa)).max()
    }

    fn frontier<'a>(&'a self, nfa: &'a PatternNfa, knowledge: &'a Arc<Knowledge>) -> Frontier<'a> {
        Frontier { nfa, knowledge, rows: &self.rows, next: self.next }
    }

    /// The partition's watermark: the time of its latest row, plus the time that has passed since the last arrival. So
    /// a feed that is steadily delayed raises no false alarm of an absence.
    pub fn watermark_time(&self, now: Timestamp) -> i64 {
        self.latest() + (now.as_millisecond() - self.last_arrival)
    }

    /// When the partition next needs attention, in milliseconds since the epoch: when an absence or the end of a greedy
    /// match becomes certain or, failing that, when it has been idle for longer than `within`.
    pub fn next_deadline(&self, nfa: &PatternNfa) -> i64 {
        // Without `within` it is never due, but the longest idle partition still sorts first, to be evicted first.
        let Some(within) = nfa.within else { return i64::MAX / 2 + self.last_arrival };
        let deadlines = self.waiting.iter().map(|run| run.deadline(&self.rows, nfa));
        let deadlines = deadlines.chain(self.complete.as_ref().and_then(|_| self.grows_until(nfa)));
        let waits = deadlines.map(|deadline| deadline - self.latest());
        self.last_arrival + waits.min().unwrap_or(within) + 1
    }

    /// Whether no row has arrived for longer than `within`, so that the partition can be dropped.
    pub fn is_stale(&self, nfa: &PatternNfa, now: Timestamp) -> bool {
        nfa.within.is_some_and(|within| now.as_millisecond() > self.last_arrival + within)
    }

    /// Whether the partition has a row that is dated well after `arrival`.
    pub fn is_ahead_of(&self, arrival: Timestamp) -> bool {
        self.latest() > arrival.as_millisecond() + MAX_SKEW_MS
    }

    /// Whether a row can still be searched. It is too late if a wait for an absence that it could affect has already
    /// ended. A row that is out of order is also too late if a row after it is spent, or if repeating the search from
    /// the first unspent row would exceed the owner's budget.
    pub fn is_in_time(&self, row: &Row, nfa: &PatternNfa, limits: &Limits) -> bool {
        let time = row.time.as_millisecond();
        let wait = nfa.definition.absence.and(nfa.within);
        if wait.is_some_and(|within| time + within < self.latest()) {
            return false;
        }
        if self.rows.held.back().is_none_or(|last| row.order() >= last.row.order()) {
            return true;
        }
        let last_spent = self.spent.checked_sub(1).and_then(|last| self.rows.get(last));
        let unspent = self.rows.held.iter().skip(self.spent - self.rows.first);
        last_spent.is_none_or(|last| row.order() >= last.order())
            && unspent.map(|held| held.steps).sum::<u64>() <= limits.owner_budget
    }

    /// Inserts a row at its place in the order. If that is before a row that the runs have seen, the search restarts.
    pub fn insert(&mut self, row: Row, is_spent: bool) {
        let is_before = |held: &HeldRow| (held.row.order(), held.row.position) <= (row.order(), row.position);
        let index = self.rows.held.partition_point(is_before);
        let index = if is_spent { index } else { index.max(self.spent - self.rows.first) };
        self.last_arrival = self.last_arrival.max(row.received.as_millisecond());
        self.latest = self.latest.max(Some(row.time.as_millisecond()));
        self.row_bytes += row.size();
        self.rows.held.insert(index, HeldRow { row, steps: 0 });
        self.spent += usize::from(is_spent);
        if is_spent || self.rows.first + index < self.next {
            self.restart();
        }
    }

    /// Discards the runs, so that the search restarts from the first row that is not spent.
    fn restart(&mut self) {
        self.next = self.spent;
        self.runs.clear();
        self.waiting.clear();
        self.complete = None;
    }

    /// A complete run that no future row can cancel or make longer.
    fn certain_match(&self, watermark: Watermark, nfa: &PatternNfa) -> Option<&Run> {
        let next_time = self.rows.time(self.next).or(watermark.time);
        let is_past = |deadline: i64| next_time.is_some_and(|time| deadline < time);
        if let Some(run) = &self.complete {
            let is_last = watermark.is_end && self.next == self.rows.end();
            return (is_last || self.grows_until(nfa).is_none_or(is_past)).then_some(run);
        }
        let absences = self.waiting.iter().filter(|run| is_past(run.deadline(&self.rows, nfa)));
        absences.min_by_key(|run| (run.start, Reverse(run.last)))
    }

    /// Gives the runs the rows that they have not seen, and outputs each match that is certain by the watermark.
    pub fn search(
        &mut self,
        watermark: Watermark,
        nfa: &PatternNfa,
        knowledge: &Arc<Knowledge>,
        context: &mut SearchContext<'_>,
    ) -> Result<(), Overrun> {
        let allowed = context.limits.subscription_budget;
        loop {
            let frontier = self.frontier(nfa, knowledge);
            let mut left = allowed;
            if let Some(run) = self.certain_match(watermark, nfa) {
                context.matches.extend(budget::run(&mut left, || frontier.build_match(run, context.policy))?);
                let last = run.last;
                self.mark_spent(last + 1, nfa, context.input_states);
                self.runs.retain(|other| other.start > last);
                self.waiting.retain(|other| other.start > last);
                // No run was started while the match could grow, so the rows after it are searched again.
                if self.complete.is_some() {
                    self.restart();
                }
            } else if self.next < self.rows.end() {
                let step = || frontier.step(&self.runs, &self.waiting, self.complete.is_none());
                let Step { runs, waiting, complete } = budget::run(&mut left, step)?;
                self.rows.held[self.next - self.rows.first].steps = allowed - left;
                self.runs = runs;
                self.waiting = waiting;
                self.complete = complete.or(self.complete.take());
                self.next += 1;
            } else {
                break;
            }
        }
        let starts = self.runs.first().into_iter().chain(&self.waiting).map(|run| run.start);
        let first_needed = starts.min().unwrap_or(self.next);
        // A row stays unspent for as long as a late row could still form a match with it.
        let needed = match nfa.within {
            Some(within) => {
                let is_old = |held: &&HeldRow| held.row.time.as_millisecond() + within < self.latest();
                let unspent = self.rows.held.iter().skip(self.spent - self.rows.first);
                first_needed.min(self.spent + unspent.take_while(is_old).count())
            }
            None => first_needed,
        };
        self.mark_spent(needed, nfa, context.input_states);
        Ok(())
    }

    /// Marks the rows before `end` as spent, and drops those that PREV cannot reach. One spent row always stays, to
    /// tell which new rows are too late.
    fn mark_spent(&mut self, end: usize, nfa: &PatternNfa, input_states: &mut InputStates) {
        input_states
            .extend((self.spent..end).filter_map(|row| Some((self.rows.get(row)?.position, InputState::LookbackOnly))));
        self.spent = self.spent.max(end);
        while self.rows.first + nfa.lookback.max(1) < self.spent
            && let Some(HeldRow { row, .. }) = self.rows.held.pop_front()
        {
            input_states.insert(row.position, InputState::Dropped);
            self.rows.first += 1;
            self.row_bytes -= row.size();
        }
    }
}
