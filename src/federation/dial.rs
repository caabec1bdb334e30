//! This end's calls to a peer: it posts its own parcels and, while the peer cannot dial, pulls the peer's.
//!
//! A link never gives an event up. A parcel is as large as the link has just carried in about a second, so an urgent event waits for little.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use flate2::read::GzDecoder;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Method, StatusCode};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Federation;
use super::outbox::{Link, Order};
use super::wire::{Message, Parcel, Pull, Receipt};
use crate::model::{Content, Entry, Error, ErrorKind, Mode, Peer, Result, excerpt};
use crate::outgoing::causes;
use crate::store::{Exchange, Traffic};

/// Of a parcel's data, before compression.
const FEWEST_BYTES: usize = 512;
const MOST_BYTES: usize = 1 << 20;
/// For an answer to start, beside the time that its request may take, and for each further part of it.
const PATIENCE: Duration = Duration::from_secs(30);
/// A pull is answered within a heartbeat.
const PULL_PATIENCE: Duration = Duration::from_secs(100);
/// In bytes a second.
const SLOWEST: usize = 100;

pub(super) struct Answer {
    pub content: Content,
    /// How long its body took.
    took: Duration,
}

fn resized(bytes: usize, took: Duration, was_used: bool) -> usize {
    match took.as_millis() {
        ..1000 if was_used => 2 * bytes,
        ..4000 => bytes,
        _ => (bytes as f64 * 2.0 / took.as_secs_f64()) as usize,
    }
    .clamp(FEWEST_BYTES, MOST_BYTES)
}

fn is_large(parcel: &Parcel, bytes: usize) -> bool {
    let of_tidings = parcel.delta.iter().flat_map(|it| &it.add).map(|it| it.text().len());
    parcel.events.iter().map(|(_, text)| text.get().len()).chain(of_tidings).sum::<usize>() > bytes / 2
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

    /// Runs until it is dropped.
    pub(super) async fn dial(self: Arc<Self>, link: Arc<Link>, peer: Arc<Entry<Peer>>) {
        /// Whoever ends the dialling has the peer pull.
        struct Unreached<'a>(&'a Link);
        impl Drop for Unreached<'_> {
            fn drop(&mut self) {
                self.0.is_reached.store(false, Ordering::Relaxed);
            }
        }
        let (_unreached, pulls) = (Unreached(&link), watch::Sender::new(false));
        tokio::join!(self.keep_posting(&link, &peer, &pulls), self.keep_pulling(&link, &peer, &pulls));
    }

    async fn rest(&self, peer: &Peer, failures: &mut u32) {
        // Gateways that pass each other have little time.
        let longest = Duration::from_secs(if peer.mode == Mode::Mobile { 3 } else { 30 });
        tokio::time::sleep(self.delivery.settings.schedule.pause_within(*failures, longest)).await;
        *failures = failures.saturating_add(1);
    }

    async fn keep_posting(&self, link: &Link, peer: &Entry<Peer>, pulls: &watch::Sender<bool>) {
        let (mut receipt, mut bytes, mut failures, mut last_error) = (None, FEWEST_BYTES, 0, String::new());
        loop {
            match self.post(link, peer, receipt.take(), &mut bytes).await {
                Ok(answer) => {
                    link.is_reached.store(true, Ordering::Relaxed);
                    pulls.send_replace(answer.wants_pulls);
                    (receipt, failures, last_error) = (Some(answer), 0, String::new());
                }
                Err(error) => {
                    link.is_reached.store(false, Ordering::Relaxed);
                    let reason = if error.kind == ErrorKind::Internal {
                        "an error of this gateway's; see its log"
                    } else {
                        &error.detail
                    };
                    if reason != last_error && self.replica.store.note_failure(link.key, reason).await.is_ok() {
                        tracing::warn!(peer = %link.node, %error, "a peer cannot be reached");
                        last_error = reason.to_owned();
                    }
                    bytes = if error.kind == ErrorKind::OverLimit { 0 } else { FEWEST_BYTES };
                    self.rest(&peer.spec, &mut failures).await;
                }
            }
        }
    }

    async fn post(&self, link: &Link, peer: &Entry<Peer>, last: Option<Receipt>, bytes: &mut usize) -> Result<Receipt> {
        let parcel = self.next_parcel(link, Order { receipt: last.as_ref(), bytes: *bytes, caller: None }).await?;
        link.is_in_doubt.store(false, Ordering::Relaxed);
        let (message, started) = (self.seal(link, &parcel)?, Instant::now());
        self.pace(link, &parcel, &message);
        // One large event goes alone, however slow the link.
        let patience = PATIENCE + Duration::from_secs((message.body.len().saturating_sub(2 * *bytes) / SLOWEST) as u64);
        let answer = self.call(peer, "parcels", Some(&message), patience, Message::limit(&self.replica.limits)).await;
        if let (Err(error), [(number, _)], 0) = (&answer, &parcel.events[..], *bytes)
            && error.kind == ErrorKind::OverLimit
        {
            self.settle(
                link,
                &Receipt { refused: vec![(*number, error.detail.clone())], ..Receipt::default() },
                Traffic::default(),
                false,
            )
            .await?;
        }
        let receipt = Message::read(&answer?.content.bytes)?;
        *bytes = resized(*bytes, started.elapsed(), is_large(&parcel, *bytes));
        self.settle(link, &receipt, Traffic { bytes_sent: message.body.len(), ..Traffic::default() }, true)
            .await
            .map(|()| receipt)
    }

    async fn keep_pulling(&self, link: &Link, peer: &Entry<Peer>, pulls: &watch::Sender<bool>) {
        let (mut next, mut failures, mut wanted) = (None, 0, pulls.subscribe());
        while wanted.wait_for(|it| *it).await.is_ok() {
            match self.pull(link, peer, next.take()).await {
                Ok(Some(pull)) => (next, failures) = (Some(pull), 0),
                Ok(None) => _ = pulls.send_replace(false),
                Err(error) => {
                    if failures == 0 {
                        link.is_in_doubt.store(true, Ordering::Relaxed);
                        tracing::warn!(peer = %link.node, %error, "a peer's parcel cannot be pulled");
                    }
                    self.rest(&peer.spec, &mut failures).await;
                }
            }
        }
    }

    /// Gives the next, unless the peer now dials.
    async fn pull(&self, link: &Link, peer: &Entry<Peer>, pull: Option<Pull>) -> Result<Option<Pull>> {
        let pull = match pull {
            Some(pull) => pull,
            None => Pull { receipt: self.take(link, Parcel::default()).await?, bytes: FEWEST_BYTES },
        };
        let message = self.seal(link, &pull)?;
        let Answer { content, took } =
            self.call(peer, "pull", Some(&message), PULL_PATIENCE, Message::limit(&self.replica.limits)).await?;
        let parcel: Parcel = Message::read(&content.bytes)?;
        let (dials, bytes) = (parcel.dials, resized(pull.bytes, took, is_large(&parcel, pull.bytes)));
        let receipt = self.take(link, parcel).await?;
        let traffic =
            Traffic { events_received: receipt.taken.len(), bytes_sent: message.body.len(), ..Traffic::default() };
        self.note(link, Exchange { traffic, ..Exchange::default() }).await?;
        Ok((!dials).then_some(Pull { receipt, bytes }))
    }
}
