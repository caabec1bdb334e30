//! Checking a subscription's conditions on an event one at a time, to find the reasons for a verdict.

use super::{Findings, MatchExplainer};
use crate::engine::matching;
use crate::engine::reasoning::Prover;
use crate::engine::routing::dispatch::{RoutedEvent, area_of, obstacles_to};
use crate::engine::xpath::Document;
use crate::model::{Entry, Event, EventKind, Ground, Obstacle, ProofStep, Result, Status, excerpt, listing};

fn condition(statement: String, holds: bool, otherwise: impl FnOnce() -> String) -> ProofStep {
    let step = ProofStep::new(Ground::Condition, &statement, holds);
    step.with_reason(if holds { statement } else { otherwise() })
}

impl MatchExplainer<'_> {
    /// Checks the conditions that do not depend on the event's content, such as its source, topic and age.
    pub(super) fn check_envelope(&self, event: &Event, findings: &mut Findings) {
        let Entry { meta, spec } = self.subscription;
        if event.kind == EventKind::Match && event.source == meta.id {
            return findings.supports.push("it is what the subscription's `pattern` or alert has sent".to_owned());
        }
        for obstacle in obstacles_to(self.subscription, event, event.received) {
            let sources = listing(spec.sources.iter().flatten());
            let topic = spec.topic.as_deref().unwrap_or_default();
            let reason = match (obstacle, &event.topic) {
                (Obstacle::Subscription, _) => match (spec.status(event.received), spec.expires) {
                    (Status::Expired, Some(end)) => format!("the subscription expired at {end}; renew it"),
                    _ if spec.extras().over_quota.is_some() => {
                        "the subscription is paused, as its owner's backlog was over their quota".to_owned()
                    }
                    _ => "the subscription is paused; resume it".to_owned(),
                },
                (Obstacle::Source, _) if event.lineage.is_some() => {
                    format!(
                        "the event is made from others and so has no source, and the subscription listens only to {sources}"
                    )
                }
                (Obstacle::Source, _) if self.lacks_source => {
                    format!("the request names no `source`, and the subscription listens only to {sources}")
                }
                (Obstacle::Source, _) => format!(
                    "the event is of the source `{}`, and the subscription listens only to {sources}",
                    event.source
                ),
                (Obstacle::Time, _) => {
                    let max_age = spec.extras().max_age.map(|age| age.to_string()).unwrap_or_default();
                    format!(
                        "the event happened at {}, and so is older than the `max_age` of {max_age} when it arrives",
                        event.time
                    )
                }
                (Obstacle::Topic, Some(own)) => {
                    format!("the event's topic is `{own}`, and the subscription wants `{}`", excerpt(topic, 200))
                }
                (Obstacle::Topic, None) => {
                    format!("the event has no topic, and the subscription wants `{}`", excerpt(topic, 200))
                }
                _ => "the event comes from a composition that serves only its own owner's subscriptions".to_owned(),
            };
            findings.add_obstacle(obstacle, reason);
        }
        if let Some(reason) = self.snapshot().why_not_forwarded(&meta.owner, event).filter(|_| meta.owner.is_peer()) {
            findings.add_obstacle(Obstacle::Address, reason);
        }
        if event.audience.is_direct() {
            findings.add_obstacle(
                Obstacle::Address,
                "the event is announced, or sent to named consumers, and so goes through no subscription",
            );
        }
        if let Some(end) = event.expires.filter(|end| *end <= event.received) {
            findings.add_obstacle(Obstacle::Time, format!("the event's lifetime ends at {end}, before it arrives"));
        }
    }

    /// Checks the subscription's area, vocabulary, filter, query and XPath.
    pub(super) fn check_content(
        &self,
        routed: &RoutedEvent,
        mut prover: Option<&mut Prover<'_>>,
        findings: &mut Findings,
    ) -> Result<()> {
        let snapshot = self.snapshot();
        let Entry { meta, spec } = self.subscription;
        let event = &routed.event;
        if event.kind == EventKind::Match {
            return Ok(());
        }
        if let Some(wanted) = &spec.plan.area {
            let own = area_of(event);
            let holds = own.as_ref().is_some_and(|own| own.intersects(wanted));
            let otherwise = || match &own {
                Some(own) => {
                    format!("the event's area is {:.3} km from the subscription's", own.metres_to(wanted) / 1000.0)
                }
                None => "the event has no `area`, and the subscription asks for one".to_owned(),
            };
            let statement = "the event's area intersects the subscription's".to_owned();
            findings.add(Obstacle::Area, condition(statement, holds, otherwise));
        }
        let opaque = |what: &str| {
            format!(
                "the event is `{}`, which the gateway does not read, so no {what} matches it",
                excerpt(&event.content.media_type, 80)
            )
        };
        match (&spec.plan.filter, prover.as_deref_mut()) {
            (None, _) => {}
            (Some(_), None) => findings.add_obstacle(Obstacle::Vocabulary, opaque("filter or vocabulary")),
            (Some(filter), Some(prover)) => {
                let context =
                    snapshot.eval_context(prover.event.knowledge(), Some(prover.event).into(), Some(event.received));
                let class = filter.explain_record_class(&context, prover);
                let fits = class.holds || spec.plan.needs_no_record_in(event);
                let class = self.with_vocabulary_reason(class, event);
                if !fits || spec.vocabulary.is_some() {
                    findings.add(Obstacle::Vocabulary, class);
                }
                // A filter that reads the parties is explained with each route instead.
                if fits && spec.filter.is_some() && !filter.paths.mentions_a_party() {
                    findings.add(Obstacle::Filter, filter.explain("the filter", &context, Some(prover)));
                }
            }
        }
        match (&spec.sparql, prover) {
            (None, _) => {}
            (Some(_), None) => findings.add_obstacle(Obstacle::Sparql, opaque("query")),
            (Some(query), Some(prover)) => {
                let step = matching::explain(query, &meta.owner, prover, &self.limits.for_stored_data())?;
                if step.holds && !routed.was_matched_by_index(meta.key) && findings.obstacles.is_empty() {
                    let reason = "the WHERE clause has a solution, but grouping, HAVING, LIMIT, OFFSET or the template leave nothing of it";
                    findings.add_obstacle(Obstacle::Sparql, reason);
                }
                findings.add(Obstacle::Sparql, step);
            }
        }
        if let Some((xpath, text)) = spec.plan.xpath.as_ref().zip(spec.extras().xpath.as_deref()) {
            let xml = snapshot.as_xml(event);
            let text = excerpt(text, 200);
            let holds = Document::parse(&xml).is_ok_and(|document| xpath.matches(&document));
            let otherwise =
                || format!("the XPath `{text}` is false of the event, which as XML is {}", excerpt(&xml, 400));
            findings.add(Obstacle::Xpath, condition(format!("the XPath `{text}` is true"), holds, otherwise));
        }
        Ok(())
    }

    /// Adds a reason in words to the proof step that says whether the event is a record of the right vocabulary.
    fn with_vocabulary_reason(&self, class: ProofStep, event: &Event) -> ProofStep {
        let reason = match (&self.subscription.spec.vocabulary, &event.vocabulary) {
            (Some(wanted), _) if class.holds => format!("it is a record of the vocabulary `{wanted}`"),
            (Some(wanted), Some(own)) => format!(
                "the event is a record of the vocabulary `{own}`, and nothing entails that it is one of `{wanted}`"
            ),
            (Some(wanted), None) => {
                format!("the event is no record of the vocabulary `{wanted}`; its source has no `vocabulary`")
            }
            (None, _) => {
                "the event is RDF that states no record, and filters read only records; use `sparql`".to_owned()
            }
        };
        class.with_reason(reason)
    }
}
