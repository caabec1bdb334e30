//! Checks on a JSON-LD document that its parser does not make.
//!
//! The parser recurses through nested values, and through context terms that are defined by other terms. It also builds
//! all of an object's triples, and a copy of the context for each nested object, before it yields anything. None of
//! that can be bounded once it runs, so [`check`] measures the document beforehand.

use hashbrown::HashMap;
use oxigraph::io::{JsonLdProfileSet, RdfFormat, RdfParser};
use oxigraph::model::{Literal, NamedNode, Term};
use serde_json::{Map, Value};

use super::expansion::max_expanded_bytes;
use crate::engine::json;
use crate::model::{Error, Result, excerpt};

/// The parser may copy this many term definitions for each byte of the document, on top of [`BASE_COPIES`].
const COPIES_PER_BYTE: usize = 16;
const BASE_COPIES: usize = 5_000_000;

/// Refuses a document that names a remote context, or that would cost the parser too much for its size.
pub(super) fn check(text: &str, nesting: usize) -> Result<()> {
    let document = json::parse(text, nesting)?;
    let mut stats = DocumentStats { nesting, ..DocumentStats::default() };
    stats.visit(&document, None)?;
    let longest_iri = stats.longest_name.saturating_mul(stats.longest_chain + 1);
    let expanded = longest_iri.saturating_mul(stats.values + stats.max_terms_in_force);
    let contexts = if stats.has_scoped_context { stats.values } else { stats.contexts };
    let copies = contexts.saturating_mul(stats.max_terms_in_force);
    if expanded / 16 > max_expanded_bytes(text.len()) || copies > BASE_COPIES + COPIES_PER_BYTE * text.len() {
        return Err(Error::over_limit(
            "the JSON-LD would swell out of proportion to its size; shorten its IRIs or use one plain @context",
        ));
    }
    Ok(())
}

/// Refuses a malformed IRI or language tag. JSON-LD would silently drop a statement that has one, so the document is
/// parsed again, leniently, to find them.
pub(super) fn check_nothing_is_dropped(text: &str, base: &str) -> Result<()> {
    let format = RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() };
    let parser = RdfParser::from_format(format).with_base_iri(base).map_err(Error::internal)?.lenient();
    // A key that is no IRI, and that the context does not define, is meant to be left out.
    for quad in parser.for_slice(text).map_while(Result::ok).filter(|quad| quad.predicate.as_str().contains(':')) {
        for term in [quad.subject.into(), quad.predicate.into(), quad.object] {
            let bad_iri = |iri: &str| NamedNode::new(iri).err().map(|error| (excerpt(iri, 200), error.to_string()));
            let fault = match &term {
                Term::NamedNode(iri) => bad_iri(iri.as_str()),
                Term::BlankNode(_) => None,
                Term::Literal(literal) => match literal.language() {
                    Some(tag) => Literal::new_language_tagged_literal("", tag)
                        .err()
                        .map(|error| (excerpt(tag, 40), error.to_string())),
                    None => bad_iri(literal.datatype().as_str()),
                },
            };
            if let Some((name, reason)) = fault {
                return Err(Error::invalid(format!(
                    "the JSON-LD has the malformed IRI or language tag `{name}`: {reason}"
                )));
            }
        }
    }
    Ok(())
}

/// The measurements from which the parser's cost is estimated.
#[derive(Default)]
struct DocumentStats {
    nesting: usize,
    values: usize,
    contexts: usize,
    has_scoped_context: bool,
    /// An upper bound on the number of terms that are in force at any one place.
    max_terms_in_force: usize,
    terms_in_force: usize,
    /// The length of the longest chain of terms that are each defined by the next.
    longest_chain: usize,
    /// The length of the longest text that could be an IRI.
    longest_name: usize,
}

impl DocumentStats {
    fn visit(&mut self, value: &Value, key: Option<&str>) -> Result<()> {
        self.values += 1;
        match value {
            Value::String(text) if key != Some("@value") && !text.contains(' ') => {
                self.longest_name = self.longest_name.max(text.len());
            }
            Value::Array(items) => items.iter().try_for_each(|item| self.visit(item, key))?,
            Value::Object(fields) => {
                let outside = self.terms_in_force;
                fields.get("@context").map_or(Ok(()), |context| self.visit_context(context))?;
                for (key, value) in fields.iter().filter(|(key, _)| *key != "@context") {
                    self.longest_name = self.longest_name.max(key.len());
                    self.visit(value, Some(key))?;
                }
                self.terms_in_force = outside;
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_context(&mut self, context: &Value) -> Result<()> {
        let terms = match context {
            Value::Array(items) => return items.iter().try_for_each(|item| self.visit_context(item)),
            Value::String(url) => return Err(remote_context_error(url)),
            Value::Object(terms) => terms,
            _ => return Ok(()),
        };
        if let Some(Value::String(url)) = terms.get("@import") {
            return Err(remote_context_error(url));
        }
        self.contexts += 1;
        self.terms_in_force += terms.len();
        self.max_terms_in_force = self.max_terms_in_force.max(self.terms_in_force);
        let mut chains = HashMap::new();
        for (term, definition) in terms {
            let chain = self.chain_length(terms, term, 0, &mut chains)?;
            self.longest_chain = self.longest_chain.max(chain);
            if let Some(scoped) = definition.get("@context") {
                self.has_scoped_context = true;
                self.visit_context(scoped)?;
            }
        }
        Ok(())
    }

    /// How many definitions the parser goes through to define `term`. `chains` memoizes the answers.
    fn chain_length<'a>(
        &mut self,
        terms: &'a Map<String, Value>,
        term: &'a str,
        depth: usize,
        chains: &mut HashMap<&'a str, usize>,
    ) -> Result<usize> {
        let Some(definition) = terms.get(term) else { return Ok(0) };
        let length = match chains.get(term) {
            Some(length) => *length,
            None if depth == self.nesting => 1,
            None => {
                // A cycle ends here; the parser reports it.
                chains.insert(term, 0);
                let texts: Vec<&str> = match definition {
                    Value::Object(fields) => fields.values().filter_map(Value::as_str).collect(),
                    other => other.as_str().into_iter().collect(),
                };
                let mut longest = 0;
                for text in texts.into_iter().chain([term]) {
                    self.longest_name = self.longest_name.max(text.len());
                    for name in [text, text.split_once(':').map_or(text, |(prefix, _)| prefix)] {
                        longest = longest.max(self.chain_length(terms, name, depth + 1, chains)?);
                    }
                }
                chains.insert(term, longest + 1);
                longest + 1
            }
        };
        if depth + length > self.nesting {
            return Err(Error::over_limit(format!(
                "the @context defines `{}` through more than {} other terms (--max-nesting)",
                excerpt(term, 40),
                self.nesting
            )));
        }
        Ok(length)
    }
}

fn remote_context_error(url: &str) -> Error {
    Error::invalid(format!(
        "the @context {} is remote, and nothing that a document names is fetched; write the context into the document, or have it uploaded as knowledge whose id is its file name",
        excerpt(url, 200)
    ))
}
