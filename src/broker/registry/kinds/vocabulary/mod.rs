//! Vocabularies: the schemas of events' records, and of members' properties.

mod compile;
pub(super) mod replacement;

use std::sync::Arc;

use self::compile::compile_with_imports;
use self::replacement::{Rewrite, dependent_rewrites};
use crate::broker::registry::entries::{BuildContext, Form, ViewContext};
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::formats::records;
use crate::engine::routing::{EntryContent, EntryTable, RegistryChange, Snapshot};
use crate::engine::schema::Vocabulary;
use crate::model::forms::VocabularyForm;
use crate::model::{Entry, Error, Kind, Language, Marking, Result, VocabularyKind, VocabularySpec};
use crate::runtime::workers;

impl Form for VocabularyForm {
    const KIND: Kind = Kind::Vocabulary;
    type Spec = Arc<Vocabulary>;

    fn table(snapshot: &Snapshot) -> &EntryTable<Self::Spec> {
        &snapshot.vocabularies
    }

    fn name(vocabulary: &Self::Spec) -> Option<&str> {
        vocabulary.spec.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        self.label.as_ref()
    }

    fn build(self, BuildContext { id, visible, .. }: &BuildContext<'_, Self::Spec>) -> Result<EntryContent> {
        let Self { name, description, kind, language, schema, files, message, attested, terms, .. } = self;
        if attested && kind != VocabularyKind::Property {
            return Err(Error::invalid("`attested` is for a vocabulary whose `kind` is `property`"));
        }
        records::check_numbers(&schema).map_err(|error| error.in_field("schema"))?;
        if schema.is_null() && files.is_empty() {
            return Err(Error::invalid("it is missing").in_field("schema"));
        }
        let language = language.unwrap_or_else(|| Language::detect(&schema, files.keys()));
        if language.binary_media_type().is_none() && message.is_some() {
            return Err(Error::invalid("it is for the languages `protobuf` and `avro`").in_field("message"));
        }
        let (imports, imported_files) = Default::default();
        let spec = VocabularySpec {
            name,
            description,
            kind,
            language,
            schema,
            files,
            message,
            attested,
            terms,
            imports,
            imported_files,
        };
        let vocabulary =
            compile_with_imports(id, spec, visible.snapshot, |other| visible.is_visible(Kind::Vocabulary, other))?;
        vocabulary.check_terms().map_err(|error| error.in_field("terms"))?;
        Ok(EntryContent::Vocabulary(vocabulary))
    }

    /// Rewrites the entries that depend on a replaced vocabulary. The search for them holds the log's lock, so it does
    /// not wait in the workers' queue.
    async fn after_write(transaction: &mut Transaction<'_>, Target { id, cascade, .. }: &Target) -> Result<()> {
        let Some(old) = transaction.before.vocabularies.get(id) else { return Ok(()) };
        // The transaction may have changed dependent entries too, and it is their new versions that count.
        let after = transaction.after.clone();
        let mut before = after.clone();
        let content = Some(EntryContent::Vocabulary(Arc::clone(&old.spec)));
        before.apply(RegistryChange { kind: Kind::Vocabulary, meta: old.meta.clone(), content });
        let id = id.clone();
        let cascade = *cascade;
        let limits = transaction.limits();
        let author = transaction.author.clone().ok_or_else(|| Error::internal("a vocabulary has no author"))?;
        transaction.set_audit_reason(format!("the vocabulary `{id}`, which it uses, was replaced"));
        let find = move || {
            dependent_rewrites(&before.visible_to(before.access.caller_reader(&author)), after, &id, cascade, &limits)
        };
        for Rewrite { kind, id, content } in workers::run_unqueued(find).await? {
            transaction.rewrite(kind, &id, Some(content))?;
        }
        Ok(())
    }

    fn show(Entry { meta, spec: vocabulary }: &Entry<Self::Spec>, _: &ViewContext<'_>) -> Self {
        let VocabularySpec {
            name, description, kind, language, schema, files, message, attested, imports, terms, ..
        } = vocabulary.spec.clone();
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
            files,
            message,
            attested,
            terms,
            fields: vocabulary.outline.paths(),
            imports,
        }
    }
}
