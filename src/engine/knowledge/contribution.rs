//! What one document or table contributes to the knowledge, and how two versions of that differ.

use std::sync::Arc;

use imbl::OrdMap;

use super::table::Table;
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, TermId, Triple};
use crate::engine::reasoning::{Document, ParsedRule};
use crate::engine::schema::Vocabulary;
use crate::model::{Id, Kind, Label};

/// All that the knowledge is made from, by the kind and the id of each one's entry.
pub type Contributions = OrdMap<(Kind, Id), Contribution>;

#[derive(Clone)]
pub struct Contribution {
    pub label: Label,
    pub contributor: Contributor,
}

#[derive(Clone)]
pub enum Contributor {
    Document(Arc<Document>),
    /// A keyed source's records, with the vocabulary that they are read by.
    Table(Arc<Table>, Option<Arc<Vocabulary>>),
}

/// Two are equal only if they are the very same, which is all that finding changes needs.
impl PartialEq for Contribution {
    fn eq(&self, other: &Self) -> bool {
        self.label == other.label
            && match (&self.contributor, &other.contributor) {
                (Contributor::Document(one), Contributor::Document(other)) => Arc::ptr_eq(one, other),
                (Contributor::Table(one, read_by), Contributor::Table(other, other_read_by)) => {
                    Arc::ptr_eq(one, other) && is_same_vocabulary(read_by, other_read_by)
                }
                _ => false,
            }
    }
}

fn is_same_vocabulary(one: &Option<Arc<Vocabulary>>, other: &Option<Arc<Vocabulary>>) -> bool {
    one.as_ref().map(Arc::as_ptr) == other.as_ref().map(Arc::as_ptr)
}

/// Triples that are stated once more, and once less. A triple may be in both lists.
#[derive(Default)]
pub(super) struct Restatement {
    pub more: Vec<Triple>,
    pub less: Vec<Triple>,
}

impl Contributor {
    pub(super) fn rules(&self) -> &[ParsedRule] {
        if let Self::Document(document) = self { &document.rules } else { &[] }
    }

    pub(super) fn asks_for_differences(&self) -> bool {
        matches!(self, Self::Document(document) if document.asks_for_differences)
    }

    /// How many terms rules may compute on its account.
    pub(super) fn computed_terms(&self) -> usize {
        match self {
            Self::Document(document) => document.computed_terms(),
            Self::Table(table, _) => 20_000 + table.bytes(),
        }
    }
}

impl Restatement {
    /// How what is stated changes from one version of the contributor `id` to another. `None` states nothing.
    pub fn between(
        id: &Id,
        old: Option<&Contributor>,
        new: Option<&Contributor>,
        mut id_of: impl FnMut(&HashedTerm) -> TermId,
    ) -> Self {
        let mut change = Self::default();
        if let (Some(Contributor::Document(old)), Some(Contributor::Document(new))) = (old, new)
            && let Some(patches) = new.patches_since(old)
        {
            for patch in patches {
                budget::spend_allowance(100 * patch.len() as u64);
                change.more.extend(patch.inserted.encode(&mut id_of));
                change.less.extend(patch.deleted.encode(&mut id_of));
            }
            return change;
        }
        let no_rows = Table::default();
        let mut stated_only_by = |one: Option<&Contributor>, other: Option<&Contributor>| match one {
            None => Vec::new(),
            Some(Contributor::Document(document)) => document.encode(&mut id_of),
            Some(Contributor::Table(table, vocabulary)) => {
                let rows = match other {
                    Some(Contributor::Table(other, read_by)) if is_same_vocabulary(vocabulary, read_by) => {
                        table.rows_not_in(other)
                    }
                    _ => table.rows_not_in(&no_rows),
                };
                budget::spend_allowance(1000 * rows.len() as u64);
                rows.into_iter().flat_map(|row| row.lift(id, vocabulary.as_deref()).encode(&mut id_of)).collect()
            }
        };
        Self { more: stated_only_by(new, old), less: stated_only_by(old, new) }
    }
}
