//! Remembers from which values rules have computed the triples of the knowledge.
//!
//! To find out why a triple holds, a rule's head is bound to it, and the body is looked up from there. That fails for a
//! head that is computed, as in `BIND(IRI(CONCAT(STR(:), ?name)) AS ?unit)`: nothing leads back from `:coyA` to `"coyA"`,
//! so every `?name` would have to be tried. This index leads back.
//!
//! An entry is only a hint at where to look. So it may stay after its solution has gone.

use imbl::OrdSet;
use smallvec::SmallVec;

use super::rule::Rule;
use crate::engine::graph::{TermId, Triple};

/// The values of a rule's [`step_inputs`](Rule::step_inputs).
pub type Inputs = SmallVec<[Option<TermId>; 2]>;

/// Each entry has a conclusion, the id of the rule, and the inputs. A clone shares its memory.
#[derive(Clone, Default)]
pub struct Computations(OrdSet<(Triple, u64, Inputs)>);

pub fn inputs_of(rule: &Rule, bindings: &[Option<TermId>]) -> Inputs {
    rule.step_inputs().map(|variable| bindings[usize::from(variable)]).collect()
}

impl Computations {
    pub fn insert(&mut self, conclusion: Triple, rule: &Rule, inputs: Inputs) {
        self.0.insert((conclusion, rule.id, inputs));
    }

    /// The inputs from which a rule has computed a triple.
    pub fn inputs(&self, conclusion: Triple, rule: &Rule) -> impl Iterator<Item = &Inputs> {
        let range = (conclusion, rule.id, Inputs::new())..(conclusion, rule.id + 1, Inputs::new());
        self.0.range(range).map(|(.., inputs)| inputs)
    }

    /// Forgets a triple that no rule concludes any more.
    pub fn remove(&mut self, conclusion: Triple) {
        let range = (conclusion, 0, Inputs::new())..(conclusion, u64::MAX, Inputs::new());
        let entries: Vec<_> = self.0.range(range).cloned().collect();
        entries.iter().for_each(|entry| _ = self.0.remove(entry));
    }
}
