//! Tests of what follows from knowledge and events: by example, and against a plain statement of OWL's rules.

mod overlay;
mod owl;
mod random;
mod rules;
mod values;

use std::collections::BTreeSet;

use crate::engine::graph::{Scope, View};
use crate::engine::testing::{entailed, knowledge, statements};

fn holds(view: View<'_>, turtle: &str) -> bool {
    statements(turtle).iter().all(|triple| view.find_terms(triple).is_some_and(|triple| view.contains(triple)))
}

/// Asserts that the conclusion follows from the facts, both as knowledge and as an event, and not without them.
#[track_caller]
fn follows(documents: &[&str], facts: &str, conclusion: &str) {
    let known = knowledge(documents);
    assert!(!holds(known.view(), conclusion), "{conclusion} holds without the facts");
    assert!(holds(entailed(&known, facts).view(), conclusion), "{conclusion} does not follow from the event");
    assert!(
        holds(knowledge(&[documents, &[facts]].concat()).view(), conclusion),
        "{conclusion} does not follow as knowledge"
    );
}

#[track_caller]
fn does_not_follow(documents: &[&str], event: &str, conclusion: &str) {
    assert!(!holds(entailed(&knowledge(documents), event).view(), conclusion), "{conclusion} follows");
}

fn triples(view: View<'_>) -> BTreeSet<[String; 3]> {
    view.matching([None; 3], Scope::Both).map(|triple| triple.map(|id| view.term(id).to_string())).collect()
}
