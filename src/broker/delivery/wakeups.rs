//! Wakes the senders, pulls, streams and links in this process that wait for a queue to grow.
//!
//! A wakeup is only a hint: a sender is also woken by the sweep, and any other waiter reads the database after a timeout.
//! Any task may wake or listen. One mutex guards the map of channels, which has an entry only while someone listens.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;
use tokio::sync::watch;

use crate::model::Key;

/// One channel for each queue that has a listener, by its consumer's key.
#[derive(Default)]
pub struct Wakeups(Mutex<HashMap<Key, watch::Sender<()>>>);

/// Receives every wakeup from its creation on. Create it before reading the queue, so that none is missed between the
/// read and the wait.
pub struct WakeupListener<'a> {
    wakeups: &'a Wakeups,
    consumer: Key,
    receiver: watch::Receiver<()>,
}

impl Wakeups {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wake(&self, consumer: Key) {
        if let Some(channel) = self.lock().get(&consumer) {
            channel.send_replace(());
        }
    }

    pub fn listen(&self, consumer: Key) -> WakeupListener<'_> {
        WakeupListener { wakeups: self, consumer, receiver: self.lock().entry(consumer).or_default().subscribe() }
    }
}

impl WakeupListener<'_> {
    /// Waits for a wakeup. It is safe to cancel.
    pub async fn next(&mut self) {
        // The channel is kept for as long as it has a listener.
        let _ = self.receiver.changed().await;
    }

    /// Waits for a wakeup, and returns whether one came before the timeout.
    pub async fn wait(&mut self, timeout: Duration) -> bool {
        tokio::time::timeout(timeout, self.next()).await.is_ok()
    }
}

impl Drop for WakeupListener<'_> {
    fn drop(&mut self) {
        let mut channels = self.wakeups.lock();
        // The receiver is dropped under the lock, so that of two listeners that end together, one sees that it is the
        // last and removes the channel.
        self.receiver = watch::channel(()).1;
        if channels.get(&self.consumer).is_some_and(watch::Sender::is_closed) {
            channels.remove(&self.consumer);
        }
    }
}
