//! The tree that every notation is lowered to, and that all later stages work on.
//!
//! It has three levels. A [`Condition`] combines tests with AND, OR and NOT. Each test has a [`Predicate`], such as a
//! comparison, whose operands are [`Value`]s. A field in a value is an index into the filter's [`FieldPaths`]. The tree
//! is plain, immutable data.

use std::sync::Arc;

use crate::engine::graph::HashedTerm;
use crate::engine::scalar::{Function, Scalar};
use crate::model::collections::Interner;
use crate::model::{Aspect, Id};

/// A compiled condition: a subscription's filter, or a party's constraint.
#[derive(Debug)]
pub struct Filter {
    /// The fields that the filter reads. Filters that read the same fields share one allocation.
    pub paths: Arc<FieldPaths>,
    pub(super) condition: Condition,
}

/// A compiled expression that gives values, such as an item of a selection or a column of a row pattern.
#[derive(Debug)]
pub struct ValueExpression {
    pub paths: FieldPaths,
    pub(super) body: Body,
}

/// What a [`ValueExpression`] computes.
#[derive(Debug)]
pub(super) enum Body {
    /// A condition, whose value is a boolean, or NULL if it is unknown.
    Truth(Condition),
    Values(Leaves, Value),
}

/// Where a path starts: at a party, or at the event's record. The parties are in the order of
/// [`EvalContext::parties`](super::EvalContext::parties).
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

/// All the fields that a filter reads, and what else its result depends on.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FieldPaths {
    /// The vocabulary of the event's fields.
    pub(super) vocabulary: Option<Id>,
    /// The RDF class of that vocabulary's records.
    pub(super) class: HashedTerm,
    /// A parent comes before its children.
    pub(super) steps: Box<[Step]>,
    pub(super) uses_taxonomy: bool,
    pub(super) uses_now: bool,
    pub(super) uses_quality: bool,
    /// The names of the fuzzy terms that the filter uses, each with its field.
    pub(super) terms: Box<[(StepId, Box<str>)]>,
}

/// An index into [`FieldPaths::steps`].
pub(super) type StepId = usize;

/// One name in a path.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub root: PathRoot,
    pub parent: Option<StepId>,
    /// The field's name. A party's first step is `id`, `name`, `location`, or [`PROPERTIES_PREFIX`] followed by a
    /// vocabulary's id.
    pub name: Box<str>,
    /// The RDF predicate, for a field of the event.
    pub predicate: Option<HashedTerm>,
    /// Whether the step has children. If so, it stands for the same element throughout the filter.
    pub is_shared: bool,
    /// Whether the name was written in double quotes, which turns off the check for misspellings.
    pub is_quoted: bool,
}

impl Step {
    /// If the step leads from a party to its properties in a vocabulary, that vocabulary's id.
    pub fn property_vocabulary(&self) -> Option<&str> {
        self.name.strip_prefix(PROPERTIES).filter(|_| self.root != PathRoot::Event && self.parent.is_none())
    }
}

/// Marks a step that names a property vocabulary. No id starts with it, so a vocabulary cannot be mistaken for one of
/// the [`BUILT_IN_FIELDS`].
pub(super) const PROPERTIES: char = '#';
/// The fields that every party has, outside any vocabulary.
pub(super) const OWN_FIELDS: [&str; 3] = ["id", "name", "location"];

/// The last steps of the paths that one comparison reads. It tries each value of those that are not shared.
pub(super) type Leaves = Box<[StepId]>;

/// An expression that is true, false or unknown.
#[derive(Debug)]
pub(super) enum Condition {
    All(Box<[Condition]>),
    Any(Box<[Condition]>),
    Not(Box<Condition>),
    /// `IS TRUE`, which is never unknown.
    Surely(Box<Condition>),
    /// Holds if the predicate holds for any choice of values of the leaves.
    Test(Leaves, Box<Predicate>),
}

/// A test on values.
#[derive(Debug)]
pub(super) enum Predicate {
    /// The function is one of the six comparisons.
    Compare(Value, Function, Value),
    Between(Value, Box<[Value; 2]>),
    In(Value, Box<[Value]>),
    /// A value used as a condition, such as a boolean field or a call of `contains`.
    Holds(Value),
    Present(Value),
    /// `lower` is the concept `upper` or lies below it in the taxonomy. With `is_direct`, it must be a child of
    /// `upper`.
    Below {
        lower: Value,
        upper: Value,
        is_direct: bool,
    },
}

/// An expression that gives a scalar, or NULL.
#[derive(Debug)]
pub(super) enum Value {
    Null,
    Constant(Scalar),
    Field(StepId),
    /// An index into the evaluation context's `slots`.
    Slot(usize),
    Now,
    /// An aspect of the event's quality, written as a function without arguments.
    Quality(Aspect),
    /// It is NULL if any argument is NULL.
    Call(Function, Box<[Value]>),
    Coalesce(Box<[Value]>),
    /// The WHEN and THEN of each branch. ELSE comes last, under a condition that always holds.
    Case(Box<[(Condition, Value)]>),
}

impl FieldPaths {
    /// The names of the top-level fields that are read from the event, if the filter has no vocabulary.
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

    /// Whether the filter calls a taxonomy function, so that its result can change with the knowledge.
    pub fn uses_taxonomy(&self) -> bool {
        self.uses_taxonomy
    }

    pub fn uses_now(&self) -> bool {
        self.uses_now
    }

    /// Whether the filter needs an event, and so cannot be decided from the registry alone.
    pub fn needs_event(&self) -> bool {
        self.uses_now || self.uses_quality || self.mentions(PathRoot::Event)
    }

    /// The property vocabularies that the filter reads.
    pub fn property_vocabularies(&self) -> impl Iterator<Item = Id> {
        self.steps.iter().filter_map(|step| step.property_vocabulary()?.parse().ok())
    }

    /// The RDF properties of the fields that are read, and the class of the records.
    pub fn terms(&self) -> impl Iterator<Item = &HashedTerm> {
        self.rdf_properties().chain([&self.class])
    }

    /// The RDF properties of the event's fields that are read.
    pub fn rdf_properties(&self) -> impl Iterator<Item = &HashedTerm> {
        self.steps.iter().filter_map(|step| step.predicate.as_ref())
    }

    pub fn names_fuzzy_terms(&self) -> bool {
        !self.terms.is_empty()
    }

    /// Whether the filter can apply to records of this vocabulary: it names that one, or none.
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

/// The steps from the root down to `step`.
fn chain(steps: &[Step], step: StepId) -> Vec<StepId> {
    let mut chain: Vec<_> = std::iter::successors(Some(step), |step| steps[*step].parent).collect();
    chain.reverse();
    chain
}

/// The path to a step, as a user could write it.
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

    /// Whether the filter asks more of an event than that it be a record of its vocabulary.
    pub fn reads_the_event(&self) -> bool {
        self.paths.uses_quality || self.paths.mentions(PathRoot::Event)
    }

    /// The constant names of concepts in the filter's calls of taxonomy functions.
    pub fn concept_names(&self) -> Vec<&str> {
        let all = predicates(vec![&self.condition], Vec::new()).into_iter();
        all.filter(|it| matches!(it, Predicate::Below { .. })).flat_map(Predicate::operands).filter_map(text).collect()
    }
}

impl ValueExpression {
    /// For each call of a taxonomy function, the name of the upper concept, or `None` if that is not a constant.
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

/// All the predicates within some conditions and values. A value can contain predicates, in the branches of a CASE.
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

    /// Whether `test` accepts any of the steps that the condition reads.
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

    /// Whether the predicate also applies to objects that have no value of their own, such as text or a place.
    pub fn takes_objects(&self) -> bool {
        matches!(self, Self::Present(Value::Field(_)) | Self::Below { .. })
    }
}

impl Value {
    pub fn constant(&self) -> Option<&Scalar> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    /// Whether the value is NULL whenever any of its fields is.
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
