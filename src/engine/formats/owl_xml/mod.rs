//! Reads [OWL/XML](https://www.w3.org/TR/owl2-xml-serialization/) as triples, by the
//! [mapping to RDF graphs](https://www.w3.org/TR/owl2-mapping-to-rdf/).
//!
//! `axioms` maps the children of the root, `expressions` the classes, properties and data ranges inside them, and `rules`
//! the SWRL rules that Protégé adds to the format. An element that is not understood is an error.

mod axioms;
mod expressions;
mod rules;

use hashbrown::HashMap;
use oxigraph::model::{BlankNode, Literal, NamedNode, NamedOrBlankNode, Term, Triple};
use roxmltree::{NS_XML_URI, Node};

use super::rdf_xml::escape_iri;
use super::soap::RDF;
use crate::model::{Error, Result, excerpt, line_and_column};

const OWL: &str = "http://www.w3.org/2002/07/owl#";
const RDFS: &str = "http://www.w3.org/2000/01/rdf-schema#";
const XSD: &str = "http://www.w3.org/2001/XMLSchema#";

type Element<'a> = Node<'a, 'a>;

fn named(namespace: &str, name: &str) -> NamedNode {
    NamedNode::new_unchecked([namespace, name].concat())
}

fn owl(name: &str) -> NamedNode {
    named(OWL, name)
}

fn rdf(name: &str) -> NamedNode {
    named(RDF, name)
}

fn rdfs(name: &str) -> NamedNode {
    named(RDFS, name)
}

/// Whether a document with this root is OWL/XML. RDF/XML may have the same root, but with properties in it.
pub(super) fn is_owl_xml(root: Node<'_, '_>) -> bool {
    let is_capitalised = |child: Node<'_, '_>| child.tag_name().name().starts_with(char::is_uppercase);
    root.has_tag_name((OWL, "Ontology"))
        && root.attributes().all(|attribute| attribute.namespace() != Some(RDF))
        && root.first_element_child().is_none_or(is_capitalised)
}

/// Gives each triple of an ontology to `emit`. `base` is for a document that states neither `xml:base` nor its IRI.
pub(super) fn read<'a>(root: Element<'a>, base: &'a str, emit: &'a mut dyn FnMut(Triple) -> Result<()>) -> Result<()> {
    let mut prefixes = HashMap::from([("owl", OWL), ("rdf", RDF), ("rdfs", RDFS), ("xsd", XSD)]);
    for prefix in root.children().filter(|child| child.has_tag_name("Prefix")) {
        prefixes.insert(prefix.attribute("name").unwrap_or_default().trim_end_matches(':'), required(prefix, "IRI")?);
    }
    let base = root.attribute((NS_XML_URI, "base")).or(root.attribute("ontologyIRI")).unwrap_or(base);
    Mapper { base, prefixes, individuals: HashMap::new(), emit }.ontology(root)
}

fn error_at(element: Element<'_>, problem: impl std::fmt::Display) -> Error {
    let place = line_and_column(element.document().input_text(), element.range().start);
    Error::unreadable(format!("{place}: not valid OWL/XML: `{}` {problem}", excerpt(name_of(element), 60)))
}

fn name_of<'a>(element: Element<'a>) -> &'a str {
    element.tag_name().name()
}

fn required<'a>(element: Element<'a>, attribute: &str) -> Result<&'a str> {
    element.attribute(attribute).ok_or_else(|| error_at(element, format_args!("lacks its `{attribute}`")))
}

/// An element's text, which comments may have cut into pieces.
fn text_of(element: Element<'_>) -> String {
    element.children().filter(Node::is_text).filter_map(|text| text.text()).collect()
}

/// The child elements, without annotations.
fn operands(element: Element<'_>) -> Vec<Element<'_>> {
    element.children().filter(|child| child.is_element() && name_of(*child) != "Annotation").collect()
}

fn exactly<const N: usize>(element: Element<'_>) -> Result<[Element<'_>; N]> {
    let operands = operands(element);
    let count = operands.len();
    operands.try_into().map_err(|_| error_at(element, format_args!("has {count} elements in it, and needs {N}")))
}

struct Mapper<'a> {
    base: &'a str,
    prefixes: HashMap<&'a str, &'a str>,
    /// The anonymous individuals, by their `nodeID`.
    individuals: HashMap<&'a str, BlankNode>,
    emit: &'a mut dyn FnMut(Triple) -> Result<()>,
}

impl<'a> Mapper<'a> {
    fn ontology(&mut self, root: Element<'a>) -> Result<()> {
        let ontology: Term = match root.attribute("ontologyIRI") {
            Some(iri) => self.iri(root, iri)?.into(),
            None => BlankNode::default().into(),
        };
        self.add(&ontology, rdf("type"), owl("Ontology"))?;
        if let Some(version) = root.attribute("versionIRI") {
            self.add(&ontology, owl("versionIRI"), self.iri(root, version)?)?;
        }
        self.annotate(root, &ontology)?;
        operands(root).into_iter().try_for_each(|child| match name_of(child) {
            "Prefix" => Ok(()),
            "Import" => self.add(&ontology, owl("imports"), self.iri(child, &text_of(child))?),
            "DLSafeRule" => self.rule(child),
            _ => self.axiom(child),
        })
    }

    fn add(&mut self, subject: &Term, predicate: NamedNode, object: impl Into<Term>) -> Result<()> {
        let subject = NamedOrBlankNode::try_from(subject.clone());
        let subject = subject.map_err(|_| Error::unreadable("not valid OWL/XML: a `Literal` stands for an entity"))?;
        (self.emit)(Triple::new(subject, predicate, object))
    }

    /// A new blank node of this class.
    fn node(&mut self, class: NamedNode) -> Result<Term> {
        let node = BlankNode::default().into();
        self.add(&node, rdf("type"), class).map(|()| node)
    }

    fn list(&mut self, members: Vec<Term>) -> Result<Term> {
        members.into_iter().rev().try_fold(rdf("nil").into(), |rest: Term, first| {
            let cell = BlankNode::default().into();
            self.add(&cell, rdf("first"), first)?;
            self.add(&cell, rdf("rest"), rest).map(|()| cell)
        })
    }

    /// Protégé writes an IRI that starts with the base as the rest of it, so a relative one is appended, not resolved.
    fn iri(&self, element: Element<'_>, text: &str) -> Result<NamedNode> {
        let text = escape_iri(text);
        let base = if text.starts_with('#') { self.base.trim_end_matches('#') } else { self.base };
        NamedNode::new(text.as_str())
            .or_else(|_| NamedNode::new(escape_iri(base) + &text))
            .map_err(|_| error_at(element, format_args!("has `{}`, which is no IRI", excerpt(&text, 200))))
    }

    fn abbreviated_iri(&self, element: Element<'_>, text: &str) -> Result<NamedNode> {
        let (prefix, name) = text.trim().split_once(':').unwrap_or(("", text.trim()));
        let namespace = self.prefixes.get(prefix).ok_or_else(|| {
            error_at(element, format_args!("has the prefix `{}:`, which no `Prefix` declares", excerpt(prefix, 60)))
        })?;
        self.iri(element, &[namespace, name].concat())
    }

    /// The IRI in the attributes of an element such as `Class`.
    fn entity(&self, element: Element<'_>) -> Result<NamedNode> {
        match element.attribute("abbreviatedIRI") {
            Some(abbreviated) => self.abbreviated_iri(element, abbreviated),
            None => self.iri(element, required(element, "IRI")?),
        }
    }

    fn literal(&self, element: Element<'_>) -> Result<Literal> {
        let text = text_of(element);
        let language = element.attribute((NS_XML_URI, "lang")).filter(|tag| !tag.is_empty());
        let datatype = element.attribute("datatypeIRI").map(|iri| self.iri(element, iri)).transpose()?;
        match (language, datatype.filter(|datatype| *datatype != rdf("PlainLiteral"))) {
            (Some(tag), _) => Literal::new_language_tagged_literal(text, tag.replace('_', "-"))
                .map_err(|_| error_at(element, format_args!("has `{}`, which is no language tag", excerpt(tag, 60)))),
            (None, Some(datatype)) => Ok(Literal::new_typed_literal(text, datatype)),
            (None, None) => Ok(text.into()),
        }
    }
}
