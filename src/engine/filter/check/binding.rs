//! Resolves the names that a filter's text leaves to the registry: the vocabulary that a party's property belongs to,
//! and the shape that a fuzzy term such as `'hot'` stands for.

use super::Catalogue;
use super::names::{Declared, declarations};
use crate::engine::filter::paths::{BUILT_IN_FIELDS, FieldPaths, PathRoot, StepId};
use crate::engine::filter::tree::Filter;
use crate::engine::schema::Vocabulary;
use crate::model::{BoundTerm, Error, Id, PropertyVocabularies, Result, VocabularyKind, excerpt, listing, suggestion};

/// Finds the vocabulary of each property that the paths name without one, such as `Budget` in `consumer.Budget`. The
/// paths must have been parsed with no names bound. A binding in `earlier` is kept while it is still valid.
///
/// The result is stored with the entry, so that a later vocabulary with a field of the same name changes no constraint.
pub fn bind_names<'a>(
    all: impl Iterator<Item = &'a FieldPaths>,
    earlier: &PropertyVocabularies,
    catalogue: &dyn Catalogue,
) -> Result<PropertyVocabularies> {
    let vocabularies = catalogue.vocabularies(VocabularyKind::Property);
    let mut names = PropertyVocabularies::new();
    for paths in all {
        for (id, step) in paths.steps.iter().enumerate() {
            if let Some(name) = step.property_vocabulary()
                && let Some(vocabulary) = vocabulary_of(name, paths, id, earlier, &vocabularies)?
            {
                names.insert(name.to_owned(), vocabulary);
            }
        }
    }
    Ok(names)
}

/// The vocabulary that has the property which a step names. `None` if the step names a vocabulary itself.
fn vocabulary_of(
    name: &str,
    paths: &FieldPaths,
    step: StepId,
    earlier: &PropertyVocabularies,
    vocabularies: &[&Vocabulary],
) -> Result<Option<Id>> {
    let candidates = vocabularies.iter().filter(|vocabulary| vocabulary.outline.root().fields.contains_key(name));
    let candidates: Vec<_> = candidates.map(|vocabulary| &vocabulary.id).collect();
    if let Some(earlier) = earlier.get(name).filter(|earlier| candidates.contains(earlier)) {
        return Ok(Some(earlier.clone()));
    }
    // A vocabulary's id must be followed by a field, so only a step with children can be one.
    let ids = vocabularies.iter().map(|vocabulary| vocabulary.id.as_str()).filter(|_| paths.steps[step].is_shared);
    if ids.clone().any(|id| id == name) {
        return Ok(None);
    }
    let shown = paths.display_path(step);
    match candidates[..] {
        [only] => Ok(Some(only.clone())),
        [] => {
            let properties = vocabularies.iter().flat_map(|vocabulary| vocabulary.outline.root().names());
            let hint = suggestion(name, BUILT_IN_FIELDS.into_iter().chain(properties).chain(ids));
            Err(Error::invalid(format!("no property vocabulary has `{shown}`; {hint}")))
        }
        [first, ..] => {
            let example = shown.replacen('.', &format!(".{first}."), 1);
            Err(Error::invalid(format!("`{shown}` could be of {}; say which, as in `{example}`", listing(&candidates))))
        }
    }
}

impl Filter {
    /// Whether the filter uses this fuzzy term.
    pub fn names_fuzzy_term(&self, term: &BoundTerm) -> bool {
        self.paths
            .fuzzy_terms
            .iter()
            .any(|(step, name)| **name == term.name && self.paths.display_path(*step) == term.path)
    }
}

impl FieldPaths {
    /// One of the fields read that a schema declares in `before` but not in `after`, if there is any.
    pub fn removed_field(&self, before: &dyn Catalogue, after: &dyn Catalogue) -> Option<String> {
        let before = declarations(self, before).ok()?.by_step;
        let after = declarations(self, after).ok()?.by_step;
        let is_lost = |pair: (&Declared<'_>, &Declared<'_>)| matches!(pair, (Declared::Field(..), Declared::Nothing));
        before.iter().zip(&after).position(is_lost).map(|step| self.display_path(step))
    }

    /// Finds the shape of each fuzzy term that is used. The result is stored with the entry, and is bound again when
    /// the vocabulary changes.
    pub fn bind_terms(&self, earlier: &[BoundTerm], catalogue: &dyn Catalogue) -> Result<Vec<BoundTerm>> {
        self.fuzzy_terms.iter().map(|(step, name)| self.bind_term(*step, name, earlier, catalogue)).collect()
    }

    fn bind_term(
        &self,
        step: StepId,
        name: &str,
        earlier: &[BoundTerm],
        catalogue: &dyn Catalogue,
    ) -> Result<BoundTerm> {
        let path = self.display_path(step);
        let chain = self.steps_to(step);
        let is_of_event = self.steps[step].root == PathRoot::Event;
        let names: Vec<_> = chain.iter().skip(usize::from(!is_of_event)).map(|step| &*self.steps[*step].name).collect();
        let field = names.join(".");
        let named = match is_of_event {
            true => self.vocabulary.clone(),
            false => self.steps[chain[0]].property_vocabulary().and_then(|id| id.parse().ok()),
        };
        let vocabularies = match &named {
            Some(id) => Vec::from_iter(catalogue.vocabulary(id)),
            None => catalogue.vocabularies(VocabularyKind::Data).into_iter().filter(|_| is_of_event).collect(),
        };
        let terms = vocabularies.iter().filter_map(|it| Some((&it.id, it.spec.terms.get(&field)?)));
        let candidates: Vec<_> = terms.clone().filter_map(|(id, terms)| Some((id, *terms.get(name)?))).collect();
        let is_preferred = |id| {
            catalogue.default_vocabulary() == Some(id)
                || earlier.iter().any(|it| it.path == path && it.vocabulary == *id)
        };
        let agreed = candidates.first().filter(|(_, shape)| candidates.iter().all(|(_, other)| other == shape));
        match candidates.iter().find(|(id, _)| is_preferred(id)).or(agreed) {
            Some(&(id, shape)) => Ok(BoundTerm { path, name: name.to_owned(), vocabulary: id.clone(), field, shape }),
            None if candidates.is_empty() => Err(Error::invalid(format!(
                "`{path}` has no term '{}'; {} A shape may stand in its place, as trapezoid(a, b, c, d)",
                excerpt(name, 60),
                suggestion(name, terms.flat_map(|(_, terms)| terms.keys().map(String::as_str)))
                    .trim_end_matches('?')
                    .to_owned()
                    + "."
            ))),
            None => Err(Error::invalid(format!(
                "the term '{name}' of `{path}` differs among the vocabularies {}; name one, or give its shape as trapezoid(a, b, c, d)",
                listing(candidates.iter().map(|(id, _)| id))
            ))),
        }
    }
}
