//! One transaction on the log that writes its journal in pages, so that memory does not grow with records times routes.
//!
//! The work is plain code on a thread of its own, which [turns the page](PagedLog::turn) between two records and then
//! waits for the database. Of keyed sources it keeps only the holdings of the next few keys in memory.

mod catch_up;
mod removal;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::broker::delivery::{Delivery, Written};
use crate::engine::routing::{Holding, Journal, Keys, Ledger, Snapshot};
use crate::model::{Error, Key, Result};
use crate::runtime::workers;
use crate::storage::LogWriter;

/// Roughly what one page's journal may take in memory, and likewise the holdings that are read for it.
const PAGE_BYTES: usize = 16 << 20;
/// The most records whose holdings are read at once.
const MAX_LOOKAHEAD: usize = 1024;
/// Patterns get one commit's records in the order of their times, so inputs wait for the last page, up to this many.
const MAX_WAITING_INPUTS: usize = 1_000_000;
/// Postgres ends a transaction that is idle for 25 seconds.
const MAX_IDLE: Duration = Duration::from_secs(2);

pub struct PagedLog {
    pub log: LogWriter,
    /// The page that is not written yet.
    pub journal: Journal,
    pub ledger: Ledger,
    written: Written,
    last_keep_alive: Instant,
    /// What the holdings that were read into the ledger take.
    holding_bytes: usize,
    lookahead: usize,
    /// While work [runs](Self::run): it is cancelled once nobody waits for that work.
    running: Option<CancellationToken>,
}

/// Waits for the database from the thread that [`PagedLog::run`] gives.
fn wait<T>(statement: impl Future<Output = T>) -> T {
    Handle::current().block_on(statement)
}

impl PagedLog {
    /// From here on, only its journal may take positions.
    pub fn new(log: LogWriter) -> Self {
        Self {
            journal: log.journal(),
            log,
            ledger: Ledger::default(),
            written: Written::default(),
            last_keep_alive: Instant::now(),
            holding_bytes: 0,
            lookahead: MAX_LOOKAHEAD,
            running: None,
        }
    }

    /// Reads the state of some keys into the ledger, with the holdings of those that are changing if they are few.
    pub async fn read_state(&mut self, source: Key, keys: &Keys) -> Result<()> {
        self.log.read_records(&mut self.ledger, source, keys).await?;
        let changing = keys.changing.iter().map(String::as_str).collect();
        self.read_holdings(source, changing, PAGE_BYTES.saturating_sub(self.holding_bytes)).await.map(drop)
    }

    /// Says whether they fit in `max_bytes`. If not, it takes none.
    async fn read_holdings(&mut self, source: Key, keys: Vec<&str>, max_bytes: usize) -> Result<bool> {
        let Some(holdings) = self.log.holdings_within(source, &keys, max_bytes).await? else { return Ok(false) };
        self.holding_bytes += holdings.iter().map(Holding::bytes).sum::<usize>();
        self.ledger.add_holdings(source, &keys, holdings);
        Ok(true)
    }

    /// Runs work that may turn pages.
    pub async fn run<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Self) -> Result<T> + Send + 'static,
    ) -> Result<(Self, T)> {
        let _waiting = self.running.insert(CancellationToken::new()).clone().drop_guard();
        workers::at_once(move || {
            let outcome = work(&mut self)?;
            self.running = None;
            Ok((self, outcome))
        })
        .await
    }

    /// Writes the page if it is full, and keeps the transaction alive. Outside [`Self::run`], all stays on one page.
    pub fn turn(&mut self) -> Result<()> {
        let Some(running) = &self.running else { return Ok(()) };
        if running.is_cancelled() {
            return Err(Error::internal("the commit was abandoned"));
        }
        if self.journal.bytes() > PAGE_BYTES {
            wait(self.write_page())?;
        }
        if self.last_keep_alive.elapsed() > MAX_IDLE {
            wait(self.log.keep_alive())?;
            self.last_keep_alive = Instant::now();
        }
        Ok(())
    }

    pub async fn write_page(&mut self) -> Result<()> {
        let Journal { inputs, ended, .. } = &mut self.journal;
        let can_wait = inputs.len() + ended.len() < MAX_WAITING_INPUTS;
        let waiting = can_wait.then(|| (std::mem::take(inputs), std::mem::take(ended)));
        self.log.write(&self.journal).await?;
        self.written.add(&self.journal);
        self.journal = self.log.journal();
        (self.journal.inputs, self.journal.ended) = waiting.unwrap_or_default();
        self.ledger.forget_holdings();
        self.holding_bytes = 0;
        Ok(())
    }

    /// Enters items in their order. For each, the ledger has the holdings of the keys that `keys_of` gives.
    pub fn enter_each<T>(
        &mut self,
        items: Vec<T>,
        keys_of: impl Fn(&T) -> Vec<(Key, &str)>,
        mut enter: impl FnMut(T, &mut Ledger, &mut Journal) -> Result<()>,
    ) -> Result<()> {
        let mut items = VecDeque::from(items);
        while let Some(item) = items.pop_front() {
            if !keys_of(&item).into_iter().all(|(source, key)| self.ledger.has_holdings(source, key)) {
                self.read_ahead(std::iter::once(&item).chain(&items).map(&keys_of))?;
            }
            enter(item, &mut self.ledger, &mut self.journal)?;
            self.turn()?;
        }
        Ok(())
    }

    /// Reads the holdings for the next item, and for as many after it as fit.
    fn read_ahead<'k>(&mut self, upcoming: impl Iterator<Item = Vec<(Key, &'k str)>> + Clone) -> Result<()> {
        if self.holding_bytes > PAGE_BYTES / 2 {
            wait(self.write_page())?;
        }
        loop {
            let mut lacking = BTreeMap::<Key, BTreeSet<&str>>::new();
            let keys = upcoming.clone().take(self.lookahead).flatten();
            for (source, key) in keys.filter(|(source, key)| !self.ledger.has_holdings(*source, key)) {
                lacking.entry(source).or_default().insert(key);
            }
            let mut fits = true;
            for (source, keys) in lacking {
                let room = if self.lookahead == 1 { usize::MAX } else { PAGE_BYTES.saturating_sub(self.holding_bytes) };
                fits = fits && wait(self.read_holdings(source, keys.into_iter().collect(), room))?;
            }
            if fits {
                let is_light = self.holding_bytes < PAGE_BYTES / 4;
                self.lookahead = if is_light { (2 * self.lookahead).min(MAX_LOOKAHEAD) } else { self.lookahead };
                return Ok(());
            }
            self.lookahead = (self.lookahead / 4).max(1);
        }
    }

    /// Writes the last page. The caller commits, and then has [`Delivery`] announce what was written.
    pub async fn finish(mut self) -> Result<(LogWriter, Written)> {
        self.log.write(&self.journal).await?;
        self.written.add(&self.journal);
        Ok((self.log, self.written))
    }

    pub async fn commit(self, delivery: &Arc<Delivery>, snapshot: &Snapshot) -> Result<()> {
        let (log, written) = self.finish().await?;
        log.commit().await?;
        delivery.announce(snapshot, written);
        Ok(())
    }
}
