//! Brings routes up to date with keyed sources after a registry change, without keeping others from committing.
//!
//! A new route is sent the current records that it matches, and a route that no longer matches a record that it holds is
//! sent a removal. The change's own transaction does as much of that as takes a moment. What is left is stored with the
//! change, as a job.
//!
//! A job reads and matches pages of records without the log's lock. It takes the lock only for the keys that turn out to
//! need something sent, does those again under it, and commits their notifications with its cursor. So nothing is
//! missed or sent twice, whichever gateway finishes it. A record that is published meanwhile goes its usual way, and
//! the job skips it.
//!
//! The same step matches single records again when time alone may have changed a filter's result.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::CommitLog;
use super::transaction::{LogTransaction, block_on};
use crate::engine::routing::{CatchUp, Reconciler, Snapshot};
use crate::model::{Result, now};
use crate::runtime::workers;
use crate::storage::{CatchUpCursor, CatchUpKey};

/// How long one transaction goes on matching records.
const MAX_STEP_TIME: Duration = Duration::from_millis(20);
/// How many notifications it goes on up to, as writing them takes time as well.
const MAX_STEP_NOTIFICATIONS: usize = 1024;
const STEP_KEYS: usize = 512;
/// How many keys are read at once without the lock, and for how long they are matched.
const SEARCH_KEYS: usize = 4096;
const MAX_SEARCH_TIME: Duration = Duration::from_millis(500);
/// A job that has not moved for this long has lost its gateway.
const STALL_TIME: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A catch-up that is stored, and not finished.
pub struct CatchUpJob {
    catch_up: Arc<CatchUp>,
    cursor: CatchUpCursor,
}

impl LogTransaction {
    /// Does the first part of a catch-up, and stores the rest, if any. `snapshot` is the registry after the change. Call
    /// this inside [`Self::run_blocking`].
    pub fn start_catch_up(&mut self, mut catch_up: CatchUp, snapshot: &Snapshot) -> Result<Option<CatchUpJob>> {
        if catch_up.is_empty() {
            return Ok(None);
        }
        let deadline = Instant::now() + MAX_STEP_TIME;
        catch_up.position = self.journal.position;
        let (of_lookups, lookups) = catch_up.split_off_lookups(snapshot);
        let keys = block_on(self.writer.look_up_catch_up_keys(&lookups))?;
        let mut done = 0;
        while done < keys.len() {
            done += self.reconcile(&of_lookups, snapshot, &keys[done..])?;
            block_on(self.write_page())?;
        }

        let mut next = Some(CatchUpCursor::default()).filter(|_| !catch_up.is_empty());
        while let Some(cursor) = next {
            let page = block_on(self.writer.catch_up_page(&catch_up, cursor, STEP_KEYS))?;
            let done = self.reconcile(&catch_up, snapshot, &page.keys)?;
            next = if done == page.keys.len() { page.next } else { Some(page.keys[done - 1].cursor) };
            match next {
                Some(cursor) if Instant::now() > deadline || done < page.keys.len() => {
                    block_on(self.writer.save_catch_up(&catch_up, cursor))?;
                    return Ok(Some(CatchUpJob { catch_up: catch_up.into(), cursor }));
                }
                Some(_) => block_on(self.write_page())?,
                None => {}
            }
        }
        Ok(None)
    }

    /// Reconciles the first few `keys`, and at least one, and returns how many.
    fn reconcile(&mut self, catch_up: &CatchUp, snapshot: &Snapshot, keys: &[CatchUpKey]) -> Result<usize> {
        if keys.is_empty() {
            return Ok(0);
        }
        let states = block_on(self.writer.record_states(catch_up, &keys[..keys.len().min(STEP_KEYS)]))?;
        // Only the matching is timed. Otherwise a slow database would leave time for one key in each step.
        let deadline = Instant::now() + MAX_STEP_TIME;
        let limits = self.limits();
        let reconciler = Reconciler::new(snapshot, catch_up, &limits);
        let last_position = self.journal.position.0 + MAX_STEP_NOTIFICATIONS as i64;
        let mut unwanted = Vec::new();
        let mut done = 0;
        for state in states {
            unwanted.extend(reconciler.send(state, &mut self.journal));
            self.write_page_if_full()?;
            done += 1;
            if self.journal.position.0 + unwanted.len() as i64 >= last_position || Instant::now() > deadline {
                break;
            }
        }
        unwanted.sort_by_key(|it| it.sent.position);
        for unwanted in unwanted {
            reconciler.withdraw(unwanted, &mut self.journal);
            self.write_page_if_full()?;
        }
        Ok(done)
    }
}

impl CommitLog {
    /// Carries out a job in the background, and waits for its end, but no longer than `patience`.
    pub async fn finish_catch_up(self: &Arc<Self>, job: CatchUpJob, patience: Duration) {
        let position = job.catch_up.position;
        let task = self.spawn_catch_up(job);
        let finished = async {
            let _ = task.await;
            // Another gateway may have taken it over.
            while self.replica.store.unfinished_catch_ups().await.is_ok_and(|all| all.contains(&position)) {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        let _ = tokio::time::timeout(patience, finished).await;
    }

    /// Matches again the keyed records whose time for that has come, some in each transaction, until none is left.
    pub async fn recheck_records(self: &Arc<Self>) -> Result<()> {
        while self.replica.store.has_due_rechecks(now()).await? {
            let mut log = self.begin().await?;
            let keys = log.writer().take_due_rechecks(now()).await?;
            let recheck = move |log: &mut LogTransaction| {
                let snapshot = Arc::clone(&log.snapshot);
                let sources: BTreeSet<_> = keys.iter().map(|key| key.source).collect();
                let catch_up = CatchUp { position: log.journal.position, ..CatchUp::of_clock(sources, &snapshot) };
                let mut done = 0;
                while done < keys.len() && !catch_up.is_empty() {
                    done += log.reconcile(&catch_up, &snapshot, &keys[done..])?;
                }
                Ok(())
            };
            log.run_blocking(recheck).await?.0.commit().await?;
        }
        Ok(())
    }

    /// Takes on the jobs that a gateway has left unfinished.
    pub async fn resume_catch_ups(self: &Arc<Self>) -> Result<()> {
        for (catch_up, cursor) in self.replica.store.claim_stalled_catch_ups(STALL_TIME).await? {
            self.spawn_catch_up(CatchUpJob { catch_up: catch_up.into(), cursor });
        }
        Ok(())
    }

    pub(super) fn spawn_catch_up(self: &Arc<Self>, job: CatchUpJob) -> JoinHandle<()> {
        tokio::spawn(Arc::clone(self).run_catch_up(job))
    }

    async fn run_catch_up(self: Arc<Self>, CatchUpJob { catch_up, cursor }: CatchUpJob) {
        let running = || self.running_catch_ups.lock().unwrap_or_else(PoisonError::into_inner);
        // A job that is waiting behind others looks stalled too.
        if !running().insert(catch_up.position) {
            return;
        }
        let mut next = Some(cursor);
        while let Some(cursor) = next {
            next = self.advance_catch_up(&catch_up, cursor).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "sending current records along changed routes is held up, and is tried again");
                None
            });
        }
        running().remove(&catch_up.position);
    }

    /// Goes through some keys. Returns where to go on, or `None` if the job has ended or is being done elsewhere.
    async fn advance_catch_up(
        self: &Arc<Self>,
        catch_up: &Arc<CatchUp>,
        mut cursor: CatchUpCursor,
    ) -> Result<Option<CatchUpCursor>> {
        let (mut keys, end) = self.find_outdated_keys(catch_up, cursor).await?;
        if keys.is_empty() {
            let has_moved = self.replica.store.move_catch_up(catch_up.position, cursor, end).await?;
            return Ok(end.filter(|_| has_moved));
        }
        let mut step_keys = STEP_KEYS;
        loop {
            let _step = self.catch_up_step.lock().await;
            let job = Arc::clone(catch_up);
            let reconcile = move |log: &mut LogTransaction| {
                let snapshot = Arc::clone(&log.snapshot);
                let done = log.reconcile(&job, &snapshot, &keys[..keys.len().min(step_keys)])?;
                let last = keys.drain(..done).next_back();
                Ok((if keys.is_empty() { end } else { last.map(|key| key.cursor) }, keys, done))
            };
            let (mut log, (next, rest, done)) = self.begin().await?.run_blocking(reconcile).await?;
            if !log.writer().move_catch_up(catch_up.position, cursor, next).await? {
                return Ok(None);
            }
            log.commit().await?;
            self.replica.store.distribute_intake().await?;
            // Keys that a step reads and has no time for are read again.
            step_keys = 2 * done;
            match next {
                Some(next) if !rest.is_empty() => (cursor, keys) = (next, rest),
                _ => return Ok(next),
            }
        }
    }

    /// The next keys for which something seems to have to be sent, and the cursor after the last that was looked at.
    ///
    /// A key that is skipped here cannot be missed. If its record or the registry changes later, that change sees to it.
    async fn find_outdated_keys(
        &self,
        catch_up: &Arc<CatchUp>,
        cursor: CatchUpCursor,
    ) -> Result<(Vec<CatchUpKey>, Option<CatchUpCursor>)> {
        let _step = self.catch_up_step.lock().await;
        let snapshot = self.replica.fresh().await?;
        let page = self.replica.store.catch_up_page(catch_up, cursor, SEARCH_KEYS).await?;
        let states = self.replica.store.record_states(catch_up, &page.keys).await?;
        let catch_up = Arc::clone(catch_up);
        let limits = self.replica.limits;
        workers::run_unqueued(move || {
            let reconciler = Reconciler::new(&snapshot, &catch_up, &limits);
            let deadline = Instant::now() + MAX_SEARCH_TIME;
            let mut rest = page.keys.into_iter();
            let mut outdated = Vec::new();
            let mut last = cursor;
            for (state, key) in states.into_iter().zip(rest.by_ref()) {
                last = key.cursor;
                outdated.extend(reconciler.would_send(state).then_some(key));
                if Instant::now() > deadline {
                    break;
                }
            }
            Ok((outdated, if rest.len() == 0 { page.next } else { Some(last) }))
        })
        .await
    }
}
