//! The rows that a partition holds.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::engine::scalar::Scalar;
use crate::model::{Id, Key, Label, Lineage, OrderValue, Position, Priority, Timestamp};

/// Estimates of the memory that a row and one of its values take, apart from their text.
const BYTES_PER_ROW: usize = 400;
pub const BYTES_PER_VALUE: usize = 48;

/// What a pattern keeps of a record: the values of its columns, and what a match inherits from its event.
pub struct Row {
    pub position: Position,
    pub consumer: Key,
    pub id: Id,
    /// The value of ORDER BY, if that is not a time.
    pub rank: Option<OrderValue>,
    pub time: Timestamp,
    pub received: Timestamp,
    pub expires: Option<Timestamp>,
    pub priority: Priority,
    pub label: Label,
    pub lineage: Arc<Lineage>,
    /// The value of each column.
    pub values: Box<[Option<Scalar>]>,
    /// For each column, whether the vocabulary declares it to be a string.
    pub strings: Arc<[bool]>,
}

impl Row {
    /// The sort key. Rows with equal keys are sorted by their arrival.
    pub(super) fn order(&self) -> (Option<&OrderValue>, Timestamp) {
        (self.rank.as_ref(), self.time)
    }

    pub(super) fn size(&self) -> usize {
        let text =
            self.values.iter().flatten().map(|value| {
                if matches!(value, Scalar::Text(_) | Scalar::Place(_)) { value.to_string().len() } else { 0 }
            });
        BYTES_PER_ROW + BYTES_PER_VALUE * (self.values.len() + 2 * self.lineage.ancestors.len()) + text.sum::<usize>()
    }
}

/// A row in a partition's buffer.
pub struct HeldRow {
    pub row: Row,
    /// How many budget steps the search spent on this row, which is what it would cost to search it again.
    pub steps: u64,
}

/// A partition's rows in their [order](Row::order). They are numbered from `first`, so dropping old rows does not
/// change the numbers of the others.
#[derive(Default)]
pub struct Rows {
    pub first: usize,
    pub held: VecDeque<HeldRow>,
}

impl Rows {
    pub fn get(&self, row: usize) -> Option<&Row> {
        self.held.get(row.checked_sub(self.first)?).map(|held| &held.row)
    }

    /// One more than the number of the last row.
    pub fn end(&self) -> usize {
        self.first + self.held.len()
    }

    /// A row's time, in milliseconds since the epoch.
    pub fn time(&self, row: usize) -> Option<i64> {
        self.get(row).map(|row| row.time.as_millisecond())
    }

    pub fn is_string(&self, column: Option<usize>) -> bool {
        self.held.front().zip(column).is_some_and(|(held, column)| held.row.strings[column])
    }

    pub fn value(&self, row: usize, column: usize) -> Option<&Scalar> {
        self.get(row)?.values[column].as_ref()
    }
}
