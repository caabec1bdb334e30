//! A place that a filter keeps a record to, by which an R-tree can find the filter.

use std::sync::Arc;

use super::tree::{Condition, Filter, Predicate, Value};
use crate::engine::graph::{HashedTerm, Scope, View};
use crate::engine::scalar::{Function, Place, Scalar};

/// Beyond this many places, a record counts as being everywhere.
const MAX_PLACES: usize = 1000;

/// Where a record has its place.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum PlaceLocator {
    Field(HashedTerm),
    /// The longitude's field, and the latitude's.
    Point([HashedTerm; 2]),
}

impl PlaceLocator {
    /// All that any record of an event may have there.
    pub fn read(&self, view: View<'_>) -> Place {
        let values = |field: &HashedTerm| {
            let triples =
                view.find(field).into_iter().flat_map(|id| view.matching([None, Some(id), None], Scope::Both));
            triples
                .filter_map(|[.., value]| Scalar::of_term(view.value_of(value)?))
                .take(MAX_PLACES + 1)
                .collect::<Vec<_>>()
        };
        let found = match self {
            Self::Field(field) => Some(values(field)).filter(|all| all.len() <= MAX_PLACES),
            Self::Point(fields) => {
                Some(fields.each_ref().map(values)).filter(|[x, y]| x.len() * y.len() <= MAX_PLACES).map(|[x, y]| {
                    x.iter().flat_map(|x| y.iter().filter_map(move |y| Function::Point.apply(&[x, y]))).collect()
                })
            }
        };
        let place = |value: &Scalar| value.to_place().map(Arc::unwrap_or_clone);
        found.map_or_else(Place::everywhere, |values| values.iter().filter_map(place).collect())
    }
}

impl Filter {
    /// A record passes only if its place there intersects this one.
    pub fn zone(&self) -> Option<(PlaceLocator, Place)> {
        self.zone_of(&self.condition)
    }

    fn zone_of(&self, condition: &Condition) -> Option<(PlaceLocator, Place)> {
        let (places, metres) = match condition {
            Condition::All(parts) => return parts.iter().find_map(|part| self.zone_of(part)),
            Condition::Test(_, predicate) => match &**predicate {
                Predicate::Holds(Value::Call(Function::Within | Function::Intersects, places)) => (places, 0.0),
                Predicate::Compare(
                    Value::Call(function, places),
                    Function::Less | Function::AtMost,
                    Value::Constant(limit),
                ) => (places, function.metres()? * limit.magnitude()?),
                _ => return None,
            },
            _ => return None,
        };
        let ([Value::Constant(Scalar::Place(zone)), own] | [own, Value::Constant(Scalar::Place(zone))]) = &places[..]
        else {
            return None;
        };
        let predicate = |value: &Value| {
            if let Value::Field(step) = value { self.paths.steps[*step].predicate.clone() } else { None }
        };
        let locator = match own {
            Value::Call(Function::Point, axes) => {
                PlaceLocator::Point([predicate(axes.first()?)?, predicate(axes.get(1)?)?])
            }
            field => PlaceLocator::Field(predicate(field)?),
        };
        Some((locator, zone.buffered(metres).ok()?))
    }
}
