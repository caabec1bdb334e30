//! This gateway as its administrator sees it among its peers, and where it is.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::Federation;
use crate::engine::access::Principal;
use crate::engine::scalar::Place;
use crate::model::{Id, Kind, Result, Stamp};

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
    pub async fn node(&self, caller: &Principal) -> Result<Node> {
        caller.may_handle(Kind::Peer)?;
        let snapshot = self.replica.fresh().await?;
        let store = &self.replica.store;
        let states = store.links().await?;
        let mut peers_behind = Vec::new();
        for Stamp { id, key, .. } in snapshot.peers.iter().map(|it| &it.stamp) {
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
}
