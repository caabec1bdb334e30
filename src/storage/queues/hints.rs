//! Hints between the gateways on one Postgres that a queue has changed, sent with `NOTIFY`.
//!
//! A hint only saves waiting, and may be lost: delivery's sweep and the polling of pulls find the same work. Behind a
//! pooler in transaction mode there are none. `NOTIFY` takes a lock of the whole server at its commit, so hints are sent
//! after the commits that they report, and those of many commits are merged.
//!
//! A payload is the sender's number and then the consumers' keys, separated by spaces. The key of a queue that has been
//! resumed is negated.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use crate::model::Key;
use crate::runtime::postgres_url::PostgresUrl;
use crate::storage::Store;
use crate::storage::backend::{self, Pool, query, values};

const CHANNEL: &str = "infod_hints";
/// This many keys always fit in the 8,000 bytes that a payload may have. Further queues get no hint.
const MAX_HINTED_QUEUES: usize = 370;
/// The least time between two hints.
const HINT_INTERVAL: Duration = Duration::from_millis(20);
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// What has happened to a queue.
#[derive(Clone, Copy)]
pub enum Hint {
    /// A commit to the log has added to it.
    Grew,
    /// Its backoff has been ended, or dead letters have returned to its backlog.
    Resumed,
}

/// What a gateway needs to tell the others which queues have changed, and to hear them.
pub struct HintChannel {
    url: PostgresUrl,
    /// A random number that starts each of this process's hints, so that it can ignore its own.
    sender: i64,
    unsent: Mutex<BTreeSet<i64>>,
    has_unsent: Notify,
}

impl HintChannel {
    pub fn new(url: PostgresUrl) -> Self {
        Self { url, sender: fastrand::i64(0..), unsent: Mutex::default(), has_unsent: Notify::new() }
    }

    async fn send(&self, pool: &Pool) {
        loop {
            self.has_unsent.notified().await;
            let unsent = std::mem::take(&mut *self.unsent.lock().unwrap_or_else(PoisonError::into_inner));
            let payload = unsent.iter().fold(self.sender.to_string(), |payload, number| format!("{payload} {number}"));
            let notify = query("SELECT 1 FROM pg_notify($1, $2)", values![CHANNEL, payload.as_str()]);
            if let Err(error) = notify.execute(pool).await {
                tracing::debug!(%error, "a hint to other gateways is lost");
            }
            tokio::time::sleep(HINT_INTERVAL).await;
        }
    }

    async fn receive(&self, on_hint: impl Fn(Key, Hint)) {
        let on_payload = |payload: &str| {
            let mut numbers = payload.split(' ').filter_map(|number| number.parse::<i64>().ok());
            if numbers.next() != Some(self.sender) {
                for number in numbers {
                    on_hint(Key(number.saturating_abs()), if number < 0 { Hint::Resumed } else { Hint::Grew });
                }
            }
        };
        while let Err(error) = backend::listen(&self.url, CHANNEL, &on_payload).await {
            tracing::debug!(%error, "other gateways are not heard for now");
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    }
}

impl Store {
    /// Has the other gateways told soon what has happened to these queues.
    pub fn hint(&self, consumers: impl IntoIterator<Item = Key>, hint: Hint) {
        let Some(hints) = &self.hints else { return };
        let mut unsent = hints.unsent.lock().unwrap_or_else(PoisonError::into_inner);
        for Key(key) in consumers {
            let number = if let Hint::Resumed = hint { -key } else { key };
            if unsent.len() < MAX_HINTED_QUEUES && unsent.insert(number) && unsent.len() == 1 {
                hints.has_unsent.notify_one();
            }
        }
    }

    /// Sends this gateway's hints, and calls `on_hint` for those of the others, until the future is dropped. Where there
    /// are no hints, it returns at once.
    pub async fn exchange_hints(&self, on_hint: impl Fn(Key, Hint)) {
        if let Some(hints) = &self.hints {
            tokio::join!(hints.send(&self.readers), hints.receive(on_hint));
        }
    }
}
