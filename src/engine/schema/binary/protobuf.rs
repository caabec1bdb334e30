//! Protobuf: compiles `.proto` text, and decodes messages by [its JSON mapping](https://protobuf.dev/programming-guides/json/).
//!
//! Fields keep the names that the schema gives them, 64-bit integers are numbers, and a field that cannot be told from
//! its default is given with that default.

use std::io::Write;

use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{Cardinality, DynamicMessage, FileDescriptor, Kind, MessageDescriptor, SerializeOptions};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};
use serde_json::{Map, Value, json};

use super::{after_confluent_prefix, float_schema, only_wrapper, reference};
use crate::model::{Error, Result, SchemaFiles, VocabularySpec, excerpt, listing, suggestion};

/// The name of a `schema` that is not among the `files`.
const MAIN_FILE: &str = "schema.proto";
const JSON_OPTIONS: SerializeOptions =
    SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false).skip_default_fields(false);

pub struct Schema {
    record: MessageDescriptor,
}

/// Finds an import among a vocabulary's files, or among Google's well-known types. It never reads the disk.
struct Uploaded(SchemaFiles);

impl FileResolver for Uploaded {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.get(name) {
            Some(text) => {
                File::from_source(name, &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
            }
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

/// All files, and the name of the main one if `schema` says which that is.
fn files_of(spec: &VocabularySpec) -> Result<(SchemaFiles, Option<String>)> {
    let mut files = spec.files.clone();
    let main = match &*spec.schema {
        Value::Null => None,
        Value::String(text) => match spec.files.iter().find(|(name, file)| *name == text || ***file == **text) {
            Some((name, _)) => Some(name.clone()),
            None if files.insert(MAIN_FILE.to_owned(), text.as_str().into()).is_none() => Some(MAIN_FILE.to_owned()),
            None => return Err(Error::invalid(format!("it differs from the file `{MAIN_FILE}`; rename that"))),
        },
        _ => return Err(Error::invalid("a Protobuf schema is given as a string")),
    };
    Ok((files, main))
}

/// The one file with messages that no other imports.
fn unimported(files: &[FileDescriptor]) -> Result<&FileDescriptor> {
    let is_imported = |file: &FileDescriptor| files.iter().any(|other| other.dependencies().any(|it| it == *file));
    match files.iter().filter(|file| file.messages().len() > 0 && !is_imported(file)).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => Err(Error::invalid("no file that could be the main one has a message; give `message`")),
        ref several => Err(Error::invalid(format!(
            "any of {} could be the main file; give `message`",
            listing(several.iter().map(|file| file.name()))
        ))),
    }
}

/// The JSON Schema of one of Google's types that have a JSON form of their own.
fn well_known_schema(message: &MessageDescriptor) -> Option<Value> {
    Some(match message.full_name().strip_prefix("google.protobuf.")? {
        "Timestamp" => json!({"type": "string", "format": "date-time"}),
        "Duration" | "FieldMask" | "StringValue" | "BytesValue" => json!({"type": "string"}),
        "Int32Value" | "Int64Value" | "UInt32Value" | "UInt64Value" => json!({"type": "integer"}),
        "FloatValue" | "DoubleValue" => float_schema(),
        "BoolValue" => json!({"type": "boolean"}),
        "Any" | "Struct" | "Value" | "ListValue" => json!({}),
        _ => return None,
    })
}

/// The JSON Schema of a field. It adds the messages that it refers to to `pending`.
fn field_schema(kind: Kind, is_list: bool, pending: &mut Vec<MessageDescriptor>) -> Value {
    let item = match kind {
        Kind::Double | Kind::Float => float_schema(),
        Kind::Bool => json!({"type": "boolean"}),
        Kind::String | Kind::Bytes => json!({"type": "string"}),
        Kind::Message(entry) if entry.is_map_entry() => {
            let value = field_schema(entry.map_entry_value_field().kind(), false, pending);
            return json!({"type": "object", "additionalProperties": value});
        }
        Kind::Message(message) => well_known_schema(&message).unwrap_or_else(|| {
            pending.push(message.clone());
            reference(message.full_name())
        }),
        // A value that was added after this schema was written comes as its number.
        Kind::Enum(values) => {
            let names: Vec<_> = values.values().map(|value| value.name().to_owned()).collect();
            json!({"if": {"type": ["integer", "null"]}, "else": {"type": "string", "enum": names}})
        }
        _ => json!({"type": "integer"}),
    };
    if is_list { json!({"type": "array", "items": item}) } else { item }
}

fn message_schema(message: &MessageDescriptor, pending: &mut Vec<MessageDescriptor>) -> Value {
    let mut properties = Map::new();
    for field in message.fields() {
        properties.insert(field.name().to_owned(), field_schema(field.kind(), field.is_list(), pending));
    }
    for extension in message.extensions() {
        let schema = field_schema(extension.kind(), extension.is_list(), pending);
        properties.insert(extension.json_name().to_owned(), schema);
    }
    let required = message.fields().filter(|field| field.cardinality() == Cardinality::Required);
    let required: Vec<_> = required.map(|field| field.name().to_owned()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Reads the list in Confluent's prefix that says which message of its file a payload is. An empty one means the first.
fn read_message_indexes(bytes: &mut &[u8]) -> Option<Vec<usize>> {
    let mut next = || usize::try_from(decode_varint(bytes).ok().filter(|zigzag| zigzag % 2 == 0)? / 2).ok();
    match next()? {
        0 => Some(vec![0]),
        count => (0..count).map(|_| next()).collect(),
    }
}

/// Takes Confluent's prefix off a payload that has one. No field has the number zero, so it cannot be mistaken.
fn without_prefix<'a>(bytes: &'a [u8], expected: &MessageDescriptor) -> Result<&'a [u8]> {
    let Some(mut rest) = after_confluent_prefix(bytes) else { return Ok(bytes) };
    let indexes =
        read_message_indexes(&mut rest).ok_or_else(|| Error::unreadable("its Confluent prefix is cut short"))?;
    let outer = expected.parent_file().messages().nth(indexes[0]);
    match outer.and_then(|outer| indexes[1..].iter().try_fold(outer, |it, index| it.child_messages().nth(*index))) {
        Some(stated) if stated != *expected => Err(Error::invalid(format!(
            "its Confluent prefix says that it is a `{}`, and not a `{}`",
            stated.full_name(),
            expected.full_name()
        ))),
        _ => Ok(rest),
    }
}

impl Schema {
    pub fn compile(spec: &VocabularySpec) -> Result<Self> {
        let (files, main) = files_of(spec)?;
        let mut compiler = Compiler::with_file_resolver(Uploaded(files.clone()));
        // Only the error's debug form has the file, the line and the column.
        compiler.open_files(files.keys()).map_err(|error| Error::invalid(excerpt(&format!("{error:?}"), 400)))?;
        let pool = compiler.descriptor_pool();
        let own: Vec<_> = pool.files().filter(|file| files.contains_key(file.name())).collect();
        let record = match &spec.message {
            Some(name) => {
                let messages: Vec<_> = pool.all_messages().filter(|it| own.contains(&it.parent_file())).collect();
                let by_short_name: Vec<_> = messages.iter().filter(|it| it.name() == name).collect();
                let found = messages.iter().find(|it| it.full_name() == name);
                found.or(by_short_name.first().copied().filter(|_| by_short_name.len() == 1)).cloned().ok_or_else(
                    || {
                        let advice = suggestion(name, messages.iter().map(MessageDescriptor::full_name));
                        Error::invalid(format!("it has no one message `{}`; {advice}", excerpt(name, 100)))
                    },
                )?
            }
            None => {
                let stated = own.iter().find(|file| Some(file.name()) == main.as_deref());
                let first = stated.map_or_else(|| unimported(&own), Ok)?.messages().next();
                first.ok_or_else(|| Error::invalid("it has no message"))?
            }
        };
        Ok(Self { record })
    }

    pub fn json_schema(&self) -> Value {
        let mut definitions = Map::new();
        let mut pending = vec![self.record.clone()];
        while let Some(message) = pending.pop() {
            if !definitions.contains_key(message.full_name()) {
                definitions.insert(message.full_name().to_owned(), message_schema(&message, &mut pending));
            }
        }
        let mut schema = reference(self.record.full_name());
        schema["$defs"] = definitions.into();
        schema
    }

    /// The message that has records at `path`.
    fn wrapper(&self, path: &[String]) -> Result<MessageDescriptor> {
        let step =
            |message: MessageDescriptor, name: &String| message.get_field_by_name(name)?.kind().as_message().cloned();
        let mut all: Vec<_> = self.record.parent_pool().all_messages().collect();
        all.retain(|message| path.iter().try_fold(message.clone(), step).as_ref() == Some(&self.record));
        only_wrapper(all.iter().map(|it| (it.full_name(), it.clone())).collect(), self.record.full_name(), path)
    }

    pub fn decode(&self, bytes: &[u8], records: Option<&[String]>, json: &mut impl Write) -> Result<()> {
        let descriptor = records.map_or_else(|| Ok(self.record.clone()), |path| self.wrapper(path))?;
        let refuse = |error: &dyn std::fmt::Display| {
            let cause = excerpt(&error.to_string(), 300);
            Error::unreadable(format!("it is not a Protobuf `{}`: {cause}", descriptor.full_name()))
        };
        let payload = without_prefix(bytes, &descriptor)?;
        let message = DynamicMessage::decode(descriptor.clone(), payload).map_err(|error| refuse(&error))?;
        // Nearly any bytes parse as unknown fields. A wrapper of only those would read as a feed without records.
        if message.fields().next().is_none() && message.unknown_fields().next().is_some() {
            return Err(refuse(&"it has none of that message's fields"));
        }
        let serializer = &mut serde_json::Serializer::new(json);
        message.serialize_with_options(serializer, &JSON_OPTIONS).map_err(|error| refuse(&error))
    }
}
