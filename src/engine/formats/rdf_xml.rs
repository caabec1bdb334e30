//! Rewrites RDF/XML as people save it into the narrower form that the RDF parser reads.
//!
//! | In the document | For the parser |
//! |---|---|
//! | Comments, CDATA sections and entities, also in the middle of a text | Plain text |
//! | An attribute without a namespace, as RSS 1.0 has | RDF's namespace for [five names](https://www.w3.org/TR/rdf-syntax-grammar/#eventterm-attribute-URI), and else its element's |
//! | `xml:lang=""`, or a tag such as `en_US` | [`NO_LANGUAGE`], or `en-US` |
//! | A relative `xml:base` | An absolute one |
//! | Spaces and the like in an IRI | Percent-encoded, or dropped at its ends |
//! | Any text as an `rdf:nodeID` | A name |
//! | An empty XML literal | An empty text of that datatype |

use indexmap::IndexSet;
use oxiri::Iri;
use percent_encoding::percent_encode_byte;
use roxmltree::{Attribute, Document, NS_XML_URI, Node};

use super::expansion::max_expanded_bytes;
use super::markup;
use super::soap::RDF;
use crate::model::{Error, Result};

/// Stands for "no language", which the parser has no way to say inside an element that has one.
pub(super) const NO_LANGUAGE: &str = "x-infod-none";
const RDF_ATTRIBUTES: [&str; 5] = ["about", "ID", "resource", "parseType", "type"];

/// A rewritten document.
#[derive(Default)]
pub(super) struct Normalized {
    pub text: String,
    /// For each element, its offsets in `text` and in the original.
    starts: Vec<(usize, usize)>,
}

impl Normalized {
    pub fn new(document: &Document<'_>, base: &str) -> Result<Self> {
        let mut writer = Writer { source: document.input_text(), output: Self::default(), node_ids: IndexSet::new() };
        writer.element(document.root_element(), &Iri::parse(base.to_owned()).map_err(Error::internal)?, false)?;
        Ok(writer.output)
    }

    /// Where the element starts in the original that the parser had come to at `offset`.
    pub fn original_offset(&self, offset: usize) -> usize {
        self.starts.iter().take_while(|(start, _)| *start < offset).last().map_or(0, |(_, original)| *original)
    }
}

/// Percent-encodes the characters that no IRI may have, but that editors leave in.
pub(super) fn escape_iri(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.trim().chars() {
        match c.is_ascii_control() || " \"<>\\^`{|}".contains(c) {
            true => escaped.push_str(percent_encode_byte(c as u8)),
            false => escaped.push(c),
        }
    }
    escaped
}

struct Writer<'a> {
    source: &'a str,
    output: Normalized,
    node_ids: IndexSet<String>,
}

impl<'a> Writer<'a> {
    /// An element's name with its prefix.
    fn qualified_name(&self, node: Node<'_, '_>) -> &'a str {
        let tag = &self.source[node.range().start + 1..];
        &tag[..tag.find([' ', '\t', '\n', '\r', '/', '>']).unwrap_or(tag.len())]
    }

    /// Writes an element. `in_literal` says that it is part of an XML literal, where nothing has a meaning in RDF.
    fn element(&mut self, node: Node<'_, '_>, base: &Iri<String>, in_literal: bool) -> Result<()> {
        if self.output.text.len() > max_expanded_bytes(self.source.len()) {
            return Err(Error::over_limit("the document's namespaces expand out of proportion to its size"));
        }
        let own_base = node.attribute((NS_XML_URI, "base")).and_then(|it| base.resolve(&escape_iri(it)).ok());
        let name = self.qualified_name(node);
        let mut tag = format!("<{name}{}", markup::new_declarations(node, node.parent_element()));
        for (index, attribute) in node.attributes().enumerate() {
            tag += &match in_literal {
                true => markup::attribute(&self.source[attribute.range_qname()], attribute.value()),
                false => self.attribute(node, attribute, index, own_base.as_ref()),
            };
        }
        self.output.starts.push((self.output.text.len(), node.range().start));
        self.output.text += &(tag + ">");
        let holds_literal = in_literal || node.attributes().any(is_literal_parse_type);
        for child in node.children() {
            if child.is_element() {
                self.element(child, own_base.as_ref().unwrap_or(base), holds_literal)?;
            } else if child.is_text() {
                self.output.text += &markup::escaped(child.text().unwrap_or_default());
            }
        }
        self.output.text += &format!("</{name}>");
        Ok(())
    }

    fn attribute(
        &mut self,
        node: Node<'_, '_>,
        attribute: Attribute<'_, '_>,
        index: usize,
        own_base: Option<&Iri<String>>,
    ) -> String {
        let implied = match RDF_ATTRIBUTES.contains(&attribute.name()) {
            true => Some(RDF),
            false => node.tag_name().namespace().filter(|namespace| *namespace != RDF),
        };
        let under_new_prefix = |namespace: &str, name: &str, value: &str| {
            markup::attribute(&format!("xmlns:bare.{index}"), namespace)
                + &markup::attribute(&format!("bare.{index}:{name}"), value)
        };
        if is_literal_parse_type(attribute) && !node.children().any(|child| child.is_element() || child.is_text()) {
            return under_new_prefix(RDF, "datatype", &format!("{RDF}XMLLiteral"));
        }
        let stated = attribute.value();
        let value = match (attribute.namespace().or(implied), attribute.name()) {
            (Some(NS_XML_URI), "lang") if stated.trim().is_empty() => NO_LANGUAGE.to_owned(),
            (Some(NS_XML_URI), "lang") => stated.trim().replace('_', "-"),
            (Some(NS_XML_URI), "base") => own_base.map_or(stated, Iri::as_str).to_owned(),
            (Some(RDF), "about" | "resource" | "datatype" | "type") => escape_iri(stated),
            (Some(RDF), "nodeID") => format!("n{}", self.node_ids.insert_full(stated.to_owned()).0),
            _ => stated.to_owned(),
        };
        match implied.filter(|_| attribute.namespace().is_none()) {
            Some(namespace) => under_new_prefix(namespace, attribute.name(), &value),
            None => markup::attribute(&self.source[attribute.range_qname()], &value),
        }
    }
}

fn is_literal_parse_type(attribute: Attribute<'_, '_>) -> bool {
    attribute.name() == "parseType"
        && attribute.namespace().is_none_or(|namespace| namespace == RDF)
        && !["Resource", "Collection"].contains(&attribute.value())
}
