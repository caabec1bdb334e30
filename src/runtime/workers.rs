//! Threads for work that computes: parsing, reasoning, matching and queries.
//!
//! Such work would stall the async threads, so it runs on tokio's blocking pool. A semaphore bounds how many requests
//! compute at once, and the others wait for it in the order of their arrival. A job that has started runs to its end,
//! even if its caller has gone.
//!
//! Handing a job to another thread costs more than a small event does. So a job that is likely to be short is first
//! tried on the spot, under an allowance of steps, and goes to a worker only if it turns out to need more.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use crate::engine::budget::within_allowance;
use crate::model::{Error, Result};

/// More than the cores, so that a few long jobs do not hold up all the short ones.
const JOBS_PER_CORE: usize = 4;
/// The steps that a job may take on an async thread. They come to a few hundred microseconds.
const INLINE_STEPS: u64 = 10_000;
/// Steps do not cover all work, so the time is watched as well.
const MAX_INLINE_TIME: Duration = Duration::from_millis(1);
/// After a try that was abandoned or too slow, no job is tried for this many times as long as it took.
const PAUSE_FACTOR: u32 = 4;

/// The bound on requests that compute at once. Its clones share it.
#[derive(Clone)]
pub struct Workers {
    turns: Arc<Semaphore>,
    /// No job is tried on the spot before this time.
    next_try: Arc<Mutex<Instant>>,
}

impl Default for Workers {
    fn default() -> Self {
        Self::for_cores(std::thread::available_parallelism().map_or(1, usize::from))
    }
}

impl Workers {
    fn for_cores(cores: usize) -> Self {
        Self { turns: Semaphore::new(cores * JOBS_PER_CORE).into(), next_try: Mutex::new(Instant::now()).into() }
    }

    /// Runs a request's work when its turn comes. A panic in it is an error.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let permit = Arc::clone(&self.turns).acquire_owned().await.map_err(Error::internal)?;
        run_unqueued(move || {
            let _permit = permit;
            work()
        })
        .await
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
    use super::*;

    #[tokio::test]
    async fn neither_long_jobs_nor_a_panic_hold_up_a_short_one() {
        let workers = Workers::for_cores(1);
        let (release, released) = std::sync::mpsc::channel();
        let long = workers.run(move || released.recv().map_err(Error::internal));
        let short = async {
            assert!(workers.run(|| -> Result<()> { panic!("on purpose") }).await.is_err());
            workers.run(move || release.send(7).map_err(Error::internal)).await
        };
        assert!(matches!(tokio::join!(long, short), (Ok(7), Ok(()))));
    }
}
