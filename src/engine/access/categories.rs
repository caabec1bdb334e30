//! The categories of STANAG 4774 labels, and the scheme that says what each is.

use super::policy::validate_names;
use super::{CategoryRule, Policy};
use crate::model::{Category, CategoryKind, Error, Marking, Result, excerpt, listing, suggestion};

/// What a security policy information file (SPIF) says beside its levels.
#[derive(Debug, Clone)]
pub struct Scheme {
    pub name: String,
    pub oid: Option<String>,
    pub tags: Vec<Tag>,
    pub rules: Vec<CategoryRule>,
}

#[derive(Debug, Clone)]
pub struct Tag {
    pub name: String,
    pub kind: CategoryKind,
    /// A label may have only one of its values.
    pub is_single: bool,
    pub values: Vec<TagValue>,
}

#[derive(Debug, Clone)]
pub struct TagValue {
    pub name: String,
    /// The levels that it may not stand with.
    pub excluded: Vec<String>,
}

impl Scheme {
    pub fn tags_of(&self, kind: CategoryKind) -> impl Iterator<Item = &Tag> {
        self.tags.iter().filter(move |tag| tag.kind == kind)
    }

    /// Whether one of its categories of a kind can carry all the words, at that level.
    pub(super) fn check_together(&self, kind: CategoryKind, words: &[String], level: &str) -> Result<()> {
        let has_all = |tag: &&Tag| words.iter().all(|word| tag.values.iter().any(|value| value.name == *word));
        let read = |tag: &Tag| {
            self.read(&Category { tag: tag.name.clone(), kind: None, values: words.to_vec() }, level).map(drop)
        };
        // Any success, or else the first refusal.
        let outcome =
            self.tags_of(kind).filter(has_all).map(read).reduce(|first, next| if next.is_ok() { next } else { first });
        outcome.unwrap_or_else(|| {
            Err(Error::invalid(format!("no one category of the policy {} has all of {}", self.name, listing(words))))
        })
    }

    /// With the policy's own type and spelling, whatever the label says: one that calls a restrictive category
    /// informative must not open anything.
    fn read(&self, stated: &Category, level: &str) -> Result<Category> {
        let Some(tag) = self.tags.iter().find(|tag| tag.name.eq_ignore_ascii_case(&stated.tag)) else {
            let hint = suggestion(&stated.tag, self.tags.iter().map(|tag| tag.name.as_str()));
            return Err(Error::invalid(format!("the policy {} has no such category; {hint}", self.name)));
        };
        if tag.is_single && stated.values.len() > 1 {
            return Err(Error::invalid(format!("the policy {} allows it only one value", self.name)));
        }
        let spelt = |word: &String| match tag.values.iter().find(|value| value.name.eq_ignore_ascii_case(word)) {
            Some(value) if value.excluded.iter().any(|excluded| excluded.eq_ignore_ascii_case(level)) => {
                Err(Error::invalid(format!("the policy {} does not allow `{}` with {level}", self.name, value.name)))
            }
            Some(value) => Ok(value.name.clone()),
            None => {
                let hint = suggestion(word, tag.values.iter().map(|value| value.name.as_str()));
                Err(Error::invalid(format!("the policy {} has no value `{}`; {hint}", self.name, excerpt(word, 60))))
            }
        };
        let values = stated.values.iter().map(spelt).collect::<Result<_>>()?;
        Ok(Category { tag: tag.name.clone(), kind: Some(tag.kind), values })
    }
}

impl Policy {
    pub(super) fn policy_name(&self, stated: &str) -> Result<String> {
        match &self.scheme {
            None => Ok(excerpt(stated, 256)),
            Some(scheme) if scheme.name.eq_ignore_ascii_case(stated) => Ok(scheme.name.clone()),
            Some(scheme) => Err(Error::invalid(format!(
                "the label is under the policy `{}`, and this gateway's is {}",
                excerpt(stated, 60),
                scheme.name
            ))),
        }
    }

    /// Adds a category to a label that has its classification, with all that it asks for.
    pub(super) fn add_category(&self, label: &mut Marking, stated: &Category) -> Result<()> {
        let blame = |error: Error| error.within(format_args!("the category `{}`", excerpt(&stated.tag, 60)));
        if stated.values.is_empty() {
            return Err(blame(Error::invalid("it has no value")));
        }
        if stated.tag == Self::ROLES_TAG {
            label.roles.add(&validate_names(&stated.values).map_err(blame)?);
            return Ok(());
        }
        let mut category = match &self.scheme {
            Some(scheme) => scheme.read(stated, self.classification(label)).map_err(blame)?,
            None => Category { tag: excerpt(&stated.tag, 256), ..stated.clone() },
        };
        category.values = validate_names(&category.values).map_err(blame)?;
        match category.kind {
            Some(CategoryKind::Permissive) => label.releasable_to.add(&category.values),
            Some(CategoryKind::Restrictive) => {
                label.compartments = validate_names(&[&label.compartments[..], &category.values].concat())?;
            }
            Some(CategoryKind::Informative) => {}
            None => return Err(blame(Error::invalid("it has no type, and there is no --security-policy to give one"))),
        }
        if !label.categories.contains(&category) {
            label.categories.push(category);
        }
        Ok(())
    }
}
