//! The labels that an event inherits from its sources, their vocabularies, and the terms that it uses.

use super::reasoning::ReasonedContent;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Event, Label, Limits};

impl Snapshot {
    /// The event's own label, joined with the current labels of its sources, their vocabularies and its terms.
    pub fn event_label(&self, event: &Event, reasoned: Option<&ReasonedContent>) -> Label {
        let with_source = |so_far: Label, (source, vocabulary)| {
            let label = self.join_labels(&self.label_of_sources([(source, vocabulary)]), &so_far);
            if self.vocabulary_labels.is_empty() {
                return label;
            }
            let current = self.sources.get(source).and_then(|source| source.spec.vocabulary.as_ref());
            match current.filter(|current| Option::as_ref(vocabulary) != Some(current)) {
                Some(current) => self.join_vocabulary_labels(&label, [current]),
                None => label,
            }
        };
        let label = match &event.lineage {
            Some(lineage) => lineage.sources_and_vocabularies().fold(event.label.clone(), with_source),
            None => with_source(event.label.clone(), (&event.source, &event.vocabulary)),
        };
        match reasoned {
            Some(reasoned) => self.with_term_labels(label, reasoned),
            None => label,
        }
    }

    /// Joins `label` with the labels of the terms that an event uses, by all the knowledge. `reasoned` must come from
    /// [`Self::parse_and_reason`].
    pub fn with_term_labels(&self, label: Label, reasoned: &ReasonedContent) -> Label {
        let Some(entailed) = reasoned.entailed.as_ref().filter(|_| !self.term_labels.is_empty()) else { return label };
        self.join_labels(&self.term_labels.raise(label, entailed, &self.access.policy), &reasoned.hidden_term_label)
    }

    /// Like [`Self::event_label`], for an event that is read back from the log. Its terms may have been labelled since
    /// it was stored, so it is reasoned over again.
    pub fn stored_event_label(&self, event: &Event, limits: &Limits) -> Label {
        let has_terms = !(self.term_labels.is_empty() || event.content.bytes.is_empty());
        match has_terms.then(|| self.parse_and_reason(event, None, limits)).transpose() {
            Ok(reasoned) => self.event_label(event, reasoned.as_ref()),
            // An event that cannot be read could use any term.
            Err(_) => self.join_labels(&self.event_label(event, None), &self.term_labels.highest(&self.access.policy)),
        }
    }
}
