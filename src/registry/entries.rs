//! Writing, reading, listing and deleting, for any kind of entry.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::form::{Draft, Reading};
use super::transaction::Transaction;
use super::{Form, Registry, Target, Versioned};
use crate::access::{Principal, is_open_to};
use crate::model::{Entry, Error, Id, Kind, Owner, Result};
use crate::routing::{Need, Reference, Route, RouteQuery, Shelf, Snapshot};

/// Which part of a list is wanted.
pub struct Listing {
    pub after: Option<Id>,
    pub owner: Option<Owner>,
    pub most: usize,
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl Listing {
    pub(super) fn page<T, U>(&self, shelf: &Shelf<T>, show: impl Fn(&Entry<T>) -> U) -> Page<U> {
        let is_wanted = |entry: &&Arc<Entry<T>>| self.owner.as_ref().is_none_or(|owner| *owner == entry.stamp.owner);
        let mut entries = shelf.after(self.after.as_ref()).filter(is_wanted);
        let taken: Vec<_> = entries.by_ref().take(self.most).collect();
        let next = entries.next().and(taken.last()).map(|last| last.stamp.id.to_string());
        Page { items: taken.into_iter().map(|entry| show(entry)).collect(), next }
    }
}

impl Registry {
    /// Showing an entry checks it against its vocabularies, which is work for a worker.
    pub(super) async fn read<F: Form>(
        &self,
        reader: &Principal,
        snapshot: Arc<Snapshot>,
        id: &Id,
        is_creator: bool,
    ) -> Result<Versioned<F>> {
        let (reader, id) = (reader.clone(), id.clone());
        let read = move || {
            let entry = F::shelf(&snapshot).require(&id)?;
            Ok(Versioned::new(
                F::show(entry, &Reading { reader: &reader, snapshot: &snapshot, is_creator }),
                &entry.stamp,
                is_creator,
            ))
        };
        self.workers.run(read).await
    }

    pub async fn get<F: Form>(&self, caller: &Principal, id: &Id) -> Result<Versioned<F>> {
        self.read(caller, self.replica.fresh().await?, id, false).await
    }

    pub async fn list<F: Form>(&self, caller: &Principal, listing: Listing) -> Result<Page<F>> {
        let (reader, snapshot) = (caller.clone(), self.replica.fresh().await?);
        let list = move || {
            Ok(listing.page(F::shelf(&snapshot), |entry| {
                F::show(entry, &Reading { reader: &reader, snapshot: &snapshot, is_creator: false })
            }))
        };
        self.workers.run(list).await
    }

    /// Creates or replaces.
    pub async fn put<F: Form>(&self, caller: &Principal, target: &Target, form: F) -> Result<Versioned<F>> {
        caller.may_handle(F::KIND)?;
        let (stated_id, owner) = form.identity();
        if let Some(stated) = stated_id.filter(|stated| **stated != target.id) {
            return Err(Error::invalid(format!(
                "`id`: the body says `{stated}`; leave it out, or PUT the entry at that id"
            )));
        }
        form.screen(self).await?;
        let (author, id, limits, stated) = (caller.clone(), target.id.clone(), self.replica.limits, form.clone());
        let build = move |snapshot: &Snapshot| {
            let previous = F::shelf(snapshot).get(&id).map(|entry| &**entry);
            stated.clone().build(&Draft { caller: &author, id: &id, previous, snapshot, limits: &limits })
        };
        let (mut transaction, item) = self.begin_with(caller, F::KIND, &target.id, build).await?;
        let stamp = transaction.claim(caller, F::KIND, target, owner).await?;
        item.references()
            .iter()
            .try_for_each(|reference| check_reference(reference, &stamp.owner, &transaction.after))?;
        let is_new = stamp.is_first_version();
        transaction.push(F::KIND, stamp, Some(item));
        F::follow_up(&mut transaction, target).await?;
        self.read(caller, transaction.commit().await?, &target.id, is_new).await
    }

    /// Takes the log's lock, with what `build` has made of the entry and the vocabularies as they are under it.
    pub(super) async fn begin_with<T: Send + 'static>(
        &self,
        caller: &Principal,
        kind: Kind,
        id: &Id,
        build: impl Fn(&Snapshot) -> Result<T> + Send + Sync + 'static,
    ) -> Result<(Transaction<'_>, T)> {
        let build = Arc::new(build);
        let version =
            |snapshot: &Snapshot| (snapshot.vocabulary_position, snapshot.stamp(kind, id).map(|stamp| stamp.position));
        loop {
            let (basis, build) = (self.replica.fresh().await?, Arc::clone(&build));
            basis.stamp(kind, id).map(|stamp| caller.may_change(kind, stamp)).transpose()?;
            let built_on = version(&basis);
            let built = self.workers.run(move || build(&basis)).await?;
            let transaction = self.begin().await?;
            if version(&transaction.before) == built_on {
                return Ok((transaction, built));
            }
        }
    }

    pub async fn delete<F: Form>(&self, caller: &Principal, target: &Target) -> Result<()> {
        caller.may_handle(F::KIND)?;
        let mut transaction = self.begin().await?;
        transaction.existing(caller, F::KIND, target)?;
        transaction.delete(F::KIND, &target.id, target.cascade)?;
        transaction.commit().await.map(drop)
    }

    /// The routes in which the caller has a part.
    pub async fn routes(&self, caller: &Principal, query: RouteQuery) -> Result<Page<Route>> {
        let (reader, snapshot, limits) = (caller.clone(), self.replica.fresh().await?, self.replica.limits);
        let (items, next) = self.workers.run(move || snapshot.routes(&reader, &query, &limits)).await?;
        Ok(Page { items, next: next.map(|cursor| cursor.to_string()) })
    }
}

fn check_reference(Reference { field, kind, id, need }: &Reference, owner: &Owner, snapshot: &Snapshot) -> Result<()> {
    let stamp = snapshot.stamp(*kind, id).ok_or_else(|| Error::invalid(kind.not_found(id)).in_field(field))?;
    let problem = match need {
        Need::Own if stamp.owner != *owner => "",
        Need::Open if !snapshot.consumers.get(id).is_some_and(|consumer| is_open_to(consumer, owner)) => {
            ", and is not `shared`"
        }
        _ => return Ok(()),
    };
    Err(Error::forbidden(format!("`{field}`: the {kind} `{id}` belongs to someone else{problem}")))
}
