//! The keys by which the matching index looks up a field's value.
//!
//! A key is a hash of the value, or of its first or last few bytes, perhaps after a change of case. For example,
//! `Name ILIKE 'Ab%'` is found by the first two bytes of `lower(Name)`, under the hash of `ab`.

use crate::engine::filter::paths::StepId;
use crate::engine::filter::tree::Value;
use crate::engine::scalar::{Function, Scalar, Type, like_affixes, to_nfc};
use crate::model::collections::hash;

/// A longer prefix or suffix is cut to this length. The index has a table for each length in use.
const MAX_AFFIX_BYTES: usize = 128;
const MAX_FUNCTIONS: usize = 3;

/// What the index can read of an event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand<'a> {
    Field(StepId),
    Attribute(&'a str),
}

/// How a key is computed from a value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct KeyKind {
    /// The functions that are applied to the value first, innermost first.
    functions: Vec<Function>,
    part: Part,
}

/// The part of a value that is hashed. A length is in bytes of the text's normal form C.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Part {
    #[default]
    Whole,
    Prefix(usize),
    Suffix(usize),
}

impl Part {
    fn key_of(self, text: &str) -> Option<u64> {
        let bytes = text.as_bytes();
        match self {
            Self::Whole => Some(bytes),
            Self::Prefix(length) => bytes.get(..length),
            Self::Suffix(length) => bytes.get(bytes.len().checked_sub(length)?..),
        }
        .map(hash)
    }
}

impl KeyKind {
    /// If the value is a field, perhaps within `lower`, `upper` or `trim`, that field and the key of the whole value.
    pub(super) fn of(value: &Value) -> Option<(Operand<'_>, Self)> {
        match value {
            Value::Field(step) => Some((Operand::Field(*step), Self::default())),
            Value::Attribute(name) => Some((Operand::Attribute(name), Self::default())),
            Value::Call(function @ (Function::Lower | Function::Upper | Function::Trim), arguments) => {
                let (operand, mut kind) = Self::of(arguments.first()?)?;
                kind.functions.push(*function);
                (kind.functions.len() <= MAX_FUNCTIONS).then_some((operand, kind))
            }
            _ => None,
        }
    }

    /// The key of a field's value. `None` if it has none, in which case it passes no test with this kind of key.
    pub fn key(&self, value: &Scalar) -> Option<u64> {
        let mut computed = None;
        for function in &self.functions {
            computed = Some(function.apply(&[computed.as_ref().unwrap_or(value)])?);
        }
        let value = computed.as_ref().unwrap_or(value);
        if self.part == Part::Whole {
            return Some(value.equality_hash());
        }
        let Scalar::Text(text) = &*value.to(Type::Text)? else { return None };
        self.part.key_of(&to_nfc(text))
    }

    /// The keys that a value must have for `LIKE`, `starts_with` or `ends_with` to hold, each with its kind.
    /// `arguments` are those after the value.
    pub(super) fn affix_keys(&self, function: Function, arguments: &[Value]) -> Option<Vec<(Self, u64)>> {
        let text = |value: &Value| Some(constant_value(value)?.to_string());
        let pattern = to_nfc(&text(arguments.first()?)?).into_owned();
        let [prefix, suffix] = match (function, arguments) {
            (Function::StartsWith, _) => [pattern, String::new()],
            (Function::EndsWith, _) => [String::new(), pattern],
            (Function::Like, [_]) => like_affixes(&pattern, None),
            (Function::Like, [_, escape]) => like_affixes(&pattern, Some(text(escape)?.parse().ok()?)),
            _ => return None,
        };
        let length = |affix: &str| affix.len().min(MAX_AFFIX_BYTES);
        let parts = [(Part::Prefix(length(&prefix)), prefix), (Part::Suffix(length(&suffix)), suffix)];
        let parts = parts.into_iter().filter(|(_, affix)| !affix.is_empty());
        parts.map(|(part, affix)| Some((Self { part, ..self.clone() }, part.key_of(&affix)?))).collect()
    }
}

/// The value of a constant, perhaps within `lower`, `upper` or `trim`.
pub(super) fn constant_value(value: &Value) -> Option<Scalar> {
    match value {
        Value::Constant(constant) => Some(constant.clone()),
        Value::Call(function @ (Function::Lower | Function::Upper | Function::Trim), arguments) => {
            function.apply(&[&constant_value(arguments.first()?)?])
        }
        _ => None,
    }
}
