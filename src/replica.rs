//! This gateway's copy of the registry, kept in step with the log.
//!
//! Readers take the current snapshot and never wait. Whoever writes first takes the log's lock, and
//! then catches up with what other gateways have written, so that each decision is made on the
//! registry as it stands at that decision's position.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::Mutex;

use crate::access::Policy;
use crate::model::{Error, Kind, Limits, Position, Result};

use crate::routing::{Change, Item, Snapshot};
use crate::store::{LogWriter, Store, StoredChange};
use crate::workers;

pub struct Replica {
    pub store: Store,
    pub limits: Limits,
    snapshot: ArcSwap<Snapshot>,
    /// Held while the next snapshot is made. Taken after the log's lock, never before it.
    advancing: Mutex<()>,
}

/// The log's lock, with the registry as it stands under it.
pub struct Locked {
    pub log: LogWriter,
    pub snapshot: Arc<Snapshot>,
}

impl Replica {
    pub async fn load(store: Store, limits: Limits, policy: Arc<Policy>) -> Result<Arc<Self>> {
        let snapshot = ArcSwap::from_pointee(Snapshot::under(policy));
        let replica = Arc::new(Self { store, limits, snapshot, advancing: Mutex::default() });
        replica.fresh().await?;
        Ok(replica)
    }

    /// May lack what another gateway has just written.
    pub fn cached(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Has every change that was answered before this call, on any gateway.
    pub async fn fresh(self: &Arc<Self>) -> Result<Arc<Snapshot>> {
        self.reach(self.store.registry_position().await?).await
    }

    async fn reach(self: &Arc<Self>, position: Position) -> Result<Arc<Snapshot>> {
        let snapshot = self.cached();
        if snapshot.position >= position {
            return Ok(snapshot);
        }
        // In a task of its own, so that callers who give up do not make each other start again.
        let replica = Arc::clone(self);
        tokio::spawn(async move { replica.catch_up(position).await }).await.map_err(Error::internal)?
    }

    async fn catch_up(&self, position: Position) -> Result<Arc<Snapshot>> {
        let _advancing = self.advancing.lock().await;
        let snapshot = self.cached();
        if snapshot.position >= position {
            return Ok(snapshot);
        }
        let (stored, limits) = (self.store.changes_after(snapshot.position).await?, self.limits.for_stored_data());
        let next = Arc::new(workers::at_once(move || advanced(&snapshot, stored, &limits)).await?);
        self.snapshot.store(Arc::clone(&next));
        Ok(next)
    }

    pub async fn lock(self: &Arc<Self>) -> Result<Locked> {
        loop {
            let log = self.store.lock_log().await?;
            let (known, position) = (self.cached().position, log.registry_position());
            if known > position {
                return Err(Error::internal(
                    "the database has lost changes that it had committed; restart the gateway",
                ));
            }
            if known == position || !self.store.has_changed_after(Kind::Knowledge, known).await? {
                return Ok(Locked { snapshot: self.reach(position).await?, log });
            }
            // A closure takes too long to compute while every gateway waits.
            drop(log);
            self.reach(position).await?;
        }
    }

    /// Commits changes of the registry, and puts the snapshot that has them in force.
    pub async fn commit(&self, log: LogWriter, next: Arc<Snapshot>) -> Result<()> {
        let _advancing = self.advancing.lock().await;
        log.commit().await?;
        self.snapshot.store(next);
        Ok(())
    }
}

fn advanced(snapshot: &Snapshot, stored: Vec<StoredChange>, limits: &Limits) -> Result<Snapshot> {
    let compile = |StoredChange { kind, stamp, content }| {
        let item = content.map(|content| Item::decode(kind, &stamp.id, content, limits)).transpose();
        let item =
            item.map_err(|error| Error::internal(format!("the stored {kind} `{}` cannot be read: {error}", stamp.id)))?;
        Ok(Change { kind, stamp, item })
    };
    let changes = stored.into_iter().map(compile).collect::<Result<Vec<_>>>()?;
    let edits = changes.iter().filter(|change| change.kind == Kind::Knowledge).map(|change| match &change.item {
        Some(Item::Document(document, _)) => (&change.stamp.id, Some(&**document)),
        _ => (&change.stamp.id, None),
    });
    let knowledge = snapshot.knowledge_with(&edits.collect::<Vec<_>>(), limits).map_err(Error::internal)?;
    let mut next = snapshot.clone();
    next.set_knowledge(knowledge);
    changes.into_iter().for_each(|change| next.apply(change));
    Ok(next)
}
