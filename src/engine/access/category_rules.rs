//! A policy file's rules on which categories a label must have together, and which it may not.

use std::collections::BTreeSet;

use super::{Policy, Scheme};
use crate::model::{CategoryKind, Error, Marking, Result, listing};

/// One value of one category, by their indices in the [`Scheme`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValueRef {
    pub tag: usize,
    pub value: usize,
}

/// A label that has `subject` must have so many `of` some values.
#[derive(Debug, Clone)]
pub struct CategoryRule {
    pub subject: RuleSubject,
    pub quantifier: Quantifier,
    /// Each member is there if any of its values is.
    pub of: Vec<Vec<ValueRef>>,
}

#[derive(Debug, Clone)]
pub enum RuleSubject {
    Level(String),
    Value(ValueRef),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantifier {
    None,
    OnlyOne,
    OneOrMore,
    All,
}

impl Scheme {
    /// A name in `releasable_to` or `compartments` counts for the first category that can carry it, as it is written in XML.
    fn values_in(&self, label: &Marking) -> BTreeSet<ValueRef> {
        let find = |tag: usize, words: &[String]| {
            let position = |word: &String| self.tags[tag].values.iter().position(|value| value.name == *word);
            words.iter().map(|word| Some(ValueRef { tag, value: position(word)? })).collect::<Option<Vec<_>>>()
        };
        let stated = label
            .categories
            .iter()
            .filter_map(|category| find(self.tags.iter().position(|tag| tag.name == category.tag)?, &category.values));
        let mut present: BTreeSet<_> = stated.flatten().collect();
        let lists = label.releasable_to.0.iter().map(|words| (CategoryKind::Permissive, &words[..]));
        for (kind, words) in lists.chain(label.compartments.chunks(1).map(|word| (CategoryKind::Restrictive, word))) {
            let tags = (0..self.tags.len()).filter(|tag| self.tags[*tag].kind == kind);
            let readings: Vec<_> = tags.filter_map(|tag| find(tag, words)).collect();
            if !readings.iter().any(|values| values.iter().all(|value| present.contains(value))) {
                present.extend(readings.into_iter().take(1).flatten());
            }
        }
        present
    }

    fn name_of(&self, ValueRef { tag, value }: ValueRef) -> &str {
        &self.tags[tag].values[value].name
    }

    fn check_rule(&self, rule: &CategoryRule, level: &str, present: &BTreeSet<ValueRef>) -> Result<()> {
        let (subject, own) = match &rule.subject {
            RuleSubject::Level(name) if name == level => (name.as_str(), None),
            RuleSubject::Value(value) if present.contains(value) => (self.name_of(*value), Some(value)),
            _ => return Ok(()),
        };
        // A value that excludes its whole category does not exclude itself.
        let counts = |value: &&ValueRef| {
            present.contains(*value) && !(rule.quantifier == Quantifier::None && Some(*value) == own)
        };
        let found: BTreeSet<_> = rule.of.iter().flatten().filter(counts).collect();
        let wanted = || listing(rule.of.iter().flatten().map(|value| self.name_of(*value)));
        let problem = match rule.quantifier {
            Quantifier::None if !found.is_empty() => {
                format!("does not allow {}", listing(found.iter().map(|value| self.name_of(**value))))
            }
            Quantifier::OnlyOne if found.len() != 1 => format!("requires exactly one of {}", wanted()),
            Quantifier::OneOrMore if found.is_empty() => format!("requires one or more of {}", wanted()),
            Quantifier::All if !rule.of.iter().all(|member| member.iter().any(|value| found.contains(value))) => {
                format!("requires {}", wanted())
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("the policy {} {problem} with `{subject}`", self.name)))
    }
}

impl Policy {
    /// For the whole label of an event or an entry, as one part may bring what another requires. No label breaks no rule.
    pub fn check_rules(&self, label: &Marking) -> Result<()> {
        let Some(scheme) = self.scheme.as_ref().filter(|it| !it.rules.is_empty() && *label != Marking::default())
        else {
            return Ok(());
        };
        let present = scheme.values_in(label);
        scheme.rules.iter().try_for_each(|rule| scheme.check_rule(rule, self.classification(label), &present))
    }
}
