//! The labels that entries and events have through their sources, vocabularies and terms.

use super::understanding::Understood;
use super::way::SourceEntry;
use super::{AnyMember, Snapshot};
use crate::model::{Event, Id, Kind, Label, Limits, Stamp};

impl Snapshot {
    pub fn join(&self, one: &Label, other: &Label) -> Label {
        self.access.policy.join(one, other)
    }

    /// `label`, joined with those of the vocabularies. A deleted one keeps its last.
    pub fn with_vocabularies<'i>(&self, label: &Label, ids: impl IntoIterator<Item = &'i Id>) -> Label {
        if self.vocabulary_labels.is_empty() {
            return label.clone();
        }
        let labels = ids.into_iter().filter_map(|id| self.vocabulary_labels.get(id));
        labels.fold(label.clone(), |so_far, label| self.join(&so_far, label))
    }

    /// Whether any vocabulary or term has a label.
    pub fn has_labelled_words(&self) -> bool {
        !(self.vocabulary_labels.is_empty() && self.term_labels.is_empty())
    }

    /// What all events of a source are labelled with.
    pub fn flow_label(&self, source: &SourceEntry) -> Label {
        self.with_vocabularies(&source.stamp.label, &source.spec.vocabulary)
    }

    /// What events are labelled with now that came through these sources, each with its vocabulary then.
    pub(super) fn label_of_flows<'a>(&self, flows: impl IntoIterator<Item = (&'a Id, &'a Option<Id>)>) -> Label {
        flows.into_iter().fold(Label::default(), |so_far, (source, vocabulary)| {
            let of_source = self.source_labels.get(source).cloned().unwrap_or_default();
            self.with_vocabularies(&self.join(&so_far, &of_source), vocabulary)
        })
    }

    /// An event's own label, joined with those that its sources, their vocabularies and its terms have now.
    pub fn label_event(&self, event: &Event, understood: Option<&Understood>) -> Label {
        let of_flow = |so_far: Label, (source, vocabulary)| {
            let label = self.join(&self.label_of_flows([(source, vocabulary)]), &so_far);
            self.with_vocabularies(&label, self.sources.get(source).and_then(|source| source.spec.vocabulary.as_ref()))
        };
        let label = match &event.lineage {
            Some(lineage) => lineage.flows().fold(event.label.clone(), of_flow),
            None => of_flow(event.label.clone(), (&event.source, &event.vocabulary)),
        };
        match understood.and_then(|understood| understood.entailed.as_ref()) {
            Some(entailed) => self.term_labels.raise(label, entailed, &self.access.policy),
            None => label,
        }
    }

    /// As [`Self::label_event`], for one that is read back from the log. Its terms may have been labelled since.
    pub fn label_stored(&self, event: &Event, limits: &Limits) -> Label {
        let has_terms = !(self.term_labels.is_empty() || event.content.bytes.is_empty());
        match has_terms.then(|| self.understand(event, None, limits)).transpose() {
            Ok(understood) => self.label_event(event, understood.as_ref()),
            // It could have any term.
            Err(_) => self.join(&self.label_event(event, None), &self.term_labels.highest(&self.access.policy)),
        }
    }

    /// An expression gives away the names of the fields that it reads, so its entry has their vocabularies' labels.
    pub fn member_label(&self, stamp: &Stamp, member: &dyn AnyMember) -> Label {
        let party = member.party();
        self.with_vocabularies(&stamp.label, party.properties_read.iter().chain(&party.fields_read))
    }

    /// What a reader must pass to see an entry.
    pub fn label_of(&self, kind: Kind, id: &Id) -> Option<Label> {
        match self.member(kind, id) {
            Some((stamp, member)) => Some(self.member_label(stamp, member)),
            None if kind == Kind::Composition => {
                self.compositions.shelf.get(id).map(|entry| self.composition_label(entry))
            }
            None => self.stamp(kind, id).map(|stamp| stamp.label.clone()),
        }
    }
}
