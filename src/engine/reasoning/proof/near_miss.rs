//! Explains why a triple does not hold, by the rule that came nearest to concluding it and the premise that it lacked.
//!
//! The search is bounded backward chaining. For each rule whose head fits the missing triple, it matches as much of the
//! body as it can, and then explains the first missing premise in the same way. The nearest miss is the one that uses
//! most of the event's triples. The result reads like "`:t1 a :Heavy` would follow from this rule if there were
//! `:t1 :kg ?`".

use std::cell::Cell;

use super::Prover;
use crate::engine::budget;
use crate::engine::graph::{Pattern, Query, Scope, Slot, TermId, Triple, bind, resolve};
use crate::engine::reasoning::derivation::unify;
use crate::engine::reasoning::rule::Rule;
use crate::model::{Ground, ProofStep};

/// How many rules and matches are tried for one missing triple, including those for its missing premises.
const MAX_TRIES: usize = 2000;
const MAX_DEPTH: usize = 5;
/// How many of a premise's matches are followed.
const MAX_BRANCHES: usize = 4;
/// How many values a message lists.
const MAX_VALUES: usize = 5;

/// A rule whose body matches in part.
struct NearMiss<'a> {
    rule: &'a Rule,
    /// The triples that its body did match.
    matched: Vec<Triple>,
    /// `None` if all its patterns match, so that it is a condition that fails.
    missing: Option<MissingPremise<'a>>,
    /// How many of the event's triples it uses, together with the rules below it.
    event_triples: usize,
}

/// A pattern of a rule's body that has no match.
struct MissingPremise<'a> {
    query: Query,
    /// The rule that came nearest to concluding it.
    near_miss: Option<Box<NearMiss<'a>>>,
}

/// How far a rule's body can be matched.
struct PartialMatch {
    matched: Vec<Triple>,
    /// The pattern at which matching failed, if it did.
    missing: Option<Query>,
}

struct NearMissSearch<'a, 'p> {
    prover: &'p Prover<'a>,
    tries: Cell<usize>,
}

type Bindings = Vec<Option<TermId>>;

impl<'a> NearMissSearch<'a, '_> {
    /// Counts one try, and returns whether it is within [`MAX_TRIES`].
    fn may_try(&self) -> bool {
        self.tries.replace(self.tries.get() + 1) < MAX_TRIES
    }

    fn count(&self, query: Query, scope: Scope) -> usize {
        self.prover.event.view().count_by_value(query, scope)
    }

    fn count_event_triples(&self, matched: &[Triple]) -> usize {
        matched.iter().filter(|triple| self.count(triple.map(Some), Scope::Top) > 0).count()
    }

    /// The nearest miss for a query. A rule that uses nothing of the event does not count. `ancestors` holds the
    /// queries that are being explained further up, so that the search does not go in a circle.
    fn nearest(&self, query: Query, ancestors: &[Query]) -> Option<NearMiss<'a>> {
        if ancestors.len() == MAX_DEPTH || ancestors.contains(&query) {
            return None;
        }
        let ancestors = [ancestors, &[query]].concat();
        // The rules of equality could conclude any triple, so they explain nothing.
        let rules = self
            .prover
            .event
            .knowledge()
            .rules_concluding(query)
            .filter(|(rule, _)| rule.is_data_rule_other_than_equality());
        let tried = rules.filter_map(|(rule, head)| {
            let bindings = unify(rule, head, query).filter(|_| self.may_try())?;
            let PartialMatch { matched, missing } = self.match_furthest(rule.logic.body.iter().collect(), bindings);
            if missing.is_none() && rule.steps.is_empty() {
                return None;
            }
            let missing =
                missing.map(|query| MissingPremise { query, near_miss: self.nearest(query, &ancestors).map(Box::new) });
            let below = missing
                .iter()
                .flat_map(|premise| &premise.near_miss)
                .map(|near_miss| near_miss.event_triples)
                .sum::<usize>();
            Some(NearMiss { rule, event_triples: self.count_event_triples(&matched) + below, matched, missing })
        });
        tried
            .filter(|near_miss| near_miss.event_triples > 0)
            .min_by_key(|near_miss| std::cmp::Reverse(near_miss.event_triples))
    }

    /// Matches as many of a body's patterns as it can under the bindings, and prefers the event's triples.
    fn match_furthest(&self, mut unmatched: Vec<&Pattern>, bindings: Bindings) -> PartialMatch {
        budget::charge(unmatched.len() as u64);
        let has_bound_variable = |pattern: &Pattern| {
            pattern.iter().any(|slot| matches!(slot, Slot::Variable(_)) && slot.value(&bindings).is_some())
        };
        // Patterns that have a bound variable come first, then those that the event matches, then those with fewest
        // matches.
        unmatched.sort_by_key(|pattern| {
            let count = |scope| self.count(resolve(pattern, &bindings), scope);
            (!has_bound_variable(pattern), count(Scope::Top) == 0, count(Scope::Both) == 0, count(Scope::Both))
        });
        let Some((next, rest)) = unmatched.split_first() else {
            return PartialMatch { matched: Vec::new(), missing: None };
        };
        let query = resolve(next, &bindings);
        let matches = [Scope::Top, Scope::Base].map(|scope| self.prover.event.view().matching_by_value(query, scope));
        let branches = matches.into_iter().flatten().take(MAX_BRANCHES).filter_map(|triple| {
            let mut bindings = bindings.clone();
            let as_asked = [triple[0], triple[1], query[2].unwrap_or(triple[2])];
            (self.may_try() && bind(next, as_asked, &mut bindings)).then_some(())?;
            let PartialMatch { matched, missing } = self.match_furthest(rest.to_vec(), bindings);
            Some(PartialMatch { matched: [&[triple], &matched[..]].concat(), missing })
        });
        branches
            .max_by_key(|partial| partial.matched.len())
            .unwrap_or(PartialMatch { matched: Vec::new(), missing: Some(query) })
    }
}

impl<'a> Prover<'a> {
    /// Explains why a pattern has no match: what the graph has instead, and which rule nearly concluded a match.
    ///
    /// In the pattern, `None` is a variable, and `Some(None)` is a term that neither the event nor the knowledge has.
    pub fn explain_missing(
        &mut self,
        statement: String,
        [subject, predicate, object]: [Option<Option<TermId>>; 3],
    ) -> ProofStep {
        let instead = subject.flatten().zip(predicate.flatten()).and_then(|(s, p)| self.describe_values(s, p));
        let reason = format!("the pattern `{statement}` has no solution{}", instead.unwrap_or_default());
        let step = ProofStep::new(Ground::Pattern, statement, false).with_reason(reason);
        let query = [subject, predicate, object];
        let is_known = !query.contains(&Some(None)) && predicate.is_some();
        let search = NearMissSearch { prover: self, tries: Cell::new(0) };
        match is_known.then(|| search.nearest(query.map(Option::flatten), &[])).flatten() {
            Some(near_miss) => self.add_near_miss(step, near_miss),
            None => step,
        }
    }

    /// Lists the values that a subject does have for a predicate, as the end of a sentence.
    fn describe_values(&self, subject: TermId, predicate: TermId) -> Option<String> {
        let view = self.event.view();
        let mut values: Vec<_> = view.objects(subject, predicate).inspect(|_| budget::charge(1)).collect();
        values.retain(|id| !(view.term(*id).is_blank_node() && view.is_in_base(*id)));
        // The values come newest first, and the stated ones are the oldest, so they are listed from the end.
        let (first, others) = values.split_last()?;
        let shown = others.iter().rev().take(MAX_VALUES - 1).map(|id| format!(", {}", self.names.id(*id)));
        let more = if values.len() > MAX_VALUES { ", …" } else { "" };
        Some(format!(
            "; there is `{}{}{more}`",
            self.names.triple([subject, predicate, *first]),
            shown.collect::<String>()
        ))
    }

    /// Lists the values that a rule's conditions may have read, as the end of a sentence.
    fn describe_literals(&self, triples: &[Triple]) -> String {
        let valued = triples.iter().filter(|[.., object]| self.event.view().term(*object).is_literal());
        let shown: Vec<_> = valued.take(MAX_VALUES).map(|triple| format!("`{}`", self.names.triple(*triple))).collect();
        if shown.is_empty() { String::new() } else { format!(", with {}", shown.join(", ")) }
    }

    /// Adds a near miss to the step of the triple that it would have concluded.
    fn add_near_miss(&mut self, step: ProofStep, NearMiss { rule, matched, missing, .. }: NearMiss<'a>) -> ProofStep {
        let mut because: Vec<_> = matched.iter().chain(&rule.axiom).map(|triple| self.prove(*triple)).collect();
        let origin = match rule.axiom.first() {
            Some(axiom) => format!("`{}`", self.names.triple(*axiom)),
            None => rule.name.to_string(),
        };
        because.push(match missing {
            Some(MissingPremise { query, near_miss }) => {
                let statement = self.names.query(query);
                let reason = format!("`{}` would follow from {origin} if there were `{statement}`", step.statement);
                let missing = ProofStep::new(Ground::Pattern, statement, false).with_reason(reason);
                near_miss.into_iter().fold(missing, |missing, near_miss| self.add_near_miss(missing, *near_miss))
            }
            None => {
                ProofStep::new(Ground::Condition, "the rule's conditions and computations", false).with_reason(format!(
                    "the patterns of {origin} match, but its conditions and computations do not give `{}`{}",
                    step.statement,
                    self.describe_literals(&matched)
                ))
            }
        });
        ProofStep { rule: Some(rule.name.to_string()), document: self.document_of(rule), ..step.with_premises(because) }
    }
}
