//! The form of a peer.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::entry_form;
use crate::model::{DeliveryOptions, Id, Mode, Period, Timestamp};

entry_form! {
    /// A link to another gateway, whose node id is the entry's id. It needs such an entry at both ends.
    #[derive(Default)]
    #[serde(default)]
    #[schema(as = Peer)]
    PeerForm {
        /// The peer's public URL. Without it, only the peer dials.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub url: Option<String>,
        /// What this gateway shows the peer: one of the peer's, with the role `peer` and this gateway's node id as `sub`. It is never shown,
        /// and is kept by a `PUT` that leaves it out, unless the URL's scheme, host or port changes.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(write_only)]
        pub token: Option<String>,
        /// This and the next two cap what crosses, in either direction.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub clearance: Option<String>,
        pub affiliations: Vec<String>,
        pub compartments: Vec<String>,
        /// `cloud`, which is the default, or `mobile`.
        pub mode: Option<Mode>,
        /// How long the peer keeps this gateway's subscriptions without hearing from it; by default three days.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub lease: Option<Period>,
        /// Events leave with what they entail here.
        pub entailments: bool,
        /// A subscription is sent only if some source beyond the link may match it.
        pub advertisements: bool,
        /// Subscriptions that differ in one class are sent as one, for a common ancestor.
        pub merge: bool,
        /// As a consumer's, without `original`, `payloads` and `backlog`; by default `{"gzip": true}`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub delivery: Option<DeliveryOptions>,
        /// `new` until the first exchange, and then `up` or `down`.
        #[schema(read_only)]
        pub state: String,
        #[schema(read_only, value_type = Option<String>, format = DateTime)]
        pub last_heard: Option<Timestamp>,
        /// Why this end's dialling fails, if it does.
        #[schema(read_only)]
        pub last_error: Option<String>,
        /// The consumer whose queue is the link's.
        #[schema(read_only)]
        pub queue: Option<Id>,
        #[schema(read_only)]
        pub backlog: u64,
        /// Events that the peer has refused.
        #[schema(read_only)]
        pub dead_letters: u64,
        /// This and the next three count from the link's creation.
        #[schema(read_only)]
        pub subscriptions_sent: usize,
        #[schema(read_only)]
        pub events_sent: usize,
        /// Of the messages' bodies, after compression.
        #[schema(read_only)]
        pub bytes_sent: usize,
        #[schema(read_only)]
        pub events_received: usize,
        /// How many of the peer's are in force here.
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

/// A knowledge document or a data vocabulary that the two ends do not have alike.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// `knowledge` or `vocabulary`.
    pub kind: String,
    pub id: Id,
    /// `only here`, `only there` or `differs`.
    pub state: String,
}
