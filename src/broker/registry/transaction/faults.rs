//! Reporting to its owner that a composition, a pattern or an alert has had to drop something, for example at a limit.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;

use super::Transaction;
use crate::engine::access::clear_route;
use crate::engine::routing::{EntryContent, StreamFault};
use crate::model::{Content, Event, EventKind, Kind, Notification, Result, Trouble, now};

/// A full window stays full and each report rewrites the entry, so further faults within this time are not reported.
const MIN_REPORT_INTERVAL: SignedDuration = SignedDuration::from_secs(60);

impl Transaction<'_> {
    /// Records a fault in the stream processor's entry, and sends a notice to the entry's `notify`.
    ///
    /// A consumer that may have lost a match gets a dead letter.
    pub fn report_fault(&mut self, StreamFault { processor, consumer, reason, label }: StreamFault) -> Result<()> {
        let snapshot = Arc::clone(&self.before);
        let (kind, meta) =
            match (snapshot.compositions.table.by_key(processor), snapshot.subscriptions.table.by_key(processor)) {
                (Some(composition), _) => (Kind::Composition, &composition.meta),
                (None, Some(subscription)) => (Kind::Subscription, &subscription.meta),
                (None, None) => return Ok(()),
            };
        let Some(mut content) = self.after.entry_content(kind, &meta.id) else { return Ok(()) };
        let notify;
        let last_trouble = match &mut content {
            EntryContent::Composition(composition) => {
                notify = composition.spec.notify.clone();
                &mut composition.spec.trouble
            }
            EntryContent::Subscription(member) => {
                let Some(trouble) = member.details.extras.as_mut().and_then(|extras| extras.trouble_mut()) else {
                    return Ok(());
                };
                notify = member.profile.notify.clone();
                trouble
            }
            _ => return Ok(()),
        };
        if last_trouble.as_ref().is_some_and(|last| now().duration_since(last.time) < MIN_REPORT_INTERVAL) {
            return Ok(());
        }
        *last_trouble = Some(Trouble { time: now(), reason: reason.clone(), label: (*label).clone() });
        tracing::warn!(%kind, id = %meta.id, "a reader gave something up; its `warnings` say why");

        let event_kind =
            if kind == Kind::Composition { EventKind::CompositionTrouble } else { EventKind::PatternTrouble };
        let event = Event::new(
            event_kind,
            &meta.id,
            &meta.owner,
            Content::json(&json!({kind.tag(): meta.id, "reason": reason})),
        );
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
        self.rewrite(kind, &meta.id, Some(content))?;
        self.log.journal.append(event, notice.into_iter().chain(dead_letter));
        Ok(())
    }
}
