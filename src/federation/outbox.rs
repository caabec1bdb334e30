//! What goes to a peer next, and what its receipt settles.
//!
//! A parcel has the head of the link's queue, which stays there until it is acknowledged. So two parcels at once, by both ways of
//! dialling or from two gateways of one database, may repeat each other but cannot change the order.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::value::{RawValue, to_raw_value};

use super::Federation;
use super::carried::Carried;
use super::plan::{Plan, Planner, View};
use super::wire::{Delta, Message, Parcel, Pull, Receipt};
use crate::access::{Cleared, Principal};
use crate::delivery::time_to_fill;
use crate::model::{
    Bundle, Error, EventKind, Fingerprint, Id, Key, Kind, Originals, Position, Queued, Result, excerpt,
};
use crate::routing::{Release, Snapshot};
use crate::scalar::Place;
use crate::store::{Cause, Exchange, Head, Traffic};
use crate::workers;

/// How often a link that waits looks at the registry, and at the database.
const TICK: Duration = Duration::from_millis(100);
const LOOK: Duration = Duration::from_secs(5);
/// An idle link is tried this often, or three times in a lease.
const HEARTBEAT: Duration = Duration::from_secs(60);
const SETS_KEPT: usize = 4;

type Names = Arc<BTreeSet<Fingerprint>>;
/// The registry's position, and this gateway's location.
type Basis = (Position, Option<Arc<String>>);

/// What this process keeps of a link. All of it can be worked out, or asked for, again.
pub struct Link {
    pub(super) node: Id,
    pub(super) key: Key,
    planning: Arc<tokio::sync::Mutex<Planning>>,
    sending: Mutex<Sending>,
    /// This process's own dialling gets through.
    pub(super) is_reached: AtomicBool,
    /// The peer's last receipt may no longer hold.
    pub(super) is_in_doubt: AtomicBool,
}

#[derive(Default)]
struct Planning {
    planner: Planner,
    /// With the time until which it serves even if its basis is outdated.
    last: Option<(Basis, Arc<Plan>, Instant)>,
}

#[derive(Default)]
struct Sending {
    /// Sets of tidings that the peer may hold, the latest first, each with how many of its interests are still to be counted.
    sets: VecDeque<(Fingerprint, Names, usize)>,
    /// By its `rate`.
    not_before: Option<Instant>,
}

/// The terms on which a parcel is made.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    /// The peer's last, if this process has had one.
    pub receipt: Option<&'a Receipt>,
    /// With none, it has one event alone.
    pub bytes: usize,
    /// The peer, if it pulls.
    pub caller: Option<&'a Principal>,
}

impl Sending {
    fn remember(&mut self, print: Fingerprint, names: Names, interests: usize) {
        self.sets.retain(|(other, ..)| *other != print);
        self.sets.push_front((print, names, interests));
        self.sets.truncate(SETS_KEPT);
    }

    /// Nothing is dropped until all is added, so that an interest is in force before its cover goes.
    fn delta(&mut self, plan: &Plan, Receipt { holds, names, .. }: &Receipt, bytes: usize) -> Parcel {
        let known = self.sets.iter().find(|(print, ..)| print == holds).map(|(_, names, _)| Arc::clone(names));
        let given = || {
            names.iter().chain([&BTreeSet::new()]).find(|it| Fingerprint::of_set(it) == *holds).cloned().map(Arc::new)
        };
        if *holds == plan.print {
            self.remember(plan.print, Arc::clone(&plan.names), 0);
            return Parcel::default();
        }
        let Some(held) = known.or_else(given) else { return Parcel { asks_for_names: true, ..Parcel::default() } };
        let (mut next, mut add, mut size, mut interests) = (BTreeSet::clone(&held), Vec::new(), 0, 0);
        let mut lacking = plan.tidings.iter().filter(|(name, _)| !held.contains(name)).peekable();
        while let Some((name, (text, is_interest))) = lacking.next_if(|_| size <= bytes) {
            (size, interests) = (size + text.text().len(), interests + usize::from(*is_interest));
            next.insert(*name);
            add.push(text.clone());
        }
        let most_dropped = if lacking.peek().is_none() { 1 + bytes / 20 } else { 0 };
        let drop: Vec<_> = held.difference(&plan.names).copied().take(most_dropped).collect();
        drop.iter().for_each(|name| _ = next.remove(name));
        self.remember(*holds, held, 0);
        self.remember(Fingerprint::of_set(&next), next.into(), interests);
        Parcel { delta: Some(Delta { base: *holds, add, drop }), ..Parcel::default() }
    }
}

impl Link {
    pub(super) fn new(node: Id, key: Key) -> Self {
        Self {
            node,
            key,
            planning: Arc::default(),
            sending: Mutex::default(),
            is_reached: false.into(),
            is_in_doubt: false.into(),
        }
    }

    fn sending(&self) -> MutexGuard<'_, Sending> {
        self.sending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the peer is where an event that nobody there has asked for is to be carried to.
fn is_in_area(Cause { event, .. }: &Cause, node: &Id, snapshot: &Snapshot) -> bool {
    let places = [event.area.as_deref(), snapshot.tidings_of(node).greeting().and_then(|(_, location)| location)];
    matches!(places.map(|text| text?.parse::<Place>().ok()), [Some(area), Some(location)] if area.intersects(&location))
}

impl Federation {
    pub(super) fn basis(&self) -> Basis {
        (self.replica.cached().position, self.location.load_full())
    }

    /// A slow one is made anew for no more than a third of the time.
    pub(super) async fn plan(&self, link: &Link) -> Result<(Basis, Arc<Plan>)> {
        let mut planning = Arc::clone(&link.planning).lock_owned().await;
        if let Some((basis, plan, _)) =
            planning.last.as_ref().filter(|(basis, _, until)| *basis == self.basis() || Instant::now() < *until)
        {
            return Ok((basis.clone(), Arc::clone(plan)));
        }
        let (snapshot, location) = (self.replica.cached(), self.location.load_full());
        let (own, node, limits) = (self.id().clone(), link.node.clone(), self.replica.limits.for_stored_data());
        workers::at_once(move || {
            let (started, view) = (Instant::now(), View::new(&snapshot, &own, &node, &limits)?);
            let plan = Arc::new(planning.planner.plan(&view, location.as_deref().map(String::as_str)));
            let basis = (snapshot.position, location);
            planning.last = Some((basis.clone(), Arc::clone(&plan), Instant::now() + 2 * started.elapsed()));
            Ok((basis, plan))
        })
        .await
    }

    /// The head of the queue, and how long a bundle that is not full would still wait.
    async fn head(
        &self,
        link: &Link,
        snapshot: &Snapshot,
        order: Order<'_>,
    ) -> Result<(Vec<Cleared<Queued>>, Option<Duration>)> {
        let (store, queue) = (&self.replica.store, snapshot.queue_of(&link.node)?);
        let (release, bundle) =
            (Release { snapshot, consumer: &queue.stamp, caller: order.caller }, queue.spec.options().bundle);
        let Bundle { count, bytes, .. } = bundle.unwrap_or(Bundle { count: 1000, ..Bundle::default() });
        let count = count.min(1 + order.bytes / 100);
        Ok(match store.peek(release, count, bytes.min(order.bytes), Originals::None).await? {
            Head { items, next_size: Some(size) } if items.is_empty() => {
                (store.peek(release, 1, size, Originals::None).await?.items, None)
            }
            Head { items, next_size } => {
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
        head: Vec<Cleared<Queued>>,
        caller: Option<&Principal>,
    ) -> Result<Vec<(i64, Box<RawValue>)>> {
        let (store, queue) = (&self.replica.store, Arc::clone(snapshot.queue_of(&link.node)?));
        let (notices, head): (Vec<_>, Vec<_>) = head.into_iter().partition(|it| it.bearing.kind == EventKind::Dropped);
        if !notices.is_empty() {
            let ids: Vec<_> = notices.iter().map(|it| it.id.clone()).collect();
            store.acknowledge(Release { snapshot: &snapshot, consumer: &queue.stamp, caller }, &ids).await?;
        }
        let mut causes = store.causes(head.iter().map(|it| it.id.position).collect()).await?;
        let (node, limits) = (link.node.clone(), self.replica.limits);
        let pack = move || {
            let (mut events, mut elsewhere, with_entailments) =
                (Vec::new(), Vec::new(), snapshot.peers.require(&node)?.spec.entailments);
            for (queued, cause) in head.iter().filter_map(|it| Some((it, causes.remove(&it.id.position)?))) {
                let is_asked_for = queued.bearing.sender == queue.stamp.owner || queued.change.is_some();
                if is_asked_for || is_in_area(&cause, &node, &snapshot) {
                    let carried = Carried::of(queued, cause, with_entailments, &snapshot, &limits)?;
                    events.push((queued.id.position.0, to_raw_value(&carried).map_err(Error::internal)?));
                } else {
                    elsewhere.push(queued.id.position);
                }
            }
            Ok((events, elsewhere, snapshot))
        };
        let (events, elsewhere, snapshot) = workers::at_once(pack).await?;
        if !elsewhere.is_empty() {
            // Under the lock, as a move of the peer's takes them up again.
            let mut locked = self.replica.lock().await?;
            if locked.snapshot.tidings_of(&link.node).greeting() == snapshot.tidings_of(&link.node).greeting() {
                locked.log.set_by(elsewhere).await?;
                locked.log.commit().await?;
            }
        }
        Ok(events)
    }

    /// Waits until there is something to send, or it is time for a heartbeat.
    pub(super) async fn next_parcel(&self, link: &Link, order: Order<'_>) -> Result<Parcel> {
        let (started, not_before) = (Instant::now(), link.sending().not_before);
        loop {
            let snapshot = self.replica.fresh().await?;
            let peer = &snapshot.peers.by_key(link.key).ok_or_else(|| Kind::Peer.not_found(&link.node))?.spec;
            let queue = snapshot.queue_of(&link.node)?;
            let theirs = snapshot
                .tidings_of(&link.node)
                .greeting()
                .map_or(Duration::MAX, |(lease, _)| Duration::from_millis(lease));
            let heartbeat = (peer.lease().min(theirs) / 3).clamp(Duration::from_secs(1), HEARTBEAT);
            let (mut bell, (basis, plan)) = (self.delivery.listen(queue.stamp.key), self.plan(link).await?);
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

    pub(super) fn seal(&self, link: &Link, value: &impl serde::Serialize) -> Result<Message> {
        Message::of(value, self.replica.cached().peers.require(&link.node)?.spec.options().gzip)
    }

    /// Holds the next parcel back by the link's `rate`.
    pub(super) fn pace(&self, link: &Link, parcel: &Parcel, message: &Message) {
        let rate = self
            .replica
            .cached()
            .peers
            .get(&link.node)
            .and_then(|it| it.spec.options().rate)
            .filter(|_| !parcel.is_empty());
        rate.into_iter()
            .for_each(|rate| link.sending().not_before = Instant::now().checked_add(rate.interval(message.body.len())));
    }

    pub(super) async fn settle(
        &self,
        link: &Link,
        receipt: &Receipt,
        mut traffic: Traffic,
        is_dialled: bool,
    ) -> Result<()> {
        let counted = link
            .sending()
            .sets
            .iter_mut()
            .find(|(print, ..)| *print == receipt.holds)
            .map(|(.., count)| std::mem::take(count));
        traffic.subscriptions_sent = counted.unwrap_or(0);
        let refused = receipt
            .refused
            .iter()
            .take(1000)
            .map(|(number, why)| (Position(*number), format!("the peer refused it: {}", excerpt(why, 500))));
        let taken = receipt.taken.iter().take(1000).copied().map(Position).collect();
        self.note(link, Exchange { traffic, taken, refused: refused.collect(), is_dialled, holds: Some(receipt.holds) })
            .await
    }

    pub(super) async fn note(&self, link: &Link, exchange: Exchange) -> Result<()> {
        let queue = self.replica.cached().queue_of(&link.node)?.stamp.key;
        self.replica.store.note_exchange(link.key, queue, &exchange).await
    }

    /// For a peer that this end cannot dial.
    pub async fn answer_pull(&self, link: &Link, caller: &Principal, Pull { receipt, bytes }: Pull) -> Result<Message> {
        self.settle(link, &receipt, Traffic::default(), false).await?;
        // If this end dials too, the two receipts may have crossed.
        link.is_in_doubt.store(true, Ordering::Relaxed);
        let order = Order { receipt: Some(&receipt), bytes: bytes.min(1 << 20), caller: Some(caller) };
        let parcel = match self.is_reached(link).await? {
            true => Parcel { dials: true, ..Parcel::default() },
            false => self.next_parcel(link, order).await?,
        };
        // It may have waited long.
        self.replica.fresh().await?.access.admit(caller)?;
        let message = self.seal(link, &parcel)?;
        self.pace(link, &parcel, &message);
        self.replica.store.count_bytes(link.key, message.body.len()).await.map(|()| message)
    }

    pub(super) async fn is_reached(&self, link: &Link) -> Result<bool> {
        Ok(self.replica.store.links().await?.get(&link.key).is_some_and(|state| state.is_reached))
    }
}
