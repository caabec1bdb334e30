//! Checks a filter against the vocabularies. It runs when a filter or a vocabulary is written, not for each event.
//!
//! 1. [`binding`] chooses the vocabulary of each party's property and the shape of each fuzzy term. Both are stored.
//! 2. [`names`] looks each field up in its schema, and catches misspellings.
//! 3. [`types`] checks that the values fit the operators and functions that are applied to them.
//! 4. [`slips`] warns of valid conditions that can hardly be meant.
//!
//! [`strings`] is the one part that evaluation also uses. Everything here only reads a [`Catalogue`], and takes no
//! locks.

mod binding;
mod names;
mod slips;
mod strings;
mod types;

use std::sync::Arc;

pub use binding::bind_names;
pub(super) use names::{Declared, declarations};
pub(super) use strings::is_string;

use crate::engine::reasoning::Knowledge;
use crate::engine::schema::Vocabulary;
use crate::model::{Id, VocabularyKind};

/// The part of the registry in which a filter's names are looked up.
pub trait Catalogue {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary>;
    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary>;
    /// The view of the knowledge that goes with it.
    fn knowledge(&self) -> Arc<Knowledge>;

    /// The vocabulary of the records that the join of this name reads, if that is known.
    fn joined_vocabulary(&self, _name: &str) -> Option<&Id> {
        None
    }

    /// The vocabulary to assume for a filter that names none, because all the events that it will see have that one.
    fn default_vocabulary(&self) -> Option<&Id> {
        None
    }
}

/// Wraps a catalogue, and gives it a [default vocabulary](Catalogue::default_vocabulary).
pub struct CatalogueWithDefault<'a>(pub &'a dyn Catalogue, pub Option<&'a Id>);

impl Catalogue for CatalogueWithDefault<'_> {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        self.0.vocabulary(id)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        self.0.vocabularies(kind)
    }

    fn knowledge(&self) -> Arc<Knowledge> {
        self.0.knowledge()
    }

    fn joined_vocabulary(&self, name: &str) -> Option<&Id> {
        self.0.joined_vocabulary(name)
    }

    fn default_vocabulary(&self) -> Option<&Id> {
        self.1
    }
}
