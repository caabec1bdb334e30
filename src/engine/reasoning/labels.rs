//! The index of concepts by their labels.

use hashbrown::HashMap;
use oxigraph::model::Term;
use smallvec::SmallVec;

use crate::engine::graph::vocabulary::LABEL_PROPERTIES;
use crate::engine::graph::{Scope, TermId, View};

/// The concepts that have each label. The labels are in lower case.
pub(super) type LabelIndex = HashMap<String, SmallVec<[TermId; 2]>>;

pub(super) fn index_labels(view: View<'_>) -> LabelIndex {
    let mut labels = LabelIndex::new();
    for predicate in LABEL_PROPERTIES {
        for [concept, _, label] in view.matching([None, Some(predicate), None], Scope::Both) {
            if let Term::Literal(label) = view.term(label) {
                labels.entry(label.value().to_lowercase()).or_default().push(concept);
            }
        }
    }
    labels
}
