//! The gateway's own functions. Queries can name those of filters. [`Own`] ones stand in for built-ins
//! that must be metered or mended, and supply what SWRL has and SPARQL lacks.

use std::cmp::Ordering;

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNode, Term};
use spareval::{ExpressionTerm, QueryEvaluator};
use spargebra::algebra::{Expression, Function};
use sparopt::algebra::Expression as Planned;

use super::geo;
use super::numbers::{Numeric, approximated, exact_order};
use super::ordering::{Extreme, sort_key};
use super::spelling::{unveiled, valued, veiled};
use super::strings::{flags_of, plain, regex, replace, text, translate};
use super::zones::aligned;
use crate::engine::budget;
use crate::engine::graph::text_length;
use crate::engine::scalar::{self, Scalar};
use crate::model::Timestamp;

pub const FUNCTION_NAMESPACE: &str = "urn:infod:function:";

#[derive(Debug, Clone, Copy)]
pub enum Own {
    Add,
    Subtract,
    Multiply,
    Divide,
    Less,
    AtMost,
    Equal,
    /// The value of a [veiled](super::spelling) term.
    Value,
    /// This and the next are for veiled terms.
    Datatype,
    StrDt,
    Now,
    Regex,
    Replace,
    SortKey,
    /// Its first argument, with all of them charged to the budget.
    Charged,
    IntegerDivide,
    Mod,
    Pow,
    RoundHalfToEven,
    Sin,
    Cos,
    Tan,
    Translate,
}

impl Own {
    const ALL: [Self; 23] = [
        Self::Add,
        Self::Subtract,
        Self::Multiply,
        Self::Divide,
        Self::Less,
        Self::AtMost,
        Self::Equal,
        Self::Value,
        Self::Datatype,
        Self::StrDt,
        Self::Now,
        Self::Regex,
        Self::Replace,
        Self::SortKey,
        Self::Charged,
        Self::IntegerDivide,
        Self::Mod,
        Self::Pow,
        Self::RoundHalfToEven,
        Self::Sin,
        Self::Cos,
        Self::Tan,
        Self::Translate,
    ];

    fn iri(self) -> NamedNode {
        NamedNode::new_unchecked(format!("{FUNCTION_NAMESPACE}{self:?}"))
    }

    pub fn function(self) -> Function {
        Function::Custom(self.iri())
    }

    pub fn call(self, arguments: Vec<Expression>) -> Expression {
        Expression::FunctionCall(self.function(), arguments)
    }

    fn apply(self, arguments: &[Term], now: Timestamp) -> Option<Term> {
        budget::charge_bytes(arguments.iter().map(text_length).sum());
        let real = |term: &Term| Some(f64::from(Numeric::of(term)?.double()));
        Some(match (self, arguments) {
            (Self::Add, [a, b]) => return built_in(Planned::Add, a, b).or_else(|| built_in(Planned::Add, b, a)),
            (Self::Subtract, [a, b]) => in_one_zone(Planned::Subtract, a, b)?,
            (Self::Multiply, [a, b]) => built_in(Planned::Multiply, a, b)
                .or_else(|| Some(Numeric::of(a)?.rounded_product(Numeric::of(b)?)?.into()))?,
            (Self::Divide, [a, b]) => built_in(Planned::Divide, a, b)
                .or_else(|| Some(Numeric::of(a)?.rounded_quotient(Numeric::of(b)?)?.into()))?,
            (Self::Less, [a, b]) => {
                compared(Ordering::is_lt, a, b, |a, b| ordered(Planned::Less, Ordering::is_lt, a, b))?
            }
            (Self::AtMost, [a, b]) => {
                compared(Ordering::is_le, a, b, |a, b| ordered(Planned::LessOrEqual, Ordering::is_le, a, b))?
            }
            (Self::Equal, [a, b]) => compared(Ordering::is_eq, a, b, equal)?,
            (Self::Value, [term]) => valued(unveiled(term.clone())),
            (Self::Datatype, [term]) => Literal::try_from(unveiled(term.clone())).ok()?.datatype().into_owned().into(),
            (Self::StrDt, [value, Term::NamedNode(datatype)]) => {
                veiled(Literal::new_typed_literal(plain(value)?, datatype.clone()).into())
            }
            (Self::Now, []) => Literal::new_typed_literal(now.to_string(), xsd::DATE_TIME).into(),
            (Self::Regex, [input, pattern, flags @ ..]) => {
                Literal::from(regex(plain(pattern)?, flags_of(flags)?)?.is_match(text(input)?.value())).into()
            }
            (Self::Replace, [input, pattern, with, flags @ ..]) => {
                replace(text(input)?, plain(pattern)?, plain(with)?, flags_of(flags)?)?.into()
            }
            (Self::SortKey, [term]) => Literal::from(sort_key(term)).into(),
            (Self::Charged, [first, ..]) => first.clone(),
            (Self::IntegerDivide, [a, b]) => Numeric::of(a)?.integer_divide(Numeric::of(b)?)?.into(),
            (Self::Mod, [a, b]) => Numeric::of(a)?.remainder(Numeric::of(b)?)?.into(),
            (Self::Pow, [a, b]) => Numeric::of(a)?.power(Numeric::of(b)?).into(),
            (Self::RoundHalfToEven, [a]) => Numeric::of(a)?.round_half_to_even(0)?.into(),
            (Self::RoundHalfToEven, [a, places]) => Numeric::of(a)?.round_half_to_even(real(places)? as i32)?.into(),
            (Self::Sin, [a]) => Literal::from(real(a)?.sin()).into(),
            (Self::Cos, [a]) => Literal::from(real(a)?.cos()).into(),
            (Self::Tan, [a]) => Literal::from(real(a)?.tan()).into(),
            (Self::Translate, [input, from, to]) => translate(text(input)?.value(), plain(from)?, plain(to)?).into(),
            _ => return None,
        })
    }
}

/// Oxigraph's evaluator with these functions, for which `NOW()` is `now`.
pub(super) fn evaluator(now: Timestamp) -> QueryEvaluator {
    let evaluator = Own::ALL.into_iter().fold(geo::added_to(QueryEvaluator::new()), |evaluator, own| {
        evaluator.with_custom_function(own.iri(), move |arguments| own.apply(arguments, now))
    });
    let evaluator = [Ordering::Less, Ordering::Greater].into_iter().fold(evaluator, |evaluator, side| {
        evaluator.with_custom_aggregate_function(Extreme::iri(side), move || Box::new(Extreme::on(side)))
    });
    let public = |name: &str| NamedNode::new_unchecked(format!("{FUNCTION_NAMESPACE}{name}"));
    scalar::Function::ALL.iter().fold(evaluator, |evaluator, function| {
        evaluator.with_custom_function(public(function.name()), |arguments| {
            let arguments = arguments.iter().map(Scalar::of_term).collect::<Option<Vec<_>>>()?;
            Some(function.apply(&arguments.iter().collect::<Vec<_>>())?.to_literal().into())
        })
    })
}

/// Whether queries may call this function with that many arguments.
pub(super) fn is_public(iri: &str, arguments: usize) -> bool {
    iri.strip_prefix(FUNCTION_NAMESPACE)
        .and_then(scalar::Function::named)
        .is_some_and(|function| function.takes(arguments))
}

type Operator = fn(Box<Planned>, Box<Planned>) -> Planned;

/// A comparison of terms that may be veiled: by all their digits if one is a long numeral, and else `by_value`.
fn compared(
    holds: fn(Ordering) -> bool,
    a: &Term,
    b: &Term,
    by_value: impl Fn(&Term, &Term) -> Option<Term>,
) -> Option<Term> {
    let [a, b] = [a, b].map(|term| unveiled(term.clone()));
    match approximated(&a).or_else(|| approximated(&b)).and_then(|_| exact_order(&a, &b)) {
        Some(order) => Some(Literal::from(holds(order)).into()),
        None => by_value(&valued(a), &valued(b)),
    }
}

/// A comparison that also takes two booleans.
fn ordered(operator: Operator, holds: fn(Ordering) -> bool, a: &Term, b: &Term) -> Option<Term> {
    match [a, b].map(|term| ExpressionTerm::from(term.clone())) {
        [ExpressionTerm::BooleanLiteral(a), ExpressionTerm::BooleanLiteral(b)] => {
            Some(Literal::from(holds(bool::from(a).cmp(&bool::from(b)))).into())
        }
        _ => in_one_zone(operator, a, b),
    }
}

fn in_one_zone(operator: Operator, a: &Term, b: &Term) -> Option<Term> {
    aligned(a, b).map_or_else(|| built_in(operator, a, b), |[a, b]| built_in(operator, &a, &b))
}

fn equal(a: &Term, b: &Term) -> Option<Term> {
    let is_date = |term: &Term| matches!(term, Term::Literal(literal) if literal.datatype() == xsd::DATE);
    if !a.is_literal() || !b.is_literal() || (plain(a).is_some() && plain(b).is_some()) {
        return Some(Literal::from(a == b).into());
    }
    let Some([a, b]) = aligned(a, b) else { return built_in(Planned::Equal, a, b) };
    // The W3C's test cases have it that a date without a zone is neither equal nor unequal to that date in UTC.
    built_in(Planned::Equal, &a, &b).filter(|is_equal| !is_date(&a) || *is_equal == Literal::from(false).into())
}

/// What the evaluator's own operator makes of two literals.
fn built_in(operator: Operator, a: &Term, b: &Term) -> Option<Term> {
    let (Term::Literal(a), Term::Literal(b)) = (a, b) else { return None };
    QueryEvaluator::new().evaluate_expression(&operator(Box::new(a.clone().into()), Box::new(b.clone().into())), [])
}
