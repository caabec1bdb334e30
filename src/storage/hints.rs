//! Postgres's `NOTIFY`, by which gateways tell each other which queues have grown. It saves waiting, and may be lost.

use std::collections::BTreeSet;
use std::time::Duration;

use sqlx::postgres::PgListener;

use super::sql::{query, values};
use super::{LogWriter, Store};
use crate::model::{Key, Result};

const CHANNEL: &str = "infod_queues";
/// A payload may have 8,000 bytes. The others are found by the sweep, and by polling.
const MAX_NAMED: usize = 380;

impl LogWriter {
    pub(super) async fn hint(&mut self, consumers: Vec<Key>) -> Result<()> {
        let Some(own) = self.hinting.filter(|_| !consumers.is_empty()) else { return Ok(()) };
        let named = BTreeSet::from_iter(consumers).into_iter().take(MAX_NAMED);
        let payload = named.fold(own.to_string(), |so_far, key| format!("{so_far} {}", key.0));
        let notify = query("SELECT 1 FROM pg_notify($1, $2)", values![CHANNEL, payload.as_str()]);
        notify.execute(&mut *self.transaction).await?;
        Ok(())
    }
}

impl Store {
    /// Calls `hear` for each queue that another gateway adds to, until it is dropped. On SQLite it returns at once.
    pub async fn listen(&self, hear: impl Fn(Key)) {
        let Some((url, own)) = &self.hints else { return };
        let listen = async || -> sqlx::Result<()> {
            let mut listener = PgListener::connect(url).await?;
            listener.listen(CHANNEL).await?;
            loop {
                let hint = listener.recv().await?;
                let mut numbers = hint.payload().split(' ').filter_map(|number| number.parse::<i64>().ok());
                if numbers.next() != Some(*own) {
                    numbers.map(Key).for_each(&hear);
                }
            }
        };
        while let Err(error) = listen().await {
            tracing::debug!(%error, "other gateways are not heard for now");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
