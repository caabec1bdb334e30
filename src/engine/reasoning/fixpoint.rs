//! Applies rules to a layer until nothing new follows, by semi-naive evaluation.
//!
//! Naive evaluation would run every rule over the whole graph again and again. Semi-naive evaluation looks only for
//! solutions that use a new triple. A layer keeps its rows in the order of insertion, so the rows are the work queue:
//!
//! 1. Take the next row, and look up the rules that have a body pattern which it could match.
//! 2. For each, bind that pattern to the row, and join the rest of the body against the whole graph.
//! 3. Append the conclusions that are new. They are taken in their turn.
//!
//! With a transitive `:p` and `:a :p :b` known, the row `:b :p :c` appends `:a :p :c`. That row adds nothing when its
//! turn comes, the queue is empty, and the layer is at its fixpoint.
//!
//! Three limits stop rules that run away: the number of triples, the number of computed terms, and the step budget.
//!
//! # Concurrency
//!
//! A [`Reasoner`] has exclusive use of the layer that it extends, and only reads the base and the rules. After an error
//! or an overrun the layer is incomplete, and the caller drops it.

use hashbrown::DefaultHashBuilder;
use indexmap::{IndexMap, IndexSet};
use oxigraph::model::Term;

use super::findings::Findings;
use super::join::Join;
use super::program::{Program, Trigger};
use super::rule::{Role, Rule};
use crate::engine::budget;
use crate::engine::graph::vocabulary::{owl, rdf, show};
use crate::engine::graph::{
    HashedTerm, Layer, Scope, ScratchTerms, Statements, TermId, Triple, View, datatypes, record_terms, resolve,
    text_length,
};
use crate::engine::sparql::Evaluator;
use crate::model::{Error, Result};

/// Against the limit on computed terms, every this many bytes of a term's text count as one more term.
pub const TEXT_BYTES_PER_COMPUTED_TERM: usize = 64;
/// The reasoner's step budget, for each triple that the limit allows.
const STEPS_PER_TRIPLE: u64 = 100;
/// The step budget is computed for at least this many triples, even if the limit on triples is lower.
const MIN_BUDGETED_TRIPLES: u64 = 10_000;

/// The limits on one run of the reasoner.
pub struct ReasoningLimits {
    /// How many triples the layer may have.
    pub triples: usize,
    /// The command-line flag that sets `triples`, for error messages.
    pub flag: &'static str,
    /// How many more terms rules may compute. Only a rule that computes new terms can go on for ever.
    pub computed_terms: usize,
}

impl ReasoningLimits {
    /// How many computed terms a document or an event adds to the allowance.
    pub fn computed_terms_for(statements: &Statements) -> usize {
        20_000 + 10 * (statements.len() + statements.text_length() / TEXT_BYTES_PER_COMPUTED_TERM)
    }
}

/// Runs reasoning under the step budget that goes with a limit on triples, which `flag` sets.
pub fn within_step_budget(max_triples: usize, flag: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut steps = (max_triples as u64).max(MIN_BUDGETED_TRIPLES).saturating_mul(STEPS_PER_TRIPLE);
    budget::run(&mut steps, work).unwrap_or_else(|_| {
        Err(Error::over_limit(format!(
            "reasoning over it takes more than {STEPS_PER_TRIPLE} steps for each triple that {flag} allows"
        )))
    })
}

/// One run of the reasoner over one layer.
pub struct Reasoner<'a> {
    /// The knowledge, if `layer` is an event's.
    pub base: Option<&'a Layer>,
    pub layer: &'a mut Layer,
    pub findings: &'a mut Findings,
    pub evaluator: &'a Evaluator,
    pub limits: ReasoningLimits,
}

/// A new triple, and the index of the body pattern that it is to match.
#[derive(Clone, Copy)]
struct Seed {
    pattern: usize,
    triple: Triple,
}

impl Reasoner<'_> {
    /// Processes the layer's rows from `next` on, including those that it adds, and leaves `next` at the end.
    pub fn saturate(&mut self, programs: &[&Program], next: &mut usize) -> Result<()> {
        let mut derived = IndexSet::default();
        while let Some(triple) = self.layer.row(*next) {
            *next += 1;
            add_plain_form(self.layer, self.base, triple);
            for program in programs {
                for Trigger { rule, pattern, .. } in program.triggers(triple, View::new(self.base, self.layer)) {
                    self.fire(rule, Some(Seed { pattern: *pattern, triple }), &mut derived)?;
                }
            }
        }
        Ok(())
    }

    /// Applies a new rule to the whole graph, since the rows that were processed before it did not trigger it.
    pub fn apply(&mut self, rule: &Rule) -> Result<()> {
        self.fire(rule, None, &mut IndexSet::default())
    }

    /// Adds the conclusions of a rule's solutions: those that use the seed or, without one, all. `derived` is an empty
    /// buffer that firings share.
    fn fire(
        &mut self,
        rule: &Rule,
        seed: Option<Seed>,
        derived: &mut IndexSet<Triple, DefaultHashBuilder>,
    ) -> Result<()> {
        let terms = ScratchTerms::new(View::new(self.base, self.layer));
        let max_derived = self.limits.triples.saturating_sub(self.layer.len());
        let known_scope = if self.base.is_some() { Scope::Base } else { Scope::Both };
        let findings = &mut self.findings;
        let conclude = |bindings: &[Option<TermId>]| {
            let mut contradict = |detail: &str| findings.record_contradiction(rule, bindings, terms.view, detail);
            if rule.logic.head.is_empty() {
                contradict("");
            }
            for pattern in &rule.logic.head {
                let [Some(s), Some(p), Some(o)] = resolve(pattern, bindings) else { continue };
                // Most conclusions are known already.
                if terms.view.contains([s, p, o]) {
                    continue;
                }
                // If the value is there in another spelling, adding the axiom's spelling would have it counted twice.
                let is_from_axiom = !rule.axiom.is_empty() && pattern[2].term().is_some();
                if is_from_axiom && p != rdf::TYPE && terms.view.count_by_value([s, p, o].map(Some), Scope::Both) > 0 {
                    continue;
                }
                match check_conclusion([s, p, o], &terms) {
                    Verdict::Store => drop(derived.insert([s, p, o])),
                    Verdict::Discard => {}
                    Verdict::Contradiction(detail) => contradict(&detail),
                }
            }
            derived.len() <= max_derived
        };
        let join = Join::new(rule, (&rule.logic.body, terms.view), &terms, self.evaluator, known_scope, conclude);
        match seed {
            Some(Seed { pattern, triple }) => join.run_from(pattern, triple),
            None => join.run_all(),
        }
        if derived.is_empty() {
            return Ok(());
        }
        if derived.len() > max_derived {
            let ReasoningLimits { triples, flag, .. } = self.limits;
            return Err(Error::over_limit(format!(
                "with its entailments it has more than {triples} triples ({flag}); the last rule to add some was {}",
                rule.name
            )));
        }
        let computed = derived.iter().flatten().filter(|id| terms.is_computed(**id));
        let computed: IndexMap<_, _, DefaultHashBuilder> = computed.map(|id| (*id, terms.hashed(*id))).collect();
        self.insert_derived(rule, derived, computed)
    }

    /// Moves a firing's conclusions into the layer, and gives the terms that it computed lasting ids.
    fn insert_derived(
        &mut self,
        rule: &Rule,
        derived: &mut IndexSet<Triple, DefaultHashBuilder>,
        computed: IndexMap<TermId, HashedTerm, DefaultHashBuilder>,
    ) -> Result<()> {
        let weight = computed.values().map(|term| 1 + text_length(term.term()) / TEXT_BYTES_PER_COMPUTED_TERM).sum();
        self.limits.computed_terms = self.limits.computed_terms.checked_sub(weight).ok_or_else(|| {
            Error::invalid(format!(
                "{} keeps computing new values, and seems never to end; bound it with a condition",
                rule.name
            ))
        })?;
        for triple in derived.iter() {
            let triple = triple.map(|id| computed.get(&id).map_or(id, |term| self.layer.intern(self.base, term)));
            self.layer.insert(self.base, triple);
            if rule.role == Role::RedundantAxioms {
                self.findings.redundant_axioms.insert(triple);
            }
        }
        // Clearing a table takes time by its capacity, so one large firing would slow all later small ones.
        if derived.len() > 64 {
            *derived = IndexSet::default();
        }
        derived.clear();
        Ok(())
    }
}

/// Adds the plain form of a triple that uses a vocabulary's class or field. The IRIs alone say that those lie below the
/// plain ones, so no axiom is needed.
pub fn add_plain_form(layer: &mut Layer, base: Option<&Layer>, mut triple: Triple) {
    let position = if triple[1] == rdf::TYPE { 2 } else { 1 };
    let term = View::new(base, layer).term(triple[position]);
    if let Some(plain) = record_terms::plain_superterm(term, position == 2) {
        triple[position] = layer.intern(base, &plain);
        layer.insert(base, triple);
    }
}

/// What to do with a rule's conclusion.
enum Verdict {
    Store,
    /// It is true of everything, or is not an RDF triple.
    Discard,
    /// It cannot be true. The text says why, and continues the rule's name in the report.
    Contradiction(String),
}

/// A conclusion about a literal is checked against its value, and is never stored.
fn check_conclusion([subject, predicate, object]: Triple, terms: &ScratchTerms<'_>) -> Verdict {
    let is_literal = |id| terms.inspect(id, Term::is_literal);
    if is_literal(subject) {
        let value = terms.hashed(subject);
        let other = terms.hashed(object);
        let value = value.term();
        let other = other.term();
        return match predicate {
            rdf::TYPE if datatypes::contains(other, value) == Some(false) => {
                Verdict::Contradiction(format!(", and {} is not of type {}", show(value), show(other)))
            }
            owl::SAME_AS if datatypes::differ(value, other) => {
                Verdict::Contradiction(", and the values differ".to_owned())
            }
            _ => Verdict::Discard,
        };
    }
    match predicate {
        rdf::TYPE if object == owl::THING => Verdict::Discard,
        rdf::TYPE => Verdict::Store,
        owl::SAME_AS if subject == object || is_literal(object) => Verdict::Discard,
        _ if terms.inspect(predicate, Term::is_named_node) => Verdict::Store,
        _ => Verdict::Discard,
    }
}
