//! Changes of the registry, decided under the log's lock and committed together.

use std::sync::Arc;

use hashbrown::HashSet;

use super::{Registry, Target};
use crate::broker::commit::LogTransaction;
use crate::engine::access::{Principal, Role};
use crate::engine::routing::{Change, Item, ReviewCause, Snapshot};
use crate::model::{AuditRecord, Error, Id, Key, Kind, LINK_PREFIX, Label, Limits, Owner, Result, Stamp, now};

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
    changes: Vec<Change>,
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

    /// The stamp of an entry that exists, if the caller may change it.
    pub fn existing(&self, caller: &Principal, kind: Kind, target: &Target) -> Result<Stamp> {
        let stamp = self.after.stamp(kind, &target.id).ok_or_else(|| kind.not_found(&target.id))?;
        caller.may_change(kind, stamp)?;
        if let Some(node) = stamp.owner.peer().filter(|_| kind != Kind::Source) {
            return Err(Error::conflict(format!(
                "the {kind} `{}` is part of a link; change {}/{node} instead",
                stamp.id,
                Kind::Peer.path()
            )));
        }
        target.check(kind, Some(stamp))?;
        Ok(stamp.clone())
    }

    /// The stamp under which the caller may write an entry, new or not, for the `owner` that they name.
    pub async fn claim(
        &mut self,
        caller: &Principal,
        kind: Kind,
        target: &Target,
        owner: Option<&Owner>,
    ) -> Result<Stamp> {
        let id = &target.id;
        let is_kept =
            matches!(kind, Kind::Source | Kind::Consumer | Kind::Subscription) && id.as_str().starts_with(LINK_PREFIX);
        if owner.is_some_and(Owner::is_peer) || self.after.stamp(kind, id).map_or(is_kept, |it| it.owner.is_peer()) {
            return Err(Error::forbidden(format!(
                "ids that start with `{LINK_PREFIX}`, and their owners, are kept for links to peers; choose another"
            )));
        }
        if self.after.stamp(kind, id).is_some() {
            let stamp = self.existing(caller, kind, target)?;
            if owner.is_some_and(|owner| *owner != stamp.owner) {
                return Err(Error::conflict(format!(
                    "`owner`: the {kind} `{id}` is `{}`'s, and an entry never changes hands",
                    stamp.owner
                )));
            }
            return Ok(self.renewed(stamp));
        }

        let former = self.log.writer().last_stamp(kind, id).await?;
        self.former_label = former.as_ref().map(|stamp| stamp.label.clone()).unwrap_or_default();
        let owner = match (former.map(|stamp| stamp.owner), owner) {
            (Some(former), None) if caller.has(Role::Admin) => former,
            (Some(former), named) if former != *named.unwrap_or(caller.name()) => {
                return Err(Error::forbidden(format!(
                    "the id `{id}` stays with the owner of the {kind} that had it; choose another"
                )));
            }
            (_, named) => named.unwrap_or(caller.name()).clone(),
        };
        target.check(kind, None)?;
        Ok(self.new_stamp(id.clone(), owner))
    }

    pub fn new_stamp(&mut self, id: Id, owner: Owner) -> Stamp {
        let position = self.log.next_position();
        Stamp { id, key: Key(position.0), owner, position, label: Label::default(), standing: Arc::default() }
    }

    /// The stamp for an entry's next version.
    pub fn renewed(&mut self, stamp: Stamp) -> Stamp {
        Stamp { position: self.log.next_position(), ..stamp }
    }

    /// Gives the reason for the changes that follow. The gateway's own are not audited without one.
    pub fn because(&mut self, why: impl Into<String>) {
        self.why = Some(why.into());
    }

    /// The changes that follow are the gateway's own bookkeeping, and get no line in the audit log.
    pub fn unaudited(&mut self) {
        self.why = None;
    }

    /// Writes an entry or, with `None`, deletes it, under the stamp that was last made.
    pub fn push(&mut self, kind: Kind, mut stamp: Stamp, item: Option<Item>) -> Result<()> {
        let old = match self.after.stamp(kind, &stamp.id) {
            Some(old) => Self::protection(&self.after, old, self.after.item(kind, &stamp.id).as_ref()),
            None => std::mem::take(&mut self.former_label),
        };
        match &item {
            None => stamp.label = old.clone(),
            // It shows the fields of what it imports.
            Some(Item::Vocabulary(vocabulary)) => {
                stamp.label = self.after.with_vocabularies(&stamp.label, vocabulary.spec.imports.keys())
            }
            Some(_) => {}
        }
        self.check_lowering(kind, &stamp, item.as_ref(), &old)?;
        let change = Change { kind, stamp, item };
        if self.why.is_some() {
            self.lines.push(self.line(&change, &old));
        }
        self.after.apply(change.clone());
        self.changes.push(change);
        Ok(())
    }

    /// As [`Self::push`], for an entry that exists.
    pub fn rewrite(&mut self, kind: Kind, id: &Id, item: Option<Item>) -> Result<()> {
        let Some(stamp) = self.after.stamp(kind, id).cloned() else { return Ok(()) };
        let stamp = self.renewed(stamp);
        self.push(kind, stamp, item)
    }

    fn line(&self, Change { kind, stamp, item }: &Change, old: &Label) -> AuditRecord {
        let action = match item {
            _ if *kind == Kind::Calls => AuditRecord::REPLACED,
            None => AuditRecord::DELETED,
            Some(_) if stamp.is_first_version() => AuditRecord::CREATED,
            Some(_) => AuditRecord::REPLACED,
        };
        let name = if matches!(kind, Kind::Principal | Kind::Calls | Kind::Password) {
            stamp.owner.as_str()
        } else {
            stamp.id.as_str()
        };
        let path = format!("{}/{name}{}", kind.path(), if *kind == Kind::Password { "/password" } else { "" });
        let who = self.author.as_ref().map(|author| author.name().clone());
        let new = Self::protection(&self.after, stamp, item.as_ref());
        let is_lowered = stamp.standing.is_lowered
            && self.after.stamp(*kind, &stamp.id).is_none_or(|old| old.standing != stamp.standing);
        let notes = [
            self.why.clone(),
            (name != stamp.owner.as_str() && who.as_ref() != Some(&stamp.owner))
                .then(|| format!("its owner is `{}`", stamp.owner)),
            (new != *old).then(|| format!("its label goes from {} to {}", old.json(), new.json())),
            is_lowered.then(|| "its stored claims are lowered".to_owned()),
        ];
        let why = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
        AuditRecord { label: self.after.join(old, &new), ..AuditRecord::new(who, action, path, why) }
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
            let Some(old) = before.sources.by_key(change.stamp.key).filter(|old| old.spec.key.is_some()) else {
                continue;
            };
            let new = after.sources.by_key(change.stamp.key);
            if change.item.is_none() {
                let old = Arc::clone(old);
                (log, ()) = log.run_blocking(move |log| log.remove_all_records(&old)).await?;
                log.write_page().await?;
            }
            // Under another key or vocabulary, the same records may be loaded again.
            if new.is_none_or(|new| new.spec.mirrors.is_none() && !new.spec.reads_records_like(&old.spec)) {
                log.writer().forget_past_records(change.stamp.key).await?;
            }
        }
        let time = now();
        let mut retired = HashSet::new();
        for change in &changes {
            if let Some(retirement) = before.retirement(change, &after, time).filter(|it| retired.insert(it.reader)) {
                log.writer().retire(change.kind, &change.stamp.id, &retirement).await?;
            }
            log.writer().write_change(change).await?;
        }
        log.writer().audit(&lines).await?;
        let mut reviews = after.reviews_due(&before, &changes);
        reviews.extend(relabels.then_some(ReviewCause::Terms));
        if reviews.contains(&ReviewCause::Terms) {
            log.writer().reset_holdings().await?;
        }
        let changed: Vec<_> = changes.iter().map(|change| (change.kind, change.stamp.clone())).collect();
        let next = Arc::clone(&after);
        let tell = move |log: &mut LogTransaction| {
            let mut catch_up = next.tell_of_routes(&before, &changed, &mut log.journal, &limits);
            catch_up.is_for_all |= owes_all;
            log.catch_up(&catch_up, &next, &limits)
        };
        (log, ()) = log.run_blocking(tell).await?;
        log.flush().await?;
        if reviews.contains(&ReviewCause::Terms) {
            log.writer().relabel_holdings(&after, &limits).await?;
        }
        for cause in &reviews {
            log.writer().ask_for_review(cause).await?;
        }
        log.commit_registry(Arc::clone(&after)).await?;

        // A consumer that is replaced may have a backlog, and now somewhere to send it.
        let replaced =
            changes.iter().filter(|change| change.kind == Kind::Consumer && !change.stamp.is_first_version());
        delivery.wake(&after, replaced.map(|change| change.stamp.key));
        Ok(after)
    }
}
