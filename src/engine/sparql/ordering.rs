//! A total order of terms that agrees with SPARQL's `<` wherever that is defined.

use std::cmp::Ordering;

use oxigraph::model::{NamedNode, Term};
use oxsdatatypes::{Decimal, Double, Duration};
use spareval::{AggregateFunctionAccumulator, ExpressionTerm};

use super::FUNCTION_NAMESPACE;
use super::spelling::{unveiled, valued};

/// Where a number or a point in time lies on its axis, and how far off that may be when SPARQL
/// converts it to compare it with a value of another type.
pub fn magnitude(term: &Term) -> Option<(f64, f64)> {
    let Term::Literal(literal) = term else { return None };
    if literal.language().is_some() || literal.datatype() == oxigraph::model::vocab::xsd::STRING {
        return None;
    }
    if literal.datatype() == oxigraph::model::vocab::xsd::INTEGER
        && let Ok(whole) = literal.value().parse::<i32>()
    {
        return Some((whole.into(), f64::from(whole).abs() * 1e-12));
    }
    let (value, precision) = match ExpressionTerm::from(valued(term.clone())) {
        ExpressionTerm::IntegerLiteral(value) => (Double::from(value), 1e-12),
        ExpressionTerm::DecimalLiteral(value) => (Double::from(value), 1e-12),
        ExpressionTerm::DoubleLiteral(value) => (value, 1e-12),
        ExpressionTerm::FloatLiteral(value) => (Double::from(value), 1e-6),
        ExpressionTerm::DateTimeLiteral(value) => (Double::from(seconds(value.to_be_bytes())), 1e-12),
        ExpressionTerm::DateLiteral(value) => (Double::from(seconds(value.to_be_bytes())), 1e-12),
        ExpressionTerm::TimeLiteral(value) => (Double::from(seconds(value.to_be_bytes())), 1e-12),
        _ => return None,
    };
    let value = f64::from(value);
    (!value.is_nan()).then(|| (value, if value.is_finite() { value.abs() * precision } else { 0.0 }))
}

/// The seconds since the calendar's start, with a time that has no zone taken as UTC.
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

/// MIN or MAX, in the order of ORDER BY.
pub(super) struct Extreme {
    /// Of all the others, on which it lies.
    side: Ordering,
    /// With its sort key.
    found: Option<(String, Term)>,
}

impl Extreme {
    pub fn on(side: Ordering) -> Self {
        Self { side, found: None }
    }

    pub fn iri(side: Ordering) -> NamedNode {
        NamedNode::new_unchecked(format!("{FUNCTION_NAMESPACE}{}", if side.is_lt() { "Min" } else { "Max" }))
    }
}

impl AggregateFunctionAccumulator for Extreme {
    fn accumulate(&mut self, term: Term) {
        let key = sort_key(&valued(unveiled(term.clone())));
        if self.found.as_ref().is_none_or(|(best, _)| key.cmp(best) == self.side) {
            self.found = Some((key, term));
        }
    }

    fn finish(&mut self) -> Option<Term> {
        self.found.take().map(|(_, term)| term)
    }
}
