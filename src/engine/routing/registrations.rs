//! What SOAP leaves in the registry: registered publishers, with whether anyone listens, and transient consumers.

use super::Snapshot;
use super::way::SourceEntry;
use crate::engine::budget::OwnerBudgets;
use crate::model::{EntryMetadata, Id, Kind, Limits, Registration, Topics};

impl Snapshot {
    fn made_over_soap(&self, wanted: Kind) -> impl Iterator<Item = &Id> {
        self.made_over_soap.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, id)| id)
    }

    pub fn registrations(&self) -> impl Iterator<Item = (&SourceEntry, &Registration)> {
        let sources = self.made_over_soap(Kind::Source).filter_map(|id| self.sources.get(id));
        sources.filter_map(|source| Some((&**source, source.spec.registration.as_deref()?)))
    }

    /// Those that are transient, and that no entry names.
    pub fn abandoned_consumers(&self) -> impl Iterator<Item = &EntryMetadata> {
        let unnamed =
            self.made_over_soap(Kind::Consumer).filter(|id| self.referrers(Kind::Consumer, id).next().is_none());
        unnamed.filter_map(|id| self.meta(Kind::Consumer, id))
    }

    /// The publisher is told, so only the routes count that the source's owner may know of.
    pub fn is_in_demand(&self, source: &SourceEntry, registration: &Registration, limits: &Limits) -> bool {
        let offered = registration.topics.as_deref().and_then(|text| text.parse::<Topics>().ok());
        let owner = self.access.entry_reader(&source.meta);
        let mut purse = OwnerBudgets::new(limits);
        let listening = self.subscriptions.table.iter().filter(|entry| {
            let topics = entry.spec.plan.topics.as_ref().zip(offered.as_ref());
            entry.spec.listens_to(&source.meta.id) && topics.is_none_or(|(wanted, offered)| wanted.may_overlap(offered))
        });
        let mut ways = listening.flat_map(|entry| {
            self.consumers_of(entry).into_iter().map(|consumer| self.way(source, Some(entry), consumer))
        });
        ways.any(|way| owner.may_receive(&way.label()) && way.is_route(&mut purse))
    }
}
