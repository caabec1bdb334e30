//! The entries of the registry.
//!
//! The `Serialize` form of [`Source`], [`Consumer`] and [`Subscription`] is how they are stored:
//! add fields with defaults, and never rename one.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::{Error, ErrorKind, Id, Key, Owner, Position, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Knowledge,
    Source,
    Consumer,
    Subscription,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Knowledge, Self::Source, Self::Consumer, Self::Subscription];

    /// Its name in the database.
    pub fn tag(self) -> &'static str {
        match self {
            Self::Knowledge => "knowledge",
            Self::Source => "source",
            Self::Consumer => "consumer",
            Self::Subscription => "subscription",
        }
    }

    /// Where its entries live, below the gateway's public URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Knowledge => "/v1/admin/knowledge",
            Self::Source => "/v1/data-sources",
            Self::Consumer => "/v1/consumers",
            Self::Subscription => "/v1/subscriptions",
        }
    }

    pub fn not_found(self, id: &Id) -> Error {
        Error::new(ErrorKind::NotFound, format!("there is no {self} `{id}`; PUT {}/{id} creates it", self.path()))
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Knowledge => "knowledge document",
            Self::Source => "data source",
            other => other.tag(),
        })
    }
}

/// What the gateway records about every entry, whatever its kind.
#[derive(Debug, Clone)]
pub struct Stamp {
    pub id: Id,
    pub key: Key,
    pub owner: Owner,
    /// Where in the log it last changed; also its version.
    pub position: Position,
}

impl Stamp {
    pub fn is_first_version(&self) -> bool {
        self.key.0 == self.position.0
    }
}

#[derive(Debug, Clone)]
pub struct Entry<T> {
    pub stamp: Stamp,
    pub spec: T,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub name: Option<String>,
    pub description: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Consumer {
    pub name: Option<String>,
    pub description: Option<String>,
    pub endpoint: Option<Endpoint>,
    pub secret: String,
    pub shared: bool,
}

/// Where a consumer's notifications are posted.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a `url`")]
pub struct Endpoint {
    #[schema(examples("https://partner.example/hooks/infod"))]
    pub url: String,
    #[serde(default)]
    pub format: EndpointFormat,
    /// Sent with every request. Shown only to the owner, and kept by a `PUT` that leaves them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EndpointFormat {
    /// A structured CloudEvent.
    #[default]
    Json,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Subscription {
    pub name: Option<String>,
    pub description: Option<String>,
    pub consumers: Recipients,
    /// `None` for events of any source.
    pub sources: Option<Vec<Id>>,
    pub sparql: Option<String>,
    pub expires: Option<Timestamp>,
    pub paused: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Active,
    Paused,
    Expired,
}

impl Subscription {
    pub fn status(&self, now: Timestamp) -> Status {
        match self.expires {
            Some(end) if end <= now => Status::Expired,
            _ if self.paused => Status::Paused,
            _ => Status::Active,
        }
    }

    pub fn listens_to(&self, source: &Id) -> bool {
        self.sources.as_ref().is_none_or(|sources| sources.contains(source))
    }

    /// The other entries that it names.
    pub fn uses(&self) -> impl Iterator<Item = (Kind, &Id)> {
        let consumers = self.consumers.named().iter().map(|id| (Kind::Consumer, id));
        consumers.chain(self.sources.iter().flatten().map(|id| (Kind::Source, id)))
    }
}

/// The consumers of a subscription: a list of ids, or `"*"`.
#[derive(Debug, Clone, Default)]
pub enum Recipients {
    /// Every consumer that is open to the subscription's owner.
    #[default]
    All,
    Named(Vec<Id>),
}

impl Recipients {
    pub fn named(&self) -> &[Id] {
        match self {
            Self::All => &[],
            Self::Named(ids) => ids,
        }
    }
}

impl Serialize for Recipients {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::All => serializer.serialize_str("*"),
            Self::Named(ids) => ids.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Recipients {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListOrStar;

        impl<'de> Visitor<'de> for ListOrStar {
            type Value = Recipients;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of consumer ids, or \"*\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Recipients, E> {
                match text {
                    "*" => Ok(Recipients::All),
                    _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
                }
            }

            fn visit_seq<A: SeqAccess<'de>>(self, ids: A) -> Result<Recipients, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(ids)).map(Recipients::Named)
            }
        }

        deserializer.deserialize_any(ListOrStar)
    }
}

impl utoipa::PartialSchema for Recipients {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ArrayBuilder, ObjectBuilder, OneOfBuilder, Ref, Type};
        OneOfBuilder::new()
            .item(ArrayBuilder::new().items(Ref::from_schema_name("Id")).min_items(Some(1)))
            .item(ObjectBuilder::new().schema_type(Type::String).enum_values(Some(["*"])))
            .description(Some("Consumer ids, or \"*\" for every consumer that is open to the owner."))
            .into()
    }
}

impl ToSchema for Recipients {}
