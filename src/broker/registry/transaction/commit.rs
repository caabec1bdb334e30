//! Writing the changes of a transaction to the log, with all that follows from them.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;

use super::Transaction;
use crate::broker::commit::RegistryCommit;
use crate::broker::ingest::refresh_releases;
use crate::broker::registry::checks::check_knowledge_sources;
use crate::engine::routing::{EntryContent, RegistryChange, Snapshot};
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
    /// 4. [what follows](crate::broker::commit::LogTransaction::commit_registry) from the changes.
    pub async fn commit(self) -> Result<Arc<Snapshot>> {
        let Self {
            registry,
            author,
            survey,
            mut log,
            before,
            mut after,
            changes,
            audit_records,
            catch_up_all_routes,
            term_labels,
            read_ahead,
            ..
        } = self;
        if !changes.is_empty() {
            after.stamp = log.writer().next_stamp();
        }
        if changes.iter().any(|change| matches!(change.kind, Kind::Source | Kind::Publisher)) {
            check_knowledge_sources(&after)?;
        }
        let survey = match survey {
            // A change of a table can change routes through the knowledge, which a survey has not seen.
            Some(survey)
                if after.knowledge_sources().next().is_none() || changes.iter().all(|it| it.kind != Kind::Source) =>
            {
                let changed =
                    log.writer().entries_changed_after(survey.base.position, MAX_CHANGES_SINCE_SURVEY).await?;
                changed.and_then(|changed| survey.with_changes(changed, &after))
            }
            _ => None,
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
        // A replaced consumer may have a backlog that its new endpoint can take.
        let replaced = changes.iter().filter(|change| change.kind == Kind::Consumer && !change.meta.is_first_version());
        let replaced: Vec<_> = replaced.map(|change| change.meta.key).collect();
        let patience = if author.is_some() { MAX_WAIT_FOR_CATCH_UP } else { Duration::ZERO };
        let has_release =
            |change: &RegistryChange| matches!(&change.content, Some(EntryContent::Source(it)) if it.release.is_some());
        let has_release = changes.iter().any(has_release);
        let commit = RegistryCommit { changes, author, catch_up_all_routes, term_labels, survey, read_ahead };
        let (after, job) = Box::pin(log.commit_registry(after, commit)).await?;
        registry.delivery.resume_queues(&after, replaced);
        if let Some(job) = job {
            registry.log.finish_catch_up(job, patience).await;
        }
        if has_release {
            // What fails or is left is finished by a chore.
            let refresh = tokio::spawn(refresh_releases(Arc::clone(&registry.log), registry.replica.store.clone()));
            let _ = tokio::time::timeout(patience, refresh).await;
        }
        Ok(after)
    }
}
