//! Threads for work that computes: parsing, reasoning, matching and queries.
//!
//! Such work would stall the async threads, so it runs on tokio's blocking pool. A semaphore bounds how many requests
//! compute at once, and the others wait for it in the order of their arrival. A job that has started runs to its end,
//! even if its caller has gone.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::model::{Error, Result};

/// More than the cores, so that a few long jobs do not hold up all the short ones.
const JOBS_PER_CORE: usize = 4;

/// The bound on requests that compute at once. Its clones share it.
#[derive(Clone)]
pub struct Workers(Arc<Semaphore>);

impl Default for Workers {
    fn default() -> Self {
        Self::for_cores(std::thread::available_parallelism().map_or(1, usize::from))
    }
}

impl Workers {
    fn for_cores(cores: usize) -> Self {
        Self(Semaphore::new(cores * JOBS_PER_CORE).into())
    }

    /// Runs a request's work when its turn comes. A panic in it is an error.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let permit = Arc::clone(&self.0).acquire_owned().await.map_err(Error::internal)?;
        run_unqueued(move || {
            let _permit = permit;
            work()
        })
        .await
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
