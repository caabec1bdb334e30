//! What reasoning notes on its way.

use hashbrown::{DefaultHashBuilder, HashSet};
use indexmap::IndexMap;

use super::rule::Rule;
use crate::engine::graph::vocabulary::show;
use crate::engine::graph::{TermId, Triple, View};

const MAX_INCONSISTENCIES: usize = 100;

#[derive(Clone)]
pub struct Contradiction {
    /// The rule's name, and the triples that cannot all be true.
    pub description: String,
    /// The axiom of the knowledge that they break or, where the rule is its own reason, that rule.
    pub axiom: String,
}

#[derive(Clone, Default)]
pub struct Findings {
    /// What [`Shortcut`](super::rule::Role::Shortcut) rules derived.
    pub shortcuts: HashSet<Triple>,
    /// By the triples that cannot all be true.
    contradictions: IndexMap<Vec<Triple>, Contradiction, DefaultHashBuilder>,
    has_more: bool,
}

impl Findings {
    pub fn inconsistencies(&self) -> Vec<String> {
        let more = self.has_more.then(|| format!("there are more; only the first {MAX_INCONSISTENCIES} are listed"));
        self.contradictions.values().map(|found| found.description.clone()).chain(more).collect()
    }

    pub fn into_contradictions(self) -> Vec<Contradiction> {
        self.contradictions.into_values().collect()
    }

    pub fn contradict(&mut self, rule: &Rule, bindings: &[Option<TermId>], view: View<'_>, detail: &str) {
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
