//! A way from a source to a consumer, and the constraints of all who are on it.

use super::snapshot::any;
use super::subscriptions::SubscriptionEntry;
use super::{AnyMember, Member, Snapshot};
use crate::engine::access::is_open_to;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, EvalContext, Filter};
use crate::engine::reasoning::Entailed;
use crate::model::{Consumer, Entry, EntryMetadata, Key, Owner, Publisher, Recipients, Source, Subscriber, Timestamp};

pub type SourceEntry = Entry<Member<Source>>;
pub type ConsumerEntry = Entry<Member<Consumer>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RouteKey {
    pub source: Key,
    pub subscription: Key,
    pub consumer: Key,
}

impl RouteKey {
    /// In place of the subscription. An event crosses a link once however many want it, so what a link holds is under none.
    pub(super) const OF_LINK: Key = Key(0);

    pub(super) fn is_of_link(&self) -> bool {
        self.subscription == Self::OF_LINK
    }

    /// That under which the link that is its consumer holds records.
    pub(super) fn as_link(self) -> Self {
        Self { subscription: Self::OF_LINK, ..self }
    }
}

/// The entries between an event and one consumer. It is a route if nothing [blocks](Self::block) it.
#[derive(Clone, Copy)]
pub(super) struct Way<'a> {
    pub snapshot: &'a Snapshot,
    pub publisher: Option<&'a Entry<Member<Publisher>>>,
    pub source: &'a SourceEntry,
    pub subscriber: Option<&'a Entry<Member<Subscriber>>>,
    /// `None` where an event needs none: one with `to`, an announcement, or one that a link holds or carries.
    pub subscription: Option<&'a SubscriptionEntry>,
    pub consumer: &'a ConsumerEntry,
    /// Whether the subscription's filter counts among the constraints.
    pub is_filtered: bool,
}

/// Who keeps an event from taking a way.
#[derive(Clone, Copy)]
pub(super) enum Objection<'a> {
    /// The subscription's `producer`.
    Producer,
    Constraint((&'a EntryMetadata, &'a dyn AnyMember), &'a Filter),
}

/// Why a way is no route.
pub(super) enum Block<'a> {
    Inactive,
    Vocabulary,
    Label,
    Objection(Objection<'a>),
    Overrun,
}

impl Snapshot {
    pub(super) fn way<'a>(
        &'a self,
        source: &'a SourceEntry,
        subscription: Option<&'a SubscriptionEntry>,
        consumer: &'a ConsumerEntry,
    ) -> Way<'a> {
        Way {
            snapshot: self,
            publisher: self.publisher_of(source),
            source,
            subscriber: subscription
                .and_then(|entry| self.subscribers.get(entry.spec.subscriber.as_ref()?))
                .map(|entry| &**entry),
            subscription,
            consumer,
            is_filtered: true,
        }
    }

    pub(super) fn publisher_of(&self, source: &SourceEntry) -> Option<&Entry<Member<Publisher>>> {
        self.publishers.get(source.spec.publisher.as_ref()?).map(|entry| &**entry)
    }

    /// If its entries exist, and the subscription still leads from that source to that consumer.
    pub(super) fn way_by_key(&self, key: RouteKey) -> Option<Way<'_>> {
        let source = self.sources.by_key(key.source)?;
        let consumer = self.consumers.by_key(key.consumer)?;
        let subscription = self.subscriptions.table.by_key(key.subscription)?;
        (subscription.spec.listens_to(&source.meta.id) && self.delivers_to(subscription, consumer))
            .then(|| self.way(source, Some(subscription), consumer))
    }

    pub fn consumers_of(&self, subscription: &SubscriptionEntry) -> Vec<&ConsumerEntry> {
        let sender = self.access.entry_reader(&subscription.meta);
        match &subscription.spec.consumers {
            Recipients::All => self.consumers_open_to(&sender),
            Recipients::Named(ids) => ids
                .iter()
                .filter_map(|id| self.consumers.get(id))
                .map(|entry| &**entry)
                .filter(|entry| is_open_to(entry, &sender))
                .collect(),
        }
    }

    /// In the order of their ids.
    pub(super) fn sources_of(&self, subscription: &SubscriptionEntry) -> Vec<&SourceEntry> {
        let Some(ids) = &subscription.spec.sources else {
            return self.sources.iter().map(|entry| &**entry).collect();
        };
        let mut sources: Vec<_> = ids.iter().filter_map(|id| self.sources.get(id)).map(|entry| &**entry).collect();
        sources.sort_by_key(|entry| &entry.meta.id);
        sources
    }

    pub(super) fn delivers_to(&self, subscription: &SubscriptionEntry, consumer: &ConsumerEntry) -> bool {
        let is_named = matches!(subscription.spec.consumers, Recipients::All)
            || subscription.spec.consumers.named().contains(&consumer.meta.id);
        is_named && is_open_to(consumer, &self.access.entry_reader(&subscription.meta))
    }
}

impl<'a> Way<'a> {
    pub fn key(&self) -> RouteKey {
        let subscription = self.subscription.map_or(RouteKey::OF_LINK, |entry| entry.meta.key);
        RouteKey { source: self.source.meta.key, subscription, consumer: self.consumer.meta.key }
    }

    pub fn members(&self) -> impl Iterator<Item = (&'a EntryMetadata, &'a dyn AnyMember)> + use<'a> {
        [
            self.publisher.map(any),
            Some(any(self.source)),
            self.subscriber.map(any),
            self.subscription.map(any),
            Some(any(self.consumer)),
        ]
        .into_iter()
        .flatten()
    }

    /// The subscription's owner, or else the source's.
    pub fn sender(&self) -> &'a Owner {
        self.subscription.map_or(&self.source.meta.owner, |entry| &entry.meta.owner)
    }

    /// Each constraint with its entry. The subscription's filter is one too, if it reads the parties.
    pub fn constraints(&self) -> impl Iterator<Item = ((&'a EntryMetadata, &'a dyn AnyMember), &'a Filter)> + use<'a> {
        let own = self.members().filter_map(|entry| Some((entry, entry.1.party().constraint.as_deref()?)));
        let filter = self.subscription.and_then(|entry| Some((any(entry), entry.spec.plan.filter.as_deref()?)));
        own.chain(filter.filter(|(_, filter)| self.is_filtered && filter.paths.mentions_a_party()))
    }

    pub fn situation(&self, event: Availability<&'a Entailed>, now: Option<Timestamp>) -> EvalContext<'a> {
        let parties = [
            self.publisher.map(|entry| &entry.spec.party.facts),
            Some(&self.source.spec.party.facts),
            self.subscriber.map(|entry| &entry.spec.party.facts),
            Some(&self.consumer.spec.party.facts),
        ];
        EvalContext { parties: parties.map(Availability::from), ..self.snapshot.situation(event, now) }
    }

    /// Whether one of its constraints holds, or why it could not be evaluated.
    ///
    /// `published` is the event of the source, which is not the situation's where that was made from it. The constraints of the
    /// source and its publisher read that one, and fail if it is gone.
    fn holds(
        &self,
        author: (&EntryMetadata, &dyn AnyMember),
        constraint: &Filter,
        situation: &EvalContext<'_>,
        published: Option<Availability<&Entailed>>,
        purse: &mut OwnerBudgets<'_>,
    ) -> Result<bool, String> {
        let reads_published = self.is_producer(author.0) && constraint.reads_the_event();
        let event = if reads_published { published } else { Some(situation.event) };
        let Some(event) = event else { return Ok(false) };
        let hidden = self.hidden_from(author);
        let situation = EvalContext { event, ..*situation };
        purse.evaluate(&author.0.owner, || constraint.allows_with_hidden_parties(hidden, &situation))
    }

    /// The first of its constraints that does not [hold](Self::holds) or, if none is found, why one could not be evaluated.
    pub fn objection(
        &self,
        situation: &EvalContext<'_>,
        published: Option<Availability<&Entailed>>,
        purse: &mut OwnerBudgets<'_>,
    ) -> Result<Option<Objection<'a>>, String> {
        let of_producer = self
            .subscription
            .and_then(|entry| Some(entry.spec.plan.producer.as_ref()?.holds(self, &entry.meta.owner, purse)));
        if of_producer == Some(Ok(false)) {
            return Ok(Some(Objection::Producer));
        }
        let mut verdict = of_producer.transpose().map(|_| None);
        for (author, constraint) in self.constraints() {
            match self.holds(author, constraint, situation, published, purse) {
                Ok(true) => {}
                Ok(false) => return Ok(Some(Objection::Constraint(author, constraint))),
                Err(_) => verdict = Err(
                    "a constraint on the way overran its budget on this event (--subscription-budget, --owner-budget)"
                        .to_owned(),
                ),
            }
        }
        verdict
    }

    /// As [`Self::objection`], of the source and its publisher alone. An overrun counts as one.
    pub fn producers_objection(
        &self,
        published: Option<Availability<&Entailed>>,
        now: Timestamp,
        purse: &mut OwnerBudgets<'_>,
    ) -> Option<Objection<'a>> {
        let situation = self.situation(published.unwrap_or(Availability::Absent), Some(now));
        let mut own = self.constraints().filter(|((author, _), _)| self.is_producer(author));
        let failed =
            own.find(|(author, constraint)| self.holds(*author, constraint, &situation, published, purse) != Ok(true));
        failed.map(|(author, constraint)| Objection::Constraint(author, constraint))
    }

    /// Whether one of its entries is the source or its publisher.
    pub fn is_producer(&self, entry: &EntryMetadata) -> bool {
        entry.key == self.source.meta.key || self.publisher.is_some_and(|it| it.meta.key == entry.key)
    }

    /// Whether events can flow here, as far as is known without one.
    pub fn is_route(&self, purse: &mut OwnerBudgets<'_>) -> bool {
        self.block(purse).is_none()
    }

    pub fn block(&self, purse: &mut OwnerBudgets<'_>) -> Option<Block<'a>> {
        let Some(subscription) = self.subscription.map(|it| &it.spec).filter(|it| !it.paused && !it.has_lapsed) else {
            return Some(Block::Inactive);
        };
        let source = &self.source.spec;
        // A source with neither may publish RDF, which can state any record.
        let is_free = source.vocabulary.is_none() && source.key.is_none();
        let fits = |wanted| is_free || self.snapshot.knowledge.may_bridge(source.vocabulary.as_ref(), wanted);
        if !subscription.vocabulary.as_ref().is_none_or(fits) {
            return Some(Block::Vocabulary);
        }
        if self.carries(&self.snapshot.source_event_label(self.source)).is_none() {
            return Some(Block::Label);
        }
        let objection =
            self.objection(&self.situation(Availability::Pending, None), Some(Availability::Pending), purse);
        objection.map_or(Some(Block::Overrun), |objection| objection.map(Block::Objection))
    }

    /// Whether what it lets through of the same events can change with the parties.
    pub fn sifts_by_party(&self) -> bool {
        let selects_by_party = self
            .subscription
            .and_then(|entry| entry.spec.plan.selection.as_ref())
            .is_some_and(|selection| selection.mentions_a_party());
        selects_by_party || self.constraints().any(|(_, constraint)| constraint.paths.needs_event())
    }
}
