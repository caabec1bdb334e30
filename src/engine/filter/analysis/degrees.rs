//! Turns a threshold on a degree of possibility, necessity or probability into a range of the field, so that fuzzy
//! conditions can be indexed like ordinary ones.
//!
//! For example, `possibly(Temp, trapezoid(20, 30, 40, 50)) >= 0.5` can hold only if `Temp` may lie between 25 and 45.
//! In fuzzy logic that range is called the term's alpha-cut at 0.5.

use crate::engine::filter::paths::StepId;
use crate::engine::filter::tree::{ConstantComparison, Predicate, Value};
use crate::engine::scalar::{Function, Scalar, Uncertain};

/// Degrees are rounded to twelve places before they are compared.
pub(super) const ROUNDING: f64 = 1e-12;

/// The fields that the predicate restricts, each with the `[low, high]` range that its value must overlap for the
/// predicate to hold. The threshold is first lowered by `slack`.
pub(super) fn cuts(predicate: &Predicate, slack: f64) -> Vec<(StepId, [f64; 2])> {
    let ConstantComparison { value: degree, comparison, constant: threshold } = match predicate {
        Predicate::Between(value, ends) if let Value::Constant(constant) = &ends[0] => {
            ConstantComparison { value, comparison: Function::AtLeast, constant }
        }
        _ if let Some(compared) = predicate.as_constant_comparison() => compared,
        _ => return Vec::new(),
    };
    match (comparison, threshold.magnitude()) {
        (Function::Greater, Some(threshold @ 0.0..)) => cuts_at(degree, threshold - slack),
        (Function::AtLeast | Function::Equal, Some(threshold)) if threshold > 0.0 => cuts_at(degree, threshold - slack),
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
fn cuts_at(degree: &Value, threshold: f64) -> Vec<(StepId, [f64; 2])> {
    use Value::{Constant, Field};
    let Value::Call(function, arguments) = degree else { return Vec::new() };
    match (function, &arguments[..]) {
        (Function::Possibly | Function::Necessarily, [Field(step), Constant(Scalar::Uncertain(term))]) => {
            match **term {
                Uncertain::Trapezoid(term) => vec![(*step, term.cut(threshold.clamp(0.0, 1.0)))],
                Uncertain::Normal { .. } => Vec::new(),
            }
        }
        (Function::Probability, [Field(step), Constant(low), Constant(high)]) => {
            Vec::from_iter(low.magnitude().zip(high.magnitude()).map(|(low, high)| (*step, [low, high])))
        }
        (Function::Least, parts) => parts.iter().flat_map(|part| cuts_at(part, threshold)).collect(),
        (Function::Multiply, parts) if is_degree(degree) => {
            parts.iter().flat_map(|part| cuts_at(part, threshold)).collect()
        }
        _ => Vec::new(),
    }
}
