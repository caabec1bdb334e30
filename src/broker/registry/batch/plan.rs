//! Compiles the changes of a batch outside the log's lock.

use std::sync::Arc;

use super::{Action, Change, in_rounds, meta_of};
use crate::broker::registry::Registry;
use crate::broker::registry::entries::{CompileInputs, Compiled, CompiledEntry};
use crate::broker::registry::kinds::{
    CheckedChange, DocumentVersion, KnowledgeEdits, document_label, preview_document, preview_importers,
};
use crate::engine::access::Principal;
use crate::engine::routing::{EntryContent, RegistryChange, Snapshot};
use crate::model::{EntryMetadata, Key, Kind, Limits, Owner, Position, PrincipalRecord, Result};

pub(super) enum CompiledChange {
    Entry(Box<CompiledEntry>),
    Document(Box<DocumentVersion>),
    Principal(PrincipalRecord),
}

pub(super) struct Plan {
    basis: Arc<Snapshot>,
    /// What is to be written, in the order in which it was compiled. Each has the index of its change.
    pub writes: Vec<(usize, CompiledChange)>,
    pub knowledge: Option<CheckedChange>,
}

/// A copy of the registry that takes each change as soon as it is compiled.
struct Planner {
    caller: Principal,
    changes: Arc<[Change]>,
    limits: Limits,
    registry: Snapshot,
    writes: Vec<(usize, CompiledChange)>,
}

impl Plan {
    /// Whether compiling against `snapshot` would give the same.
    pub fn holds_for(&self, snapshot: &Snapshot, changes: &[Change]) -> bool {
        let inputs = |snapshot, change: &Change| CompileInputs::of(snapshot, change.name.kind, &change.target.id);
        self.knowledge.as_ref().is_none_or(|change| change.holds_for(snapshot))
            && changes.iter().all(|change| inputs(snapshot, change) == inputs(&self.basis, change))
    }
}

impl Planner {
    /// Compiles the writes whose kinds are wanted, kind by kind.
    fn compile_kinds(mut self, is_wanted: impl Fn(Kind) -> bool) -> Result<Self> {
        let changes = Arc::clone(&self.changes);
        let mut indexes: Vec<_> =
            (0..changes.len()).filter(|it| !changes[*it].is_deletion() && is_wanted(changes[*it].name.kind)).collect();
        indexes.sort_by_key(|index| changes[*index].name.rank());
        for of_kind in indexes.chunk_by(|one, other| changes[*one].name.kind == changes[*other].name.kind) {
            in_rounds(of_kind.to_vec(), |index| self.compile(index).map_err(|error| changes[index].blame(error)))?;
        }
        Ok(self)
    }

    fn compile(&mut self, index: usize) -> Result<()> {
        let Self { caller, changes, limits, registry, .. } = self;
        let Change { name, target, action, owner, .. } = &changes[index];
        let previous = meta_of(registry, name);
        previous.map(|meta| caller.require_owner_or_admin(name.kind, meta)).transpose()?;
        let position = Position(registry.position.0 + 1);
        let key = previous.map_or(Key(position.0), |meta| meta.key);
        let plain_meta = |owner: Owner| EntryMetadata {
            id: target.id.clone(),
            key,
            owner,
            position,
            label: Default::default(),
            stored_claims: Arc::default(),
        };
        let (preview, compiled) = match action {
            Action::Put(form) => {
                let entry = form.compile(caller, &target.id, owner.as_ref(), registry, limits)?;
                (entry.preview(&target.id, previous), CompiledChange::Entry(entry.into()))
            }
            Action::PutDocument(content, label) => {
                let label = document_label(caller, label.as_slice(), registry)?;
                let new = DocumentVersion::parse(&target.id, content.clone(), label, registry, limits)?;
                preview_document(registry, caller, &target.id, Some(new.clone()));
                (None, CompiledChange::Document(new.into()))
            }
            Action::PutPrincipal(form) => {
                let principal = name.id.parse()?;
                let record = form.clone().into_record(&principal, &registry.access.policy)?;
                (
                    Some((plain_meta(principal), EntryContent::Principal(record.clone()))),
                    CompiledChange::Principal(record),
                )
            }
            Action::Delete => return Ok(()),
        };
        if let Some((meta, content)) = preview {
            let meta =
                EntryMetadata { key, position, label: registry.label_with_imports(&meta.label, &content), ..meta };
            registry.apply(RegistryChange { kind: name.kind, meta, content: Some(content) });
        }
        if name.kind == Kind::Vocabulary {
            preview_importers(registry, &target.id, caller);
        }
        self.writes.push((index, compiled));
        Ok(())
    }

    fn knowledge_edits(&self) -> KnowledgeEdits {
        let written = self.writes.iter().filter_map(|(index, compiled)| match compiled {
            CompiledChange::Document(new) => Some((&self.changes[*index], Some(DocumentVersion::clone(new)))),
            _ => None,
        });
        let deleted = self.changes.iter().filter(|change| change.is_deletion() && change.name.kind == Kind::Knowledge);
        written
            .chain(deleted.map(|change| (change, None)))
            .map(|(change, new)| (change.target.id.clone(), new))
            .collect()
    }
}

impl Registry {
    /// The knowledge goes first, as filters are checked against it.
    pub(super) async fn plan(&self, caller: &Principal, changes: &Arc<[Change]>) -> Result<Plan> {
        let basis = self.replica.fresh().await?;
        let planner = Planner {
            caller: caller.clone(),
            changes: Arc::clone(changes),
            limits: self.replica.limits,
            registry: Snapshot::clone(&basis),
            writes: Vec::new(),
        };
        let mut planner =
            self.workers.run(caller.name(), move || planner.compile_kinds(|kind| kind == Kind::Knowledge)).await?;
        let mut knowledge = None;
        if let Some(first) = changes.iter().find(|change| change.name.kind == Kind::Knowledge) {
            let edits = planner.knowledge_edits();
            let is_alone = edits.len() == 1;
            let checked = self.check_knowledge_edits(caller, &basis, edits, first.target.cascade).await;
            let checked = checked.map_err(|error| if is_alone { first.blame(error) } else { error })?;
            checked.apply_to(&mut planner.registry);
            knowledge = Some(checked);
        }
        let planner =
            self.workers.run(caller.name(), move || planner.compile_kinds(|kind| kind != Kind::Knowledge)).await?;
        Ok(Plan { basis, writes: planner.writes, knowledge })
    }
}
