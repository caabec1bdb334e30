//! Commits a new version of the registry, with all that follows from it. A change of a table is such a version too.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::catch_up::CatchUpJob;
use super::tables::TableEdits;
use super::transaction::{LogTransaction, block_on};
use crate::broker::queues::relabel_sent_records;
use crate::engine::access::Principal;
use crate::engine::budget::within_allowance;
use crate::engine::knowledge::Table;
use crate::engine::routing::{AppliedChanges, RegistryChange, ReviewCause, RouteSurvey, Snapshot, TermLabelChange};
use crate::model::{Key, Kind, Result};

/// How many steps of reasoning are tried on the calling thread.
const INLINE_STEPS: u64 = 20_000;

/// What a transaction has done to the registry.
#[derive(Default)]
pub struct RegistryCommit {
    /// The changes of entries, which have been written already.
    pub changes: Vec<RegistryChange>,
    /// Who makes them, or `None` if the gateway does.
    pub author: Option<Principal>,
    /// Whether keyed sources send their current records on every route, and not only on those that the changes open.
    pub catch_up_all_routes: bool,
    /// What the changes of documents do to the labels of terms.
    pub term_labels: TermLabelChange,
    /// What was found out beforehand about the routes of the entry that is written.
    pub survey: Option<RouteSurvey>,
    /// Tables that the changes may need, as they were before the lock was taken.
    pub read_ahead: BTreeMap<Key, Table>,
}

impl LogTransaction {
    /// Commits a transaction that has changed the registry to `after`, apart from its tables, and returns the registry as it
    /// is then, with any job that the caller must start. The same commit holds:
    ///
    /// 1. notices of changed routes, and the current records that keyed sources owe to them, or a job that sends those;
    /// 2. requests to review the queued notifications that the changes may affect.
    pub async fn commit_registry(
        mut self,
        mut after: Snapshot,
        commit: RegistryCommit,
    ) -> Result<(Arc<Snapshot>, Option<CatchUpJob>)> {
        let RegistryCommit { changes, author, catch_up_all_routes, term_labels, survey, read_ahead } = commit;
        self.flush().await?;
        let (before, limits) = (Arc::clone(&self.snapshot), self.limits());
        let is_publisher = |key: Key| author.is_none() && self.is_requested && self.table_edits.includes(key);
        let publisher = before.knowledge_sources().map(|it| &it.meta).find(|meta| is_publisher(meta.key)).cloned();
        let has_sources = changes
            .iter()
            .any(|change| matches!(change.kind, Kind::Source | Kind::Vocabulary) && change.content.is_some());
        let only_removes = !(self.table_edits.has_new_rows || has_sources);
        let may_change_knowledge =
            !(self.table_edits.is_empty() && changes.iter().all(|change| !bears_on_knowledge(change.kind)));
        self.settle_tables(&mut after, read_ahead).await?;

        let basis = Arc::clone(&before);
        let reason = move |mut next: Snapshot| {
            let access = &basis.access;
            let of_publisher = publisher.as_ref().map(|source| access.entry_reader(source).as_if_active());
            let reader = author.as_ref().map(|author| access.caller_reader(author)).or(of_publisher);
            let of_tables = may_change_knowledge.then(|| next.change_knowledge(reader.as_ref(), only_removes, &limits));
            Ok((of_tables.transpose()?.is_some_and(|it| it.may_differ) || term_labels.may_differ, next))
        };
        // Facts may change many times a second, and a thread of its own would cost such a change more than its work does.
        let is_of_facts = !catch_up_all_routes && changes.iter().all(|change| change.kind == Kind::Knowledge);
        let reasoned: Option<Result<_>> =
            is_of_facts.then(|| within_allowance(INLINE_STEPS, || reason(after.clone()))).flatten();
        let reasoned = reasoned.transpose()?;
        let is_quick = reasoned
            .as_ref()
            .is_some_and(|(has_other_labels, next)| !has_other_labels && next.has_same_routes_as(&before));

        let write_notices = move |log: &mut Self| {
            let (term_labels_changed, after) = reasoned.map_or_else(|| reason(after), Ok)?;
            let mut reviews = after.reviews_due(&before, &changes);
            reviews.extend(term_labels_changed.then_some(ReviewCause::Terms));
            if reviews.contains(&ReviewCause::Terms) {
                block_on(log.writer.reset_sent_record_labels())?;
            }
            let written: Vec<_> = changes.into_iter().map(|change| (change.kind, change.meta)).collect();
            let applied =
                AppliedChanges { before: &before, written: &written, survey: survey.as_ref(), term_labels_changed };
            let mut catch_up = after.write_route_notices(applied, &mut log.journal, &limits);
            if catch_up_all_routes {
                catch_up.include_all_routes(&after);
            }
            Ok((log.start_catch_up(catch_up, &after)?, reviews, term_labels_changed, Arc::new(after)))
        };
        let (mut log, (job, reviews, term_labels_changed, after)) = match is_quick {
            true => write_notices(&mut self).map(|written| (self, written))?,
            false => self.run_blocking(write_notices).await?,
        };
        log.flush().await?;
        if reviews.contains(&ReviewCause::Terms) {
            relabel_sent_records(log.writer(), &after, &limits).await?;
        }
        if term_labels_changed && after.has_releases() {
            let started = log.journal.position;
            log.writer().start_all_refreshes(started).await?;
        }
        let constrained: Vec<_> = reviews
            .iter()
            .filter_map(|it| if let ReviewCause::Constraint(source) = it { Some(source) } else { None })
            .collect();
        if (term_labels_changed || !constrained.is_empty()) && after.has_windows() {
            let restrict = |route, partition: &mut Option<_>| {
                partition
                    .as_mut()
                    .is_some_and(|it| after.restrict_partition(route, it, term_labels_changed, &constrained))
            };
            log.writer().edit_partitions(restrict).await?;
        }
        for cause in &reviews {
            log.writer().schedule_review(cause).await?;
        }
        log.commit_as(Arc::clone(&after)).await.map(|()| (after, job))
    }

    /// Commits a transaction whose only change to the registry is to the records of tables.
    pub(super) async fn commit_tables(self) -> Result<()> {
        let next = Snapshot::clone(&self.snapshot);
        let commit_log = Arc::clone(&self.turn.log);
        let (_, job) = self.commit_registry(next, RegistryCommit::default()).await?;
        job.into_iter().for_each(|job| _ = commit_log.spawn_catch_up(job));
        Ok(())
    }

    /// Gives `next` exactly the tables that it wants, as they are with all the pages so far, and stores what other gateways
    /// need to do the same. A table that is new is made from the one in `read_ahead`, if there is one.
    async fn settle_tables(&mut self, next: &mut Snapshot, mut read_ahead: BTreeMap<Key, Table>) -> Result<()> {
        let TableEdits { mut tables, mut changes, .. } = std::mem::take(&mut self.table_edits);
        let held = std::mem::take(&mut next.tables);
        for source in next.wanted_tables() {
            let table = match (tables.remove(&source), held.get(&source)) {
                (Some(edited), _) => edited.into(),
                (None, Some(held)) => Arc::clone(held),
                (None, None) => {
                    let mut table = read_ahead.remove(&source).unwrap_or_default();
                    self.writer.refresh_table(source, &mut table).await?;
                    changes.entry(source).or_default().is_new = true;
                    table.into()
                }
            };
            next.tables.insert(source, table);
        }
        changes.retain(|source, _| next.tables.contains_key(source));
        if !changes.is_empty() {
            (next.position, next.stamp) = (self.next_position(), self.writer.next_stamp());
            self.writer.write_table_changes(next.position, &changes).await?;
        }
        Ok(())
    }
}

fn bears_on_knowledge(kind: Kind) -> bool {
    matches!(kind, Kind::Knowledge | Kind::Source | Kind::Vocabulary)
}
