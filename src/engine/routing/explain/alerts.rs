//! Explaining what a record does to an alert.

use super::{Findings, MatchExplainer};
use crate::engine::patterns::{AlertPartition, AlertRow, RowVerdict};
use crate::engine::routing::entries::SourceEntry;
use crate::model::{Claims, Entry, Explanation, Obstacle, PartitionId, StreamInput, now};

/// As many as an explanation lists consumers.
const MAX_PARTITIONS: usize = 100;

fn row_of(input: &StreamInput) -> Option<AlertRow> {
    AlertRow::decode(input.alert_row.as_deref()?)
}

/// Whether an input counts towards its pattern or alert, and does not only speak against it.
pub(super) fn counts(input: &StreamInput) -> bool {
    row_of(input).is_none_or(|row| row.matches())
}

impl MatchExplainer<'_> {
    /// Says what becomes of the event's inputs, and notes the partitions that they are for.
    pub(super) fn check_inputs(&self, inputs: &[StreamInput], findings: &mut Findings) {
        let Some(first) = inputs.iter().find(|input| counts(input)).or(inputs.first()) else { return };
        let extras = self.subscription.spec.extras();
        let setting = extras.alert.as_ref().map_or("pattern", |alert| alert.main_field());
        match row_of(first).map(|row| row.verdict) {
            None => findings.supports.push("it becomes a row of the `pattern`; whether that completes a match depends on the rows round it, which POST /v1/query can try".to_owned()),
            Some(RowVerdict::Passes | RowVerdict::Holds) => findings.supports.push(format!("it counts towards `{setting}`; what is sent depends on the records round it, which POST /v1/query can try")),
            Some(RowVerdict::Fails) => findings.add_obstacle(Obstacle::State, "it ends a pending alert, but not a raised one, as it does not meet `clear`"),
            Some(RowVerdict::Clears) => findings.add_obstacle(Obstacle::State, "it ends whatever has held in its partition"),
        }
        let partition = |input: &StreamInput| {
            let AlertRow { partition, subject, .. } = row_of(input)?;
            Some((PartitionId { consumer: input.consumer, name: partition.into() }, subject))
        };
        findings.explanation.partition_ids = inputs.iter().filter_map(partition).take(MAX_PARTITIONS).collect();
    }

    /// Says where the explanation's partitions stand. `stored` has the state of each of its `partition_ids`, if there is one.
    /// `claims` are the reader's.
    ///
    /// A state shows when records came. So it is left out unless the reader may have all that the consumer may.
    pub fn add_partitions(&self, stored: Vec<Option<AlertPartition>>, claims: &Claims, explanation: &mut Explanation) {
        let snapshot = self.snapshot();
        let Entry { meta, spec } = self.subscription;
        let (reader, access) = (&self.visible.reader, &snapshot.access);
        let Some(plan) = spec.plan.alert.as_ref().filter(|_| !self.is_draft) else { return };
        let is_constrained = |source: &&SourceEntry| snapshot.constraints_of(&source.meta.id).next().is_some();
        let has_constraints = snapshot.sources_of(self.subscription).iter().any(is_constrained);
        for ((id, subject), partition) in std::mem::take(&mut explanation.partition_ids).into_iter().zip(stored) {
            let Some(consumer) = snapshot.consumers.by_key(id.consumer).map(|entry| &entry.meta) else { continue };
            let holds_claims_of =
                |entry| access.policy.holds_all(claims, &Claims { roles: Vec::new(), ..access.entry_claims(entry) });
            let is_on_route = [&consumer.owner, &meta.owner].contains(&reader.name);
            if !(holds_claims_of(meta) || holds_claims_of(consumer)) || (has_constraints && !is_on_route) {
                let id = &consumer.id;
                explanation.warnings.push(format!(
                    "the partition of `{id}` is not shown, as it may rest on records that the caller may not see"
                ));
                continue;
            }
            let known = partition.filter(|partition| reader.passes(&partition.label(&access.policy)));
            let status =
                known.unwrap_or_else(|| AlertPartition::idle(subject)).status(consumer.id.clone(), plan, now());
            explanation.verdict.reasons.push(status.describe());
            explanation.partitions.push(status);
        }
    }
}
