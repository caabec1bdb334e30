//! Changes of the registry, decided under the log's lock and committed together.

use std::sync::Arc;

use super::Registry;
use crate::access::{Principal, Role};
use crate::model::{Error, ErrorKind, Id, Key, Kind, Limits, Owner, Position, Result, Stamp};
use crate::replica::Locked;
use crate::routing::{Change, Item, Ledger, Snapshot};
use crate::store::LogWriter;
use crate::workers;

/// The entry that a request is about.
#[derive(Clone)]
pub struct Target {
    pub id: Id,
    pub precondition: Precondition,
    /// What stands in the change's way is to give way.
    pub cascade: bool,
}

/// `If-Match` and `If-None-Match`.
#[derive(Debug, Clone, Default)]
pub struct Precondition {
    pub one_of: Option<Versions>,
    pub none_of: Option<Versions>,
}

#[derive(Debug, Clone)]
pub enum Versions {
    Any,
    Listed(Vec<Position>),
}

impl Versions {
    pub fn include(&self, current: Option<Position>) -> bool {
        current.is_some_and(|current| match self {
            Self::Any => true,
            Self::Listed(versions) => versions.contains(&current),
        })
    }
}

impl Target {
    pub fn new(id: Id) -> Self {
        Self { id, precondition: Precondition::default(), cascade: false }
    }

    pub fn check(&self, kind: Kind, current: Option<&Stamp>) -> Result<()> {
        let (version, Precondition { one_of, none_of }) = (current.map(|stamp| stamp.position), &self.precondition);
        let problem = match current {
            _ if none_of.as_ref().is_some_and(|versions| versions.include(version)) => {
                "exists already, against If-None-Match"
            }
            _ if one_of.as_ref().is_none_or(|versions| versions.include(version)) => return Ok(()),
            Some(_) => "has changed since the ETag in If-Match; GET it again",
            None => "does not exist, against If-Match",
        };
        Err(Error::new(ErrorKind::PreconditionFailed, format!("the {kind} `{}` {problem}", self.id)))
    }
}

pub struct Transaction<'a> {
    registry: &'a Registry,
    pub log: LogWriter,
    /// The registry without this transaction's changes.
    pub before: Arc<Snapshot>,
    /// And with those so far.
    pub after: Snapshot,
    changes: Vec<Change>,
}

impl Registry {
    pub(super) async fn begin(&self) -> Result<Transaction<'_>> {
        let Locked { log, snapshot } = self.replica.lock().await?;
        Ok(Transaction {
            registry: self,
            log,
            after: Snapshot::clone(&snapshot),
            before: snapshot,
            changes: Vec::new(),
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
        if self.after.stamp(kind, id).is_some() {
            let stamp = self.existing(caller, kind, target)?;
            if owner.is_some_and(|owner| *owner != stamp.owner) {
                caller.may_name_owner()?;
                return Err(Error::conflict(format!(
                    "`owner`: the {kind} `{id}` is `{}`'s, and an entry never changes hands",
                    stamp.owner
                )));
            }
            return Ok(self.renewed(stamp));
        }
        if owner.is_some_and(|owner| owner != caller.name()) {
            caller.may_name_owner()?;
        }
        let former = self.log.owner_of(kind, id).await?;
        let owner = match (former, owner) {
            (Some(former), None) if caller.has(Role::Admin) => former,
            (Some(former), named) if former != *named.unwrap_or(caller.name()) => {
                return Err(Error::forbidden(format!(
                    "the id `{id}` stays with the owner of the {kind} that had it; choose another"
                )));
            }
            (_, named) => named.unwrap_or(caller.name()).clone(),
        };
        target.check(kind, None)?;
        let position = self.log.next_position();
        Ok(Stamp { id: id.clone(), key: Key(position.0), owner, position })
    }

    /// The stamp for an entry's next version.
    fn renewed(&mut self, stamp: Stamp) -> Stamp {
        Stamp { position: self.log.next_position(), ..stamp }
    }

    /// Writes an entry or, with `None`, deletes it, under the stamp that was last made.
    pub fn push(&mut self, kind: Kind, stamp: Stamp, item: Option<Item>) {
        let change = Change { kind, stamp, item };
        self.after.apply(change.clone());
        self.changes.push(change);
    }

    /// As [`Self::push`], for an entry that exists.
    pub fn rewrite(&mut self, kind: Kind, id: &Id, item: Option<Item>) {
        if let Some(stamp) = self.after.stamp(kind, id).cloned() {
            let stamp = self.renewed(stamp);
            self.push(kind, stamp, item);
        }
    }

    /// Commits the changes together with their notices, and with what keyed sources owe the routes that they open.
    pub async fn commit(self) -> Result<Arc<Snapshot>> {
        let Self { registry: Registry { replica, delivery, .. }, mut log, before, after, changes } = self;
        let deleted = changes.iter().filter(|change| change.kind == Kind::Source && change.item.is_none());
        let closed: Vec<_> = deleted.filter_map(|change| before.sources.by_key(change.stamp.key)).cloned().collect();
        let mut ledger = Ledger::default();
        for source in &closed {
            log.read_into(&mut ledger, source.stamp.key, None).await?;
        }
        for change in &changes {
            log.write_change(change).await?;
        }
        let changed = changes.iter().map(|change| (change.kind, change.stamp.id.clone())).collect();
        let (after, mut journal, limits) = (Arc::new(after), log.journal(), replica.limits);
        let next = Arc::clone(&after);
        let (catch_up, mut journal) = workers::at_once(move || {
            for source in &closed {
                ledger
                    .keys(source.stamp.key)
                    .iter()
                    .for_each(|key| _ = ledger.remove(source, key, &before, &mut journal, &limits));
            }
            Ok((next.tell_of_routes(&before, changed, &mut journal, &limits), journal))
        })
        .await?;
        if catch_up.is_for_all || !catch_up.routes.is_empty() {
            let ((records, holdings), next) = (log.state_of(&catch_up, &after).await?, Arc::clone(&after));
            journal = workers::at_once(move || {
                next.catch_up(&catch_up, records, holdings, &mut journal, &limits);
                Ok(journal)
            })
            .await?;
        }
        log.write(&journal).await?;
        replica.commit(log, Arc::clone(&after)).await?;

        delivery.wake_for(&after, &journal);
        // A consumer that is replaced may have a backlog, and now somewhere to send it.
        let replaced =
            changes.iter().filter(|change| change.kind == Kind::Consumer && !change.stamp.is_first_version());
        delivery.wake(&after, replaced.map(|change| change.stamp.key));
        Ok(after)
    }
}
