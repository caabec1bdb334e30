//! Warns of conditions that are valid SQL, but can hardly be what their author means. None of this needs a vocabulary,
//! but a field that one names is never doubted.

use jiff::civil::Date;

use super::names::Declared;
use crate::engine::filter::paths::{FieldPaths, PathRoot, StepId};
use crate::engine::filter::tree::{Condition, Predicate, Value};
use crate::engine::scalar::{Function, Scalar};
use crate::model::excerpt;

pub(super) struct Slips<'a> {
    pub paths: &'a FieldPaths,
    /// What the schema declares, indexed by step.
    pub declared: &'a [Declared<'a>],
}

/// Looks through the `lower` that ILIKE puts round its operands.
fn unwrapped(value: &Value) -> &Value {
    if let Value::Call(Function::Lower, inner) = value { inner.first().unwrap_or(value) } else { value }
}

fn text(value: &Value) -> Option<&str> {
    if let Value::Constant(Scalar::Text(text)) = unwrapped(value) { Some(text) } else { None }
}

/// Names such as `old_status` and `new_status` are likely to be two fields.
fn share_a_word(one: &str, other: &str) -> bool {
    one.contains('_') && one.split('_').any(|word| other.split('_').any(|it| it == word))
}

fn equality(condition: &Condition) -> Option<(StepId, &Scalar)> {
    let Condition::Test(_, predicate) = condition else { return None };
    let test = predicate.as_constant_comparison().filter(|test| test.comparison == Function::Equal)?;
    if let Value::Field(step) = test.value { Some((*step, test.constant)) } else { None }
}

impl Slips<'_> {
    pub fn of_compounds(&self) -> Vec<String> {
        let unknown = self.paths.steps.iter().zip(self.declared).filter(|(_, it)| matches!(it, Declared::Nothing));
        let doubted: Vec<_> = unknown.filter_map(|(step, _)| self.paths.compound_with(&step.name)).collect();
        let warn = |it: &str| {
            let cure = match it.starts_with(|c: char| c.is_ascii_digit()) {
                true => "a date stands in quotes, as in '2024-01-31'".to_owned(),
                false if doubted.contains(&it) => {
                    format!("write a name as \"{it}\", text as '{it}', and arithmetic with spaces")
                }
                false => return None,
            };
            Some(format!("`{it}` is read as arithmetic; {cure}"))
        };
        self.paths.compounds.iter().filter_map(|compound| warn(compound)).collect()
    }

    /// The name of a field at the top of the event that no vocabulary has, and whether it is in double quotes.
    fn unknown_name(&self, value: &Value) -> Option<(&str, bool)> {
        let Value::Field(id) = unwrapped(value) else { return None };
        let step = &self.paths.steps[*id];
        let is_unknown =
            step.root == PathRoot::Event && step.parent.is_none() && matches!(self.declared[*id], Declared::Nothing);
        is_unknown.then_some((&*step.name, step.is_quoted))
    }

    pub fn of_predicate(&self, predicate: &Predicate) -> Option<String> {
        let operands: Vec<_> = match predicate {
            Predicate::Boolean(Value::Call(
                Function::Like | Function::Contains | Function::StartsWith | Function::EndsWith,
                arguments,
            )) => arguments.iter().collect(),
            _ => predicate.operands().collect(),
        };
        let [first, others @ ..] = &operands[..] else { return None };
        let is_order = match predicate {
            Predicate::Compare(_, comparison, _) => ![Function::Equal, Function::NotEqual].contains(comparison),
            other => matches!(other, Predicate::Between(..)),
        };
        self.text_as_name(first, others, is_order).or_else(|| Self::of_constants(predicate, first, others))
    }

    /// Finds text that lacks its single quotes, and so is read as a field's name.
    fn text_as_name(&self, first: &Value, others: &[&Value], is_order: bool) -> Option<String> {
        let is_first_quoted = self.unknown_name(first).is_some_and(|(_, is_quoted)| is_quoted);
        let may_be_text = |(name, is_quoted): &(&str, bool)| match is_order {
            true => *is_quoted && name.starts_with(|c: char| c.is_ascii_digit()),
            false => *is_quoted || !self.unknown_name(first).is_some_and(|(other, _)| share_a_word(name, other)),
        };
        let names =
            others.iter().filter(|_| unwrapped(first).constant().is_none()).filter_map(|it| self.unknown_name(it));
        let names: Vec<_> = names.filter(may_be_text).collect();
        // In `"Ferrari" = Make`, it is the first that is meant as text.
        let (name, _) = match names.first()? {
            (_, false) if is_first_quoted => self.unknown_name(first)?,
            name => *name,
        };
        let name = excerpt(name, 60);
        Some(format!("`{name}` is read as the name of a field; if it is text, write it in single quotes: '{name}'"))
    }

    fn of_constants(predicate: &Predicate, first: &Value, others: &[&Value]) -> Option<String> {
        let other = excerpt(others.first().and_then(|it| text(it)).unwrap_or_default(), 60);
        match predicate {
            _ if let Some(name) =
                text(first).filter(|_| others.iter().all(|it| unwrapped(it).constant().is_some())) =>
            {
                let name = excerpt(name, 60);
                Some(format!("'{name}' is text, so the test is the same for every event; write a name as \"{name}\""))
            }
            Predicate::Boolean(Value::Call(Function::Like, _)) if other.contains('*') && !other.contains('%') => {
                Some(format!("LIKE takes `*` literally; for any text, write '{}'", other.replace('*', "%")))
            }
            Predicate::Compare(_, Function::Equal, _)
                if (other.starts_with('%') || other.ends_with('%'))
                    && other.trim_matches('%').starts_with(char::is_alphabetic) =>
            {
                Some(format!("`=` takes `%` literally; for a pattern, write LIKE '{other}'"))
            }
            Predicate::Between(_, ends)
                if let [Value::Constant(Scalar::Number(low)), Value::Constant(Scalar::Number(high))] = &**ends
                    && low > high =>
            {
                let (low, high) = (low.canonical(), high.canonical());
                Some(format!("nothing is BETWEEN {low} AND {high}; put the lower end first"))
            }
            Predicate::Between(_, ends)
                if let [Some(low), Some(high)] = [&ends[0], &ends[1]].map(|end| text(end)?.parse::<Date>().ok())
                    && low > high =>
            {
                Some(format!("nothing is BETWEEN '{low}' AND '{high}'; put the earlier end first"))
            }
            _ => None,
        }
    }

    /// Finds a field that must equal two constants at once.
    pub fn of_conjunction(&self, parts: &[Condition]) -> Option<String> {
        let mut wanted = hashbrown::HashMap::new();
        let is_list = |step: StepId| matches!(self.declared[step], Declared::Field(_, field) if field.repeats);
        let (step, _) = parts.iter().filter_map(equality).find(|(step, constant)| {
            let spelling = if let Scalar::Number(number) = constant {
                number.canonical().to_string()
            } else {
                constant.to_string()
            };
            !is_list(*step) && *wanted.entry(*step).or_insert_with(|| spelling.clone()) != spelling
        })?;
        let name = self.paths.display_path(step);
        Some(format!("`{name}` must equal two values at once, which only a list can; for either of them, use OR or IN"))
    }
}
