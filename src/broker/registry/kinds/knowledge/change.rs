//! Changing knowledge documents.
//!
//! A change costs what it changes, but that can still be minutes. So the reasoning runs on a worker, outside the log's
//! lock, and a gateway makes one such change at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::broker::registry::Registry;
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::Principal;
use crate::engine::formats::inline_contexts;
use crate::engine::reasoning::Document;
use crate::engine::routing::{EntryContent, RegistryChange, Snapshot, TermLabelChange, check_contexts};
use crate::model::{Content, EntryMetadata, Error, Id, Kind, Label, Limits, Marking, Result};

const MAX_WAIT_FOR_HOLDS: Duration = Duration::from_secs(30);
const HOLD_POLL_INTERVAL: Duration = Duration::from_millis(25);

/// The next version of a document.
#[derive(Clone)]
pub struct DocumentVersion {
    pub label: Label,
    /// The document with its text, or with its patch.
    pub content: EntryContent,
}

/// The next version of each of some documents, or `None` for one that is deleted.
pub type KnowledgeEdits = Vec<(Id, Option<DocumentVersion>)>;

/// A change of the knowledge that has passed the checks of access.
pub struct CheckedChange {
    basis: Arc<Snapshot>,
    /// The registry with the new documents and their closure.
    pub next: Arc<Snapshot>,
    term_labels: TermLabelChange,
}

/// The label that the caller may give a document by these parts.
pub fn document_label(caller: &Principal, parts: &[Marking], snapshot: &Snapshot) -> Result<Label> {
    let policy = &snapshot.access.policy;
    let label = policy.parse_label_parts(parts).and_then(|label| policy.check_rules(&label).map(|()| label));
    let label = label.map_err(|error| error.within("the document's label"))?;
    match snapshot.access.caller_reader(caller).check(&label) {
        Ok(()) => Ok(label.clone()),
        Err(missing) => {
            Err(Error::forbidden(format!("the document's label needs {missing}, which `{}` lacks", caller.name())))
        }
    }
}

impl DocumentVersion {
    /// Parses a document that is to be written. It may use those JSON-LD contexts of `snapshot` that its readers may know.
    pub fn parse(id: &Id, content: Content, label: Label, snapshot: &Snapshot, limits: &Limits) -> Result<Self> {
        if content.bytes.is_empty() {
            return Err(Error::unreadable("the request has no body; send the document as the body, or DELETE it"));
        }
        let content =
            inline_contexts(&content, snapshot.json_ld_contexts(&label, None), limits.nesting)?.unwrap_or(content);
        Ok(Self { content: EntryContent::Document(Document::parse(id, &content, limits)?.into(), content), label })
    }

    fn document(&self) -> Option<&Document> {
        match &self.content {
            EntryContent::Document(document, _) | EntryContent::Patched(document, _) => Some(document),
            _ => None,
        }
    }
}

/// Writes or deletes a document in a private copy of the registry.
pub fn preview_document(snapshot: &mut Snapshot, caller: &Principal, id: &Id, new: Option<DocumentVersion>) {
    let mut meta = EntryMetadata { id: id.clone(), ..snapshot.temporary_metadata(caller) };
    meta.key = snapshot.documents.get(id).map_or(meta.key, |entry| entry.meta.key);
    meta.label = new.as_ref().map(|new| new.label.clone()).unwrap_or_default();
    snapshot.apply(RegistryChange { kind: Kind::Knowledge, meta, content: new.map(|new| new.content) });
}

impl CheckedChange {
    /// Whether it can be made to `snapshot`. If tables have changed meanwhile, the commit reasons over that difference.
    pub fn holds_for(&self, snapshot: &Snapshot) -> bool {
        snapshot.has_same_documents(&self.basis)
    }

    /// Gives its knowledge to a registry that has had the same edits.
    pub fn apply_to(&self, snapshot: &mut Snapshot) {
        snapshot.adopt_knowledge(&self.next, &self.basis);
    }
}

impl Transaction<'_> {
    /// Writes a document or, with `None`, deletes it. The closure is set apart, by [`Self::adopt_knowledge`].
    pub async fn write_document(
        &mut self,
        caller: &Principal,
        target: &Target,
        new: Option<DocumentVersion>,
    ) -> Result<()> {
        let Some(DocumentVersion { label, content }) = new else {
            self.require_changeable(caller, Kind::Knowledge, target)?;
            return self.rewrite(Kind::Knowledge, &target.id, None);
        };
        let meta = self.claim_id(caller, Kind::Knowledge, target, None).await?;
        self.write(Kind::Knowledge, EntryMetadata { label, ..meta }, Some(content))
    }

    pub fn adopt_knowledge(&mut self, change: &CheckedChange) {
        change.apply_to(&mut self.after);
        self.term_labels = change.term_labels;
    }
}

impl Registry {
    /// Makes one edit, which was worked out on `basis`. It returns `None`, and writes nothing, if another gateway has changed
    /// a document meanwhile. The caller holds `knowledge_lock`.
    pub(super) async fn try_edit(
        &self,
        caller: &Principal,
        target: &Target,
        basis: &Arc<Snapshot>,
        new: Option<DocumentVersion>,
    ) -> Result<Option<Arc<Snapshot>>> {
        let change =
            self.check_knowledge_edits(caller, basis, vec![(target.id.clone(), new.clone())], target.cascade).await?;
        if change.next.knowledge_positions.reasoning != basis.knowledge_positions.reasoning {
            self.wait_for_holds().await?;
        }
        let mut transaction = self.begin(Some(caller)).await?;
        if !change.holds_for(&transaction.before) {
            return Ok(None);
        }
        transaction.write_document(caller, target, new).await?;
        transaction.adopt_knowledge(&change);
        transaction.commit().await.map(Some)
    }

    /// Computes the closure that edits would leave, and checks that the caller may make them.
    pub(in crate::broker::registry) async fn check_knowledge_edits(
        &self,
        caller: &Principal,
        basis: &Arc<Snapshot>,
        edits: KnowledgeEdits,
        cascade: bool,
    ) -> Result<CheckedChange> {
        let (old, author, limits) = (Arc::clone(basis), caller.clone(), self.replica.limits);
        let is_patch = matches!(&edits[..], [(_, Some(DocumentVersion { content: EntryContent::Patched(..), .. }))]);
        let check = move || {
            let reader = old.access.caller_reader(&author);
            let only_removes = edits.iter().all(|(_, new)| new.is_none());
            let mut next = Snapshot::clone(&old);
            for (id, new) in edits.iter().cloned() {
                old.visible_to(reader).require_visible(Kind::Knowledge, &id)?;
                check_contexts(&old, &id, new.as_ref().and_then(DocumentVersion::document), &reader)?;
                preview_document(&mut next, &author, &id, new);
            }
            let term_labels = next.change_knowledge(Some(&reader), only_removes, &limits)?;
            Ok(CheckedChange { basis: Arc::clone(&old), next: next.into(), term_labels })
        };
        let change = match is_patch {
            true => self.workers.run_inline_if_quick(caller.name(), check).await?,
            false => self.workers.run(caller.name(), check).await?,
        };
        if change.term_labels.may_rise && !cascade {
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
}
