//! Turns a caller or an entry into a [`Reader`], by applying what the registry says of principals.
//!
//! An administrator may keep a *principal record* for someone. It caps the claims of their tokens and of their entries,
//! and may suspend them. It is applied at each decision and not when claims are stored, so a change takes effect at
//! once.

use std::sync::{Arc, LazyLock};

use imbl::OrdMap;
use smallvec::SmallVec;

use super::decision::{Ceiling, Denial, decide};
use super::token::token_error;
use super::{Policy, Principal, Role};
use crate::model::collections::PersistentMap;
use crate::model::{
    Claims, Entry, EntryMetadata, Error, Key, Label, LastCall, Marking, Owner, Password, Position, PrincipalRecord,
    Quota, Result, StoredClaims, Timestamp, is_subset,
};

/// The policy, with the registry's entries about principals. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Authority {
    pub policy: Arc<Policy>,
    pub records: OrdMap<Owner, Arc<Entry<PrincipalRecord>>>,
    /// When each principal last called with each set of claims. See [`lapse`](super::lapse).
    pub calls: OrdMap<Owner, Arc<Entry<Vec<LastCall>>>>,
    pub passwords: OrdMap<Owner, Arc<Entry<Password>>>,
    /// For each consumer that names a connection, the connection's claims, which cap its own. They are `None` if its
    /// owner may not use that topic.
    pub connection_claims: PersistentMap<Key, Option<Arc<Claims>>>,
    /// The log position of the last change to `records` or `calls`.
    pub position: Position,
}

impl Authority {
    pub fn record(&self, name: &Owner) -> Option<&PrincipalRecord> {
        self.records.get(name).map(|entry| &entry.spec)
    }

    /// The record that caps someone's claims. Vouched claims come from a principal record, so once that record is
    /// deleted they are capped at the lowest clearance, with no affiliations or compartments and only the parties'
    /// roles.
    fn capping_record(&self, name: &Owner, is_vouched: bool) -> Option<&PrincipalRecord> {
        static LOWEST: LazyLock<PrincipalRecord> = LazyLock::new(|| PrincipalRecord {
            // A name that is not a level counts as the lowest.
            clearance: Some(String::new()),
            affiliations: Some(Vec::new()),
            compartments: Some(Vec::new()),
            roles: Some(Role::party_names()),
            ..PrincipalRecord::default()
        });
        self.record(name).or_else(|| (is_vouched && !name.is_peer()).then(|| &*LOWEST))
    }

    pub fn quota(&self, name: &Owner) -> Quota {
        self.record(name).map(|record| record.quota).unwrap_or_default().or(self.policy.default_quota)
    }

    /// Refuses a suspended caller and a token that has been ended, and caps any other's claims by their principal record.
    pub fn admit(&self, caller: &Principal) -> Result<Principal> {
        match self.capping_record(caller.name(), caller.is_vouched) {
            _ if caller.name().is_peer() => {
                Err(Error::forbidden(format!("the name `{}` is kept for a link", caller.name())))
            }
            Some(record) if record.suspended => {
                Err(Error::forbidden(format!("`{}` is suspended; an administrator can lift that", caller.name())))
            }
            Some(PrincipalRecord { not_before: Some(start), .. }) if caller.issued < *start => {
                Err(token_error(format_args!(
                    "was not issued at or after {start} by its `iat`, and an administrator has ended such tokens; get a new one"
                )))
            }
            record => Ok(caller.with_claims(record.map(|record| self.cap_claims(caller.token_claims(), record)))),
        }
    }

    pub fn cap_claims(&self, claims: &Claims, record: &PrincipalRecord) -> Claims {
        Ceiling::of_record(record, &self.policy).cap(claims, &self.policy)
    }

    /// Whether a principal's record is the same in both authorities, its quota and `not_before` aside.
    pub fn grants_same_access(&self, other: &Self, name: &Owner) -> bool {
        let record = |state: &Self| {
            state.record(name).map(|it| PrincipalRecord { quota: Quota::default(), not_before: None, ..it.clone() })
        };
        record(self) == record(other)
    }

    /// Whether a new record caps every claim at least as low as the principal's present one does.
    pub fn is_as_strict(&self, new: &PrincipalRecord, name: &Owner) -> bool {
        let Some(old) = self.record(name) else { return true };
        if new.not_before < old.not_before {
            return false;
        }
        let [old, new] = [old, new].map(|record| Ceiling::of_record(record, &self.policy));
        let lists =
            [(old.affiliations, new.affiliations), (old.compartments, new.compartments), (old.roles, new.roles)];
        old.clearance.is_none_or(|old| new.clearance.is_some_and(|new| new <= old))
            && lists.iter().all(|(old, new)| old.is_none_or(|old| new.is_some_and(|new| is_subset(new, old))))
    }

    fn reader<'a>(&'a self, name: &'a Owner, claims: &'a Claims, is_vouched: bool, role: Option<Role>) -> Reader<'a> {
        let record = self.capping_record(name, is_vouched);
        let is_withdrawn = |role: &Role| {
            let allowed = record.and_then(|record| record.roles.as_ref());
            allowed.is_some_and(|allowed| !role.is_among(claims.roles.iter().filter(|held| allowed.contains(held))))
        };
        let inactive = match record {
            Some(record) if record.suspended => Some(Denial::Suspended),
            _ => role.filter(is_withdrawn).map(Denial::Withdrawn),
        };
        Reader {
            name,
            authority: self,
            claims,
            extra_cap: None,
            connection_cap: None,
            record,
            role,
            is_vouched,
            inactive,
        }
    }

    /// The reader for what a caller is shown.
    pub fn caller_reader<'a>(&'a self, caller: &'a Principal) -> Reader<'a> {
        self.reader(caller.name(), caller.token_claims(), caller.is_vouched, None)
    }

    /// An entry's stored claims, capped by its owner's record.
    pub fn entry_claims(&self, EntryMetadata { owner, stored_claims: stored, .. }: &EntryMetadata) -> Claims {
        let record = self.capping_record(owner, stored.is_vouched);
        record.map_or_else(|| stored.claims.clone(), |record| self.cap_claims(&stored.claims, record))
    }

    /// The reader for what the gateway does on an entry's behalf, by the entry's stored claims.
    pub fn entry_reader<'a>(&'a self, entry: &'a EntryMetadata) -> Reader<'a> {
        let reader = self.stored_claims_reader(&entry.owner, &entry.stored_claims);
        if self.connection_claims.is_empty() {
            return reader;
        }
        match self.connection_claims.get(&entry.key) {
            None => reader,
            Some(Some(claims)) => Reader { connection_cap: Some(claims), ..reader },
            Some(None) => Reader { inactive: reader.inactive.or(Some(Denial::Connection)), ..reader },
        }
    }

    pub fn stored_claims_reader<'a>(&'a self, owner: &'a Owner, stored: &'a StoredClaims) -> Reader<'a> {
        // A link has no roles.
        let role = stored.kind.filter(|_| !owner.is_peer()).map(Role::for_kind);
        self.reader(owner, &stored.claims, stored.is_vouched, role)
    }

    /// Whether an entry's owner is an administrator, by its stored claims and their record.
    pub fn is_owned_by_admin(&self, entry: &EntryMetadata) -> bool {
        let has_admin = |roles: &Vec<String>| roles.iter().any(|role| role == Role::Admin.name());
        has_admin(&entry.stored_claims.claims.roles)
            && self
                .capping_record(&entry.owner, entry.stored_claims.is_vouched)
                .and_then(|it| it.roles.as_ref())
                .is_none_or(has_admin)
    }

    /// Whether the owner of a deleted subscription, which once passed a label, may still receive what has that label.
    ///
    /// The subscription's stored claims were deleted with it. So this makes claims from the label that are enough to
    /// pass it, and applies the owner's principal record and any lapse to those.
    pub fn still_passes(&self, name: &Owner, label: &Label) -> bool {
        let enough = Claims {
            clearance: label.classification.clone(),
            affiliations: label.releasable_to.0.concat(),
            compartments: label.compartments.clone(),
            roles: [label.roles.0.concat(), [Role::Subscriber, Role::Admin].map(|it| it.name().to_owned()).into()]
                .concat(),
        };
        self.reader(name, &enough, false, Some(Role::Subscriber)).may_receive(label)
    }

    /// Returns the principal `name` if they have a password, and `is_proven` says that the caller knows it.
    pub fn authenticate_password(&self, name: &Owner, is_proven: impl FnOnce(&str) -> bool) -> Option<Principal> {
        let password = self.passwords.get(name).filter(|entry| is_proven(&entry.spec.secret))?;
        let mut caller = Principal::new(name.clone(), password.spec.claims.clone(), Timestamp::MAX);
        caller.is_vouched = true;
        Some(caller)
    }

    /// Returns a source's owner as the principal of what publishes through it without a token: its input, or a caller
    /// whose key for that source has been verified.
    pub fn source_principal(&self, source: &EntryMetadata) -> Result<Principal> {
        let owner = self.entry_reader(source).as_if_active();
        if !owner.may_receive(&Label::default()) {
            return Err(Error::forbidden(
                "the source's stored claims have lapsed; its owner must call with a token again",
            ));
        }
        Ok(Principal::new(source.owner.clone(), source.stored_claims.claims.clone(), Timestamp::MAX))
    }
}

/// Someone who may be shown or sent something, with everything that caps their claims.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub name: &'a Owner,
    pub(super) authority: &'a Authority,
    pub(super) claims: &'a Claims,
    /// Further claims that cap these: those of the caller's token, or of a second entry of the same owner.
    pub(super) extra_cap: Option<&'a Claims>,
    /// For a consumer, the claims of the connection that its notifications leave over.
    pub(super) connection_cap: Option<&'a Claims>,
    pub(super) record: Option<&'a PrincipalRecord>,
    /// For a stored entry, the role that its kind needs.
    pub(super) role: Option<Role>,
    /// Whether the reader's claims came from the principal record, and not from a token.
    pub(super) is_vouched: bool,
    /// Why the reader passes no label at all. `None` for an active reader.
    pub(super) inactive: Option<Denial<'static>>,
}

impl<'a> Reader<'a> {
    /// Decides whether this reader passes a label, and if not, says what they lack.
    pub fn check<'l>(&self, label: &'l Marking) -> Result<(), Denial<'l>> {
        self.check_capped(label, None)
    }

    pub(super) fn check_capped<'l>(&self, label: &'l Marking, cap: Option<&Claims>) -> Result<(), Denial<'l>> {
        if let Some(denial) = self.inactive {
            return Err(denial);
        }
        let policy = &*self.authority.policy;
        let mut ceilings = SmallVec::<[Ceiling<'_>; 4]>::new();
        for claims in [self.extra_cap, self.connection_cap, cap].into_iter().flatten() {
            ceilings.push(Ceiling::of_claims(claims, policy));
        }
        if let Some(record) = self.record {
            ceilings.push(Ceiling::of_record(record, policy));
        }
        decide(label, self.claims, &ceilings, policy)
    }

    /// Why an entry's reader passes no label at all, as a sentence about that entry.
    pub fn inactive_reason(&self) -> Option<String> {
        self.inactive.map(|denial| match denial {
            Denial::Suspended => format!("its owner `{}` is suspended", self.name),
            denial => format!("its owner `{}` no longer has {denial}", self.name),
        })
    }

    /// Whether the reader is not suspended, and has the role that its entry needs.
    pub fn is_active(&self) -> bool {
        self.inactive.is_none()
    }

    pub fn passes(&self, label: &Marking) -> bool {
        self.check(label).is_ok()
    }

    /// This reader, holding no more than `claims`.
    pub fn capped_by(self, claims: &'a Claims) -> Self {
        Self { extra_cap: Some(claims), ..self }
    }

    /// This reader, ignoring a suspension or a lost role. The checks on writing an entry use it, so that an
    /// administrator can still repair such a principal's entries.
    pub fn as_if_active(self) -> Self {
        Self { inactive: None, ..self }
    }
}
