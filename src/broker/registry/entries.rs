//! Writing, reading, listing and deleting, for any kind of entry.

use std::sync::Arc;

use super::admission::check_reference;
use super::form::{Draft, Reading};
use super::transaction::Transaction;
use super::{ConsumerForm, EntryView, Form, ListRequest, Listed, Registry, Target, Versioned};
use crate::engine::access::{Principal, Role};
use crate::engine::routing::{EntryContent, Snapshot};
use crate::model::{EntryMetadata, Error, Id, Kind, Label, Limits, Owner, Result, StoredClaims};

/// Why an entry is shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Reading,
    /// All that it holds is the caller's own words, whatever its label.
    Creation,
    /// Likewise, beside what the caller could see before.
    Replacement,
    Change,
}

/// A form, compiled for its owner.
struct Built {
    item: EntryContent,
    owner: Owner,
    label: Label,
    standing: StoredClaims,
}

fn build<F: Form>(
    form: F,
    caller: &Principal,
    id: &Id,
    named: Option<&Owner>,
    snapshot: &Snapshot,
    limits: &Limits,
) -> Result<Built> {
    let previous = F::shelf(snapshot).get(id).map(|entry| &**entry);
    let access = &snapshot.access;
    let owner = previous.map(|entry| &entry.meta.owner).or(named).unwrap_or(caller.name()).clone();
    let label = access.policy.parse_whole_label(form.label()).map_err(|error| error.in_field("label"))?;
    let standing = access.claims_to_store(caller, &owner, previous.map(|entry| &*entry.meta.stored_claims));
    let standing = StoredClaims { kind: Some(F::KIND), ..standing };
    // A vocabulary acts for nobody, and is any administrator's to write.
    let reader = if owner == *caller.name() || F::KIND == Kind::Vocabulary {
        access.caller_reader(caller)
    } else {
        let claims =
            access.record(&owner).map_or(standing.claims.clone(), |record| access.cap_claims(&standing.claims, record));
        Role::require(F::KIND, &claims, &format!("its owner `{owner}`"))?;
        access.stored_claims_reader(&owner, &standing).as_if_active()
    };
    let item = form.build(&Draft { caller, id, previous, seen: snapshot.visible_to(reader), limits })?;
    Ok(Built { item, owner, label, standing })
}

impl Registry {
    /// Showing an entry checks it against its vocabularies, which is work for a worker.
    pub(super) async fn read<F: Form>(
        &self,
        reader: &Principal,
        snapshot: Arc<Snapshot>,
        id: &Id,
        occasion: Occasion,
    ) -> Result<Versioned<EntryView<F>>> {
        let caller = reader;
        let basis = Arc::clone(&snapshot);
        let reader = reader.clone();
        let id = id.clone();
        let is_creator = occasion == Occasion::Creation;
        let read = move || {
            let entry = F::shelf(&snapshot).require(&id)?;
            let seen = snapshot.visible_to(snapshot.access.caller_reader(&reader));
            let shown = match (seen.require_visible(F::KIND, &id), occasion) {
                (Err(refusal), Occasion::Reading) => return Err(refusal),
                (Err(refusal), Occasion::Change) => EntryView::Withheld {
                    id,
                    owner: entry.meta.owner.clone(),
                    warnings: [format!("it is changed, but not shown: {refusal}")],
                },
                _ => EntryView::Whole(F::show(entry, &Reading { reader: &reader, seen, is_creator })),
            };
            Ok(Versioned::new(shown, &entry.meta, is_creator))
        };
        let mut read = self.workers.run(read).await?;
        if !is_creator && let EntryView::Whole(form) = &mut read.value {
            F::complete(std::slice::from_mut(form), self, caller, &basis).await?;
        }
        Ok(read)
    }

    pub async fn get<F: Form>(&self, caller: &Principal, id: &Id) -> Result<Versioned<EntryView<F>>> {
        self.read(caller, self.replica.fresh().await?, id, Occasion::Reading).await
    }

    pub async fn list<F: Form>(&self, caller: &Principal, listing: ListRequest) -> Result<Listed<F>> {
        let reader = caller.clone();
        let snapshot = self.replica.fresh().await?;
        let basis = Arc::clone(&snapshot);
        let list = move || {
            let seen = snapshot.visible_to(snapshot.access.caller_reader(&reader));
            let reading = Reading { reader: &reader, seen, is_creator: false };
            Ok(listing.page(
                F::shelf(&snapshot),
                |id| seen.is_visible(F::KIND, id),
                F::name,
                |entry| F::show(entry, &reading),
            ))
        };
        let mut page = self.workers.run(list).await?;
        F::complete(&mut page.items, self, caller, &basis).await?;
        Ok(page)
    }

    /// Creates or replaces.
    pub async fn put<F: Form>(&self, caller: &Principal, target: &Target, form: F) -> Result<Versioned<EntryView<F>>> {
        self.put_with_consumer(caller, target, form, None).await
    }

    /// As [`Self::put`], together with a new consumer that the entry names. Neither is written without the other.
    pub async fn put_with_consumer<F: Form>(
        &self,
        caller: &Principal,
        target: &Target,
        form: F,
        consumer: Option<(Id, ConsumerForm)>,
    ) -> Result<Versioned<EntryView<F>>> {
        let label = self.replica.cached().access.policy.parse_label_parts(form.label()).unwrap_or_default();
        self.write(caller, target, form, consumer).await.map_err(|error| Error { label, ..error })
    }

    async fn write<F: Form>(
        &self,
        caller: &Principal,
        target: &Target,
        form: F,
        consumer: Option<(Id, ConsumerForm)>,
    ) -> Result<Versioned<EntryView<F>>> {
        caller.require_role_for(F::KIND)?;
        let (stated_id, owner) = form.identity();
        if let Some(stated) = stated_id.filter(|stated| **stated != target.id) {
            return Err(Error::invalid(format!(
                "`id`: the body says `{stated}`; leave it out, or PUT the entry at that id"
            )));
        }
        if owner.is_some_and(|owner| owner != caller.name()) {
            if let Some(meta) = self.replica.cached().meta(F::KIND, &target.id) {
                caller.require_owner_or_admin(F::KIND, meta)?;
            }
            caller.require_admin_to_name_owner()?;
        }
        form.screen(self).await?;
        if let Some((_, consumer)) = &consumer {
            caller.require_role_for(Kind::Consumer)?;
            consumer.screen(self).await?;
        }
        let mut named = owner.cloned();
        loop {
            let author = caller.clone();
            let id = target.id.clone();
            let limits = self.replica.limits;
            let stated = form.clone();
            let owner = named.clone();
            let beside = consumer.clone();
            let build = move |snapshot: &Snapshot| {
                let beside = beside.clone().map(|(id, form)| {
                    build(form, &author, &id, owner.as_ref(), snapshot, &limits).map(|built| (id, built))
                });
                Ok((build(stated.clone(), &author, &id, owner.as_ref(), snapshot, &limits)?, beside.transpose()?))
            };
            let (mut transaction, (built, beside)) = self.begin_with(caller, F::KIND, &target.id, build).await?;
            if let Some((id, Built { item, owner, label, standing })) = beside {
                let meta = transaction.claim(caller, Kind::Consumer, &Target::new(id), Some(&owner)).await?;
                transaction.push(
                    Kind::Consumer,
                    EntryMetadata { label, stored_claims: standing.into(), ..meta },
                    Some(item),
                )?;
            }
            let meta = transaction.claim(caller, F::KIND, target, named.as_ref()).await?;
            // An administrator writes under an id that stays with someone else.
            if meta.owner != built.owner {
                named = Some(meta.owner);
                continue;
            }
            let meta = EntryMetadata { label: built.label, stored_claims: built.standing.into(), ..meta };
            for reference in &built.item.references() {
                // A consumer may be its own `notify`.
                if (reference.kind, &reference.id) != (F::KIND, &target.id) {
                    check_reference(reference, &meta, &transaction.after)?;
                }
            }
            let before = &transaction.before;
            let occasion = match before.visible_to(before.access.caller_reader(caller)).is_visible(F::KIND, &target.id)
            {
                _ if meta.is_first_version() => Occasion::Creation,
                true => Occasion::Replacement,
                false => Occasion::Change,
            };
            transaction.push(F::KIND, meta, Some(built.item))?;
            F::follow_up(&mut transaction, target).await?;
            return self.read(caller, transaction.commit().await?, &target.id, occasion).await;
        }
    }

    /// Takes the log's lock, with what `build` has made of the entry, the vocabularies and the principals as they are under it.
    pub(super) async fn begin_with<T: Send + 'static>(
        &self,
        caller: &Principal,
        kind: Kind,
        id: &Id,
        build: impl Fn(&Snapshot) -> Result<T> + Send + Sync + 'static,
    ) -> Result<(Transaction<'_>, T)> {
        self.await_composites(caller, kind, id).await?;
        let build = Arc::new(build);
        let version = |snapshot: &Snapshot| {
            (snapshot.vocabulary_position, snapshot.access.position, snapshot.meta(kind, id).map(|meta| meta.position))
        };
        loop {
            let basis = self.replica.fresh().await?;
            let build = Arc::clone(&build);
            if let Some(meta) = basis.meta(kind, id) {
                caller.require_owner_or_admin(kind, meta)?;
            }
            let built_on = version(&basis);
            let built = self.workers.run(move || build(&basis)).await?;
            let transaction = self.begin(Some(caller)).await?;
            if version(&transaction.before) == built_on {
                return Ok((transaction, built));
            }
        }
    }

    pub async fn delete<F: Form>(&self, caller: &Principal, target: &Target) -> Result<()> {
        caller.require_role_for(F::KIND)?;
        self.await_composites(caller, F::KIND, &target.id).await?;
        let mut transaction = self.begin(Some(caller)).await?;
        transaction.existing(caller, F::KIND, target)?;
        transaction.delete(caller, F::KIND, &target.id, target.cascade)?;
        transaction.commit().await.map(drop)
    }
}
