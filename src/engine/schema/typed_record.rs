//! A record that can be read in place, with the types that its vocabulary gives its values.
//!
//! Reading a field here gives what reading it in the record's [graph](super::lift) gives. A record for which that would
//! take more than a look at the outline is declined, and is then lifted at once. Plain data, no locks.

use std::sync::Arc;

use super::Vocabulary;
use super::lift::{lift_all, node_of_record};
use super::outline::{FieldContent, Outline, Shape};
use crate::engine::formats::records::{JsonKind, ScannedRecord, ValueIndex};
use crate::engine::graph::vocabulary::{fixed_term, rdf};
use crate::engine::graph::{HashedTerm, Statements, record_terms};
use crate::engine::scalar::{Type, is_xsd_integer};
use crate::model::Id;

/// A scanned record with its vocabulary.
pub struct TypedRecord {
    pub values: ScannedRecord,
    vocabulary: Option<Arc<Vocabulary>>,
}

impl TypedRecord {
    /// `None` if the record's graph might have more than `max_triples`, or if the vocabulary has fuzzy terms or leaves
    /// a choice between types.
    pub fn new(mut values: ScannedRecord, vocabulary: Option<&Arc<Vocabulary>>, max_triples: usize) -> Option<Self> {
        // A value gives a triple under the vocabulary's name, one under the plain name, and perhaps an `rdf:value`.
        (3 * (values.written_values + 1) <= max_triples).then_some(())?;
        if let Some(Vocabulary { outline, spec, .. }) = vocabulary.map(|vocabulary| &**vocabulary) {
            let shape = match outline.root().roots[..] {
                _ if !spec.terms.is_empty() => return None,
                [] => outline.root(),
                [only] => &outline.shapes[only],
                _ => return None,
            };
            set_types(&mut values, ScannedRecord::ROOT, shape, outline)?;
        }
        Some(Self { values, vocabulary: vocabulary.cloned() })
    }

    pub fn vocabulary(&self) -> Option<&Id> {
        self.vocabulary.as_ref().map(|vocabulary| &vocabulary.id)
    }

    /// The record's triples.
    pub fn lift(&self) -> Statements {
        lift_all(&self.values.to_record(), self.vocabulary.as_deref())
    }

    /// The blank node that [`Self::lift`] gives the [object](JsonKind::Object) with this number.
    pub fn node(object: u16) -> HashedTerm {
        node_of_record(object.into())
    }

    /// The vocabulary, if there is one, and then `None` for the plain terms.
    fn namespaces(&self) -> impl Iterator<Item = Option<&Id>> {
        self.vocabulary().map(Some).into_iter().chain([None])
    }

    /// The classes that the record has in its graph.
    pub fn classes(&self) -> impl Iterator<Item = HashedTerm> {
        self.namespaces().map(record_terms::class)
    }

    /// The predicates of the record's graph, some more than once. `rdf:value` is among them if the graph might have it.
    pub fn possible_predicates(&self) -> impl Iterator<Item = HashedTerm> {
        let names = self.values.all_fields().iter().map(|value| self.values.name(value));
        let fields = names.flat_map(|name| self.namespaces().map(move |id| record_terms::field(id, name)));
        let others = [rdf::TYPE].into_iter().chain(self.values.has_objects_or_text.then_some(rdf::VALUE));
        fields.chain(others.map(|id| fixed_term(id).clone()))
    }
}

/// Gives the strings within an object their datatypes. `None` if lifting would respell a value or choose a shape.
fn set_types(record: &mut ScannedRecord, object: ValueIndex, shape: &Shape, outline: &Outline) -> Option<()> {
    shape.derived.is_empty().then_some(())?;
    let indexes: smallvec::SmallVec<[_; 32]> = record.fields_of(object).map(|(index, _)| index).collect();
    for index in indexes {
        let value = record.get(index);
        let Some(field) = shape.fields.get(record.name(value)) else { continue };
        match (value.kind, field.content) {
            (JsonKind::Object(_), FieldContent::Object(_)) => {
                set_types(record, index, outline.shape_of(field)?, outline)?;
            }
            (JsonKind::String | JsonKind::EscapedString, FieldContent::Value(datatype)) => {
                // Such a string could be the same literal as a number or a boolean beside it in an array.
                let read_as = Some(Type::of_xsd(datatype)).filter(|it| !matches!(it, Type::Number | Type::Boolean))?;
                record.set_type(index, read_as);
            }
            (JsonKind::Number, FieldContent::Value(datatype)) if is_respelt(&record.text(value), datatype) => {
                return None;
            }
            _ => {}
        }
    }
    Some(())
}

/// Whether a number's literal of this datatype might be spelt differently from its JSON.
fn is_respelt(number: &str, datatype: &str) -> bool {
    let is_negative_zero = number.starts_with('-') && number.bytes().all(|byte| b"-0.".contains(&byte));
    is_negative_zero || number.contains('e') || (is_xsd_integer(datatype) && number.contains('.'))
}
