//! One request to a peer, bounded in time and in size.

use std::io::Read;
use std::time::{Duration, Instant};

use flate2::read::GzDecoder;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Method, StatusCode};
use tokio::time::timeout;

use super::Federation;
use super::wire::Message;
use crate::model::{Content, Entry, Error, ErrorKind, Peer, Result, excerpt};
use crate::outgoing::causes;

/// For an answer to start, beside the time that its request may take, and for each further part of it.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Answer {
    pub content: Content,
    /// How long its body took.
    pub took: Duration,
}

impl Federation {
    /// `path` is below the peer's own `/v1/peers/NODE`. The answer may have `limit` bytes.
    pub(super) async fn call(
        &self,
        Entry { stamp, spec }: &Entry<Peer>,
        path: &str,
        message: Option<&Message>,
        patience: Duration,
        limit: usize,
    ) -> Result<Answer> {
        let failure = |detail: String| Error::new(ErrorKind::Unavailable, detail);
        let url =
            format!("{}/v1/peers/{}/{path}", spec.url.as_deref().unwrap_or_default().trim_end_matches('/'), stamp.id);
        let method = if message.is_some() { Method::POST } else { Method::GET };
        let mut request = self
            .client
            .request(method, self.delivery.settings.outgoing.guard.parse(&url)?)
            .bearer_auth(spec.token.as_deref().unwrap_or_default());
        if let Some(Message { body, is_gzipped }) = message {
            request = if *is_gzipped { request.header(CONTENT_ENCODING, "gzip") } else { request }.body(body.clone());
        }
        let silent = |length: Duration| failure(format!("the peer did not answer within {} s", length.as_secs()));
        let broken = |error: reqwest::Error| failure(causes(&error.without_url()));
        let mut response = timeout(patience, request.send()).await.map_err(|_| silent(patience))?.map_err(broken)?;
        let (started, mut body, too_large) =
            (Instant::now(), Vec::new(), || failure(format!("the peer's answer has more than {limit} bytes")));
        while let Some(chunk) =
            timeout(PATIENCE, response.chunk()).await.map_err(|_| silent(PATIENCE))?.map_err(broken)?
        {
            body.extend_from_slice(&chunk);
            if body.len() > limit {
                return Err(too_large());
            }
        }
        let took = started.elapsed();
        if response.headers().get(CONTENT_ENCODING).is_some_and(|it| it == "gzip") {
            let packed = std::mem::take(&mut body);
            GzDecoder::new(&packed[..])
                .take((limit as u64).saturating_add(1))
                .read_to_end(&mut body)
                .map_err(|error| failure(error.to_string()))?;
        }
        let status = response.status();
        if status.is_success() {
            let media_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
            return if body.len() > limit {
                Err(too_large())
            } else {
                Ok(Answer { content: Content::new(media_type, body), took })
            };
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
