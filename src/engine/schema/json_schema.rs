//! [JSON Schema](https://json-schema.org/), in any draft from 4 to 2020-12.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use indexmap::IndexMap;
use jsonschema::{Retrieve, Uri, ValidationError, Validator};
use serde_json::Value;

use super::outline::{Field, FieldContent, Openness, Outline, Shape};
use super::{Library, not_uploaded};
use crate::engine::formats::records::Record;
use crate::model::{Error, Result, excerpt};

/// Alternatives can combine into ever more kinds of object. Those beyond this are left untyped.
const MAX_SHAPES: usize = 10_000;

pub(super) fn compile(schema: &Value, library: &Library) -> Result<(Validator, Outline)> {
    let options = jsonschema::options().should_validate_formats(true).with_retriever(library.clone());
    let validator = options.build(schema).map_err(|error| refusal(&error, "/"))?;
    let mut outliner = Outliner { library, shapes: Vec::new(), known: HashMap::new(), open: Vec::new() };
    let parts = outliner.flattened(vec![Part { schema, document: schema }]);
    let types = types(&parts);
    if !types.is_empty() && !types.contains("object") {
        return Err(Error::invalid("a vocabulary describes one record, so its `type` must be `object`"));
    }
    outliner.shape(parts);
    while let Some((index, parts)) = outliner.open.pop() {
        outliner.shapes[index] = outliner.fields(&parts);
    }
    Ok((validator, Outline(outliner.shapes)))
}

pub(super) fn validate(validator: &Validator, record: Record) -> Result<Record> {
    let mut value = Value::Object(record);
    validator.validate(&value).map_err(|error| refusal(&error, "."))?;
    Ok(value.as_object_mut().map(std::mem::take).unwrap_or_default())
}

fn refusal(error: &ValidationError<'_>, separator: &str) -> Error {
    let value = excerpt(&error.instance().to_string(), 60);
    let refusal = Error::invalid(excerpt(&error.masked_with(value).to_string(), 400));
    match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => {
            refusal.in_field(&excerpt(&path.replace('/', separator).replace("~1", "/").replace("~0", "~"), 200))
        }
        None => refusal,
    }
}

impl Library {
    fn json_schema(&self, uri: &str) -> Option<&Value> {
        let has_id = |schema: &Value| schema["$id"].as_str().is_some_and(|id| id.trim_end_matches('#') == uri);
        self.find(uri, Value::is_object, has_id).map(|(_, schema)| schema)
    }
}

impl Retrieve for Library {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        self.json_schema(uri.as_str()).cloned().ok_or_else(|| not_uploaded(uri.as_str()).into())
    }
}

/// One of the schemas that bear on a value.
#[derive(Clone, Copy)]
struct Part<'a> {
    schema: &'a Value,
    document: &'a Value,
}

impl<'a> Part<'a> {
    fn at(self, schema: &'a Value) -> Self {
        Self { schema, ..self }
    }

    fn list(self, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        let one_or_more = |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        self.schema.get(keyword).into_iter().flat_map(one_or_more)
    }
}

/// The JSON types that any of the parts allows.
fn types<'a>(parts: &[Part<'a>]) -> BTreeSet<&'a str> {
    let of_value = |value: &Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let of_part = |part: &Part<'a>| -> Vec<&'a str> {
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

fn find<'a>(schema: &'a Value, is_it: &dyn Fn(&Value) -> bool) -> Option<&'a Value> {
    match schema {
        Value::Object(_) if is_it(schema) => Some(schema),
        Value::Object(members) => members.values().find_map(|member| find(member, is_it)),
        Value::Array(items) => items.iter().find_map(|item| find(item, is_it)),
        _ => None,
    }
}

struct Outliner<'a> {
    library: &'a Library,
    shapes: Vec<Shape>,
    /// Shapes by the addresses of their parts.
    known: HashMap<Vec<*const Value>, usize>,
    /// Those whose fields are still to be found.
    open: Vec<(usize, Vec<Part<'a>>)>,
}

impl<'a> Outliner<'a> {
    /// With all that they refer to, and all their alternatives.
    fn flattened(&self, mut parts: Vec<Part<'a>>) -> Vec<Part<'a>> {
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            next += 1;
            let branches =
                ["allOf", "anyOf", "oneOf", "then", "else"].into_iter().flat_map(|keyword| part.list(keyword));
            let dependent =
                part.schema["dependentSchemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
            for further in branches.chain(dependent).map(|schema| part.at(schema)).chain(self.referred(part)) {
                if !parts.iter().any(|known| std::ptr::eq(known.schema, further.schema)) {
                    parts.push(further);
                }
            }
        }
        parts
    }

    fn referred(&self, part: Part<'a>) -> Option<Part<'a>> {
        let reference = part.schema.get("$ref")?.as_str()?;
        let (uri, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let base = part.document["$id"].as_str().and_then(|id| url::Url::parse(id).ok());
        let absolute = base.as_ref().and_then(|base| base.join(uri).ok());
        let document = match absolute {
            _ if uri.is_empty() => part.document,
            Some(uri) if Some(&uri) == base.as_ref() => part.document,
            absolute => {
                let names = |schema: &Value| {
                    schema["$id"]
                        .as_str()
                        .is_some_and(|id| id == uri || Some(id) == absolute.as_ref().map(url::Url::as_str))
                };
                find(part.document, &names)
                    .or_else(|| self.library.json_schema(absolute.as_ref().map_or(uri, url::Url::as_str)))?
            }
        };
        let pointed = document.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        Some(Part { schema: pointed.or_else(|| find(document, &|schema| schema["$anchor"] == pointer))?, document })
    }

    fn shape(&mut self, parts: Vec<Part<'a>>) -> FieldContent {
        let addresses = parts.iter().map(|part| std::ptr::from_ref(part.schema)).collect();
        match self.known.get(&addresses) {
            Some(index) => FieldContent::Object(*index),
            None if self.shapes.len() == MAX_SHAPES => FieldContent::Any,
            None => {
                let index = self.shapes.len();
                self.shapes.push(Shape::default());
                self.known.insert(addresses, index);
                self.open.push((index, parts));
                FieldContent::Object(index)
            }
        }
    }

    fn fields(&mut self, parts: &[Part<'a>]) -> Shape {
        let mut declared = IndexMap::<&String, Vec<Part<'a>>>::new();
        for part in parts {
            for (name, schema) in part.schema["properties"].as_object().into_iter().flatten() {
                declared.entry(name).or_default().push(part.at(schema));
            }
        }
        let keywords = ["additionalProperties", "unevaluatedProperties", "patternProperties"];
        let stated = parts.iter().flat_map(|part| keywords.map(|keyword| part.schema.get(keyword))).flatten();
        let openness =
            stated.map(|value| if value == false { Openness::Closed } else { Openness::ExplicitlyOpen }).max();
        let others = parts.iter().filter_map(|part| {
            Some(part.at(part.schema.get("additionalProperties").filter(|schema| schema.is_object())?))
        });
        let others: Vec<_> = others.collect();
        let is_required =
            |name: &str| parts.first().is_some_and(|whole| whole.list("required").any(|required| required == name));
        let fields = declared
            .into_iter()
            .map(|(name, parts)| (name.clone(), Field { is_required: is_required(name), ..self.field(parts) }));
        Shape {
            fields: fields.collect(),
            openness: openness.unwrap_or(Openness::ImplicitlyOpen),
            others: (!others.is_empty()).then(|| self.field(others)),
            ..Shape::default()
        }
    }

    fn field(&mut self, parts: Vec<Part<'a>>) -> Field {
        let mut parts = self.flattened(parts);
        let mut kinds = types(&parts);
        let is_nullable = kinds.remove("null") || kinds.is_empty();
        let repeats = kinds == ["array"].into();
        if repeats {
            let items = parts
                .iter()
                .flat_map(|part| part.list("items").chain(part.list("prefixItems")).map(|schema| part.at(schema)));
            parts = self.flattened(items.collect());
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
