//! Taking events back.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Id, Owner, Result};

const MAX_REASON_CHARS: usize = 1000;

/// Why events are recalled, and how thoroughly.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Recall)]
pub struct RecallRequest {
    /// It goes to all who have had the event, and into the audit log. So it must not repeat what is being taken back.
    #[schema(min_length = 1, max_length = 1000, examples("wrong label"))]
    pub reason: String,
    /// Whether to erase the event from the database's files too. Peers and consumers are asked to do the same.
    #[serde(default)]
    pub erase: bool,
}

impl RecallRequest {
    pub fn validate(&self) -> Result<()> {
        if self.reason.trim().is_empty() || self.reason.chars().count() > MAX_REASON_CHARS {
            return Err(Error::invalid(format!("it must have 1 to {MAX_REASON_CHARS} characters")).in_field("reason"));
        }
        Ok(())
    }
}

/// The `data` of an `infod.event.recalled`.
#[derive(Serialize, Deserialize)]
pub struct RecallNotice {
    pub eventid: Id,
    pub reason: String,
    pub erase: bool,
}

/// A recall whose events have been taken out. Its `Serialize` form is how it is stored.
#[derive(Serialize, Deserialize)]
pub struct Recall {
    pub request: RecallRequest,
    pub author: Owner,
    pub events: Vec<Id>,
    /// The events that were made from those by way of a release. Their readers may not know the reason.
    pub released: Vec<Id>,
}
