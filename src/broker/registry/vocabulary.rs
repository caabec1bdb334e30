//! Vocabularies: the schemas of records and of properties.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::form::{Draft, Reading, entry_form};
use super::replacement::consequences;
use super::transaction::Transaction;
use super::{Form, Target};

use crate::engine::formats::records;
use crate::engine::routing::{EntryContent, EntryTable, Snapshot};
use crate::engine::schema::Vocabulary;
use crate::model::{Entry, Error, Id, Kind, Language, Marking, Result, Terms, VocabularyKind, VocabularySpec};
use crate::runtime::workers;

entry_form! {
    /// A schema that a community agrees on.
    #[schema(as = Vocabulary)]
    VocabularyForm {
        /// It is shown only to those who pass this, which also labels its events. That of what it imports is added.
        #[serde(skip_serializing_if = "Option::is_none")]
        label: Option<Marking>,
        #[serde(default)]
        kind: VocabularyKind,
        /// By default, the one that `schema` is written in.
        language: Option<Language>,
        /// A JSON Schema as an object, or an XSD as a string. It may import other vocabularies by their ids.
        #[schema(value_type = Value)]
        schema: Arc<Value>,
        /// For a property vocabulary: only `admin` writes an entry's record of it.
        #[serde(default)]
        attested: bool,
        /// Fuzzy terms, by field and by name, as trapezoids `[a, b, c, d]`. An open end is two nulls. Such a field also takes uncertain values.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        #[schema(value_type = BTreeMap<String, BTreeMap<String, [Option<f64>; 4]>>, example = json!({"Price": {"cheap": [0, 0, 8000, 12000]}}))]
        terms: BTreeMap<String, Terms>,
        /// The type of each field that a filter can name; `[]` marks one that repeats.
        #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
        #[schema(read_only, value_type = BTreeMap<String, String>)]
        fields: IndexMap<String, String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schema(read_only)]
        imports: Vec<Id>,
    }
}

impl VocabularyForm {
    pub fn proposing(schema: Value) -> Self {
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

/// With the other vocabularies that `may_import` allows to import from.
pub(super) fn compile(
    id: &Id,
    spec: VocabularySpec,
    snapshot: &Snapshot,
    may_import: impl Fn(&Id) -> bool,
) -> Result<Arc<Vocabulary>> {
    let others =
        snapshot.vocabularies.iter_after(None).filter(|entry| entry.meta.id != *id && may_import(&entry.meta.id));
    let imports = others.map(|entry| (entry.meta.id.clone(), Arc::clone(&entry.spec.spec.schema))).collect();
    Vocabulary::compile(id.clone(), VocabularySpec { imports, ..spec }).map(Arc::new)
}

impl Form for VocabularyForm {
    const KIND: Kind = Kind::Vocabulary;
    type Spec = Arc<Vocabulary>;

    fn shelf(snapshot: &Snapshot) -> &EntryTable<Self::Spec> {
        &snapshot.vocabularies
    }

    fn name(vocabulary: &Self::Spec) -> Option<&str> {
        vocabulary.spec.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        self.label.as_ref()
    }

    fn build(self, Draft { id, seen, .. }: &Draft<'_, Self::Spec>) -> Result<EntryContent> {
        let Self { name, description, kind, language, schema, attested, terms, .. } = self;
        if attested && kind != VocabularyKind::Property {
            return Err(Error::invalid("`attested` is for a vocabulary whose `kind` is `property`"));
        }
        records::check_numbers(&schema).map_err(|error| error.in_field("schema"))?;
        let language = language.unwrap_or(if schema.is_string() { Language::Xsd } else { Language::JsonSchema });
        let spec =
            VocabularySpec { name, description, kind, language, schema, attested, terms, imports: Default::default() };
        let vocabulary = compile(id, spec, seen.snapshot, |other| seen.is_visible(Kind::Vocabulary, other))
            .map_err(|error| error.in_field("schema"))?;
        vocabulary.check_terms().map_err(|error| error.in_field("terms"))?;
        Ok(EntryContent::Vocabulary(vocabulary))
    }

    async fn follow_up(transaction: &mut Transaction<'_>, Target { id, cascade, .. }: &Target) -> Result<()> {
        let before = Arc::clone(&transaction.before);
        let after = transaction.after.clone();
        let id = id.clone();
        let cascade = *cascade;
        let limits = transaction.limits();
        let author = transaction.author.clone().ok_or_else(|| Error::internal("a vocabulary has no author"))?;
        transaction.because(format!("the vocabulary `{id}`, which it uses, was replaced"));
        let find = move || {
            consequences(&before.visible_to(before.access.caller_reader(&author)), after, &id, cascade, &limits)
        };
        for (kind, id, item) in workers::run_unqueued(find).await? {
            transaction.rewrite(kind, &id, Some(item))?;
        }
        Ok(())
    }

    fn show(Entry { meta, spec: vocabulary }: &Entry<Self::Spec>, _: &Reading<'_>) -> Self {
        let VocabularySpec { name, description, kind, language, schema, attested, imports, terms } =
            vocabulary.spec.clone();
        let id = Some(meta.id.clone());
        let owner = Some(meta.owner.clone());
        let imports = imports.into_keys().collect();
        Self {
            id,
            owner,
            name,
            description,
            label: meta.label.to_marking(),
            kind,
            language: Some(language),
            schema,
            attested,
            terms,
            fields: vocabulary.outline.paths(),
            imports,
        }
    }
}
