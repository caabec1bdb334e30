//! Judging again what was queued before a term got its label, or before a source got its constraint.
//!
//! Both depend on an event's content, which the check at a queue's head does not read. So a change of the registry only
//! notes which reviews it makes [due](ReviewCause), and each queue has them before it is next read.

use std::collections::BTreeSet;

use super::way::SourceEntry;
use super::{RegistryChange, Snapshot};
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::Availability;
use crate::engine::reasoning::Entailed;
use crate::model::{Event, EventKind, Id, Key, Kind, Label, Limits, Timestamp};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReviewCause {
    /// The terms' labels have changed, or what leads to those terms.
    Terms,
    /// A source, or its publisher, has a constraint that it did not have.
    Constraint(Id),
    /// What such a constraint objects to may pass by now: in one consumer's queue, or in any.
    Parties(Option<Key>),
}

/// What a review finds of one notification, or of one derived event.
#[derive(Clone, Default, PartialEq)]
pub struct ReviewVerdict {
    /// The join of those of its events' terms.
    pub term_label: Label,
    /// The constraint of a source or of a publisher objects.
    pub is_barred: bool,
}

/// What is under review.
#[derive(Default)]
pub struct ReviewCase {
    /// All the events that it tells of.
    pub events: BTreeSet<Id>,
    /// If constraints are to be tried.
    pub constraints: Option<ConstraintCheck>,
    pub verdict: ReviewVerdict,
}

/// The way that a notification has taken.
pub struct ConstraintCheck {
    pub sources: Vec<Id>,
    pub subscription: Option<Key>,
    pub consumer: Key,
    /// When its event arrived, which is the constraints' `now()`.
    pub received: Timestamp,
}

impl Snapshot {
    fn constraint_texts<'a>(&'a self, source: &'a SourceEntry) -> impl Iterator<Item = &'a String> {
        let of_publisher = self.publisher_of(source).and_then(|entry| entry.spec.profile.constraint.as_ref());
        source.spec.profile.constraint.iter().chain(of_publisher)
    }

    /// Those that the changes from `before` to this call for, beside that of a change of the knowledge.
    pub fn reviews_due(&self, before: &Self, changes: &[RegistryChange]) -> BTreeSet<ReviewCause> {
        let mut due = BTreeSet::new();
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
                Kind::Knowledge => _ = due.insert(ReviewCause::Parties(None)),
                _ if meta.is_first_version() => {}
                Kind::Consumer => _ = due.insert(ReviewCause::Parties(Some(meta.key))),
                Kind::Publisher | Kind::Source | Kind::Subscriber | Kind::Subscription | Kind::Principal => {
                    due.insert(ReviewCause::Parties(None));
                }
                // A schema gives a record's values their types.
                Kind::Vocabulary if !self.term_labels.is_empty() => _ = due.insert(ReviewCause::Terms),
                _ => {}
            }
        }
        due
    }

    /// Adds what one event means to the cases that tell of it. With `None`, the event is no longer stored. What is not
    /// known could have any term, and passes no constraint that reads it.
    pub fn review<'c>(&self, event: Option<&Event>, cases: impl Iterator<Item = &'c mut ReviewCase>, limits: &Limits) {
        let policy = &self.access.policy;
        let understood = event.and_then(|event| self.parse_and_reason(event, None, limits).ok());
        let entailed = understood.as_ref().map(|understood| understood.entailed.as_ref());
        let label = match entailed {
            Some(Some(entailed)) => self.term_labels.raise(Label::default(), entailed, policy),
            Some(None) => Label::default(),
            None => self.term_labels.highest(policy),
        };
        let came_through =
            |source: &&Id| event.is_none_or(|it| it.kind == EventKind::Published && it.source == **source);
        for ReviewCase { constraints, verdict, .. } in cases {
            verdict.term_label = self.join_labels(&verdict.term_label, &label);
            verdict.is_barred |= constraints.as_ref().is_some_and(|constraints| {
                let mut sources = constraints.sources.iter().filter(came_through);
                sources.any(|source| self.objects(source, constraints, entailed.map(Availability::from), limits))
            });
        }
    }

    fn objects(
        &self,
        source: &Id,
        constraints: &ConstraintCheck,
        published: Option<Availability<&Entailed>>,
        limits: &Limits,
    ) -> bool {
        // What is barred must not get out by a deletion.
        let Some((source, consumer)) = self.sources.get(source).zip(self.consumers.by_key(constraints.consumer)) else {
            return true;
        };
        let subscription = constraints.subscription.and_then(|key| self.subscriptions.table.by_key(key));
        let way = self.way(source, subscription.map(|entry| &**entry), consumer);
        way.producers_objection(published, constraints.received, &mut OwnerBudgets::new(limits)).is_some()
    }
}
