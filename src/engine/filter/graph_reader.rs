//! Reads a record, or parts of it, back from an event's graph as JSON.

use serde_json::Value as Json;

use crate::engine::budget;
use crate::engine::formats::records::Record;
use crate::engine::graph::{HashedTerm, Scope as Layers, TermId, View, record_terms};
use crate::engine::scalar::Scalar;
use crate::engine::schema::{Field, Outline, Shape};
use crate::model::Id;

/// Limits how deep an object is read from a graph, where entailments can form a cycle.
const MAX_DEPTH: usize = 16;

pub(super) fn one_or_more(mut values: Vec<Json>, is_list: bool) -> Option<Json> {
    if values.len() > 1 || (is_list && !values.is_empty()) { Some(values.into()) } else { values.pop() }
}

/// Clones a value, and charges the budget for its size.
pub(super) fn charged_clone(value: &Json) -> Json {
    budget::charge_bytes(value.to_string().len());
    value.clone()
}

/// Reads the fields that a graph has in one vocabulary's terms.
pub(super) struct GraphReader<'a> {
    pub view: View<'a>,
    pub vocabulary: Option<&'a Id>,
    pub outline: Option<&'a Outline>,
}

impl<'a> GraphReader<'a> {
    fn child_field(&self, field: Option<&'a Field>, name: &str) -> Option<&'a Field> {
        self.outline?.shape_of(field?)?.fields.get(name)
    }

    fn values(
        &self,
        node: TermId,
        predicate: TermId,
        field: Option<&Field>,
        read: impl Fn(TermId) -> Option<Json>,
    ) -> Option<Json> {
        let mut values: Vec<_> =
            self.view.objects(node, predicate).inspect(|_| budget::charge(1)).filter_map(read).collect();
        values.reverse();
        one_or_more(values, field.is_some_and(|field| field.repeats))
    }

    /// Reads what lies along a path from `node`. `field` is the schema's entry for the path's first step.
    pub fn read_path(&self, node: TermId, path: &[(&str, &HashedTerm)], field: Option<&'a Field>) -> Option<Json> {
        let ((name, predicate), rest) = path.split_first()?;
        let read = |value| match rest.first() {
            Some((next, _)) => {
                self.read_path(value, rest, self.child_field(field, next)).or_else(|| Some(Record::new().into()))
            }
            None => self.read_value(value, field, 0),
        };
        Some(Json::from_iter([(*name, self.values(node, self.view.find(predicate)?, field, read)?)]))
    }

    /// Reads a value, or an object with all its fields.
    fn read_value(&self, node: TermId, field: Option<&'a Field>, depth: usize) -> Option<Json> {
        if let Some(value) = Scalar::of_term(self.view.term(node)) {
            return Some(match (value, self.view.term(node)) {
                (Scalar::Time(_) | Scalar::Duration(_), oxigraph::model::Term::Literal(written)) => {
                    written.value().into()
                }
                (value, _) => charged_clone(&value.to_json()),
            });
        }
        Some(self.read_object(
            node,
            self.outline.zip(field).and_then(|(outline, field)| outline.shape_of(field)),
            depth,
        ))
    }

    /// Reads all the fields of an object that lies `depth` levels below the record.
    pub fn read_object(&self, node: TermId, shape: Option<&'a Shape>, depth: usize) -> Json {
        let predicates: indexmap::IndexSet<_> =
            self.view.matching([Some(node), None, None], Layers::Both).map(|[_, predicate, _]| predicate).collect();
        let fields = predicates.into_iter().filter(|_| depth < MAX_DEPTH).filter_map(|predicate| {
            let name = record_terms::field_name(self.view.term(predicate), self.vocabulary)?;
            let field = shape.and_then(|shape| shape.fields.get(&name));
            Some((name, self.values(node, predicate, field, |value| self.read_value(value, field, depth + 1))?))
        });
        fields.collect()
    }
}
