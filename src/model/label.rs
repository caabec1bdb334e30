//! Security labels.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use crate::model::collections::{Interner, hash};

/// The labels in use, each with its JSON, by which it is looked up.
static LABELS: Interner<(Marking, String)> = Interner::new();

/// A security label: the claims that a reader needs in order to see something. Every part is optional.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields, expecting = "a label, such as {\"classification\": \"SECRET\"}")]
#[schema(as = Label)]
pub struct Marking {
    /// The reader's clearance must be at least this level.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("SECRET"))]
    pub classification: Option<String>,
    /// The reader needs one of these affiliations. If this is a list of lists, they need one from each list.
    #[serde(skip_serializing_if = "Choices::is_empty")]
    #[schema(value_type = ChoicesForm)]
    pub releasable_to: Choices,
    /// The reader needs all of these compartments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub compartments: Vec<String>,
    /// The reader needs one of these roles. If this is a list of lists, they need one from each list.
    #[serde(skip_serializing_if = "Choices::is_empty")]
    #[schema(value_type = ChoicesForm)]
    pub roles: Choices,
    /// The policy that a STANAG 4774 label names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// That policy's object identifier, if the label states one. It is checked, and not kept.
    #[serde(skip)]
    pub policy_oid: Option<String>,
    /// The categories of a STANAG 4774 label. Their requirements are added to `releasable_to` and `compartments`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<Category>,
    /// The privacy marks of a STANAG 4774 label. They are text for people, and do not restrict access.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub privacy_marks: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Category {
    #[schema(examples("Releasable To"))]
    pub tag: String,
    /// The category's type. If a security policy is configured, the policy decides it.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<CategoryKind>,
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CategoryKind {
    /// One of its values must be among the reader's affiliations.
    Permissive,
    /// All of its values must be among the reader's compartments.
    Restrictive,
    /// It does not restrict access.
    Informative,
}

/// A conjunction of choices: a reader needs one word of each list. A single list is written flat.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "ChoicesForm")]
pub struct Choices(pub Vec<Vec<String>>);

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "a list of names is expected, or a list of such lists")]
#[schema(as = Choices)]
enum ChoicesForm {
    One(Vec<String>),
    Several(Vec<Vec<String>>),
}

impl From<ChoicesForm> for Choices {
    fn from(form: ChoicesForm) -> Self {
        match form {
            ChoicesForm::One(words) => Self::one_of(words),
            ChoicesForm::Several(lists) => Self(lists),
        }
    }
}

impl Serialize for Choices {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [words] => words.serialize(serializer),
            lists => lists.serialize(serializer),
        }
    }
}

/// Splits a list at its commas. An empty word is kept so that it is refused later, as it may be a name that went
/// missing.
pub fn words_of(list: &str) -> Vec<String> {
    list.split(',').map(|word| word.trim().to_owned()).collect()
}

pub fn is_subset(some: &[String], all: &[String]) -> bool {
    some.iter().all(|word| all.contains(word))
}

impl Marking {
    /// Each thing that it requires of a reader, as a marking of its own.
    pub fn requirements(&self) -> impl Iterator<Item = Self> {
        let one = |words: &Vec<String>| Choices(vec![words.clone()]);
        let level = self.classification.iter().map(|it| Self { classification: Some(it.clone()), ..Self::default() });
        level
            .chain(self.compartments.iter().map(|it| Self { compartments: vec![it.clone()], ..Self::default() }))
            .chain(self.releasable_to.0.iter().map(move |it| Self { releasable_to: one(it), ..Self::default() }))
            .chain(self.roles.0.iter().map(move |it| Self { roles: one(it), ..Self::default() }))
    }
}

impl Choices {
    /// A single choice. An empty one asks for nothing.
    pub fn one_of(words: Vec<String>) -> Self {
        Self(Vec::from_iter((!words.is_empty()).then_some(words)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every reader who satisfies these choices has one of `words`.
    pub fn implies(&self, words: &[String]) -> bool {
        self.0.iter().any(|own| is_subset(own, words))
    }

    /// Adds the requirement to have one of `words`, and drops any list that another implies.
    pub fn add(&mut self, words: &[String]) {
        if !self.implies(words) {
            self.0.retain(|own| !is_subset(words, own));
            self.0.push(words.to_vec());
        }
    }
}

/// A [`Marking`] that the policy has validated and normalised, or the join of several. It is cheap to copy, and the
/// default asks for nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Label(Option<Arc<(Marking, String)>>);

impl From<Marking> for Label {
    fn from(marking: Marking) -> Self {
        Self((marking != Marking::default()).then(|| {
            let json = serde_json::to_string(&marking).expect("a marking is lists of text");
            LABELS.intern_by(hash(&json), Arc::new((marking, json)), |one, other| one.1 == other.1)
        }))
    }
}

impl Deref for Label {
    type Target = Marking;

    fn deref(&self) -> &Marking {
        static EMPTY: LazyLock<Marking> = LazyLock::new(Marking::default);
        self.0.as_ref().map_or_else(|| &*EMPTY, |parts| &parts.0)
    }
}

impl Label {
    /// Reads what [`Self::json`] gave. A label that is in use is not parsed again.
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        if json == "{}" {
            return Ok(Self::default());
        }
        let known = LABELS.find(hash(json), |(_, known)| known == json).map(|parts| Self(Some(parts)));
        known.map_or_else(|| serde_json::from_str::<Marking>(json).map(Self::from), Ok)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// A number that identifies the label for as long as it is held. Labels are interned, so equal ones have the same.
    pub fn address(&self) -> usize {
        self.0.as_ref().map_or(0, |parts| Arc::as_ptr(parts).addr())
    }

    pub fn json(&self) -> &str {
        self.0.as_ref().map_or("{}", |parts| &parts.1)
    }

    /// The label as the API shows it, which is `None` for the empty one.
    pub fn to_marking(&self) -> Option<Marking> {
        self.0.as_ref().map(|parts| parts.0.clone())
    }
}
