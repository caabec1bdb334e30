//! An XML document as a record: its root's attributes and elements are fields, by their local names.

use roxmltree::Node;
use serde_json::Value;
use serde_json::map::Entry;

use super::{Origin, Record, Row, TEXT};
use crate::formats::xml;
use crate::model::Result;

const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";

pub(super) fn read(text: &str, nesting: usize) -> Result<Row> {
    let text = xml::checked(text.trim_start(), nesting)?;
    let fields = fields(xml::parse(&text)?.root_element());
    Ok(Row { fields, origin: Origin::Xml(text.into()), place: None })
}

fn text(element: Node<'_, '_>) -> String {
    element.children().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

pub(super) fn fields(element: Node<'_, '_>) -> Record {
    let attributes = element.attributes().filter(|attribute| attribute.namespace() != Some(XSI));
    let attributes = attributes.map(|attribute| (attribute.name(), Value::from(attribute.value())));
    let children = element.children().filter(Node::is_element).map(|child| (child.tag_name().name(), value(child)));
    let mut record = Record::new();
    for (name, value) in attributes.chain(children) {
        match record.entry(name) {
            Entry::Vacant(entry) => drop(entry.insert(value)),
            Entry::Occupied(entry) => match entry.into_mut() {
                Value::Array(values) => values.push(value),
                first => *first = Value::Array(vec![first.take(), value]),
            },
        }
    }
    let text = text(element);
    if !text.trim().is_empty() {
        record.insert(TEXT.to_owned(), text.into());
    }
    record
}

fn value(element: Node<'_, '_>) -> Value {
    if matches!(element.attribute((XSI, "nil")), Some("true" | "1")) {
        return Value::Null;
    }
    match fields(element) {
        fields if fields.keys().any(|name| name != TEXT) => fields.into(),
        _ => text(element).into(),
    }
}
