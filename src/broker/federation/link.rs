//! What this process keeps of each link: its latest plan, and the sets of tidings that the peer may hold.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hashbrown::HashMap;

use super::Federation;
use super::plan::{LinkView, Plan, Planner};
use super::wire::{Delta, Parcel, Receipt};
use crate::model::{Fingerprint, Id, Key, Position, Result};
use crate::runtime::workers;

const SETS_KEPT: usize = 4;
/// What the name of a tiding takes in a parcel, roughly.
const BYTES_PER_NAME: usize = 20;

type Names = Arc<BTreeSet<Fingerprint>>;
/// What a plan is made from: the registry's position, and this gateway's location.
type Basis = (Position, Option<Arc<String>>);

/// All of it can be worked out, or asked for, again.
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
pub(super) struct Sending {
    /// Sets of tidings that the peer may hold, the latest first, each with how many of its interests are still to be counted.
    sets: VecDeque<(Fingerprint, Names, usize)>,
    /// When the next parcel may go, by the link's `rate`.
    pub not_before: Option<Instant>,
}

impl Sending {
    fn remember(&mut self, print: Fingerprint, names: Names, interests: usize) {
        self.sets.retain(|(other, ..)| *other != print);
        self.sets.push_front((print, names, interests));
        self.sets.truncate(SETS_KEPT);
    }

    /// How many interests the peer has gained by coming to hold a set. Each is counted once.
    pub fn take_count(&mut self, holds: Fingerprint) -> usize {
        self.sets.iter_mut().find(|(print, ..)| *print == holds).map_or(0, |(.., count)| std::mem::take(count))
    }

    /// A parcel of about `bytes` that brings the peer's set closer to the plan.
    ///
    /// Nothing is dropped until all is added, so that an interest is in force before its cover goes.
    pub fn delta(&mut self, plan: &Plan, Receipt { holds, names, .. }: &Receipt, bytes: usize) -> Parcel {
        let known = self.sets.iter().find(|(print, ..)| print == holds).map(|(_, names, _)| Arc::clone(names));
        let given = || {
            names.iter().chain([&BTreeSet::new()]).find(|it| Fingerprint::of_set(it) == *holds).cloned().map(Arc::new)
        };
        if *holds == plan.print {
            self.remember(plan.print, Arc::clone(&plan.names), 0);
            return Parcel::default();
        }
        let Some(held) = known.or_else(given) else { return Parcel { asks_for_names: true, ..Parcel::default() } };
        let mut next = BTreeSet::clone(&held);
        let mut add = Vec::new();
        let mut size = 0;
        let mut interests = 0;
        let mut lacking = plan.tidings.iter().filter(|(name, _)| !held.contains(name)).peekable();
        while let Some((name, (text, is_interest))) = lacking.next_if(|_| size <= bytes) {
            size += text.text().len();
            interests += usize::from(*is_interest);
            next.insert(*name);
            add.push(text.clone());
        }
        let most_dropped = if lacking.peek().is_none() { 1 + bytes / BYTES_PER_NAME } else { 0 };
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

    pub(super) fn sending(&self) -> MutexGuard<'_, Sending> {
        self.sending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Federation {
    pub(super) fn links(&self) -> MutexGuard<'_, HashMap<Key, Arc<Link>>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn link(&self, node: &Id) -> Result<Arc<Link>> {
        let key = self.replica.cached().peers.require(node)?.meta.key;
        Ok(Arc::clone(self.links().entry(key).or_insert_with(|| Link::new(node.clone(), key).into())))
    }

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
        let snapshot = self.replica.cached();
        let location = self.location.load_full();
        let own = self.id().clone();
        let node = link.node.clone();
        let limits = self.replica.limits.for_stored_data();
        workers::run_unqueued(move || {
            let started = Instant::now();
            let view = LinkView::new(&snapshot, &own, &node, &limits)?;
            let plan = Arc::new(planning.planner.plan(&view, location.as_deref().map(String::as_str)));
            let basis = (snapshot.position, location);
            planning.last = Some((basis.clone(), Arc::clone(&plan), Instant::now() + 2 * started.elapsed()));
            Ok((basis, plan))
        })
        .await
    }
}
