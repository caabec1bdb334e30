//! A transaction on the log, which writes its journal in pages so that memory does not grow with records times routes.
//!
//! A small transaction fills one journal, which the commit writes. A large one does its work in
//! [`LogTransaction::run_blocking`]: plain code on a thread of its own, which calls
//! [`LogTransaction::write_page_if_full`] between two records and then waits for the database. All pages belong to one
//! database transaction, so they are committed together or not at all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::Turn;
use super::originals::{OriginalChanges, Originals};
use super::summary::CommitSummary;
use super::tables::TableEdits;
use crate::broker::queues::Committed;
use crate::engine::routing::{Journal, KeyLedger, Snapshot};
use crate::model::{Error, Id, Key, Limits, Position, Result};
use crate::runtime::workers;
use crate::storage::{IdempotencyReceipt, LogWriter, QueueChanges};

/// Roughly what one page's journal may take in memory. The `SentRecord`s that are read for it may take as much again.
pub(super) const PAGE_BYTES: usize = 16 << 20;
/// The most keys whose `SentRecord`s are read at once.
pub(super) const MAX_LOOKAHEAD: usize = 1024;
/// Patterns must get one commit's records in the order of their times. So stream inputs are held back until the last
/// page, up to this many.
const MAX_WAITING_INPUTS: usize = 1_000_000;
/// How long the lock is at first kept while this gateway catches up with the others' changes.
const MAX_CATCH_UP_UNDER_LOCK: Duration = Duration::from_millis(50);

/// Holds the log's lock until it is committed or dropped.
pub struct LogTransaction {
    /// The registry as it stood when the lock was taken.
    pub snapshot: Arc<Snapshot>,
    /// The page that is not written yet.
    pub journal: Journal,
    /// The state of the keyed records that have been [read](Self::read_records).
    pub ledger: KeyLedger,
    pub(super) writer: LogWriter,
    pub(super) turn: Turn,
    summary: CommitSummary,
    pub(super) table_edits: TableEdits,
    originals: Originals,
    /// Whether it is made for a publisher, who can be refused. One that has the log to itself from the start is not.
    pub(super) is_requested: bool,
    /// The queues that the pages so far have changed.
    changed_queues: HashSet<Key>,
    /// The memory of the `SentRecord`s in the ledger.
    pub(super) sent_record_bytes: usize,
    /// How many keys the next read of `SentRecord`s is for. It adapts to their size.
    pub(super) lookahead: usize,
    /// Set during [`Self::run_blocking`], and cancelled once nobody waits for that work.
    running: Option<CancellationToken>,
}

/// Waits for the database. It may be called only from the work of [`LogTransaction::run_blocking`].
pub fn block_on<T>(statement: impl Future<Output = T>) -> T {
    Handle::current().block_on(statement)
}

fn fits_in_lane(sources: &[Key], snapshot: &Snapshot) -> bool {
    let is_released = |key: Key| snapshot.sources.by_key(key).is_some_and(|it| snapshot.is_released(&it.meta.id));
    sources.iter().all(|key| !snapshot.tables.contains_key(key) && !is_released(*key))
}

impl Turn {
    /// Waits for the log's lock, and brings this gateway's copy of the registry up to date under it.
    pub async fn begin(self) -> Result<LogTransaction> {
        self.begin_with(None).await
    }

    /// As [`Self::begin`], for publications. They share the lock with those of other gateways, and have only the records
    /// of `keyed_sources` to themselves. Call [`LogTransaction::claim_positions`] before anything is added.
    ///
    /// If one of the sources is a table or has releases, the transaction has the log to itself after all, as it may change
    /// the registry or other sources.
    pub async fn begin_in_lane(self, keyed_sources: &[Key]) -> Result<LogTransaction> {
        let mut log = self.begin_with(Some(keyed_sources)).await?;
        log.is_requested = true;
        Ok(log)
    }

    async fn begin_with(self, lane: Option<&[Key]>) -> Result<LogTransaction> {
        let replica = &self.log.replica;
        let mut patience = MAX_CATCH_UP_UNDER_LOCK;
        loop {
            let lane = lane.filter(|sources| fits_in_lane(sources, &replica.cached()));
            let writer = match lane {
                Some(sources) => replica.store.lock_sources(sources).await?,
                None => replica.store.lock_log().await?,
            };
            self.check_continuity(writer.start())?;
            let version = writer.registry_version();
            let known = replica.cached();
            if let Ok(snapshot) = tokio::time::timeout(patience, replica.at_least(&known, version)).await {
                let snapshot = snapshot?;
                if lane.is_none_or(|sources| fits_in_lane(sources, &snapshot)) {
                    return Ok(LogTransaction::new(self, writer, snapshot));
                }
                continue;
            }
            // It takes too long for every gateway to wait, as it does when the knowledge has changed.
            drop(writer);
            replica.at_least(&known, version).await?;
            patience *= 2;
        }
    }
}

impl LogTransaction {
    fn new(turn: Turn, writer: LogWriter, snapshot: Arc<Snapshot>) -> Self {
        Self {
            snapshot,
            journal: writer.journal(),
            ledger: KeyLedger::default(),
            writer,
            turn,
            summary: CommitSummary::default(),
            table_edits: TableEdits::default(),
            originals: Originals::default(),
            is_requested: false,
            changed_queues: HashSet::new(),
            sent_record_bytes: 0,
            lookahead: MAX_LOOKAHEAD,
            running: None,
        }
    }

    pub fn limits(&self) -> Limits {
        self.turn.log.replica.limits
    }

    /// The writer for statements that must be atomic with the journal. They do not see a page until it is
    /// [written](Self::flush).
    pub fn writer(&mut self) -> &mut LogWriter {
        &mut self.writer
    }

    /// Waits for the next positions. From here until its last page is written, other gateways wait for a lane, so read
    /// first.
    pub async fn claim_positions(&mut self) -> Result<()> {
        self.writer.claim_positions().await?;
        self.journal = self.writer.journal();
        Ok(())
    }

    /// Takes a position for a registry change. Events and notifications get theirs from the journal.
    pub fn next_position(&mut self) -> Position {
        self.journal.next_position()
    }

    /// What has happened since the last call in the sources that have releases.
    pub fn take_original_changes(&mut self) -> BTreeMap<Id, OriginalChanges> {
        self.originals.collect(&self.journal, &self.snapshot);
        self.originals.take(&self.ledger, &self.snapshot)
    }

    /// Notes that the writer has changed some queues, whose senders must then read them again.
    pub fn note_edited_queues(&mut self, consumers: impl IntoIterator<Item = Key>) {
        self.changed_queues.extend(consumers);
    }

    /// Runs work that may be long, or may fill several pages, on a thread of its own.
    pub async fn run_blocking<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Self) -> Result<T> + Send + 'static,
    ) -> Result<(Self, T)> {
        let _cancel_on_drop = self.running.insert(CancellationToken::new()).clone().drop_guard();
        workers::run_unqueued(move || {
            let outcome = work(&mut self)?;
            self.running = None;
            Ok((self, outcome))
        })
        .await
    }

    /// Writes the page if it is full. Outside [`Self::run_blocking`] it does nothing, as it must not block there.
    pub(super) fn write_page_if_full(&mut self) -> Result<()> {
        let Some(running) = &self.running else { return Ok(()) };
        if running.is_cancelled() {
            return Err(Error::internal("the commit was abandoned"));
        }
        if self.journal.bytes() > PAGE_BYTES {
            block_on(self.write_page())?;
        }
        Ok(())
    }

    /// As [`Self::flush`], but the inputs of streams are carried over to the next page while they are few enough.
    pub async fn write_page(&mut self) -> Result<()> {
        let Journal { inputs, ended_records: ended, .. } = &mut self.journal;
        if inputs.len() + ended.len() >= MAX_WAITING_INPUTS {
            return self.flush().await;
        }
        let inputs = std::mem::take(inputs);
        let ended = std::mem::take(ended);
        self.flush().await?;
        self.journal.inputs = inputs;
        self.journal.ended_records = ended;
        Ok(())
    }

    /// Writes the whole journal, so that later statements see it, and starts an empty one.
    pub async fn flush(&mut self) -> Result<()> {
        let changes = self.write_journal(false).await?;
        self.start_page(changes);
        Ok(())
    }

    /// Goes on after a page that has made these changes.
    fn start_page(&mut self, QueueChanges { added, edited }: QueueChanges) {
        self.changed_queues.extend(added.iter().map(|entry| entry.consumer).chain(edited));
        self.journal = self.writer.journal();
        self.originals.start_page();
        self.ledger.forget_sent_records();
        self.sent_record_bytes = 0;
    }

    async fn write_journal(&mut self, is_last: bool) -> Result<QueueChanges> {
        self.summary.add(&self.journal);
        self.originals.collect(&self.journal, &self.snapshot);
        self.table_edits.add(&self.journal, &self.snapshot);
        self.writer.write(&self.journal, is_last).await
    }

    /// Makes all that was added durable, hands its notifications to their senders, and wakes the queues that have grown.
    pub async fn commit(self) -> Result<()> {
        self.commit_with_receipts(&[]).await.map(drop)
    }

    /// As [`Self::commit`], with the answers to idempotent requests. If another gateway has just stored one of the same
    /// name, it writes nothing and returns `false`.
    pub async fn commit_with_receipts(mut self, receipts: &[IdempotencyReceipt]) -> Result<bool> {
        let changes = self.write_journal(true).await?;
        if !self.writer.write_receipts(receipts).await? {
            return Ok(false);
        }
        if self.table_edits.is_empty() {
            return self.finish(changes, None).await.map(|()| true);
        }
        self.start_page(changes);
        Box::pin(self.commit_tables()).await.map(|()| true)
    }

    /// As [`Self::commit`], for a transaction that has written registry changes. `next` is the registry with those
    /// changes, and becomes the current snapshot.
    pub(super) async fn commit_as(mut self, next: Arc<Snapshot>) -> Result<()> {
        let changes = self.write_journal(true).await?;
        self.finish(changes, Some(next)).await
    }

    async fn finish(self, QueueChanges { added, mut edited }: QueueChanges, next: Option<Arc<Snapshot>>) -> Result<()> {
        let Self { turn, writer, summary, snapshot, journal, changed_queues, .. } = self;
        let start = writer.start();
        let end = writer.position();
        match &next {
            Some(next) => turn.log.replica.advance(Arc::clone(next), writer.commit()).await?,
            None => writer.commit().await?,
        }
        let snapshot = &next.unwrap_or(snapshot);
        edited.extend(changed_queues);
        let committed =
            Committed { after: start, up_to: end, events: &journal.events, added: &added, edited: &edited, snapshot };
        turn.announce(&committed, summary);
        Ok(())
    }
}
