//! Finds the schema that an import means. Nothing is ever fetched: it is one of the vocabulary's own files, or else
//! another vocabulary.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::Value;
use url::Url;

use super::file_set::{FileSet, SchemaFile};
use crate::model::{Id, Language, SchemaFiles, VocabularySpec, excerpt};

/// The files that a schema may import, and a record of the other vocabularies that it has. Clones share both.
#[derive(Debug, Clone)]
pub(super) struct ImportResolver(Arc<Sources>);

#[derive(Debug)]
struct Sources {
    language: Language,
    own: FileSet,
    others: BTreeMap<Id, OtherVocabulary>,
    used: Mutex<BTreeSet<Id>>,
    missing: OnceLock<String>,
}

#[derive(Debug)]
struct OtherVocabulary {
    schema: Arc<Value>,
    texts: SchemaFiles,
    /// Parsed when an import is not among the vocabulary's own files.
    files: OnceLock<Option<FileSet>>,
}

impl ImportResolver {
    /// `spec` has the other vocabularies that may be imported.
    pub fn new(own: FileSet, spec: &VocabularySpec) -> Self {
        let other = |(id, schema): (&Id, &Arc<Value>)| {
            let texts = spec.imported_files.get(id).cloned().unwrap_or_default();
            (id.clone(), OtherVocabulary { schema: Arc::clone(schema), texts, files: OnceLock::new() })
        };
        let others = spec.imports.iter().map(other).collect();
        Self(Arc::new(Sources {
            language: spec.language,
            own,
            others,
            used: Mutex::default(),
            missing: OnceLock::new(),
        }))
    }

    pub fn own(&self) -> &FileSet {
        &self.0.own
    }

    /// How many files there are to import.
    pub fn file_count(&self) -> usize {
        self.0.own.files.len() + self.0.others.values().map(|other| 1 + other.texts.len()).sum::<usize>()
    }

    /// The other vocabularies that an import has resolved to so far.
    pub fn used(&self) -> MutexGuard<'_, BTreeSet<Id>> {
        self.0.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first location that an import has asked for in vain.
    pub fn missing(&self) -> &OnceLock<String> {
        &self.0.missing
    }

    fn files_of(&self, id: &Id) -> Option<&FileSet> {
        let OtherVocabulary { schema, texts, files } = self.0.others.get(id)?;
        files.get_or_init(|| FileSet::new(id, self.0.language, schema, texts).ok()).as_ref()
    }

    pub fn others(&self) -> impl Iterator<Item = (&Id, &FileSet)> {
        self.0.others.keys().filter_map(|id| Some((id, self.files_of(id)?)))
    }

    /// The file at `url`, or else the XSD of `namespace`.
    pub fn find(&self, url: &Url, namespace: Option<&str>) -> Option<&SchemaFile> {
        let is_in_namespace = |file: &&SchemaFile| namespace.is_none() || file.identifier.as_deref() == namespace;
        let is_anothers = |file: &&SchemaFile| {
            url.has_host() && !file.has_base(url) && self.others().any(|(_, set)| set.main().has_base(url))
        };
        let own = self.own().at(url).filter(is_in_namespace).filter(|file| !is_anothers(file));
        let used: Vec<_> = self.used().iter().filter_map(|id| self.files_of(id)).collect();
        own.or_else(|| used.iter().find_map(|set| set.at(url).filter(is_in_namespace)))
            .or_else(|| self.own().of_namespace(namespace?))
            .or_else(|| self.other_vocabulary(url, namespace))
            // The JSON Schema library resolves the references of an imported vocabulary against the URI that led to it.
            .or_else(|| used.iter().find_map(|set| set.by_end_of_path(url).filter(|file| file.content.is_object())))
    }

    /// The main file of the vocabulary that has `url` as its location or its `$id`, or else whose id is the file name in
    /// `url`, or else that has the namespace. It records that vocabulary as used.
    fn other_vocabulary(&self, url: &Url, namespace: Option<&str>) -> Option<&SchemaFile> {
        let file = url.path().rsplit(['/', ':']).next().unwrap_or_default();
        let stems = [".schema.json", ".json", ".xsd", ""].map(|ending| file.strip_suffix(ending));
        let is_at_url = |main: &SchemaFile| main.location == *url || main.has_base(url);
        let in_namespace = |main: &SchemaFile| namespace.is_some() && main.identifier.as_deref() == namespace;
        let mains = || self.others().map(|(id, set)| (id, set.main()));
        let (id, main) = (mains().find(|(_, main)| is_at_url(main)))
            .or_else(|| mains().find(|(id, _)| stems.contains(&Some(id.as_str()))))
            .or_else(|| mains().find(|(_, main)| in_namespace(main)))?;
        self.used().insert(id.clone());
        Some(main)
    }
}

/// The message for an import that resolves to nothing.
pub(super) fn not_uploaded(location: &str) -> String {
    format!(
        "`{}` is not fetched; put it in `files`, or upload it first as a vocabulary whose id is its file name",
        excerpt(location, 200)
    )
}
