//! Makes the next parcel for a peer, and settles the peer's receipt.
//!
//! A parcel carries the head of the link's queue, which stays there until a receipt acknowledges it. So two parcels may
//! be made at once, by a post and a pull or by two gateways of one database. They may repeat each other, but cannot
//! change the order.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::value::{RawValue, to_raw_value};

use super::Federation;
use super::link::{CachedPlan, Link};
use super::wire::{Parcel, PeerMessage, Pull, Receipt};
use super::wire_event::WireEvent;
use crate::broker::delivery::time_to_fill;
use crate::broker::queues::QueueHead;
use crate::engine::access::{Cleared, Principal};
use crate::engine::routing::{ExitCheck, Snapshot};
use crate::engine::scalar::Place;
use crate::model::{
    Bundle, DeclarationSet, DeliveryRecord, DeliveryStep, Error, Event, EventKind, Id, Kind, Peer, Position,
    QueuedNotification, Result, excerpt,
};
use crate::runtime::workers;
use crate::storage::{HeadLimits, LinkTraffic, PeerExchange};

/// How often a waiting link checks, in memory, whether its plan is out of date or its wait is over.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How often a waiting link reads the database without a wakeup.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// An idle link sends an empty parcel at least this often.
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(60);
/// The largest parcel before compression, unless its first event is larger.
pub const MAX_PARCEL_BYTES: usize = 1 << 20;
/// The most events in a parcel on a link without `bundle`, and the most that one receipt settles.
const MAX_EVENTS: usize = 1000;
/// Roughly what a small event takes on the wire. It bounds how many events a small parcel has.
const MIN_EVENT_BYTES: usize = 100;

/// What the next parcel is made for.
#[derive(Clone, Copy)]
pub(super) struct ParcelRequest<'a> {
    /// The peer's last receipt, if this process has had one.
    pub receipt: Option<&'a Receipt>,
    /// How large the parcel may be. With zero, it has one event and nothing else.
    pub max_bytes: usize,
    /// The peer, if it is pulling. Its token then caps what it gets too.
    pub caller: Option<&'a Principal>,
}

/// The head of a link's queue.
struct Batch {
    notifications: Vec<Cleared<QueuedNotification>>,
    /// How much longer it should wait for more, if it is a bundle that is not full.
    time_to_fill: Option<Duration>,
}

/// A batch, sorted by what becomes of each notification.
#[derive(Default)]
struct EncodedBatch {
    /// The events that go now, each with the position of its notification.
    events: Vec<(i64, Box<RawValue>)>,
    /// The records that say so.
    records: Vec<DeliveryRecord>,
    /// The notifications that wait for a mobile peer to enter their event's area.
    out_of_area: Vec<Position>,
}

/// How often an idle link sends an empty parcel: three times within the shorter of the two ends' leases.
fn heartbeat_interval(peer: &Peer, declared: &DeclarationSet) -> Duration {
    let theirs = declared.greeting().map_or(Duration::MAX, |it| Duration::from_millis(it.lease_millis));
    (peer.lease().min(theirs) / 3).clamp(Duration::from_secs(1), MAX_HEARTBEAT_INTERVAL)
}

/// Whether the peer's declared location is in the event's area.
fn is_peer_in_area(event: &Event, node: &Id, snapshot: &Snapshot) -> bool {
    let places = [event.area.as_deref(), snapshot.declarations_of(node).greeting().and_then(|it| it.location)];
    matches!(places.map(|text| text?.parse::<Place>().ok()), [Some(area), Some(location)] if area.intersects(&location))
}

impl Federation {
    /// Answers a peer that pulls because this end cannot dial it. The pull carries the receipt for the last parcel.
    pub async fn answer_pull(&self, link: &Link, caller: &Principal, pull: Pull) -> Result<PeerMessage> {
        let Pull { receipt, bytes } = pull;
        self.settle(link, &receipt, LinkTraffic::default(), false).await?;
        // If this end dials too, the two receipts may have crossed.
        link.is_receipt_stale.store(true, Ordering::Relaxed);
        let request =
            ParcelRequest { receipt: Some(&receipt), max_bytes: bytes.min(MAX_PARCEL_BYTES), caller: Some(caller) };
        let parcel = match self.any_gateway_reaches(link).await? {
            true => Parcel { dials: true, ..Parcel::default() },
            false => self.next_parcel(link, request).await?,
        };
        // The wait may have been long, and the caller suspended meanwhile.
        self.replica.fresh().await?.access.admit(caller)?;
        let message = self.encode(link, &parcel)?;
        self.apply_rate_limit(link, &parcel, &message);
        self.replica.store.add_bytes_sent(link.key, message.body.len()).await.map(|()| message)
    }

    /// Waits until there are declarations or events to send. The parcel is empty if it is only a heartbeat, asks for a
    /// fresh receipt, or tells a pulling peer that this end dials.
    pub(super) async fn next_parcel(&self, link: &Link, request: ParcelRequest<'_>) -> Result<Parcel> {
        let started = Instant::now();
        let not_before = link.sending().not_before;
        let is_pull = request.caller.is_some();
        let is_pull_needless = || is_pull && link.is_reached.load(Ordering::Relaxed);
        let needs_receipt = || request.receipt.is_none() || (!is_pull && link.is_receipt_stale.load(Ordering::Relaxed));
        let mut is_repeat = false;
        loop {
            let snapshot = self.replica.fresh().await?;
            let peer = &snapshot.peers.by_key(link.key).ok_or_else(|| Kind::Peer.not_found(&link.node))?.spec;
            let queue = snapshot.link_queue(&link.node)?;
            let heartbeat = heartbeat_interval(peer, snapshot.declarations_of(&link.node));
            let mut wakeup = self.delivery.listen(queue.meta.key);
            let CachedPlan { plan, inputs, .. } = self.plan(link).await?;

            let mut wait =
                not_before.map(|time| time.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero());
            if wait.is_none() && !is_pull_needless() {
                let batch = self.read_batch(link, &snapshot, request).await?;
                // A change during the read may hold some of it back. The read is repeated only once, so that a registry
                // that keeps changing cannot stop the link.
                is_repeat = !is_repeat && self.replica.cached().position != snapshot.position;
                if is_repeat {
                    continue;
                }
                let has_room_for_delta = request.max_bytes > 0 || batch.notifications.is_empty();
                let mut parcel = request
                    .receipt
                    .filter(|_| has_room_for_delta)
                    .map(|receipt| link.sending().deltas.next_delta(&plan, receipt, request.max_bytes))
                    .unwrap_or_default();
                wait = batch.time_to_fill.filter(|_| parcel.is_empty());
                // No event goes before the greeting, as a new greeting makes the peer drop the records that it has had.
                let has_greeted = !has_room_for_delta || (request.receipt.is_some() && !parcel.asks_for_names);
                if wait.is_none() && !batch.notifications.is_empty() && has_greeted {
                    parcel.events = self.encode_events(link, &snapshot, batch.notifications, request.caller).await?;
                    // If all of the batch was parked, the next is read at once.
                    wait = Some(Duration::ZERO);
                }
                if !parcel.is_empty() {
                    return Ok(parcel);
                }
            }

            let must_answer = || {
                needs_receipt() || started.elapsed() >= heartbeat || self.stopping.is_cancelled() || is_pull_needless()
            };
            let until = Instant::now() + wait.unwrap_or(POLL_INTERVAL).min(POLL_INTERVAL);
            while !must_answer() && Instant::now() < until {
                if wakeup.wait(CHECK_INTERVAL).await || self.plan_inputs() != inputs {
                    break;
                }
            }
            if must_answer() {
                return Ok(Parcel {
                    dials: is_pull_needless(),
                    is_first: request.receipt.is_none(),
                    ..Parcel::default()
                });
            }
        }
    }

    async fn read_batch(&self, link: &Link, snapshot: &Snapshot, request: ParcelRequest<'_>) -> Result<Batch> {
        let queues = &self.replica.queues;
        let queue = snapshot.link_queue(&link.node)?;
        let check = ExitCheck { snapshot, consumer: &queue.meta, caller: request.caller };
        let bundle = queue.spec.options().bundle;
        let limits = bundle.unwrap_or(Bundle { count: MAX_EVENTS, ..Bundle::default() });
        let max_count = limits.count.min(1 + request.max_bytes / MIN_EVENT_BYTES);
        let max_bytes = limits.bytes.min(request.max_bytes);
        Ok(match queues.peek(check, HeadLimits { max_count, max_bytes, may_lag: false }).await? {
            // An event that is larger than a parcel goes alone.
            QueueHead { items, next_size: Some(size), .. } if items.is_empty() => {
                let alone = HeadLimits { max_count: 1, max_bytes: size, may_lag: false };
                Batch { notifications: queues.peek(check, alone).await?.items, time_to_fill: None }
            }
            QueueHead { items, next_size, .. } => {
                let is_full = next_size.is_some() || items.len() >= max_count;
                let time_to_fill = bundle.filter(|_| !is_full).and_then(|bundle| time_to_fill(bundle, &items));
                Batch { notifications: items, time_to_fill }
            }
        })
    }

    /// Encodes the events of a batch that go now, and takes the others off the head of the queue. The result may be
    /// empty.
    ///
    /// A notice of dropped notifications is deleted, as it is this gateway's own. An event that nobody beyond the link
    /// has asked for is parked while the peer is outside the event's area.
    async fn encode_events(
        &self,
        link: &Link,
        snapshot: &Arc<Snapshot>,
        batch: Vec<Cleared<QueuedNotification>>,
        caller: Option<&Principal>,
    ) -> Result<Vec<(i64, Box<RawValue>)>> {
        let queue = Arc::clone(snapshot.link_queue(&link.node)?);
        let (notices, batch): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|it| it.attributes.kind == EventKind::Dropped);
        if !notices.is_empty() {
            let ids: Vec<_> = notices.iter().map(|it| it.id.clone()).collect();
            self.replica.queues.acknowledge(ExitCheck { snapshot, consumer: &queue.meta, caller }, &ids).await?;
        }
        let mut causes = self.replica.store.causing_events(batch.iter().map(|it| &**it).collect()).await?;
        let recipient = ExitCheck { snapshot, consumer: &queue.meta, caller }.recipient()?;
        let encode = {
            let snapshot = Arc::clone(snapshot);
            let node = link.node.clone();
            let limits = self.replica.limits;
            move || {
                let mut encoded = EncodedBatch::default();
                let with_entailments = snapshot.peers.require(&node)?.spec.entailments;
                for (queued, cause) in batch.iter().filter_map(|it| Some((it, causes.remove(&it.id.position)?))) {
                    let is_asked_for = queued.attributes.sending_owner == queue.meta.owner || queued.change.is_some();
                    if is_asked_for || is_peer_in_area(&cause.event, &node, &snapshot) {
                        let event = WireEvent::new(queued, cause, with_entailments, &snapshot, &limits)?;
                        encoded.events.push((queued.id.position.0, to_raw_value(&event).map_err(Error::internal)?));
                        encoded.records.extend(DeliveryRecord::of_notifications(
                            [&**queued],
                            &recipient,
                            DeliveryStep::Sent,
                        ));
                    } else {
                        encoded.out_of_area.push(queued.id.position);
                    }
                }
                Ok(encoded)
            }
        };
        let EncodedBatch { events, records, out_of_area } = workers::run_unqueued(encode).await?;
        self.replica.store.record_deliveries(&records).await?;
        if !out_of_area.is_empty() {
            self.park(link, snapshot, out_of_area).await?;
        }
        Ok(events)
    }

    /// Sets notifications aside until the peer moves, unless it has moved since `snapshot`.
    ///
    /// A new greeting unparks them under the log's lock, so the check is made under that lock too.
    async fn park(&self, link: &Link, snapshot: &Snapshot, notifications: Vec<Position>) -> Result<()> {
        let mut log = self.log.begin().await?;
        if log.snapshot.declarations_of(&link.node).greeting() == snapshot.declarations_of(&link.node).greeting() {
            log.writer().park_notifications(snapshot.link_queue(&link.node)?.meta.key, notifications).await?;
            log.commit().await?;
        }
        Ok(())
    }

    /// Encodes a message for a link, compressed if the link has `gzip`.
    pub(super) fn encode(&self, link: &Link, value: &impl serde::Serialize) -> Result<PeerMessage> {
        PeerMessage::encode(value, self.replica.cached().peers.require(&link.node)?.spec.options().gzip)
    }

    /// Delays the parcel after this one by the link's `rate`. Empty parcels do not count.
    pub(super) fn apply_rate_limit(&self, link: &Link, parcel: &Parcel, message: &PeerMessage) {
        let rate = self.replica.cached().peers.get(&link.node).and_then(|it| it.spec.options().rate);
        if let Some(rate) = rate.filter(|_| !parcel.is_empty()) {
            link.sending().not_before = Instant::now().checked_add(rate.interval(message.body.len()));
        }
    }

    /// Deletes the events that a receipt accepts, makes dead letters of those that it refuses, and counts the exchange.
    ///
    /// `is_dialled` says that the receipt answers a post of this end's, which shows that the peer can be reached.
    pub(super) async fn settle(
        &self,
        link: &Link,
        receipt: &Receipt,
        mut traffic: LinkTraffic,
        is_dialled: bool,
    ) -> Result<()> {
        traffic.subscriptions_sent = link.sending().deltas.take_interest_count(receipt.holds);
        let accepted = receipt.taken.iter().take(MAX_EVENTS).copied().map(Position).collect();
        let refused = receipt
            .refused
            .iter()
            .take(MAX_EVENTS)
            .map(|(number, why)| (Position(*number), format!("the peer refused it: {}", excerpt(why, 500))))
            .collect();
        let exchange = PeerExchange { traffic, accepted, refused, is_dialled, peer_fingerprint: Some(receipt.holds) };
        self.record_exchange(link, exchange).await
    }

    pub(super) async fn record_exchange(&self, link: &Link, exchange: PeerExchange) -> Result<()> {
        let snapshot = self.replica.cached();
        let check = ExitCheck { snapshot: &snapshot, consumer: &snapshot.link_queue(&link.node)?.meta, caller: None };
        self.replica.store.record_exchange(link.key, check.consumer.key, &check.recipient()?, &exchange).await
    }

    /// Whether the dialer of any gateway on this database gets through to the peer.
    pub(super) async fn any_gateway_reaches(&self, link: &Link) -> Result<bool> {
        Ok(self.replica.store.links().await?.get(&link.key).is_some_and(|state| state.is_reached))
    }
}
