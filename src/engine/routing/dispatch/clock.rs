//! Finding when time alone may change which subscriptions a keyed record matches.

use super::matching::DispatchTargets;
use super::reasoning::ReasonedContent;
use super::views::IndexMatch;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, EvalContext};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Event, Label, Limits, Timestamp};

impl Snapshot {
    /// The earliest time at which a filter with `now()` may change its result on a keyed record. The indexes ignore
    /// conditions on `now()`, so only the subscriptions that they have `found` can ever match it.
    pub(super) fn next_recheck(
        &self,
        event: &Event,
        reasoned: &ReasonedContent,
        found: &[IndexMatch],
        targets: &DispatchTargets<'_>,
        limits: &Limits,
    ) -> Option<Timestamp> {
        event.subject.as_ref().zip(self.subscriptions.reading_clock().next())?;
        let source = self.sources.get(&event.source)?;
        let at_source = self.eval_context_at_source(source, reasoned, targets.now);
        let mut budgets = OwnerBudgets::new(limits);
        let mut times = Vec::new();
        for subscription in found.iter().filter_map(|(key, _)| self.subscriptions.table.by_key(*key)) {
            let owner = &subscription.meta.owner;
            for filter in subscription.spec.plan.clock_conditions() {
                if !filter.paths.mentions_a_party() {
                    times.push(budgets.evaluate(owner, || filter.next_change(&at_source)));
                    continue;
                }
                for consumer in (targets.consumers)(subscription) {
                    let route = self.candidate_route(source, Some(subscription), consumer);
                    let plain = route.eval_context(&reasoned.knowledge, at_source.event, at_source.now);
                    let joined = route.joined_records(&plain, &mut Label::default(), &mut budgets).ok().flatten();
                    let context = EvalContext { joined: Availability::from(joined.as_ref()), ..plain };
                    times.push(budgets.evaluate(owner, || filter.next_change(&context)));
                }
            }
        }
        times.into_iter().flatten().flatten().min()
    }
}
