//! Prints a filter's tree as SQL again, for explanations. Long values and lists are cut short.

use crate::engine::filter::paths::FieldPaths;
use crate::engine::filter::tree::{Condition, Predicate, Value};
use crate::engine::scalar::{Function, Scalar};
use crate::model::excerpt;

const MAX_VALUE_CHARS: usize = 120;
const MAX_ITEMS: usize = 20;

/// A value as an SQL literal.
pub(super) fn display_constant(value: &Scalar) -> String {
    let text = excerpt(&value.to_string(), MAX_VALUE_CHARS);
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
    pub(super) fn display_condition(&self, condition: &Condition) -> String {
        let operand = |part: &Condition| match part {
            Condition::And(parts) | Condition::Or(parts) if parts.len() > 1 => {
                format!("({})", self.display_condition(part))
            }
            _ => self.display_condition(part),
        };
        let chain = |parts: &[Condition], word| parts.iter().map(operand).collect::<Vec<_>>().join(word);
        let text = match condition {
            Condition::And(parts) if parts.is_empty() => "TRUE".to_owned(),
            Condition::And(parts) => chain(parts, " AND "),
            Condition::Or(parts) => chain(parts, " OR "),
            Condition::Not(inner) => match &**inner {
                Condition::Test(_, test) if matches!(**test, Predicate::IsNotNull(_)) => {
                    format!("{} IS NULL", self.display_values(test.operands()))
                }
                other => format!("NOT {}", operand(other)),
            },
            Condition::IsTrue(inner) => format!("({}) IS TRUE", self.display_condition(inner)),
            Condition::Test(_, predicate) => self.display_predicate(predicate),
        };
        excerpt(&text, 400)
    }

    fn display_predicate(&self, predicate: &Predicate) -> String {
        match predicate {
            Predicate::Compare(a, comparison, b) => self.display_call(*comparison, &[a, b]),
            Predicate::Between(value, ends) => {
                format!(
                    "{} BETWEEN {} AND {}",
                    self.display_value(value),
                    self.display_value(&ends[0]),
                    self.display_value(&ends[1])
                )
            }
            Predicate::In(value, items) => format!("{} IN ({})", self.display_value(value), self.display_values(items)),
            Predicate::Boolean(value) => self.display_value(value),
            Predicate::IsNotNull(value) => format!("{} IS NOT NULL", self.display_value(value)),
            Predicate::IsA { lower, upper, is_direct } => {
                format!("{}({})", if *is_direct { "is_direct" } else { "is_a" }, self.display_values([lower, upper]))
            }
        }
    }

    fn display_values<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> String {
        let mut values = values.into_iter();
        let shown: Vec<_> = values.by_ref().take(MAX_ITEMS).map(|value| self.display_value(value)).collect();
        shown.join(", ") + if values.next().is_some() { ", …" } else { "" }
    }

    fn display_call(&self, function: Function, arguments: &[&Value]) -> String {
        let operand = |value: &Value| match value {
            Value::Call(inner, _) if function.comparison().is_none() && operator(*inner).is_some() => {
                format!("({})", self.display_value(value))
            }
            _ => self.display_value(value),
        };
        match (operator(function), arguments) {
            (Some(operator), [a, b]) => format!("{} {operator} {}", operand(a), operand(b)),
            _ => format!("{}({})", function.name(), self.display_values(arguments.iter().copied())),
        }
    }

    pub(super) fn display_value(&self, value: &Value) -> String {
        match value {
            Value::Null | Value::Slot(_) => "NULL".to_owned(),
            Value::Constant(value) => display_constant(value),
            Value::Field(step) => self.display_path(*step),
            Value::Quality(aspect) => format!("{}()", aspect.name()),
            Value::Attribute(name) => format!("attribute('{}')", name.replace('\'', "''")),
            Value::Now => "now()".to_owned(),
            Value::Call(function, arguments) => self.display_call(*function, &arguments.iter().collect::<Vec<_>>()),
            Value::Coalesce(values) => format!("coalesce({})", self.display_values(values)),
            Value::Case(branches) => {
                let each = branches.iter().map(|(when, then)| {
                    format!("WHEN {} THEN {} ", self.display_condition(when), self.display_value(then))
                });
                format!("CASE {}END", each.collect::<String>().replace("WHEN TRUE THEN", "ELSE"))
            }
        }
    }
}
