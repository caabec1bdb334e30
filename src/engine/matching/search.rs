//! The join that finds, for all the queries of one shape at once, the solutions that an event makes count.
//!
//! A solution counts for one of two reasons, and each solution is found exactly once:
//!
//! - It uses a triple of the event. This is semi-naive evaluation: for each pattern in turn, that pattern reads only
//!   the event's layer, the patterns before it read only the knowledge, and those after it read both.
//! - It lies wholly in the knowledge, but one of the shape's witness variables is a subject of the event. For each
//!   witness in turn, the search starts with it bound to such a subject, and drops the solutions in which an earlier
//!   witness is one too.
//!
//! The join is a depth-first search that chooses its order as it goes. The next step is whichever has the fewest
//! matches under the current bindings: an unmatched pattern, or the table of constants. So an event with one `:make`
//! looks up that one value, and a table with one row does not scan a large graph.
//!
//! A search only reads the table and the event. It charges the step budget, so call it inside [`budget::run`].

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::entry::IndexEntry;
use super::field_search::search_fields;
use super::intervals::Interval;
use super::scope::EventScope;
use super::shape::{GraphShape, Shape};
use super::table::{Bucket, PossibleBuckets, Posting, ShapeTable, hash_of_row};
use crate::engine::budget;
use crate::engine::graph::vocabulary::{fixed_term, rdf};
use crate::engine::graph::{HashedTerm, Pattern, Scope, Slot, TermId, View, bind, resolve, unbind};
use crate::engine::reasoning::Entailed;
use crate::engine::schema::TypedRecord;
use crate::engine::sparql::Magnitude;

/// Calls `found` with each posting in `scopes` and each of its solutions, until `found` returns false. The residual
/// conditions are left for the caller to test. The solutions of a filter bind nothing.
pub fn search<'a>(
    table: &'a ShapeTable,
    event: &Entailed,
    scopes: &[EventScope],
    mut found: impl FnMut(&'a Posting, &[Option<TermId>]) -> bool,
) {
    let shape = match &*table.shape {
        Shape::Graph(shape) => shape,
        Shape::Fields(shape) => return search_fields(table, shape, event, scopes, |posting| found(posting, &[])),
    };
    let view = event.view();
    let ground = |slot: &Slot<HashedTerm>| match slot {
        Slot::Term(term) => view.find(term).map(Slot::Term),
        Slot::Variable(variable) => Some(Slot::Variable(*variable)),
    };
    let mut patterns = SmallVec::new();
    for [s, p, o] in &shape.patterns {
        let (Some(s), Some(p), Some(o)) = (ground(s), ground(p), ground(o)) else { return };
        patterns.push([s, p, o]);
    }
    let bindings = smallvec![None; shape.variables];
    let start = Start::Pattern(0);
    Search { table, shape, event, scopes, view, patterns, bindings, start, found, stopped: false }.run();
}

/// Whether a triple of the record could match one of the patterns from which a search starts. If not, the table is
/// passed over, and the record needs no graph for it. `predicates` has the digests of the record's predicates.
pub fn may_start_in_record(table: &ShapeTable, record: &TypedRecord, predicates: &[u64]) -> bool {
    let Shape::Graph(shape) = &*table.shape else { return true };
    let column_of = |slot: &Slot<HashedTerm>| shape.columns.iter().position(|column| slot.variable() == Some(*column));
    shape.patterns[shape.starts.clone()].iter().any(|[_, predicate, object]| match (predicate, column_of(object)) {
        (Slot::Term(predicate), Some(column)) if predicate == fixed_term(rdf::TYPE) => {
            record.classes().any(|class| table.has_value(column, class.digest()))
        }
        (Slot::Term(predicate), _) => predicates.contains(&predicate.digest()),
        (Slot::Variable(_), _) => true,
    })
}

/// Like [`search`], in a temporary table that holds just one instance of an [unscoped](IndexEntry::unscoped) entry.
pub fn search_alone(
    entry: &IndexEntry,
    instance: u16,
    event: &Entailed,
    found: impl FnMut(&Posting, &[Option<TermId>]) -> bool,
) {
    let mut table = ShapeTable::new(Arc::clone(&entry.query.instances[usize::from(instance)].shape));
    table.insert(entry, instance);
    search(&table, event, &[EventScope::ALL], found);
}

/// The reason why the solutions that are being searched for count.
#[derive(Clone, Copy)]
enum Start {
    /// The pattern with this index is the first to match a triple of the event.
    Pattern(usize),
    /// The witness with this index is the first to be a subject of the event.
    Witness(usize),
}

/// The rows of the table that fit the bindings so far.
#[derive(Clone, Copy)]
enum Rows<'a> {
    /// Some columns are not bound yet.
    Possible(PossibleBuckets<'a>),
    Found(&'a Bucket),
}

struct Search<'a, 'e, F> {
    table: &'a ShapeTable,
    shape: &'a GraphShape,
    event: &'e Entailed,
    scopes: &'e [EventScope],
    view: View<'e>,
    patterns: SmallVec<[Pattern; 8]>,
    bindings: SmallVec<[Option<TermId>; 16]>,
    start: Start,
    found: F,
    stopped: bool,
}

impl<'a, F: FnMut(&'a Posting, &[Option<TermId>]) -> bool> Search<'a, '_, F> {
    fn run(&mut self) {
        let shape = self.shape;
        let view = self.view;
        let all = u64::MAX >> (64 - self.patterns.len());
        let has_known_subject = view.top_subjects().any(|subject| view.is_in_base(subject));
        for index in shape.starts.clone() {
            // The earlier patterns must match the knowledge, which says nothing of a subject that is new.
            let subject = self.patterns[index][0];
            if !has_known_subject && self.patterns[shape.starts.start..index].iter().any(|other| other[0] == subject) {
                continue;
            }
            if view.count(resolve(&self.patterns[index], &self.bindings), Scope::Top) > 0 {
                self.start = Start::Pattern(index);
                self.extend(all, Rows::Possible(PossibleBuckets::Any), &[]);
            }
        }
        let event = self.event;
        for subject in event.subjects().filter(|subject| view.is_in_base(*subject)) {
            for (rank, variable) in shape.witnesses.iter().enumerate() {
                self.start = Start::Witness(rank);
                self.bindings[usize::from(*variable)] = Some(subject);
                self.extend(all, Rows::Possible(PossibleBuckets::Any), &[Some(*variable)]);
                self.bindings[usize::from(*variable)] = None;
            }
        }
    }

    /// The layers of the graph that a pattern reads, given the current start.
    fn layers(&self, pattern: usize) -> Scope {
        match self.start {
            _ if !self.shape.starts.contains(&pattern) => Scope::Both,
            Start::Pattern(start) if pattern == start => Scope::Top,
            Start::Pattern(start) if pattern > start => Scope::Both,
            _ => Scope::Base,
        }
    }

    /// Narrows `rows` by the variables that have just been bound, and goes on if any row is left.
    fn extend(&mut self, unmatched: u64, rows: Rows<'a>, newly_bound: &[Option<u16>]) {
        if self.stopped {
            return;
        }
        budget::charge(1);
        let is_bound = |variable: &u16| self.bindings[usize::from(*variable)].is_some();
        let rows = match rows {
            Rows::Found(_) => Some(rows),
            Rows::Possible(_) if self.shape.columns.iter().all(is_bound) => self.bucket().map(Rows::Found),
            Rows::Possible(possible) => self.narrowed(possible, newly_bound).map(Rows::Possible),
        };
        match rows {
            Some(Rows::Found(bucket)) if unmatched == 0 => self.finish(bucket),
            Some(rows) => self.step(unmatched, rows),
            None => {}
        }
    }

    /// The unmatched pattern with the fewest matches, and their number. The first with a single match is good enough.
    fn cheapest(&self, mut unmatched: u64) -> (usize, usize) {
        let mut best = (0, usize::MAX);
        while unmatched != 0 && best.1 > 1 {
            let index = unmatched.trailing_zeros() as usize;
            unmatched &= unmatched - 1;
            let count = self.view.count(resolve(&self.patterns[index], &self.bindings), self.layers(index));
            if count < best.1 {
                best = (index, count);
            }
        }
        best
    }

    /// Extends the bindings by one pattern or one bucket, and recurses. `unmatched` has a bit for each pattern that is
    /// still to be matched.
    fn step(&mut self, unmatched: u64, rows: Rows<'a>) {
        let (next, count) = self.cheapest(unmatched);
        let table = self.table;
        match rows {
            _ if count == 0 || unmatched == 0 => {}
            Rows::Possible(PossibleBuckets::Among(hashes)) if hashes.len() < count => {
                let buckets = hashes.iter().filter_map(|(hash, ())| table.buckets.find(hash, |_| true));
                buckets.for_each(|bucket| self.bind_bucket(bucket, unmatched));
            }
            Rows::Possible(PossibleBuckets::Any) if table.buckets.len() < count => {
                table.buckets.iter().for_each(|(_, bucket)| self.bind_bucket(bucket, unmatched))
            }
            _ => {
                let pattern = self.patterns[next];
                let query = resolve(&pattern, &self.bindings);
                let newly_bound = [0, 1, 2].map(|at| pattern[at].variable().filter(|_| query[at].is_none()));
                for triple in self.view.matching(query, self.layers(next)) {
                    if bind(&pattern, triple, &mut self.bindings) {
                        self.extend(unmatched & !(1 << next), rows, &newly_bound);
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

    /// Looks up the bucket for the columns' values, which must all be bound.
    fn bucket(&self) -> Option<&'a Bucket> {
        let ids = self.shape.columns.iter().filter_map(|variable| self.bindings[usize::from(*variable)]);
        let terms = ids.map(|id| self.view.hashed(id));
        let hash = hash_of_row(terms.clone().map(HashedTerm::digest));
        self.table.buckets.find(hash, |bucket| bucket.terms().iter().eq(terms.clone()))
    }

    /// The buckets that may fit, going by the most selective of the columns bound so far. `None` if there are none.
    fn narrowed(&self, mut fewest: PossibleBuckets<'a>, newly_bound: &[Option<u16>]) -> Option<PossibleBuckets<'a>> {
        for variable in newly_bound.iter().flatten() {
            let Some(column) = self.shape.columns.iter().position(|column| column == variable) else { continue };
            let digest = self.view.hashed(self.bindings[usize::from(*variable)]?).digest();
            fewest = match (self.table.buckets_with(column, digest), fewest) {
                (PossibleBuckets::None, _) => return None,
                (PossibleBuckets::Among(these), PossibleBuckets::Among(others)) if others.len() <= these.len() => {
                    fewest
                }
                (possible, _) => possible,
            };
        }
        Some(fewest)
    }

    /// Continues the search with the columns bound to one bucket's constants.
    fn bind_bucket(&mut self, bucket: &'a Bucket, unmatched: u64) {
        budget::charge(1);
        let before = self.bindings.clone();
        let fits = self.shape.columns.iter().zip(bucket.terms()).all(|(variable, value)| {
            self.view.find(value).is_some_and(|id| *self.bindings[usize::from(*variable)].get_or_insert(id) == id)
        });
        if fits {
            self.extend(unmatched, Rows::Found(bucket), &[]);
        }
        self.bindings = before;
    }

    /// Reports a complete solution to those of the bucket's postings whose scope and interval fit.
    fn finish(&mut self, bucket: &'a Bucket) {
        let shape = self.shape;
        let value = |variable: &u16| self.bindings[usize::from(*variable)];
        if let Start::Witness(rank) = self.start
            && shape.witnesses[..rank].iter().filter_map(value).any(|id| self.event.is_subject(id))
        {
            return;
        }
        let point = match shape.ranged.as_ref().and_then(value).map(|id| Magnitude::of(self.view.term(id))) {
            None => Interval::ALL,
            Some(Some(magnitude)) => Interval::around(magnitude),
            Some(None) => return,
        };
        bucket
            .find(self.scopes, point, |posting| self.stopped = self.stopped || !(self.found)(posting, &self.bindings));
    }
}
