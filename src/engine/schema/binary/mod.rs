//! The schema languages that have a binary form: Protobuf and Avro.
//!
//! Such a schema is compiled to two things. A *decoder* turns a binary message into JSON, and a JSON Schema describes
//! that JSON. From there on a message is a record like any other, and the vocabulary takes JSON, XML and CSV as well.

mod avro;
mod protobuf;

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::engine::formats::{max_expanded_bytes, text};
use crate::model::{Content, Error, Language, Result, VocabularySpec, listing};

pub(super) enum BinarySchema {
    Protobuf(protobuf::Schema),
    Avro(Box<avro::Schema>),
}

impl BinarySchema {
    /// Also returns the JSON Schema of its records.
    pub fn compile(spec: &VocabularySpec) -> Result<(Self, Value)> {
        match spec.language {
            Language::Protobuf => protobuf::Schema::compile(spec).map(|it| (it.json_schema(), Self::Protobuf(it))),
            _ => avro::Schema::compile(spec).map(|it| (it.json_schema(), Self::Avro(it.into()))),
        }
        .map(|(json_schema, schema)| (schema, json_schema))
    }

    /// Whether a payload of this type is in the schema's binary form.
    pub fn reads(&self, media_type: &str) -> bool {
        let essence = text::essence(media_type);
        let name = if matches!(self, Self::Protobuf(_)) { "protobuf" } else { "avro" };
        essence == "application/octet-stream" || (essence.contains(name) && !essence.contains("json"))
    }

    /// Turns a payload into JSON. `records` is the path to the records, if the payload is a wrapper round them.
    pub fn decode(&self, content: &Content, records: Option<&[String]>) -> Result<Content> {
        let mut json = BoundedBuffer { bytes: Vec::new(), max_bytes: max_expanded_bytes(content.bytes.len()) };
        match self {
            Self::Protobuf(schema) => schema.decode(&content.bytes, records, &mut json)?,
            Self::Avro(schema) => schema.decode(content, records, &mut json)?,
        }
        Ok(Content::new("application/json", json.bytes))
    }
}

/// A few bytes can stand for many fields, so the JSON is refused once it is too long.
struct BoundedBuffer {
    bytes: Vec<u8>,
    max_bytes: usize,
}

impl Write for BoundedBuffer {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + more.len() > self.max_bytes {
            return Err(io::Error::other("it expands to more than a message of this size may"));
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What follows the prefix that Confluent's serializers write: a zero, and the four bytes of a schema's id.
fn after_confluent_prefix(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_prefix(&[0])?.get(4..)
}

/// The JSON Schema of a floating-point number. JSON has no numbers for the three special values.
fn float_schema() -> Value {
    json!({"if": {"enum": ["NaN", "Infinity", "-Infinity"]}, "else": {"type": "number"}})
}

/// The JSON Schema that refers to a named type.
fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/$defs/{name}")})
}

/// Picks the one type that wraps the records at `path`, from the names of all that do.
fn only_wrapper<T>(wrappers: Vec<(&str, T)>, record: &str, path: &[String]) -> Result<T> {
    let path = path.join(".");
    let names = listing(wrappers.iter().map(|(name, _)| name));
    match <[_; 1]>::try_from(wrappers) {
        Ok([(_, wrapper)]) => Ok(wrapper),
        Err(none) if none.is_empty() => Err(Error::invalid(format!(
            "`records`: no type of the vocabulary has a `{record}` at `{path}`; set its `message` to the type of one record"
        ))),
        Err(_) => Err(Error::invalid(format!(
            "`records`: {names} all have a `{record}` at `{path}`; keep only one of them in the vocabulary"
        ))),
    }
}
