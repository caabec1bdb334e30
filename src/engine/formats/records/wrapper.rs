//! The records inside a wrapper, such as the alerts of an Atom feed.

use std::collections::BTreeSet;

use roxmltree::Node;
use serde_json::Value;

use super::{Row, RowFormat, batch, feature, xml};
use crate::engine::formats::markup::standalone_xml;
use crate::engine::formats::rdf::swelling_allowance;
use crate::engine::formats::{Format, text};
use crate::engine::json;
use crate::model::{Content, CsvOptions, Error, Limits, Result, excerpt, suggestion};

trait Part: Sized {
    /// `None` if it has no such field. An empty list is one that it has.
    fn below(&mut self, name: &str) -> Option<Vec<Self>>;
    fn names(&self) -> Vec<&str>;
}

fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(all) => all.into_iter().flat_map(items).collect(),
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

impl Part for Value {
    fn below(&mut self, name: &str) -> Option<Vec<Self>> {
        self.get_mut(name).filter(|value| !value.is_null()).map(|value| items(value.take()))
    }

    fn names(&self) -> Vec<&str> {
        self.as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, _)| name.as_str())
            .collect()
    }
}

impl Part for Node<'_, '_> {
    fn below(&mut self, name: &str) -> Option<Vec<Self>> {
        let found: Vec<_> = self.children().filter(|it| it.is_element() && it.tag_name().name() == name).collect();
        (!found.is_empty()).then_some(found)
    }

    fn names(&self) -> Vec<&str> {
        self.children().filter(Node::is_element).map(|it| it.tag_name().name()).collect()
    }
}

/// A feed that is empty cannot be told from a wrong path or an error page, on which a snapshot would remove every record.
fn follow<P: Part>(mut parts: Vec<P>, path: &[String], warnings: &mut Vec<String>) -> Result<Vec<P>> {
    for (depth, name) in path.iter().enumerate() {
        let found: Vec<_> = parts.iter_mut().filter_map(|part| part.below(name)).collect();
        let above = if depth == 0 { "document".to_owned() } else { format!("`{}`", path[..depth].join(".")) };
        if found.is_empty() && !parts.is_empty() {
            let names: BTreeSet<_> = parts.iter().flat_map(P::names).take(1000).collect();
            let path = excerpt(&path.join("."), 200);
            let hint = suggestion(name, names);
            return Err(Error::invalid(format!(
                "`records`: the path `{path}` finds nothing, as no {above} has `{name}`; {hint}"
            )));
        }
        if found.len() < parts.len() && warnings.len() < 10 {
            let lacking = parts.len() - found.len();
            let all = parts.len();
            warnings.push(format!(
                "`records`: no `{name}` is in {lacking} of {all} {above}, so nothing of those is published"
            ));
        }
        parts = found.into_iter().flatten().collect();
    }
    Ok(parts)
}

/// As [`super::read`], for the records at a path. An XML document whose root has the path's last name may also be one record.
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
        Format::Json | Format::GeoJson => items(json::parse_without_duplicates(&text()?, limits.nesting)?),
        Format::JsonLines => super::lines(&text()?, limits)?.into_iter().map(|row| row.fields.into()).collect(),
        Format::Xml => {
            let text = text()?;
            let text = crate::engine::formats::xml::checked(text.trim_start(), limits.nesting)?;
            let document = crate::engine::formats::xml::parse(&text)?;
            let mut root = document.root_element();
            if path.last().is_some_and(|last| last == root.tag_name().name()) && root.below(&path[0]).is_none() {
                return super::read(content, format, CsvOptions::default(), limits);
            }
            // Each gets a copy of the namespaces that it inherits.
            let mut allowance = swelling_allowance(text.len());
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
            return batch(follow(vec![root], path, warnings)?.into_iter().map(row), place, limits).map(Some);
        }
        Format::Csv => {
            return Err(Error::invalid("`records`: CSV has no wrapper; publish it through a source without `records`"));
        }
        _ => return Ok(None),
    };
    let row = if format == Format::GeoJson { feature } else { Row::from_json };
    batch(follow(wrappers, path, warnings)?.into_iter().map(row), place, limits).map(Some)
}
