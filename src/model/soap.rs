//! What the registry keeps of SOAP endpoints and publishers.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Timestamp, TopicSpelling};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum SoapVersion {
    #[default]
    #[serde(rename = "1.1")]
    V11,
    #[serde(rename = "1.2")]
    V12,
}

/// Options for an endpoint whose `format` is `wsn`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SoapOptions {
    pub version: SoapVersion,
    /// Send the payload as the envelope's body, without a `Notify` around it.
    pub raw: bool,
    /// XML elements to send as SOAP headers in each envelope. They are shown and kept under the same rules as the
    /// endpoint's `headers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference_parameters: Option<Vec<String>>,
}

/// An endpoint reference of WS-Addressing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EndpointReference {
    pub address: String,
    /// Each is an XML element that declares its own namespaces.
    pub parameters: Vec<String>,
}

/// What a publisher stated in a RegisterPublisher request of WS-BrokeredNotification.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Registration {
    pub publisher: Option<EndpointReference>,
    pub version: SoapVersion,
    pub topics: Option<String>,
    /// How the publisher wrote those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spelling: Option<TopicSpelling>,
    /// Set for demand-based publishing: the gateway subscribes to the publisher, whose messages show this key in place
    /// of a token.
    pub demand_key: Option<String>,
    pub expires: Option<Timestamp>,
}
