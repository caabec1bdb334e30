//! What the reasoner records beside triples: the contradictions that it meets, and the axioms that need no rule.

use hashbrown::{DefaultHashBuilder, HashSet};
use indexmap::IndexMap;

use super::rule::Rule;
use crate::engine::graph::vocabulary::show;
use crate::engine::graph::{TermId, Triple, View};

const MAX_INCONSISTENCIES: usize = 100;

/// A set of triples that cannot all be true.
#[derive(Clone)]
pub struct Contradiction {
    /// The rule's name, and the triples that cannot all be true.
    pub description: String,
    /// The axiom of the knowledge that the triples break or, if the rule comes from no axiom, the rule's name.
    pub axiom: String,
}

/// The findings of one closure, or of one event.
#[derive(Clone, Default)]
pub struct Findings {
    /// The axioms that [`RedundantAxioms`](super::rule::Role::RedundantAxioms) rules derived.
    pub redundant_axioms: HashSet<Triple>,
    /// The contradictions, keyed by their sorted triples so that each is reported once.
    contradictions: IndexMap<Vec<Triple>, Contradiction, DefaultHashBuilder>,
    has_more: bool,
}

impl Findings {
    /// The descriptions of the contradictions.
    pub fn inconsistencies(&self) -> Vec<String> {
        let more = self.has_more.then(|| format!("there are more; only the first {MAX_INCONSISTENCIES} are listed"));
        self.contradictions.values().map(|found| found.description.clone()).chain(more).collect()
    }

    pub fn into_contradictions(self) -> Vec<Contradiction> {
        self.contradictions.into_values().collect()
    }

    /// Records that one solution of a rule's body is a contradiction.
    pub fn record_contradiction(&mut self, rule: &Rule, bindings: &[Option<TermId>], view: View<'_>, detail: &str) {
        let mut triples = rule.premises(bindings);
        triples.sort_unstable();
        if self.contradictions.contains_key(&triples) {
            return;
        }
        self.has_more |= self.contradictions.len() == MAX_INCONSISTENCIES;
        if !self.has_more {
            let shown = |triples: &[Triple]| {
                let each = triples.iter().map(|triple| triple.map(|id| show(view.term(id))).join(" "));
                each.collect::<Vec<_>>().join(", and ")
            };
            let description = format!("{}{detail}: {}", rule.name, shown(&triples));
            let axiom = if rule.axiom.is_empty() { rule.name.to_string() } else { shown(&rule.axiom) };
            self.contradictions.insert(triples, Contradiction { description, axiom });
        }
    }
}
