//! The aggregates of a window, such as `AVG(temp)`.
//!
//! Each record is reduced to one [`Accumulator`] for each aggregate, and accumulators are merged. So a window takes the
//! same memory however many records it has. As in SQL, NULL is left out.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::check::Catalogue;
use super::evaluate::EvalContext;
use super::match_recognize::sort_value;
use super::tree::ValueExpression;
use crate::engine::budget;
use crate::engine::scalar::{Number, Scalar, Type};
use crate::model::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum AggregateKind {
    Count,
    Sum,
    Average,
    Min,
    Max,
    First,
    Last,
}

impl AggregateKind {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "count" => Self::Count,
            "sum" => Self::Sum,
            "avg" => Self::Average,
            "min" => Self::Min,
            "max" => Self::Max,
            "first" => Self::First,
            "last" => Self::Last,
            _ => return None,
        })
    }
}

/// One aggregate function with its argument.
pub struct Aggregate {
    pub(super) kind: AggregateKind,
    /// `None` for `COUNT(*)`.
    pub(super) argument: Option<ValueExpression>,
}

/// What an aggregate keeps of some records. Its fields are a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Accumulator {
    count: u64,
    /// The sum, or the value that is picked.
    value: Option<Scalar>,
    /// The time of the record that a picked value is from, in milliseconds since the epoch.
    time: i64,
}

impl Accumulator {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + if let Some(Scalar::Text(text)) = &self.value { text.len() } else { 0 }
    }
}

/// Whether `new` is further towards `wanted` than `best`. Text such as `n/a` never wins over a number or a time.
fn beats(new: &Scalar, best: &Scalar, wanted: Ordering) -> bool {
    match (new.kind() == Type::Text, best.kind() == Type::Text) {
        (is_text, is_best_text) if is_text != is_best_text => is_best_text,
        _ => new.compare_as_text(best) == Some(wanted),
    }
}

/// Adds the values at the end of a path, through any lists.
fn collect_values(json: &Json, path: &[&str], found: &mut Vec<Scalar>) {
    budget::charge(1);
    match (json, path) {
        (Json::Array(items), _) => items.iter().for_each(|item| collect_values(item, path, found)),
        (_, [name, rest @ ..]) => json.get(name).into_iter().for_each(|inner| collect_values(inner, rest, found)),
        (_, []) => found.extend(Scalar::of_json(json)),
    }
}

impl Aggregate {
    /// The accumulator of one record, which happened at `time`. Each value of a repeated field counts.
    ///
    /// `published` is the record's JSON, if it may have lists. Only that has the values which a list has twice.
    pub fn read(&self, context: &EvalContext<'_>, published: Option<&Json>, time: i64) -> Accumulator {
        let Some(argument) = &self.argument else { return Accumulator { count: 1, value: None, time } };
        let is_string = || context.catalogue.is_some_and(|catalogue| argument.is_string(catalogue));
        let mut all = Accumulator::default();
        let mut values = argument.values(context);
        if let Some((record, path)) = published.zip(argument.event_path()) {
            let mut listed = Vec::new();
            collect_values(record, &path, &mut listed);
            values = if listed.len() > values.len() { listed } else { values };
        }
        for value in values {
            let value = match self.kind {
                AggregateKind::Count => None,
                AggregateKind::Sum | AggregateKind::Average => match value.to(Type::Number) {
                    Some(number) => Some(number.into_owned()),
                    None => continue,
                },
                AggregateKind::Min | AggregateKind::Max => Some(sort_value(&value, is_string()).into_owned()),
                AggregateKind::First | AggregateKind::Last => Some(value),
            };
            self.merge(&mut all, &Accumulator { count: 1, value, time });
        }
        all
    }

    /// Adds the records of `more`. Of two with the same time, the one in `more` is the later.
    pub fn merge(&self, all: &mut Accumulator, more: &Accumulator) {
        let is_picked = match (self.kind, &all.value, &more.value) {
            _ if more.count == 0 => false,
            _ if all.count == 0 => true,
            (AggregateKind::Sum | AggregateKind::Average, Some(Scalar::Number(sum)), Some(Scalar::Number(other))) => {
                all.value = sum.plus(other).map(Scalar::Number);
                false
            }
            // A sum that has no result, as that of both infinities, stays without one.
            (AggregateKind::Sum | AggregateKind::Average, _, other) => other.is_none(),
            (AggregateKind::Min, Some(best), Some(new)) => beats(new, best, Ordering::Less),
            (AggregateKind::Max, Some(best), Some(new)) => beats(new, best, Ordering::Greater),
            (AggregateKind::First, ..) => more.time < all.time,
            (AggregateKind::Last, ..) => more.time >= all.time,
            _ => false,
        };
        if is_picked {
            (all.value, all.time) = (more.value.clone(), more.time);
        }
        all.count += more.count;
    }

    /// The aggregate's value. `None` is NULL.
    pub fn result(&self, all: Accumulator) -> Option<Scalar> {
        let count = Number::Integer(all.count.cast_signed());
        match (self.kind, all.value) {
            (AggregateKind::Count, _) => Some(Scalar::Number(count)),
            (AggregateKind::Average, Some(Scalar::Number(sum))) => sum.divided_by(&count).map(Scalar::Number),
            (_, value) => value,
        }
    }

    /// Checks the argument's names and types, and gives the type of the result.
    pub(super) fn infer_type(&self, catalogue: &dyn Catalogue, warnings: &mut Vec<String>) -> Result<Type> {
        let Some(argument) = &self.argument else { return Ok(Type::Number) };
        match (self.kind, argument.infer_type(&[], catalogue, warnings)?) {
            (AggregateKind::Count, _) | (AggregateKind::Sum | AggregateKind::Average, Type::Number | Type::Any) => {
                Ok(Type::Number)
            }
            (AggregateKind::Sum | AggregateKind::Average, kind) => {
                Err(Error::invalid(format!("SUM and AVG need numbers, and not {kind}")))
            }
            (_, kind) => Ok(kind),
        }
    }
}
