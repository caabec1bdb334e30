//! An authenticated caller, with the checks of role and ownership.

use crate::model::{Error, Kind, Owner, Result, Stamp};

/// The built-in roles. A token may hold others, which are the organisation's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Admin,
    Publisher,
    Subscriber,
    Consumer,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Publisher => "publisher",
            Self::Subscriber => "subscriber",
            Self::Consumer => "consumer",
        }
    }

    /// The role that works with entries of a kind.
    fn for_kind(kind: Kind) -> Self {
        match kind {
            Kind::Knowledge | Kind::Vocabulary => Self::Admin,
            Kind::Publisher | Kind::Source => Self::Publisher,
            Kind::Consumer | Kind::Query => Self::Consumer,
            Kind::Subscriber | Kind::Subscription => Self::Subscriber,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Principal {
    name: Owner,
    roles: Vec<String>,
}

impl Principal {
    pub(super) fn new(name: Owner, roles: Vec<String>) -> Self {
        Self { name, roles }
    }

    /// An entry's owner, for what the gateway does on the entry's behalf. It has no role.
    pub fn behind(entry: &Stamp) -> Self {
        Self::new(entry.owner.clone(), Vec::new())
    }

    pub fn name(&self) -> &Owner {
        &self.name
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.iter().any(|held| held == role.name())
    }

    pub fn owns(&self, entry: &Stamp) -> bool {
        entry.owner == self.name
    }

    /// Requires the role for a kind of entry. `admin` stands in for every role.
    pub fn may_handle(&self, kind: Kind) -> Result<()> {
        let role = Role::for_kind(kind);
        if self.has(role) || self.has(Role::Admin) {
            return Ok(());
        }
        Err(Error::forbidden(format!("working with a {kind} needs the role `{}`, which the token lacks", role.name())))
    }

    pub fn may_name_owner(&self) -> Result<()> {
        if self.has(Role::Admin) {
            return Ok(());
        }
        Err(Error::forbidden("`owner`: only `admin` may name an owner other than the caller"))
    }

    /// Changing an entry is for its owner or an administrator.
    pub fn may_change(&self, kind: Kind, entry: &Stamp) -> Result<()> {
        if self.has(Role::Admin) { Ok(()) } else { self.may_use(kind, entry) }
    }

    /// Publishing through a source and reading a queue are for the owner alone.
    pub fn may_use(&self, kind: Kind, entry: &Stamp) -> Result<()> {
        self.may_handle(kind)?;
        if self.owns(entry) {
            return Ok(());
        }
        Err(Error::forbidden(format!("the {kind} `{}` belongs to someone else", entry.id)))
    }
}
