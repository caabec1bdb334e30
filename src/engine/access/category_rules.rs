//! Checks a security policy file's rules on which categories a label must have together, and which it may not.

use std::collections::BTreeSet;

use super::Policy;
use super::scheme::{CategoryRule, Quantifier, RuleSubject, Scheme, ValueRef};
use crate::model::{CategoryKind, Error, Marking, Result, listing};

impl Scheme {
    /// The values of the scheme that a label has.
    ///
    /// A name in `releasable_to` or `compartments` counts for the first category that can carry it, which is also where
    /// it is written in XML.
    fn values_in(&self, label: &Marking) -> BTreeSet<ValueRef> {
        let find = |tag: usize, names: &[String]| {
            let position = |name: &String| self.tags[tag].values.iter().position(|value| value.name == *name);
            names.iter().map(|name| Some(ValueRef { tag, value: position(name)? })).collect::<Option<Vec<_>>>()
        };
        let stated = label
            .categories
            .iter()
            .filter_map(|category| find(self.tags.iter().position(|tag| tag.name == category.tag)?, &category.values));
        let mut present: BTreeSet<_> = stated.flatten().collect();
        let lists = label.releasable_to.0.iter().map(|names| (CategoryKind::Permissive, &names[..]));
        for (kind, names) in lists.chain(label.compartments.chunks(1).map(|name| (CategoryKind::Restrictive, name))) {
            let tags = (0..self.tags.len()).filter(|tag| self.tags[*tag].kind == kind);
            let readings: Vec<_> = tags.filter_map(|tag| find(tag, names)).collect();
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
    /// Checks a label against the scheme's rules. The empty label breaks none.
    ///
    /// `label` must be the whole label of an event or an entry, because one part of a label may supply a category that
    /// another part requires.
    pub fn check_rules(&self, label: &Marking) -> Result<()> {
        let Some(scheme) = self.scheme.as_ref().filter(|it| !it.rules.is_empty() && *label != Marking::default())
        else {
            return Ok(());
        };
        let present = scheme.values_in(label);
        scheme.rules.iter().try_for_each(|rule| scheme.check_rule(rule, self.classification(label), &present))
    }
}
