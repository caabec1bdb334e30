//! The one form that every rule is compiled to.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::graph::{Hashed, Pattern, Slot, TermId, Triple, resolve};
use crate::model::{Error, Result};
use crate::sparql::Expression;

/// The join keeps the steps that it has taken in one word, and recurses for each pattern.
const MOST_STEPS: usize = 64;
pub const MOST_PATTERNS: usize = 256;

#[derive(Debug, Clone)]
pub struct Rule {
    /// How messages call it.
    pub name: Arc<str>,
    /// The triples that it is specialised from.
    pub axiom: Box<[Triple]>,
    pub role: Role,
    pub logic: Logic,
    pub steps: Arc<[Step]>,
    pub variables: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Runs on the knowledge and on every event.
    Data,
    /// Derives axioms from axioms, on the knowledge alone; or finds contradictions, in events too.
    Schema,
    /// As `Schema`, and what it derives needs no rule of its own: its premises' rules cover it.
    Shortcut,
}

/// What identifies a rule that is specialised from an axiom.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Logic {
    pub body: Vec<Pattern>,
    pub guards: Vec<Guard>,
    /// Empty if the body is a contradiction.
    pub head: Vec<Pattern>,
}

/// A cheap test, which passes while its variables are unbound.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Guard {
    Differ(Slot, Slot),
    Among(Slot, Arc<BTreeSet<TermId>>),
    InDatatype(Slot, Hashed),
    /// The triple is in the knowledge, not only in the event.
    Known(Pattern),
}

/// A computation, taken as soon as its inputs are bound.
#[derive(Debug, Clone)]
pub enum Step {
    Filter(Expression),
    /// As SPARQL's BIND: an error leaves the variable unbound.
    Bind(Expression, u16),
    /// Binds the variable to each part of a text in turn.
    Tokenize {
        text: Expression,
        separator: Expression,
        into: u16,
    },
    /// Binds the variable to a blank node that is the same whenever the inputs are.
    Blank {
        seed: String,
        inputs: Vec<u16>,
        into: u16,
    },
}

impl Step {
    pub fn is_ready(&self, bindings: &[Option<TermId>]) -> bool {
        let is_bound = |slot: u16| bindings[usize::from(slot)].is_some();
        match self {
            Self::Filter(expression) | Self::Bind(expression, _) => expression.slots().all(is_bound),
            Self::Tokenize { text, separator, .. } => text.slots().chain(separator.slots()).all(is_bound),
            Self::Blank { inputs, .. } => inputs.iter().copied().all(is_bound),
        }
    }
}

impl Rule {
    /// The triples that its body has matched.
    pub fn premises(&self, bindings: &[Option<TermId>]) -> Vec<Triple> {
        let body = self.logic.body.iter().map(|pattern| resolve(pattern, bindings));
        body.filter_map(|[s, p, o]| Some([s?, p?, o?])).collect()
    }

    pub fn specialised(name: &str, role: Role, logic: Logic) -> Self {
        let slots = logic.body.iter().flatten();
        let last = slots.filter_map(Slot::variable).max();
        Self {
            name: name.into(),
            axiom: Box::default(),
            role,
            logic,
            steps: Arc::default(),
            variables: last.map_or(0, |v| usize::from(v) + 1),
        }
    }
}

/// A rule as a document states it, before its terms have ids.
#[derive(Debug, Clone, Default)]
pub struct StatedRule {
    pub name: String,
    pub body: Vec<Pattern<Hashed>>,
    /// Variables whose values must lie in a datatype.
    pub ranges: Vec<(u16, Hashed)>,
    pub steps: Vec<Step>,
    pub head: Vec<Pattern<Hashed>>,
    pub variables: usize,
}

impl StatedRule {
    pub fn checked(self) -> Result<Self> {
        if self.steps.len() > MOST_STEPS || self.body.len() > MOST_PATTERNS {
            return Err(Error::over_limit(format!(
                "a rule may have {MOST_PATTERNS} triple patterns, and {MOST_STEPS} conditions and computations"
            )));
        }
        Ok(self)
    }

    pub fn grounded(&self, mut intern: impl FnMut(&Hashed) -> TermId) -> Rule {
        let mut ground = |patterns: &[Pattern<Hashed>]| -> Vec<Pattern> {
            patterns.iter().map(|pattern| pattern.each_ref().map(|slot| slot.map(&mut intern))).collect()
        };
        let guards = self
            .ranges
            .iter()
            .map(|(variable, datatype)| Guard::InDatatype(Slot::Variable(*variable), datatype.clone()));
        Rule {
            name: self.name.as_str().into(),
            axiom: Box::default(),
            role: if self.head.is_empty() { Role::Schema } else { Role::Data },
            logic: Logic { body: ground(&self.body), guards: guards.collect(), head: ground(&self.head) },
            steps: self.steps.as_slice().into(),
            variables: self.variables,
        }
    }
}
