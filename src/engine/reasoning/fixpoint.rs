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
//! The rules of transitive properties go first: they take each new row before any other rule takes the next. So what
//! they can derive is known as a [shortcut](Layer::is_shortcut) before another rule adds it as an edge, and their cost
//! stays in step with the size of their closure.
//!
//! Three limits stop rules that run away: the number of triples, the number of computed terms, and the step budget.
//!
//! # Concurrency
//!
//! A [`Reasoner`] has exclusive use of the layer that it extends, and only reads the base and the rules. After an error
//! or an overrun the layer is incomplete, and the caller drops it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use hashbrown::DefaultHashBuilder;
use indexmap::{IndexMap, IndexSet};
use oxigraph::model::Term;

use super::computations::{Computations, inputs_of};
use super::findings::Findings;
use super::join::{Join, RuleFacts};
use super::program::{Program, Trigger};
use super::rule::Rule;
use crate::engine::budget;
use crate::engine::graph::vocabulary::{owl, rdf, show};
use crate::engine::graph::{
    HashedTerm, Layer, Pattern, Scope, ScratchTerms, Statements, TermId, Triple, View, datatypes, record_terms,
    resolve, text_length,
};
use crate::engine::sparql::Evaluator;
use crate::model::{Error, Result, Timestamp};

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
pub fn within_step_budget<T>(max_triples: usize, flag: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut steps = (max_triples as u64).max(MIN_BUDGETED_TRIPLES).saturating_mul(STEPS_PER_TRIPLE);
    budget::run(&mut steps, work).unwrap_or_else(|_| {
        Err(Error::over_limit(format!(
            "reasoning over it takes more than {STEPS_PER_TRIPLE} steps for each triple that {flag} allows"
        )))
    })
}

/// The evaluators of rules' expressions, one for each value of `NOW()`.
pub struct Evaluators {
    usual: Rc<Evaluator>,
    by_time: RefCell<BTreeMap<Timestamp, Rc<Evaluator>>>,
}

impl Evaluators {
    /// `now` is the value of `NOW()` for an event's triples.
    pub fn at(now: Timestamp) -> Self {
        Self { usual: Evaluator::at(now).into(), by_time: RefCell::default() }
    }

    /// For the triples of the knowledge, each rule has a time of its own. So it always concludes the same from them.
    pub fn of(&self, rule: &Rule, is_for_event: bool) -> Rc<Evaluator> {
        match rule.now.filter(|_| !is_for_event) {
            Some(now) => Rc::clone(self.by_time.borrow_mut().entry(now).or_insert_with(|| Evaluator::at(now).into())),
            None => Rc::clone(&self.usual),
        }
    }
}

/// A triple, and the index of the body pattern that it is to match.
#[derive(Clone, Copy)]
pub struct Seed {
    pub pattern: usize,
    pub triple: Triple,
}

/// Calls `each` with the solutions of a rule that use the seed or, without one, with all. It stops when that returns
/// false.
pub fn for_each_solution(
    rule: &Rule,
    seed: Option<Seed>,
    (terms, evaluator): (&ScratchTerms<'_>, &Evaluator),
    known_scope: Scope,
    each: impl FnMut(&[Option<TermId>]) -> bool,
) {
    let view = terms.view;
    let join = Join::new(rule, (&rule.logic.body, RuleFacts::new(rule, view)), terms, evaluator, known_scope, each);
    match seed {
        Some(Seed { pattern, triple })
            if rule.edge_pattern == Some(pattern) && view.count(triple.map(Some), Scope::Edges) == 0 => {}
        Some(Seed { pattern, triple }) => join.run_from(pattern, triple),
        None => join.run_all(),
    }
}

/// One run of the reasoner over one layer.
pub struct Reasoner<'a> {
    /// The knowledge, if `layer` is an event's.
    pub base: Option<&'a Layer>,
    pub layer: &'a mut Layer,
    pub findings: &'a mut Findings,
    /// `None` for an event, from which nothing is ever retracted.
    pub computations: Option<&'a mut Computations>,
    pub programs: &'a [&'a Program],
    pub evaluators: &'a Evaluators,
    pub limits: ReasoningLimits,
    /// The first row that the rules have not been applied to.
    pub next_row: usize,
    /// The same for the rules of transitive properties, which are ahead of the others.
    pub next_transitive_row: usize,
}

/// The new conclusions of one firing. It is a buffer that firings share.
type Conclusions = IndexSet<Triple, DefaultHashBuilder>;

impl Reasoner<'_> {
    /// Applies the rules to the rows that they have not had yet, including those that this adds.
    pub fn saturate(&mut self) -> Result<()> {
        let mut derived = Conclusions::default();
        while self.next_row < self.layer.end() {
            self.close_transitively(&mut derived)?;
            self.next_row += 1;
            let Some(triple) = self.layer.row(self.next_row - 1) else { continue };
            add_plain_form(self.layer, self.base, triple);
            self.fire_triggers(triple, |rule| rule.edge_pattern.is_none(), &mut derived)?;
        }
        Ok(())
    }

    /// Applies the rules to a triple that the layer below has gained.
    pub fn follow(&mut self, triple: Triple) -> Result<()> {
        self.fire_triggers(triple, |_| true, &mut Conclusions::default())
    }

    /// Applies a new rule to the whole graph, since the rows that were processed before it did not trigger it.
    pub fn apply(&mut self, rule: &Rule) -> Result<()> {
        let mut derived = Conclusions::default();
        let mut buffer = Conclusions::default();
        self.derive(rule, None, &mut derived)?;
        // A join finds the newest triples first, and it is the oldest that the others are shortcuts of.
        for triple in derived.into_iter().rev() {
            self.layer.insert_as(self.base, triple, rule.makes_shortcuts());
            self.close_transitively(&mut buffer)?;
        }
        self.check_size(0, rule)
    }

    fn close_transitively(&mut self, derived: &mut Conclusions) -> Result<()> {
        while self.next_transitive_row < self.layer.end() {
            self.next_transitive_row += 1;
            let Some(triple) = self.layer.row(self.next_transitive_row - 1) else { continue };
            for rule in self.programs.iter().filter_map(|program| program.transitive_rule(triple[1])) {
                (0..2).try_for_each(|pattern| self.fire(rule, Seed { pattern, triple }, derived))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn fire_triggers(&mut self, triple: Triple, is_wanted: fn(&Rule) -> bool, derived: &mut Conclusions) -> Result<()> {
        for program in self.programs {
            for Trigger { rule, pattern, .. } in program.triggers(triple, View::new(self.base, self.layer)) {
                if is_wanted(rule) {
                    self.fire(rule, Seed { pattern: *pattern, triple }, derived)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the conclusions of the solutions that use the seed.
    fn fire(&mut self, rule: &Rule, seed: Seed, derived: &mut Conclusions) -> Result<()> {
        self.derive(rule, Some(seed), derived)?;
        if derived.is_empty() {
            return Ok(());
        }
        for triple in derived.iter() {
            self.layer.insert_as(self.base, *triple, rule.makes_shortcuts());
        }
        // Clearing a table takes time by its capacity, so one large firing would slow all later small ones.
        if derived.len() > 64 {
            *derived = Conclusions::default();
        }
        derived.clear();
        Ok(())
    }

    /// Fails if the layer would be over its limit with `more` triples.
    fn check_size(&self, more: usize, rule: &Rule) -> Result<()> {
        let ReasoningLimits { triples, flag, .. } = self.limits;
        if self.layer.len() + more <= triples {
            return Ok(());
        }
        Err(Error::over_limit(format!(
            "with its entailments it has more than {triples} triples ({flag}); the last rule to add some was {}",
            rule.name
        )))
    }

    /// Collects the new conclusions of a rule's solutions: those that use the seed or, without one, all.
    fn derive(&mut self, rule: &Rule, seed: Option<Seed>, derived: &mut Conclusions) -> Result<()> {
        let terms = ScratchTerms::new(View::new(self.base, self.layer));
        let max_derived = self.limits.triples.saturating_sub(self.layer.len());
        let is_for_event = self.base.is_some();
        let findings = &mut self.findings;
        let mut hints = Vec::new();
        let conclude = |bindings: &[Option<TermId>]| {
            let mut contradict = |detail: &str| findings.record(rule, bindings, terms.view, detail);
            if rule.logic.head.is_empty() {
                contradict("");
            }
            for pattern in &rule.logic.head {
                let [Some(s), Some(p), Some(o)] = resolve(pattern, bindings) else { continue };
                // Most conclusions are known already.
                if !terms.view.contains([s, p, o]) {
                    match check_conclusion([s, p, o], &terms) {
                        _ if is_known_by_value(rule, pattern, [s, p, o], terms.view) => continue,
                        Verdict::Store => drop(derived.insert([s, p, o])),
                        Verdict::Discard => continue,
                        Verdict::Contradiction(detail) => {
                            contradict(&detail);
                            continue;
                        }
                    }
                }
                if !is_for_event && rule.computes(pattern) {
                    hints.push(([s, p, o], inputs_of(rule, bindings)));
                }
            }
            derived.len() <= max_derived
        };
        let known_scope = if is_for_event { Scope::Base } else { Scope::Both };
        for_each_solution(rule, seed, (&terms, &self.evaluators.of(rule, is_for_event)), known_scope, conclude);
        if derived.is_empty() && hints.is_empty() {
            return Ok(());
        }
        if !derived.is_empty() {
            self.check_size(derived.len(), rule)?;
        }
        let computed = derived.iter().flatten().filter(|id| terms.is_computed(**id));
        let computed: IndexMap<_, _, DefaultHashBuilder> = computed.map(|id| (*id, terms.hashed(*id))).collect();
        let lasting = self.keep_computed_terms(rule, computed)?;
        let with_lasting_ids = |triple: Triple| triple.map(|id| lasting.get(&id).copied().unwrap_or(id));
        if !lasting.is_empty() {
            *derived = derived.iter().copied().map(with_lasting_ids).collect();
        }
        if let Some(computations) = &mut self.computations {
            hints.into_iter().for_each(|(triple, inputs)| computations.insert(with_lasting_ids(triple), rule, inputs));
        }
        Ok(())
    }

    /// Moves the terms that a firing has computed into the layer, and returns their lasting ids by their temporary ones.
    fn keep_computed_terms(
        &mut self,
        rule: &Rule,
        computed: IndexMap<TermId, HashedTerm, DefaultHashBuilder>,
    ) -> Result<IndexMap<TermId, TermId, DefaultHashBuilder>> {
        let weight = computed.values().map(|term| 1 + text_length(term.term()) / TEXT_BYTES_PER_COMPUTED_TERM).sum();
        self.limits.computed_terms = self.limits.computed_terms.checked_sub(weight).ok_or_else(|| {
            Error::invalid(format!(
                "{} keeps computing new values, and seems never to end; bound it with a condition",
                rule.name
            ))
        })?;
        Ok(computed.into_iter().map(|(id, term)| (id, self.layer.intern(self.base, &term))).collect())
    }
}

/// Whether an axiom's value is there in another spelling. Adding the axiom's own would have it counted twice.
fn is_known_by_value(rule: &Rule, head: &Pattern, triple: Triple, view: View<'_>) -> bool {
    let is_from_axiom = !rule.axiom.is_empty() && head[2].term().is_some();
    is_from_axiom && triple[1] != rdf::TYPE && view.count_by_value(triple.map(Some), Scope::Both) > 0
}

/// If a triple uses a vocabulary's class or field: the position of that, and the plain term above it. The IRIs alone say
/// which that is, so no axiom is needed.
pub fn plain_term(triple: Triple, view: View<'_>) -> Option<(usize, HashedTerm)> {
    let position = if triple[1] == rdf::TYPE { 2 } else { 1 };
    Some((position, record_terms::plain_superterm(view.term(triple[position]), position == 2)?))
}

/// Adds the plain form of a triple that uses a vocabulary's class or field.
pub fn add_plain_form(layer: &mut Layer, base: Option<&Layer>, mut triple: Triple) {
    if let Some((position, plain)) = plain_term(triple, View::new(base, layer)) {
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

/// Whether a triple is added when a rule concludes it. One such as `x owl:sameAs x` is there only if it is stated.
pub fn is_kept_as_conclusion(triple: Triple, view: View<'_>) -> bool {
    matches!(check_conclusion(triple, &ScratchTerms::new(view)), Verdict::Store)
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
