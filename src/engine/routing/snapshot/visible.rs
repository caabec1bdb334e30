//! The registry as one reader may see it.

use std::sync::Arc;

use super::Snapshot;
use crate::engine::access::Reader;
use crate::engine::filter::Catalogue;
use crate::engine::reasoning::Knowledge;
use crate::engine::routing::entries::RegistryView;
use crate::engine::schema::Vocabulary;
use crate::model::{Error, Id, Kind, Result, VocabularyKind, suggestion};

/// A snapshot without the entries that one reader may not see. Everything that goes into a message or a suggestion must
/// be looked up through it.
#[derive(Clone, Copy)]
pub struct VisibleRegistry<'a> {
    pub snapshot: &'a Snapshot,
    pub reader: Reader<'a>,
}

impl Snapshot {
    pub fn visible_to<'a>(&'a self, reader: Reader<'a>) -> VisibleRegistry<'a> {
        VisibleRegistry { snapshot: self, reader }
    }
}

impl<'a> VisibleRegistry<'a> {
    /// Whether the reader may see an entry. True if there is no such entry, as there is then nothing to hide.
    pub fn is_visible(&self, kind: Kind, id: &Id) -> bool {
        self.snapshot.entry_label(kind, id).is_none_or(|label| self.reader.passes(&label))
    }

    /// The error for an entry that the reader may not see. It does not say what the label requires, because the label
    /// is part of the entry.
    pub fn forbidden_error(&self, kind: Kind, id: &Id) -> Error {
        Error::forbidden(format!("the {kind} `{id}` has a label that the claims of `{}` do not pass", self.reader.name))
    }

    pub fn require_visible(&self, kind: Kind, id: &Id) -> Result<()> {
        if self.is_visible(kind, id) { Ok(()) } else { Err(self.forbidden_error(kind, id)) }
    }

    /// Finds a vocabulary, or says that it is hidden, missing or of another kind.
    pub fn vocabulary_of_kind(&self, id: &Id, kind: VocabularyKind) -> Result<&'a Vocabulary> {
        self.require_visible(Kind::Vocabulary, id)?;
        match self.snapshot.vocabulary(id) {
            Some(vocabulary) if vocabulary.spec.kind == kind => Ok(vocabulary),
            Some(other) => {
                Err(Error::invalid(format!("`{id}` is a {} vocabulary, and not a {kind} one", other.spec.kind)))
            }
            None => {
                let known: Vec<_> =
                    self.vocabularies(kind).into_iter().map(|vocabulary| vocabulary.id.as_str()).collect();
                Err(Error::invalid(format!("there is no {kind} vocabulary `{id}`; {}", suggestion(id.as_str(), known))))
            }
        }
    }
}

/// This catalogue hides no vocabulary. It is for evaluating filters, which were validated against what their authors may see.
impl Catalogue for Snapshot {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        Snapshot::vocabulary(self, id)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        self.vocabularies.iter().map(|entry| &*entry.spec).filter(|vocabulary| vocabulary.spec.kind == kind).collect()
    }

    fn knowledge(&self) -> Arc<Knowledge> {
        Arc::clone(self.knowledge.common())
    }
}

impl Catalogue for VisibleRegistry<'_> {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        let entry = self.snapshot.vocabularies.get(id)?;
        self.reader.passes(&entry.meta.label).then_some(&*entry.spec)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        let visible = self.snapshot.vocabularies.iter().filter(|entry| self.reader.passes(&entry.meta.label));
        visible.map(|entry| &*entry.spec).filter(|vocabulary| vocabulary.spec.kind == kind).collect()
    }

    fn knowledge(&self) -> Arc<Knowledge> {
        self.snapshot.knowledge.view_of(&self.reader)
    }
}

impl RegistryView for VisibleRegistry<'_> {
    fn is_visible(&self, kind: Kind, id: &Id) -> bool {
        VisibleRegistry::is_visible(self, kind, id)
    }

    fn vocabulary_of_kind(&self, id: &Id, kind: VocabularyKind) -> Result<&Vocabulary> {
        VisibleRegistry::vocabulary_of_kind(self, id, kind)
    }

    fn key_length(&self, source: &Id) -> Option<usize> {
        let entry = self.snapshot.sources.get(source).filter(|_| self.is_visible(Kind::Source, source))?;
        Some(entry.spec.plan.key.as_ref().map_or(0, Vec::len))
    }

    fn is_key_field(&self, sources: Option<&[Id]>, path: &str) -> bool {
        let is_meant = |id: &Id| sources.is_none_or(|ids| ids.contains(id)) && self.is_visible(Kind::Source, id);
        let sources = self.snapshot.keyed_sources().filter(|source| is_meant(&source.meta.id));
        sources.flat_map(|source| source.spec.plan.key.iter().flatten()).any(|names| names.join(".") == path)
    }

    fn source_vocabulary(&self, source: &Id) -> Option<&Id> {
        let entry = self.snapshot.sources.get(source).filter(|_| self.is_visible(Kind::Source, source))?;
        entry.spec.vocabulary.as_ref().filter(|id| self.is_visible(Kind::Vocabulary, id))
    }
}
