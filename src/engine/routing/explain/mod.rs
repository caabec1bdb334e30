//! Why an event reaches a subscription's consumers, or does not, as far as one reader may know.
//!
//! The verdict is the pipeline's own: the event is routed, and nothing is written. The reasons are found afterwards, by
//! going through the subscription's [`selectors`] and its [`ways`] once more, under a budget of their own.

mod advice;
mod past;
mod selectors;
mod ways;

use std::collections::BTreeSet;

use super::dispatch::Reach;
use super::subscriptions::SubscriptionEntry;
use super::way::ConsumerEntry;
use super::{Journal, KeyLedger, RoutedEvent, Snapshot, VisibleRegistry};
use crate::engine::budget;
use crate::engine::graph::TermId;
use crate::engine::graph::vocabulary::{owl, rdfs};
use crate::engine::reasoning::Prover;
use crate::model::{Error, Explanation, Id, Key, Kind, Limits, Obstacle, ProofStep, Result, Verdict};

const MAX_REASONS: usize = 30;
const MAX_CONTRADICTIONS: usize = 3;
/// The predicates by which a publisher most often tries to state an ontology.
const OF_AXIOMS: [TermId; 7] = [
    rdfs::SUB_CLASS_OF,
    rdfs::SUB_PROPERTY_OF,
    rdfs::DOMAIN,
    rdfs::RANGE,
    owl::EQUIVALENT_CLASS,
    owl::EQUIVALENT_PROPERTY,
    owl::INVERSE_OF,
];

/// One subscription, as it is tried for one reader.
pub struct MatchExplainer<'a> {
    pub visible: VisibleRegistry<'a>,
    pub subscription: &'a SubscriptionEntry,
    /// A consumer that is not real, and of which constraints know nothing.
    pub placeholder_consumer: &'a Id,
    /// The subscription lasts for one request.
    pub is_draft: bool,
    /// The request names no source, so the event comes through a stand-in.
    pub lacks_source: bool,
    pub limits: &'a Limits,
}

/// What going through an event's way has shown.
#[derive(Default)]
struct Findings {
    obstacles: Vec<(Obstacle, String)>,
    /// The reasons for a match.
    supports: Vec<String>,
    explanation: Explanation,
}

impl Findings {
    fn stop(&mut self, obstacle: Obstacle, reason: impl Into<String>) {
        self.obstacles.push((obstacle, reason.into()));
    }

    fn warn(&mut self, warning: String) {
        self.explanation.warnings.push(warning);
    }

    fn add(&mut self, obstacle: Obstacle, step: ProofStep) {
        match step.holds {
            true => self.supports.extend(step.reasons()),
            false => self.obstacles.extend(step.reasons().into_iter().map(|reason| (obstacle, reason))),
        }
        self.explanation.proof.push(step);
    }

    fn conclude(mut self, matched: bool) -> Explanation {
        self.obstacles.sort_by_key(|(obstacle, _)| *obstacle);
        let stage = (!matched).then(|| self.obstacles.first().map_or(Obstacle::Budget, |(obstacle, _)| *obstacle));
        let reasons = if matched { self.supports } else { self.obstacles.into_iter().map(|(_, it)| it).collect() };
        let reasons = reasons.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().take(MAX_REASONS).collect();
        Explanation { verdict: Verdict { matched, stage, reasons }, ..self.explanation }
    }
}

impl Explanation {
    fn stop(&mut self, obstacle: Obstacle, reason: &str) {
        if std::mem::take(&mut self.verdict.matched) {
            (self.verdict.stage, self.verdict.reasons) = (Some(obstacle), Vec::new());
        }
        self.verdict.reasons.push(reason.to_owned());
        self.consumers.iter_mut().for_each(|fate| fate.notified = false);
    }
}

impl<'a> MatchExplainer<'a> {
    fn snapshot(&self) -> &'a Snapshot {
        self.visible.snapshot
    }

    fn consumers(&self) -> Vec<&'a ConsumerEntry> {
        let mut consumers = self.snapshot().consumers_of(self.subscription);
        let is_tried =
            |id: &Id| id != self.placeholder_consumer || self.subscription.spec.consumers.named().contains(id);
        consumers.retain(|entry| is_tried(&entry.meta.id) && self.visible.is_visible(Kind::Consumer, &entry.meta.id));
        consumers
    }

    /// Leaves the event with the subscription's notifications and rows alone.
    fn route(&self, routed: &mut RoutedEvent) -> Result<()> {
        let snapshot = self.snapshot();
        let own = &self.subscription.meta;
        let consumers =
            |entry: &SubscriptionEntry| if entry.meta.key == own.key { self.consumers() } else { Vec::new() };
        // The owner's other subscriptions are tried too, as they share a budget with it.
        let reach = Reach {
            subscriptions: &snapshot.subscriptions,
            owner: Some(&own.owner),
            consumers: &consumers,
            now: routed.event.received,
            is_past: true,
        };
        routed.start_again();
        snapshot.route_within(routed, &reach, self.limits)?;
        let is_its_own = |key: Option<Key>| key.map_or(own.owner.is_peer(), |key| key == own.key);
        routed.notifications.retain(|it| is_its_own(it.subscription.as_ref().map(|(_, key)| *key)));
        Ok(())
    }

    fn explain(&self, routed: &mut RoutedEvent, steps: &mut u64) -> Result<Explanation> {
        let snapshot = self.snapshot();
        if routed.reasoned.is_none() {
            routed.reasoned = Some(snapshot.parse_and_reason(&routed.event, None, self.limits)?);
        }
        self.route(routed)?;
        let routed = &*routed;
        let mut findings = Findings::default();
        let RoutedEvent { event, notifications, follow_ups: sequel, .. } = routed;
        let is_stale = event.expires.is_some_and(|end| end <= event.received);
        let is_sent = !is_stale && notifications.iter().any(|notification| notification.failure.is_none());
        let matched = is_sent || !sequel.for_patterns.is_empty();
        for failure in notifications.iter().filter_map(|notification| notification.failure.as_ref()) {
            findings.stop(Obstacle::Budget, format!("it makes a dead letter: {failure}"));
        }

        let documents: Vec<_> = snapshot.documents.iter().map(|entry| (&entry.meta.id, &*entry.spec)).collect();
        let entailed = routed.entailed();
        let query = self.subscription.spec.sparql.as_deref();
        let mut prover = entailed.map(|entailed| Prover::new(entailed, &documents, query, event.received));
        let contradictions =
            entailed.into_iter().flat_map(|entailed| entailed.contradictions()).take(MAX_CONTRADICTIONS);
        for found in contradictions {
            findings.warn(format!("the event contradicts the knowledge: {}", found.description));
        }
        if !matched && entailed.is_some_and(|it| it.view().top_predicates().any(|term| OF_AXIOMS.contains(&term))) {
            findings.warn(
                "the event states axioms, which are plain data there; only the knowledge's entail anything".to_owned(),
            );
        }
        self.check_listening(event, &mut findings);
        let sought = budget::run(steps, || {
            self.check_content(routed, prover.as_mut(), &mut findings)?;
            self.check_ways(routed, prover.as_mut(), &mut findings);
            Ok(())
        });
        if let Err(Error { detail, .. }) =
            sought.unwrap_or_else(|_| Err(Error::over_limit("it overran --query-budget")))
        {
            findings.warn(format!("the verdict stands, but the search for its reasons ended early: {detail}"));
            findings.stop(Obstacle::Budget, "the subscription does not match, and it is not known why");
        }
        if !sequel.for_patterns.is_empty() {
            findings.supports.push("it becomes a row of the `pattern`; whether that completes a match depends on the rows round it, which POST /v1/query can try".to_owned());
        }
        if findings.supports.is_empty() {
            findings.supports.push("nothing that the subscription asks for stands against it".to_owned());
        }
        Ok(findings.conclude(matched))
    }

    /// Events that are not published. `state` is that of their keys, if their source is keyed.
    pub fn explain_new_events(
        &self,
        events: Vec<RoutedEvent>,
        mut state: Option<(Key, KeyLedger)>,
    ) -> Result<Explanation> {
        let mut steps = self.limits.query_budget;
        let mut all = Vec::new();
        for mut routed in events {
            let mut explanation = self.explain(&mut routed, &mut steps)?;
            if let Some((source, ledger)) = &mut state {
                self.enter(routed, *source, ledger, &mut explanation);
            }
            all.push(explanation);
        }
        let records: Vec<_> = all.iter().map(|it| it.verdict.clone()).collect();
        let shown = records.iter().position(|verdict| verdict.matched).unwrap_or(0);
        let mut explanation =
            all.into_iter().nth(shown).ok_or_else(|| Error::invalid("the batch has no record to explain"))?;
        if records.len() > 1 {
            (explanation.record, explanation.records) = (Some(shown + 1), records);
        }
        explanation.warnings.extend(self.visible.query_warnings(self.subscription));
        Ok(explanation)
    }

    /// Says what the record changes of a keyed source's state.
    fn enter(&self, routed: RoutedEvent, source: Key, ledger: &mut KeyLedger, explanation: &mut Explanation) {
        let mut journal = Journal::after(self.snapshot().position);
        let is_news = ledger.publish(routed, source, None, self.snapshot(), &mut journal, self.limits);
        // A repeat is still a row for a pattern.
        if !is_news && !journal.inputs.iter().any(|it| it.input.processor == self.subscription.meta.key) {
            let reason = "the source holds an equal or a later record under this key, or has since superseded or removed it, so this one makes no event";
            explanation.stop(Obstacle::State, reason);
        }
        let own = Some((self.subscription.meta.id.clone(), self.subscription.meta.key));
        let told = journal.notifications.iter().map(|it| &it.notification).filter(|it| it.subscription == own);
        let mut changes = BTreeSet::new();
        for (consumer, change) in
            told.filter_map(|it| Some((self.snapshot().consumers.by_key(it.consumer)?, it.change?)))
        {
            changes.insert(change.name());
            explanation
                .consumers
                .iter_mut()
                .filter(|fate| fate.id == consumer.meta.id)
                .for_each(|it| it.notified = true);
        }
        let reasons = changes.into_iter().map(|change| format!("a consumer is told that the record is `{change}`"));
        explanation.verdict.reasons.extend(reasons);
    }
}
