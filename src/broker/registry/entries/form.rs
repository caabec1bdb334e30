//! The trait that each kind of entry implements, so that one set of operations serves them all.
//!
//! A write calls [`Form::precheck`], [`Form::build`] and [`Form::after_write`], in that order. Only the last of them
//! runs under the log's lock. A read calls [`Form::show`] and then [`Form::add_runtime_state`].

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::broker::registry::Registry;
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::Principal;
use crate::engine::routing::{EntryContent, EntryTable, Snapshot, VisibleRegistry};
use crate::model::forms::HasIdentity;
use crate::model::{Entry, Id, Kind, Limits, Marking, Result};

/// Converts between an entry as callers write and read it, and the compiled entry that a [`Snapshot`] holds.
///
/// Whatever is read can be written back.
pub trait Form: HasIdentity + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    /// The compiled entry.
    type Spec: Send + Sync;

    /// The snapshot's table of entries of this kind.
    fn table(snapshot: &Snapshot) -> &EntryTable<Self::Spec>;

    /// The entry's `name`, in which a list's search looks.
    fn name(spec: &Self::Spec) -> Option<&str>;

    /// The `label` that the form states.
    fn label(&self) -> Option<&Marking>;

    /// Makes the checks that need no snapshot. They may use the network, for example to resolve a webhook's host.
    fn precheck(&self, _: &Registry) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Asks the server that the entry names for its consent, before the caller writes the entry under this id.
    fn ask_consent(&self, _: &Registry, _: &Principal, _: &Id) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Validates the form against the vocabularies, and compiles it.
    ///
    /// It runs on a worker, outside the log's lock. It runs again if the vocabularies, the principals or the entry
    /// change before the lock is taken.
    fn build(self, context: &BuildContext<'_, Self::Spec>) -> Result<EntryContent>;

    /// Makes the further checks and changes that the entry calls for, in the transaction that has just written it.
    fn after_write(_: &mut Transaction<'_>, _: &Target) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Turns a compiled entry back into a form, without what the caller may not see. It runs on a worker.
    fn show(entry: &Entry<Self::Spec>, reading: &ViewContext<'_>) -> Self;

    /// Adds what only the database knows, such as the length of a queue, to forms that are about to be shown.
    fn add_runtime_state(
        _: &mut [Self],
        _: &Registry,
        _: &Principal,
        _: &Snapshot,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// What [`Form::build`] needs beside the form.
pub struct BuildContext<'a, T> {
    pub caller: &'a Principal,
    pub id: &'a Id,
    /// The entry that is being replaced, if there is one.
    pub previous: Option<&'a Entry<T>>,
    /// The registry as the entry's owner sees it.
    pub visible: VisibleRegistry<'a>,
    pub limits: &'a Limits,
}

/// Whom an entry is shown to, and what of the registry they see.
pub struct ViewContext<'a> {
    pub caller: &'a Principal,
    pub visible: VisibleRegistry<'a>,
    /// Whether the caller has created the entry in this request.
    pub is_creator: bool,
}
