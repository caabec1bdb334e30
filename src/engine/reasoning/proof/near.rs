//! The rule that came nearest to concluding a missing triple, and the premise that it lacked.

use std::cell::Cell;

use super::{Prover, unify};
use crate::engine::budget;
use crate::engine::graph::{Pattern, Query, Scope, Slot, TermId, Triple, bind, resolve};
use crate::engine::reasoning::rule::{Role, Rule};
use crate::model::{Ground, ProofStep};

/// Rules tried for one missing triple, with those for their own missing premises.
const MAX_TRIES: usize = 2000;
const DEEPEST: usize = 5;
/// Of a premise's matches.
const MAX_BRANCHES: usize = 4;
const MAX_VALUES: usize = 5;

struct Near<'a> {
    rule: &'a Rule,
    held: Vec<Triple>,
    /// `None` if all its patterns match, so that it is a condition that fails.
    lacked: Option<(Query, Option<Box<Near<'a>>>)>,
    /// How many of the event's triples it uses, with the rules below it.
    used: usize,
}

struct Seeker<'a, 'p> {
    prover: &'p Prover<'a>,
    tries: Cell<usize>,
}

type Bindings = Vec<Option<TermId>>;

impl<'a> Seeker<'a, '_> {
    fn may_try(&self) -> bool {
        self.tries.replace(self.tries.get() + 1) < MAX_TRIES
    }

    fn count(&self, query: Query, scope: Scope) -> usize {
        self.prover.event.view().count_by_value(query, scope)
    }

    fn used(&self, held: &[Triple]) -> usize {
        held.iter().filter(|triple| self.count(triple.map(Some), Scope::Top) > 0).count()
    }

    /// Only a rule that uses some of the event is near. `trail` has what is being sought above it.
    fn nearest(&self, query: Query, trail: &[Query]) -> Option<Near<'a>> {
        if trail.len() == DEEPEST || trail.contains(&query) {
            return None;
        }
        let trail = [trail, &[query]].concat();
        // Equality could give anything.
        let is_particular = |rule: &Rule| rule.role == Role::Data && !rule.name.starts_with("eq-");
        let rules = self.prover.rules_for(query).into_iter();
        let tried = rules.filter(|(rule, _)| is_particular(rule)).filter_map(|(rule, head)| {
            let bindings = unify(rule, head, query).filter(|_| self.may_try())?;
            let (held, lacked) = self.furthest(rule.logic.body.iter().collect(), bindings);
            if lacked.is_none() && rule.steps.is_empty() {
                return None;
            }
            let lacked = lacked.map(|query| (query, self.nearest(query, &trail).map(Box::new)));
            let below = lacked.iter().flat_map(|(_, near)| near).map(|near| near.used).sum::<usize>();
            Some(Near { rule, used: self.used(&held) + below, held, lacked })
        });
        tried.filter(|near| near.used > 0).min_by_key(|near| std::cmp::Reverse(near.used))
    }

    /// Matches what it can of a body from what is bound, the event's triples first, and gives a pattern that is left.
    fn furthest(&self, mut open: Vec<&Pattern>, bindings: Bindings) -> (Vec<Triple>, Option<Query>) {
        budget::charge(open.len() as u64);
        let is_tied = |pattern: &Pattern| {
            pattern.iter().any(|slot| matches!(slot, Slot::Variable(_)) && slot.value(&bindings).is_some())
        };
        open.sort_by_key(|pattern| {
            let count = |scope| self.count(resolve(pattern, &bindings), scope);
            (!is_tied(pattern), count(Scope::Top) == 0, count(Scope::Both) == 0, count(Scope::Both))
        });
        let Some((next, rest)) = open.split_first() else { return (Vec::new(), None) };
        let query = resolve(next, &bindings);
        let matches = [Scope::Top, Scope::Base].map(|scope| self.prover.event.view().matching_by_value(query, scope));
        let ways = matches.into_iter().flatten().take(MAX_BRANCHES).filter_map(|triple| {
            let mut bindings = bindings.clone();
            let as_asked = [triple[0], triple[1], query[2].unwrap_or(triple[2])];
            (self.may_try() && bind(next, as_asked, &mut bindings)).then_some(())?;
            let (held, lacked) = self.furthest(rest.to_vec(), bindings);
            Some(([&[triple], &held[..]].concat(), lacked))
        });
        ways.max_by_key(|(held, _)| held.len()).unwrap_or((Vec::new(), Some(query)))
    }
}

impl<'a> Prover<'a> {
    /// What there is in place of the triples that a query asks for, and the rule that nearly gave one.
    /// In the query, `None` is a variable, and `Some(None)` a term that neither the event nor the knowledge has.
    pub fn explain_missing(
        &mut self,
        statement: String,
        [subject, predicate, object]: [Option<Option<TermId>>; 3],
    ) -> ProofStep {
        let instead = subject.flatten().zip(predicate.flatten()).and_then(|(s, p)| self.values(s, p));
        let reason = format!("the pattern `{statement}` has no solution{}", instead.unwrap_or_default());
        let step = ProofStep::new(Ground::Pattern, statement, false).with_reason(reason);
        let query = [subject, predicate, object];
        let is_known = !query.contains(&Some(None)) && predicate.is_some();
        let seeker = Seeker { prover: self, tries: Cell::new(0) };
        match is_known.then(|| seeker.nearest(query.map(Option::flatten), &[])).flatten() {
            Some(near) => self.nearly(step, near),
            None => step,
        }
    }

    fn values(&self, subject: TermId, predicate: TermId) -> Option<String> {
        let view = self.event.view();
        let mut values: Vec<_> = view.objects(subject, predicate).inspect(|_| budget::charge(1)).collect();
        values.retain(|id| !(view.term(*id).is_blank_node() && view.is_in_base(*id)));
        // The stated ones are the oldest.
        let (first, others) = values.split_last()?;
        let shown = others.iter().rev().take(MAX_VALUES - 1).map(|id| format!(", {}", self.names.id(*id)));
        let more = if values.len() > MAX_VALUES { ", …" } else { "" };
        Some(format!(
            "; there is `{}{}{more}`",
            self.names.triple([subject, predicate, *first]),
            shown.collect::<String>()
        ))
    }

    /// The values that a rule's conditions may have read.
    fn literals_in(&self, triples: &[Triple]) -> String {
        let valued = triples.iter().filter(|[.., object]| self.event.view().term(*object).is_literal());
        let shown: Vec<_> = valued.take(MAX_VALUES).map(|triple| format!("`{}`", self.names.triple(*triple))).collect();
        if shown.is_empty() { String::new() } else { format!(", with {}", shown.join(", ")) }
    }

    fn nearly(&mut self, step: ProofStep, Near { rule, held, lacked, .. }: Near<'a>) -> ProofStep {
        let mut because: Vec<_> = held.iter().chain(&rule.axiom).map(|triple| self.prove(*triple)).collect();
        let origin = match rule.axiom.first() {
            Some(axiom) => format!("`{}`", self.names.triple(*axiom)),
            None => rule.name.to_string(),
        };
        because.push(match lacked {
            Some((query, near)) => {
                let statement = self.names.query(query);
                let reason = format!("`{}` would follow from {origin} if there were `{statement}`", step.statement);
                let lacked = ProofStep::new(Ground::Pattern, statement, false).with_reason(reason);
                near.into_iter().fold(lacked, |lacked, near| self.nearly(lacked, *near))
            }
            None => {
                ProofStep::new(Ground::Condition, "the rule's conditions and computations", false).with_reason(format!(
                    "the patterns of {origin} match, but its conditions and computations do not give `{}`{}",
                    step.statement,
                    self.literals_in(&held)
                ))
            }
        });
        ProofStep { rule: Some(rule.name.to_string()), document: self.document_of(rule), ..step.with_premises(because) }
    }
}
