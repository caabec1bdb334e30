//! This end's calls to a peer. It posts its own parcels and, while the peer cannot dial back, pulls the peer's.
//!
//! A link never gives up: after a failure it backs off by the retry schedule, and tries again. The only events that it
//! does not deliver are those that the peer refuses. The size of a parcel adapts to what the link has just carried in a
//! few seconds, so an urgent event waits for little even on a slow link.
//!
//! Each link has at most one dialer among the gateways of a database: see [`leases`](super::leases). Its two loops run
//! in one task, each with one request at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Federation;
use super::client::{PeerResponse, RESPONSE_TIMEOUT};
use super::link::Link;
use super::outbox::{MAX_PARCEL_BYTES, ParcelRequest};
use super::wire::{Parcel, PeerMessage, Pull, Receipt};
use crate::model::{Entry, ErrorKind, Mode, Peer, Result};
use crate::storage::LinkTraffic;

/// The size that parcels start at, before compression.
const MIN_PARCEL_BYTES: usize = 512;
/// The peer answers a pull within its heartbeat interval, which is at most a minute.
const PULL_TIMEOUT: Duration = Duration::from_secs(100);
/// The slowest link for which a large event is waited for.
const MIN_BYTES_PER_SECOND: usize = 100;
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Mobile gateways that pass each other have little time.
const MAX_MOBILE_BACKOFF: Duration = Duration::from_secs(3);

/// The size limit of the next parcel, after `parcel` was made with `max_bytes` and took `elapsed`.
///
/// It doubles after a quick parcel that was over half full. After a slow one it falls to what took two seconds.
fn next_max_bytes(parcel: &Parcel, max_bytes: usize, elapsed: Duration) -> usize {
    match elapsed.as_millis() {
        ..1000 if parcel.content_bytes() > max_bytes / 2 => 2 * max_bytes,
        ..4000 => max_bytes,
        _ => (max_bytes as f64 * 2.0 / elapsed.as_secs_f64()) as usize,
    }
    .clamp(MIN_PARCEL_BYTES, MAX_PARCEL_BYTES)
}

/// Marks a link as not reached when its dialer is dropped, so that the peer's pulls are served again.
struct UnreachedOnDrop<'a>(&'a Link);

impl Drop for UnreachedOnDrop<'_> {
    fn drop(&mut self) {
        self.0.is_reached.store(false, Ordering::Relaxed);
    }
}

impl Federation {
    /// Runs until it is dropped.
    pub(super) async fn dial(self: Arc<Self>, link: Arc<Link>, peer: Arc<Entry<Peer>>) {
        let _guard = UnreachedOnDrop(&link);
        let wants_pulls = watch::Sender::new(false);
        tokio::join!(self.post_loop(&link, &peer, &wants_pulls), self.pull_loop(&link, &peer, &wants_pulls));
    }

    /// Sleeps after a failure, and counts it.
    async fn back_off(&self, peer: &Peer, failures: &mut u32) {
        let max = if peer.mode == Mode::Mobile { MAX_MOBILE_BACKOFF } else { MAX_BACKOFF };
        tokio::time::sleep(self.delivery.settings.retry_schedule.reconnect_backoff(*failures, max)).await;
        *failures = failures.saturating_add(1);
    }

    async fn post_loop(&self, link: &Link, peer: &Entry<Peer>, wants_pulls: &watch::Sender<bool>) {
        let mut last_receipt = None;
        let mut max_bytes = MIN_PARCEL_BYTES;
        let mut failures = 0;
        let mut last_error = String::new();
        loop {
            match self.post(link, peer, last_receipt.take(), &mut max_bytes).await {
                Ok(receipt) => {
                    link.is_reached.store(true, Ordering::Relaxed);
                    wants_pulls.send_replace(receipt.wants_pulls);
                    last_receipt = Some(receipt);
                    failures = 0;
                    last_error.clear();
                }
                Err(error) => {
                    link.is_reached.store(false, Ordering::Relaxed);
                    let reason = if error.kind == ErrorKind::Internal {
                        "an error of this gateway's; see its log"
                    } else {
                        &error.detail
                    };
                    if reason != last_error && self.replica.store.record_link_failure(link.key, reason).await.is_ok() {
                        tracing::warn!(peer = %link.node, %error, "a peer cannot be reached");
                        last_error = reason.to_owned();
                    }
                    // After a parcel that was too large for the peer, the next has one event alone.
                    max_bytes = if error.kind == ErrorKind::OverLimit { 0 } else { MIN_PARCEL_BYTES };
                    self.back_off(&peer.spec, &mut failures).await;
                }
            }
        }
    }

    /// Waits for the next parcel, posts it and settles its receipt. It adapts `max_bytes` to how long that took.
    async fn post(
        &self,
        link: &Link,
        peer: &Entry<Peer>,
        last_receipt: Option<Receipt>,
        max_bytes: &mut usize,
    ) -> Result<Receipt> {
        let request = ParcelRequest { receipt: last_receipt.as_ref(), max_bytes: *max_bytes, caller: None };
        let parcel = self.next_parcel(link, request).await?;
        link.is_receipt_stale.store(false, Ordering::Relaxed);
        let message = self.encode(link, &parcel)?;
        let started = Instant::now();
        self.apply_rate_limit(link, &parcel, &message);
        // One large event exceeds the limit however slow the link is, so it is given more time.
        let excess_bytes = message.body.len().saturating_sub(2 * *max_bytes);
        let timeout = RESPONSE_TIMEOUT + Duration::from_secs((excess_bytes / MIN_BYTES_PER_SECOND) as u64);
        let max_response_bytes = PeerMessage::max_bytes(&self.replica.limits);
        let response = self.call(peer, "parcels", Some(&message), timeout, max_response_bytes).await;
        // An event that is too large even alone becomes a dead letter, or it would hold up the queue for ever.
        if let Err(error) = &response
            && error.kind == ErrorKind::OverLimit
            && *max_bytes == 0
            && let [(number, _)] = &parcel.events[..]
        {
            let refusal = Receipt { refused: vec![(*number, error.detail.clone())], ..Receipt::default() };
            self.settle(link, &refusal, LinkTraffic::default(), false).await?;
        }
        let receipt = PeerMessage::decode(&response?.content.bytes)?;
        *max_bytes = next_max_bytes(&parcel, *max_bytes, started.elapsed());
        let traffic = LinkTraffic { bytes_sent: message.body.len(), ..LinkTraffic::default() };
        self.settle(link, &receipt, traffic, true).await?;
        Ok(receipt)
    }

    /// Pulls for as long as the peer's receipts ask for that.
    async fn pull_loop(&self, link: &Link, peer: &Entry<Peer>, wants_pulls: &watch::Sender<bool>) {
        let mut next_pull = None;
        let mut failures = 0;
        let mut wanted = wants_pulls.subscribe();
        while wanted.wait_for(|it| *it).await.is_ok() {
            match self.pull(link, peer, next_pull.take()).await {
                Ok(Some(pull)) => {
                    next_pull = Some(pull);
                    failures = 0;
                }
                Ok(None) => _ = wants_pulls.send_replace(false),
                Err(error) => {
                    if failures == 0 {
                        link.is_receipt_stale.store(true, Ordering::Relaxed);
                        tracing::warn!(peer = %link.node, %error, "a peer's parcel cannot be pulled");
                    }
                    self.back_off(&peer.spec, &mut failures).await;
                }
            }
        }
    }

    /// Pulls one parcel and accepts it. Returns the next pull, which has its receipt, unless the peer says that it
    /// dials.
    async fn pull(&self, link: &Link, peer: &Entry<Peer>, pull: Option<Pull>) -> Result<Option<Pull>> {
        let pull = match pull {
            Some(pull) => pull,
            // The first pull has the receipt of an empty parcel, which says which declarations this end holds.
            None => Pull { receipt: self.accept_parcel(link, Parcel::default()).await?, bytes: MIN_PARCEL_BYTES },
        };
        let message = self.encode(link, &pull)?;
        let max_response_bytes = PeerMessage::max_bytes(&self.replica.limits);
        let PeerResponse { content, body_time } =
            self.call(peer, "pull", Some(&message), PULL_TIMEOUT, max_response_bytes).await?;
        let parcel: Parcel = PeerMessage::decode(&content.bytes)?;
        let peer_dials = parcel.dials;
        let bytes = next_max_bytes(&parcel, pull.bytes, body_time);
        let receipt = self.accept_parcel(link, parcel).await?;
        self.record_received(link, &receipt, &message).await?;
        Ok((!peer_dials).then_some(Pull { receipt, bytes }))
    }
}
