//! Prints a filter's tree as SQL again, for explanations. Long values and lists are cut short.

use super::tree::{Condition, FieldPaths, Predicate, Value};
use crate::engine::scalar::{Function, Scalar};
use crate::model::excerpt;

const LONGEST_VALUE: usize = 120;
const MAX_ITEMS: usize = 20;

/// A value as an SQL literal.
pub(super) fn constant(value: &Scalar) -> String {
    let text = excerpt(&value.to_string(), LONGEST_VALUE);
    match value {
        Scalar::Boolean(_) | Scalar::Number(_) | Scalar::Uncertain(_) => text,
        _ => format!("'{}'", text.replace('\'', "''")),
    }
}

fn operator(function: Function) -> Option<&'static str> {
    function.comparison().or(match function {
        Function::Add => Some("+"),
        Function::Subtract => Some("-"),
        Function::Multiply => Some("*"),
        Function::Divide => Some("/"),
        Function::Concat => Some("||"),
        Function::Like => Some("LIKE"),
        _ => None,
    })
}

impl FieldPaths {
    pub(super) fn condition(&self, condition: &Condition) -> String {
        let operand = |part: &Condition| match part {
            Condition::All(parts) | Condition::Any(parts) if parts.len() > 1 => format!("({})", self.condition(part)),
            _ => self.condition(part),
        };
        let chain = |parts: &[Condition], word| parts.iter().map(operand).collect::<Vec<_>>().join(word);
        let text = match condition {
            Condition::All(parts) if parts.is_empty() => "TRUE".to_owned(),
            Condition::All(parts) => chain(parts, " AND "),
            Condition::Any(parts) => chain(parts, " OR "),
            Condition::Not(inner) => match &**inner {
                Condition::Test(_, test) if matches!(**test, Predicate::Present(_)) => {
                    format!("{} IS NULL", self.values(test.operands()))
                }
                other => format!("NOT {}", operand(other)),
            },
            Condition::Surely(inner) => format!("({}) IS TRUE", self.condition(inner)),
            Condition::Test(_, predicate) => self.predicate(predicate),
        };
        excerpt(&text, 400)
    }

    fn predicate(&self, predicate: &Predicate) -> String {
        match predicate {
            Predicate::Compare(a, comparison, b) => self.call(*comparison, &[a, b]),
            Predicate::Between(value, ends) => {
                format!("{} BETWEEN {} AND {}", self.value(value), self.value(&ends[0]), self.value(&ends[1]))
            }
            Predicate::In(value, items) => format!("{} IN ({})", self.value(value), self.values(items)),
            Predicate::Holds(value) => self.value(value),
            Predicate::Present(value) => format!("{} IS NOT NULL", self.value(value)),
            Predicate::Below { lower, upper, is_direct } => {
                format!("{}({})", if *is_direct { "is_direct" } else { "is_a" }, self.values([lower, upper]))
            }
        }
    }

    fn values<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> String {
        let mut values = values.into_iter();
        let shown: Vec<_> = values.by_ref().take(MAX_ITEMS).map(|value| self.value(value)).collect();
        shown.join(", ") + if values.next().is_some() { ", …" } else { "" }
    }

    fn call(&self, function: Function, arguments: &[&Value]) -> String {
        let operand = |value: &Value| match value {
            Value::Call(inner, _) if function.comparison().is_none() && operator(*inner).is_some() => {
                format!("({})", self.value(value))
            }
            _ => self.value(value),
        };
        match (operator(function), arguments) {
            (Some(operator), [a, b]) => format!("{} {operator} {}", operand(a), operand(b)),
            _ => format!("{}({})", function.name(), self.values(arguments.iter().copied())),
        }
    }

    pub(super) fn value(&self, value: &Value) -> String {
        match value {
            Value::Null | Value::Slot(_) => "NULL".to_owned(),
            Value::Constant(value) => constant(value),
            Value::Field(step) => self.show(*step),
            Value::Quality(aspect) => format!("{}()", aspect.name()),
            Value::Now => "now()".to_owned(),
            Value::Call(function, arguments) => self.call(*function, &arguments.iter().collect::<Vec<_>>()),
            Value::Coalesce(values) => format!("coalesce({})", self.values(values)),
            Value::Case(branches) => {
                let each = branches
                    .iter()
                    .map(|(when, then)| format!("WHEN {} THEN {} ", self.condition(when), self.value(then)));
                format!("CASE {}END", each.collect::<String>().replace("WHEN TRUE THEN", "ELSE"))
            }
        }
    }
}
