//! The registry as RDF, in the terms of `ontologies/infod.ttl`. It has no secret and no endpoint.
//!
//! The graph is made for one query and one reader, and holds only what that query can read.

use std::sync::Arc;

use hashbrown::HashSet;
use oxigraph::model::vocab::{rdf, xsd};
use oxigraph::model::{Literal, NamedNode, Term};
use spargebra::algebra::GraphPattern;
use spargebra::term::{NamedNodePattern, TermPattern};

use super::{AnyMember, RouteQuery, VisibleRegistry};
use crate::engine::budget;
use crate::engine::graph::vocabulary::iri;
use crate::engine::graph::{HashedTerm, Statements};
use crate::engine::reasoning::Knowledge;
use crate::engine::scalar::{Place, Scalar};
use crate::engine::schema::Lifter;
use crate::engine::sparql::walk::Node;
use crate::engine::sparql::{self, pattern_mut};
use crate::model::{Content, EntryMetadata, Error, Id, Kind, Label, Limits, Recipients, Result, now};

const TERMS: &str = "urn:infod:";
/// What describing a triple costs of the query's budget.
const STEPS_PER_TRIPLE: u64 = 10;

impl VisibleRegistry<'_> {
    /// Answers a query in a format that `accept` allows. Entries are named by their URLs below `base`. With `all_routes`,
    /// the graph has routes in which the reader has no part.
    ///
    /// The label is the join of those of all that the query could read.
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
        let mut describer = Describer {
            seen: *self,
            label: Label::default(),
            base,
            asked: Asked::by(pattern_mut(&mut query), is_open_ended),
            statements: Statements::default(),
        };
        budget::run(&mut steps, || describer.describe(all_routes, limits)).unwrap_or_else(|_| {
            Err(Error::over_limit(format!("the part of the registry that the query reads is over its budget of {} steps (--query-budget); name the classes and properties that it needs", limits.query_budget)))
        })?;
        let graph = Arc::new(Knowledge::default()).entail(
            &describer.statements,
            now(),
            &Limits { event_triples: limits.knowledge_triples, ..*limits },
        )?;
        Ok((sparql::answer(query, graph.view(), accept, limits.query_budget)?, describer.label))
    }
}

/// The predicates and classes that a query names.
#[derive(Default)]
struct Asked {
    terms: HashSet<String>,
    any_predicate: bool,
    any_class: bool,
}

impl Asked {
    fn by(pattern: &GraphPattern, is_open_ended: bool) -> Self {
        let mut asked = Self { any_predicate: is_open_ended, ..Self::default() };
        for part in Node::Pattern(pattern).patterns() {
            let GraphPattern::Bgp { patterns } = part else {
                asked.any_predicate |= matches!(part, GraphPattern::Path { .. });
                continue;
            };
            for triple in patterns {
                match (&triple.predicate, &triple.object) {
                    (NamedNodePattern::Variable(_), _) => asked.any_predicate = true,
                    (NamedNodePattern::NamedNode(iri), TermPattern::NamedNode(class)) if *iri == rdf::TYPE => {
                        _ = asked.terms.insert(class.as_str().to_owned())
                    }
                    (NamedNodePattern::NamedNode(iri), _) if *iri == rdf::TYPE => asked.any_class = true,
                    (NamedNodePattern::NamedNode(iri), _) => _ = asked.terms.insert(iri.as_str().to_owned()),
                }
            }
        }
        asked.terms = asked.terms.iter().map(|term| term.strip_prefix(TERMS).unwrap_or(term).to_owned()).collect();
        asked
    }

    fn has(&self, name: &str) -> bool {
        self.any_predicate || self.terms.contains(name)
    }

    fn has_records(&self) -> bool {
        self.has("properties") || self.any_class || self.terms.iter().any(|term| term.contains(':') || term == "Record")
    }
}

struct Describer<'a> {
    seen: VisibleRegistry<'a>,
    label: Label,
    base: &'a str,
    asked: Asked,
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
    }
}

impl Describer<'_> {
    fn url(&self, kind: Kind, id: &Id) -> NamedNode {
        let path = if kind == Kind::Vocabulary { "/v1/vocabularies" } else { kind.path() };
        NamedNode::new_unchecked(format!("{}{path}/{id}", self.base))
    }

    fn push(&mut self, subject: &HashedTerm, predicate: HashedTerm, object: HashedTerm) {
        budget::charge(STEPS_PER_TRIPLE);
        self.statements.push([subject.clone(), predicate, object]);
    }

    fn class(&mut self, subject: &HashedTerm, name: &str) {
        if self.asked.any_class || self.asked.has(name) {
            self.push(subject, HashedTerm::new(rdf::TYPE), iri(&format!("{TERMS}{name}")));
        }
    }

    fn state<T: Into<Term>>(&mut self, subject: &HashedTerm, name: &str, objects: impl IntoIterator<Item = T>) {
        if self.asked.has(name) {
            for object in objects {
                self.push(subject, iri(&format!("{TERMS}{name}")), HashedTerm::new(object));
            }
        }
    }

    fn texts<T: AsRef<str>>(&mut self, subject: &HashedTerm, name: &str, texts: impl IntoIterator<Item = T>) {
        let charged = texts.into_iter().inspect(|text| budget::charge_bytes(text.as_ref().len()));
        self.state(subject, name, charged.map(|text| Literal::from(text.as_ref())));
    }

    fn links<'i>(&mut self, subject: &HashedTerm, name: &str, kind: Kind, ids: impl IntoIterator<Item = &'i Id>) {
        let urls: Vec<_> = ids.into_iter().filter(|_| self.asked.has(name)).map(|id| self.url(kind, id)).collect();
        self.state(subject, name, urls);
    }

    /// Whether the reader passes a label, which the answer then has too.
    fn admit(&mut self, label: &Label) -> bool {
        let passes = self.seen.reader.passes(label);
        if passes {
            self.label = self.seen.snapshot.join_labels(&self.label, label);
        }
        passes
    }

    fn entry(
        &mut self,
        kind: Kind,
        meta: &EntryMetadata,
        name: &Option<String>,
        description: &Option<String>,
    ) -> HashedTerm {
        let node = HashedTerm::new(self.url(kind, &meta.id));
        self.class(&node, class_name(kind));
        self.class(&node, "Entry");
        self.texts(&node, "id", [meta.id.as_str()]);
        self.texts(&node, "owner", [meta.owner.as_str()]);
        self.texts(&node, "name", name);
        self.texts(&node, "description", description);
        self.texts(&node, "classification", &meta.label.classification);
        self.texts(&node, "label", (!meta.label.is_empty()).then(|| meta.label.json()));
        node
    }

    fn describe(&mut self, all_routes: bool, limits: &Limits) -> Result<()> {
        let snapshot = self.seen.snapshot;
        for entry in snapshot.vocabularies.iter() {
            if !self.admit(&entry.meta.label) {
                continue;
            }
            let spec = &entry.spec.spec;
            let node = self.entry(Kind::Vocabulary, &entry.meta, &spec.name, &spec.description);
            self.texts(&node, "kind", [spec.kind.to_string()]);
            self.texts(&node, "language", serde_json::json!(spec.language).as_str());
            self.state(&node, "attested", [Literal::from(spec.attested)]);
            self.texts(&node, "fieldPath", entry.spec.outline.paths().keys());
            self.links(&node, "imports", Kind::Vocabulary, spec.imports.keys());
        }
        for entry in snapshot.queries.iter() {
            if !self.admit(&entry.meta.label) {
                continue;
            }
            let node = self.entry(Kind::Query, &entry.meta, &entry.spec.name, &entry.spec.description);
            self.texts(&node, "sparql", &entry.spec.sparql);
            self.links(&node, "consumer", Kind::Consumer, [&entry.spec.consumer]);
        }
        for entry in snapshot.compositions.table.iter() {
            if !self.admit(&snapshot.composition_label(entry)) {
                continue;
            }
            let spec = &entry.spec.spec;
            let node = self.entry(Kind::Composition, &entry.meta, &spec.name, &spec.description);
            self.texts(&node, "sparql", [&spec.construct]);
            self.links(&node, "notify", Kind::Consumer, &spec.notify);
        }
        for (kind, meta, member) in snapshot.members() {
            if !self.admit(&snapshot.member_label(meta, member)) {
                continue;
            }
            let node = self.member(kind, meta, member);
            self.details(&node, kind, &meta.id);
        }
        // There may be far more of these than of entries.
        if self.asked.terms.contains("Route") {
            self.routes(all_routes, limits)?;
        }
        Ok(())
    }

    fn member(&mut self, kind: Kind, meta: &EntryMetadata, member: &dyn AnyMember) -> HashedTerm {
        let profile = member.profile();
        let node = self.entry(kind, meta, &profile.name, &profile.description);
        self.state(&node, "location", member.party().facts.location().into_iter().map(|place| place.to_literal()));
        self.texts(&node, "constraint", &profile.constraint);
        self.links(&node, "notify", Kind::Consumer, &profile.notify);
        if !self.asked.has_records() {
            return node;
        }
        for (id, record) in profile.properties.iter() {
            if !self.admit(&self.seen.snapshot.join_vocabulary_labels(&Label::default(), [id])) {
                continue;
            }
            let prefix = format!("p{}-{id}-", meta.key.0);
            let before = self.statements.len();
            let record = record.value().as_object().cloned().unwrap_or_default();
            let instance =
                Lifter::new(self.seen.snapshot.vocabulary(id), &prefix, &mut self.statements).record(&record);
            budget::charge(2 * STEPS_PER_TRIPLE * (self.statements.len() - before) as u64);
            self.state(&node, "properties", [instance.term().clone()]);
        }
        node
    }

    fn details(&mut self, node: &HashedTerm, kind: Kind, id: &Id) {
        let snapshot = self.seen.snapshot;
        match kind {
            Kind::Source if let Some(source) = snapshot.sources.get(id).map(|entry| &entry.spec) => {
                self.links(node, "publisher", Kind::Publisher, &source.publisher);
                self.links(node, "vocabulary", Kind::Vocabulary, &source.vocabulary);
                self.texts(node, "key", source.key.iter().flat_map(|key| key.paths()));
            }
            Kind::Consumer if let Some(consumer) = snapshot.consumers.get(id).map(|entry| &entry.spec) => {
                self.state(node, "shared", [Literal::from(consumer.shared)]);
                self.state(node, "direct", [Literal::from(consumer.direct)]);
            }
            Kind::Subscription
                if let Some(subscription) = snapshot.subscriptions.table.get(id).map(|entry| &entry.spec) =>
            {
                self.links(node, "subscriber", Kind::Subscriber, &subscription.subscriber);
                self.links(node, "vocabulary", Kind::Vocabulary, &subscription.vocabulary);
                self.links(node, "source", Kind::Source, subscription.sources.iter().flatten());
                self.links(node, "consumer", Kind::Consumer, subscription.consumers.named());
                self.state(node, "toAllConsumers", [Literal::from(matches!(subscription.consumers, Recipients::All))]);
                self.texts(node, "filter", &subscription.filter);
                self.texts(node, "sparql", &subscription.sparql);
                self.texts(node, "pattern", subscription.extras().pattern.iter().map(|pattern| &pattern.text));
                self.texts(node, "select", subscription.extras().select.iter().flatten());
                self.state(
                    node,
                    "area",
                    subscription.plan.area.iter().map(|area| Scalar::from(Place::clone(area)).to_literal()),
                );
                self.texts(node, "upTo", &subscription.extras().up_to);
                self.texts(node, "status", serde_json::json!(subscription.status(now())).as_str());
                self.state(
                    node,
                    "expires",
                    subscription.expires.map(|end| Literal::new_typed_literal(end.to_string(), xsd::DATE_TIME)),
                );
            }
            _ => {}
        }
    }

    fn routes(&mut self, of_anyone: bool, limits: &Limits) -> Result<()> {
        let mut query = RouteQuery { limit: usize::MAX, includes_all_owners: of_anyone, ..RouteQuery::default() };
        loop {
            let (routes, next) = self.seen.routes(&query, limits)?;
            for route in routes {
                self.admit(&route.label);
                let node = iri(&format!("{TERMS}route:{}:{}:{}", route.subscription, route.source, route.consumer));
                self.class(&node, "Route");
                self.links(&node, "subscription", Kind::Subscription, [&route.subscription]);
                self.links(&node, "source", Kind::Source, [&route.source]);
                self.links(&node, "consumer", Kind::Consumer, [&route.consumer]);
            }
            query.after = next;
            if query.after.is_none() {
                return Ok(());
            }
        }
    }
}
