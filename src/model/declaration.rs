//! Declarations: everything but events that a gateway tells a peer. Each end of a link keeps the set of the other's.
//!
//! The `Serialize` form of the types here is how they travel and how they are stored. An older gateway ignores fields
//! that it does not know. So a new field may only narrow what is asked for: that gateway then sends too much, and never
//! too little.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{BoundTerm, Claims, Fingerprint, Id, Json, Marking, Mode, RemoteSource};

/// One thing that a gateway tells a peer. It is identified by the fingerprint of its JSON text.
#[derive(Clone, Serialize)]
pub struct Declaration {
    #[serde(flatten)]
    pub body: DeclarationBody,
    /// The gateways that the declaration has passed through, and must not go to again. The sender is implied.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub via: BTreeSet<Id>,
}

/// What a declaration says. The first three kinds are for the peer alone, and the others spread through the network.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeclarationBody {
    /// The sender's terms for the link.
    Greeting {
        /// How long the peer is to keep the sender's interests without hearing from it, in milliseconds.
        lease: u64,
        /// When the sender's end of the link was created, in milliseconds since the Unix epoch.
        #[serde(default)]
        since: i64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        location: Option<String>,
    },
    /// The sender has this knowledge document.
    Knowledge(Id, Fingerprint),
    /// The sender has this data vocabulary.
    Vocabulary(Id, Fingerprint),
    Presence(Presence),
    Advertisement(Box<Advertisement>),
    Interest(Box<Interest>),
}

impl DeclarationBody {
    /// A greeting's `since`.
    pub fn link_created(&self) -> Option<i64> {
        if let Self::Greeting { since, .. } = self { Some(*since) } else { None }
    }
}

/// Says that a gateway is in the network, and can be reached by way of the sender.
#[derive(Clone, Serialize, Deserialize)]
pub struct Presence {
    pub node: Id,
    /// The fingerprint of all its knowledge documents.
    pub knowledge: Fingerprint,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_advertisements: bool,
}

/// What some source may publish. With no field set, it may publish anything.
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

/// A subscription as it is sent to a peer, without its subscriber. It matches every event that the subscription does,
/// and may match more.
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
    /// A place, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub area: Option<String>,
    /// The subscription's `max_age`, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<BTreeSet<RemoteSource>>,
    /// Whether it also wants keyed records that are published again unchanged, as a pattern does.
    #[serde(skip_serializing_if = "is_default")]
    pub wants_repeats: bool,
    /// It wants only events whose labels these claims pass.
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
    /// Returns `None` for a declaration that this release cannot read, such as one of a later release.
    pub fn parse(text: &Json) -> Option<Self> {
        // Serde's buffering of a flattened field does not keep numbers.
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(text.text()).ok()?;
        let via = fields.shift_remove("via").map(serde_json::from_value).transpose().ok()?.unwrap_or_default();
        Some(Self { body: serde_json::from_value(fields.into()).ok()?, via })
    }
}

/// The declarations of one peer by their fingerprints, except its interests, which are held as subscriptions.
///
/// The text of one that cannot be read is kept too, so that the set's fingerprint still agrees with the peer's.
#[derive(Clone, Default)]
pub struct DeclarationSet(pub BTreeMap<Fingerprint, HeldDeclaration>);

/// A declaration as it was received.
#[derive(Clone)]
pub struct HeldDeclaration {
    text: Json,
    parsed: Option<Declaration>,
}

/// The lease that a peer asks for, and where the peer is.
#[derive(PartialEq)]
pub struct Greeting<'a> {
    pub lease_millis: u64,
    pub location: Option<&'a str>,
}

impl DeclarationSet {
    pub fn insert(&mut self, text: Json) {
        self.0.insert(Fingerprint::of(text.text()), HeldDeclaration { parsed: Declaration::parse(&text), text });
    }

    pub fn texts(&self) -> Vec<&Json> {
        self.0.values().map(|held| &held.text).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Declaration> + Clone {
        self.0.values().filter_map(|held| held.parsed.as_ref())
    }

    /// The peer, and the gateways beyond it.
    pub fn presences(&self) -> impl Iterator<Item = &Presence> {
        self.iter()
            .filter_map(|it| if let DeclarationBody::Presence(presence) = &it.body { Some(presence) } else { None })
    }

    pub fn greeting(&self) -> Option<Greeting<'_>> {
        self.iter().find_map(|declaration| match &declaration.body {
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
