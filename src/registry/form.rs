//! What each kind of entry supplies, so that one set of use cases serves them all.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Registry;
use crate::access::Principal;
use crate::model::{Entry, Id, Kind, Owner, Position, Result, Stamp};
use crate::routing::{Item, Shelf, Snapshot};

/// An entry as callers write it and read it. What is read can be written back.
pub trait Form: Serialize + DeserializeOwned + Send + Sized + 'static {
    const KIND: Kind;
    /// Fields of the API that this version does not have.
    const UNSUPPORTED: &[&str];

    type Spec: Send + Sync;
    /// The form once it is checked on its own.
    type Prepared: Send;

    fn shelf(snapshot: &Snapshot) -> &Shelf<Self::Spec>;

    /// The `id` and `owner` that the form states.
    fn identity(&self) -> (Option<&Id>, Option<&Owner>);

    /// Checks all that does not depend on other entries. Runs outside the log's lock.
    fn prepare(self, registry: &Registry) -> impl Future<Output = Result<Self::Prepared>> + Send;

    /// Checks the rest, and makes what is stored. Runs under the log's lock, so it must be quick.
    fn admit(prepared: Self::Prepared, admission: &Admission<'_, Self::Spec>) -> Result<Item>;

    fn show(entry: &Entry<Self::Spec>, reading: &Reading<'_>) -> Self;
}

pub struct Admission<'a, T> {
    pub caller: &'a Principal,
    /// The entry's, as it will be.
    pub stamp: &'a Stamp,
    /// What it replaces.
    pub previous: Option<&'a T>,
    pub snapshot: &'a Snapshot,
}

pub struct Reading<'a> {
    pub reader: &'a Principal,
    pub snapshot: &'a Snapshot,
    /// The reader has just created the entry.
    pub is_creator: bool,
}

/// A resource, with where in the log it last changed.
pub struct Versioned<T> {
    pub value: T,
    pub id: Id,
    pub version: Position,
    pub is_new: bool,
}

impl<T> Versioned<T> {
    pub(super) fn new(value: T, stamp: &Stamp, is_new: bool) -> Self {
        Self { value, id: stamp.id.clone(), version: stamp.position, is_new }
    }
}
