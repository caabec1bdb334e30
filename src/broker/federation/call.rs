//! One request to a peer, bounded in time and in size.

use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName};
use reqwest::{Method, Response, StatusCode};
use tokio::time::timeout;

use super::Federation;
use super::wire::PeerMessage;
use crate::engine::formats::coding::Decoder;
use crate::model::{Content, Entry, Error, ErrorKind, Peer, Result, excerpt};
use crate::runtime::outgoing::causes;

/// For an answer to start, beside the time that its request may take, and for each further part of it.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Answer {
    pub content: Content,
    /// How long its body took.
    pub took: Duration,
}

fn failure(detail: String) -> Error {
    Error::new(ErrorKind::Unavailable, detail)
}

fn silent(length: Duration) -> Error {
    failure(format!("the peer did not answer within {} s", length.as_secs()))
}

fn broken(error: reqwest::Error) -> Error {
    failure(causes(&error.without_url()))
}

fn header(response: &Response, name: HeaderName) -> &str {
    response.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default()
}

async fn body_of(response: &mut Response, limit: usize) -> Result<Vec<u8>> {
    let check = |length: usize| match length > limit {
        true => Err(failure(format!("the peer's answer has more than {limit} bytes"))),
        false => Ok(()),
    };
    let mut decoder = Decoder::for_coding(header(response, CONTENT_ENCODING))?;
    let mut received = 0;
    while let Some(chunk) = timeout(PATIENCE, response.chunk()).await.map_err(|_| silent(PATIENCE))?.map_err(broken)? {
        received += chunk.len();
        check(received)?;
        decoder.push(&chunk, check)?;
    }
    let body = decoder.finish()?;
    check(body.len()).map(|()| body)
}

impl Federation {
    /// `path` is below the peer's own `/v1/peers/NODE`. The answer may have `limit` bytes.
    pub(super) async fn call(
        &self,
        Entry { meta, spec }: &Entry<Peer>,
        path: &str,
        message: Option<&PeerMessage>,
        patience: Duration,
        limit: usize,
    ) -> Result<Answer> {
        let url =
            format!("{}/v1/peers/{}/{path}", spec.url.as_deref().unwrap_or_default().trim_end_matches('/'), meta.id);
        let method = if message.is_some() { Method::POST } else { Method::GET };
        let mut request = self
            .client
            .request(method, self.delivery.settings.outgoing.guard.parse(&url)?)
            .bearer_auth(spec.token.as_deref().unwrap_or_default());
        if let Some(PeerMessage { body, is_gzipped }) = message {
            request = if *is_gzipped { request.header(CONTENT_ENCODING, "gzip") } else { request }.body(body.clone());
        }
        let mut response = timeout(patience, request.send()).await.map_err(|_| silent(patience))?.map_err(broken)?;
        let started = Instant::now();
        let status = response.status();
        // An answer that cannot be decoded is no fault of this gateway's caller.
        let body = body_of(&mut response, limit).await.map_err(|error| failure(error.to_string()))?;
        if status.is_success() {
            return Ok(Answer {
                content: Content::new(header(&response, CONTENT_TYPE), body),
                took: started.elapsed(),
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
