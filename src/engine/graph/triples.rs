//! An append-only set of triples that answers any pattern, and says how many answers it has.
//!
//! Rows are kept in the order of their insertion, which makes the set its own work queue for
//! semi-naive reasoning. Each row is on three linked lists: the rows that share its subject and
//! predicate, its predicate and object, and its predicate.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use smallvec::SmallVec;

use super::TermId;

pub type Triple = [TermId; 3];
/// A triple with gaps.
pub type Query = [Option<TermId>; 3];

const END: u32 = u32::MAX;
const BY_SUBJECT: usize = 0;
const BY_PREDICATE: usize = 1;
const BY_OBJECT: usize = 2;

#[derive(Clone)]
struct Row {
    triple: Triple,
    next: [u32; 3],
}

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
    /// Puts a row in front, and returns the one that was there.
    fn push(&mut self, row: u32) -> u32 {
        self.length += 1;
        std::mem::replace(&mut self.first, row)
    }
}

/// The rows of each subject, or of each object, by predicate.
#[derive(Clone, Default)]
struct Side {
    lists: HashMap<(TermId, TermId), List>,
    /// For each term, how many rows it has and with which predicates.
    terms: HashMap<TermId, (u32, SmallVec<[TermId; 4]>)>,
}

impl Side {
    fn push(&mut self, term: TermId, predicate: TermId, row: u32) -> u32 {
        let next = self.lists.entry((term, predicate)).or_default().push(row);
        let (rows, predicates) = self.terms.entry(term).or_default();
        *rows += 1;
        if next == END {
            predicates.push(predicate);
        }
        next
    }

    fn list(&self, term: TermId, predicate: TermId) -> List {
        self.lists.get(&(term, predicate)).copied().unwrap_or_default()
    }

    fn rows(&self, term: TermId) -> u32 {
        self.terms.get(&term).map_or(0, |(rows, _)| *rows)
    }

    fn predicates(&self, term: TermId) -> &[TermId] {
        self.terms.get(&term).map_or(&[], |(_, predicates)| predicates)
    }
}

#[derive(Clone, Default)]
pub(super) struct Triples {
    rows: Vec<Row>,
    /// With its row.
    set: HashMap<Triple, u32>,
    subjects: Side,
    objects: Side,
    predicates: HashMap<TermId, List>,
    /// Whether one has `owl:sameAs` as its predicate, which the reasoner asks for each.
    pub has_equality: bool,
}

impl Triples {
    pub fn with_capacity(rows: usize) -> Self {
        let side = |terms| Side { lists: HashMap::with_capacity(rows), terms: HashMap::with_capacity(terms) };
        // Most of a small graph's triples share their subjects, and a large one's their predicates.
        Self {
            rows: Vec::with_capacity(rows),
            set: HashMap::with_capacity(rows),
            subjects: side(rows / 8),
            objects: side(rows),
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

    pub fn insert(&mut self, triple: Triple) -> bool {
        let Entry::Vacant(place) = self.set.entry(triple) else { return false };
        let [subject, predicate, object] = triple;
        let row = *place.insert(self.rows.len() as u32);
        let next = [
            self.subjects.push(subject, predicate, row),
            self.predicates.entry(predicate).or_default().push(row),
            self.objects.push(object, predicate, row),
        ];
        self.has_equality |= predicate == super::vocabulary::owl::SAME_AS;
        self.rows.push(Row { triple, next });
        true
    }

    pub fn predicates(&self) -> impl Iterator<Item = TermId> {
        self.predicates.keys().copied()
    }

    pub fn subjects(&self) -> impl Iterator<Item = TermId> {
        self.subjects.terms.keys().copied()
    }

    /// The predicates of the triples that have `term` as subject, and of those that have it as object.
    pub fn predicates_around(&self, term: TermId) -> [&[TermId]; 2] {
        [self.subjects.predicates(term), self.objects.predicates(term)]
    }

    /// The number of answers; an upper bound if only the predicate is open.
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
        let (predicates, cursor) = match query {
            [_, Some(predicate), _] => (&[][..], self.cursor(query, predicate)),
            [Some(subject), None, _] => (self.subjects.predicates(subject), Cursor::Done),
            [None, None, Some(object)] => (self.objects.predicates(object), Cursor::Done),
            [None, None, None] => (&[][..], Cursor::Scan(0)),
        };
        Matches { triples: self, query, predicates, cursor }
    }

    fn cursor(&self, [subject, _, object]: Query, predicate: TermId) -> Cursor {
        match (subject, object) {
            (Some(s), Some(o)) if self.contains([s, predicate, o]) => Cursor::One([s, predicate, o]),
            (Some(_), Some(_)) => Cursor::Done,
            (Some(s), None) => Cursor::List(BY_SUBJECT, self.subjects.list(s, predicate).first),
            (None, Some(o)) => Cursor::List(BY_OBJECT, self.objects.list(o, predicate).first),
            (None, None) => Cursor::List(BY_PREDICATE, self.predicates.get(&predicate).map_or(END, |l| l.first)),
        }
    }
}

enum Cursor {
    Done,
    One(Triple),
    List(usize, u32),
    Scan(usize),
}

pub(super) struct Matches<'a> {
    triples: &'a Triples,
    query: Query,
    /// Those still to try, when the query leaves the predicate open.
    predicates: &'a [TermId],
    cursor: Cursor,
}

impl Iterator for Matches<'_> {
    type Item = Triple;

    fn next(&mut self) -> Option<Triple> {
        loop {
            match self.cursor {
                Cursor::One(triple) => {
                    self.cursor = Cursor::Done;
                    return Some(triple);
                }
                Cursor::Scan(row) => {
                    self.cursor = Cursor::Scan(row + 1);
                    return self.triples.get(row);
                }
                Cursor::Done | Cursor::List(_, END) => {
                    let predicate = self.predicates.split_off_first()?;
                    self.cursor = self.triples.cursor(self.query, *predicate);
                }
                Cursor::List(list, row) => {
                    let row = &self.triples.rows[row as usize];
                    self.cursor = Cursor::List(list, row.next[list]);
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
