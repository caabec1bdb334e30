//! How a consumer wants its notifications, and what came of posting them.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Label, Period, Timestamp};

/// For a thin link. `bundle`, `gzip` and `rate` need an endpoint.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct DeliveryOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<Bundle>,
    /// Compress each request's body. The signature is of the body before that.
    pub gzip: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<RateLimit>,
    /// A keyed record's change takes the place of the one before, if that is still queued.
    pub latest_only: bool,
    /// Deliver the bytes that were published, and not a record as JSON.
    pub original: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<BacklogBound>,
    pub payloads: Payloads,
}

/// How the payload of an information object comes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Payloads {
    /// In the notification, beside its link.
    #[default]
    Inline,
    /// Only as a link, which needs a token.
    Link,
}

/// Several notifications in one request, which goes as soon as it is full or its first has waited long enough.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Bundle {
    #[schema(minimum = 1, maximum = 1000, default = 100)]
    pub count: usize,
    /// Before compression. A single notification that is larger goes alone.
    #[schema(minimum = 1, maximum = 1048576, default = 262144)]
    pub bytes: usize,
    /// How long to wait for more, up to a day; by default not at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Period>,
}

impl Default for Bundle {
    fn default() -> Self {
        Self { count: 100, bytes: 256 << 10, delay: None }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct RateLimit {
    /// It may be a fraction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_per_second: Option<f64>,
    /// Of the requests' bodies, after compression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
}

impl RateLimit {
    /// The least time from the start of a request of this size to the start of the next.
    pub fn interval(&self, bytes: usize) -> Duration {
        let seconds = [self.requests_per_second.map(f64::recip), self.bytes_per_second.map(|rate| bytes as f64 / rate)];
        Duration::try_from_secs_f64(seconds.into_iter().flatten().fold(0.0, f64::max)).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct BacklogBound {
    /// How many notifications may wait.
    #[schema(minimum = 1)]
    pub limit: usize,
    #[serde(default)]
    pub policy: Overflow,
}

/// What becomes of the excess, which is taken from the lowest priority. A drop is told of in a notice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overflow {
    #[default]
    DeadLetterOldest,
    DropOldest,
    DropNewest,
}

/// A secret that has been rotated out. Requests are signed with it too, `until` the receiver has had time to switch.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetiredSecret {
    pub secret: String,
    pub until: Timestamp,
}

/// One request to an endpoint.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Attempt {
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// Its `webhook-id`: that of the notification, of the bundle or of the ping.
    pub id: String,
    /// How many it carried.
    pub notifications: usize,
    pub delivered: bool,
    /// Null if no answer came.
    pub status: Option<u16>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The start of the answer's body.
    pub response: String,
    pub milliseconds: usize,
    /// The join of the labels of all that it carried, because the answer may quote any of it.
    #[serde(skip)]
    pub label: Label,
}
