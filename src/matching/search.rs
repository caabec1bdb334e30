//! Finds the solutions of one shape that an event makes count, for all its queries at once.
//!
//! A new solution has a first pattern that matches one of the event's triples, so each is found
//! once by letting that pattern read only the event's layer, and those before it only the knowledge.
//! A solution that lies wholly in the knowledge counts if it holds a subject of the event, and is
//! found once from the first variable that does.
//!
//! The order of the join is chosen as it goes: next comes whichever has the fewest matches, of the
//! open patterns and the table of constants.

use smallvec::{SmallVec, smallvec};

use super::bag::Bag;
use super::ranges::Interval;
use super::shape::Tuple;
use super::table::{Cell, Member, Table};
use crate::budget;
use crate::graph::{Hashed, Pattern, Scope, Slot, TermId, View, bind, resolve, unbind};
use crate::reasoning::Entailed;
use crate::scalar::Scalar;
use crate::sparql::magnitude;

/// Gives `found` each member with each of its solutions, but for its residue, until it returns false.
pub fn search<'a>(table: &'a Table, event: &'a Entailed, found: impl FnMut(&'a Member, &[Option<TermId>]) -> bool) {
    let (shape, view) = (&*table.shape, event.view());
    let ground = |slot: &Slot<Hashed>| match slot {
        Slot::Term(term) => view.find(term).map(Slot::Term),
        Slot::Variable(variable) => Some(Slot::Variable(*variable)),
    };
    let patterns = shape.patterns.iter().map(|[s, p, o]| Some([ground(s)?, ground(p)?, ground(o)?]));
    let Some(patterns) = patterns.collect() else { return };
    let bindings = smallvec![None; shape.variables];
    Search { table, event, view, patterns, bindings, start: Start::Pattern(0), found, stopped: false }.run();
}

#[derive(Clone, Copy)]
enum Start {
    Pattern(usize),
    Witness(usize),
}

struct Search<'a, F> {
    table: &'a Table,
    event: &'a Entailed,
    view: View<'a>,
    patterns: SmallVec<[Pattern; 8]>,
    bindings: SmallVec<[Option<TermId>; 16]>,
    start: Start,
    found: F,
    stopped: bool,
}

/// What the table has for the columns that are bound so far.
enum Rows<'a> {
    None,
    Cell(&'a Cell),
    Among(&'a Bag<u64, Tuple>),
    Any,
}

impl<'a, F: FnMut(&'a Member, &[Option<TermId>]) -> bool> Search<'a, F> {
    fn run(&mut self) {
        let (shape, all) = (&*self.table.shape, u64::MAX >> (64 - self.patterns.len()));
        for index in shape.starts.clone() {
            if self.view.count(resolve(&self.patterns[index], &self.bindings), Scope::Top) > 0 {
                self.start = Start::Pattern(index);
                self.step(all, None);
            }
        }
        let view = self.view;
        for subject in self.event.subjects().iter().filter(|subject| view.is_in_base(**subject)) {
            for (rank, variable) in shape.witnesses.iter().enumerate() {
                self.start = Start::Witness(rank);
                self.bindings[usize::from(*variable)] = Some(*subject);
                self.step(all, None);
                self.bindings[usize::from(*variable)] = None;
            }
        }
    }

    fn scope(&self, pattern: usize) -> Scope {
        match self.start {
            _ if !self.table.shape.starts.contains(&pattern) => Scope::Both,
            Start::Pattern(start) if pattern == start => Scope::Top,
            Start::Pattern(start) if pattern > start => Scope::Both,
            _ => Scope::Base,
        }
    }

    /// `open` has a bit for each pattern that is still to match; `cell` is known once all columns are bound.
    fn step(&mut self, open: u64, cell: Option<&'a Cell>) {
        if self.stopped {
            return;
        }
        budget::charge(1);
        let (cell, tuples) = match cell.map_or_else(|| self.rows(), Rows::Cell) {
            Rows::None => return,
            Rows::Cell(cell) if open == 0 => return self.finish(cell),
            Rows::Cell(cell) => (Some(cell), None),
            Rows::Among(tuples) => (None, Some(tuples)),
            Rows::Any => (None, None),
        };
        let query_of = |index: usize| resolve(&self.patterns[index], &self.bindings);
        let counts = (0..self.patterns.len()).filter(|index| open & (1 << index) != 0);
        let Some((count, next)) =
            counts.map(|index| (self.view.count(query_of(index), self.scope(index)), index)).min()
        else {
            return;
        };
        let (table, leads_to_terms) = (self.table, !self.table.shape.is_loose);
        match (cell, tuples) {
            (None, Some(tuples)) if leads_to_terms && tuples.len() < count => {
                tuples.iter().for_each(|(_, tuple)| self.assume(tuple, open))
            }
            (None, None) if leads_to_terms && table.cells.len() < count => {
                table.cells.keys().for_each(|tuple| self.assume(tuple, open))
            }
            _ => {
                let (pattern, query) = (self.patterns[next], query_of(next));
                for triple in self.view.matching(query, self.scope(next)) {
                    if bind(&pattern, triple, &mut self.bindings) {
                        self.step(open & !(1 << next), cell);
                    } else {
                        budget::charge(1);
                    }
                    unbind(&pattern, query, &mut self.bindings);
                    if self.stopped {
                        return;
                    }
                }
            }
        }
    }

    fn rows(&self) -> Rows<'a> {
        let table = self.table;
        let values = table.shape.columns.iter().map(|variable| self.bindings[usize::from(*variable)]);
        if values.clone().all(|value| value.is_some()) {
            let tuple: Option<SmallVec<[Hashed; 4]>> = values.flatten().map(|id| self.column_value(id)).collect();
            return tuple.and_then(|tuple| table.cells.get(&tuple[..])).map_or(Rows::None, Rows::Cell);
        }
        let mut fewest: Option<&Bag<u64, Tuple>> = None;
        for (column, id) in values.enumerate().filter_map(|(column, value)| Some((column, value?))) {
            let Some(tuples) = self.column_value(id).and_then(|value| table.with(column, &value)) else {
                return Rows::None;
            };
            if fewest.is_none_or(|fewest| tuples.len() < fewest.len()) {
                fewest = Some(tuples);
            }
        }
        fewest.map_or(Rows::Any, Rows::Among)
    }

    fn scalar(&self, id: TermId) -> Option<Scalar> {
        Scalar::of_term(self.view.value_of(id)?)
    }

    fn column_value(&self, id: TermId) -> Option<Hashed> {
        if self.table.shape.is_loose {
            Some(Hashed::new(self.scalar(id)?.key()))
        } else {
            Some(self.view.hashed(id).clone())
        }
    }

    fn magnitude(&self, id: TermId) -> Option<(f64, f64)> {
        if self.table.shape.is_loose {
            Some((self.scalar(id)?.magnitude()?, 0.0))
        } else {
            magnitude(self.view.term(id))
        }
    }

    /// Goes on with the columns bound to one of the table's tuples.
    fn assume(&mut self, tuple: &Tuple, open: u64) {
        budget::charge(1);
        let before = self.bindings.clone();
        let fits = self.table.shape.columns.iter().zip(tuple.iter()).all(|(variable, value)| {
            self.view.find(value).is_some_and(|id| *self.bindings[usize::from(*variable)].get_or_insert(id) == id)
        });
        if fits {
            self.step(open, None);
        }
        self.bindings = before;
    }

    fn finish(&mut self, cell: &'a Cell) {
        let shape = &self.table.shape;
        let value = |variable: &u16| self.bindings[usize::from(*variable)];
        if let Start::Witness(rank) = self.start
            && shape.witnesses[..rank].iter().filter_map(value).any(|id| self.event.is_subject(id))
        {
            return;
        }
        let point = match shape.ranged.as_ref().and_then(value).map(|id| self.magnitude(id)) {
            None => Interval::ALL,
            Some(Some(magnitude)) => Interval::around(magnitude),
            Some(None) => return,
        };
        cell.members.find(point, |member| self.stopped = self.stopped || !(self.found)(member, &self.bindings));
    }
}
