//! Fuzzy terms in filters: binding their names to shapes, and a threshold on a degree as a range of the field.

use super::Catalogue;
use super::tree::{PROPERTIES, Paths, Predicate, Root, StepId, Value};
use crate::model::{BoundTerm, Error, Result, VocabularyKind, excerpt, listing, suggestion};
use crate::scalar::{Function, Scalar, Uncertain};

/// Degrees are rounded to twelve places before they are compared.
pub(super) const ROUNDING: f64 = 1e-12;

/// Fields, each with a range that its value must be able to lie in if the predicate is to hold, or to miss by no more than `slack`.
pub(super) fn cuts(predicate: &Predicate, slack: f64) -> Vec<(StepId, [f64; 2])> {
    let (degree, comparison, threshold) = match predicate {
        Predicate::Compare(degree, comparison, Value::Constant(threshold)) => (degree, *comparison, threshold),
        Predicate::Compare(Value::Constant(threshold), comparison, degree) => {
            (degree, comparison.mirrored(), threshold)
        }
        Predicate::Between(degree, ends) if let Value::Constant(threshold) = &ends[0] => {
            (degree, Function::AtLeast, threshold)
        }
        _ => return Vec::new(),
    };
    match (comparison, threshold.magnitude()) {
        (Function::Greater, Some(least @ 0.0..)) => cuts_at(degree, least - slack),
        (Function::AtLeast | Function::Equal, Some(least)) if least > 0.0 => cuts_at(degree, least - slack),
        _ => Vec::new(),
    }
}

fn is_degree(value: &Value) -> bool {
    match value {
        Value::Call(Function::Possibly | Function::Necessarily | Function::Probability, _) => true,
        Value::Call(Function::Multiply | Function::Least | Function::Greatest, parts) => parts.iter().all(is_degree),
        _ => false,
    }
}

/// For a degree that is above 0, and at least `least`. What is necessary is as possible.
fn cuts_at(degree: &Value, least: f64) -> Vec<(StepId, [f64; 2])> {
    use Value::{Constant, Field};
    let Value::Call(function, arguments) = degree else { return Vec::new() };
    match (function, &arguments[..]) {
        (Function::Possibly | Function::Necessarily, [Field(step), Constant(Scalar::Uncertain(term))]) => {
            match **term {
                Uncertain::Trapezoid(term) => vec![(*step, term.cut(least.clamp(0.0, 1.0)))],
                Uncertain::Normal { .. } => Vec::new(),
            }
        }
        (Function::Probability, [Field(step), Constant(low), Constant(high)]) => {
            Vec::from_iter(low.magnitude().zip(high.magnitude()).map(|(low, high)| (*step, [low, high])))
        }
        (Function::Least, parts) => parts.iter().flat_map(|part| cuts_at(part, least)).collect(),
        (Function::Multiply, parts) if is_degree(degree) => {
            parts.iter().flat_map(|part| cuts_at(part, least)).collect()
        }
        _ => Vec::new(),
    }
}

impl Paths {
    /// Finds the shape of each term that it names. The result is stored, and renewed when the vocabulary is.
    pub fn bind_terms(&self, earlier: &[BoundTerm], catalogue: &dyn Catalogue) -> Result<Vec<BoundTerm>> {
        self.terms.iter().map(|(step, name)| self.bind_term(*step, name, earlier, catalogue)).collect()
    }

    fn bind_term(
        &self,
        step: StepId,
        name: &str,
        earlier: &[BoundTerm],
        catalogue: &dyn Catalogue,
    ) -> Result<BoundTerm> {
        let (path, chain) = (self.show(step), self.chain(step));
        let is_of_event = self.steps[step].root == Root::Event;
        let names: Vec<_> = chain.iter().skip(usize::from(!is_of_event)).map(|step| &*self.steps[*step].name).collect();
        let field = names.join(".");
        let named = match is_of_event {
            true => self.vocabulary.clone(),
            false => self.steps[chain[0]].name.strip_prefix(PROPERTIES).and_then(|id| id.parse().ok()),
        };
        let vocabularies = match &named {
            Some(id) => Vec::from_iter(catalogue.vocabulary(id)),
            None => catalogue.vocabularies(VocabularyKind::Data).into_iter().filter(|_| is_of_event).collect(),
        };
        let terms = vocabularies.iter().filter_map(|it| Some((&it.id, it.spec.terms.get(&field)?)));
        let having: Vec<_> = terms.clone().filter_map(|(id, terms)| Some((id, *terms.get(name)?))).collect();
        let is_preferred =
            |id| catalogue.assumed() == Some(id) || earlier.iter().any(|it| it.path == path && it.vocabulary == *id);
        let agreed = having.first().filter(|(_, shape)| having.iter().all(|(_, other)| other == shape));
        match having.iter().find(|(id, _)| is_preferred(id)).or(agreed) {
            Some(&(id, shape)) => Ok(BoundTerm { path, name: name.to_owned(), vocabulary: id.clone(), field, shape }),
            None if having.is_empty() => Err(Error::invalid(format!(
                "`{path}` has no term '{}'; {} A shape may stand in its place, as trapezoid(a, b, c, d)",
                excerpt(name, 60),
                suggestion(name, terms.flat_map(|(_, terms)| terms.keys().map(String::as_str)))
                    .trim_end_matches('?')
                    .to_owned()
                    + "."
            ))),
            None => Err(Error::invalid(format!(
                "the term '{name}' of `{path}` differs among the vocabularies {}; name one, or give its shape as trapezoid(a, b, c, d)",
                listing(having.iter().map(|(id, _)| id))
            ))),
        }
    }
}
