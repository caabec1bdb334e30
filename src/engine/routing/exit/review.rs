//! Checking queued notifications again after a term gets a label, or a source gets a constraint.
//!
//! Both depend on an event's content, which the check at the head of a queue does not read. So a change of the registry
//! only records a [`ReviewCause`], and each queue is reviewed for it before that queue is next read.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::budget::OwnerBudgets;
use crate::engine::routing::dispatch::ReasonedContent;
use crate::engine::routing::entries::{RegistryChange, SourceEntry};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Event, EventKind, Id, Key, Kind, Label, Limits, Timestamp};

/// Why queued notifications must be reviewed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReviewCause {
    /// The labels of terms have changed, or the knowledge that entails those terms has.
    Terms,
    /// This source, or its publisher, has a new constraint.
    Constraint(Id),
    /// A party has changed, so what a constraint has barred may now pass. It concerns one consumer's queue or, with
    /// `None`, every queue.
    Parties(Option<Key>),
}

/// The result of reviewing one notification or one derived event.
#[derive(Clone, Default, PartialEq)]
pub struct ReviewVerdict {
    /// The join of the labels of the terms that its events use.
    pub term_label: Label,
    /// Whether a constraint of a source or a publisher fails.
    pub is_barred: bool,
}

/// A notification or a derived event under review.
#[derive(Default)]
pub struct ReviewCase {
    /// All the events whose content it reveals.
    pub events: BTreeSet<Id>,
    /// Set if the producers' constraints are to be checked.
    pub constraints: Option<ConstraintCheck>,
    pub verdict: ReviewVerdict,
}

/// The route that a notification has taken, for checking its constraints again.
pub struct ConstraintCheck {
    pub sources: Vec<Id>,
    pub subscription: Option<Key>,
    pub consumer: Key,
    /// When the event arrived. This is the value of `now()` in the constraints.
    pub received: Timestamp,
}

impl Snapshot {
    fn constraint_texts<'a>(&'a self, source: &'a SourceEntry) -> impl Iterator<Item = &'a String> {
        let of_publisher = self.publisher_of(source).and_then(|entry| entry.spec.profile.constraint.as_ref());
        source.spec.profile.constraint.iter().chain(of_publisher)
    }

    /// The reviews that the changes from `before` to this snapshot call for. The caller decides whether a change of the
    /// knowledge calls for [`ReviewCause::Terms`].
    pub fn reviews_due(&self, before: &Self, changes: &[RegistryChange]) -> BTreeSet<ReviewCause> {
        let mut due = BTreeSet::new();
        let is_constrained = |source: &Arc<SourceEntry>| self.constraint_texts(source).next().is_some();
        if !Arc::ptr_eq(&self.knowledge, &before.knowledge) && self.sources.iter().any(is_constrained) {
            due.insert(ReviewCause::Parties(None));
        }
        for RegistryChange { kind, meta, .. } in changes {
            let sources = match kind {
                Kind::Source => vec![&meta.id],
                Kind::Publisher => self.referrers(*kind, &meta.id).map(|(_, id)| id).collect(),
                _ => Vec::new(),
            };
            for (old, new) in sources.into_iter().filter_map(|id| before.sources.get(id).zip(self.sources.get(id))) {
                if self.constraint_texts(new).any(|text| before.constraint_texts(old).all(|earlier| earlier != text)) {
                    due.insert(ReviewCause::Constraint(new.meta.id.clone()));
                }
            }
            match kind {
                Kind::Knowledge => {}
                _ if meta.is_first_version() => {}
                Kind::Consumer => _ = due.insert(ReviewCause::Parties(Some(meta.key))),
                Kind::Publisher | Kind::Source | Kind::Subscriber | Kind::Subscription | Kind::Principal => {
                    due.insert(ReviewCause::Parties(None));
                }
                // A schema gives a record's values their types, and so affects which terms are entailed.
                Kind::Vocabulary if !self.term_labels.is_empty() => _ = due.insert(ReviewCause::Terms),
                _ => {}
            }
        }
        due
    }

    /// Adds what one event contributes to the verdicts of the cases that reveal it.
    ///
    /// `event` is `None` if the event is no longer stored. Such an event could use any term, and fails every constraint
    /// that reads it.
    pub fn review<'c>(&self, event: Option<&Event>, cases: impl Iterator<Item = &'c mut ReviewCase>, limits: &Limits) {
        let policy = &self.access.policy;
        let reasoned = event.and_then(|event| self.parse_and_reason(event, None, limits).ok());
        let label = reasoned
            .as_ref()
            .map_or_else(|| self.term_labels.highest(policy), |it| self.with_term_labels(Label::default(), it));
        let came_through =
            |source: &&Id| event.is_none_or(|it| it.kind == EventKind::Published && it.source == **source);
        for ReviewCase { constraints, verdict, .. } in cases {
            verdict.term_label = self.join_labels(&verdict.term_label, &label);
            verdict.is_barred |= constraints.as_ref().is_some_and(|constraints| {
                let mut sources = constraints.sources.iter().filter(came_through);
                sources
                    .any(|source| self.is_barred_by_producer(source, constraints, event.zip(reasoned.as_ref()), limits))
            });
        }
    }

    fn is_barred_by_producer(
        &self,
        source: &Id,
        constraints: &ConstraintCheck,
        published: Option<(&Event, &ReasonedContent)>,
        limits: &Limits,
    ) -> bool {
        // Deleting the source must not release what its constraint has barred.
        let Some((source, consumer)) = self.sources.get(source).zip(self.consumers.by_key(constraints.consumer)) else {
            return true;
        };
        let subscription = constraints.subscription.and_then(|key| self.subscriptions.table.by_key(key));
        let candidate = self.candidate_route(source, subscription.map(|entry| &**entry), consumer);
        let view = candidate.knowledge();
        let own = published
            .filter(|(_, common)| !Arc::ptr_eq(&common.knowledge, &view))
            .map(|(event, _)| self.reason_under(&view, event, limits));
        let reasoned = own.as_ref().map_or(published.map(|(_, common)| common), |own| own.as_ref().ok());
        let published = reasoned.map(|reasoned| reasoned.entailed.as_ref().into());
        candidate
            .failed_producer_constraint(&view, published, constraints.received, &mut OwnerBudgets::new(limits))
            .is_some()
    }
}
