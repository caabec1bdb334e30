//! The closures of the knowledge, one for each set of labels.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use indexmap::IndexMap;

use super::contribution::Contributions;
use super::group::Group;
use super::label_set::LabelSet;
use crate::engine::access::{Policy, Reader};
use crate::engine::budget;
use crate::engine::graph::reads::{self, Reads};
use crate::engine::reasoning::{ClosureLimits, Difference, Edit, Knowledge};
use crate::model::Label;

/// With more views, the one that was used longest ago is dropped.
const MAX_VIEWS: usize = 128;

/// The views that have been asked for, with the most recently used last.
pub(super) type Views = IndexMap<LabelSet, Arc<OnceLock<Arc<Knowledge>>>, hashbrown::DefaultHashBuilder>;

/// The knowledge, as each reader may know it.
pub struct KnowledgeBase {
    pub(super) policy: Arc<Policy>,
    /// What it was made from.
    pub(super) contributions: Contributions,
    /// Sorted by the JSON of their labels.
    pub(super) groups: Vec<Arc<Group>>,
    /// The labels of the groups, apart from the empty one.
    pub(super) labels: LabelSet,
    pub(super) common: Arc<Knowledge>,
    /// An overlay on `common`, or that itself if nothing has a label.
    pub(super) whole: Arc<Knowledge>,
    pub(super) views: Mutex<Views>,
}

impl KnowledgeBase {
    pub fn empty(policy: Arc<Policy>) -> Self {
        let common = Arc::<Knowledge>::default();
        Self {
            policy,
            contributions: Contributions::new(),
            groups: Vec::new(),
            labels: LabelSet::default(),
            whole: Arc::clone(&common),
            common,
            views: Mutex::default(),
        }
    }

    /// The closure of the knowledge that has no label.
    pub fn common(&self) -> &Arc<Knowledge> {
        &self.common
    }

    /// The closure of all the knowledge. Nothing of it may be shown to a reader who does not pass all its labels.
    pub fn whole(&self) -> &Arc<Knowledge> {
        &self.whole
    }

    pub fn labels(&self) -> &LabelSet {
        &self.labels
    }

    pub fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    pub fn contributions(&self) -> &Contributions {
        &self.contributions
    }

    pub fn labels_passed_by(&self, reader: &Reader<'_>) -> LabelSet {
        self.labels.filter(|label| reader.passes(label))
    }

    /// The labels that everyone passes who passes `label`.
    pub fn labels_covered_by(&self, label: &Label) -> LabelSet {
        self.labels.filter(|own| self.policy.covers(label, own))
    }

    pub fn view_of(&self, reader: &Reader<'_>) -> Arc<Knowledge> {
        self.view(&self.labels_passed_by(reader))
    }

    /// The closure of the knowledge that has these labels or none. The first call for a set builds it.
    pub fn view(&self, labels: &LabelSet) -> Arc<Knowledge> {
        if labels.is_empty() {
            return Arc::clone(&self.common);
        }
        if *labels == self.labels {
            return Arc::clone(&self.whole);
        }
        let cell = self.cell_of(labels);
        if cell.get().is_none() {
            // Building it, or waiting for another thread that does, takes too long for work that was only to be tried.
            budget::spend_allowance(u64::MAX);
        }
        Arc::clone(cell.get_or_init(|| reads::unrecorded(|| self.build_view(labels))))
    }

    /// The part that has these labels or none, for reading only.
    pub fn restricted_to(&self, labels: &LabelSet) -> Self {
        let whole = self.view(labels);
        let views = self
            .lock_views()
            .iter()
            .filter(|(set, _)| set.is_subset(labels))
            .map(|(set, view)| (set.clone(), Arc::clone(view)))
            .collect();
        Self {
            policy: Arc::clone(&self.policy),
            contributions: Contributions::new(),
            groups: self.groups.iter().filter(|group| labels.includes(&group.label)).cloned().collect(),
            labels: labels.clone(),
            common: Arc::clone(&self.common),
            whole,
            views: Mutex::new(views),
        }
    }

    pub(super) fn lock_views(&self) -> MutexGuard<'_, Views> {
        self.views.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cell_of(&self, labels: &LabelSet) -> Arc<OnceLock<Arc<Knowledge>>> {
        let mut views = self.lock_views();
        let index = views.get_index_of(labels).unwrap_or_else(|| {
            if views.len() == MAX_VIEWS {
                views.shift_remove_index(0);
            }
            views.insert_full(labels.clone(), Arc::default()).0
        });
        let cell = Arc::clone(&views[index]);
        // The order matters only once the cache is nearly full, and keeping it takes time.
        if views.len() > MAX_VIEWS / 2 {
            let last = views.len() - 1;
            views.move_index(index, last);
        }
        cell
    }

    fn build_view(&self, labels: &LabelSet) -> Arc<Knowledge> {
        let groups = || self.groups.iter().filter(|group| !group.label.is_empty() && labels.includes(&group.label));
        let mut stated = Difference::default();
        groups().for_each(|group| stated.extend(&group.as_difference()));
        let asks_for_differences = groups().any(|group| group.asks_for_differences());
        let mut view = self.common.empty_overlay();
        let edit = Edit { stated: &stated, is_stated: &|_| true, asks_for_differences, below: None };
        match view.edit(&edit, ClosureLimits::NONE) {
            Ok(_) => view.into(),
            // It has no limits to go over. Should it fail all the same, less knowledge is the safe side.
            Err(error) => {
                tracing::error!(kind = ?error.kind, "a view of the knowledge cannot be built");
                Arc::clone(&self.common)
            }
        }
    }

    /// Runs work under the common knowledge, and adds to `reads` what another view might have answered differently.
    pub fn record<T>(&self, reads: Reads, work: impl FnOnce() -> T) -> (T, Reads) {
        if self.has_labels() { self.whole.record_reads(reads, work) } else { (work(), reads) }
    }

    /// Whether work with these reads under the common knowledge might give something else under another view.
    pub fn may_differ(&self, reads: &Reads) -> bool {
        reads.has_queries() || !(reads.rule_keys.is_empty() || self.common.is_read_like(&self.whole, reads))
    }
}
