//! A consumer's delivery options, and the record of each attempt to deliver.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Label, Period, Timestamp};

/// How notifications are delivered, for example over a slow link. `bundle`, `gzip`, `rate`, `concurrency`
/// and `max_attempts` need an endpoint.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct DeliveryOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<Bundle>,
    /// Compress each request's body. The signature covers the uncompressed body.
    pub gzip: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<RateLimit>,
    /// A change to a keyed record replaces the previous change, if that is still queued.
    pub latest_only: bool,
    /// Deliver the bytes that were published, instead of the record as JSON.
    pub original: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<BacklogBound>,
    pub payloads: Payloads,
    /// How many requests may be under way at once. With 1, notifications arrive in order. With more, only those about
    /// the same keyed record do. The gateway sends fewer while the endpoint answers 429 or 503, or times out. The
    /// default is 1 for a URL, and 256 for a connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 256)]
    pub concurrency: Option<usize>,
    /// A notification that the endpoint has answered with 500 this many times becomes a dead letter, unless the
    /// endpoint fails on the next one too. By default it is retried for as long as the retry schedule lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1)]
    pub max_attempts: Option<u32>,
    /// With `false`, the events of sources without `history` go straight to the consumer's connection, and not through
    /// its queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(default = true)]
    pub queue: Option<bool>,
}

impl DeliveryOptions {
    pub const MAX_CONCURRENCY: usize = 256;

    pub fn bypasses_queue(&self) -> bool {
        self.queue == Some(false)
    }
}

/// How the payload of an information object is delivered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Payloads {
    /// In the notification, together with a link to it.
    #[default]
    Inline,
    /// Only as a link, which needs a token.
    Link,
}

/// Sends several notifications in one request. A bundle is sent as soon as it is full, or its first notification has
/// waited for `delay`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Bundle {
    #[schema(minimum = 1, maximum = 1000, default = 100)]
    pub count: usize,
    /// The maximum size before compression. A single notification that is larger is sent alone.
    #[schema(minimum = 1, maximum = 1048576, default = 262144)]
    pub bytes: usize,
    /// How long to wait for more notifications, up to a day; by default not at all.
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
    /// The maximum rate of requests. It may be a fraction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_per_second: Option<f64>,
    /// The maximum rate of bytes in the requests' bodies, after compression.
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
    /// How many notifications may wait in the queue.
    #[schema(minimum = 1)]
    pub limit: usize,
    #[serde(default)]
    pub policy: Overflow,
}

/// What happens to notifications beyond the limit. They are taken from the lowest priority. The consumer gets a notice
/// when any are dropped.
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
    /// The request's `webhook-id`, which is the id of the notification, the bundle or the ping.
    pub id: String,
    /// How many notifications the request carried.
    pub notifications: usize,
    pub delivered: bool,
    /// The HTTP status of the response, or null if none came.
    pub status: Option<u16>,
    /// Why the attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The start of the response's body.
    pub response: String,
    pub milliseconds: usize,
    /// The join of the labels of everything that the request carried, because the response may quote any of it.
    #[serde(skip)]
    pub label: Label,
}
