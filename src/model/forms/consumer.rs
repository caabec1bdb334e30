//! The form of a consumer.

use super::common::member_form;
use crate::model::{DeliveryOptions, Endpoint};

member_form! {
    /// A queue of notifications, and optionally an endpoint to post them to.
    #[schema(as = Consumer)]
    ConsumerForm {
        /// Where notifications are posted. Without an endpoint, the owner pulls them. Only the owner and `admin` are
        /// shown it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub endpoint: Option<Endpoint>,
        /// The key for Standard Webhooks signatures, `whsec_…`. It is generated if none is given, and a `PUT` that
        /// leaves it out keeps it. It is shown only to the owner and on creation.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub secret: Option<String>,
        /// Whether other principals' subscriptions and sources may deliver to this consumer.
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
