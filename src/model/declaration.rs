//! What a gateway tells a peer, beside events. Each end of a link keeps the set of the other's tidings.
//!
//! The `Serialize` form of the types here is how they travel and are stored. Unknown fields are passed over, so a new one must only narrow.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{BoundTerm, Claims, Fingerprint, Id, Json, Marking, Mode, RemoteSource};

/// It is named by the fingerprint of its text.
#[derive(Clone, Serialize)]
pub struct Declaration {
    #[serde(flatten)]
    pub news: DeclarationBody,
    /// Gateways that it has been at, and must not go to again. The sender goes without saying.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub via: BTreeSet<Id>,
}

/// The first three are for the peer alone, and the others spread.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeclarationBody {
    Greeting {
        /// In milliseconds.
        lease: u64,
        /// When its end of the link was created, in milliseconds.
        #[serde(default)]
        since: i64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        location: Option<String>,
    },
    Knowledge(Id, Fingerprint),
    Vocabulary(Id, Fingerprint),
    Presence(Presence),
    Advertisement(Box<Advertisement>),
    Interest(Box<Interest>),
}

impl DeclarationBody {
    pub fn link_created(&self) -> Option<i64> {
        if let Self::Greeting { since, .. } = self { Some(*since) } else { None }
    }
}

/// A gateway of the network.
#[derive(Clone, Serialize, Deserialize)]
pub struct Presence {
    pub node: Id,
    /// Of all its documents.
    pub knowledge: Fingerprint,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_advertisements: bool,
}

/// What some source may publish. With no field, anything.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Advertisement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offer: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<BoundTerm>,
    #[serde(skip_serializing_if = "is_default")]
    pub label: Marking,
}

/// A subscription without its subscriber. It matches all that the subscription does, and may match more.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Interest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<BoundTerm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sparql: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xpath: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub namespaces: BTreeMap<String, String>,
    /// A place's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub area: Option<String>,
    /// In milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<BTreeSet<RemoteSource>>,
    /// It is a pattern's, which also reads the keyed records that equal the current ones.
    #[serde(skip_serializing_if = "is_default")]
    pub wants_repeats: bool,
    /// No event is of use whose label these do not pass.
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Claims,
    #[serde(skip_serializing_if = "is_default")]
    pub label: Marking,
    #[serde(skip_serializing_if = "Mode::is_mixed")]
    pub mode: Mode,
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Declaration {
    /// `None` for one of a later version.
    pub fn parse(text: &Json) -> Option<Self> {
        // Serde's buffering of a flattened field does not keep numbers.
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(text.text()).ok()?;
        let via = fields.shift_remove("via").map(serde_json::from_value).transpose().ok()?.unwrap_or_default();
        Some(Self { news: serde_json::from_value(fields.into()).ok()?, via })
    }
}

/// Those of one peer, less its interests, which are subscriptions. Each has its text and, unless it is of a later version, its meaning.
#[derive(Clone, Default)]
pub struct DeclarationSet(pub BTreeMap<Fingerprint, (Json, Option<Declaration>)>);

/// The lease that a peer asks for, and where the peer is.
#[derive(PartialEq)]
pub struct Greeting<'a> {
    pub lease_millis: u64,
    pub location: Option<&'a str>,
}

impl DeclarationSet {
    pub fn insert(&mut self, text: Json) {
        self.0.insert(Fingerprint::of(text.text()), (text.clone(), Declaration::parse(&text)));
    }

    pub fn texts(&self) -> Vec<&Json> {
        self.0.values().map(|(text, _)| text).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Declaration> + Clone {
        self.0.values().filter_map(|(_, tiding)| tiding.as_ref())
    }

    /// The peer, and the gateways beyond it.
    pub fn presences(&self) -> impl Iterator<Item = &Presence> {
        self.iter()
            .filter_map(|it| if let DeclarationBody::Presence(presence) = &it.news { Some(presence) } else { None })
    }

    pub fn greeting(&self) -> Option<Greeting<'_>> {
        self.iter().find_map(|tiding| match &tiding.news {
            DeclarationBody::Greeting { lease, location, .. } => {
                Some(Greeting { lease_millis: *lease, location: location.as_deref() })
            }
            _ => None,
        })
    }
}

impl FromIterator<Json> for DeclarationSet {
    fn from_iter<I: IntoIterator<Item = Json>>(texts: I) -> Self {
        let mut all = Self::default();
        texts.into_iter().for_each(|text| all.insert(text));
        all
    }
}
