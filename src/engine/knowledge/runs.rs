//! Runs one piece of work under the views that it may differ for, and finds the labels that a result has needed.

use std::sync::Arc;

use super::base::KnowledgeBase;
use super::label_set::LabelSet;
use crate::engine::graph::reads::Reads;
use crate::engine::reasoning::Knowledge;

struct Run<T> {
    knowledge: Arc<Knowledge>,
    /// `None` if they do not tell what the outcome depends on.
    reads: Option<Reads>,
    outcome: T,
}

type Work<'a, T> = Box<dyn FnMut(&Arc<Knowledge>) -> T + 'a>;

/// The outcomes of some work under different views. Views that answer its look-ups alike share one run.
pub struct ViewRuns<'a, T> {
    base: &'a KnowledgeBase,
    work: Work<'a, T>,
    /// The first is the run under the common knowledge.
    runs: Vec<Run<T>>,
    /// The index of the run for each set that has been asked for.
    known: Vec<(LabelSet, usize)>,
}

impl<'a, T> ViewRuns<'a, T> {
    /// Runs `work` under the common knowledge. It must depend on nothing that changes, and have no effect but its result.
    pub fn new(base: &'a KnowledgeBase, mut work: impl FnMut(&Arc<Knowledge>) -> T + 'a) -> Self {
        let (outcome, reads) = base.record(Reads::default(), || work(base.common()));
        Self::after(base, outcome, Some(reads), work)
    }

    /// As [`Self::new`], for work that has been run under the common knowledge already. `reads` is `None` for work that adds
    /// knowledge of its own to a view: what follows from that is not recorded, so each view needs a run.
    pub fn after(
        base: &'a KnowledgeBase,
        outcome: T,
        reads: Option<Reads>,
        work: impl FnMut(&Arc<Knowledge>) -> T + 'a,
    ) -> Self {
        let run = Run { knowledge: Arc::clone(base.common()), reads, outcome };
        Self { base, work: Box::new(work), runs: vec![run], known: Vec::new() }
    }

    /// The number of the run whose outcome holds for a view. That of the common knowledge is 0.
    pub fn run_of(&mut self, labels: &LabelSet) -> usize {
        if labels.is_empty() {
            return 0;
        }
        if let Some((_, index)) = self.known.iter().find(|(known, _)| known == labels) {
            return *index;
        }
        let knowledge = self.base.view(labels);
        let holds =
            |run: &Run<T>| run.reads.as_ref().is_some_and(|reads| run.knowledge.is_read_like(&knowledge, reads));
        let index = self.runs.iter().position(holds).unwrap_or_else(|| {
            let (outcome, reads) = self.base.record(Reads::default(), || (self.work)(&knowledge));
            let reads = self.runs[0].reads.is_some().then_some(reads);
            self.runs.push(Run { knowledge: Arc::clone(&knowledge), reads, outcome });
            self.runs.len() - 1
        });
        self.known.push((labels.clone(), index));
        index
    }

    pub fn outcome(&self, run: usize) -> &T {
        &self.runs[run].outcome
    }

    pub fn under(&mut self, labels: &LabelSet) -> &T {
        let run = self.run_of(labels);
        self.outcome(run)
    }

    pub fn into_outcome(mut self, run: usize) -> T {
        self.runs.swap_remove(run).outcome
    }

    /// The labels that a result has needed: a part of `labels` under which `has_result` still accepts the outcome, and
    /// from which none can be left out. It must accept the outcome under all of `labels`.
    pub fn labels_needed(&mut self, labels: &LabelSet, has_result: impl Fn(&T) -> bool) -> LabelSet {
        if has_result(self.outcome(0)) {
            return LabelSet::default();
        }
        let policy = &self.base.policy;
        let touched = self.labels_touched(labels);
        let touched = labels.filter(|label| touched.iter().any(|higher| policy.covers(higher, label)));
        let mut needed = if has_result(self.under(&touched)) { touched } else { labels.clone() };
        let mut indispensable = Vec::new();
        loop {
            // Leaving out a label that lies below another would not lower their join.
            let is_below = |label, other| policy.covers(other, label) && !policy.covers(label, other);
            let is_highest = |label| !needed.iter().any(|other| is_below(label, other));
            let next = needed.iter().rev().find(|label| is_highest(*label) && !indispensable.contains(*label)).cloned();
            let Some(label) = next else { return needed };
            let fewer = needed.filter(|other| *other != label);
            if has_result(self.under(&fewer)) { needed = fewer } else { indispensable.push(label) }
        }
    }

    /// Those of `labels` whose own knowledge the run under them all has read. Trying these first saves building many views.
    fn labels_touched(&mut self, labels: &LabelSet) -> LabelSet {
        let run = self.run_of(labels);
        let (base, reads) = (self.base, self.runs[run].reads.as_ref().filter(|_| labels.len() > 1));
        let is_read_alike =
            |label: &_, reads| base.common().is_read_like(&base.view(&base.labels_covered_by(label)), reads);
        labels.filter(|label| reads.is_none_or(|reads| !is_read_alike(label, reads)))
    }
}
