//! The values that filters compute with, and their functions.
//!
//! A [`Scalar`] is a boolean, a number, text, a time, a duration, a place or an uncertain number. Records often have no
//! types, as those from CSV do not, so text is coerced to the type of the value that it meets: `"1.019,5" > 1000` is
//! true. Text that could be read in two ways, such as `1,234` or `5/3/2024`, is not guessed at, and has an
//! [`Ambiguity`].
//!
//! | Subject | Files |
//! |---|---|
//! | The functions that filters can call | `function.rs`, `like.rs` |
//! | Numbers | `number.rs`, `number_text.rs` |
//! | Times and durations | `time.rs`, `time_text` |
//! | Comparing text | `text.rs` |
//! | Places | `place.rs`, `place_text.rs`, `extent.rs`, `unwrapping.rs`, `topology` |
//! | Fuzzy and uncertain numbers | `uncertain.rs` |
//!
//! # Concurrency
//!
//! All values are immutable plain data, and there are no locks. Work that grows with its input is charged to the
//! calling thread's [`budget`].

mod extent;
mod function;
mod like;
mod number;
mod number_text;
mod place;
mod place_text;
mod stored;
mod text;
mod time;
mod time_text;
mod topology;
mod types;
mod uncertain;
mod unwrapping;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::sync::Arc;

pub use function::{Function, METRES_IN_A_MILE};
pub use like::like_affixes;
pub use number::Number;
pub use number_text::WrittenNumber;
use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNodeRef, Term};
use oxsdatatypes::{DateTime, Duration, Time};
pub use place::Place;
use serde_json::Value;
pub use text::{Ambiguity, parse_boolean, to_nfc};
use time::{on_reference_day, parse_duration, parse_time, parse_time_of_day};
pub use time::{parse_interval, timestamp};
pub use time_text::{DateForm, WrittenTime, time_of_day};
pub use types::{Type, is_xsd_integer};
pub use uncertain::Uncertain;

use crate::engine::budget;
use crate::engine::graph::vocabulary::XSD;
use crate::model::Timestamp;
use crate::model::collections::hash;

const WKT: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("http://www.opengis.net/ont/geosparql#wktLiteral");
const UNCERTAIN: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:infod:uncertain");

/// One value of a filter's expression.
#[derive(Debug, Clone)]
pub enum Scalar {
    Boolean(bool),
    Number(Number),
    Text(Box<str>),
    /// A point in time, which always has a zone.
    Time(Box<DateTime>),
    TimeOfDay(Box<Time>),
    Duration(Box<Duration>),
    Place(Arc<Place>),
    /// An uncertain number. Only `possibly`, `necessarily` and `probability` take one, and it cannot be compared.
    Uncertain(Box<Uncertain>),
}

impl Scalar {
    pub fn text(text: impl Into<Box<str>>) -> Self {
        Self::Text(text.into())
    }

    /// The value of an RDF term. An IRI is text, and so is a literal that is ill typed or of another datatype. A blank
    /// node has no value.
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
        Some(Self::of_lexical_form(literal.value(), kind))
    }

    /// The value of a literal's text, given the type of its datatype. It is text if it is ill typed.
    pub fn of_lexical_form(text: &str, kind: Type) -> Self {
        Self::parse_as(text, kind).unwrap_or_else(|| Self::text(text))
    }

    /// The value of a JSON value. `None` for null and arrays, and for an object that is neither a place nor an
    /// uncertain number.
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
        parse_time(&time.to_string()).map(Self::from)
    }

    fn parse_as(text: &str, kind: Type) -> Option<Self> {
        budget::charge_bytes(text.len());
        match kind {
            Type::Boolean => parse_boolean(text).map(Self::Boolean),
            Type::Number => text::number(text).map(Self::Number),
            Type::Time => parse_time(text).map(Self::from),
            Type::TimeOfDay => parse_time_of_day(text).map(Self::from),
            Type::Duration => parse_duration(text).map(Self::from),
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

    /// Coerces the value to a type, if it has that type or is text that parses as it. Anything can become text.
    pub fn to(&self, kind: Type) -> Option<Cow<'_, Self>> {
        match (self, kind) {
            _ if kind == self.kind() || kind == Type::Any => Some(Cow::Borrowed(self)),
            (Self::Number(_), Type::Uncertain) => Some(Cow::Borrowed(self)),
            (Self::Text(text), _) => Self::parse_as(text, kind).map(Cow::Owned),
            (_, Type::Text) => Some(Cow::Owned(Self::text(self.to_string()))),
            _ => None,
        }
    }

    pub fn to_place(&self) -> Option<Arc<Place>> {
        if let Self::Place(place) = &*self.to(Type::Place)? { Some(Arc::clone(place)) } else { None }
    }

    /// A plain number becomes an uncertain one with no spread.
    pub fn to_uncertain(&self) -> Option<Uncertain> {
        match &*self.to(Type::Uncertain)? {
            Self::Uncertain(value) => Some(**value),
            number => number.magnitude().filter(|it| it.is_finite()).map(Uncertain::exactly),
        }
    }

    /// Text becomes the number, time or duration that it parses as. Any other value stays as it is.
    pub fn interpreted(&self) -> Cow<'_, Self> {
        let kinds = [Type::Number, Type::Time, Type::TimeOfDay, Type::Duration];
        let read = matches!(self, Self::Text(text) if !text::is_only_text(text))
            .then(|| kinds.into_iter().find_map(|kind| self.to(kind)));
        read.flatten().unwrap_or(Cow::Borrowed(self))
    }

    /// The order of two values. `None` if they are not comparable, and so neither equal nor in any order.
    ///
    /// Two texts that both parse as numbers, or as times, are ordered as those. So `007` and `7` compare as `Equal`,
    /// although they are not [equal](Self::equals). Text with an [`Ambiguity`] is in no order with what it looks like.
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

    /// A filter's `=`. For two texts it is stricter than [`Self::compare`], so that codes such as `007` and `7` differ.
    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => text::are_equal(a, b),
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }

    /// Whether it is a numeral in text that may equal a different text, as `19.5` equals `19,5`.
    pub fn has_other_spellings(&self) -> bool {
        matches!(self, Self::Text(text) if text::has_other_spellings(text))
    }

    /// Why the value does not parse, if it is text that looks like a number or a time.
    pub fn ambiguity(&self) -> Option<Ambiguity> {
        if let Self::Text(text) = self { Ambiguity::of(text) } else { None }
    }

    /// As [`Self::compare`], for values that a vocabulary declares to be text. Numerals are then ordered by their
    /// characters too.
    pub fn compare_as_text(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => text::order_as_text(a, b),
            _ => self.compare(other),
        }
    }

    /// A hash that is the same for any two values that [`Self::compare`] finds equal.
    pub fn equality_hash(&self) -> u64 {
        self.reduce_for_equality(hash, |text| hash(text))
    }

    /// A text that is the same for any two values that [`Self::compare`] finds equal. It is stored with keyed records,
    /// so a change to it needs a migration.
    pub fn equality_text(&self) -> String {
        self.reduce_for_equality(|whole| whole.to_string(), str::to_owned)
    }

    /// Reduces the value to a whole number or a text, in such a way that equal values give the same.
    fn reduce_for_equality<T>(&self, of_whole: impl Fn(i64) -> T, of_text: impl Fn(&str) -> T) -> T {
        let of_number = |number: &Number| number.to_i64().map_or_else(|| of_text(&number.canonical()), &of_whole);
        match &*self.interpreted() {
            Self::Number(number) => of_number(number),
            Self::Time(time) => of_number(&time::seconds(time)),
            Self::TimeOfDay(time) => {
                on_reference_day(**time).map_or_else(|| of_text(""), |time| of_number(&time::seconds(&time)))
            }
            Self::Boolean(value) => of_whole(i64::from(*value)),
            Self::Text(text) => {
                budget::charge_bytes(text.len());
                parse_boolean(text).map_or_else(|| of_text(&text::to_nfc(text)), |value| of_whole(i64::from(value)))
            }
            Self::Duration(_) | Self::Place(_) | Self::Uncertain(_) => of_text(""),
        }
    }

    /// Roughly where a number or a time lies on its axis. A time is in seconds since 1970.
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
