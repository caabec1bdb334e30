//! One change of the registry, and how it is stored.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::member::decode;
use super::{AnyMember, Composer, Member, Need, Reference};
use crate::engine::reasoning::Document;
use crate::engine::schema::Vocabulary;
use crate::model::{
    Call, Consumer, Content, Error, Id, Kind, Limits, Password, Peer, PrincipalRecord, Publisher, Result, Source,
    Stamp, StandingQuery, Subscriber, Subscription, Tidings,
};

/// An entry's content, compiled.
#[derive(Clone)]
pub enum Item {
    /// With its text, which a snapshot does not keep.
    Document(Arc<Document>, Content),
    Vocabulary(Arc<Vocabulary>),
    Publisher(Member<Publisher>),
    Source(Member<Source>),
    Subscriber(Member<Subscriber>),
    Consumer(Member<Consumer>),
    Subscription(Member<Subscription>),
    Query(StandingQuery),
    Composition(Composer),
    Principal(PrincipalRecord),
    Calls(Vec<Call>),
    Password(Password),
    Peer(Box<Peer>),
    Tidings(Arc<Tidings>),
}

#[derive(Clone)]
pub struct Change {
    pub kind: Kind,
    pub stamp: Stamp,
    /// `None` deletes the entry.
    pub item: Option<Item>,
}

fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(Error::internal)
}

impl Item {
    pub fn member(&self) -> Option<&dyn AnyMember> {
        Some(match self {
            Self::Publisher(member) => member,
            Self::Source(member) => member,
            Self::Subscriber(member) => member,
            Self::Consumer(member) => member,
            Self::Subscription(member) => member,
            Self::Document(..)
            | Self::Vocabulary(_)
            | Self::Query(_)
            | Self::Composition(_)
            | Self::Principal(_)
            | Self::Calls(_)
            | Self::Peer(_)
            | Self::Tidings(_)
            | Self::Password(_) => {
                return None;
            }
        })
    }

    /// The other entries that it names.
    pub fn references(&self) -> Vec<Reference> {
        match self {
            Self::Vocabulary(vocabulary) => {
                Reference::each("schema", Kind::Vocabulary, Need::Exists, vocabulary.spec.imports.keys()).collect()
            }
            Self::Query(query) => Reference::each("consumer", Kind::Consumer, Need::Own, [&query.consumer]).collect(),
            Self::Composition(composer) => {
                Reference::each("notify", Kind::Consumer, Need::Own, &composer.spec.notify).collect()
            }
            other => other.member().map(AnyMember::references).unwrap_or_default(),
        }
    }

    pub fn encode(&self) -> Result<Content> {
        let json = match self {
            Self::Document(_, content) => return Ok(content.clone()),
            Self::Vocabulary(vocabulary) => serde_json::to_vec(&vocabulary.spec),
            Self::Query(query) => serde_json::to_vec(query),
            Self::Composition(composer) => serde_json::to_vec(&composer.spec),
            Self::Principal(record) => serde_json::to_vec(record),
            Self::Peer(peer) => serde_json::to_vec(peer),
            Self::Tidings(tidings) => serde_json::to_vec(&tidings.texts()),
            Self::Calls(calls) => serde_json::to_vec(calls),
            Self::Password(password) => serde_json::to_vec(password),
            other => other.member().ok_or_else(|| Error::internal("an entry of no kind"))?.encode(),
        };
        Ok(Content::new("application/json", json.map_err(Error::internal)?))
    }

    pub fn decode(kind: Kind, id: &Id, content: Content, limits: &Limits) -> Result<Self> {
        let bytes = &content.bytes[..];
        match kind {
            Kind::Knowledge => Ok(Self::Document(Arc::new(Document::parse(id, &content, limits)?), content)),
            Kind::Vocabulary => {
                let spec = json(bytes)?;
                Ok(Self::Vocabulary(Vocabulary::compile(id.clone(), spec)?.into()))
            }
            Kind::Publisher => decode::<Publisher>(id, bytes, limits),
            Kind::Source => decode::<Source>(id, bytes, limits),
            Kind::Subscriber => decode::<Subscriber>(id, bytes, limits),
            Kind::Consumer => decode::<Consumer>(id, bytes, limits),
            Kind::Subscription => decode::<Subscription>(id, bytes, limits),
            Kind::Query => json(bytes).map(Self::Query),
            Kind::Composition => Composer::compile(id, json(bytes)?, limits).map(Self::Composition),
            Kind::Principal => json(bytes).map(Self::Principal),
            Kind::Password => json(bytes).map(Self::Password),
            Kind::Peer => json(bytes).map(Self::Peer),
            Kind::Tidings => Ok(Self::Tidings(Tidings::from_iter(json::<Vec<_>>(bytes)?).into())),
            Kind::Calls => json(bytes).map(Self::Calls),
        }
    }
}
