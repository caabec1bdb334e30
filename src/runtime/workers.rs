//! Threads for work that computes: parsing, reasoning, matching and queries.
//!
//! Most jobs are shorter than waking a thread, so one runner goes from job to job. Another starts when a job has
//! waited for a while, or many wait.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::model::{Error, Result};

/// More than the cores, so that a few long jobs do not hold up all the short ones.
const JOBS_PER_CORE: usize = 4;
const PATIENCE: Duration = Duration::from_millis(1);
/// How many jobs may wait for each runner before another starts, while there is a core for it.
const BACKLOG: usize = 16;

#[derive(Clone)]
pub struct Workers {
    cores: usize,
    queue: Arc<Mutex<Queue>>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Box<dyn FnOnce() + Send>>,
    /// How many have ever left `waiting`.
    started: u64,
    runners: usize,
}

impl Default for Workers {
    fn default() -> Self {
        Self { cores: std::thread::available_parallelism().map_or(1, usize::from), queue: Arc::default() }
    }
}

impl Workers {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add_runner(&self, mut queue: MutexGuard<'_, Queue>) {
        queue.runners += 1;
        drop(queue);
        let workers = self.clone();
        tokio::task::spawn_blocking(move || {
            loop {
                let mut queue = workers.queue();
                let Some(job) = queue.waiting.pop_front() else {
                    queue.runners -= 1;
                    return;
                };
                queue.started += 1;
                drop(queue);
                // Its caller sees it dropped.
                let _ = catch_unwind(AssertUnwindSafe(job));
            }
        });
    }

    /// Gives its number.
    fn enqueue(&self, job: Box<dyn FnOnce() + Send>) -> u64 {
        let mut queue = self.queue();
        queue.waiting.push_back(job);
        let number = queue.started + queue.waiting.len() as u64;
        if queue.runners < self.cores && queue.waiting.len() > BACKLOG * queue.runners {
            self.add_runner(queue);
        }
        number
    }

    /// Starts another runner for a job that still waits, if there is room for one. Says whether the job has started.
    ///
    /// `started_before` is how many had started at the caller's last look. If none has since, the runners are stuck in
    /// long jobs.
    fn hurry(&self, number: u64, started_before: &mut u64) -> bool {
        let queue = self.queue();
        let has_started = queue.started >= number;
        let is_stuck = std::mem::replace(started_before, queue.started) == queue.started;
        let most_runners = if is_stuck { self.cores * JOBS_PER_CORE } else { self.cores };
        if !has_started && queue.runners < most_runners {
            self.add_runner(queue);
        }
        has_started
    }

    /// Runs a request's work when its turn comes. A panic in it is an error.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, mut outcome) = oneshot::channel();
        let span = tracing::Span::current();
        let job = move || {
            if !reply.is_closed() {
                let _ = reply.send(span.in_scope(work));
            }
        };
        let number = self.enqueue(Box::new(job));
        let mut started = u64::MAX;
        let mut patience = PATIENCE;
        let outcome = loop {
            match tokio::time::timeout(patience, &mut outcome).await {
                Ok(outcome) => break outcome,
                Err(_) if self.hurry(number, &mut started) => break outcome.await,
                Err(_) => patience = (2 * patience).min(64 * PATIENCE),
            }
        };
        outcome.map_err(|_| Error::internal("a worker panicked"))?
    }
}

/// Runs work that others are waiting for, such as under the log's lock. A panic in it is an error.
pub async fn run_unqueued<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(Error::internal)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn neither_long_jobs_nor_a_panic_hold_up_a_short_one() {
        let workers = Workers { cores: 1, queue: Arc::default() };
        let (release, released) = std::sync::mpsc::channel();
        let long = workers.run(move || released.recv().map_err(Error::internal));
        let short = async {
            assert!(workers.run(|| -> Result<()> { panic!("on purpose") }).await.is_err());
            workers.run(move || release.send(7).map_err(Error::internal)).await
        };
        assert!(matches!(tokio::join!(long, short), (Ok(7), Ok(()))));
    }
}
