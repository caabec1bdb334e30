//! The value spaces of OWL 2 RL's datatypes.
//!
//! An ill-typed literal, or one of an unknown datatype, is plain data: nothing is known about its value,
//! so it contradicts nothing.

use oxigraph::model::{Literal, Term};
use oxsdatatypes::{Boolean, DateTime, Decimal, Double, Float};

use super::spellings::canonical;
use super::vocabulary::XSD;

const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
const LITERAL: &str = "http://www.w3.org/2000/01/rdf-schema#Literal";

pub(super) const INTEGERS: [(&str, i128, i128); 13] = [
    ("integer", i128::MIN, i128::MAX),
    ("nonNegativeInteger", 0, i128::MAX),
    ("positiveInteger", 1, i128::MAX),
    ("nonPositiveInteger", i128::MIN, 0),
    ("negativeInteger", i128::MIN, -1),
    ("long", i64::MIN as i128, i64::MAX as i128),
    ("int", i32::MIN as i128, i32::MAX as i128),
    ("short", i16::MIN as i128, i16::MAX as i128),
    ("byte", i8::MIN as i128, i8::MAX as i128),
    ("unsignedLong", 0, u64::MAX as i128),
    ("unsignedInt", 0, u32::MAX as i128),
    ("unsignedShort", 0, u16::MAX as i128),
    ("unsignedByte", 0, u8::MAX as i128),
];
pub(super) const STRINGS: [&str; 7] = ["string", "normalizedString", "token", "language", "Name", "NCName", "NMTOKEN"];
const OTHERS: [&str; 4] = ["anyURI", "hexBinary", "base64Binary", "XMLLiteral"];

#[derive(PartialEq)]
enum Value<'a> {
    Integer(i128),
    Fraction(Decimal),
    Float([u8; 4]),
    Double([u8; 8]),
    Boolean(Boolean),
    Time(DateTime),
    Text(&'a str, Option<&'a str>),
    /// Known only by its datatype, whose value space it shares with no other.
    Other(&'a str),
}

fn local_name(iri: &str) -> Option<&str> {
    let rdf = || {
        iri.strip_prefix(RDF).filter(|name| ["PlainLiteral", "langString", "XMLLiteral", "HTML", "JSON"].contains(name))
    };
    iri.strip_prefix(XSD).or_else(rdf)
}

pub fn is_datatype(term: &Term) -> bool {
    matches!(term, Term::NamedNode(iri) if iri.as_str() == LITERAL || local_name(iri.as_str()).is_some())
}

fn value(literal: &Literal) -> Option<Value<'_>> {
    let text = literal.value();
    let name = local_name(literal.datatype().as_str())?;
    let value = match name {
        "langString" => Value::Text(text, literal.language()),
        "decimal" => match text.split_once('.').unwrap_or((text, "")) {
            (whole, fraction)
                if fraction.bytes().all(|digit| digit == b'0') && !text.trim_matches(['+', '-', '.']).is_empty() =>
            {
                // The added digit makes a number of the empty whole part in `.0` and `-.0`.
                Value::Integer(format!("{whole}0").parse::<i128>().ok()? / 10)
            }
            _ => Value::Fraction(text.parse().ok()?),
        },
        "float" => Value::Float(text.parse::<Float>().ok()?.to_be_bytes()),
        "double" => Value::Double(text.parse::<Double>().ok()?.to_be_bytes()),
        "boolean" => Value::Boolean(text.parse().ok()?),
        "dateTime" | "dateTimeStamp" => Value::Time(text.parse().ok()?),
        _ if STRINGS.contains(&name) => Value::Text(text, None),
        _ if OTHERS.contains(&name) => Value::Other(name),
        _ => Value::Integer(text.parse().ok()?),
    };
    has_value(name, &value)?.then_some(value)
}

fn has_value(name: &str, value: &Value<'_>) -> Option<bool> {
    if let Some((_, least, most)) = INTEGERS.iter().find(|(known, ..)| *known == name) {
        return Some(matches!(value, Value::Integer(number) if (least..=most).contains(&number)));
    }
    Some(match name {
        "decimal" => matches!(value, Value::Integer(_) | Value::Fraction(_)),
        "float" => matches!(value, Value::Float(_)),
        "double" => matches!(value, Value::Double(_)),
        "boolean" => matches!(value, Value::Boolean(_)),
        "dateTime" => matches!(value, Value::Time(_)),
        "dateTimeStamp" => matches!(value, Value::Time(time) if time.timezone().is_some()),
        "PlainLiteral" => matches!(value, Value::Text(..)),
        "langString" => matches!(value, Value::Text(_, Some(_))),
        _ if STRINGS.contains(&name) => matches!(value, Value::Text(text, None) if is_string_of(name, text)),
        _ if OTHERS.contains(&name) => *value == Value::Other(name),
        _ => return None,
    })
}

pub(super) fn is_string_of(name: &str, text: &str) -> bool {
    let is_normalized = || !text.contains(['\t', '\n', '\r']);
    let is_name_token = || !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || ".-_:·".contains(c));
    let is_name = || is_name_token() && text.starts_with(|c: char| c.is_alphabetic() || "_:".contains(c));
    let is_subtag = |tag: &str| (1..=8).contains(&tag.len()) && tag.bytes().all(|b| b.is_ascii_alphanumeric());
    match name {
        "normalizedString" => is_normalized(),
        "token" => is_normalized() && text.trim_matches(' ') == text && !text.contains("  "),
        "language" => is_name() && text.split('-').all(is_subtag),
        "NMTOKEN" => is_name_token(),
        "Name" => is_name(),
        "NCName" => is_name() && !text.contains(':'),
        _ => true,
    }
}

/// Whether a literal's value lies in a datatype; `None` if that cannot be known.
pub fn contains(datatype: &Term, term: &Term) -> Option<bool> {
    let (Term::NamedNode(datatype), Term::Literal(literal)) = (datatype, term) else { return None };
    if datatype.as_str() == LITERAL {
        return Some(true);
    }
    let name = local_name(datatype.as_str())?;
    match value(literal) {
        Some(value) => has_value(name, &value),
        None => {
            (literal.datatype() == datatype.as_ref() && has_value(name, &Value::Other("")).is_none()).then_some(true)
        }
    }
}

/// Whether the term is a literal that is well typed, and of a known datatype.
pub fn has_known_value(term: &Term) -> bool {
    matches!(term, Term::Literal(literal) if canonical(literal).is_some() || value(literal).is_some())
}

/// Whether two literals are known to have different values.
pub fn differ(a: &Term, b: &Term) -> bool {
    let (Term::Literal(a), Term::Literal(b)) = (a, b) else { return false };
    match (value(a).zip(value(b)), canonical(a).zip(canonical(b))) {
        (Some((Value::Other("anyURI"), Value::Other("anyURI"))), _) => a != b,
        // OWL tells the two zeros of one type of float apart.
        (Some((Value::Float(a), Value::Float(b))), _) => a != b,
        (Some((Value::Double(a), Value::Double(b))), _) => a != b,
        (_, Some((a, b))) => a != b,
        (values, None) => values.is_some_and(|(a, b)| a != b),
    }
}

/// A literal's value, if it is a whole number that is not negative.
pub fn cardinality(term: &Term) -> Option<u64> {
    let Term::Literal(literal) = term else { return None };
    canonical(literal).as_ref().unwrap_or(literal).value().parse().ok()
}
