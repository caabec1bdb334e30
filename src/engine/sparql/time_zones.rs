//! Takes a time without a zone to be in UTC when it is compared with one that has a zone. The evaluator alone would
//! find their order unknown.

use oxigraph::model::{Literal, Term};
use oxsdatatypes::TimezoneOffset;
use spareval::ExpressionTerm;

use crate::engine::graph::vocabulary::XSD;

/// Whether a literal is of a datatype that may have a zone.
pub(super) fn is_time(literal: &Literal) -> bool {
    let name = literal.datatype().as_str().strip_prefix(XSD);
    name.is_some_and(|name| name == "time" || name.starts_with("date") || name.starts_with('g'))
}

/// The term with the zone UTC, if it is a time that has none.
fn in_utc(literal: &Literal) -> Option<Term> {
    use ExpressionTerm::*;
    let utc = Some(TimezoneOffset::UTC);
    let zoned = match ExpressionTerm::from(Term::from(literal.clone())) {
        DateTimeLiteral(it) if it.timezone().is_none() => DateTimeLiteral(it.adjust(utc)?),
        TimeLiteral(it) if it.timezone().is_none() => TimeLiteral(it.adjust(utc)?),
        DateLiteral(it) if it.timezone().is_none() => DateLiteral(it.adjust(utc)?),
        GYearLiteral(it) if it.timezone().is_none() => GYearLiteral(it.adjust(utc)?),
        GYearMonthLiteral(it) if it.timezone().is_none() => GYearMonthLiteral(it.adjust(utc)?),
        GMonthLiteral(it) if it.timezone().is_none() => GMonthLiteral(it.adjust(utc)?),
        GMonthDayLiteral(it) if it.timezone().is_none() => GMonthDayLiteral(it.adjust(utc)?),
        GDayLiteral(it) if it.timezone().is_none() => GDayLiteral(it.adjust(utc)?),
        _ => return None,
    };
    Some(zoned.into())
}

/// Both terms with a zone, if they are times of which exactly one has none.
pub(super) fn align_zones(a: &Term, b: &Term) -> Option<[Term; 2]> {
    let (Term::Literal(first), Term::Literal(second)) = (a, b) else { return None };
    if !is_time(first) || !is_time(second) {
        return None;
    }
    match (in_utc(first), in_utc(second)) {
        (Some(a), None) => Some([a, b.clone()]),
        (None, Some(b)) => Some([a.clone(), b]),
        _ => None,
    }
}
