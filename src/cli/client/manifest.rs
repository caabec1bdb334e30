//! Entries as files state them.
//!
//! ```yaml
//! kind: subscription
//! id: approaching
//! spec:                       # the body of its PUT
//!   consumers: [outpost]
//!   sparql: !file outpost.rq
//! ```

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use serde_json::{Map, Value, json};

use super::yaml::{self, Document};
use super::{Name, kind_named, word_for};
use crate::engine::formats::{media_type_of_file, text};
use crate::engine::json;
use crate::model::{Content, Error, Kind, Result, excerpt, suggestion};

/// YAML reads a field that is left empty as null, and without one of these more gets through.
const NARROWING: [&str; 9] =
    ["filter", "sparql", "xpath", "pattern", "topic", "area", "sources", "constraint", "label"];

pub type Spec = Map<String, Value>;

#[derive(Clone)]
pub struct Manifest {
    pub name: Name,
    pub spec: Spec,
    origin: Origin,
}

/// Where a manifest stands.
#[derive(Clone)]
struct Origin {
    file: String,
    document: Rc<Document>,
    /// Its path in the document, which is empty unless that is a list.
    root: String,
}

impl Origin {
    fn path(&self, field: &str) -> String {
        format!("{}.{field}", self.root).trim_matches('.').to_owned()
    }

    /// The line of a field, or else of the nearest one that it is part of.
    fn place(&self, field: &str) -> String {
        let path = self.path(field);
        let wider = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
        let line = [&*path].into_iter().chain(wider).chain([""]).find_map(|path| self.document.lines.get(path));
        format!("{}:{}", self.file, line.unwrap_or(&1))
    }

    fn file_of(&self, field: &str) -> Option<&str> {
        self.document.files.get(&self.path(field)).map(String::as_str)
    }
}

/// As a file has it.
pub fn stated(name: &Name, spec: &Spec) -> Value {
    let mut manifest = json!({"kind": word_for(name.kind), "id": name.id});
    if !spec.is_empty() {
        manifest["spec"] = spec.clone().into();
    }
    manifest
}

impl Manifest {
    fn new(value: Value, origin: Origin) -> Result<Self> {
        let at = |field: &str, error: Error| error.in_field(field).within(origin.place(field));
        let Value::Object(mut fields) = value else {
            return Err(Error::invalid("a manifest is a mapping with `kind`, `id` and `spec`").within(origin.place("")));
        };
        let mut word = |field: &str| match fields.shift_remove(field) {
            Some(Value::String(word)) => Ok(word),
            Some(Value::Number(number)) => Ok(number.to_string()),
            _ => Err(at(field, Error::invalid("a manifest needs it, as text"))),
        };
        let kind = kind_named(&word("kind")?).map_err(|error| at("kind", error))?;
        let name = Name::new(kind, &word("id")?).map_err(|error| at("id", error))?;
        let spec = match fields.shift_remove("spec").unwrap_or_default() {
            Value::Object(spec) => spec,
            Value::Null => Spec::new(),
            _ => return Err(at("spec", Error::invalid("it must be a mapping of the entry's fields"))),
        };
        if let Some(field) = fields.keys().next() {
            let problem = "a manifest has only `kind`, `id` and `spec`; the entry's fields go under `spec`";
            return Err(at(&excerpt(field, 200), Error::invalid(problem)));
        }
        if let Some(field) = NARROWING.into_iter().find(|field| spec.get(*field).is_some_and(Value::is_null)) {
            return Err(at(&format!("spec.{field}"), Error::invalid("it is empty; fill it in, or take it out")));
        }
        let mut manifest = Self { name, spec, origin };
        if kind == Kind::Knowledge {
            manifest.spec = manifest.knowledge().map_err(|error| manifest.blame(error))?;
        }
        Ok(manifest)
    }

    /// The gateway takes a document as it is, so these two fields are the manifest's own.
    fn knowledge(&self) -> Result<Spec> {
        const FIELDS: [&str; 2] = ["media_type", "document"];
        if let Some(field) = self.spec.keys().find(|field| !FIELDS.contains(&field.as_str())) {
            let field = excerpt(field, 60);
            return Err(Error::invalid(format!("the field `{field}` is unknown; {}", suggestion(&field, FIELDS))));
        }
        let (document, usual_type) = match self.spec.get("document") {
            Some(Value::String(text)) => {
                (text.clone(), self.origin.file_of("spec.document").map_or("text/turtle", media_type_of_file))
            }
            Some(value @ (Value::Object(_) | Value::Array(_))) => (value.to_string(), "application/ld+json"),
            _ => return Err(Error::invalid("`document`: give its text, or `!file NAME`")),
        };
        let media_type = match self.spec.get("media_type") {
            Some(Value::String(media_type)) => media_type,
            None if usual_type != "application/octet-stream" => usual_type,
            _ => return Err(Error::invalid("`media_type`: say what the document is, such as text/turtle")),
        };
        Ok(knowledge_spec(media_type, document))
    }

    /// Adds the file and the line of the field that a refusal names.
    pub fn blame(&self, error: Error) -> Error {
        let quoted = error.detail.split('`').skip(1).step_by(2).map(|field| format!("spec.{field}"));
        let is_stated = |field: &String| {
            let first = field.split(['.', '[']).nth(1).unwrap_or_default();
            self.spec.contains_key(first)
        };
        let field = quoted.take(2).find(is_stated);
        let field = field.or_else(|| (self.name.kind == Kind::Knowledge).then(|| "spec.document".to_owned()));
        let field = field.unwrap_or_default();
        let file = self.origin.file_of(&field).map(|file| format!(" ({file})")).unwrap_or_default();
        error.within(format_args!("{}: {}{file}", self.origin.place(&field), self.name))
    }
}

pub(super) fn knowledge_spec(media_type: &str, document: String) -> Spec {
    let fields = [("media_type", text::without_charset(media_type)), ("document", document)];
    fields.into_iter().map(|(field, text)| (field.to_owned(), text.into())).collect()
}

/// The manifests of one file, in YAML or JSON. `beside` reads the files that it names.
pub fn parse(file: &str, content: &Content, beside: &dyn Fn(&str) -> Result<Content>) -> Result<Vec<Manifest>> {
    let include = |name: &str| {
        let content = beside(name)?;
        let value = text::decode(&content).and_then(|text| match text::essence(&content.media_type).as_str() {
            "application/json" => json::parse(&text, usize::MAX),
            _ => Ok(text.into()),
        });
        value.map_err(|error| error.within(name))
    };
    let documents = text::decode(content).and_then(|text| yaml::read(&text, &include));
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

#[derive(Default)]
pub struct Loaded {
    pub manifests: Vec<Manifest>,
    /// JSON files of a folder that are no manifests, and that none names.
    pub passed_over: Vec<PathBuf>,
}

/// Reads files, folders with all below them, and `-` for standard input. `charset` is for those that do not tell their own.
pub fn load(paths: &[PathBuf], charset: Option<&str>) -> Result<Loaded> {
    let read = |path: &Path| read(path).map(|content| text::with_default_charset(content, charset));
    let mut loaded = Loaded::default();
    let mut seen = HashSet::new();
    let named = RefCell::new(HashSet::new());
    let mut files = Vec::new();
    let mut candidates = Vec::new();
    for path in paths {
        if path.is_dir() { walk(path, &mut seen, &mut files, &mut candidates)? } else { files.push(path.clone()) }
    }
    let mut take = |path: &Path, content: &Content| -> Result<()> {
        let beside = |name: &str| {
            let path = path.parent().unwrap_or(Path::new("")).join(name);
            named.borrow_mut().insert(identity(&path));
            read(&path)
        };
        if seen.insert(identity(path)) {
            let file = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
            loaded.manifests.extend(parse(&file, content, &beside)?);
        }
        Ok(())
    };
    files.iter().try_for_each(|path| take(path, &read(path)?))?;
    // Schemas and sample events are JSON too.
    candidates.retain(|path| !named.borrow().contains(&identity(path)));
    for path in candidates {
        let content = read(&path)?;
        let value = text::decode(&content).and_then(|text| json::parse(&text, usize::MAX));
        let value = value.map_err(|error| error.within(path.display()))?;
        let first = value.get(0).unwrap_or(&value);
        if first.get("spec").is_some() || first["kind"].as_str().is_some_and(|word| kind_named(word).is_ok()) {
            take(&path, &content)?;
        } else {
            loaded.passed_over.push(path);
        }
    }
    let mut places = HashMap::new();
    for manifest in &loaded.manifests {
        if let Some(first) = places.insert(&manifest.name, &manifest.origin) {
            let problem = format!("{} is stated at {} too", manifest.name, first.place(""));
            return Err(Error::invalid(problem).within(manifest.origin.place("")));
        }
    }
    if loaded.manifests.is_empty() {
        return Err(Error::invalid(
            "there is no manifest in that; of a folder, the .yaml, .yml and .json files are read",
        ));
    }
    Ok(loaded)
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// In the order of the names, without hidden ones, and into each folder once however many links lead there.
fn walk(folder: &Path, seen: &mut HashSet<PathBuf>, yaml: &mut Vec<PathBuf>, json: &mut Vec<PathBuf>) -> Result<()> {
    if !seen.insert(identity(folder)) {
        return Ok(());
    }
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(|error| Error::invalid(error).within(folder.display()))?;
    paths.retain(|path| !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.')));
    paths.sort();
    for path in paths {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            _ if path.is_dir() => walk(&path, seen, yaml, json)?,
            "yaml" | "yml" => yaml.push(path),
            "json" => json.push(path),
            _ => {}
        }
    }
    Ok(())
}

/// With the media type of its name. `-` is standard input.
pub fn read(path: &Path) -> Result<Content> {
    let mut bytes = Vec::new();
    let reading = match path == "-" {
        true => io::copy(&mut io::stdin(), &mut bytes),
        false => fs::File::open(path).and_then(|mut file| io::copy(&mut file, &mut bytes)),
    };
    reading.map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    Ok(Content::new(media_type_of_file(&path.to_string_lossy()), bytes))
}
