//! Reviews: judging queued notifications again after a term has got a label, or a source has got a constraint.
//!
//! Both depend on an event's content, which is too costly to reason over each time that a queue is read, and too costly
//! for all queues inside the registry's commit. So that commit only adds a row for each queue that it affects. Whoever
//! reads the queue with a snapshot that has the change finds that row, and first stores a [`ReviewVerdict`] with each
//! notification concerned. The [`ExitCheck`] then reads the verdict like any other attribute.
//!
//! # Concurrency
//!
//! A review takes no lock on the log, and several readers may carry out the same one at once. Each batch of verdicts
//! commits by itself, so a review that is cut short loses no finished work. A verdict is stored with its snapshot's
//! position, and is never replaced by the verdict of an older snapshot.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashbrown::{HashMap, HashSet};

use super::verdicts::{CASE_BATCH, EventSource, judge};
use crate::engine::routing::{ConstraintCheck, ExitCheck, ReviewCase, ReviewVerdict};
use crate::model::{AccessAttributes, EventKind, Id, Key, Limits, Position, Result};
use crate::storage::{Durability, NotificationUnderReview, RawQueues};

/// Carries out reviews, and remembers the queues that need none.
pub(super) struct Reviewer {
    limits: Limits,
    cache: Mutex<ReviewedQueues>,
}

/// The queues that need no review while the registry is at `position`. This cache spares most reads a statement.
#[derive(Default)]
struct ReviewedQueues {
    position: Position,
    consumers: HashSet<Key>,
}

impl ReviewedQueues {
    fn contains(&self, consumer: Key, registry: Position) -> bool {
        self.position == registry && self.consumers.contains(&consumer)
    }

    fn insert(&mut self, consumer: Key, registry: Position) {
        if self.position < registry {
            self.position = registry;
            self.consumers.clear();
        }
        if self.position == registry {
            self.consumers.insert(consumer);
        }
    }
}

/// The sources that have a new constraint, each with the position of the last notification that was queued without it.
type NewConstraints = BTreeMap<Id, Position>;

impl Reviewer {
    pub fn new(limits: Limits) -> Self {
        Self { limits, cache: Mutex::default() }
    }

    fn cache(&self) -> MutexGuard<'_, ReviewedQueues> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Carries out the reviews that a queue is due, as far as the snapshot of `check` goes.
    pub async fn review(&self, queues: &RawQueues, check: ExitCheck<'_>) -> Result<()> {
        let consumer = check.consumer.key;
        let registry = check.snapshot.position;
        if self.cache().contains(consumer, registry) {
            return Ok(());
        }
        let due = queues.due_reviews(consumer).await?;
        if !due.is_empty() {
            let positions = queues.positions_to_review(consumer, &due, registry).await?;
            let new_constraints = due.into_iter().filter_map(|it| Some((it.constrained_source?, it.last))).collect();
            for batch in positions.chunks(CASE_BATCH) {
                self.review_batch(queues, check, batch, &new_constraints).await?;
            }
            queues.finish_reviews(consumer, registry).await?;
        }
        self.cache().insert(consumer, registry);
        Ok(())
    }

    /// Judges some notifications, and stores their verdicts in one transaction.
    async fn review_batch(
        &self,
        queues: &RawQueues,
        check: ExitCheck<'_>,
        positions: &[Position],
        new_constraints: &NewConstraints,
    ) -> Result<()> {
        let consumer = check.consumer.key;
        let snapshot = check.snapshot;
        let notifications = queues.under_review(consumer, positions, snapshot.position).await?;
        let cases = notifications.iter().map(|notification| case_of(notification, consumer, new_constraints)).collect();
        let verdicts = judge(EventSource::Committed(queues.store()), cases, snapshot, self.limits).await?;

        let mut by_position = HashMap::new();
        // The changes of keyed records that were withheld and no longer are, by source. They may be out of date, as the
        // queue went on without them.
        let mut released_changes = BTreeMap::<Key, Vec<Position>>::new();
        for (notification, verdict) in notifications.into_iter().zip(verdicts) {
            let NotificationUnderReview { position, attributes, change, .. } = notification;
            if (attributes.term_label != verdict.term_label || attributes.is_barred != verdict.is_barred)
                && change.is_some()
                && let Some(source) = snapshot.sources.get(&attributes.source)
                && is_let_out_by(&verdict, attributes, check)
            {
                released_changes.entry(source.meta.key).or_default().push(position);
            }
            by_position.insert(position, verdict);
        }

        let mut transaction = queues.begin(consumer, Durability::Synced).await?;
        transaction.store_verdicts(&by_position, snapshot.position).await?;
        for (source, positions) in released_changes {
            transaction.delete_overtaken(source, positions).await?;
        }
        transaction.commit().await
    }
}

/// Whether a notification is withheld from its consumer, and will not be under a new verdict. The caller's token plays
/// no part, as the outcome is stored for all readers.
fn is_let_out_by(verdict: &ReviewVerdict, before: AccessAttributes, check: ExitCheck<'_>) -> bool {
    let check = ExitCheck { caller: None, ..check };
    let after =
        AccessAttributes { term_label: verdict.term_label.clone(), is_barred: verdict.is_barred, ..before.clone() };
    check.clear(before).is_none() && check.clear(after).is_some()
}

/// Works out which events a notification reveals, and whether constraints must be checked against them.
fn case_of(notification: &NotificationUnderReview, consumer: Key, new_constraints: &NewConstraints) -> ReviewCase {
    let AccessAttributes { kind, source, subscription, is_barred, .. } = &notification.attributes;
    let lineage = &notification.lineage;
    let sources: Vec<_> = match lineage {
        Some(lineage) => lineage.sources_and_vocabularies().map(|(source, _)| source.clone()).collect(),
        None if *kind == EventKind::Published => vec![source.clone()],
        // A notice has no terms, and is under no constraint.
        None => return ReviewCase::default(),
    };
    let has_new_constraint = |source| new_constraints.get(source).is_some_and(|last| notification.position <= *last);
    let checks_constraints =
        (*is_barred || sources.iter().any(has_new_constraint)) && !notification.repeats_delivered_record;
    let subscription = subscription.as_ref().map(|(_, key)| *key);
    // A match's own content is not reasoned over.
    let own_events = notification.events.iter().filter(|_| *kind != EventKind::Match);
    ReviewCase {
        events: own_events.chain(lineage.iter().flat_map(|lineage| lineage.events())).cloned().collect(),
        constraints: checks_constraints.then_some(ConstraintCheck {
            sources,
            subscription,
            consumer,
            received: notification.received,
        }),
        verdict: ReviewVerdict::default(),
    }
}
