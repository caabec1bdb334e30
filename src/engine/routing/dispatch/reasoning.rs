//! Turning an event's bytes into the forms that are matched: a graph with its entailments, a record, XML and an area.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::engine::filter::{Availability, EvalContext};
use crate::engine::formats::records::{Record, ScannedRecord, scan_record};
use crate::engine::formats::{Format, JsonLdContext, RdfReadOptions, read_entailments, read_rdf};
use crate::engine::graph::vocabulary::iri;
use crate::engine::graph::{HashedTerm, Statements};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::routing::entries::SourceEntry;
use crate::engine::routing::snapshot::Snapshot;
use crate::engine::scalar::{Place, Scalar};
use crate::engine::schema::{TypedRecord, lift, lift_foreign, xml_form};
use crate::model::{Error, Event, Limits, Result, Timestamp};

/// An event's content, parsed and reasoned over.
pub struct ReasonedContent {
    /// The graph with its entailments. An opaque payload has none, unless the event has a quality or attributes.
    pub entailed: Option<Entailed>,
    /// For a record that is read in place, it is parsed on first use.
    record: OnceLock<Box<Value>>,
}

impl ReasonedContent {
    fn new(event: &Event, mut entailed: Option<Entailed>, record: Option<Record>) -> Self {
        entailed.iter_mut().for_each(|entailed| entailed.attributes.clone_from(&event.attributes));
        Self { entailed, record: record.map_or_else(OnceLock::new, |record| Box::new(Value::from(record)).into()) }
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
    /// The JSON-LD contexts among the knowledge documents.
    pub fn json_ld_contexts(&self) -> impl Iterator<Item = &JsonLdContext> {
        self.documents.iter().filter_map(|it| it.spec.context.as_ref())
    }

    /// Lifts an event's content to a graph, and adds what the knowledge entails. Pass `record` if the content has been
    /// parsed already. A record on which no rule can fire gets its graph only when that is first read.
    pub fn parse_and_reason(&self, event: &Event, record: Option<Record>, limits: &Limits) -> Result<ReasonedContent> {
        let is_json = matches!(Format::of(&event.content.media_type), Ok(Format::Json));
        let scanned = is_json.then(|| scan_record(&event.content.bytes)).flatten();
        match scanned.and_then(|scanned| self.read_in_place(event, scanned, limits)) {
            Some(in_place) => Ok(ReasonedContent::new(event, in_place.entailed, record)),
            None => self.parse_and_reason_with(&self.knowledge, event, record, limits),
        }
    }

    /// Takes an event's record as it is, without reasoning. `None` if its graph might hold more than the record, or be
    /// over the limit.
    pub fn read_in_place(&self, event: &Event, record: ScannedRecord, limits: &Limits) -> Option<ReasonedContent> {
        (event.quality.is_empty() && event.provenance.is_none()).then_some(())?;
        let vocabulary = event.vocabulary.as_ref().and_then(|id| self.vocabularies.get(id)).map(|entry| &entry.spec);
        let entailed = self.knowledge.entail_lazily(TypedRecord::new(record, vocabulary, limits.event_triples)?)?;
        Some(ReasonedContent::new(event, Some(entailed), None))
    }

    /// Like [`Self::parse_and_reason`], with any knowledge, such as a composition's. It builds the graph at once.
    pub(in crate::engine::routing) fn parse_and_reason_with(
        &self,
        knowledge: &Arc<Knowledge>,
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
            knowledge
                .entail_with_inherited(&graph, own, event.received, limits)
                .map_err(|error| error.within("the event"))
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
                return Ok(ReasonedContent::new(event, Some(entailed), None));
            }
            (None, _) => {
                let is_described = !event.quality.is_empty() || !event.attributes.is_empty();
                let entailed = is_described.then(|| entail(Statements::small())).transpose()?;
                return Ok(ReasonedContent::new(event, entailed, None));
            }
        };
        let vocabulary = event.vocabulary.as_ref().and_then(|id| self.vocabulary(id));
        let entailed =
            entail(match event.vocabulary.as_ref().filter(|_| vocabulary.is_none() && event.provenance.is_some()) {
                Some(id) => lift_foreign(&record, id, limits.event_triples)?,
                None => lift(&record, vocabulary, limits.event_triples)?,
            })?;
        Ok(ReasonedContent::new(event, Some(entailed), Some(record)))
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
        EvalContext { parties, ..self.eval_context(reasoned.entailed.as_ref().into(), Some(now)) }
    }
}
