//! From text to values, with the line of each field.

use std::collections::HashMap;

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};
use serde_json::{Map, Value};

use crate::model::{Error, Result, excerpt};

/// As deep as the gateway reads JSON.
const MAX_NESTING: usize = 100;
/// What anchors and aliases may copy in one file, in about the bytes of memory that it takes.
const MAX_COPIED: usize = 64 << 20;

/// The keys of both maps are paths, such as `spec.endpoint.url` and `spec.consumers[0]`.
#[derive(Default)]
pub struct Document {
    pub value: Value,
    pub lines: HashMap<String, usize>,
    /// What was taken from a file by `!file`, and from which.
    pub files: HashMap<String, String>,
}

/// `include` gives the value of `!file NAME`. Empty documents are left out.
pub fn read(text: &str, include: &dyn Fn(&str) -> Result<Value>) -> Result<Vec<Document>> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        include,
        anchors: HashMap::new(),
        copied: 0,
        document: Document::default(),
    };
    let mut documents = Vec::new();
    while let Some((event, span)) = reader.parser.next().transpose().map_err(syntax_error)? {
        if event.is_node() {
            reader.document.lines.insert(String::new(), span.start.line());
            let value = reader.node(event, span, "", 0)?;
            documents.push(Document { value, ..std::mem::take(&mut reader.document) });
        }
    }
    documents.retain(|document| !document.value.is_null());
    Ok(documents)
}

fn place(marker: &Marker) -> String {
    format!("line {}, column {}", marker.line(), marker.col() + 1)
}

fn syntax_error(error: ScanError) -> Error {
    Error::unreadable(format!("{}: not valid YAML: {}", place(error.marker()), error.info()))
}

/// An unquoted scalar. Only what JSON writes as a number is one, so `007` and `1_000` lose nothing.
pub(super) fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => text.parse().map_or_else(|_| text.into(), Value::Number),
    }
}

/// About its bytes in memory, and its depth.
fn measure(value: &Value) -> (usize, usize) {
    let add = |(bytes, depth): (usize, usize), (more, below): (usize, usize)| (bytes + more, depth.max(below + 1));
    let own = (size_of::<Value>(), 0);
    match value {
        Value::String(text) => (own.0 + text.len(), 0),
        Value::Number(number) => (own.0 + number.as_str().len(), 0),
        Value::Array(items) => items.iter().map(measure).fold(own, add),
        Value::Object(fields) => {
            fields.iter().fold(own, |sum, (key, value)| add(add(sum, (key.len(), 0)), measure(value)))
        }
        _ => own,
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    include: &'a dyn Fn(&str) -> Result<Value>,
    anchors: HashMap<usize, Value>,
    copied: usize,
    document: Document,
}

impl<'a> Reader<'a> {
    /// The next node of a collection, or `None` at its end.
    fn next(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        while let Some((event, span)) = self.parser.next().transpose().map_err(syntax_error)? {
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ if event.is_node() => return Ok(Some((event, span))),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, span: Span, path: &str, depth: usize) -> Result<Value> {
        let here = |error: Error| error.within(place(&span.start));
        let too_deep = || here(Error::over_limit(format!("the nesting is deeper than {MAX_NESTING}")));
        if depth > MAX_NESTING {
            return Err(too_deep());
        }
        let value = match (&event, event.tag()) {
            (Event::Scalar { value, style, .. }, tag) => self.scalar(value, *style, tag, path).map_err(here)?,
            (_, Some(tag)) if !tag.is_yaml_core_schema_tag("map") && !tag.is_yaml_core_schema_tag("seq") => {
                return Err(here(unknown(tag)));
            }
            (Event::SequenceStart { .. }, _) => self.sequence(path, depth)?,
            (Event::MappingStart { .. }, _) => self.mapping(path, depth)?,
            _ => {
                let anchored = event.alias_id().and_then(|anchor| self.anchors.get(&anchor));
                anchored.ok_or_else(|| here(Error::invalid("this alias stands inside its own anchor")))?.clone()
            }
        };
        if event.is_alias() || event.anchor_id().is_some() {
            let (bytes, below) = measure(&value);
            self.copied += bytes;
            if self.copied > MAX_COPIED {
                return Err(here(Error::over_limit("the file's aliases grow to more than 64 MiB")));
            }
            if depth + below > MAX_NESTING {
                return Err(too_deep());
            }
            self.anchors.extend(event.anchor_id().map(|anchor| (anchor, value.clone())));
        }
        Ok(value)
    }

    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>, path: &str) -> Result<Value> {
        match tag {
            None if matches!(style, ScalarStyle::Plain { .. }) => Ok(plain(text)),
            None => Ok(text.into()),
            Some(tag) if tag.is_yaml_core_schema_tag("str") => Ok(text.into()),
            Some(tag) if tag.original() == "!file" => {
                self.document.files.insert(path.to_owned(), text.to_owned());
                (self.include)(text)
            }
            Some(tag) => Err(unknown(tag)),
        }
    }

    fn sequence(&mut self, path: &str, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        while let Some((event, span)) = self.next()? {
            let path = format!("{path}[{}]", items.len());
            items.push(self.node(event, span, &path, depth + 1)?);
            self.document.lines.insert(path, span.start.line());
        }
        Ok(items.into())
    }

    fn mapping(&mut self, path: &str, depth: usize) -> Result<Value> {
        let mut fields = Map::new();
        let mut merged = Vec::new();
        while let Some((event, span)) = self.next()? {
            let refuse = |problem: &str| Error::invalid(problem).within(place(&span.start));
            let (key, style) = event.scalar().ok_or_else(|| refuse("a key must be text"))?;
            let path = if path.is_empty() { excerpt(key, 200) } else { format!("{path}.{}", excerpt(key, 200)) };
            let (event, value_span) = self.next()?.ok_or_else(|| refuse("this key has no value"))?;
            let value = self.node(event, value_span, &path, depth + 1)?;
            self.document.lines.insert(path, span.start.line());
            if key == "<<" && matches!(style, ScalarStyle::Plain { .. }) {
                for other in if let Value::Array(others) = value { others } else { vec![value] } {
                    let Value::Object(other) = other else { return Err(refuse("`<<` merges only mappings")) };
                    merged.extend(other);
                }
            } else if fields.insert(key.to_owned(), value).is_some() {
                let cure = if depth == 0 { "; a line of `---` starts the next document" } else { "" };
                return Err(refuse(&format!("`{}` stands twice{cure}", excerpt(key, 60))));
            }
        }
        for (key, value) in merged {
            fields.entry(key).or_insert(value);
        }
        Ok(fields.into())
    }
}

fn unknown(tag: &Tag) -> Error {
    Error::invalid(format!(
        "the tag `{}` is unknown here; there are `!file NAME` and `!!str`",
        excerpt(&tag.original(), 60)
    ))
}
