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
    /// The `files` of those that have any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub imported_files: BTreeMap<Id, SchemaFiles>,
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
    pub fn detect<'a>(schema: &Value, files: impl Iterator<Item = &'a String>) -> Self {
        match schema.as_str().map(|text| text.trim_start_matches('\u{feff}').trim_start()) {
            Some(text) if text.starts_with('{') && text.contains("\"record\"") => Self::Avro,
            Some(text) if text.starts_with('{') => Self::JsonSchema,
            Some(text) if text.starts_with('<') => Self::Xsd,
            Some(text) if text.contains("message ") => Self::Protobuf,
            Some(path) => Self::of_file(path).unwrap_or(Self::Xsd),
            None if schema["type"] == "record" => Self::Avro,
            None if schema.is_null() => Self::of_files(files.map(String::as_str)).unwrap_or(Self::JsonSchema),
            None => Self::JsonSchema,
        }
    }

    /// The language that a file's name suggests.
    pub fn of_file(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1.to_lowercase().as_str() {
            "json" => Self::JsonSchema,
            "xsd" => Self::Xsd,
            "proto" => Self::Protobuf,
            "avsc" => Self::Avro,
            _ => return None,
        })
    }

    /// The language of a folder. JSON beside the files of another language is taken for examples.
    pub fn of_files<'a>(paths: impl Iterator<Item = &'a str>) -> Option<Self> {
        paths.filter_map(Self::of_file).min_by_key(|language| *language == Self::JsonSchema)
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
