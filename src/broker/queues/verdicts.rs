//! Reasoning over stored events again, to find the labels of their terms and whether constraints object to them.
//!
//! Many cases may concern the same event. Each event is read and reasoned over once, on a worker thread, and the result
//! is added to all its cases.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::routing::{ReviewCase, ReviewVerdict, Snapshot};
use crate::model::{Event, Limits, Result};
use crate::runtime::workers;
use crate::storage::{LogWriter, Store};

/// How many cases a caller should judge together.
pub(super) const CASE_BATCH: usize = 512;
/// How many events are in memory at once.
const EVENT_BATCH: usize = 32;

/// Where the events of the cases are read.
pub(super) enum EventSource<'a> {
    Committed(&'a Store),
    /// Also sees the events that this transaction has written.
    Transaction(&'a mut LogWriter),
}

/// Returns the verdict on each case, in the order of the cases.
pub(super) async fn judge(
    mut source: EventSource<'_>,
    mut cases: Vec<ReviewCase>,
    snapshot: &Snapshot,
    limits: Limits,
) -> Result<Vec<ReviewVerdict>> {
    let needs_events = |case: &&ReviewCase| case.constraints.is_some() || !snapshot.term_labels.is_empty();
    let ids: BTreeSet<_> = cases.iter().filter(needs_events).flat_map(|case| &case.events).cloned().collect();
    let ids = Vec::from_iter(ids);
    let snapshot = Arc::new(snapshot.clone());
    for ids in ids.chunks(EVENT_BATCH) {
        let found = match &mut source {
            EventSource::Committed(store) => store.events_with_content(ids).await?,
            EventSource::Transaction(log) => log.events_with_content(ids).await?,
        };
        let ids = ids.to_vec();
        let snapshot = Arc::clone(&snapshot);
        cases = workers::run_unqueued(move || {
            for id in &ids {
                // A peer chooses its events' ids, so several events may have this one.
                let stored = found.iter().filter(|(_, event)| event.id == *id).map(|(_, event)| Some(event));
                let mut stored: Vec<Option<&Event>> = stored.collect();
                if stored.is_empty() {
                    // Retention has deleted the event, so the engine assumes the worst of it.
                    stored.push(None);
                }
                for event in stored {
                    snapshot.review(event, cases.iter_mut().filter(|case| case.events.contains(id)), &limits);
                }
            }
            Ok(cases)
        })
        .await?;
    }
    Ok(cases.into_iter().map(|case| case.verdict).collect())
}
