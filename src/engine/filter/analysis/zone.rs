//! Finds the area to which a filter confines a record, so that the filter can be indexed in an R-tree.
//!
//! For example, a record passes `distance_km(Place, point(2, 48)) < 10` only if its `Place` intersects the circle of 10
//! km round that point. Only a condition that the whole filter requires counts, not one under OR or NOT.

use std::sync::Arc;

use crate::engine::filter::tree::{Condition, Filter, Predicate, Value};
use crate::engine::graph::{HashedTerm, Scope, record_terms};
use crate::engine::reasoning::Entailed;
use crate::engine::scalar::{Function, Place, Scalar};

/// Beyond this many places, a record counts as being everywhere.
const MAX_PLACES: usize = 1000;

/// The field or fields from which a record's place is read.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum PlaceLocator {
    Field(HashedTerm),
    /// The fields of the longitude and the latitude.
    Point([HashedTerm; 2]),
}

impl PlaceLocator {
    /// The union of all the places that the event's graph has in these fields. `None` if the event is a record that
    /// lacks the first field, which is known without building its graph.
    pub fn read(&self, event: &Entailed) -> Option<Place> {
        let (Self::Field(first) | Self::Point([first, _])) = self;
        if let Some(record) = event.record_in_place() {
            let digest = record_terms::name_digest_of(first.term())?;
            record.values.all_fields().iter().find(|value| value.name_digest == digest)?;
        }
        let view = event.view();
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
        Some(found.map_or_else(Place::everywhere, |values| values.iter().filter_map(place).collect()))
    }
}

impl Filter {
    /// The filter's zone, if it has one: a record passes only if the place that the locator reads intersects this
    /// place.
    pub fn zone(&self) -> Option<(PlaceLocator, Place)> {
        self.zone_of(&self.condition)
    }

    fn zone_of(&self, condition: &Condition) -> Option<(PlaceLocator, Place)> {
        let (places, metres) = match condition {
            Condition::And(parts) => return parts.iter().find_map(|part| self.zone_of(part)),
            Condition::Test(_, predicate) => match &**predicate {
                Predicate::Boolean(Value::Call(Function::Within | Function::Intersects, places)) => (places, 0.0),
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
