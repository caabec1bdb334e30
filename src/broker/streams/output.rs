//! Routes and commits what the processors have made in one step.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::StreamRunner;
use crate::broker::commit::{EventBatch, LogTransaction, RecordKeys};
use crate::engine::routing::{FanOutBudget, Retirement, RoutedEvent, Snapshot, StreamFault, StreamOutput};
use crate::model::{Error, EventKind, Limits, Result};
use crate::runtime::metrics::Count;
use crate::runtime::workers;

/// Routes what the processors have made. An event that cannot be routed is left out, and a fault is reported to its
/// processor's owner.
fn route(events: &mut Vec<RoutedEvent>, snapshot: &Snapshot, limits: &Limits, faults: &mut Vec<StreamFault>) {
    let mut count = 0;
    events.retain_mut(|routed| {
        let is_orphan = routed.event.kind == EventKind::Composite
            && routed.event.lineage.as_ref().is_some_and(|lineage| snapshot.has_deleted_source(lineage));
        let outcome = snapshot.route_derived(routed, limits).and_then(|()| match is_orphan {
            true => Err(Error::conflict("the source of an input has been deleted, so it is not known who may have it")),
            false => Ok(()),
        });
        let event = &routed.event;
        if let (Err(error), Some(meta)) = (&outcome, snapshot.meta(event.kind.origin(), &event.source)) {
            faults.push(StreamFault::new(meta.key, format!("a composite was left out: {error}"), &event.label));
        }
        count += 1;
        if count > RoutedEvent::MAX_GRAPHS_KEPT {
            routed.free_graphs();
        }
        outcome.is_ok()
    });
}

/// Commits one step's output, and returns whether it did. It does not if another gateway has moved the state on from
/// `version`, or if the knowledge has changed since `processed_on`, so that the events' labels may be wrong. `ended`
/// are the retired definitions that are done.
pub async fn commit_output(
    runner: &StreamRunner<'_>,
    version: i64,
    processed_on: Arc<Snapshot>,
    StreamOutput { input_states, mut events, mut faults, late_labels, partitions, derivations }: StreamOutput,
    ended: &[Retirement],
) -> Result<bool> {
    // An alert has kept its records' labels from when they came.
    let of_alerts = events.iter_mut().filter_map(|routed| Some((routed.labelled_at?, &mut routed.event)));
    runner.replica.history.relabel_derived(of_alerts.collect(), &processed_on).await?;
    runner.replica.history.find_ancestors(&mut events, &processed_on).await?;
    let limits = runner.replica.limits;
    let snapshot = Arc::clone(&processed_on);
    (events, faults) = workers::run_unqueued(move || {
        route(&mut events, &snapshot, &limits, &mut faults);
        Ok((events, faults))
    })
    .await?;

    let mut transaction = runner.registry.begin(None).await?;
    let current = &transaction.before;
    let has_same_rules = current.knowledge_positions.reasoning == processed_on.knowledge_positions.reasoning;
    let may_be_relabelled = !(current.term_labels.is_empty() || has_same_rules);
    if (may_be_relabelled && !events.is_empty())
        || !transaction.log.writer().settle_inputs(version, &input_states).await?
    {
        return Ok(false);
    }
    transaction.log.writer().write_partitions(partitions).await?;
    transaction.log.writer().record_deliveries(&derivations).await?;
    let add = move |log: &mut LogTransaction| {
        let snapshot = &log.snapshot;
        // Unlike a publisher, a stream cannot be asked to try again, so an event that fails here is left out.
        let is_up_to_date = snapshot.position == processed_on.position
            || (has_same_rules && snapshot.reroute(&mut events, processed_on.position, &limits).is_ok());
        if !is_up_to_date {
            route(&mut events, snapshot, &limits, &mut faults);
        }
        let routed_at = snapshot.position;
        log.add_events(EventBatch {
            events,
            routed_at,
            fan_out: FanOutBudget::default(),
            record_keys: RecordKeys::None,
        })?;
        Ok(faults)
    };
    (transaction.log, faults) = transaction.log.run_blocking(add).await?;
    transaction.log.flush().await?;
    for retirement in ended {
        let is_deleted = transaction.before.stream_definition(retirement.processor).is_none();
        transaction.log.writer().delete_retired(retirement, is_deleted).await?;
    }
    let troubles: Vec<_> = faults.iter().map(|fault| fault.label.clone()).collect();
    // Only each processor's first fault is reported to its owner.
    let mut reported = BTreeSet::new();
    for fault in faults.into_iter().filter(|fault| reported.insert(fault.processor)) {
        transaction.report_fault(fault)?;
    }
    transaction.commit().await?;

    for (labels, count) in [(late_labels, Count::Late), (troubles, Count::Troubles)] {
        for label in &labels {
            runner.delivery.settings.metrics.record(Some(label), |traffic| traffic.add(count, 1));
        }
    }
    Ok(true)
}
