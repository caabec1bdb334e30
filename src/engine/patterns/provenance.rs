//! Builds derived events. Their RDF says what they were derived from, in the terms of
//! [PROV-O](https://www.w3.org/TR/prov-o/).

use std::sync::Arc;

use oxigraph::model::vocab::{rdf, rdfs};
use oxigraph::model::{Literal, NamedNode, Term, Triple};

use super::composition::Firing;
use super::terms::{event_iri, infod_term, time_literal};
use crate::engine::formats::write_turtle;
use crate::engine::reasoning::Contradiction;
use crate::engine::scalar::Scalar;
use crate::model::{Content, EntryMetadata, Event, EventKind, Id, Kind, Lineage, Result};

const PROV: &str = "http://www.w3.org/ns/prov#";

fn prov_term(name: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("{PROV}{name}"))
}

/// Gives the event its content: `triples`, the properties in `about`, and its provenance from `inputs`.
fn with_content<'a>(
    event: Event,
    inputs: impl Iterator<Item = &'a Id>,
    about: Vec<(NamedNode, Term)>,
    triples: &[Triple],
) -> Result<Event> {
    let made = [
        (rdf::TYPE.into(), prov_term("Entity").into()),
        (prov_term("generatedAtTime"), time_literal(event.received).into()),
    ];
    let derived = inputs.map(|input| (prov_term("wasDerivedFrom"), event_iri(input).into()));
    let end = event.expires.map(|end| (infod_term("expires"), time_literal(end).into()));
    let about = about.into_iter().chain(made).chain(derived).chain(end);
    let about: Vec<_> = about.map(|(predicate, object)| Triple::new(event_iri(&event.id), predicate, object)).collect();
    Ok(Event { content: write_turtle(triples.iter().chain(&about))?, ..event })
}

/// The event for one firing of a composition. It has the latest of its inputs' times, their highest priority, their
/// earliest expiry and their lowest confidence. `allowance` is how many further composites it may lead to.
pub fn composite_event(
    firing: &Firing<'_>,
    composition: &EntryMetadata,
    public_url: &str,
    allowance: usize,
) -> Result<Event> {
    let inputs = || firing.inputs.iter();
    let lineage = Lineage::joined(inputs().map(|input| &*input.lineage));
    let event = Event::new(EventKind::Composite, &composition.id, &composition.owner, Content::default());
    let event = Event {
        time: inputs().map(|input| input.time).max().unwrap_or(event.time),
        priority: inputs().map(|input| input.priority).max().unwrap_or_default(),
        expires: inputs().filter_map(|input| input.expires).min(),
        mode: inputs().fold(event.mode, |so_far, input| so_far.intersection(input.mode)),
        label: firing.label.clone(),
        lineage: Some(Arc::new(Lineage { depth: lineage.depth + 1, allowance, ..lineage })),
        ..event
    };
    let maker = NamedNode::new_unchecked(Kind::Composition.url(public_url, &composition.id));
    let mut about = vec![(prov_term("wasAttributedTo"), maker.into())];
    let confidence = inputs().filter_map(|input| input.confidence.clone()).min();
    about.extend(confidence.map(|number| (infod_term("confidence"), Scalar::Number(number).to_literal().into())));
    with_content(event, inputs().map(|input| &input.id), about, &firing.triples)
}

/// The event which reports that `cause` contradicts the knowledge. It has the same label and readership as `cause`.
pub fn inconsistency_event(cause: &Event, contradictions: &[Contradiction]) -> Result<Event> {
    let lineage = cause.lineage_to_pass_on();
    let source = lineage.ancestors.first().map_or(&cause.source, |first| &first.source);
    let event = Event::new(EventKind::Inconsistency, source, &cause.publisher, Content::default());
    let event = Event {
        time: cause.time,
        expires: cause.expires,
        priority: cause.priority,
        label: cause.label.clone(),
        area: cause.area.clone(),
        audience: cause.audience.clone(),
        lineage: Some(lineage),
        ..event
    };
    let axioms: indexmap::IndexSet<_> = contradictions.iter().map(|found| found.axiom.as_str()).collect();
    let mut about = vec![(rdf::TYPE.into(), infod_term("Inconsistency").into())];
    about.extend(axioms.into_iter().map(|axiom| (infod_term("axiom"), Literal::from(axiom).into())));
    about.extend(
        contradictions.iter().map(|found| (rdfs::COMMENT.into(), Literal::from(found.description.as_str()).into())),
    );
    with_content(event, [&cause.id].into_iter(), about, &[])
}
