//! The one form that OWL axioms, SWRL rules and CONSTRUCT rules are all compiled to.
//!
//! A rule is a Datalog rule over triples: wherever all patterns of the *body* match, the patterns of the *head* hold.
//! *Guards* are cheap tests on ids, and *steps* evaluate SPARQL expressions. Rules are immutable plain data.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::engine::graph::vocabulary::{owl, rdf, rdfs};
use crate::engine::graph::{HashedTerm, Pattern, Slot, TermId, Triple, resolve};
use crate::engine::sparql::Expression;
use crate::model::{Error, Result, Timestamp};

/// The most steps that a rule may have. The join tracks them in the bits of a `u64`.
const MAX_STEPS: usize = 64;
/// The most patterns that a rule's body may have. The join recurses once for each.
pub const MAX_PATTERNS: usize = 256;
/// Estimates of memory, which include the entries in the indexes of rules.
const BYTES_PER_RULE: usize = 500;
const BYTES_PER_PATTERN: usize = 100;

/// A rule whose terms are the ids of one graph.
#[derive(Debug, Clone)]
pub struct Rule {
    /// Tells the rule from every other in this process.
    pub id: u64,
    /// Whether it was made from axioms, and so lasts only as long as they do.
    pub is_specialised: bool,
    /// If it reads `NOW()`, the value of that for the triples of the knowledge.
    pub now: Option<Timestamp>,
    /// If the rule says that a property is transitive, its pattern from the subject of the head. That pattern is matched
    /// only with edges, and not with [shortcuts](crate::engine::graph::Layer::is_shortcut). The closure is the same, but
    /// each pair on a path is then found once, and not once for each node between them.
    pub edge_pattern: Option<usize>,
    /// What messages and proofs call the rule.
    pub name: Arc<str>,
    /// The triples of the axiom that the rule is specialised from. Empty for a fixed rule, or one that a document
    /// states.
    pub axiom: Box<[Triple]>,
    pub role: Role,
    pub logic: Logic,
    pub steps: Arc<[Step]>,
    /// The number of variables.
    pub variables: usize,
    /// Whether the join may have to tell if two literals have the same value. Most rules need not, and are matched by
    /// ids alone.
    pub compares_values: bool,
}

/// Where a rule runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Runs on the knowledge and on every event.
    Data,
    /// Derives axioms from axioms, in the knowledge alone. If it has no head it finds contradictions, in events too.
    Schema,
    /// As `Schema`, but the axioms that it derives need no rules of their own. For example, the rules of
    /// `A subClassOf B` and `B subClassOf C` already cover `A subClassOf C`.
    RedundantAxioms,
}

/// A rule's patterns and guards. Two rules that are specialised from axioms are the same if this is equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Logic {
    pub body: Vec<Pattern>,
    pub guards: Vec<Guard>,
    /// Empty if the body is a contradiction.
    pub head: Vec<Pattern>,
}

/// A cheap test on the bindings. It passes while its variables are unbound, so the join can try it at every level.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Guard {
    /// The two terms are not the same.
    Differ(Slot, Slot),
    /// The term is one of these.
    Among(Slot, Arc<BTreeSet<TermId>>),
    /// The term is a literal whose value lies in this datatype.
    InDatatype(Slot, HashedTerm),
    /// The term has the value of one of these canonical terms.
    OneOf(Slot, Arc<BTreeSet<TermId>>),
    /// The term's value is known, and is that of none of these canonical terms.
    NoneOf(Slot, Arc<BTreeSet<TermId>>),
    /// The triple is in the knowledge, not only in the event.
    Known(Pattern),
}

/// A computation, which the join runs as soon as its inputs are bound.
#[derive(Debug, Clone)]
pub enum Step {
    /// As SPARQL's FILTER.
    Filter(Expression),
    /// As SPARQL's BIND: an error leaves the variable unbound.
    Bind(Expression, u16),
    /// Binds the variable to each part of a text in turn.
    Tokenize { text: Expression, separator: Expression, into: u16 },
    /// Binds the variable to a blank node that is the same whenever the inputs are (a Skolem term). So finding a
    /// solution twice does not make two nodes.
    Blank { seed: String, inputs: Vec<u16>, into: u16 },
}

impl Step {
    /// Whether it may give another result for another spelling of a value.
    pub fn reads_spelling(&self) -> bool {
        matches!(self, Self::Filter(expression) | Self::Bind(expression, _) if expression.reads_spelling())
    }

    fn output(&self) -> Option<u16> {
        match self {
            Self::Filter(_) => None,
            Self::Bind(_, into) | Self::Tokenize { into, .. } | Self::Blank { into, .. } => Some(*into),
        }
    }

    fn reads(&self, variable: u16) -> bool {
        !self.is_ready(|input| input != variable)
    }

    /// Whether all of the step's inputs are bound.
    pub fn is_ready(&self, is_bound: impl Fn(u16) -> bool) -> bool {
        match self {
            Self::Filter(expression) | Self::Bind(expression, _) => expression.slots().all(is_bound),
            Self::Tokenize { text, separator, .. } => text.slots().chain(separator.slots()).all(is_bound),
            Self::Blank { inputs, .. } => inputs.iter().copied().all(is_bound),
        }
    }
}

impl Logic {
    /// An estimate of the memory that a rule with this logic takes.
    pub fn bytes(&self) -> usize {
        let values = self.guards.iter().map(|guard| match guard {
            Guard::OneOf(_, values) | Guard::NoneOf(_, values) => values.len(),
            _ => 0,
        });
        BYTES_PER_RULE + BYTES_PER_PATTERN * (self.body.len() + self.head.len()) + 8 * values.sum::<usize>()
    }

    /// Computes [`Rule::edge_pattern`].
    fn edge_pattern(&self, steps: &[Step]) -> Option<usize> {
        let (&[one, other], &[[x, Slot::Term(p), z]]) = (&self.body[..], &self.head[..]) else { return None };
        // Some conclusions with these properties are not stored, or are shortcuts of another kind.
        let is_plain = ![owl::SAME_AS, rdf::TYPE, rdfs::DOMAIN, rdfs::RANGE].contains(&p);
        (is_plain && self.guards.is_empty() && steps.is_empty()).then_some(())?;
        [(one, other), (other, one)].into_iter().position(|(first, second)| {
            let y = first[2];
            let are_distinct = [x, y, z].iter().all(|slot| slot.variable().is_some()) && x != y && y != z && x != z;
            are_distinct && first == [x, p.into(), y] && second == [y, p.into(), z]
        })
    }

    /// Computes [`Rule::compares_values`]. In doubt it is true, which only costs time.
    fn compares_values(&self, steps: &[Step]) -> bool {
        let may_be_a_literal = |slot: Slot| self.body.iter().all(|[s, p, _]| *s != slot && *p != slot);
        let is_compared = |(index, &[_, predicate, object]): (usize, &Pattern)| match object {
            Slot::Term(_) => predicate != Slot::Term(rdf::TYPE),
            Slot::Variable(variable) => {
                let is_shared = self.body[..index].iter().any(|earlier| earlier[2] == object);
                (is_shared || steps.iter().any(|step| step.output() == Some(variable))) && may_be_a_literal(object)
            }
        };
        self.guards.iter().any(|guard| matches!(guard, Guard::OneOf(..) | Guard::NoneOf(..)))
            || self.body.iter().enumerate().any(is_compared)
    }
}

fn next_rule_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Rule {
    /// Whether its conclusions are [shortcuts](crate::engine::graph::Layer::is_shortcut).
    pub(super) fn makes_shortcuts(&self) -> bool {
        self.role == Role::RedundantAxioms || self.edge_pattern.is_some()
    }

    pub(super) fn is_in_body(&self, variable: u16) -> bool {
        self.logic.body.iter().flatten().any(|slot| *slot == Slot::Variable(variable))
    }

    /// Whether a pattern of its head has a variable that only a step gives a value.
    #[inline]
    pub(super) fn computes(&self, head: &Pattern) -> bool {
        !self.steps.is_empty() && head.iter().filter_map(Slot::variable).any(|variable| !self.is_in_body(variable))
    }

    /// The variables of its patterns that its steps read.
    pub(super) fn step_inputs(&self) -> impl Iterator<Item = u16> {
        (0..self.variables as u16).filter(|it| self.is_in_body(*it) && self.steps.iter().any(|step| step.reads(*it)))
    }

    /// The same rule, with `NOW()` at another time.
    pub fn at(&self, now: Timestamp) -> Self {
        Self { id: next_rule_id(), now: Some(now), ..self.clone() }
    }

    /// Whether the rule derives facts in events, and is not one of those that copy triples along `owl:sameAs`. The
    /// specification's names for those begin with `eq-`.
    pub(super) fn is_data_rule_other_than_equality(&self) -> bool {
        self.role == Role::Data && !self.name.starts_with("eq-")
    }

    /// The fact that the body's pattern at `index` matched in a solution, with its object spelt as it is in the graph.
    /// If the rule [compares values](Self::compares_values), that may differ from the variable's spelling, so the
    /// solution holds each pattern's object after the variables.
    pub fn premise<const N: usize>(
        &self,
        index: usize,
        pattern: &[Slot; N],
        solution: &[Option<TermId>],
    ) -> [Option<TermId>; N] {
        let mut fact = resolve(pattern, solution);
        fact[2] = solution.get(self.variables + index).copied().flatten().or(fact[2]);
        fact
    }

    /// The triples that the body matched in a solution.
    pub fn premises(&self, bindings: &[Option<TermId>]) -> Vec<Triple> {
        let body = self.logic.body.iter().enumerate().map(|(index, pattern)| self.premise(index, pattern, bindings));
        body.filter_map(|[s, p, o]| Some([s?, p?, o?])).collect()
    }

    /// A rule of OWL, which has no steps.
    pub fn specialised(name: &str, role: Role, logic: Logic) -> Self {
        let slots = logic.body.iter().flatten();
        let last = slots.filter_map(Slot::variable).max();
        Self {
            id: next_rule_id(),
            is_specialised: false,
            now: None,
            edge_pattern: logic.edge_pattern(&[]),
            name: name.into(),
            axiom: Box::default(),
            role,
            compares_values: logic.compares_values(&[]),
            logic,
            steps: Arc::default(),
            variables: last.map_or(0, |v| usize::from(v) + 1),
        }
    }
}

/// A rule as a document states it, before its terms have ids.
#[derive(Debug, Clone, Default)]
pub struct ParsedRule {
    pub name: String,
    pub body: Vec<Pattern<HashedTerm>>,
    /// Variables whose values must lie in a datatype, each with the datatype.
    pub ranges: Vec<(u16, HashedTerm)>,
    /// Variables whose values must be among some canonical terms.
    pub enumerations: Vec<(u16, Vec<HashedTerm>)>,
    pub steps: Vec<Step>,
    pub head: Vec<Pattern<HashedTerm>>,
    pub variables: usize,
    pub uses_now: bool,
}

impl ParsedRule {
    /// Refuses a rule that is too large for the join.
    pub fn validated(self) -> Result<Self> {
        if self.steps.len() > MAX_STEPS || self.body.len() > MAX_PATTERNS {
            return Err(Error::over_limit(format!(
                "a rule may have {MAX_PATTERNS} triple patterns, and {MAX_STEPS} conditions and computations"
            )));
        }
        Ok(self)
    }

    /// The rule on the ids of one graph, which `intern` gives out.
    pub fn encode(&self, mut intern: impl FnMut(&HashedTerm) -> TermId) -> Rule {
        let mut ground = |patterns: &[Pattern<HashedTerm>]| -> Vec<Pattern> {
            patterns.iter().map(|pattern| pattern.each_ref().map(|slot| slot.map(&mut intern))).collect()
        };
        let body = ground(&self.body);
        let head = ground(&self.head);
        let enumerations = self.enumerations.iter().map(|(variable, values)| {
            Guard::OneOf(Slot::Variable(*variable), Arc::new(values.iter().map(&mut intern).collect()))
        });
        let ranges = self
            .ranges
            .iter()
            .map(|(variable, datatype)| Guard::InDatatype(Slot::Variable(*variable), datatype.clone()));
        let logic = Logic { body, guards: ranges.chain(enumerations).collect(), head };
        Rule {
            id: next_rule_id(),
            is_specialised: false,
            now: self.uses_now.then(crate::model::now),
            edge_pattern: logic.edge_pattern(&self.steps),
            name: self.name.as_str().into(),
            axiom: Box::default(),
            role: if self.head.is_empty() { Role::Schema } else { Role::Data },
            compares_values: logic.compares_values(&self.steps),
            logic,
            steps: self.steps.as_slice().into(),
            variables: self.variables,
        }
    }
}
