//! Telling an owner that a composition or a pattern has had to give something up.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;

use super::transaction::Transaction;
use crate::engine::access::clear_route;
use crate::engine::routing::{EntryContent, StreamFault, VisibleRegistry};
use crate::model::{Content, Event, EventKind, Id, Kind, Notification, Result, Trouble, now};

/// A window that is full stays so, and each telling rewrites its entry.
const QUIET: SignedDuration = SignedDuration::from_secs(60);

pub fn warning(trouble: Option<&Trouble>, seen: &VisibleRegistry<'_>) -> Option<String> {
    trouble
        .filter(|trouble| seen.reader.passes(&trouble.label))
        .map(|Trouble { time, reason, .. }| format!("at {time}, {reason}"))
}

impl Transaction<'_> {
    /// Notes it in the entry, and tells the entry's `notify`. A consumer that may have lost a match gets a dead letter.
    pub fn report_fault(
        &mut self,
        StreamFault { processor: reader, consumer, reason, label }: StreamFault,
    ) -> Result<()> {
        let snapshot = Arc::clone(&self.before);
        let (kind, meta) =
            match (snapshot.compositions.table.by_key(reader), snapshot.subscriptions.table.by_key(reader)) {
                (Some(composition), _) => (Kind::Composition, &composition.meta),
                (None, Some(subscription)) => (Kind::Subscription, &subscription.meta),
                (None, None) => return Ok(()),
            };
        let Some(mut item) = self.after.entry_content(kind, &meta.id) else { return Ok(()) };
        let (told, notify, notice): (_, Option<Id>, _) = match &mut item {
            EntryContent::Composition(composer) => {
                (&mut composer.spec.trouble, composer.spec.notify.clone(), EventKind::CompositionTrouble)
            }
            EntryContent::Subscription(member) => {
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
        tracing::warn!(%kind, id = %meta.id, "a reader gave something up; its `warnings` say why");

        let event =
            Event::new(notice, &meta.id, &meta.owner, Content::json(&json!({kind.tag(): meta.id, "reason": reason})));
        let event = Event {
            label: snapshot.join_labels(&label, &snapshot.entry_label(kind, &meta.id).unwrap_or_default()),
            ..event
        };
        let notification = Notification::for_event(&event, &meta.owner);
        let dead_letter = consumer.and_then(|key| snapshot.consumers.by_key(key)).and_then(|consumer| {
            clear_route(
                Notification { failure: Some(reason), ..notification.clone() },
                Some(meta),
                &consumer.meta,
                &snapshot.access,
            )
        });
        let notice = notify
            .and_then(|id| snapshot.consumers.get(&id))
            .and_then(|consumer| clear_route(notification, None, &consumer.meta, &snapshot.access));
        self.rewrite(kind, &meta.id, Some(item))?;
        self.log.journal.append(event, notice.into_iter().chain(dead_letter));
        Ok(())
    }
}
