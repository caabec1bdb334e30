//! What this process keeps in memory for each link. All of it can be worked out again, or asked of the peer.
//!
//! A link is shared by its dialer and by the handlers of the peer's requests. The planner is behind an async mutex,
//! which is held while a plan is made. The other mutexes are held only briefly, and never across an `await`.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hashbrown::HashMap;

use super::Federation;
use super::delta::DeltaTracker;
use super::plan::{LinkView, Plan, Planner};
use crate::model::{Id, Key, Position, Result};
use crate::runtime::workers;

/// This end of a link to one peer.
pub struct Link {
    /// The peer's node id.
    pub(super) node: Id,
    /// The key of the peer's entry.
    pub(super) key: Key,
    planning: Arc<tokio::sync::Mutex<Planning>>,
    sending: Mutex<SendState>,
    /// Whether this process's own dialer gets through to the peer.
    pub(super) is_reached: AtomicBool,
    /// Whether the peer's last receipt may be out of date, so that the dialer should ask for a new one.
    pub(super) is_receipt_stale: AtomicBool,
}

/// All that a plan depends on.
#[derive(Clone, PartialEq)]
pub(super) struct PlanInputs {
    registry: Position,
    /// Where this gateway is.
    location: Option<Arc<String>>,
}

/// A plan, with what it was made from.
#[derive(Clone)]
pub(super) struct CachedPlan {
    pub plan: Arc<Plan>,
    pub inputs: PlanInputs,
    /// Until then it is used even if the inputs have changed.
    min_expiry: Instant,
}

#[derive(Default)]
struct Planning {
    planner: Planner,
    latest: Option<CachedPlan>,
}

/// What one parcel leaves for the next.
#[derive(Default)]
pub(super) struct SendState {
    pub deltas: DeltaTracker,
    /// When the next parcel may go, by the link's `rate`.
    pub not_before: Option<Instant>,
}

impl Link {
    fn new(node: Id, key: Key) -> Self {
        Self {
            node,
            key,
            planning: Arc::default(),
            sending: Mutex::default(),
            is_reached: false.into(),
            is_receipt_stale: false.into(),
        }
    }

    pub(super) fn sending(&self) -> MutexGuard<'_, SendState> {
        self.sending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Federation {
    pub(super) fn links(&self) -> MutexGuard<'_, HashMap<Key, Arc<Link>>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The link to a peer in the registry. It is created on first use.
    pub(super) fn link(&self, node: &Id) -> Result<Arc<Link>> {
        let key = self.replica.cached().peers.require(node)?.meta.key;
        Ok(Arc::clone(self.links().entry(key).or_insert_with(|| Link::new(node.clone(), key).into())))
    }

    /// The inputs that a plan would be made from now.
    pub(super) fn plan_inputs(&self) -> PlanInputs {
        PlanInputs { registry: self.replica.cached().position, location: self.location.load_full() }
    }

    /// The link's plan, which is made anew if its inputs have changed.
    ///
    /// A plan is kept for at least twice as long as it took to make. So a registry that keeps changing has a link
    /// planning for no more than a third of the time.
    pub(super) async fn plan(&self, link: &Link) -> Result<CachedPlan> {
        let mut planning = Arc::clone(&link.planning).lock_owned().await;
        let is_usable =
            |cached: &&CachedPlan| cached.inputs == self.plan_inputs() || Instant::now() < cached.min_expiry;
        if let Some(cached) = planning.latest.as_ref().filter(is_usable) {
            return Ok(cached.clone());
        }
        let snapshot = self.replica.cached();
        let location = self.location.load_full();
        let own_node = self.own_node().clone();
        let node = link.node.clone();
        let limits = self.replica.limits.for_stored_data();
        workers::run_unqueued(move || {
            let started = Instant::now();
            let view = LinkView::new(&snapshot, &own_node, &node, &limits)?;
            let plan = Arc::new(planning.planner.plan(&view, location.as_deref().map(String::as_str)));
            let inputs = PlanInputs { registry: snapshot.position, location };
            let cached = CachedPlan { plan, inputs, min_expiry: Instant::now() + 2 * started.elapsed() };
            planning.latest = Some(cached.clone());
            Ok(cached)
        })
        .await
    }
}
