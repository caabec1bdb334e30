//! Links gateways into a network, in which a subscriber anywhere gets what is published anywhere.
//!
//! Subscriptions spread outward over the links as *interests*, and matching events follow them back.
//!
//! | Word | Meaning |
//! |---|---|
//! | Link | The connection to one peer. Its outgoing events wait in an ordinary queue, the consumer `peer.NODE` |
//! | Declaration | Anything but an event that a gateway tells a peer: an interest, its presence, an advertisement |
//! | Interest | A subscription without its subscriber. The peer that holds it makes it a subscription of its own |
//! | Plan | The set of declarations that a peer should hold |
//! | Parcel | The batch of one exchange: a delta of declarations, and the events at the head of the link's queue |
//! | Receipt | The answer to a parcel: the events that are committed, and a fingerprint of the declarations held |
//!
//! Each end works out the [`plan`] from its registry. If a receipt's fingerprint differs from the plan's, the next
//! parcel carries the [`delta`]. The [`outbox`] makes parcels and the [`inbox`] accepts them. An end that has the
//! peer's URL runs a [`dialer`], which posts its own parcels, and pulls the peer's if the peer cannot dial back.
//!
//! Interests spread along every path, and each gateway drops an event that it has had before. So in a network with
//! cycles, a second path is in use before the first fails.
//!
//! # Concurrency
//!
//! A gateway has one [`Federation`], which any task may call. Of the gateways that share a database, any may answer a
//! peer, but only the one with the link's [lease](leases) dials it. Exchanges may overlap or be repeated: a delta
//! applies only to the set that it was made for, and events are deduplicated.

mod client;
mod delta;
mod dialer;
mod documents;
mod explain;
mod inbox;
mod leases;
mod link;
mod node;
mod outbox;
mod plan;
mod wire;
mod wire_event;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use hashbrown::HashMap;
use tokio_util::sync::CancellationToken;

pub use self::documents::{Import, Imported};
use self::leases::Dialers;
use self::link::Link;
pub use self::node::Node;
pub use self::wire::{Parcel, PeerMessage, Pull, Receipt};
use crate::broker::commit::CommitLog;
use crate::broker::delivery::Delivery;
use crate::broker::ingest::Ingest;
use crate::broker::recall::Recalls;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;
use crate::engine::access::{Principal, Role};
use crate::model::{Error, Id, Key, Kind, Result};
use crate::runtime::outgoing::HttpClient;
use crate::runtime::workers::Workers;

/// How long the HTTP client lets a request last. It is only a backstop, as each call sets timeouts by its own size.
const MAX_REQUEST_TIME: Duration = Duration::from_hours(48);

/// The service that exchanges declarations and events with this gateway's peers.
pub struct Federation {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    delivery: Arc<Delivery>,
    registry: Arc<Registry>,
    ingest: Arc<Ingest>,
    recalls: Arc<Recalls>,
    workers: Workers,
    client: HttpClient,
    /// Where this gateway is, as last read from the database.
    location: ArcSwapOption<String>,
    /// By the keys of the peers' entries.
    links: Mutex<HashMap<Key, Arc<Link>>>,
    dialers: tokio::sync::Mutex<Dialers>,
    stopping: CancellationToken,
}

/// The services that take what peers send: declarations, events and recalls.
pub struct Receivers {
    pub registry: Arc<Registry>,
    pub ingest: Arc<Ingest>,
    pub recalls: Arc<Recalls>,
}

impl Federation {
    pub fn new(
        replica: Arc<Replica>,
        log: Arc<CommitLog>,
        delivery: Arc<Delivery>,
        Receivers { registry, ingest, recalls }: Receivers,
        workers: Workers,
        stopping: CancellationToken,
    ) -> Result<Arc<Self>> {
        let client = delivery.settings.outgoing.guarded_client(MAX_REQUEST_TIME)?;
        Ok(Arc::new(Self {
            replica,
            log,
            delivery,
            registry,
            ingest,
            recalls,
            workers,
            client,
            location: ArcSwapOption::empty(),
            links: Mutex::default(),
            dialers: tokio::sync::Mutex::default(),
            stopping,
        }))
    }

    fn own_node(&self) -> &Id {
        &self.delivery.settings.node
    }

    /// Checks that a caller is one of this gateway's peers, and returns its link. `to` is the node id that it has
    /// called.
    pub async fn admit(&self, caller: &Principal, to: &Id) -> Result<Arc<Link>> {
        if !caller.has_role(Role::Peer) {
            return Err(Error::forbidden("this is for other gateways, and needs the role `peer`"));
        }
        let snapshot = self.replica.fresh().await?;
        let own = self.own_node();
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
