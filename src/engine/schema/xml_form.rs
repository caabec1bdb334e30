//! Writes any event's content as one XML element. That is what a SOAP consumer gets, and what an XPath filter reads.
//!
//! XML stays as it is, RDF becomes RDF/XML, SPARQL results take their XML format, and a record becomes elements.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oxigraph::model::Term;
use oxigraph::model::vocab::xsd;
use oxigraph::sparql::results::{
    QueryResultsFormat, QueryResultsParser, QueryResultsSerializer, SliceQueryResultsParserOutput,
};
use serde_json::Value;

use super::{Validator, Vocabulary};
use crate::engine::formats::markup::{attribute, element, element_with, encode_name, escaped, standalone_xml};
use crate::engine::formats::records::{Record, TEXT};
use crate::engine::formats::soap::{INFOD, RDF, XSI};
use crate::engine::formats::{Format, RdfReadOptions, RdfSyntax, read_rdf, text, xml};
use crate::engine::graph::HashedTerm;
use crate::model::{Content, Event, Id, Limits};

/// The names in the RDF namespace that RDF/XML reserves for its own syntax, so that no property can have them.
const RDF_SYNTAX_NAMES: [&str; 12] = [
    "RDF",
    "ID",
    "about",
    "parseType",
    "resource",
    "nodeID",
    "datatype",
    "Description",
    "li",
    "aboutEach",
    "aboutEachPrefix",
    "bagID",
];

/// The XML form of an event's content. Content that has none, such as RDF whose predicates RDF/XML cannot spell, is
/// wrapped in `infod:Opaque` as base64.
pub fn xml_form(content: &Content, event: &Id, vocabulary: Option<&Vocabulary>) -> String {
    let form = match Format::of(&content.media_type) {
        Ok(Format::Xml | Format::Rdf(RdfSyntax::RdfXml)) => {
            text::decode(content).ok().and_then(|text| root_element(&text))
        }
        Ok(Format::Rdf(syntax)) => rdf_as_xml(content, syntax, event),
        Ok(Format::Json) if content.media_type == "application/sparql-results+json" => solutions_as_xml(content),
        Ok(Format::Json) => {
            serde_json::from_slice(&content.bytes).ok().map(|record| record_as_xml(&record, vocabulary))
        }
        _ => None,
    };
    form.unwrap_or_else(|| {
        let attributes = attribute("xmlns:infod", INFOD) + &attribute("mediaType", &content.media_type);
        element_with("infod:Opaque", &attributes, &STANDARD.encode(&content.bytes))
    })
}

/// Writes a record as its XSD lays it out, if that has a place for all of it. Otherwise each field is an element of its
/// name.
pub fn record_as_xml(record: &Record, vocabulary: Option<&Vocabulary>) -> String {
    let by_schema = vocabulary.and_then(|vocabulary| match &vocabulary.validator {
        Validator::Xsd(schema) => schema.record_as_xml(record, &vocabulary.outline),
        Validator::JsonSchema(_) => None,
    });
    by_schema.unwrap_or_else(|| {
        let id_attribute =
            vocabulary.map(|vocabulary| attribute("vocabulary", vocabulary.id.as_str())).unwrap_or_default();
        element_with("infod:Record", &(attribute("xmlns:infod", INFOD) + &id_attribute), &fields_as_xml(record))
    })
}

fn fields_as_xml(record: &Record) -> String {
    let field = |(name, value): (&String, &Value)| match value {
        Value::String(_) | Value::Number(_) | Value::Bool(_) if name == TEXT => inner_xml(value),
        Value::Array(items) => items.iter().map(|item| value_as_element(&encode_name(name), item)).collect(),
        _ => value_as_element(&encode_name(name), value),
    };
    record.iter().map(field).collect()
}

fn value_as_element(name: &str, value: &Value) -> String {
    if value.is_null() {
        format!("<{name} xmlns:xsi=\"{XSI}\" xsi:nil=\"true\"/>")
    } else {
        element(name, &inner_xml(value))
    }
}

fn inner_xml(value: &Value) -> String {
    match value {
        Value::Object(record) => fields_as_xml(record),
        Value::Array(items) => items.iter().map(|item| value_as_element("item", item)).collect(),
        Value::String(text) => escaped(text),
        other => other.to_string(),
    }
}

fn root_element(text: &str) -> Option<String> {
    let text = xml::checked(text.trim_start(), Limits::MAX_NESTING).ok()?;
    Some(standalone_xml(xml::parse(&text).ok()?.root_element()))
}

fn rdf_as_xml(content: &Content, syntax: RdfSyntax, event: &Id) -> Option<String> {
    let base = Event::iri(event);
    let options = RdfReadOptions {
        base: &base,
        blank_prefix: "e",
        nesting: Limits::MAX_NESTING,
        max_triples: usize::MAX,
        max_triples_flag: "",
        may_be_a_context: false,
    };
    let descriptions =
        read_rdf(content, syntax, &options).ok()?.iter().map(triple_as_xml).collect::<Option<String>>()?;
    Some(element_with("rdf:RDF", &attribute("xmlns:rdf", RDF), &descriptions))
}

/// Writes one triple in RDF/XML. Oxigraph's writer is not used, as it makes a class an element's name, which not every
/// class can be.
fn triple_as_xml([subject, predicate, object]: [&HashedTerm; 3]) -> Option<String> {
    let node = |term: &Term, name: &str| match term {
        Term::NamedNode(iri) => attribute(name, iri.as_str()),
        Term::BlankNode(node) => attribute("rdf:nodeID", &encode_name(node.as_str())),
        Term::Literal(literal) if let Some(language) = literal.language() => attribute("xml:lang", language),
        Term::Literal(literal) if literal.datatype() == xsd::STRING => String::new(),
        Term::Literal(literal) => attribute("rdf:datatype", literal.datatype().as_str()),
    };
    let Term::NamedNode(predicate) = predicate.term() else { return None };
    let iri = predicate.as_str();
    let tail = &iri[iri.trim_end_matches(|c: char| c.is_alphanumeric() || "_-.".contains(c)).len()..];
    let name = tail.trim_start_matches(|c: char| !(c.is_alphabetic() || c == '_'));
    let namespace = &iri[..iri.len() - name.len()];
    if encode_name(name) != name
        || (namespace == RDF && RDF_SYNTAX_NAMES.contains(&name))
        || namespace == roxmltree::NS_XMLNS_URI
    {
        return None;
    }
    let text = if let Term::Literal(literal) = object.term() { escaped(literal.value()) } else { String::new() };
    let property = element_with(name, &(attribute("xmlns", namespace) + &node(object.term(), "rdf:resource")), &text);
    Some(element_with("rdf:Description", &node(subject.term(), "rdf:about"), &property))
}

fn solutions_as_xml(content: &Content) -> Option<String> {
    let parsed = QueryResultsParser::from_format(QueryResultsFormat::Json).for_slice(&content.bytes[..]).ok()?;
    let serializer = QueryResultsSerializer::from_format(QueryResultsFormat::Xml);
    let written = match parsed {
        SliceQueryResultsParserOutput::Boolean(answer) => serializer.serialize_boolean_to_writer(Vec::new(), answer),
        SliceQueryResultsParserOutput::Solutions(solutions) => {
            let variables = solutions.variables().to_vec();
            let mut serializer = serializer.serialize_solutions_to_writer(Vec::new(), variables).ok()?;
            for solution in solutions {
                serializer.serialize(&solution.ok()?).ok()?;
            }
            serializer.finish()
        }
    };
    // Oxigraph's writer does not escape the characters that XML cannot hold, so the text between the markup is escaped
    // here.
    let text = String::from_utf8(written.ok()?).ok()?;
    root_element(
        &text
            .split_inclusive(['<', '>', '&'])
            .map(|part| match part.strip_suffix(['<', '>', '&']) {
                Some(text) => escaped(text) + &part[text.len()..],
                None => escaped(part),
            })
            .collect::<String>(),
    )
}
