//! A CloudEvent that is sent again makes no second event.
//!
//! Each CloudEvent leaves a receipt, as a request with an `Idempotency-Key` does. Its name is a digest of the event's
//! `source`, `id` and data. As some publishers reuse ids, the digest also has what else says who gets the event: its
//! `type`, `subject`, topic, label and audience. The receipt's answer has the ids of the events that it made.

use std::ops::Range;

use hashbrown::HashSet;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Lifted;
use crate::broker::ingest::publication::Publication;
use crate::engine::formats::Format;
use crate::engine::formats::records::cloud_events::EventPayload;
use crate::engine::routing::RoutedEvent;
use crate::model::{Error, Id, Key, Result, hex};
use crate::storage::{IdempotencyReceipt, Receipts};

/// One CloudEvent of a request.
pub struct LiftedCloudEvent {
    /// The name of its receipt.
    name: String,
    /// The ids of its events. For a duplicate, they are those that the first made.
    ids: Vec<Id>,
    is_duplicate: bool,
}

/// JSON in one spelling, so that the same data is recognised in either mode and from any serializer.
fn canonical_json(payload: &EventPayload) -> Option<String> {
    Format::of(&payload.content.media_type).ok().filter(|format| *format == Format::Json)?;
    let mut value: Value = serde_json::from_slice(&payload.content.bytes).ok()?;
    value.sort_all_objects();
    Some(value.to_string())
}

impl Lifted {
    /// Notes that a payload has made these events, if it is a CloudEvent. One in a snapshot is not noted, as a snapshot
    /// removes the records that it lacks.
    pub(super) fn note_cloud_event(
        &mut self,
        payload: &EventPayload,
        events: Range<usize>,
        publication: &Publication,
        source: Key,
    ) {
        let (Some(origin), Some(id), false) =
            (payload.attributes.get("source"), payload.attributes.get("id"), publication.is_snapshot)
        else {
            return;
        };
        let Publication { to, announcement, attachment, .. } = publication;
        let json = canonical_json(payload);
        let data = json.as_ref().map_or(&payload.content.bytes[..], String::as_bytes);
        let described = ["type", "subject"].map(|name| payload.attributes.get(name));
        let made = || self.events[events.clone()].iter().map(|routed| &routed.event);
        let routing: Vec<_> =
            made().map(|event| (event.label.json(), event.topic.as_ref().map(ToString::to_string))).collect();
        let head = json!([origin, id, described, routing, to, announcement, data.len()]);
        let attached = attachment.as_ref().and_then(|it| it.bytes.as_deref()).unwrap_or_default();
        let digest = Sha256::new_with_prefix(head.to_string()).chain_update(data).chain_update(attached).finalize();
        // No `Idempotency-Key` has a tab.
        let name = IdempotencyReceipt::name(source, &format!("\t{}", hex(&digest[..16])));
        let ids = made().map(|event| event.id.clone()).collect();
        self.cloud_events.push(LiftedCloudEvent { name, ids, is_duplicate: false });
    }

    pub fn receipt_names(&self) -> impl Iterator<Item = &str> {
        self.cloud_events.iter().map(|event| event.name.as_str())
    }

    /// Drops the events of each CloudEvent that has a receipt, and adds one for each of the others.
    pub fn drop_duplicates(&mut self, receipts: &mut Receipts) -> Result<()> {
        let mut dropped = HashSet::new();
        for event in self.cloud_events.iter_mut().filter(|event| !event.is_duplicate) {
            match receipts.get(&event.name) {
                Some(first) => {
                    let first = serde_json::from_str(&first.answer).map_err(Error::internal)?;
                    dropped.extend(std::mem::replace(&mut event.ids, first));
                    event.is_duplicate = true;
                }
                None => _ = receipts.insert(event.name.clone(), event.receipt()),
            }
        }
        if !dropped.is_empty() {
            self.events.retain(|RoutedEvent { event, .. }| !dropped.contains(&event.id));
        }
        Ok(())
    }

    /// The receipts of the CloudEvents that are not known to be duplicates.
    pub fn new_receipts(&self) -> impl Iterator<Item = IdempotencyReceipt> {
        self.cloud_events.iter().filter(|event| !event.is_duplicate).map(LiftedCloudEvent::receipt)
    }

    /// How many events were dropped as duplicates.
    pub fn duplicates(&self) -> usize {
        self.cloud_events.iter().filter(|event| event.is_duplicate).map(|event| event.ids.len()).sum()
    }

    /// The id of each event in the request, with those of the first in place of a duplicate's.
    pub fn ids(&self) -> Vec<Id> {
        match self.cloud_events.is_empty() {
            true => self.events.iter().map(|routed| routed.event.id.clone()).collect(),
            false => self.cloud_events.iter().flat_map(|event| event.ids.iter().cloned()).collect(),
        }
    }
}

impl LiftedCloudEvent {
    fn receipt(&self) -> IdempotencyReceipt {
        IdempotencyReceipt { name: self.name.clone(), digest: String::new(), answer: json!(self.ids).to_string() }
    }
}
