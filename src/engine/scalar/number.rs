//! Decimal numbers that keep every digit that they were written with.
//!
//! Filters compare prices and identifiers, for which binary floats would be wrong: here `0.1 + 0.2 = 0.3`. Integers
//! that fit an `i64` take a fast path, and all else is a `BigDecimal` of bounded size. An operation without a result,
//! such as a division by zero, gives `None`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display};

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};

/// The most digits that a number has. Its decimal point may lie up to twice as many places from its last digit. That is
/// beyond any double, and still keeps arithmetic quick.
const MAX_DIGITS: usize = 400;
/// The precision of a quotient, which is that of IEEE 754's decimal128.
const QUOTIENT_DIGITS: u64 = 34;

/// A number of a filter. Equality and order go by value, so `1` equals `1.0`.
#[derive(Debug, Clone)]
pub enum Number {
    Integer(i64),
    Decimal(Box<BigDecimal>),
    /// `INF` and `-INF`, which XML Schema's doubles have. [`Self::parse`] gives neither.
    Infinite {
        is_negative: bool,
    },
}

impl Number {
    /// Parses a finite number in the syntax of programs, such as `-12`, `0.5` or `1e3`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = Some(text.trim())
            .filter(|text| text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')))?;
        if let Ok(integer) = text.parse() {
            return Some(Self::Integer(integer));
        }
        // This accepts the syntax of a double, apart from its words for infinity and NaN.
        let is_numeral = text.len() <= MAX_DIGITS && !text.contains(['n', 'N']) && text.parse::<f64>().is_ok();
        Self::bounded(is_numeral.then(|| text.parse().ok())??)
    }

    /// Whether [`Self::parse`] accepts a number in JSON's syntax. A short one without an exponent is not parsed.
    pub fn is_within_bounds(json: &str) -> bool {
        (json.len() <= MAX_DIGITS && !json.contains(['e', 'E'])) || Self::parse(json).is_some()
    }

    /// As [`Self::parse`], with the infinities as XML Schema, databases and programs spell them.
    pub fn parse_double(text: &str) -> Option<Self> {
        Self::parse(text).or_else(|| {
            let text = text.trim();
            let word = text.strip_prefix(['+', '-']).unwrap_or(text);
            let is_infinite = ["inf", "infinity"].iter().any(|known| word.eq_ignore_ascii_case(known));
            is_infinite.then(|| Self::Infinite { is_negative: text.starts_with('-') })
        })
    }

    /// A float rounded to twelve places, which removes the errors of binary arithmetic from numbers that are not large.
    pub fn rounded_from(value: f64) -> Option<Self> {
        Self::parse(format!("{:.12}", value + 0.0).trim_end_matches('0').trim_end_matches('.'))
    }

    /// Rounded to [`MAX_DIGITS`]; `None` if its point lies too far away.
    fn bounded(number: BigDecimal) -> Option<Self> {
        if number.fractional_digit_count().unsigned_abs() > 2 * MAX_DIGITS as u64 {
            return None;
        }
        let is_long = number.digits() > MAX_DIGITS as u64;
        Some(Self::Decimal(if is_long { number.with_prec(MAX_DIGITS as u64) } else { number }.into()))
    }

    fn decimal(&self) -> Option<Cow<'_, BigDecimal>> {
        match self {
            Self::Integer(integer) => Some(Cow::Owned((*integer).into())),
            Self::Decimal(decimal) => Some(Cow::Borrowed(decimal)),
            Self::Infinite { .. } => None,
        }
    }

    pub fn is_finite(&self) -> bool {
        !matches!(self, Self::Infinite { .. })
    }

    /// The sign as -1, 0 or 1, or the infinity itself. In an operation with an infinity, only the sign of a finite
    /// operand matters.
    fn direction(&self) -> f64 {
        if self.is_finite() { f64::from(self.cmp(&Self::Integer(0)) as i8) } else { self.to_f64() }
    }

    /// The nearest double.
    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Integer(integer) => *integer as f64,
            Self::Decimal(decimal) => decimal.to_f64().unwrap_or(f64::NAN),
            Self::Infinite { is_negative: true } => f64::NEG_INFINITY,
            Self::Infinite { is_negative: false } => f64::INFINITY,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Integer(_)) || self.decimal().is_some_and(|decimal| decimal.is_integer())
    }

    /// `None` if the number has a fraction, or is out of range.
    pub fn to_i64(&self) -> Option<i64> {
        self.decimal()?.to_i64().filter(|_| self.is_integer())
    }

    /// The same text for all ways to write one number.
    pub fn canonical(&self) -> String {
        match self {
            Self::Decimal(decimal) => decimal.normalized().to_plain_string(),
            other => other.to_string(),
        }
    }

    /// The number as JSON. An infinity becomes a string, since JSON has none.
    pub fn to_json(&self) -> serde_json::Value {
        let text = self.to_string();
        text.parse().map_or_else(|_| text.as_str().into(), serde_json::Value::Number)
    }

    /// Applies an operation: as `integer` if that does not fail, as `infinite` if an operand is infinite, and otherwise
    /// as `decimal`.
    fn combine(
        &self,
        other: &Self,
        integer: fn(i64, i64) -> Option<i64>,
        decimal: fn(&BigDecimal, &BigDecimal) -> Option<BigDecimal>,
        infinite: fn(f64, f64) -> f64,
    ) -> Option<Self> {
        if let (Self::Integer(a), Self::Integer(b)) = (self, other)
            && let Some(result) = integer(*a, *b)
        {
            return Some(Self::Integer(result));
        }
        let (Some(a), Some(b)) = (self.decimal(), other.decimal()) else {
            return Self::parse_double(&infinite(self.direction(), other.direction()).to_string());
        };
        crate::engine::budget::charge(4 + (a.digits() + b.digits()) / 4);
        Self::bounded(decimal(&a, &b)?)
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        self.combine(other, i64::checked_add, |a, b| Some(a + b), |a, b| a + b)
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.combine(other, i64::checked_sub, |a, b| Some(a - b), |a, b| a - b)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        self.combine(other, i64::checked_mul, |a, b| Some(a * b), |a, b| a * b)
    }

    pub fn divided_by(&self, divisor: &Self) -> Option<Self> {
        self.combine(
            divisor,
            |a, b| a.checked_div(b).filter(|_| a % b == 0),
            |a, b| (!b.is_zero()).then(|| (a / b).with_prec(QUOTIENT_DIGITS).normalized()),
            |a, b| if b == 0.0 { f64::NAN } else { a / b + 0.0 },
        )
    }

    /// The remainder has the sign of `self`.
    pub fn remainder(&self, divisor: &Self) -> Option<Self> {
        if self.is_finite() && !divisor.is_finite() {
            return Some(self.clone());
        }
        self.combine(divisor, i64::checked_rem, |a, b| (!b.is_zero()).then(|| a % b), |a, b| a % b)
    }

    pub fn rounded(&self, places: i64, mode: RoundingMode) -> Option<Self> {
        let Some(decimal) = self.decimal() else { return Some(self.clone()) };
        let places = places.clamp(-(MAX_DIGITS as i64), decimal.fractional_digit_count().max(0));
        Self::bounded(decimal.with_scale_round(places, mode))
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            _ if self.is_finite() && other.is_finite() => self.decimal().cmp(&other.decimal()),
            _ => self.direction().total_cmp(&other.direction()),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

/// Writes the number without an exponent.
impl Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => integer.fmt(f),
            Self::Decimal(decimal) if decimal.is_zero() && decimal.fractional_digit_count() < 0 => f.write_str("0"),
            Self::Decimal(decimal) => decimal.write_plain_string(f),
            Self::Infinite { is_negative } => f.write_str(if *is_negative { "-INF" } else { "INF" }),
        }
    }
}
