//! This end's calls to a peer: it posts its own parcels and, while the peer cannot dial, pulls the peer's.
//!
//! A link gives up only the events that the peer refuses. A parcel is as large as the link has just carried in about a second,
//! so an urgent event waits for little.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Federation;
use super::call::{Answer, PATIENCE};
use super::link::Link;
use super::outbox::{MAX_BYTES, Order};
use super::wire::{Parcel, PeerMessage, Pull, Receipt};
use crate::model::{Entry, ErrorKind, Mode, Peer, Result};
use crate::storage::LinkTraffic;

/// Of a parcel's data, before compression.
const FEWEST_BYTES: usize = 512;
/// A pull is answered within a heartbeat.
const PULL_PATIENCE: Duration = Duration::from_secs(100);
/// The slowest link that is waited for, in bytes a second.
const SLOWEST: usize = 100;

/// The size of the next parcel, from how long one of `bytes` took, and whether it used most of them.
fn resized(bytes: usize, took: Duration, was_used: bool) -> usize {
    match took.as_millis() {
        ..1000 if was_used => 2 * bytes,
        ..4000 => bytes,
        _ => (bytes as f64 * 2.0 / took.as_secs_f64()) as usize,
    }
    .clamp(FEWEST_BYTES, MAX_BYTES)
}

fn is_large(parcel: &Parcel, bytes: usize) -> bool {
    let of_tidings = parcel.delta.iter().flat_map(|it| &it.add).map(|it| it.text().len());
    parcel.events.iter().map(|(_, text)| text.get().len()).chain(of_tidings).sum::<usize>() > bytes / 2
}

impl Federation {
    /// Runs until it is dropped.
    pub(super) async fn dial(self: Arc<Self>, link: Arc<Link>, peer: Arc<Entry<Peer>>) {
        /// Whoever ends the dialling has the peer pull.
        struct Unreached<'a>(&'a Link);
        impl Drop for Unreached<'_> {
            fn drop(&mut self) {
                self.0.is_reached.store(false, Ordering::Relaxed);
            }
        }
        let _unreached = Unreached(&link);
        let pulls = watch::Sender::new(false);
        tokio::join!(self.keep_posting(&link, &peer, &pulls), self.keep_pulling(&link, &peer, &pulls));
    }

    async fn rest(&self, peer: &Peer, failures: &mut u32) {
        // Gateways that pass each other have little time.
        let longest = Duration::from_secs(if peer.mode == Mode::Mobile { 3 } else { 30 });
        tokio::time::sleep(self.delivery.settings.retry_schedule.reconnect_backoff(*failures, longest)).await;
        *failures = failures.saturating_add(1);
    }

    async fn keep_posting(&self, link: &Link, peer: &Entry<Peer>, pulls: &watch::Sender<bool>) {
        let mut receipt = None;
        let mut bytes = FEWEST_BYTES;
        let mut failures = 0;
        let mut last_error = String::new();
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
                    if reason != last_error && self.replica.store.record_link_failure(link.key, reason).await.is_ok() {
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
        let message = self.seal(link, &parcel)?;
        let started = Instant::now();
        self.pace(link, &parcel, &message);
        // One large event goes alone, however slow the link.
        let patience = PATIENCE + Duration::from_secs((message.body.len().saturating_sub(2 * *bytes) / SLOWEST) as u64);
        let answer =
            self.call(peer, "parcels", Some(&message), patience, PeerMessage::max_bytes(&self.replica.limits)).await;
        // An event that is too large even alone is given up, or it would hold up the queue for ever.
        if let (Err(error), [(number, _)], 0) = (&answer, &parcel.events[..], *bytes)
            && error.kind == ErrorKind::OverLimit
        {
            let refusal = Receipt { refused: vec![(*number, error.detail.clone())], ..Receipt::default() };
            self.settle(link, &refusal, LinkTraffic::default(), false).await?;
        }
        let receipt = PeerMessage::decode(&answer?.content.bytes)?;
        *bytes = resized(*bytes, started.elapsed(), is_large(&parcel, *bytes));
        self.settle(link, &receipt, LinkTraffic { bytes_sent: message.body.len(), ..LinkTraffic::default() }, true)
            .await?;
        Ok(receipt)
    }

    async fn keep_pulling(&self, link: &Link, peer: &Entry<Peer>, pulls: &watch::Sender<bool>) {
        let mut next = None;
        let mut failures = 0;
        let mut wanted = pulls.subscribe();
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
        let Answer { content, took } = self
            .call(peer, "pull", Some(&message), PULL_PATIENCE, PeerMessage::max_bytes(&self.replica.limits))
            .await?;
        let parcel: Parcel = PeerMessage::decode(&content.bytes)?;
        let dials = parcel.dials;
        let bytes = resized(pull.bytes, took, is_large(&parcel, pull.bytes));
        let receipt = self.take(link, parcel).await?;
        self.note_taken(link, &receipt, &message).await?;
        Ok((!dials).then_some(Pull { receipt, bytes }))
    }
}
