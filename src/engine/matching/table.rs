//! The table of one shape: all the queries that have that shape, indexed by their constants.
//!
//! A hash of a row's constants leads to a [`Bucket`], and the bucket finds its [`Posting`]s by scope and interval. A
//! table with several columns also indexes each column alone, so that a search can give up, or list the possible
//! buckets, before all the columns are bound.
//!
//! A table is persistent: clones share their nodes, and reading takes no lock.

use std::sync::Arc;

use super::entry::IndexEntry;
use super::intervals::{Interval, IntervalIndex};
use super::probes::MAX_PROBES;
use super::query::CompiledQuery;
use super::scope::EventScope;
use super::shape::{Shape, ShapeInstance};
use crate::engine::graph::HashedTerm;
use crate::model::collections::{HashMultiset, HashTrie, PersistentMap, hash};
use crate::model::{Key, Owner};

/// One row of one instance of an entry's query. As in an inverted index, it is what a look-up finds.
#[derive(Clone)]
pub struct Posting {
    pub key: Key,
    pub query: Arc<CompiledQuery>,
    /// An index into the query's instances.
    pub instance: u16,
    row: u32,
}

impl Posting {
    pub fn instance(&self) -> &ShapeInstance {
        &self.query.instances[usize::from(self.instance)]
    }

    /// Identifies the posting within its bucket. The entry's key is not enough, as several of its instances may be
    /// there.
    fn id_in_bucket(&self) -> Key {
        Key(self.key.0.wrapping_mul(MAX_PROBES as i64).wrapping_add(self.instance.into()))
    }
}

/// The postings that have the same constants. Most buckets have one, which is stored inline.
#[derive(Clone)]
pub enum Bucket {
    One(EventScope, Posting),
    Many(Arc<SharedBucket>),
}

/// The contents of a bucket that has had more than one posting.
#[derive(Clone)]
pub struct SharedBucket {
    terms: Box<[HashedTerm]>,
    postings: IntervalIndex<Posting>,
}

impl Bucket {
    /// The bucket's constants. Empty for filters, where only its hash identifies the bucket.
    pub fn terms(&self) -> &[HashedTerm] {
        match self {
            Self::One(_, posting) => posting.instance().terms(posting.row),
            Self::Many(many) => &many.terms,
        }
    }

    /// The digests of the bucket's constants.
    pub fn digests(&self) -> impl Iterator<Item = u64> {
        self.postings().take(1).flat_map(|posting| posting.instance().digests(posting.row))
    }

    /// Calls `each` with every posting in one of the sorted `scopes` whose interval overlaps `point`.
    pub fn find<'a>(&'a self, scopes: &[EventScope], point: Interval, mut each: impl FnMut(&'a Posting)) {
        match self {
            // Without a range, the posting's query is not read, which saves a cache miss.
            Self::One(scope, posting)
                if scopes.binary_search(scope).is_ok()
                    && (point == Interval::ALL || posting.instance().interval.overlaps(point)) =>
            {
                each(posting)
            }
            Self::One(..) => {}
            Self::Many(many) => many.postings.find(scopes, point, each),
        }
    }

    pub fn postings(&self) -> impl Iterator<Item = &Posting> {
        let (one, many) = match self {
            Self::One(_, posting) => (Some(posting), None),
            Self::Many(many) => (None, Some(many.postings.values())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    fn insert(&mut self, scope: EventScope, posting: Posting) {
        if let Self::One(own, first) = self.clone() {
            *self =
                Self::Many(Arc::new(SharedBucket { terms: self.terms().into(), postings: IntervalIndex::default() }));
            self.insert(own, first);
        }
        if let Self::Many(many) = self {
            Arc::make_mut(many).postings.insert(scope, posting.instance().interval, posting.id_in_bucket(), posting);
        }
    }

    /// Removes a posting, and returns whether the bucket has others. If not, the caller drops the bucket.
    fn remove(&mut self, scope: EventScope, posting: &Posting) -> bool {
        match self {
            Self::One(own, only) => (*own, only.id_in_bucket()) != (scope, posting.id_in_bucket()),
            Self::Many(many) => {
                Arc::make_mut(many).postings.remove(scope, posting.instance().interval, posting.id_in_bucket());
                !many.postings.is_empty()
            }
        }
    }
}

/// The hash of a bucket, from the digests of its constants.
pub fn hash_of_row(digests: impl Iterator<Item = u64>) -> u64 {
    digests.fold(0, hash_of_row_with)
}

/// The hash of a row's first constants and one more.
#[inline]
pub fn hash_of_row_with(so_far: u64, digest: u64) -> u64 {
    hash((so_far, digest))
}

/// The values that occur in one column, by their digests.
#[derive(Clone)]
enum Column {
    /// For each term, the hashes of the buckets that have it.
    Terms(HashTrie<HashTrie<()>>),
    /// For filters, only which keys occur.
    Keys(HashMultiset),
}

/// The buckets that may fit the columns that are bound so far.
#[derive(Clone, Copy)]
pub enum PossibleBuckets<'a> {
    None,
    /// Only those with these hashes.
    Among(&'a HashTrie<()>),
    Any,
}

/// All the query instances of one shape, indexed by their constants.
#[derive(Clone)]
pub struct ShapeTable {
    pub shape: Arc<Shape>,
    pub buckets: HashTrie<Bucket>,
    /// Empty if the shape has only one column, as `buckets` is then an index of that column.
    columns: Vec<Column>,
    /// How many instances the table holds.
    pub size: usize,
    /// How many instances each owner has. The cost of a search is shared in that proportion.
    pub owners: PersistentMap<Owner, usize>,
}

fn any<T>(_: &T) -> bool {
    true
}

/// A posting for each row of one of the entry's instances, with the hash of its bucket.
fn postings(entry: &IndexEntry, instance: u16) -> impl Iterator<Item = (u64, Posting)> {
    let own = &entry.query.instances[usize::from(instance)];
    (0..own.row_count()).map(move |row| {
        (hash_of_row(own.digests(row)), Posting { key: entry.key, query: Arc::clone(&entry.query), instance, row })
    })
}

impl ShapeTable {
    pub fn new(shape: Arc<Shape>) -> Self {
        let column = match *shape {
            Shape::Graph(_) => Column::Terms(HashTrie::default()),
            Shape::Fields(_) => Column::Keys(HashMultiset::default()),
        };
        let columns = vec![column; if shape.column_count() > 1 { shape.column_count() } else { 0 }];
        Self { shape, buckets: HashTrie::default(), columns, size: 0, owners: PersistentMap::default() }
    }

    pub fn insert(&mut self, entry: &IndexEntry, instance: u16) {
        for (hash, posting) in postings(entry, instance) {
            let own = posting.instance();
            let row = posting.row;
            for scope in &entry.scopes {
                if let Some(bucket) = self.buckets.find_mut(hash, |bucket| bucket.terms() == own.terms(row)) {
                    bucket.insert(*scope, posting.clone());
                    continue;
                }
                self.buckets.insert(hash, Bucket::One(*scope, posting.clone()));
                for (column, digest) in self.columns.iter_mut().zip(own.digests(row)) {
                    match column {
                        Column::Terms(values) => {
                            values.update(digest, any, HashTrie::default, |buckets| buckets.insert(hash, ()))
                        }
                        Column::Keys(values) => values.add(digest),
                    }
                }
            }
        }
        self.size += 1;
        self.owners.update(&entry.owner, |count| *count += 1);
    }

    pub fn remove(&mut self, entry: &IndexEntry, instance: u16) {
        for (hash, posting) in postings(entry, instance) {
            let own = posting.instance();
            let row = posting.row;
            let before = self.buckets.len();
            for scope in &entry.scopes {
                self.buckets.update_or_remove(
                    hash,
                    |bucket| bucket.terms() == own.terms(row),
                    |bucket| bucket.remove(*scope, &posting),
                );
            }
            for (column, digest) in
                self.columns.iter_mut().zip(own.digests(row)).filter(|_| self.buckets.len() < before)
            {
                match column {
                    Column::Terms(values) => values.update_or_remove(digest, any, |buckets| {
                        buckets.remove(hash, any);
                        !buckets.is_empty()
                    }),
                    Column::Keys(values) => values.remove(digest),
                }
            }
        }
        self.size -= 1;
        self.owners.update_or_remove(&entry.owner, |count| {
            *count -= 1;
            *count > 0
        });
    }

    /// Whether some row may have a value in a column.
    pub fn has_value(&self, column: usize, digest: u64) -> bool {
        match self.columns.is_empty() {
            true => self.buckets.find(hash_of_row_with(0, digest), any).is_some(),
            false => !matches!(self.buckets_with(column, digest), PossibleBuckets::None),
        }
    }

    /// The buckets that may have a value in a column. The table must have several columns.
    pub fn buckets_with(&self, column: usize, digest: u64) -> PossibleBuckets<'_> {
        match &self.columns[column] {
            Column::Terms(values) => values.find(digest, any).map_or(PossibleBuckets::None, PossibleBuckets::Among),
            Column::Keys(values) if values.contains(digest) => PossibleBuckets::Any,
            Column::Keys(_) => PossibleBuckets::None,
        }
    }
}
