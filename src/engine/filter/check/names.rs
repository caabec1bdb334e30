//! Looks up each step of a filter's paths in its schema.

use super::Catalogue;
use crate::engine::filter::paths::{FieldPaths, PathRoot, Step, StepId};
use crate::engine::formats::records::is_annotation;
use crate::engine::graph::{HashedTerm, record_terms};
use crate::engine::scalar::Type;
use crate::engine::schema::{Field, FieldContent, Openness, Outline, Shape};
use crate::model::{Error, Result, VocabularyKind, nearest, suggestion};

/// What the schema declares for one step of a path.
#[derive(Clone, Copy)]
pub enum Declared<'a> {
    /// There is no schema, or it does not name the field.
    Nothing,
    /// The root of a vocabulary's records.
    Record(&'a Outline),
    Field(&'a Outline, &'a Field),
    /// A party's built-in `id`, `name` or `location`.
    BuiltIn(Type),
}

impl<'a> Declared<'a> {
    /// The type of the step's values. `None` for an object that cannot be used as a value.
    pub fn kind(self) -> Option<Type> {
        match self {
            Self::Nothing => Some(Type::Any),
            Self::Record(_) => None,
            Self::Field(outline, field) => outline.type_of(field),
            Self::BuiltIn(kind) => Some(kind),
        }
    }

    /// Whether the step's values are literals that SPARQL's own operators compare in the same way as filters do.
    pub fn is_plain(self) -> bool {
        let is_number =
            |field: &Field| !matches!(field.content, FieldContent::Object(_)) && self.kind() == Some(Type::Number);
        matches!(self, Self::Field(_, field) if matches!(field.content, FieldContent::Value("string" | "token")) || is_number(field))
    }
}

/// What the schemas declare for all the steps of a filter.
pub struct Declarations<'a> {
    pub by_step: Vec<Declared<'a>>,
    pub warnings: Vec<String>,
}

/// Looks up every step. A field that the schema forbids, or that looks like a misspelling, is an error.
pub fn declarations<'a>(paths: &'a FieldPaths, catalogue: &'a dyn Catalogue) -> Result<Declarations<'a>> {
    let mut resolver = Resolver { paths, catalogue, declared: Vec::new(), warnings: Vec::new() };
    for (id, step) in paths.steps.iter().enumerate() {
        let declared = resolver.step(id, step)?;
        resolver.declared.push(declared);
    }
    Ok(Declarations { by_step: resolver.declared, warnings: resolver.warnings })
}

struct Resolver<'a> {
    paths: &'a FieldPaths,
    catalogue: &'a dyn Catalogue,
    /// The results so far, indexed by step. A parent is always resolved before its children.
    declared: Vec<Declared<'a>>,
    warnings: Vec<String>,
}

/// Whether a record read from XML may have this field although its schema does not name it. That is so for an
/// annotation, and for `PREFIX:NAME` in a second namespace.
fn is_xml_extra(name: &str, shape: &Shape) -> bool {
    is_annotation(name) || name.rsplit_once(':').is_some_and(|(_, local)| shape.fields.contains_key(local))
}

impl<'a> Resolver<'a> {
    fn outline(&self, id: &str, kind: VocabularyKind) -> Result<Declared<'a>> {
        let vocabulary = id
            .parse()
            .ok()
            .and_then(|id| self.catalogue.vocabulary(&id))
            .filter(|vocabulary| vocabulary.spec.kind == kind);
        Ok(Declared::Record(
            &vocabulary.ok_or_else(|| Error::invalid(format!("there is no {kind} vocabulary `{id}`")))?.outline,
        ))
    }

    fn step(&mut self, id: StepId, step: &Step) -> Result<Declared<'a>> {
        let parent =
            match (step.parent, step.root, self.paths.vocabulary.as_ref().or(self.catalogue.default_vocabulary())) {
                (Some(parent), ..) => self.declared[parent],
                (None, PathRoot::Event, Some(vocabulary)) => self.outline(vocabulary.as_str(), VocabularyKind::Data)?,
                (None, PathRoot::Event, None) => Declared::Nothing,
                (None, PathRoot::Joined, _) => {
                    let vocabulary = self.catalogue.joined_vocabulary(&step.name);
                    return vocabulary
                        .map_or(Ok(Declared::Nothing), |id| self.outline(id.as_str(), VocabularyKind::Data));
                }
                (None, ..) => {
                    return match step.property_vocabulary() {
                        Some(vocabulary) => self.outline(vocabulary, VocabularyKind::Property),
                        None => Ok(Declared::BuiltIn(if &*step.name == "location" { Type::Place } else { Type::Text })),
                    };
                }
            };
        let no_fields = Shape::default();
        let (outline, shape) = match parent {
            Declared::Nothing | Declared::BuiltIn(Type::Place) => return Ok(Declared::Nothing),
            Declared::Field(_, field) if matches!(field.content, FieldContent::Any | FieldContent::Mixed) => {
                return Ok(Declared::Nothing);
            }
            Declared::Record(outline) => (Some(outline), Some(outline.root())),
            Declared::Field(outline, field) => (Some(outline), outline.shape_of(field)),
            Declared::BuiltIn(_) => (None, None),
        };
        match outline.zip(shape.and_then(|shape| shape.fields.get(&*step.name))) {
            Some((outline, field)) => Ok(Declared::Field(outline, field)),
            None => self.check_undeclared(id, step, shape.unwrap_or(&no_fields)).map(|()| Declared::Nothing),
        }
    }

    /// Decides whether a field that the schema does not name is accepted, warned of or refused. A schema that says
    /// nothing of other fields allows them, but a name close to a declared one is taken for a misspelling.
    fn check_undeclared(&mut self, id: StepId, step: &Step, shape: &Shape) -> Result<()> {
        // A rule may derive the field. A filter without a vocabulary also reads the fields of every vocabulary.
        let is_known = |term: &HashedTerm| self.catalogue.knowledge().find(term).is_some();
        let others =
            self.catalogue.vocabularies(VocabularyKind::Data).into_iter().filter(|_| self.paths.vocabulary.is_none());
        let mut others = others.map(|vocabulary| record_terms::field(Some(&vocabulary.id), &step.name));
        let is_in_knowledge =
            step.predicate.as_ref().is_some_and(|own| is_known(own) || others.any(|term| is_known(&term)));
        let shown = self.paths.display_path(id);
        let near = nearest(&step.name, shape.names());
        let compound = self.paths.compound_with(&step.name).filter(|it| shape.fields.contains_key(*it));
        let hint = match compound {
            Some(name) => format!("write \"{name}\" in double quotes, or it is read as arithmetic."),
            None if step.is_quoted && near.is_none() => {
                format!("text stands in 'single' quotes, and of fields {}", suggestion(&step.name, shape.names()))
            }
            None => suggestion(&step.name, shape.names()),
        };
        match shape.openness {
            _ if is_in_knowledge || (step.is_quoted && is_xml_extra(&step.name, shape)) => {}
            Openness::Closed => return Err(Error::invalid(format!("the vocabulary has no field `{shown}`; {hint}"))),
            Openness::ImplicitlyOpen if near.is_some() && !step.is_quoted => {
                return Err(Error::invalid(format!(
                    "the vocabulary names no field `{shown}`; {hint} If not, write it in double quotes"
                )));
            }
            Openness::ExplicitlyOpen if shape.fields.is_empty() => {}
            _ => self.warnings.push(format!("the vocabulary allows the field `{shown}`, but does not name it; {hint}")),
        }
        Ok(())
    }
}
