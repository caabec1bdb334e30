//! The files that one XSD or JSON Schema is made of: which is the main one, and which a reference means.
//!
//! Each file has a location, `infod:/VOCABULARY/PATH`, against which its relative references are resolved. Nothing is
//! ever read from such a location.

use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::engine::formats::{text, xml};
use crate::engine::json;
use crate::model::{Content, Error, Id, Language, Limits, Result, SchemaFiles, excerpt, listing, suggestion};

const SCHEME: &str = "infod";
/// The path of a `schema` that is not among the `files`.
const UNNAMED_PATH: &str = "(schema)";
const NOT_IN_URI: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
const XSD_DIRECTIVES: [&str; 4] = ["import", "include", "redefine", "override"];
/// A JSON file with none of these is an example, or only a library of definitions.
const RECORD_KEYWORDS: [&str; 6] = ["$schema", "$ref", "properties", "allOf", "anyOf", "oneOf"];

/// One file, parsed as far as it takes to find it.
#[derive(Debug)]
pub(super) struct SchemaFile {
    path: String,
    pub location: Url,
    /// The text of an XSD, or a JSON Schema as an object.
    pub content: Arc<Value>,
    /// An XSD's `targetNamespace`, or a JSON Schema's `$id` as an absolute URI.
    pub identifier: Option<String>,
    /// The absolute URIs of the other files that it names.
    references: Vec<Url>,
    /// Whether it could be the schema of a record.
    may_be_main: bool,
}

#[derive(Debug)]
pub(super) struct FileSet {
    pub files: Vec<SchemaFile>,
    main: usize,
}

/// Resolves a reference. Schemas from Windows have backslashes in theirs.
pub(super) fn resolve(base: &Url, reference: &str) -> Option<Url> {
    let mut url = base.join(&reference.trim().replace('\\', "/")).ok()?;
    url.set_fragment(None);
    Some(url)
}

/// A message of a schema library, with each location as the path that the user gave.
pub(super) fn with_plain_paths(message: &str, id: &Id) -> String {
    message.replace(&format!("{SCHEME}:/{id}/"), "").replace(&format!("{SCHEME}:/"), "../")
}

fn segments(url: &Url) -> Vec<String> {
    url.path().split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy().to_lowercase()).collect()
}

fn json_references<'a>(schema: &'a Value, found: &mut Vec<&'a str>) {
    match schema {
        Value::Object(members) => {
            found.extend(members.get("$ref").and_then(Value::as_str).filter(|it| !it.starts_with('#')));
            members.values().for_each(|member| json_references(member, found));
        }
        Value::Array(items) => items.iter().for_each(|item| json_references(item, found)),
        _ => {}
    }
}

/// Percent-encodes what people leave in a `$ref`, and no URI may have.
fn escape_references(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            for (name, member) in members.iter_mut().filter(|(name, _)| !["const", "enum"].contains(&name.as_str())) {
                match member {
                    Value::String(reference) if name == "$ref" => {
                        *reference = utf8_percent_encode(&reference.replace('\\', "/"), NOT_IN_URI).to_string();
                    }
                    _ => escape_references(member),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(escape_references),
        _ => {}
    }
}

impl SchemaFile {
    fn new(id: &Id, path: &str, content: &Arc<Value>, language: Language) -> Result<Self> {
        let escaped = path.replace('%', "%25").replace('#', "%23").replace('?', "%3F");
        let folder = Url::parse(&format!("{SCHEME}:/{id}/")).map_err(Error::internal)?;
        let location = resolve(&folder, &format!("./{escaped}"))
            .filter(|url| url.as_str().starts_with(folder.as_str()) && !path.starts_with(['/', '\\']))
            .ok_or_else(|| Error::invalid("a file's path must be relative, and must not lead out of its folder"))?;
        let path = path.to_owned();
        match (language, &**content) {
            (Language::Xsd, Value::String(text)) => Self::of_xsd(path, location, text),
            (Language::Xsd, _) => Err(Error::invalid("an XSD is given as a string")),
            (_, Value::String(text)) => {
                let schema = json::parse(text.trim_start_matches('\u{feff}'), Limits::DEFAULT.nesting)?;
                crate::engine::formats::records::check_numbers(&schema)?;
                Ok(Self::of_json_schema(path, location, schema.into()))
            }
            _ => Ok(Self::of_json_schema(path, location, Arc::clone(content))),
        }
    }

    /// The text came as a JSON string, so it is UTF-8 whatever it declares.
    fn of_xsd(path: String, location: Url, text: &str) -> Result<Self> {
        let text = text.trim_start_matches(['\u{feff}', ' ', '\n', '\r', '\t']).to_owned();
        let content = Content::new("text/xml; charset=utf-8", text);
        let text = xml::checked(&text::decode(&content)?, Limits::MAX_NESTING)?.into_owned();
        let document = xml::parse(&text)?;
        let root = document.root_element();
        let directives = root.children().filter(|child| XSD_DIRECTIVES.contains(&child.tag_name().name()));
        let references = directives.filter_map(|it| resolve(&location, it.attribute("schemaLocation")?)).collect();
        let identifier = root.attribute("targetNamespace").map(str::to_owned);
        let may_be_main = root.children().any(|child| {
            let name = child.tag_name().name();
            name == "element" || XSD_DIRECTIVES.contains(&name)
        });
        Ok(Self { path, location, identifier, references, may_be_main, content: Arc::new(text.into()) })
    }

    fn of_json_schema(path: String, location: Url, mut content: Arc<Value>) -> Self {
        escape_references(Arc::make_mut(&mut content));
        let is_draft_4 = content["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04"));
        let identifier = content[if is_draft_4 { "id" } else { "$id" }].as_str().and_then(|id| resolve(&location, id));
        let mut references = Vec::new();
        json_references(&content, &mut references);
        let base = identifier.as_ref().unwrap_or(&location);
        let references = references.into_iter().filter_map(|reference| resolve(base, reference)).collect();
        let may_be_main = RECORD_KEYWORDS.iter().any(|keyword| content.get(keyword).is_some());
        Self { path, location, identifier: identifier.map(String::from), references, may_be_main, content }
    }

    /// How many of the last names of its path are those of `url`.
    fn names_in_common(&self, url: &Url) -> usize {
        segments(&self.location)
            .iter()
            .rev()
            .zip(segments(url).iter().rev())
            .take_while(|(own, other)| own == other)
            .count()
    }

    /// Whether a web address may mean this file. Its name alone is not enough if it is in a folder, as many files are
    /// called `schema.json`.
    fn may_be_published_at(&self, url: &Url) -> bool {
        let is_of_other_host = self.content.is_object() && self.base().has_host() && self.base().host() != url.host();
        !is_of_other_host && self.names_in_common(url) > usize::from(self.path.contains(['/', '\\']))
    }

    /// Whether it is a JSON Schema whose [base](Self::base) is `url`.
    pub fn has_base(&self, url: &Url) -> bool {
        self.content.is_object() && self.base() == *url
    }

    /// What the references of a JSON Schema are relative to.
    pub fn base(&self) -> Url {
        self.identifier.as_deref().and_then(|id| Url::parse(id).ok()).unwrap_or_else(|| self.location.clone())
    }
}

impl FileSet {
    /// `schema` is the main file's content or its path. If it is null, the main file is the one that no other names.
    pub fn new(id: &Id, language: Language, schema: &Arc<Value>, texts: &SchemaFiles) -> Result<Self> {
        let parse = |(path, text): (&String, &Arc<str>)| {
            SchemaFile::new(id, path, &Arc::new(Value::from(&**text)), language)
                .map_err(|error| error.within(format_args!("`{}`", excerpt(path, 200))).in_field("files"))
        };
        let mut set = Self { files: texts.iter().map(parse).collect::<Result<_>>()?, main: 0 };
        let mut locations = hashbrown::HashMap::new();
        for SchemaFile { path, location, .. } in &set.files {
            if let Some(first) = locations.insert(location, path) {
                return Err(Error::invalid(format!("`{first}` and `{path}` are the same path")).in_field("files"));
            }
        }
        drop(locations);
        set.main = set.find_main(id, language, schema).map_err(|error| error.in_field("schema"))?;
        Ok(set)
    }

    /// Returns the main file's index. A `schema` that is none of the files joins them.
    fn find_main(&mut self, id: &Id, language: Language, schema: &Arc<Value>) -> Result<usize> {
        let paths = || self.files.iter().map(|file| file.path.as_str());
        match &**schema {
            Value::Null => return self.only_unreferenced(),
            Value::String(name) if !self.files.is_empty() && !name.contains(['<', '{']) => {
                return paths().position(|path| path == name).ok_or_else(|| {
                    let hint = suggestion(name, paths().collect::<Vec<_>>());
                    Error::invalid(format!("`files` has no `{}`; {hint}", excerpt(name, 200)))
                });
            }
            Value::Object(_) | Value::String(_) => {}
            _ if language == Language::Xsd => {}
            _ => return Err(Error::invalid("a JSON Schema is given as an object")),
        }
        let main = SchemaFile::new(id, UNNAMED_PATH, schema, language)?;
        Ok(self.files.iter().position(|file| file.content == main.content).unwrap_or_else(|| {
            self.files.push(main);
            self.files.len() - 1
        }))
    }

    /// The files among `candidates` that no other of them names.
    fn unreferenced<'a>(&'a self, candidates: Vec<&'a SchemaFile>) -> Vec<&'a SchemaFile> {
        let named_by = |file: &'a SchemaFile| {
            let named = file.references.iter().filter_map(|reference| self.at(reference));
            named.map(|other| &other.location).filter(|location| **location != file.location)
        };
        let named: hashbrown::HashSet<_> = candidates.iter().copied().flat_map(named_by).collect();
        candidates.into_iter().filter(|file| !named.contains(&file.location)).collect()
    }

    fn only_unreferenced(&self) -> Result<usize> {
        let mut tops = self.unreferenced(self.files.iter().collect());
        tops.retain(|file| file.may_be_main);
        let problem = match tops[..] {
            [only] => return Ok(self.files.iter().take_while(|file| file.location != only.location).count()),
            [] => "each file is named by another, or describes no record".to_owned(),
            _ => format!("any of {} could be the main file", listing(tops.iter().map(|file| &file.path))),
        };
        Err(Error::invalid(format!("{problem}; give the main file's path here")))
    }

    pub fn main(&self) -> &SchemaFile {
        &self.files[self.main]
    }

    /// The file at an absolute URI: by its location, or by its `$id`. A URI on the web also means the file whose path
    /// it ends with, as standards name their own files by where they are published.
    pub fn at(&self, url: &Url) -> Option<&SchemaFile> {
        let has_id = |file: &&SchemaFile| file.content.is_object() && file.identifier.as_deref() == Some(url.as_str());
        let exact = self.files.iter().find(|file| file.location == *url).or_else(|| self.files.iter().find(has_id));
        match exact {
            Some(file) => Some(file),
            // Schemas that were written on Windows or macOS may differ from their files' names in letter case.
            None if url.scheme() == SCHEME => {
                let wanted = segments(url);
                self.files.iter().find(|file| segments(&file.location) == wanted)
            }
            None => self.by_end_of_path(url).filter(|file| file.may_be_published_at(url)),
        }
    }

    /// The one file that has more of the last names of its path in common with `url` than any other.
    pub fn by_end_of_path(&self, url: &Url) -> Option<&SchemaFile> {
        let mut ranked: Vec<_> =
            self.files.iter().map(|file| (file.names_in_common(url), file)).filter(|it| it.0 > 0).collect();
        ranked.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
        match ranked[..] {
            [(best, _), (next, _), ..] if best == next => None,
            _ => ranked.first().map(|(_, file)| *file),
        }
    }

    /// The XSD of a namespace. If several files make it up, that is the one which includes the others.
    pub fn of_namespace(&self, namespace: &str) -> Option<&SchemaFile> {
        let all: Vec<_> = self.files.iter().filter(|file| file.identifier.as_deref() == Some(namespace)).collect();
        let first = all.first().copied();
        self.unreferenced(all).first().copied().or(first)
    }
}
