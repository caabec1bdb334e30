//! A form of any kind, so that one batch can hold them all.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::broker::registry::Registry;
use crate::broker::registry::entries::{CompiledEntry, Form, ReadPurpose, compile};
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::Principal;
use crate::engine::routing::Snapshot;
use crate::model::{Id, Limits, Marking, Owner, Result};

/// The steps of a write, as [`Form`] has them.
pub trait AnyForm: Send + Sync {
    fn precheck<'a>(
        &'a self,
        registry: &'a Registry,
        caller: &'a Principal,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<()>>;

    /// The owner that the form states.
    fn owner(&self) -> Option<&Owner>;

    /// The label that the form states.
    fn stated_label(&self) -> Option<&Marking>;

    fn compile(
        &self,
        caller: &Principal,
        id: &Id,
        owner: Option<&Owner>,
        snapshot: &Snapshot,
        limits: &Limits,
    ) -> Result<CompiledEntry>;

    fn after_write<'a>(&self, transaction: &'a mut Transaction<'_>, target: &'a Target) -> BoxFuture<'a, Result<()>>;

    /// The entry of this form's kind, as a `PUT` would answer it.
    fn read<'a>(
        &self,
        registry: &'a Registry,
        caller: &'a Principal,
        snapshot: Arc<Snapshot>,
        id: &'a Id,
        purpose: ReadPurpose,
    ) -> BoxFuture<'a, Result<Value>>;
}

impl<F: Form> AnyForm for F {
    fn precheck<'a>(
        &'a self,
        registry: &'a Registry,
        caller: &'a Principal,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(registry.precheck_write(caller, target, self))
    }

    fn owner(&self) -> Option<&Owner> {
        self.stated_owner()
    }

    fn stated_label(&self) -> Option<&Marking> {
        self.label()
    }

    fn compile(
        &self,
        caller: &Principal,
        id: &Id,
        owner: Option<&Owner>,
        snapshot: &Snapshot,
        limits: &Limits,
    ) -> Result<CompiledEntry> {
        compile(self.clone(), caller, id, owner, snapshot, limits)
    }

    fn after_write<'a>(&self, transaction: &'a mut Transaction<'_>, target: &'a Target) -> BoxFuture<'a, Result<()>> {
        Box::pin(<F as Form>::after_write(transaction, target))
    }

    fn read<'a>(
        &self,
        registry: &'a Registry,
        caller: &'a Principal,
        snapshot: Arc<Snapshot>,
        id: &'a Id,
        purpose: ReadPurpose,
    ) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async move { Ok(json!(registry.read::<F>(caller, snapshot, id, purpose).await?.value)) })
    }
}
