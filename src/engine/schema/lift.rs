//! A record as RDF: a node for each object, and a property for each field.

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

thread_local! {
static TYPE: HashedTerm = HashedTerm::new(rdf::TYPE);
}

pub fn lift(record: &Record, vocabulary: Option<&Vocabulary>, most_triples: usize) -> Result<Statements> {
    let mut statements = Statements::small();
    Lifter::new(vocabulary, "r", &mut statements).record(record);
    if statements.len() > most_triples {
        return Err(Error::over_limit(format!("the record has more than {most_triples} values (--max-event-triples)")));
    }
    Ok(statements)
}

/// For a peer's record of a vocabulary that this gateway lacks. It gets that vocabulary's names beside the plain ones,
/// which the vocabulary would entail, so that it still matches what others ask for by them.
pub fn lift_foreign(record: &Record, vocabulary: &Id, most_triples: usize) -> Result<Statements> {
    let mut statements = lift(record, None, most_triples)?;
    Lifter { namespace: Some(vocabulary), ..Lifter::new(None, "r", &mut statements) }.record(record);
    Ok(statements)
}

pub struct Lifter<'a> {
    vocabulary: Option<&'a Vocabulary>,
    /// The id that classes and properties are named by.
    namespace: Option<&'a Id>,
    /// Nodes are numbered behind this.
    blank_prefix: &'a str,
    nodes: usize,
    /// Of the field that it is at, if the vocabulary has terms.
    path: String,
    statements: &'a mut Statements,
}

impl<'a> Lifter<'a> {
    pub fn new(vocabulary: Option<&'a Vocabulary>, blank_prefix: &'a str, statements: &'a mut Statements) -> Self {
        let namespace = vocabulary.map(|vocabulary| &vocabulary.id);
        Self { vocabulary, namespace, blank_prefix, nodes: 0, path: String::new(), statements }
    }

    /// Gives the record's node.
    pub fn record(mut self, record: &Record) -> HashedTerm {
        let node = self.object(record, self.vocabulary.map(|vocabulary| vocabulary.outline.shape_of_record(record)));
        let class = record_terms::class(self.namespace);
        self.statements.push([node.clone(), TYPE.with(HashedTerm::clone), class]);
        node
    }

    fn object(&mut self, fields: &Record, shape: Option<&'a Shape>) -> HashedTerm {
        let node = HashedTerm::new(BlankNode::new_unchecked(format!("{}n{}", self.blank_prefix, self.nodes)));
        self.nodes += 1;
        for (name, value) in fields {
            let field = shape.and_then(|shape| shape.fields.get(name));
            let above = self.path.len();
            if self.vocabulary.is_some_and(|vocabulary| !vocabulary.spec.terms.is_empty()) {
                self.path.extend([if above == 0 { "" } else { "." }, name]);
            }
            if name == TEXT {
                self.values(&node, &HashedTerm::new(rdf::VALUE), value, field);
            }
            // A line's or a polygon's corners mean nothing one by one; the place has them all.
            if name != "coordinates" || !value[0].is_array() || !fields.contains_key("type") {
                self.values(&node, &record_terms::field(self.namespace, name), value, field);
            }
            self.path.truncate(above);
        }
        node
    }

    fn term(&self, name: &str) -> Option<Scalar> {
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
                if let Some(meant) = Scalar::of_json(value) {
                    self.statements.push([
                        node.clone(),
                        HashedTerm::new(rdf::VALUE),
                        HashedTerm::new(meant.to_literal()),
                    ]);
                }
                node
            }
            Value::Bool(value) => HashedTerm::new(Literal::from(*value)),
            Value::Number(number) => HashedTerm::new(numeral(number.as_str(), content)),
            Value::String(name) if let Some(term) = self.term(name) => HashedTerm::new(term.to_literal()),
            Value::String(text) => HashedTerm::new(match content {
                FieldContent::Value(datatype) if datatype != "token" => typed(text, datatype),
                _ => Literal::from(text.as_str()),
            }),
        };
        self.statements.push([subject.clone(), predicate.clone(), object]);
    }
}

fn typed(text: &str, datatype: &str) -> Literal {
    Literal::new_typed_literal(text, NamedNode::new_unchecked([XSD, datatype].concat()))
}

/// Without a datatype from the schema, it has the one that Turtle would give it.
fn numeral(text: &str, content: FieldContent) -> Literal {
    match (content, matches!(content, FieldContent::Value(_)).then(|| Number::parse(text)).flatten()) {
        (FieldContent::Value(datatype), Some(number)) if is_xsd_integer(datatype) => {
            typed(&number.canonical(), datatype)
        }
        (FieldContent::Value(datatype), Some(number)) if Type::of_xsd(datatype) == Type::Number => {
            typed(&number.to_string(), datatype)
        }
        _ if text.contains(['e', 'E']) => Literal::new_typed_literal(text, xsd::DOUBLE),
        _ if text.contains('.') => Literal::new_typed_literal(text, xsd::DECIMAL),
        _ => Literal::new_typed_literal(text, xsd::INTEGER),
    }
}
