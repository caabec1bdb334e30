//! The topics that have been published on, and the last message on each, for WS-Notification.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::QueryService;
use super::deliveries::fetch_record;
use crate::engine::access::Principal;
use crate::engine::routing::Snapshot;
use crate::engine::schema::xml_form;
use crate::model::{DeliveryRecord, Id, Kind, Label, Result, Topic};
use crate::storage::LatestOnTopic;

/// The present label of a topic's last message, or `None` if the caller may not see the message.
///
/// A message under a constraint is never shown. A constraint says which subscribers and consumers may have an event,
/// and a caller who only asks is neither.
fn visible_label(latest: &LatestOnTopic, caller: &Principal, snapshot: &Snapshot) -> Option<Label> {
    let source = snapshot.sources.get(&latest.source).filter(|source| source.meta.key.0 < latest.position.0)?;
    let publisher = source.spec.publisher.as_ref().and_then(|id| snapshot.publishers.get(id));
    let is_unconstrained =
        source.spec.profile.constraint.is_none() && publisher.is_none_or(|it| it.spec.profile.constraint.is_none());
    let label = snapshot.join_vocabulary_labels(
        &snapshot.join_labels(&latest.label, &snapshot.source_event_label(source)),
        &latest.vocabulary,
    );
    (is_unconstrained && snapshot.access.caller_reader(caller).passes(&label)).then_some(label)
}

impl QueryService {
    /// The last message on a topic that the caller may see, from `source` or from any, as XML and with its label.
    pub async fn current_message(
        &self,
        caller: &Principal,
        topic: &Topic,
        source: Option<&Id>,
    ) -> Result<Option<(String, Label)>> {
        caller.require_role_for(Kind::Subscription)?;
        let candidates = self.replica.store.latest_on_topics(Some(topic)).await?;
        let snapshot = self.replica.fresh().await?;
        for latest in candidates.iter().filter(|latest| source.is_none_or(|id| *id == latest.source)) {
            let Some(label) = visible_label(latest, caller, &snapshot) else { continue };
            let event = self.replica.store.event_at(latest.position).await?;
            let Some(event) = event.filter(|event| !event.is_blank()) else { continue };
            let record = fetch_record(caller, &event);
            let registry = Arc::clone(&snapshot);
            let limits = self.replica.limits;
            let read = move || {
                let vocabulary = event.vocabulary.as_ref().and_then(|id| registry.vocabulary(id));
                let label = registry.join_labels(&label, &registry.stored_event_label(&event, &limits));
                Ok((xml_form(event.as_published_xml(), &event.id, vocabulary), label))
            };
            let (message, label) = self.workers.run(caller.name(), read).await?;
            if snapshot.access.caller_reader(caller).passes(&label) {
                self.replica.store.record_deliveries(&[DeliveryRecord { label: label.clone(), ..record }]).await?;
                return Ok(Some((message, label)));
            }
        }
        Ok(None)
    }

    /// The topics that have a message which the caller may see, and the label of that list.
    pub async fn topics(&self, caller: &Principal) -> Result<(Vec<Topic>, Label)> {
        caller.require_role_for(Kind::Subscription)?;
        let candidates = self.replica.store.latest_on_topics(None).await?;
        let snapshot = self.replica.fresh().await?;
        let visible = candidates
            .iter()
            .filter_map(|it| Some((it.topic.as_str(), (&it.topic, visible_label(it, caller, &snapshot)?))));
        let visible: BTreeMap<_, _> = visible.collect();
        let label = visible.values().fold(Label::default(), |so_far, (_, label)| snapshot.join_labels(&so_far, label));
        Ok((visible.into_values().map(|(topic, _)| topic.clone()).collect(), label))
    }
}
