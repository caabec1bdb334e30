//! The entries of the registry.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    BoundTerm, DeliveryOptions, Error, ErrorKind, Id, Key, Label, Originals, Owner, Position, Registration,
    RetiredSecret, SoapOptions, Standing, Timestamp, Whence, now,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Knowledge,
    Vocabulary,
    Publisher,
    Source,
    Subscriber,
    Consumer,
    Subscription,
    Query,
    Composition,
    /// An administrator's record of a principal.
    Principal,
    /// When a principal last called.
    Calls,
    Password,
    Peer,
    /// What a peer has told.
    Tidings,
}

impl Kind {
    pub const ALL: [Self; 14] = [
        Self::Knowledge,
        Self::Vocabulary,
        Self::Publisher,
        Self::Source,
        Self::Subscriber,
        Self::Consumer,
        Self::Subscription,
        Self::Query,
        Self::Composition,
        Self::Principal,
        Self::Calls,
        Self::Password,
        Self::Peer,
        Self::Tidings,
    ];

    /// Its name in the database.
    pub fn tag(self) -> &'static str {
        match self {
            Self::Knowledge => "knowledge",
            Self::Vocabulary => "vocabulary",
            Self::Publisher => "publisher",
            Self::Source => "source",
            Self::Subscriber => "subscriber",
            Self::Consumer => "consumer",
            Self::Subscription => "subscription",
            Self::Query => "query",
            Self::Composition => "composition",
            Self::Principal => "principal",
            Self::Calls => "calls",
            Self::Password => "password",
            Self::Peer => "peer",
            Self::Tidings => "tidings",
        }
    }

    /// Where its entries live, below the gateway's public URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Knowledge => "/v1/admin/knowledge",
            Self::Vocabulary => "/v1/admin/vocabularies",
            Self::Publisher => "/v1/publishers",
            Self::Source => "/v1/data-sources",
            Self::Subscriber => "/v1/subscribers",
            Self::Consumer => "/v1/consumers",
            Self::Subscription => "/v1/subscriptions",
            Self::Query => "/v1/registry/queries",
            Self::Composition => "/v1/compositions",
            Self::Principal | Self::Calls | Self::Password => "/v1/admin/principals",
            Self::Peer | Self::Tidings => "/v1/admin/peers",
        }
    }

    /// Where any caller reads an entry.
    pub fn url(self, public_url: &str, id: impl Display) -> String {
        format!("{public_url}{}/{id}", if self == Self::Vocabulary { "/v1/vocabularies" } else { self.path() })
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
            Self::Query => "standing query",
            Self::Principal => "principal record",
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
    /// Of a deleted entry, the one that its id must keep.
    pub label: Label,
    pub standing: Arc<Standing>,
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

/// JSON that is kept as its text, which takes a fraction of the memory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Json(Box<RawValue>);

impl Json {
    pub fn new(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).unwrap_or_default())
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

/// For each property that an entry's filters name without its vocabulary, the vocabulary.
pub type Names = BTreeMap<String, Id>;

/// What publishers, sources, subscribers, consumers and subscriptions all have.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub name: Option<String>,
    pub description: Option<String>,
    pub location: Option<Json>,
    /// A record for each of some property vocabularies, in the order of their ids.
    pub properties: Vec<(Id, Json)>,
    pub constraint: Option<String>,
    /// The consumer that is told of its routes.
    pub notify: Option<Id>,
    pub names: Vec<(String, Id)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<BoundTerm>,
}

impl Profile {
    pub fn is_empty(&self) -> bool {
        let Self { name, description, location, properties, constraint, notify, names, terms } = self;
        [name, description, constraint].iter().all(|text| text.is_none())
            && location.is_none()
            && notify.is_none()
            && properties.is_empty()
            && names.is_empty()
            && terms.is_empty()
    }

    /// All that are empty are one.
    pub fn shared(self) -> Arc<Self> {
        static EMPTY: LazyLock<Arc<Profile>> = LazyLock::new(Arc::default);
        if self.is_empty() { Arc::clone(&EMPTY) } else { Arc::new(self) }
    }

    pub fn instance(&self, vocabulary: &Id) -> Option<&Json> {
        self.properties.iter().find(|(id, _)| id == vocabulary).map(|(_, record)| record)
    }

    pub fn set_instance(&mut self, vocabulary: &Id, record: Option<Json>) {
        self.properties.retain(|(id, _)| id != vocabulary);
        self.properties.extend(record.map(|record| (vocabulary.clone(), record)));
        self.properties.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.properties.shrink_to_fit();
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Publisher {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Subscriber {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub publisher: Option<Id>,
    pub vocabulary: Option<Id>,
    /// With one, the source holds the current record for each value of this field.
    pub key: Option<String>,
    /// The path to the records inside a wrapper.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<String>,
    /// The path of a field that lists the keys which a record supersedes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    pub derive: Option<Box<Derive>>,
    /// A filter that describes what it can publish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registration: Option<Box<Registration>>,
    /// The source of another gateway that it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirrors: Option<Box<Whence>>,
}

/// Expressions that give each record its own parameters of publishing. Each may be several, with commas between.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Derive {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("epoch(time / 1000)"))]
    pub time: Option<String>,
    /// Several places are their union.
    #[schema(examples("info.area.polygon, info.area.circle"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub area: Option<String>,
    /// A duration, or the time at which it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifetime: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub importance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust: Option<String>,
    /// This and the next three are joined with the event's other labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classification: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub releasable_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compartments: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<String>,
}

impl Source {
    /// The expressions that label its events, if it has any.
    pub fn labelling(&self) -> Option<[&Option<String>; 4]> {
        let Derive { classification, releasable_to, compartments, roles, .. } = self.derive.as_deref()?;
        Some([classification, releasable_to, compartments, roles])
            .filter(|parts| parts.iter().any(|part| part.is_some()))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Consumer {
    pub endpoint: Option<Endpoint>,
    pub secret: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<RetiredSecret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Box<DeliveryOptions>>,
    pub shared: bool,
    /// Publishers that have a route to it may learn its endpoint's address.
    pub direct: bool,
    /// It was made for another entry, and goes once nothing names it and its queue is done with.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_transient: bool,
}

impl Consumer {
    pub fn soap_endpoint(&self) -> Option<&Endpoint> {
        self.endpoint.as_ref().filter(|endpoint| matches!(endpoint.format, EndpointFormat::Wsn))
    }

    pub fn originals(&self) -> Originals {
        match self.soap_endpoint() {
            Some(_) => Originals::OfXml,
            None if self.options().original => Originals::All,
            None => Originals::None,
        }
    }

    pub fn options(&self) -> &DeliveryOptions {
        static USUAL: LazyLock<DeliveryOptions> = LazyLock::new(DeliveryOptions::default);
        self.delivery.as_deref().unwrap_or(&USUAL)
    }
}

/// A query of the registry whose consumer is told when its result changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StandingQuery {
    pub name: Option<String>,
    pub description: Option<String>,
    /// It has this or the next.
    pub sparql: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lookup: Option<Lookup>,
    pub consumer: Id,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

impl StandingQuery {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= now())
    }
}

/// The vocabulary that someone has in mind.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default)]
    pub fields: Vec<String>,
    /// From 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_score: Option<f64>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soap: Option<SoapOptions>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EndpointFormat {
    /// A structured CloudEvent.
    #[default]
    Json,
    /// A `Notify` of WS-Notification, in a SOAP envelope.
    Wsn,
}
