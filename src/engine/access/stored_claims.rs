//! Which claims are stored with an entry when it is written.
//!
//! An entry acts while its owner is away: a subscription matches, and a consumer receives. It does so with stored
//! claims. They come from the owner's token, or from their principal record if an administrator writes the entry for an
//! owner who has shown no token. Such claims are *vouched* for. Whoever writes someone else's entry could use it to
//! read with its claims, so those are capped by the writer's own.

use super::decision::Ceiling;
use super::{Authority, Principal, Role};
use crate::model::{Claims, EntryMetadata, Owner, StoredClaims};

impl Authority {
    /// The claims that an entry of `owner`'s gets when `writer` creates or replaces it.
    pub fn claims_to_store(&self, writer: &Principal, owner: &Owner, previous: Option<&StoredClaims>) -> StoredClaims {
        let policy = &*self.policy;
        if writer.name() == owner {
            let is_lowered =
                previous.is_some_and(|previous| !self.sees_as_much(writer.token_claims(), &previous.claims));
            return StoredClaims {
                claims: writer.token_claims().clone(),
                is_vouched: writer.is_vouched,
                is_lowered,
                whole: None,
                kind: None,
            };
        }
        let from_token = previous.filter(|previous| !previous.is_vouched);
        let whole = match from_token {
            Some(previous) => previous.whole.as_deref().unwrap_or(&previous.claims).clone(),
            None => self.vouched_claims(owner),
        };
        let claims = self.capped_by_writer(writer, &whole);
        let is_lowered = !policy.holds_all(&claims, &whole);
        let whole = (is_lowered && from_token.is_some()).then(|| whole.into());
        StoredClaims { claims, is_vouched: from_token.is_none(), is_lowered, whole, kind: None }
    }

    /// The claims after `writer` changes a part of an entry. They never rise, as someone else may have written the
    /// rest.
    pub fn claims_after_amendment(&self, writer: &Principal, entry: &EntryMetadata) -> StoredClaims {
        let old = &*entry.stored_claims;
        let claims = self.capped_by_writer(writer, &entry.stored_claims.claims);
        if self.policy.holds_all(&claims, &old.claims) {
            return old.clone();
        }
        let whole = (!old.is_vouched).then(|| old.whole.clone().unwrap_or_else(|| old.claims.clone().into()));
        StoredClaims { claims, is_vouched: old.is_vouched, is_lowered: true, whole, kind: old.kind }
    }

    /// Caps claims by the writer's. Built-in roles are kept, as they say what an entry may do and not what it may see.
    fn capped_by_writer(&self, writer: &Principal, claims: &Claims) -> Claims {
        let capped = Ceiling::of_claims(writer.claims(), &self.policy).cap(claims, &self.policy);
        let roles = claims
            .roles
            .iter()
            .filter(|role| Role::is_built_in(role) || capped.roles.contains(role))
            .cloned()
            .collect();
        Claims { roles, ..capped }
    }

    /// Whether `more` holds all of `fewer`, built-in roles aside.
    pub(super) fn sees_as_much(&self, more: &Claims, fewer: &Claims) -> bool {
        let roles = fewer.roles.iter().filter(|role| !Role::is_built_in(role)).cloned().collect();
        self.policy.holds_all(more, &Claims { roles, ..fewer.clone() })
    }

    /// The claims that a principal record gives someone who has shown no token. Unless it lists roles, they may be a
    /// publisher, a subscriber and a consumer.
    fn vouched_claims(&self, name: &Owner) -> Claims {
        let record = self.record(name).cloned().unwrap_or_default();
        Claims {
            clearance: record.clearance,
            affiliations: record.affiliations.unwrap_or_default(),
            compartments: record.compartments.unwrap_or_default(),
            roles: record.roles.unwrap_or_else(Role::party_names),
        }
    }

    /// The claims of a new password. Whoever sets it knows it, so it holds no more than they do, and no privileged
    /// role.
    pub fn claims_for_password(&self, writer: &Principal, name: &Owner) -> Claims {
        let mut claims = self.capped_by_writer(writer, &self.vouched_claims(name));
        claims.roles.retain(|role| !Role::is_privileged(role));
        claims
    }
}
