//! Batching: which notifications go into one message.
//!
//! By default a batch is one notification. A consumer with the option `bundle` gets as many from the head of its queue
//! as fit the bundle's count and bytes, and a bundle that is not full may wait for more.
//!
//! These are plain functions, with no I/O and no locks.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::sink::{Contents, Draft, Message, MessageContext, Sink};
use crate::engine::access::Cleared;
use crate::model::{Bundle, Endpoint, Error, Id, Label, QueuedNotification, Result, hex, now};

/// What a sink may add round the items of a bundle within the bundle's `bytes`: the brackets of a JSON array.
const BUNDLE_FRAMING_BYTES: usize = 2;
/// A bundle stops waiting this long before one of its notifications would expire.
const EXPIRY_MARGIN: Duration = Duration::from_secs(2);

/// A prepared message, with what the broker must know to settle it.
pub struct OutgoingBatch {
    /// The id of the notification, of the bundle or of the ping.
    pub id: String,
    /// How many notifications it has taken from the front of those that it was offered.
    pub count: usize,
    /// The join of their labels.
    pub label: Label,
    pub message: Message,
}

/// Has a sink prepare batches for one endpoint.
#[derive(Clone, Copy)]
pub struct Batcher<'a> {
    pub sink: &'a dyn Sink,
    pub endpoint: &'a Endpoint,
    pub context: MessageContext<'a>,
}

impl Batcher<'_> {
    /// Prepares the first of `notifications`, with as many more as `bundle` allows.
    pub fn prepare(
        &self,
        notifications: &[Cleared<QueuedNotification>],
        bundle: Option<Bundle>,
    ) -> Result<OutgoingBatch> {
        let first = notifications.first().ok_or_else(|| Error::internal("a batch needs a notification"))?;
        match bundle {
            Some(bundle) => self.prepare_bundle(notifications, bundle),
            None => self.finish(first.id.to_string(), 1, first.attributes.label.clone(), Contents::Single(first)),
        }
    }

    pub fn prepare_ping(&self) -> Result<OutgoingBatch> {
        self.finish(Id::generate().to_string(), 0, Label::default(), Contents::Ping)
    }

    fn prepare_bundle(&self, notifications: &[Cleared<QueuedNotification>], bundle: Bundle) -> Result<OutgoingBatch> {
        let separator = self.sink.bundle_separator();
        let mut items = Vec::new();
        let mut ids = Sha256::new();
        let mut label = Label::default();
        let mut count = 0;
        for notification in notifications.iter().take(bundle.count) {
            let item = self.sink.encode_bundle_item(self.context, notification)?;
            // The first item goes however large it is.
            if count > 0 {
                if items.len() + separator.len() + item.len() + BUNDLE_FRAMING_BYTES > bundle.bytes {
                    break;
                }
                items.extend_from_slice(separator);
            }
            items.extend(item);
            ids.update(format!("{} ", notification.id));
            label = self.context.snapshot.join_labels(&label, &notification.attributes.label);
            count += 1;
        }
        // A retry may hold more notifications than the attempt before. It then has another id, so that a receiver does
        // not drop it as a duplicate.
        let id = format!("bundle_{}", hex(&ids.finalize()[..16]));
        self.finish(id, count, label, Contents::Bundle(&items))
    }

    fn finish(&self, id: String, count: usize, label: Label, contents: Contents<'_>) -> Result<OutgoingBatch> {
        let message = self.sink.prepare(self.context, self.endpoint, Draft { id: &id, label: &label, contents })?;
        Ok(OutgoingBatch { id, count, label, message })
    }
}

/// How much longer a bundle that is not full waits for more notifications, or `None` if it goes now.
///
/// It waits until its oldest notification has been queued for the bundle's `delay`, but leaves in time for any that
/// would expire. A retry does not wait.
pub fn time_to_fill(bundle: Bundle, notifications: &[Cleared<QueuedNotification>]) -> Option<Duration> {
    let delay = bundle.delay.filter(|_| notifications.iter().all(|it| it.attempts == 0))?;
    let deadlines = notifications
        .iter()
        .flat_map(|it| [delay.after(it.queued).ok(), it.expires.and_then(|end| end.checked_sub(EXPIRY_MARGIN).ok())]);
    Duration::try_from(deadlines.flatten().min()?.duration_since(now())).ok().filter(|left| !left.is_zero())
}
