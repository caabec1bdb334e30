//! Compiles a composition, and picks from each event the triples that its rule can use.
//!
//! *Triggers* tell cheaply whether an event is relevant at all. A trigger is a hash of a predicate, or of `rdf:type`
//! and a class. An event concerns a composition only if the two have a trigger in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use indexmap::IndexSet;
use oxigraph::model::{NamedNode, Term};

use super::facts::{FormId, Quad};
use crate::engine::graph::vocabulary::{fixed_term, rdf, rdfs};
use crate::engine::graph::{HashedTerm, Scope, Slot, Triple, reads};
use crate::engine::patterns::terms::{event_iri, infod_term, time_literal};
use crate::engine::reasoning::{Document, Entailed, Knowledge, ParsedRule, compile_over_graphs};
use crate::engine::schema::TypedRecord;
use crate::model::collections::hash;
use crate::model::{Composition, Content, Error, Event, Id, Limits, Result};

/// The trigger that every event has.
const ANY_TRIGGER: u64 = 0;
/// Roughly how much memory a triple of the knowledge takes.
const BYTES_PER_TRIPLE: usize = 200;

/// The constants of a pattern, in their canonical spellings, with `None` for each variable. The fourth is the graph.
/// Patterns with the same form match the same facts.
type Form = [Option<HashedTerm>; 4];

/// A compiled composition. It is immutable except for one atomic estimate of memory, and may be shared between threads.
pub struct CompositionPlan {
    pub(super) rule: ParsedRule,
    /// The rule's body, each pattern with its graph.
    pub(super) body: Vec<[Slot<HashedTerm>; 4]>,
    /// For each pattern, an index into `forms`.
    pub(super) form_of: Vec<FormId>,
    forms: IndexSet<Form>,
    /// The name that stands for the default graph in quads.
    pub(super) default_graph: HashedTerm,
    /// The length of the window, in milliseconds.
    pub(super) window: i64,
    /// The composition's own `knowledge` and `rules`.
    documents: Vec<Document>,
    /// How much memory `documents` added to the shared knowledge when this gateway last built the overlay.
    overlay_bytes: AtomicUsize,
}

/// The shared knowledge with a composition's own laid over it.
pub struct CompositionKnowledge {
    pub knowledge: Arc<Knowledge>,
    /// Roughly how much memory the composition's own part takes.
    pub bytes: usize,
}

fn trigger(predicate: &HashedTerm, class: Option<&HashedTerm>) -> u64 {
    hash((predicate.digest(), class.map(HashedTerm::digest)))
}

/// The triples of an event that the knowledge also has, and that are therefore missing from the event's own layer:
/// those that it states, and their consequences by superclass and superproperty.
fn already_known(entailed: &Entailed) -> impl Iterator<Item = Triple> {
    let view = entailed.view();
    let stated = entailed.stated().iter().filter(move |triple| view.count(triple.map(Some), Scope::Base) > 0);
    stated.flat_map(move |&[s, p, o]| {
        let classes =
            view.objects(o, rdfs::SUB_CLASS_OF).filter(move |_| p == rdf::TYPE).map(move |class| [s, p, class]);
        let properties = view.objects(p, rdfs::SUB_PROPERTY_OF).map(move |property| [s, property, o]);
        [[s, p, o]].into_iter().chain(classes.chain(properties).filter(move |triple| view.contains(*triple)))
    })
}

/// The triggers of an event, to be compared with [`CompositionPlan::triggers`].
pub fn event_triggers(entailed: &Entailed) -> IndexSet<u64> {
    let view = entailed.view();
    let typed = view
        .matching([None, Some(rdf::TYPE), None], Scope::Top)
        .chain(already_known(entailed).filter(|[_, p, _]| *p == rdf::TYPE));
    let classes = typed.map(|[_, p, class]| trigger(view.hashed(p), Some(view.hashed(class))));
    let predicates = view.top_predicates().chain(already_known(entailed).map(|[_, p, _]| p));
    predicates.map(|p| trigger(view.hashed(p), None)).chain(classes).chain([ANY_TRIGGER]).collect()
}

/// All the [triggers](event_triggers) that a record may have, found without building its graph.
pub fn possible_record_triggers(record: &TypedRecord) -> impl Iterator<Item = u64> {
    let classes = record.classes().map(|class| trigger(fixed_term(rdf::TYPE), Some(&class)));
    record.possible_predicates().map(|predicate| trigger(&predicate, None)).chain(classes).chain([ANY_TRIGGER])
}

/// Whether the predicate is one of those that describe each event in the default graph: its time or its source.
fn is_event_metadata(predicate: &HashedTerm) -> bool {
    ["time", "source"].into_iter().any(|name| *predicate.term() == Term::from(infod_term(name)))
}

impl CompositionPlan {
    pub fn compile(id: &Id, composition: &Composition, limits: &Limits) -> Result<Self> {
        let window = composition.window.milliseconds().map_err(|error| error.in_field("window"))?;
        let (rule, graphs) = compile_over_graphs(format!("the composition `{id}`"), &composition.construct, limits)
            .map_err(|error| error.in_field("construct"))?;
        if rule.body.is_empty() {
            return Err(Error::invalid("it has no triple pattern, so no event could set it off").in_field("construct"));
        }
        let default_graph = HashedTerm::new(infod_term("defaultGraph"));
        let with_graph = |([s, p, o], graph): (&[Slot<HashedTerm>; 3], Option<_>)| {
            [s.clone(), p.clone(), o.clone(), graph.unwrap_or(Slot::Term(default_graph.clone()))]
        };
        let body: Vec<_> = rule.body.iter().zip(graphs).map(with_graph).collect();
        let mut forms = IndexSet::<Form>::new();
        let constants =
            |pattern: &[Slot<HashedTerm>; 4]| pattern.each_ref().map(|slot| slot.term().map(HashedTerm::canonical));
        let form_of = body.iter().map(|pattern| forms.insert_full(constants(pattern)).0).collect();

        let texts = composition.knowledge.iter().map(|text| ("knowledge", Content::new("text/turtle", text.clone())));
        let texts = texts.chain(
            composition.rules.iter().map(|text| ("rules", Content::new("application/sparql-query", text.clone()))),
        );
        let limits = Limits {
            knowledge_triples: limits
                .knowledge_triples
                .min(limits.window_bytes.max(Limits::DEFAULT.window_bytes) / BYTES_PER_TRIPLE),
            ..*limits
        };
        let documents = texts.enumerate().map(|(number, (field, content))| {
            let id = format!("composition.{field}.{number}").parse()?;
            Document::parse(&id, &content, &limits)
                .and_then(Document::with_all_rules)
                .map_err(|error| error.in_field(field))
        });
        let documents = documents.collect::<Result<_>>()?;
        Ok(Self { rule, body, form_of, forms, default_graph, window, documents, overlay_bytes: AtomicUsize::new(0) })
    }

    /// Lays the composition's own knowledge over the shared knowledge.
    ///
    /// `others` are its owner's other compositions. Together, the documents of this one and of `others` may take half
    /// the memory that one window may take.
    pub fn build_knowledge<'a>(
        &self,
        shared: &Arc<Knowledge>,
        others: impl Iterator<Item = &'a Self>,
        limits: &Limits,
    ) -> Result<CompositionKnowledge> {
        if self.documents.is_empty() {
            return Ok(CompositionKnowledge { knowledge: Arc::clone(shared), bytes: 0 });
        }
        let stated = |plan: &Self| plan.documents.iter().map(Document::bytes).sum::<usize>();
        let of_others: usize = others.map(|other| stated(other) + other.overlay_bytes.load(Ordering::Relaxed)).sum();
        let max_bytes = (limits.window_bytes / 2).saturating_sub(of_others + stated(self));
        let extended = self.extend(shared, max_bytes, limits);
        self.overlay_bytes.store(extended.as_ref().map_or(0, |it| it.bytes), Ordering::Relaxed);
        extended
    }

    pub fn has_own_knowledge(&self) -> bool {
        !self.documents.is_empty()
    }

    /// Adds the composition's own knowledge to a view, within `max_bytes`.
    pub(super) fn extend(
        &self,
        view: &Arc<Knowledge>,
        max_bytes: usize,
        limits: &Limits,
    ) -> Result<CompositionKnowledge> {
        let (knowledge, bytes) = reads::unrecorded(|| view.with_documents(&self.documents, max_bytes, limits))?;
        Ok(CompositionKnowledge { knowledge: knowledge.into(), bytes })
    }

    /// An event is relevant only if it has a triple that fits one of these patterns. `None` stands for any event.
    pub fn required_patterns(&self) -> impl Iterator<Item = Option<&[Slot<HashedTerm>]>> {
        self.body.iter().filter_map(|pattern @ [subject, predicate, ..]| match predicate {
            _ if !self.documents.is_empty() => Some(None),
            // If a GRAPH clause has this subject as its name, that clause's patterns say which events are meant.
            Slot::Term(p) if is_event_metadata(p) => {
                (!self.body.iter().any(|[.., graph]| graph == subject)).then_some(None)
            }
            _ => Some(Some(&pattern[..3])),
        })
    }

    /// The composition's triggers. A relevant event has at least one of them.
    pub fn triggers(&self) -> IndexSet<u64> {
        let of_pattern = |pattern: Option<&[Slot<HashedTerm>]>| match pattern {
            Some([_, Slot::Term(p), Slot::Term(o)]) if *p.term() == oxigraph::model::vocab::rdf::TYPE.into() => {
                trigger(p, Some(o))
            }
            Some([_, Slot::Term(p), _]) => trigger(p, None),
            _ => ANY_TRIGGER,
        };
        self.required_patterns().map(of_pattern).collect()
    }

    /// The event's triples that fit a pattern, each with its form. The event's blank nodes become IRIs, so that they
    /// stay distinct from those of other events, and a composite can refer to them.
    pub(super) fn facts(&self, event: &Event, entailed: &Entailed, source: &str) -> Vec<(FormId, Quad)> {
        let view = entailed.view();
        let name = event_iri(&event.id);
        let term = |id| match view.term(id) {
            Term::BlankNode(node) if !view.is_in_base(id) => {
                HashedTerm::new(NamedNode::new_unchecked(format!("{}#_{}", name.as_str(), node.as_str())))
            }
            _ => view.hashed(id).clone(),
        };
        let own_graph = HashedTerm::new(name.clone());
        let known = already_known(entailed).collect::<Vec<_>>();
        let mut facts = Vec::new();
        for (index, form @ [s, p, o, graph]) in self.forms.iter().enumerate() {
            let is_named = graph.as_ref() != Some(&self.default_graph);
            let graph = if is_named { &own_graph } else { &self.default_graph };
            let has_constant_object = o.is_some();
            let mut add = |[s, p, o]: [HashedTerm; 3]| {
                // An object that only has to equal a constant is bound to no variable, so its spelling cannot matter.
                let quad = [s, p, if has_constant_object { o.canonical() } else { o }, graph.clone()];
                if form.iter().zip(&quad).all(|(wanted, term)| wanted.as_ref().is_none_or(|wanted| wanted == term)) {
                    facts.push((index, quad));
                }
            };
            if p.as_ref().is_some_and(is_event_metadata) {
                add([
                    own_graph.clone(),
                    HashedTerm::new(infod_term("time")),
                    HashedTerm::new(time_literal(event.time)),
                ]);
                add([
                    own_graph.clone(),
                    HashedTerm::new(infod_term("source")),
                    HashedTerm::new(NamedNode::new_unchecked(source)),
                ]);
            }
            // The event may spell a literal in another way, so a literal is left out of the look-up and compared in
            // `add`.
            let o = &o.clone().filter(|object| !object.term().is_literal());
            let query = [s, p, o].map(|constant| constant.as_ref().map(|term| view.find(term)));
            if !query.contains(&Some(None)) {
                let triples = view
                    .matching(query.map(Option::flatten), Scope::Top)
                    .chain(known.iter().copied().filter(|_| is_named));
                triples.for_each(|triple| add(triple.map(term)));
            }
        }
        facts
    }
}
