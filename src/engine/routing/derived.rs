//! Events that are made from others, and the sources that still bind them.

use smallvec::{SmallVec, smallvec};

use super::understanding::Understood;
use super::way::{SourceEntry, Way};
use super::{RoutedEvent, Snapshot};
use crate::engine::access::{Cleared, clear_match, clear_route};
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, Filter, PathRoot};
use crate::engine::patterns;
use crate::engine::reasoning::Entailed;
use crate::model::{Ancestor, Audience, Event, EventKind, Id, Limits, Lineage, Notification, Owner, Result};

/// Of one owner's pairs of a consumer and a subscriber, which are tried for each event as it is published.
const MAX_RECEIVERS_TRIED: usize = 1000;

/// A source that an event, or one that it was made from, came through.
pub(super) struct Origin<'a> {
    pub source: &'a SourceEntry,
    /// The ancestor that came through it, if a constraint reads that and it is still there.
    ancestor: Option<Box<Understood>>,
}

impl Origin<'_> {
    /// What came through the source, as constraints see it: the `event`'s `own` content, unless it is derived. `None` if that is gone.
    pub fn published<'e>(
        &'e self,
        event: &Event,
        own: Availability<&'e Entailed>,
    ) -> Option<Availability<&'e Entailed>> {
        match event.lineage {
            Some(_) => self.ancestor.as_ref().map(|understood| understood.entailed.as_ref().into()),
            None => Some(own),
        }
    }
}

impl Snapshot {
    /// Those of a source and of its publisher.
    pub(super) fn constraints_of<'a>(&'a self, source: &Id) -> impl Iterator<Item = &'a Filter> + use<'a> {
        let source = self.sources.get(source);
        let publisher = source.and_then(|source| self.publisher_of(source));
        let parties = source.map(|entry| &entry.spec.party).into_iter().chain(publisher.map(|entry| &entry.spec.party));
        parties.filter_map(|party| party.constraint.as_deref())
    }

    /// Whether a constraint reads its content.
    fn is_read(&self, ancestor: &Ancestor) -> bool {
        self.constraints_of(&ancestor.source).any(Filter::reads_the_event)
    }

    /// The events that routing a derived one needs, as its [`ancestors`](RoutedEvent::ancestors).
    pub fn ancestors_needed<'a>(&'a self, event: &'a Event) -> impl Iterator<Item = &'a Id> {
        let all = event.lineage.iter().flat_map(|lineage| &lineage.ancestors);
        all.filter(|ancestor| self.is_read(ancestor)).map(|ancestor| &ancestor.event)
    }

    /// `None` if a source is gone, and with it all knowledge of whom it would deal with.
    pub(super) fn origins(
        &self,
        event: &Event,
        ancestors: &[Event],
        limits: &Limits,
    ) -> Option<SmallVec<[Origin<'_>; 1]>> {
        let Some(lineage) = &event.lineage else {
            return Some(smallvec![Origin { source: self.sources.get(&event.source)?, ancestor: None }]);
        };
        let is_whole = !lineage.ancestors.is_empty() && !self.has_deleted_source(lineage);
        is_whole.then(|| self.remaining_origins(lineage, ancestors, limits))
    }

    pub fn has_deleted_source(&self, lineage: &Lineage) -> bool {
        lineage.sources_and_vocabularies().any(|(source, _)| self.sources.get(source).is_none())
    }

    /// Those whose sources have not been deleted.
    fn remaining_origins(&self, lineage: &Lineage, ancestors: &[Event], limits: &Limits) -> SmallVec<[Origin<'_>; 1]> {
        let mut origins = SmallVec::<[Origin<'_>; 1]>::new();
        for ancestor in &lineage.ancestors {
            let Some(source) = self.sources.get(&ancestor.source) else { continue };
            let is_read = self.is_read(ancestor);
            if is_read || origins.last().is_none_or(|last| last.source.meta.key != source.meta.key) {
                let published = ancestors.iter().find(|event| is_read && event.id == ancestor.event);
                origins.push(Origin {
                    source,
                    ancestor: published.and_then(|event| self.parse_and_reason(event, None, limits).ok()).map(Box::new),
                });
            }
        }
        origins
    }

    /// The news that an event contradicts the knowledge, routed.
    pub(super) fn inconsistency_of(&self, routed: &RoutedEvent, limits: &Limits) -> Option<Box<RoutedEvent>> {
        let cause = &routed.event;
        let contradictions = routed.entailed()?.contradictions();
        if contradictions.is_empty() || cause.kind == EventKind::Inconsistency || cause.audience.is_direct() {
            return None;
        }
        let news = patterns::inconsistency_event(cause, contradictions).and_then(|event| {
            let mut news = RoutedEvent::new(event, None);
            news.ancestors = routed.ancestors.iter().chain([cause]).cloned().collect();
            self.route_derived(&mut news, limits)?;
            Ok(Box::new(news))
        });
        if let Err(error) = &news {
            tracing::warn!(event = %cause.id, kind = ?error.kind, "an inconsistency cannot be told of");
        }
        news.ok()
    }

    /// Reasons over it, labels it and routes it.
    pub fn route_derived(&self, routed: &mut RoutedEvent, limits: &Limits) -> Result<()> {
        routed.reasoned = (routed.event.kind != EventKind::Match)
            .then(|| self.parse_and_reason(&routed.event, None, limits))
            .transpose()?;
        routed.event.label = self.event_label(&routed.event, routed.reasoned.as_ref());
        self.route(routed, limits)
    }

    /// All constraints have passed each of its rows. Those of the producers that are still there are asked again, as a
    /// row may have waited long.
    pub(super) fn send_match(
        &self,
        RoutedEvent { event, ancestors, found_by, .. }: &RoutedEvent,
        limits: &Limits,
    ) -> Vec<Cleared<Notification>> {
        let (Some(subscription), Audience::Consumers(ids), Some(lineage)) = (found_by, &event.audience, &event.lineage)
        else {
            return Vec::new();
        };
        let origins = self.remaining_origins(lineage, ancestors, limits);
        let notification = Notification {
            expires: subscription.spec.expiry_of(event),
            ..Notification::for_event(event, &subscription.meta.owner)
        };
        let mut purse = OwnerBudgets::new(limits);
        let consumers = ids.iter().filter_map(|id| self.consumers.get(id)).filter(|consumer| {
            let lets_out = |origin: &Origin<'_>| {
                let way = self.way(origin.source, Some(subscription), consumer);
                way.producers_objection(origin.published(event, Availability::Absent), event.received, &mut purse)
                    .is_none()
            };
            self.delivers_to(subscription, consumer) && origins.iter().all(lets_out)
        });
        // A search that gets no more rows, as its readers are shut out, cannot say that none has come.
        let is_absence = subscription.spec.plan.pattern.as_ref().is_some_and(|it| it.definition.absence.is_some());
        consumers
            .filter_map(|consumer| match is_absence {
                true => clear_route(notification.clone(), Some(&subscription.meta), &consumer.meta, &self.access),
                false => clear_match(notification.clone(), &subscription.meta, &consumer.meta, &self.access),
            })
            .collect()
    }

    /// Whether the producers' constraints let an event out to any of someone's own consumers, with any of their subscribers.
    pub(super) fn is_let_out_to(
        &self,
        owner: &Owner,
        event: &Event,
        entailed: Option<&Entailed>,
        ancestors: &[Event],
        limits: &Limits,
    ) -> bool {
        let heritage = event.lineage_to_pass_on();
        let constraints: Vec<_> =
            heritage.sources_and_vocabularies().flat_map(|(source, _)| self.constraints_of(source)).collect();
        if constraints.is_empty() {
            return true;
        }
        let (Some(origins), mut purse) = (self.origins(event, ancestors, limits), OwnerBudgets::new(limits)) else {
            return false;
        };
        let asks_for_one = constraints.iter().any(|constraint| constraint.paths.mentions(PathRoot::Subscriber));
        let subscribers =
            self.subscribers.iter().take_while(|_| asks_for_one).filter(|entry| entry.meta.owner == *owner);
        let subscribers: Vec<_> = subscribers.map(|entry| Some(&**entry)).chain([None]).collect();
        let pairs = self
            .consumers_owned_by(owner)
            .flat_map(|consumer| subscribers.iter().map(move |subscriber| (consumer, *subscriber)));
        pairs.take(MAX_RECEIVERS_TRIED).any(|(consumer, subscriber)| {
            origins.iter().all(|origin| {
                let way = Way { subscriber, ..self.way(origin.source, None, consumer) };
                way.producers_objection(origin.published(event, entailed.into()), event.received, &mut purse).is_none()
            })
        })
    }

    /// Of the ancestors that no constraint reads, one for each source and vocabulary will do.
    pub(super) fn thinned(&self, mut lineage: Lineage) -> Lineage {
        lineage.ancestors.dedup_by(|one, other| {
            let is_alike = (&one.source, &one.vocabulary) == (&other.source, &other.vocabulary) && !self.is_read(one);
            lineage.others.extend(is_alike.then(|| one.event.clone()));
            is_alike
        });
        lineage
    }
}
