//! An authenticated caller, with the checks of role and ownership.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{Choices, Claims, EntryMetadata, Error, Kind, Label, Marking, Owner, Result, Timestamp, now};

/// The built-in roles. A token may hold others, which are the organisation's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Admin,
    Publisher,
    Subscriber,
    Consumer,
    Announcer,
    Releaser,
    Auditor,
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
            Self::Releaser => "releaser",
            Self::Auditor => "auditor",
            Self::Peer => "peer",
        }
    }

    /// The names of the roles of the parties, who own entries.
    pub(super) fn party_names() -> Vec<String> {
        [Self::Publisher, Self::Subscriber, Self::Consumer].map(|role| role.name().to_owned()).into()
    }

    /// Whether a role gives power over what belongs to others. It is never granted by a wildcard, or to a password.
    pub(super) fn is_privileged(name: &str) -> bool {
        [Self::Admin, Self::Peer, Self::Releaser, Self::Auditor].map(Self::name).contains(&name)
    }

    /// Whether a role only says what kind of work an entry does, so that it stays when someone else writes the entry.
    pub(super) fn is_built_in(name: &str) -> bool {
        let roles = [Self::Admin, Self::Peer, Self::Publisher, Self::Subscriber, Self::Consumer, Self::Announcer];
        roles.map(Self::name).contains(&name)
    }

    /// The label that only those pass who have this very role.
    pub fn label(self) -> Label {
        Marking { roles: Choices::one_of(vec![self.name().to_owned()]), ..Marking::default() }.into()
    }

    /// Whether `held` has this role, or `admin`, which stands in for it.
    pub(super) fn is_among<'a>(self, held: impl IntoIterator<Item = &'a String>) -> bool {
        held.into_iter().any(|held| held == self.name() || held == Self::Admin.name())
    }

    /// Requires `claims` to have the role for a kind of entry. `whose` says in the error where they come from.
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
            Kind::Peer | Kind::Declarations | Kind::Connection => Self::Admin,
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
    /// When its token expires.
    pub expires: Timestamp,
    /// When its token was issued: the earliest time if that does not say, and the latest for a caller without a token.
    pub(super) issued: Timestamp,
    /// Whether the caller authenticated with a password that an administrator set, rather than a token. The caller then
    /// acts only through entries that were not written with a token.
    pub is_vouched: bool,
}

impl Principal {
    pub(super) fn new(name: Owner, token_claims: Claims, expires: Timestamp) -> Self {
        let token_claims = Arc::new(token_claims);
        Self {
            name,
            claims: Arc::clone(&token_claims),
            token_claims,
            expires,
            issued: Timestamp::MAX,
            is_vouched: false,
        }
    }

    pub(super) fn issued_at(self, issued: Timestamp) -> Self {
        Self { issued, ..self }
    }

    /// This principal with other effective claims. `None` gives it those of its token.
    pub(super) fn with_claims(&self, claims: Option<Claims>) -> Self {
        Self { claims: claims.map_or_else(|| Arc::clone(&self.token_claims), Arc::new), ..self.clone() }
    }

    /// The claims as its token states them.
    pub fn token_claims(&self) -> &Claims {
        &self.token_claims
    }

    /// Its effective claims: those of its token, capped by its principal record.
    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn name(&self) -> &Owner {
        &self.name
    }

    /// The time until its token expires.
    pub fn time_left(&self) -> Duration {
        self.expires.duration_since(now()).try_into().unwrap_or_default()
    }

    /// Whether its effective claims have this very role. `admin` does not stand in for others here.
    pub fn has_role(&self, role: Role) -> bool {
        self.claims.roles.iter().any(|held| held == role.name())
    }

    /// Whether the entry is the caller's. A password does not count for an entry that was written with a token.
    pub fn owns(&self, entry: &EntryMetadata) -> bool {
        entry.owner == self.name && (entry.stored_claims.is_vouched || !self.is_vouched)
    }

    /// Requires the role for a kind of entry, of both the token and the principal record.
    pub fn require_role_for(&self, kind: Kind) -> Result<()> {
        Role::require(kind, &self.token_claims, "the token")?;
        Role::require(kind, &self.claims, "the caller's principal record")
    }

    /// Whether the caller is an administrator who manages the entry for an owner who has never written it.
    pub fn manages_for_owner(&self, entry: &EntryMetadata) -> bool {
        entry.stored_claims.is_vouched && self.has_role(Role::Admin)
    }

    pub fn require_announcer(&self) -> Result<()> {
        if Role::Announcer.is_among(&self.claims.roles) {
            return Ok(());
        }
        Err(Error::forbidden("announcing needs the role `announcer`, which the caller lacks").in_field("announce"))
    }

    pub fn require_auditor(&self) -> Result<()> {
        if Role::Auditor.is_among(&self.claims.roles) {
            return Ok(());
        }
        Err(Error::forbidden("this needs the role `auditor` or `admin`, which the caller lacks"))
    }

    pub fn require_admin_to_name_owner(&self) -> Result<()> {
        if self.has_role(Role::Admin) {
            return Ok(());
        }
        Err(Error::forbidden("only `admin` may name an owner other than the caller").in_field("owner"))
    }

    /// Requires the caller to be the entry's owner or an administrator, as changing an entry does.
    pub fn require_owner_or_admin(&self, kind: Kind, entry: &EntryMetadata) -> Result<()> {
        if self.has_role(Role::Admin) { Ok(()) } else { self.require_owner(kind, entry) }
    }

    /// Requires the caller to own the entry and to have the role for its kind. Publishing through a source and reading
    /// a queue need this, even of an administrator.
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
