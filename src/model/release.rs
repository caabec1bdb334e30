//! Releases: sources that publish a reduced copy of another source's records, under a lower label.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Marking};

/// Makes a source publish a reduced copy of each record of another source, under its own label.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// The source whose records are copied.
    pub of: Id,
    /// The fields and the computed values that go out, as in a subscription's `select`. Nothing else does.
    #[schema(examples(json!(["callsign", "round(lat, 1) AS lat"])))]
    pub select: Vec<String>,
    /// Only the records that pass this filter are copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// The highest label that it may lower. By default, that is the label which the original source has as the release
    /// is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Marking>,
}

/// A release as it is stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredRelease {
    pub stated: Release,
    /// Its `from`, or what that stood for when it was written.
    pub ceiling: Marking,
}
