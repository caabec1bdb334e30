//! A total order of terms that agrees with SPARQL's `<` wherever that is defined.
//!
//! Each term is mapped to a sort key in text: one letter for its kind, followed by its value in a form that sorts
//! correctly. ORDER BY, MIN and MAX all use these keys.

use std::cmp::Ordering;

use oxigraph::model::vocab::xsd;
use oxigraph::model::{NamedNode, Term};
use oxsdatatypes::{Decimal, Double, Duration};
use spareval::{AggregateFunctionAccumulator, ExpressionTerm};

use super::internal_function::FUNCTION_NAMESPACE;
use super::spelling::{evaluable, unmasked};

/// Where a number or a point in time lies on its axis, for indexes of ranges.
#[derive(Clone, Copy)]
pub struct Magnitude {
    pub value: f64,
    /// How far off `value` may be when SPARQL converts the term to compare it with a value of another type.
    pub tolerance: f64,
}

impl Magnitude {
    /// `None` for NaN, and for a term that is neither a number nor a point in time.
    pub fn of(term: &Term) -> Option<Self> {
        let Term::Literal(literal) = term else { return None };
        if literal.language().is_some() || literal.datatype() == xsd::STRING {
            return None;
        }
        if literal.datatype() == xsd::INTEGER
            && let Ok(integer) = literal.value().parse::<i32>()
        {
            return Self::with_precision(integer, 1e-12);
        }
        match ExpressionTerm::from(evaluable(term.clone())) {
            ExpressionTerm::IntegerLiteral(value) => Self::with_precision(value, 1e-12),
            ExpressionTerm::DecimalLiteral(value) => Self::with_precision(value, 1e-12),
            ExpressionTerm::DoubleLiteral(value) => Self::with_precision(value, 1e-12),
            ExpressionTerm::FloatLiteral(value) => Self::with_precision(value, 1e-6),
            ExpressionTerm::DateTimeLiteral(value) => Self::with_precision(seconds(value.to_be_bytes()), 1e-12),
            ExpressionTerm::DateLiteral(value) => Self::with_precision(seconds(value.to_be_bytes()), 1e-12),
            ExpressionTerm::TimeLiteral(value) => Self::with_precision(seconds(value.to_be_bytes()), 1e-12),
            _ => None,
        }
    }

    fn with_precision(value: impl Into<Double>, precision: f64) -> Option<Self> {
        let value = f64::from(value.into());
        let tolerance = if value.is_finite() { value.abs() * precision } else { 0.0 };
        (!value.is_nan()).then_some(Self { value, tolerance })
    }
}

/// The seconds since the calendar's start, from the binary form of a date or time. One that has no zone is taken to be
/// in UTC.
fn seconds([timestamp @ .., _, _]: [u8; 18]) -> Decimal {
    Decimal::from_be_bytes(timestamp)
}

/// Text that sorts as the term does under ORDER BY.
pub(super) fn sort_key(term: &Term) -> String {
    use ExpressionTerm::*;
    let exact =
        |value: Decimal| format!("{:032x}", i128::from_be_bytes(value.to_be_bytes()).cast_unsigned() ^ (1 << 127));
    let number = |rough: Double, precise: Option<Decimal>| {
        // Adding zero makes -0 equal to 0; flipping the bits makes them sort as the number does.
        let bits = (f64::from(rough) + 0.0).to_bits();
        let ordered = if bits >> 63 == 0 { bits | (1 << 63) } else { !bits };
        format!("c{ordered:016x}{}", exact(precise.or_else(|| rough.try_into().ok()).unwrap_or_default()))
    };
    let duration = |value: Duration| {
        let days = (value.years() as f64 * 12.0 + value.months() as f64) * 30.436_875 + value.days() as f64;
        let minutes = (days * 24.0 + value.hours() as f64) * 60.0 + value.minutes() as f64;
        format!("h{}", number(Double::from(minutes * 60.0) + value.seconds().into(), None))
    };
    match ExpressionTerm::from(term.clone()) {
        BlankNode(node) => format!("a{}", node.as_str()),
        NamedNode(iri) => format!("b{}", iri.as_str()),
        IntegerLiteral(value) => number(value.into(), Some(value.into())),
        DecimalLiteral(value) => number(value.into(), Some(value)),
        FloatLiteral(value) => number(value.into(), None),
        DoubleLiteral(value) => number(value, None),
        BooleanLiteral(value) => format!("d{value}"),
        DateTimeLiteral(value) => format!("e{}", exact(seconds(value.to_be_bytes()))),
        DateLiteral(value) => format!("e{}", exact(seconds(value.to_be_bytes()))),
        GYearLiteral(value) => format!("e{}", exact(seconds(value.to_be_bytes()))),
        GYearMonthLiteral(value) => format!("e{}", exact(seconds(value.to_be_bytes()))),
        TimeLiteral(value) => format!("f{}", exact(seconds(value.to_be_bytes()))),
        GMonthLiteral(value) => format!("g{}", exact(seconds(value.to_be_bytes()))),
        GMonthDayLiteral(value) => format!("g{}", exact(seconds(value.to_be_bytes()))),
        GDayLiteral(value) => format!("g{}", exact(seconds(value.to_be_bytes()))),
        DurationLiteral(value) => duration(value),
        YearMonthDurationLiteral(value) => duration(value.into()),
        DayTimeDurationLiteral(value) => duration(value.into()),
        _ => match term {
            Term::Literal(text) => {
                format!("i{}\0{}\0{}", text.value(), text.language().unwrap_or_default(), text.datatype())
            }
            other => format!("j{other}"),
        },
    }
}

/// The accumulator of MIN or MAX, in the order of ORDER BY.
pub(super) struct MinMax {
    /// How the result compares with all other terms: `Less` for MIN, and `Greater` for MAX.
    side: Ordering,
    /// The sort key of the best term so far, and that term.
    best_so_far: Option<(String, Term)>,
}

impl MinMax {
    pub fn new(side: Ordering) -> Self {
        Self { side, best_so_far: None }
    }

    pub fn iri(side: Ordering) -> NamedNode {
        NamedNode::new_unchecked(format!("{FUNCTION_NAMESPACE}{}", if side.is_lt() { "Min" } else { "Max" }))
    }
}

impl AggregateFunctionAccumulator for MinMax {
    fn accumulate(&mut self, term: Term) {
        let key = sort_key(&evaluable(unmasked(term.clone())));
        if self.best_so_far.as_ref().is_none_or(|(best, _)| key.cmp(best) == self.side) {
            self.best_so_far = Some((key, term));
        }
    }

    fn finish(&mut self) -> Option<Term> {
        self.best_so_far.take().map(|(_, term)| term)
    }
}
