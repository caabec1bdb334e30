//! The categories that STANAG 4774 labels may have, as the operator's security policy file defines them.

use crate::model::{Category, CategoryKind, Error, Result, excerpt, listing, suggestion};

/// What a security policy information file (SPIF) says beside its levels.
#[derive(Debug, Clone)]
pub struct Scheme {
    pub name: String,
    pub oid: Option<String>,
    pub tags: Vec<Tag>,
    pub rules: Vec<CategoryRule>,
}

/// A category of the scheme, such as "Releasable to".
#[derive(Debug, Clone)]
pub struct Tag {
    pub name: String,
    pub kind: CategoryKind,
    /// Whether a label may have only one of its values.
    pub is_single: bool,
    pub values: Vec<TagValue>,
}

/// A value that a category may have.
#[derive(Debug, Clone)]
pub struct TagValue {
    pub name: String,
    /// The levels that a label with this value may not have.
    pub excluded: Vec<String>,
}

/// One value of one category, by their indices in the [`Scheme`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValueRef {
    pub tag: usize,
    pub value: usize,
}

/// A rule on categories: a label that has `subject` must have as many of the members in `of` as `quantifier` says.
#[derive(Debug, Clone)]
pub struct CategoryRule {
    pub subject: RuleSubject,
    pub quantifier: Quantifier,
    /// A label has a member if it has any of that member's values.
    pub of: Vec<Vec<ValueRef>>,
}

/// What makes a rule apply to a label.
#[derive(Debug, Clone)]
pub enum RuleSubject {
    Level(String),
    Value(ValueRef),
}

/// How many of a rule's members a label must have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantifier {
    None,
    OnlyOne,
    OneOrMore,
    All,
}

impl Scheme {
    pub fn tags_of(&self, kind: CategoryKind) -> impl Iterator<Item = &Tag> {
        self.tags.iter().filter(move |tag| tag.kind == kind)
    }

    /// Requires that one category of this kind can carry all the names together, at this level.
    pub(super) fn check_together(&self, kind: CategoryKind, names: &[String], level: &str) -> Result<()> {
        let has_all = |tag: &&Tag| names.iter().all(|name| tag.values.iter().any(|value| value.name == *name));
        let parse = |tag: &Tag| {
            self.parse_category(&Category { tag: tag.name.clone(), kind: None, values: names.to_vec() }, level)
                .map(drop)
        };
        // One category that accepts them is enough. Otherwise the first refusal is reported.
        let outcome =
            self.tags_of(kind).filter(has_all).map(parse).reduce(|first, next| if next.is_ok() { next } else { first });
        outcome.unwrap_or_else(|| {
            Err(Error::invalid(format!("no one category of the policy {} has all of {}", self.name, listing(names))))
        })
    }

    /// Checks a category, and returns it with the scheme's own kind and spelling, whatever the label says. A label that
    /// calls a restrictive category informative must not open anything.
    pub(super) fn parse_category(&self, stated: &Category, level: &str) -> Result<Category> {
        let Some(tag) = self.tags.iter().find(|tag| tag.name.eq_ignore_ascii_case(&stated.tag)) else {
            let hint = suggestion(&stated.tag, self.tags.iter().map(|tag| tag.name.as_str()));
            return Err(Error::invalid(format!("the policy {} has no such category; {hint}", self.name)));
        };
        if tag.is_single && stated.values.len() > 1 {
            return Err(Error::invalid(format!("the policy {} allows it only one value", self.name)));
        }
        let canonical = |name: &String| match tag.values.iter().find(|value| value.name.eq_ignore_ascii_case(name)) {
            Some(value) if value.excluded.iter().any(|excluded| excluded.eq_ignore_ascii_case(level)) => {
                Err(Error::invalid(format!("the policy {} does not allow `{}` with {level}", self.name, value.name)))
            }
            Some(value) => Ok(value.name.clone()),
            None => {
                let hint = suggestion(name, tag.values.iter().map(|value| value.name.as_str()));
                Err(Error::invalid(format!("the policy {} has no value `{}`; {hint}", self.name, excerpt(name, 60))))
            }
        };
        let values = stated.values.iter().map(canonical).collect::<Result<_>>()?;
        Ok(Category { tag: tag.name.clone(), kind: Some(tag.kind), values })
    }
}
