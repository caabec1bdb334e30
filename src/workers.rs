//! Threads for work that computes: parsing, reasoning, matching and queries.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::model::{Error, Result};

/// More than the cores, so that a few long jobs do not hold up all the short ones.
const JOBS_PER_CORE: usize = 4;

#[derive(Clone)]
pub struct Workers(Arc<Semaphore>);

impl Default for Workers {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(JOBS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from))))
    }
}

impl Workers {
    /// Runs a request's work when its turn comes.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let turn = Arc::clone(&self.0).acquire_owned().await.map_err(Error::internal)?;
        at_once(move || {
            // The turn lasts as long as the work, even if the caller has hung up.
            let _turn = turn;
            work()
        })
        .await
    }
}

/// Runs work that others are waiting for, such as under the log's lock. A panic in it is an error.
pub async fn at_once<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(Error::internal)?
}
