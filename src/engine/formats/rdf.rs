//! Reading and writing RDF.

use hashbrown::HashMap;
use oxigraph::io::{JsonLdProfileSet, RdfFormat, RdfParser, RdfSerializer, RdfSyntaxError};
use oxigraph::model::{BlankNode, Term, Triple};
use oxrdfxml::RdfXmlParser;

use super::{RdfSyntax, json_ld, text, xml};
use crate::engine::graph::{HashedTerm, Statements, text_length};
use crate::engine::sparql::lexer::{Lexer, Token};
use crate::model::{Content, Error, Result, excerpt, line_and_column, too_deep};

/// Where a document comes from, and how large it may be.
pub struct RdfReadOptions<'a> {
    /// Relative IRIs are resolved against this.
    pub base: &'a str,
    /// Blank nodes are numbered in order behind this, which keeps them apart from those of other
    /// documents and gives them the same labels on every gateway.
    pub blank_prefix: &'a str,
    pub nesting: usize,
    pub max_triples: usize,
    /// The flag that sets `most_triples`.
    pub max_triples_flag: &'a str,
    /// JSON-LD then need not state a triple.
    pub may_be_a_context: bool,
}

/// Parses a document. The triples of its named graphs, if it has any, join the rest.
pub fn read_rdf(content: &Content, syntax: RdfSyntax, origin: &RdfReadOptions<'_>) -> Result<Statements> {
    let text = text::decode(content)?;
    let mut reader =
        Reader { origin, allowance: swelling_allowance(text.len()), blanks: HashMap::new(), read: Statements::small() };
    match syntax {
        RdfSyntax::Turtle => {
            check_brackets(&text, origin.nesting)?;
            reader.parse(&text, RdfFormat::Turtle, syntax)?;
        }
        RdfSyntax::NTriples => reader.parse(&text, RdfFormat::NTriples, syntax)?,
        RdfSyntax::RdfXml => {
            let text = xml::checked(&text, origin.nesting)?;
            match reader.parse_xml(&text) {
                Err(error) if error.detail.contains("XML namespaces are required") => {
                    (reader.read, reader.blanks) = (Statements::small(), HashMap::new());
                    reader.parse_xml(&with_qualified_attributes(&text)?)?;
                }
                outcome => outcome?,
            }
        }
        RdfSyntax::JsonLd => {
            json_ld::check(&text, origin.nesting)?;
            reader.parse(&text, RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() }, syntax)?;
            json_ld::check_nothing_is_dropped(&text, origin.base)?;
            if reader.read.is_empty() && !origin.may_be_a_context {
                return Err(Error::invalid(
                    "the JSON-LD states no triple: a key counts only if it is an IRI or the @context defines it",
                ));
            }
        }
    }
    Ok(reader.read)
}

pub fn write_turtle<'a>(triples: impl IntoIterator<Item = &'a Triple>) -> Result<Content> {
    let mut serializer = RdfSerializer::from_format(RdfFormat::Turtle).for_writer(Vec::new());
    triples.into_iter().try_for_each(|triple| serializer.serialize_triple(triple)).map_err(Error::internal)?;
    Ok(Content::new("text/turtle", serializer.finish().map_err(Error::internal)?))
}

/// Adds N-Triples to an event's own, whose blank nodes they name by their labels.
pub fn read_entailments(text: &str, event: &mut Statements, most: usize) -> Result<()> {
    RdfParser::from_format(RdfFormat::NTriples).for_slice(text).try_for_each(|quad| {
        let Triple { subject, predicate, object } =
            quad.map_err(|error| syntax_error(&error, RdfSyntax::NTriples))?.into();
        if event.len() >= most {
            return Err(Error::over_limit(format!(
                "it has more than {most} triples with its entailments (--max-event-triples)"
            )));
        }
        event.push([HashedTerm::new(subject), HashedTerm::new(predicate), HashedTerm::new(object)]);
        Ok(())
    })
}

/// How many bytes a document may become once its prefixes and entities are expanded.
pub(super) fn swelling_allowance(length: usize) -> usize {
    (32 << 20) + 32 * length
}

fn check_brackets(turtle: &str, nesting: usize) -> Result<()> {
    if turtle.bytes().filter(|byte| matches!(byte, b'[' | b'(')).count() <= nesting {
        return Ok(());
    }
    let mut depth = 0_usize;
    for (offset, token) in Lexer::new(turtle) {
        match token {
            Token::Open(_) if depth == nesting => return Err(too_deep(turtle, offset, nesting)),
            Token::Open(_) => depth += 1,
            Token::Close => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// The parser wants a namespace on each attribute, and RSS 1.0 does without. Five [stand for RDF's own](https://www.w3.org/TR/rdf-syntax-grammar/#eventterm-attribute-URI),
/// and any other is given that of its element.
fn with_qualified_attributes(text: &str) -> Result<String> {
    const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
    let document = xml::parse(text)?;
    let mut whole = String::new();
    let mut copied = 0;
    let is_literal = |node: roxmltree::Node<'_, '_>| {
        node.attributes().any(|it| it.name() == "parseType" && !["Resource", "Collection"].contains(&it.value()))
    };
    let mut open = vec![document.root_element()];
    while let Some(node) = open.pop() {
        open.extend(node.children().rev().filter(|child| child.is_element() && !is_literal(node)));
        for (index, attribute) in node.attributes().filter(|it| it.namespace().is_none()).enumerate() {
            let is_rdfs = ["about", "ID", "resource", "parseType", "type"].contains(&attribute.name());
            let own = node.tag_name().namespace().filter(|it| *it != RDF);
            let Some(namespace) = (if is_rdfs { Some(RDF) } else { own }) else { continue };
            let start = attribute.range().start;
            let namespace = quick_xml::escape::escape(namespace);
            whole += text.get(std::mem::replace(&mut copied, start)..start).unwrap_or_default();
            whole += &format!("xmlns:bare.{index}='{namespace}' bare.{index}:");
            if whole.len() > swelling_allowance(text.len()) {
                return Err(Error::over_limit("the document's namespaces expand out of proportion to its size"));
            }
        }
    }
    Ok(whole + &text[copied..])
}

struct Reader<'a> {
    origin: &'a RdfReadOptions<'a>,
    allowance: usize,
    blanks: HashMap<BlankNode, HashedTerm>,
    read: Statements,
}

impl Reader<'_> {
    fn parse(&mut self, text: &str, format: RdfFormat, syntax: RdfSyntax) -> Result<()> {
        let parser = RdfParser::from_format(format).with_base_iri(self.origin.base).map_err(Error::internal)?;
        parser.for_slice(text).try_for_each(|quad| self.add(quad.map_err(|e| syntax_error(&e, syntax))?.into()))
    }

    /// Uses the RDF/XML parser directly, as only it knows where an error is.
    fn parse_xml(&mut self, text: &str) -> Result<()> {
        let mut parser = RdfXmlParser::new().with_base_iri(self.origin.base).map_err(Error::internal)?.for_slice(text);
        while let Some(triple) = parser.next() {
            self.add(triple.map_err(|error| {
                let place = line_and_column(text, parser.buffer_position() as usize);
                Error::unreadable(format!("{place}: not valid RDF/XML: {}", excerpt(&error.to_string(), 300)))
            })?)?;
        }
        Ok(())
    }

    fn add(&mut self, triple: Triple) -> Result<()> {
        let RdfReadOptions { max_triples: most_triples, max_triples_flag: flag, blank_prefix, .. } = self.origin;
        if self.read.len() == *most_triples {
            return Err(Error::over_limit(format!("the document has more than {most_triples} triples ({flag})")));
        }
        let terms: [Term; 3] = [triple.subject.into(), triple.predicate.into(), triple.object];
        self.allowance =
            self.allowance.checked_sub(terms.iter().map(text_length).sum::<usize>().saturating_sub(512)).ok_or_else(
                || Error::over_limit("the document's prefixes expand out of proportion to its size; shorten its IRIs"),
            )?;
        let terms = terms.map(|term| match term {
            Term::BlankNode(node) => {
                let number = self.blanks.len();
                let renamed = || HashedTerm::new(BlankNode::new_unchecked(format!("{blank_prefix}n{number}")));
                self.blanks.entry(node).or_insert_with(renamed).clone()
            }
            other => HashedTerm::new(other),
        });
        self.read.push(terms);
        Ok(())
    }
}

fn syntax_error(error: &RdfSyntaxError, syntax: RdfSyntax) -> Error {
    let message = error.to_string();
    let name = syntax.name();
    Error::unreadable(match error.location() {
        Some(place) => {
            // The parser's own wording of the place ends at the first colon.
            let what = excerpt(message.split_once(": ").map_or(&*message, |(_, what)| what), 300);
            format!("line {}, column {}: not valid {name}: {what}", place.start.line + 1, place.start.column + 1)
        }
        None => format!("not valid {name}: {}", excerpt(&message, 300)),
    })
}
