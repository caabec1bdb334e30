//! What the registry holds about peers.
//!
//! To routing, a link is a consumer, and the peer at its far end is the owner of some subscriptions.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::Snapshot;
use crate::engine::access::Reader;
use crate::engine::routing::entries::ConsumerEntry;
use crate::model::{
    DeclarationBody, DeclarationSet, Fingerprint, Id, Kind, Owner, Result, VocabularyKind, VocabularySpec, link_id,
};

impl Snapshot {
    /// The consumer that holds the queue of the link to a peer. It has the link's claims.
    pub fn link_queue(&self, node: &Id) -> Result<&Arc<ConsumerEntry>> {
        self.consumers
            .get(&link_id(node, None))
            .filter(|it| it.meta.owner.is_peer())
            .ok_or_else(|| Kind::Peer.not_found(node))
    }

    /// What a peer has declared, apart from its interests, which are stored as subscriptions.
    pub fn declarations_of(&self, node: &Id) -> &DeclarationSet {
        static NONE: LazyLock<DeclarationSet> = LazyLock::new(DeclarationSet::default);
        self.declarations.get(node).map_or_else(|| &*NONE, |entry| &*entry.spec)
    }

    /// The fingerprints of all that a peer has declared, its interests included.
    pub fn held_fingerprints(&self, node: &Id) -> BTreeSet<Fingerprint> {
        let interests = self.subscriptions.of_peer(&Owner::of_peer(node)).map(|(fingerprint, _)| fingerprint);
        interests.chain(self.declarations_of(node).0.keys().copied()).collect()
    }

    /// A fingerprint that is equal at two gateways which have the same knowledge documents without a label.
    pub fn knowledge_fingerprint(&self) -> Fingerprint {
        let unlabelled = self.documents.iter().filter(|it| it.meta.label.is_empty());
        Fingerprint::of_json(&unlabelled.map(|it| (&it.meta.id, it.spec.fingerprint)).collect::<Vec<_>>())
    }

    /// The declarations that tell a peer of the knowledge documents and the data vocabularies that its link may see.
    pub fn catalogue<'a>(&'a self, link: &'a Reader<'a>) -> impl Iterator<Item = DeclarationBody> {
        let documents = self
            .documents
            .iter()
            .filter(|it| link.passes(&it.meta.label))
            .map(|it| DeclarationBody::Knowledge(it.meta.id.clone(), it.spec.fingerprint));
        let visible = self
            .vocabularies
            .iter()
            .filter(|it| it.spec.spec.kind == VocabularyKind::Data && link.passes(&it.meta.label));
        documents.chain(visible.map(|it| {
            let VocabularySpec { schema, terms, files, message, .. } = &it.spec.spec;
            let fingerprint = match files.is_empty() && message.is_none() {
                true => Fingerprint::of_json(&(schema, terms)),
                false => Fingerprint::of_json(&(schema, terms, files, message)),
            };
            DeclarationBody::Vocabulary(it.meta.id.clone(), fingerprint)
        }))
    }
}
