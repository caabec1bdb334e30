//! Reading an XML document as a record. The root's attributes and child elements become fields under their local names,
//! and a name that repeats becomes a list.

use hashbrown::HashMap;
use roxmltree::Node;
use serde_json::Value;
use serde_json::map::Entry;

use super::{Record, Row, RowFormat, TEXT, XSI_TYPE};
use crate::engine::formats::xml;
use crate::model::{Result, excerpt};

const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
const XSD: &str = "http://www.w3.org/2001/XMLSchema";
/// A prefix or an element's name that qualifies other names is written once, but may be repeated in many fields. So it
/// is cut to this length.
const MAX_QUALIFIER_CHARS: usize = 100;

pub(super) fn read(text: &str, nesting: usize) -> Result<Row> {
    let text = xml::checked(text.trim_start(), nesting)?;
    let fields = fields(xml::parse(&text)?.root_element());
    Ok(Row { fields, format: RowFormat::Xml(text.into()), place: None })
}

/// An element's own text. If the element [is prose](is_prose), the text of its descendants is included, unless it is
/// itself within prose: the outer element then has all that text.
fn text(element: Node<'_, '_>, is_within_prose: bool) -> String {
    let is_whole = !is_within_prose && is_prose(element);
    match is_whole {
        true => element.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect(),
        false => element.children().filter(Node::is_text).filter_map(|node| node.text()).collect(),
    }
}

/// Whether an element is running text with inline markup. Its text surrounds a child, as in `a <b>bold</b> word`, or
/// continues into one, as in `a <b>word</b>`.
fn is_prose(element: Node<'_, '_>) -> bool {
    let has_words = |node: &Node<'_, '_>| node.is_text() && node.text().is_some_and(|text| !text.trim().is_empty());
    let mut from_an_element = element.children().skip_while(|it| !has_words(it)).skip_while(|it| !it.is_element());
    from_an_element.any(|it| has_words(&it)) || element.children().filter(Node::is_text).any(continues_into_element)
}

/// Whether a text node has letters, and is separated from a neighbouring element as words on one line are. `5 <unit>`
/// and `Oslo<code>` are values, and not prose.
fn continues_into_element(node: Node<'_, '_>) -> bool {
    let text = node.text().unwrap_or_default();
    let is_space = |gap: &str| !gap.is_empty() && !gap.contains('\n');
    let is_element = |sibling: Option<Node<'_, '_>>| sibling.is_some_and(|it| it.is_element());
    let before = &text[..text.len() - text.trim_start().len()];
    let after = &text[text.trim_end().len()..];
    let follows =
        is_element(node.prev_sibling()) && (is_space(before) || text.starts_with([',', '.', ':', ';', '!', '?']));
    (follows || (is_element(node.next_sibling()) && is_space(after))) && text.contains(char::is_alphabetic)
}

/// The local name of the element's `xsi:type`. XML Schema's own datatypes are left out, as they say only how the text
/// is written.
fn xsi_type<'a>(element: Node<'a, '_>) -> Option<&'a str> {
    let name = element.attribute((XSI, "type"))?.trim();
    let (prefix, local) = name.split_once(':').map_or((None, name), |(prefix, local)| (Some(prefix), local));
    (element.lookup_namespace_uri(prefix) != Some(XSD)).then_some(local)
}

/// Chooses field names for an element's attributes, or for its children. If several namespaces use one local name, the
/// preferred namespace keeps it, or else the first. The others get their prefix before it. The map gives the namespace
/// that keeps each name.
struct FieldNames<'a>(HashMap<&'a str, Option<&'a str>>);

impl<'a> FieldNames<'a> {
    fn of(all: impl Iterator<Item = (Option<&'a str>, &'a str)>, preferred: Option<&str>) -> Self {
        let mut owners = HashMap::new();
        for (namespace, local) in all {
            let owner = owners.entry(local).or_insert(namespace);
            if namespace == preferred {
                *owner = namespace;
            }
        }
        Self(owners)
    }

    fn name(&self, namespace: Option<&str>, local: &str, at: Node<'_, '_>) -> String {
        match namespace.unwrap_or_default() {
            _ if self.0.get(local) == Some(&namespace) => local.to_owned(),
            uri => format!("{}:{local}", excerpt(at.lookup_prefix(uri).unwrap_or(uri), MAX_QUALIFIER_CHARS)),
        }
    }
}

fn add(record: &mut Record, name: String, value: Value) {
    match record.entry(name) {
        Entry::Vacant(entry) => drop(entry.insert(value)),
        Entry::Occupied(entry) => match entry.into_mut() {
            Value::Array(values) => values.push(value),
            first => *first = Value::Array(vec![first.take(), value]),
        },
    }
}

pub(super) fn fields(element: Node<'_, '_>) -> Record {
    fields_of(element, false)
}

fn fields_of(element: Node<'_, '_>, is_within_prose: bool) -> Record {
    let attributes = || element.attributes().filter(|attribute| attribute.namespace() != Some(XSI));
    let children = || element.children().filter(Node::is_element);
    let attribute_names = FieldNames::of(attributes().map(|it| (it.namespace(), it.name())), None);
    let tags = children().map(|child| (child.tag_name().namespace(), child.tag_name().name()));
    let child_names = FieldNames::of(tags, element.tag_name().namespace());

    let mut record = Record::from_iter(xsi_type(element).map(|name| (XSI_TYPE.to_owned(), name.into())));
    for attribute in attributes() {
        let name = attribute_names.name(attribute.namespace(), attribute.name(), element);
        let name = if child_names.0.contains_key(&*name) { format!("@{name}") } else { name };
        add(&mut record, name, attribute.value().into());
    }
    let holds_prose = is_within_prose || is_prose(element);
    for child in children() {
        let name = child_names.name(child.tag_name().namespace(), child.tag_name().name(), child);
        let inner = fields_of(child, holds_prose);
        let is_empty = !inner.contains_key(TEXT) && child.first_element_child().is_none();
        if is_empty && matches!(child.attribute((XSI, "nil")).map(str::trim), Some("true" | "1")) {
            // Null has no fields, so attributes such as GML's `nilReason` become sibling fields, named
            // `NAME@ATTRIBUTE`.
            add(&mut record, name.clone(), Value::Null);
            let name = excerpt(&name, MAX_QUALIFIER_CHARS);
            inner.into_iter().for_each(|(attribute, value)| add(&mut record, format!("{name}@{attribute}"), value));
        } else if inner.keys().any(|name| name != TEXT) {
            add(&mut record, name, inner.into());
        } else {
            add(&mut record, name, text(child, holds_prose).into());
        }
    }
    let text = text(element, is_within_prose);
    if !text.trim().is_empty() {
        record.insert(TEXT.to_owned(), text.into());
    }
    record
}
