//! Takes a peer's parcel.

use std::collections::BTreeMap;

use std::sync::atomic::Ordering;

use serde_json::value::RawValue;

use super::Federation;
use super::carried::Carried;
use super::link::Link;
use super::wire::{Delta, Parcel, PeerMessage, Receipt};
use crate::model::{Error, ErrorKind, Event, Fingerprint, Result};
use crate::storage::{LinkTraffic, PeerExchange};

impl Federation {
    /// All that it says is committed before the receipt is given.
    pub(super) async fn take(
        &self,
        link: &Link,
        Parcel { delta, asks_for_names, events, .. }: Parcel,
    ) -> Result<Receipt> {
        if let Some(Delta { base, add, drop }) = delta {
            self.registry.apply_declarations(&link.node, base, add, drop).await?;
        }
        let mut taken: Vec<_> = events.iter().map(|(number, _)| *number).collect();
        let refused = if events.is_empty() { BTreeMap::new() } else { self.take_events(link, events).await? };
        taken.retain(|number| !refused.contains_key(number));
        let names = self.replica.fresh().await?.held_fingerprints(&link.node);
        let holds = Fingerprint::of_set(&names);
        let refused = refused.into_iter().collect();
        Ok(Receipt { holds, names: asks_for_names.then_some(names), taken, refused, wants_pulls: false })
    }

    /// Gives those that are refused.
    async fn take_events(&self, link: &Link, events: Vec<(i64, Box<RawValue>)>) -> Result<BTreeMap<i64, String>> {
        let snapshot = self.replica.fresh().await?;
        let limits = self.replica.limits;
        let sender = link.node.clone();
        let own = self.id().clone();
        if events.len() > limits.batch_events {
            return Err(Error::over_limit(format!(
                "the parcel has more than {} events (--max-batch-events)",
                limits.batch_events
            )));
        }
        let read = move || {
            let mut read = Vec::<(i64, Event)>::new();
            let mut refused = BTreeMap::new();
            for (number, text) in events {
                match PeerMessage::decode::<Carried>(text.get().as_bytes())
                    .and_then(|it| it.into_event(&sender, &snapshot, &limits))
                {
                    Ok(event) if event.provenance.as_ref().is_some_and(|it| it.via.contains(&own)) => {}
                    // A keyed record that is past its lifetime still ends the one before it.
                    Ok(event) if event.subject.is_none() && event.expires.is_some_and(|end| end <= event.received) => {}
                    Ok(event) => read.push((number, event)),
                    Err(error) => _ = refused.insert(number, error.detail),
                }
            }
            Ok((read, refused))
        };
        let (read, mut refused) = self.workers.run(read).await?;
        let (numbers, events): (Vec<_>, Vec<_>) = read.into_iter().unzip();
        // Their sources, each with the vocabulary of its records if it is keyed.
        let mut sources = BTreeMap::new();
        for event in &events {
            let Some(passage) = &event.provenance else { continue };
            let keyed = sources.entry(passage.whence.clone()).or_insert(None);
            if event.subject.is_some() {
                *keyed = Some(event.vocabulary.clone());
            }
        }
        self.registry.ensure_mirrors(&sources).await?;
        for (index, error) in self.ingest.relay(events).await? {
            refused.insert(
                numbers[index],
                if error.kind == ErrorKind::Internal { "it cannot be read".to_owned() } else { error.detail },
            );
        }
        Ok(refused)
    }

    pub async fn answer_parcel(&self, link: &Link, parcel: Parcel) -> Result<PeerMessage> {
        link.is_in_doubt.fetch_or(parcel.is_first, Ordering::Relaxed);
        let receipt = Receipt { wants_pulls: !self.is_reached(link).await?, ..self.take(link, parcel).await? };
        let message = self.seal(link, &receipt)?;
        self.note_taken(link, &receipt, &message).await?;
        Ok(message)
    }

    /// Counts the events of a parcel that was taken, and the message that this end sent in the same exchange.
    pub(super) async fn note_taken(&self, link: &Link, receipt: &Receipt, sent: &PeerMessage) -> Result<()> {
        let traffic =
            LinkTraffic { events_received: receipt.taken.len(), bytes_sent: sent.body.len(), ..LinkTraffic::default() };
        self.note(link, PeerExchange { traffic, ..PeerExchange::default() }).await
    }
}
