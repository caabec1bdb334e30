//! The parts of an event that most events lack. They share one column of JSON, which is NULL if there are none.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Attachment, Audience, Error, Event, Lineage, Mode, PeerProvenance, Quality, Result};
use crate::storage::backend::Row;

/// The content of the column `events.extras`. Its serialized names are a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EventExtras {
    #[serde(rename = "readership")]
    pub audience: Audience,
    pub lineage: Option<Arc<Lineage>>,
    pub attachment: Option<Box<Attachment>>,
    #[serde(skip_serializing_if = "Quality::is_empty")]
    pub quality: Quality,
    #[serde(skip_serializing_if = "Mode::is_mixed")]
    pub mode: Mode,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    #[serde(rename = "passage", skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Arc<PeerProvenance>>,
}

impl EventExtras {
    /// The JSON for an event's `extras` column, or `None` if all its extras have their defaults.
    pub fn encode(event: &Event) -> Option<String> {
        let Event { audience, lineage, attachment, quality, mode, replaces, provenance, .. } = event;
        let extras = Self {
            audience: audience.clone(),
            lineage: lineage.clone(),
            attachment: attachment.clone(),
            quality: quality.clone(),
            mode: *mode,
            replaces: replaces.clone(),
            provenance: provenance.clone(),
        };
        let is_for_peers = !mode.is_mixed() || !replaces.is_empty() || provenance.is_some();
        (!audience.is_all() || !quality.is_empty() || lineage.is_some() || attachment.is_some() || is_for_peers)
            .then(|| serde_json::json!(extras).to_string())
    }

    pub fn decode(row: &Row, column: &str) -> Result<Self> {
        row.optional_text(column)?
            .map_or_else(|| Ok(Self::default()), |text| serde_json::from_str(text).map_err(Error::internal))
    }
}
