//! Evaluating the constraints on a route.
//!
//! Any entry on a route may have a `constraint` on the event and on the other parties, and all must hold. Each is
//! evaluated on its author's budget, and without the parties that its author may not see.

use std::sync::Arc;

use super::candidate::CandidateRoute;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, EvalContext, Filter};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::routing::entries::{AnyMember, Member, MemberDetails};
use crate::model::{Entry, EntryMetadata, Timestamp};

/// A condition on a route, with the entry that states it.
#[derive(Clone, Copy)]
pub struct RouteConstraint<'a> {
    pub author: &'a EntryMetadata,
    /// The author's compiled entry.
    pub member: &'a dyn AnyMember,
    pub filter: &'a Filter,
}

impl<'a> RouteConstraint<'a> {
    pub fn new<S: MemberDetails>(entry: &'a Entry<Member<S>>, filter: &'a Filter) -> Self {
        Self { author: &entry.meta, member: &entry.spec, filter }
    }
}

/// The check that keeps an event from taking a route.
#[derive(Clone, Copy)]
pub enum FailedCheck<'a> {
    /// The subscription's `producer` condition.
    Producer,
    Constraint(RouteConstraint<'a>),
}

/// Why a candidate is not a route.
pub enum NoRouteReason<'a> {
    /// There is no subscription, or it is paused or has lapsed.
    Inactive,
    /// The source's records cannot be of the subscription's vocabulary.
    Vocabulary,
    /// The label of the source's events keeps them from the subscription or the consumer.
    Label,
    FailedCheck(FailedCheck<'a>),
    /// A constraint overran its budget.
    Overrun,
}

impl<'a> CandidateRoute<'a> {
    /// All constraints on the route. The subscription's filter counts as one if it reads a party.
    pub fn constraints(&self) -> impl Iterator<Item = RouteConstraint<'a>> + use<'a> {
        let own = self.members().filter_map(|(author, member)| {
            Some(RouteConstraint { author, member, filter: member.party().constraint.as_deref()? })
        });
        own.chain(self.subscription_filter().filter(|it| self.is_filtered && it.filter.paths.mentions_a_party()))
    }

    /// Whether [`Self::first_failed_check`] has anything to check.
    pub fn has_checks(&self) -> bool {
        self.subscription.is_some_and(|entry| entry.spec.plan.producer.is_some() || !entry.spec.plan.joins.is_empty())
            || self.constraints().next().is_some()
    }

    /// The filter of the route's subscription, if there is one.
    pub fn subscription_filter(&self) -> Option<RouteConstraint<'a>> {
        let entry = self.subscription?;
        Some(RouteConstraint::new(entry, entry.spec.plan.filter.as_deref()?))
    }

    /// Whether one constraint holds. The error says why it could not be evaluated.
    ///
    /// `published` is the event that came through the source. It differs from the context's event if that one is
    /// derived. The constraints of the source and its publisher read `published`, and fail if it is no longer stored.
    fn holds(
        &self,
        RouteConstraint { author, member, filter }: RouteConstraint<'_>,
        context: &EvalContext<'_>,
        published: Option<Availability<&Entailed>>,
        budgets: &mut OwnerBudgets<'_>,
    ) -> Result<bool, String> {
        let reads_published = self.is_producer(author) && filter.reads_the_event();
        let event = if reads_published { published } else { Some(context.event) };
        let Some(event) = event else { return Ok(false) };
        let hidden = self.parties_hidden_from(author, member);
        let context = EvalContext { event, ..*context };
        budgets.evaluate(&author.owner, || filter.allows_with_hidden_parties(hidden, &context))
    }

    /// The first check that fails, or `None` if all pass. It is an error if none fails but one could not be evaluated.
    /// See [`Self::holds`] for `published`.
    pub fn first_failed_check(
        &self,
        context: &EvalContext<'_>,
        published: Option<Availability<&Entailed>>,
        budgets: &mut OwnerBudgets<'_>,
    ) -> Result<Option<FailedCheck<'a>>, String> {
        let of_producer = self.subscription.and_then(|entry| {
            Some(entry.spec.plan.producer.as_ref()?.holds(self, context.knowledge, &entry.meta.owner, budgets))
        });
        if of_producer == Some(Ok(false)) {
            return Ok(Some(FailedCheck::Producer));
        }
        let mut verdict = of_producer.transpose().map(|_| None);
        for constraint in self.constraints() {
            match self.holds(constraint, context, published, budgets) {
                Ok(true) => {}
                Ok(false) => return Ok(Some(FailedCheck::Constraint(constraint))),
                Err(_) => verdict = Err(
                    "a constraint on the way overran its budget on this event (--subscription-budget, --owner-budget)"
                        .to_owned(),
                ),
            }
        }
        verdict
    }

    /// Like [`Self::first_failed_check`], but only for the constraints of the source and its publisher. One that
    /// overruns its budget counts as failed.
    pub fn failed_producer_constraint(
        &self,
        knowledge: &'a Arc<Knowledge>,
        published: Option<Availability<&Entailed>>,
        now: Timestamp,
        budgets: &mut OwnerBudgets<'_>,
    ) -> Option<FailedCheck<'a>> {
        let context = self.eval_context(knowledge, published.unwrap_or(Availability::Absent), Some(now));
        let mut own = self.constraints().filter(|constraint| self.is_producer(constraint.author));
        let failed = own.find(|constraint| self.holds(*constraint, &context, published, budgets) != Ok(true));
        failed.map(FailedCheck::Constraint)
    }

    /// Whether events can flow here, as far as can be known without an event.
    pub fn is_route(&self, budgets: &mut OwnerBudgets<'_>) -> bool {
        self.no_route_reason(budgets).is_none()
    }

    /// Why no event can flow here. `None` if this is a route.
    pub fn no_route_reason(&self, budgets: &mut OwnerBudgets<'_>) -> Option<NoRouteReason<'a>> {
        let Some(subscription) = self.subscription.map(|it| &it.spec).filter(|it| !it.paused && !it.has_lapsed) else {
            return Some(NoRouteReason::Inactive);
        };
        let source = &self.source.spec;
        // A source with neither a vocabulary nor a key may publish RDF, which can state any record.
        let accepts_any_record = source.vocabulary.is_none() && source.key.is_none();
        let knowledge = self.knowledge();
        let fits = |wanted| accepts_any_record || knowledge.may_bridge(source.vocabulary.as_ref(), wanted);
        if !subscription.vocabulary.as_ref().is_none_or(fits) {
            return Some(NoRouteReason::Vocabulary);
        }
        if self.notification_label(&self.snapshot.source_event_label(self.source)).is_none() {
            return Some(NoRouteReason::Label);
        }
        let failed = self.first_failed_check(
            &self.eval_context(&knowledge, Availability::Pending, None),
            Some(Availability::Pending),
            budgets,
        );
        failed.map_or(Some(NoRouteReason::Overrun), |failed| failed.map(NoRouteReason::FailedCheck))
    }

    /// Whether a change to a party can change which events the route lets through, or what it selects from them.
    pub fn depends_on_parties(&self) -> bool {
        let selects_by_party = self
            .subscription
            .is_some_and(|entry| entry.spec.plan.shaping_paths().any(|paths| paths.mentions_a_party()));
        selects_by_party || self.constraints().any(|constraint| constraint.filter.paths.needs_event())
    }
}
