//! The parts of an event that most events lack. They are stored together as one text of JSON, if there are any.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{
    Attachment, Attributes, Audience, Error, Event, Lineage, Mode, PeerProvenance, Quality, Result, Topic,
    TopicSpelling, is_default,
};

/// The extras of one event. Its serialized names are a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EventExtras {
    #[serde(rename = "readership", skip_serializing_if = "Audience::is_all")]
    pub audience: Audience,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Arc<Lineage>>,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<Box<Attachment>>,
    #[serde(skip_serializing_if = "Quality::is_empty")]
    pub quality: Quality,
    #[serde(skip_serializing_if = "Mode::is_mixed")]
    pub mode: Mode,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    #[serde(rename = "passage", skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Arc<PeerProvenance>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_spelling: Option<TopicSpelling>,
    #[serde(skip_serializing_if = "is_default")]
    pub suppressed: u64,
}

impl EventExtras {
    /// The JSON of an event's extras, or `None` if they all have their defaults.
    pub fn encode(event: &Event) -> Option<String> {
        let Event { audience, lineage, attributes, attachment, quality, mode, replaces, provenance, .. } = event;
        let extras = Self {
            audience: audience.clone(),
            lineage: lineage.clone(),
            attributes: attributes.clone(),
            attachment: attachment.clone(),
            quality: quality.clone(),
            mode: *mode,
            replaces: replaces.clone(),
            provenance: provenance.clone(),
            topic_spelling: event.topic.as_ref().and_then(Topic::spelling).cloned(),
            suppressed: event.suppressed,
        };
        let is_for_peers = !mode.is_mixed() || !replaces.is_empty() || provenance.is_some();
        let is_described = !quality.is_empty() || !attributes.is_empty() || extras.topic_spelling.is_some();
        let has_any = !audience.is_all() || is_described || lineage.is_some() || attachment.is_some() || is_for_peers;
        has_any.then(|| serde_json::to_string(&extras).expect("its keys are all text"))
    }

    pub fn decode(json: Option<&str>) -> Result<Self> {
        json.map_or_else(|| Ok(Self::default()), |json| serde_json::from_str(json).map_err(Error::internal))
    }
}
