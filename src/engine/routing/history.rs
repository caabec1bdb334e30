//! Past events, tried on one subscription under the labels, claims and constraints of today.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dispatch::Reach;
use super::subscriptions::{SubscriptionEntry, Subscriptions};
use super::{Member, Routed, Snapshot};
use crate::engine::access::{Cleared, Principal, clear};
use crate::engine::patterns::{Fates, Horizon, Recogniser, Search};
use crate::model::{
    Bearing, Data, Error, Event, EventKind, Key, Label, Limits, NotificationId, Position, Queued, Readership, Result,
    Subscription, Timestamp, now,
};

/// What one step of a replay may take, as some are taken under the log's lock.
const SLICE: Duration = Duration::from_millis(100);
/// Likewise, in notifications and inputs.
const MAX_MADE: usize = 20_000;

/// Whether a subscription that starts in the past is sent the event as part of that past. Of a keyed source it is sent
/// the current state instead.
pub(super) fn is_replayed(event: &Event, subscription: &Member<Subscription>) -> bool {
    event.subject.is_none() || subscription.plan.pattern.is_some()
}

/// What a query makes of one event.
pub enum Answer {
    /// The event as its consumer would get it, or the matches that it completes.
    Found(Vec<Cleared<Queued>>),
    /// It might have matched, and can no longer be reasoned over.
    Unreadable,
}

/// One subscription, ready to be tried on past events: for a replay, or for a query.
pub struct Recall {
    pub snapshot: Arc<Snapshot>,
    subscription: Arc<SubscriptionEntry>,
    /// An index of it alone.
    alone: Subscriptions,
    limits: Limits,
}

impl Recall {
    pub fn of(snapshot: Arc<Snapshot>, subscription: Key, limits: Limits) -> Option<Self> {
        let alone = snapshot.subscriptions.only([subscription]);
        Some(Self {
            subscription: Arc::clone(snapshot.subscriptions.shelf.by_key(subscription)?),
            alone,
            snapshot,
            limits,
        })
    }

    /// Gives it the notifications, or the inputs of a pattern, that it would have if it came at `now`.
    /// It says whether nothing kept that from being worked out.
    fn route(&self, routed: &mut Routed, now: Timestamp) -> bool {
        let snapshot = &*self.snapshot;
        let event = &routed.event;
        let is_for_it =
            !event.readership.is_direct() && snapshot.access.behind(&self.subscription.stamp).passes(&event.label);
        if !is_for_it {
            return true;
        }
        let reach = Reach {
            subscriptions: &self.alone,
            owner: None,
            consumers: &|entry| snapshot.consumers_of(entry),
            now,
            is_past: true,
        };
        snapshot.dispatch_stored(routed, &reach, &self.limits)
    }

    /// Routes events as if the subscription had been there when they arrived, and says how many it had time for.
    pub fn prepare(&self, events: &mut [(Position, Routed)]) -> usize {
        let deadline = Instant::now() + SLICE;
        let mut made = 0;
        for (index, (_, routed)) in events.iter_mut().enumerate() {
            if index > 0 && (made > MAX_MADE || Instant::now() > deadline) {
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
        let stamp = &self.subscription.stamp;
        let data = data.and_then(Data::made).cloned().unwrap_or(event.content);
        let bearing = Bearing {
            label: label.clone(),
            term_label: Label::default(),
            is_barred: false,
            kind: event.kind,
            source: event.source,
            vocabulary: event.vocabulary,
            lineage: event.lineage,
            subscription: None,
            sender: stamp.owner.clone(),
        };
        let queued = Queued {
            id: NotificationId { event: event.id, position },
            bearing,
            subject: event.subject,
            topic: event.topic,
            quality: event.quality,
            change: None,
            time: event.time,
            queued: event.received,
            expires: event.expires,
            size: data.bytes.len(),
            data,
            attachment: event.attachment,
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
    ) -> Result<Answer> {
        if !self.route(&mut routed, now()) && !routed.notifications.is_empty() {
            return Ok(Answer::Unreadable);
        }
        let Routed { event, mut notifications, mut sequel, understood, .. } = routed;
        let found = match (notifications.pop(), sequel.for_patterns.pop().zip(recogniser)) {
            (Some(it), _) => match &it.failure {
                Some(reason) => Err(Error::over_limit(format!("on the event `{}`, {reason}", event.id))),
                None => Ok(self.queued(position, event, it.label.clone(), Some(&it.data)).into_iter().collect()),
            },
            (_, Some((input, recogniser))) => {
                let entailed = understood.and_then(|understood| understood.entailed);
                let row =
                    entailed.and_then(|entailed| recogniser.row(position, &input, &event, &entailed, &self.limits));
                self.search(recogniser, |recogniser, search| {
                    let Some(row) = row else { return };
                    // Events come in the order of their own times, so under ORDER BY all rows wait for the end.
                    if recogniser.automaton.recognition.order.is_some() {
                        recogniser.restore(row, false, search.policy);
                    } else {
                        recogniser.take(row, search);
                    }
                })
            }
            _ => Ok(Vec::new()),
        };
        found.map(Answer::Found)
    }

    /// If the subscription has a pattern.
    pub fn recogniser(&self) -> Option<Recogniser> {
        self.subscription.spec.plan.pattern.clone().map(|automaton| Recogniser::new(automaton, &*self.snapshot))
    }

    /// The matches that are left, with the absences that are certain by a time.
    pub fn finish(&self, recogniser: &mut Recogniser, until: Timestamp) -> Result<Vec<Cleared<Queued>>> {
        self.search(recogniser, |recogniser, search| recogniser.resume(Horizon::end(Some(until)), search))
    }

    /// A match has the id of its last row's event, and no position.
    fn search(
        &self,
        recogniser: &mut Recogniser,
        work: impl FnOnce(&mut Recogniser, &mut Search<'_>),
    ) -> Result<Vec<Cleared<Queued>>> {
        let snapshot = &*self.snapshot;
        let limits = &self.limits;
        let mut fates = Fates::new();
        let mut search = snapshot.search(limits, &mut fates);
        work(recogniser, &mut search);
        if !recogniser.overruns.is_empty() || recogniser.bytes() > limits.window_bytes {
            return Err(Error::over_limit(
                "`pattern`: it overran its budget (--subscription-budget) or its memory (--max-window-bytes); shorten `within`, or add a `filter`",
            ));
        }
        search.matches.sort_by_key(|found| found.time);
        let queued = search.matches.into_iter().filter_map(|found| {
            let id = found.last.clone();
            let source = found.lineage.ancestors.last()?.source.clone();
            let event =
                Event { id, source, kind: EventKind::Published, ..snapshot.event_of(found, &self.subscription.stamp)? };
            let label = event.label.clone();
            self.queued(Position::default(), event, label, None)
        });
        Ok(queued.collect())
    }

    /// One event by its id, which also its publisher and those that it was addressed to may have.
    pub fn fetch(&self, position: Position, mut routed: Routed, caller: &Principal) -> Result<Option<Cleared<Queued>>> {
        let snapshot = &*self.snapshot;
        let event = &mut routed.event;
        if event.lineage.is_none()
            && snapshot.sources.get(&event.source).is_some_and(|source| caller.owns(&source.stamp))
        {
            let label = snapshot.label_stored(event, &self.limits);
            return Ok(self.queued(position, routed.event, label, None));
        }
        let understood =
            event.readership.is_direct().then(|| snapshot.understand(event, None, &self.limits).ok()).flatten();
        let addressees =
            snapshot.addressees(event, understood.as_ref().and_then(|it| it.entailed.as_ref()), now(), &self.limits);
        if addressees.into_iter().flatten().any(|it| self.subscription.spec.consumers.named().contains(&it.stamp.id)) {
            event.readership = Readership::All;
        }
        let id = event.id.clone();
        match self.answer(position, routed, None)? {
            Answer::Found(mut found) => Ok(found.pop()),
            Answer::Unreadable => Err(Error::conflict(format!(
                "the event `{id}` can no longer be reasoned over, so it is not known who may see it; the knowledge or a limit has changed since it came"
            ))),
        }
    }
}
