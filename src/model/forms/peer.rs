//! The form of a peer.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::entry_form;
use crate::model::{DeliveryOptions, Id, Mode, Period, Timestamp};

entry_form! {
    /// A link to another gateway. The entry's id is that gateway's node id. Both gateways need an entry for the link.
    #[derive(Default)]
    #[serde(default)]
    #[schema(as = Peer)]
    PeerForm {
        /// The peer's public URL. Without it, only the peer dials.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub url: Option<String>,
        /// The token that this gateway sends to the peer. It must be one that the peer accepts, with the role `peer`
        /// and this gateway's node id as `sub`. It is never shown. A `PUT` that leaves it out keeps it, unless the
        /// URL's scheme, host or port changes.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(write_only)]
        pub token: Option<String>,
        /// `clearance`, `affiliations` and `compartments` limit what crosses the link, in either direction.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub clearance: Option<String>,
        pub affiliations: Vec<String>,
        pub compartments: Vec<String>,
        /// The kind of link: `cloud` (the default) or `mobile`.
        pub mode: Option<Mode>,
        /// How long the peer keeps this gateway's subscriptions without hearing from it; by default three days.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub lease: Option<Period>,
        /// Whether events are sent together with their entailments at this gateway.
        pub entailments: bool,
        /// Whether a subscription is sent only if some source beyond the link may match it.
        pub advertisements: bool,
        /// Whether subscriptions that differ in one class are sent as one subscription, for a common ancestor class.
        pub merge: bool,
        /// The same options as a consumer's, without `original`, `payloads` and `backlog`; by default `{"gzip": true}`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub delivery: Option<DeliveryOptions>,
        /// `new` until the first exchange, and then `up` or `down`.
        #[schema(read_only)]
        pub state: String,
        #[schema(read_only, value_type = Option<String>, format = DateTime)]
        pub last_heard: Option<Timestamp>,
        /// Why this gateway's requests to the peer fail, if they do.
        #[schema(read_only)]
        pub last_error: Option<String>,
        /// The consumer that holds the link's queue.
        #[schema(read_only)]
        pub queue: Option<Id>,
        #[schema(read_only)]
        pub backlog: u64,
        /// How many events the peer has refused.
        #[schema(read_only)]
        pub dead_letters: u64,
        /// `subscriptions_sent`, `events_sent`, `bytes_sent` and `events_received` count from the link's creation.
        #[schema(read_only)]
        pub subscriptions_sent: usize,
        #[schema(read_only)]
        pub events_sent: usize,
        /// The bytes in the messages' bodies, after compression.
        #[schema(read_only)]
        pub bytes_sent: usize,
        #[schema(read_only)]
        pub events_received: usize,
        /// How many of the peer's subscriptions are in force at this gateway.
        #[schema(read_only)]
        pub subscriptions_held: usize,
        /// The peer, and the gateways beyond it.
        #[schema(read_only)]
        pub gateways: BTreeSet<Id>,
        #[schema(read_only)]
        pub differences: Vec<Difference>,
        #[schema(read_only)]
        pub warnings: Vec<String>,
    }
}

/// A knowledge document or a data vocabulary that differs between the two gateways, or that only one of them has.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// `knowledge` or `vocabulary`.
    pub kind: String,
    pub id: Id,
    /// `only here`, `only there` or `differs`.
    pub state: String,
}
