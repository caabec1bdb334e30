//! Decides which peers this process dials.
//!
//! Of the gateways that share a database, one holds the lease on each link and runs its dialer. It renews its leases
//! five times within their duration. If it dies they run out, and another gateway takes them.

use std::sync::Arc;
use std::time::Instant;

use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};
use tokio_util::sync::CancellationToken;

use super::Federation;
use crate::model::{Key, Position, Result};
use crate::storage::LEASE_DURATION;

/// The dialers that this process runs, and the leases that allow them.
#[derive(Default)]
pub struct Dialers {
    /// By the key of the peer's entry.
    tasks: HashMap<Key, DialerTask>,
    leased: HashSet<Key>,
    last_renewal: Option<LeaseRenewal>,
}

struct DialerTask {
    /// The version of the peer's entry that the task was started with.
    version: Position,
    cancel: CancellationToken,
}

struct LeaseRenewal {
    time: Instant,
    /// The peers that had a `url` then.
    peers: Vec<Key>,
}

impl Federation {
    /// Renews the leases, and starts and stops dialers to match them and the peers' entries. It is called periodically.
    pub async fn update_dialers(self: &Arc<Self>) -> Result<()> {
        let snapshot = self.replica.cached();
        let store = &self.replica.store;
        let mut dialers = self.dialers.lock().await;
        self.links().retain(|key, _| snapshot.peers.by_key(*key).is_some());
        let peers: Vec<_> = snapshot.peers.iter().filter(|it| it.spec.url.is_some()).collect();
        let keys: Vec<_> = peers.iter().map(|it| it.meta.key).collect();
        let is_outdated = |last: &LeaseRenewal| last.time.elapsed() > LEASE_DURATION / 5 || last.peers != keys;
        if !keys.is_empty() && dialers.last_renewal.as_ref().is_none_or(is_outdated) {
            dialers.leased = store.lease_links(&self.delivery.settings.lease_holder).await?;
            dialers.last_renewal = Some(LeaseRenewal { time: Instant::now(), peers: keys });
        }
        // An administrator may have set a new location through another gateway on this database.
        if !snapshot.peers.is_empty() {
            self.location.store(store.node_row().await?.location.map(Arc::new));
        }
        let Dialers { tasks, leased, .. } = &mut *dialers;
        let is_current = |key: &Key, task: &DialerTask| {
            leased.contains(key) && snapshot.peers.by_key(*key).is_some_and(|it| it.meta.position == task.version)
        };
        tasks.extract_if(|key, task| !is_current(key, task)).for_each(|(_, task)| task.cancel.cancel());
        for peer in peers.into_iter().filter(|it| leased.contains(&it.meta.key)) {
            if let Entry::Vacant(vacancy) = tasks.entry(peer.meta.key) {
                let link = self.link(&peer.meta.id)?;
                let cancel = self.stopping.child_token();
                tokio::spawn(cancel.clone().run_until_cancelled_owned(Arc::clone(self).dial(link, Arc::clone(peer))));
                vacancy.insert(DialerTask { version: peer.meta.position, cancel });
            }
        }
        Ok(())
    }

    /// Releases the leases, so that another gateway of the database can dial at once.
    pub async fn stop(&self) {
        if self.dialers.lock().await.last_renewal.is_some() {
            // If this fails, the leases run out by themselves.
            let _ = self.replica.store.release_links(&self.delivery.settings.lease_holder).await;
        }
    }
}
