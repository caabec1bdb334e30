//! Fuzzy terms, as they are stored.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{Error, Id, Result};

/// The shape of a fuzzy term. Membership rises from 0 to 1 between the first two corners, and falls again between the
/// last two. An open end has two infinite corners, which are null in JSON.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "[Option<f64>; 4]")]
pub struct Trapezoid(pub [f64; 4]);

/// The fuzzy terms of one field, by name.
pub type Terms = IndexMap<String, Trapezoid>;

/// A term that an entry's expressions name, with the shape that its vocabulary gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoundTerm {
    /// The field, as the expression has it.
    pub path: String,
    pub name: String,
    pub vocabulary: Id,
    /// The field, as the vocabulary has it.
    pub field: String,
    pub shape: Trapezoid,
}

impl Trapezoid {
    pub fn new(corners @ [a, b, c, d]: [f64; 4]) -> Result<Self> {
        let is_edge =
            |foot: f64, top: f64, open: f64| (foot == open && top == open) || (foot.abs() < 1e300 && top.abs() < 1e300);
        match corners.is_sorted() && is_edge(a, b, f64::NEG_INFINITY) && is_edge(d, c, f64::INFINITY) {
            true => Ok(Self(corners)),
            false => Err(Error::invalid("the numbers must not descend; an open end is two nulls")),
        }
    }

    /// The alpha cut: the interval in which membership is at least `height`.
    pub fn cut(self, height: f64) -> [f64; 2] {
        let [a, b, c, d] = self.0;
        [(a, b), (d, c)].map(|(foot, top)| if foot == top { foot } else { foot + height * (top - foot) })
    }
}

/// Writes a whole number without a decimal point.
impl Serialize for Trapezoid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let written = |corner: f64| {
            if corner.fract() == 0.0 && corner.abs() < 1e15 { (corner as i64).into() } else { corner.into() }
        };
        <[serde_json::Value; 4]>::serialize(&self.0.map(written), serializer)
    }
}

impl TryFrom<[Option<f64>; 4]> for Trapezoid {
    type Error = Error;

    fn try_from([a, b, c, d]: [Option<f64>; 4]) -> Result<Self> {
        let low = f64::NEG_INFINITY;
        let high = f64::INFINITY;
        Self::new([a.unwrap_or(low), b.unwrap_or(low), c.unwrap_or(high), d.unwrap_or(high)])
    }
}
