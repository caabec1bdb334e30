//! Registers: the running state from which a reference such as `SUM(B.v)` or `FIRST(A.v)` is read, so that a run never
//! has to scan its rows again.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::row::Rows;
use crate::engine::filter::{ReferenceKind, RowReference, sort_value};
use crate::engine::scalar::{Number, Scalar, Type};

/// What a run remembers for one reference. Which fields are used depends on the kind of reference.
#[derive(Clone, Default, PartialEq)]
pub struct Register {
    /// How many rows or values have been seen. For CLASSIFIER it is the last row's variable instead.
    count: usize,
    /// The numbers of the rows that FIRST, LAST, MIN or MAX may pick.
    rows: SmallVec<[usize; 1]>,
    sum: Option<Number>,
}

impl Hash for Register {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.count, &self.rows, self.sum.as_ref().map(|sum| sum.to_f64().to_bits())).hash(state);
    }
}

impl Register {
    /// Updates the register for a row that has matched `variable`.
    pub fn update(&mut self, reference: &RowReference, variable: u8, row: usize, rows: &Rows) {
        if reference.variables & (1 << variable) == 0 {
            return;
        }
        let value = |row| rows.value(row, reference.column?);
        match reference.kind {
            ReferenceKind::Current => {}
            ReferenceKind::Classifier => self.count = variable.into(),
            ReferenceKind::First(offset) if self.rows.is_empty() => {
                self.rows.extend((self.count == offset).then_some(row));
                self.count += 1;
            }
            ReferenceKind::First(_) => {}
            ReferenceKind::Last(offset) => {
                if self.rows.len() > offset {
                    self.rows.remove(0);
                }
                self.rows.push(row);
            }
            ReferenceKind::Count => self.count += usize::from(reference.column.is_none() || value(row).is_some()),
            ReferenceKind::Sum | ReferenceKind::Average => {
                if let Some(Scalar::Number(number)) = value(row).and_then(|value| value.to(Type::Number)).as_deref() {
                    self.sum = if self.count == 0 {
                        Some(number.clone())
                    } else {
                        self.sum.as_ref().and_then(|sum| sum.plus(number))
                    };
                    self.count += 1;
                }
            }
            ReferenceKind::Min | ReferenceKind::Max => {
                // Text that reads as a number is compared as one, since CSV has only text.
                let wanted = if reference.kind == ReferenceKind::Min { Ordering::Less } else { Ordering::Greater };
                let beats = |new: &Scalar, best: &Scalar| {
                    if rows.is_string(reference.column) {
                        return new.compare_as_text(best) == Some(wanted);
                    }
                    let new = new.interpreted();
                    let best = best.interpreted();
                    // A value such as `n/a` cannot be ordered against numbers, and must not win over them.
                    new.compare(&best).map_or(best.kind() == Type::Text, |order| order == wanted)
                };
                let best = self.rows.first().and_then(|best| value(*best));
                if value(row).is_some_and(|new| best.is_none_or(|best| beats(new, best))) {
                    self.rows = [row].into();
                }
            }
        }
    }

    /// The reference's value, where `current` is the number of the run's last row. `None` is NULL.
    pub fn value<'a>(
        &self,
        reference: &RowReference,
        current: usize,
        rows: &'a Rows,
        variables: &[String],
    ) -> Option<Cow<'a, Scalar>> {
        let count = Number::Integer(self.count as i64);
        let number = |number| Some(Cow::Owned(Scalar::Number(number)));
        let row = match reference.kind {
            ReferenceKind::Current => current,
            ReferenceKind::Last(offset) if self.rows.len() <= offset => return None,
            ReferenceKind::First(_) | ReferenceKind::Last(_) | ReferenceKind::Min | ReferenceKind::Max => {
                *self.rows.first()?
            }
            ReferenceKind::Count => return number(count),
            ReferenceKind::Sum => return number(self.sum.clone()?),
            ReferenceKind::Average => return number(self.sum.as_ref()?.divided_by(&count)?),
            ReferenceKind::Classifier => return Some(Cow::Owned(Scalar::text(variables[self.count].as_str()))),
        };
        let value = rows.value(row.checked_sub(reference.back)?, reference.column?)?;
        let was_compared = matches!(reference.kind, ReferenceKind::Min | ReferenceKind::Max);
        Some(if was_compared { sort_value(value, rows.is_string(reference.column)) } else { Cow::Borrowed(value) })
    }
}
