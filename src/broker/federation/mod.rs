//! A network of gateways: what to ask of which peer, and the exchanges that carry that and the events.
//!
//! Each end of a link works out a [`plan`], the set of tidings that its peer should hold: the gateways and sources behind it, and
//! the [`interests`] of all who are, less those that others [`cover`]. A parcel brings the peer's set closer to that, and carries the head of the
//! link's queue. The [`outbox`] makes parcels and the [`inbox`] takes them, whichever end [dials](dial).
//!
//! Interests spread along every path, and each gateway drops an event that it has had, so a second path is in use before the first fails.

mod advertising;
mod call;
mod carried;
mod cover;
mod dial;
mod documents;
mod explain;
mod inbox;
mod interests;
mod leases;
mod link;
mod merge;
mod node;
mod outbox;
mod plan;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use hashbrown::HashMap;
use tokio_util::sync::CancellationToken;

pub use self::documents::{Import, Imported};
use self::leases::Dialling;
use self::link::Link;
pub use self::node::Node;
pub use self::wire::{Parcel, PeerMessage, Pull, Receipt};
use crate::broker::commit::CommitLog;
use crate::broker::delivery::Delivery;
use crate::broker::ingest::Ingest;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;
use crate::engine::access::{Principal, Role};
use crate::model::{Error, Id, Key, Kind, Result};
use crate::runtime::workers::Workers;

pub struct Federation {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    delivery: Arc<Delivery>,
    registry: Arc<Registry>,
    ingest: Arc<Ingest>,
    workers: Workers,
    client: reqwest::Client,
    /// This gateway's own, as last read.
    location: ArcSwapOption<String>,
    /// By the peers' keys.
    links: Mutex<HashMap<Key, Arc<Link>>>,
    dialling: tokio::sync::Mutex<Dialling>,
    stopping: CancellationToken,
}

impl Federation {
    pub fn new(
        replica: Arc<Replica>,
        log: Arc<CommitLog>,
        delivery: Arc<Delivery>,
        registry: Arc<Registry>,
        ingest: Arc<Ingest>,
        workers: Workers,
        stopping: CancellationToken,
    ) -> Result<Arc<Self>> {
        // Each exchange has a limit of its own, by its size.
        let client = delivery.settings.outgoing.guarded_client(Duration::from_hours(48))?;
        let (location, links, dialling) = Default::default();
        Ok(Arc::new(Self {
            replica,
            log,
            delivery,
            registry,
            ingest,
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

    /// The link of a peer who calls, and takes this gateway for `to`.
    pub async fn admit(&self, caller: &Principal, to: &Id) -> Result<Arc<Link>> {
        if !caller.has_role(Role::Peer) {
            return Err(Error::forbidden("this is for other gateways, and needs the role `peer`"));
        }
        let snapshot = self.replica.fresh().await?;
        let own = self.id();
        let name = caller.name();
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
}
