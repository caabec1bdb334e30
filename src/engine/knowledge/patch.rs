//! Applies a SPARQL Update to a document, and gives the patch its stored form.

use std::sync::Arc;

use hashbrown::HashMap;
use oxigraph::model::{BlankNode, NamedNode, NamedOrBlankNode, Term, Triple};

use crate::engine::formats::{read_entailments, write_turtle};
use crate::engine::graph::{HashedTerm, Statements};
use crate::engine::reasoning::{Document, Patch};
use crate::engine::{budget, sparql};
use crate::model::{Content, Error, Id, Limits, Result};

/// A patch as it is stored: its two lists of triples, in N-Triples.
#[derive(Clone)]
pub struct StoredPatch {
    pub deleted: String,
    pub inserted: String,
}

/// What an update has made of a document.
pub enum Updated {
    Unchanged,
    /// The document with a patch that is to be stored beside its text.
    Patched(Arc<Document>, StoredPatch),
    /// The text that is to be written in place of the document's.
    Rewritten(Content),
}

/// A term in N-Triples. A patch that has a blank node is never stored, so those need not be told apart.
fn written(term: &HashedTerm) -> String {
    if term.term().is_blank_node() { "_:b".to_owned() } else { term.term().to_string() }
}

impl StoredPatch {
    fn of(Patch { deleted, inserted }: &Patch) -> Self {
        let lines = |triples: &Statements| {
            triples.iter().map(|[s, p, o]| format!("{} {} {} .\n", written(s), written(p), written(o))).collect()
        };
        Self { deleted: lines(deleted), inserted: lines(inserted) }
    }

    fn text(&self) -> String {
        [self.deleted.as_str(), &self.inserted].join("\n")
    }

    fn read(&self) -> Result<Patch> {
        let mut patch = Patch::default();
        read_entailments(&self.deleted, &mut patch.deleted, usize::MAX)?;
        read_entailments(&self.inserted, &mut patch.inserted, usize::MAX).map(|()| patch)
    }

    /// The document with this patch, which was made for it.
    pub fn apply_to(&self, document: &Document) -> Result<Document> {
        Ok(document.patched(document.graph(), self.read()?.into(), self.text().as_bytes()))
    }
}

/// Runs an update on the triples that the document `id` states. The result is returned with the inserted triples.
pub fn apply_update(id: &Id, document: &Document, text: &str, limits: &Limits) -> Result<(Updated, Statements)> {
    if !document.is_graph() {
        return Err(Error::conflict(format!(
            "the knowledge document `{id}` is a rule or a JSON-LD context, and has no triples to change; PUT it whole"
        )));
    }
    let graph = document.graph();
    let (deleted, inserted) = sparql::run_update(text, &Document::base_iri(id), &graph, limits)?;
    let patch = Patch { deleted, inserted: inserted.clone() };
    if patch.is_empty() {
        return Ok((Updated::Unchanged, inserted));
    }
    let stored = StoredPatch::of(&patch);
    // An update can compute terms that no syntax has, such as a `rdf:langString` without a language.
    let read_back = stored.read().map_err(|error| {
        Error::invalid(format!(
            "the update makes a triple that is not valid RDF: {}",
            error.detail.rsplit("N-Triples: ").next().unwrap_or_default()
        ))
    })?;
    let can_keep = document.can_keep(&patch) && patch.inserted.iter().eq(read_back.inserted.iter());
    let patched = document.patched(graph, patch.into(), stored.text().as_bytes());
    let updated =
        if can_keep { Updated::Patched(patched.into(), stored) } else { Updated::Rewritten(as_written(&patched)?) };
    Ok((updated, inserted))
}

/// A document's triples in Turtle.
pub fn as_written(document: &Document) -> Result<Content> {
    budget::spend_allowance(100 * document.triples() as u64);
    let mut labels = HashMap::new();
    let mut term = |term: &HashedTerm| match term.term() {
        Term::BlankNode(_) => {
            let next = labels.len();
            BlankNode::new_unchecked(format!("b{}", labels.entry(term.clone()).or_insert(next))).into()
        }
        other => other.clone(),
    };
    let triples = document.iter().map(|triple| {
        let [s, p, o] = triple.map(&mut term);
        let (s, p) = (NamedOrBlankNode::try_from(s).map_err(Error::internal)?, NamedNode::try_from(p));
        Ok(Triple::new(s, p.map_err(Error::internal)?, o))
    });
    let content = write_turtle(&triples.collect::<Result<Vec<_>>>()?)?;
    // A body that is empty would be taken for a mistake when it is sent back.
    Ok(if content.bytes.is_empty() { Content::new("text/turtle", "\n") } else { content })
}
