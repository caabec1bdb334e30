//! An authenticated caller, with the checks of role and ownership.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{Claims, EntryMetadata, Error, Kind, Owner, Result, Timestamp, now};

/// The built-in roles. A token may hold others, which are the organisation's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Admin,
    Publisher,
    Subscriber,
    Consumer,
    Announcer,
    Peer,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Publisher => "publisher",
            Self::Subscriber => "subscriber",
            Self::Consumer => "consumer",
            Self::Announcer => "announcer",
            Self::Peer => "peer",
        }
    }

    /// The names of those that own entries.
    pub(super) fn of_parties() -> Vec<String> {
        [Self::Publisher, Self::Subscriber, Self::Consumer].map(|role| role.name().to_owned()).into()
    }

    /// Whether it acts for others than its holder.
    pub(super) fn is_privileged(name: &str) -> bool {
        [Self::Admin, Self::Peer].map(Self::name).contains(&name)
    }

    pub(super) fn is_built_in(name: &str) -> bool {
        let others = [Self::Publisher, Self::Subscriber, Self::Consumer, Self::Announcer];
        Self::is_privileged(name) || others.map(Self::name).contains(&name)
    }

    /// `admin` stands in for every role.
    pub(super) fn is_among<'a>(self, held: impl IntoIterator<Item = &'a String>) -> bool {
        held.into_iter().any(|held| held == self.name() || held == Self::Admin.name())
    }

    /// Requires the role for a kind of entry among someone's claims.
    pub fn require(kind: Kind, claims: &Claims, whose: &str) -> Result<()> {
        if Self::for_kind(kind).is_among(&claims.roles) {
            return Ok(());
        }
        let role = Self::for_kind(kind).name();
        Err(Error::forbidden(format!("working with a {kind} needs the role `{role}`, which {whose} lacks")))
    }

    /// The role that works with entries of a kind.
    pub(super) fn for_kind(kind: Kind) -> Self {
        match kind {
            Kind::Knowledge | Kind::Vocabulary | Kind::Principal | Kind::Calls | Kind::Password => Self::Admin,
            Kind::Peer | Kind::Declarations => Self::Admin,
            Kind::Publisher | Kind::Source => Self::Publisher,
            Kind::Consumer | Kind::Query => Self::Consumer,
            Kind::Subscriber | Kind::Subscription | Kind::Composition => Self::Subscriber,
        }
    }
}

/// A caller whose token, password or key has been verified.
#[derive(Debug, Clone)]
pub struct Principal {
    name: Owner,
    token_claims: Arc<Claims>,
    claims: Arc<Claims>,
    /// When its token does.
    pub expires: Timestamp,
    /// It has shown what an administrator gave it, and no token. It acts only through entries that no token has written.
    pub is_vouched: bool,
}

impl Principal {
    pub(super) fn new(name: Owner, shown: Claims, expires: Timestamp) -> Self {
        let shown = Arc::new(shown);
        Self { name, claims: Arc::clone(&shown), token_claims: shown, expires, is_vouched: false }
    }

    /// With `None`, those of its token.
    pub(super) fn with_claims(&self, claims: Option<Claims>) -> Self {
        Self { claims: claims.map_or_else(|| Arc::clone(&self.token_claims), Arc::new), ..self.clone() }
    }

    /// Those of its token.
    pub fn token_claims(&self) -> &Claims {
        &self.token_claims
    }

    /// Those of its token that its principal record leaves it.
    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn name(&self) -> &Owner {
        &self.name
    }

    /// Until its token expires.
    pub fn time_left(&self) -> Duration {
        self.expires.duration_since(now()).try_into().unwrap_or_default()
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.claims.roles.iter().any(|held| held == role.name())
    }

    pub fn owns(&self, entry: &EntryMetadata) -> bool {
        entry.owner == self.name && (entry.stored_claims.is_vouched || !self.is_vouched)
    }

    /// Requires the role for a kind of entry, of both the token and the principal record.
    pub fn require_role_for(&self, kind: Kind) -> Result<()> {
        Role::require(kind, &self.token_claims, "the token")?;
        Role::require(kind, &self.claims, "the caller's principal record")
    }

    /// Whether the caller is an administrator who sees to the entry for an owner who has never written it.
    pub fn manages_for_owner(&self, entry: &EntryMetadata) -> bool {
        entry.stored_claims.is_vouched && self.has_role(Role::Admin)
    }

    pub fn require_announcer(&self) -> Result<()> {
        if self.has_role(Role::Announcer) || self.has_role(Role::Admin) {
            return Ok(());
        }
        Err(Error::forbidden("`announce`: announcing needs the role `announcer`, which the caller lacks"))
    }

    pub fn require_admin_to_name_owner(&self) -> Result<()> {
        if self.has_role(Role::Admin) {
            return Ok(());
        }
        Err(Error::forbidden("`owner`: only `admin` may name an owner other than the caller"))
    }

    /// Changing an entry is for its owner or an administrator.
    pub fn require_owner_or_admin(&self, kind: Kind, entry: &EntryMetadata) -> Result<()> {
        if self.has_role(Role::Admin) { Ok(()) } else { self.require_owner(kind, entry) }
    }

    /// Publishing through a source and reading a queue are for the owner alone.
    pub fn require_owner(&self, kind: Kind, entry: &EntryMetadata) -> Result<()> {
        self.require_role_for(kind)?;
        if self.owns(entry) {
            return Ok(());
        }
        let why = if entry.owner == self.name {
            "was written with a token, and a password does not do for it"
        } else {
            "belongs to someone else"
        };
        Err(Error::forbidden(format!("the {kind} `{}` {why}", entry.id)))
    }
}
