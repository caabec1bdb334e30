//! The operator's rules for labels: the order of the levels, and how labels compare and combine.
//!
//! These are settings of the process, and not part of the registry, because an administrator who could reorder the
//! levels could read everything.

use std::sync::Arc;
use std::time::Duration;

use super::Scheme;
use super::label_cache::{ParsedLabels, cached_join};
use crate::model::{Claims, Error, Id, Label, Marking, Quota, Result, excerpt, is_subset, listing};

const MAX_NAME_BYTES: usize = 256;

/// The security settings that a gateway is started with.
#[derive(Debug, Clone)]
pub struct Policy {
    /// The classification levels, from the lowest up. There is at least one.
    levels: Arc<[String]>,
    /// The categories of `--security-policy`, if that is given.
    pub scheme: Option<Scheme>,
    /// How long stored claims last after their owner's last call with them, if the operator has set that.
    pub claims_lifetime: Option<Duration>,
    /// The names of the identity providers. Their claims lapse even without `claims_lifetime`.
    pub providers: Vec<Id>,
    pub default_quota: Quota,
    /// `scheme` must not be changed once a label has been parsed.
    pub(super) parsed_labels: ParsedLabels,
}

impl Default for Policy {
    fn default() -> Self {
        let levels = ["UNCLASSIFIED", "RESTRICTED", "CONFIDENTIAL", "SECRET", "TOP SECRET"].map(str::to_owned).into();
        Self {
            levels,
            scheme: None,
            claims_lifetime: None,
            providers: Vec::new(),
            default_quota: Quota::default(),
            parsed_labels: ParsedLabels::default(),
        }
    }
}

/// Removes duplicates from a list of names, and refuses a name that is empty or too long, has a comma or a control
/// character, or has white space at either end.
pub fn validate_names(names: &[String]) -> Result<Vec<String>> {
    let mut distinct = indexmap::IndexSet::new();
    for name in names {
        let is_malformed = name.contains(|c: char| c.is_control() || c == ',') || name.trim() != name;
        if name.is_empty() || name.len() > MAX_NAME_BYTES || is_malformed {
            return Err(Error::invalid(format!(
                "`{}` is not a name: one has 1 to {MAX_NAME_BYTES} bytes, no comma or control character, and no space at its ends",
                excerpt(name, 60)
            )));
        }
        distinct.insert(name.clone());
    }
    Ok(distinct.into_iter().collect())
}

impl Policy {
    /// The name of the category that carries a label's roles in STANAG 4774, which has no roles of its own.
    pub const ROLES_TAG: &str = "infod roles";

    pub fn with_levels(levels: &[String]) -> Result<Self> {
        let checked = validate_names(levels)?;
        let distinct: hashbrown::HashSet<_> = levels.iter().map(|level| level.to_lowercase()).collect();
        if levels.is_empty() || distinct.len() < levels.len() {
            return Err(Error::invalid("give each level once, from the lowest up"));
        }
        Ok(Self { levels: checked.into(), ..Self::default() })
    }

    pub fn levels(&self) -> &[String] {
        &self.levels
    }

    /// A level as the policy spells it.
    pub fn level(&self, name: &str) -> Result<&String> {
        let wanted = name.trim().to_lowercase();
        self.levels.iter().find(|level| level.to_lowercase() == wanted).ok_or_else(|| {
            Error::invalid(format!("`{}` is not a level; they are {}", excerpt(name, 60), listing(self.levels())))
        })
    }

    /// Like [`Self::level`], for a claim or a label, which may leave the level out.
    pub fn optional_level(&self, name: Option<&str>) -> Result<Option<String>> {
        name.map(|name| self.level(name).cloned()).transpose()
    }

    fn rank(&self, level: Option<&str>) -> Option<usize> {
        level.map_or(Some(0), |name| self.levels.iter().position(|level| level == name))
    }

    /// The rank of a label's level. One that is not configured ranks above all others, so that nobody passes it.
    pub fn rank_of_classification(&self, level: Option<&str>) -> usize {
        self.rank(level).unwrap_or(usize::MAX)
    }

    /// The rank of a claim's level. One that is not configured ranks lowest, so that it opens nothing.
    pub fn rank_of_clearance(&self, level: Option<&str>) -> usize {
        self.rank(level).unwrap_or(0)
    }

    pub fn classification<'a>(&'a self, label: &'a Marking) -> &'a str {
        label.classification.as_deref().unwrap_or(&self.levels[0])
    }

    /// A label that only the highest clearance passes.
    pub fn highest(&self) -> Marking {
        Marking { classification: self.levels.last().cloned(), ..Marking::default() }
    }

    /// Whether everyone who passes `high` also passes `low`.
    pub fn covers(&self, high: &Marking, low: &Marking) -> bool {
        let rank = |label: &Marking| self.rank_of_classification(label.classification.as_deref());
        rank(high) >= rank(low)
            && is_subset(&low.compartments, &high.compartments)
            && low.releasable_to.0.iter().all(|names| high.releasable_to.implies(names))
            && low.roles.0.iter().all(|names| high.roles.implies(names))
    }

    /// The label that is passed by exactly those who pass both.
    #[inline]
    pub fn join(&self, one: &Label, other: &Label) -> Label {
        if other.is_empty() || other.address() == one.address() {
            one.clone()
        } else if one.is_empty() {
            other.clone()
        } else {
            cached_join(&self.levels, [one, other], || self.compute_join(one, other))
        }
    }

    /// Joins two labels, neither of which is empty.
    fn compute_join(&self, one: &Label, other: &Label) -> Label {
        for (high, low) in [(one, other), (other, one)] {
            let says_as_much = || {
                low.categories.iter().all(|category| high.categories.contains(category))
                    && is_subset(&low.privacy_marks, &high.privacy_marks)
            };
            if self.covers(high, low) && says_as_much() {
                return high.clone();
            }
        }
        let mut joined = Marking::clone(one);
        let rank = |level: &Option<String>| self.rank_of_classification(level.as_deref());
        if joined.classification.is_none() || rank(&other.classification) > rank(&one.classification) {
            joined.classification.clone_from(&other.classification);
        }
        other.releasable_to.0.iter().for_each(|names| joined.releasable_to.add(names));
        other.roles.0.iter().for_each(|names| joined.roles.add(names));
        joined.compartments.extend(other.compartments.iter().filter(|name| !one.compartments.contains(name)).cloned());
        joined
            .categories
            .extend(other.categories.iter().filter(|category| !one.categories.contains(category)).cloned());
        joined.privacy_marks.extend(other.privacy_marks.iter().filter(|it| !one.privacy_marks.contains(it)).cloned());
        joined.policy = joined.policy.or_else(|| other.policy.clone());
        joined.into()
    }

    /// Whether `more` holds all that `fewer` does.
    pub fn holds_all(&self, more: &Claims, fewer: &Claims) -> bool {
        self.rank_of_clearance(more.clearance.as_deref()) >= self.rank_of_clearance(fewer.clearance.as_deref())
            && is_subset(&fewer.affiliations, &more.affiliations)
            && is_subset(&fewer.compartments, &more.compartments)
            && is_subset(&fewer.roles, &more.roles)
    }
}
