//! Explaining the labels and constraints between an event and each of a subscription's consumers.

use std::sync::Arc;

use super::alerts::counts;
use super::{Findings, MatchExplainer};
use crate::engine::access::Lapse;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, Catalogue, Filter};
use crate::engine::reasoning::{Knowledge, Prover};
use crate::engine::routing::dispatch::{Origin, RoutedEvent};
use crate::engine::routing::entries::{AnyMember, ConsumerEntry};
use crate::engine::routing::routes::{CandidateRoute, FailedCheck, RouteConstraint};
use crate::engine::routing::snapshot::VisibleRegistry;
use crate::model::{
    ConsumerVerdict, EntryMetadata, EventKind, Explanation, Ground, Key, Kind, Label, Obstacle, ProofStep, excerpt,
};

const MAX_CONSUMERS: usize = 100;
/// How many consumers have their routes shown in the proof.
const MAX_SHOWN: usize = 3;

impl CandidateRoute<'_> {
    /// How messages refer to one of the route's entries.
    fn name_of(&self, entry: &EntryMetadata) -> String {
        let is_it = |other: Option<&EntryMetadata>| other.is_some_and(|other| other.key == entry.key);
        let kinds = [
            (Kind::Publisher, self.publisher.map(|it| &it.meta)),
            (Kind::Source, Some(&self.source.meta)),
            (Kind::Subscriber, self.subscriber.map(|it| &it.meta)),
            (Kind::Consumer, Some(&self.consumer.meta)),
        ];
        let kind = kinds.into_iter().find(|(_, other)| is_it(*other)).map(|(kind, _)| kind);
        kind.map_or("the subscription".to_owned(), |kind| format!("the {kind} `{}`", entry.id))
    }

    /// Why an event with this label may not take the route. The reader of the answer must pass the route's own label.
    pub(super) fn why_label_blocks(&self, of_event: &Label) -> Option<String> {
        let snapshot = self.snapshot;
        let subscription = self.subscription?;
        if !snapshot.is_within_up_to(subscription, of_event) {
            let level = snapshot.access.policy.classification(of_event);
            let highest = subscription.spec.extras().up_to.as_deref()?;
            return Some(format!("the event is {level}, and the subscription's `up_to` is {highest}"));
        }
        if !snapshot.is_within_up_to(subscription, &snapshot.label_of_joins(&subscription.spec.party.sources_read)) {
            return Some("a source that the subscription joins is above its `up_to`".to_owned());
        }
        let label = snapshot.join_labels(of_event, &snapshot.member_label(&subscription.meta, &subscription.spec));
        [&subscription.meta, &self.consumer.meta].into_iter().find_map(|entry| {
            let reader = snapshot.access.entry_reader(entry);
            let lack = reader.check(&label).err()?;
            let is_capped = || snapshot.access.stored_claims_reader(&entry.owner, &entry.stored_claims).passes(&label);
            Some(match reader.inactive_reason() {
                None if is_capped() => {
                    format!("the label needs {lack}, which the connection of {} lacks", self.name_of(entry))
                }
                Some(why) => format!("nothing passes through {}, as {why}", self.name_of(entry)),
                None => format!("the label needs {lack}, which the stored claims of {} lack", self.name_of(entry)),
            })
        })
    }

    /// Warns if a notification on this route would be withheld because stored claims have lapsed, or if they soon will.
    fn lapse_warning(&self, of_event: &Label) -> Option<String> {
        let label = self.notification_label(of_event)?;
        let access = &self.snapshot.access;
        let entries = [&self.subscription?.meta, &self.consumer.meta];
        let remedy = |entry: &EntryMetadata| format!("`{}` calls with a token that has them", entry.owner);
        if let Some(entry) = entries.into_iter().find(|entry| !access.entry_reader(entry).may_receive(&label)) {
            let name = self.name_of(entry);
            return Some(format!(
                "the stored claims of {name} have lapsed, so it is held back until {}",
                remedy(entry)
            ));
        }
        entries.into_iter().find_map(|entry| match access.lapse_of(entry)? {
            Lapse::Due(time) => {
                Some(format!("the stored claims of {} lapse at {time}, unless {}", self.name_of(entry), remedy(entry)))
            }
            Lapse::Past => None,
        })
    }

    /// Says which check failed, without revealing the values that it read.
    pub(super) fn describe_failure(&self, failed: &FailedCheck<'_>, visible: &VisibleRegistry<'_>) -> String {
        match failed {
            _ if !visible.reader.passes(&self.label()) => {
                "a constraint does not hold, on a way with an entry that the caller may not see".to_owned()
            }
            FailedCheck::Producer => format!(
                "the properties of the data source `{}` and its publisher do not satisfy `producer`",
                self.source.meta.id
            ),
            FailedCheck::Constraint(RouteConstraint { author, member, filter }) => {
                match member.profile().constraint.as_ref().filter(|_| is_own(*member, filter)) {
                    Some(text) => {
                        format!("the constraint of {} does not hold: {}", self.name_of(author), excerpt(text, 200))
                    }
                    None => "the filter does not hold of the parties".to_owned(),
                }
            }
        }
    }
}

/// Whether `filter` is the member's `constraint`, rather than a subscription's `filter`.
fn is_own(member: &dyn AnyMember, filter: &Filter) -> bool {
    member.party().constraint.as_deref().is_some_and(|own| std::ptr::eq(own, filter))
}

impl<'a> MatchExplainer<'a> {
    /// The view that the event was last reasoned over with.
    fn view_of<'r>(&self, routed: &'r RoutedEvent) -> &'r Arc<Knowledge>
    where
        'a: 'r,
    {
        routed.reasoned.as_ref().map_or(self.snapshot().knowledge.common(), |reasoned| &reasoned.knowledge)
    }

    /// Checks the route to each consumer. The consumers that get the event come first.
    pub(super) fn check_routes(
        &self,
        routed: &RoutedEvent,
        mut prover: Option<&mut Prover<'_>>,
        findings: &mut Findings,
    ) {
        let view = self.view_of(routed);
        let Some(origins) = self.snapshot().origins(view, &routed.event, &routed.ancestors, self.limits) else {
            return findings.add_obstacle(Obstacle::Source, "the event's source has been deleted");
        };
        let mut consumers = self.consumers();
        if consumers.is_empty() {
            findings.add_obstacle(
                Obstacle::Consumer,
                "the subscription has no consumer that is open to it, and that the caller may see",
            );
        }
        let sent = routed.notifications.iter().filter(|it| it.failure.is_none()).map(|it| it.consumer);
        let sent: hashbrown::HashSet<Key> = sent
            .chain(routed.follow_ups.subscription_inputs.iter().filter(|it| counts(it)).map(|it| it.consumer))
            .collect();
        let is_in_time = routed.event.expires.is_none_or(|end| end > routed.event.received);
        consumers.sort_by_key(|entry| (!sent.contains(&entry.meta.key), &entry.meta.id));
        for (index, consumer) in consumers.into_iter().take(MAX_CONSUMERS).enumerate() {
            let mut own = Findings::default();
            for origin in origins.iter().filter(|_| routed.event.kind != EventKind::Match) {
                let prover = prover.as_deref_mut().filter(|_| index < MAX_SHOWN);
                self.check_route(routed, origin, consumer, prover, &mut own);
            }
            let id = consumer.meta.id.clone();
            let reason = own.obstacles.first().map(|(_, reason)| reason.clone());
            let notified =
                is_in_time && sent.contains(&consumer.meta.key) && !self.subscription.spec.plan.is_processed();
            let lapse = own.explanation.warnings.pop().filter(|_| sent.contains(&consumer.meta.key));
            if let Some(warning) = lapse.filter(|it| !findings.explanation.warnings.contains(it)) {
                findings.warn(warning);
            }
            let is_real = *self.placeholder_consumer != id;
            findings.explanation.consumers.extend(is_real.then_some(ConsumerVerdict { id, notified, reason }));
            findings.explanation.joined = findings.explanation.joined.take().or(own.explanation.joined);
            findings.obstacles.append(&mut own.obstacles);
            if index < MAX_SHOWN && (sent.is_empty() || sent.contains(&consumer.meta.key)) {
                findings.supports.append(&mut own.supports);
                findings.explanation.proof.append(&mut own.explanation.proof);
            }
        }
    }

    fn check_route(
        &self,
        routed: &RoutedEvent,
        origin: &Origin<'_>,
        consumer: &ConsumerEntry,
        mut prover: Option<&mut Prover<'_>>,
        findings: &mut Findings,
    ) {
        let event = &routed.event;
        let candidate = self.snapshot().candidate_route(origin.source, Some(self.subscription), consumer);
        if let Some(reason) = candidate.why_label_blocks(&event.label) {
            return findings.add_obstacle(Obstacle::Label, reason);
        }
        findings.explanation.warnings.extend(candidate.lapse_warning(&event.label));
        let entailed = routed.entailed();
        let mut context = candidate.eval_context(self.view_of(routed), entailed.into(), Some(event.received));
        let mut of_joined = Label::default();
        let joined =
            candidate.joined_records(&context, &mut of_joined, &mut OwnerBudgets::new(self.limits)).ok().flatten();
        context.joined = joined.as_ref().map_or(Availability::Pending, Availability::Known);
        let published = origin.published(event, context.event);
        let failed =
            candidate.first_failed_check(&context, published, &mut OwnerBudgets::new(self.limits)).ok().flatten();
        // Values are not shown for a derived event, whose producers' constraints read another event. Nor are they shown
        // if an entry on the route is hidden from the reader.
        let is_open = event.lineage.is_none()
            && self.visible.reader.passes(&candidate.label())
            && self.visible.reader.passes(&of_joined);
        findings.explanation.joined = joined.as_ref().filter(|_| is_open).map(|joined| joined.json.clone());
        if let Some(failed) = failed.filter(|it| !is_open || matches!(it, FailedCheck::Producer)) {
            return findings.add_obstacle(Obstacle::Constraint, candidate.describe_failure(&failed, &self.visible));
        }
        for RouteConstraint { author, member, filter } in candidate.constraints().filter(|_| is_open) {
            let (obstacle, whose) = match is_own(member, filter) {
                true => (Obstacle::Constraint, format!("the constraint of {}", candidate.name_of(author))),
                false => (Obstacle::Filter, "the filter".to_owned()),
            };
            let what = match *self.placeholder_consumer == consumer.meta.id || author.key == consumer.meta.key {
                true => whose,
                false => format!("{whose}, for the consumer `{}`", consumer.meta.id),
            };
            let context =
                context.with_hidden_parties_as(candidate.parties_hidden_from(author, member), Availability::Pending);
            let step = filter.explain(&what, &context, prover.as_deref_mut());
            findings.add(obstacle, ProofStep::new(Ground::Condition, what, step.holds).with_premises(vec![step]));
        }
    }

    /// Explains an event that its producers' constraints keep from the reader. It says only that, and nothing about the
    /// content. `None` if the constraints let the event go to another owner's consumer, because the verdict would then
    /// reveal its content.
    pub(super) fn explain_withheld(&self, routed: &RoutedEvent) -> Option<Explanation> {
        let snapshot = self.snapshot();
        let event = &routed.event;
        let mut findings = Findings::default();
        let view = self.visible.knowledge();
        let reasoned = snapshot.reason_under(&view, event, self.limits).ok()?;
        let origins = snapshot.origins(&view, event, &routed.ancestors, self.limits)?;
        let mut budgets = OwnerBudgets::new(self.limits);
        for consumer in self.consumers() {
            let reason = origins.iter().find_map(|origin| {
                let candidate = snapshot.candidate_route(origin.source, Some(self.subscription), consumer);
                let published = origin.published(event, reasoned.entailed.as_ref().into());
                Some(candidate.describe_failure(
                    &candidate.failed_producer_constraint(&view, published, event.received, &mut budgets)?,
                    &self.visible,
                ))
            });
            findings.add_obstacle(Obstacle::Constraint, reason?);
        }
        (!findings.obstacles.is_empty()).then(|| findings.conclude(false))
    }
}
