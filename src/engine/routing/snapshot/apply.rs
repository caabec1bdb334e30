//! Applying a change to a snapshot, with the upkeep of its indexes and its knowledge.

use super::Snapshot;

use crate::engine::routing::entries::{AnyMember, EntryContent, Member, RegistryChange};

use crate::model::collections::PersistentMap;
use crate::model::{Consumer, Entry, EntryMetadata, Id, Key, Kind, Label, Owner};

/// A consumer's key in `consumers_by_owner`.
fn owner_index_key(consumer: &Entry<Member<Consumer>>) -> (Option<Owner>, Key) {
    ((!consumer.spec.shared).then(|| consumer.meta.owner.clone()), consumer.meta.key)
}

impl Snapshot {
    /// Creates, replaces or deletes one entry.
    ///
    /// It does not reason. After a change that may bear on the knowledge, the caller runs [`Self::update_knowledge`].
    pub fn apply(&mut self, RegistryChange { kind, meta, content }: RegistryChange) {
        self.position = meta.position;
        if !matches!(kind, Kind::Subscription | Kind::Knowledge) {
            self.position_apart_from_subscriptions = meta.position;
        }
        let retain_label = |labels: &mut PersistentMap<Id, Label>| match meta.label.is_empty() {
            true => labels.update_or_remove(&meta.id, |_| false),
            false => labels.update(&meta.id, |label| label.clone_from(&meta.label)),
        };
        match kind {
            Kind::Vocabulary => {
                self.vocabulary_position = meta.position;
                retain_label(&mut self.vocabulary_labels);
            }
            Kind::Source => retain_label(&mut self.source_labels),
            Kind::Knowledge if !matches!(content, Some(EntryContent::Patched(..))) => {
                self.knowledge_positions.rewritten = meta.position
            }
            Kind::Composition => self.compositions.position = meta.position,
            Kind::Subscription => self.subscriptions.position = meta.position,
            Kind::Principal | Kind::Calls => self.access.position = meta.position,
            _ => {}
        }
        self.remove(kind, &meta);
        let Some(content) = content else { return self.note_views_of(kind, meta.key) };
        if matches!(&content, EntryContent::Consumer(it) if it.is_transient)
            || matches!(&content, EntryContent::Source(it) if it.registration.is_some())
        {
            self.created_over_soap.insert((kind, meta.id.clone()));
        }
        // A peer's interest must not keep a local entry from being changed or deleted.
        for reference in
            content.references().into_iter().filter(|it| it.kind == Kind::Consumer || !meta.owner.is_peer())
        {
            self.referrers
                .update(&(reference.kind, reference.id), |referrers| referrers.insert((kind, meta.id.clone()), ()));
        }
        let has_producer = matches!(&content, EntryContent::Subscription(it) if it.plan.producer.is_some());
        if has_producer || content.as_member().is_some_and(AnyMember::uses_taxonomy) {
            self.knowledge_readers.insert((kind, meta.id.clone()));
        }
        let key = meta.key;
        let meta = EntryMetadata { stored_claims: meta.stored_claims.shared(), ..meta };
        match content {
            EntryContent::Document(spec, _) | EntryContent::Patched(spec, _) => {
                _ = self.documents.insert(Entry { meta, spec })
            }
            EntryContent::Vocabulary(spec) => _ = self.vocabularies.insert(Entry { meta, spec }),
            EntryContent::Publisher(spec) => _ = self.publishers.insert(Entry { meta, spec }),
            EntryContent::Source(spec) => {
                self.input_sources.extend(spec.input.is_some().then_some(meta.key));
                self.knowledge_sources.extend(spec.is_knowledge.then_some(meta.key));
                self.releases.extend(spec.release.as_ref().map(|release| (release.stated.of.clone(), meta.key)));
                self.sources.insert(Entry { meta, spec });
            }
            EntryContent::Subscriber(spec) => _ = self.subscribers.insert(Entry { meta, spec }),
            EntryContent::Consumer(spec) => {
                self.original_consumer_count += usize::from(spec.options().original);
                if let Some(place) = spec.party.facts.place() {
                    self.consumers_by_location.insert(meta.key, place);
                }
                let consumer = self.consumers.insert(Entry { meta, spec });
                self.consumers_by_owner.insert(owner_index_key(&consumer));
                self.cap_by_connection(&consumer);
            }
            EntryContent::Subscription(spec) => self.subscriptions.insert(Entry { meta, spec }),
            EntryContent::Peer(spec) => _ = self.peers.insert(Entry { meta, spec: *spec }),
            EntryContent::Declarations(spec) => _ = self.declarations.insert(Entry { meta, spec }),
            EntryContent::Connection(spec) => {
                let connection = self.connections.insert(Entry { meta, spec: *spec });
                self.cap_consumers_of(&connection.meta.id);
            }
            EntryContent::Query(spec) => _ = self.queries.insert(Entry { meta, spec }),
            EntryContent::Composition(spec) => self.compositions.insert(Entry { meta, spec }),
            EntryContent::Principal(spec) => {
                _ = self.access.records.insert(meta.owner.clone(), Entry { meta, spec }.into())
            }
            EntryContent::Password(spec) => {
                _ = self.access.passwords.insert(meta.owner.clone(), Entry { meta, spec }.into())
            }
            EntryContent::Calls(spec) => _ = self.access.calls.insert(meta.owner.clone(), Entry { meta, spec }.into()),
        }
        self.note_views_of(kind, key);
    }

    /// Takes an entry out of its table and out of every index.
    fn remove(&mut self, kind: Kind, EntryMetadata { id, owner, key, .. }: &EntryMetadata) {
        self.created_over_soap.remove(&(kind, id.clone()));
        self.knowledge_readers.remove(&(kind, id.clone()));
        for reference in self.entry_content(kind, id).iter().flat_map(EntryContent::references) {
            self.referrers.update_or_remove(&(reference.kind, reference.id), |referrers| {
                referrers.remove(&(kind, id.clone()));
                !referrers.is_empty()
            });
        }
        match kind {
            Kind::Knowledge => _ = self.documents.remove(id),
            Kind::Vocabulary => _ = self.vocabularies.remove(id),
            Kind::Publisher => _ = self.publishers.remove(id),
            Kind::Source => {
                if let Some(release) = self.sources.remove(id).as_ref().and_then(|source| source.spec.release.as_ref())
                {
                    self.releases.remove(&(release.stated.of.clone(), *key));
                }
                self.input_sources.remove(key);
                self.knowledge_sources.remove(key);
            }
            Kind::Subscriber => _ = self.subscribers.remove(id),
            Kind::Consumer => {
                if let Some(consumer) = self.consumers.remove(id) {
                    self.original_consumer_count -= usize::from(consumer.spec.options().original);
                    self.consumers_by_location.remove(consumer.meta.key);
                    self.access.connection_claims.update_or_remove(&consumer.meta.key, |_| false);
                    self.consumers_by_owner.remove(&owner_index_key(&consumer));
                }
            }
            Kind::Subscription => self.subscriptions.remove(id),
            Kind::Peer => _ = self.peers.remove(id),
            Kind::Declarations => _ = self.declarations.remove(id),
            Kind::Connection => {
                self.connections.remove(id);
                self.cap_consumers_of(id);
            }
            Kind::Query => _ = self.queries.remove(id),
            Kind::Composition => self.compositions.remove(id),
            Kind::Principal => _ = self.access.records.remove(owner),
            Kind::Password => _ = self.access.passwords.remove(owner),
            Kind::Calls => _ = self.access.calls.remove(owner),
        }
    }
}
