//! The one form that every notation becomes.

use std::sync::Arc;

use crate::engine::graph::HashedTerm;
use crate::engine::scalar::{Function, Scalar};
use crate::model::collections::Interner;
use crate::model::{Aspect, Id};

/// A condition.
#[derive(Debug)]
pub struct Filter {
    /// Filters that read the same fields share these.
    pub paths: Arc<FieldPaths>,
    pub(super) condition: Condition,
}

/// An expression that gives values.
#[derive(Debug)]
pub struct ValueExpression {
    pub paths: FieldPaths,
    pub(super) body: Body,
}

#[derive(Debug)]
pub(super) enum Body {
    Truth(Condition),
    Values(Leaves, Value),
}

/// Where a path starts. The parties are in the order of a situation's `parties`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum PathRoot {
    Publisher,
    Source,
    Subscriber,
    Consumer,
    Event,
}

impl PathRoot {
    pub(super) const NAMES: [(&str, Self); 5] = [
        ("publisher", Self::Publisher),
        ("source", Self::Source),
        ("subscriber", Self::Subscriber),
        ("consumer", Self::Consumer),
        ("event", Self::Event),
    ];
}

/// All the paths of a filter, as a tree of steps in which a parent comes before its children.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FieldPaths {
    /// That of the event's fields.
    pub(super) vocabulary: Option<Id>,
    pub(super) class: HashedTerm,
    pub(super) steps: Box<[Step]>,
    pub(super) uses_taxonomy: bool,
    pub(super) uses_now: bool,
    pub(super) uses_quality: bool,
    /// The fuzzy terms that it names, each with its field.
    pub(super) terms: Box<[(StepId, Box<str>)]>,
}

/// An index into [`FieldPaths::steps`].
pub(super) type StepId = usize;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub root: PathRoot,
    pub parent: Option<StepId>,
    /// A party's first step is `id`, `name`, `location`, or [`PROPERTIES`] and a vocabulary's id.
    pub name: Box<str>,
    /// For a field of the event.
    pub predicate: Option<HashedTerm>,
    /// A path goes on from it, so it is one and the same element throughout the filter.
    pub is_shared: bool,
    pub is_quoted: bool,
}

impl Step {
    /// If it leads from a party to its properties of a vocabulary, that vocabulary's id.
    pub fn property_vocabulary(&self) -> Option<&str> {
        self.name.strip_prefix(PROPERTIES).filter(|_| self.root != PathRoot::Event && self.parent.is_none())
    }
}

/// No id starts with it, so a vocabulary cannot be taken for one of the [`OWN_FIELDS`].
pub(super) const PROPERTIES: char = '#';
pub(super) const OWN_FIELDS: [&str; 3] = ["id", "name", "location"];

/// The steps that one comparison reads. It tries each value of those that are not shared.
pub(super) type Leaves = Box<[StepId]>;

#[derive(Debug)]
pub(super) enum Condition {
    All(Box<[Condition]>),
    Any(Box<[Condition]>),
    Not(Box<Condition>),
    /// `IS TRUE`, which is never unknown.
    Surely(Box<Condition>),
    Test(Leaves, Box<Predicate>),
}

#[derive(Debug)]
pub(super) enum Predicate {
    Compare(Value, Function, Value),
    Between(Value, Box<[Value; 2]>),
    In(Value, Box<[Value]>),
    /// The value is the truth.
    Holds(Value),
    Present(Value),
    /// The first concept is the second or below it or, if `is_direct`, its child.
    Below {
        lower: Value,
        upper: Value,
        is_direct: bool,
    },
}

#[derive(Debug)]
pub(super) enum Value {
    Null,
    Constant(Scalar),
    Field(StepId),
    /// An index into the situation's `slots`.
    Slot(usize),
    Now,
    Quality(Aspect),
    Call(Function, Box<[Value]>),
    Coalesce(Box<[Value]>),
    /// With the value of ELSE last, under a condition that always holds.
    Case(Box<[(Condition, Value)]>),
}

impl FieldPaths {
    /// The names of the record's own fields that it reads without a vocabulary.
    pub fn fields_without_vocabulary(&self) -> impl Iterator<Item = &str> {
        let is_plain =
            |step: &&Step| self.vocabulary.is_none() && step.root == PathRoot::Event && step.parent.is_none();
        self.steps.iter().filter(is_plain).map(|step| &*step.name)
    }
    pub fn mentions(&self, root: PathRoot) -> bool {
        self.steps.iter().any(|step| step.root == root)
    }

    pub fn mentions_a_party(&self) -> bool {
        self.steps.iter().any(|step| step.root != PathRoot::Event)
    }

    /// Whether what it says of the parties can change with the knowledge.
    pub fn uses_taxonomy(&self) -> bool {
        self.uses_taxonomy
    }

    pub fn uses_now(&self) -> bool {
        self.uses_now
    }

    /// Whether it cannot be decided from the registry alone.
    pub fn needs_event(&self) -> bool {
        self.uses_now || self.uses_quality || self.mentions(PathRoot::Event)
    }

    /// The property vocabularies that it reads.
    pub fn property_vocabularies(&self) -> impl Iterator<Item = Id> {
        self.steps.iter().filter_map(|step| step.property_vocabulary()?.parse().ok())
    }

    /// The class of its records, and the properties that stand for the fields that it reads.
    pub fn terms(&self) -> impl Iterator<Item = &HashedTerm> {
        self.rdf_properties().chain([&self.class])
    }

    /// The properties that stand for the event's fields that it reads.
    pub fn rdf_properties(&self) -> impl Iterator<Item = &HashedTerm> {
        self.steps.iter().filter_map(|step| step.predicate.as_ref())
    }

    pub fn names_fuzzy_terms(&self) -> bool {
        !self.terms.is_empty()
    }

    /// Whether the fields that it reads are those of the records of a vocabulary, or of none.
    pub fn applies_to_vocabulary(&self, vocabulary: Option<&Id>) -> bool {
        self.vocabulary.is_none() || self.vocabulary.as_ref() == vocabulary
    }

    pub(super) fn chain(&self, step: StepId) -> Vec<StepId> {
        chain(&self.steps, step)
    }

    pub(super) fn show(&self, step: StepId) -> String {
        show(&self.steps, step)
    }
}

/// From the root down to the step.
fn chain(steps: &[Step], step: StepId) -> Vec<StepId> {
    let mut chain: Vec<_> = std::iter::successors(Some(step), |step| steps[*step].parent).collect();
    chain.reverse();
    chain
}

/// As a user could write it.
pub(super) fn show(steps: &[Step], step: StepId) -> String {
    let root = steps[step].root;
    let party =
        PathRoot::NAMES.iter().find(|(_, named)| *named == root && root != PathRoot::Event).map(|(name, _)| *name);
    let names = chain(steps, step).into_iter().map(|step| match &steps[step] {
        Step { name, parent: None, .. } if party.is_some() => name.trim_start_matches(PROPERTIES),
        step => &step.name,
    });
    crate::model::excerpt(&party.into_iter().chain(names).collect::<Vec<_>>().join("."), 200)
}

impl Filter {
    pub(super) fn new(paths: FieldPaths, condition: Condition) -> Self {
        static PATHS: Interner<FieldPaths> = Interner::new();
        Self { paths: PATHS.intern(paths), condition }
    }

    /// Whether it asks more of an event than to be a record of its vocabulary.
    pub fn reads_the_event(&self) -> bool {
        self.paths.uses_quality || self.paths.mentions(PathRoot::Event)
    }

    /// The texts by which its taxonomy functions name concepts.
    pub fn concept_names(&self) -> Vec<&str> {
        let all = predicates(vec![&self.condition], Vec::new()).into_iter();
        all.filter(|it| matches!(it, Predicate::Below { .. })).flat_map(Predicate::operands).filter_map(text).collect()
    }
}

impl ValueExpression {
    /// For each of its taxonomy functions, the name of the upper concept, if that is written in it.
    pub fn upper_concepts(&self) -> Vec<Option<&str>> {
        let all = match &self.body {
            Body::Truth(condition) => predicates(vec![condition], Vec::new()),
            Body::Values(_, value) => predicates(Vec::new(), vec![value]),
        };
        all.into_iter()
            .filter_map(|it| if let Predicate::Below { upper, .. } = it { Some(text(upper)) } else { None })
            .collect()
    }
}

fn text(value: &Value) -> Option<&str> {
    if let Value::Constant(Scalar::Text(text)) = value { Some(text) } else { None }
}

/// All that stand in some conditions and values. A CASE has conditions of its own.
fn predicates<'a>(mut conditions: Vec<&'a Condition>, mut values: Vec<&'a Value>) -> Vec<&'a Predicate> {
    let mut found = Vec::new();
    loop {
        while let Some(value) = values.pop() {
            match value {
                Value::Call(_, inner) | Value::Coalesce(inner) => values.extend(inner),
                Value::Case(branches) => {
                    conditions.extend(branches.iter().map(|(when, _)| when));
                    values.extend(branches.iter().map(|(_, then)| then));
                }
                _ => {}
            }
        }
        match conditions.pop() {
            Some(Condition::All(parts) | Condition::Any(parts)) => conditions.extend(parts),
            Some(Condition::Not(inner) | Condition::Surely(inner)) => conditions.push(inner),
            Some(Condition::Test(_, predicate)) => {
                values.extend(predicate.operands());
                found.push(&**predicate);
            }
            None => return found,
        }
    }
}

impl Condition {
    pub fn always() -> Self {
        Self::All(Box::default())
    }

    /// Whether any step that it reads passes the test.
    pub fn reads(&self, test: &impl Fn(StepId) -> bool) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.reads(test)),
            Self::Not(inner) | Self::Surely(inner) => inner.reads(test),
            Self::Test(_, predicate) => predicate.operands().any(|value| value.reads(test)),
        }
    }
}

impl Predicate {
    pub fn operands(&self) -> impl Iterator<Item = &Value> {
        let (first, rest) = match self {
            Self::Compare(a, _, b) | Self::Below { lower: a, upper: b, .. } => (a, std::slice::from_ref(b)),
            Self::Between(value, ends) => (value, &ends[..]),
            Self::In(value, items) => (value, &items[..]),
            Self::Holds(value) | Self::Present(value) => (value, &[][..]),
        };
        [first].into_iter().chain(rest)
    }

    /// Whether an object counts as a value, even one without text or a place.
    pub fn takes_objects(&self) -> bool {
        matches!(self, Self::Present(Value::Field(_)) | Self::Below { .. })
    }
}

impl Value {
    pub fn constant(&self) -> Option<&Scalar> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    /// Whether it has no value unless all its fields have one.
    pub fn is_strict(&self) -> bool {
        match self {
            Self::Coalesce(_) | Self::Case(_) => false,
            Self::Call(_, arguments) => arguments.iter().all(Self::is_strict),
            _ => true,
        }
    }

    fn reads(&self, test: &impl Fn(StepId) -> bool) -> bool {
        match self {
            Self::Null | Self::Constant(_) | Self::Slot(_) | Self::Now | Self::Quality(_) => false,
            Self::Field(step) => test(*step),
            Self::Call(_, values) | Self::Coalesce(values) => values.iter().any(|value| value.reads(test)),
            Self::Case(branches) => branches.iter().any(|(when, then)| when.reads(test) || then.reads(test)),
        }
    }
}
