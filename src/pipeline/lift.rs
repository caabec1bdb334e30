//! From what a publisher sent to events with their graphs.

use crate::formats::{Format, Origin, RdfSyntax, read_rdf};
use crate::model::{
    Content, Error, ErrorKind, Event, Id, Label, Limits, Owner, Period, Priority, Result, Timestamp, now,
};
use crate::routing::Lifted;

#[derive(Debug, Clone, Default)]
pub struct Publication {
    pub content: Content,
    /// When it happened; by default, when it arrives.
    pub time: Option<Timestamp>,
    pub priority: Priority,
    /// Counted from `time`.
    pub lifetime: Option<Period>,
}

pub fn lift(publication: &Publication, source: &Id, publisher: &Owner, limits: &Limits) -> Result<Vec<Lifted>> {
    let (content, id, received) = (publication.content.clone(), Id::generate(), now());
    let format = Format::of(&content.media_type)?;
    if content.bytes.is_empty() {
        return Err(Error::unreadable("the request has no body; send the event as the body"));
    }
    let refuse = |problem: &str| {
        let (media_type, syntaxes) = (&content.media_type, RdfSyntax::MEDIA_TYPES);
        Err(Error::new(
            ErrorKind::UnsupportedMedia,
            format!("`{media_type}` {problem}; for RDF, set the Content-Type to {syntaxes}"),
        ))
    };
    let graph = match format {
        Format::Rdf(syntax) => {
            let origin = Origin {
                base: &format!("urn:infod:event:{id}"),
                blank_prefix: "e",
                nesting: limits.nesting,
                most_triples: limits.event_triples,
                flag: "--max-event-triples",
            };
            Some(read_rdf(&content, syntax, &origin)?)
        }
        Format::Opaque | Format::Sparql => None,
        Format::OtherRdf => return refuse("is an RDF syntax that the gateway does not read"),
        Format::Form => return refuse("is what curl sends when it is not told what the body is"),
        Format::Json | Format::JsonLines | Format::Xml | Format::Csv => {
            return refuse("is a record, and this version does not support records");
        }
    };
    let time = publication.time.unwrap_or(received);
    let event = Event {
        id,
        source: source.clone(),
        publisher: publisher.clone(),
        time,
        received,
        expires: publication
            .lifetime
            .map(|lifetime| lifetime.after(time))
            .transpose()
            .map_err(|error| error.in_field("lifetime"))?,
        priority: publication.priority,
        label: Label::default(),
        content,
    };
    Ok(vec![Lifted { event, graph }])
}
