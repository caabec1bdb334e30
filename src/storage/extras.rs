//! The parts of an event that most do without, in one column of JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::model::{Attachment, Audience, Error, Event, Lineage, Mode, PeerProvenance, Quality, Result};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EventExtras {
    pub readership: Audience,
    pub lineage: Option<Arc<Lineage>>,
    pub attachment: Option<Box<Attachment>>,
    #[serde(skip_serializing_if = "Quality::is_empty")]
    pub quality: Quality,
    #[serde(skip_serializing_if = "Mode::is_mixed")]
    pub mode: Mode,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passage: Option<Arc<PeerProvenance>>,
}

impl EventExtras {
    pub fn written(
        Event { audience: readership, lineage, attachment, quality, mode, replaces, provenance: passage, .. }: &Event,
    ) -> Option<String> {
        let extras = Self {
            readership: readership.clone(),
            lineage: lineage.clone(),
            attachment: attachment.clone(),
            quality: quality.clone(),
            mode: *mode,
            replaces: replaces.clone(),
            passage: passage.clone(),
        };
        let is_for_peers = !mode.is_mixed() || !replaces.is_empty() || passage.is_some();
        (!readership.is_all() || !quality.is_empty() || lineage.is_some() || attachment.is_some() || is_for_peers)
            .then(|| serde_json::json!(extras).to_string())
    }

    pub fn read(row: &AnyRow) -> Result<Self> {
        Self::in_column(row, "extras")
    }

    pub fn in_column(row: &AnyRow, name: &str) -> Result<Self> {
        row.try_get::<Option<&str>, _>(name)?
            .map_or_else(|| Ok(Self::default()), |text| serde_json::from_str(text).map_err(Error::internal))
    }
}
