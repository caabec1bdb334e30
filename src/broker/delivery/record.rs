//! Closes the gaps that settling behind leaves in the delivery record.

use std::time::Duration;

use super::Delivery;
use super::settler::MAX_DELAY;
use crate::broker::queues::MAX_AGE;
use crate::engine::routing::ExitCheck;
use crate::model::{DeliveryRecord, DeliveryStep, Key, Result};
use crate::storage::HeadLimits;

/// More than a sender gets through between two settlements.
const IN_DOUBT: HeadLimits = HeadLimits { max_count: 10_000, max_bytes: 64 << 20, may_lag: false };

impl Delivery {
    /// This long after a notification has left its queue, no gateway starts to send it, and those that did have recorded so.
    pub const SETTLING_TIME: Duration = MAX_AGE.saturating_add(MAX_DELAY).saturating_add(Duration::from_millis(50));

    /// Waits until the delivery record has all that this gateway has sent.
    pub async fn flush_record(&self) -> Result<()> {
        self.settler.flush().await
    }

    /// If a queue's last sender has died, records that it may have sent the first notifications. As a rule they are sent
    /// again at once, but they may expire or be recalled first.
    pub(super) async fn record_doubts(&self, consumer: Key) -> Result<()> {
        let store = &self.replica.store;
        let Some(end) = store.lost_sender(consumer, &self.settings.lease_holder, self.started).await? else {
            return Ok(());
        };
        let snapshot = self.replica.fresh().await?;
        let Some(entry) = snapshot.consumers.by_key(consumer) else { return Ok(()) };
        let check = ExitCheck { snapshot: &snapshot, consumer: &entry.meta, caller: None };
        let head = self.replica.queues.peek(check, IN_DOUBT).await?.items;
        let earlier = head.iter().map(|it| &**it).filter(|it| it.queued <= end);
        store
            .record_deliveries(&DeliveryRecord::of_notifications(earlier, &check.recipient()?, DeliveryStep::InDoubt))
            .await
    }
}
