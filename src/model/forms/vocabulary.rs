//! The form of a vocabulary.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::common::entry_form;
use crate::model::{Id, Language, Marking, Terms, VocabularyKind};

entry_form! {
    /// A schema that a community agrees on.
    #[schema(as = Vocabulary)]
    VocabularyForm {
        /// It is shown only to those who pass this, which also labels its events. That of what it imports is added.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub label: Option<Marking>,
        #[serde(default)]
        pub kind: VocabularyKind,
        /// By default, the one that `schema` is written in.
        pub language: Option<Language>,
        /// A JSON Schema as an object, or an XSD as a string. It may import other vocabularies by their ids.
        #[schema(value_type = Value)]
        pub schema: Arc<Value>,
        /// For a property vocabulary: only `admin` writes an entry's record of it.
        #[serde(default)]
        pub attested: bool,
        /// Fuzzy terms, by field and by name, as trapezoids `[a, b, c, d]`. An open end is two nulls. Such a field also takes uncertain values.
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
            attested: false,
            terms: BTreeMap::new(),
            fields: IndexMap::new(),
            imports: Vec::new(),
        }
    }
}
