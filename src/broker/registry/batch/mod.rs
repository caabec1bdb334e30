//! Several changes of the registry that are committed together, or not at all.
//!
//! A batch is optimistic, as a single write is. `plan` compiles its changes outside the log's lock, each against a copy
//! of the registry that has the ones before it. `write` then makes them in one transaction, with the same steps and
//! checks as single writes have. If anything that the plan rests on has changed in between, the batch starts again. A dry
//! run does all of that, and drops the transaction.
//!
//! `sets` remembers which entries were applied under a name, and finds those to prune.

mod any_form;
mod plan;
mod sets;
mod write;

use std::sync::Arc;

use hashbrown::HashSet;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use self::any_form::AnyForm;
pub use self::sets::SetUpdate;
use super::Registry;
use super::entries::ReadPurpose;
use super::principals::principal_form;
use super::request::{Precondition, Target};
use crate::engine::access::Principal;
use crate::engine::routing::Snapshot;
use crate::model::forms::PrincipalForm;
use crate::model::{Content, EntryMetadata, EntryName, Error, KINDS, Kind, Marking, Owner, Result, kind_name};

/// Publishing waits while a batch is written.
const MAX_CHANGES: usize = 1000;

pub struct Batch {
    pub changes: Vec<Change>,
    pub set: Option<SetUpdate>,
    pub is_dry_run: bool,
}

#[derive(Clone)]
pub struct Change {
    name: EntryName,
    target: Target,
    action: Action,
    /// The owner to write it for, if that is stated or its id is reserved for them.
    owner: Option<Owner>,
    /// Its index in the request. A deletion that pruning has added has none.
    index: Option<usize>,
}

#[derive(Clone)]
pub enum Action {
    Put(Arc<dyn AnyForm>),
    PutDocument(Content, Option<Marking>),
    PutPrincipal(PrincipalForm),
    Delete,
}

/// What a batch has done to one entry, or in a dry run would do.
#[derive(Serialize, ToSchema)]
pub struct AppliedChange {
    kind: &'static str,
    id: String,
    /// `created`, `replaced`, `deleted` or `pruned`.
    result: &'static str,
    /// What a `PUT` of the entry would answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    entry: Option<Value>,
}

fn meta_of<'a>(snapshot: &'a Snapshot, name: &EntryName) -> Option<&'a EntryMetadata> {
    match name.kind {
        Kind::Principal => snapshot.access.records.get(&name.id.parse::<Owner>().ok()?).map(|entry| &entry.meta),
        kind => snapshot.meta(kind, &name.stored_id().ok()?),
    }
}

impl Change {
    pub fn new(
        index: Option<usize>,
        name: EntryName,
        action: Action,
        precondition: Precondition,
        cascade: bool,
    ) -> Result<Self> {
        let owner = if let Action::Put(form) = &action { form.owner().cloned() } else { None };
        Ok(Self { target: Target { id: name.stored_id()?, precondition, cascade }, name, action, owner, index })
    }

    fn is_deletion(&self) -> bool {
        matches!(self.action, Action::Delete)
    }

    /// Says which change an error is about.
    fn blame(&self, error: Error) -> Error {
        match self.index {
            Some(index) => error.in_field(&format!("changes[{index}]")),
            None => error.within(format_args!("pruning {}", self.name)),
        }
    }
}

impl Registry {
    /// Makes all changes, or none. The results are in the order of the changes, followed by what was pruned.
    pub async fn apply(&self, caller: &Principal, batch: Batch) -> Result<Vec<AppliedChange>> {
        // An error may quote any of the forms, so it carries all their labels into the audit log.
        let snapshot = self.replica.cached();
        let policy = &snapshot.access.policy;
        let stated = batch.changes.iter().filter_map(|change| match &change.action {
            Action::Put(form) => form.stated_label(),
            Action::PutDocument(_, label) => label.as_ref(),
            _ => None,
        });
        let valid = stated.filter(|marking| policy.parse_label_parts(Some(*marking)).is_ok());
        let label = policy.parse_label_parts(valid).unwrap_or_default();
        self.commit_batch(caller, batch).await.map_err(|error| Error { label, ..error })
    }

    async fn commit_batch(
        &self,
        caller: &Principal,
        Batch { mut changes, set, is_dry_run }: Batch,
    ) -> Result<Vec<AppliedChange>> {
        self.precheck_batch(caller, &changes).await?;
        loop {
            let members = self.members_of(caller, set.as_ref()).await?;
            let pruned = self.prunable(caller, set.as_ref(), &members, &changes).await?;
            let all: Arc<[Change]> = changes.iter().cloned().chain(pruned).collect();
            let changes_knowledge = all.iter().any(|change| change.name.kind == Kind::Knowledge);
            let _guard = if changes_knowledge { Some(self.knowledge_lock.lock().await) } else { None };
            let plan = self.plan(caller, &all).await?;
            if !is_dry_run {
                self.wait_before_writing(caller, &all, changes_knowledge).await?;
            }
            let mut transaction = self.begin(Some(caller)).await?;
            if !plan.holds_for(&transaction.before, &all)
                || !transaction.has_members(caller, set.as_ref(), &members).await?
            {
                continue;
            }
            if let Some((index, owner)) = transaction.write_batch(caller, &all, plan).await? {
                changes[index].owner = Some(owner);
                continue;
            }
            if let Some(set) = &set {
                transaction.update_set(caller, set, &members).await?;
            }
            let before = Arc::clone(&transaction.before);
            let after = if is_dry_run { transaction.abandon() } else { transaction.commit().await? };
            let mut results = Vec::new();
            for change in &*all {
                results.push(self.result_of(caller, change, &before, &after).await?);
            }
            return Ok(results);
        }
    }

    async fn precheck_batch(&self, caller: &Principal, changes: &[Change]) -> Result<()> {
        if changes.len() > MAX_CHANGES {
            return Err(Error::over_limit(format!(
                "one transaction may change {MAX_CHANGES} entries, and not {}",
                changes.len()
            )));
        }
        // Even an empty batch takes the log's lock, so it needs some role that may write.
        if KINDS.iter().all(|(kind, _)| caller.require_role_for(*kind).is_err()) {
            return Err(Error::forbidden("the caller has no role that may change the registry"));
        }
        let mut names = HashSet::new();
        for change in changes {
            let checked = match &change.action {
                _ if !names.insert(&change.name) => Err(Error::invalid(format!("{} is changed twice", change.name))),
                Action::Put(form) => form.precheck(self, caller, &change.target).await,
                _ => caller.require_role_for(change.name.kind),
            };
            checked.map_err(|error| change.blame(error))?;
        }
        Ok(())
    }

    /// Waits for what single writes of these entries would wait for.
    async fn wait_before_writing(&self, caller: &Principal, changes: &[Change], changes_knowledge: bool) -> Result<()> {
        for change in changes {
            self.wait_for_composites(caller, change.name.kind, &change.target.id).await?;
        }
        if changes_knowledge { self.wait_for_holds().await } else { Ok(()) }
    }

    async fn result_of(
        &self,
        caller: &Principal,
        change: &Change,
        before: &Snapshot,
        after: &Arc<Snapshot>,
    ) -> Result<AppliedChange> {
        let Change { name, target: Target { id, .. }, .. } = change;
        let entry = match &change.action {
            Action::Put(form) => {
                let purpose = ReadPurpose::of_write(caller, name.kind, id, before);
                Some(form.read(self, caller, Arc::clone(after), id, purpose).await?)
            }
            Action::PutDocument(..) => Some(json!(self.report_on(caller, Arc::clone(after), id, None).await?.value)),
            Action::PutPrincipal(_) => {
                after.access.records.get(&name.id.parse::<Owner>()?).map(|it| json!(principal_form(it)))
            }
            Action::Delete => None,
        };
        let result = match (change.is_deletion(), change.index, meta_of(before, name)) {
            (true, None, _) => "pruned",
            (true, ..) => "deleted",
            (false, _, None) => "created",
            (false, ..) => "replaced",
        };
        Ok(AppliedChange { kind: kind_name(name.kind), id: name.id.clone(), result, entry })
    }
}

/// Attempts each item, and those that fail again, for as long as others succeed. One may need another to go first.
fn in_rounds<T: Copy>(mut waiting: Vec<T>, mut attempt: impl FnMut(T) -> Result<()>) -> Result<()> {
    loop {
        let count = waiting.len();
        let mut first_error = None;
        waiting.retain(|item| attempt(*item).map_err(|error| _ = first_error.get_or_insert(error)).is_err());
        match first_error {
            None => return Ok(()),
            Some(error) if waiting.len() == count => return Err(error),
            Some(_) => {}
        }
    }
}
