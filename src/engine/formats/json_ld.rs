//! Checks a JSON-LD document before the parser sees it.
//!
//! The parser recurses through nested values and through context terms that are defined by other
//! terms. It also builds all of an object's triples, and a copy of the context for each nested one,
//! before it yields anything, so those cannot be bounded from outside once it runs.

use hashbrown::HashMap;
use oxigraph::io::{JsonLdProfileSet, RdfFormat, RdfParser};
use oxigraph::model::{Literal, NamedNode, Term};
use serde_json::{Map, Value};

use super::rdf::swelling_allowance;
use crate::engine::json;
use crate::model::{Error, Result, excerpt};

/// Term definitions that the parser may copy, for each byte of the document and at least.
const COPIES_PER_BYTE: usize = 16;
const LEAST_COPIES: usize = 5_000_000;

pub(super) fn check(text: &str, nesting: usize) -> Result<()> {
    let document = json::parse(text, nesting)?;
    let mut census = Census { nesting, ..Census::default() };
    census.visit(&document, None)?;
    let longest_iri = census.longest_name.saturating_mul(census.longest_chain + 1);
    let expanded = longest_iri.saturating_mul(census.values + census.most_terms);
    let contexts = if census.has_scoped_context { census.values } else { census.contexts };
    let copies = contexts.saturating_mul(census.most_terms);
    if expanded / 16 > swelling_allowance(text.len()) || copies > LEAST_COPIES + COPIES_PER_BYTE * text.len() {
        return Err(Error::over_limit(
            "the JSON-LD would swell out of proportion to its size; shorten its IRIs or use one plain @context",
        ));
    }
    Ok(())
}

/// JSON-LD leaves out a statement with a malformed IRI or language tag, and says nothing of it.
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
            if let Some((name, why)) = fault {
                return Err(Error::invalid(format!(
                    "the JSON-LD has the malformed IRI or language tag `{name}`: {why}"
                )));
            }
        }
    }
    Ok(())
}

#[derive(Default)]
struct Census {
    nesting: usize,
    values: usize,
    contexts: usize,
    has_scoped_context: bool,
    /// The most terms in force at one place, or fewer only by what siblings define.
    most_terms: usize,
    terms_in_force: usize,
    longest_chain: usize,
    /// The longest text that could be an IRI.
    longest_name: usize,
}

impl Census {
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
            Value::String(url) => return Err(remote(url)),
            Value::Object(terms) => terms,
            _ => return Ok(()),
        };
        if let Some(Value::String(url)) = terms.get("@import") {
            return Err(remote(url));
        }
        self.contexts += 1;
        self.terms_in_force += terms.len();
        self.most_terms = self.most_terms.max(self.terms_in_force);
        let mut chains = HashMap::new();
        for (term, definition) in terms {
            let chain = self.chain(terms, term, 0, &mut chains)?;
            self.longest_chain = self.longest_chain.max(chain);
            if let Some(scoped) = definition.get("@context") {
                self.has_scoped_context = true;
                self.visit_context(scoped)?;
            }
        }
        Ok(())
    }

    /// How many definitions the parser goes through to define `term`.
    fn chain<'a>(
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
                        longest = longest.max(self.chain(terms, name, depth + 1, chains)?);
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

fn remote(url: &str) -> Error {
    Error::invalid(format!(
        "the @context {} is remote, and nothing that a document names is fetched; write the context into the document, or have it uploaded as knowledge whose id is its file name",
        excerpt(url, 200)
    ))
}
