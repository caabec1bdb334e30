//! Which peers this process dials. Of the gateways that share a database, one holds the lease on each link.

use std::sync::Arc;
use std::time::Instant;

use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};
use tokio_util::sync::CancellationToken;

use super::Federation;
use crate::model::{Key, Position, Result};
use crate::storage::LEASE_DURATION;

#[derive(Default)]
pub struct Dialling {
    /// By the peer's key: the version of its entry, and what ends the task.
    tasks: HashMap<Key, (Position, CancellationToken)>,
    leased: HashSet<Key>,
    /// When the leases were last taken, and for which peers.
    asked: Option<(Instant, Vec<Key>)>,
}

impl Federation {
    /// Starts and ends the dialling of peers, as their entries and the leases say.
    pub async fn update_dialers(self: &Arc<Self>) -> Result<()> {
        let snapshot = self.replica.cached();
        let store = &self.replica.store;
        let mut dialling = self.dialling.lock().await;
        self.links().retain(|key, _| snapshot.peers.by_key(*key).is_some());
        let peers: Vec<_> = snapshot.peers.iter().filter(|it| it.spec.url.is_some()).collect();
        let keys: Vec<_> = peers.iter().map(|it| it.meta.key).collect();
        if !keys.is_empty()
            && dialling.asked.as_ref().is_none_or(|(time, asked)| time.elapsed() > LEASE_DURATION / 5 || *asked != keys)
        {
            dialling.leased = store.lease_links(&self.delivery.settings.lease_holder).await?;
            dialling.asked = Some((Instant::now(), keys));
        }
        if !snapshot.peers.is_empty() {
            self.location.store(store.node().await?.1.map(Arc::new));
        }
        let Dialling { tasks, leased, .. } = &mut *dialling;
        let is_due = |key: &Key, version| {
            leased.contains(key) && snapshot.peers.by_key(*key).is_some_and(|it| it.meta.position == version)
        };
        tasks.extract_if(|key, (version, _)| !is_due(key, *version)).for_each(|(_, (_, end))| end.cancel());
        for peer in peers.into_iter().filter(|it| leased.contains(&it.meta.key)) {
            if let Entry::Vacant(vacancy) = tasks.entry(peer.meta.key) {
                let link = self.link(&peer.meta.id)?;
                let end = self.stopping.child_token();
                tokio::spawn(end.clone().run_until_cancelled_owned(Arc::clone(self).dial(link, Arc::clone(peer))));
                vacancy.insert((peer.meta.position, end));
            }
        }
        Ok(())
    }

    /// Lets another gateway of the database dial at once.
    pub async fn stop(&self) {
        if self.dialling.lock().await.asked.is_some() {
            // If this fails, the leases run out by themselves.
            let _ = self.replica.store.release_links(&self.delivery.settings.lease_holder).await;
        }
    }
}
