//! Lets rules match literals by value while the graph keeps them as they were written.
//!
//! A *spelling* is a literal's lexical form with its datatype. `3`, `"03"^^xsd:int` and `3.0` are three spellings of
//! one value. One spelling of each value is *canonical*, here `3`. When a layer gets a literal in another spelling, it
//! lists that under the canonical one. A look-up by value then tries each spelling in the list.
//!
//! Plain data, no locks.

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Term};
use oxsdatatypes::{
    Boolean, Date, DateTime, DayTimeDuration, Double, Duration, Float, GYear, GYearMonth, Time, TimezoneOffset,
    YearMonthDuration,
};
use smallvec::SmallVec;

use super::vocabulary::XSD;
use super::xsd::{STRING_TYPES, integer_range, is_string_of};
use super::{HashedTerm, TermId};
use crate::model::collections::ShardedMap;

/// One layer's literals that are not canonical. Most literals are, and need no entry.
#[derive(Clone, Default)]
pub(super) struct Spellings {
    /// The canonical spelling of each such literal.
    canonical: ShardedMap<TermId, TermId>,
    /// The reverse: the other spellings of each canonical literal.
    others: ShardedMap<TermId, SmallVec<[TermId; 2]>>,
}

impl Spellings {
    pub fn add(&mut self, spelling: TermId, canonical: TermId) {
        self.canonical.get_or_insert_with(spelling, || canonical);
        self.others.get_or_default(canonical).push(spelling);
    }

    pub fn canonical(&self, id: TermId) -> Option<TermId> {
        self.canonical.get(&id).copied()
    }

    pub fn others(&self, canonical: TermId) -> &[TermId] {
        self.others.get(&canonical).map_or(&[], |others| others)
    }
}

impl HashedTerm {
    /// The canonical spelling of the term. Two terms have the same value if this is the same for both.
    pub fn canonical(&self) -> Self {
        canonical_if_different(self.term()).map_or_else(|| self.clone(), Self::new)
    }
}

/// The canonical spelling of a term's value, if it differs from the term's own.
pub(super) fn canonical_if_different(term: &Term) -> Option<Literal> {
    let Term::Literal(literal) = term else { return None };
    if literal.datatype() == xsd::STRING {
        return None;
    }
    canonical(literal).filter(|canonical| canonical != literal)
}

/// The canonical spelling of a literal. `None` if it is ill typed, or of a datatype whose values are known only by
/// their spelling.
///
/// Numbers of all types can be equal, as they can in SPARQL's `=`: a float stands for the shortest decimal that parses
/// to it. A time without a zone is in UTC.
pub(super) fn canonical(literal: &Literal) -> Option<Literal> {
    const UTC: Option<TimezoneOffset> = Some(TimezoneOffset::UTC);
    // A day or a year in another zone is another span of time, so it keeps its zone.
    let own_or_utc = |zone: Option<TimezoneOffset>| zone.or(UTC);
    let text = literal.value();
    let name = literal.datatype().as_str().strip_prefix(XSD)?;
    Some(match name {
        "integer" => canonical_decimal(text).filter(|_| !text.contains('.'))?,
        "decimal" => canonical_decimal(text)?,
        "double" => canonical_float(&f64::from(text.parse::<Double>().ok()?).to_string())?,
        "float" => canonical_float(&f32::from(text.parse::<Float>().ok()?).to_string())?,
        "boolean" => text.parse::<Boolean>().ok()?.into(),
        "dateTime" | "dateTimeStamp" => text.parse::<DateTime>().ok()?.adjust(UTC)?.into(),
        "time" => text.parse::<Time>().ok()?.adjust(UTC)?.into(),
        "date" => text.parse::<Date>().ok().and_then(|it| it.adjust(own_or_utc(it.timezone_offset())))?.into(),
        "gYear" => text.parse::<GYear>().ok().and_then(|it| it.adjust(own_or_utc(it.timezone_offset())))?.into(),
        "gYearMonth" => {
            text.parse::<GYearMonth>().ok().and_then(|it| it.adjust(own_or_utc(it.timezone_offset())))?.into()
        }
        "duration" => text.parse::<Duration>().ok()?.into(),
        "dayTimeDuration" => Duration::from(text.parse::<DayTimeDuration>().ok()?).into(),
        "yearMonthDuration" => Duration::from(text.parse::<YearMonthDuration>().ok()?).into(),
        "hexBinary" if text.len().is_multiple_of(2) && text.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
            Literal::new_typed_literal(text.to_ascii_uppercase(), xsd::HEX_BINARY)
        }
        _ if STRING_TYPES.contains(&name) => is_string_of(name, text).then(|| text.into())?,
        _ => {
            let range = integer_range(name)?;
            text.parse::<i128>().ok().filter(|number| range.contains(number))?.into()
        }
    })
}

/// The canonical spelling of a decimal numeral of any length.
fn canonical_decimal(text: &str) -> Option<Literal> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit()) {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some(match (whole.trim_start_matches('0'), fraction.trim_end_matches('0')) {
        ("", "") => 0.into(),
        (whole, "") => Literal::new_typed_literal([sign, whole].concat(), xsd::INTEGER),
        ("", fraction) => Literal::new_typed_literal([sign, "0.", fraction].concat(), xsd::DECIMAL),
        (whole, fraction) => Literal::new_typed_literal([sign, whole, ".", fraction].concat(), xsd::DECIMAL),
    })
}

/// The canonical spelling of a float as Rust prints it, which is without an exponent.
fn canonical_float(text: &str) -> Option<Literal> {
    canonical_decimal(text).or_else(|| Some(Double::from(text.parse::<f64>().ok()?).into()))
}

#[cfg(test)]
mod tests {
    use crate::engine::testing::statements;

    #[test]
    fn literals_have_one_canonical_spelling_just_if_they_have_one_value() {
        let values = [
            "3, +03, 3.0, 3e0, '3'^^xsd:int, '3.'^^xsd:decimal, '3'^^xsd:float, '3'^^xsd:unsignedByte",
            "0, -0.0, -0e0, '-0'^^xsd:long",
            "-.1, -0.10, -1e-1, '-0.1'^^xsd:float",
            "100000000000000000000000000000000000000000, 0100000000000000000000000000000000000000000.0, 1e41",
            "100000000000000000000000000000000000000001",
            "'INF'^^xsd:double, '+INF'^^xsd:float",
            "'-INF'^^xsd:double",
            "'3', '3'^^xsd:token",
            "'3'@en",
            "'3'^^xsd:negativeInteger",
            "'3.0'^^xsd:integer",
            "true, '1'^^xsd:boolean",
            "1",
            "'2030-01-01T12:00:00Z'^^xsd:dateTime, '2030-01-01T12:00:00.000'^^xsd:dateTime, \
             '2030-01-01T14:00:00+02:00'^^xsd:dateTimeStamp",
            "'12:00:00'^^xsd:time, '13:00:00+01:00'^^xsd:time",
            "'2030-01-01'^^xsd:date, '2030-01-01+00:00'^^xsd:date",
            "'2030-01-01-02:00'^^xsd:date",
            "'PT1H'^^xsd:duration, 'PT60M'^^xsd:dayTimeDuration",
            "'P1Y'^^xsd:duration, 'P12M'^^xsd:yearMonthDuration",
            "'0a'^^xsd:hexBinary, '0A'^^xsd:hexBinary",
        ];
        let mut seen = Vec::new();
        for spellings in values {
            let all: Vec<_> = statements(&format!(":s :p {spellings} .")).iter().map(|it| it[2].canonical()).collect();
            assert!(all.iter().all(|one| *one == all[0] && one.canonical() == all[0]), "{spellings}: {all:?}");
            assert!(!seen.contains(&all[0]), "{spellings}");
            seen.push(all[0].clone());
        }
    }
}
