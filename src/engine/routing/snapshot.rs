//! The registry at one position of the log.

use std::sync::Arc;

use imbl::{HashMap, OrdSet};

use super::area_tree::AreaTree;
use super::compositions::Compositions;
use super::subscriptions::Subscriptions;
use super::{AnyMember, EntryContent, EntryTable, Member, MemberDetails, RegistryChange, TermLabels};
use crate::engine::access::{Authority, Policy, Reader, is_open_to};
use crate::engine::reasoning::{Document, Knowledge};
use crate::engine::schema::Vocabulary;
use crate::model::collections::{PersistentMap, SmallOrdMap};
use crate::model::{
    Consumer, DeclarationSet, Entry, EntryMetadata, Id, Key, Kind, Label, Limits, Owner, Peer, Position, Profile,
    Publisher, Result, Source, StandingQuery, Subscriber,
};

#[derive(Clone)]
pub struct Snapshot {
    /// Of the last change that it holds.
    pub position: Position,
    /// Of the last change of a vocabulary.
    pub vocabulary_position: Position,
    pub access: Authority,
    pub knowledge: Arc<Knowledge>,
    pub term_labels: Arc<TermLabels>,
    pub documents: EntryTable<Arc<Document>>,
    pub vocabularies: EntryTable<Arc<Vocabulary>>,
    pub publishers: EntryTable<Member<Publisher>>,
    pub sources: EntryTable<Member<Source>>,
    pub subscribers: EntryTable<Member<Subscriber>>,
    pub consumers: EntryTable<Member<Consumer>>,
    pub subscriptions: Subscriptions,
    pub queries: EntryTable<StandingQuery>,
    pub compositions: Compositions,
    pub peers: EntryTable<Peer>,
    pub declarations: EntryTable<Arc<DeclarationSet>>,
    /// Those that are not empty, also of deleted sources: what is queued must not get out by a deletion.
    pub(super) source_labels: HashMap<Id, Label>,
    /// Likewise.
    pub(super) vocabulary_labels: HashMap<Id, Label>,
    /// How many consumers ask for original bytes.
    wanting_originals: usize,
    /// Consumers under their owner, or under `None` if they are shared.
    audiences: OrdSet<(Option<Owner>, Key)>,
    /// The consumers that have a `location`.
    pub(super) located: AreaTree<Key>,
    /// Transient consumers, and sources that have a registration.
    pub(super) made_over_soap: OrdSet<(Kind, Id)>,
    /// Each entry that is named, with those that name it.
    referrers: PersistentMap<Name, SmallOrdMap<Name, ()>>,
}

type Name = (Kind, Id);

impl Snapshot {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            position: Position::default(),
            vocabulary_position: Position::default(),
            access: Authority { policy, ..Authority::default() },
            knowledge: Arc::default(),
            term_labels: Arc::default(),
            source_labels: HashMap::new(),
            vocabulary_labels: HashMap::new(),
            documents: EntryTable::new(Kind::Knowledge),
            vocabularies: EntryTable::new(Kind::Vocabulary),
            publishers: EntryTable::new(Kind::Publisher),
            sources: EntryTable::new(Kind::Source),
            subscribers: EntryTable::new(Kind::Subscriber),
            consumers: EntryTable::new(Kind::Consumer),
            subscriptions: Subscriptions::default(),
            queries: EntryTable::new(Kind::Query),
            compositions: Compositions::default(),
            peers: EntryTable::new(Kind::Peer),
            declarations: EntryTable::new(Kind::Declarations),
            wanting_originals: 0,
            audiences: OrdSet::new(),
            located: AreaTree::default(),
            made_over_soap: OrdSet::new(),
            referrers: PersistentMap::default(),
        }
    }
}

fn audience(consumer: &Entry<Member<Consumer>>) -> (Option<Owner>, Key) {
    ((!consumer.spec.shared).then(|| consumer.meta.owner.clone()), consumer.meta.key)
}

/// An entry, whatever its kind of member.
pub(super) fn any<S: MemberDetails>(entry: &Entry<Member<S>>) -> (&EntryMetadata, &dyn AnyMember) {
    (&entry.meta, &entry.spec)
}

impl Snapshot {
    /// What is kept about principals is found by their names, in `access`.
    pub fn meta(&self, kind: Kind, id: &Id) -> Option<&EntryMetadata> {
        Some(match kind {
            Kind::Knowledge => &self.documents.get(id)?.meta,
            Kind::Vocabulary => &self.vocabularies.get(id)?.meta,
            Kind::Query => &self.queries.get(id)?.meta,
            Kind::Composition => &self.compositions.table.get(id)?.meta,
            Kind::Peer => &self.peers.get(id)?.meta,
            Kind::Declarations => &self.declarations.get(id)?.meta,
            _ => self.member(kind, id)?.0,
        })
    }

    pub fn member(&self, kind: Kind, id: &Id) -> Option<(&EntryMetadata, &dyn AnyMember)> {
        Some(match kind {
            Kind::Publisher => any(self.publishers.get(id)?),
            Kind::Source => any(self.sources.get(id)?),
            Kind::Subscriber => any(self.subscribers.get(id)?),
            Kind::Consumer => any(self.consumers.get(id)?),
            Kind::Subscription => any(self.subscriptions.table.get(id)?),
            Kind::Knowledge
            | Kind::Vocabulary
            | Kind::Query
            | Kind::Composition
            | Kind::Principal
            | Kind::Calls
            | Kind::Peer
            | Kind::Declarations
            | Kind::Password => {
                return None;
            }
        })
    }

    pub(super) fn members(&self) -> impl Iterator<Item = (Kind, &EntryMetadata, &dyn AnyMember)> {
        fn all<S: MemberDetails>(
            shelf: &EntryTable<Member<S>>,
        ) -> impl Iterator<Item = (Kind, &EntryMetadata, &dyn AnyMember)> {
            shelf.iter().map(|entry| (S::KIND, &entry.meta, &entry.spec as &dyn AnyMember))
        }
        all(&self.publishers)
            .chain(all(&self.sources))
            .chain(all(&self.subscribers))
            .chain(all(&self.consumers))
            .chain(all(&self.subscriptions.table))
    }

    /// An entry's content, to be changed and written again. A knowledge document's is only in the database.
    pub fn entry_content(&self, kind: Kind, id: &Id) -> Option<EntryContent> {
        Some(match kind {
            Kind::Knowledge | Kind::Principal | Kind::Calls | Kind::Password => return None,
            Kind::Vocabulary => EntryContent::Vocabulary(Arc::clone(&self.vocabularies.get(id)?.spec)),
            Kind::Publisher => EntryContent::Publisher(self.publishers.get(id)?.spec.clone()),
            Kind::Source => EntryContent::Source(self.sources.get(id)?.spec.clone()),
            Kind::Subscriber => EntryContent::Subscriber(self.subscribers.get(id)?.spec.clone()),
            Kind::Consumer => EntryContent::Consumer(self.consumers.get(id)?.spec.clone()),
            Kind::Subscription => EntryContent::Subscription(self.subscriptions.table.get(id)?.spec.clone()),
            Kind::Peer => EntryContent::Peer(self.peers.get(id)?.spec.clone().into()),
            Kind::Declarations => EntryContent::Declarations(Arc::clone(&self.declarations.get(id)?.spec)),
            Kind::Query => EntryContent::Query(self.queries.get(id)?.spec.clone()),
            Kind::Composition => EntryContent::Composition(self.compositions.table.get(id)?.spec.clone()),
        })
    }

    /// The content of a member, compiled again with another profile.
    pub fn member_with_profile(&self, kind: Kind, id: &Id, profile: Profile, limits: &Limits) -> Result<EntryContent> {
        self.entry_content(kind, id).ok_or_else(|| kind.not_found(id))?.with_profile(id, profile, limits)
    }

    /// One on which an event is read and labelled as ever, and goes to nobody.
    pub fn without_subscriptions_or_compositions(&self) -> Self {
        Self { subscriptions: Default::default(), compositions: Default::default(), ..self.clone() }
    }

    pub fn wants_originals(&self) -> bool {
        self.wanting_originals > 0
    }

    pub fn entry_counts(&self) -> [(Kind, usize); 10] {
        [
            (Kind::Knowledge, self.documents.len()),
            (Kind::Vocabulary, self.vocabularies.len()),
            (Kind::Publisher, self.publishers.len()),
            (Kind::Source, self.sources.len()),
            (Kind::Subscriber, self.subscribers.len()),
            (Kind::Consumer, self.consumers.len()),
            (Kind::Subscription, self.subscriptions.table.len()),
            (Kind::Query, self.queries.len()),
            (Kind::Peer, self.peers.len()),
            (Kind::Composition, self.compositions.table.len()),
        ]
    }

    /// The entries that name one.
    pub fn referrers<'a>(&'a self, kind: Kind, id: &'a Id) -> impl Iterator<Item = &'a (Kind, Id)> {
        self.referrers.get(&(kind, id.clone())).into_iter().flat_map(SmallOrdMap::iter).map(|(user, ())| user)
    }

    pub fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        self.vocabularies.get(id).map(|entry| &*entry.spec)
    }

    fn consumers_under(&self, owner: Option<Owner>) -> impl Iterator<Item = &Entry<Member<Consumer>>> {
        let keys = self.audiences.range((owner.clone(), Key(i64::MIN))..=(owner, Key(i64::MAX)));
        keys.filter_map(|(_, key)| self.consumers.by_key(*key)).map(|entry| &**entry)
    }

    pub(super) fn consumers_owned_by<'a>(
        &'a self,
        owner: &'a Owner,
    ) -> impl Iterator<Item = &'a Entry<Member<Consumer>>> {
        self.consumers_under(Some(owner.clone()))
            .chain(self.consumers_under(None).filter(move |entry| entry.meta.owner == *owner))
    }

    /// The sender's own consumers, and the shared ones that they may see.
    pub(super) fn consumers_open_to(&self, sender: &Reader<'_>) -> Vec<&Entry<Member<Consumer>>> {
        let all = self.consumers_under(Some(sender.name.clone())).chain(self.consumers_under(None));
        all.filter(|entry| is_open_to(entry, sender)).collect()
    }

    pub fn set_knowledge(&mut self, knowledge: Arc<Knowledge>) {
        if !Arc::ptr_eq(&knowledge, &self.knowledge) {
            self.term_labels = TermLabels::of(&knowledge, &self.access.policy).into();
            self.knowledge = knowledge;
        }
    }

    /// The knowledge once some documents are written or, with `None`, deleted.
    ///
    /// Adding costs what follows from the new documents. Taking anything away costs a rebuild.
    pub fn knowledge_after_edits(&self, edits: &[(&Id, Option<&Document>)], limits: &Limits) -> Result<Arc<Knowledge>> {
        let written = edits.iter().filter_map(|(_, document)| *document);
        if edits.is_empty() {
            return Ok(Arc::clone(&self.knowledge));
        }
        if edits.iter().all(|(id, _)| self.documents.get(id).is_none()) {
            return Knowledge::clone(&self.knowledge).extended(written, limits).map(Arc::new);
        }
        let kept = self.documents.iter().filter(|entry| edits.iter().all(|(id, _)| **id != entry.meta.id));
        Knowledge::default().extended(kept.map(|entry| &*entry.spec).chain(written), limits).map(Arc::new)
    }

    /// For a document, the caller also sets the knowledge, to what [`Self::knowledge_after_edits`] gives.
    pub fn apply(&mut self, RegistryChange { kind, meta, content: item }: RegistryChange) {
        self.position = meta.position;
        let keep = |labels: &mut HashMap<Id, Label>| match meta.label.is_empty() {
            true => _ = labels.remove(&meta.id),
            false => _ = labels.insert(meta.id.clone(), meta.label.clone()),
        };
        match kind {
            Kind::Vocabulary => {
                self.vocabulary_position = meta.position;
                keep(&mut self.vocabulary_labels);
            }
            Kind::Source => keep(&mut self.source_labels),
            Kind::Composition => self.compositions.position = meta.position,
            Kind::Principal | Kind::Calls => self.access.position = meta.position,
            _ => {}
        }
        self.remove(kind, &meta);
        let Some(item) = item else { return };
        if matches!(&item, EntryContent::Consumer(it) if it.is_transient)
            || matches!(&item, EntryContent::Source(it) if it.registration.is_some())
        {
            self.made_over_soap.insert((kind, meta.id.clone()));
        }
        // What a peer asks for keeps nothing here from being changed or deleted.
        for used in item.references().into_iter().filter(|it| it.kind == Kind::Consumer || !meta.owner.is_peer()) {
            self.referrers.update(&(used.kind, used.id), |users| users.insert((kind, meta.id.clone()), ()));
        }
        let meta = EntryMetadata { stored_claims: meta.stored_claims.shared(), ..meta };
        match item {
            EntryContent::Document(spec, _) => _ = self.documents.insert(Entry { meta, spec }),
            EntryContent::Vocabulary(spec) => _ = self.vocabularies.insert(Entry { meta, spec }),
            EntryContent::Publisher(spec) => _ = self.publishers.insert(Entry { meta, spec }),
            EntryContent::Source(spec) => _ = self.sources.insert(Entry { meta, spec }),
            EntryContent::Subscriber(spec) => _ = self.subscribers.insert(Entry { meta, spec }),
            EntryContent::Consumer(spec) => {
                self.wanting_originals += usize::from(spec.options().original);
                if let Some(place) = spec.party.facts.place() {
                    self.located.insert(meta.key, place);
                }
                self.audiences.insert(audience(&self.consumers.insert(Entry { meta, spec })));
            }
            EntryContent::Subscription(spec) => self.subscriptions.insert(Entry { meta, spec }),
            EntryContent::Peer(spec) => _ = self.peers.insert(Entry { meta, spec: *spec }),
            EntryContent::Declarations(spec) => _ = self.declarations.insert(Entry { meta, spec }),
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
    }

    fn remove(&mut self, kind: Kind, EntryMetadata { id, owner, .. }: &EntryMetadata) {
        self.made_over_soap.remove(&(kind, id.clone()));
        for used in self.entry_content(kind, id).iter().flat_map(EntryContent::references) {
            self.referrers.update_or_remove(&(used.kind, used.id), |users| {
                users.remove(&(kind, id.clone()));
                !users.is_empty()
            });
        }
        match kind {
            Kind::Knowledge => _ = self.documents.remove(id),
            Kind::Vocabulary => _ = self.vocabularies.remove(id),
            Kind::Publisher => _ = self.publishers.remove(id),
            Kind::Source => _ = self.sources.remove(id),
            Kind::Subscriber => _ = self.subscribers.remove(id),
            Kind::Consumer => {
                if let Some(consumer) = self.consumers.remove(id) {
                    self.wanting_originals -= usize::from(consumer.spec.options().original);
                    self.located.remove(consumer.meta.key);
                    self.audiences.remove(&audience(&consumer));
                }
            }
            Kind::Subscription => self.subscriptions.remove(id),
            Kind::Peer => _ = self.peers.remove(id),
            Kind::Declarations => _ = self.declarations.remove(id),
            Kind::Query => _ = self.queries.remove(id),
            Kind::Composition => self.compositions.remove(id),
            Kind::Principal => _ = self.access.records.remove(owner),
            Kind::Password => _ = self.access.passwords.remove(owner),
            Kind::Calls => _ = self.access.calls.remove(owner),
        }
    }
}
