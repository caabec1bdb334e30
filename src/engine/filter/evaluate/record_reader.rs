//! Reads fields for the matching index, in the same way as a filter's evaluation reads them.

use super::context::{Availability, Element, EvalContext};
use crate::engine::filter::paths::{FieldPaths, Step, StepId};
use crate::engine::graph::HashedTerm;
use crate::engine::reasoning::Entailed;
use crate::engine::scalar::Scalar;
use crate::model::Id;

/// The records that a filter applies to: those of one vocabulary, or all.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RecordClass {
    vocabulary: Option<Id>,
    term: HashedTerm,
}

/// The way to one of a record's fields, or to an attribute of its event. It is equal for all filters that name that.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FieldPath(PathKind);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum PathKind {
    Steps(Box<[Step]>),
    Attribute(Box<str>),
}

/// One record of an event.
#[derive(Clone, Copy)]
pub struct RecordReader<'a> {
    context: &'a EvalContext<'a>,
    record: Availability<Element<'a>>,
}

impl FieldPaths {
    pub(in crate::engine::filter) fn record_class(&self) -> RecordClass {
        RecordClass { vocabulary: self.vocabulary.clone(), term: self.class.clone() }
    }

    pub(in crate::engine::filter) fn path_to(&self, step: StepId) -> FieldPath {
        let alone = |id: StepId| Step { parent: None, is_shared: false, is_quoted: false, ..self.steps[id].clone() };
        FieldPath(PathKind::Steps(self.steps_to(step).into_iter().map(alone).collect()))
    }
}

impl FieldPath {
    pub(in crate::engine::filter) fn of_attribute(name: &str) -> Self {
        Self(PathKind::Attribute(name.into()))
    }

    /// The digest of the name of the record's own field at which the path starts, if it leads to a field.
    pub fn first_name_digest(&self) -> Option<u64> {
        if let PathKind::Steps(steps) = &self.0 { Some(steps[0].name_digest) } else { None }
    }
}

impl RecordClass {
    /// Calls `each` with the event's records of this class, until it returns false.
    pub fn for_each_record(&self, event: &Entailed, mut each: impl FnMut(RecordReader<'_>) -> bool) {
        let context = &EvalContext::new(event.knowledge(), Availability::Known(event), None);
        let records = context.records_of(self.vocabulary.as_ref(), &self.term);
        records.iter().all(|&record| each(RecordReader { context, record }));
    }
}

impl<'a> RecordReader<'a> {
    fn for_each_element(self, steps: &[Step], each: &mut dyn FnMut(Element<'a>)) {
        match (self.record, steps) {
            (Availability::Known(element), []) => each(element),
            (Availability::Known(element), [step, rest @ ..]) => self.context.for_each_child(element, step, |child| {
                Self { record: Availability::Known(child), ..self }.for_each_element(rest, each);
            }),
            _ => {}
        }
    }

    pub fn for_each_value(self, path: &FieldPath, mut each: impl FnMut(&Scalar)) {
        match &path.0 {
            PathKind::Steps(steps) => self.for_each_element(steps, &mut |element| {
                self.context.value(element).iter().for_each(|value| each(value))
            }),
            PathKind::Attribute(name) => self.context.attribute(name).known().iter().for_each(each),
        }
    }

    /// Whether the field has a value or holds an object.
    pub fn has(self, path: &FieldPath) -> bool {
        let mut is_found = false;
        match &path.0 {
            PathKind::Steps(steps) => self.for_each_element(steps, &mut |_| is_found = true),
            PathKind::Attribute(_) => self.for_each_value(path, |_| is_found = true),
        }
        is_found
    }
}
