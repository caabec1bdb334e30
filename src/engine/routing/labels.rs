//! The labels that entries and events have through their sources, vocabularies and terms.

use super::understanding::Understood;
use super::way::SourceEntry;
use super::{AnyMember, Snapshot};
use crate::model::{EntryMetadata, Event, Id, Kind, Label, Limits};

impl Snapshot {
    pub fn join_labels(&self, one: &Label, other: &Label) -> Label {
        self.access.policy.join(one, other)
    }

    /// `label`, joined with those of the vocabularies. A deleted one keeps its last.
    pub fn join_vocabulary_labels<'i>(&self, label: &Label, ids: impl IntoIterator<Item = &'i Id>) -> Label {
        if self.vocabulary_labels.is_empty() {
            return label.clone();
        }
        let labels = ids.into_iter().filter_map(|id| self.vocabulary_labels.get(id));
        labels.fold(label.clone(), |so_far, label| self.join_labels(&so_far, label))
    }

    /// Whether any vocabulary or term has a label.
    pub fn has_vocabulary_or_term_labels(&self) -> bool {
        !(self.vocabulary_labels.is_empty() && self.term_labels.is_empty())
    }

    /// What all events of a source are labelled with.
    pub fn source_event_label(&self, source: &SourceEntry) -> Label {
        self.join_vocabulary_labels(&source.meta.label, &source.spec.vocabulary)
    }

    /// What events are labelled with now that came through these sources, each with its vocabulary then.
    pub(super) fn label_of_flows<'a>(&self, flows: impl IntoIterator<Item = (&'a Id, &'a Option<Id>)>) -> Label {
        flows.into_iter().fold(Label::default(), |so_far, (source, vocabulary)| {
            let of_source = self.source_labels.get(source).cloned().unwrap_or_default();
            self.join_vocabulary_labels(&self.join_labels(&so_far, &of_source), vocabulary)
        })
    }

    /// An event's own label, joined with those that its sources, their vocabularies and its terms have now.
    pub fn event_label(&self, event: &Event, understood: Option<&Understood>) -> Label {
        let of_flow = |so_far: Label, (source, vocabulary)| {
            let label = self.join_labels(&self.label_of_flows([(source, vocabulary)]), &so_far);
            self.join_vocabulary_labels(
                &label,
                self.sources.get(source).and_then(|source| source.spec.vocabulary.as_ref()),
            )
        };
        let label = match &event.lineage {
            Some(lineage) => lineage.sources_and_vocabularies().fold(event.label.clone(), of_flow),
            None => of_flow(event.label.clone(), (&event.source, &event.vocabulary)),
        };
        match understood.and_then(|understood| understood.entailed.as_ref()) {
            Some(entailed) => self.term_labels.raise(label, entailed, &self.access.policy),
            None => label,
        }
    }

    /// As [`Self::event_label`], for one that is read back from the log. Its terms may have been labelled since.
    pub fn stored_event_label(&self, event: &Event, limits: &Limits) -> Label {
        let has_terms = !(self.term_labels.is_empty() || event.content.bytes.is_empty());
        match has_terms.then(|| self.parse_and_reason(event, None, limits)).transpose() {
            Ok(understood) => self.event_label(event, understood.as_ref()),
            // It could have any term.
            Err(_) => self.join_labels(&self.event_label(event, None), &self.term_labels.highest(&self.access.policy)),
        }
    }

    /// An expression gives away the names of the fields that it reads, so its entry has their vocabularies' labels.
    pub fn member_label(&self, meta: &EntryMetadata, member: &dyn AnyMember) -> Label {
        let party = member.party();
        self.join_vocabulary_labels(&meta.label, party.properties_read.iter().chain(&party.fields_read))
    }

    /// What a reader must pass to see an entry.
    pub fn entry_label(&self, kind: Kind, id: &Id) -> Option<Label> {
        match self.member(kind, id) {
            Some((meta, member)) => Some(self.member_label(meta, member)),
            None if kind == Kind::Composition => {
                self.compositions.table.get(id).map(|entry| self.composition_label(entry))
            }
            None => self.meta(kind, id).map(|meta| meta.label.clone()),
        }
    }
}
