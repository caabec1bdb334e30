//! Tells the owner of a consumer when posting one request at a time is what holds its queue back.
//!
//! It is worked out from the attempt log and the backlog whenever the consumer is shown, so it is the same on every
//! gateway, and counts only what the caller may see.

use std::time::Duration;

use hashbrown::HashMap;

use super::Delivery;
use crate::engine::access::Principal;
use crate::engine::routing::{ExitCheck, Member, Snapshot};
use crate::model::{Consumer, Entry, Id, Result, now};

/// A shorter backlog, or one that takes less time to post, is not worth a warning.
const MIN_BACKLOG: u64 = 5;
const MIN_TIME_TO_POST: Duration = Duration::from_secs(1);
/// How many of the latest attempts the endpoint's pace is taken from.
const SAMPLE: usize = 20;
/// An endpoint whose last attempt started longer ago is not being posted to, so something else holds its queue.
const MAX_SILENCE: Duration = Duration::from_secs(30);

/// Whether a consumer's requests go one at a time, and not because its owner has asked for a `rate`.
fn posts_one_at_a_time(consumer: &Consumer) -> bool {
    consumer.endpoint.is_some() && consumer.concurrency() == 1 && consumer.options().rate.is_none()
}

impl Delivery {
    /// The warnings for those of `consumers` that need one.
    pub async fn backlog_warnings(
        &self,
        caller: &Principal,
        snapshot: &Snapshot,
        mut consumers: Vec<&Entry<Member<Consumer>>>,
    ) -> Result<HashMap<Id, String>> {
        let mut warnings = HashMap::new();
        consumers.retain(|consumer| posts_one_at_a_time(&consumer.spec));
        if consumers.is_empty() {
            return Ok(warnings);
        }
        self.settler.flush().await?;
        let keys = consumers.iter().map(|consumer| consumer.meta.key).collect();
        let long = self.replica.store.posting_backlogs_of_at_least(MIN_BACKLOG, keys).await?;
        consumers.retain(|consumer| long.contains(&consumer.meta.key));
        for Entry { meta, .. } in consumers {
            let check = ExitCheck { snapshot, consumer: meta, caller: Some(caller) };
            warnings.extend(self.backlog_warning(check).await?.map(|warning| (meta.id.clone(), warning)));
        }
        Ok(warnings)
    }

    async fn backlog_warning(&self, check: ExitCheck<'_>) -> Result<Option<String>> {
        let attempts = self.replica.store.attempts(check.consumer.key).await?;
        let visible = attempts.iter().map(|(_, it)| it).filter(|it| it.notifications > 0 && check.passes(&it.label));
        let latest: Vec<_> = visible.take_while(|attempt| attempt.delivered).take(SAMPLE).collect();
        if latest.first().is_none_or(|last| now().duration_since(last.time).unsigned_abs() > MAX_SILENCE) {
            return Ok(None);
        }
        let milliseconds: usize = latest.iter().map(|attempt| attempt.milliseconds).sum();
        let delivered: usize = latest.iter().map(|attempt| attempt.notifications).sum();
        let backlog = self.replica.queues.count(check).await?.backlog;
        let time_to_post = Duration::from_millis(backlog.saturating_mul(milliseconds as u64) / delivered as u64);
        Ok((backlog >= MIN_BACKLOG && time_to_post >= MIN_TIME_TO_POST).then(|| {
            format!(
                "its backlog of {backlog} takes {} s to post, as requests go one at a time and its endpoint answers in {} ms; raise `delivery.concurrency` to post several at once",
                time_to_post.as_secs(),
                milliseconds / latest.len()
            )
        }))
    }
}
