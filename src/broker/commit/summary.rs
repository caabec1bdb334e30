//! What a transaction remembers of the pages that it has written, to wake queues and count metrics once it commits.

use hashbrown::{HashMap, HashSet};

use crate::engine::routing::Journal;
use crate::model::{EventKind, Key, Label};
use crate::runtime::metrics::{Count, Metrics};

#[derive(Default)]
pub(super) struct CommitSummary {
    /// The consumers whose queues grow.
    pub(super) consumers: HashSet<Key>,
    /// The totals are kept per label, keyed by its JSON, because a caller sees only the metrics whose labels they pass.
    totals: HashMap<String, Totals>,
}

#[derive(Default)]
struct Totals {
    label: Label,
    events: usize,
    event_bytes: usize,
    composites: usize,
    matches: usize,
    inconsistencies: usize,
    queued: usize,
    overruns: usize,
}

impl CommitSummary {
    fn totals_for(&mut self, label: &Label) -> &mut Totals {
        self.totals.entry_ref(label.json()).or_insert_with(|| Totals { label: label.clone(), ..Totals::default() })
    }

    pub fn add(&mut self, journal: &Journal) {
        let notifications = || journal.notifications.iter().map(|it| &it.notification);
        let failed = notifications().filter_map(|it| it.failure.as_ref().zip(it.subscription.as_ref()));
        for (reason, (subscription, _)) in failed.take(10) {
            tracing::warn!(%subscription, reason, "a subscription could not be evaluated");
        }
        self.consumers.extend(notifications().map(|it| it.consumer));
        for run in journal.events.chunk_by(|(_, one), (_, other)| one.label == other.label) {
            let totals = self.totals_for(&run[0].1.label);
            for (_, event) in run {
                match event.kind {
                    EventKind::Published => {
                        totals.events += 1;
                        totals.event_bytes += event.content.bytes.len();
                    }
                    EventKind::Composite => totals.composites += 1,
                    EventKind::Match => totals.matches += 1,
                    EventKind::Inconsistency => totals.inconsistencies += 1,
                    _ => {}
                }
            }
        }
        for run in journal.notifications.chunk_by(|one, other| one.notification.label == other.notification.label) {
            let overruns = run.iter().filter(|it| it.notification.failure.is_some()).count();
            let totals = self.totals_for(&run[0].notification.label);
            totals.queued += run.len() - overruns;
            totals.overruns += overruns;
        }
    }

    pub(super) fn count(&self, metrics: &Metrics) {
        for totals in self.totals.values() {
            metrics.record(Some(&totals.label), |traffic| {
                traffic.add(Count::Events, totals.events);
                traffic.add(Count::EventBytes, totals.event_bytes);
                traffic.add(Count::Composites, totals.composites);
                traffic.add(Count::Matches, totals.matches);
                traffic.add(Count::Inconsistencies, totals.inconsistencies);
                traffic.add(Count::Queued, totals.queued);
                traffic.add(Count::Overruns, totals.overruns);
                traffic.add(Count::DeadLetters, totals.overruns);
            });
        }
    }
}
