//! Tells those who wait on a queue in this process that it has something new.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;
use tokio::sync::watch;

use crate::model::Key;

#[derive(Default)]
pub struct Bells(Mutex<HashMap<Key, watch::Sender<()>>>);

/// Hears every ring from its making on, so none is missed between a look at the queue and a wait.
pub struct Listener<'a> {
    bells: &'a Bells,
    consumer: Key,
    rings: watch::Receiver<()>,
}

impl Bells {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn ring(&self, consumer: Key) {
        if let Some(bell) = self.lock().get(&consumer) {
            bell.send_replace(());
        }
    }

    pub fn listen(&self, consumer: Key) -> Listener<'_> {
        Listener { bells: self, consumer, rings: self.lock().entry(consumer).or_default().subscribe() }
    }
}

impl Listener<'_> {
    /// Waits for a ring, and says whether one came in time.
    pub async fn wait(&mut self, longest: Duration) -> bool {
        matches!(tokio::time::timeout(longest, self.rings.changed()).await, Ok(Ok(())))
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        let mut bells = self.bells.lock();
        // Its own receiver goes under the lock, so that of two listeners who leave, one is the last.
        self.rings = watch::channel(()).1;
        if bells.get(&self.consumer).is_some_and(watch::Sender::is_closed) {
            bells.remove(&self.consumer);
        }
    }
}
