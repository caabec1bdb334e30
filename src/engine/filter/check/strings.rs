//! Tells which fields a vocabulary declares to be strings. Such a field is ordered alphabetically even if it holds
//! digits, so `'10' < '9'`. Untyped text that reads as a number is ordered as a number.

use super::Catalogue;
use super::names::Declared;
use crate::engine::filter::paths::{FieldPaths, PathRoot, StepId};
use crate::engine::filter::tree::{Body, Value, ValueExpression};
use crate::engine::schema::FieldContent;
use crate::model::Id;

/// Whether the step's field is declared to be a string.
pub fn is_string(paths: &FieldPaths, step: StepId, catalogue: &dyn Catalogue) -> bool {
    let declared = declaration(paths, step, catalogue);
    matches!(declared, Some(Declared::Field(_, field)) if matches!(field.content, FieldContent::Value("string" | "token")))
}

impl ValueExpression {
    /// Whether the expression is just a field that is declared to be a string.
    pub fn is_string(&self, catalogue: &dyn Catalogue) -> bool {
        matches!(self.body, Body::Values(_, Value::Field(step)) if is_string(&self.paths, step, catalogue))
    }
}

/// Looks up one path. Unlike [`declarations`](super::declarations), it ignores the other paths, and returns `None`
/// rather than an error for a step that the schema lacks.
fn declaration<'a>(paths: &FieldPaths, id: StepId, catalogue: &'a dyn Catalogue) -> Option<Declared<'a>> {
    let step = &paths.steps[id];
    let record = |id: &Id| Some(Declared::Record(&catalogue.vocabulary(id)?.outline));
    let parent = match (step.parent, step.root) {
        (Some(parent), _) => declaration(paths, parent, catalogue)?,
        (None, PathRoot::Event) => record(paths.vocabulary.as_ref()?)?,
        (None, _) => return record(&step.property_vocabulary()?.parse().ok()?),
    };
    let (outline, shape) = match parent {
        Declared::Record(outline) => (outline, outline.root()),
        Declared::Field(outline, field) => (outline, outline.shape_of(field)?),
        _ => return None,
    };
    Some(Declared::Field(outline, shape.fields.get(&*step.name)?))
}
