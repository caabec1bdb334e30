//! The input to lowering, apart from the text.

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
    pub limits: &'a Limits,
}
