//! Hints between the gateways on one Postgres that a queue has grown, sent with `NOTIFY`.
//!
//! A hint is the sender's number and then the consumers' keys, separated by spaces. It only saves waiting, and may be
//! lost: delivery's sweep and the polling of pulls find the same work. `NOTIFY` takes a lock of the whole server at its
//! commit, so hints are sent after the commits that they report, and those of many commits are merged.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use crate::model::Key;
use crate::storage::Store;
use crate::storage::backend::{self, Pool, query, values};

const CHANNEL: &str = "infod_queues";
/// This many keys always fit in the 8,000 bytes that a payload may have. Further queues get no hint.
const MAX_HINTED_QUEUES: usize = 380;
/// The least time between two hints.
const HINT_INTERVAL: Duration = Duration::from_millis(20);
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// What a gateway needs to tell the others which queues have grown, and to hear them.
pub struct HintChannel {
    url: String,
    /// A random number that starts each of this process's hints, so that it can ignore its own.
    sender: i64,
    grown: Mutex<BTreeSet<Key>>,
    has_grown: Notify,
}

impl HintChannel {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), sender: fastrand::i64(0..), grown: Mutex::default(), has_grown: Notify::new() }
    }

    async fn send(&self, pool: &Pool) {
        loop {
            self.has_grown.notified().await;
            let grown = std::mem::take(&mut *self.grown.lock().unwrap_or_else(PoisonError::into_inner));
            let payload = grown.iter().fold(self.sender.to_string(), |payload, key| format!("{payload} {}", key.0));
            let notify = query("SELECT 1 FROM pg_notify($1, $2)", values![CHANNEL, payload.as_str()]);
            if let Err(error) = notify.execute(pool).await {
                tracing::debug!(%error, "a hint to other gateways is lost");
            }
            tokio::time::sleep(HINT_INTERVAL).await;
        }
    }

    async fn receive(&self, on_hint: impl Fn(Key)) {
        let on_payload = |payload: &str| {
            let mut numbers = payload.split(' ').filter_map(|number| number.parse::<i64>().ok());
            if numbers.next() != Some(self.sender) {
                numbers.map(Key).for_each(&on_hint);
            }
        };
        while let Err(error) = backend::listen(&self.url, CHANNEL, &on_payload).await {
            tracing::debug!(%error, "other gateways are not heard for now");
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    }
}

impl Store {
    /// Has the other gateways told soon that these queues have grown.
    pub fn hint(&self, consumers: impl IntoIterator<Item = Key>) {
        let Some(hints) = &self.hints else { return };
        let mut grown = hints.grown.lock().unwrap_or_else(PoisonError::into_inner);
        for consumer in consumers {
            if grown.len() < MAX_HINTED_QUEUES && grown.insert(consumer) && grown.len() == 1 {
                hints.has_grown.notify_one();
            }
        }
    }

    /// Sends this gateway's hints, and calls `on_hint` for each queue that another gateway adds to, until the future
    /// is dropped. On SQLite it returns at once.
    pub async fn exchange_hints(&self, on_hint: impl Fn(Key)) {
        if let Some(hints) = &self.hints {
            tokio::join!(hints.send(&self.readers), hints.receive(on_hint));
        }
    }
}
