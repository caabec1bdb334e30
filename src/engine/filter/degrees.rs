//! Turns a threshold on a degree of possibility, necessity or probability into a range of the field, so that fuzzy
//! conditions can be indexed like ordinary ones.
//!
//! For example, `possibly(Temp, trapezoid(20, 30, 40, 50)) >= 0.5` can hold only if `Temp` may lie between 25 and 45.
//! In fuzzy logic that range is called the term's alpha-cut at 0.5.

use super::tree::{Predicate, StepId, Value};
use crate::engine::scalar::{Function, Scalar, Uncertain};

/// Degrees are rounded to twelve places before they are compared.
pub(super) const ROUNDING: f64 = 1e-12;

/// The fields that the predicate restricts, each with the `[low, high]` range that its value must overlap for the
/// predicate to hold. The threshold is first lowered by `slack`.
pub(super) fn cuts(predicate: &Predicate, slack: f64) -> Vec<(StepId, [f64; 2])> {
    let (degree, comparison, threshold) = match predicate {
        Predicate::Compare(degree, comparison, Value::Constant(threshold)) => (degree, *comparison, threshold),
        Predicate::Compare(Value::Constant(threshold), comparison, degree) => {
            (degree, comparison.mirrored(), threshold)
        }
        Predicate::Between(degree, ends) if let Value::Constant(threshold) = &ends[0] => {
            (degree, Function::AtLeast, threshold)
        }
        _ => return Vec::new(),
    };
    match (comparison, threshold.magnitude()) {
        (Function::Greater, Some(least @ 0.0..)) => cuts_at(degree, least - slack),
        (Function::AtLeast | Function::Equal, Some(least)) if least > 0.0 => cuts_at(degree, least - slack),
        _ => Vec::new(),
    }
}

/// Whether the value is certain to lie between 0 and 1.
fn is_degree(value: &Value) -> bool {
    match value {
        Value::Call(Function::Possibly | Function::Necessarily | Function::Probability, _) => true,
        Value::Call(Function::Multiply | Function::Least | Function::Greatest, parts) => parts.iter().all(is_degree),
        _ => false,
    }
}

/// The ranges within which `degree` can be above 0 and at least `threshold`. A necessity is never greater than the
/// possibility, so both have the same cut.
fn cuts_at(degree: &Value, least: f64) -> Vec<(StepId, [f64; 2])> {
    use Value::{Constant, Field};
    let Value::Call(function, arguments) = degree else { return Vec::new() };
    match (function, &arguments[..]) {
        (Function::Possibly | Function::Necessarily, [Field(step), Constant(Scalar::Uncertain(term))]) => {
            match **term {
                Uncertain::Trapezoid(term) => vec![(*step, term.cut(least.clamp(0.0, 1.0)))],
                Uncertain::Normal { .. } => Vec::new(),
            }
        }
        (Function::Probability, [Field(step), Constant(low), Constant(high)]) => {
            Vec::from_iter(low.magnitude().zip(high.magnitude()).map(|(low, high)| (*step, [low, high])))
        }
        (Function::Least, parts) => parts.iter().flat_map(|part| cuts_at(part, least)).collect(),
        (Function::Multiply, parts) if is_degree(degree) => {
            parts.iter().flat_map(|part| cuts_at(part, least)).collect()
        }
        _ => Vec::new(),
    }
}
