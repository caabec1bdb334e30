//! The registry as one reader sees it.

use super::Snapshot;
use crate::engine::access::Reader;
use crate::engine::filter::Catalogue;
use crate::engine::reasoning::Knowledge;
use crate::engine::schema::Vocabulary;
use crate::model::{Error, Id, Kind, Result, VocabularyKind, suggestion};

/// A snapshot without what one reader may not see. All that goes into a message or a suggestion is looked up here.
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
    /// An id that names nothing hides nothing.
    pub fn is_visible(&self, kind: Kind, id: &Id) -> bool {
        self.snapshot.entry_label(kind, id).is_none_or(|label| self.reader.passes(&label))
    }

    /// The label is itself part of the entry, so the refusal does not say what it asks for.
    pub fn forbidden_error(&self, kind: Kind, id: &Id) -> Error {
        Error::forbidden(format!("the {kind} `{id}` has a label that the claims of `{}` do not pass", self.reader.name))
    }

    pub fn require_visible(&self, kind: Kind, id: &Id) -> Result<()> {
        if self.is_visible(kind, id) { Ok(()) } else { Err(self.forbidden_error(kind, id)) }
    }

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

/// For evaluating filters, which were checked against what their authors may see.
impl Catalogue for Snapshot {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        Snapshot::vocabulary(self, id)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        self.vocabularies.iter().map(|entry| &*entry.spec).filter(|vocabulary| vocabulary.spec.kind == kind).collect()
    }

    fn knowledge(&self) -> &Knowledge {
        &self.knowledge
    }
}

impl Catalogue for VisibleRegistry<'_> {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        let entry = self.snapshot.vocabularies.get(id)?;
        self.reader.passes(&entry.meta.label).then_some(&*entry.spec)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        let seen = self.snapshot.vocabularies.iter().filter(|entry| self.reader.passes(&entry.meta.label));
        seen.map(|entry| &*entry.spec).filter(|vocabulary| vocabulary.spec.kind == kind).collect()
    }

    fn knowledge(&self) -> &Knowledge {
        &self.snapshot.knowledge
    }
}
