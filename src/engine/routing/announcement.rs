//! Events that need no subscription: for named consumers, or for everyone in an area.

use super::understanding::area_of;
use super::way::{ConsumerEntry, SourceEntry};
use super::{AnyMember, Member, Seen, Snapshot};
use crate::engine::budget::Purse;
use crate::engine::reasoning::Entailed;
use crate::model::{Event, Limits, Profile, Readership, Result, Source, Timestamp};

/// The constraint is read as one of the source's own would be.
fn compile(source: &SourceEntry, profile: Profile, limits: &Limits) -> Result<Member<Source>> {
    let details = Source { vocabulary: source.spec.vocabulary.clone(), ..Source::default() };
    Member::compile(&source.stamp.id, profile, details, limits)
}

impl Seen<'_> {
    /// The readership of an announcement through a source, with the constraint that narrows it.
    pub fn announcement(
        &self,
        source: &SourceEntry,
        constraint: Option<String>,
        limits: &Limits,
    ) -> Result<Readership> {
        let member = compile(source, Profile { constraint, ..Profile::default() }, limits)?;
        let member = member.bound(&source.stamp.id, None, self, limits)?;
        member.check(self)?;
        Ok(Readership::Area(member.profile))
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
        match &event.readership {
            Readership::Consumers(ids) => {
                Some(ids.iter().filter_map(|id| self.consumers.get(id)).map(|entry| &**entry).collect())
            }
            Readership::Area(narrowing) => Some(self.announced_to(event, entailed, narrowing, now, limits)),
            Readership::All | Readership::Owner(_) => None,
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
        let mut purse = Purse::new(limits);
        let mut is_for = |consumer: &ConsumerEntry| {
            let way = self.way(source, None, consumer);
            let hidden = way.hidden_from((&source.stamp, &narrowing));
            let situation = way.situation(entailed.into(), Some(now));
            let is_in_area = consumer.spec.party.facts.place().is_some_and(|place| place.intersects(&area));
            let holds = || narrowing.party.constraint.iter().all(|it| it.allows_without(hidden, &situation));
            is_in_area && purse.evaluate(&source.stamp.owner, holds) == Ok(true)
        };
        let near = self.located.near(&area).into_iter().filter_map(|key| self.consumers.by_key(key));
        near.map(|entry| &**entry).filter(|consumer| is_for(consumer)).collect()
    }
}
