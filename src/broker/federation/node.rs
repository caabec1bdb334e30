//! What an administrator sees and sets of this gateway as a node of the network: its id, its location, and which peers
//! are not up to date.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::Federation;
use super::link::CachedPlan;
use crate::engine::access::Principal;
use crate::engine::scalar::Place;
use crate::model::{EntryMetadata, Id, Kind, Result};

/// This gateway as a node in a network of peers.
#[derive(Serialize, ToSchema)]
pub struct Node {
    /// This gateway's node id. Its peers use it as the id of their entry for this gateway, and it is the `sub` of the
    /// tokens that this gateway presents to them.
    id: Id,
    /// Where this gateway is. The location is sent to `mobile` peers, which then hand over the events that they carry
    /// for this place.
    location: Option<String>,
    /// The peers that have not yet received everything that this gateway declares to them, such as a new subscription.
    peers_behind: Vec<Id>,
}

impl Federation {
    pub async fn node(&self, caller: &Principal) -> Result<Node> {
        caller.require_role_for(Kind::Peer)?;
        let snapshot = self.replica.fresh().await?;
        let store = &self.replica.store;
        let states = store.links().await?;
        let mut peers_behind = Vec::new();
        for EntryMetadata { id, key, .. } in snapshot.peers.iter().map(|it| &it.meta) {
            let CachedPlan { plan, inputs, .. } = self.plan(&*self.link(id)?).await?;
            let holds_plan = states.get(key).is_some_and(|state| state.peer_fingerprint == plan.set_fingerprint);
            if !holds_plan || inputs != self.plan_inputs() {
                peers_behind.push(id.clone());
            }
        }
        Ok(Node { id: self.own_node().clone(), location: store.node_row().await?.location, peers_behind })
    }

    /// Sets where this gateway is, or clears that. Its mobile peers get the change with the next parcel.
    pub async fn set_location(&self, caller: &Principal, place: Option<&Value>) -> Result<Node> {
        caller.require_role_for(Kind::Peer)?;
        let location = place.map(Place::parse_strict).transpose()?.map(|place| place.to_string());
        self.replica.store.set_node_location(location.as_deref()).await?;
        self.location.store(location.map(Arc::new));
        self.node(caller).await
    }
}
