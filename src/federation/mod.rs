//! A network of gateways: what to ask of which peer, and the exchanges that carry that and the events.
//!
//! Each end of a link works out a [`plan`], the set of tidings that its peer should hold: the gateways and sources behind it, and
//! the [`interests`] of all who are, less those that others [`cover`]. A parcel brings the peer's set closer to that, and carries the head of the
//! link's queue. The [`outbox`] makes parcels and the [`inbox`] takes them, whichever end [dials](dial).
//!
//! Interests spread along every path, and each gateway drops an event that it has had, so a second path is in use before the first fails.

mod advertising;
mod carried;
mod cover;
mod dial;
mod documents;
mod explain;
mod inbox;
mod interests;
mod outbox;
mod plan;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
pub use documents::{Import, Imported};
use hashbrown::{HashMap, HashSet};
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;
pub use wire::{Message, Parcel, Pull, Receipt};

use self::outbox::Link;
use crate::access::{Principal, Role};
use crate::delivery::Delivery;
use crate::model::{Error, Id, Key, Kind, Position, Result, Stamp};
use crate::pipeline::Pipeline;
use crate::registry::Registry;
use crate::replica::Replica;
use crate::scalar::Place;
use crate::store::LEASE;
use crate::workers::Workers;

pub struct Federation {
    replica: Arc<Replica>,
    delivery: Arc<Delivery>,
    registry: Arc<Registry>,
    pipeline: Arc<Pipeline>,
    workers: Workers,
    client: reqwest::Client,
    /// This gateway's own, as last read.
    location: ArcSwapOption<String>,
    /// By the peers' keys.
    links: Mutex<HashMap<Key, Arc<Link>>>,
    dialling: tokio::sync::Mutex<Dialling>,
    stopping: CancellationToken,
}

#[derive(Default)]
struct Dialling {
    /// By the peer's key: the version of its entry, and what ends the task.
    tasks: HashMap<Key, (Position, CancellationToken)>,
    leased: HashSet<Key>,
    /// When the leases were last taken, and for which peers.
    asked: Option<(Instant, Vec<Key>)>,
}

/// This gateway among its peers.
#[derive(Serialize, ToSchema)]
pub struct Node {
    /// Its peers' entries for it have this id, and the tokens that it shows them this `sub`.
    id: Id,
    /// It is told to `mobile` peers, who hand over what they carry for this place.
    location: Option<String>,
    /// Those that do not yet hold all that it has to tell them, such as a new subscription.
    peers_behind: Vec<Id>,
}

impl Federation {
    pub fn new(
        replica: Arc<Replica>,
        delivery: Arc<Delivery>,
        (registry, pipeline): (Arc<Registry>, Arc<Pipeline>),
        workers: Workers,
        stopping: CancellationToken,
    ) -> Result<Arc<Self>> {
        // Each exchange has a limit of its own, by its size.
        let client = delivery.settings.outgoing.guarded_client(Duration::from_hours(48))?;
        let (location, links, dialling) = Default::default();
        Ok(Arc::new(Self {
            replica,
            delivery,
            registry,
            pipeline,
            workers,
            client,
            location,
            links,
            dialling,
            stopping,
        }))
    }

    fn id(&self) -> &Id {
        &self.delivery.settings.node
    }

    fn links(&self) -> MutexGuard<'_, HashMap<Key, Arc<Link>>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn link(&self, node: &Id) -> Result<Arc<Link>> {
        let key = self.replica.cached().peers.require(node)?.stamp.key;
        Ok(Arc::clone(self.links().entry(key).or_insert_with(|| Link::new(node.clone(), key).into())))
    }

    /// The link of a peer who calls, and takes this gateway for `to`.
    pub async fn admit(&self, caller: &Principal, to: &Id) -> Result<Arc<Link>> {
        if !caller.has(Role::Peer) {
            return Err(Error::forbidden("this is for other gateways, and needs the role `peer`"));
        }
        let (snapshot, own, name) = (self.replica.fresh().await?, self.id(), caller.name());
        if to != own {
            return Err(Error::conflict(format!("this gateway's node id is `{own}`, and not `{to}`")));
        }
        match name.as_str().parse().ok().filter(|node| snapshot.peers.get(node).is_some()) {
            Some(node) => self.link(&node),
            None => Err(Error::forbidden(format!(
                "`{own}` has no peer `{name}`; its administrator writes {}/{name}",
                Kind::Peer.path()
            ))),
        }
    }

    pub async fn node(&self, caller: &Principal) -> Result<Node> {
        caller.may_handle(Kind::Peer)?;
        let (snapshot, store) = (self.replica.fresh().await?, &self.replica.store);
        let (states, mut peers_behind) = (store.links().await?, Vec::new());
        for Stamp { id, key, .. } in snapshot.peers.after(None).map(|it| &it.stamp) {
            let (basis, plan) = self.plan(&*self.link(id)?).await?;
            if basis != self.basis() || states.get(key).is_none_or(|state| state.holds != plan.print) {
                peers_behind.push(id.clone());
            }
        }
        Ok(Node { id: self.id().clone(), location: store.node().await?.1, peers_behind })
    }

    pub async fn locate(&self, caller: &Principal, place: Option<&Value>) -> Result<Node> {
        caller.may_handle(Kind::Peer)?;
        let location = place.map(Place::strictly).transpose()?.map(|place| place.to_string());
        self.replica.store.locate_node(location.as_deref()).await?;
        self.location.store(location.map(Arc::new));
        self.node(caller).await
    }

    /// Starts and ends the dialling of peers, as their entries and the leases say.
    pub async fn tend(self: &Arc<Self>) -> Result<()> {
        let (snapshot, store, mut dialling) = (self.replica.cached(), &self.replica.store, self.dialling.lock().await);
        self.links().retain(|key, _| snapshot.peers.by_key(*key).is_some());
        let peers: Vec<_> = snapshot.peers.after(None).filter(|it| it.spec.url.is_some()).collect();
        let keys: Vec<_> = peers.iter().map(|it| it.stamp.key).collect();
        if !keys.is_empty()
            && dialling.asked.as_ref().is_none_or(|(time, asked)| time.elapsed() > LEASE / 5 || *asked != keys)
        {
            dialling.leased = store.lease_links(&self.delivery.settings.holder).await?;
            dialling.asked = Some((Instant::now(), keys));
        }
        if !snapshot.peers.is_empty() {
            self.location.store(store.node().await?.1.map(Arc::new));
        }
        let Dialling { tasks, leased, .. } = &mut *dialling;
        let is_due = |key: &Key, version| {
            leased.contains(key) && snapshot.peers.by_key(*key).is_some_and(|it| it.stamp.position == version)
        };
        tasks.extract_if(|key, (version, _)| !is_due(key, *version)).for_each(|(_, (_, end))| end.cancel());
        for peer in peers.into_iter().filter(|it| leased.contains(&it.stamp.key)) {
            if let hashbrown::hash_map::Entry::Vacant(vacancy) = tasks.entry(peer.stamp.key) {
                let (link, end) = (self.link(&peer.stamp.id)?, self.stopping.child_token());
                tokio::spawn(end.clone().run_until_cancelled_owned(Arc::clone(self).dial(link, Arc::clone(peer))));
                vacancy.insert((peer.stamp.position, end));
            }
        }
        Ok(())
    }

    /// Lets another gateway of the database dial at once.
    pub async fn stop(&self) {
        if self.dialling.lock().await.asked.is_some() {
            let _ = self.replica.store.release_links(&self.delivery.settings.holder).await;
        }
    }
}
