//! Changes of the registry, decided under the log's lock and committed together.

use std::sync::Arc;

use super::Registry;
use crate::access::{Principal, Role};
use crate::model::{Error, ErrorKind, Id, Key, Kind, Owner, Position, Result, Stamp};
use crate::reasoning::Knowledge;
use crate::replica::Locked;
use crate::routing::{Change, Item, Snapshot};

/// The entry that a request is about.
pub struct Target {
    pub id: Id,
    pub precondition: Precondition,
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

pub(super) struct Transaction<'a> {
    registry: &'a Registry,
    locked: Locked,
    changes: Vec<Change>,
    /// The closure once it commits.
    pub knowledge: Arc<Knowledge>,
}

impl Registry {
    pub(super) async fn begin(&self) -> Result<Transaction<'_>> {
        let locked = self.replica.lock().await?;
        Ok(Transaction {
            registry: self,
            knowledge: Arc::clone(&locked.snapshot.knowledge),
            locked,
            changes: Vec::new(),
        })
    }
}

impl Transaction<'_> {
    /// The registry without this transaction's changes.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.locked.snapshot)
    }

    /// The stamp of an entry that exists, if the caller may change it.
    pub fn existing(&self, caller: &Principal, kind: Kind, target: &Target) -> Result<Stamp> {
        let stamp = self.locked.snapshot.stamp(kind, &target.id).ok_or_else(|| kind.not_found(&target.id))?;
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
        if self.locked.snapshot.stamp(kind, id).is_some() {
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
        let former = self.locked.log.owner_of(kind, id).await?;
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
        let position = self.locked.log.next_position();
        Ok(Stamp { id: id.clone(), key: Key(position.0), owner, position })
    }

    /// The stamp for an entry's next version.
    pub fn renewed(&mut self, stamp: Stamp) -> Stamp {
        Stamp { position: self.locked.log.next_position(), ..stamp }
    }

    /// Writes an entry or, with `None`, deletes it. Stamps must come in the order in which they were made.
    pub fn push(&mut self, kind: Kind, stamp: Stamp, item: Option<Item>) {
        self.changes.push(Change { kind, stamp, item });
    }

    pub async fn commit(self) -> Result<Arc<Snapshot>> {
        let consumers = self.changes.iter().filter(|change| change.kind == Kind::Consumer);
        let consumers: Vec<_> =
            consumers.filter(|change| !change.stamp.is_first_version()).map(|change| change.stamp.key).collect();
        let snapshot = self.registry.replica.commit(self.locked, self.changes, self.knowledge).await?;
        // A consumer that is replaced may have a backlog, and now somewhere to send it.
        self.registry.delivery.wake(&snapshot, consumers);
        Ok(snapshot)
    }
}
