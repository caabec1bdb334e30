//! One step of the NFA simulation: how the next row extends the partial matches (*runs*), and how a complete run
//! becomes a match.
//!
//! A step builds new runs and leaves the old ones unchanged, so an overrun of the budget leaves nothing half changed.

use std::borrow::Cow;

use hashbrown::HashTable;
use serde_json::Value;
use smallvec::SmallVec;

use super::registers::Register;
use super::row::{BYTES_PER_VALUE, Rows};
use super::{PatternMatch, PatternNfa};
use crate::engine::access::Policy;
use crate::engine::budget;
use crate::engine::filter::{Absence, Availability, EvalContext, Filter, Over, Reference};
use crate::engine::reasoning::Knowledge;
use crate::engine::scalar::Scalar;
use crate::model::collections::hash;
use crate::model::{Label, Lineage, Timestamp};

/// Roughly how much memory a run takes, apart from its registers and its path.
const BYTES_PER_RUN: usize = 160;

/// A partial match: consecutive rows that have led the NFA to a state.
#[derive(Clone, Default)]
pub struct Run {
    /// The number of its first row.
    pub start: usize,
    /// The number of its last row.
    pub last: usize,
    state: usize,
    /// The variable that each of its rows matched, run-length encoded.
    path: SmallVec<[(u8, u32); 4]>,
    /// One register for each reference in DEFINE. Those for MEASURES are computed from `path`, once the run is
    /// complete.
    registers: SmallVec<[Register; 2]>,
}

impl Run {
    pub fn size(&self) -> usize {
        BYTES_PER_RUN + BYTES_PER_VALUE * self.registers.len() + 8 * self.path.len()
    }

    pub fn may_grow(&self, automaton: &PatternNfa) -> bool {
        automaton.states[self.state].may_grow
    }

    /// The latest time that a row of this run may have under `within`, in milliseconds since the epoch.
    pub fn deadline(&self, rows: &Rows, automaton: &PatternNfa) -> i64 {
        rows.time(self.start).zip(automaton.within).map_or(i64::MAX, |(start, within)| start + within)
    }
}

/// The runs that exist after a row.
#[derive(Default)]
pub struct Step {
    pub runs: Vec<Run>,
    /// The runs that are complete, except that they wait for an absence.
    pub waiting: Vec<Run>,
    /// The most preferred run that the row completes. `runs` then holds none that is less preferred.
    pub complete: Option<Run>,
}

/// A read-only view of a partition, positioned at the next row to search.
pub struct Frontier<'a> {
    pub automaton: &'a PatternNfa,
    pub knowledge: &'a Knowledge,
    pub rows: &'a Rows,
    /// The number of the first row that the runs have not seen.
    pub next: usize,
}

/// Updates each register for a row that has matched `variable`.
fn take(registers: &mut [Register], references: &[Reference], variable: u8, row: usize, rows: &Rows) {
    for (register, reference) in registers.iter_mut().zip(references) {
        register.take(reference, variable, row, rows);
    }
}

impl Frontier<'_> {
    /// The values of an expression's slots, for a run whose last row is `row`.
    fn slots<T>(
        &self,
        over: &Over<T>,
        references: &[Reference],
        registers: &[Register],
        row: usize,
    ) -> Vec<Option<Cow<'_, Scalar>>> {
        let variables = &self.automaton.definition.variables;
        over.slots.iter().map(|slot| registers[*slot].value(&references[*slot], row, self.rows, variables)).collect()
    }

    fn situation<'a>(&'a self, slots: &'a [Option<Cow<'a, Scalar>>], row: usize) -> EvalContext<'a> {
        EvalContext {
            slots,
            ..EvalContext::new(self.knowledge, Availability::Absent, self.rows.get(row).map(|row| row.received))
        }
    }

    /// The run extended by the next row as `variable`, if the row satisfies that variable's condition.
    fn extended(&self, run: &Run, variable: u8) -> Option<Run> {
        let recognition = &self.automaton.definition;
        let mut registers = run.registers.clone();
        budget::charge(2 + registers.len() as u64 + run.path.len() as u64 / 16);
        take(&mut registers, &recognition.defining, variable, self.next, self.rows);
        let holds = |over: &Over<Filter>| {
            let slots = self.slots(over, &recognition.defining, &registers, self.next);
            let is_string = |slot: &usize| self.rows.is_string(recognition.defining[*slot].column);
            let string_slots: &SmallVec<[bool; 8]> = &over.slots.iter().map(is_string).collect();
            over.expression.allows(&EvalContext { string_slots, ..self.situation(&slots, self.next) })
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

    /// Whether a run still waits for its absence after the next row. With `$`, any row cancels the run.
    fn goes_on_waiting(&self, run: &Run) -> bool {
        matches!(self.automaton.definition.absence, Some(Absence::Of(variable)) if self.extended(run, variable).is_none())
    }

    /// Advances all the runs by the next row. If `may_start` is set, the row may also start a new run.
    pub fn step(&self, runs: &[Run], waiting: &[Run], may_start: bool) -> Step {
        let automaton = self.automaton;
        let recognition = &self.automaton.definition;
        let time = self.rows.time(self.next).unwrap_or_default();
        let mut waiting: Vec<_> = waiting.iter().filter(|run| self.goes_on_waiting(run)).cloned().collect();
        let fresh = Run {
            start: self.next,
            registers: recognition.defining.iter().map(|_| Register::default()).collect(),
            ..Run::default()
        };
        let alive = runs.iter().filter(|run| time <= run.deadline(self.rows, automaton));
        let moves = alive
            .map(|run| (run, &automaton.states[run.state].next))
            .chain(may_start.then_some((&fresh, &automaton.first)));
        // Without `within`, a run with an earlier start can do all that a later one can, so the start does not tell
        // runs apart.
        let start = |run: &Run| automaton.within.map(|_| run.start);
        let mut runs = Vec::<Run>::new();
        let mut seen = HashTable::<(u64, usize)>::new();
        for (run, states) in moves {
            for &state in states {
                let Some(run) = self.extended(run, automaton.states[state].variable) else { continue };
                let run = Run { state, ..run };
                let digest = hash((state, start(&run), &run.registers));
                let is_alike =
                    |other: &Run| (other.state, start(other), &other.registers) == (state, start(&run), &run.registers);
                if seen.find(digest, |(_, index)| is_alike(&runs[*index])).is_some() {
                    continue;
                }
                match (automaton.states[state].is_final, recognition.absence) {
                    (true, None) => {
                        runs.extend(run.may_grow(automaton).then(|| run.clone()));
                        return Step { runs, waiting, complete: Some(run) };
                    }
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
        Step { runs, waiting, complete: None }
    }

    /// Computes the measures, the label and the lineage of a complete run.
    pub fn conclude(&self, run: &Run, policy: &Policy) -> Option<PatternMatch> {
        let automaton = self.automaton;
        let recognition = &self.automaton.definition;
        let last = self.rows.get(run.last)?;
        let mut registers = vec![Register::default(); recognition.measured.len()];
        let variables = run.path.iter().flat_map(|(variable, count)| std::iter::repeat_n(*variable, *count as usize));
        for (row, variable) in (run.start..).zip(variables) {
            take(&mut registers, &recognition.measured, variable, row, self.rows);
        }
        let measures = recognition.measures.iter().map(|(name, over)| {
            let slots = self.slots(over, &recognition.measured, &registers, run.last);
            let values = over.expression.values(&self.situation(&slots, run.last));
            (name.as_str(), values.first().map_or(Value::Null, Scalar::to_json))
        });
        // A match also reveals something of the rows that PREV read, and of those that did not cancel its wait. So
        // their labels and lineage count too.
        let read = || (run.start.saturating_sub(automaton.lookback)..self.next).filter_map(|row| self.rows.get(row));
        let lineage = Lineage::joined(read().map(|row| &*row.lineage));
        let waited =
            recognition.absence.and_then(|_| Timestamp::from_millisecond(run.deadline(self.rows, automaton)).ok());
        Some(PatternMatch {
            consumer: last.consumer,
            measures: measures.collect(),
            last: last.id.clone(),
            time: waited.unwrap_or(last.time),
            expires: last.expires.filter(|_| waited.is_none()),
            priority: (run.start..=run.last).filter_map(|row| Some(self.rows.get(row)?.priority)).max()?,
            label: read().fold(Label::default(), |so_far, row| policy.join(&so_far, &row.label)),
            lineage,
        })
    }
}
