//! The compiled content of any entry, its stored form, and a change to one entry.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::composition::CompiledComposition;
use super::member::{AnyMember, Member, decode_member};
use super::reference::{EntryReference, ReferenceRule};
use crate::engine::knowledge::StoredPatch;
use crate::engine::reasoning::Document;
use crate::engine::schema::Vocabulary;
use crate::model::{
    Connection, Consumer, Content, DeclarationSet, EntryMetadata, Error, Id, Kind, LastCall, Limits, Password, Peer,
    PrincipalRecord, Profile, Publisher, Result, Source, StandingQuery, Subscriber, Subscription,
};

/// The compiled content of a registry entry of any kind.
#[derive(Clone)]
pub enum EntryContent {
    /// A knowledge document, with the text that it was parsed from. A snapshot does not keep the text.
    Document(Arc<Document>, Content),
    /// A knowledge document, with the patch that has made it from its last version.
    Patched(Arc<Document>, StoredPatch),
    Vocabulary(Arc<Vocabulary>),
    Publisher(Member<Publisher>),
    Source(Member<Source>),
    Subscriber(Member<Subscriber>),
    Consumer(Member<Consumer>),
    Subscription(Member<Subscription>),
    Query(StandingQuery),
    Composition(CompiledComposition),
    Principal(PrincipalRecord),
    Calls(Vec<LastCall>),
    Password(Password),
    Peer(Box<Peer>),
    Declarations(Arc<DeclarationSet>),
    Connection(Box<Connection>),
}

/// The creation, replacement or deletion of one entry.
#[derive(Clone)]
pub struct RegistryChange {
    pub kind: Kind,
    pub meta: EntryMetadata,
    /// The new content, or `None` to delete the entry.
    pub content: Option<EntryContent>,
}

fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(Error::internal)
}

impl EntryContent {
    pub fn as_member(&self) -> Option<&dyn AnyMember> {
        Some(match self {
            Self::Publisher(member) => member,
            Self::Source(member) => member,
            Self::Subscriber(member) => member,
            Self::Consumer(member) => member,
            Self::Subscription(member) => member,
            Self::Document(..)
            | Self::Patched(..)
            | Self::Vocabulary(_)
            | Self::Query(_)
            | Self::Composition(_)
            | Self::Principal(_)
            | Self::Calls(_)
            | Self::Peer(_)
            | Self::Declarations(_)
            | Self::Connection(_)
            | Self::Password(_) => {
                return None;
            }
        })
    }

    /// Compiles a member again with another profile. It is an error to call this on any other kind of entry.
    pub fn with_profile(self, id: &Id, profile: Profile, limits: &Limits) -> Result<Self> {
        match self {
            Self::Publisher(member) => Member::compile(id, profile, member.details, limits).map(Self::Publisher),
            Self::Source(member) => Member::compile(id, profile, member.details, limits).map(Self::Source),
            Self::Subscriber(member) => Member::compile(id, profile, member.details, limits).map(Self::Subscriber),
            Self::Consumer(member) => Member::compile(id, profile, member.details, limits).map(Self::Consumer),
            Self::Subscription(member) => Member::compile(id, profile, member.details, limits).map(Self::Subscription),
            _ => Err(Error::internal("only a member has a profile")),
        }
    }

    /// The other entries that this one names.
    pub fn references(&self) -> Vec<EntryReference> {
        match self {
            Self::Vocabulary(vocabulary) => {
                EntryReference::each("schema", Kind::Vocabulary, ReferenceRule::Exists, vocabulary.spec.imports.keys())
                    .collect()
            }
            Self::Query(query) => {
                EntryReference::each("consumer", Kind::Consumer, ReferenceRule::SameOwner, [&query.consumer]).collect()
            }
            Self::Composition(composition) => {
                EntryReference::each("notify", Kind::Consumer, ReferenceRule::SameOwner, &composition.spec.notify)
                    .collect()
            }
            other => other.as_member().map(AnyMember::references).unwrap_or_default(),
        }
    }

    /// The form in which the entry is stored. It is JSON for all but knowledge documents.
    pub fn encode(&self) -> Result<Content> {
        let json = match self {
            Self::Document(_, content) => return Ok(content.clone()),
            Self::Vocabulary(vocabulary) => serde_json::to_vec(&vocabulary.spec),
            Self::Query(query) => serde_json::to_vec(query),
            Self::Composition(composition) => serde_json::to_vec(&composition.spec),
            Self::Principal(record) => serde_json::to_vec(record),
            Self::Peer(peer) => serde_json::to_vec(peer),
            Self::Declarations(declarations) => serde_json::to_vec(&declarations.texts()),
            Self::Connection(connection) => serde_json::to_vec(connection),
            Self::Calls(calls) => serde_json::to_vec(calls),
            Self::Password(password) => serde_json::to_vec(password),
            other => other.as_member().ok_or_else(|| Error::internal("an entry of no kind"))?.encode(),
        };
        Ok(Content::new("application/json", json.map_err(Error::internal)?))
    }

    /// Compiles an entry from the form that [`Self::encode`] gives.
    pub fn decode(kind: Kind, id: &Id, content: Content, limits: &Limits) -> Result<Self> {
        let bytes = &content.bytes[..];
        match kind {
            Kind::Knowledge => Ok(Self::Document(Arc::new(Document::parse(id, &content, limits)?), content)),
            Kind::Vocabulary => {
                let spec = json(bytes)?;
                Ok(Self::Vocabulary(Vocabulary::compile(id.clone(), spec)?.into()))
            }
            Kind::Publisher => decode_member(id, bytes, limits).map(Self::Publisher),
            Kind::Source => decode_member(id, bytes, limits).map(Self::Source),
            Kind::Subscriber => decode_member(id, bytes, limits).map(Self::Subscriber),
            Kind::Consumer => decode_member(id, bytes, limits).map(Self::Consumer),
            Kind::Subscription => decode_member(id, bytes, limits).map(Self::Subscription),
            Kind::Query => json(bytes).map(Self::Query),
            Kind::Composition => CompiledComposition::compile(id, json(bytes)?, limits).map(Self::Composition),
            Kind::Principal => json(bytes).map(Self::Principal),
            Kind::Password => json(bytes).map(Self::Password),
            Kind::Peer => json(bytes).map(Self::Peer),
            Kind::Declarations => Ok(Self::Declarations(DeclarationSet::from_iter(json::<Vec<_>>(bytes)?).into())),
            Kind::Connection => json(bytes).map(Self::Connection),
            Kind::Calls => json(bytes).map(Self::Calls),
        }
    }
}
