//! One step of the NFA simulation: how the next row extends the partial matches (*runs*), and how a complete run
//! becomes a match.
//!
//! A step builds new runs and leaves the old ones unchanged, so an overrun of the budget leaves nothing half changed.

use std::borrow::Cow;
use std::sync::Arc;

use hashbrown::HashTable;
use serde_json::Value;
use smallvec::SmallVec;

use super::PatternMatch;
use super::nfa::PatternNfa;
use super::registers::Register;
use super::row::{BYTES_PER_VALUE, Rows};
use crate::engine::access::Policy;
use crate::engine::budget;
use crate::engine::filter::{Absence, Availability, EvalContext, Filter, RowExpression, RowReference};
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
    path: SmallVec<[PathSegment; 4]>,
    /// One register for each reference in DEFINE. Those for MEASURES are computed from `path`, once the run is
    /// complete.
    registers: SmallVec<[Register; 2]>,
}

/// Consecutive rows that matched the same variable.
#[derive(Clone, Copy)]
struct PathSegment {
    variable: u8,
    rows: u32,
}

/// An entry in the hash table by which a step finds runs that are alike.
struct SeenRun {
    digest: u64,
    index: usize,
}

impl Run {
    pub fn size(&self) -> usize {
        BYTES_PER_RUN + BYTES_PER_VALUE * self.registers.len() + 8 * self.path.len()
    }

    pub fn may_grow(&self, nfa: &PatternNfa) -> bool {
        nfa.states[self.state].may_grow
    }

    /// The latest time that a row of this run may have under `within`, in milliseconds since the epoch.
    pub fn deadline(&self, rows: &Rows, nfa: &PatternNfa) -> i64 {
        rows.time(self.start).zip(nfa.within).map_or(i64::MAX, |(start, within)| start + within)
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
    pub nfa: &'a PatternNfa,
    pub knowledge: &'a Arc<Knowledge>,
    pub rows: &'a Rows,
    /// The number of the first row that the runs have not seen.
    pub next: usize,
}

/// Updates each register for a row that has matched `variable`.
fn update_registers(registers: &mut [Register], references: &[RowReference], variable: u8, row: usize, rows: &Rows) {
    for (register, reference) in registers.iter_mut().zip(references) {
        register.update(reference, variable, row, rows);
    }
}

impl Frontier<'_> {
    /// The values of an expression's slots, for a run whose last row is `row`.
    fn slots<T>(
        &self,
        compiled: &RowExpression<T>,
        references: &[RowReference],
        registers: &[Register],
        row: usize,
    ) -> Vec<Option<Cow<'_, Scalar>>> {
        let variables = &self.nfa.definition.variables;
        compiled
            .slots
            .iter()
            .map(|slot| registers[*slot].value(&references[*slot], row, self.rows, variables))
            .collect()
    }

    fn context<'a>(&'a self, slots: &'a [Option<Cow<'a, Scalar>>], row: usize) -> EvalContext<'a> {
        EvalContext {
            slots,
            ..EvalContext::new(self.knowledge, Availability::Absent, self.rows.get(row).map(|row| row.received))
        }
    }

    /// The run extended by the next row as `variable`, if the row satisfies that variable's condition.
    fn extended(&self, run: &Run, variable: u8) -> Option<Run> {
        let definition = &self.nfa.definition;
        let mut registers = run.registers.clone();
        budget::charge(2 + registers.len() as u64 + run.path.len() as u64 / 16);
        update_registers(&mut registers, &definition.define_references, variable, self.next, self.rows);
        let holds = |compiled: &RowExpression<Filter>| {
            let slots = self.slots(compiled, &definition.define_references, &registers, self.next);
            let is_string = |slot: &usize| self.rows.is_string(definition.define_references[*slot].column);
            let string_slots: &SmallVec<[bool; 8]> = &compiled.slots.iter().map(is_string).collect();
            compiled.expression.allows(&EvalContext { string_slots, ..self.context(&slots, self.next) })
        };
        definition.conditions[usize::from(variable)].as_ref().is_none_or(holds).then(|| {
            let mut path = run.path.clone();
            match path.last_mut() {
                Some(last) if last.variable == variable => last.rows += 1,
                _ => path.push(PathSegment { variable, rows: 1 }),
            }
            Run { last: self.next, path, registers, ..*run }
        })
    }

    /// Whether a run still waits for its absence after the next row. With `$`, any row cancels the run.
    fn keeps_waiting(&self, run: &Run) -> bool {
        matches!(self.nfa.definition.absence, Some(Absence::Of(variable)) if self.extended(run, variable).is_none())
    }

    /// Advances all the runs by the next row. If `may_start` is set, the row may also start a new run.
    pub fn step(&self, runs: &[Run], waiting: &[Run], may_start: bool) -> Step {
        let nfa = self.nfa;
        let definition = &self.nfa.definition;
        let time = self.rows.time(self.next).unwrap_or_default();
        let mut waiting: Vec<_> = waiting.iter().filter(|run| self.keeps_waiting(run)).cloned().collect();
        let fresh = Run {
            start: self.next,
            registers: definition.define_references.iter().map(|_| Register::default()).collect(),
            ..Run::default()
        };
        let alive = runs.iter().filter(|run| time <= run.deadline(self.rows, nfa));
        let moves =
            alive.map(|run| (run, &nfa.states[run.state].next)).chain(may_start.then_some((&fresh, &nfa.first)));
        // Without `within`, a run with an earlier start can do all that a later one can, so the start does not tell
        // runs apart.
        let start = |run: &Run| nfa.within.map(|_| run.start);
        let mut runs = Vec::<Run>::new();
        let mut seen = HashTable::<SeenRun>::new();
        for (run, states) in moves {
            for &state in states {
                let Some(run) = self.extended(run, nfa.states[state].variable) else { continue };
                let run = Run { state, ..run };
                let digest = hash((state, start(&run), &run.registers));
                let is_alike =
                    |other: &Run| (other.state, start(other), &other.registers) == (state, start(&run), &run.registers);
                if seen.find(digest, |other| is_alike(&runs[other.index])).is_some() {
                    continue;
                }
                match (nfa.states[state].is_final, definition.absence) {
                    (true, None) => {
                        runs.extend(run.may_grow(nfa).then(|| run.clone()));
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
                seen.insert_unique(digest, SeenRun { digest, index: runs.len() }, |other| other.digest);
                runs.push(run);
            }
        }
        Step { runs, waiting, complete: None }
    }

    /// Computes the measures, the label and the lineage of a complete run.
    pub fn build_match(&self, run: &Run, policy: &Policy) -> Option<PatternMatch> {
        let nfa = self.nfa;
        let definition = &self.nfa.definition;
        let last = self.rows.get(run.last)?;
        let mut registers = vec![Register::default(); definition.measure_references.len()];
        let variables =
            run.path.iter().flat_map(|segment| std::iter::repeat_n(segment.variable, segment.rows as usize));
        for (row, variable) in (run.start..).zip(variables) {
            update_registers(&mut registers, &definition.measure_references, variable, row, self.rows);
        }
        let measures = definition.measures.iter().map(|(name, compiled)| {
            let slots = self.slots(compiled, &definition.measure_references, &registers, run.last);
            let values = compiled.expression.values(&self.context(&slots, run.last));
            (name.as_str(), values.first().map_or(Value::Null, Scalar::to_json))
        });
        // A match also reveals something of the rows that PREV read, and of those that did not cancel its wait. So
        // their labels and lineage count too.
        let read = || (run.start.saturating_sub(nfa.lookback)..self.next).filter_map(|row| self.rows.get(row));
        let lineage = Lineage::joined(read().map(|row| &*row.lineage));
        let waited = definition.absence.and_then(|_| Timestamp::from_millisecond(run.deadline(self.rows, nfa)).ok());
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
