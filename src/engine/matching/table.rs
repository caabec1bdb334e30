//! The table of one shape: all the queries that have that shape, indexed by their constants.
//!
//! A hash of a row's constants leads to a [`Bucket`], and the bucket finds its [`Posting`]s by scope and interval. A
//! table with several columns also indexes each column alone, so that a search can give up, or list the possible
//! buckets, before all the columns are bound.
//!
//! A table is persistent: clones share their nodes, and reading takes no lock.

use std::sync::Arc;

use super::ranges::{Interval, Ranges};
use super::shape::{Filing, Shape};
use super::{CompiledQuery, EventScope, IndexEntry};
use crate::engine::graph::HashedTerm;
use crate::model::collections::{HashMultiset, HashTrie, PersistentMap, hash};
use crate::model::{Key, Owner};

/// One row of one instance of an entry's query. As in an inverted index, it is what a look-up finds.
#[derive(Clone)]
pub struct Member {
    pub key: Key,
    pub selector: Arc<CompiledQuery>,
    /// An index into the query's instances.
    pub filing: u16,
    row: u32,
}

impl Member {
    pub fn filing(&self) -> &Filing {
        &self.selector.filings[usize::from(self.filing)]
    }

    /// Identifies the posting within its bucket. The entry's key is not enough, as several of its instances may be
    /// there.
    fn rank(&self) -> Key {
        Key(self.key.0.wrapping_mul(super::probes::MAX_PROBES as i64).wrapping_add(self.filing.into()))
    }
}

/// The postings that have the same constants. Most buckets have one, which is stored inline.
#[derive(Clone)]
pub enum Cell {
    One(EventScope, Member),
    Many(Arc<Crowd>),
}

/// The contents of a bucket that has had more than one posting.
#[derive(Clone)]
pub struct Crowd {
    terms: Box<[HashedTerm]>,
    members: Ranges<Member>,
}

impl Cell {
    /// The bucket's constants. Empty if the shape compares by value, in which case only its hash identifies the bucket.
    pub fn terms(&self) -> &[HashedTerm] {
        match self {
            Self::One(_, member) => member.filing().terms(member.row),
            Self::Many(many) => &many.terms,
        }
    }

    /// Calls `each` with every posting in one of the sorted `scopes` whose interval overlaps `point`.
    pub fn find<'a>(&'a self, scopes: &[EventScope], point: Interval, mut each: impl FnMut(&'a Member)) {
        match self {
            Self::One(scope, member)
                if scopes.binary_search(scope).is_ok() && member.filing().interval.meets(point) =>
            {
                each(member)
            }
            Self::One(..) => {}
            Self::Many(many) => many.members.find(scopes, point, each),
        }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        let (one, many) = match self {
            Self::One(_, member) => (Some(member), None),
            Self::Many(many) => (None, Some(many.members.values())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    fn insert(&mut self, scope: EventScope, member: Member) {
        if let Self::One(own, first) = self.clone() {
            *self = Self::Many(Arc::new(Crowd { terms: self.terms().into(), members: Ranges::default() }));
            self.insert(own, first);
        }
        if let Self::Many(many) = self {
            Arc::make_mut(many).members.insert(scope, member.filing().interval, member.rank(), member);
        }
    }

    /// Removes a posting, and returns whether the bucket has others. If not, the caller drops the bucket.
    fn remove(&mut self, scope: EventScope, member: &Member) -> bool {
        match self {
            Self::One(own, only) => (*own, only.rank()) != (scope, member.rank()),
            Self::Many(many) => {
                Arc::make_mut(many).members.remove(scope, member.filing().interval, member.rank());
                !many.members.is_empty()
            }
        }
    }
}

/// The hash of a bucket, from the digests of its constants.
pub fn hash_of_row(digests: impl Iterator<Item = u64>) -> u64 {
    digests.fold(0, |so_far, digest| hash((so_far, digest)))
}

/// The values that occur in one column, by their digests.
#[derive(Clone)]
enum Column {
    /// For each term, the hashes of the buckets that have it.
    Terms(HashTrie<HashTrie<()>>),
    /// For a shape that compares by value, only which equality hashes occur.
    Keys(HashMultiset),
}

/// The buckets that may fit the columns that are bound so far.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    None,
    /// Only those with these hashes.
    Among(&'a HashTrie<()>),
    Any,
}

#[derive(Clone)]
pub struct Table {
    pub shape: Arc<Shape>,
    pub cells: HashTrie<Cell>,
    /// Empty if the shape has only one column, as `buckets` is then an index of that column.
    columns: Vec<Column>,
    /// How many instances the table holds.
    pub size: usize,
    /// How many of those each owner has, by which the cost of a search is shared.
    pub owners: PersistentMap<Owner, usize>,
}

fn any<T>(_: &T) -> bool {
    true
}

/// A posting for each row of one of the entry's instances, with the hash of its bucket.
fn members(watcher: &IndexEntry, filing: u16) -> impl Iterator<Item = (u64, Member)> {
    let own = &watcher.query.filings[usize::from(filing)];
    (0..own.rows()).map(move |row| {
        (hash_of_row(own.digests(row)), Member { key: watcher.key, selector: Arc::clone(&watcher.query), filing, row })
    })
}

impl Table {
    pub fn new(shape: Arc<Shape>) -> Self {
        let column =
            if shape.is_loose { Column::Keys(HashMultiset::default()) } else { Column::Terms(HashTrie::default()) };
        let columns = vec![column; if shape.columns.len() > 1 { shape.columns.len() } else { 0 }];
        Self { shape, cells: HashTrie::default(), columns, size: 0, owners: PersistentMap::default() }
    }

    pub fn insert(&mut self, watcher: &IndexEntry, filing: u16) {
        for (hash, member) in members(watcher, filing) {
            let own = member.filing();
            let row = member.row;
            for scope in &watcher.scopes {
                if let Some(cell) = self.cells.find_mut(hash, |cell| cell.terms() == own.terms(row)) {
                    cell.insert(*scope, member.clone());
                    continue;
                }
                self.cells.insert(hash, Cell::One(*scope, member.clone()));
                for (column, digest) in self.columns.iter_mut().zip(own.digests(row)) {
                    match column {
                        Column::Terms(values) => {
                            values.update(digest, any, HashTrie::default, |cells| cells.insert(hash, ()))
                        }
                        Column::Keys(values) => values.add(digest),
                    }
                }
            }
        }
        self.size += 1;
        self.owners.update(&watcher.owner, |count| *count += 1);
    }

    pub fn remove(&mut self, watcher: &IndexEntry, filing: u16) {
        for (hash, member) in members(watcher, filing) {
            let own = member.filing();
            let row = member.row;
            let before = self.cells.len();
            for scope in &watcher.scopes {
                self.cells.update_or_remove(
                    hash,
                    |cell| cell.terms() == own.terms(row),
                    |cell| cell.remove(*scope, &member),
                );
            }
            for (column, digest) in self.columns.iter_mut().zip(own.digests(row)).filter(|_| self.cells.len() < before)
            {
                match column {
                    Column::Terms(values) => values.update_or_remove(digest, any, |cells| {
                        cells.remove(hash, any);
                        !cells.is_empty()
                    }),
                    Column::Keys(values) => values.remove(digest),
                }
            }
        }
        self.size -= 1;
        self.owners.update_or_remove(&watcher.owner, |count| {
            *count -= 1;
            *count > 0
        });
    }

    /// The buckets that may have a value in a column. The table must have several columns.
    pub fn with(&self, column: usize, digest: u64) -> Rows<'_> {
        match &self.columns[column] {
            Column::Terms(values) => values.find(digest, any).map_or(Rows::None, Rows::Among),
            Column::Keys(values) if values.contains(digest) => Rows::Any,
            Column::Keys(_) => Rows::None,
        }
    }
}
