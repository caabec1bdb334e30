//! The queries of one shape, by their constants.

use std::sync::Arc;

use super::Watcher;
use super::bag::{Bag, Map, take_out};
use super::ranges::Ranges;
use super::shape::{Filing, Shape, Tuple};
use crate::graph::Hashed;
use crate::model::{Key, Owner};

/// One filing of one watcher.
#[derive(Clone)]
pub struct Member {
    pub watcher: Arc<Watcher>,
    /// Which of its selector's filings.
    pub filing: usize,
}

impl Member {
    pub fn filing(&self) -> &Filing {
        &self.watcher.selector.filings[self.filing]
    }

    /// A watcher may be in one table several times.
    fn key(&self) -> Key {
        Key(self.watcher.key.0.wrapping_mul(super::probes::MOST_PROBES as i64).wrapping_add(self.filing as i64))
    }
}

/// The members that share a tuple.
#[derive(Clone)]
pub struct Cell {
    serial: u64,
    pub members: Ranges<Member>,
}

#[derive(Clone)]
pub struct Table {
    pub shape: Arc<Shape>,
    pub cells: Map<Tuple, Cell>,
    /// For each column and value, the tuples that have it. With one column, `cells` says the same.
    postings: Vec<Map<Hashed, Bag<u64, Tuple>>>,
    pub members: Bag<Key, Member>,
    /// How many members each owner has.
    pub owners: Map<Owner, usize>,
    next_serial: u64,
}

impl Table {
    pub fn new(shape: Arc<Shape>) -> Self {
        let columns = shape.columns.len();
        Self {
            shape,
            cells: Map::default(),
            postings: vec![Map::default(); if columns > 1 { columns } else { 0 }],
            members: Bag::default(),
            owners: Map::default(),
            next_serial: 0,
        }
    }

    pub fn insert(&mut self, member: &Member) {
        let filing = member.filing();
        for tuple in &filing.tuples {
            let cell = self.cells.entry(Arc::clone(tuple)).or_insert_with(|| {
                self.next_serial += 1;
                for (postings, value) in self.postings.iter_mut().zip(tuple.iter()) {
                    postings.entry(value.clone()).or_default().insert(self.next_serial, Arc::clone(tuple));
                }
                Cell { serial: self.next_serial, members: Ranges::default() }
            });
            cell.members.insert(filing.interval, member.key(), member.clone());
        }
        self.members.insert(member.key(), member.clone());
        *self.owners.entry(member.watcher.owner.clone()).or_default() += 1;
    }

    pub fn remove(&mut self, member: &Member) {
        let filing = member.filing();
        for tuple in &filing.tuples {
            let Some(cell) = self.cells.get_mut(tuple) else { continue };
            cell.members.remove(filing.interval, member.key());
            if cell.members.is_empty() {
                for (postings, value) in self.postings.iter_mut().zip(tuple.iter()) {
                    take_out(postings, value, &cell.serial);
                }
                self.cells.remove(tuple);
            }
        }
        self.members.remove(&member.key());
        match self.owners.get_mut(&member.watcher.owner) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.owners.remove(&member.watcher.owner)),
        }
    }

    /// The tuples that have a value in a column. The table must have several columns.
    pub fn with(&self, column: usize, value: &Hashed) -> Option<&Bag<u64, Tuple>> {
        self.postings[column].get(value)
    }
}
