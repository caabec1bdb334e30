//! Finds the solutions of one shape that an event makes count, for all its queries at once.
//!
//! A new solution has a first pattern that matches one of the event's triples, so each is found
//! once by letting that pattern read only the event's layer, and those before it only the knowledge.
//! A solution that lies wholly in the knowledge counts if it holds a subject of the event, and is
//! found once from the first variable that does.
//!
//! The order of the join is chosen as it goes: next comes whichever has the fewest matches, of the
//! open patterns and the table of constants.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::IndexEntry;
use super::ranges::Interval;
use super::table::{Cell, Member, Rows, Table, hash_of_row};
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Pattern, Scope, Slot, TermId, View, bind, resolve, unbind};
use crate::engine::reasoning::Entailed;
use crate::engine::scalar::Scalar;
use crate::engine::sparql::magnitude;

/// Gives `found` each member with each of its solutions, but for its residue, until it returns false.
pub fn search<'a>(
    table: &'a Table,
    event: &Entailed,
    scopes: &[super::EventScope],
    found: impl FnMut(&'a Member, &[Option<TermId>]) -> bool,
) {
    let shape = &*table.shape;
    let view = event.view();
    let ground = |slot: &Slot<HashedTerm>| match slot {
        Slot::Term(term) => view.find(term).map(Slot::Term),
        Slot::Variable(variable) => Some(Slot::Variable(*variable)),
    };
    let patterns = shape.patterns.iter().map(|[s, p, o]| Some([ground(s)?, ground(p)?, ground(o)?]));
    let Some(patterns) = patterns.collect() else { return };
    let bindings = smallvec![None; shape.variables];
    Search { table, event, scopes, view, patterns, bindings, start: Start::Pattern(0), found, stopped: false }.run();
}

/// As [`search`], in a table that holds just one filing of an [unscoped](IndexEntry::unscoped) watcher.
pub fn search_alone(
    watcher: &IndexEntry,
    filing: u16,
    event: &Entailed,
    found: impl FnMut(&Member, &[Option<TermId>]) -> bool,
) {
    let mut table = Table::new(Arc::clone(&watcher.query.filings[usize::from(filing)].shape));
    table.insert(watcher, filing);
    search(&table, event, &[super::EventScope::ALL], found);
}

/// What makes the solutions count that are being sought.
#[derive(Clone, Copy)]
enum Start {
    /// This is the first pattern to match a triple of the event.
    Pattern(usize),
    /// This is the first of the shape's witnesses to be a subject of the event.
    Witness(usize),
}

struct Search<'a, 'e, F> {
    table: &'a Table,
    event: &'e Entailed,
    scopes: &'e [super::EventScope],
    view: View<'e>,
    patterns: SmallVec<[Pattern; 8]>,
    bindings: SmallVec<[Option<TermId>; 16]>,
    start: Start,
    found: F,
    stopped: bool,
}

impl<'a, F: FnMut(&'a Member, &[Option<TermId>]) -> bool> Search<'a, '_, F> {
    fn run(&mut self) {
        let shape = &*self.table.shape;
        let all = u64::MAX >> (64 - self.patterns.len());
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
        let is_bound = |variable: &u16| self.bindings[usize::from(*variable)].is_some();
        let (cell, rows) = match cell {
            None if self.table.shape.columns.iter().all(is_bound) => {
                self.cell().map_or((None, Rows::None), |cell| (Some(cell), Rows::Any))
            }
            None => (None, self.rows()),
            cell => (cell, Rows::Any),
        };
        match (cell, rows) {
            (_, Rows::None) => return,
            (Some(cell), _) if open == 0 => return self.finish(cell),
            _ => {}
        }
        let query_of = |index: usize| resolve(&self.patterns[index], &self.bindings);
        let counts = (0..self.patterns.len()).filter(|index| open & (1 << index) != 0);
        let Some((count, next)) =
            counts.map(|index| (self.view.count(query_of(index), self.scope(index)), index)).min()
        else {
            return;
        };
        let table = self.table;
        let leads_to_terms = !self.table.shape.is_loose;
        match (cell, rows) {
            _ if count == 0 => {}
            (None, Rows::Among(hashes)) if hashes.len() < count => {
                let cells = hashes.iter().filter_map(|(hash, ())| table.cells.find(hash, |_| true));
                cells.for_each(|cell| self.assume(cell, open));
            }
            (None, Rows::Any) if leads_to_terms && table.cells.len() < count => {
                table.cells.iter().for_each(|(_, cell)| self.assume(cell, open))
            }
            _ => {
                let pattern = self.patterns[next];
                let query = query_of(next);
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

    /// Once all columns are bound.
    fn cell(&self) -> Option<&'a Cell> {
        let ids = self.table.shape.columns.iter().filter_map(|variable| self.bindings[usize::from(*variable)]);
        let digests: SmallVec<[u64; 8]> = ids.clone().map(|id| self.digest(id)).collect::<Option<_>>()?;
        let is_it = |cell: &Cell| {
            self.table.shape.is_loose || cell.terms().iter().eq(ids.clone().map(|id| self.view.hashed(id)))
        };
        self.table.cells.find(hash_of_row(digests.into_iter()), is_it)
    }

    /// By the column that has the fewest.
    fn rows(&self) -> Rows<'a> {
        let table = self.table;
        let mut fewest = Rows::Any;
        for (column, variable) in table.shape.columns.iter().enumerate() {
            let Some(id) = self.bindings[usize::from(*variable)] else { continue };
            fewest = match (self.digest(id).map_or(Rows::None, |digest| table.with(column, digest)), fewest) {
                (Rows::None, _) => return Rows::None,
                (Rows::Among(these), Rows::Among(others)) if others.len() <= these.len() => fewest,
                (rows, _) => rows,
            };
        }
        fewest
    }

    fn scalar(&self, id: TermId) -> Option<Scalar> {
        Scalar::of_term(self.view.value_of(id)?)
    }

    fn digest(&self, id: TermId) -> Option<u64> {
        Some(if self.table.shape.is_loose { self.scalar(id)?.equality_hash() } else { self.view.hashed(id).digest() })
    }

    fn magnitude(&self, id: TermId) -> Option<Interval> {
        if !self.table.shape.is_loose {
            return magnitude(self.view.term(id)).map(Interval::around);
        }
        let value = self.scalar(id)?;
        let [low, high] = value.magnitude().map(|it| [it; 2]).or_else(|| Some(value.to_uncertain()?.support()))?;
        Some(Interval { low, high })
    }

    /// Goes on with the columns bound to one cell's constants.
    fn assume(&mut self, cell: &'a Cell, open: u64) {
        budget::charge(1);
        let before = self.bindings.clone();
        let fits = self.table.shape.columns.iter().zip(cell.terms()).all(|(variable, value)| {
            self.view.find(value).is_some_and(|id| *self.bindings[usize::from(*variable)].get_or_insert(id) == id)
        });
        if fits {
            self.step(open, Some(cell));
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
            Some(Some(magnitude)) => magnitude,
            Some(None) => return,
        };
        cell.find(self.scopes, point, |member| self.stopped = self.stopped || !(self.found)(member, &self.bindings));
    }
}
