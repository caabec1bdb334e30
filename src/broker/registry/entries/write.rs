//! Creating and replacing entries of any kind.
//!
//! Compiling an entry can be slow, and the log's lock stops all publishing. So a write is optimistic: it compiles on a
//! worker, then takes the lock, and starts again if anything that it compiled against has changed in between.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::form::{BuildContext, Form};
use super::read::ReadPurpose;
use crate::broker::registry::Registry;
use crate::broker::registry::checks::check_reference;
use crate::broker::registry::request::{EntryView, Target, Versioned};
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::{Principal, Role};
use crate::engine::routing::{EntryContent, EntryReference, RegistryChange, Snapshot};
use crate::model::forms::ConsumerForm;
use crate::model::{EntryMetadata, Error, Id, Key, Kind, Label, Limits, Owner, Position, Result, StoredClaims};

/// A form that has been compiled for its owner.
pub struct CompiledEntry {
    content: EntryContent,
    pub owner: Owner,
    label: Label,
    stored_claims: StoredClaims,
}

/// All that one request writes.
struct CompiledWrite {
    compiled: CompiledEntry,
    /// A new consumer that the entry names, with its id.
    companion: Option<(Id, CompiledEntry)>,
}

/// The outcome of compiling, from which the routes of a change can be surveyed.
pub trait Compiled: Send + 'static {
    /// The entry as it will be written, but for its key and its position. `previous` is its metadata so far.
    fn preview(&self, id: &Id, previous: Option<&EntryMetadata>) -> Option<(EntryMetadata, EntryContent)>;
}

/// An amendment of an existing entry.
impl Compiled for EntryContent {
    fn preview(&self, _: &Id, previous: Option<&EntryMetadata>) -> Option<(EntryMetadata, EntryContent)> {
        Some((previous?.clone(), self.clone()))
    }
}

impl Compiled for CompiledWrite {
    fn preview(&self, id: &Id, previous: Option<&EntryMetadata>) -> Option<(EntryMetadata, EntryContent)> {
        self.compiled.preview(id, previous)
    }
}

impl Compiled for CompiledEntry {
    fn preview(&self, id: &Id, _: Option<&EntryMetadata>) -> Option<(EntryMetadata, EntryContent)> {
        let Self { content, owner, label, stored_claims } = self;
        let meta = EntryMetadata {
            id: id.clone(),
            key: Key::default(),
            owner: owner.clone(),
            position: Position::default(),
            label: label.clone(),
            stored_claims: stored_claims.clone().into(),
        };
        Some((meta, content.clone()))
    }
}

/// The versions of all that compiling an entry depends on. While they are the same, the result is still valid.
#[derive(PartialEq)]
pub struct CompileInputs {
    vocabularies: Position,
    principals: Position,
    entry: Option<Position>,
}

impl CompileInputs {
    pub fn of(snapshot: &Snapshot, kind: Kind, id: &Id) -> Self {
        Self {
            vocabularies: snapshot.vocabulary_position,
            principals: snapshot.access.position,
            entry: snapshot.meta(kind, id).map(|meta| meta.position),
        }
    }
}

/// Works out the entry's owner, label and stored claims, and compiles the form with what that owner may see.
pub fn compile<F: Form>(
    form: F,
    caller: &Principal,
    id: &Id,
    named_owner: Option<&Owner>,
    snapshot: &Snapshot,
    limits: &Limits,
) -> Result<CompiledEntry> {
    let previous = F::table(snapshot).get(id).map(|entry| &**entry);
    let access = &snapshot.access;
    let owner = previous.map(|entry| &entry.meta.owner).or(named_owner).unwrap_or(caller.name()).clone();
    let label = access.policy.parse_whole_label(form.label()).map_err(|error| error.in_field("label"))?;
    let stored_claims = access.claims_to_store(caller, &owner, previous.map(|entry| &*entry.meta.stored_claims));
    let stored_claims = StoredClaims { kind: Some(F::KIND), ..stored_claims };
    // A vocabulary acts for nobody and any administrator may write it, so it is compiled with what the caller sees.
    let reader = if owner == *caller.name() || F::KIND == Kind::Vocabulary {
        access.caller_reader(caller)
    } else {
        let claims = access
            .record(&owner)
            .map_or(stored_claims.claims.clone(), |record| access.cap_claims(&stored_claims.claims, record));
        Role::require(F::KIND, &claims, &format!("its owner `{owner}`"))?;
        access.stored_claims_reader(&owner, &stored_claims).as_if_active()
    };
    let content = form.build(&BuildContext { caller, id, previous, visible: snapshot.visible_to(reader), limits })?;
    Ok(CompiledEntry { content, owner, label, stored_claims })
}

impl Transaction<'_> {
    /// Writes an entry under the metadata that was claimed for it. Returns the entries that it names.
    pub fn write_compiled(
        &mut self,
        kind: Kind,
        meta: EntryMetadata,
        compiled: CompiledEntry,
    ) -> Result<Vec<EntryReference>> {
        let CompiledEntry { content, label, stored_claims, .. } = compiled;
        let references = content.references();
        self.write(kind, EntryMetadata { label, stored_claims: stored_claims.into(), ..meta }, Some(content))?;
        Ok(references)
    }

    /// Checks that the entries which a written one names are there, and are open to its owner.
    pub fn check_references(&self, kind: Kind, id: &Id, references: &[EntryReference]) -> Result<()> {
        let meta = self.after.meta(kind, id).ok_or_else(|| kind.not_found(id))?;
        references.iter().try_for_each(|reference| check_reference(reference, meta, &self.after))
    }
}

impl Registry {
    /// Creates or replaces an entry.
    pub async fn put<F: Form>(&self, caller: &Principal, target: &Target, form: F) -> Result<Versioned<EntryView<F>>> {
        self.put_with_consumer(caller, target, form, None).await
    }

    /// Works as [`Self::put`], and also creates a consumer that the entry names. Either both are written, or neither.
    pub async fn put_with_consumer<F: Form>(
        &self,
        caller: &Principal,
        target: &Target,
        form: F,
        consumer: Option<(Id, ConsumerForm)>,
    ) -> Result<Versioned<EntryView<F>>> {
        // An error may quote the form, so it carries the form's label into the audit log.
        let label = self.replica.cached().access.policy.parse_label_parts(form.label()).unwrap_or_default();
        self.write(caller, target, form, consumer).await.map_err(|error| Error { label, ..error })
    }

    /// Makes the checks of a write that come before compiling.
    pub(in crate::broker::registry) async fn precheck_write<F: Form>(
        &self,
        caller: &Principal,
        target: &Target,
        form: &F,
    ) -> Result<()> {
        caller.require_role_for(F::KIND)?;
        if let Some(stated) = form.stated_id().filter(|stated| **stated != target.id) {
            let problem = format!("the body says `{stated}`; leave it out, or PUT the entry at that id");
            return Err(Error::invalid(problem).in_field("id"));
        }
        if form.stated_owner().is_some_and(|owner| owner != caller.name()) {
            if let Some(meta) = self.replica.cached().meta(F::KIND, &target.id) {
                caller.require_owner_or_admin(F::KIND, meta)?;
            }
            caller.require_admin_to_name_owner()?;
        }
        form.precheck(self).await?;
        form.ask_consent(self, caller, &target.id).await
    }

    async fn write<F: Form>(
        &self,
        caller: &Principal,
        target: &Target,
        form: F,
        consumer: Option<(Id, ConsumerForm)>,
    ) -> Result<Versioned<EntryView<F>>> {
        self.precheck_write(caller, target, &form).await?;
        if let Some((_, consumer)) = &consumer {
            caller.require_role_for(Kind::Consumer)?;
            consumer.precheck(self).await?;
        }
        let mut named_owner = form.stated_owner().cloned();
        loop {
            let author = caller.clone();
            let id = target.id.clone();
            let limits = self.replica.limits;
            let stated = form.clone();
            let owner = named_owner.clone();
            let companion = consumer.clone();
            let build = move |snapshot: &Snapshot| {
                let companion = companion.clone().map(|(id, form)| {
                    compile(form, &author, &id, owner.as_ref(), snapshot, &limits).map(|compiled| (id, compiled))
                });
                let compiled = compile(stated.clone(), &author, &id, owner.as_ref(), snapshot, &limits)?;
                Ok(CompiledWrite { compiled, companion: companion.transpose()? })
            };
            let (mut transaction, CompiledWrite { compiled, companion }) =
                self.compile_and_begin(caller, F::KIND, &target.id, build).await?;
            if let Some((id, consumer)) = companion {
                let meta =
                    transaction.claim_id(caller, Kind::Consumer, &Target::new(id), Some(&consumer.owner)).await?;
                transaction.write_compiled(Kind::Consumer, meta, consumer)?;
            }
            let meta = transaction.claim_id(caller, F::KIND, target, named_owner.as_ref()).await?;
            // An administrator is writing under an id that is reserved for another owner. Compile again for that owner.
            if meta.owner != compiled.owner {
                named_owner = Some(meta.owner);
                continue;
            }
            let purpose = ReadPurpose::of_write(caller, F::KIND, &target.id, &transaction.before);
            let references = transaction.write_compiled(F::KIND, meta, compiled)?;
            transaction.check_references(F::KIND, &target.id, &references)?;
            F::after_write(&mut transaction, target).await?;
            return self.read(caller, transaction.commit().await?, &target.id, purpose).await;
        }
    }

    /// Runs `build` on a worker, and then begins a transaction in which its result is still valid.
    ///
    /// It repeats both if the entry, a vocabulary or a principal's record changes before it has the lock.
    pub(in crate::broker::registry) async fn compile_and_begin<T: Compiled>(
        &self,
        caller: &Principal,
        kind: Kind,
        id: &Id,
        build: impl Fn(&Snapshot) -> Result<T> + Send + Sync + 'static,
    ) -> Result<(Transaction<'_>, T)> {
        self.wait_for_composites(caller, kind, id).await?;
        let build = Arc::new(build);
        loop {
            let snapshot = self.replica.fresh().await?;
            let build = Arc::clone(&build);
            if let Some(meta) = snapshot.meta(kind, id) {
                caller.require_owner_or_admin(kind, meta)?;
            }
            let inputs = CompileInputs::of(&snapshot, kind, id);
            let (own_id, limits) = (id.clone(), self.replica.limits);
            let prepare = move || {
                let compiled = build(&snapshot)?;
                let preview = compiled.preview(&own_id, snapshot.meta(kind, &own_id));
                let tables =
                    preview.iter().flat_map(|(_, content)| snapshot.tables_missing_for(&own_id, content)).collect();
                let change = preview.map(|(meta, content)| RegistryChange { kind, meta, content: Some(content) });
                Ok((change.and_then(|change| snapshot.survey_routes(change, &limits)), tables, compiled))
            };
            let (survey, tables, compiled): (_, Vec<Key>, _) = self.workers.run(caller.name(), prepare).await?;
            let mut read_ahead = BTreeMap::new();
            for source in tables {
                read_ahead.insert(source, self.replica.store.read_table(source).await?);
            }
            let mut transaction = self.begin(Some(caller)).await?;
            (transaction.survey, transaction.read_ahead) = (survey, read_ahead);
            if CompileInputs::of(&transaction.before, kind, id) == inputs {
                return Ok((transaction, compiled));
            }
        }
    }
}
