//! The value spaces of [OWL 2 RL's datatypes](https://www.w3.org/TR/owl2-profiles/): whether a literal
//! belongs to a datatype, and whether two literals differ.
//!
//! The reasoner uses these to find contradictions, such as text where a property's range is `xsd:integer`. An ill-typed
//! literal, or one of an unknown datatype, is plain data: nothing is known about its value, so it contradicts nothing.

use oxigraph::model::{Literal, Term};
use oxsdatatypes::{Boolean, DateTime, Decimal, Double, Float};

use super::spellings::canonical;
use super::vocabulary::XSD;
use super::xsd::{STRING_TYPES, integer_range, is_string_of};

const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
const LITERAL: &str = "http://www.w3.org/2000/01/rdf-schema#Literal";

/// The datatypes whose values are not parsed.
const OPAQUE_TYPES: [&str; 4] = ["anyURI", "hexBinary", "base64Binary", "XMLLiteral"];

/// A literal's value. A decimal without a fraction is an `Integer`, and floats are compared by their bits.
#[derive(PartialEq)]
enum Value<'a> {
    Integer(i128),
    Fraction(Decimal),
    Float([u8; 4]),
    Double([u8; 8]),
    Boolean(Boolean),
    Time(DateTime),
    Text(&'a str, Option<&'a str>),
    /// A value of which only the datatype is known. No other datatype shares its value space.
    Opaque(&'a str),
}

fn local_name(iri: &str) -> Option<&str> {
    let rdf = || {
        iri.strip_prefix(RDF).filter(|name| ["PlainLiteral", "langString", "XMLLiteral", "HTML", "JSON"].contains(name))
    };
    iri.strip_prefix(XSD).or_else(rdf)
}

/// Whether a term names a datatype of XML Schema or RDF, or `rdfs:Literal`.
pub fn is_datatype(term: &Term) -> bool {
    matches!(term, Term::NamedNode(iri) if iri.as_str() == LITERAL || local_name(iri.as_str()).is_some())
}

/// `None` if the literal is ill typed, or of an unknown datatype.
fn parse_value(literal: &Literal) -> Option<Value<'_>> {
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
        _ if STRING_TYPES.contains(&name) => Value::Text(text, None),
        _ if OPAQUE_TYPES.contains(&name) => Value::Opaque(name),
        _ => Value::Integer(text.parse().ok()?),
    };
    is_in_value_space(name, &value)?.then_some(value)
}

/// Whether a value lies in the datatype with this local name. `None` if the datatype is unknown.
fn is_in_value_space(name: &str, value: &Value<'_>) -> Option<bool> {
    if let Some(range) = integer_range(name) {
        return Some(matches!(value, Value::Integer(number) if range.contains(number)));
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
        _ if STRING_TYPES.contains(&name) => matches!(value, Value::Text(text, None) if is_string_of(name, text)),
        _ if OPAQUE_TYPES.contains(&name) => *value == Value::Opaque(name),
        _ => return None,
    })
}

/// Whether a literal's value lies in a datatype; `None` if that cannot be known.
pub fn contains(datatype: &Term, term: &Term) -> Option<bool> {
    let (Term::NamedNode(datatype), Term::Literal(literal)) = (datatype, term) else { return None };
    if datatype.as_str() == LITERAL {
        return Some(true);
    }
    let name = local_name(datatype.as_str())?;
    match parse_value(literal) {
        Some(value) => is_in_value_space(name, &value),
        None => (literal.datatype() == datatype.as_ref() && is_in_value_space(name, &Value::Opaque("")).is_none())
            .then_some(true),
    }
}

/// Whether the term is a literal that is well typed, and of a known datatype.
pub fn has_known_value(term: &Term) -> bool {
    matches!(term, Term::Literal(literal) if canonical(literal).is_some() || parse_value(literal).is_some())
}

/// Whether two literals are known to have different values.
pub fn differ(a: &Term, b: &Term) -> bool {
    let (Term::Literal(a), Term::Literal(b)) = (a, b) else { return false };
    match (parse_value(a).zip(parse_value(b)), canonical(a).zip(canonical(b))) {
        (Some((Value::Opaque("anyURI"), Value::Opaque("anyURI"))), _) => a != b,
        // OWL tells the two zeros of one type of float apart.
        (Some((Value::Float(a), Value::Float(b))), _) => a != b,
        (Some((Value::Double(a), Value::Double(b))), _) => a != b,
        (_, Some((a, b))) => a != b,
        (values, None) => values.is_some_and(|(a, b)| a != b),
    }
}

/// A literal's value, if it is a non-negative integer.
pub fn cardinality(term: &Term) -> Option<u64> {
    let Term::Literal(literal) = term else { return None };
    canonical(literal).as_ref().unwrap_or(literal).value().parse().ok()
}
