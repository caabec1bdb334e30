//! The form of a vocabulary.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::common::entry_form;
use crate::model::{Id, Language, Marking, SchemaFiles, Terms, VocabularyKind};

entry_form! {
    /// A schema that a community agrees on.
    #[schema(as = Vocabulary)]
    VocabularyForm {
        /// Only readers who pass this label see the vocabulary. The label also applies to its events, and is joined
        /// with the labels of the vocabularies that it imports.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub label: Option<Marking>,
        #[serde(default)]
        pub kind: VocabularyKind,
        /// The language of `schema`. By default it is detected.
        pub language: Option<Language>,
        /// A JSON Schema or an Avro schema as an object, or an XSD or a `.proto` file as a string. A JSON Schema or an
        /// XSD may import other vocabularies by their ids. With `files`, it may be the main file's path, or be left out if
        /// only one file is named by no other.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        #[schema(value_type = Value)]
        pub schema: Arc<Value>,
        /// The texts of the files that the schema is made of, by their relative paths.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        #[schema(value_type = BTreeMap<String, String>)]
        pub files: SchemaFiles,
        /// For `protobuf` and `avro`: the type that is one record. By default it is the first of the main file.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub message: Option<String>,
        /// For a property vocabulary: whether only `admin` may write an entry's record in it.
        #[serde(default)]
        pub attested: bool,
        /// Fuzzy terms, by field and then by name. Each is a trapezoid `[a, b, c, d]`, with two nulls for an open end.
        /// A field that has terms also accepts uncertain values.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        #[schema(value_type = BTreeMap<String, BTreeMap<String, [Option<f64>; 4]>>, example = json!({"Price": {"cheap": [0, 0, 8000, 12000]}}))]
        pub terms: BTreeMap<String, Terms>,
        /// The type of each field that a filter can name; `[]` marks one that repeats.
        #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
        #[schema(read_only, value_type = BTreeMap<String, String>)]
        pub fields: IndexMap<String, String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schema(read_only)]
        pub imports: Vec<Id>,
    }
}

impl VocabularyForm {
    /// A data vocabulary with this JSON Schema and nothing else, as a proposal for someone to edit.
    pub fn from_json_schema(schema: Value) -> Self {
        Self {
            id: None,
            owner: None,
            name: None,
            description: None,
            label: None,
            kind: VocabularyKind::Data,
            language: Some(Language::JsonSchema),
            schema: schema.into(),
            files: SchemaFiles::new(),
            message: None,
            attested: false,
            terms: BTreeMap::new(),
            fields: IndexMap::new(),
            imports: Vec::new(),
        }
    }
}
