//! Parsing XML safely: [`checked`] bounds a document's depth, attributes and entities, and then [`parse`] builds its
//! tree.
//!
//! Ontology editors write entities for their namespaces, so internal entities must work, and what they expand to is
//! bounded. External entities are refused.

use std::borrow::Cow;
use std::sync::LazyLock;

use hashbrown::HashMap;
use quick_xml::Reader;
use quick_xml::errors::IllFormedError;
use quick_xml::events::Event;
use quick_xml::events::attributes::Attribute;
use regex::{Captures, Regex};

use super::expansion::max_expanded_bytes;
use crate::model::{Error, Result, excerpt, line_and_column, may_be_a_namespace, too_deep};

static ENTITY_DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"<!ENTITY\s*%?\s*(\S+)\s+(?:"([^"]*)"|'([^']*)'|(SYSTEM|PUBLIC))"#).expect("a valid pattern")
});

/// The most attributes on one element. Parsers compare each of an element's attributes with all the others, which takes
/// quadratic time.
const MAX_ATTRIBUTES: usize = 1024;
/// The most namespaces in scope at one element. Parsers search all of them for each name.
const MAX_NAMESPACES: usize = 512;

/// Checks that a document is safe to parse. Returns it with its line ends normalized as XML prescribes, and with its
/// entities' values in the double quotes that the RDF/XML parser insists on.
pub fn checked(text: &str, nesting: usize) -> Result<Cow<'_, str>> {
    check_structure(text, nesting)?;
    if !text.contains("<!ENTITY") && !text.contains('\r') {
        return Ok(text.into());
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = ENTITY_DECLARATION.replace_all(&text, |found: &Captures<'_>| match found.get(3) {
        Some(value) if !value.as_str().contains('"') => format!("<!ENTITY {} \"{}\"", &found[1], value.as_str()),
        _ => found[0].to_owned(),
    });
    check_entities(&text)?;
    Ok(text.into_owned().into())
}

/// Parses a document that has passed [`checked`].
pub fn parse(text: &str) -> Result<roxmltree::Document<'_>> {
    parse_with(text, true)
}

/// Like [`parse`], but refuses a DOCTYPE, as SOAP requires.
pub fn parse_without_doctype(text: &str) -> Result<roxmltree::Document<'_>> {
    parse_with(text, false)
}

fn parse_with(text: &str, allow_dtd: bool) -> Result<roxmltree::Document<'_>> {
    let options = roxmltree::ParsingOptions { allow_dtd, ..Default::default() };
    roxmltree::Document::parse_with_options(text, options).map_err(|error| {
        if error == roxmltree::Error::DtdDetected {
            return Error::unreadable("a DOCTYPE is not allowed here; take it out");
        }
        let roxmltree::TextPos { row, col } = error.pos();
        let what = excerpt(&error.to_string().replace(&format!(" at {row}:{col}"), ""), 300);
        Error::unreadable(format!("line {row}, column {col}: the XML is not well formed: {what}"))
    })
}

/// Applies the rules of XML namespaces that the parser does not enforce. An event that broke them would spoil every
/// message that it is later embedded in.
fn is_valid_attribute(attribute: &Attribute<'_>) -> bool {
    let name = attribute.key.into_inner();
    let value = &*attribute.value;
    match name.strip_prefix("xmlns") {
        Some("") => may_be_a_namespace(value),
        Some(rest) if rest.starts_with(':') => rest != ":xmlns" && !value.is_empty() && may_be_a_namespace(value),
        _ => !name.starts_with(':'),
    }
}

/// The reader's own message names only the kind of an error.
fn cause(error: &quick_xml::Error) -> String {
    match error {
        quick_xml::Error::IllFormed(IllFormedError::UnclosedReference) => "write this `&` as `&amp;`".to_owned(),
        _ => excerpt(&std::error::Error::source(error).unwrap_or(error).to_string(), 300),
    }
}

fn check_structure(text: &str, nesting: usize) -> Result<()> {
    let mut reader = Reader::from_str(text);
    // For each open element, the number of namespaces that it and its ancestors declare.
    let mut open = Vec::<usize>::new();
    let mut has_root = false;
    let malformed = |offset: u64, what: &dyn std::fmt::Display| {
        Error::unreadable(format!("{}: the XML is not well formed: {what}", line_and_column(text, offset as usize)))
    };
    loop {
        match &reader.read_event().map_err(|error| malformed(reader.error_position(), &cause(&error)))? {
            Event::Start(_) | Event::Empty(_) if open.len() == nesting => {
                return Err(too_deep(text, reader.buffer_position() as usize, nesting));
            }
            event @ (Event::Start(tag) | Event::Empty(tag)) => {
                let mut is_valid = !tag.name().into_inner().starts_with(':');
                let mut attributes = 0;
                let mut namespaces = open.last().copied().unwrap_or_default();
                for attribute in tag.attributes().with_checks(false).take(MAX_ATTRIBUTES + 1) {
                    attributes += 1;
                    let Ok(attribute) = attribute else { continue };
                    namespaces += usize::from(attribute.key.as_namespace_binding().is_some());
                    is_valid &= is_valid_attribute(&attribute);
                }
                if attributes > MAX_ATTRIBUTES || namespaces > MAX_NAMESPACES {
                    let place = line_and_column(text, reader.buffer_position() as usize);
                    return Err(Error::over_limit(format!(
                        "{place}: an element has more than {MAX_ATTRIBUTES} attributes, or {MAX_NAMESPACES} namespaces in scope"
                    )));
                }
                if !is_valid {
                    return Err(malformed(
                        reader.buffer_position(),
                        &"a name starts with `:`, or a namespace is empty, reserved or no URI",
                    ));
                }
                open.extend(matches!(event, Event::Start(_)).then_some(namespaces));
                has_root = true;
            }
            Event::PI(instruction)
                if instruction.target().contains(|c: char| c.is_ascii_punctuation() && !"_-.".contains(c)) =>
            {
                return Err(malformed(reader.buffer_position(), &"a processing instruction's target is no name"));
            }
            Event::End(_) => _ = open.pop(),
            Event::Eof if !open.is_empty() => {
                return Err(malformed(reader.buffer_position(), &"it ends inside an element"));
            }
            Event::Eof if !has_root => return Err(malformed(0, &"it has no root element")),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// Refuses entities that are external, hold markup, or expand too far. Declarations and references count even inside
/// comments, because the parser is less careful about those than XML is.
fn check_entities(text: &str) -> Result<()> {
    let allowance = max_expanded_bytes(text.len());
    let mut sizes = HashMap::<&str, usize>::new();
    let expanded = |text: &str, sizes: &HashMap<&str, usize>| {
        let names = text.split('&').skip(1).filter_map(|rest| Some(rest.split_once(';')?.0));
        names.filter_map(|name| sizes.get(name)).fold(text.len(), |sum, size| sum.saturating_add(*size))
    };
    for (start, _) in text.match_indices("<!ENTITY") {
        let end = text[start + 1..].find("<!ENTITY").map_or(text.len(), |next| start + 1 + next);
        let Some(found) = ENTITY_DECLARATION.captures(&text[start..end]) else { continue };
        let name = found.get(1).map_or("", |name| name.as_str());
        let Some(value) = found.get(2).or(found.get(3)) else {
            return Err(Error::invalid(format!(
                "{}: the entity `{}` is external, and nothing that a document names is fetched",
                line_and_column(text, start),
                excerpt(name, 40)
            )));
        };
        if value.as_str().contains('<') {
            let place = line_and_column(text, start);
            let name = excerpt(name, 40);
            return Err(Error::invalid(format!(
                "{place}: the entity `{name}` holds markup; write that out in its place"
            )));
        }
        let size = expanded(value.as_str(), &sizes);
        sizes.entry(name).and_modify(|earlier| *earlier = size.max(*earlier)).or_insert(size);
    }
    if expanded(text, &sizes) > allowance {
        return Err(Error::over_limit(format!("the document's entities expand to more than {allowance} bytes")));
    }
    Ok(())
}
