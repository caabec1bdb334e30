//! The labels of the knowledge that one reader passes.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use crate::engine::access::Policy;
use crate::model::Label;

/// Some of the labels that the knowledge has. It names the view that has just the knowledge with those labels.
///
/// Every set is a part of the knowledge's own, and keeps the order of that. So equal sets are equal lists.
#[derive(Clone, Default)]
pub struct LabelSet(SmallVec<[Label; 4]>);

impl LabelSet {
    pub(super) fn of_all(labels: impl Iterator<Item = Label>) -> Self {
        Self(labels.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Label> {
        self.0.iter()
    }

    /// Whether the view has the knowledge with this label. Every view has that with none.
    pub fn includes(&self, label: &Label) -> bool {
        label.is_empty() || self.0.iter().any(|own| own.address() == label.address())
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.iter().all(|label| other.includes(label))
    }

    pub fn filter(&self, mut is_kept: impl FnMut(&Label) -> bool) -> Self {
        Self(self.0.iter().filter(|label| is_kept(label)).cloned().collect())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.filter(|label| other.includes(label))
    }

    /// The label that is passed by those who pass all of these.
    pub fn joined(&self, policy: &Policy) -> Label {
        self.iter().fold(Label::default(), |so_far, label| policy.join(&so_far, label))
    }
}

impl PartialEq for LabelSet {
    fn eq(&self, other: &Self) -> bool {
        self.iter().map(Label::address).eq(other.iter().map(Label::address))
    }
}

impl Eq for LabelSet {}

impl Hash for LabelSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.iter().for_each(|label| state.write_usize(label.address()));
    }
}
