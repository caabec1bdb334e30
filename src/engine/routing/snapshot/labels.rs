//! The effective labels of entries. An entry inherits the labels of the vocabularies that it reads.

use hashbrown::HashMap;

use super::Snapshot;
use crate::engine::graph::Triple;
use crate::engine::graph::vocabulary::show;
use crate::engine::reasoning::TermDigests;
use crate::engine::routing::entries::EntryContent;
use crate::engine::routing::entries::{AnyMember, CompiledComposition, SourceEntry, SubscriptionEntry};
use crate::model::{Entry, EntryMetadata, EventKind, Id, Kind, Label};

impl Snapshot {
    /// The label that an entry gets if it states `label`. A vocabulary shows the fields of those that it imports, so it
    /// carries their labels too.
    pub fn label_with_imports(&self, label: &Label, content: &EntryContent) -> Label {
        match content {
            EntryContent::Vocabulary(vocabulary) => self.join_vocabulary_labels(label, vocabulary.spec.imports.keys()),
            _ => label.clone(),
        }
    }

    /// The lowest label that is at least as restrictive as both.
    pub fn join_labels(&self, one: &Label, other: &Label) -> Label {
        self.access.policy.join(one, other)
    }

    /// Joins `label` with the labels of some vocabularies. A deleted vocabulary keeps its last label.
    pub fn join_vocabulary_labels<'i>(&self, label: &Label, ids: impl IntoIterator<Item = &'i Id>) -> Label {
        if self.vocabulary_labels.is_empty() {
            return label.clone();
        }
        let labels = ids.into_iter().filter_map(|id| self.vocabulary_labels.get(id));
        labels.fold(label.clone(), |so_far, label| self.join_labels(&so_far, label))
    }

    pub fn has_vocabulary_or_term_labels(&self) -> bool {
        !(self.vocabulary_labels.is_empty() && self.term_labels.is_empty())
    }

    /// The label that every event of a source has at least.
    pub fn source_event_label(&self, source: &SourceEntry) -> Label {
        self.join_vocabulary_labels(&source.meta.label, &source.spec.vocabulary)
    }

    /// The current label of the events that came through these sources. Each source is paired with the vocabulary that
    /// it had at the time.
    pub(in crate::engine::routing) fn label_of_sources<'a>(
        &self,
        sources: impl IntoIterator<Item = (&'a Id, &'a Option<Id>)>,
    ) -> Label {
        sources.into_iter().fold(Label::default(), |so_far, (source, vocabulary)| {
            let of_source = self.source_labels.get(source).cloned().unwrap_or_default();
            self.join_vocabulary_labels(&self.join_labels(&so_far, &of_source), vocabulary)
        })
    }

    /// The current label of the entry that an event of some kind comes from. It is known for a deleted source too.
    pub fn label_of_origin(&self, kind: EventKind, origin: &Id) -> Label {
        match kind.origin() {
            Kind::Source => {
                self.label_of_sources([(origin, self.sources.get(origin).map_or(&None, |it| &it.spec.vocabulary))])
            }
            kind => self.entry_label(kind, origin).unwrap_or_default(),
        }
    }

    /// Whether a label's classification is at most the subscription's `up_to`.
    pub(in crate::engine::routing) fn is_within_up_to(&self, subscription: &SubscriptionEntry, label: &Label) -> bool {
        let policy = &self.access.policy;
        subscription.spec.extras().up_to.as_deref().is_none_or(|highest| {
            policy.rank_of_classification(label.classification.as_deref()) <= policy.rank_of_clearance(Some(highest))
        })
    }

    /// The label of the records of some sources that are joined.
    pub(in crate::engine::routing) fn label_of_joins(&self, sources: &[Id]) -> Label {
        self.label_of_sources(
            sources.iter().map(|id| (id, self.sources.get(id).map_or(&None, |it| &it.spec.vocabulary))),
        )
    }

    /// A member's effective label. An expression reveals the names of the fields that it reads, so the member inherits
    /// the labels of their vocabularies, and those of the sources that it joins.
    pub fn member_label(&self, meta: &EntryMetadata, member: &dyn AnyMember) -> Label {
        let party = member.party();
        let label = self.join_vocabulary_labels(&meta.label, party.properties_read.iter().chain(&party.fields_read));
        if party.sources_read.is_empty() {
            label
        } else {
            self.join_labels(&label, &self.label_of_joins(&party.sources_read))
        }
    }

    /// A composition's effective label. Like a member, it inherits the labels of the vocabularies that it reads.
    pub fn composition_label(&self, entry: &Entry<CompiledComposition>) -> Label {
        self.join_vocabulary_labels(&entry.meta.label, &entry.spec.vocabularies)
    }

    /// The label that a reader must pass to see an entry. `None` if there is no such entry.
    pub fn entry_label(&self, kind: Kind, id: &Id) -> Option<Label> {
        match self.member(kind, id) {
            Some((meta, member)) => Some(self.member_label(meta, member)),
            None if kind == Kind::Composition => {
                self.compositions.table.get(id).map(|entry| self.composition_label(entry))
            }
            None => self.meta(kind, id).map(|meta| meta.label.clone()),
        }
    }

    /// Checks whether an event could get a lower label from its terms under `other` than under this snapshot. If so, it
    /// says in words what `other` lacks. Only the labels that `is_relevant` accepts are compared.
    /// `lost` are the triples that it lacks, if they are known.
    pub fn term_label_lost_in(
        &self,
        other: &Self,
        lost: Option<&[Triple]>,
        is_relevant: impl Fn(&Label) -> bool,
    ) -> Option<String> {
        let support = self.term_labels.support(self.knowledge.whole(), &is_relevant)?;
        let mut own = TermDigests::new(self.knowledge.whole().view());
        let mut others = TermDigests::new(other.knowledge.whole().view());
        let kept: HashMap<_, _> = other.term_labels.iter().map(|(term, label)| (others.get(*term), label)).collect();
        let lowered = self.term_labels.iter().filter(|(term, label)| {
            is_relevant(label) && kept.get(&own.get(**term)).is_none_or(|now| !self.access.policy.covers(now, label))
        });
        let lowered = lowered.map(|(term, _)| show(self.knowledge.whole().view().term(*term))).min();
        lowered
            .map(|term| format!("the label of {term}"))
            .or_else(|| support.first_missing_in(other.knowledge.whole(), lost))
    }
}
