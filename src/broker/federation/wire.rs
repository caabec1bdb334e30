//! The messages between two gateways, in JSON.
//!
//! Unknown fields are ignored, so that gateways of different versions can be linked. The names of the fields are the
//! wire format, and the doc comments of the types with `ToSchema` are part of the OpenAPI document. In the fields
//! `names` and `asks_for_names`, a declaration's "name" is its fingerprint.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::engine::formats::coding::gzip;
use crate::engine::json;
use crate::model::{Error, Fingerprint, Json, Limits, Result, is_default};

/// One message from a gateway to a peer. It carries events, and changes to the sender's declarations, such as its
/// subscriptions.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Parcel {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub(super) delta: Option<Delta>,
    /// The sender does not know which of its declarations the receiver holds, and asks for their fingerprints in the
    /// receipt's `names`.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) asks_for_names: bool,
    /// The sender has just begun to dial, and may have lost the receiver's declarations since its last receipt.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_first: bool,
    /// The events, each as a pair of its number and the event. They are read one by one, so that one can be refused
    /// without the others.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    pub(super) events: Vec<(i64, Box<RawValue>)>,
    /// In the answer to a pull: the sender can dial, so no further pull is needed.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) dials: bool,
}

/// A change of the declarations that the receiver holds. It is ignored unless their set has the fingerprint `base`.
#[derive(Serialize, Deserialize)]
pub struct Delta {
    pub base: Fingerprint,
    pub add: Vec<Json>,
    pub drop: Vec<Fingerprint>,
}

/// The receiver's answer to a parcel.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    /// The fingerprint of the set of the sender's declarations that the receiver holds after this parcel.
    #[schema(value_type = String)]
    pub(super) holds: Fingerprint,
    /// The fingerprint of each declaration in that set, if the parcel had `asks_for_names`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub(super) names: Option<BTreeSet<Fingerprint>>,
    /// The numbers of the events that are committed, or had already been received.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) taken: Vec<i64>,
    /// The events that were refused, each as a pair of its number and the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    pub(super) refused: Vec<(i64, String)>,
    /// The receiver cannot dial the sender, so the sender must pull the receiver's parcels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) wants_pulls: bool,
}

/// A request for the peer's next parcel.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Pull {
    /// The receipt for the previous parcel.
    pub(super) receipt: Receipt,
    /// How many bytes the next parcel may have, unless its first event alone is larger.
    pub(super) bytes: usize,
}

/// A parcel, a receipt or a pull, encoded as the body of a request or a response.
pub struct PeerMessage {
    pub body: Bytes,
    pub is_gzipped: bool,
}

impl Parcel {
    pub(super) fn is_empty(&self) -> bool {
        self.delta.is_none() && !self.asks_for_names && self.events.is_empty()
    }

    /// The size of its events and added declarations, before compression.
    pub(super) fn content_bytes(&self) -> usize {
        let declarations = self.delta.iter().flat_map(|delta| &delta.add).map(|declaration| declaration.text().len());
        self.events.iter().map(|(_, event)| event.get().len()).chain(declarations).sum()
    }
}

impl PeerMessage {
    /// The largest message that is read. It leaves room for the largest event to travel both as JSON and as XML, or in
    /// base64.
    pub fn max_bytes(limits: &Limits) -> usize {
        limits.request_bytes.saturating_mul(3).saturating_add(2 << 20)
    }

    pub(super) fn encode(value: &impl Serialize, may_gzip: bool) -> Result<Self> {
        let plain = serde_json::to_vec(value).map_err(Error::internal)?;
        let gzipped = (may_gzip && plain.len() > 128).then(|| gzip(&plain)).transpose()?;
        // Compression must also save the bytes of the `Content-Encoding` header.
        let gzipped = gzipped.filter(|it| it.len() + 24 < plain.len());
        Ok(Self { is_gzipped: gzipped.is_some(), body: gzipped.unwrap_or(plain).into() })
    }

    pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes)
            .map_err(|error| json::syntax_error(&error, &String::from_utf8_lossy(bytes)).within("the peer's message"))
    }
}
