//! Which vocabularies the knowledge leads to from which others.

use std::sync::{Mutex, PoisonError};

use hashbrown::{HashMap, HashSet};

use super::program::Program;
use crate::engine::graph::{View, record_terms};
use crate::model::Id;

/// Remembers the answers for one state of the knowledge.
#[derive(Default)]
pub(super) struct Bridges(Mutex<HashMap<Option<Id>, HashSet<String>>>);

impl Bridges {
    pub fn lead(&self, from: Option<&Id>, to: &Id, program: &Program, view: View<'_>) -> bool {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let reached = known.entry(from.cloned()).or_insert_with(|| {
            let vocabulary_of = |id| record_terms::split(view.term(id)).map(|(vocabulary, _)| vocabulary);
            let is_given = |id| {
                record_terms::is_plain(view.term(id))
                    || from.is_some_and(|from| vocabulary_of(id) == Some(from.as_str()))
            };
            let classes =
                program.classes_in_reach(is_given).into_iter().filter_map(|id| record_terms::split(view.term(id)));
            classes.filter(|(_, name)| *name == "Record").map(|(vocabulary, _)| vocabulary.to_owned()).collect()
        });
        reached.contains(to.as_str())
    }
}
