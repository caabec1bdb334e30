//! All of the registry that bears on how a source's events are read.

use std::sync::{Arc, Weak};

use crate::engine::reasoning::Knowledge;
use crate::engine::routing::{Member, Snapshot};
use crate::model::{Entry, Id, Kind, Position, Source};

/// Snapshots with the same make the same events, with the same entailments, of what comes through a source,
/// and say the same of its owner.
pub struct ReasoningBasis {
    knowledge: Weak<Knowledge>,
    versions: [Option<Position>; 5],
}

impl ReasoningBasis {
    pub fn of(snapshot: &Snapshot, Entry { meta, spec }: &Entry<Member<Source>>) -> Self {
        let version = |kind, id: Option<&Id>| Some(snapshot.meta(kind, id?)?.position);
        Self {
            knowledge: Arc::downgrade(&snapshot.knowledge),
            versions: [
                version(Kind::Source, Some(&meta.id)),
                version(Kind::Vocabulary, spec.vocabulary.as_ref()),
                version(Kind::Publisher, spec.publisher.as_ref()),
                snapshot.access.records.get(&meta.owner).map(|entry| entry.meta.position),
                // A SOAP message may be of any vocabulary.
                spec.vocabulary.is_none().then_some(snapshot.vocabulary_position),
            ],
        }
    }
}

impl PartialEq for ReasoningBasis {
    fn eq(&self, other: &Self) -> bool {
        self.knowledge.ptr_eq(&other.knowledge) && self.versions == other.versions
    }
}
