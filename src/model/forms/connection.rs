//! The form of a connection.

use super::common::entry_form;
use crate::model::{BrokerUrl, ConnectionUser, Credentials};

entry_form! {
    /// A message broker that sources read from and consumers write to.
    #[schema(as = Connection)]
    ConnectionForm {
        /// `kafka://`, `nats://` or `mqtt://`, with `+tls` after the scheme for TLS, and one or more hosts between commas.
        #[schema(value_type = String, examples("kafka+tls://one.example:9093,two.example:9093"))]
        pub url: BrokerUrl,
        /// They are never shown. A `PUT` that leaves them out keeps them, unless the URL gains a server or changes its
        /// scheme. `{}` removes them.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(write_only)]
        pub credentials: Option<Credentials>,
        /// The principals whose sources and consumers may name the connection.
        #[serde(default)]
        pub users: Vec<ConnectionUser>,
        /// `clearance`, `affiliations` and `compartments` limit what leaves over the connection.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub clearance: Option<String>,
        #[serde(default)]
        pub affiliations: Vec<String>,
        #[serde(default)]
        pub compartments: Vec<String>,
        /// `connecting`, `up` or `down`, as the gateway that answers sees it.
        #[serde(default)]
        #[schema(read_only)]
        pub state: String,
        /// Why the connection is down.
        #[schema(read_only)]
        pub last_error: Option<String>,
        #[serde(default)]
        #[schema(read_only)]
        pub warnings: Vec<String>,
    }
}
