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
use super::intervals::Interval;
use super::scope::EventScope;
use super::table::{Bucket, PossibleBuckets, Posting, ShapeTable, hash_of_row};
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Pattern, Scope, Slot, TermId, View, bind, resolve, unbind};
use crate::engine::reasoning::Entailed;
use crate::engine::scalar::Scalar;
use crate::engine::sparql::Magnitude;

/// Calls `found` with each posting in `scopes` and each of its solutions, until `found` returns false. The residual
/// conditions are left for the caller to test.
pub fn search<'a>(
    table: &'a ShapeTable,
    event: &Entailed,
    scopes: &[EventScope],
    found: impl FnMut(&'a Posting, &[Option<TermId>]) -> bool,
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

struct Search<'a, 'e, F> {
    table: &'a ShapeTable,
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

    /// The layers of the graph that a pattern reads, given the current start.
    fn layers(&self, pattern: usize) -> Scope {
        match self.start {
            _ if !self.table.shape.starts.contains(&pattern) => Scope::Both,
            Start::Pattern(start) if pattern == start => Scope::Top,
            Start::Pattern(start) if pattern > start => Scope::Both,
            _ => Scope::Base,
        }
    }

    /// Extends the bindings by one pattern or one bucket, and recurses. `unmatched` has a bit for each pattern that is
    /// still to be matched. `bucket` is known once all the columns are bound.
    fn step(&mut self, unmatched: u64, bucket: Option<&'a Bucket>) {
        if self.stopped {
            return;
        }
        budget::charge(1);
        let is_bound = |variable: &u16| self.bindings[usize::from(*variable)].is_some();
        let (bucket, possible) = match bucket {
            None if self.table.shape.columns.iter().all(is_bound) => {
                self.bucket().map_or((None, PossibleBuckets::None), |bucket| (Some(bucket), PossibleBuckets::Any))
            }
            None => (None, self.possible_buckets()),
            bucket => (bucket, PossibleBuckets::Any),
        };
        match (bucket, possible) {
            (_, PossibleBuckets::None) => return,
            (Some(bucket), _) if unmatched == 0 => return self.finish(bucket),
            _ => {}
        }
        let query_of = |index: usize| resolve(&self.patterns[index], &self.bindings);
        let counts = (0..self.patterns.len()).filter(|index| unmatched & (1 << index) != 0);
        let Some((count, next)) =
            counts.map(|index| (self.view.count(query_of(index), self.layers(index)), index)).min()
        else {
            return;
        };
        let table = self.table;
        let buckets_have_terms = !self.table.shape.compares_by_value;
        match (bucket, possible) {
            _ if count == 0 => {}
            (None, PossibleBuckets::Among(hashes)) if hashes.len() < count => {
                let buckets = hashes.iter().filter_map(|(hash, ())| table.buckets.find(hash, |_| true));
                buckets.for_each(|bucket| self.bind_bucket(bucket, unmatched));
            }
            (None, PossibleBuckets::Any) if buckets_have_terms && table.buckets.len() < count => {
                table.buckets.iter().for_each(|(_, bucket)| self.bind_bucket(bucket, unmatched))
            }
            _ => {
                let pattern = self.patterns[next];
                let query = query_of(next);
                for triple in self.view.matching(query, self.layers(next)) {
                    if bind(&pattern, triple, &mut self.bindings) {
                        self.step(unmatched & !(1 << next), bucket);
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
        let ids = self.table.shape.columns.iter().filter_map(|variable| self.bindings[usize::from(*variable)]);
        let digests: SmallVec<[u64; 8]> = ids.clone().map(|id| self.digest(id)).collect::<Option<_>>()?;
        let has_these_terms = |bucket: &Bucket| {
            self.table.shape.compares_by_value || bucket.terms().iter().eq(ids.clone().map(|id| self.view.hashed(id)))
        };
        self.table.buckets.find(hash_of_row(digests.into_iter()), has_these_terms)
    }

    /// The buckets that may fit the columns bound so far, going by the most selective of those columns.
    fn possible_buckets(&self) -> PossibleBuckets<'a> {
        let table = self.table;
        let mut fewest = PossibleBuckets::Any;
        for (column, variable) in table.shape.columns.iter().enumerate() {
            let Some(id) = self.bindings[usize::from(*variable)] else { continue };
            fewest = match (
                self.digest(id).map_or(PossibleBuckets::None, |digest| table.buckets_with(column, digest)),
                fewest,
            ) {
                (PossibleBuckets::None, _) => return PossibleBuckets::None,
                (PossibleBuckets::Among(these), PossibleBuckets::Among(others)) if others.len() <= these.len() => {
                    fewest
                }
                (possible, _) => possible,
            };
        }
        fewest
    }

    fn scalar(&self, id: TermId) -> Option<Scalar> {
        Scalar::of_term(self.view.value_of(id)?)
    }

    fn digest(&self, id: TermId) -> Option<u64> {
        Some(if self.table.shape.compares_by_value {
            self.scalar(id)?.equality_hash()
        } else {
            self.view.hashed(id).digest()
        })
    }

    fn magnitude(&self, id: TermId) -> Option<Interval> {
        if !self.table.shape.compares_by_value {
            return Magnitude::of(self.view.term(id)).map(Interval::around);
        }
        let value = self.scalar(id)?;
        let [low, high] = value.magnitude().map(|it| [it; 2]).or_else(|| Some(value.to_uncertain()?.support()))?;
        Some(Interval { low, high })
    }

    /// Continues the search with the columns bound to one bucket's constants.
    fn bind_bucket(&mut self, bucket: &'a Bucket, unmatched: u64) {
        budget::charge(1);
        let before = self.bindings.clone();
        let fits = self.table.shape.columns.iter().zip(bucket.terms()).all(|(variable, value)| {
            self.view.find(value).is_some_and(|id| *self.bindings[usize::from(*variable)].get_or_insert(id) == id)
        });
        if fits {
            self.step(unmatched, Some(bucket));
        }
        self.bindings = before;
    }

    /// Reports a complete solution to those of the bucket's postings whose scope and interval fit.
    fn finish(&mut self, bucket: &'a Bucket) {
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
        bucket
            .find(self.scopes, point, |posting| self.stopped = self.stopped || !(self.found)(posting, &self.bindings));
    }
}
