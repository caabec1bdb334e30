//! Reading the records at a path inside a wrapper document, such as the alerts in an Atom feed. A data source gives the
//! path in its `records`.

use std::collections::BTreeSet;

use roxmltree::Node;
use serde_json::Value;

use super::{Row, RowFormat, collect_batch, read_feature, xml};
use crate::engine::formats::expansion::max_expanded_bytes;
use crate::engine::formats::markup::standalone_xml;
use crate::engine::formats::{self, Format, text};
use crate::engine::json;
use crate::model::{Content, CsvOptions, Error, Limits, Result, excerpt, suggestion};

/// A JSON value or an XML element, through which a path can be followed.
trait PathNode: Sized {
    /// The children with this name, or `None` if there is no such field. An empty JSON list is a field with no
    /// children.
    fn children_named(&mut self, name: &str) -> Option<Vec<Self>>;
    fn child_names(&self) -> Vec<&str>;
}

fn flatten_lists(value: Value) -> Vec<Value> {
    match value {
        Value::Array(all) => all.into_iter().flat_map(flatten_lists).collect(),
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

impl PathNode for Value {
    fn children_named(&mut self, name: &str) -> Option<Vec<Self>> {
        self.get_mut(name).filter(|value| !value.is_null()).map(|value| flatten_lists(value.take()))
    }

    fn child_names(&self) -> Vec<&str> {
        self.as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, _)| name.as_str())
            .collect()
    }
}

impl PathNode for Node<'_, '_> {
    fn children_named(&mut self, name: &str) -> Option<Vec<Self>> {
        let found: Vec<_> = self.children().filter(|it| it.is_element() && it.tag_name().name() == name).collect();
        (!found.is_empty()).then_some(found)
    }

    fn child_names(&self) -> Vec<&str> {
        self.children().filter(Node::is_element).map(|it| it.tag_name().name()).collect()
    }
}

/// Returns the nodes at the end of `path`. A step that finds nothing is an error, because an empty feed cannot be told
/// from a wrong path or an error page, and as a snapshot it would remove every record.
fn follow_path<N: PathNode>(mut nodes: Vec<N>, path: &[String], warnings: &mut Vec<String>) -> Result<Vec<N>> {
    for (depth, name) in path.iter().enumerate() {
        let found: Vec<_> = nodes.iter_mut().filter_map(|node| node.children_named(name)).collect();
        let parent = if depth == 0 { "document".to_owned() } else { format!("`{}`", path[..depth].join(".")) };
        if found.is_empty() && !nodes.is_empty() {
            let child_names: BTreeSet<_> = nodes.iter().flat_map(N::child_names).take(1000).collect();
            let path = excerpt(&path.join("."), 200);
            let hint = suggestion(name, child_names);
            return Err(Error::invalid(format!(
                "`records`: the path `{path}` finds nothing, as no {parent} has `{name}`; {hint}"
            )));
        }
        if found.len() < nodes.len() && warnings.len() < 10 {
            let missing = nodes.len() - found.len();
            let all = nodes.len();
            warnings.push(format!(
                "`records`: no `{name}` is in {missing} of {all} {parent}, so nothing of those is published"
            ));
        }
        nodes = found.into_iter().flatten().collect();
    }
    Ok(nodes)
}

/// Like [`super::read`], but for the records at `path`. An XML document whose root has the path's last name may also be
/// a single record without a wrapper.
pub fn read_at_path(
    content: &Content,
    format: Format,
    path: &[String],
    limits: &Limits,
    warnings: &mut Vec<String>,
) -> Result<Option<Vec<Row>>> {
    let text = || text::decode(content);
    let place = |number| format!("record {number} of `{}`", excerpt(&path.join("."), 200));
    let wrappers = match format {
        Format::Json | Format::GeoJson => match json::parse_without_duplicates(&text()?, limits.nesting)? {
            // Only an empty list stands for no records. `null` is a document in which the path finds nothing.
            Value::Array(documents) if documents.is_empty() => documents,
            document => {
                let documents = flatten_lists(document);
                if documents.is_empty() { vec![Value::Null] } else { documents }
            }
        },
        Format::JsonLines => {
            super::read_json_lines(&text()?, limits)?.into_iter().map(|row| row.fields.into()).collect()
        }
        Format::Xml => {
            let text = text()?;
            let text = formats::xml::checked(text.trim_start(), limits.nesting)?;
            let document = formats::xml::parse(&text)?;
            let mut root = document.root_element();
            if path.last().is_some_and(|last| last == root.tag_name().name()) && root.children_named(&path[0]).is_none()
            {
                return super::read(content, format, CsvOptions::default(), limits);
            }
            // Each record gets a copy of the namespaces that it inherits, so their total size must be bounded.
            let mut allowance = max_expanded_bytes(text.len());
            let row = |element| {
                let own = standalone_xml(element);
                let too_much = || {
                    Error::over_limit(
                        "the records repeat more of the wrapper's namespaces than a document of this size may",
                    )
                };
                allowance = allowance.checked_sub(own.len()).ok_or_else(too_much)?;
                Ok(Row { fields: xml::fields(element), format: RowFormat::Xml(own.into()), place: None })
            };
            return collect_batch(follow_path(vec![root], path, warnings)?.into_iter().map(row), place, limits)
                .map(Some);
        }
        Format::Csv => {
            return Err(Error::invalid("`records`: CSV has no wrapper; publish it through a source without `records`"));
        }
        Format::Rdf(_) | Format::OtherRdf | Format::Sparql | Format::CloudEvents | Format::Form | Format::Opaque => {
            return Ok(None);
        }
    };
    let row = if format == Format::GeoJson { read_feature } else { Row::from_json };
    collect_batch(follow_path(wrappers, path, warnings)?.into_iter().map(row), place, limits).map(Some)
}
