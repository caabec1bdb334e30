//! Arithmetic that Oxigraph's evaluator lacks: the
//! [XPath operators](https://www.w3.org/TR/xpath-functions-31/#numeric-functions) that SWRL has, and numbers with more
//! digits than the evaluator can hold.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Term};
use oxsdatatypes::{Decimal, Double, Integer};
use spareval::ExpressionTerm;

use crate::engine::graph::{HashedTerm, datatypes};

/// The evaluator's decimals have this many digits behind the point.
const PLACES: i64 = 18;
/// A numeral that is longer than this is read as a double.
const MAX_EXACT_LENGTH: usize = 100;

/// The nearest number that the evaluator can work with, if the term is a numeral with too many digits for it.
pub(super) fn approximated(term: &Term) -> Option<Literal> {
    let Term::Literal(literal) = term else { return None };
    let text = literal.value();
    let is_long = text.len() > PLACES as usize && [xsd::DECIMAL, xsd::INTEGER].contains(&literal.datatype());
    let is_numeral = || text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.".contains(&byte));
    if !is_long || !is_numeral() || Numeric::of(term).is_some() {
        return None;
    }
    let exact = (text.len() <= MAX_EXACT_LENGTH).then(|| text.parse().ok()).flatten();
    exact.and_then(rounded).map(Literal::from).or_else(|| text.parse::<f64>().ok().map(Literal::from))
}

/// The exact order of two integers or decimals, however many digits they have.
pub(super) fn exact_order(a: &Term, b: &Term) -> Option<Ordering> {
    let a = Numeral::of(a)?;
    let b = Numeral::of(b)?;
    // Canonical numerals of one sign sort by the length of their whole part, and then as text.
    let by_size = a.whole_length.cmp(&b.whole_length).then_with(|| a.text.cmp(&b.text));
    Some(b.is_negative.cmp(&a.is_negative).then(if a.is_negative { by_size.reverse() } else { by_size }))
}

/// The canonical spelling of an integer or a decimal.
struct Numeral {
    is_negative: bool,
    /// The length of the text before the point.
    whole_length: usize,
    text: String,
}

impl Numeral {
    fn of(term: &Term) -> Option<Self> {
        let canonical = HashedTerm::new(term.clone()).canonical();
        let (Term::Literal(written), Term::Literal(value)) = (term, canonical.term()) else { return None };
        let is_exact = ![xsd::DOUBLE, xsd::FLOAT].contains(&written.datatype())
            && [xsd::INTEGER, xsd::DECIMAL].contains(&value.datatype())
            && datatypes::has_known_value(term);
        let text = is_exact.then(|| value.value())?;
        Some(Self {
            is_negative: text.starts_with('-'),
            whole_length: text.find('.').unwrap_or(text.len()),
            text: text.to_owned(),
        })
    }
}

fn rounded(exact: BigDecimal) -> Option<Decimal> {
    exact.with_scale_round(PLACES, RoundingMode::HalfEven).to_plain_string().parse().ok()
}

/// A number as the SPARQL evaluator has it. Filters use [`crate::engine::scalar::Number`].
#[derive(Clone, Copy)]
pub(super) enum Numeric {
    Integer(Integer),
    Decimal(Decimal),
    Double(Double),
}

impl Numeric {
    pub fn of(term: &Term) -> Option<Self> {
        match ExpressionTerm::from(term.clone()) {
            ExpressionTerm::IntegerLiteral(value) => Some(Self::Integer(value)),
            ExpressionTerm::DecimalLiteral(value) => Some(Self::Decimal(value)),
            ExpressionTerm::FloatLiteral(value) => Some(Self::Double(value.into())),
            ExpressionTerm::DoubleLiteral(value) => Some(Self::Double(value)),
            _ => None,
        }
    }

    fn exact(self) -> Option<Decimal> {
        match self {
            Self::Integer(value) => Some(value.into()),
            Self::Decimal(value) => Some(value),
            Self::Double(_) => None,
        }
    }

    pub fn double(self) -> Double {
        match self {
            Self::Integer(value) => value.into(),
            Self::Decimal(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    fn to_big_decimal(self) -> Option<BigDecimal> {
        self.exact()?.to_string().parse().ok()
    }

    /// The product of two decimals, rounded to 18 places. The evaluator's own product fails if it needs more.
    pub fn rounded_product(self, other: Self) -> Option<Self> {
        rounded(self.to_big_decimal()? * other.to_big_decimal()?).map(Self::Decimal)
    }

    pub fn rounded_quotient(self, divisor: Self) -> Option<Self> {
        rounded(self.to_big_decimal()? / divisor.to_big_decimal().filter(|divisor| !divisor.is_zero())?)
            .map(Self::Decimal)
    }

    pub fn integer_divide(self, divisor: Self) -> Option<Self> {
        let quotient = match (self, divisor, self.exact().zip(divisor.exact())) {
            (Self::Integer(a), Self::Integer(b), _) => a.checked_div(b)?,
            (_, _, Some((a, b))) => a.checked_div(b)?.try_into().ok()?,
            _ => (self.double() / divisor.double()).try_into().ok()?,
        };
        Some(Self::Integer(quotient))
    }

    pub fn remainder(self, divisor: Self) -> Option<Self> {
        Some(match (self, divisor, self.exact().zip(divisor.exact())) {
            (Self::Integer(a), Self::Integer(b), _) => Self::Integer(a.checked_rem(b)?),
            (_, _, Some((a, b))) => Self::Decimal(a.checked_rem(b)?),
            _ => Self::Double((f64::from(self.double()) % f64::from(divisor.double())).into()),
        })
    }

    pub fn power(self, exponent: Self) -> Self {
        if let (Self::Integer(base), Self::Integer(exponent)) = (self, exponent)
            && let Some(whole) = u32::try_from(i64::from(exponent)).ok().and_then(|e| i64::from(base).checked_pow(e))
        {
            return Self::Integer(whole.into());
        }
        Self::Double(f64::from(self.double()).powf(exponent.double().into()).into())
    }

    pub fn round_half_to_even(self, places: i32) -> Option<Self> {
        let Some(exact) = self.exact() else {
            let scale = 10_f64.powi(places);
            return Some(Self::Double(((f64::from(self.double()) * scale).round_ties_even() / scale).into()));
        };
        // A decimal is a count of 10⁻¹⁸ths.
        let unit = 10_i128.checked_pow(18_i32.saturating_sub(places).max(0).cast_unsigned())?;
        let count = i128::from_be_bytes(exact.to_be_bytes());
        let below = count.div_euclid(unit);
        let rest = count.rem_euclid(unit);
        let goes_up = rest > unit - rest || (rest == unit - rest && below % 2 != 0);
        let rounded = Decimal::from_be_bytes((below + i128::from(goes_up)).checked_mul(unit)?.to_be_bytes());
        Some(match self {
            Self::Integer(_) => Self::Integer(rounded.try_into().ok()?),
            _ => Self::Decimal(rounded),
        })
    }
}

impl From<Numeric> for Term {
    fn from(number: Numeric) -> Self {
        match number {
            Numeric::Integer(value) => Literal::from(value).into(),
            Numeric::Decimal(value) => Literal::from(value).into(),
            Numeric::Double(value) => Literal::from(value).into(),
        }
    }
}
