//! Finds which vocabularies the knowledge can translate a record into.
//!
//! Axioms or rules *bridge* two vocabularies if they can make a record of one a record of the other too. Routing asks
//! this to know which subscriptions a source's events might reach. The answer is a reachability search over the
//! constants in the rules' patterns: see [`Program::reachable_classes`].
//!
//! # Concurrency
//!
//! Any thread may ask. The answers are memoised behind one mutex, which is held during a search. There is at most one
//! entry for each vocabulary, so nothing is evicted, and knowledge with other rules starts with an empty table.

use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;

use super::program::{Program, ReachableClasses};
use crate::engine::graph::{TermId, View, record_terms};
use crate::model::Id;

/// A cache of the classes that each vocabulary's records might be entailed to have. The key `None` is for records
/// without a vocabulary.
#[derive(Default)]
pub(super) struct Bridges(Mutex<HashMap<Option<Id>, ReachableClasses>>);

impl Bridges {
    /// Whether a record of the vocabulary `from` might be entailed to be a record of `to`, by `programs` over `view`.
    /// `is_mentioned` says whether the knowledge has a triple about a term.
    pub fn connect<'a>(
        &self,
        from: Option<&Id>,
        to: &Id,
        view: View<'a>,
        programs: impl Iterator<Item = &'a Program>,
        is_mentioned: impl Fn(TermId) -> bool,
    ) -> bool {
        let Some(class) = view.find(&record_terms::class(Some(to))) else { return false };
        let mut memo = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let reached = memo.entry(from.cloned()).or_insert_with(|| {
            let vocabulary_of = |id| record_terms::split(view.term(id)).map(|(vocabulary, _)| vocabulary);
            let is_given = |id| {
                record_terms::is_plain(view.term(id))
                    || from.is_some_and(|from| vocabulary_of(id) == Some(from.as_str()))
            };
            let mut reached = Program::reachable_classes(programs, is_given, view);
            reached.named.retain(|id| record_terms::split(view.term(*id)).is_some_and(|(_, name)| name == "Record"));
            reached.named.shrink_to_fit();
            reached
        });
        (reached.includes_any_known && is_mentioned(class)) || reached.named.contains(&class)
    }
}
