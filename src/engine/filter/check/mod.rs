//! Holds a filter against the vocabularies, when either is written.
//!
//! [`binding`] chooses the vocabulary of each property and the shape of each fuzzy term, which are then stored.
//! [`names`] finds each field in its schema, and [`types`] sees that the values fit what is done with them.

mod binding;
mod names;
mod strings;
mod types;

pub use binding::bind_names;
pub(super) use names::{Declared, declarations};
pub(super) use strings::is_string;

use crate::engine::reasoning::Knowledge;
use crate::engine::schema::Vocabulary;
use crate::model::{Id, VocabularyKind};

/// The registry, as far as a filter's names depend on it.
pub trait Catalogue {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary>;
    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary>;
    fn knowledge(&self) -> &Knowledge;

    /// The vocabulary of all the events that a filter without one of its own will see.
    fn default_vocabulary(&self) -> Option<&Id> {
        None
    }
}

/// A catalogue with a vocabulary to assume.
pub struct CatalogueWithDefault<'a>(pub &'a dyn Catalogue, pub Option<&'a Id>);

impl Catalogue for CatalogueWithDefault<'_> {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        self.0.vocabulary(id)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        self.0.vocabularies(kind)
    }

    fn knowledge(&self) -> &Knowledge {
        self.0.knowledge()
    }

    fn default_vocabulary(&self) -> Option<&Id> {
        self.1
    }
}
