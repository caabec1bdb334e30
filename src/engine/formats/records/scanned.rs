//! A record as compact JSON with a list of where its values are, so that filters can read them in place.
//!
//! `{"id":7,"tags":["a","b"],"at":{"x":1}}` has the values below, in this order. Like the record's graph, the list has
//! one value for each distinct item of an array, and none for a null.
//!
//! | Index | Name | Value | Index after its fields |
//! |---|---|---|---|
//! | 0 | | the record, object 0 | 6 |
//! | 1 | `id` | `7` | 2 |
//! | 2 | `tags` | `a` | 3 |
//! | 3 | `tags` | `b` | 4 |
//! | 4 | `at` | object 1 | 6 |
//! | 5 | `x` | `1` | 6 |
//!
//! Plain data, no locks. [`scanner`](super::scanner) makes it.

use std::borrow::Cow;

use bytes::Bytes;

use super::Record;
use crate::engine::scalar::{Scalar, Type};

/// The position of a value in its [`ScannedRecord`].
pub type ValueIndex = u16;

/// A range of a record's JSON.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

/// What a value is in JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JsonKind {
    String,
    /// A string with a backslash in it.
    EscapedString,
    Number,
    Boolean,
    /// Holds the number of objects that start before this one.
    Object(u16),
}

/// One value of a field, or the record itself.
#[derive(Clone, Copy)]
pub struct FieldValue {
    /// The [digest](crate::engine::graph::record_terms::name_digest) of the field's name.
    pub name_digest: u64,
    pub(super) name: Span,
    /// The value's JSON, without the quotes of a string. It is empty for an object.
    pub(super) text: Span,
    /// The index after this value and all the values within it.
    pub(super) end: ValueIndex,
    pub kind: JsonKind,
    /// The type as which a filter reads it.
    pub(super) read_as: Type,
}

/// A record's JSON, and its values.
pub struct ScannedRecord {
    pub(super) json: Bytes,
    pub(super) values: Vec<FieldValue>,
    /// How many values the JSON has, counting nulls and repeated items too.
    pub written_values: usize,
    /// Whether it has a nested object or a field named [`TEXT`](super::TEXT).
    pub has_objects_or_text: bool,
}

impl ScannedRecord {
    /// The index of the record itself.
    pub const ROOT: ValueIndex = 0;

    /// The record exactly as `serde_json` would write it.
    pub fn json(&self) -> &Bytes {
        &self.json
    }

    /// Parses the record into a tree.
    pub fn to_record(&self) -> Record {
        serde_json::from_slice(&self.json).expect("the scanner accepts only JSON objects")
    }

    pub fn get(&self, index: ValueIndex) -> &FieldValue {
        &self.values[usize::from(index)]
    }

    /// The values of all fields, at any depth.
    pub fn all_fields(&self) -> &[FieldValue] {
        &self.values[1..]
    }

    /// The values of an object's own fields, in the order in which they were written. Any other value has none.
    pub fn fields_of(&self, object: ValueIndex) -> impl Iterator<Item = (ValueIndex, &FieldValue)> {
        let end = self.get(object).end;
        let mut next = object + 1;
        std::iter::from_fn(move || {
            let value = (next < end).then(|| self.get(next))?;
            Some((std::mem::replace(&mut next, value.end), value))
        })
    }

    fn bytes(&self, span: Span) -> &[u8] {
        &self.json[span.start as usize..span.end as usize]
    }

    fn str(&self, span: Span) -> &str {
        str::from_utf8(self.bytes(span)).unwrap_or_default()
    }

    pub fn name(&self, value: &FieldValue) -> &str {
        self.str(value.name)
    }

    /// Whether the value belongs to a field with this name, whose digest is `digest`.
    #[inline]
    pub fn is_named(&self, value: &FieldValue, name: &str, digest: u64) -> bool {
        value.name_digest == digest && self.bytes(value.name) == name.as_bytes()
    }

    /// The text of a string, or the spelling of a number or a boolean.
    pub fn text(&self, value: &FieldValue) -> Cow<'_, str> {
        if value.kind != JsonKind::EscapedString {
            return self.str(value.text).into();
        }
        let quoted = self.bytes(Span { start: value.text.start - 1, end: value.text.end + 1 });
        serde_json::from_slice::<String>(quoted).unwrap_or_default().into()
    }

    /// The value as a filter reads it. It must not be an object.
    pub fn scalar(&self, value: &FieldValue) -> Scalar {
        Scalar::of_lexical_form(&self.text(value), value.read_as)
    }

    /// Has a string read as the type that a schema gives it.
    pub fn set_type(&mut self, index: ValueIndex, read_as: Type) {
        self.values[usize::from(index)].read_as = read_as;
    }
}
