//! The input to lowering, apart from the text.

use std::sync::LazyLock;

use crate::model::{BoundTerm, Id, Limits, PropertyVocabularies};

/// What a filter's text is compiled with: the meanings of its names, and the limits on its size.
#[derive(Clone, Copy)]
pub struct ParseContext<'a> {
    /// The vocabulary of the event's fields.
    pub vocabulary: Option<&'a Id>,
    /// The vocabulary of each party's property, from [`bind_names`](crate::engine::filter::bind_names).
    pub names: &'a PropertyVocabularies,
    /// The shape of each fuzzy term, from [`FieldPaths::bind_terms`](crate::engine::filter::FieldPaths::bind_terms).
    pub terms: &'a [BoundTerm],
    /// The names of the subscription's joins.
    pub joins: &'a [&'a str],
    pub limits: &'a Limits,
}

impl<'a> ParseContext<'a> {
    /// A context in which no name has a meaning of its own.
    pub fn plain(limits: &'a Limits) -> Self {
        static NO_NAMES: LazyLock<PropertyVocabularies> = LazyLock::new(PropertyVocabularies::new);
        Self { vocabulary: None, names: &NO_NAMES, terms: &[], joins: &[], limits }
    }
}
