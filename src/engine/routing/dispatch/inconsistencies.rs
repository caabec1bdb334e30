//! Reporting that an event contradicts the knowledge, to those who may know what it contradicts.

use std::sync::Arc;

use indexmap::IndexMap;

use super::reasoning::ReasonedContent;
use super::routed_event::RoutedEvent;
use crate::engine::knowledge::{LabelSet, ViewRuns};
use crate::engine::patterns;
use crate::engine::reasoning::Contradiction;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Error, Event, EventKind, Limits, Result};

fn contradictions_in(reasoned: &ReasonedContent) -> &[Contradiction] {
    reasoned.entailed.as_ref().map_or(&[], |entailed| entailed.contradictions())
}

impl Snapshot {
    /// Makes and routes the events which report that an event contradicts the knowledge. There is one for each set of
    /// labels that some contradiction needs.
    pub(super) fn inconsistencies_of(&self, routed: &RoutedEvent, limits: &Limits) -> Vec<RoutedEvent> {
        let cause = &routed.event;
        let is_reported = cause.kind != EventKind::Inconsistency && !cause.audience.is_direct();
        let Some(common) = routed.reasoned.as_ref().filter(|_| is_reported) else { return Vec::new() };
        let may_differ = self.knowledge.has_labels() && self.knowledge.may_differ(&common.reads);
        if !may_differ && contradictions_in(common).is_empty() {
            return Vec::new();
        }
        let mut found = IndexMap::from([(LabelSet::default(), contradictions_in(common).to_vec())]);
        if may_differ {
            self.add_labelled_contradictions(cause, common, &mut found, limits);
        }
        let reports = found
            .iter()
            .filter(|(_, all)| !all.is_empty())
            .map(|(labels, all)| self.report(routed, labels, all, limits));
        let warn =
            |error: &Error| tracing::warn!(event = %cause.id, kind = ?error.kind, "an inconsistency cannot be told of");
        reports.filter_map(|report| report.inspect_err(warn).ok()).collect()
    }

    fn add_labelled_contradictions(
        &self,
        event: &Event,
        common: &ReasonedContent,
        found: &mut IndexMap<LabelSet, Vec<Contradiction>>,
        limits: &Limits,
    ) {
        let under =
            |view: &Arc<_>| self.reason_under(view, event, limits).ok().map(|it| contradictions_in(&it).to_vec());
        let of_common = Some(contradictions_in(common).to_vec());
        let mut runs = ViewRuns::after(&self.knowledge, of_common.clone(), Some(common.reads.clone()), under);
        // More knowledge never mends a contradiction, so as a rule the whole knowledge settles it.
        if *runs.under(self.knowledge.labels()) == of_common {
            return;
        }
        for view in self.views_for_derived_events(self.knowledge.labels()) {
            for contradiction in runs.under(&view).clone().unwrap_or_default() {
                if !found.iter().any(|(labels, all)| labels.is_subset(&view) && all.contains(&contradiction)) {
                    let needed = runs.labels_needed(&view, |all| all.iter().flatten().any(|it| *it == contradiction));
                    found.entry(needed).or_default().push(contradiction);
                }
            }
        }
    }

    fn report(
        &self,
        cause: &RoutedEvent,
        labels: &LabelSet,
        all: &[Contradiction],
        limits: &Limits,
    ) -> Result<RoutedEvent> {
        let event = patterns::inconsistency_event(&cause.event, all)?;
        let label = self.join_labels(&event.label, &labels.joined(&self.access.policy));
        let mut report = RoutedEvent::new(Event { label, ..event }, None);
        report.ancestors = cause.ancestors.iter().chain([&cause.event]).cloned().collect();
        self.route_derived(&mut report, limits).map(|()| report)
    }
}
