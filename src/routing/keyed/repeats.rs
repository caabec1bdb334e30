//! Who reads the records of a keyed source that equal the current ones. They are no change, and yet a row for a pattern.

use crate::model::{Id, Status, now};
use crate::routing::Snapshot;
use crate::routing::way::SourceEntry;

impl Snapshot {
    /// If not, a record that is known to be a repeat need not be routed.
    pub fn has_pattern_on(&self, source: &SourceEntry) -> bool {
        let fits = |wanted| self.knowledge.may_bridge(source.spec.vocabulary.as_ref(), wanted);
        self.subscriptions.with_patterns().map(|entry| &entry.spec).any(|spec| {
            spec.listens_to(&source.stamp.id)
                && spec.vocabulary.as_ref().is_none_or(fits)
                && spec.status(now()) == Status::Active
        })
    }

    pub(super) fn is_replaying_pattern_on(&self, source: &Id) -> bool {
        self.subscriptions.replaying().any(|entry| entry.spec.plan.pattern.is_some() && entry.spec.listens_to(source))
    }
}
