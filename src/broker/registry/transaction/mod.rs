//! Changes of the registry, decided under the log's lock and committed together.
//!
//! ```text
//! let mut transaction = registry.begin(Some(caller)).await?;
//! transaction.require_changeable(caller, kind, target)?;
//! transaction.rewrite(kind, &target.id, Some(content))?;
//! let snapshot = transaction.commit().await?;
//! ```
//!
//! Every change passes through [`Transaction::write`], which refuses to lower labels and makes the audit record.
//!
//! A transaction wraps one of [`commit`](crate::broker::commit)'s, so there is one at a time across all gateways, and
//! publishing waits for it. Do slow work before [`Registry::begin`], and never begin one while holding another.

mod audit_record;
mod cascade;
mod commit;
mod faults;
mod links;
mod quotas;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::links::interest_id;
use super::Registry;

use super::request::Target;
use crate::broker::commit::LogTransaction;
use crate::engine::access::{Principal, Role};
use crate::engine::knowledge::Table;
use crate::engine::routing::{
    EntryContent, RegistryChange, RouteSurvey, Snapshot, TermLabelChange, check_lowering, protecting_label,
};
use crate::model::{AuditRecord, EntryMetadata, Error, Id, Key, Kind, LINK_PREFIX, Label, Limits, Owner, Result};

/// A set of changes in the making. It holds the log's lock, and dropping it writes nothing.
pub struct Transaction<'a> {
    pub registry: &'a Registry,
    /// Who makes the changes, or `None` if the gateway does.
    pub author: Option<Principal>,
    pub log: LogTransaction,
    /// The registry without this transaction's changes.
    pub before: Arc<Snapshot>,
    /// The registry with the changes so far.
    pub after: Snapshot,
    changes: Vec<RegistryChange>,
    /// The reason that the audit log gives for the next changes. With `None`, they are not audited.
    audit_reason: Option<String>,
    audit_records: Vec<AuditRecord>,
    /// The label of the deleted entry whose id [`Self::claim_id`] has just given out again.
    former_label: Label,
    /// Whether keyed sources send their current records on every route, and not only on those that the changes open.
    pub catch_up_all_routes: bool,
    /// What the changes of documents do to the labels of terms. If those differ, queued notifications are reviewed.
    pub term_labels: TermLabelChange,
    /// Tables that the changes may need, as they were before the lock was taken.
    pub read_ahead: BTreeMap<Key, Table>,
    /// What was found out beforehand about the routes of the entry that is written.
    pub survey: Option<RouteSurvey>,
}

impl Registry {
    /// Takes the log's lock. It fails if the author's claims are not those that they have under the lock.
    pub async fn begin(&self, author: Option<&Principal>) -> Result<Transaction<'_>> {
        let log = self.log.begin().await?;
        let snapshot = Arc::clone(&log.snapshot);
        if let Some(author) = author
            && snapshot.access.admit(author)?.claims() != author.claims()
        {
            return Err(Error::conflict("the caller's principal record changed during the request; try again"));
        }
        Ok(Transaction {
            registry: self,
            log,
            after: Snapshot::clone(&snapshot),
            before: snapshot,
            author: author.cloned(),
            changes: Vec::new(),
            audit_reason: author.map(|_| "requested".to_owned()),
            audit_records: Vec::new(),
            former_label: Label::default(),
            catch_up_all_routes: false,
            term_labels: TermLabelChange::default(),
            read_ahead: BTreeMap::new(),
            survey: None,
        })
    }
}

impl Transaction<'_> {
    /// The limits for recompiling entries that are stored already.
    pub fn limits(&self) -> Limits {
        self.registry.replica.limits.for_stored_data()
    }

    /// Gives up the lock and writes nothing. Returns the registry as it would have been.
    pub fn abandon(self) -> Arc<Snapshot> {
        Arc::new(self.after)
    }

    /// Returns the metadata of an existing entry, if the caller may change it and the target's precondition holds.
    pub fn require_changeable(&self, caller: &Principal, kind: Kind, target: &Target) -> Result<EntryMetadata> {
        let meta = self.after.meta(kind, &target.id).ok_or_else(|| kind.not_found(&target.id))?;
        caller.require_owner_or_admin(kind, meta)?;
        if let Some(node) = meta.owner.peer().filter(|_| kind != Kind::Source) {
            return Err(Error::conflict(format!(
                "the {kind} `{}` is part of a link; change {}/{node} instead",
                meta.id,
                Kind::Peer.path()
            )));
        }
        target.check(kind, Some(meta))?;
        Ok(meta.clone())
    }

    /// Returns the metadata under which the caller may create or replace an entry, for the `owner` that they name.
    ///
    /// An id never changes hands, not even after its entry is deleted.
    pub async fn claim_id(
        &mut self,
        caller: &Principal,
        kind: Kind,
        target: &Target,
        owner: Option<&Owner>,
    ) -> Result<EntryMetadata> {
        let id = &target.id;
        let is_reserved =
            matches!(kind, Kind::Source | Kind::Consumer | Kind::Subscription) && id.as_str().starts_with(LINK_PREFIX);
        if owner.is_some_and(Owner::is_peer) || self.after.meta(kind, id).map_or(is_reserved, |it| it.owner.is_peer()) {
            return Err(Error::forbidden(format!(
                "ids that start with `{LINK_PREFIX}`, and their owners, are kept for links to peers; choose another"
            )));
        }
        if self.after.meta(kind, id).is_some() {
            let meta = self.require_changeable(caller, kind, target)?;
            if owner.is_some_and(|owner| *owner != meta.owner) {
                return Err(Error::conflict(format!(
                    "the {kind} `{id}` is `{}`'s, and an entry never changes hands",
                    meta.owner
                ))
                .in_field("owner"));
            }
            return Ok(self.next_version(meta));
        }

        let former = self.log.writer().last_metadata(kind, id).await?;
        self.former_label = former.as_ref().map(|meta| meta.label.clone()).unwrap_or_default();
        let owner = match (former.map(|meta| meta.owner), owner) {
            (Some(former), None) if caller.has_role(Role::Admin) => former,
            (Some(former), named) if former != *named.unwrap_or(caller.name()) => {
                return Err(Error::forbidden(format!(
                    "the id `{id}` stays with the owner of the {kind} that had it; choose another"
                )));
            }
            (_, named) => named.unwrap_or(caller.name()).clone(),
        };
        target.check(kind, None)?;
        Ok(self.new_metadata(id.clone(), owner))
    }

    /// The metadata of a new entry, at the log's next position. It has no label and no stored claims.
    pub fn new_metadata(&mut self, id: Id, owner: Owner) -> EntryMetadata {
        let position = self.log.next_position();
        EntryMetadata {
            id,
            key: Key(position.0),
            owner,
            position,
            label: Label::default(),
            stored_claims: Arc::default(),
        }
    }

    /// The metadata of an entry's next version, at the log's next position.
    pub fn next_version(&mut self, meta: EntryMetadata) -> EntryMetadata {
        EntryMetadata { position: self.log.next_position(), ..meta }
    }

    /// Sets the reason for the changes that follow. The gateway's own changes are audited only if they have one.
    pub fn set_audit_reason(&mut self, reason: impl Into<String>) {
        self.audit_reason = Some(reason.into());
    }

    /// Keeps the changes that follow out of the audit log, as they are the gateway's own bookkeeping.
    pub fn skip_audit(&mut self) {
        self.audit_reason = None;
    }

    /// Writes an entry or, with `None`, deletes it. `meta` must be the metadata that this transaction made last.
    pub fn write(&mut self, kind: Kind, mut meta: EntryMetadata, content: Option<EntryContent>) -> Result<()> {
        let old = match self.after.meta(kind, &meta.id) {
            Some(old) => protecting_label(&self.after, old, self.after.entry_content(kind, &meta.id).as_ref()),
            None => std::mem::take(&mut self.former_label),
        };
        match &content {
            None => meta.label = old.clone(),
            Some(content) => meta.label = self.after.label_with_imports(&meta.label, content),
        }
        if let Some(author) = &self.author {
            check_lowering(&self.after, author, kind, &meta, content.as_ref(), &old)?;
        }
        let change = RegistryChange { kind, meta, content };
        if self.audit_reason.is_some() {
            self.audit_records.push(self.audit_record(&change, &old));
        }
        self.after.apply(change.clone());
        self.changes.push(change);
        Ok(())
    }

    /// Replaces the content of an entry or, with `None`, deletes it. It does nothing if there is no such entry.
    pub fn rewrite(&mut self, kind: Kind, id: &Id, content: Option<EntryContent>) -> Result<()> {
        let Some(meta) = self.after.meta(kind, id).cloned() else { return Ok(()) };
        let meta = self.next_version(meta);
        self.write(kind, meta, content)
    }

    /// Writes or deletes an entry that is about a principal: their record, their password or their last calls.
    pub fn write_principal_entry(
        &mut self,
        kind: Kind,
        name: &Owner,
        previous: Option<&EntryMetadata>,
        content: Option<EntryContent>,
    ) -> Result<()> {
        let meta = match previous {
            Some(previous) => self.next_version(previous.clone()),
            None => self.new_metadata(name.record_id(), name.clone()),
        };
        self.write(kind, meta, content)
    }
}
