//! Accepts a peer's parcel: applies its declarations, commits its events, and makes the receipt.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use serde_json::value::RawValue;

use super::Federation;
use super::link::Link;
use super::wire::{Delta, Parcel, PeerMessage, Receipt};
use super::wire_event::WireEvent;
use crate::engine::routing::Snapshot;
use crate::model::{Error, ErrorKind, Event, Fingerprint, Id, Limits, Owner, RecallNotice, Result};
use crate::storage::{LinkTraffic, PeerExchange};

/// A parcel's events, decoded.
#[derive(Default)]
struct DecodedEvents {
    /// The events to commit.
    events: Vec<Event>,
    /// The sender's number for each of `events`.
    numbers: Vec<i64>,
    recalls: Vec<RecallNotice>,
    /// Why each of the others is refused, by its number. An event that is skipped is in neither, and counts as
    /// accepted.
    refused: BTreeMap<i64, String>,
}

/// Decodes events one by one, and skips those that have expired or have been at this gateway before.
fn decode_events(
    events: Vec<(i64, Box<RawValue>)>,
    sender: &Id,
    own_node: &Id,
    snapshot: &Snapshot,
    limits: &Limits,
) -> DecodedEvents {
    let mut decoded = DecodedEvents::default();
    for (number, text) in events {
        let decode = |mut wire_event: WireEvent| match wire_event.take_recall()? {
            Some(notice) => {
                decoded.recalls.push(notice);
                Ok(None)
            }
            None => wire_event.into_event(sender, snapshot, limits).map(Some),
        };
        let Some(event) = PeerMessage::decode(text.get().as_bytes()).and_then(decode).transpose() else { continue };
        match event {
            Ok(event) if event.provenance.as_ref().is_some_and(|it| it.via.contains(own_node)) => {}
            // A keyed record that has expired is kept, as it still ends the one before it.
            Ok(event) if event.subject.is_none() && event.expires.is_some_and(|end| end <= event.received) => {}
            Ok(event) => {
                decoded.events.push(event);
                decoded.numbers.push(number);
            }
            Err(error) => _ = decoded.refused.insert(number, error.detail),
        }
    }
    decoded
}

impl Federation {
    /// Applies a parcel, and returns its receipt. Everything that is not refused is committed before this returns.
    pub(super) async fn accept_parcel(
        &self,
        link: &Link,
        Parcel { delta, asks_for_names, events, .. }: Parcel,
    ) -> Result<Receipt> {
        if let Some(Delta { base, add, drop }) = delta {
            self.registry.apply_declarations(&link.node, base, add, drop).await?;
        }
        let mut taken: Vec<_> = events.iter().map(|(number, _)| *number).collect();
        let refused = if events.is_empty() { BTreeMap::new() } else { self.accept_events(link, events).await? };
        taken.retain(|number| !refused.contains_key(number));
        let held = self.replica.fresh().await?.held_fingerprints(&link.node);
        let holds = Fingerprint::of_set(&held);
        let refused = refused.into_iter().collect();
        Ok(Receipt { holds, names: asks_for_names.then_some(held), taken, refused, wants_pulls: false })
    }

    /// Commits a parcel's events. Returns the reason for each that is refused, by its number.
    async fn accept_events(&self, link: &Link, events: Vec<(i64, Box<RawValue>)>) -> Result<BTreeMap<i64, String>> {
        let snapshot = self.replica.fresh().await?;
        let limits = self.replica.limits;
        let peer = Owner::of_peer(&link.node);
        let sender = link.node.clone();
        let own_node = self.own_node().clone();
        if events.len() > limits.batch_events {
            return Err(Error::over_limit(format!(
                "the parcel has more than {} events (--max-batch-events)",
                limits.batch_events
            )));
        }
        let decode = move || Ok(decode_events(events, &sender, &own_node, &snapshot, &limits));
        let DecodedEvents { events, numbers, recalls, mut refused } = self.workers.run(&peer, decode).await?;
        // Each source needs a mirror here. For a keyed source, the map also holds the vocabulary of its records.
        let mut sources = BTreeMap::new();
        for event in &events {
            let Some(provenance) = &event.provenance else { continue };
            let keyed = sources.entry(provenance.origin.clone()).or_insert(None);
            if event.subject.is_some() {
                *keyed = Some(event.vocabulary.clone());
            }
        }
        self.registry.ensure_mirrors(&sources).await?;
        for (index, error) in self.ingest.relay(&peer, events).await? {
            refused.insert(
                numbers[index],
                if error.kind == ErrorKind::Internal { "it cannot be read".to_owned() } else { error.detail },
            );
        }
        self.recalls.recall_for_peer(&peer, &recalls).await?;
        Ok(refused)
    }

    /// Answers a peer that posts a parcel. The receipt asks it to pull if no gateway here gets through to it.
    pub async fn answer_parcel(&self, link: &Link, parcel: Parcel) -> Result<PeerMessage> {
        link.is_receipt_stale.fetch_or(parcel.is_first, Ordering::Relaxed);
        let receipt =
            Receipt { wants_pulls: !self.any_gateway_reaches(link).await?, ..self.accept_parcel(link, parcel).await? };
        let message = self.encode(link, &receipt)?;
        self.record_received(link, &receipt, &message).await?;
        Ok(message)
    }

    /// Counts the events of a parcel that was accepted, and the message that this end sent in the same exchange.
    pub(super) async fn record_received(&self, link: &Link, receipt: &Receipt, sent: &PeerMessage) -> Result<()> {
        let traffic =
            LinkTraffic { events_received: receipt.taken.len(), bytes_sent: sent.body.len(), ..LinkTraffic::default() };
        self.record_exchange(link, PeerExchange { traffic, ..PeerExchange::default() }).await
    }
}
