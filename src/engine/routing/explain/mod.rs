//! Explaining why an event does or does not reach a subscription's consumers, as far as one reader may know.
//!
//! The verdict comes from the real routing code: the event is routed, and nothing is written. The reasons are found
//! afterwards, by checking the subscription's [`conditions`] and its [`routes`] one at a time, under a separate budget.
//! So an explanation cannot disagree with delivery, even if the search for reasons ends early.
//!
//! It only reads a snapshot, takes no locks, and can run on any thread.

mod alerts;
mod conditions;
mod past;
mod routes;
mod warnings;

use std::collections::BTreeSet;

use crate::engine::budget;
use crate::engine::graph::TermId;
use crate::engine::graph::vocabulary::{owl, rdfs};
use crate::engine::knowledge::LabelSet;
use crate::engine::reasoning::Prover;
use crate::engine::routing::dispatch::{DispatchTargets, RoutedEvent};
use crate::engine::routing::entries::{ConsumerEntry, SubscriptionEntry};
use crate::engine::routing::journal::Journal;
use crate::engine::routing::keyed::KeyLedger;
use crate::engine::routing::snapshot::{Snapshot, VisibleRegistry};
use crate::model::{Error, Explanation, Id, Key, Kind, Limits, Obstacle, Owner, ProofStep, Result, Verdict};

const MAX_REASONS: usize = 30;
const MAX_CONTRADICTIONS: usize = 3;
/// The predicates with which publishers most often try to state an ontology inside an event.
const AXIOM_PREDICATES: [TermId; 7] = [
    rdfs::SUB_CLASS_OF,
    rdfs::SUB_PROPERTY_OF,
    rdfs::DOMAIN,
    rdfs::RANGE,
    owl::EQUIVALENT_CLASS,
    owl::EQUIVALENT_PROPERTY,
    owl::INVERSE_OF,
];

/// Explains events against one subscription, for one reader.
pub struct MatchExplainer<'a> {
    pub visible: VisibleRegistry<'a>,
    pub subscription: &'a SubscriptionEntry,
    /// The id of a temporary consumer, about which constraints know nothing.
    pub placeholder_consumer: &'a Id,
    /// Whether the subscription exists only for this request.
    pub is_draft: bool,
    /// Whether the request names no source, so that the event comes through a temporary one.
    pub lacks_source: bool,
    pub limits: &'a Limits,
}

/// What the checks of one event have found so far.
#[derive(Default)]
struct Findings {
    /// The reasons against a match, each with the stage that it belongs to.
    obstacles: Vec<(Obstacle, String)>,
    /// The reasons for a match.
    supports: Vec<String>,
    explanation: Explanation,
}

impl Findings {
    fn add_obstacle(&mut self, obstacle: Obstacle, reason: impl Into<String>) {
        self.obstacles.push((obstacle, reason.into()));
    }

    fn warn(&mut self, warning: String) {
        self.explanation.warnings.push(warning);
    }

    /// Adds a step to the proof, and its reasons to those for or against a match.
    fn add(&mut self, obstacle: Obstacle, step: ProofStep) {
        match step.holds {
            true => self.supports.extend(step.reasons()),
            false => self.obstacles.extend(step.reasons().into_iter().map(|reason| (obstacle, reason))),
        }
        self.explanation.proof.push(step);
    }

    /// Makes the explanation. If there is no match, the earliest stage with an obstacle is reported.
    fn conclude(mut self, matched: bool) -> Explanation {
        self.obstacles.sort_by_key(|(obstacle, _)| *obstacle);
        let stage = (!matched).then(|| self.obstacles.first().map_or(Obstacle::Budget, |(obstacle, _)| *obstacle));
        let reasons = if matched { self.supports } else { self.obstacles.into_iter().map(|(_, it)| it).collect() };
        let reasons = reasons.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().take(MAX_REASONS).collect();
        Explanation { verdict: Verdict { matched, stage, reasons }, ..self.explanation }
    }
}

impl Explanation {
    /// Overrules a match, for a reason that is found after routing.
    fn add_obstacle(&mut self, obstacle: Obstacle, reason: &str) {
        if std::mem::take(&mut self.verdict.matched) {
            self.verdict.stage = Some(obstacle);
            self.verdict.reasons = Vec::new();
        }
        self.verdict.reasons.push(reason.to_owned());
        self.consumers.iter_mut().for_each(|outcome| outcome.notified = false);
    }
}

impl Snapshot {
    /// Whether an explanation may show `reader` the records that a subscription joins. The constraints of their sources hold
    /// for its consumers, and say nothing of anyone else.
    pub fn may_explain_joins(&self, subscription: &SubscriptionEntry, reader: &Owner) -> bool {
        subscription.spec.party.sources_read.iter().all(|source| self.constraints_of(source).next().is_none())
            || self.consumers_of(subscription).iter().all(|consumer| consumer.meta.owner == *reader)
    }
}

impl<'a> MatchExplainer<'a> {
    fn snapshot(&self) -> &'a Snapshot {
        self.visible.snapshot
    }

    /// The subscription's consumers that the reader may see.
    fn consumers(&self) -> Vec<&'a ConsumerEntry> {
        let mut consumers = self.snapshot().consumers_of(self.subscription);
        let is_tried =
            |id: &Id| id != self.placeholder_consumer || self.subscription.spec.consumers.named().contains(id);
        consumers.retain(|entry| is_tried(&entry.meta.id) && self.visible.is_visible(Kind::Consumer, &entry.meta.id));
        consumers
    }

    /// Routes the event, and keeps only this subscription's notifications and pattern inputs.
    fn route(&self, routed: &mut RoutedEvent) -> Result<()> {
        let snapshot = self.snapshot();
        let own = &self.subscription.meta;
        let consumers =
            |entry: &SubscriptionEntry| if entry.meta.key == own.key { self.consumers() } else { Vec::new() };
        // The owner's other subscriptions are tried too, as they share a budget with it.
        let labels = snapshot.knowledge.labels_passed_by(&self.visible.reader);
        let targets = DispatchTargets {
            subscriptions: &snapshot.subscriptions,
            owner: Some(&own.owner),
            consumers: &consumers,
            now: routed.event.received,
            is_past: true,
            knowledge_labels: Some(&labels),
        };
        routed.clear_routing();
        snapshot.route_within(routed, &targets, self.limits)?;
        let is_its_own = |key: Option<Key>| key.map_or(own.owner.is_peer(), |key| key == own.key);
        routed.notifications.retain(|it| is_its_own(it.subscription.as_ref().map(|(_, key)| *key)));
        Ok(())
    }

    /// The view in which the reasons are sought: that of a consumer who gets the event or, if none does, the largest.
    fn labels_for_reasons(&self, routed: &RoutedEvent) -> LabelSet {
        let snapshot = self.snapshot();
        let is_sent = |consumer: &ConsumerEntry| routed.notifications.iter().any(|it| it.consumer == consumer.meta.key);
        let consumers = self.consumers().into_iter().take_while(|_| snapshot.knowledge.has_labels());
        let views = consumers.map(|it| (is_sent(it), snapshot.labels_of_route(Some(self.subscription), it)));
        let views = views.map(|(is_sent, labels)| (is_sent, labels.filter(|label| self.visible.reader.passes(label))));
        views.max_by_key(|(is_sent, labels)| (*is_sent, labels.len())).map(|(_, labels)| labels).unwrap_or_default()
    }

    /// Explains one event. `steps` is the remaining budget for finding reasons.
    fn explain(&self, routed: &mut RoutedEvent, steps: &mut u64) -> Result<Explanation> {
        let snapshot = self.snapshot();
        if routed.reasoned.is_none() {
            routed.reasoned = Some(snapshot.parse_and_reason(&routed.event, None, self.limits)?);
        }
        self.route(routed)?;
        let labels = self.labels_for_reasons(routed);
        if !labels.is_empty() {
            routed.reasoned =
                Some(snapshot.reason_under(&snapshot.knowledge.view(&labels), &routed.event, self.limits)?);
        }
        let routed = &*routed;
        let mut findings = Findings::default();
        let RoutedEvent { event, notifications, follow_ups, .. } = routed;
        let is_expired = event.expires.is_some_and(|end| end <= event.received);
        let is_sent = !is_expired && notifications.iter().any(|notification| notification.failure.is_none());
        let matched = is_sent || follow_ups.subscription_inputs.iter().any(alerts::counts);
        for failure in notifications.iter().filter_map(|notification| notification.failure.as_ref()) {
            findings.add_obstacle(Obstacle::Budget, format!("it makes a dead letter: {failure}"));
        }

        let documents: Vec<_> = snapshot
            .documents
            .iter()
            .filter(|entry| labels.includes(&entry.meta.label))
            .map(|entry| (&entry.meta.id, &*entry.spec))
            .collect();
        let entailed = routed.entailed();
        let query = self.subscription.spec.sparql.as_deref();
        let mut prover = entailed.map(|entailed| Prover::new(entailed, &documents, query, event.received));
        let contradictions =
            entailed.into_iter().flat_map(|entailed| entailed.contradictions()).take(MAX_CONTRADICTIONS);
        for found in contradictions {
            findings.warn(format!("the event contradicts the knowledge: {}", found.description));
        }
        if !matched
            && entailed.is_some_and(|it| it.view().top_predicates().any(|term| AXIOM_PREDICATES.contains(&term)))
        {
            findings.warn(
                "the event states axioms, which are plain data there; only the knowledge's entail anything".to_owned(),
            );
        }
        self.check_envelope(event, &mut findings);
        let search = budget::run(steps, || {
            self.check_content(routed, prover.as_mut(), &mut findings)?;
            self.check_routes(routed, prover.as_mut(), &mut findings);
            Ok(())
        });
        if let Err(Error { detail, .. }) =
            search.unwrap_or_else(|_| Err(Error::over_limit("it overran --query-budget")))
        {
            findings.warn(format!("the verdict stands, but the search for its reasons ended early: {detail}"));
            findings.add_obstacle(Obstacle::Budget, "the subscription does not match, and it is not known why");
        }
        self.check_inputs(&follow_ups.subscription_inputs, &mut findings);
        let raised = notifications.iter().map(|it| &it.label).find(|label| {
            let own = snapshot
                .join_labels(&event.label, &snapshot.member_label(&self.subscription.meta, &self.subscription.spec));
            !labels.is_empty() && !snapshot.access.policy.covers(&own, label) && self.visible.reader.passes(label)
        });
        if let Some(label) = raised {
            findings.supports.insert(
                0,
                format!("it rests on labelled knowledge, so its notification has the label {}", label.json()),
            );
        }
        if findings.supports.is_empty() {
            findings.supports.push("nothing that the subscription asks for stands against it".to_owned());
        }
        Ok(findings.conclude(matched))
    }

    /// Explains a batch of events without publishing them. It shows the first that matches, or else the first. If their
    /// source is keyed, `state` has the source's internal key, and a ledger loaded with the events' record keys.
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
                self.apply_to_ledger(routed, *source, ledger, &mut explanation);
            }
            all.push(explanation);
        }
        let records: Vec<_> = all.iter().map(|it| it.verdict.clone()).collect();
        let shown = records.iter().position(|verdict| verdict.matched).unwrap_or(0);
        let mut explanation =
            all.into_iter().nth(shown).ok_or_else(|| Error::invalid("the batch has no record to explain"))?;
        if records.len() > 1 {
            explanation.record = Some(shown + 1);
            explanation.records = records;
        }
        explanation.warnings.extend(self.visible.query_warnings(self.subscription));
        Ok(explanation)
    }

    /// Applies a record to a copy of its source's state, and adds to the explanation what that changes.
    fn apply_to_ledger(&self, routed: RoutedEvent, source: Key, ledger: &mut KeyLedger, explanation: &mut Explanation) {
        let mut journal = Journal::after(self.snapshot().position);
        let is_change = ledger.publish(routed, source, None, self.snapshot(), &mut journal, self.limits);
        // A repeat is still a row for a pattern.
        if !is_change && !journal.inputs.iter().any(|it| it.input.processor == self.subscription.meta.key) {
            let reason = "the source holds an equal or a later record under this key, or has since superseded or removed it, so this one makes no event";
            explanation.add_obstacle(Obstacle::State, reason);
        }
        let own = Some((self.subscription.meta.id.clone(), self.subscription.meta.key));
        let notifications = journal.notifications.iter().map(|it| &it.notification).filter(|it| it.subscription == own);
        let mut changes = BTreeSet::new();
        for (consumer, change) in
            notifications.filter_map(|it| Some((self.snapshot().consumers.by_key(it.consumer)?, it.change?)))
        {
            changes.insert(change.name());
            explanation
                .consumers
                .iter_mut()
                .filter(|outcome| outcome.id == consumer.meta.id)
                .for_each(|it| it.notified = true);
        }
        if is_change
            && changes.is_empty()
            && explanation.verdict.matched
            && !self.subscription.spec.plan.is_processed()
            && !self.subscription.spec.extras().changes.is_empty()
        {
            explanation.add_obstacle(Obstacle::State, "it is a change that `changes` leaves out");
        }
        let reasons = changes.into_iter().map(|change| format!("a consumer is told that the record is `{change}`"));
        explanation.verdict.reasons.extend(reasons);
    }
}
