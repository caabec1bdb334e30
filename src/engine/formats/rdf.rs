//! Reading RDF within limits on its size, depth and expansion, and writing Turtle.

use hashbrown::HashMap;
use oxigraph::io::{JsonLdProfileSet, RdfFormat, RdfParser, RdfSerializer, RdfSyntaxError};
use oxigraph::model::{BlankNode, Term, Triple};
use oxrdfxml::RdfXmlParser;

use super::expansion::max_expanded_bytes;
use super::rdf_xml::{NO_LANGUAGE, Normalized};
use super::{RdfSyntax, json_ld, owl_xml, text, xml};
use crate::engine::graph::{HashedTerm, Statements, text_length};
use crate::engine::sparql::lexer::{Lexer, Token};
use crate::model::{Content, Error, Result, excerpt, line_and_column, too_deep};

/// How a document is to be read, and how large it may be.
pub struct RdfReadOptions<'a> {
    /// Relative IRIs are resolved against this.
    pub base: &'a str,
    /// Blank nodes are relabelled with this prefix and a number, in order. That keeps them apart from those of other
    /// documents, and gives them the same labels on every gateway.
    pub blank_prefix: &'a str,
    pub nesting: usize,
    pub max_triples: usize,
    /// The command-line flag that sets the limit on triples, for the error message.
    pub max_triples_flag: &'a str,
    /// Whether a JSON-LD document may state no triple, as one that is only a context does.
    pub may_be_a_context: bool,
}

/// Parses a document. The triples of its named graphs, if it has any, join the rest.
pub fn read_rdf(content: &Content, syntax: RdfSyntax, options: &RdfReadOptions<'_>) -> Result<Statements> {
    let text = text::decode(content)?;
    let mut collector = TripleCollector {
        options,
        allowance: max_expanded_bytes(text.len()),
        blank_nodes: HashMap::new(),
        statements: Statements::small(),
    };
    match syntax {
        RdfSyntax::Turtle => {
            check_brackets(&text, options.nesting)?;
            collector.parse(&text, RdfFormat::Turtle, syntax)?;
        }
        RdfSyntax::NTriples => collector.parse(&text, RdfFormat::NTriples, syntax)?,
        RdfSyntax::RdfXml => {
            refuse_other_owl_syntaxes(&text)?;
            collector.parse_xml(&xml::checked(&text, options.nesting)?)?;
        }
        RdfSyntax::JsonLd => {
            json_ld::check(&text, options.nesting)?;
            collector.parse(&text, RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() }, syntax)?;
            json_ld::check_nothing_is_dropped(&text, options.base)?;
            if collector.statements.is_empty() && !options.may_be_a_context {
                return Err(Error::invalid(
                    "the JSON-LD states no triple: a key counts only if it is an IRI or the @context defines it",
                ));
            }
        }
    }
    Ok(collector.statements)
}

pub fn write_turtle<'a>(triples: impl IntoIterator<Item = &'a Triple>) -> Result<Content> {
    let mut serializer = RdfSerializer::from_format(RdfFormat::Turtle).for_writer(Vec::new());
    triples.into_iter().try_for_each(|triple| serializer.serialize_triple(triple)).map_err(Error::internal)?;
    Ok(Content::new("text/turtle", serializer.finish().map_err(Error::internal)?))
}

/// Adds entailed triples, in N-Triples, to an event's own. Blank nodes keep their labels, so that they still refer to
/// the event's own blank nodes.
pub fn read_entailments(text: &str, event: &mut Statements, max_triples: usize) -> Result<()> {
    RdfParser::from_format(RdfFormat::NTriples).for_slice(text).try_for_each(|quad| {
        let Triple { subject, predicate, object } =
            quad.map_err(|error| syntax_error(&error, RdfSyntax::NTriples))?.into();
        if event.len() >= max_triples {
            return Err(Error::over_limit(format!(
                "it has more than {max_triples} triples with its entailments (--max-event-triples)"
            )));
        }
        event.push([HashedTerm::new(subject), HashedTerm::new(predicate), HashedTerm::new(object)]);
        Ok(())
    })
}

/// Refuses Turtle that is nested too deep. A document with few brackets is passed without being tokenized.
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

/// Editors call a file `.owl` in any syntax, and it is then sent as XML.
fn refuse_other_owl_syntaxes(text: &str) -> Result<()> {
    let start = text.lines().map(str::trim_start).find(|line| !line.is_empty() && !line.starts_with('#'));
    let starts_with = |words: &[&str]| words.iter().any(|word| start.is_some_and(|start| start.starts_with(word)));
    let advice = "save it as OWL/XML, RDF/XML or Turtle";
    let problem = if starts_with(&["@prefix", "@base", "PREFIX "]) {
        "Turtle; send it as text/turtle, or call its file .ttl".to_owned()
    } else if starts_with(&["Prefix(", "Ontology("]) {
        format!("in OWL's functional syntax; {advice}")
    } else if starts_with(&["Prefix:", "Ontology:"]) {
        format!("in the Manchester syntax; {advice}")
    } else {
        return Ok(());
    };
    Err(Error::unreadable(format!("the document is not XML, but {problem}")))
}

/// Collects a parser's triples, enforces the limits, and relabels blank nodes.
struct TripleCollector<'a> {
    options: &'a RdfReadOptions<'a>,
    /// How many more bytes of terms the document may expand to. The first 512 bytes of each triple are free.
    allowance: usize,
    blank_nodes: HashMap<BlankNode, HashedTerm>,
    statements: Statements,
}

impl TripleCollector<'_> {
    fn parse(&mut self, text: &str, format: RdfFormat, syntax: RdfSyntax) -> Result<()> {
        let parser = RdfParser::from_format(format).with_base_iri(self.options.base).map_err(Error::internal)?;
        parser.for_slice(text).try_for_each(|quad| self.add(quad.map_err(|e| syntax_error(&e, syntax))?.into()))
    }

    /// Reads RDF/XML or OWL/XML. The root element decides which, as files of both are called `.owl`.
    fn parse_xml(&mut self, text: &str) -> Result<()> {
        let base = self.options.base;
        let normalized = match xml::parse(text) {
            Ok(document) if owl_xml::is_owl_xml(document.root_element()) => {
                return owl_xml::read(document.root_element(), base, &mut |triple| self.add(triple));
            }
            Ok(document) => Normalized::new(&document, base)?,
            // The RDF parser overlooks some faults of XML, such as `--` in a comment, and stored documents may have them.
            Err(malformed) => return self.parse_rdf_xml(text, |_| String::new()).map_err(|_| malformed),
        };
        self.parse_rdf_xml(&normalized.text, |offset| line_and_column(text, normalized.original_offset(offset)))
    }

    /// Uses the RDF/XML parser directly, as only it knows where an error is. `place` describes an offset in `text`.
    fn parse_rdf_xml(&mut self, text: &str, place: impl Fn(usize) -> String) -> Result<()> {
        let mut parser = RdfXmlParser::new().with_base_iri(self.options.base).map_err(Error::internal)?.for_slice(text);
        while let Some(triple) = parser.next() {
            let mut triple = triple.map_err(|error| {
                let problem =
                    excerpt(&error.to_string(), 300).replace("Unexpected text event:", "an element is expected, not");
                Error::unreadable(format!("{}: not valid RDF/XML: {problem}", place(parser.buffer_position() as usize)))
            })?;
            if let Term::Literal(literal) = &mut triple.object
                && literal.language() == Some(NO_LANGUAGE)
            {
                *literal = literal.value().into();
            }
            self.add(triple)?;
        }
        Ok(())
    }

    fn add(&mut self, triple: Triple) -> Result<()> {
        let RdfReadOptions { max_triples, max_triples_flag, blank_prefix, .. } = self.options;
        if self.statements.len() == *max_triples {
            return Err(Error::over_limit(format!(
                "the document has more than {max_triples} triples ({max_triples_flag})"
            )));
        }
        let terms: [Term; 3] = [triple.subject.into(), triple.predicate.into(), triple.object];
        self.allowance =
            self.allowance.checked_sub(terms.iter().map(text_length).sum::<usize>().saturating_sub(512)).ok_or_else(
                || Error::over_limit("the document's prefixes expand out of proportion to its size; shorten its IRIs"),
            )?;
        let terms = terms.map(|term| match term {
            Term::BlankNode(node) => {
                let number = self.blank_nodes.len();
                let renamed = || HashedTerm::new(BlankNode::new_unchecked(format!("{blank_prefix}n{number}")));
                self.blank_nodes.entry(node).or_insert_with(renamed).clone()
            }
            other => HashedTerm::new(other),
        });
        self.statements.push(terms);
        Ok(())
    }
}

fn syntax_error(error: &RdfSyntaxError, syntax: RdfSyntax) -> Error {
    let message = error.to_string();
    let name = syntax.name();
    Error::unreadable(match error.location() {
        Some(place) => {
            let what = match without_position(&message) {
                "Unexpected end" => "it ends inside a statement; a `.` may be missing".to_owned(),
                "Unexpected end of file" => "this quote or bracket is not closed".to_owned(),
                other => excerpt(other, 300),
            };
            format!("line {}, column {}: not valid {name}: {what}", place.start.line + 1, place.start.column + 1)
        }
        None => format!("not valid {name}: {}", excerpt(&message, 300)),
    })
}

/// Drops the position that the parser puts before its message, which ends at the first colon. The parser has no
/// accessor for the message alone.
fn without_position(message: &str) -> &str {
    message.split_once(": ").map_or(message, |(_, rest)| rest)
}
