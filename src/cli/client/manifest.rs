//! Manifests: entries as files state them.
//!
//! ```yaml
//! kind: subscription
//! id: approaching
//! spec:                       # the body of its PUT
//!   consumers: [outpost]
//!   sparql: !file outpost.rq
//! ```

use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::problem::quoted_names;
use super::yaml::{self, Document, Inclusion};
use crate::engine::formats::{media_type_of_file, text};
use crate::engine::json;
use crate::model::{Content, EntryName, Error, Kind, Result, excerpt, kind_name, parse_kind, suggestion};

/// A shorter start of a secret, such as `https://`, gives nothing away.
const MIN_HIDDEN_BYTES: usize = 12;
/// The fields that restrict what gets through. YAML reads an empty field as null, which would silently drop the
/// restriction.
const NARROWING_FIELDS: [&str; 13] = [
    "filter",
    "sparql",
    "xpath",
    "pattern",
    "topic",
    "area",
    "sources",
    "constraint",
    "label",
    "for",
    "throttle",
    "having",
    "changes",
];

/// The fields of an entry, as in the body of its `PUT`.
pub type Spec = Map<String, Value>;

/// One entry of a file.
#[derive(Clone)]
pub struct Manifest {
    pub name: EntryName,
    pub spec: Spec,
    origin: Origin,
}

/// Where a manifest is in its file, for error messages.
#[derive(Clone)]
struct Origin {
    file: String,
    document: Rc<Document>,
    /// The manifest's path in the document. It is empty unless the document is a list of manifests.
    root: String,
}

impl Origin {
    fn path(&self, field: &str) -> String {
        format!("{}.{field}", self.root).trim_matches('.').to_owned()
    }

    /// `FILE:LINE` of a field or, if that is not written out, of the nearest field that contains it.
    fn location(&self, field: &str) -> String {
        let path = self.path(field);
        let wider = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
        let line = [&*path].into_iter().chain(wider).chain([""]).find_map(|path| self.document.lines.get(path));
        format!("{}:{}", self.file, line.unwrap_or(&1))
    }

    /// The file that a field was included from with `!file`.
    fn file_of(&self, field: &str) -> Option<&str> {
        self.document.files.get(&self.path(field)).map(String::as_str)
    }
}

/// Makes the manifest of an entry, as `infod export` prints it.
pub fn to_json(name: &EntryName, spec: &Spec) -> Value {
    let mut manifest = json!({"kind": kind_name(name.kind), "id": name.id});
    if !spec.is_empty() {
        manifest["spec"] = spec.clone().into();
    }
    manifest
}

impl Manifest {
    fn new(value: Value, origin: Origin) -> Result<Self> {
        let at = |field: &str, error: Error| error.in_field(field).within(origin.location(field));
        let Value::Object(mut fields) = value else {
            return Err(
                Error::invalid("a manifest is a mapping with `kind`, `id` and `spec`").within(origin.location(""))
            );
        };
        let mut word = |field: &str| match fields.shift_remove(field) {
            Some(Value::String(word)) => Ok(word),
            Some(Value::Number(number)) => Ok(number.to_string()),
            _ => Err(at(field, Error::invalid("a manifest needs it, as text"))),
        };
        let kind = parse_kind(&word("kind")?).map_err(|error| at("kind", error))?;
        let name = EntryName::new(kind, &word("id")?).map_err(|error| at("id", error))?;
        let spec = match fields.shift_remove("spec").unwrap_or_default() {
            Value::Object(spec) => spec,
            Value::Null => Spec::new(),
            _ => return Err(at("spec", Error::invalid("it must be a mapping of the entry's fields"))),
        };
        if let Some(field) = fields.keys().next() {
            let problem = "a manifest has only `kind`, `id` and `spec`; the entry's fields go under `spec`";
            return Err(at(&excerpt(field, 200), Error::invalid(problem)));
        }
        if let Some(field) = NARROWING_FIELDS.into_iter().find(|field| spec.get(*field).is_some_and(Value::is_null)) {
            return Err(at(&format!("spec.{field}"), Error::invalid("it is empty; fill it in, or take it out")));
        }
        let mut manifest = Self { name, spec, origin };
        // `!file` gives a JSON file as an object, and a vocabulary's `files` are texts.
        let files = manifest.spec.get_mut("files").and_then(Value::as_object_mut).filter(|_| kind == Kind::Vocabulary);
        for file in files.into_iter().flat_map(Map::values_mut).filter(|file| file.is_object() || file.is_array()) {
            *file = format!("{file:#}").into();
        }
        if kind == Kind::Knowledge {
            manifest.spec = manifest.validate_knowledge().map_err(|error| manifest.locate_error(error))?;
        }
        Ok(manifest)
    }

    /// Validates the spec of a knowledge document, and fills in its media type.
    ///
    /// The gateway takes such a document as a bare body, so these fields exist only in manifests.
    fn validate_knowledge(&self) -> Result<Spec> {
        const FIELDS: [&str; 3] = ["media_type", "document", "label"];
        if let Some(field) = self.spec.keys().find(|field| !FIELDS.contains(&field.as_str())) {
            let field = excerpt(field, 60);
            return Err(Error::invalid(format!("the field `{field}` is unknown; {}", suggestion(&field, FIELDS))));
        }
        let (document, default_type) = match self.spec.get("document") {
            Some(Value::String(text)) => {
                (text.clone(), self.origin.file_of("spec.document").map_or("text/turtle", media_type_of_file))
            }
            Some(value @ (Value::Object(_) | Value::Array(_))) => (value.to_string(), "application/ld+json"),
            _ => return Err(Error::invalid("give its text, or `!file NAME`").in_field("document")),
        };
        let media_type = match self.spec.get("media_type") {
            Some(Value::String(media_type)) => media_type,
            None if default_type != "application/octet-stream" => default_type,
            _ => return Err(Error::invalid("say what the document is, such as text/turtle").in_field("media_type")),
        };
        Ok(knowledge_spec(media_type, document, self.spec.get("label").cloned()))
    }

    /// Whether a value of its spec has come from `!env`.
    pub fn is_secret(&self, value: &Value) -> bool {
        self.origin.document.secrets.contains(value)
    }

    /// Hides the values of `!env` in a message. One that is quoted may have been cut short.
    pub fn without_secrets(&self, message: &str) -> String {
        let secrets = self.origin.document.secrets.iter().filter_map(Value::as_str);
        secrets.fold(message.to_owned(), |message, secret| {
            let starts = (MIN_HIDDEN_BYTES.min(secret.len())..=secret.len()).rev().filter_map(|end| secret.get(..end));
            starts.fold(message, |message, start| message.replace(start, "(hidden)"))
        })
    }

    /// Where the manifest starts, as `FILE:LINE`.
    pub fn location(&self) -> String {
        self.origin.location("")
    }

    /// Prefixes an error with the entry's name, and with the file and line of the field that the error names.
    pub fn locate_error(&self, error: Error) -> Error {
        let quoted = quoted_names(&error).map(|field| format!("spec.{field}"));
        let is_stated = |field: &String| {
            let first = field.split(['.', '[']).nth(1).unwrap_or_default();
            self.spec.contains_key(first)
        };
        let field = quoted.take(2).find(is_stated);
        let field = field.or_else(|| (self.name.kind == Kind::Knowledge).then(|| "spec.document".to_owned()));
        let field = field.unwrap_or_default();
        let file = self.origin.file_of(&field).map(|file| format!(" ({file})")).unwrap_or_default();
        let error = Error { detail: self.without_secrets(&error.detail), ..error };
        error.within(format_args!("{}: {}{file}", self.origin.location(&field), self.name))
    }
}

pub(super) fn knowledge_spec(media_type: &str, document: String, label: Option<Value>) -> Spec {
    let fields = [("media_type", text::without_charset(media_type)), ("document", document)];
    fields
        .into_iter()
        .map(|(field, text)| (field.to_owned(), text.into()))
        .chain(label.map(|label| ("label".to_owned(), label)))
        .collect()
}

/// The value of a file that `!file` includes: JSON as itself, and anything else as text.
pub fn file_value(content: &Content) -> Result<Value> {
    let text = text::decode(content)?;
    if text::essence(&content.media_type) == "application/json" {
        json::parse(&text, usize::MAX)
    } else {
        Ok(text.into())
    }
}

/// The value of `!env NAME`, which is always text. An empty one is refused, as that is what a pipeline gives for a secret
/// that it lacks.
pub fn variable_value(name: &str) -> Result<Value> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    value
        .map(Value::from)
        .ok_or_else(|| Error::invalid(format!("the environment variable `{}` is not set", excerpt(name, 60))))
}

/// Parses the manifests of one file, in YAML or JSON. `include` gives the values of its `!file` and `!env`.
pub fn parse(file: &str, content: &Content, include: &dyn Fn(Inclusion<'_>) -> Result<Value>) -> Result<Vec<Manifest>> {
    let documents = text::decode(content).and_then(|text| yaml::read(&text, include));
    let mut manifests = Vec::new();
    for mut document in documents.map_err(|error| error.within(file))? {
        let values = match document.value.take() {
            Value::Array(items) => items.into_iter().enumerate().map(|(at, item)| (format!("[{at}]"), item)).collect(),
            one => vec![(String::new(), one)],
        };
        let document = Rc::new(document);
        for (root, value) in values {
            manifests
                .push(Manifest::new(value, Origin { file: file.to_owned(), document: Rc::clone(&document), root })?);
        }
    }
    Ok(manifests)
}
