//! Evaluates the expressions from which a source computes a record's security label.
//!
//! These must fail closed. In an ordinary expression a missing field is NULL, so `CASE WHEN Sensitive THEN 'SECRET'
//! ELSE 'PUBLIC' END` would make a record without that field public. Here a field that bears on the result and is
//! missing or unusable is an error, called a *gap*.

use super::Evaluation;
use super::context::{Availability, EvalContext};
use super::truth::Truth;
use crate::engine::filter::paths::StepId;
use crate::engine::filter::tree::{Body, Condition, Predicate, Value, ValueExpression};
use crate::engine::scalar::{Scalar, Type};
use crate::model::{Error, Result};

/// Why an expression cannot say what a record's label is.
enum Gap {
    /// The field is missing, so `coalesce` may supply a default.
    Absent(String),
    /// The field is present, but holds nothing that the expression can use.
    Unusable(String),
}

impl From<Gap> for Error {
    fn from(gap: Gap) -> Self {
        Self::invalid(match gap {
            Gap::Absent(field) => format!(
                "the event has no value for `{field}`, from which its label is taken; give it one, or have the source state a default with coalesce({field}, …)"
            ),
            Gap::Unusable(field) => format!("the label cannot be taken from what `{field}` holds"),
        })
    }
}

impl ValueExpression {
    /// Like [`Self::values`], but it is an error if a field that decides the values is absent, null or blank, and the
    /// expression states no default for it.
    pub fn label_values(&self, context: &EvalContext<'_>) -> Result<Vec<Scalar>> {
        let mut values = Vec::new();
        let mut gap = None;
        Evaluation::for_records(&self.paths, context, false, &mut |evaluation| match &self.body {
            Body::Condition(condition) => {
                gap = evaluation.gap_in_condition(condition);
                Truth::of(gap.is_some())
            }
            Body::Values(leaves, value) => evaluation.for_leaf_values(leaves, true, &mut |evaluation| {
                let chosen = evaluation.elements.clone();
                for leaf in leaves {
                    if evaluation.is_blank(*leaf) {
                        evaluation.elements[*leaf] = Availability::Absent;
                    }
                }
                gap = evaluation.gap_in_value(value);
                values.extend(evaluation.value(value).known().map(|value| value.into_owned()));
                evaluation.elements = chosen;
                Truth::of(gap.is_some())
            }),
        });
        match (gap, &self.body) {
            (Some(gap), _) => Err(gap.into()),
            (None, Body::Condition(_)) => Ok(self.values(context)),
            (None, Body::Values(..)) => Ok(values),
        }
    }

    /// All the values that the expression can give, if each is a constant in its text. `None` if any is computed.
    pub fn possible_constants(&self) -> Option<Vec<&Scalar>> {
        let Body::Values(_, value) = &self.body else { return None };
        let mut outcomes = Vec::new();
        let mut open = vec![value];
        while let Some(value) = open.pop() {
            match value {
                Value::Null => {}
                Value::Constant(constant) => outcomes.push(constant),
                Value::Coalesce(values) => open.extend(values),
                Value::Case(branches) => open.extend(branches.iter().map(|(_, then)| then)),
                _ => return None,
            }
        }
        Some(outcomes)
    }
}

impl<'a> Evaluation<'a> {
    fn is_blank(&self, step: StepId) -> bool {
        let value = self.elements[step].known().and_then(|element| self.context.value(element));
        matches!(value.as_deref(), Some(Scalar::Text(text)) if text.trim().is_empty())
    }

    fn gap_in_value(&mut self, value: &'a Value) -> Option<Gap> {
        match value {
            Value::Null | Value::Constant(_) | Value::Slot(_) | Value::Now => None,
            Value::Field(step) => match self.elements[*step].known() {
                None => Some(Gap::Absent(self.paths.display_path(*step))),
                Some(element) => (self.context.value(element).is_none() || self.is_blank(*step))
                    .then(|| Gap::Unusable(self.paths.display_path(*step))),
            },
            Value::Quality(aspect) => self.value(value).known().is_none().then(|| Gap::Absent(aspect.name().into())),
            Value::Attribute(name) => {
                let is_stated = self.value(value).known().is_some_and(|text| !text.to_string().trim().is_empty());
                (!is_stated).then(|| Gap::Absent(format!("attribute('{name}')")))
            }
            Value::Call(_, arguments) => arguments.iter().find_map(|argument| self.gap_in_value(argument)),
            Value::Coalesce(values) => {
                let mut first = None;
                for value in values {
                    match self.gap_in_value(value) {
                        Some(gap @ Gap::Absent(_)) => first = first.or(Some(gap)),
                        Some(gap) => return Some(gap),
                        None if matches!(value, Value::Null) || self.value(value).known().is_some() => return None,
                        None => {}
                    }
                }
                first
            }
            Value::Case(branches) => {
                for (when, then) in branches {
                    if let Some(gap) = self.gap_in_condition(when) {
                        return Some(gap);
                    }
                    if self.condition(when) == Truth::TRUE {
                        return self.gap_in_value(then);
                    }
                }
                None
            }
        }
    }

    /// `IS NULL` and `IS TRUE` state what a missing field means, so they leave no gap.
    fn gap_in_condition(&mut self, condition: &'a Condition) -> Option<Gap> {
        match condition {
            Condition::And(parts) => self.gap_unless_decided(parts, Truth::FALSE),
            Condition::Or(parts) => self.gap_unless_decided(parts, Truth::TRUE),
            Condition::Not(inner) => self.gap_in_condition(inner),
            Condition::IsTrue(_) => None,
            Condition::Test(_, predicate) if matches!(**predicate, Predicate::IsNotNull(_)) => None,
            Condition::Test(leaves, predicate) => {
                let mut gap = None;
                self.for_leaf_values(leaves, true, &mut |this| {
                    // To a taxonomy function, an object is a concept, and so it is usable.
                    let is_concept = |this: &Self, value: &Value| {
                        matches!(value, Value::Field(step)
                            if predicate.accepts_objects() && this.elements[*step].known().is_some() && !this.is_blank(*step))
                    };
                    gap = predicate.operands().find_map(|it| if is_concept(this, it) { None } else { this.gap_in_value(it) });
                    let is_filled = leaves.iter().all(|leaf| this.elements[*leaf].known().is_some());
                    if gap.is_none() && is_filled && this.is_undecided(predicate) {
                        gap = leaves.last().map(|leaf| Gap::Unusable(this.paths.display_path(*leaf)));
                    }
                    Truth::of(gap.is_some())
                });
                gap
            }
        }
    }

    /// Whether the predicate gives no real answer. Comparing values of unlike types yields false, and so does testing a
    /// value that is not a boolean; neither false may decide a label.
    fn is_undecided(&mut self, predicate: &'a Predicate) -> bool {
        let mut are_unlike = |one: &'a Value, other: &'a Value| {
            let values = self.value(one).known().zip(self.value(other).known());
            values.is_some_and(|(one, other)| one.compare(&other).is_none())
        };
        let is_unusable = match predicate {
            Predicate::Compare(one, _, other) => are_unlike(one, other),
            Predicate::Between(value, ends) => are_unlike(value, &ends[0]),
            Predicate::In(value, list) => list.iter().all(|item| are_unlike(value, item)),
            Predicate::Boolean(value) => self.value(value).known().is_some_and(|it| it.to(Type::Boolean).is_none()),
            Predicate::IsNotNull(_) | Predicate::IsA { .. } => false,
        };
        is_unusable || self.predicate(predicate) == Truth::UNKNOWN
    }

    /// The first gap among the operands of an AND or OR, unless an operand without a gap has the `deciding` value,
    /// which settles the result whatever the others are.
    fn gap_unless_decided(&mut self, parts: &'a [Condition], deciding: Truth) -> Option<Gap> {
        let mut first = None;
        for part in parts {
            match self.gap_in_condition(part) {
                None if self.condition(part) == deciding => return None,
                gap => first = first.or(gap),
            }
        }
        first
    }
}
