//! Past events, tried on one subscription under the labels, claims and constraints of today.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dispatch::Reach;
use super::subscriptions::{SubscriptionEntry, Subscriptions};
use super::{Change, Details, Member, Routed, Snapshot};
use crate::access::{Cleared, Principal, clear};
use crate::compose::{Fates, Recogniser, Search};
use crate::model::{
    Bearing, Consumer, Data, Entry, Error, Event, EventKind, Id, Key, Label, Limits, NotificationId, Position, Profile,
    Queued, Readership, Result, Stamp, Subscription, Timestamp, now,
};

/// What one step of a replay may take, as some are taken under the log's lock.
const SLICE: Duration = Duration::from_millis(100);
const MOST_MADE: usize = 20_000;

/// Whether a subscription that starts in the past is sent the event as part of that past. Of a keyed source it is sent
/// the current state instead.
pub(super) fn is_replayed(event: &Event, subscription: &Member<Subscription>) -> bool {
    event.subject.is_none() || subscription.plan.pattern.is_some()
}

pub struct Recall {
    pub snapshot: Arc<Snapshot>,
    subscription: Arc<SubscriptionEntry>,
    alone: Subscriptions,
    limits: Limits,
}

impl Snapshot {
    /// The stamp of an entry that lasts for one request.
    pub fn passing_stamp(&self, caller: &Principal) -> Stamp {
        let (position, standing) =
            (Position(self.position.0 + 1), self.access.standing(caller, caller.name(), None).into());
        Stamp {
            id: Id::generate(),
            key: Key(position.0),
            owner: caller.name().clone(),
            position,
            label: Label::default(),
            standing,
        }
    }

    /// Adds a consumer of which constraints know nothing.
    pub fn add_absent_consumer(&mut self, caller: &Principal, limits: &Limits) -> Result<Id> {
        self.add_passing(caller, Consumer::default(), limits)
    }

    /// Adds a party that lasts for one request, and says nothing of itself.
    pub fn add_passing<S: Details>(&mut self, caller: &Principal, details: S, limits: &Limits) -> Result<Id> {
        let stamp = self.passing_stamp(caller);
        let (id, member) = (stamp.id.clone(), Member::compile(&stamp.id, Profile::default(), details, limits)?);
        self.apply(Change { kind: S::KIND, stamp, item: Some(S::item(Member { party: Arc::default(), ..member })) });
        Ok(id)
    }
}

impl Recall {
    pub fn of(snapshot: Arc<Snapshot>, subscription: Key, limits: Limits) -> Option<Self> {
        let alone = snapshot.subscriptions.only([subscription].into_iter());
        Some(Self {
            subscription: Arc::clone(snapshot.subscriptions.shelf.by_key(subscription)?),
            alone,
            snapshot,
            limits,
        })
    }

    /// Gives it the notifications, or the inputs of a pattern, that it would have if it came at `now`.
    fn route(&self, routed: &mut Routed, now: Timestamp) {
        let (snapshot, event) = (&*self.snapshot, &routed.event);
        let is_for_it =
            !event.readership.is_direct() && snapshot.access.behind(&self.subscription.stamp).passes(&event.label);
        if !is_for_it {
            return;
        }
        let reach = Reach {
            subscriptions: &self.alone,
            owner: None,
            consumers: &|entry| snapshot.consumers_of(entry),
            now,
            is_past: true,
        };
        snapshot.complete_stored(routed, &reach, &self.limits);
    }

    /// Routes events as if the subscription had been there when they arrived, and says how many it had time for.
    pub fn prepare(&self, events: &mut [(Position, Routed)]) -> usize {
        let (deadline, mut made) = (Instant::now() + SLICE, 0);
        for (index, (_, routed)) in events.iter_mut().enumerate() {
            if index > 0 && (made > MOST_MADE || Instant::now() > deadline) {
                return index;
            }
            routed.start_again();
            if is_replayed(&routed.event, &self.subscription.spec) {
                self.route(routed, routed.event.received);
                routed.let_go();
            }
            made += routed.notifications.len() + routed.sequel.for_patterns.len();
        }
        events.len()
    }

    fn queued(&self, position: Position, event: Event, label: Label, data: Option<&Data>) -> Option<Cleared<Queued>> {
        let (
            Event {
                id,
                kind,
                source,
                vocabulary,
                lineage,
                subject,
                topic,
                quality,
                time,
                received,
                expires,
                attachment,
                content,
                ..
            },
            stamp,
        ) = (event, &self.subscription.stamp);
        let bearing = Bearing {
            label: label.clone(),
            kind,
            source,
            vocabulary,
            lineage,
            subscription: None,
            sender: stamp.owner.clone(),
        };
        let data = data.and_then(Data::made).cloned().unwrap_or(content);
        let (id, size) = (NotificationId { event: id, position }, data.bytes.len());
        let queued = Queued {
            id,
            bearing,
            subject,
            topic,
            quality,
            change: None,
            time,
            queued: received,
            expires,
            size,
            data,
            attachment,
            attempts: 0,
        };
        clear(queued, &label, &[self.snapshot.access.behind(stamp)])
    }

    /// The event as the subscription's one consumer would get it now. For a pattern, it goes to `recogniser` instead.
    pub fn answer(
        &self,
        position: Position,
        mut routed: Routed,
        recogniser: Option<&mut Recogniser>,
    ) -> Result<Vec<Cleared<Queued>>> {
        self.route(&mut routed, now());
        let Routed { event, mut notifications, mut sequel, understood, .. } = routed;
        match (notifications.pop(), sequel.for_patterns.pop().zip(recogniser)) {
            (Some(it), _) => match &it.failure {
                Some(reason) => Err(Error::over_limit(format!("on the event `{}`, {reason}", event.id))),
                None => Ok(self.queued(position, event, it.label.clone(), Some(&it.data)).into_iter().collect()),
            },
            (_, Some((input, recogniser))) => {
                let entailed = understood.and_then(|understood| understood.entailed);
                let row =
                    entailed.and_then(|entailed| recogniser.row(position, &input, &event, &entailed, &self.limits));
                self.search(recogniser, |recogniser, search| {
                    match row {
                        // Events come in the order of their own times, so under ORDER BY all rows wait for the end.
                        Some(row) if recogniser.automaton.recognition.order.is_some() => recogniser.restore(row, false),
                        row => row.into_iter().for_each(|row| _ = recogniser.take(row, search)),
                    }
                })
            }
            _ => Ok(Vec::new()),
        }
    }

    /// If the subscription has a pattern.
    pub fn recogniser(&self) -> Option<Recogniser> {
        let Entry { spec, .. } = &*self.subscription;
        spec.plan.pattern.clone().map(Recogniser::new)
    }

    /// The matches that are left, with the absences that are certain by a time.
    pub fn finish(&self, recogniser: &mut Recogniser, until: Timestamp) -> Result<Vec<Cleared<Queued>>> {
        self.search(recogniser, |recogniser, search| recogniser.resume(Some(until), search))
    }

    /// A match has the id of its last row's event, and no position.
    fn search(
        &self,
        recogniser: &mut Recogniser,
        work: impl FnOnce(&mut Recogniser, &mut Search<'_>),
    ) -> Result<Vec<Cleared<Queued>>> {
        let (snapshot, limits) = (&*self.snapshot, &self.limits);
        let mut search = Search {
            knowledge: &snapshot.knowledge,
            policy: &snapshot.access.policy,
            limits,
            fates: &mut Fates::new(),
            matches: Vec::new(),
        };
        work(recogniser, &mut search);
        if !recogniser.overruns.is_empty() || recogniser.bytes() > limits.window_bytes {
            return Err(Error::over_limit(
                "`pattern`: it overran its budget (--subscription-budget) or its memory (--max-window-bytes); shorten `within`, or add a `filter`",
            ));
        }
        search.matches.sort_by_key(|found| found.time);
        let queued = search.matches.into_iter().filter_map(|found| {
            let (id, source) = (found.last.clone(), found.lineage.ancestors.last()?.source.clone());
            let event =
                Event { id, source, kind: EventKind::Published, ..snapshot.event_of(found, &self.subscription.stamp)? };
            let label = event.label.clone();
            self.queued(Position::default(), event, label, None)
        });
        Ok(queued.collect())
    }

    /// One event by its id, which also its publisher and those that it was addressed to may have.
    pub fn fetch(&self, position: Position, mut routed: Routed, caller: &Principal) -> Result<Option<Cleared<Queued>>> {
        let (snapshot, event) = (&*self.snapshot, &mut routed.event);
        if event.lineage.is_none()
            && snapshot.sources.get(&event.source).is_some_and(|source| caller.owns(&source.stamp))
        {
            let label = snapshot.label_event(event, snapshot.understand(event, None, &self.limits).ok().as_ref());
            return Ok(self.queued(position, routed.event, label, None));
        }
        let understood =
            event.readership.is_direct().then(|| snapshot.understand(event, None, &self.limits).ok()).flatten();
        let addressees =
            snapshot.addressees(event, understood.as_ref().and_then(|it| it.entailed.as_ref()), now(), &self.limits);
        if addressees.into_iter().flatten().any(|it| self.subscription.spec.consumers.named().contains(&it.stamp.id)) {
            event.readership = Readership::All;
        }
        Ok(self.answer(position, routed, None)?.pop())
    }
}
