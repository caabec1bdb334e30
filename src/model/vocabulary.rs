//! A vocabulary, as it is stored.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{BoundTerm, Id, Terms, Trapezoid};

/// Schemas, by the ids of their vocabularies.
pub type Schemas = BTreeMap<Id, Arc<Value>>;

/// The texts of a schema's files, by their names.
pub type SchemaFiles = BTreeMap<String, Arc<str>>;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VocabularySpec {
    pub name: Option<String>,
    pub description: Option<String>,
    pub kind: VocabularyKind,
    pub language: Language,
    pub schema: Arc<Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: SchemaFiles,
    /// In a binary language, the name of the type that is one record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub attested: bool,
    /// Copies of the schemas that the vocabulary imports, so that it compiles on its own. Replacing an imported
    /// vocabulary updates these copies.
    pub imports: Schemas,
    /// Its fuzzy terms, by the paths of their fields.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub terms: BTreeMap<String, Terms>,
}

impl VocabularySpec {
    /// The current shape of a fuzzy term in this vocabulary.
    pub fn shape_of(&self, term: &BoundTerm) -> Option<Trapezoid> {
        self.terms.get(&term.field)?.get(&term.name).copied()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum VocabularyKind {
    /// Describes events.
    #[default]
    Data,
    /// Describes parties.
    Property,
}

impl Display for VocabularyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Data { "data" } else { "property" })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    JsonSchema,
    Xsd,
    Protobuf,
    Avro,
}

impl Language {
    /// The language of a vocabulary that states none. `files` are the names of its files.
    pub fn detect<'a>(schema: &Value, mut files: impl Iterator<Item = &'a String>) -> Self {
        match schema.as_str().map(|text| text.trim_start_matches('\u{feff}').trim_start()) {
            Some(text) if text.starts_with('{') && text.contains("\"record\"") => Self::Avro,
            Some(text) if !text.starts_with('<') && text.contains("message ") => Self::Protobuf,
            Some(_) => Self::Xsd,
            None if schema["type"] == "record" => Self::Avro,
            None => match files.next().filter(|_| schema.is_null()).map(|name| name.to_lowercase()) {
                Some(name) if name.ends_with(".proto") => Self::Protobuf,
                Some(name) if name.ends_with(".avsc") => Self::Avro,
                _ => Self::JsonSchema,
            },
        }
    }

    /// The media type of the language's binary form, if it has one.
    pub fn binary_media_type(self) -> Option<&'static str> {
        match self {
            Self::JsonSchema | Self::Xsd => None,
            Self::Protobuf => Some("application/protobuf"),
            Self::Avro => Some("application/avro"),
        }
    }
}
