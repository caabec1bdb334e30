//! Finding the current records that a subscription joins to an event.

use indexmap::IndexSet;
use serde_json::{Map, Value};

use crate::engine::budget::{self, OwnerBudgets};
use crate::engine::filter::{EvalContext, Filter, JoinedRecords};
use crate::engine::knowledge::{Table, TableRow};
use crate::engine::routing::entries::{CompiledJoin, SourceEntry};
use crate::engine::routing::routes::CandidateRoute;
use crate::model::{Event, Label, now};

const STEPS_PER_RECORD: u64 = 20;

/// The records under each key that the event gives. A field with several values gives several keys. `None` if more than one
/// part of the key has several, as it is then not known which of them belong together.
fn look_up<'t>(join: &CompiledJoin, table: &'t Table, context: &EvalContext<'_>) -> Option<Vec<&'t TableRow>> {
    let mut keys = vec![Vec::new()];
    for part in &join.key {
        let values: IndexSet<_> = part.values(context).iter().map(ToString::to_string).collect();
        (keys.len() <= 1 || values.len() <= 1).then_some(())?;
        budget::charge(STEPS_PER_RECORD * (keys.len() * values.len()) as u64);
        let extended =
            keys.iter().flat_map(|key| values.iter().map(|value| [&key[..], std::slice::from_ref(value)].concat()));
        keys = extended.collect();
    }
    Some(keys.iter().filter_map(|key| table.get(key)).inspect(|row| budget::charge_bytes(row.bytes())).collect())
}

impl CandidateRoute<'_> {
    /// The records that the route's subscription joins to the event of `context`. `None` if it has no joins. A record
    /// that its own source would not send on this route counts as absent. It raises `label` by those of the records.
    pub(in crate::engine::routing) fn joined_records(
        &self,
        context: &EvalContext<'_>,
        label: &mut Label,
        budgets: &mut OwnerBudgets<'_>,
    ) -> Result<Option<JoinedRecords>, String> {
        let Some(subscription) = self.subscription.filter(|it| !it.spec.plan.joins.is_empty()) else { return Ok(None) };
        let hidden = self.parties_hidden_from(&subscription.meta, &subscription.spec);
        let context = &context.with_hidden_parties_as(hidden, None.into());
        let mut joined = Map::new();
        for join in &subscription.spec.plan.joins {
            let source = self.snapshot.sources.get(&join.source);
            let found = source.and_then(|source| Some((source, self.snapshot.tables.get(&source.meta.key)?)));
            let (source, table) =
                found.ok_or_else(|| format!("the joined source `{}` holds no records any more", join.source))?;
            let rows = budgets.evaluate(&subscription.meta.owner, || look_up(join, table, context))?;
            let mut rows = rows.ok_or_else(|| {
                format!("more than one part of the key of the join `{}` has several values in this event", join.name)
            })?;
            rows.retain(|row| {
                self.notification_label(&row.label).is_some() && self.may_join(source, row, context, budgets)
            });
            *label = rows.iter().fold(label.clone(), |so_far, row| self.snapshot.join_labels(&so_far, &row.label));
            let mut records: Vec<Value> = rows.into_iter().map(|row| row.record().into()).collect();
            joined.insert(join.name.clone(), if records.len() > 1 { records.into() } else { records.pop().into() });
        }
        Ok(Some(JoinedRecords::new(joined.into())))
    }

    /// Whether the constraints of a joined source hold for a record, and its terms add nothing to that source's label.
    fn may_join(
        &self,
        source: &SourceEntry,
        row: &TableRow,
        context: &EvalContext<'_>,
        budgets: &mut OwnerBudgets<'_>,
    ) -> bool {
        let snapshot = self.snapshot;
        let mut reasoned = None;
        if !snapshot.term_labels.is_empty() || snapshot.constraints_of(&source.meta.id).any(Filter::reads_the_event) {
            let event = Event {
                vocabulary: source.spec.vocabulary.clone(),
                ..row.to_event(&source.meta.id, &source.meta.owner)
            };
            let is_covered = |label: Label| {
                snapshot
                    .access
                    .policy
                    .covers(&snapshot.join_labels(&snapshot.source_event_label(source), &row.label), &label)
            };
            let common = snapshot.parse_and_reason(&event, None, budgets.limits).ok();
            let allowed = common.filter(|common| is_covered(snapshot.with_term_labels(Label::default(), common)));
            reasoned = allowed
                .and_then(|common| snapshot.reason_again(common, context.knowledge, &event, budgets.limits).ok());
            if reasoned.is_none() {
                return false;
            }
        }
        let record = reasoned.as_ref().and_then(|reasoned| reasoned.entailed.as_ref());
        let route = snapshot.candidate_route(source, self.subscription, self.consumer);
        route
            .failed_producer_constraint(
                context.knowledge,
                Some(record.into()),
                context.now.unwrap_or_else(now),
                budgets,
            )
            .is_none()
    }
}
