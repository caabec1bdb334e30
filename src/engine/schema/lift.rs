//! Lifts a record to RDF: a blank node for each object, and a property for each field.
//!
//! `{"depth": 12, "place": {"name": "Oslo"}}` becomes, with properties that are named after the vocabulary and the
//! field:
//!
//! ```text
//! _:rn0 a :Record ; :depth 12 ; :place _:rn1 .
//! _:rn1 :name "Oslo" .
//! ```
//!
//! An array gives one triple for each item, and a null gives none. A literal has the datatype that the schema gives its
//! field. An object that stands for one value, such as a place, also has that value as its `rdf:value`. A [`Lifter`] is
//! used by one thread for one record.
//!
//! A [`TypedRecord`](super::TypedRecord) must read the same values as this graph has, or else decline the record.

use oxigraph::model::vocab::{rdf, xsd};
use oxigraph::model::{BlankNode, Literal, NamedNode};
use serde_json::Value;

use super::Vocabulary;
use super::outline::{Field, FieldContent, Shape};
use crate::engine::formats::records::{Record, TEXT};
use crate::engine::graph::vocabulary::XSD;
use crate::engine::graph::{HashedTerm, Statements, record_terms};
use crate::engine::scalar::{Number, Scalar, Type, Uncertain, is_xsd_integer};
use crate::model::{Error, Id, Result};

const BLANK_PREFIX: &str = "r";

thread_local! {
static TYPE: HashedTerm = HashedTerm::new(rdf::TYPE);
}

/// Lifts one record into a graph of its own.
pub fn lift(record: &Record, vocabulary: Option<&Vocabulary>, max_triples: usize) -> Result<Statements> {
    let statements = lift_all(record, vocabulary);
    if statements.len() > max_triples {
        return Err(Error::over_limit(format!("the record has more than {max_triples} values (--max-event-triples)")));
    }
    Ok(statements)
}

/// As [`lift`], without a limit.
pub(super) fn lift_all(record: &Record, vocabulary: Option<&Vocabulary>) -> Statements {
    let mut statements = Statements::small();
    Lifter::new(vocabulary, BLANK_PREFIX, &mut statements).record(record);
    statements
}

/// The node that [`lift`] gives an object, by the number of objects that start before it in the record.
pub(super) fn node_of_record(number: usize) -> HashedTerm {
    node(BLANK_PREFIX, number)
}

fn node(prefix: &str, number: usize) -> HashedTerm {
    HashedTerm::new(BlankNode::new_unchecked(format!("{prefix}n{number}")))
}

/// Lifts a peer's record whose vocabulary this gateway lacks. The record gets that vocabulary's names as well as the
/// plain ones that the vocabulary would entail, so that it still matches what other nodes ask for by those names.
pub fn lift_foreign(record: &Record, vocabulary: &Id, max_triples: usize) -> Result<Statements> {
    let mut statements = lift(record, None, max_triples)?;
    Lifter { namespace: Some(vocabulary), ..Lifter::new(None, BLANK_PREFIX, &mut statements) }.record(record);
    Ok(statements)
}

/// Adds the triples of one record to a graph.
pub struct Lifter<'a> {
    vocabulary: Option<&'a Vocabulary>,
    /// The vocabulary id that the class and the properties are named after.
    namespace: Option<&'a Id>,
    /// Starts the name of each blank node, so that several records can share a graph.
    blank_prefix: &'a str,
    node_count: usize,
    /// The path of the current field. It is only kept if the vocabulary has fuzzy terms.
    path: String,
    statements: &'a mut Statements,
}

impl<'a> Lifter<'a> {
    pub fn new(vocabulary: Option<&'a Vocabulary>, blank_prefix: &'a str, statements: &'a mut Statements) -> Self {
        let namespace = vocabulary.map(|vocabulary| &vocabulary.id);
        Self { vocabulary, namespace, blank_prefix, node_count: 0, path: String::new(), statements }
    }

    /// Adds the record's triples, and returns its node.
    pub fn record(mut self, record: &Record) -> HashedTerm {
        let node = self.object(record, self.vocabulary.map(|vocabulary| vocabulary.outline.shape_of_record(record)));
        let class = record_terms::class(self.namespace);
        self.statements.push([node.clone(), TYPE.with(HashedTerm::clone), class]);
        node
    }

    fn object(&mut self, fields: &Record, shape: Option<&'a Shape>) -> HashedTerm {
        let node = node(self.blank_prefix, self.node_count);
        self.node_count += 1;
        for (name, value) in fields {
            let field = shape.and_then(|shape| shape.fields.get(name));
            let parent_length = self.path.len();
            if self.vocabulary.is_some_and(|vocabulary| !vocabulary.spec.terms.is_empty()) {
                self.path.extend([if parent_length == 0 { "" } else { "." }, name]);
            }
            if name == TEXT {
                self.values(&node, &HashedTerm::new(rdf::VALUE), value, field);
            }
            // The corners of a line or a polygon mean nothing one by one, so they get no triples. The place's value has
            // them all.
            if name != "coordinates" || !value[0].is_array() || !fields.contains_key("type") {
                self.values(&node, &record_terms::field(self.namespace, name), value, field);
            }
            self.path.truncate(parent_length);
        }
        node
    }

    /// The value of a fuzzy term of the current field.
    fn fuzzy_term(&self, name: &str) -> Option<Scalar> {
        Some(Uncertain::Trapezoid(*self.vocabulary?.spec.terms.get(&self.path)?.get(name)?).into())
    }

    fn values(&mut self, subject: &HashedTerm, predicate: &HashedTerm, value: &Value, field: Option<&'a Field>) {
        let content = field.map_or(FieldContent::Any, |field| field.content);
        let object = match value {
            Value::Null => return,
            Value::Array(items) => return items.iter().for_each(|item| self.values(subject, predicate, item, field)),
            Value::Object(fields) => {
                let shape = self.vocabulary.zip(field).and_then(|(Vocabulary { outline, .. }, field)| {
                    Some(outline.stated_shape(fields, outline.shape_of(field)?))
                });
                let node = self.object(fields, shape);
                if let Some(scalar) = Scalar::of_json(value) {
                    self.statements.push([
                        node.clone(),
                        HashedTerm::new(rdf::VALUE),
                        HashedTerm::new(scalar.to_literal()),
                    ]);
                }
                node
            }
            Value::Bool(value) => HashedTerm::new(Literal::from(*value)),
            Value::Number(number) => HashedTerm::new(number_literal(number.as_str(), content)),
            Value::String(name) if let Some(term) = self.fuzzy_term(name) => HashedTerm::new(term.to_literal()),
            Value::String(text) => HashedTerm::new(match content {
                FieldContent::Value(datatype) if datatype != "token" => typed_literal(text, datatype),
                _ => Literal::from(text.as_str()),
            }),
        };
        self.statements.push([subject.clone(), predicate.clone(), object]);
    }
}

fn typed_literal(text: &str, datatype: &str) -> Literal {
    Literal::new_typed_literal(text, NamedNode::new_unchecked([XSD, datatype].concat()))
}

/// A number's literal. Without a datatype from the schema, it has the one that Turtle would give it.
fn number_literal(text: &str, content: FieldContent) -> Literal {
    match (content, matches!(content, FieldContent::Value(_)).then(|| Number::parse(text)).flatten()) {
        (FieldContent::Value(datatype), Some(number)) if is_xsd_integer(datatype) => {
            typed_literal(&number.canonical(), datatype)
        }
        (FieldContent::Value(datatype), Some(number)) if Type::of_xsd(datatype) == Type::Number => {
            typed_literal(&number.to_string(), datatype)
        }
        _ if text.contains(['e', 'E']) => Literal::new_typed_literal(text, xsd::DOUBLE),
        _ if text.contains('.') => Literal::new_typed_literal(text, xsd::DECIMAL),
        _ => Literal::new_typed_literal(text, xsd::INTEGER),
    }
}
