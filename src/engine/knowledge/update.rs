//! Brings the closures up to date with their documents and tables, at the cost of the difference.
//!
//! The common knowledge is edited first. Its difference then goes, with that of each view's own labels, into each view.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use imbl::ordmap::DiffItem;

use super::base::KnowledgeBase;
use super::contribution::{Contribution, Contributions, Contributor};
use super::group::Group;
use super::label_set::LabelSet;
use crate::engine::budget;
use crate::engine::graph::Triple;
use crate::engine::reasoning::{ClosureLimits, Difference, Edit, Knowledge};
use crate::model::{Error, Id, Label, Limits, Result, now};

/// A removed triple leaves its row and its terms behind. The closures are computed anew once there are more such rows than
/// this, and more than they have triples.
const MIN_REMOVED_ROWS: usize = 100_000;
/// A larger change is not made to the views that can be built again when they are needed. If it removes most of the
/// knowledge, the rest is computed anew.
const MAX_SMALL_CHANGE: usize = 20_000;

/// How a knowledge base differs from the one that it was made from.
pub struct BaseChange {
    /// The triples and rules that the whole knowledge has gained and lost. `None` if it was computed anew, and so has other
    /// ids for its terms.
    pub difference: Option<Difference>,
    /// Whether only facts have changed: no rule, no label and no JSON-LD context.
    pub is_of_facts: bool,
}

/// One update under way.
struct Update<'a> {
    old: &'a KnowledgeBase,
    /// The common knowledge with the new terms, until it is edited.
    common: Option<Knowledge>,
    /// By the JSON of their labels.
    groups: BTreeMap<String, Arc<Group>>,
    /// How what is stated under each label has changed.
    stated: Vec<(Label, Difference)>,
    is_of_facts: bool,
}

impl KnowledgeBase {
    /// The knowledge that is made from `contributions`. An error has the labels of the knowledge that it may quote.
    pub fn updated(&self, contributions: Contributions, limits: &Limits) -> Result<(Self, BaseChange)> {
        let closures = [&self.common, &self.whole];
        let has_much_waste = closures.iter().any(|it| it.removed_rows() > MIN_REMOVED_ROWS.max(self.whole.triples()));
        let update = (!has_much_waste).then(|| Update::new(self, &contributions)).filter(|it| !it.removes_most());
        if let Some(update) = update {
            let (next, change) = update.finish(contributions.clone(), limits)?;
            if !(next.common.has_lost_inconsistencies() || next.whole.has_lost_inconsistencies()) {
                return Ok((next, change));
            }
        }
        budget::spend_allowance(u64::MAX);
        let empty = Self::empty(Arc::clone(&self.policy));
        let (next, _) = Update::new(&empty, &contributions).finish(contributions, limits)?;
        Ok((next, BaseChange { difference: None, is_of_facts: false }))
    }
}

fn is_context(contribution: &Contribution) -> bool {
    matches!(&contribution.contributor, Contributor::Document(document) if document.context.is_some())
}

impl<'a> Update<'a> {
    /// Works out how what is stated changes. It does no reasoning yet.
    fn new(old: &'a KnowledgeBase, contributions: &Contributions) -> Self {
        let groups = old.groups.iter().map(|group| (group.label.json().to_owned(), Arc::clone(group))).collect();
        let mut update = Self { old, common: None, groups, stated: Vec::new(), is_of_facts: true };
        for item in old.contributions.diff(contributions) {
            match item {
                DiffItem::Add((_, id), new) => update.replace(id, &new.label, [None, Some(new)]),
                DiffItem::Remove((_, id), old) => update.replace(id, &old.label, [Some(old), None]),
                DiffItem::Update { old: ((_, id), old), new: (_, new) } if old.label == new.label => {
                    update.replace(id, &new.label, [Some(old), Some(new)]);
                }
                DiffItem::Update { old: ((_, id), old), new: (_, new) } => {
                    update.is_of_facts = false;
                    update.replace(id, &old.label, [Some(old), None]);
                    update.replace(id, &new.label, [None, Some(new)]);
                }
            }
        }
        update.set_time();
        for (label, difference) in &mut update.stated {
            difference.added.retain(|triple| update.groups[label.json()].states(*triple));
        }
        update
    }

    /// The group of a label, ready to be changed, and the difference so far.
    fn group<'s>(
        groups: &'s mut BTreeMap<String, Arc<Group>>,
        stated: &'s mut Vec<(Label, Difference)>,
        label: &Label,
    ) -> (&'s mut Group, &'s mut Difference) {
        let group = groups.entry(label.json().to_owned()).or_insert_with(|| Group::new(label.clone()).into());
        let index = stated.iter().position(|(own, _)| own == label).unwrap_or_else(|| {
            stated.push((label.clone(), Difference::default()));
            stated.len() - 1
        });
        (Arc::make_mut(group), &mut stated[index].1)
    }

    fn replace(&mut self, id: &Id, label: &Label, versions: [Option<&Contribution>; 2]) {
        self.is_of_facts &= !versions.into_iter().flatten().any(is_context);
        let (group, difference) = Self::group(&mut self.groups, &mut self.stated, label);
        let common = self.common.get_or_insert_with(|| Knowledge::clone(&self.old.common));
        group.replace(id, versions.map(|it| Some(&it?.contributor)), |term| common.intern(term), difference);
    }

    /// Moves `NOW()` on for the rules of each label whose readers can all see that something has changed.
    fn set_time(&mut self) {
        let sees_change =
            |group: &Group| self.stated.iter().any(|(label, _)| self.old.policy.covers(&group.label, label));
        let due = self.groups.values().filter(|group| sees_change(group) && group.reads_the_time());
        for label in due.map(|group| group.label.clone()).collect::<Vec<_>>() {
            let (group, difference) = Self::group(&mut self.groups, &mut self.stated, &label);
            group.set_time(now(), difference);
        }
    }

    fn removes_most(&self) -> bool {
        let removed: usize = self.stated.iter().map(|(_, difference)| difference.removed.len()).sum();
        removed > MAX_SMALL_CHANGE.max(self.groups.values().map(|group| group.triple_count()).sum())
    }

    /// Edits a closure with the changes under the labels that `is_own` accepts.
    fn edit(
        &self,
        knowledge: &mut Knowledge,
        is_own: impl Fn(&Label) -> bool,
        below: Option<(&Arc<Knowledge>, &Difference)>,
        limits: ClosureLimits,
    ) -> Result<Difference> {
        let mut stated = Difference::default();
        self.stated.iter().filter(|(label, _)| is_own(label)).for_each(|(_, difference)| stated.extend(difference));
        if stated.is_empty() && below.is_none_or(|(_, difference)| difference.is_empty()) {
            return Ok(stated);
        }
        let groups: Vec<_> = self.groups.values().filter(|group| is_own(&group.label)).collect();
        let is_stated = &|triple: Triple| groups.iter().any(|group| group.states(triple));
        let asks_for_differences = groups.iter().any(|group| group.asks_for_differences());
        knowledge.edit(&Edit { stated: &stated, is_stated, asks_for_differences, below }, limits)
    }

    fn closure_limits(&self, limits: &Limits) -> ClosureLimits {
        match limits.knowledge_triples {
            usize::MAX => ClosureLimits::NONE,
            triples => {
                let computed_terms = self.groups.values().map(|group| group.computed_terms).sum();
                ClosureLimits { triples, computed_terms, ..ClosureLimits::NONE }
            }
        }
    }

    /// The views that have been built, and that are worth keeping up to date.
    fn kept_views(&self, labels: &LabelSet, change: &Difference) -> Vec<(LabelSet, Knowledge)> {
        let stated: usize = self.stated.iter().map(|(_, difference)| difference.len()).sum();
        let views = self.old.lock_views();
        let built = views.iter().filter_map(|(set, view)| Some((set, view.get()?)));
        let kept = built.filter(|(set, view)| {
            change.len() + stated <= MAX_SMALL_CHANGE
                && set.is_subset(labels)
                && !(view.has_own_terms() || Arc::ptr_eq(view, &self.old.common))
                && view.removed_rows() <= MIN_REMOVED_ROWS
        });
        kept.map(|(set, view)| (set.clone(), Knowledge::clone(view))).collect()
    }

    fn finish(mut self, contributions: Contributions, limits: &Limits) -> Result<(KnowledgeBase, BaseChange)> {
        let old = self.old;
        let limits = self.closure_limits(limits);
        let mut common = self.common.take().unwrap_or_else(|| Knowledge::clone(&old.common));
        let of_common = self.edit(&mut common, Label::is_empty, None, limits)?;
        let of_common_triples = common.triples();
        let mut common = Arc::new(common);
        let groups: Vec<_> = self.groups.values().filter(|group| !group.is_empty()).cloned().collect();
        let labels = LabelSet::of_all(groups.iter().map(|group| group.label.clone()).filter(|it| !it.is_empty()));
        let mut edit_overlay = |overlay: &mut Knowledge, is_own: &dyn Fn(&Label) -> bool, limits| {
            let is_own = |label: &Label| !label.is_empty() && is_own(label);
            let difference = self.edit(overlay, is_own, Some((&common, &of_common)), limits)?;
            if overlay.has_own_terms() {
                Arc::make_mut(&mut common).adopt_terms_of(overlay);
            }
            Ok(difference)
        };
        let mut gross = Difference::default();
        let mut whole = None;
        let mut views = self.kept_views(&labels, &of_common);
        if old.has_labels() || !labels.is_empty() {
            let overlay =
                whole.insert(if old.has_labels() { Knowledge::clone(&old.whole) } else { old.common.empty_overlay() });
            let limits = ClosureLimits { triples: limits.triples.saturating_sub(of_common_triples), ..limits };
            let with_labels = |error| Error { label: labels.joined(&old.policy), ..error };
            gross = edit_overlay(overlay, &|_| true, limits).map_err(with_labels)?;
        }
        for (set, view) in &mut views {
            edit_overlay(view, &|label| set.includes(label), ClosureLimits::NONE)?;
        }
        let finished = |mut overlay: Knowledge| {
            overlay.move_onto(&common);
            Arc::new(overlay)
        };
        let whole = whole.filter(|_| !labels.is_empty()).map_or_else(|| Arc::clone(&common), finished);
        let views = views.into_iter().map(|(set, view)| (set, Arc::new(OnceLock::from(finished(view))))).collect();
        gross.extend(&of_common);
        let difference = net_difference(gross, &old.whole, &whole);
        let is_of_facts = self.is_of_facts && labels == old.labels && !difference.has_rules();
        let policy = Arc::clone(&old.policy);
        let next = KnowledgeBase { policy, contributions, groups, labels, common, whole, views: Mutex::new(views) };
        Ok((next, BaseChange { difference: Some(difference), is_of_facts }))
    }
}

/// Leaves out the triples that have only been taken out and added again, or have moved between the layers.
fn net_difference(mut gross: Difference, old: &Knowledge, new: &Knowledge) -> Difference {
    gross.added.retain(|triple| !old.view().contains(*triple));
    gross.removed.retain(|triple| !new.view().contains(*triple));
    gross
}
