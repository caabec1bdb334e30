//! Explaining an event from the log: who may ask about it, and what has changed since it arrived.

use super::MatchExplainer;
use crate::engine::routing::dispatch::RoutedEvent;
use crate::model::{
    Audience, EntryMetadata, Error, ErrorKind, Event, Explanation, Id, Kind, Position, Result, Timestamp, now,
};

/// How many changed parties the warnings name.
const MAX_PARTIES: usize = 5;

impl MatchExplainer<'_> {
    /// Explains a stored event under the current registry. An event that is hidden from the reader gets the same error
    /// as one that does not exist.
    pub fn explain_past_event(&self, id: &Id, found: Option<(Position, RoutedEvent)>) -> Result<Explanation> {
        let missing = || Error::new(ErrorKind::NotFound, format!("there is no event `{id}` that the caller may see"));
        let snapshot = self.snapshot();
        let reader = self.visible.reader;
        let (position, mut routed) = found.ok_or_else(missing)?;
        let reasoned = snapshot.parse_and_reason(&routed.event, None, self.limits);
        routed.event.label = snapshot.event_label(&routed.event, reasoned.as_ref().ok());
        let RoutedEvent { event, ancestors, .. } = &routed;
        let is_own = event.lineage.is_none() && event.publisher == *reader.name;
        if !reader.passes(&event.label) || !(is_own || self.is_addressed_to_reader(event)) {
            return Err(missing());
        }
        let reasoned = reasoned.map_err(|_| missing())?;
        let labels = snapshot.knowledge.labels_passed_by(&reader);
        let is_released = snapshot.origins(&reasoned.knowledge, event, ancestors, self.limits).is_some()
            && snapshot.producers_release_to(reader.name, &labels, event, &reasoned, ancestors, self.limits);
        routed.reasoned = Some(reasoned);
        let mut explanation = match is_own || is_released {
            true => self.explain(&mut routed, &mut { self.limits.query_budget })?,
            false => self.explain_withheld(&routed).ok_or_else(missing)?,
        };
        explanation.warnings.extend(self.changes_since(position, &routed.event));
        explanation.warnings.extend(self.visible.query_warnings(self.subscription));
        Ok(Explanation { event: Some(id.clone()), ..explanation })
    }

    fn is_addressed_to_reader(&self, event: &Event) -> bool {
        let consumers = &self.snapshot().consumers;
        let reader = self.visible.reader.name;
        match &event.audience {
            Audience::All => true,
            Audience::Owner(owner) => owner == reader,
            Audience::Area(_) => false,
            Audience::Consumers(ids) => {
                ids.iter().filter_map(|id| consumers.get(id)).any(|it| it.meta.owner == *reader)
            }
        }
    }

    /// Warns of the changes since the event arrived that may make the verdict differ from what happened at the time.
    fn changes_since(&self, position: Position, event: &Event) -> Vec<String> {
        let meta = &self.subscription.meta;
        let documents = &self.snapshot().documents;
        let is_stored = !self.is_draft;
        let is_new = meta.key.0 > position.0 && self.subscription.spec.extras().since.is_none();
        let record = self.snapshot().access.records.get(&meta.owner);
        let has_passed = |end: Timestamp| (event.received..=now()).contains(&end);
        let changes = [
            (
                is_stored && is_new,
                "the event came before the subscription was made, so it was not delivered; `since` asks for past events",
            ),
            (
                is_stored && !is_new && meta.position > position,
                "the subscription has been changed, paused or resumed, or has expired, since the event came, and is tried as it is now",
            ),
            (
                documents.iter().any(|it| it.meta.position > position && self.visible.reader.passes(&it.meta.label)),
                "the knowledge has changed since the event came, and is used as it is now",
            ),
            (
                !self.subscription.spec.plan.joins.is_empty(),
                "the joined records are read as they are now, and not as they were when the event came",
            ),
            (
                event.expires.is_some_and(has_passed),
                "the event is past its lifetime by now, so it was dropped if it was still queued",
            ),
            (
                record.is_some_and(|it| it.meta.position > position),
                "the principal record of the subscription's owner has changed since the event came, and is used as it is now",
            ),
            (
                self.subscription.spec.too_old_at(event).is_some_and(has_passed),
                "the event is older than `max_age` by now, so it was dropped if it was still queued",
            ),
        ];
        let changes = changes.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned());
        let parties =
            self.parties(event).filter(|(_, meta)| meta.position > position && meta.id != *self.placeholder_consumer);
        let parties = parties.take(MAX_PARTIES).map(|(kind, meta)| {
            format!("the {kind} `{}` has been made or changed since the event came, and is used as it is now", meta.id)
        });
        changes.chain(parties).collect()
    }

    /// The parties on the event's routes that the reader may see.
    fn parties(&self, event: &Event) -> impl Iterator<Item = (Kind, &EntryMetadata)> {
        let snapshot = self.snapshot();
        let source = snapshot.sources.get(&event.source).filter(|_| event.lineage.is_none());
        let publisher = source.and_then(|it| snapshot.publisher_of(it));
        let subscriber = self.subscription.spec.subscriber.as_ref().and_then(|id| snapshot.subscribers.get(id));
        let others = [
            publisher.map(|it| (Kind::Publisher, &it.meta)),
            source.map(|it| (Kind::Source, &it.meta)),
            subscriber.map(|it| (Kind::Subscriber, &it.meta)),
        ];
        let consumers = self.consumers().into_iter().map(|it| (Kind::Consumer, &it.meta));
        others.into_iter().flatten().filter(|(kind, meta)| self.visible.is_visible(*kind, &meta.id)).chain(consumers)
    }
}
