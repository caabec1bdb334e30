//! Implements the gateway's own SPARQL functions, and registers them with Oxigraph's evaluator.
//!
//! There are two kinds. Every function of filters is public, as `urn:infod:function:NAME`. An [`InternalFunction`]
//! cannot be named in a query, and appears only by rewriting.

use std::cmp::Ordering;

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNode, Term};
use spareval::{ExpressionTerm, QueryEvaluator};
use sparopt::algebra::Expression as Planned;

use super::geo;
use super::internal_function::{FUNCTION_NAMESPACE, InternalFunction};
use super::numbers::{Numeric, approximated, exact_order};
use super::ordering::{MinMax, sort_key};
use super::spelling::{evaluable, masked, unmasked};
use super::strings::{flags_of, plain_string, regex, replace, string_literal, translate};
use super::time_zones::align_zones;
use crate::engine::budget;
use crate::engine::graph::text_length;
use crate::engine::scalar::{self, Scalar};
use crate::model::Timestamp;

impl InternalFunction {
    /// Calls the function. `None` is SPARQL's error.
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
                compare_masked(Ordering::is_lt, a, b, |a, b| compare_order(Planned::Less, Ordering::is_lt, a, b))?
            }
            (Self::AtMost, [a, b]) => compare_masked(Ordering::is_le, a, b, |a, b| {
                compare_order(Planned::LessOrEqual, Ordering::is_le, a, b)
            })?,
            (Self::Equal, [a, b]) => compare_masked(Ordering::is_eq, a, b, equal)?,
            (Self::Value, [term]) => evaluable(unmasked(term.clone())),
            (Self::Datatype, [term]) => Literal::try_from(unmasked(term.clone())).ok()?.datatype().into_owned().into(),
            (Self::StrDt, [value, Term::NamedNode(datatype)]) => {
                masked(Literal::new_typed_literal(plain_string(value)?, datatype.clone()).into())
            }
            (Self::Now, []) => Literal::new_typed_literal(now.to_string(), xsd::DATE_TIME).into(),
            (Self::Regex, [input, pattern, flags @ ..]) => {
                Literal::from(regex(plain_string(pattern)?, flags_of(flags)?)?.is_match(string_literal(input)?.value()))
                    .into()
            }
            (Self::Replace, [input, pattern, with, flags @ ..]) => {
                replace(string_literal(input)?, plain_string(pattern)?, plain_string(with)?, flags_of(flags)?)?.into()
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
            (Self::Translate, [input, from, to]) => {
                translate(string_literal(input)?.value(), plain_string(from)?, plain_string(to)?).into()
            }
            _ => return None,
        })
    }
}

/// Oxigraph's evaluator with all these functions registered. `now` is the value of `NOW()`.
pub(super) fn evaluator(now: Timestamp) -> QueryEvaluator {
    let evaluator = geo::register_functions(QueryEvaluator::new());
    let evaluator = InternalFunction::ALL.into_iter().fold(evaluator, |evaluator, internal| {
        evaluator.with_custom_function(internal.iri(), move |arguments| internal.apply(arguments, now))
    });
    let evaluator = [Ordering::Less, Ordering::Greater].into_iter().fold(evaluator, |evaluator, side| {
        evaluator.with_custom_aggregate_function(MinMax::iri(side), move || Box::new(MinMax::new(side)))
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

/// Compares terms that may be masked: by all their digits if one is a long numeral, and otherwise with `by_value`.
fn compare_masked(
    holds: fn(Ordering) -> bool,
    a: &Term,
    b: &Term,
    by_value: impl Fn(&Term, &Term) -> Option<Term>,
) -> Option<Term> {
    let [a, b] = [a, b].map(|term| unmasked(term.clone()));
    match approximated(&a).or_else(|| approximated(&b)).and_then(|_| exact_order(&a, &b)) {
        Some(order) => Some(Literal::from(holds(order)).into()),
        None => by_value(&evaluable(a), &evaluable(b)),
    }
}

/// An ordering comparison that also accepts two booleans.
fn compare_order(operator: Operator, holds: fn(Ordering) -> bool, a: &Term, b: &Term) -> Option<Term> {
    match [a, b].map(|term| ExpressionTerm::from(term.clone())) {
        [ExpressionTerm::BooleanLiteral(a), ExpressionTerm::BooleanLiteral(b)] => {
            Some(Literal::from(holds(bool::from(a).cmp(&bool::from(b)))).into())
        }
        _ => in_one_zone(operator, a, b),
    }
}

/// Applies an operator, and takes a time without a zone to be in UTC if the other operand has a zone.
fn in_one_zone(operator: Operator, a: &Term, b: &Term) -> Option<Term> {
    align_zones(a, b).map_or_else(|| built_in(operator, a, b), |[a, b]| built_in(operator, &a, &b))
}

fn equal(a: &Term, b: &Term) -> Option<Term> {
    let is_date = |term: &Term| matches!(term, Term::Literal(literal) if literal.datatype() == xsd::DATE);
    if !a.is_literal() || !b.is_literal() || (plain_string(a).is_some() && plain_string(b).is_some()) {
        return Some(Literal::from(a == b).into());
    }
    let Some([a, b]) = align_zones(a, b) else { return built_in(Planned::Equal, a, b) };
    // By the W3C's test cases, a date without a zone is neither equal nor unequal to the same date in UTC.
    built_in(Planned::Equal, &a, &b).filter(|is_equal| !is_date(&a) || *is_equal == Literal::from(false).into())
}

/// Applies the evaluator's own operator to two literals.
fn built_in(operator: Operator, a: &Term, b: &Term) -> Option<Term> {
    let (Term::Literal(a), Term::Literal(b)) = (a, b) else { return None };
    QueryEvaluator::new().evaluate_expression(&operator(Box::new(a.clone().into()), Box::new(b.clone().into())), [])
}
