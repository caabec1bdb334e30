//! The contradictions that the reasoner meets.

use std::sync::Arc;

use hashbrown::HashSet;

use super::rule::Rule;
use crate::engine::graph::vocabulary::show;
use crate::engine::graph::{TermId, Triple, View};
use crate::model::collections::ShardedMap;

const MAX_LISTED: usize = 100;
/// The knowledge keeps more than it lists, so that others can take the place of those that a change resolves.
const MAX_KEPT_FOR_KNOWLEDGE: usize = 10_000;

/// A set of triples that cannot all be true.
#[derive(Clone, PartialEq)]
pub struct Contradiction {
    /// The rule's name, and the triples that cannot all be true.
    pub description: String,
    /// The axiom of the knowledge that the triples break or, if the rule comes from no axiom, the rule's name.
    pub axiom: String,
}

/// One solution of a rule: the rule's id, and the sorted premises.
type Solution = (u64, Box<[Triple]>);

/// The contradictions of one closure, or of one event.
#[derive(Clone)]
pub struct Findings {
    /// Each has its place in the order in which they were found.
    contradictions: ShardedMap<Solution, Arc<(usize, Contradiction)>>,
    found: usize,
    capacity: usize,
    /// Whether some were not kept.
    has_more: bool,
}

fn solution(rule: &Rule, bindings: &[Option<TermId>]) -> Solution {
    let mut premises = rule.premises(bindings);
    premises.sort_unstable();
    (rule.id, premises.into())
}

/// The contradictions of several layers in order, with each set of triples only once.
fn distinct<'a>(parts: impl Iterator<Item = &'a Findings>) -> impl Iterator<Item = &'a Contradiction> {
    let mut seen = HashSet::new();
    let in_order = parts.flat_map(|findings| {
        let mut all: Vec<_> = findings.contradictions.iter().collect();
        all.sort_unstable_by_key(|(_, found)| found.0);
        all
    });
    in_order.filter(move |((_, premises), _)| seen.insert(premises)).map(|(_, found)| &found.1)
}

impl Findings {
    pub fn of_event() -> Self {
        Self { contradictions: ShardedMap::default(), found: 0, capacity: MAX_LISTED, has_more: false }
    }

    pub fn of_knowledge() -> Self {
        Self { capacity: MAX_KEPT_FOR_KNOWLEDGE, ..Self::of_event() }
    }

    /// The descriptions of the first contradictions of several layers.
    pub fn inconsistencies<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Vec<String> {
        let mut listed: Vec<_> =
            distinct(parts.clone()).take(MAX_LISTED + 1).map(|it| it.description.clone()).collect();
        if listed.len() > MAX_LISTED || parts.into_iter().any(|findings| findings.has_more) {
            listed.truncate(MAX_LISTED);
            listed.push(format!("there are more; only the first {MAX_LISTED} are listed"));
        }
        listed
    }

    /// Whether so many have been resolved that those which were not kept would have to be listed.
    pub fn are_incomplete(&self) -> bool {
        self.has_more && self.contradictions.len() <= MAX_LISTED
    }

    pub fn contradictions(&self) -> Vec<Contradiction> {
        if self.contradictions.is_empty() { Vec::new() } else { distinct([self].into_iter()).cloned().collect() }
    }

    /// Records that one solution of a rule's body is a contradiction.
    pub fn record(&mut self, rule: &Rule, bindings: &[Option<TermId>], view: View<'_>, detail: &str) {
        let key = solution(rule, bindings);
        if self.contradictions.get(&key).is_some() {
            return;
        }
        if self.contradictions.len() == self.capacity {
            self.has_more = true;
            return;
        }
        let shown = |triples: &[Triple]| triples.iter().map(|it| it.map(|id| show(view.term(id))).join(" ")).collect();
        // Ids depend on knowledge that the reader may not see, so the order of the text must not follow them.
        let mut premises: Vec<_> = shown(&key.1);
        premises.sort_unstable();
        let description = format!("{}{detail}: {}", rule.name, premises.join(", and "));
        let axiom = if rule.axiom.is_empty() { rule.name.to_string() } else { shown(&rule.axiom).join(", and ") };
        self.found += 1;
        self.contradictions.get_or_insert_with(key, || Arc::new((self.found, Contradiction { description, axiom })));
    }

    /// Forgets the contradiction of a solution that no longer holds, if it was one.
    pub fn forget(&mut self, rule: &Rule, bindings: &[Option<TermId>]) {
        if !self.contradictions.is_empty() {
            let key = solution(rule, bindings);
            if self.contradictions.get(&key).is_some() {
                self.contradictions.remove(&key);
            }
        }
    }
}
