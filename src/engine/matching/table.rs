//! The queries of one shape, by their constants.

use std::sync::Arc;

use super::ranges::{Interval, Ranges};
use super::shape::{Filing, Shape};
use super::{CompiledQuery, EventScope, IndexEntry};
use crate::engine::graph::HashedTerm;
use crate::model::collections::{HashMultiset, HashTrie, PersistentMap, hash};
use crate::model::{Key, Owner};

/// One row of one filing of one watcher.
#[derive(Clone)]
pub struct Member {
    pub key: Key,
    pub selector: Arc<CompiledQuery>,
    pub filing: u16,
    row: u32,
}

impl Member {
    pub fn filing(&self) -> &Filing {
        &self.selector.filings[usize::from(self.filing)]
    }

    /// A watcher may be in one cell with several filings.
    fn rank(&self) -> Key {
        Key(self.key.0.wrapping_mul(super::probes::MAX_PROBES as i64).wrapping_add(self.filing.into()))
    }
}

/// The members that have the same constants. Most have them alone.
#[derive(Clone)]
pub enum Cell {
    One(EventScope, Member),
    Many(Arc<Crowd>),
}

#[derive(Clone)]
pub struct Crowd {
    terms: Box<[HashedTerm]>,
    members: Ranges<Member>,
}

impl Cell {
    /// A loose shape's cells have none, and are known by their hashes alone.
    pub fn terms(&self) -> &[HashedTerm] {
        match self {
            Self::One(_, member) => member.filing().terms(member.row),
            Self::Many(many) => &many.terms,
        }
    }

    /// Gives `each` the members in the scopes whose intervals meet `point`.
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

    /// Says whether it has others.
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

/// That of a cell, from those of its constants.
pub fn hash_of_row(digests: impl Iterator<Item = u64>) -> u64 {
    digests.fold(0, |so_far, digest| hash((so_far, digest)))
}

/// What one column has, by the values' digests.
#[derive(Clone)]
enum Column {
    /// With the hashes of the cells that have each.
    Terms(HashTrie<HashTrie<()>>),
    Keys(HashMultiset),
}

/// What a table has for the columns that are bound so far.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    None,
    Among(&'a HashTrie<()>),
    Any,
}

#[derive(Clone)]
pub struct Table {
    pub shape: Arc<Shape>,
    pub cells: HashTrie<Cell>,
    /// With one column, `cells` says the same.
    columns: Vec<Column>,
    /// How many filings it has.
    pub size: usize,
    /// And how many each owner has.
    pub owners: PersistentMap<Owner, usize>,
}

fn any<T>(_: &T) -> bool {
    true
}

/// Each row of one of a watcher's filings, with its cell's hash.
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

    /// The cells that have a value in a column. The table must have several columns.
    pub fn with(&self, column: usize, digest: u64) -> Rows<'_> {
        match &self.columns[column] {
            Column::Terms(values) => values.find(digest, any).map_or(Rows::None, Rows::Among),
            Column::Keys(values) if values.contains(digest) => Rows::Any,
            Column::Keys(_) => Rows::None,
        }
    }
}
