//! Peers, as far as routing knows them: a link is a consumer, and what lies beyond it owns subscriptions.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::Snapshot;
use super::way::ConsumerEntry;
use crate::engine::access::Reader;
use crate::model::{
    DeclarationBody, DeclarationSet, Entry, Event, EventKind, Fingerprint, Id, Kind, Mode, Owner, Peer, Result,
    VocabularyKind, link_id,
};

/// An event that has been at so many gateways goes no further.
const MAX_HOPS: usize = 64;

impl Snapshot {
    /// The consumer that holds a link's queue, and has its claims.
    pub fn link_queue(&self, node: &Id) -> Result<&Arc<ConsumerEntry>> {
        self.consumers
            .get(&link_id(node, None))
            .filter(|it| it.meta.owner.is_peer())
            .ok_or_else(|| Kind::Peer.not_found(node))
    }

    pub fn declarations_of(&self, node: &Id) -> &DeclarationSet {
        static NONE: LazyLock<DeclarationSet> = LazyLock::new(DeclarationSet::default);
        self.declarations.get(node).map_or_else(|| &*NONE, |entry| &*entry.spec)
    }

    /// The names of all that a peer has told, its interests too.
    pub fn held_fingerprints(&self, node: &Id) -> BTreeSet<Fingerprint> {
        let interests = self.subscriptions.of_peer(&Owner::of_peer(node)).map(|(name, _)| name);
        interests.chain(self.declarations_of(node).0.keys().copied()).collect()
    }

    /// The same at two gateways that have the same documents.
    pub fn knowledge_fingerprint(&self) -> Fingerprint {
        Fingerprint::of_json(&self.documents.iter().map(|it| (&it.meta.id, it.spec.fingerprint)).collect::<Vec<_>>())
    }

    /// The documents and the data vocabularies, as a peer is told of them.
    pub fn catalogue<'a>(&'a self, link: &'a Reader<'a>) -> impl Iterator<Item = DeclarationBody> {
        let documents =
            self.documents.iter().map(|it| DeclarationBody::Knowledge(it.meta.id.clone(), it.spec.fingerprint));
        let seen = self
            .vocabularies
            .iter()
            .filter(|it| it.spec.spec.kind == VocabularyKind::Data && link.passes(&it.meta.label));
        documents.chain(seen.map(|it| {
            DeclarationBody::Vocabulary(
                it.meta.id.clone(),
                Fingerprint::of_json(&(&it.spec.spec.schema, &it.spec.spec.terms)),
            )
        }))
    }

    /// Why an event does not cross a link, whoever wants it, if its labels and constraints are not the reason.
    pub(super) fn why_barred(&self, link: &Owner, event: &Event) -> Option<&'static str> {
        let Some(Entry { meta, spec }) = link.peer().and_then(|node| self.peers.get(&node)).map(|it| &**it) else {
            return Some("the link is gone");
        };
        Some(match &event.provenance {
            _ if !matches!(event.kind, EventKind::Published | EventKind::Composite) || !event.audience.is_all() => {
                "the event is for this gateway alone"
            }
            _ if !event.mode.includes(spec.mode) => "the event's `mode` keeps it from this kind of link",
            Some(passage) if passage.via.contains(&meta.id) => "the event has been at that gateway",
            Some(passage) if passage.via.len() >= MAX_HOPS => "the event has crossed too many links",
            _ => return None,
        })
    }

    /// The links that take an event whether or not anyone is known to want it, to carry it within its area and lifetime.
    pub(super) fn carriers(&self, event: &Event) -> Vec<&ConsumerEntry> {
        if event.area.is_none() || event.expires.is_none() || event.subject.is_some() {
            return Vec::new();
        }
        let is_mobile = |entry: &&Arc<Entry<Peer>>| entry.spec.mode == Mode::Mobile;
        self.peers.iter().filter(is_mobile).filter_map(|it| self.link_queue(&it.meta.id).ok()).map(|it| &**it).collect()
    }
}
