//! Knowledge documents, and queries over their closure.

mod keyed_sources;

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::admission::lowering::check_knowledge;
use super::{ListRequest, Listed, Registry, Target, Versioned};
use crate::engine::access::Principal;
use crate::engine::formats::inline_contexts;
use crate::engine::reasoning::{Document, Knowledge};
use crate::engine::routing::{EntryContent, Snapshot};
use crate::engine::sparql;
use crate::model::{Content, Entry, Error, Id, Kind, Owner, Result};

/// What the gateway made of a knowledge document.
#[derive(Serialize, ToSchema)]
pub struct KnowledgeReport {
    id: Id,
    owner: Owner,
    media_type: String,
    /// How many the document states.
    triples: usize,
    rules: usize,
    /// How many all knowledge has, with its entailments.
    total_triples: usize,
    /// Of all knowledge together. Inconsistent knowledge is kept and used all the same.
    inconsistencies: Vec<String>,
    /// What of this document is not acted on, such as axioms outside OWL 2 RL.
    warnings: Vec<String>,
}

impl KnowledgeReport {
    fn new(Entry { meta, spec }: &Entry<Arc<Document>>, knowledge: &Knowledge) -> Self {
        Self {
            id: meta.id.clone(),
            owner: meta.owner.clone(),
            media_type: spec.media_type().to_owned(),
            triples: spec.triples(),
            rules: spec.rules(),
            total_triples: knowledge.triples(),
            inconsistencies: knowledge.inconsistencies(),
            warnings: knowledge.warnings(spec),
        }
    }
}

impl Registry {
    pub async fn put_knowledge(
        &self,
        caller: &Principal,
        target: &Target,
        content: Content,
    ) -> Result<Versioned<KnowledgeReport>> {
        caller.require_role_for(Kind::Knowledge)?;
        if content.bytes.is_empty() {
            return Err(Error::unreadable("the request has no body; send the document as the body, or DELETE it"));
        }
        let id = target.id.clone();
        let snapshot = self.replica.fresh().await?;
        let limits = self.replica.limits;
        let parse = move || {
            let content = inline_contexts(&content, snapshot.json_ld_contexts(), limits.nesting)?.unwrap_or(content);
            Ok((Arc::new(Document::parse(&id, &content, &limits)?), content))
        };
        let snapshot = self.change_knowledge(caller, target, Some(self.workers.run(parse).await?)).await?;
        let entry = Arc::clone(snapshot.documents.require(&target.id)?);
        let is_new = entry.meta.is_first_version();
        self.workers
            .run(move || Ok(Versioned::new(KnowledgeReport::new(&entry, &snapshot.knowledge), &entry.meta, is_new)))
            .await
    }

    pub async fn delete_knowledge(&self, caller: &Principal, target: &Target) -> Result<()> {
        caller.require_role_for(Kind::Knowledge)?;
        self.change_knowledge(caller, target, None).await.map(drop)
    }

    /// Computes the closure outside the log's lock, and again if another gateway has changed the knowledge meanwhile.
    async fn change_knowledge(
        &self,
        caller: &Principal,
        target: &Target,
        new: Option<(Arc<Document>, Content)>,
    ) -> Result<Arc<Snapshot>> {
        let _alone = self.changing_knowledge.lock().await;
        loop {
            let basis = self.replica.fresh().await?;
            let snapshot = Arc::clone(&basis);
            let id = target.id.clone();
            let document = new.as_ref().map(|(document, _)| Arc::clone(document));
            let limits = if new.is_some() { self.replica.limits } else { self.replica.limits.for_stored_data() };
            let closure =
                self.workers.run(move || snapshot.knowledge_after_edits(&[(&id, document.as_deref())], &limits));
            let closure = closure.await.map_err(|error| error.within("the knowledge, with this change"))?;
            let old = Arc::clone(&basis);
            let author = caller.clone();
            let id = target.id.clone();
            let document = new.as_ref().map(|(document, _)| Arc::clone(document));
            let check = move || {
                let mut next = Snapshot::clone(&old);
                next.set_knowledge(closure);
                if document.is_some() {
                    next.term_labels.validate(&next.knowledge, &old.access.policy)?;
                }
                check_knowledge(&old, &next, &id, document.as_deref(), &old.access.caller_reader(&author))?;
                let may_raise = next.term_label_lost_in(&old, |_| true).is_some();
                let relabels = may_raise || old.term_label_lost_in(&next, |_| true).is_some();
                Ok((Arc::new(next), may_raise, relabels))
            };
            let (next, may_raise, relabels) = self.workers.run(check).await?;
            if may_raise && !target.cascade {
                self.check_keyed_sources(caller, &basis, &next).await?;
            }
            let mut transaction = self.begin(Some(caller)).await?;
            if !Arc::ptr_eq(&transaction.before.knowledge, &basis.knowledge) {
                continue;
            }
            if let Some((document, content)) = new {
                let meta = transaction.claim(caller, Kind::Knowledge, target, None).await?;
                transaction.push(Kind::Knowledge, meta, Some(EntryContent::Document(document, content)))?;
            } else {
                transaction.existing(caller, Kind::Knowledge, target)?;
                transaction.rewrite(Kind::Knowledge, &target.id, None)?;
            }
            transaction.after.knowledge = Arc::clone(&next.knowledge);
            transaction.after.term_labels = Arc::clone(&next.term_labels);
            transaction.relabels = relabels;
            return transaction.commit().await;
        }
    }

    /// A document as it was written.
    pub async fn knowledge_document(&self, caller: &Principal, id: &Id) -> Result<Versioned<Content>> {
        caller.require_role_for(Kind::Knowledge)?;
        let stored = self.replica.store.entry(Kind::Knowledge, id).await?;
        stored
            .and_then(|stored| Some(Versioned::new(stored.content?, &stored.meta, false)))
            .ok_or_else(|| Kind::Knowledge.not_found(id))
    }

    pub async fn list_knowledge(&self, caller: &Principal, listing: ListRequest) -> Result<Listed<KnowledgeReport>> {
        caller.require_role_for(Kind::Knowledge)?;
        let snapshot = self.replica.fresh().await?;
        self.workers
            .run(move || {
                Ok(listing.page(
                    &snapshot.documents,
                    |_| true,
                    |_| None,
                    |entry| KnowledgeReport::new(entry, &snapshot.knowledge),
                ))
            })
            .await
    }

    /// Every token may read the knowledge. `accept` is an `Accept` header.
    pub async fn query_knowledge(&self, _reader: &Principal, query: String, accept: String) -> Result<Content> {
        let knowledge = Arc::clone(&self.replica.fresh().await?.knowledge);
        let limits = self.replica.limits;
        self.workers
            .run(move || {
                sparql::answer(sparql::parse(&query, &limits)?, knowledge.view(), &accept, limits.query_budget)
            })
            .await
    }
}
