//! The registry at one position of the log.

use std::sync::Arc;

use imbl::{HashMap, OrdSet};

use super::area_tree::AreaTree;
use super::compositions::Compositions;
use super::subscriptions::Subscriptions;
use super::{AnyMember, Change, Details, Item, Member, Shelf, TermLabels};
use crate::engine::access::{Authority, Policy, Reader, is_open_to};
use crate::engine::reasoning::{Document, Knowledge};
use crate::engine::schema::Vocabulary;
use crate::model::collections::{Bag, Map};
use crate::model::{
    Consumer, Entry, Id, Key, Kind, Label, Limits, Owner, Peer, Position, Publisher, Result, Source, Stamp,
    StandingQuery, Subscriber, Tidings,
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
    pub documents: Shelf<Arc<Document>>,
    pub vocabularies: Shelf<Arc<Vocabulary>>,
    pub publishers: Shelf<Member<Publisher>>,
    pub sources: Shelf<Member<Source>>,
    pub subscribers: Shelf<Member<Subscriber>>,
    pub consumers: Shelf<Member<Consumer>>,
    pub subscriptions: Subscriptions,
    pub queries: Shelf<StandingQuery>,
    pub compositions: Compositions,
    pub peers: Shelf<Peer>,
    pub tidings: Shelf<Arc<Tidings>>,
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
    users: Map<Name, Bag<Name, ()>>,
}

type Name = (Kind, Id);

impl Snapshot {
    pub fn under(policy: Arc<Policy>) -> Self {
        Self {
            position: Position::default(),
            vocabulary_position: Position::default(),
            access: Authority { policy, ..Authority::default() },
            knowledge: Arc::default(),
            term_labels: Arc::default(),
            source_labels: HashMap::new(),
            vocabulary_labels: HashMap::new(),
            documents: Shelf::new(Kind::Knowledge),
            vocabularies: Shelf::new(Kind::Vocabulary),
            publishers: Shelf::new(Kind::Publisher),
            sources: Shelf::new(Kind::Source),
            subscribers: Shelf::new(Kind::Subscriber),
            consumers: Shelf::new(Kind::Consumer),
            subscriptions: Subscriptions::default(),
            queries: Shelf::new(Kind::Query),
            compositions: Compositions::default(),
            peers: Shelf::new(Kind::Peer),
            tidings: Shelf::new(Kind::Tidings),
            wanting_originals: 0,
            audiences: OrdSet::new(),
            located: AreaTree::default(),
            made_over_soap: OrdSet::new(),
            users: Map::default(),
        }
    }
}

fn audience(consumer: &Entry<Member<Consumer>>) -> (Option<Owner>, Key) {
    ((!consumer.spec.shared).then(|| consumer.stamp.owner.clone()), consumer.stamp.key)
}

/// An entry, whatever its kind of member.
pub(super) fn any<S: Details>(entry: &Entry<Member<S>>) -> (&Stamp, &dyn AnyMember) {
    (&entry.stamp, &entry.spec)
}

impl Snapshot {
    /// What is kept about principals is found by their names, in `access`.
    pub fn stamp(&self, kind: Kind, id: &Id) -> Option<&Stamp> {
        Some(match kind {
            Kind::Knowledge => &self.documents.get(id)?.stamp,
            Kind::Vocabulary => &self.vocabularies.get(id)?.stamp,
            Kind::Query => &self.queries.get(id)?.stamp,
            Kind::Composition => &self.compositions.shelf.get(id)?.stamp,
            Kind::Peer => &self.peers.get(id)?.stamp,
            Kind::Tidings => &self.tidings.get(id)?.stamp,
            _ => self.member(kind, id)?.0,
        })
    }

    pub fn member(&self, kind: Kind, id: &Id) -> Option<(&Stamp, &dyn AnyMember)> {
        Some(match kind {
            Kind::Publisher => any(self.publishers.get(id)?),
            Kind::Source => any(self.sources.get(id)?),
            Kind::Subscriber => any(self.subscribers.get(id)?),
            Kind::Consumer => any(self.consumers.get(id)?),
            Kind::Subscription => any(self.subscriptions.shelf.get(id)?),
            Kind::Knowledge
            | Kind::Vocabulary
            | Kind::Query
            | Kind::Composition
            | Kind::Principal
            | Kind::Calls
            | Kind::Peer
            | Kind::Tidings
            | Kind::Password => {
                return None;
            }
        })
    }

    pub(super) fn members(&self) -> impl Iterator<Item = (Kind, &Stamp, &dyn AnyMember)> {
        fn all<S: Details>(shelf: &Shelf<Member<S>>) -> impl Iterator<Item = (Kind, &Stamp, &dyn AnyMember)> {
            shelf.iter().map(|entry| (S::KIND, &entry.stamp, &entry.spec as &dyn AnyMember))
        }
        all(&self.publishers)
            .chain(all(&self.sources))
            .chain(all(&self.subscribers))
            .chain(all(&self.consumers))
            .chain(all(&self.subscriptions.shelf))
    }

    /// An entry's content, to be changed and written again. A knowledge document's is only in the database.
    pub fn item(&self, kind: Kind, id: &Id) -> Option<Item> {
        Some(match kind {
            Kind::Knowledge | Kind::Principal | Kind::Calls | Kind::Password => return None,
            Kind::Vocabulary => Item::Vocabulary(Arc::clone(&self.vocabularies.get(id)?.spec)),
            Kind::Publisher => Item::Publisher(self.publishers.get(id)?.spec.clone()),
            Kind::Source => Item::Source(self.sources.get(id)?.spec.clone()),
            Kind::Subscriber => Item::Subscriber(self.subscribers.get(id)?.spec.clone()),
            Kind::Consumer => Item::Consumer(self.consumers.get(id)?.spec.clone()),
            Kind::Subscription => Item::Subscription(self.subscriptions.shelf.get(id)?.spec.clone()),
            Kind::Peer => Item::Peer(self.peers.get(id)?.spec.clone().into()),
            Kind::Tidings => Item::Tidings(Arc::clone(&self.tidings.get(id)?.spec)),
            Kind::Query => Item::Query(self.queries.get(id)?.spec.clone()),
            Kind::Composition => Item::Composition(self.compositions.shelf.get(id)?.spec.clone()),
        })
    }

    /// One on which an event is read and labelled as ever, and goes to nobody.
    pub fn without_readers(&self) -> Self {
        Self { subscriptions: Default::default(), compositions: Default::default(), ..self.clone() }
    }

    pub fn wants_originals(&self) -> bool {
        self.wanting_originals > 0
    }

    pub fn counts(&self) -> [(Kind, usize); 10] {
        [
            (Kind::Knowledge, self.documents.len()),
            (Kind::Vocabulary, self.vocabularies.len()),
            (Kind::Publisher, self.publishers.len()),
            (Kind::Source, self.sources.len()),
            (Kind::Subscriber, self.subscribers.len()),
            (Kind::Consumer, self.consumers.len()),
            (Kind::Subscription, self.subscriptions.shelf.len()),
            (Kind::Query, self.queries.len()),
            (Kind::Peer, self.peers.len()),
            (Kind::Composition, self.compositions.shelf.len()),
        ]
    }

    /// The entries that name one.
    pub fn users<'a>(&'a self, kind: Kind, id: &'a Id) -> impl Iterator<Item = &'a (Kind, Id)> {
        self.users.get(&(kind, id.clone())).into_iter().flat_map(Bag::iter).map(|(user, ())| user)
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
            .chain(self.consumers_under(None).filter(move |entry| entry.stamp.owner == *owner))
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
    pub fn knowledge_with(&self, edits: &[(&Id, Option<&Document>)], limits: &Limits) -> Result<Arc<Knowledge>> {
        let written = edits.iter().filter_map(|(_, document)| *document);
        if edits.is_empty() {
            return Ok(Arc::clone(&self.knowledge));
        }
        if edits.iter().all(|(id, _)| self.documents.get(id).is_none()) {
            return Knowledge::clone(&self.knowledge).extended(written, limits).map(Arc::new);
        }
        let kept = self.documents.iter().filter(|entry| edits.iter().all(|(id, _)| **id != entry.stamp.id));
        Knowledge::default().extended(kept.map(|entry| &*entry.spec).chain(written), limits).map(Arc::new)
    }

    /// For a document, the caller also sets the knowledge, to what [`Self::knowledge_with`] gives.
    pub fn apply(&mut self, Change { kind, stamp, item }: Change) {
        self.position = stamp.position;
        let keep = |labels: &mut HashMap<Id, Label>| match stamp.label.is_empty() {
            true => _ = labels.remove(&stamp.id),
            false => _ = labels.insert(stamp.id.clone(), stamp.label.clone()),
        };
        match kind {
            Kind::Vocabulary => {
                self.vocabulary_position = stamp.position;
                keep(&mut self.vocabulary_labels);
            }
            Kind::Source => keep(&mut self.source_labels),
            Kind::Composition => self.compositions.position = stamp.position,
            Kind::Principal | Kind::Calls => self.access.position = stamp.position,
            _ => {}
        }
        self.remove(kind, &stamp);
        let Some(item) = item else { return };
        if matches!(&item, Item::Consumer(it) if it.is_transient)
            || matches!(&item, Item::Source(it) if it.registration.is_some())
        {
            self.made_over_soap.insert((kind, stamp.id.clone()));
        }
        // What a peer asks for keeps nothing here from being changed or deleted.
        for used in item.references().into_iter().filter(|it| it.kind == Kind::Consumer || !stamp.owner.is_peer()) {
            self.users.update(&(used.kind, used.id), |users| users.insert((kind, stamp.id.clone()), ()));
        }
        let stamp = Stamp { standing: stamp.standing.shared(), ..stamp };
        match item {
            Item::Document(spec, _) => _ = self.documents.insert(Entry { stamp, spec }),
            Item::Vocabulary(spec) => _ = self.vocabularies.insert(Entry { stamp, spec }),
            Item::Publisher(spec) => _ = self.publishers.insert(Entry { stamp, spec }),
            Item::Source(spec) => _ = self.sources.insert(Entry { stamp, spec }),
            Item::Subscriber(spec) => _ = self.subscribers.insert(Entry { stamp, spec }),
            Item::Consumer(spec) => {
                self.wanting_originals += usize::from(spec.options().original);
                if let Some(place) = spec.party.facts.place() {
                    self.located.insert(stamp.key, place);
                }
                self.audiences.insert(audience(&self.consumers.insert(Entry { stamp, spec })));
            }
            Item::Subscription(spec) => self.subscriptions.insert(Entry { stamp, spec }),
            Item::Peer(spec) => _ = self.peers.insert(Entry { stamp, spec: *spec }),
            Item::Tidings(spec) => _ = self.tidings.insert(Entry { stamp, spec }),
            Item::Query(spec) => _ = self.queries.insert(Entry { stamp, spec }),
            Item::Composition(spec) => self.compositions.insert(Entry { stamp, spec }),
            Item::Principal(spec) => _ = self.access.records.insert(stamp.owner.clone(), Entry { stamp, spec }.into()),
            Item::Password(spec) => _ = self.access.passwords.insert(stamp.owner.clone(), Entry { stamp, spec }.into()),
            Item::Calls(spec) => _ = self.access.calls.insert(stamp.owner.clone(), Entry { stamp, spec }.into()),
        }
    }

    fn remove(&mut self, kind: Kind, Stamp { id, owner, .. }: &Stamp) {
        self.made_over_soap.remove(&(kind, id.clone()));
        for used in self.item(kind, id).iter().flat_map(Item::references) {
            self.users.shrink(&(used.kind, used.id), |users| {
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
                    self.located.remove(consumer.stamp.key);
                    self.audiences.remove(&audience(&consumer));
                }
            }
            Kind::Subscription => self.subscriptions.remove(id),
            Kind::Peer => _ = self.peers.remove(id),
            Kind::Tidings => _ = self.tidings.remove(id),
            Kind::Query => _ = self.queries.remove(id),
            Kind::Composition => self.compositions.remove(id),
            Kind::Principal => _ = self.access.records.remove(owner),
            Kind::Password => _ = self.access.passwords.remove(owner),
            Kind::Calls => _ = self.access.calls.remove(owner),
        }
    }
}
