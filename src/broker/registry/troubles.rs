//! Telling an owner that a composition or a pattern has had to give something up.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;

use super::transaction::Transaction;
use crate::engine::access::clear_route;
use crate::engine::routing::{Grief, Item, Seen};
use crate::model::{Content, Event, EventKind, Id, Kind, Notification, Result, Trouble, now};

/// A window that is full stays so, and each telling rewrites its entry.
const QUIET: SignedDuration = SignedDuration::from_secs(60);

pub fn warning(trouble: Option<&Trouble>, seen: &Seen<'_>) -> Option<String> {
    trouble
        .filter(|trouble| seen.reader.passes(&trouble.label))
        .map(|Trouble { time, reason, .. }| format!("at {time}, {reason}"))
}

impl Transaction<'_> {
    /// Notes it in the entry, and tells the entry's `notify`. A consumer that may have lost a match gets a dead letter.
    pub fn report(&mut self, Grief { reader, consumer, reason, label }: Grief) -> Result<()> {
        let snapshot = Arc::clone(&self.before);
        let (kind, stamp) =
            match (snapshot.compositions.shelf.by_key(reader), snapshot.subscriptions.shelf.by_key(reader)) {
                (Some(composition), _) => (Kind::Composition, &composition.stamp),
                (None, Some(subscription)) => (Kind::Subscription, &subscription.stamp),
                (None, None) => return Ok(()),
            };
        let Some(mut item) = self.after.item(kind, &stamp.id) else { return Ok(()) };
        let (told, notify, notice): (_, Option<Id>, _) = match &mut item {
            Item::Composition(composer) => {
                (&mut composer.spec.trouble, composer.spec.notify.clone(), EventKind::CompositionTrouble)
            }
            Item::Subscription(member) => {
                let Some(pattern) = member.details.extras.as_mut().and_then(|extras| extras.pattern.as_mut()) else {
                    return Ok(());
                };
                (&mut pattern.trouble, member.profile.notify.clone(), EventKind::PatternTrouble)
            }
            _ => return Ok(()),
        };
        if told.as_ref().is_some_and(|last| now().duration_since(last.time) < QUIET) {
            return Ok(());
        }
        *told = Some(Trouble { time: now(), reason: reason.clone(), label: (*label).clone() });
        tracing::warn!(%kind, id = %stamp.id, "a reader gave something up; its `warnings` say why");

        let event = Event::new(
            notice,
            &stamp.id,
            &stamp.owner,
            Content::json(&json!({kind.tag(): stamp.id, "reason": reason})),
        );
        let event =
            Event { label: snapshot.join(&label, &snapshot.label_of(kind, &stamp.id).unwrap_or_default()), ..event };
        let notification = Notification::of(&event, &stamp.owner);
        let dead_letter = consumer.and_then(|key| snapshot.consumers.by_key(key)).and_then(|consumer| {
            clear_route(
                Notification { failure: Some(reason), ..notification.clone() },
                Some(stamp),
                &consumer.stamp,
                &snapshot.access,
            )
        });
        let notice = notify
            .and_then(|id| snapshot.consumers.get(&id))
            .and_then(|consumer| clear_route(notification, None, &consumer.stamp, &snapshot.access));
        self.rewrite(kind, &stamp.id, Some(item))?;
        self.log.journal.append(event, notice.into_iter().chain(dead_letter));
        Ok(())
    }
}
