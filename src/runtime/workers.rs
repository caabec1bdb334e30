//! Threads for work that computes: parsing, reasoning, matching and queries.
//!
//! Such work would stall the async threads, so it runs on tokio's blocking pool, and is shared fairly among principals.
//! A principal's first job has a pool of turns that further jobs cannot take. Further jobs share a smaller pool, of which
//! one principal gets only half. So however many slow requests one principal makes, another's starts at once. A job is
//! stopped once its caller has gone.
//!
//! Handing a job to another thread costs more than a small event does. So a job that is likely to be short is first
//! tried on the spot, under an allowance of steps, and goes to a worker only if it turns out to need more.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::engine::budget::{Interest, while_wanted, within_allowance};
use crate::model::{Error, ErrorKind, Owner, Result};

/// More than the cores, so that a few long jobs do not hold up all the short ones.
const FIRST_JOBS_PER_CORE: usize = 8;
const FURTHER_JOBS_PER_CORE: usize = 2;
/// The steps that a job may take on an async thread. They come to a few hundred microseconds.
const INLINE_STEPS: u64 = 10_000;
/// Steps do not cover all work, so the time is watched as well.
const MAX_INLINE_TIME: Duration = Duration::from_millis(1);
/// After a try that was abandoned or too slow, no job is tried for this many times as long as it took.
const PAUSE_FACTOR: u32 = 4;

/// Turns for first jobs and for further jobs, of one principal or of all.
struct Turns {
    first: Arc<Semaphore>,
    further: Arc<Semaphore>,
}

impl Turns {
    fn new(first: usize, further: usize) -> Arc<Self> {
        Arc::new(Self { first: Semaphore::new(first).into(), further: Semaphore::new(further).into() })
    }
}

/// The bound on requests that compute at once. Its clones share it.
#[derive(Clone)]
pub struct Workers {
    cores: usize,
    all: Arc<Turns>,
    /// An entry lives while its principal has a job that runs or waits.
    by_principal: Arc<Mutex<HashMap<Owner, Weak<Turns>>>>,
    /// No job is tried on the spot before this time.
    next_try: Arc<Mutex<Instant>>,
}

impl Default for Workers {
    fn default() -> Self {
        Self::for_cores(std::thread::available_parallelism().map_or(1, usize::from))
    }
}

/// Takes one of a principal's own turns first, so that they have only a few jobs in the common line.
async fn take_turn(own: &Arc<Semaphore>, common: &Arc<Semaphore>) -> Result<[OwnedSemaphorePermit; 2]> {
    let own = Arc::clone(own).acquire_owned().await.map_err(Error::internal)?;
    Ok([own, Arc::clone(common).acquire_owned().await.map_err(Error::internal)?])
}

impl Workers {
    fn for_cores(cores: usize) -> Self {
        Self {
            cores,
            all: Turns::new(cores * FIRST_JOBS_PER_CORE, cores * FURTHER_JOBS_PER_CORE),
            by_principal: Arc::default(),
            next_try: Mutex::new(Instant::now()).into(),
        }
    }

    fn turns_of(&self, principal: &Owner) -> Arc<Turns> {
        let mut by_principal = self.by_principal.lock().unwrap_or_else(PoisonError::into_inner);
        by_principal.get(principal).and_then(Weak::upgrade).unwrap_or_else(|| {
            if by_principal.len() == by_principal.capacity() {
                by_principal.retain(|_, turns| turns.strong_count() > 0);
            }
            let turns = Turns::new(1, self.cores * FURTHER_JOBS_PER_CORE / 2);
            by_principal.insert(principal.clone(), Arc::downgrade(&turns));
            turns
        })
    }

    /// Runs a principal's work when its turn comes. A panic in it is an error. If the future is dropped, the work is
    /// unwound, so it must have no effect but its result.
    pub async fn run<T: Send + 'static>(
        &self,
        principal: &Owner,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let own = self.turns_of(principal);
        let turn = tokio::select! {
            biased;
            turn = take_turn(&own.first, &self.all.first) => turn?,
            turn = take_turn(&own.further, &self.all.further) => turn?,
        };
        let interest = Interest::default();
        let watch = interest.watch();
        run_unqueued(move || {
            let _held = (own, turn);
            while_wanted(watch, work).unwrap_or_else(|| Err(Error::new(ErrorKind::Unavailable, "the caller has gone")))
        })
        .await
    }

    /// Runs work on the calling thread if that turns out to be quick, and otherwise on a worker.
    pub async fn run_inline_if_quick<T: Send + 'static>(
        &self,
        caller: &Owner,
        work: impl Fn() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self.try_inline(&work) {
            Some(outcome) => outcome,
            None => self.run(caller, work).await,
        }
    }

    /// Tries work on the calling thread. Returns `None` if it has to be [run](Self::run) on a worker instead. It must
    /// have no effect but its result.
    pub fn try_inline<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<Result<T>> {
        let next_try = || self.next_try.lock().unwrap_or_else(PoisonError::into_inner);
        let started = Instant::now();
        if started < *next_try() {
            return None;
        }
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| within_allowance(INLINE_STEPS, work)));
        let outcome = outcome.unwrap_or_else(|_| Some(Err(Error::internal("a job panicked"))));
        let took = started.elapsed();
        if outcome.is_none() || took > MAX_INLINE_TIME {
            *next_try() = started + took * (1 + PAUSE_FACTOR);
        }
        outcome
    }
}

/// Runs work at once, because others are waiting for it, such as under the log's lock. A panic in it is an error.
pub async fn run_unqueued<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(Error::internal)?
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;
    use crate::engine::budget;

    fn endless() -> Result<()> {
        loop {
            let _ = budget::run(&mut 100_000, || budget::charge(50_000));
        }
    }

    #[tokio::test]
    async fn neither_long_jobs_nor_a_panic_hold_up_a_short_one() {
        let workers = Workers::for_cores(1);
        let alice = &"alice".parse().unwrap();
        let (release, released) = std::sync::mpsc::channel();
        let long = workers.run(alice, move || released.recv().map_err(Error::internal));
        let short = async {
            assert!(workers.run(alice, || -> Result<()> { panic!("on purpose") }).await.is_err());
            workers.run(alice, move || release.send(7).map_err(Error::internal)).await
        };
        assert!(matches!(tokio::join!(long, short), (Ok(7), Ok(()))));
    }

    #[tokio::test]
    async fn endless_jobs_hold_up_no_other_principal_and_end_with_their_callers() {
        let workers = Workers::for_cores(1);
        let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| name.parse::<Owner>().unwrap());
        let hogs = [&alice, &bob].into_iter().flat_map(|hog| (0..32).map(|_| workers.run(hog, endless)));
        tokio::select! {
            biased;
            _ = join_all(hogs) => unreachable!(),
            outcome = workers.run(&carol, || Ok(7)) => assert_eq!(outcome.unwrap(), 7),
        }
        assert_eq!(workers.run(&alice, || Ok(8)).await.unwrap(), 8);
    }
}
