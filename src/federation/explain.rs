//! Why a subscription gets nothing from a peer.

use std::sync::Arc;

use super::Federation;
use super::plan::{Stay, View};
use crate::model::{Id, Result};

impl Federation {
    /// For someone who may explain the subscription.
    pub async fn stays(&self, subscription: &Id) -> Result<Vec<String>> {
        let (snapshot, limits, mut reasons) =
            (self.replica.cached(), self.replica.limits.for_stored_data(), Vec::new());
        let Some(entry) = snapshot.subscriptions.shelf.get(subscription).filter(|_| !snapshot.peers.is_empty()) else {
            return Ok(reasons);
        };
        let states = self.replica.store.links().await?;
        for peer in snapshot.peers.after(None) {
            let (node, (_, plan)) = (&peer.stamp.id, self.plan(&*self.link(&peer.stamp.id)?).await?);
            let (snapshot, entry, own, id) =
                (Arc::clone(&snapshot), Arc::clone(entry), self.id().clone(), node.clone());
            let reason = match self
                .workers
                .run(move || Ok(View::new(&snapshot, &own, &id, &limits)?.stay(&entry, &plan)))
                .await?
            {
                Some(Stay::Unheard) => "that gateway has not been heard from yet",
                Some(Stay::Mode) => "its `mode` keeps it from that kind of link",
                Some(Stay::Label) => "its label is beyond the link's claims",
                Some(Stay::Sources) => "none of its `sources` lies that way",
                Some(Stay::Unadvertised) => "no source that way advertises what it could match",
                Some(Stay::Producers) => {
                    "it asks about the source or the publisher, and those of other gateways have no properties here"
                }
                None if states.get(&peer.stamp.key).is_some_and(|state| !state.is_up()) => {
                    "the link is down, and events wait for it"
                }
                None => continue,
            };
            reasons.push(format!("the subscription may get nothing from the peer `{node}`: {reason}"));
        }
        Ok(reasons)
    }
}
