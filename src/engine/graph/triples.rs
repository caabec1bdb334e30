//! The triple index: a set of triples that answers any pattern, and counts the answers in constant time.
//!
//! Rows are kept in the order of their insertion, which makes the set its own work queue for semi-naive evaluation.
//! Each row is on three doubly linked lists, newest first: the rows that share its subject and predicate, those that
//! share its predicate and object, and those that share its predicate. Each list links its edges apart from its
//! [shortcuts](super::Layer::is_shortcut), so that the edges can be read alone.
//!
//! For example, `(:t1, :kg, ?)` follows the one list for `:t1` and `:kg`. `(:t1, ?, ?)` looks up the predicates that
//! `:t1` has, and follows the list of each. Neither an insertion nor a removal moves or sorts anything.
//!
//! A general RDF store would offer neither the rows' order nor the cheap counts by which a join picks its next pattern.
//! Plain data, no locks.

use smallvec::SmallVec;

use super::vocabulary::owl;
use super::{Query, TermId, Triple};
use crate::model::collections::{ChunkedVec, ShardedMap};

/// Marks the end of a linked list.
const END: u32 = u32::MAX;
const BY_SUBJECT: usize = 0;
const BY_PREDICATE: usize = 1;
const BY_OBJECT: usize = 2;

#[derive(Clone)]
struct Row {
    triple: Triple,
    /// The neighbours on each of the three lists, at `BY_SUBJECT`, `BY_PREDICATE` and `BY_OBJECT`.
    next: [u32; 3],
    previous: [u32; 3],
    is_shortcut: bool,
    is_removed: bool,
}

/// The head of a linked list of rows.
#[derive(Clone, Copy)]
struct Chain {
    first: u32,
    length: u32,
}

impl Default for Chain {
    fn default() -> Self {
        Self { first: END, length: 0 }
    }
}

/// The rows that have some terms in common.
#[derive(Clone, Copy, Default)]
struct List {
    edges: Chain,
    shortcuts: Chain,
}

impl List {
    fn chain(&mut self, is_shortcut: bool) -> &mut Chain {
        if is_shortcut { &mut self.shortcuts } else { &mut self.edges }
    }

    fn length(&self, edges_only: bool) -> u32 {
        self.edges.length + if edges_only { 0 } else { self.shortcuts.length }
    }

    /// Puts a row at the front, and returns the row that was there before.
    fn push(&mut self, row: u32, is_shortcut: bool) -> u32 {
        let chain = self.chain(is_shortcut);
        chain.length += 1;
        std::mem::replace(&mut chain.first, row)
    }

    /// Takes a row off the list that is its `link`, and returns whether that is empty now.
    fn unlink(&mut self, row: &Row, link: usize) -> bool {
        let chain = self.chain(row.is_shortcut);
        chain.length -= 1;
        if row.previous[link] == END {
            chain.first = row.next[link];
        }
        self.length(false) == 0
    }
}

/// The index of rows by their subject, or by their object.
#[derive(Clone, Default)]
struct TermIndex {
    /// The list of rows for each pair of a term and a predicate.
    lists: ShardedMap<(TermId, TermId), List>,
    terms: ShardedMap<TermId, TermUsage>,
}

/// How many rows have a term as their subject (or as their object), and the predicates of those rows.
#[derive(Clone, Default)]
struct TermUsage {
    rows: u32,
    predicates: SmallVec<[TermId; 4]>,
}

impl TermIndex {
    fn push(&mut self, term: TermId, predicate: TermId, row: u32, is_shortcut: bool) -> u32 {
        let list = self.lists.get_or_default((term, predicate));
        let usage = self.terms.get_or_default(term);
        usage.rows += 1;
        if list.length(false) == 0 {
            usage.predicates.push(predicate);
        }
        list.push(row, is_shortcut)
    }

    fn unlink(&mut self, row: &Row, link: usize) {
        let (term, predicate) = (row.triple[link], row.triple[1]);
        let usage = self.terms.get_or_default(term);
        usage.rows -= 1;
        if self.lists.get_or_default((term, predicate)).unlink(row, link) {
            self.lists.remove(&(term, predicate));
            usage.predicates.retain(|other| *other != predicate);
        }
        if usage.rows == 0 {
            self.terms.remove(&term);
        }
    }

    fn list(&self, term: TermId, predicate: TermId) -> List {
        self.lists.get(&(term, predicate)).copied().unwrap_or_default()
    }

    fn rows(&self, term: TermId) -> u32 {
        self.terms.get(&term).map_or(0, |usage| usage.rows)
    }

    fn predicates(&self, term: TermId) -> &[TermId] {
        self.terms.get(&term).map_or(&[], |usage| &usage.predicates)
    }
}

/// A set of triples, indexed for any pattern.
#[derive(Clone, Default)]
pub(super) struct Triples {
    rows: ChunkedVec<Row>,
    /// The row of each triple.
    set: ShardedMap<Triple, u32>,
    subjects: TermIndex,
    objects: TermIndex,
    predicates: ShardedMap<TermId, List>,
    /// Whether any triple has `owl:sameAs` as its predicate. The reasoner asks this for every new triple.
    pub has_equality: bool,
}

impl Triples {
    pub fn with_capacity(rows: usize) -> Self {
        let index =
            |terms| TermIndex { lists: ShardedMap::with_capacity(rows), terms: ShardedMap::with_capacity(terms) };
        // A small graph has few subjects, and a large graph has few predicates.
        Self {
            rows: ChunkedVec::with_capacity(rows),
            set: ShardedMap::with_capacity(rows),
            subjects: index(rows / 8),
            objects: index(rows),
            predicates: ShardedMap::with_capacity(rows.min(56)),
            has_equality: false,
        }
    }

    pub fn len(&self) -> usize {
        self.set.len()
    }

    /// The number of rows, with those that have been removed.
    pub fn end(&self) -> usize {
        self.rows.len()
    }

    pub fn get(&self, row: usize) -> Option<Triple> {
        self.rows.get(row).filter(|row| !row.is_removed).map(|row| row.triple)
    }

    pub fn is_shortcut(&self, row: usize) -> bool {
        self.rows[row].is_shortcut
    }

    pub fn contains(&self, triple: Triple) -> bool {
        self.set.get(&triple).is_some()
    }

    pub fn row_of(&self, triple: Triple) -> Option<usize> {
        self.set.get(&triple).map(|row| *row as usize)
    }

    /// Adds a triple, and returns whether it was new.
    pub fn insert(&mut self, triple: Triple, is_shortcut: bool) -> bool {
        let row = self.rows.len() as u32;
        if *self.set.get_or_insert_with(triple, || row) != row {
            return false;
        }
        let [subject, predicate, object] = triple;
        let next = [
            self.subjects.push(subject, predicate, row, is_shortcut),
            self.predicates.get_or_default(predicate).push(row, is_shortcut),
            self.objects.push(object, predicate, row, is_shortcut),
        ];
        for (link, neighbour) in next.into_iter().enumerate().filter(|(_, neighbour)| *neighbour != END) {
            self.rows[neighbour as usize].previous[link] = row;
        }
        self.has_equality |= predicate == owl::SAME_AS;
        self.rows.push(Row { triple, next, previous: [END; 3], is_shortcut, is_removed: false });
        true
    }

    pub fn remove(&mut self, triple: Triple) {
        let Some(number) = self.set.remove(&triple) else { return };
        self.rows[number as usize].is_removed = true;
        let row = self.rows[number as usize].clone();
        for (link, (previous, next)) in row.previous.into_iter().zip(row.next).enumerate() {
            if previous != END {
                self.rows[previous as usize].next[link] = next;
            }
            if next != END {
                self.rows[next as usize].previous[link] = previous;
            }
        }
        self.subjects.unlink(&row, BY_SUBJECT);
        self.objects.unlink(&row, BY_OBJECT);
        if self.predicates.get_or_default(triple[1]).unlink(&row, BY_PREDICATE) {
            self.predicates.remove(&triple[1]);
            self.has_equality &= triple[1] != owl::SAME_AS;
        }
    }

    pub fn predicates(&self) -> impl Iterator<Item = TermId> {
        self.predicates.iter().map(|(predicate, _)| *predicate)
    }

    pub fn subjects(&self) -> impl Iterator<Item = TermId> {
        self.subjects.terms.iter().map(|(subject, _)| *subject)
    }

    pub fn predicates_of_subject(&self, subject: TermId) -> &[TermId] {
        self.subjects.predicates(subject)
    }

    pub fn predicates_of_object(&self, object: TermId) -> &[TermId] {
        self.objects.predicates(object)
    }

    fn list(&self, predicate: TermId) -> List {
        self.predicates.get(&predicate).copied().unwrap_or_default()
    }

    fn has(&self, triple: Triple, edges_only: bool) -> bool {
        self.row_of(triple).is_some_and(|row| !(edges_only && self.is_shortcut(row)))
    }

    /// The number of triples that match. If only the predicate is open, it is an upper bound. `edges_only` leaves out the
    /// shortcuts, and is for a query that has a predicate.
    pub fn count(&self, query: Query, edges_only: bool) -> usize {
        (match query {
            [Some(s), Some(p), Some(o)] => self.has([s, p, o], edges_only).into(),
            [Some(s), Some(p), None] => self.subjects.list(s, p).length(edges_only),
            [None, Some(p), Some(o)] => self.objects.list(o, p).length(edges_only),
            [None, Some(p), None] => self.list(p).length(edges_only),
            [Some(s), None, None] => self.subjects.rows(s),
            [None, None, Some(o)] => self.objects.rows(o),
            [Some(s), None, Some(o)] => self.subjects.rows(s).min(self.objects.rows(o)),
            [None, None, None] => self.len() as u32,
        }) as usize
    }

    pub fn matching(&self, query: Query, edges_only: bool) -> Matches<'_> {
        let none = Matches { triples: self, query, predicates: &[], state: ScanState::Done };
        match query {
            [_, Some(predicate), _] => Matches { state: self.start_scan(query, predicate, edges_only), ..none },
            [Some(subject), None, _] => Matches { predicates: self.subjects.predicates(subject), ..none },
            [None, None, Some(object)] => Matches { predicates: self.objects.predicates(object), ..none },
            [None, None, None] => Matches { state: ScanState::Scan(0), ..none },
        }
    }

    fn start_scan(&self, [subject, _, object]: Query, predicate: TermId, edges_only: bool) -> ScanState {
        let (link, list) = match (subject, object) {
            (Some(s), Some(o)) if self.has([s, predicate, o], edges_only) => return ScanState::One([s, predicate, o]),
            (Some(_), Some(_)) => return ScanState::Done,
            (Some(s), None) => (BY_SUBJECT, self.subjects.list(s, predicate)),
            (None, Some(o)) => (BY_OBJECT, self.objects.list(o, predicate)),
            (None, None) => (BY_PREDICATE, self.list(predicate)),
        };
        match edges_only || list.shortcuts.first == END {
            true => ScanState::List { link, row: list.edges.first, then: END },
            false => ScanState::List { link, row: list.shortcuts.first, then: list.edges.first },
        }
    }
}

/// The position of a look-up within the triples of one predicate, or within a scan of all rows.
enum ScanState {
    Done,
    One(Triple),
    /// `then` is the first row of the chain that follows this one.
    List {
        link: usize,
        row: u32,
        then: u32,
    },
    Scan(usize),
}

/// The iterator over the triples that match a query.
pub(super) struct Matches<'a> {
    triples: &'a Triples,
    query: Query,
    /// The predicates still to try, when the query leaves the predicate open.
    predicates: &'a [TermId],
    state: ScanState,
}

impl Iterator for Matches<'_> {
    type Item = Triple;

    fn next(&mut self) -> Option<Triple> {
        loop {
            match self.state {
                ScanState::One(triple) => {
                    self.state = ScanState::Done;
                    return Some(triple);
                }
                ScanState::Scan(row) => {
                    self.state = ScanState::Scan(row + 1);
                    let row = self.triples.rows.get(row)?;
                    if !row.is_removed {
                        return Some(row.triple);
                    }
                }
                ScanState::Done | ScanState::List { row: END, then: END, .. } => {
                    let predicate = self.predicates.split_off_first()?;
                    self.state = self.triples.start_scan(self.query, *predicate, false);
                }
                ScanState::List { link, row: END, then } => self.state = ScanState::List { link, row: then, then: END },
                ScanState::List { link, row, then } => {
                    let row = &self.triples.rows[row as usize];
                    self.state = ScanState::List { link, row: row.next[link], then };
                    return Some(row.triple);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_pattern_gives_what_a_scan_gives() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut triples = Triples::default();
        let mut all = BTreeMap::new();
        for _ in 0..3000 {
            let triple = [(); 3].map(|()| TermId(random.u32(..5)));
            if random.bool() {
                let is_shortcut = random.bool();
                assert_eq!(triples.insert(triple, is_shortcut), !all.contains_key(&triple));
                all.entry(triple).or_insert(is_shortcut);
            } else {
                triples.remove(triple);
                all.remove(&triple);
            }
            let query = [(); 3].map(|()| random.bool().then(|| TermId(random.u32(..6))));
            let edges_only = query[1].is_some() && random.bool();
            let fits = |triple: &Triple| query.iter().zip(triple).all(|(q, t)| q.is_none_or(|q| q == *t));
            let expected = all.iter().filter(|(triple, is_shortcut)| fits(triple) && !(edges_only && **is_shortcut));
            let mut found: Vec<_> = triples.matching(query, edges_only).collect();
            found.sort();
            assert_eq!(found, expected.map(|(triple, _)| *triple).collect::<Vec<_>>());
            let count = triples.count(query, edges_only);
            assert!(count == found.len() || (count > found.len() && matches!(query, [Some(_), None, Some(_)])));
        }
    }
}
