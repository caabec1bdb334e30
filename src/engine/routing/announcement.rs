//! Events that need no subscription: for named consumers, or for everyone in an area.

use super::understanding::area_of;
use super::way::{ConsumerEntry, SourceEntry};
use super::{AnyMember, Member, Snapshot, VisibleRegistry};
use crate::engine::budget::OwnerBudgets;
use crate::engine::reasoning::Entailed;
use crate::model::{Audience, Event, Limits, Profile, Result, Source, Timestamp};

/// The constraint is read as one of the source's own would be.
fn compile(source: &SourceEntry, profile: Profile, limits: &Limits) -> Result<Member<Source>> {
    let details = Source { vocabulary: source.spec.vocabulary.clone(), ..Source::default() };
    Member::compile(&source.meta.id, profile, details, limits)
}

impl VisibleRegistry<'_> {
    /// The readership of an announcement through a source, with the constraint that narrows it.
    pub fn announcement_readership(
        &self,
        source: &SourceEntry,
        constraint: Option<String>,
        limits: &Limits,
    ) -> Result<Audience> {
        let member = compile(source, Profile { constraint, ..Profile::default() }, limits)?;
        let member = member.resolve_names(&source.meta.id, None, self, limits)?;
        member.validate(self)?;
        Ok(Audience::Area(member.profile))
    }
}

impl Snapshot {
    /// Those that an event goes to past all subscriptions, if it is such a one.
    pub(super) fn addressees(
        &self,
        event: &Event,
        entailed: Option<&Entailed>,
        now: Timestamp,
        limits: &Limits,
    ) -> Option<Vec<&ConsumerEntry>> {
        match &event.audience {
            Audience::Consumers(ids) => {
                Some(ids.iter().filter_map(|id| self.consumers.get(id)).map(|entry| &**entry).collect())
            }
            Audience::Area(narrowing) => Some(self.announced_to(event, entailed, narrowing, now, limits)),
            Audience::All | Audience::Owner(_) => None,
        }
    }

    /// The consumers whose `location` meets the event's area, and that its constraint lets through.
    fn announced_to(
        &self,
        event: &Event,
        entailed: Option<&Entailed>,
        narrowing: &Profile,
        now: Timestamp,
        limits: &Limits,
    ) -> Vec<&ConsumerEntry> {
        let Some((area, source)) = area_of(event).zip(self.sources.get(&event.source)) else { return Vec::new() };
        let Ok(narrowing) = compile(source, narrowing.clone(), &limits.for_stored_data()) else { return Vec::new() };
        let mut purse = OwnerBudgets::new(limits);
        let mut is_for = |consumer: &ConsumerEntry| {
            let way = self.way(source, None, consumer);
            let hidden = way.hidden_from((&source.meta, &narrowing));
            let situation = way.situation(entailed.into(), Some(now));
            let is_in_area = consumer.spec.party.facts.place().is_some_and(|place| place.intersects(&area));
            let holds =
                || narrowing.party.constraint.iter().all(|it| it.allows_with_hidden_parties(hidden, &situation));
            is_in_area && purse.evaluate(&source.meta.owner, holds) == Ok(true)
        };
        let near = self.located.near(&area).into_iter().filter_map(|key| self.consumers.by_key(key));
        near.map(|entry| &**entry).filter(|consumer| is_for(consumer)).collect()
    }
}
