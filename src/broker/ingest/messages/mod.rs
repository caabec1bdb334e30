//! Takes a batch of a broker's messages from their arrival to their commit.
//!
//! Each message is lifted as a request of its own would be, so a bad one is rejected alone. The batch is then committed
//! in one transaction: its events, its rejected messages, and the position after it in each partition.

mod commit;
mod reading;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

pub use self::commit::{AlreadySent, MessageOrigin};
use self::reading::{MessageReader, attributes_of, header};
use super::lift::{Lifted, lift};
use super::{Admitted, Ingest};
use crate::broker::delivery::{ORIGIN_HEADER, origin_mark};
use crate::broker::quotas::Rate;
use crate::engine::routing::{RoutedEvent, Snapshot};
use crate::model::{Attributes, Error, ErrorKind, Id, InputMessage, Label, Limits, RejectedMessage, Result, now};
use crate::runtime::metrics::{Count, Metrics};

/// Of a longer message that is rejected, only the start is kept.
const MAX_REJECTED_BYTES: usize = 1 << 20;
/// A message can expand a lot. A new batch ends with the one that takes its events and notifications beyond this.
const MAX_LIFTED_BYTES: usize = 16 << 20;
/// Roughly what an event or a notification takes in memory, beside its content.
const OVERHEAD_BYTES: usize = 256;

/// Messages of one input. Its clones share them.
#[derive(Clone)]
pub struct MessageBatch {
    pub source: Id,
    /// The name of the input that read them. They are refused if the source has another by now.
    pub reader: Option<Arc<str>>,
    pub messages: Arc<[InputMessage]>,
    /// Takes the place of a position in the ids of events, for messages that have none.
    salt: u128,
    /// Until it has been lifted once, lifting may cut off its end.
    may_shrink: bool,
}

/// What one message has become.
enum Item {
    Events(Lifted),
    /// The key of the record that it removes.
    Removal(String),
    Rejected(Box<RejectedMessage>),
}

/// The events of a source without history that were handled without the log, by label.
#[derive(Default)]
struct Unlogged(Vec<(Label, usize, usize)>);

/// A batch between its lifting and its commit.
pub struct LiftedMessages {
    pub batch: MessageBatch,
    admitted: Admitted,
    /// When the registry that it was routed on was known to be current.
    pub confirmed: Instant,
    /// Each with the index of its message. A message that leaves nothing to do has none.
    items: Vec<(usize, Item)>,
    event_count: usize,
    unlogged: Unlogged,
}

impl MessageBatch {
    pub fn new(source: Id, reader: Option<Arc<str>>, messages: Vec<InputMessage>) -> Self {
        Self { source, reader, messages: messages.into(), salt: fastrand::u128(..), may_shrink: true }
    }

    /// The messages after the first `count`, if there are any.
    pub fn after(&self, count: usize) -> Option<Self> {
        let rest = self.messages.get(count..).filter(|rest| !rest.is_empty())?;
        Some(Self::new(self.source.clone(), self.reader.clone(), rest.to_vec()))
    }

    fn id_seed(&self, index: usize) -> u128 {
        let hash = Sha256::new_with_prefix(self.reader.as_deref().unwrap_or_default());
        let hash = match &self.messages[index].position {
            Some(position) => hash.chain_update(position.offset.to_be_bytes()).chain_update(&*position.partition),
            None => hash.chain_update(self.salt.to_be_bytes()).chain_update(index.to_be_bytes()),
        };
        hash.finalize()[..16].iter().fold(0, |seed, byte| seed << 8 | u128::from(*byte))
    }
}

impl Unlogged {
    /// Takes out the events that no queue and no stream processor needs.
    fn take_from(&mut self, lifted: &mut Lifted) {
        if lifted.fan_out.is_deferred() {
            return;
        }
        lifted.events.retain(|RoutedEvent { event, notifications, follow_ups, .. }| {
            let is_needed = !notifications.is_empty() || follow_ups.input_count() > 0 || follow_ups.has_inconsistency();
            match self.0.iter_mut().find(|(label, ..)| *label == event.label) {
                _ if is_needed => {}
                Some((_, count, bytes)) => (*count, *bytes) = (*count + 1, *bytes + event.content.bytes.len()),
                None => self.0.push((event.label.clone(), 1, event.content.bytes.len())),
            }
            is_needed
        });
    }

    fn count(&self, metrics: &Metrics) {
        for (label, count, bytes) in &self.0 {
            metrics.record(Some(label), |traffic| {
                traffic.add(Count::Events, *count);
                traffic.add(Count::EventBytes, *bytes);
            });
        }
    }
}

/// Turns a panic into an error, so that one message cannot stop its input for good. A stop of the work goes on unwinding.
fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| {
        if !cause.is::<String>() && !cause.is::<&str>() {
            panic::resume_unwind(cause);
        }
        Err(Error::internal("reading a message panicked"))
    })
}

impl LiftedMessages {
    fn new(mut batch: MessageBatch, admitted: Admitted, confirmed: Instant, limits: &Limits) -> Result<Self> {
        let Admitted { source, snapshot, .. } = &admitted;
        let reader = MessageReader { source, snapshot, limits };
        let mut items = Vec::new();
        let mut event_count = 0;
        let mut unlogged = Unlogged::default();
        let own_mark = batch.reader.as_deref().map(origin_mark);
        let mut bytes = 0;
        let mut end = None;
        let mut attributes = Attributes::default();
        for (index, message) in batch.messages.iter().enumerate() {
            if batch.may_shrink && bytes > MAX_LIFTED_BYTES {
                end = Some(index);
                break;
            }
            let before = index.checked_sub(1).map(|before| &batch.messages[before]);
            if before
                .is_none_or(|it| (&it.topic, &it.key, &it.headers) != (&message.topic, &message.key, &message.headers))
            {
                attributes = attributes_of(message);
            }
            // What this very source has led to would go round for ever.
            if header(message, ORIGIN_HEADER).zip(own_mark.as_ref()).is_some_and(|(marks, own)| marks.contains(own)) {
                continue;
            }
            let read = || match reader.is_tombstone(message) {
                true => reader.removed_key(message).map(Item::Removal),
                false => {
                    let mut publication = reader.publication(message, attributes.clone())?;
                    publication.id_seed = source.spec.is_streaming.then(|| batch.id_seed(index));
                    lift(&publication, source, snapshot, None, limits).map(Item::Events)
                }
            };
            let mut item = match catching(read) {
                Ok(item) => item,
                // The source is at fault, and not the message.
                Err(error) if error.kind == ErrorKind::Forbidden => return Err(error),
                Err(error) => Item::Rejected(Box::new(RejectedMessage {
                    message: InputMessage {
                        payload: message.payload.slice(..message.payload.len().min(MAX_REJECTED_BYTES)),
                        ..message.clone()
                    },
                    size: message.payload.len(),
                    time: now(),
                    reason: admitted.redacted(error).detail_for_caller().to_owned(),
                    label: reader.label_of_unread(message),
                })),
            };
            if let Item::Events(lifted) = &mut item {
                event_count += lifted.count();
                if source.spec.is_streaming {
                    unlogged.take_from(lifted);
                }
                if lifted.events.is_empty() {
                    continue;
                }
                lifted.events.iter_mut().for_each(RoutedEvent::free_graphs);
                let size = |it: &RoutedEvent| it.event.size() + (1 + it.notifications.len()) * OVERHEAD_BYTES;
                bytes += lifted.events.iter().map(size).sum::<usize>();
            }
            items.push((index, item));
        }
        batch.may_shrink = false;
        if let Some(end) = end {
            batch.messages = batch.messages[..end].into();
        }
        Ok(Self { batch, admitted, confirmed, items, event_count, unlogged })
    }

    /// The registry that the events were routed on.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.admitted.snapshot
    }

    /// The messages that could not be read, each with its index.
    fn rejected(&self) -> impl Iterator<Item = (usize, &RejectedMessage)> {
        self.items
            .iter()
            .filter_map(|(index, item)| if let Item::Rejected(it) = item { Some((*index, &**it)) } else { None })
    }

    /// The events that have somewhere to go, in order, each with its message.
    pub fn events(&self) -> impl Iterator<Item = (&InputMessage, &RoutedEvent)> {
        self.items.iter().flat_map(|(index, item)| {
            let events = if let Item::Events(lifted) = item { &lifted.events[..] } else { &[] };
            events.iter().map(|routed| (&self.batch.messages[*index], routed))
        })
    }
}

impl Admitted {
    /// Admits a source's input, which acts with the source's stored claims. `reader` is the name that it must have.
    pub fn of_input(source: &Id, reader: Option<&str>, snapshot: Arc<Snapshot>) -> Result<Self> {
        let entry = snapshot.sources.require(source)?;
        if reader.is_some() && reader != entry.spec.input.as_ref().map(|input| input.reader.as_str()) {
            return Err(Error::conflict("the source's input has been replaced"));
        }
        Self::new(snapshot.access.source_principal(&entry.meta)?, source, snapshot)
    }

    /// How many messages a batch may have, so that it is at most a second's worth of the owner's quota.
    pub fn max_batch_messages(&self) -> usize {
        let quota = self.snapshot.access.quota(self.caller.name()).events_per_second;
        quota.and_then(|rate| rate.get().try_into().ok()).unwrap_or(usize::MAX)
    }
}

impl Ingest {
    /// Lifts a batch on the current registry: every change that was answered before this call is in force. The result
    /// may have only the start of a new batch.
    pub async fn lift_messages(&self, batch: &MessageBatch) -> Result<LiftedMessages> {
        let confirmed = Instant::now();
        let admitted = Admitted::of_input(&batch.source, batch.reader.as_deref(), self.replica.fresh().await?)?;
        let owner = admitted.caller.name().clone();
        let batch = batch.clone();
        let limits = self.replica.limits;
        self.workers.run(&owner, move || LiftedMessages::new(batch, admitted, confirmed, &limits)).await
    }

    /// Charges a batch to its owner's quotas, and waits for as long as those have no room for it.
    pub async fn wait_for_quotas(&self, lifted: &LiftedMessages) {
        let bytes = lifted.batch.messages.iter().map(|message| message.payload.len()).sum();
        for (rate, amount) in [(Rate::Bytes, bytes), (Rate::Events, lifted.event_count)] {
            let mut admitted = lifted.admitted.clone();
            while self.spend(&admitted, rate, amount).is_err() {
                tokio::time::sleep(Duration::from_millis(20)).await;
                // The quota may have been raised.
                admitted.snapshot = self.replica.cached();
            }
        }
    }

    /// The label of a document that a source could not read, and so of an error that quotes it.
    pub fn label_of_unread(&self, Admitted { source, snapshot, .. }: &Admitted, message: &InputMessage) -> Label {
        MessageReader { source, snapshot, limits: &self.replica.limits }.label_of_unread(message)
    }
}
