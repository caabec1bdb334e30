//! Turning an event's bytes into the forms that are matched: a graph with its entailments, a record, XML and an area.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::engine::filter::{Availability, EvalContext};
use crate::engine::formats::records::{Record, ScannedRecord, scan_record};
use crate::engine::formats::{Format, JsonLdContext, RdfReadOptions, read_entailments, read_rdf};
use crate::engine::graph::reads::{self, Reads};
use crate::engine::graph::vocabulary::iri;
use crate::engine::graph::{HashedTerm, Statements};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::routing::entries::SourceEntry;
use crate::engine::routing::snapshot::Snapshot;
use crate::engine::scalar::{Place, Scalar};
use crate::engine::schema::{TypedRecord, lift, lift_foreign, xml_form};
use crate::model::{EntryMetadata, Error, Event, Label, Limits, Result, Timestamp};

/// An event's content, parsed and reasoned over.
pub struct ReasonedContent {
    /// The graph with its entailments. An opaque payload has none, unless the event has a quality or attributes.
    pub entailed: Option<Entailed>,
    /// The view that it was reasoned over with.
    pub knowledge: Arc<Knowledge>,
    /// What that has asked of the knowledge, if the view is the common one.
    pub(in crate::engine::routing) reads: Reads,
    /// The labels of the terms that it uses once labelled knowledge is counted too, if those may be others.
    pub(super) hidden_term_label: Label,
    /// For a record that is read in place, it is parsed on first use.
    record: OnceLock<Box<Value>>,
}

/// Whether an event's own layer also gets what it states or entails that the labelled knowledge has already.
#[derive(Clone, Copy)]
enum Overlay {
    Known,
    Repeated,
}

impl ReasonedContent {
    fn new(knowledge: &Arc<Knowledge>, event: &Event, mut entailed: Option<Entailed>, record: Option<Record>) -> Self {
        entailed.iter_mut().for_each(|entailed| entailed.attributes.clone_from(&event.attributes));
        Self {
            entailed,
            knowledge: Arc::clone(knowledge),
            reads: Reads::default(),
            hidden_term_label: Label::default(),
            record: record.map_or_else(OnceLock::new, |record| Box::new(Value::from(record)).into()),
        }
    }

    /// The content as JSON, if it is a record.
    pub fn record(&self) -> Option<&Value> {
        let record = match self.entailed.as_ref().and_then(Entailed::record_in_place) {
            Some(in_place) => self.record.get_or_init(|| Box::new(in_place.values.to_record().into())),
            None => self.record.get()?,
        };
        Some(record)
    }
}

/// The event's `area` as a place. `None` if it has none, or if that cannot be parsed.
pub fn area_of(event: &Event) -> Option<Place> {
    event.area.as_deref()?.parse().ok()
}

impl Snapshot {
    /// The JSON-LD contexts among the knowledge documents that all readers of a label may know, and any `source` too.
    pub fn json_ld_contexts<'a>(
        &'a self,
        label: &'a Label,
        source: Option<&'a EntryMetadata>,
    ) -> impl Iterator<Item = &'a JsonLdContext> {
        let contexts = self.documents.iter().filter_map(|it| Some((&it.meta.label, it.spec.context.as_deref()?)));
        let is_known = move |own: &Label| {
            own.is_empty() || source.is_none_or(|source| self.access.entry_reader(source).passes(own))
        };
        contexts
            .filter(move |(own, _)| self.access.policy.covers(label, own) && is_known(own))
            .map(|(_, context)| context)
    }

    /// Lifts an event's content to a graph, and adds what the common knowledge entails. Pass `record` if the content has
    /// been parsed already. A record on which no rule can fire gets its graph only when that is first read.
    pub fn parse_and_reason(&self, event: &Event, record: Option<Record>, limits: &Limits) -> Result<ReasonedContent> {
        let base = &self.knowledge;
        let (reasoned, reads) =
            base.record(Reads::default(), || self.reason_lazily(base.common(), event, record, limits));
        let mut reasoned = reasoned?;
        if !self.term_labels.is_empty() && base.has_labels() && base.may_differ(&reads) {
            let policy = &self.access.policy;
            let whole = reads::unrecorded(|| self.reason_by(base.whole(), Overlay::Repeated, event, None, limits));
            // A refusal would tell the publisher of labelled knowledge.
            reasoned.hidden_term_label = match whole.as_ref().map(|it| &it.entailed) {
                Ok(Some(entailed)) => self.term_labels.raise(Label::default(), entailed, policy),
                Ok(None) => Label::default(),
                Err(_) => self.term_labels.highest(policy),
            };
        }
        Ok(ReasonedContent { reads, ..reasoned })
    }

    /// Like [`Self::parse_and_reason`], under any view. The result does not tell the event's label.
    pub fn reason_under(&self, view: &Arc<Knowledge>, event: &Event, limits: &Limits) -> Result<ReasonedContent> {
        self.reason_lazily(view, event, None, limits)
    }

    /// The event under a view, which is `known` itself if that was made under it.
    pub fn reason_again(
        &self,
        known: ReasonedContent,
        view: &Arc<Knowledge>,
        event: &Event,
        limits: &Limits,
    ) -> Result<ReasonedContent> {
        if Arc::ptr_eq(&known.knowledge, view) { Ok(known) } else { self.reason_under(view, event, limits) }
    }

    fn reason_lazily(
        &self,
        view: &Arc<Knowledge>,
        event: &Event,
        record: Option<Record>,
        limits: &Limits,
    ) -> Result<ReasonedContent> {
        let is_json = matches!(Format::of(&event.content.media_type), Ok(Format::Json));
        let scanned = is_json.then(|| scan_record(&event.content.bytes)).flatten();
        match scanned.and_then(|scanned| self.entail_in_place(view, event, scanned, limits)) {
            Some(in_place) => Ok(ReasonedContent::new(view, event, Some(in_place), record)),
            None => self.parse_and_reason_with(view, event, record, limits),
        }
    }

    /// Takes an event's record as it is, without reasoning. `None` if its graph might hold more than the record, or be
    /// over the limit.
    pub fn read_in_place(&self, event: &Event, record: ScannedRecord, limits: &Limits) -> Option<ReasonedContent> {
        let common = self.knowledge.common();
        Some(ReasonedContent::new(common, event, Some(self.entail_in_place(common, event, record, limits)?), None))
    }

    fn entail_in_place(
        &self,
        view: &Arc<Knowledge>,
        event: &Event,
        record: ScannedRecord,
        limits: &Limits,
    ) -> Option<Entailed> {
        (event.quality.is_empty() && event.provenance.is_none()).then_some(())?;
        let vocabulary = event.vocabulary.as_ref().and_then(|id| self.vocabularies.get(id)).map(|entry| &entry.spec);
        view.entail_lazily(TypedRecord::new(record, vocabulary, limits.event_triples)?, self.knowledge.whole())
    }

    /// Like [`Self::reason_under`], with any knowledge, such as a composition's. It builds the graph at once.
    pub(in crate::engine::routing) fn parse_and_reason_with(
        &self,
        knowledge: &Arc<Knowledge>,
        event: &Event,
        record: Option<Record>,
        limits: &Limits,
    ) -> Result<ReasonedContent> {
        self.reason_by(knowledge, Overlay::Known, event, record, limits)
    }

    fn reason_by(
        &self,
        knowledge: &Arc<Knowledge>,
        overlay: Overlay,
        event: &Event,
        record: Option<Record>,
        limits: &Limits,
    ) -> Result<ReasonedContent> {
        let entail = |mut graph: Statements| {
            for (aspect, value) in &event.quality {
                let value = Scalar::text(value.as_str()).interpreted().to_literal();
                graph.push([iri(&Event::iri(&event.id)), iri(&aspect.iri()), HashedTerm::new(value)]);
            }
            let own = graph.len();
            let brought = event.provenance.as_ref().and_then(|provenance| provenance.entailed.as_deref());
            if let Some(text) = brought {
                read_entailments(text, &mut graph, limits.event_triples)?;
            }
            let entailed = match overlay {
                Overlay::Known => knowledge.entail_with_inherited(&graph, own, event.received, limits),
                Overlay::Repeated => knowledge.entail_repeating(&graph, event.received, limits),
            };
            entailed.map_err(|error| error.within("the event"))
        };
        let record = match (record, Format::of(&event.content.media_type)?) {
            (Some(record), _) => record,
            (None, Format::Json) => serde_json::from_slice(&event.content.bytes).map_err(Error::internal)?,
            (None, Format::Rdf(syntax)) => {
                let base = Event::iri(&event.id);
                let options = RdfReadOptions {
                    base: &base,
                    blank_prefix: "e",
                    nesting: limits.nesting,
                    max_triples: limits.event_triples,
                    max_triples_flag: "--max-event-triples",
                    may_be_a_context: false,
                };
                let entailed = entail(read_rdf(&event.content, syntax, &options)?)?;
                return Ok(ReasonedContent::new(knowledge, event, Some(entailed), None));
            }
            (None, _) => {
                let is_described = !event.quality.is_empty() || !event.attributes.is_empty();
                let entailed = is_described.then(|| entail(Statements::small())).transpose()?;
                return Ok(ReasonedContent::new(knowledge, event, entailed, None));
            }
        };
        let vocabulary = event.vocabulary.as_ref().and_then(|id| self.vocabulary(id));
        let entailed =
            entail(match event.vocabulary.as_ref().filter(|_| vocabulary.is_none() && event.provenance.is_some()) {
                Some(id) => lift_foreign(&record, id, limits.event_triples)?,
                None => lift(&record, vocabulary, limits.event_triples)?,
            })?;
        Ok(ReasonedContent::new(knowledge, event, Some(entailed), Some(record)))
    }

    /// The XML form of an event, on which a subscription's `xpath` is evaluated.
    pub(in crate::engine::routing) fn as_xml(&self, event: &Event) -> String {
        xml_form(event.as_published_xml(), &event.id, event.vocabulary.as_ref().and_then(|id| self.vocabulary(id)))
    }

    /// The context for evaluating an expression where the source and its publisher are known, but no recipient is yet.
    pub fn eval_context_at_source<'a>(
        &'a self,
        source: &'a SourceEntry,
        reasoned: &'a ReasonedContent,
        now: Timestamp,
    ) -> EvalContext<'a> {
        let publisher = self.publisher_of(source).map(|entry| &entry.spec.party.facts);
        let parties = [
            publisher.into(),
            Availability::Known(&source.spec.party.facts),
            Availability::Pending,
            Availability::Pending,
        ];
        EvalContext { parties, ..self.eval_context(&reasoned.knowledge, reasoned.entailed.as_ref().into(), Some(now)) }
    }
}
