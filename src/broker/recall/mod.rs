//! Taking events back.
//!
//! A recall goes in three steps:
//!
//! 1. **Withdraw.** One transaction takes the events, and all that was made from them, out of the queues, the stream
//!    processors, the keyed state and the history. It also stores the recall ([`withdraw`]).
//! 2. **Notify.** Those whom the delivery record names get a notice ([`notices`]). The record runs a moment behind, and a
//!    request may have been under way, so this is repeated a few times. Each notice is recorded, and is not sent twice.
//! 3. **Erase,** if that is asked for: the database's files are rid of what was deleted.
//!
//! The request waits for all three. As the recall is stored, a chore on any gateway finishes it if that one dies.
//! [`selection`] decides which events a caller may recall.

mod notices;
mod selection;
mod withdraw;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::Instant;
use utoipa::ToSchema;

pub use self::selection::SourceRecall;
use crate::broker::commit::CommitLog;
use crate::broker::delivery::Delivery;
use crate::broker::replica::Replica;
use crate::model::{Error, Position, Recall, Result, Timestamp, now};

/// How long after the last one each further round of notices comes.
const ROUND_DELAYS: [Duration; 3] = [Duration::from_secs(2), Duration::from_secs(15), Duration::from_secs(60)];
/// An erasure stops all writes. So the next one waits this many times as long as it took, whoever asks for it.
const REST_AFTER_ERASURE: u32 = 4;
/// A request is answered after this long, even if its erasure is not done.
const MAX_WAIT_FOR_ERASURE: Duration = Duration::from_secs(20);

/// What a recall has done.
#[derive(Serialize, ToSchema)]
#[schema(as = Recalled)]
pub struct RecallOutcome {
    /// How many events were selected. It does not count what was made from them.
    events: usize,
    /// With `erase`, whether that is done. If not, the gateway goes on with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    erased: Option<bool>,
}

/// The service that recalls events.
pub struct Recalls {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    delivery: Arc<Delivery>,
    /// When the next erasure may start. It is held during one.
    next_erasure: Mutex<Instant>,
}

fn due_after_round(round: usize) -> Option<Timestamp> {
    now().checked_add(*ROUND_DELAYS.get(round)?).ok()
}

impl Recalls {
    pub fn new(replica: Arc<Replica>, log: Arc<CommitLog>, delivery: Arc<Delivery>) -> Arc<Self> {
        Arc::new(Self { replica, log, delivery, next_erasure: Instant::now().into() })
    }

    /// Queues the notices of a recall, once the senders have recorded what they had in memory.
    async fn notify_when_settled(&self, recall: &Recall, has_changed_queues: bool) -> Result<()> {
        if has_changed_queues {
            tokio::time::sleep(Delivery::SETTLING_TIME).await;
        }
        self.delivery.flush_record().await?;
        notices::notify(&self.log, &self.replica, recall).await
    }

    /// Erases what is left of the recalls that have had at least some rounds, and of all before them.
    async fn erase(&self, min_round: usize) -> Result<()> {
        let store = &self.replica.store;
        let mut next = self.next_erasure.lock().await;
        if store.last_recall_to_erase(min_round).await?.is_none() {
            return Ok(());
        }
        tokio::time::sleep_until(*next).await;
        let up_to = store.last_recall_to_erase(min_round).await?.unwrap_or(Position(0));
        let started = Instant::now();
        let outcome = store.erase_recalled(up_to).await;
        *next = Instant::now() + started.elapsed() * REST_AFTER_ERASURE;
        outcome
    }

    /// Erases for a request, and returns whether that is done in time.
    async fn erase_now(self: &Arc<Self>) -> Result<bool> {
        let recalls = Arc::clone(self);
        let erasure = tokio::spawn(async move { recalls.erase(0).await });
        let Ok(outcome) = tokio::time::timeout(MAX_WAIT_FOR_ERASURE, erasure).await else { return Ok(false) };
        let outcome = outcome.map_err(Error::internal)?;
        Ok(outcome.inspect_err(|error| tracing::warn!(%error, "an erasure failed, and is tried again")).is_ok())
    }

    /// Gives the stored recalls the rounds of notices that are due.
    pub async fn send_late_notices(&self) -> Result<()> {
        for open in self.replica.store.recalls_due(now()).await? {
            self.notify_when_settled(&open.recall, false).await?;
            self.replica.store.end_recall_round(&open, due_after_round(open.round + 1)).await?;
        }
        Ok(())
    }

    /// Does the erasures that no request waits for.
    pub async fn resume_erasures(&self) -> Result<()> {
        self.erase(1).await
    }
}
