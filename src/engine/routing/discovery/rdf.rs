//! The registry as RDF, in the terms of `ontologies/infod.ttl`, for SPARQL queries about it.
//!
//! The graph is built for one query and one reader. It holds only the classes and properties that the query can read,
//! of the entries that the reader may see. It never holds a secret or an endpoint.

use std::sync::Arc;

use hashbrown::HashSet;
use oxigraph::model::vocab::{rdf, xsd};
use oxigraph::model::{Literal, NamedNode, Term};
use spargebra::algebra::GraphPattern;
use spargebra::term::{NamedNodePattern, TermPattern};

use super::route_listing::RouteQuery;
use crate::engine::budget;
use crate::engine::graph::vocabulary::iri;
use crate::engine::graph::{HashedTerm, Statements};
use crate::engine::reasoning::Knowledge;
use crate::engine::routing::entries::AnyMember;
use crate::engine::routing::snapshot::{MemberRef, VisibleRegistry};
use crate::engine::scalar::{Place, Scalar};
use crate::engine::schema::Lifter;
use crate::engine::sparql::walk::Node;
use crate::engine::sparql::{self, pattern_mut};
use crate::model::{Content, EntryMetadata, Error, Id, Kind, Label, Limits, Recipients, Result, now};

const NAMESPACE: &str = "urn:infod:";
/// How many steps of the query's budget it costs to build one triple.
const STEPS_PER_TRIPLE: u64 = 10;

impl VisibleRegistry<'_> {
    /// Answers a query, in a format that `accept` allows. Entries are named by their URLs below `base`. With
    /// `all_routes`, the graph includes the routes in which the reader has no part.
    ///
    /// The label that it returns is the join of the labels of every entry that the query could read.
    pub fn answer_sparql(
        &self,
        text: &str,
        accept: &str,
        base: &str,
        all_routes: bool,
        limits: &Limits,
    ) -> Result<(Content, Label)> {
        let mut query = sparql::parse(text, limits)?;
        let mut steps = limits.query_budget;
        let is_open_ended = matches!(query, spargebra::Query::Describe { .. });
        let mut builder = GraphBuilder {
            visible: *self,
            label: Label::default(),
            base,
            queried: QueriedTerms::from_pattern(pattern_mut(&mut query), is_open_ended),
            statements: Statements::default(),
        };
        budget::run(&mut steps, || builder.describe(all_routes, limits)).unwrap_or_else(|_| {
            Err(Error::over_limit(format!("the part of the registry that the query reads is over its budget of {} steps (--query-budget); name the classes and properties that it needs", limits.query_budget)))
        })?;
        let graph = Arc::new(Knowledge::default()).entail(
            &builder.statements,
            now(),
            &Limits { event_triples: limits.knowledge_triples, ..*limits },
        )?;
        Ok((sparql::answer(query, graph.view(), accept, limits.query_budget)?, builder.label))
    }
}

/// The predicates and classes that a query names.
#[derive(Default)]
struct QueriedTerms {
    terms: HashSet<String>,
    any_predicate: bool,
    any_class: bool,
}

impl QueriedTerms {
    fn from_pattern(pattern: &GraphPattern, is_open_ended: bool) -> Self {
        let mut queried = Self { any_predicate: is_open_ended, ..Self::default() };
        for part in Node::Pattern(pattern).patterns() {
            let GraphPattern::Bgp { patterns } = part else {
                queried.any_predicate |= matches!(part, GraphPattern::Path { .. });
                continue;
            };
            for triple in patterns {
                match (&triple.predicate, &triple.object) {
                    (NamedNodePattern::Variable(_), _) => queried.any_predicate = true,
                    (NamedNodePattern::NamedNode(iri), TermPattern::NamedNode(class)) if *iri == rdf::TYPE => {
                        _ = queried.terms.insert(class.as_str().to_owned())
                    }
                    (NamedNodePattern::NamedNode(iri), _) if *iri == rdf::TYPE => queried.any_class = true,
                    (NamedNodePattern::NamedNode(iri), _) => _ = queried.terms.insert(iri.as_str().to_owned()),
                }
            }
        }
        queried.terms =
            queried.terms.iter().map(|term| term.strip_prefix(NAMESPACE).unwrap_or(term).to_owned()).collect();
        queried
    }

    fn has(&self, name: &str) -> bool {
        self.any_predicate || self.terms.contains(name)
    }

    fn has_records(&self) -> bool {
        self.has("properties") || self.any_class || self.terms.iter().any(|term| term.contains(':') || term == "Record")
    }
}

/// Builds the graph for one query.
struct GraphBuilder<'a> {
    visible: VisibleRegistry<'a>,
    /// The join of the labels of everything that has been added to the graph.
    label: Label,
    base: &'a str,
    queried: QueriedTerms,
    statements: Statements,
}

fn class_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Knowledge => "KnowledgeDocument",
        Kind::Vocabulary => "Vocabulary",
        Kind::Publisher => "Publisher",
        Kind::Source => "DataSource",
        Kind::Subscriber => "Subscriber",
        Kind::Consumer => "Consumer",
        Kind::Subscription => "Subscription",
        Kind::Query => "StandingQuery",
        Kind::Composition => "Composition",
        Kind::Principal | Kind::Calls | Kind::Password => "Principal",
        Kind::Peer | Kind::Declarations => "Peer",
        Kind::Connection => "Connection",
    }
}

impl GraphBuilder<'_> {
    fn url(&self, kind: Kind, id: &Id) -> NamedNode {
        let path = if kind == Kind::Vocabulary { "/v1/vocabularies" } else { kind.path() };
        NamedNode::new_unchecked(format!("{}{path}/{id}", self.base))
    }

    fn push(&mut self, subject: &HashedTerm, predicate: HashedTerm, object: HashedTerm) {
        budget::charge(STEPS_PER_TRIPLE);
        self.statements.push([subject.clone(), predicate, object]);
    }

    fn add_class(&mut self, subject: &HashedTerm, name: &str) {
        if self.queried.any_class || self.queried.has(name) {
            self.push(subject, HashedTerm::new(rdf::TYPE), iri(&format!("{NAMESPACE}{name}")));
        }
    }

    fn add_values<T: Into<Term>>(&mut self, subject: &HashedTerm, name: &str, objects: impl IntoIterator<Item = T>) {
        if self.queried.has(name) {
            for object in objects {
                self.push(subject, iri(&format!("{NAMESPACE}{name}")), HashedTerm::new(object));
            }
        }
    }

    fn add_texts<T: AsRef<str>>(&mut self, subject: &HashedTerm, name: &str, texts: impl IntoIterator<Item = T>) {
        let charged = texts.into_iter().inspect(|text| budget::charge_bytes(text.as_ref().len()));
        self.add_values(subject, name, charged.map(|text| Literal::from(text.as_ref())));
    }

    fn add_links<'i>(&mut self, subject: &HashedTerm, name: &str, kind: Kind, ids: impl IntoIterator<Item = &'i Id>) {
        let urls: Vec<_> = ids.into_iter().filter(|_| self.queried.has(name)).map(|id| self.url(kind, id)).collect();
        self.add_values(subject, name, urls);
    }

    /// Whether the reader passes a label. If so, the label is joined into that of the answer.
    fn admit(&mut self, label: &Label) -> bool {
        let passes = self.visible.reader.passes(label);
        if passes {
            self.label = self.visible.snapshot.join_labels(&self.label, label);
        }
        passes
    }

    fn add_entry(
        &mut self,
        kind: Kind,
        meta: &EntryMetadata,
        name: &Option<String>,
        description: &Option<String>,
    ) -> HashedTerm {
        let node = HashedTerm::new(self.url(kind, &meta.id));
        self.add_class(&node, class_name(kind));
        self.add_class(&node, "Entry");
        self.add_texts(&node, "id", [meta.id.as_str()]);
        self.add_texts(&node, "owner", [meta.owner.as_str()]);
        self.add_texts(&node, "name", name);
        self.add_texts(&node, "description", description);
        self.add_texts(&node, "classification", &meta.label.classification);
        self.add_texts(&node, "label", (!meta.label.is_empty()).then(|| meta.label.json()));
        node
    }

    fn describe(&mut self, all_routes: bool, limits: &Limits) -> Result<()> {
        let snapshot = self.visible.snapshot;
        for entry in snapshot.vocabularies.iter() {
            if !self.admit(&entry.meta.label) {
                continue;
            }
            let spec = &entry.spec.spec;
            let node = self.add_entry(Kind::Vocabulary, &entry.meta, &spec.name, &spec.description);
            self.add_texts(&node, "kind", [spec.kind.to_string()]);
            self.add_texts(&node, "language", serde_json::json!(spec.language).as_str());
            self.add_values(&node, "attested", [Literal::from(spec.attested)]);
            self.add_texts(&node, "fieldPath", entry.spec.outline.paths().keys());
            self.add_links(&node, "imports", Kind::Vocabulary, spec.imports.keys());
        }
        for entry in snapshot.queries.iter() {
            if !self.admit(&entry.meta.label) {
                continue;
            }
            let node = self.add_entry(Kind::Query, &entry.meta, &entry.spec.name, &entry.spec.description);
            self.add_texts(&node, "sparql", &entry.spec.sparql);
            self.add_links(&node, "consumer", Kind::Consumer, [&entry.spec.consumer]);
        }
        for entry in snapshot.compositions.table.iter() {
            if !self.admit(&snapshot.composition_label(entry)) {
                continue;
            }
            let spec = &entry.spec.spec;
            let node = self.add_entry(Kind::Composition, &entry.meta, &spec.name, &spec.description);
            self.add_texts(&node, "sparql", [&spec.construct]);
            self.add_links(&node, "notify", Kind::Consumer, &spec.notify);
        }
        for MemberRef { kind, meta, member } in snapshot.members() {
            if !self.admit(&snapshot.member_label(meta, member)) {
                continue;
            }
            let node = self.add_member(kind, meta, member);
            self.add_details(&node, kind, &meta.id);
        }
        // There may be far more routes than entries, so they are added only if the query names their class.
        if self.queried.terms.contains("Route") {
            self.add_routes(all_routes, limits)?;
        }
        Ok(())
    }

    fn add_member(&mut self, kind: Kind, meta: &EntryMetadata, member: &dyn AnyMember) -> HashedTerm {
        let profile = member.profile();
        let node = self.add_entry(kind, meta, &profile.name, &profile.description);
        self.add_values(&node, "location", member.party().facts.location().into_iter().map(|place| place.to_literal()));
        self.add_texts(&node, "constraint", &profile.constraint);
        self.add_links(&node, "notify", Kind::Consumer, &profile.notify);
        if !self.queried.has_records() {
            return node;
        }
        for (id, record) in profile.properties.iter() {
            if !self.admit(&self.visible.snapshot.join_vocabulary_labels(&Label::default(), [id])) {
                continue;
            }
            let prefix = format!("p{}-{id}-", meta.key.0);
            let before = self.statements.len();
            let record = record.value().as_object().cloned().unwrap_or_default();
            let instance =
                Lifter::new(self.visible.snapshot.vocabulary(id), &prefix, &mut self.statements).record(&record);
            budget::charge(2 * STEPS_PER_TRIPLE * (self.statements.len() - before) as u64);
            self.add_values(&node, "properties", [instance.term().clone()]);
        }
        node
    }

    fn add_details(&mut self, node: &HashedTerm, kind: Kind, id: &Id) {
        let snapshot = self.visible.snapshot;
        match kind {
            Kind::Source if let Some(source) = snapshot.sources.get(id).map(|entry| &entry.spec) => {
                self.add_links(node, "publisher", Kind::Publisher, &source.publisher);
                self.add_links(node, "vocabulary", Kind::Vocabulary, &source.vocabulary);
                self.add_texts(node, "key", source.key.iter().flat_map(|key| key.paths()));
            }
            Kind::Consumer if let Some(consumer) = snapshot.consumers.get(id).map(|entry| &entry.spec) => {
                self.add_values(node, "shared", [Literal::from(consumer.shared)]);
                self.add_values(node, "direct", [Literal::from(consumer.direct)]);
            }
            Kind::Subscription
                if let Some(subscription) = snapshot.subscriptions.table.get(id).map(|entry| &entry.spec) =>
            {
                self.add_links(node, "subscriber", Kind::Subscriber, &subscription.subscriber);
                self.add_links(node, "vocabulary", Kind::Vocabulary, &subscription.vocabulary);
                self.add_links(node, "source", Kind::Source, subscription.sources.iter().flatten());
                self.add_links(node, "consumer", Kind::Consumer, subscription.consumers.named());
                self.add_values(
                    node,
                    "toAllConsumers",
                    [Literal::from(matches!(subscription.consumers, Recipients::All))],
                );
                self.add_texts(node, "filter", &subscription.filter);
                self.add_texts(node, "sparql", &subscription.sparql);
                self.add_texts(node, "pattern", subscription.extras().pattern.iter().map(|pattern| &pattern.text));
                self.add_texts(node, "select", subscription.extras().select.iter().flatten());
                self.add_values(
                    node,
                    "area",
                    subscription.plan.area.iter().map(|area| Scalar::from(Place::clone(area)).to_literal()),
                );
                self.add_texts(node, "upTo", &subscription.extras().up_to);
                self.add_texts(node, "status", serde_json::json!(subscription.status(now())).as_str());
                self.add_values(
                    node,
                    "expires",
                    subscription.expires.map(|end| Literal::new_typed_literal(end.to_string(), xsd::DATE_TIME)),
                );
            }
            _ => {}
        }
    }

    fn add_routes(&mut self, includes_all_owners: bool, limits: &Limits) -> Result<()> {
        let mut query = RouteQuery { limit: usize::MAX, includes_all_owners, ..RouteQuery::default() };
        loop {
            let (routes, next) = self.visible.routes(&query, limits)?;
            for route in routes {
                self.admit(&route.label);
                let node = iri(&format!("{NAMESPACE}route:{}:{}:{}", route.subscription, route.source, route.consumer));
                self.add_class(&node, "Route");
                self.add_links(&node, "subscription", Kind::Subscription, [&route.subscription]);
                self.add_links(&node, "source", Kind::Source, [&route.source]);
                self.add_links(&node, "consumer", Kind::Consumer, [&route.consumer]);
            }
            query.after = next;
            if query.after.is_none() {
                return Ok(());
            }
        }
    }
}
