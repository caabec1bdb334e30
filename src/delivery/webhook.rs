//! One signed POST to an endpoint.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response};

use super::{Envelope, Secret};
use crate::model::{Endpoint, Error, Result, excerpt, now};
use crate::outgoing::{AddressGuard, Outgoing, causes, start_of};

/// For the whole exchange. A queue's lease must outlast it.
pub const TIME_LIMIT: Duration = Duration::from_secs(15);
/// An answer is read only so that its connection can be used again.
const MOST_ANSWER_BYTES: usize = 64 << 10;
const MOST_HEADER_BYTES: usize = 16 << 10;
const RESERVED_HEADERS: [&str; 10] = [
    "content-",
    "webhook-",
    "proxy-",
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "te",
    "upgrade",
    "expect",
];

pub struct Webhooks {
    client: Client,
    guard: AddressGuard,
}

pub struct Failure {
    pub reason: String,
    /// The endpoint refuses this notification, and might take the next.
    pub is_final: bool,
    pub retry_after: Option<Duration>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { reason: error.detail, is_final: false, retry_after: None }
    }
}

/// An endpoint's own headers, if they can be sent.
pub fn check_headers(headers: &BTreeMap<String, String>) -> Result<HeaderMap> {
    if headers.iter().map(|(name, value)| name.len() + value.len() + 32).sum::<usize>() > MOST_HEADER_BYTES {
        return Err(Error::invalid(format!("the headers may have {MOST_HEADER_BYTES} bytes in all")));
    }
    let header = |(name, value): (&String, &String)| {
        let refuse = |why: &str| Error::invalid(format!("the header `{}` {why}", excerpt(name, 60)));
        let name = HeaderName::try_from(name).map_err(|_| refuse("has no valid name"))?;
        let is_reserved =
            |reserved: &&str| name == *reserved || (reserved.ends_with('-') && name.as_str().starts_with(reserved));
        if RESERVED_HEADERS.iter().any(is_reserved) {
            return Err(refuse("is set by the gateway"));
        }
        let mut value =
            HeaderValue::try_from(value).map_err(|_| refuse("has a line break or control character in its value"))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    headers.iter().map(header).collect()
}

impl Webhooks {
    pub fn new(outgoing: &Outgoing) -> Result<Self> {
        Ok(Self { client: outgoing.guarded_client(TIME_LIMIT)?, guard: outgoing.guard.clone() })
    }

    pub async fn post(&self, endpoint: &Endpoint, secret: &str, envelope: &Envelope) -> Result<(), Failure> {
        let body = serde_json::to_vec(envelope).map_err(Error::internal)?;
        let timestamp = now().as_second().to_string();
        let request = self
            .client
            .post(self.guard.parse(&endpoint.url)?)
            .headers(endpoint.headers.as_ref().map(check_headers).transpose()?.unwrap_or_default())
            .header(CONTENT_TYPE, Envelope::MEDIA_TYPE)
            .header("webhook-id", &envelope.id)
            .header("webhook-timestamp", &timestamp)
            .header("webhook-signature", secret.parse::<Secret>()?.sign(&envelope.id, &timestamp, &body));
        let mut response = request.body(body).send().await.map_err(|error| match error.is_timeout() {
            true => Error::invalid(format!("the endpoint did not answer within {} s", TIME_LIMIT.as_secs())),
            false => Error::invalid(causes(&error.without_url())),
        })?;
        start_of(&mut response, MOST_ANSWER_BYTES).await;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        Err(Failure {
            reason: format!("the endpoint answered {status}{note}"),
            is_final: matches!(status.as_u16(), 400 | 413 | 415 | 422),
            retry_after: retry_after(&response),
        })
    }
}

/// Seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        time.duration_since(now()).try_into().ok()
    })
}
