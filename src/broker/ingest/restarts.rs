//! Bounds how often a publication has to start again because the registry has changed under it.
//!
//! A batch that takes longer to lift than the knowledge stays the same would never commit. So once it has lost real work
//! to such a change, it takes a *hold*, and the next changes of the knowledge wait for it, on every gateway.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::broker::replica::Replica;
use crate::engine::routing::Snapshot;
use crate::model::{Error, ErrorKind, Result};

/// A shorter attempt is simply made again, the first time.
const MAX_CHEAP_ATTEMPT: Duration = Duration::from_millis(20);
const MIN_HOLD: Duration = Duration::from_secs(5);
/// A publication is refused once it has both started again this often, and taken this long.
const MAX_RESTARTS: u32 = 4;
const MAX_TIME: Duration = Duration::from_secs(30);

/// The attempts of one publication. Dropping it ends its hold.
pub struct Restarts<'a> {
    replica: &'a Arc<Replica>,
    count: u32,
    first_started: Instant,
    last_started: Instant,
    hold: Option<i64>,
}

impl<'a> Restarts<'a> {
    pub fn new(replica: &'a Arc<Replica>) -> Self {
        let now = Instant::now();
        Self { replica, count: 0, first_started: now, last_started: now, hold: None }
    }

    /// The snapshot for the next attempt, after one on `outdated` has failed.
    pub async fn next_snapshot(&mut self, outdated: &Snapshot) -> Result<Arc<Snapshot>> {
        self.count += 1;
        if self.count > MAX_RESTARTS && self.first_started.elapsed() > MAX_TIME {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "nothing was published, as the source or what it is read with keeps changing; try again, or send smaller batches",
            ));
        }
        let lost = self.last_started.elapsed();
        let mut snapshot = self.replica.fresh().await?;
        let has_other_rules = snapshot.knowledge_positions.reasoning != outdated.knowledge_positions.reasoning;
        if has_other_rules && (self.count > 1 || lost > MAX_CHEAP_ATTEMPT) {
            let id = *self.hold.get_or_insert_with(|| fastrand::i64(..));
            self.replica.store.hold_knowledge(id, MIN_HOLD.max(3 * lost)).await?;
            snapshot = self.replica.fresh().await?;
        }
        self.last_started = Instant::now();
        Ok(snapshot)
    }
}

impl Drop for Restarts<'_> {
    fn drop(&mut self) {
        if let Some((id, runtime)) = self.hold.and_then(|id| Some((id, tokio::runtime::Handle::try_current().ok()?))) {
            let store = self.replica.store.clone();
            // If this fails, the hold runs out by itself.
            runtime.spawn(async move { store.release_knowledge(id).await });
        }
    }
}
