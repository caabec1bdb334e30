//! Detects the registry changes after which an event must be read again.

use crate::engine::routing::{Member, Snapshot};
use crate::model::{Entry, Id, Kind, Position, Source};

/// The parts of a snapshot that parsing and reasoning depend on for one source, its owner's record, and
/// whether it has releases.
/// If they are unchanged at the commit, the event need not be reasoned again.
///
/// The facts of the knowledge are no part of it. An event that was on its way as they changed counts as the earlier.
#[derive(PartialEq)]
pub struct ReasoningBasis {
    versions: [Option<Position>; 6],
    is_released: bool,
}

impl ReasoningBasis {
    pub fn of(snapshot: &Snapshot, Entry { meta, spec }: &Entry<Member<Source>>) -> Self {
        let version = |kind, id: Option<&Id>| Some(snapshot.meta(kind, id?)?.position);
        Self {
            is_released: snapshot.is_released(&meta.id),
            versions: [
                Some(snapshot.knowledge_positions.reasoning),
                version(Kind::Source, Some(&meta.id)),
                version(Kind::Vocabulary, spec.vocabulary.as_ref()),
                version(Kind::Publisher, spec.publisher.as_ref()),
                snapshot.access.records.get(&meta.owner).map(|entry| entry.meta.position),
                // Without a vocabulary of its own, a source reads a SOAP message by whichever one has its root element.
                spec.vocabulary.is_none().then_some(snapshot.vocabulary_position),
            ],
        }
    }
}
