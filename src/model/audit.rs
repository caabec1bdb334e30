//! The lines of the audit log.

use super::{Label, Owner, Timestamp, now};

#[derive(Debug, Clone)]
pub struct AuditRecord {
    pub time: Timestamp,
    /// `None` for the gateway itself, and for a caller without a valid token.
    pub who: Option<Owner>,
    pub action: &'static str,
    /// The path of the resource. For a refused request, the HTTP method comes first.
    pub target: String,
    /// The HTTP status of a refusal.
    pub status: Option<u16>,
    pub why: String,
    /// The label of whatever `why` reveals.
    pub label: Label,
    /// How many equal refusals this line counts.
    pub count: u64,
}

impl AuditRecord {
    pub const CREATED: &str = "created";
    pub const REPLACED: &str = "replaced";
    pub const DELETED: &str = "deleted";
    pub const RECALLED: &str = "recalled";
    pub const REFUSED: &str = "refused";
    pub const CONFIGURED: &str = "configured";
    pub const ACTIONS: [&str; 6] =
        [Self::CREATED, Self::REPLACED, Self::DELETED, Self::RECALLED, Self::REFUSED, Self::CONFIGURED];

    pub fn new(who: Option<Owner>, action: &'static str, target: String, why: String) -> Self {
        Self { time: now(), who, action, target, status: None, why, label: Label::default(), count: 1 }
    }
}
