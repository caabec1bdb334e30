//! Why a subscription gets nothing from a peer.

use std::sync::Arc;

use super::Federation;
use super::plan::{LinkView, Stay};
use crate::model::{Id, Result};

impl Federation {
    /// For someone who may explain the subscription.
    pub async fn explain_links(&self, subscription: &Id) -> Result<Vec<String>> {
        let snapshot = self.replica.cached();
        let limits = self.replica.limits.for_stored_data();
        let mut reasons = Vec::new();
        let Some(entry) = snapshot.subscriptions.table.get(subscription).filter(|_| !snapshot.peers.is_empty()) else {
            return Ok(reasons);
        };
        let states = self.replica.store.links().await?;
        for peer in snapshot.peers.iter() {
            let node = &peer.meta.id;
            let (_, plan) = self.plan(&*self.link(node)?).await?;
            let snapshot = Arc::clone(&snapshot);
            let entry = Arc::clone(entry);
            let own = self.id().clone();
            let id = node.clone();
            let stay = move || Ok(LinkView::new(&snapshot, &own, &id, &limits)?.stay(&entry, &plan));
            let reason = match self.workers.run(stay).await? {
                Some(Stay::Unheard) => "that gateway has not been heard from yet",
                Some(Stay::Mode) => "its `mode` keeps it from that kind of link",
                Some(Stay::Label) => "its label is beyond the link's claims",
                Some(Stay::Sources) => "none of its `sources` lies that way",
                Some(Stay::Unadvertised) => "no source that way advertises what it could match",
                Some(Stay::Producers) => {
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
