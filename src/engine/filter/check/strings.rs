//! Which fields a vocabulary says are strings. Those are ordered by their letters, even if they are numerals.

use super::{Catalogue, Declared};
use crate::engine::filter::tree::{Body, FieldPaths, PathRoot, StepId, Value, ValueExpression};
use crate::engine::schema::FieldContent;
use crate::model::Id;

pub fn is_string(paths: &FieldPaths, step: StepId, catalogue: &dyn Catalogue) -> bool {
    let declared = declaration(paths, step, catalogue);
    matches!(declared, Some(Declared::Field(_, field)) if matches!(field.content, FieldContent::Value("string" | "token")))
}

impl ValueExpression {
    /// Whether it is one such field.
    pub fn is_string(&self, catalogue: &dyn Catalogue) -> bool {
        matches!(self.body, Body::Values(_, Value::Field(step)) if is_string(&self.paths, step, catalogue))
    }
}

/// Unlike the check at entry, it looks at one path only, and has nothing to say of a step that does not fit.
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
