//! The RDF terms by which compositions and derived events refer to events.

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNode};

use crate::model::{Event, Id, Timestamp};

pub(super) fn infod_term(name: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("urn:infod:{name}"))
}

pub(super) fn event_iri(event: &Id) -> NamedNode {
    NamedNode::new_unchecked(Event::iri(event))
}

pub(super) fn time_literal(time: Timestamp) -> Literal {
    Literal::new_typed_literal(time.to_string(), xsd::DATE_TIME)
}
