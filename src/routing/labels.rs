//! The labels that entries have through their vocabularies, and the registry as one reader sees it.

use super::way::SourceEntry;
use super::{AnyMember, Snapshot};
use crate::access::Reader;
use crate::filter::Catalogue;
use crate::model::{Error, Id, Kind, Label, Result, Stamp, VocabularyKind, suggestion};
use crate::reasoning::Knowledge;
use crate::vocabulary::Vocabulary;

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

    pub fn seen_by<'a>(&'a self, reader: Reader<'a>) -> Seen<'a> {
        Seen { snapshot: self, reader }
    }
}

/// A snapshot without what one reader may not see. All that goes into a message or a suggestion is looked up here.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub snapshot: &'a Snapshot,
    pub reader: Reader<'a>,
}

impl<'a> Seen<'a> {
    /// An id that names nothing hides nothing.
    pub fn sees(&self, kind: Kind, id: &Id) -> bool {
        self.snapshot.label_of(kind, id).is_none_or(|label| self.reader.passes(&label))
    }

    /// The label is itself part of the entry, so the refusal does not say what it asks for.
    pub fn refusal(&self, kind: Kind, id: &Id) -> Error {
        Error::forbidden(format!("the {kind} `{id}` has a label that the claims of `{}` do not pass", self.reader.name))
    }

    pub fn require(&self, kind: Kind, id: &Id) -> Result<()> {
        if self.sees(kind, id) { Ok(()) } else { Err(self.refusal(kind, id)) }
    }

    pub fn vocabulary_of_kind(&self, id: &Id, kind: VocabularyKind) -> Result<&'a Vocabulary> {
        self.require(Kind::Vocabulary, id)?;
        match self.snapshot.vocabulary(id) {
            Some(vocabulary) if vocabulary.spec.kind == kind => Ok(vocabulary),
            Some(other) => {
                Err(Error::invalid(format!("`{id}` is a {} vocabulary, and not a {kind} one", other.spec.kind)))
            }
            None => {
                let known: Vec<_> =
                    self.vocabularies(kind).into_iter().map(|vocabulary| vocabulary.id.as_str()).collect();
                Err(Error::invalid(format!("there is no {kind} vocabulary `{id}`; {}", suggestion(id.as_str(), known))))
            }
        }
    }
}

impl Catalogue for Seen<'_> {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        let entry = self.snapshot.vocabularies.get(id)?;
        self.reader.passes(&entry.stamp.label).then_some(&*entry.spec)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        let seen = self.snapshot.vocabularies.after(None).filter(|entry| self.reader.passes(&entry.stamp.label));
        seen.map(|entry| &*entry.spec).filter(|vocabulary| vocabulary.spec.kind == kind).collect()
    }

    fn knowledge(&self) -> &Knowledge {
        &self.snapshot.knowledge
    }
}
