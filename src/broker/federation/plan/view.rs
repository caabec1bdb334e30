//! The rules for what may be declared over one link, by its mode, its claims and the gateways that lie beyond it.

use std::collections::BTreeSet;

use super::{Via, advertising, interests};
use crate::engine::access::Reader;
use crate::engine::filter::PathRoot;
use crate::engine::routing::{AnyMember, Snapshot, SubscriptionEntry};
use crate::model::{
    Claims, Declaration, DeclarationBody, Fingerprint, Id, Interest, Limits, Marking, Mode, Peer, Presence, Result,
};

/// Why a subscription gets nothing from a peer.
pub enum Obstacle {
    /// The peer has not declared its presence yet.
    PeerUnheard,
    /// The subscription's `mode` excludes this kind of link.
    Mode,
    /// The link's claims do not pass the subscription's label.
    Label,
    /// None of the subscription's `sources` lies beyond the link.
    Sources,
    /// No source beyond the link advertises what it could match.
    Unadvertised,
    /// It is forwarded, but asks about properties of the source or the publisher, which only their own gateway knows.
    ProducerProperties,
}

/// One link, as a snapshot of the registry has it.
pub struct LinkView<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) limits: &'a Limits,
    own_node: &'a Id,
    /// The peer's node id.
    pub(super) node: &'a Id,
    pub(super) peer: &'a Peer,
    /// Decides which labels the link passes.
    pub(super) reader: Reader<'a>,
    /// The link's claims, which cap those of every interest that crosses.
    pub(super) claims: Claims,
    /// The peer, and the gateways that it reaches without this one.
    beyond: BTreeSet<&'a Id>,
}

impl<'a> LinkView<'a> {
    pub fn new(snapshot: &'a Snapshot, own_node: &'a Id, node: &'a Id, limits: &'a Limits) -> Result<Self> {
        let queue = &snapshot.link_queue(node)?.meta;
        let present = snapshot.declarations_of(node).presences().map(|it| &it.node);
        Ok(Self {
            snapshot,
            limits,
            own_node,
            node,
            peer: &snapshot.peers.require(node)?.spec,
            reader: snapshot.access.entry_reader(queue),
            claims: interests::active_claims(queue, snapshot).unwrap_or_default(),
            beyond: present.filter(|it| *it != own_node).collect(),
        })
    }

    /// Adds the peer `from` to the path of a declaration that came from it. Returns `None` if it would then go round a
    /// cycle.
    fn extend_path(&self, from: &Id, via: &Via) -> Option<Via> {
        (from != self.node && !via.contains(self.node) && !via.contains(self.own_node))
            .then(|| via.iter().chain([from]).cloned().collect())
    }

    /// What this gateway declares of itself, and the presences and advertisements that it passes on from other peers.
    pub(super) fn declarations_beside_interests(&self, location: Option<&str>) -> Vec<(DeclarationBody, Via)> {
        let Self { snapshot, peer, .. } = *self;
        let greeting = DeclarationBody::Greeting {
            lease: peer.lease().as_millis().try_into().unwrap_or(u64::MAX),
            since: peer.created.as_millisecond(),
            location: location.filter(|_| peer.mode == Mode::Mobile).map(str::to_owned),
        };
        let presence = DeclarationBody::Presence(Presence {
            node: self.own_node.clone(),
            knowledge: snapshot.knowledge_fingerprint(),
            wants_advertisements: peer.advertisements,
        });
        let advertises = snapshot.declarations_of(self.node).presences().any(|it| it.wants_advertisements);
        let advertisements = advertises.then(|| advertising::own_advertisements(snapshot, self.limits));
        let own = [greeting, presence]
            .into_iter()
            .chain(snapshot.catalogue(&self.reader))
            .chain(advertisements.into_iter().flatten().map(|it| DeclarationBody::Advertisement(it.into())))
            .map(|body| (body, Via::new()));

        let received = snapshot.declarations.iter().flat_map(|from| from.spec.iter().map(|it| (&from.meta.id, it)));
        let passed_on = received
            .filter(|(_, it)| matches!(it.body, DeclarationBody::Presence(_) | DeclarationBody::Advertisement(_)))
            .filter_map(|(from, Declaration { body, via })| Some((body.clone(), self.extend_path(from, via)?)));

        let may_cross = |body: &DeclarationBody| match body {
            DeclarationBody::Advertisement(advertisement) => advertises && self.reader.passes(&advertisement.label),
            _ => true,
        };
        own.chain(passed_on).filter(|(body, _)| may_cross(body)).collect()
    }

    /// Cuts an interest down to the link's claims and to the sources beyond it, or says why it cannot cross at all.
    pub(super) fn restrict(&self, interest: Interest) -> Result<Interest, Obstacle> {
        let sources = interest
            .sources
            .map(|all| all.into_iter().filter(|it| self.beyond.contains(&it.node)).collect::<BTreeSet<_>>());
        match &sources {
            _ if !interest.mode.includes(self.peer.mode) => Err(Obstacle::Mode),
            _ if !self.reader.passes(&interest.label) => Err(Obstacle::Label),
            // Covering depends on the peer's knowledge, whose fingerprint comes with its presence.
            _ if !self.beyond.contains(self.node) => Err(Obstacle::PeerUnheard),
            Some(sources) if sources.is_empty() => Err(Obstacle::Sources),
            _ => Ok(Interest {
                claims: interests::cap_claims(&interest.claims, &self.claims, &self.snapshot.access.policy),
                sources,
                ..interest
            }),
        }
    }

    /// A subscription's interest as it would cross, with its path. `None` if it does not cross.
    ///
    /// The interest of another peer is also held to the claims of the link that it came by.
    pub(super) fn subscription_interest(
        &self,
        entry: &SubscriptionEntry,
        (event_conditions, via): &(Interest, Via),
    ) -> Option<(Interest, Via)> {
        let snapshot = self.snapshot;
        let Some(from) = entry.meta.owner.peer() else {
            return Some((
                self.restrict(interests::complete_interest(event_conditions, entry, snapshot)?).ok()?,
                Via::new(),
            ));
        };
        let via = self.extend_path(&from, via)?.into_iter().filter(|it| self.beyond.contains(it)).collect();
        let inbound = &snapshot.link_queue(&from).ok()?.meta;
        if !snapshot.access.entry_reader(inbound).passes(&entry.meta.label) {
            return None;
        }
        let inbound_claims = interests::active_claims(inbound, snapshot)?;
        let claims = interests::cap_claims(&event_conditions.claims, &inbound_claims, &snapshot.access.policy);
        let interest = Interest { claims, label: Marking::clone(&entry.meta.label), ..event_conditions.clone() };
        Some((self.restrict(interest).ok()?, via))
    }

    /// What keeps one of this gateway's subscriptions from getting events over the link. Being covered by another
    /// interest is not an obstacle.
    ///
    /// `unadvertised` is the field of that name in the link's plan.
    pub fn obstacle(&self, entry: &SubscriptionEntry, unadvertised: &BTreeSet<Fingerprint>) -> Option<Obstacle> {
        let (event_conditions, _) =
            interests::event_conditions(entry, self.limits).filter(|_| !entry.meta.owner.is_peer())?;
        match self.restrict(interests::complete_interest(&event_conditions, entry, self.snapshot)?) {
            Ok(interest) if unadvertised.contains(&Fingerprint::of_json(&interest)) => Some(Obstacle::Unadvertised),
            Ok(_) => {
                let paths = entry.spec.paths();
                let reads_producer =
                    paths.iter().any(|it| it.mentions(PathRoot::Source) || it.mentions(PathRoot::Publisher));
                (reads_producer || entry.spec.plan.producer.is_some()).then_some(Obstacle::ProducerProperties)
            }
            Err(obstacle) => Some(obstacle),
        }
    }
}
