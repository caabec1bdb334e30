//! A set of records, approximated as a union of boxes. Each box is a [`Cell`], which gives some fields a [`Range`] and
//! leaves the others free. Where a set cannot be represented exactly, the region is larger, never smaller.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::budget;
use crate::engine::scalar::{Function, Scalar, Type};

/// A region with more cells than this is replaced with the one cell that encloses them all.
const MAX_CELLS: usize = 64;

/// One end of a range.
#[derive(Clone)]
struct Bound {
    value: Scalar,
    /// Whether the value itself is excluded.
    is_open: bool,
}

/// The values that one field may have: an interval, or a list.
#[derive(Clone, Default)]
pub(super) struct Range {
    /// The lower and the upper end. Both are `None` if `values` is set.
    ends: [Option<Bound>; 2],
    pub values: Option<Vec<Scalar>>,
}

/// The values that one field may have: a range from `min` to `max`, or a list of `values`.
#[derive(PartialEq, Serialize, ToSchema)]
pub struct Extent {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<serde_json::Value>,
    /// If present, the field may have only these values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Vec<serde_json::Value>>,
    /// If true, `min` itself is excluded from the range. Likewise, `below_max` excludes `max`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    above_min: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    below_max: bool,
}

/// The range of each restricted field, by the field's path.
pub(super) type Cell = BTreeMap<String, Range>;

/// A set of records: those that lie in any of its cells. The default is the empty set.
#[derive(Clone, Default)]
pub struct Region(pub(super) Vec<Cell>);

/// How a value inside a range compares with the lower end, and with the upper end.
const INWARDS: [Ordering; 2] = [Ordering::Greater, Ordering::Less];

/// Orders two bounds. `None` if a third value could contradict that order, since the order of text is not always
/// transitive: `9` is below `10`, `10` is below `1a`, and `1a` is below `9`.
fn order(a: &Scalar, b: &Scalar) -> Option<Ordering> {
    let are_texts = a.kind() == Type::Text && b.kind() == Type::Text;
    let is_sure =
        |order: &Ordering| a.interpreted().kind() == b.interpreted().kind() && a.compare_as_text(b) == Some(*order);
    a.compare(b).filter(|order| !are_texts || (is_sure(order) && a.ambiguity() == b.ambiguity()))
}

/// Whether `a` excludes everything that `b` excludes, both being at the same end. `None` if their order is not certain.
fn is_tighter(a: &Bound, b: &Bound, inwards: Ordering) -> Option<bool> {
    order(&a.value, &b.value).map(|order| order == inwards || (order.is_eq() && a.is_open >= b.is_open))
}

impl Range {
    pub fn of(values: Vec<Scalar>) -> Self {
        Self { values: Some(values), ..Self::default() }
    }

    /// The values `x` for which `x comparison value` holds.
    pub fn compared(comparison: Function, value: Scalar) -> Self {
        let ends = match comparison {
            Function::Equal => return Self::of(vec![value]),
            Function::Greater | Function::AtLeast => {
                [Some(Bound { value, is_open: comparison == Function::Greater }), None]
            }
            Function::Less | Function::AtMost => [None, Some(Bound { value, is_open: comparison == Function::Less })],
            _ => [None, None],
        };
        Self { ends, values: None }
    }

    fn contains(&self, value: &Scalar) -> bool {
        budget::charge(1 + self.values.as_ref().map_or(0, Vec::len) as u64);
        let is_inside = |(end, inwards): (&Option<Bound>, _)| {
            // A vocabulary may declare digits to be a string, so either the numeric or the alphabetical order will do.
            end.iter().all(|Bound { value: end, is_open }| {
                let mut orders = [value.compare(end), value.compare_as_text(end)].into_iter().flatten();
                orders.any(|order| order == inwards || (order.is_eq() && !is_open))
                    // Another spelling of the same value may lie on the other side alphabetically.
                    || (end.kind() == Type::Text && value.has_other_spellings())
            })
        };
        self.ends.iter().zip(INWARDS).all(is_inside)
            && self.values.iter().all(|all| all.iter().any(|it| Function::Equal.compares(it, value)))
    }

    /// The intersection, or `None` if it is empty.
    pub fn and(mut self, other: &Self) -> Option<Self> {
        let listed =
            [(&self, other), (other, &self)].into_iter().find_map(|(one, other)| Some((one.values.as_ref()?, other)));
        if let Some((values, other)) = listed {
            let values: Vec<_> = values.iter().filter(|value| other.contains(value)).cloned().collect();
            return (!values.is_empty()).then(|| Self::of(values));
        }
        for ((own, theirs), inwards) in self.ends.iter_mut().zip(&other.ends).zip(INWARDS) {
            if theirs
                .as_ref()
                .is_some_and(|theirs| own.iter().all(|own| is_tighter(theirs, own, inwards) == Some(true)))
            {
                own.clone_from(theirs);
            }
        }
        let [Some(low), Some(high)] = &self.ends else { return Some(self) };
        order(&low.value, &high.value)
            .is_none_or(|order| order.is_lt() || (order.is_eq() && !low.is_open && !high.is_open))
            .then_some(self)
    }

    /// The lower and upper end. For a list they are its least and its greatest value.
    fn outer_ends(&self) -> [Option<Bound>; 2] {
        let Some(values) = &self.values else { return self.ends.clone() };
        INWARDS.map(|inwards| {
            values
                .iter()
                .map(|value| Some(Bound { value: value.clone(), is_open: false }))
                .reduce(|a, b| looser(a, b, inwards))
                .flatten()
        })
    }

    /// The smallest range that contains both.
    fn enclosing(self, other: &Self) -> Self {
        if let Some((own, more)) = self.values.as_ref().zip(other.values.as_ref()) {
            return Self::of(own.iter().chain(more.iter().filter(|value| !self.contains(value))).cloned().collect());
        }
        let [a, b] = self.outer_ends();
        let [c, d] = other.outer_ends();
        Self { ends: [looser(a, c, INWARDS[0]), looser(b, d, INWARDS[1])], values: None }
    }

    fn extent(&self) -> Extent {
        let is_ordered = self.values.iter().flatten().all(|value| value.magnitude().is_some());
        let ends = if is_ordered { self.outer_ends() } else { [None, None] };
        let [above_min, below_max] = ends.each_ref().map(|end| end.as_ref().is_some_and(|end| end.is_open));
        let [min, max] = ends.map(|end| end.map(|end| end.value.to_json()));
        Extent {
            min,
            max,
            values: self.values.as_ref().map(|all| all.iter().map(Scalar::to_json).collect()),
            above_min,
            below_max,
        }
    }
}

fn looser(a: Option<Bound>, b: Option<Bound>, inwards: Ordering) -> Option<Bound> {
    let (a, b) = a.zip(b)?;
    Some(if is_tighter(&a, &b, inwards)? { b } else { a })
}

impl Region {
    pub fn everything() -> Self {
        Self(vec![Cell::new()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The union.
    pub fn or(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        if self.0.len() > MAX_CELLS { Self(vec![self.enclosing_cell()]) } else { self }
    }

    /// The smallest cell that contains all the cells.
    fn enclosing_cell(&self) -> Cell {
        let around = |all: Cell, cell: Cell| {
            all.into_iter()
                .filter_map(|(path, range)| Some((path.clone(), range.enclosing(cell.get(&path)?))))
                .collect()
        };
        self.0.iter().cloned().reduce(around).unwrap_or_default()
    }

    /// The extent of each field that is restricted in every cell, by the field's path.
    pub fn field_extents(&self) -> BTreeMap<String, Extent> {
        let bounded = self
            .enclosing_cell()
            .into_iter()
            .filter(|(_, range)| range.values.is_some() || range.ends.iter().any(Option::is_some));
        bounded.map(|(path, range)| (path, range.extent())).collect()
    }
}
