//! The functions and operators of the filter language: their names, their signatures and what they compute.
//!
//! # Adding a function
//!
//! 1. In this file, add a row to the `functions!` table, and a match arm to the `apply_to_…` method for the kind of
//!    value that it works on. For a function `reverse(text)`, these would be:
//!
//! ```text
//! Reverse "reverse" (Text) -> Text,
//! (Self::Reverse, [Text(text)]) => Scalar::text(text.chars().rev().collect::<String>()),
//! ```
//!
//! 2. Add an example to `FUNCTION_EXAMPLES` in `src/engine/filter/tests.rs`. A test fails until there is one, which
//!    catches a forgotten match arm.
//! 3. List it under "Operators and functions" in `docs/filters.md`.
//!
//! Nothing else changes. The parser, the type checker, the evaluator, explanations and the translation to SPARQL all
//! read the table. SPARQL queries can call the function too, as `urn:infod:function:NAME`.
//!
//! # What a function may assume, and must keep to
//!
//! - Its arguments arrive converted to the types of its row. If one is NULL or cannot be converted, the result is NULL
//!   and the arm is not reached. An arm returns `None` for NULL.
//! - Its result depends only on its arguments, because a call on constants may be computed once, at parse time. It runs
//!   on any thread, and shares no state.
//! - The length of its text arguments is charged to the step budget. If it can do more work than that, or give a much
//!   larger result, it calls [`budget::charge`] itself.
//!
//! The docs of [`engine::filter`](crate::engine::filter) say where to add an alias, or a function that breaks these
//! rules.

use std::borrow::Cow;
use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode};
use oxsdatatypes::DayTimeDuration;
use smallvec::SmallVec;

use super::like::like;
use super::text::to_nfc;
use super::{Number, Place, Scalar, Type, Uncertain, time};
use crate::engine::budget;

pub const METRES_IN_A_MILE: f64 = 1609.344;

/// Declares [`Function`], and the methods that give each function's name and signature.
macro_rules! functions {
    ($($variant:ident $name:literal ($($needed:ident),* $(; $optional:ident)?) -> $result:ident,)*) => {
        /// A function or operator of the filter language.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Function { $($variant,)* }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn parameters(self) -> &'static [Type] {
                match self { $(Self::$variant => &[$(Type::$needed,)* $(Type::$optional)?],)* }
            }

            /// How many of the parameters are required.
            pub fn min_arguments(self) -> usize {
                match self { $(Self::$variant => [$(Type::$needed,)*].len(),)* }
            }

            pub fn result(self) -> Type {
                match self { $(Self::$variant => Type::$result,)* }
            }
        }
    };
}

// Each row is: Variant "name" (required parameters; optional parameter) -> result. The types are variants of `Type`.
// The result `Any` is only for the arithmetic operators, which the type checker treats specially.
functions! {
    Equal "eq" (Any, Any) -> Boolean,
    NotEqual "ne" (Any, Any) -> Boolean,
    Less "lt" (Any, Any) -> Boolean,
    AtMost "le" (Any, Any) -> Boolean,
    Greater "gt" (Any, Any) -> Boolean,
    AtLeast "ge" (Any, Any) -> Boolean,
    Add "add" (Any, Any) -> Any,
    Subtract "subtract" (Any, Any) -> Any,
    Multiply "multiply" (Any, Any) -> Any,
    Divide "divide" (Any, Any) -> Any,
    Negate "negate" (Any) -> Any,
    Mod "mod" (Number, Number) -> Number,
    Abs "abs" (Number) -> Number,
    Round "round" (Number; Number) -> Number,
    Floor "floor" (Number) -> Number,
    Ceil "ceil" (Number) -> Number,
    Concat "concat" (Any, Any) -> Text,
    Lower "lower" (Text) -> Text,
    Upper "upper" (Text) -> Text,
    Trim "trim" (Text) -> Text,
    Length "length" (Text) -> Number,
    Substr "substr" (Text, Number; Number) -> Text,
    Like "like" (Text, Text; Text) -> Boolean,
    Contains "contains" (Text, Text) -> Boolean,
    StartsWith "starts_with" (Text, Text) -> Boolean,
    EndsWith "ends_with" (Text, Text) -> Boolean,
    Epoch "epoch" (Number) -> Time,
    Extract "extract" (Text, Any) -> Number,
    Point "point" (Number, Number) -> Place,
    DistanceKm "distance_km" (Place, Place) -> Number,
    DistanceMi "distance_mi" (Place, Place) -> Number,
    Within "within" (Place, Place) -> Boolean,
    Intersects "intersects" (Place, Place) -> Boolean,
    Buffer "buffer_km" (Place, Number) -> Place,
    Least "least" (Number, Number) -> Number,
    Greatest "greatest" (Number, Number) -> Number,
    Trapezoid "trapezoid" (Number, Number, Number, Number) -> Uncertain,
    Normal "normal" (Number, Number) -> Uncertain,
    Possibly "possibly" (Uncertain, Uncertain) -> Number,
    Necessarily "necessarily" (Uncertain, Uncertain) -> Number,
    Probability "probability" (Uncertain, Number, Number) -> Number,
}

impl Function {
    /// The function with this name, which must be in lower case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|function| function.name() == name)
    }

    /// Whether the function accepts this many arguments.
    pub fn takes(self, arguments: usize) -> bool {
        (self.min_arguments()..=self.parameters().len()).contains(&arguments)
    }

    /// Whether it is an arithmetic operator, whose result type depends on its operands.
    pub fn is_arithmetic(self) -> bool {
        self.result() == Type::Any
    }

    /// For a comparison, its operator in SQL and in SPARQL.
    pub fn comparison(self) -> Option<&'static str> {
        Some(match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Greater => ">",
            Self::AtLeast => ">=",
            _ => return None,
        })
    }

    /// The comparison that means the same with its operands swapped: `>` for `<`.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            other => other,
        }
    }

    /// The opposite comparison, for values that can be ordered: `>=` for `<`.
    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
            Self::Greater => Self::AtMost,
            Self::AtLeast => Self::Less,
            other => other,
        }
    }

    /// For a distance function, how many metres its unit has.
    pub fn metres(self) -> Option<f64> {
        match self {
            Self::DistanceKm => Some(1000.0),
            Self::DistanceMi => Some(METRES_IN_A_MILE),
            _ => None,
        }
    }

    /// If a cheap estimate shows the distance from `a` to `b` to be clearly above or below `limit`, a number on the
    /// same side of it. Comparing that number with `limit` gives the same result as the exact distance would.
    pub fn distance_stand_in(self, a: &Scalar, b: &Scalar, limit: &Number) -> Option<Scalar> {
        let unit = self.metres()?;
        let (Scalar::Place(a), Scalar::Place(b)) = (a, b) else { return None };
        let [min, max] = a.distance_bounds(b)?;
        let limit = limit.to_f64() * unit;
        let far = if limit < min { i64::MAX } else { i64::MIN };
        (limit.abs() < 1e12 && !(min..=max).contains(&limit)).then_some(Scalar::Number(Number::Integer(far)))
    }

    /// Whether the comparison holds. Between values of unlike types, only `!=` holds.
    pub fn compares(self, a: &Scalar, b: &Scalar) -> bool {
        match self {
            Self::Equal => a.equals(b),
            Self::NotEqual => !a.equals(b),
            _ => self.holds_for(a.compare(b)),
        }
    }

    /// Whether it is `=` or `<>`, which need no order.
    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }

    /// Whether the comparison holds between two values that have this order. `None` means that they have no order.
    pub fn holds_for(self, order: Option<Ordering>) -> bool {
        match order {
            Some(Ordering::Less) => matches!(self, Self::Less | Self::AtMost | Self::NotEqual),
            Some(Ordering::Equal) => matches!(self, Self::Equal | Self::AtMost | Self::AtLeast),
            Some(Ordering::Greater) => matches!(self, Self::Greater | Self::AtLeast | Self::NotEqual),
            None => self == Self::NotEqual,
        }
    }

    /// Calls the function. `None` if the arguments do not fit, or if there is no result, as for a division by zero.
    pub fn apply(self, arguments: &[&Scalar]) -> Option<Scalar> {
        if let (Some(_), [a, b]) = (self.comparison(), arguments) {
            return (a.kind() != Type::Uncertain && b.kind() != Type::Uncertain)
                .then(|| Scalar::Boolean(self.compares(a, b)));
        }
        let converted = arguments.iter().zip(self.parameters()).map(|(argument, kind)| {
            budget::charge_bytes(if let Scalar::Text(text) = argument { text.len() } else { 0 });
            if self.is_arithmetic() || self == Self::Extract {
                Some(argument.interpreted())
            } else {
                argument.to(*kind)
            }
        });
        let converted: SmallVec<[Cow<'_, Scalar>; 3]> = converted.collect::<Option<_>>()?;
        let arguments: SmallVec<[&Scalar; 3]> = converted.iter().map(|argument| &**argument).collect();
        self.apply_to_numbers(&arguments)
            .map(Scalar::Number)
            .or_else(|| self.apply_to_texts(&arguments))
            .or_else(|| self.apply_to_times(&arguments))
            .or_else(|| self.apply_to_places(&arguments))
            .or_else(|| self.apply_to_uncertain(&arguments))
    }

    fn apply_to_uncertain(self, arguments: &[&Scalar]) -> Option<Scalar> {
        let numbers = |arguments: &[&Scalar]| arguments.iter().map(|it| it.magnitude()).collect::<Option<Vec<_>>>();
        let term =
            |term: &Scalar| if let Uncertain::Trapezoid(shape) = term.to_uncertain()? { Some(shape) } else { None };
        budget::charge(8);
        let degree = match (self, arguments) {
            (Self::Trapezoid | Self::Normal, _) => {
                return Uncertain::new(self.name(), &numbers(arguments)?).ok().map(Scalar::from);
            }
            (Self::Possibly, [value, shape]) => value.to_uncertain()?.possibly(term(shape)?),
            (Self::Necessarily, [value, shape]) => value.to_uncertain()?.necessarily(term(shape)?),
            (Self::Probability, [value, low, high]) => {
                value.to_uncertain()?.probability(low.magnitude()?, high.magnitude()?)?
            }
            _ => return None,
        };
        Number::rounded_from(degree).map(Scalar::Number)
    }

    fn apply_to_numbers(self, arguments: &[&Scalar]) -> Option<Number> {
        use Scalar::Number as N;
        let zero = Number::Integer(0);
        match (self, arguments) {
            (Self::Add, [N(a), N(b)]) => a.plus(b),
            (Self::Subtract, [N(a), N(b)]) => a.minus(b),
            (Self::Multiply, [N(a), N(b)]) => a.times(b),
            (Self::Divide, [N(a), N(b)]) => a.divided_by(b),
            (Self::Mod, [N(a), N(b)]) => a.remainder(b),
            (Self::Least, [N(a), N(b)]) => Some(a.min(b).clone()),
            (Self::Greatest, [N(a), N(b)]) => Some(a.max(b).clone()),
            (Self::Abs, [N(a)]) if *a >= zero => Some(a.clone()),
            (Self::Abs | Self::Negate, [N(a)]) => zero.minus(a),
            (Self::Round, [N(a)]) => a.rounded(0, RoundingMode::HalfUp),
            (Self::Round, [N(a), N(places)]) => a.rounded(places.to_i64()?, RoundingMode::HalfUp),
            (Self::Floor, [N(a)]) => a.rounded(0, RoundingMode::Floor),
            (Self::Ceil, [N(a)]) => a.rounded(0, RoundingMode::Ceiling),
            _ => None,
        }
    }

    fn apply_to_texts(self, arguments: &[&Scalar]) -> Option<Scalar> {
        use Scalar::{Boolean, Number as N, Text};
        // Characters count from 1.
        let part = |text: &str, start: i64, end: i64| {
            Scalar::text(
                (1..).zip(text.chars()).filter(|(at, _)| (start..end).contains(at)).map(|(_, c)| c).collect::<String>(),
            )
        };
        Some(match (self, arguments) {
            (Self::Concat, [a, b]) => Scalar::text(format!("{a}{b}")),
            (Self::Lower, [Text(text)]) => Scalar::text(text.to_lowercase()),
            (Self::Upper, [Text(text)]) => Scalar::text(text.to_uppercase()),
            (Self::Trim, [Text(text)]) => Scalar::text(text.trim()),
            (Self::Length, [Text(text)]) => N(Number::Integer(text.chars().count() as i64)),
            (Self::Substr, [Text(text), N(start)]) => part(text, start.to_i64()?, i64::MAX),
            (Self::Substr, [Text(text), N(start), N(length)]) => {
                part(text, start.to_i64()?, start.plus(length)?.to_i64()?)
            }
            (Self::Like, [Text(text), Text(pattern)]) => Boolean(like(&to_nfc(text), &to_nfc(pattern), None)),
            (Self::Like, [Text(text), Text(pattern), Text(escape)]) => {
                Boolean(like(&to_nfc(text), &to_nfc(pattern), Some(escape.parse().ok()?)))
            }
            (Self::Contains, [Text(text), Text(part)]) => Boolean(to_nfc(text).contains(&*to_nfc(part))),
            (Self::StartsWith, [Text(text), Text(part)]) => Boolean(to_nfc(text).starts_with(&*to_nfc(part))),
            (Self::EndsWith, [Text(text), Text(part)]) => Boolean(to_nfc(text).ends_with(&*to_nfc(part))),
            _ => return None,
        })
    }

    fn apply_to_times(self, arguments: &[&Scalar]) -> Option<Scalar> {
        use Scalar::{Duration, Number as N, Text, Time, TimeOfDay};
        // `None` for a duration with months, which have no fixed length.
        let length = |duration: &oxsdatatypes::Duration| time::length(DayTimeDuration::try_from(*duration).ok()?);
        Some(match (self, arguments) {
            (Self::Add, [Time(time), Duration(by)] | [Duration(by), Time(time)]) => {
                time::add_duration(**time, **by)?.into()
            }
            (Self::Subtract, [Time(time), Duration(by)]) => time::add_duration(**time, by.checked_neg()?)?.into(),
            (Self::Subtract, [Time(a), Time(b)]) => oxsdatatypes::Duration::from(a.checked_sub(**b)?).into(),
            (Self::Add, [TimeOfDay(time), Duration(by)] | [Duration(by), TimeOfDay(time)]) => {
                time::add_duration_to_time_of_day(**time, **by)?.into()
            }
            (Self::Subtract, [TimeOfDay(time), Duration(by)]) => {
                time::add_duration_to_time_of_day(**time, by.checked_neg()?)?.into()
            }
            (Self::Subtract, [TimeOfDay(a), TimeOfDay(b)]) => {
                oxsdatatypes::Duration::from(time::on_reference_day(**a)?.checked_sub(time::on_reference_day(**b)?)?)
                    .into()
            }
            (Self::Add, [Duration(a), Duration(b)]) => a.checked_add(**b)?.into(),
            (Self::Subtract, [Duration(a), Duration(b)]) => a.checked_sub(**b)?.into(),
            (Self::Negate, [Duration(a)]) => a.checked_neg()?.into(),
            (Self::Multiply, [Duration(a), N(n)] | [N(n), Duration(a)]) => {
                time::duration_from_seconds(&length(a)?.times(n)?)?.into()
            }
            (Self::Divide, [Duration(a), N(n)]) => time::duration_from_seconds(&length(a)?.divided_by(n)?)?.into(),
            (Self::Divide, [Duration(a), Duration(b)]) => N(length(a)?.divided_by(&length(b)?)?),
            (Self::Epoch, [N(seconds)]) => time::epoch(seconds)?.into(),
            (Self::Extract, [Text(part), Time(time)]) => N(time::extract(part, time)?),
            (Self::Extract, [Text(part), TimeOfDay(time)]) if matches!(&**part, "HOUR" | "MINUTE" | "SECOND") => {
                N(time::extract(part, &time::on_reference_day(**time)?)?)
            }
            (Self::Extract, [Text(part), Duration(duration)]) if &**part == "EPOCH" => N(length(duration)?),
            _ => return None,
        })
    }

    fn apply_to_places(self, arguments: &[&Scalar]) -> Option<Scalar> {
        use Scalar::{Boolean, Number as N, Place as P};
        // A distance is rounded to a millionth of its unit, which is finer than the formula's accuracy.
        let distance =
            |units: f64| Some(N(Number::Decimal(BigDecimal::from(((units * 1e6).round() as i64, 6)).into())));
        match (self, arguments) {
            (Self::Point, [N(lon), N(lat)]) => Place::point(lon.to_f64(), lat.to_f64()).ok().map(Scalar::from),
            (Self::DistanceKm | Self::DistanceMi, [P(a), P(b)]) => distance(a.metres_to(b) / self.metres()?),
            (Self::Buffer, [P(place), N(km)]) => place.buffered(km.to_f64() * 1000.0).ok().map(Scalar::from),
            (Self::Within, [P(a), P(b)]) => Some(Boolean(a.is_within(b))),
            (Self::Intersects, [P(a), P(b)]) => Some(Boolean(a.intersects(b))),
            _ => None,
        }
    }
}
