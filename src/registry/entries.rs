//! Writing, reading, listing and deleting, for any kind of entry.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::form::{Admission, Reading};
use super::{Form, Registry, Target, Versioned, subscription};
use crate::access::Principal;
use crate::model::{Entry, Error, Id, Owner, Result};
use crate::routing::{Shelf, Snapshot};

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

pub(super) fn read<F: Form>(
    reader: &Principal,
    snapshot: &Snapshot,
    id: &Id,
    is_creator: bool,
) -> Result<Versioned<F>> {
    let entry = F::shelf(snapshot).require(id)?;
    Ok(Versioned::new(F::show(entry, &Reading { reader, snapshot, is_creator }), &entry.stamp, is_creator))
}

impl Registry {
    pub async fn get<F: Form>(&self, caller: &Principal, id: &Id) -> Result<Versioned<F>> {
        read(caller, &*self.replica.fresh().await?, id, false)
    }

    pub async fn list<F: Form>(&self, caller: &Principal, listing: &Listing) -> Result<Page<F>> {
        let snapshot = self.replica.fresh().await?;
        let reading = Reading { reader: caller, snapshot: &snapshot, is_creator: false };
        Ok(listing.page(F::shelf(&snapshot), |entry| F::show(entry, &reading)))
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
        let owner = owner.cloned();
        let prepared = form.prepare(self).await?;
        let mut transaction = self.begin().await?;
        let stamp = transaction.claim(caller, F::KIND, target, owner.as_ref()).await?;
        let snapshot = transaction.snapshot();
        let previous = F::shelf(&snapshot).get(&target.id).map(|entry| &entry.spec);
        let item = F::admit(prepared, &Admission { caller, stamp: &stamp, previous, snapshot: &snapshot })?;
        transaction.push(F::KIND, stamp, Some(item));
        read(caller, &*transaction.commit().await?, &target.id, previous.is_none())
    }

    /// With `cascade`, subscriptions stop naming the entry, and those that named nothing else go with it.
    pub async fn delete<F: Form>(&self, caller: &Principal, target: &Target, cascade: bool) -> Result<()> {
        caller.may_handle(F::KIND)?;
        let mut transaction = self.begin().await?;
        let stamp = transaction.existing(caller, F::KIND, target)?;
        subscription::let_go_of(&mut transaction, F::KIND, &target.id, cascade)?;
        let stamp = transaction.renewed(stamp);
        transaction.push(F::KIND, stamp, None);
        transaction.commit().await.map(drop)
    }
}
