//! What validating an entry needs to know of the registry.

use crate::engine::filter::Catalogue;
use crate::engine::schema::Vocabulary;
use crate::model::{Id, Kind, Result, VocabularyKind};

/// The registry as the author of an entry may see it. Entries are validated against this view, so that no error or
/// suggestion gives away what the author may not see.
///
/// It is a trait because a snapshot holds the entries, which therefore cannot depend on it. `VisibleRegistry`
/// implements it.
pub trait RegistryView: Catalogue {
    /// Whether the author may see an entry. True if there is no such entry.
    fn is_visible(&self, kind: Kind, id: &Id) -> bool;

    /// Finds a vocabulary, or says that it is hidden, missing or of another kind.
    fn vocabulary_of_kind(&self, id: &Id, kind: VocabularyKind) -> Result<&Vocabulary>;

    /// The vocabulary of a source, if it has one and the author may see both.
    fn source_vocabulary(&self, source: &Id) -> Option<&Id>;

    /// How many fields the key of a source has, which is 0 without a key. `None` unless the author sees that source.
    fn key_length(&self, source: &Id) -> Option<usize>;

    /// Whether a field is part of the key of one of these sources or, with `None`, of any source that the author sees.
    fn is_key_field(&self, sources: Option<&[Id]>, path: &str) -> bool;
}
