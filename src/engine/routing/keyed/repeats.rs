//! Repeats: keyed records that equal the current ones.
//!
//! A repeat is not a change, so consumers are not notified. But it is a row for a pattern or an alert, here or at a peer, and it
//! may give a peer's copy a new lifetime.

use super::emitter::route_of;
use super::state::{KeyState, Renewal};
use crate::engine::access::{Cleared, clear_route};
use crate::engine::routing::dispatch::FollowUps;
use crate::engine::routing::entries::{SourceEntry, SubscriptionEntry};
use crate::engine::routing::journal::Journal;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Event, EventKind, Id, Notification, NotificationData, Owner, Status, now};

/// A repeat, with the results of routing it.
pub(super) struct Repeat {
    pub event: Event,
    pub notifications: Vec<Cleared<Notification>>,
    pub follow_ups: FollowUps,
    pub renewal: Renewal,
}

impl Snapshot {
    fn wanting_repeats_of<'a>(&'a self, source: &'a Id) -> impl Iterator<Item = &'a SubscriptionEntry> {
        let all = self.subscriptions.wanting_repeats();
        all.filter(move |entry| entry.spec.listens_to(source) && entry.spec.status(now()) == Status::Active)
    }

    /// Whether a pattern or an alert, here or at a peer, may read a source's repeats. If not, a known repeat need not be
    /// routed.
    pub fn has_reader_of_repeats(&self, source: &SourceEntry) -> bool {
        let fits = |wanted| self.knowledge.whole().may_bridge(source.spec.vocabulary.as_ref(), wanted);
        self.wanting_repeats_of(&source.meta.id).any(|entry| entry.spec.vocabulary.as_ref().is_none_or(fits))
    }

    /// Adds a repeat to the journal, if a pattern or a link needs it. `state` is the state of its key.
    pub(super) fn append_repeat(&self, repeat: Repeat, state: &KeyState, journal: &mut Journal) {
        let Repeat { event, notifications, follow_ups, renewal: Renewal { is_row, renews_lifetime } } = repeat;
        let Some(current) = state.current.as_ref().filter(|_| is_row || renews_lifetime) else { return };
        let wants_rows = |peer: &Owner| self.wanting_repeats_of(&event.source).any(|it| it.meta.owner == *peer);
        // A link is sent the current record again, which is a change to the peer only if it has lost the record. A
        // record with an attached payload is not sent, as the payload would not go with it.
        let over_link = |notification: &Notification| {
            let route = route_of(current.source, notification);
            let previous = state
                .sent_records
                .get(&route)
                .filter(|previous| route.is_link_route() && previous.event == current.event)?;
            let link = &self.consumers.by_key(route.consumer)?.meta;
            (event.attachment.is_none() && (renews_lifetime || wants_rows(&link.owner)))
                .then(|| (link, Notification { priority: previous.priority, ..notification.clone() }))
        };
        let links: Vec<_> = notifications.iter().filter_map(|it| over_link(it)).collect();
        let mut subscription_inputs = follow_ups.subscription_inputs;
        let reads_repeats = |key| self.subscriptions.table.by_key(key).is_some_and(|it| it.spec.plan.reads_repeats());
        subscription_inputs.retain(|input| is_row && reads_repeats(input.processor));
        // A pattern that is still replaying will read the repeat from the log.
        let is_needed_for_replay =
            || is_row && self.wanting_repeats_of(&event.source).any(|it| it.spec.extras().is_replaying);
        if links.is_empty() && subscription_inputs.is_empty() && !is_needed_for_replay() {
            return;
        }
        let time = event.time;
        let size = event.size();
        // The repeat's event gets a new id, because a repeat from a peer has the id of the record that it repeats.
        let position =
            journal.append(Event { id: Id::generate(), kind: EventKind::Repeat, attachment: None, ..event }, []);
        journal.repeats.push((current.event, position));
        journal.append_follow_ups(position, time, FollowUps { subscription_inputs, ..FollowUps::default() });
        for (link, notification) in links {
            let again = Notification { data: NotificationData::Earlier(position, size), ..notification };
            if let Some(cleared) = clear_route(again, None, link, &self.access) {
                journal.notify(current.event, cleared);
            }
        }
    }
}
