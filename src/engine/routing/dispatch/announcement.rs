//! Events that need no subscription: those for named consumers, and announcements to every consumer in an area.

use super::reasoning::{ReasonedContent, area_of};
use crate::engine::budget::OwnerBudgets;

use crate::engine::routing::entries::{AnyMember, ConsumerEntry, Member, SourceEntry};
use crate::engine::routing::snapshot::{Snapshot, VisibleRegistry};
use crate::model::{Audience, Event, Limits, Profile, Result, Source, Timestamp};

/// Compiles an announcement's constraint as if it were the source's own.
fn compile_constraint(source: &SourceEntry, profile: Profile, limits: &Limits) -> Result<Member<Source>> {
    let details = Source { vocabulary: source.spec.vocabulary.clone(), ..Source::default() };
    Member::compile(&source.meta.id, profile, details, limits)
}

impl VisibleRegistry<'_> {
    /// The audience of an announcement through a source. It validates the constraint that narrows the audience.
    pub fn announcement_audience(
        &self,
        source: &SourceEntry,
        constraint: Option<String>,
        limits: &Limits,
    ) -> Result<Audience> {
        let member = compile_constraint(source, Profile { constraint, ..Profile::default() }, limits)?;
        let member = member.resolve_names(&source.meta.id, None, self, limits)?;
        member.validate(self)?;
        Ok(Audience::Area(member.profile))
    }
}

impl Snapshot {
    /// The consumers that an event is addressed to directly. `None` if it goes through subscriptions.
    pub(in crate::engine::routing) fn addressees(
        &self,
        event: &Event,
        reasoned: &ReasonedContent,
        now: Timestamp,
        limits: &Limits,
    ) -> Option<Vec<&ConsumerEntry>> {
        match &event.audience {
            Audience::Consumers(ids) => {
                Some(ids.iter().filter_map(|id| self.consumers.get(id)).map(|entry| &**entry).collect())
            }
            Audience::Area(narrowing) => Some(self.announced_to(event, reasoned, narrowing, now, limits)),
            Audience::All | Audience::Owner(_) => None,
        }
    }

    /// The consumers whose `location` intersects the event's area, and that pass the announcement's constraint.
    fn announced_to(
        &self,
        event: &Event,
        reasoned: &ReasonedContent,
        narrowing: &Profile,
        now: Timestamp,
        limits: &Limits,
    ) -> Vec<&ConsumerEntry> {
        let Some((area, source)) = area_of(event).zip(self.sources.get(&event.source)) else { return Vec::new() };
        let Ok(narrowing) = compile_constraint(source, narrowing.clone(), &limits.for_stored_data()) else {
            return Vec::new();
        };
        let mut budgets = OwnerBudgets::new(limits);
        let mut is_for = |consumer: &ConsumerEntry| {
            let candidate = self.candidate_route(source, None, consumer);
            let hidden = candidate.parties_hidden_from(&source.meta, &narrowing);
            let context = candidate.eval_context(&reasoned.knowledge, reasoned.entailed.as_ref().into(), Some(now));
            let is_in_area = consumer.spec.party.facts.place().is_some_and(|place| place.intersects(&area));
            let holds = || narrowing.party.constraint.iter().all(|it| it.allows_with_hidden_parties(hidden, &context));
            is_in_area && budgets.evaluate(&source.meta.owner, holds) == Ok(true)
        };
        let near = self.consumers_by_location.near(&area).into_iter().filter_map(|key| self.consumers.by_key(key));
        near.map(|entry| &**entry).filter(|consumer| is_for(consumer)).collect()
    }
}
