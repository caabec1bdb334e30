//! A consumer, and its endpoint.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DeliveryOptions, RetiredSecret, SoapOptions};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Consumer {
    pub endpoint: Option<Endpoint>,
    pub secret: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<RetiredSecret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Box<DeliveryOptions>>,
    pub shared: bool,
    /// Publishers that have a route to it may learn its endpoint's address.
    pub direct: bool,
    /// It was made for another entry, and goes once nothing names it and its queue is done with.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_transient: bool,
}

impl Consumer {
    pub fn soap_endpoint(&self) -> Option<&Endpoint> {
        self.endpoint.as_ref().filter(|endpoint| matches!(endpoint.format, EndpointFormat::Wsn))
    }

    pub fn originals(&self) -> Originals {
        match self.soap_endpoint() {
            Some(_) => Originals::OfXml,
            None if self.options().original => Originals::All,
            None => Originals::None,
        }
    }

    pub fn options(&self) -> &DeliveryOptions {
        static USUAL: LazyLock<DeliveryOptions> = LazyLock::new(DeliveryOptions::default);
        self.delivery.as_deref().unwrap_or(&USUAL)
    }
}

/// Where a consumer's notifications are posted.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", deny_unknown_fields, expecting = "an object with a `url`")]
pub struct Endpoint {
    #[schema(examples("https://partner.example/hooks/infod"))]
    pub url: String,
    #[serde(default)]
    pub format: EndpointFormat,
    /// Sent with every request. Shown only to the owner, and kept by a `PUT` that leaves them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soap: Option<SoapOptions>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EndpointFormat {
    /// A structured CloudEvent.
    #[default]
    Json,
    /// A `Notify` of WS-Notification, in a SOAP envelope.
    Wsn,
}

/// Which records are read as the bytes that were published, where those are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Originals {
    None,
    OfXml,
    All,
}
