//! Links to other gateways, and the provenance of an event that came over one.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Claims, DeliveryOptions, Error, Fingerprint, Id, Period, Result, Timestamp, excerpt};

/// The kinds of link that an event or a subscription may cross.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Mixed,
    Cloud,
    Mobile,
    /// It crosses no link.
    Local,
}

impl Mode {
    pub fn is_mixed(&self) -> bool {
        *self == Self::Mixed
    }

    /// Whether this mode crosses every link that the other does.
    pub fn includes(self, other: Self) -> bool {
        self == Self::Mixed || self == other
    }

    /// The mode that crosses only the links that both do.
    pub fn intersection(self, other: Self) -> Self {
        match (self.includes(other), other.includes(self)) {
            (true, _) => other,
            (_, true) => self,
            _ => Self::Local,
        }
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        serde_json::from_value(text.into()).map_err(|_| {
            Error::invalid(format!("`{}` is not `mixed`, `cloud`, `mobile` or `local`", excerpt(text, 40)))
        })
    }
}

/// One end of a link to another gateway.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub name: Option<String>,
    pub description: Option<String>,
    /// Where the peer is called. Without it, this end does not dial.
    pub url: Option<String>,
    /// The bearer token that this end shows when it dials.
    pub token: Option<String>,
    /// These claims limit what crosses the link, in either direction.
    pub claims: Claims,
    /// `Cloud` or `Mobile`.
    pub mode: Mode,
    /// How long the peer is to keep this gateway's subscriptions without hearing from it.
    pub lease: Option<Period>,
    /// Whether events are sent together with their entailments at this gateway.
    pub entailments: bool,
    /// Whether an interest is sent only if a source beyond the link advertises something that it could match.
    pub advertisements: bool,
    /// Whether interests in related classes are sent as one.
    pub merge: bool,
    pub delivery: Option<DeliveryOptions>,
    pub created: Timestamp,
}

impl Peer {
    const DEFAULT_LEASE: Duration = Duration::from_hours(72);

    pub fn lease(&self) -> Duration {
        self.lease.and_then(|lease| lease.length().ok()).unwrap_or(Self::DEFAULT_LEASE)
    }

    /// The delivery options of the link's queue. By default its messages are compressed.
    pub fn options(&self) -> DeliveryOptions {
        self.delivery.clone().unwrap_or(DeliveryOptions { gzip: true, ..DeliveryOptions::default() })
    }
}

/// A data source, anywhere in the network.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RemoteSource {
    pub node: Id,
    pub source: Id,
}

impl RemoteSource {
    /// The id of this source's mirror, which is the local source that represents it at other gateways.
    pub fn mirror_id(&self) -> Id {
        link_id(&self.node, Some(self.source.as_str()))
    }
}

/// The ids of the entries that the gateway makes for its links start with this.
pub const LINK_PREFIX: &str = "peer.";

/// The id of an entry that the gateway makes for a link: `peer.NODE`, or `peer.NODE.PART`.
///
/// Where that is too long, or could be read in two ways, it ends in a digest.
pub fn link_id(node: &Id, part: Option<&str>) -> Id {
    let plain = format!("{LINK_PREFIX}{node}{}", part.map(|part| format!(".{part}")).unwrap_or_default());
    let is_unambiguous = part.is_none() || !node.as_str().contains('.');
    plain.parse().ok().filter(|_| is_unambiguous).unwrap_or_else(|| {
        let digest = Fingerprint::of(format!("{node} {part:?}"));
        format!("{}-{digest}", &plain[..plain.len().min(100)]).parse().expect("it is made of ids")
    })
}

/// How an event has come from another gateway.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeerProvenance {
    /// Where it was published.
    #[serde(rename = "whence")]
    pub origin: RemoteSource,
    /// The gateways that the event has passed through.
    pub via: BTreeSet<Id>,
    /// The version of a keyed record or of its removal. It rises with the log of the gateway where that was published.
    pub version: Option<i64>,
    /// What it entailed at the last gateway, in N-Triples.
    pub entailed: Option<String>,
    /// Whether this version of a keyed record was published again, at the event's time. It matters only until the
    /// commit.
    #[serde(skip)]
    pub is_repeat: bool,
}
