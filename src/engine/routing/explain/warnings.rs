//! Warnings about what is likely to keep a subscription from firing as its owner intends.
//!
//! Each search has a small budget, so the absence of a warning proves nothing.

use indexmap::IndexMap;
use oxigraph::model::{NamedNode, vocab};
use spargebra::algebra::{GraphPattern, PropertyPathExpression as Path};
use spargebra::term::{NamedNodePattern, TermPattern};

use crate::engine::budget::{self, OwnerBudgets};
use crate::engine::filter::Catalogue;
use crate::engine::graph::vocabulary::iri;
use crate::engine::graph::{TermFormatter, record_terms};
use crate::engine::matching::{holds_without_event, with_large_stack};
use crate::engine::reasoning::Knowledge;
use crate::engine::routing::entries::{ConsumerEntry, SubscriptionEntry};
use crate::engine::routing::routes::{CandidateRoute, NoRouteReason};
use crate::engine::routing::snapshot::VisibleRegistry;
use crate::engine::sparql::walk::Node;
use crate::engine::sparql::{self, Evaluator};
use crate::model::{Kind, Limits, Peer, Status, nearest, now, suggestion};

const BUDGET_STEPS: u64 = 20_000;
const MAX_TERMS: usize = 10;
const MAX_ROUTES_TRIED: usize = 200;

fn limits() -> Limits {
    Limits { subscription_budget: BUDGET_STEPS, owner_budget: BUDGET_STEPS, ..Limits::DEFAULT.for_stored_data() }
}

/// The IRIs in a query's patterns, each with whether it is used as a class or a property.
fn terms(pattern: &GraphPattern) -> IndexMap<&NamedNode, bool> {
    fn named(term: &TermPattern) -> Option<&NamedNode> {
        if let TermPattern::NamedNode(iri) = term { Some(iri) } else { None }
    }
    let mut terms = IndexMap::new();
    let mut add = |iri, is_class_or_property| *terms.entry(iri).or_default() |= is_class_or_property;
    for part in Node::Pattern(pattern).patterns() {
        if let GraphPattern::Bgp { patterns } = part {
            for triple in patterns {
                let property = if let NamedNodePattern::NamedNode(iri) = &triple.predicate { Some(iri) } else { None };
                let is_typing = property.is_some_and(|it| *it == vocab::rdf::TYPE);
                let places = [(named(&triple.subject), false), (property, true), (named(&triple.object), is_typing)];
                for (iri, is_class_or_property) in places {
                    if let Some(iri) = iri {
                        add(iri, is_class_or_property);
                    }
                }
            }
        }
        let GraphPattern::Path { subject, path, object } = part else { continue };
        [subject, object].into_iter().filter_map(named).for_each(|iri| add(iri, false));
        let mut paths = vec![path];
        while let Some(path) = paths.pop() {
            match path {
                Path::NamedNode(iri) => add(iri, true),
                Path::NegatedPropertySet(iris) => iris.iter().for_each(|iri| add(iri, true)),
                Path::Sequence(a, b) | Path::Alternative(a, b) => paths.extend([&**b, &**a]),
                Path::Reverse(it) | Path::ZeroOrMore(it) | Path::OneOrMore(it) | Path::ZeroOrOne(it) => paths.push(it),
            }
        }
    }
    terms
}

impl VisibleRegistry<'_> {
    /// Warns of unknown terms in a subscription's SPARQL query, and of a query that the knowledge alone satisfies.
    pub fn query_warnings(&self, subscription: &SubscriptionEntry) -> Vec<String> {
        let Some(query) = subscription.spec.sparql.as_deref() else { return Vec::new() };
        let labels = self.snapshot.labels_of_subscription(subscription).filter(|label| self.reader.passes(label));
        let knowledge = self.snapshot.knowledge.view(&labels);
        let view = knowledge.view();
        let limits = limits();
        with_large_stack(|| {
            let Ok(split) = sparql::parse_split(query, &limits) else { return Vec::new() };
            let names = TermFormatter::new(view, Some(query));
            let terms = terms(&split.where_clause);
            let unknown =
                terms.iter().filter(|(term, _)| knowledge.find(&iri(term.as_str())).is_none()).take(MAX_TERMS);
            let mut warnings: Vec<_> = unknown
                .filter_map(|(term, is_class_or_property)| {
                    self.unknown_term_warning(term.as_str(), *is_class_or_property, &knowledge, &names)
                })
                .collect();
            let is_satisfied = || holds_without_event(query, view, &Evaluator::at(now()), &limits).unwrap_or(false);
            if !terms.is_empty()
                && knowledge.triples() > 0
                && budget::run(&mut { BUDGET_STEPS }, is_satisfied).unwrap_or(false)
            {
                warnings.push("the background knowledge already satisfies the query, so it fires only on an event that adds a solution, or whose subject is in one".to_owned());
            }
            warnings
        })
    }

    /// The warning for an IRI that the knowledge does not have. Events may name any individual, so an individual gets a
    /// warning only if it looks like a misspelt class or property.
    fn unknown_term_warning(
        &self,
        term: &str,
        is_class_or_property: bool,
        knowledge: &Knowledge,
        names: &TermFormatter<'_>,
    ) -> Option<String> {
        let shown = names.iri(term);
        if let Some((id, name)) = record_terms::split_iri(term) {
            let Some(vocabulary) = id.parse().ok().and_then(|id| self.vocabulary(&id)) else {
                return Some(format!("{shown} is of a vocabulary that is not there"));
            };
            let paths = vocabulary.outline.paths();
            let fields = paths.keys().filter_map(|path| path.rsplit('.').next()).chain(["Record"]);
            let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
            let is_known = paths.keys().any(|path| path.ends_with(&*name))
                && nearest(&name, fields.clone()).is_none_or(|it| it == name);
            return (!is_known && name != "Record")
                .then(|| format!("the vocabulary `{id}` names no field `{name}`; {}", suggestion(&name, fields)));
        }
        if term.starts_with("urn:infod:") {
            return None;
        }
        match knowledge.lexicon().nearest(term) {
            Some(known) if is_class_or_property || known.eq_ignore_ascii_case(term) => {
                Some(format!("no ontology knows {shown}; did you mean {}?", names.iri(known)))
            }
            _ => is_class_or_property.then(|| {
                format!("no ontology knows {shown}, so it is found only in events that state it in so many words")
            }),
        }
    }

    /// Warns if none of a subscription's candidate routes that the reader may see is a route.
    pub fn no_route_warning(&self, subscription: &SubscriptionEntry) -> Option<String> {
        let snapshot = self.snapshot;
        let limits = limits();
        let may_spread =
            |peer: &Peer| subscription.spec.sources.is_none() && subscription.spec.extras().mode.includes(peer.mode);
        if subscription.spec.status(now()) != Status::Active || snapshot.peers.iter().any(|it| may_spread(&it.spec)) {
            return None;
        }
        let consumers = snapshot.consumers_of(subscription);
        let named = subscription.spec.sources.as_ref().map(|_| snapshot.sources_of(subscription));
        let all = snapshot.sources.iter().map(|entry| &**entry).take_while(|_| named.is_none());
        let sources = named.iter().flatten().copied().chain(all).take_while(|_| !consumers.is_empty());
        let candidates = sources.flat_map(|source| {
            consumers
                .iter()
                .map(move |it| snapshot.candidate_route(source, Some(subscription), it).observed_by(&self.reader))
        });
        let mut budgets = OwnerBudgets::new(&limits);
        let mut first = None;
        for (index, candidate) in candidates.filter(|candidate| self.reader.passes(&candidate.label())).enumerate() {
            // There is no warning if a candidate is a route or may be one, or if there are too many to try.
            let cause = match candidate.has_active_source() {
                _ if index >= MAX_ROUTES_TRIED => return None,
                true => self.describe_reason(&candidate, candidate.no_route_reason(&mut budgets)?)?,
                false => "the source's owner may not publish at present".to_owned(),
            };
            first.get_or_insert_with(|| {
                format!("from `{}` to `{}`, {cause}", candidate.source.meta.id, candidate.consumer.meta.id)
            });
        }
        let is_visible = |entry: &&ConsumerEntry| self.is_visible(Kind::Consumer, &entry.meta.id);
        let lacking =
            if consumers.iter().any(is_visible) { "there is no data source" } else { "no consumer is open to it" };
        Some(format!("it has no route, so nothing reaches it yet: {}", first.as_deref().unwrap_or(lacking)))
    }

    fn describe_reason(&self, candidate: &CandidateRoute<'_>, reason: NoRouteReason<'_>) -> Option<String> {
        Some(match reason {
            NoRouteReason::Inactive | NoRouteReason::Overrun => return None,
            NoRouteReason::Vocabulary => "the source's records are not of its vocabulary".to_owned(),
            NoRouteReason::Label => candidate.why_label_blocks(&self.snapshot.source_event_label(candidate.source))?,
            NoRouteReason::FailedCheck(failed) => candidate.describe_failure(&failed, self),
        })
    }
}
