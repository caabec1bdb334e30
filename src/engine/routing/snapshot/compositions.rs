//! How an owner's compositions count towards that owner's limits on subscriptions and on memory.

use super::Snapshot;
use crate::engine::patterns::{CompositionKnowledge, CompositionPlan};
use crate::model::{Id, Limits, Owner, Result};

impl Snapshot {
    /// How many subscriptions and compositions someone has.
    pub fn count_subscriptions_and_compositions(&self, owner: &Owner) -> u64 {
        let compositions = self.compositions.table.iter().filter(|entry| entry.meta.owner == *owner);
        self.subscriptions.count_owned_by(owner) + compositions.count() as u64
    }

    /// The shared knowledge, extended with a composition's own, and the memory that the extension takes. It fails if
    /// that does not fit beside the owner's other compositions.
    pub fn composition_knowledge(
        &self,
        plan: &CompositionPlan,
        id: &Id,
        owner: &Owner,
        limits: &Limits,
    ) -> Result<CompositionKnowledge> {
        let others = self.compositions.table.iter().filter(|other| other.meta.owner == *owner && other.meta.id != *id);
        plan.build_knowledge(self.knowledge.common(), others.map(|other| &*other.spec.plan), limits)
    }
}
