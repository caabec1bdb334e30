//! The registry at one position of the log.
//!
//! A [`Snapshot`] holds every entry in compiled form, the reasoned knowledge, and the principals' claims. To change the
//! registry, the broker clones the current snapshot, [applies](Snapshot::apply) the changes to the clone, and shares
//! the clone once the changes are committed. A clone is cheap, as all the collections are persistent.
//!
//! Whatever is shown to a caller is looked up through a [`VisibleRegistry`], which leaves out what that caller may not
//! see.
//!
//! A shared snapshot is immutable, and is read from any thread without locks.

mod apply;
mod compositions;
mod connections;
mod knowledge;
mod labels;
mod member_kind;
mod peers;
mod temporary;
mod views;
mod visible;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

pub use self::knowledge::{KnowledgeChange, KnowledgePositions};
pub use self::member_kind::MemberKind;
use self::views::ViewsInUse;
pub use self::visible::VisibleRegistry;
use crate::engine::access::{Authority, Policy, Reader, is_open_to};
use crate::engine::filter::{Availability, EvalContext};
use crate::engine::formats::records::Row;
use crate::engine::knowledge::{KnowledgeBase, Table};
use crate::engine::reasoning::{Document, Entailed, Knowledge};
use crate::engine::routing::entries::{
    AnyMember, ConsumerEntry, EntryContent, Member, MemberDetails, SourcePlan, SubscriptionEntry, as_any_member,
};
use crate::engine::routing::indexes::{AreaTree, Compositions, EntryTable, Subscriptions, TermLabels};
use crate::engine::schema::Vocabulary;
use crate::model::collections::{PersistentMap, SmallOrdMap};
use crate::model::{
    Connection, Consumer, DeclarationSet, Entry, EntryMetadata, Id, Key, Kind, Label, Limits, Owner, Peer, Position,
    Profile, Publisher, Recipient, Recipients, RegistryVersion, Result, Source, StandingQuery, Subscriber, Timestamp,
    Via,
};

/// The whole registry at one position of the log, compiled and indexed.
#[derive(Clone)]
pub struct Snapshot {
    /// The position of the last change that has been applied.
    pub position: Position,
    /// The [stamp](RegistryVersion::stamp) of the commit that had that change.
    pub stamp: i64,
    /// The position of the last change to any vocabulary.
    pub vocabulary_position: Position,
    /// The position of the last change to any entry but a subscription or a knowledge document.
    pub(in crate::engine::routing) position_apart_from_subscriptions: Position,
    pub access: Authority,
    pub knowledge: Arc<KnowledgeBase>,
    pub knowledge_positions: KnowledgePositions,
    /// The current records of the sources that are knowledge, or that a subscription joins.
    pub tables: OrdMap<Key, Arc<Table>>,
    /// The sources whose records are knowledge.
    knowledge_sources: OrdSet<Key>,
    /// The members that call a taxonomy function, or have a `producer` condition.
    pub(in crate::engine::routing) knowledge_readers: OrdSet<(Kind, Id)>,
    views_in_use: ViewsInUse,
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
    pub connections: EntryTable<Connection>,
    /// Each release, under the id of the source that it copies.
    pub(in crate::engine::routing) releases: OrdSet<(Id, Key)>,
    /// The sources that have an input.
    input_sources: OrdSet<Key>,
    /// The sources' labels that are not empty. A deleted source's label is kept, so that deleting the source does not
    /// release the notifications that are still queued.
    pub(super) source_labels: PersistentMap<Id, Label>,
    /// The vocabularies' labels that are not empty. A deleted vocabulary's label is kept, so that deleting the
    /// vocabulary does not release the notifications that are still queued.
    pub(in crate::engine::routing) vocabulary_labels: PersistentMap<Id, Label>,
    /// How many consumers ask for events in their original bytes.
    original_consumer_count: usize,
    /// Each consumer under its owner, or under `None` if it is shared.
    consumers_by_owner: OrdSet<(Option<Owner>, Key)>,
    /// The consumers that have a `location`.
    pub(in crate::engine::routing) consumers_by_location: AreaTree<Key>,
    /// The transient consumers, and the sources that have a registration.
    pub(in crate::engine::routing) created_over_soap: OrdSet<(Kind, Id)>,
    /// For each entry that is referred to, the entries that refer to it.
    referrers: PersistentMap<EntryName, SmallOrdMap<EntryName, ()>>,
}

type EntryName = (Kind, Id);

/// A member of any kind, borrowed from a snapshot.
pub struct MemberRef<'a> {
    pub kind: Kind,
    pub meta: &'a EntryMetadata,
    pub member: &'a dyn AnyMember,
}

impl Snapshot {
    /// An empty registry under an access policy.
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            position: Position::default(),
            stamp: 0,
            vocabulary_position: Position::default(),
            position_apart_from_subscriptions: Position::default(),
            knowledge: KnowledgeBase::empty(Arc::clone(&policy)).into(),
            knowledge_positions: KnowledgePositions::default(),
            tables: OrdMap::new(),
            knowledge_sources: OrdSet::new(),
            knowledge_readers: OrdSet::new(),
            views_in_use: ViewsInUse::default(),
            access: Authority { policy, ..Authority::default() },
            term_labels: Arc::default(),
            source_labels: PersistentMap::default(),
            vocabulary_labels: PersistentMap::default(),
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
            connections: EntryTable::new(Kind::Connection),
            releases: OrdSet::new(),
            input_sources: OrdSet::new(),
            original_consumer_count: 0,
            consumers_by_owner: OrdSet::new(),
            consumers_by_location: AreaTree::default(),
            created_over_soap: OrdSet::new(),
            referrers: PersistentMap::default(),
        }
    }

    pub fn version(&self) -> RegistryVersion {
        RegistryVersion { position: self.position, stamp: self.stamp }
    }

    /// The metadata of an entry. Entries about principals are not found here, but by the principal's name in `access`.
    pub fn meta(&self, kind: Kind, id: &Id) -> Option<&EntryMetadata> {
        Some(match kind {
            Kind::Knowledge => &self.documents.get(id)?.meta,
            Kind::Vocabulary => &self.vocabularies.get(id)?.meta,
            Kind::Query => &self.queries.get(id)?.meta,
            Kind::Composition => &self.compositions.table.get(id)?.meta,
            Kind::Peer => &self.peers.get(id)?.meta,
            Kind::Declarations => &self.declarations.get(id)?.meta,
            Kind::Connection => &self.connections.get(id)?.meta,
            _ => self.member(kind, id)?.0,
        })
    }

    /// Finds a member of any kind. `None` also if entries of that kind are not members.
    pub fn member(&self, kind: Kind, id: &Id) -> Option<(&EntryMetadata, &dyn AnyMember)> {
        Some(match kind {
            Kind::Publisher => as_any_member(self.publishers.get(id)?),
            Kind::Source => as_any_member(self.sources.get(id)?),
            Kind::Subscriber => as_any_member(self.subscribers.get(id)?),
            Kind::Consumer => as_any_member(self.consumers.get(id)?),
            Kind::Subscription => as_any_member(self.subscriptions.table.get(id)?),
            Kind::Knowledge
            | Kind::Vocabulary
            | Kind::Query
            | Kind::Composition
            | Kind::Principal
            | Kind::Calls
            | Kind::Peer
            | Kind::Declarations
            | Kind::Connection
            | Kind::Password => {
                return None;
            }
        })
    }

    pub(in crate::engine::routing) fn members(&self) -> impl Iterator<Item = MemberRef<'_>> {
        fn all<S: MemberDetails>(table: &EntryTable<Member<S>>) -> impl Iterator<Item = MemberRef<'_>> {
            table.iter().map(|entry| MemberRef { kind: S::KIND, meta: &entry.meta, member: &entry.spec })
        }
        all(&self.publishers)
            .chain(all(&self.sources))
            .chain(all(&self.subscribers))
            .chain(all(&self.consumers))
            .chain(all(&self.subscriptions.table))
    }

    /// A copy of an entry's content, to be changed and written again. `None` for entries about principals, and for a
    /// knowledge document, whose text is only in the database.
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
            Kind::Connection => EntryContent::Connection(self.connections.get(id)?.spec.clone().into()),
            Kind::Query => EntryContent::Query(self.queries.get(id)?.spec.clone()),
            Kind::Composition => EntryContent::Composition(self.compositions.table.get(id)?.spec.clone()),
        })
    }

    /// The content of a member, compiled again with another profile.
    pub fn member_with_profile(&self, kind: Kind, id: &Id, profile: Profile, limits: &Limits) -> Result<EntryContent> {
        self.entry_content(kind, id).ok_or_else(|| kind.not_found(id))?.with_profile(id, profile, limits)
    }

    /// A copy on which an event is parsed and labelled as usual, but goes to nobody.
    pub fn without_subscriptions_or_compositions(&self) -> Self {
        Self { subscriptions: Default::default(), compositions: Default::default(), ..self.clone() }
    }

    /// Whether any consumer asks for events in their original bytes.
    pub fn wants_originals(&self) -> bool {
        self.original_consumer_count > 0
    }

    pub fn entry_counts(&self) -> [(Kind, usize); 11] {
        [
            (Kind::Knowledge, self.documents.iter().filter(|entry| entry.meta.label.is_empty()).count()),
            (Kind::Vocabulary, self.vocabularies.len()),
            (Kind::Publisher, self.publishers.len()),
            (Kind::Source, self.sources.len()),
            (Kind::Subscriber, self.subscribers.len()),
            (Kind::Consumer, self.consumers.len()),
            (Kind::Subscription, self.subscriptions.table.len()),
            (Kind::Query, self.queries.len()),
            (Kind::Peer, self.peers.len()),
            (Kind::Connection, self.connections.len()),
            (Kind::Composition, self.compositions.table.len()),
        ]
    }

    /// The entries that refer to the given one.
    pub fn referrers<'a>(&'a self, kind: Kind, id: &'a Id) -> impl Iterator<Item = &'a (Kind, Id)> {
        self.referrers.get(&(kind, id.clone())).into_iter().flat_map(SmallOrdMap::iter).map(|(referrer, ())| referrer)
    }

    pub fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        self.vocabularies.get(id).map(|entry| &*entry.spec)
    }

    /// A warning for each column of a table that a subscription or the source reads only in another letter case.
    pub fn miscased_columns(&self, rows: &[Row], source: &SourcePlan) -> Vec<String> {
        self.subscriptions.field_names.miscased_columns(rows, source)
    }

    /// The context in which a filter is evaluated on an event, with no party filled in.
    pub(in crate::engine::routing) fn eval_context<'a>(
        &'a self,
        knowledge: &'a Arc<Knowledge>,
        event: Availability<&'a Entailed>,
        now: Option<Timestamp>,
    ) -> EvalContext<'a> {
        EvalContext { catalogue: Some(self), ..EvalContext::new(knowledge, event, now) }
    }

    /// How the delivery record names a consumer.
    pub fn recipient(&self, consumer: Key) -> Option<Recipient> {
        let Entry { meta, spec } = &**self.consumers.by_key(consumer)?;
        let via = match &spec.endpoint {
            _ if meta.owner.is_peer() => Via::Peer,
            Some(_) if spec.output_topic().is_some() => Via::Connection,
            Some(_) => Via::Webhook,
            None => Via::Pull,
        };
        Some(Recipient { owner: meta.owner.clone(), consumer: Some(meta.id.clone()), via })
    }

    /// The consumers that a subscription delivers to.
    pub fn consumers_of(&self, subscription: &SubscriptionEntry) -> Vec<&ConsumerEntry> {
        let sender = self.access.entry_reader(&subscription.meta);
        match &subscription.spec.consumers {
            Recipients::All => self.consumers_open_to(&sender),
            Recipients::Named(ids) => ids
                .iter()
                .filter_map(|id| self.consumers.get(id))
                .map(|entry| &**entry)
                .filter(|entry| is_open_to(entry, &sender))
                .collect(),
        }
    }

    fn consumers_indexed_under(&self, owner: Option<Owner>) -> impl Iterator<Item = &Entry<Member<Consumer>>> {
        let keys = self.consumers_by_owner.range((owner.clone(), Key(i64::MIN))..=(owner, Key(i64::MAX)));
        keys.filter_map(|(_, key)| self.consumers.by_key(*key)).map(|entry| &**entry)
    }

    pub fn consumers_owned_by(&self, owner: Owner) -> impl Iterator<Item = &Entry<Member<Consumer>>> {
        self.consumers_indexed_under(Some(owner.clone()))
            .chain(self.consumers_indexed_under(None).filter(move |entry| entry.meta.owner == owner))
    }

    /// The consumers that a sender may deliver to: their own, and the shared ones that they may see.
    pub(in crate::engine::routing) fn consumers_open_to(&self, sender: &Reader<'_>) -> Vec<&Entry<Member<Consumer>>> {
        let all = self.consumers_indexed_under(Some(sender.name.clone())).chain(self.consumers_indexed_under(None));
        all.filter(|entry| is_open_to(entry, sender)).collect()
    }
}
