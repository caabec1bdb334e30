//! The policy with what the registry says of principals: all that turns claims into a [`Reader`].

use std::sync::{Arc, LazyLock};

use imbl::OrdMap;

use super::decision::{Ceiling, Lack};
use super::{Policy, Principal, Reader, Role};
use crate::model::{
    Claims, Entry, EntryMetadata, Error, Label, LastCall, Owner, Password, Position, PrincipalRecord, Quota, Result,
    StoredClaims, Timestamp, is_subset,
};

#[derive(Clone, Default)]
pub struct Authority {
    pub policy: Arc<Policy>,
    pub records: OrdMap<Owner, Arc<Entry<PrincipalRecord>>>,
    pub calls: OrdMap<Owner, Arc<Entry<Vec<LastCall>>>>,
    pub passwords: OrdMap<Owner, Arc<Entry<Password>>>,
    /// Of the last change of a record or of the calls.
    pub position: Position,
}

impl Authority {
    pub fn record(&self, name: &Owner) -> Option<&PrincipalRecord> {
        self.records.get(name).map(|entry| &entry.spec)
    }

    /// The record that caps someone's claims. Those that a record vouched for are the lowest once it is deleted.
    fn cap_of(&self, name: &Owner, is_vouched: bool) -> Option<&PrincipalRecord> {
        static LOWEST: LazyLock<PrincipalRecord> = LazyLock::new(|| PrincipalRecord {
            // What is no level counts as the lowest.
            clearance: Some(String::new()),
            affiliations: Some(Vec::new()),
            compartments: Some(Vec::new()),
            roles: Some(Role::of_parties()),
            ..PrincipalRecord::default()
        });
        self.record(name).or_else(|| (is_vouched && !name.is_peer()).then(|| &*LOWEST))
    }

    pub fn quota(&self, name: &Owner) -> Quota {
        self.record(name).map(|record| record.quota).unwrap_or_default().or(self.policy.default_quota)
    }

    /// A caller, as their record now caps their token.
    pub fn admit(&self, caller: &Principal) -> Result<Principal> {
        match self.cap_of(caller.name(), caller.is_vouched) {
            _ if caller.name().is_peer() => {
                Err(Error::forbidden(format!("the name `{}` is kept for a link", caller.name())))
            }
            Some(record) if record.suspended => {
                Err(Error::forbidden(format!("`{}` is suspended; an administrator can lift that", caller.name())))
            }
            record => Ok(caller.with_claims(record.map(|record| self.cap_claims(caller.token_claims(), record)))),
        }
    }

    pub fn cap_claims(&self, claims: &Claims, record: &PrincipalRecord) -> Claims {
        Ceiling::of_record(record, &self.policy).cap(claims, &self.policy)
    }

    /// Whether two states let a principal pass the same labels.
    pub fn grants_same_access(&self, other: &Self, name: &Owner) -> bool {
        let record =
            |state: &Self| state.record(name).map(|it| PrincipalRecord { quota: Quota::default(), ..it.clone() });
        record(self) == record(other)
    }

    /// Whether a record caps all that the principal's present one does, as low.
    pub fn is_as_strict(&self, new: &PrincipalRecord, name: &Owner) -> bool {
        let Some(old) = self.record(name) else { return true };
        let [old, new] = [old, new].map(|record| Ceiling::of_record(record, &self.policy));
        let lists =
            [(old.affiliations, new.affiliations), (old.compartments, new.compartments), (old.roles, new.roles)];
        old.clearance.is_none_or(|old| new.clearance.is_some_and(|new| new <= old))
            && lists.iter().all(|(old, new)| old.is_none_or(|old| new.is_some_and(|new| is_subset(new, old))))
    }

    fn reader<'a>(&'a self, name: &'a Owner, claims: &'a Claims, is_vouched: bool, role: Option<Role>) -> Reader<'a> {
        let record = self.cap_of(name, is_vouched);
        let is_withdrawn = |role: &Role| {
            let allowed = record.and_then(|record| record.roles.as_ref());
            allowed.is_some_and(|allowed| !role.is_among(claims.roles.iter().filter(|held| allowed.contains(held))))
        };
        let bar = match record {
            Some(record) if record.suspended => Some(Lack::Suspended),
            _ => role.filter(is_withdrawn).map(Lack::Withdrawn),
        };
        Reader { name, authority: self, claims, also: None, record, role, is_vouched, bar }
    }

    pub fn caller_reader<'a>(&'a self, caller: &'a Principal) -> Reader<'a> {
        self.reader(caller.name(), caller.token_claims(), caller.is_vouched, None)
    }

    /// An entry's stored claims, as its owner's record now caps them.
    pub fn entry_claims(&self, EntryMetadata { owner, stored_claims: standing, .. }: &EntryMetadata) -> Claims {
        let record = self.cap_of(owner, standing.is_vouched);
        record.map_or_else(|| standing.claims.clone(), |record| self.cap_claims(&standing.claims, record))
    }

    /// An entry's owner, for what the gateway does on the entry's behalf.
    pub fn entry_reader<'a>(&'a self, entry: &'a EntryMetadata) -> Reader<'a> {
        self.stored_claims_reader(&entry.owner, &entry.stored_claims)
    }

    pub fn stored_claims_reader<'a>(&'a self, owner: &'a Owner, standing: &'a StoredClaims) -> Reader<'a> {
        // A link has no roles.
        let role = standing.kind.filter(|_| !owner.is_peer()).map(Role::for_kind);
        self.reader(owner, &standing.claims, standing.is_vouched, role)
    }

    /// Whether an entry's owner is an administrator, by its stored claims and their record.
    pub fn is_owned_by_admin(&self, entry: &EntryMetadata) -> bool {
        let has_it = |roles: &Vec<String>| roles.iter().any(|role| role == Role::Admin.name());
        has_it(&entry.stored_claims.claims.roles)
            && self
                .cap_of(&entry.owner, entry.stored_claims.is_vouched)
                .and_then(|it| it.roles.as_ref())
                .is_none_or(has_it)
    }

    /// Whether the owner of a deleted subscription, which passed a label, still does by their record and their calls.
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

    /// The claims that an entry of `owner`'s gets when `writer` creates or replaces it.
    pub fn claims_to_store(&self, writer: &Principal, owner: &Owner, previous: Option<&StoredClaims>) -> StoredClaims {
        let policy = &*self.policy;
        if writer.name() == owner {
            let is_lowered =
                previous.is_some_and(|previous| !self.holds_as_much(writer.token_claims(), &previous.claims));
            return StoredClaims {
                claims: writer.token_claims().clone(),
                is_vouched: writer.is_vouched,
                is_lowered,
                whole: None,
                kind: None,
            };
        }
        let of_token = previous.filter(|previous| !previous.is_vouched);
        let whole = match of_token {
            Some(previous) => previous.whole.as_deref().unwrap_or(&previous.claims).clone(),
            None => self.vouched(owner),
        };
        let claims = self.within_those_of(writer, &whole);
        let is_lowered = !policy.holds_all(&claims, &whole);
        let whole = (is_lowered && of_token.is_some()).then(|| whole.into());
        StoredClaims { claims, is_vouched: of_token.is_none(), is_lowered, whole, kind: None }
    }

    /// The claims after `writer` changes a part of an entry. They never rise, as the rest is still what someone else wrote.
    pub fn claims_after_amendment(&self, writer: &Principal, entry: &EntryMetadata) -> StoredClaims {
        let old = &*entry.stored_claims;
        let claims = self.within_those_of(writer, &entry.stored_claims.claims);
        if self.policy.holds_all(&claims, &old.claims) {
            return old.clone();
        }
        let whole = (!old.is_vouched).then(|| old.whole.clone().unwrap_or_else(|| old.claims.clone().into()));
        StoredClaims { claims, is_vouched: old.is_vouched, is_lowered: true, whole, kind: old.kind }
    }

    fn within_those_of(&self, writer: &Principal, claims: &Claims) -> Claims {
        let capped = Ceiling::of_claims(writer.claims(), &self.policy).cap(claims, &self.policy);
        let roles = claims
            .roles
            .iter()
            .filter(|role| Role::is_built_in(role) || capped.roles.contains(role))
            .cloned()
            .collect();
        Claims { roles, ..capped }
    }

    /// Built-in roles aside, which say what a caller may write and not what they may see.
    pub(super) fn holds_as_much(&self, more: &Claims, fewer: &Claims) -> bool {
        let roles = fewer.roles.iter().filter(|role| !Role::is_built_in(role)).cloned().collect();
        self.policy.holds_all(more, &Claims { roles, ..fewer.clone() })
    }

    /// What a record gives someone who has shown no token. Unless it lists roles, they may own entries of any kind.
    fn vouched(&self, name: &Owner) -> Claims {
        let record = self.record(name).cloned().unwrap_or_default();
        Claims {
            clearance: record.clearance,
            affiliations: record.affiliations.unwrap_or_default(),
            compartments: record.compartments.unwrap_or_default(),
            roles: record.roles.unwrap_or_else(Role::of_parties),
        }
    }

    /// Whoever sets a password knows it, so it holds no more than they do, and acts for nobody else.
    pub fn claims_for_password(&self, writer: &Principal, name: &Owner) -> Claims {
        let mut claims = self.within_those_of(writer, &self.vouched(name));
        claims.roles.retain(|role| !Role::is_privileged(role));
        claims
    }

    /// `is_proven` says whether the caller has shown that they know a password.
    pub fn authenticate_password(&self, name: &Owner, is_proven: impl FnOnce(&str) -> bool) -> Option<Principal> {
        let password = self.passwords.get(name).filter(|entry| is_proven(&entry.spec.secret))?;
        let mut caller = Principal::new(name.clone(), password.spec.claims.clone(), Timestamp::MAX);
        caller.is_vouched = true;
        Some(caller)
    }

    /// The owner of a source, for someone who has shown its key.
    pub fn authenticate_source_key(&self, source: &EntryMetadata) -> Result<Principal> {
        let owner = self.entry_reader(source).as_if_active();
        if !owner.may_receive(&Label::default()) {
            return Err(Error::forbidden(
                "the source's stored claims have lapsed; its owner must call with a token again",
            ));
        }
        Ok(Principal::new(source.owner.clone(), source.stored_claims.claims.clone(), Timestamp::MAX))
    }
}
