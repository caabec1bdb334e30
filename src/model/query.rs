//! Standing queries and lookups.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Timestamp, now};

/// A query of the registry. Its consumer gets a notice whenever the result changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StandingQuery {
    pub name: Option<String>,
    pub description: Option<String>,
    /// A query has either `sparql` or `lookup`.
    pub sparql: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lookup: Option<Lookup>,
    pub consumer: Id,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

impl StandingQuery {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= now())
    }
}

/// A description of the vocabulary to search for.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default)]
    pub fields: Vec<String>,
    /// The lowest similarity score to accept, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_score: Option<f64>,
}
