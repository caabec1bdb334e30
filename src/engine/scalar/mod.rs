//! The values that filters compute with, and their functions.
//!
//! Records often have no types, so text is read as a number, a time or a truth value where it meets one.

mod extent;
mod function;
mod like;
mod number;
mod number_text;
mod place;
mod place_text;
mod text;
mod time;
mod time_text;
mod topology;
mod uncertain;
mod unwrapping;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::sync::Arc;

pub use function::{Function, METRES_IN_A_MILE};
pub use number::Number;
pub use number_text::WrittenNumber;
use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNodeRef, Term};
use oxsdatatypes::{DateTime, Duration, Time};
pub use place::Place;
use serde_json::Value;
pub use text::{Ambiguity, parse_boolean};
use time::{on_reference_day, read_duration, read_time, read_time_of_day};
pub use time::{parse_interval, timestamp};
pub use time_text::{DateForm, WrittenTime, time_of_day};
pub use uncertain::Uncertain;

use crate::engine::budget;
use crate::engine::graph::vocabulary::XSD;
use crate::model::Timestamp;
use crate::model::collections::hash;

const WKT: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("http://www.opengis.net/ont/geosparql#wktLiteral");
const UNCERTAIN: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:infod:uncertain");

#[derive(Debug, Clone)]
pub enum Scalar {
    Boolean(bool),
    Number(Number),
    Text(Box<str>),
    /// Always with a zone.
    Time(Box<DateTime>),
    TimeOfDay(Box<Time>),
    Duration(Box<Duration>),
    Place(Arc<Place>),
    /// Only the functions of degrees take it. To all else it is no value.
    Uncertain(Box<Uncertain>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Boolean,
    Number,
    Text,
    Time,
    TimeOfDay,
    Duration,
    Place,
    /// A number is one too.
    Uncertain,
    /// Not known before the value is.
    Any,
}

impl Type {
    /// Of the datatype with this name in XML Schema.
    pub fn of_xsd(name: &str) -> Self {
        match name {
            "boolean" => Self::Boolean,
            "decimal" | "double" | "float" => Self::Number,
            "dateTime" | "dateTimeStamp" | "date" => Self::Time,
            "time" => Self::TimeOfDay,
            "duration" | "dayTimeDuration" | "yearMonthDuration" => Self::Duration,
            _ if is_xsd_integer(name) => Self::Number,
            _ => Self::Text,
        }
    }
}

pub fn is_xsd_integer(name: &str) -> bool {
    matches!(name, "integer" | "long" | "int" | "short" | "byte")
        || name.ends_with("Integer")
        || name.starts_with("unsigned")
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "a truth value",
            Self::Number => "a number",
            Self::Text => "text",
            Self::Time => "a time",
            Self::TimeOfDay => "a time of day",
            Self::Duration => "a duration",
            Self::Place => "a place",
            Self::Uncertain => "a number, a term or a shape",
            Self::Any => "any value",
        })
    }
}

impl Scalar {
    pub fn text(text: impl Into<Box<str>>) -> Self {
        Self::Text(text.into())
    }

    /// An IRI is its text, and so is a literal that is ill typed or of another type. A blank node has no value.
    pub fn of_term(term: &Term) -> Option<Self> {
        let literal = match term {
            Term::NamedNode(iri) => return Some(Self::text(iri.as_str())),
            Term::BlankNode(_) => return None,
            Term::Literal(literal) => literal,
        };
        let kind = match literal.datatype() {
            WKT => Type::Place,
            UNCERTAIN => Type::Uncertain,
            datatype => datatype.as_str().strip_prefix(XSD).map_or(Type::Text, Type::of_xsd),
        };
        Some(Self::read(literal.value(), kind).unwrap_or_else(|| Self::text(literal.value())))
    }

    /// `None` for null and arrays, and for an object that is no place and no uncertain value.
    pub fn of_json(value: &Value) -> Option<Self> {
        match value {
            Value::Bool(value) => Some(Self::Boolean(*value)),
            Value::Number(number) => Number::parse(number.as_str()).map(Self::Number),
            Value::String(text) => Some(Self::text(text.as_str())),
            Value::Object(_) => {
                Place::of_object(value).map(Self::from).or_else(|| Uncertain::of_object(value)?.ok().map(Self::from))
            }
            Value::Null | Value::Array(_) => None,
        }
    }

    pub fn of_timestamp(time: Timestamp) -> Option<Self> {
        read_time(&time.to_string()).map(Self::from)
    }

    fn read(text: &str, kind: Type) -> Option<Self> {
        budget::charge_bytes(text.len());
        match kind {
            Type::Boolean => parse_boolean(text).map(Self::Boolean),
            Type::Number => text::number(text).map(Self::Number),
            Type::Time => read_time(text).map(Self::from),
            Type::TimeOfDay => read_time_of_day(text).map(Self::from),
            Type::Duration => read_duration(text).map(Self::from),
            Type::Place => text.parse::<Place>().ok().map(Self::from),
            Type::Uncertain => {
                text::number(text).map(Self::Number).or_else(|| text.parse::<Uncertain>().ok().map(Self::from))
            }
            Type::Text | Type::Any => Some(Self::text(text)),
        }
    }

    pub fn kind(&self) -> Type {
        match self {
            Self::Boolean(_) => Type::Boolean,
            Self::Number(_) => Type::Number,
            Self::Text(_) => Type::Text,
            Self::Time(_) => Type::Time,
            Self::TimeOfDay(_) => Type::TimeOfDay,
            Self::Duration(_) => Type::Duration,
            Self::Place(_) => Type::Place,
            Self::Uncertain(_) => Type::Uncertain,
        }
    }

    /// The value as one of a type, if it is one or is text that reads as one. Anything can be text.
    pub fn to(&self, kind: Type) -> Option<Cow<'_, Self>> {
        match (self, kind) {
            _ if kind == self.kind() || kind == Type::Any => Some(Cow::Borrowed(self)),
            (Self::Number(_), Type::Uncertain) => Some(Cow::Borrowed(self)),
            (Self::Text(text), _) => Self::read(text, kind).map(Cow::Owned),
            (_, Type::Text) => Some(Cow::Owned(Self::text(self.to_string()))),
            _ => None,
        }
    }

    pub fn to_place(&self) -> Option<Arc<Place>> {
        if let Self::Place(place) = &*self.to(Type::Place)? { Some(Arc::clone(place)) } else { None }
    }

    /// A number is one that is certain.
    pub fn to_uncertain(&self) -> Option<Uncertain> {
        match &*self.to(Type::Uncertain)? {
            Self::Uncertain(value) => Some(**value),
            number => number.magnitude().filter(|it| it.is_finite()).map(Uncertain::exactly),
        }
    }

    /// Text as the number, time or duration that it reads as; anything else as it is.
    pub fn interpreted(&self) -> Cow<'_, Self> {
        let kinds = [Type::Number, Type::Time, Type::TimeOfDay, Type::Duration];
        let read = matches!(self, Self::Text(_)).then(|| kinds.into_iter().find_map(|kind| self.to(kind)));
        read.flatten().unwrap_or(Cow::Borrowed(self))
    }

    /// `None` if the two are unlike, and so neither equal nor in any order.
    ///
    /// Two texts that both read as numbers, or as times, are in the order of those. So `007` and `7` have one place, though
    /// they are not [equal](Self::equals). Text with an [`Ambiguity`] is in no order with what it looks like.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(a.cmp(b)),
            (Self::Text(a), Self::Text(b)) => text::order(a, b),
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(b)),
            (Self::Time(a), Self::Time(b)) => a.partial_cmp(b),
            (Self::TimeOfDay(a), Self::TimeOfDay(b)) => on_reference_day(**a)?.partial_cmp(&on_reference_day(**b)?),
            (Self::Duration(a), Self::Duration(b)) => a.partial_cmp(b),
            (Self::Place(_) | Self::Uncertain(_), _) | (_, Self::Place(_) | Self::Uncertain(_)) => None,
            (Self::Text(_), _) => self.to(other.kind())?.compare(other),
            (_, Self::Text(_)) => self.compare(&*other.to(self.kind())?),
            _ => None,
        }
    }

    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => text::are_equal(a, b),
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }

    /// Whether it is a numeral in text that may equal one with other letters.
    pub fn has_other_spellings(&self) -> bool {
        matches!(self, Self::Text(text) if text::has_other_spellings(text))
    }

    pub fn ambiguity(&self) -> Option<Ambiguity> {
        if let Self::Text(text) = self { Ambiguity::of(text) } else { None }
    }

    /// As [`Self::compare`], where a vocabulary says that the two are text, so that numerals go by their letters too.
    pub fn compare_as_text(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => text::order_as_text(a, b),
            _ => self.compare(other),
        }
    }

    /// A hash that is the same for any two values that [`Self::compare`] finds equal.
    pub fn equality_hash(&self) -> u64 {
        let of_number = |number: &Number| match number {
            Number::Integer(whole) => hash(whole),
            other => other.to_i64().map_or_else(|| hash(other.canonical()), hash),
        };
        match &*self.interpreted() {
            Self::Number(number) => of_number(number),
            Self::Time(time) => of_number(&time::seconds(time)),
            Self::TimeOfDay(time) => on_reference_day(**time).map_or(0, |time| of_number(&time::seconds(&time))),
            Self::Duration(_) | Self::Place(_) => 0,
            other => match (other.to(Type::Boolean).as_deref(), other) {
                (Some(Self::Boolean(value)), _) => hash(i64::from(*value)),
                (_, Self::Text(text)) => hash(text::to_nfc(text)),
                _ => 0,
            },
        }
    }

    /// Roughly where a number or a time lies on its axis.
    pub fn magnitude(&self) -> Option<f64> {
        match &*self.interpreted() {
            Self::Number(number) => Some(number.to_f64()),
            Self::Time(time) => Some(time::seconds(time).to_f64()),
            _ => None,
        }
    }

    pub fn to_literal(&self) -> Literal {
        let datatype = match self {
            Self::Boolean(_) => xsd::BOOLEAN,
            Self::Number(Number::Infinite { .. }) => xsd::DOUBLE,
            Self::Number(number) if number.to_string().contains('.') => xsd::DECIMAL,
            Self::Number(_) => xsd::INTEGER,
            Self::Time(_) => xsd::DATE_TIME,
            Self::TimeOfDay(_) => xsd::TIME,
            Self::Duration(_) => xsd::DURATION,
            Self::Place(place) if place.is_wkt() => WKT,
            Self::Uncertain(_) => UNCERTAIN,
            Self::Text(_) | Self::Place(_) => xsd::STRING,
        };
        Literal::new_typed_literal(self.to_string(), datatype)
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Boolean(value) => Value::Bool(*value),
            Self::Number(number) => number.to_json(),
            Self::Uncertain(value) => value.to_json(),
            other => Value::String(other.to_string()),
        }
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::TimeOfDay(time) => time.fmt(f),
            Self::Duration(duration) => duration.fmt(f),
            Self::Place(place) => place.fmt(f),
            Self::Uncertain(value) => value.fmt(f),
        }
    }
}

impl From<DateTime> for Scalar {
    fn from(time: DateTime) -> Self {
        Self::Time(time.into())
    }
}

impl From<Time> for Scalar {
    fn from(time: Time) -> Self {
        Self::TimeOfDay(time.into())
    }
}

impl From<Duration> for Scalar {
    fn from(duration: Duration) -> Self {
        Self::Duration(duration.into())
    }
}

impl From<Uncertain> for Scalar {
    fn from(value: Uncertain) -> Self {
        Self::Uncertain(value.into())
    }
}

impl From<Place> for Scalar {
    fn from(place: Place) -> Self {
        Self::Place(place.into())
    }
}
