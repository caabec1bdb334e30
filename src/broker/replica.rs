//! This gateway's copy of the registry, kept in step with the log.
//!
//! The database is the truth, and the copy is an immutable [`Snapshot`] of it. To catch up, the replica reads the
//! changes after the snapshot's position, compiles them on worker threads, applies them to a clone, and swaps that in.
//!
//! Any task may take the current snapshot, and never waits for it. Only one task at a time makes the next.

use std::pin::pin;
use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::{FutureExt, TryStreamExt};
use tokio::sync::Mutex;

use crate::broker::queues::{EventHistory, Queues};
use crate::engine::access::Policy;
use crate::engine::reasoning::Knowledge;
use crate::engine::routing::{EntryContent, RegistryChange, Snapshot};
use crate::model::{Error, Kind, Limits, Position, Result};
use crate::runtime::workers;
use crate::storage::{ChangeRow, Database, Store, StoredChange};

/// The registry in memory, with the handles on the database that it is a copy of.
pub struct Replica {
    pub store: Store,
    pub queues: Queues,
    pub history: EventHistory,
    pub limits: Limits,
    snapshot: ArcSwap<Snapshot>,
    /// Held while the next snapshot is made. Taken after the log's lock, never before it.
    advancing: Mutex<()>,
}

impl Replica {
    pub async fn load(database: Database, limits: Limits, policy: Arc<Policy>) -> Result<Arc<Self>> {
        let Database { store, queues } = database;
        let queues = Queues::new(queues, limits);
        let history = EventHistory::new(store.clone(), limits);
        let snapshot = ArcSwap::from_pointee(Snapshot::new(policy));
        let replica = Arc::new(Self { store, queues, history, limits, snapshot, advancing: Mutex::default() });
        replica.fresh().await?;
        Ok(replica)
    }

    /// The current snapshot, at no cost. It may lack what another gateway has just written.
    pub fn cached(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// A snapshot with every change that was answered before this call, on any gateway. It costs a query.
    pub async fn fresh(self: &Arc<Self>) -> Result<Arc<Snapshot>> {
        // The query's future is large, and most of those who may call this never do.
        self.at_least(Box::pin(self.store.registry_position()).await?).await
    }

    /// A snapshot that has every change up to `position`.
    pub(super) async fn at_least(self: &Arc<Self>, position: Position) -> Result<Arc<Snapshot>> {
        let snapshot = self.cached();
        if snapshot.position >= position {
            return Ok(snapshot);
        }
        // This runs in a task of its own, so that the work is not lost to other callers if this one gives up.
        let replica = Arc::clone(self);
        tokio::spawn(async move { replica.catch_up(position).await }).await.map_err(Error::internal)?
    }

    async fn catch_up(&self, position: Position) -> Result<Arc<Snapshot>> {
        let _advancing = self.advancing.lock().await;
        let snapshot = self.cached();
        if snapshot.position >= position {
            return Ok(snapshot);
        }
        let limits = self.limits.for_stored_data();
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let compile = |rows: Vec<ChangeRow>| {
            let work = workers::run_unqueued(move || {
                rows.iter().map(|row| compile_change(row.decode()?, &limits)).collect::<Result<Vec<_>>>()
            });
            // Each part is compiled in a task of its own, so that it goes on while the part before it is applied.
            tokio::spawn(work).map(|joined| joined.map_err(Error::internal)?)
        };
        let mut parts = pin!(self.store.changes_after(snapshot.position).map_ok(compile).try_buffered(threads + 1));
        let mut next = Snapshot::clone(&snapshot);
        let mut documents = Vec::new();
        while let Some(changes) = parts.try_next().await? {
            documents.extend(changes.iter().filter(|change| change.kind == Kind::Knowledge).cloned());
            next = workers::run_unqueued(move || {
                changes.into_iter().for_each(|change| next.apply(change));
                Ok(next)
            })
            .await?;
        }
        if !documents.is_empty() {
            next = workers::run_unqueued(move || {
                next.set_knowledge(knowledge_after(&snapshot, &documents, &limits)?);
                Ok(next)
            })
            .await?;
        }
        let next = Arc::new(next);
        self.snapshot.store(Arc::clone(&next));
        Ok(next)
    }

    /// Awaits the commit of registry changes, and then makes `next`, which includes them, the current snapshot.
    pub(super) async fn advance(&self, next: Arc<Snapshot>, commit: impl Future<Output = Result<()>>) -> Result<()> {
        let _advancing = self.advancing.lock().await;
        commit.await?;
        self.snapshot.store(next);
        Ok(())
    }
}

/// Parses a stored entry, and compiles its filters, queries and schemas.
pub fn compile_change(StoredChange { kind, meta, content }: StoredChange, limits: &Limits) -> Result<RegistryChange> {
    let item = content.map(|content| EntryContent::decode(kind, &meta.id, content, limits)).transpose();
    let item =
        item.map_err(|error| Error::internal(format!("the stored {kind} `{}` cannot be read: {error}", meta.id)))?;
    Ok(RegistryChange { kind, meta, content: item })
}

fn knowledge_after(snapshot: &Snapshot, documents: &[RegistryChange], limits: &Limits) -> Result<Arc<Knowledge>> {
    let edits = documents.iter().map(|change| match &change.content {
        Some(EntryContent::Document(document, _)) => (&change.meta.id, Some(&**document)),
        _ => (&change.meta.id, None),
    });
    snapshot.knowledge_after_edits(&edits.collect::<Vec<_>>(), limits).map_err(Error::internal)
}
