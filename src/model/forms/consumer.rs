//! The form of a consumer.

use super::common::member_form;
use crate::model::{DeliveryOptions, Endpoint};

member_form! {
    /// Where notifications go.
    #[schema(as = Consumer)]
    ConsumerForm {
        /// Without it, the owner pulls. Shown to the owner and to `admin`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub endpoint: Option<Endpoint>,
        /// The key of Standard Webhooks signatures, `whsec_…`. Generated if not given, kept by a `PUT`
        /// that leaves it out, and shown only to the owner and on creation.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub secret: Option<String>,
        /// Whether others' subscriptions and sources may deliver here.
        #[serde(default)]
        pub shared: bool,
        /// Whether the owners of sources that have a route here may learn the endpoint's URL, to send to it themselves.
        #[serde(default)]
        pub direct: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub delivery: Option<DeliveryOptions>,
        #[serde(skip)]
        pub is_transient: bool,
    }
}
