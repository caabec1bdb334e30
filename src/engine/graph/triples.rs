//! The triple index: an append-only set of triples that answers any pattern, and counts the answers in constant time.
//!
//! Rows are kept in the order of their insertion, which makes the set its own work queue for semi-naive evaluation.
//! Each row is on three linked lists, newest first: the rows that share its subject and predicate, those that share its
//! predicate and object, and those that share its predicate.
//!
//! For example, `(:t1, :kg, ?)` follows the one list for `:t1` and `:kg`. `(:t1, ?, ?)` looks up the predicates that
//! `:t1` has, and follows the list of each. An insertion never moves or sorts anything.
//!
//! A general RDF store would offer neither the rows' order nor the cheap counts by which a join picks its next pattern.
//! Plain data, no locks.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use smallvec::SmallVec;

use super::vocabulary::owl;
use super::{Query, TermId, Triple};

/// Marks the end of a linked list.
const END: u32 = u32::MAX;
const BY_SUBJECT: usize = 0;
const BY_PREDICATE: usize = 1;
const BY_OBJECT: usize = 2;

#[derive(Clone)]
struct Row {
    triple: Triple,
    /// The next row on each of the three lists, at `BY_SUBJECT`, `BY_PREDICATE` and `BY_OBJECT`.
    next: [u32; 3],
}

/// The head of a linked list of rows.
#[derive(Clone, Copy)]
struct List {
    first: u32,
    length: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { first: END, length: 0 }
    }
}

impl List {
    /// Puts a row at the front, and returns the row that was there before.
    fn push(&mut self, row: u32) -> u32 {
        self.length += 1;
        std::mem::replace(&mut self.first, row)
    }
}

/// The index of rows by their subject, or by their object.
#[derive(Clone, Default)]
struct TermIndex {
    /// The list of rows for each pair of a term and a predicate.
    lists: HashMap<(TermId, TermId), List>,
    terms: HashMap<TermId, TermUsage>,
}

/// How many rows have a term as their subject (or as their object), and the predicates of those rows.
#[derive(Clone, Default)]
struct TermUsage {
    rows: u32,
    predicates: SmallVec<[TermId; 4]>,
}

impl TermIndex {
    fn push(&mut self, term: TermId, predicate: TermId, row: u32) -> u32 {
        let next = self.lists.entry((term, predicate)).or_default().push(row);
        let usage = self.terms.entry(term).or_default();
        usage.rows += 1;
        if next == END {
            usage.predicates.push(predicate);
        }
        next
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

/// An append-only set of triples, indexed for any pattern.
#[derive(Clone, Default)]
pub(super) struct Triples {
    rows: Vec<Row>,
    /// The row of each triple.
    set: HashMap<Triple, u32>,
    subjects: TermIndex,
    objects: TermIndex,
    predicates: HashMap<TermId, List>,
    /// Whether any triple has `owl:sameAs` as its predicate. The reasoner asks this for every new triple.
    pub has_equality: bool,
}

impl Triples {
    pub fn with_capacity(rows: usize) -> Self {
        let index = |terms| TermIndex { lists: HashMap::with_capacity(rows), terms: HashMap::with_capacity(terms) };
        // A small graph has few subjects, and a large graph has few predicates.
        Self {
            rows: Vec::with_capacity(rows),
            set: HashMap::with_capacity(rows),
            subjects: index(rows / 8),
            objects: index(rows),
            predicates: HashMap::with_capacity(rows.min(56)),
            has_equality: false,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn get(&self, row: usize) -> Option<Triple> {
        self.rows.get(row).map(|row| row.triple)
    }

    pub fn contains(&self, triple: Triple) -> bool {
        self.set.contains_key(&triple)
    }

    pub fn row_of(&self, triple: Triple) -> Option<usize> {
        self.set.get(&triple).map(|row| *row as usize)
    }

    /// Adds a triple, and returns whether it was new.
    pub fn insert(&mut self, triple: Triple) -> bool {
        let Entry::Vacant(entry) = self.set.entry(triple) else { return false };
        let [subject, predicate, object] = triple;
        let row = *entry.insert(self.rows.len() as u32);
        let next = [
            self.subjects.push(subject, predicate, row),
            self.predicates.entry(predicate).or_default().push(row),
            self.objects.push(object, predicate, row),
        ];
        self.has_equality |= predicate == owl::SAME_AS;
        self.rows.push(Row { triple, next });
        true
    }

    pub fn predicates(&self) -> impl Iterator<Item = TermId> {
        self.predicates.keys().copied()
    }

    pub fn subjects(&self) -> impl Iterator<Item = TermId> {
        self.subjects.terms.keys().copied()
    }

    pub fn predicates_of_subject(&self, subject: TermId) -> &[TermId] {
        self.subjects.predicates(subject)
    }

    pub fn predicates_of_object(&self, object: TermId) -> &[TermId] {
        self.objects.predicates(object)
    }

    /// The number of triples that match. If only the predicate is open, it is an upper bound.
    pub fn count(&self, query: Query) -> usize {
        (match query {
            [Some(s), Some(p), Some(o)] => self.contains([s, p, o]).into(),
            [Some(s), Some(p), None] => self.subjects.list(s, p).length,
            [None, Some(p), Some(o)] => self.objects.list(o, p).length,
            [None, Some(p), None] => self.predicates.get(&p).map_or(0, |list| list.length),
            [Some(s), None, None] => self.subjects.rows(s),
            [None, None, Some(o)] => self.objects.rows(o),
            [Some(s), None, Some(o)] => self.subjects.rows(s).min(self.objects.rows(o)),
            [None, None, None] => self.rows.len() as u32,
        }) as usize
    }

    pub fn matching(&self, query: Query) -> Matches<'_> {
        let none = Matches { triples: self, query, predicates: &[], state: ScanState::Done };
        match query {
            [_, Some(predicate), _] => Matches { state: self.start_scan(query, predicate), ..none },
            [Some(subject), None, _] => Matches { predicates: self.subjects.predicates(subject), ..none },
            [None, None, Some(object)] => Matches { predicates: self.objects.predicates(object), ..none },
            [None, None, None] => Matches { state: ScanState::Scan(0), ..none },
        }
    }

    fn start_scan(&self, [subject, _, object]: Query, predicate: TermId) -> ScanState {
        match (subject, object) {
            (Some(s), Some(o)) if self.contains([s, predicate, o]) => ScanState::One([s, predicate, o]),
            (Some(_), Some(_)) => ScanState::Done,
            (Some(s), None) => ScanState::List(BY_SUBJECT, self.subjects.list(s, predicate).first),
            (None, Some(o)) => ScanState::List(BY_OBJECT, self.objects.list(o, predicate).first),
            (None, None) => ScanState::List(BY_PREDICATE, self.predicates.get(&predicate).map_or(END, |l| l.first)),
        }
    }
}

/// The position of a look-up within the triples of one predicate, or within a scan of all rows.
enum ScanState {
    Done,
    One(Triple),
    List(usize, u32),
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
                    return self.triples.get(row);
                }
                ScanState::Done | ScanState::List(_, END) => {
                    let predicate = self.predicates.split_off_first()?;
                    self.state = self.triples.start_scan(self.query, *predicate);
                }
                ScanState::List(list, row) => {
                    let row = &self.triples.rows[row as usize];
                    self.state = ScanState::List(list, row.next[list]);
                    return Some(row.triple);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_gives_what_a_scan_gives() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut triples = Triples::default();
        let mut all = Vec::new();
        for _ in 0..150 {
            let triple = [(); 3].map(|()| TermId(random.u32(..6)));
            assert_eq!(triples.insert(triple), !all.contains(&triple));
            if !all.contains(&triple) {
                all.push(triple);
            }
        }
        all.sort();
        for _ in 0..500 {
            let query = [(); 3].map(|()| random.bool().then(|| TermId(random.u32(..7))));
            let fits = |triple: &Triple| query.iter().zip(triple).all(|(q, t)| q.is_none_or(|q| q == *t));
            let mut found: Vec<_> = triples.matching(query).collect();
            found.sort();
            assert_eq!(found, all.iter().copied().filter(fits).collect::<Vec<_>>());
            assert!(triples.count(query) >= found.len());
        }
    }
}
