//! Routing events that are made from others: composites, pattern matches and reports of inconsistencies.
//!
//! A derived event stays bound by the constraints of every source that its ancestors came through, and of their
//! publishers. A constraint that reads the event is evaluated on the ancestor, not on the derived event.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::reasoning::ReasonedContent;
use super::routed_event::RoutedEvent;
use crate::engine::access::{Cleared, clear_match, clear_route};
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, Filter, PathRoot};
use crate::engine::knowledge::LabelSet;
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::routing::entries::SourceEntry;
use crate::engine::routing::routes::CandidateRoute;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{
    Ancestor, Audience, Event, EventKind, Id, Limits, Lineage, Notification, Owner, RecordChange, Result,
};

/// How many of one owner's pairs of a consumer and a subscriber are tried. This is done for each published event, so it
/// must be bounded.
const MAX_RECEIVERS_TRIED: usize = 1000;

/// A source that an event, or one of its ancestors, came through.
pub struct Origin<'a> {
    pub source: &'a SourceEntry,
    /// The ancestor that came through the source, if a constraint reads it and it is still stored.
    ancestor: Option<Box<ReasonedContent>>,
}

impl Origin<'_> {
    /// The event that the source's constraints read: `own` for a published event, and the ancestor for a derived one.
    /// `None` if the ancestor is no longer stored.
    pub fn published<'e>(
        &'e self,
        event: &Event,
        own: Availability<&'e Entailed>,
    ) -> Option<Availability<&'e Entailed>> {
        match event.lineage {
            Some(_) => self.ancestor.as_ref().map(|reasoned| reasoned.entailed.as_ref().into()),
            None => Some(own),
        }
    }
}

impl Snapshot {
    /// The constraints of a source and of its publisher.
    pub fn constraints_of<'a>(&'a self, source: &Id) -> impl Iterator<Item = &'a Filter> + use<'a> {
        let source = self.sources.get(source);
        let publisher = source.and_then(|source| self.publisher_of(source));
        let parties = source.map(|entry| &entry.spec.party).into_iter().chain(publisher.map(|entry| &entry.spec.party));
        parties.filter_map(|party| party.constraint.as_deref())
    }

    /// Whether a constraint of the ancestor's source or publisher reads its content.
    fn is_read_by_constraint(&self, ancestor: &Ancestor) -> bool {
        self.constraints_of(&ancestor.source).any(Filter::reads_the_event)
    }

    /// The ids of the events that the caller must load into [`RoutedEvent::ancestors`] before routing a derived event.
    pub fn ancestors_needed<'a>(&'a self, event: &'a Event) -> impl Iterator<Item = &'a Id> {
        let all = event.lineage.iter().flat_map(|lineage| &lineage.ancestors);
        all.filter(|ancestor| self.is_read_by_constraint(ancestor)).map(|ancestor| &ancestor.event)
    }

    /// The origins of an event. `None` if one of its sources has been deleted, because it is then unknown whom that
    /// source would allow.
    pub(in crate::engine::routing) fn origins(
        &self,
        view: &Arc<Knowledge>,
        event: &Event,
        ancestors: &[Event],
        limits: &Limits,
    ) -> Option<SmallVec<[Origin<'_>; 1]>> {
        let Some(lineage) = &event.lineage else {
            return Some(smallvec![Origin { source: self.sources.get(&event.source)?, ancestor: None }]);
        };
        let is_whole = !lineage.ancestors.is_empty() && !self.has_deleted_source(lineage);
        is_whole.then(|| self.remaining_origins(view, lineage, ancestors, limits))
    }

    pub fn has_deleted_source(&self, lineage: &Lineage) -> bool {
        lineage.sources_and_vocabularies().any(|(source, _)| self.sources.get(source).is_none())
    }

    /// The origins whose sources still exist.
    fn remaining_origins(
        &self,
        view: &Arc<Knowledge>,
        lineage: &Lineage,
        ancestors: &[Event],
        limits: &Limits,
    ) -> SmallVec<[Origin<'_>; 1]> {
        let mut origins = SmallVec::<[Origin<'_>; 1]>::new();
        for ancestor in &lineage.ancestors {
            let Some(source) = self.sources.get(&ancestor.source) else { continue };
            let is_read = self.is_read_by_constraint(ancestor);
            if is_read || origins.last().is_none_or(|last| last.source.meta.key != source.meta.key) {
                let published = ancestors.iter().find(|event| is_read && event.id == ancestor.event);
                origins.push(Origin {
                    source,
                    ancestor: published.and_then(|event| self.reason_under(view, event, limits).ok()).map(Box::new),
                });
            }
        }
        origins
    }

    /// Reasons over an event, labels it and routes it.
    pub fn route_derived(&self, routed: &mut RoutedEvent, limits: &Limits) -> Result<()> {
        routed.reasoned = (routed.event.kind != EventKind::Match)
            .then(|| self.parse_and_reason(&routed.event, None, limits))
            .transpose()?;
        routed.event.label = self.event_label(&routed.event, routed.reasoned.as_ref());
        self.route(routed, limits)
    }

    /// The notifications of a pattern's match, or of what an alert sends.
    ///
    /// Each of its rows has passed all the constraints already. The constraints of the sources and publishers that
    /// still exist are checked again, because a row may have waited for a long time.
    pub(super) fn notifications_of_match(
        &self,
        RoutedEvent { event, ancestors, matched_subscription, change, .. }: &RoutedEvent,
        limits: &Limits,
    ) -> Vec<Cleared<Notification>> {
        let Some(subscription) = matched_subscription else { return Vec::new() };
        let Audience::Consumers(ids) = &event.audience else { return Vec::new() };
        let Some(lineage) = &event.lineage else { return Vec::new() };

        let notification = Notification {
            // A removal stays true however late it arrives.
            expires: subscription.spec.expiry_of(event).filter(|_| *change != Some(RecordChange::Removed)),
            change: *change,
            ..Notification::for_event(event, &subscription.meta.owner)
        };
        let mut budgets = OwnerBudgets::new(limits);
        let consumers = ids.iter().filter_map(|id| self.consumers.get(id)).filter(|consumer| {
            let view = self.knowledge.view(&self.labels_of_route(Some(subscription), consumer));
            let origins = self.remaining_origins(&view, lineage, ancestors, limits);
            let is_released = |origin: &Origin<'_>| {
                let candidate = self.candidate_route(origin.source, Some(subscription), consumer);
                candidate
                    .failed_producer_constraint(
                        &view,
                        origin.published(event, Availability::Absent),
                        event.received,
                        &mut budgets,
                    )
                    .is_none()
            };
            self.delivers_to(subscription, consumer) && origins.iter().all(is_released)
        });
        // A subscription whose recipients are shut out gets no more records, so it must not report that none has come.
        let plan = &subscription.spec.plan;
        let is_absence = plan.pattern.as_ref().is_some_and(|it| it.definition.absence.is_some())
            || (*change == Some(RecordChange::Added) && plan.alert.as_ref().is_some_and(|it| it.hold.is_some()));
        consumers
            .filter_map(|consumer| match is_absence {
                true => clear_route(notification.clone(), Some(&subscription.meta), &consumer.meta, &self.access),
                false => clear_match(notification.clone(), &subscription.meta, &consumer.meta, &self.access),
            })
            .collect()
    }

    /// Whether the producers' constraints would let an event go to any of an owner's consumers, with any of that
    /// owner's subscribers or with none. `labels` are those of the knowledge that the owner reads by.
    pub(in crate::engine::routing) fn producers_release_to(
        &self,
        owner: &Owner,
        labels: &LabelSet,
        event: &Event,
        common: &ReasonedContent,
        ancestors: &[Event],
        limits: &Limits,
    ) -> bool {
        let lineage = event.lineage_to_pass_on();
        let constraints: Vec<_> =
            lineage.sources_and_vocabularies().flat_map(|(source, _)| self.constraints_of(source)).collect();
        if constraints.is_empty() {
            return true;
        }
        let view = self.knowledge.view(labels);
        let Ok(own) = (!labels.is_empty()).then(|| self.reason_under(&view, event, limits)).transpose() else {
            return false;
        };
        let entailed = own.as_ref().unwrap_or(common).entailed.as_ref();
        let Some(origins) = self.origins(&view, event, ancestors, limits) else { return false };
        let mut budgets = OwnerBudgets::new(limits);
        let reads_subscriber = constraints.iter().any(|constraint| constraint.paths.mentions(PathRoot::Subscriber));
        let subscribers =
            self.subscribers.iter().take_while(|_| reads_subscriber).filter(|entry| entry.meta.owner == *owner);
        let subscribers: Vec<_> = subscribers.map(|entry| Some(&**entry)).chain([None]).collect();
        let pairs = self
            .consumers_owned_by(owner.clone())
            .flat_map(|consumer| subscribers.iter().map(move |subscriber| (consumer, *subscriber)));
        pairs.take(MAX_RECEIVERS_TRIED).any(|(consumer, subscriber)| {
            origins.iter().all(|origin| {
                let candidate = CandidateRoute { subscriber, ..self.candidate_route(origin.source, None, consumer) };
                candidate
                    .failed_producer_constraint(
                        &view,
                        origin.published(event, entailed.into()),
                        event.received,
                        &mut budgets,
                    )
                    .is_none()
            })
        })
    }

    /// Shortens a lineage. Of the ancestors that no constraint reads, one is kept for each source and vocabulary, and
    /// only the ids of the others.
    pub(in crate::engine::routing) fn compact_lineage(&self, mut lineage: Lineage) -> Lineage {
        lineage.ancestors.dedup_by(|one, other| {
            let is_alike = (&one.source, &one.vocabulary) == (&other.source, &other.vocabulary)
                && !self.is_read_by_constraint(one);
            lineage.others.extend(is_alike.then(|| one.event.clone()));
            is_alike
        });
        lineage
    }
}
