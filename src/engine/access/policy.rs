//! The operator's rules: the order of the levels, and which labels are understood.
//!
//! They are settings of the process, and no part of the registry. An administrator who could reorder the levels
//! could read everything.

use std::time::Duration;

use super::Scheme;
use crate::model::{
    CategoryKind, Choices, Claims, Error, Id, Label, Marking, Quota, Result, excerpt, is_subset, listing, suggestion,
};

const LONGEST_WORD: usize = 256;
const MAX_MARK_BYTES: usize = 1024;
/// Labels are compared word by word, on every delivery.
const MAX_WORDS: usize = 1024;

#[derive(Debug, Clone)]
pub struct Policy {
    /// From the lowest up. There is at least one.
    levels: Vec<String>,
    pub scheme: Option<Scheme>,
    /// How long stored claims last after their owner's last call with them, if the operator has set that.
    pub claims_lifetime: Option<Duration>,
    /// The names of the identity providers, whose claims lapse also if not.
    pub providers: Vec<Id>,
    pub default_quota: Quota,
}

impl Default for Policy {
    fn default() -> Self {
        let levels = ["UNCLASSIFIED", "RESTRICTED", "CONFIDENTIAL", "SECRET", "TOP SECRET"].map(str::to_owned).into();
        Self { levels, scheme: None, claims_lifetime: None, providers: Vec::new(), default_quota: Quota::default() }
    }
}

/// Without repeats. A word that no token could be meant to hold is refused.
pub fn validate_names(words: &[String]) -> Result<Vec<String>> {
    let mut distinct = indexmap::IndexSet::new();
    for word in words {
        let is_odd = word.contains(|c: char| c.is_control() || c == ',') || word.trim() != word;
        if word.is_empty() || word.len() > LONGEST_WORD || is_odd {
            return Err(Error::invalid(format!(
                "`{}` is not a name: one has 1 to {LONGEST_WORD} bytes, no comma or control character, and no space at its ends",
                excerpt(word, 60)
            )));
        }
        distinct.insert(word.clone());
    }
    Ok(distinct.into_iter().collect())
}

fn checked_mark(mark: &str) -> Result<String> {
    if mark.len() > MAX_MARK_BYTES || mark.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "a privacy mark has up to {MAX_MARK_BYTES} bytes, and no control character"
        )));
    }
    Ok(mark.to_owned())
}

fn check_size(label: &Marking) -> Result<()> {
    let lists = label.releasable_to.0.iter().chain(&label.roles.0).chain([&label.compartments, &label.privacy_marks]);
    let lists = lists.chain(label.categories.iter().map(|category| &category.values));
    if lists.map(Vec::len).sum::<usize>() > MAX_WORDS {
        return Err(Error::over_limit(format!("a label may have {MAX_WORDS} names")));
    }
    Ok(())
}

impl Policy {
    /// The tag under which STANAG 4774, which has no roles, carries them.
    pub const ROLES_TAG: &str = "infod roles";

    pub fn with_levels(levels: &[String]) -> Result<Self> {
        let checked = validate_names(levels)?;
        let distinct: hashbrown::HashSet<_> = levels.iter().map(|level| level.to_lowercase()).collect();
        if levels.is_empty() || distinct.len() < levels.len() {
            return Err(Error::invalid("give each level once, from the lowest up"));
        }
        Ok(Self { levels: checked, ..Self::default() })
    }

    pub fn levels(&self) -> &[String] {
        &self.levels
    }

    /// A level as the policy spells it.
    pub fn level(&self, name: &str) -> Result<&String> {
        let wanted = name.trim().to_lowercase();
        self.levels.iter().find(|level| level.to_lowercase() == wanted).ok_or_else(|| {
            Error::invalid(format!("`{}` is not a level; they are {}", excerpt(name, 60), listing(&self.levels)))
        })
    }

    /// As [`Self::level`], for a claim or a label, which may leave it out.
    pub fn optional_level(&self, name: Option<&str>) -> Result<Option<String>> {
        name.map(|name| self.level(name).cloned()).transpose()
    }

    fn rank(&self, level: Option<&str>) -> Option<usize> {
        level.map_or(Some(0), |name| self.levels.iter().position(|level| level == name))
    }

    /// A stored level that is no longer configured is above all others.
    pub fn rank_of_classification(&self, level: Option<&str>) -> usize {
        self.rank(level).unwrap_or(usize::MAX)
    }

    /// A stored level that is no longer configured is the lowest.
    pub fn rank_of_clearance(&self, level: Option<&str>) -> usize {
        self.rank(level).unwrap_or(0)
    }

    pub fn classification<'a>(&'a self, label: &'a Marking) -> &'a str {
        label.classification.as_deref().unwrap_or(&self.levels[0])
    }

    /// What only the highest clearance passes.
    pub fn highest(&self) -> Marking {
        Marking { classification: self.levels.last().cloned(), ..Marking::default() }
    }

    /// Whether all who pass `high` pass `low`.
    pub fn covers(&self, high: &Marking, low: &Marking) -> bool {
        let rank = |label: &Marking| self.rank_of_classification(label.classification.as_deref());
        rank(high) >= rank(low)
            && is_subset(&low.compartments, &high.compartments)
            && low.releasable_to.0.iter().all(|words| high.releasable_to.implies(words))
            && low.roles.0.iter().all(|words| high.roles.implies(words))
    }

    /// What those pass who pass both.
    pub fn join(&self, one: &Label, other: &Label) -> Label {
        for (high, low) in [(one, other), (other, one)] {
            let says_as_much = || {
                low.categories.iter().all(|category| high.categories.contains(category))
                    && is_subset(&low.privacy_marks, &high.privacy_marks)
            };
            if low.is_empty() || (!high.is_empty() && self.covers(high, low) && says_as_much()) {
                return high.clone();
            }
        }
        let mut joined = Marking::clone(one);
        let rank = |level: &Option<String>| self.rank_of_classification(level.as_deref());
        if joined.classification.is_none() || rank(&other.classification) > rank(&one.classification) {
            joined.classification.clone_from(&other.classification);
        }
        other.releasable_to.0.iter().for_each(|words| joined.releasable_to.add(words));
        other.roles.0.iter().for_each(|words| joined.roles.add(words));
        joined.compartments.extend(other.compartments.iter().filter(|name| !one.compartments.contains(name)).cloned());
        joined
            .categories
            .extend(other.categories.iter().filter(|category| !one.categories.contains(category)).cloned());
        joined.privacy_marks.extend(other.privacy_marks.iter().filter(|it| !one.privacy_marks.contains(it)).cloned());
        joined.policy = joined.policy.or_else(|| other.policy.clone());
        joined.into()
    }

    /// The join of several, each as [`Self::parse_label`] gives it. A part without a level stands at that of the others.
    pub fn parse_label_parts<'a>(&self, stated: impl IntoIterator<Item = &'a Marking>) -> Result<Label> {
        let (with_level, others): (Vec<_>, Vec<_>) =
            stated.into_iter().partition(|it| self.scheme.is_none() || it.classification.is_some());
        with_level.into_iter().chain(others).try_fold(Label::default(), |so_far, stated| {
            let part = match (&self.scheme, &stated.classification) {
                (Some(_), None) => {
                    self.parse_label(&Marking { classification: so_far.classification.clone(), ..stated.clone() })
                }
                _ => self.parse_label(stated),
            };
            let joined = self.join(&so_far, &part?);
            check_size(&joined).map(|()| joined)
        })
    }

    /// As [`Self::parse_label_parts`], where they are all of a label.
    pub fn parse_whole_label<'a>(&self, stated: impl IntoIterator<Item = &'a Marking>) -> Result<Label> {
        let label = self.parse_label_parts(stated)?;
        self.check_rules(&label).map(|()| label)
    }

    /// Checks a label as someone states it, and spells it as the policy does.
    pub fn parse_label(&self, stated: &Marking) -> Result<Label> {
        check_size(stated)?;
        let level = self.optional_level(stated.classification.as_deref());
        let mut label = Marking {
            classification: level.map_err(|error| error.in_field("classification"))?,
            releasable_to: self
                .choices(&stated.releasable_to, Some(CategoryKind::Permissive))
                .map_err(|error| error.in_field("releasable_to"))?,
            compartments: self
                .words(&stated.compartments, Some(CategoryKind::Restrictive))
                .map_err(|error| error.in_field("compartments"))?,
            roles: self.choices(&stated.roles, None).map_err(|error| error.in_field("roles"))?,
            policy: stated.policy.as_deref().map(|name| self.policy_name(name)).transpose()?,
            categories: Vec::new(),
            privacy_marks: stated.privacy_marks.iter().map(|mark| checked_mark(mark)).collect::<Result<_>>()?,
        };
        if let Some(scheme) = &self.scheme {
            let lists = label.releasable_to.0.iter().map(|words| (CategoryKind::Permissive, &words[..]));
            let mut lists = lists.chain(label.compartments.chunks(1).map(|word| (CategoryKind::Restrictive, word)));
            lists.try_for_each(|(kind, words)| scheme.check_together(kind, words, self.classification(&label)))?;
        }
        stated.categories.iter().try_for_each(|category| self.add_category(&mut label, category))?;
        Ok(label.into())
    }

    fn choices(&self, stated: &Choices, kind: Option<CategoryKind>) -> Result<Choices> {
        let mut choices = Choices::default();
        for words in &stated.0 {
            if words.is_empty() {
                return Err(Error::invalid("one of its lists is empty, so nobody could pass"));
            }
            choices.add(&self.words(words, kind)?);
        }
        Ok(choices)
    }

    /// Where a scheme is configured, each must be a value of one of its categories of that kind.
    fn words(&self, words: &[String], kind: Option<CategoryKind>) -> Result<Vec<String>> {
        let Some((scheme, kind)) = self.scheme.as_ref().zip(kind) else { return validate_names(words) };
        let known = || scheme.tags_of(kind).flat_map(|tag| &tag.values).map(|value| value.name.as_str());
        let spelt = |word: &String| {
            known().find(|name| name.eq_ignore_ascii_case(word)).map(str::to_owned).ok_or_else(|| {
                let hint = suggestion(word, known().collect::<indexmap::IndexSet<_>>());
                Error::invalid(format!("the policy {} has no `{}`; {hint}", scheme.name, excerpt(word, 60)))
            })
        };
        validate_names(&words.iter().map(spelt).collect::<Result<Vec<_>>>()?)
    }

    /// Whether `more` holds all that `fewer` does.
    pub fn holds_all(&self, more: &Claims, fewer: &Claims) -> bool {
        self.rank_of_clearance(more.clearance.as_deref()) >= self.rank_of_clearance(fewer.clearance.as_deref())
            && is_subset(&fewer.affiliations, &more.affiliations)
            && is_subset(&fewer.compartments, &more.compartments)
            && is_subset(&fewer.roles, &more.roles)
    }
}
