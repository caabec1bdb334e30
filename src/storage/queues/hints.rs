//! Hints between the gateways on one Postgres that a queue has grown, sent with `NOTIFY`.
//!
//! A hint is the sender's number and then the consumers' keys, separated by spaces. Postgres delivers it when the
//! commit succeeds. A hint only saves waiting, and may be lost: delivery's sweep and the polling of pulls find the same
//! work.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{Key, Result};
use crate::storage::backend::{self, query, values};
use crate::storage::{HintChannel, LogWriter, Store};

const CHANNEL: &str = "infod_queues";
/// This many keys always fit in the 8,000 bytes that a payload may have. Further queues get no hint.
const MAX_HINTED_QUEUES: usize = 380;
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

impl LogWriter {
    pub(in crate::storage) async fn send_hint(&mut self, consumers: Vec<Key>) -> Result<()> {
        let Some(sender) = self.hint_sender.filter(|_| !consumers.is_empty()) else { return Ok(()) };
        let hinted = BTreeSet::from_iter(consumers).into_iter().take(MAX_HINTED_QUEUES);
        let payload = hinted.fold(sender.to_string(), |payload, key| format!("{payload} {}", key.0));
        let notify = query("SELECT 1 FROM pg_notify($1, $2)", values![CHANNEL, payload.as_str()]);
        notify.execute(&mut self.transaction).await?;
        Ok(())
    }
}

impl Store {
    /// Calls `on_hint` for each queue that another gateway adds to, until the future is dropped. On SQLite it returns
    /// at once.
    pub async fn listen(&self, on_hint: impl Fn(Key)) {
        let Some(HintChannel { url, sender }) = &self.hints else { return };
        let on_payload = |payload: &str| {
            let mut numbers = payload.split(' ').filter_map(|number| number.parse::<i64>().ok());
            if numbers.next() != Some(*sender) {
                numbers.map(Key).for_each(&on_hint);
            }
        };
        while let Err(error) = backend::listen(url, CHANNEL, &on_payload).await {
            tracing::debug!(%error, "other gateways are not heard for now");
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    }
}
