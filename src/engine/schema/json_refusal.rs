//! Says why a JSON Schema has refused a value.
//!
//! Under `oneOf` and `anyOf`, the validator says only that no alternative fits. The message is then taken from the
//! alternative that came closest, which is as a rule the one that a field such as `kind` selects.

use indexmap::IndexSet;
use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use serde_json::Value;

use crate::model::{Error, excerpt};

/// Describes an error, and names the field that it is in. `separator` joins the steps of the field's path.
pub(super) fn describe(error: &ValidationError<'_>, separator: &str) -> Error {
    let (error, message) = explain(error);
    let invalid = Error::invalid(excerpt(&message, 400));
    match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => {
            invalid.in_field(&excerpt(&path.replace('/', separator).replace("~1", "/").replace("~0", "~"), 200))
        }
        None => invalid,
    }
}

/// The error that says most about the cause, with its message.
fn explain<'a, 'i>(error: &'a ValidationError<'i>) -> (&'a ValidationError<'i>, String) {
    let shown = |error: &ValidationError<'_>| excerpt(&error.instance().to_string(), 60);
    if let Some(alternatives) = alternatives(error) {
        if let Some((selector, values)) = unknown_selector(alternatives) {
            let values = Vec::from_iter(values).join(", ");
            return (selector, format!("{} is none of {values}", shown(selector)));
        }
        if let Some(types) =
            alternatives.iter().map(|errors| wanted_type(errors, error)).collect::<Option<IndexSet<_>>>()
        {
            return (error, format!("{} is not of type {}", shown(error), Vec::from_iter(types).join(" or ")));
        }
        if let Some(first) = closest(error, alternatives).and_then(<[_]>::first) {
            return explain(first);
        }
    }
    let message = match error.kind() {
        Kind::OneOfMultipleValid { context } => {
            let fitting = (1..).zip(context).filter(|(_, errors)| errors.is_empty());
            let numbers: Vec<_> = fitting.map(|(number, _): (usize, _)| number.to_string()).collect();
            format!("it fits the alternatives {} of a `oneOf`, and must fit only one", numbers.join(" and "))
        }
        _ => error.masked_with(shown(error)).to_string(),
    };
    (error, message)
}

/// The type that an alternative wants, if the whole value is of another.
fn wanted_type(errors: &[ValidationError<'_>], whole: &ValidationError<'_>) -> Option<String> {
    errors.iter().filter(|error| error.instance_path() == whole.instance_path()).find_map(|error| match error.kind() {
        Kind::Type { kind: TypeKind::Single(name) } => Some(format!("\"{name}\"")),
        _ => None,
    })
}

/// The errors of each alternative, if the error is that none fits.
fn alternatives<'a>(error: &'a ValidationError<'_>) -> Option<&'a [Vec<ValidationError<'static>>]> {
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => Some(context),
        _ => None,
    }
}

/// The values that select an alternative, if the error is that a field has another. A field with several values counts
/// only if its name says so, as it may as well be a unit or a colour.
fn selecting_values<'a>(error: &'a ValidationError<'_>) -> Option<&'a [Value]> {
    let path = error.instance_path().as_str().to_lowercase();
    let is_named_so = ["kind", "type", "class", "category"].iter().any(|word| path.ends_with(word));
    match error.kind() {
        Kind::Constant { expected_value } => Some(std::slice::from_ref(expected_value)),
        Kind::Enum { options } => options.as_array().map(Vec::as_slice).filter(|all| all.len() == 1 || is_named_so),
        _ => None,
    }
}

/// If every alternative wants a value of its own in the same field, the error about that field, with those values.
fn unknown_selector<'a>(
    alternatives: &'a [Vec<ValidationError<'static>>],
) -> Option<(&'a ValidationError<'static>, IndexSet<String>)> {
    alternatives.first()?.iter().find_map(|selector| {
        let wanted_by = |errors: &Vec<ValidationError<'_>>| {
            let in_field = errors.iter().filter(|error| error.instance_path() == selector.instance_path());
            in_field
                .filter_map(selecting_values)
                .next()
                .map(|values| Vec::from_iter(values.iter().map(Value::to_string)))
        };
        Some((
            selector,
            alternatives.iter().map(wanted_by).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect(),
        ))
    })
}

/// How far a value is from one alternative. The fields count in their order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    /// The value as a whole is of another type.
    is_of_other_type: bool,
    /// The fields that select an alternative, and that select another.
    selectors: usize,
    /// The fields that the value lacks, or has too many.
    fields: usize,
    errors: usize,
}

impl Distance {
    /// Adds an error. `whole` is the error about the value that the alternative is for.
    fn add(mut self, error: &ValidationError<'_>, whole: &ValidationError<'_>) -> Self {
        let below = error.instance_path().as_str().strip_prefix(whole.instance_path().as_str()).unwrap_or_default();
        let depth = below.matches('/').count();
        if let Some(errors) = alternatives(error).filter(|_| depth == 0).and_then(|all| closest(error, all)) {
            return errors.iter().fold(self, |distance, error| distance.add(error, whole));
        }
        match error.kind() {
            Kind::Type { .. } | Kind::FalseSchema if depth == 0 => self.is_of_other_type = true,
            _ if depth <= 1 && selecting_values(error).is_some() => self.selectors += 1,
            Kind::Required { .. } | Kind::AdditionalProperties { .. } if depth == 0 => self.fields += 1,
            _ => self.errors += 1,
        }
        self
    }
}

fn closest<'a>(
    whole: &ValidationError<'_>,
    alternatives: &'a [Vec<ValidationError<'static>>],
) -> Option<&'a [ValidationError<'static>]> {
    let distance =
        |errors: &[ValidationError<'_>]| errors.iter().fold(Distance::default(), |so_far, it| so_far.add(it, whole));
    alternatives.iter().map(Vec::as_slice).min_by_key(|errors| distance(errors))
}
