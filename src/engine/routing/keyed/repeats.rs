//! Keyed records that equal the current ones. They are no change, and yet a row for a pattern, here or at a peer,
//! and they may give a peer's copy a new lifetime.

use super::state::{Renewal, State};
use super::teller::route_of;
use crate::engine::access::{Cleared, clear_route};
use crate::engine::routing::routed::Sequel;
use crate::engine::routing::way::SourceEntry;
use crate::engine::routing::{Journal, Snapshot, SubscriptionEntry};
use crate::model::{Event, EventKind, Id, Notification, NotificationData, Owner, Status, now};

/// A record that equals the current one, as it was routed.
pub(super) struct Repeat {
    pub event: Event,
    pub notifications: Vec<Cleared<Notification>>,
    pub sequel: Sequel,
    pub renewal: Renewal,
}

impl Snapshot {
    fn wanting_repeats_of<'a>(&'a self, source: &'a Id) -> impl Iterator<Item = &'a SubscriptionEntry> {
        let all = self.subscriptions.wanting_repeats();
        all.filter(move |entry| entry.spec.listens_to(source) && entry.spec.status(now()) == Status::Active)
    }

    /// If not, a record that is known to be a repeat need not be routed for any pattern.
    pub fn has_pattern_on(&self, source: &SourceEntry) -> bool {
        let fits = |wanted| self.knowledge.may_bridge(source.spec.vocabulary.as_ref(), wanted);
        self.wanting_repeats_of(&source.meta.id).any(|entry| entry.spec.vocabulary.as_ref().is_none_or(fits))
    }

    /// Logs a repeat if anyone needs it. `state` is that of its key.
    pub(super) fn append_repeat(&self, repeat: Repeat, state: &State, journal: &mut Journal) {
        let Repeat { event, notifications, sequel, renewal: Renewal { is_row, renews_lifetime } } = repeat;
        let Some(current) = state.current.as_ref().filter(|_| is_row || renews_lifetime) else { return };
        let wants_rows = |peer: &Owner| self.wanting_repeats_of(&event.source).any(|it| it.meta.owner == *peer);
        // A link is sent the current record again, which its peer takes as news only if it has lost that. A payload would not go along.
        let over_link = |notification: &Notification| {
            let route = route_of(current.source, notification);
            let held = state.holdings.get(&route).filter(|held| route.is_of_link() && held.event == current.event)?;
            let link = &self.consumers.by_key(route.consumer)?.meta;
            (event.attachment.is_none() && (renews_lifetime || wants_rows(&link.owner)))
                .then(|| (link, Notification { priority: held.priority, ..notification.clone() }))
        };
        let links: Vec<_> = notifications.iter().filter_map(|it| over_link(it)).collect();
        let for_patterns = if is_row { sequel.for_patterns } else { Vec::new() };
        // A pattern that is still reading the past finds it in the log.
        let is_awaited = || is_row && self.wanting_repeats_of(&event.source).any(|it| it.spec.extras().is_replaying);
        if links.is_empty() && for_patterns.is_empty() && !is_awaited() {
            return;
        }
        let time = event.time;
        let size = event.size();
        // A peer's comes with the id of the record that it repeats.
        let position =
            journal.append(Event { id: Id::generate(), kind: EventKind::Repeat, attachment: None, ..event }, []);
        journal.append_sequel(position, time, Sequel { for_patterns, ..Sequel::default() });
        for (link, notification) in links {
            let again = Notification { data: NotificationData::Earlier(position, size), ..notification };
            if let Some(cleared) = clear_route(again, None, link, &self.access) {
                journal.notify(current.event, cleared);
            }
        }
    }
}
