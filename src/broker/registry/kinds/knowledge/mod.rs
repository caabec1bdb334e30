//! Knowledge documents: ontologies, facts, rules and JSON-LD contexts.
//!
//! A document is stored as it is sent, so it has no [`Form`](crate::broker::registry::Form). Each change computes the
//! closure of all documents anew, which can take minutes. That runs on a worker, outside the log's lock, and a gateway
//! makes one such change at a time.

mod keyed_sources;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use utoipa::ToSchema;

use crate::broker::registry::Registry;
use crate::broker::registry::checks::check_knowledge;
use crate::broker::registry::request::{ListRequest, Listed, Target, Versioned};
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::Principal;
use crate::engine::formats::inline_contexts;
use crate::engine::reasoning::{Document, Knowledge};
use crate::engine::routing::{EntryContent, Snapshot};
use crate::model::{Content, Entry, Error, Id, Kind, Limits, Owner, Result};

const MAX_WAIT_FOR_HOLDS: Duration = Duration::from_secs(30);
const HOLD_POLL_INTERVAL: Duration = Duration::from_millis(25);

/// A report on a knowledge document, as the gateway has read it.
#[derive(Serialize, ToSchema)]
pub struct KnowledgeReport {
    id: Id,
    owner: Owner,
    media_type: String,
    /// How many triples the document states.
    triples: usize,
    rules: usize,
    /// How many triples the whole knowledge has, including its entailments.
    total_triples: usize,
    /// The inconsistencies in the whole knowledge, not only in this document. Inconsistent knowledge is still kept and
    /// used.
    inconsistencies: Vec<String>,
    /// The parts of this document that the gateway does not act on, such as axioms outside OWL 2 RL.
    warnings: Vec<String>,
}

impl KnowledgeReport {
    pub(in crate::broker::registry) fn new(Entry { meta, spec }: &Entry<Arc<Document>>, knowledge: &Knowledge) -> Self {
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

/// A document as it is stored, with what was made of it.
pub type ParsedDocument = (Arc<Document>, Content);

/// The new version of each of some documents, or `None` for one that is deleted.
pub type KnowledgeEdits = Vec<(Id, Option<Arc<Document>>)>;

/// Parses a document that is to be written. Its JSON-LD contexts are those of `snapshot`.
pub fn parse_document(id: &Id, content: Content, snapshot: &Snapshot, limits: &Limits) -> Result<ParsedDocument> {
    if content.bytes.is_empty() {
        return Err(Error::unreadable("the request has no body; send the document as the body, or DELETE it"));
    }
    let content = inline_contexts(&content, snapshot.json_ld_contexts(), limits.nesting)?.unwrap_or(content);
    Ok((Arc::new(Document::parse(id, &content, limits)?), content))
}

/// A change of the knowledge that has passed the checks of access.
pub struct CheckedChange {
    /// The registry with the new closure.
    pub next: Arc<Snapshot>,
    /// Whether some events may get a higher label from their terms than before.
    may_raise_labels: bool,
    /// Whether some events may get a different label at all, higher or lower.
    term_labels_changed: bool,
}

impl Transaction<'_> {
    /// Writes a document or, with `None`, deletes it. The closure is set apart, by [`Self::adopt_knowledge`].
    pub async fn write_document(
        &mut self,
        caller: &Principal,
        target: &Target,
        new: Option<ParsedDocument>,
    ) -> Result<()> {
        let Some((document, content)) = new else {
            self.require_changeable(caller, Kind::Knowledge, target)?;
            return self.rewrite(Kind::Knowledge, &target.id, None);
        };
        let meta = self.claim_id(caller, Kind::Knowledge, target, None).await?;
        self.write(Kind::Knowledge, meta, Some(EntryContent::Document(document, content)))
    }

    pub fn adopt_knowledge(&mut self, change: &CheckedChange) {
        self.after.knowledge = Arc::clone(&change.next.knowledge);
        self.after.term_labels = Arc::clone(&change.next.term_labels);
        self.term_labels_changed = change.term_labels_changed;
    }
}

impl Registry {
    /// Creates or replaces a document, and reports what the gateway made of it.
    pub async fn put_knowledge(
        &self,
        caller: &Principal,
        target: &Target,
        content: Content,
    ) -> Result<Versioned<KnowledgeReport>> {
        caller.require_role_for(Kind::Knowledge)?;
        let id = target.id.clone();
        let snapshot = self.replica.fresh().await?;
        let limits = self.replica.limits;
        let parse = move || parse_document(&id, content, &snapshot, &limits);
        let snapshot =
            self.change_knowledge(caller, target, Some(self.workers.run(caller.name(), parse).await?)).await?;
        let entry = Arc::clone(snapshot.documents.require(&target.id)?);
        let is_new = entry.meta.is_first_version();
        self.workers
            .run(caller.name(), move || {
                Ok(Versioned::new(KnowledgeReport::new(&entry, &snapshot.knowledge), &entry.meta, is_new))
            })
            .await
    }

    /// Deletes a document.
    pub async fn delete_knowledge(&self, caller: &Principal, target: &Target) -> Result<()> {
        caller.require_role_for(Kind::Knowledge)?;
        self.change_knowledge(caller, target, None).await.map(drop)
    }

    /// Writes a parsed document with its text or, with `None`, deletes it.
    ///
    /// It starts again if another gateway has changed the knowledge while the closure was being computed.
    async fn change_knowledge(
        &self,
        caller: &Principal,
        target: &Target,
        new: Option<ParsedDocument>,
    ) -> Result<Arc<Snapshot>> {
        let _guard = self.knowledge_lock.lock().await;
        loop {
            let basis = self.replica.fresh().await?;
            let edits = vec![(target.id.clone(), new.as_ref().map(|(document, _)| Arc::clone(document)))];
            let change = self.check_knowledge_edits(caller, &basis, edits, target.cascade).await?;
            self.wait_for_holds().await?;
            let mut transaction = self.begin(Some(caller)).await?;
            if Arc::ptr_eq(&transaction.before.knowledge, &basis.knowledge) {
                transaction.write_document(caller, target, new).await?;
                transaction.adopt_knowledge(&change);
                return transaction.commit().await;
            }
        }
    }

    /// Computes the closure that edits would leave, and checks that the caller may make them.
    pub(in crate::broker::registry) async fn check_knowledge_edits(
        &self,
        caller: &Principal,
        basis: &Arc<Snapshot>,
        edits: KnowledgeEdits,
        cascade: bool,
    ) -> Result<CheckedChange> {
        let adds_any = edits.iter().any(|(_, document)| document.is_some());
        let limits = if adds_any { self.replica.limits } else { self.replica.limits.for_stored_data() };
        let (old, author) = (Arc::clone(basis), caller.clone());
        let check = move || {
            let edits: Vec<_> = edits.iter().map(|(id, document)| (id, document.as_deref())).collect();
            let closure = old.knowledge_after_edits(&edits, &limits);
            let mut next = Snapshot::clone(&old);
            next.set_knowledge(closure.map_err(|error| error.within("the knowledge, with this change"))?);
            if adds_any {
                next.term_labels.validate(&next.knowledge, &old.access.policy)?;
            }
            for (id, document) in edits {
                check_knowledge(&old, &next, id, document, &old.access.caller_reader(&author))?;
            }
            // This builds an index on its first call, which the commit would otherwise do under the lock.
            next.knowledge.may_fire_on_records(None);
            let may_raise_labels = next.term_label_lost_in(&old, |_| true).is_some();
            let term_labels_changed = may_raise_labels || old.term_label_lost_in(&next, |_| true).is_some();
            Ok(CheckedChange { next: Arc::new(next), may_raise_labels, term_labels_changed })
        };
        let change = self.workers.run(caller.name(), check).await?;
        if change.may_raise_labels && !cascade {
            self.check_keyed_sources(caller, basis, &change.next).await?;
        }
        Ok(change)
    }

    /// Lets the publications finish that have had to start again for an earlier change. It does not wait for those that
    /// take a hold later.
    pub(in crate::broker::registry) async fn wait_for_holds(&self) -> Result<()> {
        let started = Instant::now();
        let mut awaited = self.replica.store.knowledge_holds().await?;
        while !awaited.is_empty() && started.elapsed() < MAX_WAIT_FOR_HOLDS {
            tokio::time::sleep(HOLD_POLL_INTERVAL).await;
            let in_force = self.replica.store.knowledge_holds().await?;
            awaited.retain(|id| in_force.contains(id));
        }
        Ok(())
    }

    /// Reads a document as it was stored.
    pub async fn knowledge_document(&self, caller: &Principal, id: &Id) -> Result<Versioned<Content>> {
        caller.require_role_for(Kind::Knowledge)?;
        let stored = self.replica.store.entry(Kind::Knowledge, id).await?;
        stored
            .and_then(|stored| Some(Versioned::new(stored.content?, &stored.meta, false)))
            .ok_or_else(|| Kind::Knowledge.not_found(id))
    }

    /// Lists a page of reports, one for each document.
    pub async fn list_knowledge(&self, caller: &Principal, request: ListRequest) -> Result<Listed<KnowledgeReport>> {
        caller.require_role_for(Kind::Knowledge)?;
        let snapshot = self.replica.fresh().await?;
        self.workers
            .run(caller.name(), move || {
                Ok(request.page(
                    &snapshot.documents,
                    |_| true,
                    |_| None,
                    |entry| KnowledgeReport::new(entry, &snapshot.knowledge),
                ))
            })
            .await
    }
}
