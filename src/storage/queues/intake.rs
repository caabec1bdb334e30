//! Distributing the intake: copying the entries of the latest commits to the chunks of their queues.
//!
//! The one row of `intake_head` says how far that has got. It moves in the same transaction as the copies are made, so
//! each entry is in exactly one of the two places. Such a transaction therefore needs no sync of its own: if it is lost,
//! it is done again. It never passes a commit that is in flight. The intake's rows stay a little longer, until their
//! tallies have been applied.

use std::time::Instant;

use hashbrown::HashSet;
use tokio::sync::Mutex;

use super::chunks::{BATCH_CHUNKS, decode_chunk, insert_entries};
use super::rewrite::{Rewrite, lock_queues};
use crate::model::{Key, Position, Result};
use crate::storage::backend::{Connection, Dialect, Durability, query, values, wait_for_writer};
use crate::storage::{LogWriter, Store};

/// A moment at which the queues were up to date.
#[derive(Clone, Copy)]
pub(in crate::storage) struct QueueView {
    /// All entries up to this position have been distributed.
    pub distributed: Position,
    /// The database's time, in milliseconds since 1970.
    pub clock: i64,
}

/// Lets one caller in this process distribute at a time. Otherwise all connections that write could be waiting for the
/// intake's lock, and none would be left for commits. It has how far the last caller got, and when.
pub type Distribution = Mutex<Option<(Position, Instant)>>;

/// Takes the intake's lock until the transaction ends, and returns how far it has been distributed.
pub async fn lock_intake(transaction: &mut Connection) -> Result<Position> {
    let sql = match transaction.dialect() {
        Dialect::Sqlite => "SELECT distributed FROM intake_head",
        Dialect::Postgres => "SELECT distributed FROM intake_head FOR UPDATE",
    };
    query(sql, []).fetch_one(transaction).await?.position("distributed")
}

/// The rows of the intake that a transaction may distribute.
struct Undistributed {
    after: Position,
    up_to: Position,
}

/// Waits for the commits in flight, and then does the same as [`lock_intake`]. The order matters, as a lane may need the
/// intake's lock. Postgres works out a row's columns before it locks the row.
async fn lock_for_distribution(transaction: &mut Connection) -> Result<Undistributed> {
    let sql = match transaction.dialect() {
        Dialect::Sqlite => "SELECT distributed, (SELECT position FROM log_watermark) AS watermark FROM intake_head",
        Dialect::Postgres => {
            "SELECT distributed, (SELECT position FROM log_watermark) AS watermark FROM intake_head FOR UPDATE"
        }
    };
    let row = query(sql, []).fetch_one(transaction).await?;
    Ok(Undistributed { after: row.position("distributed")?, up_to: row.position("watermark")? })
}

/// Distributes a batch of the rows, moves past them, and returns whether there may be more. An entry
/// that is among the `delivered` is taken out of that set instead.
async fn distribute_batch(
    transaction: &mut Connection,
    Undistributed { after: distributed, up_to }: &mut Undistributed,
    delivered: &mut HashSet<(Key, Position)>,
) -> Result<bool> {
    let sql = "SELECT position, entries FROM intake WHERE position > $1 AND position <= $2 ORDER BY position LIMIT $3";
    let rows = query(sql, values![*distributed, *up_to, BATCH_CHUNKS]).fetch_all(&mut *transaction).await?;
    let Some(last) = rows.last() else { return Ok(false) };
    *distributed = last.position("position")?;
    let mut entries = Vec::new();
    let mut rewrite = Rewrite::default();
    for row in &rows {
        if row.optional_bytes("entries")?.is_none() {
            continue;
        }
        for entry in decode_chunk(row)?.entries {
            match delivered.remove(&(entry.consumer, entry.position())) {
                true => rewrite.remove(&entry),
                false => entries.push(entry),
            }
        }
        tokio::task::consume_budget().await;
    }
    insert_entries(transaction, entries).await?;
    rewrite.write(transaction).await?;
    query("UPDATE intake_head SET distributed = $1", values![*distributed]).execute(transaction).await?;
    Ok(rows.len() == BATCH_CHUNKS)
}

/// Locks the intake, and distributes all of it but the `delivered`. Those that it finds there are taken out of the set.
pub(super) async fn distribute_all(
    transaction: &mut Connection,
    delivered: &mut HashSet<(Key, Position)>,
) -> Result<()> {
    let rest = lock_for_distribution(transaction).await?;
    distribute(transaction, rest, delivered).await
}

async fn distribute(
    transaction: &mut Connection,
    mut rest: Undistributed,
    delivered: &mut HashSet<(Key, Position)>,
) -> Result<()> {
    while rest.after < rest.up_to && distribute_batch(transaction, &mut rest, delivered).await? {}
    Ok(())
}

impl Store {
    /// Distributes what has been committed. Whoever adds many keyed entries in many commits calls this between them. Each
    /// such entry gets a chunk of its own, so a second's worth would make one long transaction.
    pub async fn distribute_intake(&self) -> Result<()> {
        self.distribute().await.map(drop)
    }

    /// How far the intake has been distributed so far.
    pub(super) async fn distributed(&self) -> Result<QueueView> {
        let row = query("SELECT distributed, ms FROM intake_head, clock", []).fetch_one(&self.readers).await?;
        Ok(QueueView { distributed: row.position("distributed")?, clock: row.integer("ms")? })
    }

    /// Distributes all that was committed before this call. If nothing is waiting, that takes one read.
    pub(in crate::storage) async fn distribute(&self) -> Result<QueueView> {
        let sql = "SELECT distributed, (SELECT MAX(position) FROM intake) AS newest, ms FROM intake_head, clock";
        let asked = Instant::now();
        let row = query(sql, []).fetch_one(&self.readers).await?;
        let mut distributed = row.position("distributed")?;
        if let Some(newest) = row.optional_integer("newest")?.map(Position).filter(|newest| *newest > distributed) {
            let mut last = wait_for_writer(self.distribution.lock()).await?;
            distributed = match *last {
                // Of many callers at once, the first does the work, and the others find it done. An older outcome is
                // not trusted, as a crash of the database may have undone it.
                Some((reached, time)) if reached >= newest && time > asked => reached,
                _ => last.insert((self.distribute_up_to(newest).await?, Instant::now())).0,
            };
        }
        Ok(QueueView { distributed, clock: row.integer("ms")? })
    }

    /// Distributes at least up to `newest`, with a transaction for each batch, and returns how far it got.
    async fn distribute_up_to(&self, newest: Position) -> Result<Position> {
        loop {
            let mut transaction = self.writers.begin_with(Durability::Deferred).await?;
            let mut rest = lock_for_distribution(&mut transaction).await?;
            let has_more =
                rest.after < newest && distribute_batch(&mut transaction, &mut rest, &mut HashSet::new()).await?;
            transaction.commit().await?;
            if !has_more || rest.after >= newest {
                return Ok(rest.after);
            }
        }
    }
}

impl LogWriter {
    /// Locks the intake and distributes it, with what this transaction has added to it.
    pub(in crate::storage) async fn lock_intake(&mut self) -> Result<()> {
        self.has_edited_queues = true;
        if self.is_in_lane() {
            // It waits only for earlier commits, as later ones may be waiting for it.
            let wait = query("SELECT wait_for_appends($1)", values![self.start()]);
            wait.fetch_one(&mut self.transaction).await?;
        }
        let rest = Undistributed { after: lock_intake(&mut self.transaction).await?, up_to: self.position };
        distribute(&mut self.transaction, rest, &mut HashSet::new()).await
    }

    /// Locks queues for editing, with all their entries in their chunks.
    pub(in crate::storage) async fn lock_queues(&mut self, consumers: Vec<Key>) -> Result<()> {
        self.lock_intake().await?;
        lock_queues(&mut self.transaction, consumers).await
    }
}
