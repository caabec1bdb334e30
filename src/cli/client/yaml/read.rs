//! Reading YAML as JSON values, with the line of each field and the files that `!file` includes.

use std::collections::{HashMap, HashSet};
use std::panic::resume_unwind;
use std::thread;

use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Error as YamlError, Location, MergeKeyPolicy, MessageFormatter, NonFiniteFloatPolicy, Options,
    Spanned, Tagged, UserMessageFormatter,
};

use super::node::{Node, NodeContent};
use crate::model::{Error, Result, excerpt, line_and_column};

/// This is as deep as the gateway reads JSON.
const MAX_NESTING: usize = 100;
/// How much memory the copies that aliases make may take in one file, roughly.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// The crate recurses for each level of nesting, with frames of tens of KiB in a debug build. [`MAX_NESTING`] levels do
/// not fit in a thread's usual 2 MiB, and fit in this many times over.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// What `!!` stands for.
const CORE_TAG_PREFIX: &str = "tag:yaml.org,2002:";

/// One document of a file. The keys of its maps are paths, such as `spec.endpoint.url` and `spec.consumers[0]`.
#[derive(Default)]
pub struct Document {
    pub value: Value,
    /// The line of each field and item. The empty path has the document's first line.
    pub lines: HashMap<String, usize>,
    /// The name of the file for each value that `!file` has included.
    pub files: HashMap<String, String>,
    /// The values that `!env` has included.
    pub secrets: Vec<Value>,
}

/// A value that stands outside the text.
#[derive(Clone, Copy)]
pub enum Inclusion<'a> {
    /// `!file NAME`
    File(&'a str),
    /// `!env NAME`
    Variable(&'a str),
}

/// Reads all documents of a text but the empty ones. `include` gives the values of `!file` and `!env`.
pub fn read(text: &str, include: &dyn Fn(Inclusion<'_>) -> Result<Value>) -> Result<Vec<Document>> {
    let text = text.trim_start_matches('\u{feff}');
    let roots = parse(text)?;
    let mut converter =
        Converter { text, include, included: HashSet::new(), copied_bytes: 0, document: Document::default() };
    let mut documents = Vec::new();
    for root in roots {
        converter.note_line(String::new(), root.referenced);
        let value = converter.value(root, "")?;
        documents.push(Document { value, ..std::mem::take(&mut converter.document) });
    }
    documents.retain(|document| !document.value.is_null());
    Ok(documents)
}

/// Parses each document into a tree. It runs on a thread of its own, so that the caller's stack size does not matter.
fn parse(text: &str) -> Result<Vec<Node>> {
    let parse = || {
        serde_saphyr::from_str_multiple_with_options::<Node, _>(text, options(text))
            .map_err(|error| convert_error(error, text))
    };
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse);
        parser.map_err(Error::internal)?.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Limits only nesting and what aliases copy. An export of a large registry has to be readable, however long it is.
fn options(text: &str) -> Options {
    let max_copied_nodes = MAX_COPIED_BYTES / size_of::<Value>();
    let mut options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_NESTING,
            max_recorded_anchor_events: max_copied_nodes,
            max_recorded_anchor_bytes: MAX_COPIED_BYTES,
            max_total_scalar_bytes: text.len() + MAX_COPIED_BYTES,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        // `Converter::mapping` refuses duplicate keys, as it compares keys as text and knows when to suggest `---`.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // `Converter::mapping` also does the merging, because what is merged may come from `!file`.
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        strict_booleans: true,
        null_as_string: true,
        emit_comments: false,
        with_snippet: false,
    };
    options.alias_limits.max_total_replayed_events = max_copied_nodes;
    options
}

fn at(location: Location, error: Error) -> Error {
    error.within(format_args!("line {}, column {}", location.line(), location.column()))
}

fn too_many_copies() -> Error {
    Error::over_limit("the file's aliases grow to more than 64 MiB")
}

fn unknown_tag(tag: &str) -> Error {
    let tag = excerpt(&tag.replace(CORE_TAG_PREFIX, "!!"), 60);
    Error::invalid(format!("the tag `{tag}` is unknown here; there are `!file NAME`, `!env NAME` and `!!str`"))
}

/// Puts an error of the crate in words for the file's author.
fn convert_error(error: YamlError, text: &str) -> Error {
    let converted = match error.original_error() {
        YamlError::Budget { breach: BudgetBreach::Depth { .. }, .. }
        | YamlError::AliasReplayStackDepthExceeded { .. } => {
            Error::over_limit(format!("the nesting is deeper than {MAX_NESTING}"))
        }
        YamlError::Budget { .. } | YamlError::AliasReplayLimitExceeded { .. } => too_many_copies(),
        YamlError::RecursiveReferencesRequireWeakTypes { .. } => {
            Error::invalid("this alias stands inside its own anchor")
        }
        YamlError::UnsupportedTag { tag, .. } => unknown_tag(tag),
        // A key is the only node that has to be of a certain type.
        YamlError::Unexpected { .. } => Error::invalid("a key must be text"),
        _ if let Some(offset) = text.find(":\u{a0}") => {
            let place = line_and_column(text, offset + 1);
            return Error::unreadable(format!(
                "{place}: not valid YAML: this is a non-breaking space; type a plain one"
            ));
        }
        other => Error::unreadable(format!("not valid YAML: {}", UserMessageFormatter.format_message(other))),
    };
    match error.location() {
        Some(location) => at(location, converted),
        None => converted,
    }
}

/// The value of an unquoted scalar. It is a number only if JSON would write it so, so `007` and `1_000` lose nothing.
pub(super) fn plain_scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => text.parse().map_or_else(|_| text.into(), Value::Number),
    }
}

/// Turns the nodes of one text into JSON values.
struct Converter<'a> {
    text: &'a str,
    include: &'a dyn Fn(Inclusion<'_>) -> Result<Value>,
    /// The offset of each `!file` that has been met. One that is met again comes through an alias.
    included: HashSet<u64>,
    /// The size of those repeated files, which the crate's limits do not know of.
    copied_bytes: usize,
    /// Collects the lines and files of the current document.
    document: Document,
}

impl<'a> Converter<'a> {
    fn note_line(&mut self, path: String, location: Location) {
        self.document.lines.insert(path, location.line() as usize);
    }

    /// The source text of an unquoted scalar.
    fn spelling(&self, location: Location) -> Result<&'a str> {
        let span = location.span();
        let range = span.byte_offset().zip(span.byte_len()).map(|(start, len)| start as usize..(start + len) as usize);
        // The crate keeps no byte offsets beyond 4 GiB.
        range.and_then(|range| self.text.get(range)).ok_or_else(|| Error::over_limit("the file is too large"))
    }

    fn value(&mut self, Spanned { value: node, referenced, defined }: Node, path: &str) -> Result<Value> {
        let Tagged(content, tag) = *node;
        let core_tag = tag.as_deref().and_then(|tag| tag.strip_prefix(CORE_TAG_PREFIX));
        let is_untagged_or = |name: &str| tag.is_none() || core_tag == Some(name);
        let is_file = tag.as_deref() == Some("!file");
        let scalar = match content {
            NodeContent::Sequence(items) if is_untagged_or("seq") => return self.sequence(items, path),
            NodeContent::Mapping(entries) if is_untagged_or("map") => return self.mapping(entries, path),
            NodeContent::Text(text) if is_untagged_or("str") => Ok(text.into()),
            NodeContent::Null if tag.is_none() => Ok(Value::Null),
            NodeContent::Literal if tag.is_none() => self.spelling(defined).map(plain_scalar),
            NodeContent::Text(name) if tag.as_deref() == Some("!env") => self.include_variable(&name),
            NodeContent::Text(name) if is_file => self.include_file(&name, defined, path),
            NodeContent::Literal | NodeContent::Null if is_file => {
                self.spelling(defined).and_then(|name| self.include_file(name, defined, path))
            }
            _ => Err(unknown_tag(tag.as_deref().unwrap_or_default())),
        };
        scalar.map_err(|error| at(referenced, error))
    }

    fn include_variable(&mut self, name: &str) -> Result<Value> {
        let value = (self.include)(Inclusion::Variable(name))?;
        self.document.secrets.push(value.clone());
        Ok(value)
    }

    fn include_file(&mut self, name: &str, defined: Location, path: &str) -> Result<Value> {
        self.document.files.insert(path.to_owned(), name.to_owned());
        let value = (self.include)(Inclusion::File(name))?;
        if !self.included.insert(defined.span().offset()) {
            self.copied_bytes += value.as_str().map_or_else(|| value.to_string().len(), str::len);
        }
        if self.copied_bytes > MAX_COPIED_BYTES { Err(too_many_copies()) } else { Ok(value) }
    }

    fn sequence(&mut self, items: Vec<Node>, path: &str) -> Result<Value> {
        let mut values = Vec::new();
        for (index, item) in items.into_iter().enumerate() {
            let path = format!("{path}[{index}]");
            let location = item.referenced;
            values.push(self.value(item, &path)?);
            self.note_line(path, location);
        }
        Ok(values.into())
    }

    fn mapping(&mut self, entries: Vec<(Spanned<String>, Node)>, parent: &str) -> Result<Value> {
        let mut fields = Map::new();
        let mut merged = Vec::new();
        for (Spanned { value: key, referenced, defined }, node) in entries {
            // In quotes, `<<` is a key like any other.
            let is_merge = key == "<<" && self.spelling(defined)? == "<<";
            if !is_merge && fields.contains_key(&key) {
                let advice = if parent.is_empty() { "; a line of `---` starts the next document" } else { "" };
                return Err(at(referenced, Error::invalid(format!("`{}` stands twice{advice}", excerpt(&key, 60)))));
            }
            let name = excerpt(&key, 200);
            let path = if parent.is_empty() { name } else { format!("{parent}.{name}") };
            let value = self.value(node, &path)?;
            self.note_line(path, referenced);
            if !is_merge {
                fields.insert(key, value);
                continue;
            }
            for other in if let Value::Array(others) = value { others } else { vec![value] } {
                let Value::Object(other) = other else {
                    return Err(at(referenced, Error::invalid("`<<` merges only mappings")));
                };
                merged.push(other);
            }
        }
        // The mapping's own fields win, and then those that are merged first.
        for (key, value) in merged.into_iter().flatten() {
            fields.entry(key).or_insert(value);
        }
        Ok(fields.into())
    }
}
