//! This gateway's copy of the registry, kept in step with the log.
//!
//! The database is the truth, and the copy is an immutable [`Snapshot`] of it. To catch up, the replica reads the
//! changes after the snapshot's position, compiles them on worker threads, applies them to a clone, and swaps that in.
//!
//! Whenever it compares itself with the database, it also checks that the database has had its version. If not, changes
//! have been lost, and the gateway cuts itself off from the database until it has loaded it again.
//!
//! Any task may take the current snapshot, and never waits for it. Only one task at a time makes the next.

use std::pin::pin;
use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::{FutureExt, TryStreamExt};
use tokio::sync::Mutex;

use crate::broker::queues::{EventHistory, Queues};
use crate::engine::access::Policy;

use crate::engine::routing::{EntryContent, RegistryChange, Snapshot};
use crate::model::{EntryMetadata, Error, Kind, Limits, Position, RegistryVersion, Result};
use crate::runtime::workers;
use crate::storage::{ChangeRow, Database, PatchRow, Store, StoredChange};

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
    /// Reads the registry. If the database's history has the snapshot `known`, only the changes since then are read.
    pub async fn load(
        database: Database,
        limits: Limits,
        policy: Arc<Policy>,
        known: Option<Arc<Snapshot>>,
    ) -> Result<Arc<Self>> {
        let Database { store, queues } = database;
        let mut loaded = None;
        for start in known.into_iter().chain([Arc::new(Snapshot::new(policy))]) {
            loaded = apply_changes(&store, start, limits).await?;
            if loaded.is_some() {
                break;
            }
        }
        let snapshot = ArcSwap::new(loaded.ok_or_else(|| Error::internal("the registry has no beginning"))?);
        let queues = Queues::new(queues, limits);
        let history = EventHistory::new(store.clone(), limits);
        Ok(Arc::new(Self { store, queues, history, limits, snapshot, advancing: Mutex::default() }))
    }

    /// The current snapshot, at no cost. It may lack what another gateway has just written.
    pub fn cached(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// A snapshot with every change that was answered before this call, on any gateway. It costs a query.
    pub async fn fresh(self: &Arc<Self>) -> Result<Arc<Snapshot>> {
        let known = self.cached();
        // The query's future is large, and most of those who may call this never do.
        self.at_least(&known, Box::pin(self.store.registry_version()).await?).await
    }

    /// A snapshot that has every change up to `stored`, which the database had after this gateway had `known`.
    pub(super) async fn at_least(self: &Arc<Self>, known: &Snapshot, stored: RegistryVersion) -> Result<Arc<Snapshot>> {
        if known.position >= stored.position && known.version() != stored {
            return Err(self.store.report_lost_history());
        }
        let snapshot = self.cached();
        if snapshot.position >= stored.position {
            return Ok(snapshot);
        }
        // This runs in a task of its own, so that the work is not lost to other callers if this one gives up.
        let replica = Arc::clone(self);
        tokio::spawn(async move { replica.catch_up(stored.position).await }).await.map_err(Error::internal)?
    }

    async fn catch_up(&self, position: Position) -> Result<Arc<Snapshot>> {
        let _advancing = self.advancing.lock().await;
        let snapshot = self.cached();
        if snapshot.position >= position {
            return Ok(snapshot);
        }
        let next = apply_changes(&self.store, snapshot, self.limits).await?;
        let next = next.ok_or_else(|| self.store.report_lost_history())?;
        self.snapshot.store(Arc::clone(&next));
        Ok(next)
    }

    /// Reads the tables that a private copy of the registry wants, and does not have.
    pub async fn read_missing_tables(&self, snapshot: &mut Snapshot) -> Result<()> {
        for source in snapshot.wanted_tables() {
            if !snapshot.tables.contains_key(&source) {
                snapshot.tables.insert(source, self.store.read_table(source).await?.into());
            }
        }
        Ok(())
    }

    /// Awaits the commit of registry changes, and then makes `next`, which includes them, the current snapshot.
    pub(super) async fn advance(&self, next: Arc<Snapshot>, commit: impl Future<Output = Result<()>>) -> Result<()> {
        let _advancing = self.advancing.lock().await;
        commit.await?;
        self.snapshot.store(next);
        Ok(())
    }
}

/// The registry as it is stored, made from an earlier snapshot. Returns `None` if that is from another history.
async fn apply_changes(store: &Store, snapshot: Arc<Snapshot>, limits: Limits) -> Result<Option<Arc<Snapshot>>> {
    let Some(mut changes) = store.changes_after(snapshot.version()).await? else { return Ok(None) };
    let limits = limits.for_stored_data();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let compile = |rows: Vec<ChangeRow>| {
        let work = workers::run_unqueued(move || {
            rows.iter().map(|row| compile_change(row.decode()?, &limits)).collect::<Result<Vec<_>>>()
        });
        // Each part is compiled in a task of its own, so that it goes on while the part before it is applied.
        tokio::spawn(work).map(|joined| joined.map_err(Error::internal)?)
    };
    let mut next = Snapshot::clone(&snapshot);
    {
        let mut parts = pin!(changes.entries().map_ok(compile).try_buffered(threads + 1));
        while let Some(part) = parts.try_next().await? {
            next = workers::run_unqueued(move || {
                part.into_iter().for_each(|change| next.apply(change));
                Ok(next)
            })
            .await?;
        }
    }
    let patches = if next.documents.is_empty() { Vec::new() } else { changes.patches().await? };
    next.tables = changes.tables(next.wanted_tables(), &snapshot.tables).await?;
    let version = changes.version;
    drop(changes);
    workers::run_unqueued(move || {
        patches.into_iter().try_for_each(|row| apply_patch(&mut next, row))?;
        (next.position, next.stamp) = (version.position, version.stamp);
        let has_changed = next.update_knowledge(&limits).map_err(Error::internal)?.is_some();
        if has_changed || !next.tables.values().map(Arc::as_ptr).eq(snapshot.tables.values().map(Arc::as_ptr)) {
            next.knowledge_positions.elsewhere = next.position;
        }
        Ok(Some(Arc::new(next)))
    })
    .await
}

fn apply_patch(snapshot: &mut Snapshot, PatchRow { position, document, patch }: PatchRow) -> Result<()> {
    let entry = snapshot.documents.by_key(document).ok_or_else(|| Error::internal("a stored patch has no document"))?;
    let meta = EntryMetadata { position, ..entry.meta.clone() };
    let content = EntryContent::Patched(patch.apply_to(&entry.spec).map_err(Error::internal)?.into(), patch);
    snapshot.apply(RegistryChange { kind: Kind::Knowledge, meta, content: Some(content) });
    Ok(())
}

/// Parses a stored entry, and compiles its filters, queries and schemas.
pub fn compile_change(StoredChange { kind, meta, content }: StoredChange, limits: &Limits) -> Result<RegistryChange> {
    let item = content.map(|content| EntryContent::decode(kind, &meta.id, content, limits)).transpose();
    let item =
        item.map_err(|error| Error::internal(format!("the stored {kind} `{}` cannot be read: {error}", meta.id)))?;
    Ok(RegistryChange { kind, meta, content: item })
}
