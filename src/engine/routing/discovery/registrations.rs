//! The entries that SOAP requests leave in the registry: registered publishers and transient consumers.

use crate::engine::budget::OwnerBudgets;
use crate::engine::routing::entries::SourceEntry;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{EntryMetadata, Id, Kind, Limits, Registration, Topics};

impl Snapshot {
    fn created_over_soap(&self, wanted: Kind) -> impl Iterator<Item = &Id> {
        self.created_over_soap.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, id)| id)
    }

    /// The sources that were created by a publisher's registration over SOAP, each with that registration.
    pub fn registrations(&self) -> impl Iterator<Item = (&SourceEntry, &Registration)> {
        let sources = self.created_over_soap(Kind::Source).filter_map(|id| self.sources.get(id));
        sources.filter_map(|source| Some((&**source, source.spec.registration.as_deref()?)))
    }

    /// The transient consumers that no entry refers to.
    pub fn abandoned_consumers(&self) -> impl Iterator<Item = &EntryMetadata> {
        let unnamed =
            self.created_over_soap(Kind::Consumer).filter(|id| self.referrers(Kind::Consumer, id).next().is_none());
        unnamed.filter_map(|id| self.meta(Kind::Consumer, id))
    }

    /// Whether any subscription listens to a registered publisher. The publisher is told the answer, so only the routes
    /// that the source's owner may know of count.
    pub fn is_in_demand(&self, source: &SourceEntry, registration: &Registration, limits: &Limits) -> bool {
        let offered = registration.topics.as_deref().and_then(|text| text.parse::<Topics>().ok());
        let owner = self.access.entry_reader(&source.meta);
        let mut budgets = OwnerBudgets::new(limits);
        let listening = self.subscriptions.table.iter().filter(|entry| {
            let topics = entry.spec.plan.topics.as_ref().zip(offered.as_ref());
            entry.spec.listens_to(&source.meta.id) && topics.is_none_or(|(wanted, offered)| wanted.may_overlap(offered))
        });
        let mut candidates = listening.flat_map(|entry| {
            self.consumers_of(entry).into_iter().map(|consumer| self.candidate_route(source, Some(entry), consumer))
        });
        candidates.any(|candidate| {
            owner.may_receive(&candidate.label()) && candidate.observed_by(&owner).is_route(&mut budgets)
        })
    }
}
