//! Decimal numbers that keep every digit that they were written with.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display};

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};

/// The point may lie twice as many places away. It is beyond any double, and keeps arithmetic quick.
const MAX_DIGITS: usize = 400;
/// As in IEEE 754's decimal128.
const QUOTIENT_DIGITS: u64 = 34;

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
    pub fn parse(text: &str) -> Option<Self> {
        let text = Some(text.trim())
            .filter(|text| text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')))?;
        if let Ok(whole) = text.parse() {
            return Some(Self::Integer(whole));
        }
        // The syntax of a double, less its words for infinity.
        let is_numeral = text.len() <= MAX_DIGITS && !text.contains(['n', 'N']) && text.parse::<f64>().is_ok();
        Self::bounded(is_numeral.then(|| text.parse().ok())??)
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

    /// To twelve places, which leaves out the errors of binary arithmetic on numbers that are not large.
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
            Self::Integer(whole) => Some(Cow::Owned((*whole).into())),
            Self::Decimal(decimal) => Some(Cow::Borrowed(decimal)),
            Self::Infinite { .. } => None,
        }
    }

    pub fn is_finite(&self) -> bool {
        !matches!(self, Self::Infinite { .. })
    }

    /// An infinity, or else -1, 0 or 1. Beside an infinity, no more than that matters of a number.
    fn direction(&self) -> f64 {
        if self.is_finite() { f64::from(self.cmp(&Self::Integer(0)) as i8) } else { self.to_f64() }
    }

    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Integer(whole) => *whole as f64,
            Self::Decimal(decimal) => decimal.to_f64().unwrap_or(f64::NAN),
            Self::Infinite { is_negative: true } => f64::NEG_INFINITY,
            Self::Infinite { is_negative: false } => f64::INFINITY,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Integer(_)) || self.decimal().is_some_and(|decimal| decimal.is_integer())
    }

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

    /// JSON has no infinities, so those are text.
    pub fn to_json(&self) -> serde_json::Value {
        let text = self.to_string();
        text.parse().map_or_else(|_| text.as_str().into(), serde_json::Value::Number)
    }

    fn combine(
        &self,
        other: &Self,
        whole: fn(i64, i64) -> Option<i64>,
        decimal: fn(&BigDecimal, &BigDecimal) -> Option<BigDecimal>,
        infinite: fn(f64, f64) -> f64,
    ) -> Option<Self> {
        if let (Self::Integer(a), Self::Integer(b)) = (self, other)
            && let Some(result) = whole(*a, *b)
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

    /// It has the sign of `self`.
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

/// Without an exponent.
impl Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(whole) => whole.fmt(f),
            Self::Decimal(decimal) if decimal.is_zero() && decimal.fractional_digit_count() < 0 => f.write_str("0"),
            Self::Decimal(decimal) => decimal.write_plain_string(f),
            Self::Infinite { is_negative } => f.write_str(if *is_negative { "-INF" } else { "INF" }),
        }
    }
}
