//! Messages for notifications that go past their consumers' queues. Each is checked and made as a queued one would be.

use super::Delivery;
use super::batch::Batcher;
use super::sink::{Message, MessageContext};
use crate::broker::queues::data_form;
use crate::engine::routing::{ExitCheck, Snapshot};
use crate::model::{Event, Label, Notification, Position, Result, now};
use crate::storage::QueueEntry;

impl Delivery {
    /// The message for a notification, with its label. `position` completes its id. Returns `None` if only a queue can
    /// handle it: it has failed or expired, or may not leave at present.
    pub fn prepare_unqueued(
        &self,
        snapshot: &Snapshot,
        event: &Event,
        notification: &Notification,
        position: Position,
    ) -> Result<Option<(Message, Label)>> {
        let time = now();
        let consumer = snapshot.consumers.by_key(notification.consumer);
        let Some((consumer, endpoint)) = consumer.and_then(|it| Some((it, it.spec.endpoint.as_ref()?))) else {
            return Ok(None);
        };
        let entry = QueueEntry::new(notification, position, event, time);
        let queued = entry.notification_from(event, data_form(Some(&consumer.spec), consumer.spec.originals()));
        let queued = queued.filter(|it| !entry.is_dead() && it.expires.is_none_or(|end| end > time));
        let check = ExitCheck { snapshot, consumer: &consumer.meta, caller: None };
        let Some(cleared) = queued.and_then(|queued| check.clear(queued)) else { return Ok(None) };
        let context = MessageContext { consumer, public_url: &self.settings.public_url, snapshot };
        let batch = Batcher { sink: self.sink_for(endpoint)?, endpoint, context }.prepare(&[cleared], None)?;
        Ok(Some((batch.message, batch.label)))
    }
}
