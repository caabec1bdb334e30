//! Checks a label as someone states it (a [`Marking`]), and turns it into a [`Label`] in the policy's own spelling.
//!
//! A label that is not understood is refused, never weakened. The categories of STANAG 4774 are also copied into the
//! fields that the decision reads: a permissive one into `releasable_to`, and a restrictive one into `compartments`.

use smallvec::SmallVec;

use super::policy::{Policy, validate_names};
use crate::model::{Category, CategoryKind, Choices, Error, Label, Marking, Result, excerpt, suggestion};

const MAX_MARK_BYTES: usize = 1024;
/// The most names that one label may have. This bounds the cost of a decision, as labels are compared name by name on
/// every delivery.
const MAX_NAMES: usize = 1024;

fn validate_mark(mark: &str) -> Result<String> {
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
    if lists.map(Vec::len).sum::<usize>() > MAX_NAMES {
        return Err(Error::over_limit(format!("a label may have {MAX_NAMES} names")));
    }
    Ok(())
}

impl Policy {
    /// Parses the parts of a label, and joins them. Under a scheme, a part without a level is checked at the highest
    /// level of the other parts.
    pub fn parse_label_parts<'a>(&self, stated: impl IntoIterator<Item = &'a Marking>) -> Result<Label> {
        let mut stated = stated.into_iter().peekable();
        if stated.peek().is_none() {
            return Ok(Label::default());
        }
        let stated: SmallVec<[&Marking; 4]> = stated.collect();
        self.parsed_labels.get_or_parse(&stated, || self.parse_and_join(&stated))
    }

    fn parse_and_join(&self, stated: &[&Marking]) -> Result<Label> {
        let (with_level, others): (Vec<&Marking>, Vec<_>) =
            stated.iter().partition(|it| self.scheme.is_none() || it.classification.is_some());
        with_level.into_iter().chain(others).try_fold(Label::default(), |joined_so_far, stated| {
            let part = match (&self.scheme, &stated.classification) {
                (Some(_), None) => self
                    .parse_label(&Marking { classification: joined_so_far.classification.clone(), ..stated.clone() }),
                _ => self.parse_label(stated),
            };
            let joined = self.join(&joined_so_far, &part?);
            check_size(&joined).map(|()| joined)
        })
    }

    /// Like [`Self::parse_label_parts`], for parts that make up a whole label. It also checks the scheme's rules.
    pub fn parse_whole_label<'a>(&self, stated: impl IntoIterator<Item = &'a Marking>) -> Result<Label> {
        let label = self.parse_label_parts(stated)?;
        self.check_rules(&label).map(|()| label)
    }

    /// Checks a label as someone states it, and spells it as the policy does.
    pub fn parse_label(&self, stated: &Marking) -> Result<Label> {
        check_size(stated)?;
        self.check_policy_oid(stated)?;
        let level = self.optional_level(stated.classification.as_deref());
        let mut label = Marking {
            classification: level.map_err(|error| error.in_field("classification"))?,
            releasable_to: self
                .parse_choices(&stated.releasable_to, Some(CategoryKind::Permissive))
                .map_err(|error| error.in_field("releasable_to"))?,
            compartments: self
                .parse_names(&stated.compartments, Some(CategoryKind::Restrictive))
                .map_err(|error| error.in_field("compartments"))?,
            roles: self.parse_choices(&stated.roles, None).map_err(|error| error.in_field("roles"))?,
            policy: stated.policy.as_deref().map(|name| self.parse_policy_name(name)).transpose()?,
            policy_oid: None,
            categories: Vec::new(),
            privacy_marks: stated.privacy_marks.iter().map(|mark| validate_mark(mark)).collect::<Result<_>>()?,
        };
        if let Some(scheme) = &self.scheme {
            let lists = label.releasable_to.0.iter().map(|names| (CategoryKind::Permissive, &names[..]));
            let mut lists = lists.chain(label.compartments.chunks(1).map(|name| (CategoryKind::Restrictive, name)));
            lists.try_for_each(|(kind, names)| scheme.check_together(kind, names, self.classification(&label)))?;
        }
        stated.categories.iter().try_for_each(|category| self.add_category(&mut label, category))?;
        Ok(label.into())
    }

    fn parse_choices(&self, stated: &Choices, kind: Option<CategoryKind>) -> Result<Choices> {
        let mut choices = Choices::default();
        for names in &stated.0 {
            if names.is_empty() {
                return Err(Error::invalid("one of its lists is empty, so nobody could pass"));
            }
            choices.add(&self.parse_names(names, kind)?);
        }
        Ok(choices)
    }

    /// Checks a list of names. Under a scheme, each must be a value of one of its categories of that kind.
    fn parse_names(&self, names: &[String], kind: Option<CategoryKind>) -> Result<Vec<String>> {
        let Some((scheme, kind)) = self.scheme.as_ref().zip(kind) else { return validate_names(names) };
        let known = || scheme.tags_of(kind).flat_map(|tag| &tag.values).map(|value| value.name.as_str());
        let canonical = |name: &String| {
            known().find(|value| value.eq_ignore_ascii_case(name)).map(str::to_owned).ok_or_else(|| {
                let hint = suggestion(name, known().collect::<indexmap::IndexSet<_>>());
                Error::invalid(format!("the policy {} has no `{}`; {hint}", scheme.name, excerpt(name, 60)))
            })
        };
        validate_names(&names.iter().map(canonical).collect::<Result<Vec<_>>>()?)
    }

    /// Refuses a label under another policy of the same name.
    fn check_policy_oid(&self, label: &Marking) -> Result<()> {
        match (self.scheme.as_ref().and_then(|scheme| scheme.oid.as_deref()), label.policy_oid.as_deref()) {
            (Some(own), Some(stated)) if own != stated => Err(Error::invalid(format!(
                "the label is under the policy urn:oid:{}, and this gateway's is urn:oid:{own}",
                excerpt(stated, 80)
            ))),
            _ => Ok(()),
        }
    }

    fn parse_policy_name(&self, stated: &str) -> Result<String> {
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

    /// Adds a category to a label whose classification is already set, with the restrictions that it implies.
    fn add_category(&self, label: &mut Marking, stated: &Category) -> Result<()> {
        let blame = |error: Error| error.within(format_args!("the category `{}`", excerpt(&stated.tag, 60)));
        if stated.values.is_empty() {
            return Err(blame(Error::invalid("it has no value")));
        }
        if stated.tag == Self::ROLES_TAG {
            label.roles.add(&validate_names(&stated.values).map_err(blame)?);
            return Ok(());
        }
        let mut category = match &self.scheme {
            Some(scheme) => scheme.parse_category(stated, self.classification(label)).map_err(blame)?,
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
