//! Keeping the knowledge, and the labels of terms, in step with the documents and the tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Snapshot;
use crate::engine::graph::Triple;
use crate::engine::knowledge::{BaseChange, Contribution, Contributions, Contributor, KnowledgeBase, LabelSet};
use crate::engine::reasoning::Difference;
use crate::engine::routing::entries::{EntryContent, SourceEntry};
use crate::engine::routing::indexes::TermLabels;
use crate::model::{Id, Key, Kind, Limits, Position, Result};

/// When the knowledge has last changed, in each of several ways.
#[derive(Clone, Copy, Default)]
pub struct KnowledgePositions {
    /// In any way.
    pub facts: Position,
    /// In more than its facts: in a rule, an axiom, a label, or what leads to a labelled term.
    pub reasoning: Position,
    /// By a document that was written whole, or deleted.
    pub rewritten: Position,
    /// At another gateway. A change of a joined table counts too.
    pub elsewhere: Position,
}

/// What [`Snapshot::update_knowledge`] has done.
pub struct KnowledgeChange {
    /// `None` if all was computed anew.
    difference: Option<Difference>,
    /// If this is false, every event gets the same label from its terms as before.
    pub may_change_labels: bool,
}

impl KnowledgeChange {
    /// The triples that the whole knowledge has lost, if they are known.
    pub fn removed(&self) -> Option<&[Triple]> {
        self.difference.as_ref().map(|it| &it.removed[..])
    }

    /// The triples that it has gained, if they are known.
    pub fn added(&self) -> Option<&[Triple]> {
        self.difference.as_ref().map(|it| &it.added[..])
    }
}

impl Snapshot {
    /// The sources whose current records must be in [`Self::tables`].
    pub fn wanted_tables(&self) -> BTreeSet<Key> {
        let joined = self.subscriptions.listeners.joining.named().filter_map(|id| self.sources.get(id));
        let joined = joined.filter(|source| source.spec.key.is_some()).map(|source| source.meta.key);
        joined.chain(self.knowledge_sources.iter().copied()).collect()
    }

    /// The sources that would have to become tables, if the entry `id` were written with this content.
    pub fn tables_missing_for(&self, id: &Id, content: &EntryContent) -> Vec<Key> {
        let wanted = match content {
            EntryContent::Source(source) if source.is_knowledge => std::slice::from_ref(id),
            EntryContent::Subscription(subscription) => &subscription.party.sources_read,
            _ => &[],
        };
        let sources = wanted.iter().filter_map(|id| self.sources.get(id)).map(|source| source.meta.key);
        sources.filter(|key| !self.tables.contains_key(key)).collect()
    }

    /// The sources whose records are knowledge.
    pub fn knowledge_sources(&self) -> impl Iterator<Item = &SourceEntry> {
        self.knowledge_sources.iter().filter_map(|key| self.sources.by_key(*key)).map(|entry| &**entry)
    }

    fn contributions(&self) -> Contributions {
        let documents = self.documents.iter().map(|entry| {
            let contributor = Contributor::Document(Arc::clone(&entry.spec));
            ((Kind::Knowledge, entry.meta.id.clone()), Contribution { label: entry.meta.label.clone(), contributor })
        });
        let tables = self.knowledge_sources().filter_map(|source| {
            let vocabulary = source.spec.vocabulary.as_ref().and_then(|id| self.vocabularies.get(id));
            let table = Arc::clone(self.tables.get(&source.meta.key)?);
            let label =
                table.labels().fold(self.source_event_label(source), |so_far, label| self.join_labels(&so_far, label));
            let contributor = Contributor::Table(table, vocabulary.map(|entry| Arc::clone(&entry.spec)));
            Some(((Kind::Source, source.meta.id.clone()), Contribution { label, contributor }))
        });
        documents.chain(tables).collect()
    }

    /// Reasons over what has changed in the documents and the tables. It returns `None` if nothing has. An error has the
    /// labels of the knowledge that it may quote.
    pub fn update_knowledge(&mut self, limits: &Limits) -> Result<Option<KnowledgeChange>> {
        let contributions = self.contributions();
        if contributions == *self.knowledge.contributions() {
            return Ok(None);
        }
        let (knowledge, BaseChange { difference, is_of_facts }) = self.knowledge.updated(contributions, limits)?;
        let whole = knowledge.whole();
        let mut may_change_labels = difference.as_ref().is_none_or(|it| self.term_labels.are_affected_by(it, whole));
        if may_change_labels {
            let labels = TermLabels::of(whole, &self.access.policy);
            may_change_labels = !(labels.is_empty() && self.term_labels.is_empty());
            self.term_labels = labels.into();
        }
        self.set_knowledge(knowledge.into(), is_of_facts && !may_change_labels);
        Ok(Some(KnowledgeChange { difference, may_change_labels }))
    }

    /// Takes the knowledge of a `preview`, which was made from `basis` with the same changes of documents as this has had.
    pub fn adopt_knowledge(&mut self, preview: &Self, basis: &Self) {
        let is_of_facts = preview.knowledge_positions.reasoning == basis.knowledge_positions.reasoning
            && self.knowledge_positions.reasoning == basis.knowledge_positions.reasoning;
        self.term_labels = Arc::clone(&preview.term_labels);
        self.set_knowledge(Arc::clone(&preview.knowledge), is_of_facts);
    }

    fn set_knowledge(&mut self, knowledge: Arc<KnowledgeBase>, is_of_facts: bool) {
        if knowledge.labels() != self.knowledge.labels() {
            self.views_in_use = Default::default();
        }
        self.knowledge = knowledge;
        self.knowledge_positions.facts = self.position;
        if !is_of_facts {
            self.knowledge_positions.reasoning = self.position;
        }
    }

    /// Leaves only the knowledge with these labels or none, in a private copy. Terms then have their labels from that alone.
    pub fn restrict_knowledge(&mut self, labels: &LabelSet) {
        if labels == self.knowledge.labels() {
            return;
        }
        let hidden = self
            .documents
            .iter()
            .filter(|entry| !labels.includes(&entry.meta.label))
            .map(|entry| entry.meta.id.clone());
        hidden.collect::<Vec<_>>().iter().for_each(|id| _ = self.documents.remove(id));
        self.knowledge = self.knowledge.restricted_to(labels).into();
        self.term_labels = TermLabels::of(self.knowledge.whole(), &self.access.policy).into();
        self.views_in_use = Default::default();
    }

    /// Whether the two have the same versions of the same documents.
    pub fn has_same_documents(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.documents.iter().map(|entry| entry.meta.position));
        own.eq(others)
    }
}
