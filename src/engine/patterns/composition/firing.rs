//! Finds the firings that a new member of the window causes. It takes two steps.
//!
//! 1. **Join.** Each of the member's facts is bound to each pattern that it fits, and the reasoner's join matches the
//!    other patterns against the window and the knowledge.
//! 2. **Derive.** Several events may support each fact of a solution, under different labels. The solution fires once
//!    for each minimal combination of restrictions, so that every reader who may see enough events gets it. A
//!    combination is left out if its readers could already have derived the solution from older members.
//!
//! This only reads the window, so an overrun of the budget leaves nothing half changed.

use std::ops::RangeInclusive;

use indexmap::IndexSet;
use oxigraph::model::{NamedNode, NamedOrBlankNode, Triple};

use super::facts::FactId;
use super::window::{AccessRestriction, Member, MemberId, Window};
use crate::engine::access::Policy;
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Scope, ScratchTerms, Slot, TermId, resolve, text_length};
use crate::engine::reasoning::{FactSource, Join, Knowledge};
use crate::engine::sparql::Evaluator;
use crate::model::collections::hash;
use crate::model::{Label, Timestamp};

/// The cost in steps of making an event from a solution, apart from its text.
const STEPS_PER_FIRING: u64 = 100;

/// One solution of a composition's rule, from which a composite event is made.
#[derive(Clone)]
pub struct Firing<'a> {
    /// The CONSTRUCT template, filled in.
    pub triples: Vec<Triple>,
    /// The events that the solution rests on, in the order of their arrival.
    pub inputs: Vec<&'a Member>,
    /// The join of the inputs' labels.
    pub label: Label,
    /// A hash of the values of the variables. It is the same under every view of the knowledge.
    pub solution: u64,
}

/// The knowledge and the window as one dataset, with the term ids of one join.
#[derive(Clone, Copy)]
struct Dataset<'a> {
    window: &'a Window,
    terms: &'a ScratchTerms<'a>,
    default_graph: TermId,
}

impl<'a> Dataset<'a> {
    fn in_window(self, index: usize, query: [Option<TermId>; 4]) -> &'a [FactId] {
        self.window
            .facts
            .candidates(self.window.plan.form_of[index], query.map(|id| Some(self.terms.hashed(id?).digest())))
    }

    fn ids(self, fact: FactId) -> Option<[TermId; 4]> {
        Some(self.window.facts.get(fact)?.1.each_ref().map(|term| self.terms.intern(term.clone())))
    }
}

impl FactSource<4> for Dataset<'_> {
    fn count(self, index: usize, query @ [s, p, o, graph]: [Option<TermId>; 4]) -> usize {
        let known =
            if graph == Some(self.default_graph) { self.terms.view.count_by_value([s, p, o], Scope::Both) } else { 0 };
        known + self.in_window(index, query).len()
    }

    fn matching(
        self,
        index: usize,
        query @ [s, p, o, graph]: [Option<TermId>; 4],
    ) -> impl Iterator<Item = [TermId; 4]> {
        let known =
            (graph == Some(self.default_graph)).then(|| self.terms.view.matching_by_value([s, p, o], Scope::Both));
        let known = known.into_iter().flatten().map(move |[s, p, o]| [s, p, o, self.default_graph]);
        known.chain(self.in_window(index, query).iter().filter_map(move |fact| self.ids(*fact)))
    }
}

/// One way to support all the facts of a solution.
struct Derivation<'a> {
    /// The join of the inputs' restrictions.
    restriction: AccessRestriction,
    inputs: Vec<&'a Member>,
}

/// Works out the derivations in which one new member takes part.
struct NewMember<'a> {
    window: &'a Window,
    member: &'a Member,
    policy: &'a Policy,
    /// The times, in milliseconds, of the earlier members that it may be composed with.
    before: RangeInclusive<i64>,
    /// The times of the later members that it may be composed with. There are some only if it arrived out of order.
    after: RangeInclusive<i64>,
}

impl<'a> NewMember<'a> {
    fn restriction(&self, class: u64) -> &'a AccessRestriction {
        &self.window.classes[&class].restriction
    }

    /// Whether another member within `times` supports the fact, and is visible to everyone who passes `restriction`.
    /// Another spelling of the same value counts too, unless the rule can tell spellings apart.
    fn is_old(&self, fact: FactId, restriction: &AccessRestriction, times: &RangeInclusive<i64>) -> bool {
        let Window { plan, facts, .. } = self.window;
        self.has_other_support(fact, restriction, times)
            || (!plan.rule.steps.iter().any(|step| step.reads_spelling())
                && facts.respellings(fact).any(|other| self.has_other_support(other, restriction, times)))
    }

    fn has_other_support(&self, fact: FactId, restriction: &AccessRestriction, times: &RangeInclusive<i64>) -> bool {
        let mut classes = self.window.classes_of(fact).inspect(|_| budget::charge(2));
        classes.any(|class| {
            self.window.supporters(fact, class, times.clone()).any(|other| other != self.member.key)
                && restriction.covers(self.restriction(class), self.policy)
        })
    }

    /// The least restricted ways to support all the facts with the new member and others, leaving out those whose
    /// readers have had the solution before.
    fn derivations(&self, facts: &[FactId]) -> Vec<Derivation<'a>> {
        let window = self.window;
        let policy = self.policy;
        let restriction = self.restriction(self.member.class).clone();
        let mut derivations = vec![Derivation { restriction, inputs: vec![self.member] }];
        for &fact in facts.iter().filter(|fact| self.member.facts.binary_search(fact).is_err()) {
            let nearest = |class| {
                window
                    .supporters(fact, class, self.before.clone())
                    .next_back()
                    .or_else(|| window.supporters(fact, class, self.after.clone()).next())
            };
            let supporters: Vec<_> =
                window.classes_of(fact).filter_map(nearest).map(|key| &window.members[&key]).collect();
            let mut extended: Vec<Derivation<'a>> = Vec::new();
            for (Derivation { restriction, inputs }, supporter) in derivations
                .iter()
                .flat_map(|derivation| supporters.iter().map(move |supporter| (derivation, *supporter)))
            {
                budget::charge(4 + 2 * extended.len() as u64);
                let restriction = restriction.joined(self.restriction(supporter.class), policy);
                if !extended.iter().any(|other| restriction.covers(&other.restriction, policy)) {
                    extended.retain(|other| !other.restriction.covers(&restriction, policy));
                    extended.push(Derivation { restriction, inputs: [&inputs[..], &[supporter]].concat() });
                }
            }
            derivations = extended;
        }
        // Older members have already fired this solution if they support all its facts within one window's length.
        let mut starts = vec![*self.before.start()];
        if *self.before.end() != window.latest {
            let earlier = |fact: FactId, class| {
                window.supporters(fact, class, self.before.clone()).rfind(|other| *other != self.member.key)
            };
            let earlier =
                facts.iter().flat_map(|&fact| window.classes_of(fact).filter_map(move |class| earlier(fact, class)));
            starts.extend(earlier.map(|key| window.members[&key].time.as_millisecond()).chain([*self.after.start()]));
        }
        let has_fired = |restriction: &AccessRestriction, start: i64| {
            facts.iter().all(|fact| self.is_old(*fact, restriction, &(start..=start + window.plan.window)))
        };
        derivations.retain(|derivation| !starts.iter().any(|start| has_fired(&derivation.restriction, *start)));
        derivations.iter_mut().for_each(|derivation| remove_redundant_inputs(&mut derivation.inputs, facts));
        derivations
    }
}

/// Removes the inputs whose facts the others support too, and sorts the rest by arrival. The first input is the new
/// member, and always stays.
fn remove_redundant_inputs(inputs: &mut Vec<&Member>, facts: &[FactId]) {
    budget::charge((inputs.len().pow(2) * facts.len() / 8) as u64);
    for index in (1..inputs.len()).rev() {
        let spare = inputs.remove(index);
        if !facts.iter().all(|fact| inputs.iter().any(|input| input.facts.binary_search(fact).is_ok())) {
            inputs.insert(index, spare);
        }
    }
    inputs.sort_by_key(|input| input.key);
    inputs.dedup_by_key(|input| input.key.position);
}

/// Fills in one pattern of the template. `None` if the result is not a valid RDF triple.
fn triple(pattern: &[Slot; 3], bindings: &[Option<TermId>], terms: &ScratchTerms<'_>) -> Option<Triple> {
    let [s, p, o] = resolve(pattern, bindings).map(|id| Some(terms.hashed(id?).term().clone()));
    let s = s?;
    let p = p?;
    let o = o?;
    budget::charge_bytes([&s, &p, &o].map(text_length).iter().sum());
    Some(Triple::new(NamedOrBlankNode::try_from(s).ok()?, NamedNode::try_from(p).ok()?, o))
}

impl Window {
    /// The firings caused by the member that was just added, under a view of the knowledge. Call it inside [`budget::run`].
    pub fn fire<'a>(
        &'a self,
        key: MemberId,
        knowledge: &Knowledge,
        now: Timestamp,
        policy: &'a Policy,
    ) -> Vec<Firing<'a>> {
        let Some(member) = self.members.get(&key) else { return Vec::new() };
        let plan = &*self.plan;
        let time = member.time.as_millisecond();
        let new_member = NewMember {
            window: self,
            member,
            policy,
            before: time - plan.window..=time,
            after: time..=time + plan.window,
        };
        let terms = ScratchTerms::new(knowledge.view());
        let evaluator = Evaluator::at(now);
        let intern = |term: &HashedTerm| terms.intern(term.clone());
        let rule = plan.rule.encode(intern);
        let dataset = Dataset { window: self, terms: &terms, default_graph: intern(&plan.default_graph) };
        let body: Vec<_> = plan.body.iter().map(|pattern| pattern.each_ref().map(|slot| slot.map(intern))).collect();

        let mut solutions = IndexSet::new();
        for &fact in &member.facts {
            // Events often repeat facts about their subjects, and a repeated fact alone gives no new solution.
            if time == self.latest && new_member.is_old(fact, new_member.restriction(member.class), &new_member.before)
            {
                continue;
            }
            let Some(((form, _), ids)) = self.facts.get(fact).zip(dataset.ids(fact)) else { continue };
            for index in (0..body.len()).filter(|index| plan.form_of[*index] == form) {
                let keep = |bindings: &[Option<TermId>]| {
                    budget::charge(bindings.len() as u64);
                    solutions.insert(bindings.to_vec());
                    true
                };
                Join::new(&rule, (&body, dataset), &terms, &evaluator, Scope::Both, keep).run_from(index, ids);
            }
        }

        let mut firings = Vec::new();
        for bindings in solutions {
            // A premise that the knowledge has needs no support.
            let fact = |(index, pattern): (usize, &[Slot; 4])| {
                let [s, p, o, graph] = rule.premise(index, pattern, &bindings);
                (graph != Some(dataset.default_graph) || !terms.view.contains([s?, p?, o?])).then_some(())?;
                self.facts.find(plan.form_of[index], &[s?, p?, o?, graph?].map(|id| terms.hashed(id)))
            };
            let facts: Vec<_> = body.iter().enumerate().filter_map(fact).collect();
            let solution = hash(Vec::from_iter(bindings.iter().map(|id| id.map(|id| terms.hashed(id).digest()))));
            for Derivation { restriction: AccessRestriction { label, .. }, inputs } in new_member.derivations(&facts) {
                budget::charge(
                    STEPS_PER_FIRING + inputs.iter().map(|input| input.lineage.ancestors.len() as u64).sum::<u64>(),
                );
                let triples: IndexSet<_> =
                    rule.logic.head.iter().filter_map(|pattern| triple(pattern, &bindings, &terms)).collect();
                firings.extend((!triples.is_empty()).then(|| Firing {
                    triples: triples.into_iter().collect(),
                    inputs,
                    label,
                    solution,
                }));
            }
        }
        firings
    }
}
