//! One knowledge document: its triples and its rules, as they were parsed and with the patches since then.

use std::sync::Arc;

use super::fixpoint::ReasoningLimits;
use super::rule::ParsedRule;
use super::{construct, swrl};
use crate::engine::budget;
use crate::engine::formats::{self, Format, JsonLdContext, RdfReadOptions, RdfSyntax};
use crate::engine::graph::{HashedTerm, Layer, Scope, Statements, TermId, Triple};
use crate::model::collections::ChunkedVec;
use crate::model::{Content, Error, ErrorKind, Fingerprint, Id, Limits, Result};

/// A parsed knowledge document: RDF, which may hold SWRL rules, or one SPARQL CONSTRUCT rule.
#[derive(Clone)]
pub struct Document {
    /// The triples of the text that was written last.
    parsed: Arc<Statements>,
    /// The changes since then, in order.
    patches: ChunkedVec<Arc<Patch>>,
    /// How many triples the patches have together.
    patched_triples: usize,
    /// Its triples with all the patches. A document gets this index with its first patch.
    index: Option<Layer>,
    pub rules: Vec<ParsedRule>,
    /// Whether a SWRL rule tests for `owl:differentFrom`, which must then be materialised.
    pub asks_for_differences: bool,
    pub warnings: Vec<String>,
    /// The number of rules as the user wrote them. One SWRL rule can compile to several of `rules`.
    rule_count: usize,
    media_type: String,
    /// The hash of the document's bytes, and of its patches.
    pub fingerprint: Fingerprint,
    /// Set if the document is a JSON-LD context and nothing else.
    pub context: Option<Arc<JsonLdContext>>,
}

/// An exact change of a document's triples: it had all that are deleted, and none that are inserted.
#[derive(Default)]
pub struct Patch {
    pub deleted: Statements,
    pub inserted: Statements,
}

impl Patch {
    pub fn len(&self) -> usize {
        self.deleted.len() + self.inserted.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Document {
    pub fn parse(id: &Id, content: &Content, limits: &Limits) -> Result<Self> {
        budget::spend_allowance(content.bytes.len() as u64);
        let media_type = &content.media_type;
        let empty = Self {
            parsed: Arc::default(),
            patches: ChunkedVec::default(),
            patched_triples: 0,
            index: None,
            rules: Vec::new(),
            asks_for_differences: false,
            warnings: Vec::new(),
            rule_count: 0,
            media_type: media_type.clone(),
            fingerprint: Fingerprint::of(&content.bytes),
            context: None,
        };
        match Format::of(media_type)? {
            Format::Rdf(syntax) => {
                let context = JsonLdContext::read(id, content, limits.nesting)?;
                let origin = RdfReadOptions {
                    base: &Self::base_iri(id),
                    blank_prefix: &format!("k{id}-"),
                    nesting: limits.nesting,
                    max_triples: limits.knowledge_triples,
                    max_triples_flag: "--max-knowledge-triples",
                    may_be_a_context: context.is_some(),
                };
                let mut statements = formats::read_rdf(content, syntax, &origin)?;
                statements.remove_duplicates();
                let swrl::Rules { count, compiled, asks_for_differences, warnings } = swrl::compile(id, &statements);
                Ok(Self {
                    parsed: statements.into(),
                    rules: compiled,
                    asks_for_differences,
                    warnings,
                    rule_count: count,
                    context: context.map(Arc::new),
                    ..empty
                })
            }
            Format::Sparql => {
                let construct::ConstructRule { rule, warnings } =
                    construct::compile(format!("the rule `{id}`"), &formats::text::decode(content)?, limits)?;
                Ok(Self { rules: vec![rule], warnings, rule_count: 1, ..empty })
            }
            _ => Err(Error::new(
                ErrorKind::UnsupportedMedia,
                format!(
                    "knowledge cannot be `{media_type}`; set the Content-Type to {}, or to application/sparql-query for a rule",
                    RdfSyntax::MEDIA_TYPES
                ),
            )),
        }
    }

    /// What relative IRIs in a document, and in its patches, are resolved against.
    pub fn base_iri(id: &Id) -> String {
        format!("urn:infod:knowledge:{id}")
    }

    /// Fails if the document has a SWRL rule that cannot be run, for a caller that has no place to warn of it.
    pub fn with_all_rules(self) -> Result<Self> {
        match self.warnings.first().filter(|_| !self.parsed.is_empty()) {
            Some(unrun) => Err(Error::invalid(unrun)),
            None => Ok(self),
        }
    }

    pub fn media_type(&self) -> &str {
        if self.is_patched() { "text/turtle" } else { &self.media_type }
    }

    /// The number of triples that it states.
    pub fn triples(&self) -> usize {
        self.index.as_ref().map_or(self.parsed.len(), Layer::len)
    }

    /// An estimate of the memory that its triples take.
    pub fn bytes(&self) -> usize {
        self.parsed.bytes()
    }

    /// The number of rules that it states.
    pub fn rules(&self) -> usize {
        self.rule_count
    }

    /// How many terms rules may compute on account of this document.
    pub fn computed_terms(&self) -> usize {
        ReasoningLimits::computed_terms_for(&self.parsed) + 10 * self.patched_triples
    }

    /// The triples that it states, in the order in which they were written.
    pub fn iter(&self) -> impl Iterator<Item = [&HashedTerm; 3]> {
        let view = self.index.as_ref().map(Layer::view);
        let indexed = view
            .into_iter()
            .flat_map(|view| view.matching([None; 3], Scope::Both).map(move |triple| triple.map(|id| view.hashed(id))));
        view.is_none().then(|| self.parsed.iter()).into_iter().flatten().chain(indexed)
    }

    /// The triples that it states, in the ids of a graph.
    pub fn encode(&self, mut id_of: impl FnMut(&HashedTerm) -> TermId) -> Vec<Triple> {
        budget::spend_allowance(10 * self.triples() as u64);
        match &self.index {
            Some(_) => self.iter().map(|triple| triple.map(&mut id_of)).collect(),
            None => self.parsed.encode(id_of),
        }
    }

    pub fn states(&self, triple: [&HashedTerm; 3]) -> bool {
        match self.index.as_ref().map(Layer::view) {
            Some(view) => view.find_terms(triple).is_some_and(|triple| view.contains(triple)),
            None => self.parsed.contains(triple),
        }
    }

    /// Its triples as a graph of their own. Before its first patch, that takes time by its size.
    pub fn graph(&self) -> Layer {
        self.index.clone().unwrap_or_else(|| {
            budget::spend_allowance(self.parsed.bytes() as u64);
            let mut graph = Layer::bottom();
            graph.add_statements(None, &self.parsed);
            graph
        })
    }

    /// Whether it is a graph, and not a CONSTRUCT rule or a JSON-LD context.
    pub fn is_graph(&self) -> bool {
        self.context.is_none() && matches!(Format::of(&self.media_type), Ok(Format::Rdf(_)))
    }

    /// Whether it differs from the text that was written last.
    pub fn is_patched(&self) -> bool {
        !self.patches.is_empty()
    }

    /// Whether a patch can be kept beside the text. If not, the document must be written anew with it.
    ///
    /// A blank node has no name by which a stored patch could refer to it, and SWRL rules are compiled from the whole
    /// text. And the patches must not come to take more room than the text.
    pub fn can_keep(&self, patch: &Patch) -> bool {
        let mut terms = patch.deleted.iter().chain(patch.inserted.iter()).flatten();
        !terms.any(|term| term.term().is_blank_node() || swrl::is_in_namespace(term.term()))
            && self.rules.is_empty()
            && self.warnings.is_empty()
            && 2 * (self.patched_triples + patch.len()) <= self.parsed.len()
    }

    /// The document with a further patch. `graph` is its [graph](Self::graph) from before that, and `text` is the patch
    /// as it is stored.
    pub fn patched(&self, mut graph: Layer, patch: Arc<Patch>, text: &[u8]) -> Self {
        for triple in patch.deleted.encode(|term| graph.intern(None, term)) {
            graph.remove(triple);
        }
        graph.add_statements(None, &patch.inserted);
        let mut patches = self.patches.clone();
        let patched_triples = self.patched_triples + patch.len();
        patches.push(patch);
        Self {
            parsed: Arc::clone(&self.parsed),
            patches,
            patched_triples,
            index: Some(graph),
            rules: self.rules.clone(),
            warnings: self.warnings.clone(),
            media_type: self.media_type.clone(),
            fingerprint: Fingerprint::of_json(&(self.fingerprint, Fingerprint::of(text))),
            context: None,
            ..*self
        }
    }

    /// The patches that lead from an `earlier` state of this document to this one. `None` if it is no such state.
    pub fn patches_since(&self, earlier: &Self) -> Option<impl Iterator<Item = &Patch>> {
        let known = earlier.patches.len();
        let has_last = |last| self.patches.get(last).is_some_and(|own| Arc::ptr_eq(own, &earlier.patches[last]));
        (Arc::ptr_eq(&self.parsed, &earlier.parsed) && known.checked_sub(1).is_none_or(has_last))
            .then(|| (known..self.patches.len()).map(|index| &*self.patches[index]))
    }
}
