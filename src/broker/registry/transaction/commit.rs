//! Writing the changes of a transaction to the log, with all that follows from them.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;

use super::Transaction;
use crate::broker::commit::LogTransaction;
use crate::broker::queues::relabel_sent_records;
use crate::broker::registry::Registry;
use crate::engine::routing::{AppliedChanges, ReviewCause, Snapshot};
use crate::model::{Kind, Result, now};

/// A request is answered after this long, even if its routes are still being sent their current records.
const MAX_WAIT_FOR_CATCH_UP: Duration = Duration::from_secs(20);
const MAX_CHANGES_SINCE_SURVEY: usize = 10_000;

impl Transaction<'_> {
    /// Commits the changes, and returns the registry with them. The same commit holds, in this order:
    ///
    /// 1. what the caller has put in the log's journal;
    /// 2. the removal of the records of deleted keyed sources;
    /// 3. the changes, the retirement of the stream processors that they end, and their audit records;
    /// 4. notices of changed routes, and the current records that keyed sources owe to them, or a job that sends those;
    /// 5. requests to review the queued notifications that the changes may affect.
    pub async fn commit(self) -> Result<Arc<Snapshot>> {
        let Self {
            registry: Registry { replica, delivery, log: commit_log, .. },
            author,
            survey,
            mut log,
            before,
            mut after,
            changes,
            audit_records,
            catch_up_all_routes,
            term_labels_changed,
            ..
        } = self;
        if !changes.is_empty() {
            after.stamp = log.writer().next_stamp();
        }
        let after = Arc::new(after);
        let limits = replica.limits;
        let survey = match survey {
            Some(survey) => {
                let changed =
                    log.writer().entries_changed_after(survey.base.position, MAX_CHANGES_SINCE_SURVEY).await?;
                changed.and_then(|changed| survey.with_changes(changed, &after))
            }
            None => None,
        };
        // What the caller has put in the journal comes before the changes.
        log.flush().await?;
        for change in changes.iter().filter(|change| change.kind == Kind::Source) {
            let Some(old) = before.sources.by_key(change.meta.key).filter(|old| old.spec.key.is_some()) else {
                continue;
            };
            let new = after.sources.by_key(change.meta.key);
            if change.content.is_none() {
                let old = Arc::clone(old);
                (log, ()) = log.run_blocking(move |log| log.remove_all_records(&old)).await?;
                log.write_page().await?;
            }
            // A source with another key or vocabulary may load the same records again, so they must not count as seen.
            if new.is_none_or(|new| new.spec.mirrors.is_none() && !new.spec.has_same_record_keys(&old.spec)) {
                log.writer().delete_tombstones(change.meta.key).await?;
            }
        }
        let time = now();
        let mut retired = HashSet::new();
        for change in &changes {
            if let Some(retirement) =
                before.retirement_caused_by(change, &after, time).filter(|it| retired.insert(it.processor))
            {
                log.writer().retire(change.kind, &change.meta.id, &retirement).await?;
            }
            log.writer().write_change(change).await?;
        }
        log.writer().append_audit(&audit_records).await?;
        let mut reviews = after.reviews_due(&before, &changes);
        reviews.extend(term_labels_changed.then_some(ReviewCause::Terms));
        if reviews.contains(&ReviewCause::Terms) {
            log.writer().reset_sent_record_labels().await?;
        }
        let changed: Vec<_> = changes.iter().map(|change| (change.kind, change.meta.clone())).collect();
        let next = Arc::clone(&after);
        let write_notices = move |log: &mut LogTransaction| {
            let applied =
                AppliedChanges { before: &before, written: &changed, survey: survey.as_ref(), term_labels_changed };
            let mut catch_up = next.write_route_notices(applied, &mut log.journal, &limits);
            if catch_up_all_routes {
                catch_up.include_all_routes(&next);
            }
            log.start_catch_up(catch_up, &next)
        };
        let job;
        (log, job) = log.run_blocking(write_notices).await?;
        log.flush().await?;
        if reviews.contains(&ReviewCause::Terms) {
            relabel_sent_records(log.writer(), &after, &limits).await?;
        }
        for cause in &reviews {
            log.writer().schedule_review(cause).await?;
        }
        log.commit_registry(Arc::clone(&after)).await?;

        // A replaced consumer may have a backlog that its new endpoint can take.
        let replaced = changes.iter().filter(|change| change.kind == Kind::Consumer && !change.meta.is_first_version());
        delivery.resume_queues(&after, replaced.map(|change| change.meta.key));
        if let Some(job) = job {
            commit_log
                .finish_catch_up(job, if author.is_some() { MAX_WAIT_FOR_CATCH_UP } else { Duration::ZERO })
                .await;
        }
        Ok(after)
    }
}
