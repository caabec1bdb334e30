//! A threshold on a degree of possibility, necessity or probability, as a range of the field.

use super::tree::{Predicate, StepId, Value};
use crate::engine::scalar::{Function, Scalar, Uncertain};

/// Degrees are rounded to twelve places before they are compared.
pub(super) const ROUNDING: f64 = 1e-12;

/// Fields, each with a range that its value must be able to lie in if the predicate is to hold, or to miss by no more than `slack`.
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

fn is_degree(value: &Value) -> bool {
    match value {
        Value::Call(Function::Possibly | Function::Necessarily | Function::Probability, _) => true,
        Value::Call(Function::Multiply | Function::Least | Function::Greatest, parts) => parts.iter().all(is_degree),
        _ => false,
    }
}

/// For a degree that is above 0, and at least `least`. What is necessary is as possible.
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
