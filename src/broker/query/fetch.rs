//! Fetching one past event, or an information object's payload, by the event's id.

use std::sync::Arc;

use super::QueryService;
use crate::broker::delivery::CloudEvent;
use crate::engine::access::{Cleared, Principal};
use crate::engine::routing::Snapshot;
use crate::model::forms::SubscriptionForm;
use crate::model::{Attachment, Error, ErrorKind, Id, Kind, QueuedNotification, Result, Via};

impl QueryService {
    /// Returns an event as it would be delivered. Constraints see `consumer`, which must be the caller's.
    pub async fn fetch_event(&self, caller: &Principal, id: &Id, consumer: Option<&Id>) -> Result<CloudEvent> {
        let (queued, snapshot) = self.fetch(caller, id, consumer, false).await?;
        self.record_reading(caller, consumer, Via::Fetch, [&*queued]).await?;
        Ok(self.envelope(&queued, consumer, &snapshot))
    }

    /// Returns the payload of an information object, with its bytes.
    pub async fn fetch_payload(&self, caller: &Principal, id: &Id, consumer: Option<&Id>) -> Result<Attachment> {
        let (queued, _) = self.fetch(caller, id, consumer, true).await?;
        let found = queued.attachment.clone().zip(self.replica.store.attachment(queued.id.position).await?);
        let (attachment, bytes) = found.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the event `{id}` has no payload beside its data"))
        })?;
        self.record_reading(caller, consumer, Via::Fetch, [&*queued]).await?;
        Ok(Attachment { bytes: Some(bytes), ..*attachment })
    }

    /// Finds an event and checks access to it. A hidden event and a missing one give the same error.
    async fn fetch(
        &self,
        caller: &Principal,
        id: &Id,
        consumer: Option<&Id>,
        is_payload: bool,
    ) -> Result<(Cleared<QueuedNotification>, Arc<Snapshot>)> {
        let matcher = self.history_matcher(caller, SubscriptionForm::default(), consumer.cloned()).await?;
        let snapshot = Arc::clone(&matcher.snapshot);
        let reader = caller.clone();
        let mut found = self.replica.history.event_by_id(id, &snapshot).await?;
        // Without the role to subscribe, a publisher may still read their own events, and a consumer may follow the
        // links to payloads that were sent to it.
        let is_own = found
            .as_ref()
            .is_some_and(|(_, routed)| routed.event.lineage.is_none() && routed.event.publisher == *caller.name());
        if !is_own && let Err(refusal) = caller.require_role_for(Kind::Subscription) {
            let consumer = consumer.filter(|_| is_payload).and_then(|id| snapshot.consumers.get(id)).ok_or(refusal)?;
            if let Some((position, _)) = &found
                && !self.replica.store.is_recipient(*position, consumer.meta.key).await?
            {
                found = None;
            }
        }
        let queued = self
            .workers
            .run(caller.name(), move || {
                Ok(found
                    .map(|(position, routed)| matcher.fetch_event(position, routed, &reader))
                    .transpose()?
                    .flatten())
            })
            .await?;
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!(
                    "there is no event `{id}` that the caller may see; where constraints ask for a consumer, name one with ?consumer="
                ),
            )
        };
        Ok((queued.ok_or_else(missing)?, snapshot))
    }
}
