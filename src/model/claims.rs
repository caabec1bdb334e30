//! Principals' claims, and what the registry keeps about principals: records, quotas, last calls and passwords.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::num::NonZeroU64;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Kind, Timestamp};
use crate::model::collections::Interner;

/// A principal's clearance, affiliations, compartments and roles. Labels are checked against these.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Claims {
    /// `None` is the lowest level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clearance: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub affiliations: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub compartments: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
}

/// The claims with which an entry acts while its owner is not calling.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoredClaims {
    pub claims: Claims,
    /// The claims come from the owner's principal record, and not from a token.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_vouched: bool,
    /// The entry's last replacement lowered the claims.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_lowered: bool,
    /// The full claims of the owner's token, if someone with fewer has replaced the entry since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole: Option<Box<Claims>>,
    /// The kind of the entry, which acts only while its owner has the role for that kind. `None` for a temporary entry.
    #[serde(skip)]
    pub kind: Option<Kind>,
}

impl StoredClaims {
    /// Interns the claims, because an owner's entries mostly have the same ones.
    pub fn shared(self: Arc<Self>) -> Arc<Self> {
        static INTERNED: Interner<StoredClaims> = Interner::new();
        INTERNED.intern(self)
    }
}

/// An administrator's record of a principal, which caps the claims of their tokens. A claim that it leaves out is not
/// capped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrincipalRecord {
    pub suspended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clearance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affiliations: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compartments: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    #[serde(skip_serializing_if = "Quota::is_empty")]
    pub quota: Quota,
}

/// Limits on what one principal may use. A limit that is left out takes the gateway's default, and is unbounded if
/// there is no default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Quota {
    /// Events published per second, counted on each gateway separately.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub events_per_second: Option<NonZeroU64>,
    /// Bytes published per second after decompression, counted on each gateway separately.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub bytes_per_second: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscriptions: Option<u64>,
    /// The limit on undelivered notifications: those of the principal's subscriptions, and those that the principal
    /// sent to named consumers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<u64>,
}

impl Quota {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn or(self, default: Self) -> Self {
        Self {
            events_per_second: self.events_per_second.or(default.events_per_second),
            bytes_per_second: self.bytes_per_second.or(default.bytes_per_second),
            subscriptions: self.subscriptions.or(default.subscriptions),
            backlog: self.backlog.or(default.backlog),
        }
    }
}

/// When a principal last called with these claims. Kept only where stored claims lapse.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LastCall {
    pub claims: Claims,
    pub time: Timestamp,
    /// The token came from an identity provider.
    #[serde(default)]
    pub is_of_provider: bool,
    /// When the notice that the claims are about to lapse was sent.
    pub warned: Option<Timestamp>,
    #[serde(default)]
    pub has_lapsed: bool,
}

/// A principal's password for SOAP. It is stored encrypted and not hashed, because checking a password digest needs the
/// password itself.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Password {
    pub secret: String,
    pub claims: Claims,
}
