//! What an administrator is told of a knowledge document.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::graph::Statements;
use crate::engine::reasoning::{Document, Knowledge};
use crate::model::{Entry, Id, Marking, Owner};

/// A report on a knowledge document, as the gateway has read it.
#[derive(Serialize, ToSchema)]
pub struct KnowledgeReport {
    id: Id,
    owner: Owner,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Marking>,
    media_type: String,
    /// How many triples the document states.
    triples: usize,
    rules: usize,
    /// How many triples the knowledge has that the caller may know, including its entailments.
    total_triples: usize,
    /// The inconsistencies in all that knowledge, not only in this document. Inconsistent knowledge is still kept and used.
    inconsistencies: Vec<String>,
    /// The parts of this document that the gateway does not act on, such as axioms outside OWL 2 RL. After a `PATCH`, they
    /// are about the triples that it has inserted.
    warnings: Vec<String>,
}

impl KnowledgeReport {
    /// `knowledge` is the caller's view. With `inserted`, only those triples are searched for warnings.
    pub(in crate::broker::registry) fn new(
        Entry { meta, spec }: &Entry<Arc<Document>>,
        knowledge: &Knowledge,
        inserted: Option<&Statements>,
    ) -> Self {
        Self {
            id: meta.id.clone(),
            owner: meta.owner.clone(),
            label: meta.label.to_marking(),
            media_type: spec.media_type().to_owned(),
            triples: spec.triples(),
            rules: spec.rules(),
            total_triples: knowledge.triples(),
            inconsistencies: knowledge.inconsistencies(),
            warnings: match inserted {
                Some(inserted) => knowledge.warnings(&spec.warnings, inserted.iter()),
                None => knowledge.warnings(&spec.warnings, spec.iter()),
            },
        }
    }
}
