//! Explains why a subscription gets nothing from a peer.

use std::sync::Arc;

use super::Federation;
use super::plan::{LinkView, Obstacle};
use crate::model::{Id, Result};

impl Federation {
    /// Returns a warning for each peer that the subscription may get nothing from.
    ///
    /// It checks no access: the caller must already be allowed to explain the subscription.
    pub async fn explain_links(&self, subscription: &Id) -> Result<Vec<String>> {
        let snapshot = self.replica.cached();
        let limits = self.replica.limits.for_stored_data();
        let mut reasons = Vec::new();
        let Some(entry) = snapshot.subscriptions.table.get(subscription).filter(|_| !snapshot.peers.is_empty()) else {
            return Ok(reasons);
        };
        let owner = &entry.meta.owner;
        let states = self.replica.store.links().await?;
        for peer in snapshot.peers.iter() {
            let node = &peer.meta.id;
            let plan = self.plan(&*self.link(node)?).await?.plan;
            let snapshot = Arc::clone(&snapshot);
            let entry = Arc::clone(entry);
            let own_node = self.own_node().clone();
            let id = node.clone();
            let find_obstacle =
                move || Ok(LinkView::new(&snapshot, &own_node, &id, &limits)?.obstacle(&entry, &plan.unadvertised));
            let reason = match self.workers.run(owner, find_obstacle).await? {
                Some(Obstacle::PeerUnheard) => "that gateway has not been heard from yet",
                Some(Obstacle::Mode) => "its `mode` keeps it from that kind of link",
                Some(Obstacle::Label) => "its label is beyond the link's claims",
                Some(Obstacle::Sources) => "none of its `sources` lies that way",
                Some(Obstacle::Unadvertised) => "no source that way advertises what it could match",
                Some(Obstacle::ProducerProperties) => {
                    "it asks about the source or the publisher, and those of other gateways have no properties here"
                }
                None if states.get(&peer.meta.key).is_some_and(|state| !state.is_up()) => {
                    "the link is down, and events wait for it"
                }
                None => continue,
            };
            reasons.push(format!("the subscription may get nothing from the peer `{node}`: {reason}"));
        }
        Ok(reasons)
    }
}
