//! The stored forms of publishers, sources and subscribers, and the profile that all members of a route have.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BoundTerm, CsvOptions, Id, Json, Registration, RemoteSource, SourceInput, StoredRelease, TopicInput};

/// Maps each property that an entry's filters name without a vocabulary to the vocabulary that it belongs to.
pub type PropertyVocabularies = BTreeMap<String, Id>;

/// What publishers, sources, subscribers, consumers and subscriptions all have.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub name: Option<String>,
    pub description: Option<String>,
    pub location: Option<Json>,
    /// The entry's property records, sorted by the ids of their vocabularies.
    pub properties: Vec<(Id, Json)>,
    pub constraint: Option<String>,
    /// The consumer that gets notices about the entry's routes.
    pub notify: Option<Id>,
    /// For each property that its filters name without a vocabulary, the vocabulary that it was found in.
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

    /// Puts it behind an `Arc`. All empty profiles share one.
    pub fn shared(self) -> Arc<Self> {
        static EMPTY: LazyLock<Arc<Profile>> = LazyLock::new(Arc::default);
        if self.is_empty() { Arc::clone(&EMPTY) } else { Arc::new(self) }
    }

    pub fn property_record(&self, vocabulary: &Id) -> Option<&Json> {
        self.properties.iter().find(|(id, _)| id == vocabulary).map(|(_, record)| record)
    }

    pub fn set_property_record(&mut self, vocabulary: &Id, record: Option<Json>) {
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
    /// If set, the source is keyed: it holds the current record for each value of these fields.
    pub key: Option<KeyFields>,
    /// The path to the records inside a wrapper.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<String>,
    /// The path of a field that lists the keys which a record supersedes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// The encoding of files that do not state their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csv: Option<CsvOptions>,
    pub derive: Option<Box<Derive>>,
    /// A filter that describes what it can publish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registration: Option<Box<Registration>>,
    /// If this source is a mirror, the source at another gateway that it represents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirrors: Option<Box<RemoteSource>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Box<SourceInput>>,
    /// If set without an `input`, that was discarded with a lost encryption key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_input: bool,
    /// Whether the input's broker is the log, so that an event is stored only if a queue needs it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_streaming: bool,
    /// Whether its current records are a part of the knowledge.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_knowledge: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Box<StoredRelease>>,
}

impl Source {
    /// The broker's topic that it reads.
    pub fn input_topic(&self) -> Option<&TopicInput> {
        self.input.as_ref()?.topic()
    }

    /// The expressions that label its events, if it has any.
    pub fn label_expressions(&self) -> Option<[&Option<String>; 4]> {
        let Derive { classification, releasable_to, compartments, roles, .. } = self.derive.as_deref()?;
        Some([classification, releasable_to, compartments, roles])
            .filter(|parts| parts.iter().any(|part| part.is_some()))
    }
}

/// The path of the field that identifies a record, or the paths of several fields that do so together.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "the path of a field is expected, or a list of such paths")]
pub enum KeyFields {
    One(String),
    Several(Vec<String>),
}

impl KeyFields {
    pub fn paths(&self) -> &[String] {
        match self {
            Self::One(path) => std::slice::from_ref(path),
            Self::Several(paths) => paths,
        }
    }
}

/// Expressions that compute each record's publishing parameters from its fields. Each may be a comma-separated list of
/// expressions.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Derive {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("epoch(time / 1000)"))]
    pub time: Option<String>,
    /// Where the event happened. Several places are combined into their union.
    #[schema(examples("info.area.polygon, info.area.circle"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub area: Option<String>,
    /// A duration, or the time at which the event expires.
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
    /// `classification`, `releasable_to`, `compartments` and `roles` are joined with the event's other labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classification: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub releasable_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compartments: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<String>,
}
