//! Principal records, by which an administrator caps someone's claims, sets their quota or suspends them.

use std::ops::Bound;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::broker::registry::Registry;
use crate::broker::registry::request::{Page, Target, Versioned};
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::{Policy, Principal, validate_names};
use crate::engine::routing::{EntryContent, Snapshot};
use crate::model::forms::PrincipalForm;
use crate::model::{Entry, Error, ErrorKind, Kind, Owner, PrincipalRecord, Quota, Result, parse_time};

/// The caller as the gateway sees them: the claims of their token, limited by their issuer's ceiling and their
/// principal record.
#[derive(Serialize, ToSchema)]
pub struct Whoami {
    sub: Owner,
    roles: Vec<String>,
    clearance: String,
    affiliations: Vec<String>,
    compartments: Vec<String>,
    quota: Quota,
    /// All classification levels of this gateway, from the lowest to the highest.
    levels: Vec<String>,
}

pub fn to_form(Entry { meta, spec }: &Entry<PrincipalRecord>) -> PrincipalForm {
    let PrincipalRecord { suspended, clearance, affiliations, compartments, roles, not_before, quota } = spec.clone();
    let not_before = not_before.map(|time| time.to_string());
    let quota = Some(quota).filter(|quota| !quota.is_empty());
    PrincipalForm {
        id: Some(meta.owner.clone()),
        suspended,
        clearance,
        affiliations,
        compartments,
        roles,
        not_before,
        quota,
    }
}

fn require_record<'a>(snapshot: &'a Snapshot, name: &Owner) -> Result<&'a Entry<PrincipalRecord>> {
    let missing =
        || Error::new(ErrorKind::NotFound, format!("there is no record of `{name}`, so their tokens are not capped"));
    snapshot.access.records.get(name).map(|entry| &**entry).ok_or_else(missing)
}

impl Registry {
    /// Describes the caller's effective claims and quota.
    pub fn whoami(&self, caller: &Principal) -> Whoami {
        let access = &self.replica.cached().access;
        let claims = caller.claims().clone();
        let levels = access.policy.levels().to_vec();
        Whoami {
            sub: caller.name().clone(),
            roles: claims.roles,
            clearance: claims.clearance.unwrap_or_else(|| levels[0].clone()),
            affiliations: claims.affiliations,
            compartments: claims.compartments,
            quota: access.quota(caller.name()),
            levels,
        }
    }

    /// Reads one principal's record.
    pub async fn principal(&self, caller: &Principal, name: &Owner) -> Result<Versioned<PrincipalForm>> {
        caller.require_role_for(Kind::Principal)?;
        require_record(&*self.replica.fresh().await?, name)
            .map(|entry| Versioned::new(to_form(entry), &entry.meta, false))
    }

    /// Lists principal records, in the order of their names.
    pub async fn principals(
        &self,
        caller: &Principal,
        after: Option<Owner>,
        limit: usize,
    ) -> Result<Page<PrincipalForm>> {
        caller.require_role_for(Kind::Principal)?;
        let snapshot = self.replica.fresh().await?;
        let mut records =
            snapshot.access.records.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let items: Vec<_> = records.by_ref().take(limit).map(|(_, entry)| to_form(entry)).collect();
        let next = records.next().and(items.last()).and_then(|last| last.id.as_ref()).map(Owner::to_string);
        Ok(Page { items, next })
    }

    /// Writes a principal's record or, with `None`, deletes it. Nobody may loosen their own.
    pub async fn set_principal(
        &self,
        caller: &Principal,
        name: &Owner,
        target: &Target,
        form: Option<PrincipalForm>,
    ) -> Result<Option<Versioned<PrincipalForm>>> {
        caller.require_role_for(Kind::Principal)?;
        let mut transaction = self.begin(Some(caller)).await?;
        let record = form.map(|form| form.into_record(name, &transaction.before.access.policy)).transpose()?;
        transaction.write_principal(caller, name, target, record)?;
        let is_new = transaction.before.access.records.get(name).is_none();
        let after = transaction.commit().await?;
        Ok(after.access.records.get(name).map(|entry| Versioned::new(to_form(entry), &entry.meta, is_new)))
    }
}

impl PrincipalForm {
    pub(in crate::broker::registry) fn into_record(self, name: &Owner, policy: &Policy) -> Result<PrincipalRecord> {
        let Self { id, suspended, clearance, affiliations, compartments, roles, not_before, quota } = self;
        if id.is_some_and(|id| id != *name) {
            return Err(Error::invalid("the body names someone else than the path; leave it out").in_field("id"));
        }
        for (field, names) in [("affiliations", &affiliations), ("compartments", &compartments), ("roles", &roles)] {
            names.as_deref().map(validate_names).transpose().map_err(|error| error.in_field(field))?;
        }
        let clearance = policy.optional_level(clearance.as_deref()).map_err(|error| error.in_field("clearance"))?;
        Ok(PrincipalRecord {
            suspended,
            clearance,
            affiliations,
            compartments,
            roles,
            not_before: not_before
                .as_deref()
                .map(parse_time)
                .transpose()
                .map_err(|error| error.in_field("not_before"))?,
            quota: quota.unwrap_or_default(),
        })
    }
}

impl Transaction<'_> {
    /// Writes a principal's record or, with `None`, deletes it.
    pub fn write_principal(
        &mut self,
        caller: &Principal,
        name: &Owner,
        target: &Target,
        new: Option<PrincipalRecord>,
    ) -> Result<()> {
        let before = Arc::clone(&self.before);
        if new.is_none() {
            require_record(&before, name)?;
        }
        let previous = before.access.records.get(name).map(|entry| &entry.meta);
        target.check(Kind::Principal, previous)?;
        if name == caller.name() && !before.access.is_as_strict(&new.clone().unwrap_or_default(), name) {
            return Err(Error::forbidden("nobody lifts a cap of their own; another administrator must"));
        }
        self.set_audit_reason(
            new.as_ref().map_or("requested".to_owned(), |new| format!("requested: {}", serde_json::json!(new))),
        );
        self.write_principal_entry(Kind::Principal, name, previous, new.map(EntryContent::Principal))
    }
}
