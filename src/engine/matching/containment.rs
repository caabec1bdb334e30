//! Query containment: decides whether a *wide* query matches every event that a *narrow* one matches. For example, `?x
//! a :Vehicle` covers `?x a :Car ; :make :Fiat` if the knowledge says that cars are vehicles.
//!
//! The wide query must be only triple patterns and filters. The test searches for a homomorphism: a mapping of its
//! variables that takes it into an alternative of the narrow query's [spine](super::probes). If each alternative has
//! one, the wide query has a solution whenever the narrow one does. If the knowledge alone gives the wide query no
//! solution, that solution is new, and so it counts.
//!
//! The test is sound but not complete: in doubt, the answer is no. It only reads shared data. It can take exponential
//! time, so call it inside [`budget::run`].

use hashbrown::HashMap;
use oxigraph::model::vocab::rdf::TYPE;
use oxigraph::model::{Literal, NamedNode, Variable};
use spargebra::Query;
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::{TermPattern, TriplePattern};

use super::clause::{Clause, terms_of, with_large_stack};
use super::conditions::Bound;
use super::probes::{as_conjunction, spine};
use super::shape::Conjunction;
use crate::engine::budget;
use crate::engine::graph::vocabulary::{owl, rdfs};
use crate::engine::graph::{HashedTerm, TermId, View};
use crate::engine::scalar::{Scalar, Type};
use crate::engine::sparql::Evaluator;
use crate::engine::sparql::walk::NodeMut;
use crate::model::collections::hash;
use crate::model::{Limits, Result, now};

/// From the wide query's variables to the narrow query's terms.
type Mapping = HashMap<Variable, TermPattern>;

/// A SPARQL query, reduced to what the containment test needs.
pub struct ContainmentQuery {
    /// Each solution of the query is a solution of one of these.
    alternatives: Vec<Conjunction>,
    /// Set if the single alternative is the whole query. It holds an empty query with the same BASE.
    exact: Option<Query>,
}

fn iri(term: &TermPattern) -> Option<&NamedNode> {
    if let TermPattern::NamedNode(iri) = term { Some(iri) } else { None }
}

fn class(triple: &TriplePattern) -> Option<&NamedNode> {
    iri(&triple.object).filter(|_| triple.predicate == NamedNode::from(TYPE).into())
}

/// The superclasses or superproperties of a term, depending on `link`, without those that the reasoner does not derive.
fn ancestors<'a>(term: &TermPattern, link: TermId, view: View<'a>) -> impl Iterator<Item = TermPattern> + use<'a> {
    let id = iri(term).and_then(|iri| view.find(&HashedTerm::new(iri.clone())));
    let all = id.into_iter().flat_map(move |id| view.objects(id, link)).inspect(|_| budget::charge(1));
    all.filter(|id| ![owl::THING, owl::SAME_AS].contains(id)).map(move |id| view.term(id).clone().into())
}

/// Whether one FILTER implies another. A comparison may round both its sides to `f32`, so one bound is tighter than
/// another only if it still is after that rounding.
fn condition_implies(narrow: &Expression, wide: &Expression) -> bool {
    let rough = |end: &Literal| {
        Scalar::of_term(&end.clone().into()).filter(|it| it.kind() == Type::Number)?.magnitude().map(|it| it as f32)
    };
    if narrow == wide {
        return true;
    }
    let (Some(narrow), Some(wide)) = (Bound::of(narrow), Bound::of(wide)) else { return false };
    let is_as_tight = narrow.end == wide.end && (wide.or_equal || !narrow.or_equal);
    let is_tighter = |(a, b): (f32, f32)| if narrow.side.is_gt() { a > b.next_up() } else { a < b.next_down() };
    (narrow.variable, narrow.side) == (wide.variable, wide.side)
        && (is_as_tight || rough(narrow.end).zip(rough(wide.end)).is_some_and(is_tighter))
}

/// The condition with its variables mapped. `None` if one of them does not map to a variable.
fn renamed(condition: &Expression, mapping: &Mapping) -> Option<Expression> {
    let mut condition = condition.clone();
    let mut is_whole = true;
    NodeMut::Expression(&mut condition).rewrite(&mut |node| {
        if let NodeMut::Expression(Expression::Variable(variable) | Expression::Bound(variable)) = node {
            match mapping.get(variable) {
                Some(TermPattern::Variable(other)) => *variable = other.clone(),
                _ => is_whole = false,
            }
        }
    });
    is_whole.then_some(condition)
}

/// Whether `mapping`, which takes the first `done` patterns of `wide` into `narrow`, can be extended to the other
/// patterns and the filters. It backtracks.
fn maps_into(wide: &Conjunction, done: usize, narrow: &Conjunction, mapping: &Mapping, view: View<'_>) -> bool {
    let Some(next) = wide.patterns.get(done) else {
        let holds = |wanted: Expression| narrow.filters.iter().any(|given| condition_implies(given, &wanted));
        return wide.filters.iter().all(|condition| renamed(condition, mapping).is_some_and(holds));
    };
    narrow.patterns.iter().any(|given| {
        budget::charge(4 + mapping.len() as u64);
        let mut mapping = mapping.clone();
        let links = [None, Some(rdfs::SUB_PROPERTY_OF), class(given).and(class(next)).map(|_| rdfs::SUB_CLASS_OF)];
        let fits =
            terms_of(next).into_iter().zip(terms_of(given)).zip(links).all(|((wanted, given), link)| match wanted {
                TermPattern::Variable(variable) => *mapping.entry(variable).or_insert_with(|| given.clone()) == given,
                wanted => {
                    wanted == given || link.is_some_and(|link| ancestors(&given, link, view).any(|it| it == wanted))
                }
            });
        fits && maps_into(wide, done + 1, narrow, &mapping, view)
    })
}

impl ContainmentQuery {
    pub fn parse(text: &str, limits: &Limits) -> Result<Self> {
        with_large_stack(|| {
            let (clause, modifiers) = Clause::parse(text, limits)?;
            Ok(match as_conjunction(&clause.pattern) {
                Some(conjunction) => Self {
                    alternatives: vec![conjunction],
                    exact: modifiers.are_plain().then(|| clause.selecting(GraphPattern::default())),
                },
                None => Self {
                    alternatives: spine(&clause.pattern).unwrap_or_else(|| vec![Conjunction::default()]),
                    exact: None,
                },
            })
        })
    }

    /// Rewrites a query of patterns and filters as a bare ASK with numbered variables, so that equivalent queries tend
    /// to have the same text. Any other query is returned as it is.
    pub fn canonical_text(text: &str, limits: &Limits) -> Result<String> {
        with_large_stack(|| {
            let (clause, _) = Clause::parse(text, limits)?;
            let Some(all) = as_conjunction(&clause.pattern) else { return Ok(text.to_owned()) };
            let mut mapping = Mapping::new();
            let mut body = Vec::new();
            for triple in &all.patterns {
                let [s, p, o] = terms_of(triple).map(|term| match (term, mapping.len()) {
                    (TermPattern::Variable(it), count) => {
                        mapping.entry(it).or_insert(Variable::new_unchecked(format!("v{count}")).into()).clone()
                    }
                    (constant, _) => constant,
                });
                body.push(format!(
                    "{s} {} {o}.",
                    if iri(&p).is_some_and(|it| *it == TYPE) { "a".to_owned() } else { p.to_string() }
                ));
            }
            let filters: Option<Vec<_>> = all.filters.iter().map(|it| renamed(it, &mapping)).collect();
            body.extend(filters.iter().flatten().map(|condition| format!("FILTER({condition})")));
            let plain = format!("ASK {{ {} }}", body.join(" "));
            // Not every expression parses back to what was printed.
            let is_faithful = Self::parse(&plain, limits)
                .is_ok_and(|it| it.exact.is_some() && Some(&it.alternatives[0].filters) == filters.as_ref());
            Ok(if is_faithful { plain } else { text.to_owned() })
        })
    }

    /// Whether this query can be the wide one in [`Self::covers`]: it has only patterns and filters, and the knowledge
    /// alone does not satisfy its patterns.
    pub fn may_cover(&self, knowledge: View<'_>) -> bool {
        let (Some(like), [Conjunction { patterns, .. }]) = (&self.exact, &self.alternatives[..]) else { return false };
        let query = Evaluator::selection(GraphPattern::Bgp { patterns: patterns.clone() }, &[], like);
        let mut is_satisfied = false;
        let found = Evaluator::at(now()).select(query, knowledge, |_| {
            is_satisfied = true;
            false
        });
        found.is_ok() && !is_satisfied
    }

    /// Whether this query matches every event that `narrow` does. The answer is valid only if [`Self::may_cover`] is
    /// true.
    pub fn covers(&self, narrow: &Self, knowledge: View<'_>) -> bool {
        narrow.alternatives.iter().all(|narrow| maps_into(&self.alternatives[0], 0, narrow, &Mapping::new(), knowledge))
    }

    fn patterns(&self) -> impl Iterator<Item = &TriplePattern> {
        self.alternatives.iter().take(1).flat_map(|first| &first.patterns)
    }

    pub fn classes(&self) -> impl Iterator<Item = &NamedNode> {
        self.patterns().filter_map(class)
    }

    /// A digest of the query's most selective constant. Every query that this one covers has it among its [constant
    /// digests](Self::constant_digests), so it serves to find candidates.
    pub fn anchor_digest(&self) -> Option<u64> {
        // A subject is the most selective, or an object that is not a class; then a class; then a predicate.
        let ranked = self.patterns().flat_map(|it| terms_of(it).into_iter().zip([0, 2, u8::from(class(it).is_some())]));
        ranked
            .filter(|(term, _)| !matches!(term, TermPattern::Variable(_)))
            .min_by_key(|(_, rank)| *rank)
            .map(|(term, _)| hash(term))
    }

    /// The digests of the query's constants, and of their superclasses and superproperties.
    pub fn constant_digests(&self, knowledge: View<'_>) -> Vec<u64> {
        let constants = self.patterns().flat_map(terms_of).filter(|term| !matches!(term, TermPattern::Variable(_)));
        let with_ancestors = |term| {
            ancestors(&term, rdfs::SUB_CLASS_OF, knowledge)
                .chain(ancestors(&term, rdfs::SUB_PROPERTY_OF, knowledge))
                .chain([term])
        };
        constants.flat_map(with_ancestors).map(hash).collect()
    }
}
