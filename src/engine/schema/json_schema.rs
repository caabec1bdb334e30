//! Compiles a [JSON Schema](https://json-schema.org/), in any draft from 4 to 2020-12.
//!
//! The crate `jsonschema` validates. This module builds the [`Outline`]. Several subschemas may apply to one value,
//! through `$ref`, `allOf`, `anyOf` and the like, so each value is described by a list of them. The outline takes their
//! union: an object has each field that any alternative has. Equal lists share a shape, which ends the walk of a
//! recursive schema.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use indexmap::IndexMap;
use jsonschema::{Retrieve, Uri, Validator};
use serde_json::Value;

use super::file_set::{SchemaFile, resolve, with_plain_paths};
use super::imports::{ImportResolver, not_uploaded};
use super::json_refusal::describe;
use super::outline::{Field, FieldContent, Openness, Outline, Shape};
use crate::engine::formats::records::Record;
use crate::model::{Error, Id, Result};

/// Alternatives can combine into ever more kinds of object. The objects beyond this many shapes are left untyped.
const MAX_SHAPES: usize = 10_000;

pub(super) fn compile(id: &Id, imports: &ImportResolver) -> Result<(Validator, Outline)> {
    let file = imports.own().main();
    let schema = &*file.content;
    let options = jsonschema::options().should_validate_formats(true).with_retriever(imports.clone());
    let validator = options.with_base_uri(file.location.as_str()).build(schema).map_err(|error| {
        let error = describe(&error, "/");
        let detail = match imports.missing().get() {
            Some(location) => not_uploaded(location),
            None => error
                .detail
                .replace("Pointer '", "the `$ref` to '#")
                .replace("Unexpected type", "it is no type of JSON Schema"),
        };
        Error { detail: with_plain_paths(&detail, id), ..error }
    })?;
    let mut builder =
        OutlineBuilder { imports, shapes: Vec::new(), shape_indexes: HashMap::new(), pending: Vec::new() };
    let parts = builder.expand(vec![Subschema { schema, document: schema, file }]);
    let types = types(&parts);
    if !types.is_empty() && !types.contains("object") {
        return Err(Error::invalid("a vocabulary describes one record, so its `type` must be `object`"));
    }
    builder.shape(parts);
    while let Some((index, parts)) = builder.pending.pop() {
        builder.shapes[index] = builder.fields(&parts);
    }
    Ok((validator, Outline { shapes: builder.shapes }))
}

/// Validates a record, and hands it back.
pub(super) fn validate(validator: &Validator, record: Record) -> Result<Record> {
    let mut value = Value::Object(record);
    validator.validate(&value).map_err(|error| describe(&error, "."))?;
    Ok(value.as_object_mut().map(std::mem::take).unwrap_or_default())
}

impl Retrieve for ImportResolver {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let file = self.find(&uri.as_str().parse()?, None);
        file.map(|file| Value::clone(&file.content))
            .ok_or_else(|| self.missing().get_or_init(|| uri.to_string()).as_str().into())
    }
}

/// One of the schemas that apply to a value, with the document that its references are relative to.
#[derive(Clone, Copy)]
struct Subschema<'a> {
    schema: &'a Value,
    /// The whole of `file`, or a part of it that has an `$id`.
    document: &'a Value,
    file: &'a SchemaFile,
}

impl<'a> Subschema<'a> {
    fn at(self, schema: &'a Value) -> Self {
        Self { schema, ..self }
    }

    /// The value of a keyword, or its items if it is an array.
    fn list(self, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        let one_or_more = |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        self.schema.get(keyword).into_iter().flat_map(one_or_more)
    }
}

/// The JSON types that any of the parts allows.
fn types<'a>(parts: &[Subschema<'a>]) -> BTreeSet<&'a str> {
    let of_value = |value: &Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let of_part = |part: &Subschema<'a>| -> Vec<&'a str> {
        let implied = [("properties", "object"), ("items", "array")]
            .into_iter()
            .filter(|(keyword, _)| part.schema.get(keyword).is_some());
        match part.schema.get("type") {
            Some(_) => part.list("type").filter_map(Value::as_str).collect(),
            None => part
                .list("enum")
                .chain(part.schema.get("const"))
                .map(of_value)
                .chain(implied.map(|(_, kind)| kind))
                .collect(),
        }
    };
    parts.iter().flat_map(of_part).collect()
}

/// Searches a schema depth first for an object that `is_wanted`.
fn find<'a>(schema: &'a Value, is_wanted: &dyn Fn(&Value) -> bool) -> Option<&'a Value> {
    match schema {
        Value::Object(_) if is_wanted(schema) => Some(schema),
        Value::Object(members) => members.values().find_map(|member| find(member, is_wanted)),
        Value::Array(items) => items.iter().find_map(|item| find(item, is_wanted)),
        _ => None,
    }
}

struct OutlineBuilder<'a> {
    imports: &'a ImportResolver,
    shapes: Vec<Shape>,
    /// The shapes so far, by the addresses of their subschemas.
    shape_indexes: HashMap<Vec<*const Value>, usize>,
    /// The shapes whose fields are still to be found, by index.
    pending: Vec<(usize, Vec<Subschema<'a>>)>,
}

impl<'a> OutlineBuilder<'a> {
    /// Adds all the subschemas that `parts` refer to, and all their alternatives.
    fn expand(&self, mut parts: Vec<Subschema<'a>>) -> Vec<Subschema<'a>> {
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            next += 1;
            let branches =
                ["allOf", "anyOf", "oneOf", "then", "else"].into_iter().flat_map(|keyword| part.list(keyword));
            let dependent =
                part.schema["dependentSchemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
            for further in branches.chain(dependent).map(|schema| part.at(schema)).chain(self.resolve_ref(part)) {
                if !parts.iter().any(|known| std::ptr::eq(known.schema, further.schema)) {
                    parts.push(further);
                }
            }
        }
        parts
    }

    fn resolve_ref(&self, part: Subschema<'a>) -> Option<Subschema<'a>> {
        let reference = part.schema.get("$ref")?.as_str()?;
        let (uri, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let id_of = |schema: &Value| resolve(&part.file.base(), schema["$id"].as_str()?);
        let (document, file) = match uri {
            "" => (part.document, part.file),
            _ => {
                let is_whole = std::ptr::eq(part.document, &*part.file.content);
                let base = if is_whole { part.file.base() } else { id_of(part.document)? };
                let url = resolve(&base, uri)?;
                match self.imports.own().at(&url).filter(|file| file.location == url || file.base() == url) {
                    Some(file) => (&*file.content, file),
                    None => find(&part.file.content, &|schema| id_of(schema).as_ref() == Some(&url))
                        .map(|embedded| (embedded, part.file))
                        .or_else(|| self.imports.find(&url, None).map(|file| (&*file.content, file)))?,
                }
            }
        };
        let pointed = document.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        Some(Subschema {
            schema: pointed.or_else(|| find(document, &|schema| schema["$anchor"] == pointer))?,
            document,
            file,
        })
    }

    /// Finds or reserves the shape of the objects that `parts` describe.
    fn shape(&mut self, parts: Vec<Subschema<'a>>) -> FieldContent {
        let addresses = parts.iter().map(|part| std::ptr::from_ref(part.schema)).collect();
        match self.shape_indexes.get(&addresses) {
            Some(index) => FieldContent::Object(*index),
            None if self.shapes.len() == MAX_SHAPES => FieldContent::Any,
            None => {
                let index = self.shapes.len();
                self.shapes.push(Shape::default());
                self.shape_indexes.insert(addresses, index);
                self.pending.push((index, parts));
                FieldContent::Object(index)
            }
        }
    }

    fn fields(&mut self, parts: &[Subschema<'a>]) -> Shape {
        let mut declared = IndexMap::<&String, Vec<Subschema<'a>>>::new();
        for part in parts {
            for (name, schema) in part.schema["properties"].as_object().into_iter().flatten() {
                declared.entry(name).or_default().push(part.at(schema));
            }
        }
        let keywords = ["additionalProperties", "unevaluatedProperties", "patternProperties"];
        let stated = parts.iter().flat_map(|part| keywords.map(|keyword| part.schema.get(keyword))).flatten();
        let openness =
            stated.map(|value| if value == false { Openness::Closed } else { Openness::ExplicitlyOpen }).max();
        let other_fields = parts.iter().filter_map(|part| {
            Some(part.at(part.schema.get("additionalProperties").filter(|schema| schema.is_object())?))
        });
        let other_fields: Vec<_> = other_fields.collect();
        let is_required =
            |name: &str| parts.first().is_some_and(|whole| whole.list("required").any(|required| required == name));
        let fields = declared
            .into_iter()
            .map(|(name, parts)| (name.clone(), Field { is_required: is_required(name), ..self.field(parts) }));
        Shape {
            fields: fields.collect(),
            openness: openness.unwrap_or(Openness::ImplicitlyOpen),
            other_fields: (!other_fields.is_empty()).then(|| self.field(other_fields)),
            ..Shape::default()
        }
    }

    fn field(&mut self, parts: Vec<Subschema<'a>>) -> Field {
        let mut parts = self.expand(parts);
        let mut kinds = types(&parts);
        let is_nullable = kinds.remove("null") || kinds.is_empty();
        let repeats = kinds == ["array"].into();
        if repeats {
            let items = parts
                .iter()
                .flat_map(|part| part.list("items").chain(part.list("prefixItems")).map(|schema| part.at(schema)));
            parts = self.expand(items.collect());
            kinds = types(&parts);
            kinds.remove("null");
        }
        let formats: BTreeSet<_> = parts.iter().filter_map(|part| part.schema["format"].as_str()).collect();
        let content = match (&Vec::from_iter(kinds)[..], &Vec::from_iter(formats)[..]) {
            (["object"], _) => self.shape(parts),
            (["integer"], _) => FieldContent::Value("integer"),
            (["number"] | ["integer", "number"], _) => FieldContent::Number,
            (["boolean"], _) => FieldContent::Value("boolean"),
            (["string"], ["date-time"]) => FieldContent::Value("dateTime"),
            (["string"], ["date"]) => FieldContent::Value("date"),
            (["string"], ["duration"]) => FieldContent::Value("duration"),
            (["string"], _) => FieldContent::Value("string"),
            (kinds, _) if kinds.iter().any(|kind| ["integer", "number", "boolean"].contains(kind)) => {
                FieldContent::Mixed
            }
            _ => FieldContent::Any,
        };
        Field { content, repeats, is_nullable, ..Field::default() }
    }
}
