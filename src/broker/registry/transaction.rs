//! Changes of the registry, decided under the log's lock and committed together.

use std::sync::Arc;

use hashbrown::HashSet;

use super::{Registry, Target};
use crate::broker::commit::LogTransaction;
use crate::engine::access::{Principal, Role};
use crate::engine::routing::{EntryContent, RegistryChange, ReviewCause, Snapshot};
use crate::model::{AuditRecord, EntryMetadata, Error, Id, Key, Kind, LINK_PREFIX, Label, Limits, Owner, Result, now};

/// It holds the log's lock. Dropping it writes nothing.
pub struct Transaction<'a> {
    pub registry: &'a Registry,
    /// `None` for the gateway's own changes.
    pub author: Option<Principal>,
    pub log: LogTransaction,
    /// The registry without this transaction's changes.
    pub before: Arc<Snapshot>,
    /// And with those so far.
    pub after: Snapshot,
    changes: Vec<RegistryChange>,
    /// What the audit log is to give as the reason for the next changes, and its lines so far.
    why: Option<String>,
    lines: Vec<AuditRecord>,
    /// Of the deleted entry whose id is claimed.
    former_label: Label,
    /// Every route of a keyed source is to be brought up to date.
    pub owes_all: bool,
    /// The terms of events that are queued may have other labels from now on.
    pub relabels: bool,
}

impl Registry {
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
            why: author.map(|_| "requested".to_owned()),
            lines: Vec::new(),
            former_label: Label::default(),
            owes_all: false,
            relabels: false,
        })
    }
}

impl Transaction<'_> {
    /// For compiling anew what is stored already.
    pub fn limits(&self) -> Limits {
        self.registry.replica.limits.for_stored_data()
    }

    /// The metadata of an entry that exists, if the caller may change it.
    pub fn existing(&self, caller: &Principal, kind: Kind, target: &Target) -> Result<EntryMetadata> {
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

    /// The metadata under which the caller may write an entry, new or not, for the `owner` that they name.
    pub async fn claim(
        &mut self,
        caller: &Principal,
        kind: Kind,
        target: &Target,
        owner: Option<&Owner>,
    ) -> Result<EntryMetadata> {
        let id = &target.id;
        let is_kept =
            matches!(kind, Kind::Source | Kind::Consumer | Kind::Subscription) && id.as_str().starts_with(LINK_PREFIX);
        if owner.is_some_and(Owner::is_peer) || self.after.meta(kind, id).map_or(is_kept, |it| it.owner.is_peer()) {
            return Err(Error::forbidden(format!(
                "ids that start with `{LINK_PREFIX}`, and their owners, are kept for links to peers; choose another"
            )));
        }
        if self.after.meta(kind, id).is_some() {
            let meta = self.existing(caller, kind, target)?;
            if owner.is_some_and(|owner| *owner != meta.owner) {
                return Err(Error::conflict(format!(
                    "`owner`: the {kind} `{id}` is `{}`'s, and an entry never changes hands",
                    meta.owner
                )));
            }
            return Ok(self.renewed(meta));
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

    /// The metadata for an entry's next version.
    pub fn renewed(&mut self, meta: EntryMetadata) -> EntryMetadata {
        EntryMetadata { position: self.log.next_position(), ..meta }
    }

    /// Gives the reason for the changes that follow. The gateway's own are not audited without one.
    pub fn because(&mut self, why: impl Into<String>) {
        self.why = Some(why.into());
    }

    /// The changes that follow are the gateway's own bookkeeping, and get no line in the audit log.
    pub fn unaudited(&mut self) {
        self.why = None;
    }

    /// Writes an entry or, with `None`, deletes it, under the metadata that was last made.
    pub fn push(&mut self, kind: Kind, mut meta: EntryMetadata, item: Option<EntryContent>) -> Result<()> {
        let old = match self.after.meta(kind, &meta.id) {
            Some(old) => Self::protection(&self.after, old, self.after.entry_content(kind, &meta.id).as_ref()),
            None => std::mem::take(&mut self.former_label),
        };
        match &item {
            None => meta.label = old.clone(),
            // It shows the fields of what it imports.
            Some(EntryContent::Vocabulary(vocabulary)) => {
                meta.label = self.after.join_vocabulary_labels(&meta.label, vocabulary.spec.imports.keys())
            }
            Some(_) => {}
        }
        self.check_lowering(kind, &meta, item.as_ref(), &old)?;
        let change = RegistryChange { kind, meta, content: item };
        if self.why.is_some() {
            self.lines.push(self.line(&change, &old));
        }
        self.after.apply(change.clone());
        self.changes.push(change);
        Ok(())
    }

    /// As [`Self::push`], for an entry that exists.
    pub fn rewrite(&mut self, kind: Kind, id: &Id, item: Option<EntryContent>) -> Result<()> {
        let Some(meta) = self.after.meta(kind, id).cloned() else { return Ok(()) };
        let meta = self.renewed(meta);
        self.push(kind, meta, item)
    }

    fn line(&self, RegistryChange { kind, meta, content: item }: &RegistryChange, old: &Label) -> AuditRecord {
        let action = match item {
            _ if *kind == Kind::Calls => AuditRecord::REPLACED,
            None => AuditRecord::DELETED,
            Some(_) if meta.is_first_version() => AuditRecord::CREATED,
            Some(_) => AuditRecord::REPLACED,
        };
        let name = if matches!(kind, Kind::Principal | Kind::Calls | Kind::Password) {
            meta.owner.as_str()
        } else {
            meta.id.as_str()
        };
        let path = format!("{}/{name}{}", kind.path(), if *kind == Kind::Password { "/password" } else { "" });
        let who = self.author.as_ref().map(|author| author.name().clone());
        let new = Self::protection(&self.after, meta, item.as_ref());
        let is_lowered = meta.stored_claims.is_lowered
            && self.after.meta(*kind, &meta.id).is_none_or(|old| old.stored_claims != meta.stored_claims);
        let notes = [
            self.why.clone(),
            (name != meta.owner.as_str() && who.as_ref() != Some(&meta.owner))
                .then(|| format!("its owner is `{}`", meta.owner)),
            (new != *old).then(|| format!("its label goes from {} to {}", old.json(), new.json())),
            is_lowered.then(|| "its stored claims are lowered".to_owned()),
        ];
        let why = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
        AuditRecord { label: self.after.join_labels(old, &new), ..AuditRecord::new(who, action, path, why) }
    }

    /// Commits the changes together with their notices, and with what keyed sources owe the routes that they open.
    pub async fn commit(self) -> Result<Arc<Snapshot>> {
        let Self {
            registry: Registry { replica, delivery, .. },
            mut log,
            before,
            after,
            changes,
            lines,
            owes_all,
            relabels,
            ..
        } = self;
        let after = Arc::new(after);
        let limits = replica.limits;
        // What the caller has put in the journal comes before the changes.
        log.flush().await?;
        for change in changes.iter().filter(|change| change.kind == Kind::Source) {
            let Some(old) = before.sources.by_key(change.meta.key).filter(|old| old.spec.key.is_some()) else {
                continue;
            };
            let new = after.sources.by_key(change.meta.key);
            if change.content.is_none() {
                let old = Arc::clone(old);
                (log, ()) = log.run_blocking(move |log| log.remove_all_records(&old)).await?;
                log.write_page().await?;
            }
            // Under another key or vocabulary, the same records may be loaded again.
            if new.is_none_or(|new| new.spec.mirrors.is_none() && !new.spec.has_same_record_keys(&old.spec)) {
                log.writer().delete_former_records(change.meta.key).await?;
            }
        }
        let time = now();
        let mut retired = HashSet::new();
        for change in &changes {
            if let Some(retirement) =
                before.retirement_caused_by(change, &after, time).filter(|it| retired.insert(it.processor))
            {
                log.writer().retire(change.kind, &change.meta.id, &retirement).await?;
            }
            log.writer().write_change(change).await?;
        }
        log.writer().append_audit(&lines).await?;
        let mut reviews = after.reviews_due(&before, &changes);
        reviews.extend(relabels.then_some(ReviewCause::Terms));
        if reviews.contains(&ReviewCause::Terms) {
            log.writer().reset_holding_labels().await?;
        }
        let changed: Vec<_> = changes.iter().map(|change| (change.kind, change.meta.clone())).collect();
        let next = Arc::clone(&after);
        let tell = move |log: &mut LogTransaction| {
            let mut catch_up = next.write_route_notices(&before, &changed, &mut log.journal, &limits);
            catch_up.includes_all_routes |= owes_all;
            log.catch_up(&catch_up, &next, &limits)
        };
        (log, ()) = log.run_blocking(tell).await?;
        log.flush().await?;
        if reviews.contains(&ReviewCause::Terms) {
            log.writer().relabel_holdings(&after, &limits).await?;
        }
        for cause in &reviews {
            log.writer().schedule_review(cause).await?;
        }
        log.commit_registry(Arc::clone(&after)).await?;

        // A consumer that is replaced may have a backlog, and now somewhere to send it.
        let replaced = changes.iter().filter(|change| change.kind == Kind::Consumer && !change.meta.is_first_version());
        delivery.resume_queues(&after, replaced.map(|change| change.meta.key));
        Ok(after)
    }
}
