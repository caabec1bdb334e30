//! Security labels.

use serde::{Deserialize, Serialize};

/// What a reader must hold to see an event. The default asks for nothing.
///
/// The API refuses labels, so this version writes only the default. The queue stores one all the
/// same, and the access check withholds anything that bears another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Label {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classification: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releasable_to: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub compartments: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
}

impl Label {
    pub fn is_public(&self) -> bool {
        *self == Self::default()
    }

    pub fn classification(&self) -> &str {
        self.classification.as_deref().unwrap_or("UNCLASSIFIED")
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
