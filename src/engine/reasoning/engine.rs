//! Applies rules to a layer until nothing new follows.
//!
//! Evaluation is semi-naive: the layer's rows are the work queue, and each is matched once against
//! the patterns that it could set off.

use hashbrown::DefaultHashBuilder;
use indexmap::{IndexMap, IndexSet};
use oxigraph::model::Term;

use super::findings::Findings;
use super::join::Join;
use super::program::Program;
use super::rule::{Role, Rule};
use crate::engine::graph::vocabulary::{owl, rdf, show};
use crate::engine::graph::{
    HashedTerm, Layer, Scope, ScratchTerms, Statements, TermId, Triple, View, datatypes, record_terms, resolve,
    text_length,
};
use crate::engine::sparql::Evaluator;
use crate::model::{Error, Result};

/// A computed term counts once for this many bytes of it.
pub const BYTES_PER_TERM: usize = 64;

/// How far reasoning may go.
pub struct Bounds {
    pub triples: usize,
    /// The flag that sets `triples`.
    pub flag: &'static str,
    /// Only a rule that computes new terms can go on for ever; this is how many it may compute.
    pub computed_terms: usize,
}

impl Bounds {
    /// What reasoning over a document adds to `computed_terms`.
    pub fn terms_for(statements: &Statements) -> usize {
        20_000 + 10 * (statements.len() + statements.text_length() / BYTES_PER_TERM)
    }
}

pub struct Engine<'a> {
    pub base: Option<&'a Layer>,
    pub layer: &'a mut Layer,
    pub findings: &'a mut Findings,
    pub evaluator: &'a Evaluator,
    pub bounds: Bounds,
}

impl Engine<'_> {
    /// Follows up the layer's rows from `next` on, and those that follow from them.
    pub fn saturate(&mut self, programs: &[&Program], next: &mut usize) -> Result<()> {
        let mut derived = IndexSet::default();
        while let Some(triple) = self.layer.row(*next) {
            *next += 1;
            self.generalise(triple);
            for program in programs {
                for (rule, pattern) in program.triggers(triple, View::new(self.base, self.layer)) {
                    self.fire(rule, Some((*pattern, triple)), &mut derived)?;
                }
            }
        }
        Ok(())
    }

    /// A vocabulary's class and fields lie below the plain ones. Their names say so, and no axiom need.
    fn generalise(&mut self, mut triple: Triple) {
        let place = if triple[1] == rdf::TYPE { 2 } else { 1 };
        if let Some(plain) = record_terms::above(View::new(self.base, self.layer).term(triple[place]), place == 2) {
            triple[place] = self.layer.intern(self.base, &plain);
            self.layer.insert(self.base, triple);
        }
    }

    /// Applies a new rule to all that is there.
    pub fn apply(&mut self, rule: &Rule) -> Result<()> {
        self.fire(rule, None, &mut IndexSet::default())
    }

    fn fire(
        &mut self,
        rule: &Rule,
        seed: Option<(usize, Triple)>,
        derived: &mut IndexSet<Triple, DefaultHashBuilder>,
    ) -> Result<()> {
        let terms = ScratchTerms::new(View::new(self.base, self.layer));
        let room = self.bounds.triples.saturating_sub(self.layer.len());
        let known = if self.base.is_some() { Scope::Base } else { Scope::Both };
        let findings = &mut self.findings;
        let conclude = |bindings: &[Option<TermId>]| {
            let mut contradict = |detail: &str| findings.contradict(rule, bindings, terms.view, detail);
            if rule.logic.head.is_empty() {
                contradict("");
            }
            for pattern in &rule.logic.head {
                let [Some(s), Some(p), Some(o)] = resolve(pattern, bindings) else { continue };
                // Most conclusions are known already.
                if terms.view.contains([s, p, o]) {
                    continue;
                }
                // An axiom's own spelling of a value that is there would have the value counted twice.
                let is_from_axiom = !rule.axiom.is_empty() && pattern[2].term().is_some();
                if is_from_axiom && p != rdf::TYPE && terms.view.count_by_value([s, p, o].map(Some), Scope::Both) > 0 {
                    continue;
                }
                match judge([s, p, o], &terms) {
                    Verdict::Holds => drop(derived.insert([s, p, o])),
                    Verdict::NotKept => {}
                    Verdict::Contradiction(detail) => contradict(&detail),
                }
            }
            derived.len() <= room
        };
        Join::new(rule, (&rule.logic.body, terms.view), &terms, self.evaluator, known, conclude).run(seed);
        if derived.is_empty() {
            return Ok(());
        }
        if derived.len() > room {
            let Bounds { triples, flag, .. } = self.bounds;
            return Err(Error::over_limit(format!(
                "with its entailments it has more than {triples} triples ({flag}); the last rule to add some was {}",
                rule.name
            )));
        }
        let computed = derived.iter().flatten().filter(|id| terms.is_computed(**id));
        let computed: IndexMap<_, _, DefaultHashBuilder> = computed.map(|id| (*id, terms.hashed(*id))).collect();
        self.keep(rule, derived, computed)
    }

    fn keep(
        &mut self,
        rule: &Rule,
        derived: &mut IndexSet<Triple, DefaultHashBuilder>,
        computed: IndexMap<TermId, HashedTerm, DefaultHashBuilder>,
    ) -> Result<()> {
        let weight = computed.values().map(|term| 1 + text_length(term.term()) / BYTES_PER_TERM).sum();
        self.bounds.computed_terms = self.bounds.computed_terms.checked_sub(weight).ok_or_else(|| {
            Error::invalid(format!(
                "{} keeps computing new values, and seems never to end; bound it with a condition",
                rule.name
            ))
        })?;
        for triple in derived.iter() {
            let triple = triple.map(|id| computed.get(&id).map_or(id, |term| self.layer.intern(self.base, term)));
            self.layer.insert(self.base, triple);
            if rule.role == Role::Shortcut {
                self.findings.shortcuts.insert(triple);
            }
        }
        // Clearing a table costs its capacity, which one large firing would leave to all the small ones.
        if derived.len() > 64 {
            *derived = IndexSet::default();
        }
        derived.clear();
        Ok(())
    }
}

enum Verdict {
    Holds,
    /// True of everything, or not an RDF triple.
    NotKept,
    Contradiction(String),
}

fn judge([subject, predicate, object]: Triple, terms: &ScratchTerms<'_>) -> Verdict {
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
            _ => Verdict::NotKept,
        };
    }
    match predicate {
        rdf::TYPE if object == owl::THING => Verdict::NotKept,
        rdf::TYPE => Verdict::Holds,
        owl::SAME_AS if subject == object || is_literal(object) => Verdict::NotKept,
        _ if terms.inspect(predicate, Term::is_named_node) => Verdict::Holds,
        _ => Verdict::NotKept,
    }
}
