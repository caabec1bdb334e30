//! Holds a filter's names and types against the vocabularies.

use super::tree::{
    Body, Computed, Condition, Filter, OWN_FIELDS, PROPERTIES, Paths, Predicate, Root, Step, StepId, Value,
};
use crate::graph::{Hashed, record_terms};
use crate::model::{Error, Id, Names, Result, VocabularyKind, excerpt, listing, nearest, suggestion};
use crate::reasoning::Knowledge;
use crate::scalar::{Function, Place, Scalar, Type, Uncertain};
use crate::vocabulary::{Content, Field, Openness, Outline, Shape, Vocabulary};

/// The registry, as far as a filter's names depend on it.
pub trait Catalogue {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary>;
    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary>;
    fn knowledge(&self) -> &Knowledge;

    /// The vocabulary of all the events that a filter without one of its own will see.
    fn assumed(&self) -> Option<&Id> {
        None
    }
}

/// A catalogue with a vocabulary to assume.
pub struct Assuming<'a>(pub &'a dyn Catalogue, pub Option<&'a Id>);

impl Catalogue for Assuming<'_> {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        self.0.vocabulary(id)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        self.0.vocabularies(kind)
    }

    fn knowledge(&self) -> &Knowledge {
        self.0.knowledge()
    }

    fn assumed(&self) -> Option<&Id> {
        self.1
    }
}

/// Finds the vocabulary of each property that the paths name without one. They must be parsed with no names.
///
/// The result is stored, so that a later vocabulary with a field of the same name changes no constraint.
pub fn bind_names<'a>(
    all: impl Iterator<Item = &'a Paths>,
    earlier: &Names,
    catalogue: &dyn Catalogue,
) -> Result<Names> {
    let (vocabularies, mut names) = (catalogue.vocabularies(VocabularyKind::Property), Names::new());
    for (paths, id, step) in
        all.flat_map(|paths| paths.steps.iter().enumerate().map(move |(id, step)| (paths, id, step)))
    {
        let Some(name) =
            step.name.strip_prefix(PROPERTIES).filter(|_| step.root != Root::Event && step.parent.is_none())
        else {
            continue;
        };
        let having = vocabularies.iter().filter(|vocabulary| vocabulary.outline.root().fields.contains_key(name));
        let having: Vec<_> = having.map(|vocabulary| &vocabulary.id).collect();
        let vocabulary = match (earlier.get(name).filter(|earlier| having.contains(earlier)), &having[..]) {
            (Some(earlier), _) => earlier,
            _ if step.is_shared && vocabularies.iter().any(|vocabulary| vocabulary.id.as_str() == name) => continue,
            (_, [only]) => only,
            (_, []) => {
                let known = vocabularies.iter().flat_map(|vocabulary| vocabulary.outline.root().names());
                let known = OWN_FIELDS
                    .into_iter()
                    .chain(known)
                    .chain(vocabularies.iter().map(|vocabulary| vocabulary.id.as_str()).filter(|_| step.is_shared));
                return Err(Error::invalid(format!(
                    "no property vocabulary has `{}`; {}",
                    paths.show(id),
                    suggestion(name, known)
                )));
            }
            (_, [first, ..]) => {
                let (shown, all) = (paths.show(id), listing(&having));
                return Err(Error::invalid(format!(
                    "`{shown}` could be of {all}; say which, as in `{}`",
                    shown.replacen('.', &format!(".{first}."), 1)
                )));
            }
        };
        names.insert(name.to_owned(), vocabulary.clone());
    }
    Ok(names)
}

/// What the schema says of a step.
#[derive(Clone, Copy)]
pub(super) enum Declared<'a> {
    Nothing,
    Record(&'a Outline),
    Field(&'a Outline, &'a Field),
    Own(Type),
}

impl<'a> Declared<'a> {
    /// `None` for an object that is no value.
    pub fn kind(self) -> Option<Type> {
        match self {
            Self::Nothing => Some(Type::Any),
            Self::Record(_) => None,
            Self::Field(outline, field) => outline.type_of(field),
            Self::Own(kind) => Some(kind),
        }
    }

    /// Whether its values are literals that SPARQL's own operators compare as filters do.
    pub fn is_plain(self) -> bool {
        let is_number =
            |field: &Field| !matches!(field.content, Content::Object(_)) && self.kind() == Some(Type::Number);
        matches!(self, Self::Field(_, field) if matches!(field.content, Content::Value("string" | "token")) || is_number(field))
    }
}

pub(super) struct Checker<'a> {
    paths: &'a Paths,
    catalogue: &'a dyn Catalogue,
    pub declared: Vec<Declared<'a>>,
    slots: &'a [Type],
    warnings: Vec<String>,
}

impl Filter {
    /// Gives its warnings.
    pub fn check(&self, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        self.check_with(&[], catalogue)
    }

    pub(super) fn check_with(&self, slots: &[Type], catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        let mut checker = Checker { slots, ..Checker::new(&self.paths, catalogue)? };
        checker.condition(&self.condition)?;
        Ok(checker.warnings)
    }
}

impl Computed {
    /// The type of its values, which must not be objects. It adds its warnings.
    pub(super) fn kind(&self, slots: &[Type], catalogue: &dyn Catalogue, warnings: &mut Vec<String>) -> Result<Type> {
        let mut checker = Checker { slots, ..Checker::new(&self.paths, catalogue)? };
        let kind = match &self.body {
            Body::Truth(condition) => checker.condition(condition).map(|()| Type::Boolean),
            Body::Values(_, value) => checker.kind(value),
        };
        warnings.append(&mut checker.warnings);
        kind
    }

    pub fn check(&self, catalogue: &dyn Catalogue, wanted: Option<Type>) -> Result<Vec<String>> {
        let mut checker = Checker::new(&self.paths, catalogue)?;
        match (&self.body, wanted) {
            (Body::Truth(condition), None) => checker.condition(condition)?,
            (Body::Truth(_), Some(wanted)) => {
                return Err(Error::invalid(format!("it is a condition, where {wanted} is expected")));
            }
            (Body::Values(_, Value::Field(_)), None) => {}
            (Body::Values(_, value), wanted) => checker.expect(value, wanted.unwrap_or(Type::Any), "it")?,
        }
        Ok(checker.warnings)
    }
}

impl<'a> Checker<'a> {
    pub fn new(paths: &'a Paths, catalogue: &'a dyn Catalogue) -> Result<Self> {
        let mut checker = Self { paths, catalogue, declared: Vec::new(), slots: &[], warnings: Vec::new() };
        for (id, step) in paths.steps.iter().enumerate() {
            let declared = checker.step(id, step)?;
            checker.declared.push(declared);
        }
        Ok(checker)
    }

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
        let parent = match (step.parent, step.root, self.paths.vocabulary.as_ref().or(self.catalogue.assumed())) {
            (Some(parent), ..) => self.declared[parent],
            (None, Root::Event, Some(vocabulary)) => self.outline(vocabulary.as_str(), VocabularyKind::Data)?,
            (None, Root::Event, None) => Declared::Nothing,
            (None, ..) => {
                return match step.name.strip_prefix(PROPERTIES) {
                    Some(vocabulary) => self.outline(vocabulary, VocabularyKind::Property),
                    None => Ok(Declared::Own(if &*step.name == "location" { Type::Place } else { Type::Text })),
                };
            }
        };
        let no_fields = Shape::default();
        let (outline, shape) = match parent {
            Declared::Nothing | Declared::Own(Type::Place) => return Ok(Declared::Nothing),
            Declared::Field(_, field) if matches!(field.content, Content::Any | Content::Mixed) => {
                return Ok(Declared::Nothing);
            }
            Declared::Record(outline) => (Some(outline), Some(outline.root())),
            Declared::Field(outline, field) => (Some(outline), outline.shape_of(field)),
            Declared::Own(_) => (None, None),
        };
        match outline.zip(shape.and_then(|shape| shape.fields.get(&*step.name))) {
            Some((outline, field)) => Ok(Declared::Field(outline, field)),
            None => self.undeclared(id, step, shape.unwrap_or(&no_fields)).map(|()| Declared::Nothing),
        }
    }

    /// A schema that is silent on other fields allows them, but a name close to one of its own is taken for a slip.
    fn undeclared(&mut self, id: StepId, step: &Step, shape: &Shape) -> Result<()> {
        // A rule may derive it, and any vocabulary's field is a plain one too.
        let is_known = |term: &Hashed| self.catalogue.knowledge().view().find(term).is_some();
        let others =
            self.catalogue.vocabularies(VocabularyKind::Data).into_iter().filter(|_| self.paths.vocabulary.is_none());
        let mut others = others.map(|vocabulary| record_terms::field(Some(&vocabulary.id), &step.name));
        let is_in_knowledge =
            step.predicate.as_ref().is_some_and(|own| is_known(own) || others.any(|term| is_known(&term)));
        let (shown, near) = (self.paths.show(id), nearest(&step.name, shape.names()));
        let hint = suggestion(&step.name, shape.names());
        match shape.openness {
            _ if is_in_knowledge => {}
            Openness::Closed => return Err(Error::invalid(format!("the vocabulary has no field `{shown}`; {hint}"))),
            Openness::Tacit if near.is_some() && !step.is_quoted => {
                return Err(Error::invalid(format!(
                    "the vocabulary names no field `{shown}`; {hint} If not, write it in double quotes"
                )));
            }
            Openness::Stated if shape.fields.is_empty() => {}
            _ => self.warnings.push(format!("the vocabulary allows the field `{shown}`, but does not name it; {hint}")),
        }
        Ok(())
    }

    fn condition(&mut self, condition: &Condition) -> Result<()> {
        match condition {
            Condition::All(parts) | Condition::Any(parts) => parts.iter().try_for_each(|part| self.condition(part)),
            Condition::Not(inner) | Condition::Surely(inner) => self.condition(inner),
            Condition::Test(_, predicate) => match &**predicate {
                Predicate::Holds(value) => self.expect(value, Type::Boolean, "a condition"),
                Predicate::Present(Value::Field(_)) => Ok(()),
                Predicate::Present(value) => self.kind(value).map(drop),
                Predicate::Below { .. } => predicate.operands().try_for_each(|value| self.concept(value)),
                Predicate::Compare(first, ..) | Predicate::Between(first, _) | Predicate::In(first, _) => {
                    let kind = self.kind(first)?;
                    predicate.operands().skip(1).try_for_each(|other| self.comparable(first, kind, other))
                }
            },
        }
    }

    fn concept(&mut self, value: &Value) -> Result<()> {
        let knowledge = self.catalogue.knowledge();
        match value {
            Value::Field(step) if matches!(self.declared[*step].kind(), None | Some(Type::Place)) => return Ok(()),
            Value::Constant(Scalar::Text(name)) if knowledge.taxonomy().named(name, knowledge.view()).is_empty() => {
                self.warnings.push(format!("no concept in the knowledge has the label or IRI '{}'", excerpt(name, 80)));
            }
            _ => {}
        }
        self.kind(value).map(drop)
    }

    fn comparable(&mut self, a: &Value, kind: Type, b: &Value) -> Result<()> {
        let other = self.kind(b)?;
        if matches!(a, Value::Null) || matches!(b, Value::Null) {
            self.warnings.push("a comparison with NULL is never true; use IS NULL".to_owned());
        }
        if kind == Type::Uncertain || other == Type::Uncertain {
            return Err(Error::invalid("a shape cannot be compared; use possibly, necessarily or probability"));
        }
        if kind == Type::Place || other == Type::Place {
            return Err(Error::invalid("places cannot be compared; use distance_km, within or intersects"));
        }
        if fits(a, kind, other) || fits(b, other, kind) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{} cannot be compared with {}",
            self.describe(a, kind),
            self.describe(b, other).trim_end_matches(',')
        )))
    }

    fn describe(&self, value: &Value, kind: Type) -> String {
        match value {
            Value::Field(step) => format!("`{}`, which is {kind},", self.paths.show(*step)),
            Value::Constant(Scalar::Text(text)) => format!("the text '{}'", excerpt(text, 60)),
            Value::Constant(value) => format!("{}, which is {kind},", excerpt(&value.to_string(), 60)),
            _ => kind.to_string(),
        }
    }

    fn expect(&mut self, value: &Value, wanted: Type, user: &str) -> Result<()> {
        let kind = self.kind(value)?;
        match (value, wanted) {
            _ if fits(value, kind, wanted) => Ok(()),
            (Value::Constant(Scalar::Text(text)), Type::Place) => text.parse::<Place>().map(drop),
            _ => Err(Error::invalid(format!(
                "{user} needs {wanted}, and not {}",
                self.describe(value, kind).trim_end_matches(',')
            ))),
        }
    }

    fn kind(&mut self, value: &Value) -> Result<Type> {
        Ok(match value {
            Value::Null => Type::Any,
            Value::Constant(value) => value.kind(),
            Value::Now => Type::Time,
            Value::Quality(_) => Type::Number,
            Value::Slot(slot) => self.slots.get(*slot).copied().unwrap_or(Type::Any),
            Value::Field(step) => self.declared[*step].kind().ok_or_else(|| {
                Error::invalid(format!("`{}` is an object; name one of its fields", self.paths.show(*step)))
            })?,
            Value::Call(function, operands) if function.is_arithmetic() => self.arithmetic(*function, operands)?,
            Value::Call(Function::Point, operands)
                if let [Value::Constant(Scalar::Number(lon)), Value::Constant(Scalar::Number(lat))] = &operands[..] =>
            {
                Place::point(lon.approximate(), lat.approximate()).map(|_| Type::Place)?
            }
            Value::Call(function @ (Function::Trapezoid | Function::Normal), operands)
                if operands.iter().all(|it| matches!(it, Value::Constant(_))) =>
            {
                let numbers =
                    operands.iter().filter_map(|it| if let Value::Constant(it) = it { it.magnitude() } else { None });
                Uncertain::new(function.name(), &numbers.collect::<Vec<_>>())
                    .map(|_| Type::Uncertain)
                    .map_err(|error| error.within(function.name()))?
            }
            Value::Call(function, arguments) => {
                arguments
                    .iter()
                    .zip(function.parameters())
                    .try_for_each(|(argument, wanted)| self.expect(argument, *wanted, function.name()))?;
                function.result()
            }
            Value::Coalesce(values) => self.common(values.iter())?,
            Value::Case(branches) => {
                branches.iter().try_for_each(|(when, _)| self.condition(when))?;
                self.common(branches.iter().map(|(_, then)| then))?
            }
        })
    }

    fn common<'v>(&mut self, values: impl Iterator<Item = &'v Value>) -> Result<Type> {
        let kinds = values
            .filter(|value| !matches!(value, Value::Null))
            .map(|value| self.kind(value))
            .collect::<Result<Vec<_>>>()?;
        Ok(kinds.into_iter().reduce(|a, b| if a == b { a } else { Type::Any }).unwrap_or(Type::Any))
    }

    fn arithmetic(&mut self, function: Function, operands: &[Value]) -> Result<Type> {
        use Type::{Any, Duration, Number, Text, Time};
        let mut kinds = Vec::new();
        for operand in operands {
            kinds.push(match operand {
                Value::Constant(value) => value.interpreted().kind(),
                _ => self.kind(operand)?,
            });
        }
        Ok(match (function, &kinds[..]) {
            (_, [Number] | [Number, Number]) => Number,
            (Function::Add | Function::Subtract, [Time | Text, Duration])
            | (Function::Add, [Duration, Time | Text]) => Time,
            (Function::Subtract, [Time | Text, Time] | [Time, Text])
            | (Function::Add | Function::Subtract, [Duration, Duration]) => Duration,
            (Function::Negate, [Duration])
            | (Function::Multiply, [Number, Duration])
            | (Function::Multiply | Function::Divide, [Duration, Number]) => Duration,
            (Function::Divide, [Duration, Duration]) => Number,
            (_, [Any] | [Any, Any | Number | Time | Duration] | [Number | Time | Duration, Any]) => Any,
            _ => {
                let operands: Vec<_> =
                    operands.iter().zip(&kinds).map(|(operand, kind)| self.describe(operand, *kind)).collect();
                return Err(Error::invalid(format!(
                    "cannot {} {}",
                    function.name(),
                    operands.join(" and ").trim_end_matches(',')
                )));
            }
        })
    }
}

/// Schemas often leave times and places as plain text, so text may stand for those.
fn fits(value: &Value, kind: Type, wanted: Type) -> bool {
    match (kind, wanted, value) {
        (Type::Text, Type::Time | Type::Duration | Type::Place, Value::Constant(text)) => text.to(wanted).is_some(),
        (Type::Text, Type::Time | Type::Duration | Type::Place, _) | (Type::Any, ..) | (_, Type::Any, _) => true,
        (Type::Number, Type::Uncertain, _) => true,
        _ => kind == wanted,
    }
}
