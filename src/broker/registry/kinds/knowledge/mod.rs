//! Knowledge documents: ontologies, facts, rules and JSON-LD contexts.
//!
//! A document is stored as it is sent, so it has no [`Form`](crate::broker::registry::Form). Only an administrator who
//! passes its label sees it, or changes it.

mod change;
mod keyed_sources;
mod report;

use std::sync::Arc;

pub use self::change::{CheckedChange, DocumentVersion, KnowledgeEdits, document_label, preview_document};
pub use self::report::KnowledgeReport;
use crate::broker::registry::Registry;
use crate::broker::registry::request::{ListRequest, Listed, Target, Versioned};
use crate::engine::access::{Principal, Reader};
use crate::engine::budget;
use crate::engine::formats::text;
use crate::engine::graph::Statements;
use crate::engine::knowledge::{Updated, apply_update, as_written};
use crate::engine::routing::{EntryContent, Snapshot};
use crate::model::{Content, Error, ErrorKind, Id, Kind, Label, Marking, Result};

const SPARQL_UPDATE: &str = "application/sparql-update";
/// Parsing an update of this size is sure to take little time.
const MAX_SMALL_UPDATE_BYTES: usize = 2048;

/// A document's text, with its label.
pub struct LabelledDocument {
    pub content: Content,
    pub label: Label,
}

impl Registry {
    /// Creates or replaces a document, with the label that has these parts, and reports what the gateway made of it.
    pub async fn put_knowledge(
        &self,
        caller: &Principal,
        target: &Target,
        content: Content,
        label: &[Marking],
    ) -> Result<Versioned<KnowledgeReport>> {
        caller.require_role_for(Kind::Knowledge)?;
        let snapshot = self.replica.fresh().await?;
        let label = document_label(caller, label, &snapshot)?;
        let (id, limits, own) = (target.id.clone(), self.replica.limits, label.clone());
        let write = async {
            let parse = move || DocumentVersion::parse(&id, content, own, &snapshot, &limits);
            let new = self.workers.run(caller.name(), parse).await?;
            self.replace_document(caller, target, Some(new)).await
        };
        let snapshot = write.await.map_err(|error| self.with_label(error, &label))?;
        self.report_on(caller, snapshot, &target.id, None).await
    }

    /// Changes a document by a SPARQL Update, all at once. It keeps its label.
    pub async fn patch_knowledge(
        &self,
        caller: &Principal,
        target: &Target,
        update: Content,
    ) -> Result<Versioned<KnowledgeReport>> {
        caller.require_role_for(Kind::Knowledge)?;
        if !update.media_type.split(';').next().is_some_and(|it| it.trim().eq_ignore_ascii_case(SPARQL_UPDATE)) {
            let problem = format!("a patch cannot be `{}`; set the Content-Type to {SPARQL_UPDATE}", update.media_type);
            return Err(Error::new(ErrorKind::UnsupportedMedia, problem));
        }
        let guard = self.knowledge_lock.lock().await;
        let (snapshot, inserted) = loop {
            let basis = self.replica.fresh().await?;
            let entry = Arc::clone(basis.documents.require(&target.id)?);
            basis.visible_to(basis.access.caller_reader(caller)).require_visible(Kind::Knowledge, &target.id)?;
            target.check(Kind::Knowledge, Some(&entry.meta))?;
            let label = entry.meta.label.clone();
            let is_small = update.bytes.len() <= MAX_SMALL_UPDATE_BYTES;
            let (update, snapshot, limits) = (update.clone(), Arc::clone(&basis), self.replica.limits);
            let work_out = move || {
                let (id, label) = (&entry.meta.id, entry.meta.label.clone());
                let (updated, inserted) = apply_update(id, &entry.spec, &text::decode(&update)?, &limits)?;
                let new = match updated {
                    Updated::Unchanged => None,
                    Updated::Patched(document, patch) => {
                        Some(DocumentVersion { label, content: EntryContent::Patched(document, patch) })
                    }
                    Updated::Rewritten(text) => Some(DocumentVersion::parse(id, text, label, &snapshot, &limits)?),
                };
                Ok((new, inserted))
            };
            let labelled = |error| self.with_label(error, &label);
            let worked_out = match is_small {
                true => self.workers.run_inline_if_quick(caller.name(), work_out).await,
                false => self.workers.run(caller.name(), work_out).await,
            };
            let (new, inserted) = worked_out.map_err(labelled)?;
            if new.is_none() {
                break (basis, inserted);
            }
            if let Some(after) = self.try_edit(caller, target, &basis, new).await.map_err(labelled)? {
                break (after, inserted);
            }
        };
        drop(guard);
        self.report_on(caller, snapshot, &target.id, Some(inserted)).await
    }

    /// Deletes a document.
    pub async fn delete_knowledge(&self, caller: &Principal, target: &Target) -> Result<()> {
        caller.require_role_for(Kind::Knowledge)?;
        self.replace_document(caller, target, None).await.map(drop)
    }

    async fn replace_document(
        &self,
        caller: &Principal,
        target: &Target,
        new: Option<DocumentVersion>,
    ) -> Result<Arc<Snapshot>> {
        let _guard = self.knowledge_lock.lock().await;
        loop {
            if let Some(after) = self.try_edit(caller, target, &self.replica.fresh().await?, new.clone()).await? {
                return Ok(after);
            }
        }
    }

    /// An error may quote the document, so it carries the document's label into the audit log.
    fn with_label(&self, error: Error, label: &Label) -> Error {
        Error { label: self.replica.cached().join_labels(&error.label, label), ..error }
    }

    pub(in crate::broker::registry) async fn report_on(
        &self,
        caller: &Principal,
        snapshot: Arc<Snapshot>,
        id: &Id,
        inserted: Option<Statements>,
    ) -> Result<Versioned<KnowledgeReport>> {
        let (entry, reader) = (Arc::clone(snapshot.documents.require(id)?), caller.clone());
        let report = move || {
            let knowledge = snapshot.knowledge.view_of(&snapshot.access.caller_reader(&reader));
            budget::spend_allowance(10 * inserted.as_ref().map_or(entry.spec.triples(), Statements::len) as u64);
            let is_new = entry.meta.is_first_version() && inserted.is_none();
            Ok(Versioned::new(KnowledgeReport::new(&entry, &knowledge, inserted.as_ref()), &entry.meta, is_new))
        };
        self.workers.run_inline_if_quick(caller.name(), report).await
    }

    /// Reads a document, for an administrator.
    pub async fn knowledge_document(&self, caller: &Principal, id: &Id) -> Result<Versioned<LabelledDocument>> {
        caller.require_role_for(Kind::Knowledge)?;
        let snapshot = self.replica.fresh().await?;
        self.read_document(&snapshot, id, snapshot.access.caller_reader(caller)).await
    }

    /// Reads a document as it was written or, if it has been patched since, as Turtle.
    pub async fn read_document(
        &self,
        snapshot: &Snapshot,
        id: &Id,
        reader: Reader<'_>,
    ) -> Result<Versioned<LabelledDocument>> {
        let entry = Arc::clone(snapshot.documents.require(id)?);
        let visible = snapshot.visible_to(reader);
        visible.require_visible(Kind::Knowledge, id)?;
        let (meta, content) = match entry.spec.is_patched() {
            true => (entry.meta.clone(), self.workers.run(reader.name, move || as_written(&entry.spec)).await?),
            false => {
                let stored = self.replica.store.entry(Kind::Knowledge, id).await?;
                stored.and_then(|it| Some((it.meta, it.content?))).ok_or_else(|| Kind::Knowledge.not_found(id))?
            }
        };
        // The stored text may be newer than the snapshot.
        match reader.passes(&meta.label) {
            true => Ok(Versioned::new(LabelledDocument { content, label: meta.label.clone() }, &meta, false)),
            false => Err(visible.forbidden_error(Kind::Knowledge, id)),
        }
    }

    /// Lists a page of reports, one for each document that the caller may see.
    pub async fn list_knowledge(&self, caller: &Principal, request: ListRequest) -> Result<Listed<KnowledgeReport>> {
        caller.require_role_for(Kind::Knowledge)?;
        let (snapshot, reader) = (self.replica.fresh().await?, caller.clone());
        let list = move || {
            let visible = snapshot.visible_to(snapshot.access.caller_reader(&reader));
            let knowledge = snapshot.knowledge.view_of(&visible.reader);
            let is_visible = |id: &Id| visible.is_visible(Kind::Knowledge, id);
            Ok(request.page(
                &snapshot.documents,
                is_visible,
                |_| None,
                |entry| KnowledgeReport::new(entry, &knowledge, None),
            ))
        };
        self.workers.run(caller.name(), list).await
    }
}
