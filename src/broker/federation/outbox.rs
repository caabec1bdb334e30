//! What goes to a peer next, and what its receipt settles.
//!
//! A parcel has the head of the link's queue, which stays there until it is acknowledged. So two parcels at once, by both ways of
//! dialling or from two gateways of one database, may repeat each other but cannot change the order.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::value::{RawValue, to_raw_value};

use super::Federation;
use super::carried::Carried;
use super::link::Link;
use super::wire::{Parcel, PeerMessage, Pull, Receipt};
use crate::broker::delivery::time_to_fill;
use crate::engine::access::{Cleared, Principal};
use crate::engine::routing::{ReleaseCheck, Snapshot};
use crate::engine::scalar::Place;
use crate::model::{
    Bundle, DeclarationSet, Error, EventKind, Id, Kind, Originals, Peer, Position, QueuedNotification, Result, excerpt,
};
use crate::runtime::workers;
use crate::storage::{CausingEvent, LinkTraffic, PeerExchange, QueueHead};

/// How often a link that waits looks at the registry, and at the database.
const TICK: Duration = Duration::from_millis(100);
const LOOK: Duration = Duration::from_secs(5);
/// An idle link is tried this often, or three times in a lease.
const HEARTBEAT: Duration = Duration::from_secs(60);
/// A parcel's size, before compression, unless its first event is larger.
pub const MAX_BYTES: usize = 1 << 20;
/// Of a parcel on a link without `bundle`, and of those that one receipt settles.
const MAX_EVENTS: usize = 1000;

/// The terms on which a parcel is made.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    /// The peer's last, if this process has had one.
    pub receipt: Option<&'a Receipt>,
    /// How large it may be. With zero, it has one event alone.
    pub bytes: usize,
    /// The peer, if it pulls.
    pub caller: Option<&'a Principal>,
}

/// By the shorter of the two ends' leases.
fn heartbeat(peer: &Peer, told: &DeclarationSet) -> Duration {
    let theirs = told.greeting().map_or(Duration::MAX, |it| Duration::from_millis(it.lease_millis));
    (peer.lease().min(theirs) / 3).clamp(Duration::from_secs(1), HEARTBEAT)
}

/// Whether the peer is where an event that nobody there has asked for is to be carried to.
fn is_in_area(CausingEvent { event, .. }: &CausingEvent, node: &Id, snapshot: &Snapshot) -> bool {
    let places = [event.area.as_deref(), snapshot.declarations_of(node).greeting().and_then(|it| it.location)];
    matches!(places.map(|text| text?.parse::<Place>().ok()), [Some(area), Some(location)] if area.intersects(&location))
}

impl Federation {
    /// The head of the queue, and how long a bundle that is not full would still wait.
    async fn head(
        &self,
        link: &Link,
        snapshot: &Snapshot,
        order: Order<'_>,
    ) -> Result<(Vec<Cleared<QueuedNotification>>, Option<Duration>)> {
        let store = &self.replica.store;
        let queue = snapshot.link_queue(&link.node)?;
        let release = ReleaseCheck { snapshot, consumer: &queue.meta, caller: order.caller };
        let bundle = queue.spec.options().bundle;
        let Bundle { count, bytes, .. } = bundle.unwrap_or(Bundle { count: MAX_EVENTS, ..Bundle::default() });
        let count = count.min(1 + order.bytes / 100);
        Ok(match store.peek(release, count, bytes.min(order.bytes), Originals::None).await? {
            QueueHead { items, next_size: Some(size) } if items.is_empty() => {
                (store.peek(release, 1, size, Originals::None).await?.items, None)
            }
            QueueHead { items, next_size } => {
                let left = bundle
                    .filter(|_| next_size.is_none() && items.len() < count)
                    .and_then(|bundle| time_to_fill(bundle, &items));
                (items, left)
            }
        })
    }

    /// Those that are not to go now leave the head, so none may be left.
    async fn pack(
        &self,
        link: &Link,
        snapshot: Arc<Snapshot>,
        head: Vec<Cleared<QueuedNotification>>,
        caller: Option<&Principal>,
    ) -> Result<Vec<(i64, Box<RawValue>)>> {
        let store = &self.replica.store;
        let queue = Arc::clone(snapshot.link_queue(&link.node)?);
        let (notices, head): (Vec<_>, Vec<_>) =
            head.into_iter().partition(|it| it.attributes.kind == EventKind::Dropped);
        if !notices.is_empty() {
            let ids: Vec<_> = notices.iter().map(|it| it.id.clone()).collect();
            store.acknowledge(ReleaseCheck { snapshot: &snapshot, consumer: &queue.meta, caller }, &ids).await?;
        }
        let mut causes = store.causing_events(head.iter().map(|it| it.id.position).collect()).await?;
        let node = link.node.clone();
        let limits = self.replica.limits;
        let pack = move || {
            let mut events = Vec::new();
            let mut elsewhere = Vec::new();
            let with_entailments = snapshot.peers.require(&node)?.spec.entailments;
            for (queued, cause) in head.iter().filter_map(|it| Some((it, causes.remove(&it.id.position)?))) {
                let is_asked_for = queued.attributes.sender == queue.meta.owner || queued.change.is_some();
                if is_asked_for || is_in_area(&cause, &node, &snapshot) {
                    let carried = Carried::of(queued, cause, with_entailments, &snapshot, &limits)?;
                    events.push((queued.id.position.0, to_raw_value(&carried).map_err(Error::internal)?));
                } else {
                    elsewhere.push(queued.id.position);
                }
            }
            Ok((events, elsewhere, snapshot))
        };
        let (events, elsewhere, snapshot) = workers::run_unqueued(pack).await?;
        if !elsewhere.is_empty() {
            // Under the lock, as a move of the peer's takes them up again.
            let mut log = self.log.begin().await?;
            if log.snapshot.declarations_of(&link.node).greeting() == snapshot.declarations_of(&link.node).greeting() {
                log.writer().park_notifications(elsewhere).await?;
                log.commit().await?;
            }
        }
        Ok(events)
    }

    /// Waits until there is something to send, or it is time for a heartbeat.
    pub(super) async fn next_parcel(&self, link: &Link, order: Order<'_>) -> Result<Parcel> {
        let started = Instant::now();
        let not_before = link.sending().not_before;
        loop {
            let snapshot = self.replica.fresh().await?;
            let peer = &snapshot.peers.by_key(link.key).ok_or_else(|| Kind::Peer.not_found(&link.node))?.spec;
            let queue = snapshot.link_queue(&link.node)?;
            let heartbeat = heartbeat(peer, snapshot.declarations_of(&link.node));
            let mut bell = self.delivery.listen(queue.meta.key);
            let (basis, plan) = self.plan(link).await?;
            // The peer pulls, and need not, as this end gets through.
            let dials = || order.caller.is_some() && link.is_reached.load(Ordering::Relaxed);
            let is_in_doubt =
                || order.receipt.is_none() || (order.caller.is_none() && link.is_in_doubt.load(Ordering::Relaxed));
            let is_over = || is_in_doubt() || started.elapsed() >= heartbeat || self.stopping.is_cancelled() || dials();

            let mut pause =
                not_before.map(|time| time.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero());
            if pause.is_none() && !dials() {
                let (head, filling) = self.head(link, &snapshot, order).await?;
                let has_room = order.bytes > 0 || head.is_empty();
                let mut parcel = order
                    .receipt
                    .filter(|_| has_room)
                    .map(|it| link.sending().delta(&plan, it, order.bytes))
                    .unwrap_or_default();
                pause = filling.filter(|_| parcel.is_empty());
                // No event goes before the greeting, on which a peer may drop the records that it has had.
                let has_greeted = !has_room || (order.receipt.is_some() && !parcel.asks_for_names);
                if pause.is_none() && !head.is_empty() && has_greeted {
                    parcel.events = self.pack(link, Arc::clone(&snapshot), head, order.caller).await?;
                    pause = Some(Duration::ZERO);
                }
                if !parcel.is_empty() {
                    return Ok(parcel);
                }
            }
            let until = Instant::now() + pause.unwrap_or(LOOK).min(LOOK);
            while !is_over() && Instant::now() < until && !bell.wait(TICK).await && self.basis() == basis {}
            if is_over() {
                return Ok(Parcel { dials: dials(), is_first: order.receipt.is_none(), ..Parcel::default() });
            }
        }
    }

    /// Compressed, if the link says so.
    pub(super) fn seal(&self, link: &Link, value: &impl serde::Serialize) -> Result<PeerMessage> {
        PeerMessage::of(value, self.replica.cached().peers.require(&link.node)?.spec.options().gzip)
    }

    /// Holds the next parcel back by the link's `rate`.
    pub(super) fn pace(&self, link: &Link, parcel: &Parcel, message: &PeerMessage) {
        let rate = self.replica.cached().peers.get(&link.node).and_then(|it| it.spec.options().rate);
        if let Some(rate) = rate.filter(|_| !parcel.is_empty()) {
            link.sending().not_before = Instant::now().checked_add(rate.interval(message.body.len()));
        }
    }

    /// Takes out of the queue what a receipt speaks of, and counts the exchange.
    pub(super) async fn settle(
        &self,
        link: &Link,
        receipt: &Receipt,
        mut traffic: LinkTraffic,
        is_dialled: bool,
    ) -> Result<()> {
        traffic.subscriptions_sent = link.sending().take_count(receipt.holds);
        let refused = receipt
            .refused
            .iter()
            .take(MAX_EVENTS)
            .map(|(number, why)| (Position(*number), format!("the peer refused it: {}", excerpt(why, 500))));
        let taken = receipt.taken.iter().take(MAX_EVENTS).copied().map(Position).collect();
        self.note(
            link,
            PeerExchange {
                traffic,
                accepted: taken,
                refused: refused.collect(),
                is_dialled,
                peer_fingerprint: Some(receipt.holds),
            },
        )
        .await
    }

    pub(super) async fn note(&self, link: &Link, exchange: PeerExchange) -> Result<()> {
        let queue = self.replica.cached().link_queue(&link.node)?.meta.key;
        self.replica.store.record_exchange(link.key, queue, &exchange).await
    }

    /// For a peer that this end cannot dial.
    pub async fn answer_pull(
        &self,
        link: &Link,
        caller: &Principal,
        Pull { receipt, bytes }: Pull,
    ) -> Result<PeerMessage> {
        self.settle(link, &receipt, LinkTraffic::default(), false).await?;
        // If this end dials too, the two receipts may have crossed.
        link.is_in_doubt.store(true, Ordering::Relaxed);
        let order = Order { receipt: Some(&receipt), bytes: bytes.min(MAX_BYTES), caller: Some(caller) };
        let parcel = match self.is_reached(link).await? {
            true => Parcel { dials: true, ..Parcel::default() },
            false => self.next_parcel(link, order).await?,
        };
        // It may have waited long.
        self.replica.fresh().await?.access.admit(caller)?;
        let message = self.seal(link, &parcel)?;
        self.pace(link, &parcel, &message);
        self.replica.store.add_bytes_sent(link.key, message.body.len()).await.map(|()| message)
    }

    pub(super) async fn is_reached(&self, link: &Link) -> Result<bool> {
        Ok(self.replica.store.links().await?.get(&link.key).is_some_and(|state| state.is_reached))
    }
}
