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
//! | An XML literal, which is what any unknown `rdf:parseType` makes | Text of that datatype |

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
        writer.element(document.root_element(), &Iri::parse(base.to_owned()).map_err(Error::internal)?)?;
        Ok(writer.output)
    }

    /// Where the element starts in the original that the parser had come to at `offset`.
    pub fn original_offset(&self, offset: usize) -> usize {
        self.starts.iter().take_while(|(start, _)| *start < offset).last().map_or(0, |(_, original)| *original)
    }
}

/// Percent-encodes the characters that no IRI may have, but that editors leave in.
pub(super) fn escape_iri(text: &str) -> String {
    let text = text.trim();
    let mut escaped = String::with_capacity(text.len());
    let fragment = text.find('#');
    // Brackets may stand only round an IPv6 address.
    let has_address = text.contains("//[");
    for (offset, c) in text.char_indices() {
        let is_stray = match c {
            '%' => {
                !text.as_bytes().get(offset + 1..offset + 3).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit))
            }
            '#' => Some(offset) != fragment,
            '[' | ']' => !has_address,
            _ => c.is_ascii_control() || " \"<>\\^`{|}".contains(c),
        };
        match is_stray {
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

    fn check_size(&self) -> Result<()> {
        match self.output.text.len() > max_expanded_bytes(self.source.len()) {
            true => Err(Error::over_limit("the document's namespaces expand out of proportion to its size")),
            false => Ok(()),
        }
    }

    fn element(&mut self, node: Node<'_, '_>, base: &Iri<String>) -> Result<()> {
        let own_base = node.attribute((NS_XML_URI, "base")).and_then(|it| base.resolve(&escape_iri(it)).ok());
        let name = self.qualified_name(node);
        let mut tag = format!("<{name}{}", markup::new_declarations(node, node.parent_element()));
        for (index, attribute) in node.attributes().enumerate() {
            tag += &self.attribute(node, attribute, index, own_base.as_ref());
        }
        self.output.starts.push((self.output.text.len(), node.range().start));
        self.output.text += &(tag + ">");
        let holds_literal = node.attributes().any(is_literal_parse_type);
        for child in node.children().filter(|child| child.is_element() || child.is_text()) {
            self.check_size()?;
            let text = || markup::escaped(child.text().unwrap_or_default());
            match (child.is_element(), holds_literal) {
                (true, false) => self.element(child, own_base.as_ref().unwrap_or(base))?,
                (true, true) => self.output.text += &markup::escaped(&markup::standalone_xml(child)),
                (false, true) => self.output.text += &markup::escaped(&text()),
                (false, false) => self.output.text += &text(),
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
        if is_literal_parse_type(attribute) {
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
