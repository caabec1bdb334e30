//! One HTTP request to a peer, bounded in time and in size.

use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Method, StatusCode};
use tokio::time::timeout;

use super::Federation;
use super::wire::PeerMessage;
use crate::model::{Content, Entry, Error, ErrorKind, Peer, Result, excerpt};
use crate::runtime::outgoing::{causes, header, read_body};

/// How long a response may take to start, beyond the time for sending the request. It also bounds the wait for each
/// further chunk of the body, so a slow link works and a dead one is noticed.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

/// A peer's successful response.
pub struct PeerResponse {
    pub content: Content,
    /// How long the body took to arrive. The wait for its start is left out, as a pull waits there for events.
    pub body_time: Duration,
}

fn timed_out(after: Duration) -> Error {
    Error::unavailable(format!("the peer did not answer within {} s", after.as_secs()))
}

fn connection_error(error: reqwest::Error) -> Error {
    Error::unavailable(causes(&error.without_url()))
}

impl Federation {
    /// Posts `message` to a peer, or sends a GET if there is none. `path` is below the peer's `/v1/peers/NODE`.
    ///
    /// The response must start within `start_timeout`. A 413 gives an error of the kind `OverLimit`, a 404 `NotFound`,
    /// and any other failure of the peer's `Unavailable`.
    pub(super) async fn call(
        &self,
        Entry { meta, spec }: &Entry<Peer>,
        path: &str,
        message: Option<&PeerMessage>,
        start_timeout: Duration,
        max_bytes: usize,
    ) -> Result<PeerResponse> {
        let url =
            format!("{}/v1/peers/{}/{path}", spec.url.as_deref().unwrap_or_default().trim_end_matches('/'), meta.id);
        let method = if message.is_some() { Method::POST } else { Method::GET };
        let mut request =
            self.client.request(method, &url).await?.bearer_auth(spec.token.as_deref().unwrap_or_default());
        if let Some(PeerMessage { body, is_gzipped }) = message {
            request = if *is_gzipped { request.header(CONTENT_ENCODING, "gzip") } else { request }.body(body.clone());
        }
        let mut response = timeout(start_timeout, request.send())
            .await
            .map_err(|_| timed_out(start_timeout))?
            .map_err(connection_error)?;
        let started = Instant::now();
        let status = response.status();
        // A response that cannot be decoded is the peer's fault, and must not be blamed on this gateway's own caller.
        let body = read_body(&mut response, max_bytes, RESPONSE_TIMEOUT).await.map_err(Error::unavailable)?;
        if status.is_success() {
            return Ok(PeerResponse {
                content: Content::new(header(&response, CONTENT_TYPE), body),
                body_time: started.elapsed(),
            });
        }
        let problem = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
        let detail = problem["detail"].as_str().map(|text| format!(": {}", excerpt(text, 400))).unwrap_or_default();
        let kind = match status {
            StatusCode::PAYLOAD_TOO_LARGE => ErrorKind::OverLimit,
            StatusCode::NOT_FOUND => ErrorKind::NotFound,
            _ => ErrorKind::Unavailable,
        };
        Err(Error::new(
            kind,
            format!("the peer answered {status}{}", detail.replace(spec.token.as_deref().unwrap_or("…"), "…")),
        ))
    }
}
