//! The tree that every notation is lowered to, and that all later stages work on.
//!
//! It has three levels. A [`Condition`] combines tests with AND, OR and NOT. Each test has a [`Predicate`], such as a
//! comparison, whose operands are [`Value`]s. A field in a value is an index into the filter's [`FieldPaths`]. The tree
//! is plain, immutable data.

use std::sync::Arc;

use smallvec::SmallVec;

use super::paths::{FieldPaths, PathRoot, StepId};
use crate::engine::scalar::{Function, Scalar};
use crate::model::Aspect;
use crate::model::collections::Interner;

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
    Condition(Condition),
    Values(Leaves, Value),
}

/// The last steps of the paths that one comparison reads. The comparison tries each value of the steps that are not
/// shared.
pub(super) type Leaves = SmallVec<[StepId; 2]>;

/// An expression that is true, false or unknown.
#[derive(Debug)]
pub(super) enum Condition {
    And(Box<[Condition]>),
    Or(Box<[Condition]>),
    Not(Box<Condition>),
    /// `IS TRUE`, which is never unknown.
    IsTrue(Box<Condition>),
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
    Boolean(Value),
    IsNotNull(Value),
    /// `lower` is the concept `upper` or lies below it in the taxonomy. With `is_direct`, it must be a child of
    /// `upper`.
    IsA {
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
    /// The attribute of the event's message that has this name, in lower case.
    Attribute(Box<str>),
    /// A call of a function. Its result is NULL if any argument is NULL.
    Call(Function, Box<[Value]>),
    Coalesce(Box<[Value]>),
    /// The WHEN and THEN of each branch. ELSE comes last, under a condition that always holds.
    Case(Box<[(Condition, Value)]>),
}

impl Filter {
    pub(super) fn new(paths: FieldPaths, condition: Condition) -> Self {
        static PATHS: Interner<FieldPaths> = Interner::new();
        Self { paths: PATHS.intern(paths), condition }
    }

    /// Whether the filter reads any field of the event, its quality or its attributes.
    pub fn reads_the_event(&self) -> bool {
        self.paths.uses_quality || self.paths.uses_attributes || self.paths.mentions(PathRoot::Event)
    }

    /// The constant names of concepts in the filter's calls of taxonomy functions.
    pub fn concept_names(&self) -> Vec<&str> {
        let all = predicates(vec![&self.condition], Vec::new()).into_iter();
        all.filter(|it| matches!(it, Predicate::IsA { .. })).flat_map(Predicate::operands).filter_map(text).collect()
    }
}

impl ValueExpression {
    /// If the expression is just a field of the event, the names on its path.
    pub(super) fn event_path(&self) -> Option<Vec<&str>> {
        let Body::Values(_, Value::Field(step)) = &self.body else { return None };
        let names = self.paths.steps_to(*step).into_iter().map(|step| &*self.paths.steps[step].name);
        (self.paths.steps[*step].root == PathRoot::Event).then(|| names.collect())
    }

    /// The same, with dots between the names.
    pub fn as_event_field(&self) -> Option<String> {
        self.event_path().and_then(|_| self.paths.event_fields().pop())
    }

    /// For each call of a taxonomy function, the name of the upper concept, or `None` if that is not a constant.
    pub fn upper_concepts(&self) -> Vec<Option<&str>> {
        let all = match &self.body {
            Body::Condition(condition) => predicates(vec![condition], Vec::new()),
            Body::Values(_, value) => predicates(Vec::new(), vec![value]),
        };
        all.into_iter()
            .filter_map(|it| if let Predicate::IsA { upper, .. } = it { Some(text(upper)) } else { None })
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
            Some(Condition::And(parts) | Condition::Or(parts)) => conditions.extend(parts),
            Some(Condition::Not(inner) | Condition::IsTrue(inner)) => conditions.push(inner),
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
        Self::And(Box::default())
    }

    /// Whether `test` accepts any of the steps that the condition reads.
    pub fn reads(&self, test: &impl Fn(StepId) -> bool) -> bool {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().any(|part| part.reads(test)),
            Self::Not(inner) | Self::IsTrue(inner) => inner.reads(test),
            Self::Test(_, predicate) => predicate.operands().any(|value| value.reads(test)),
        }
    }
}

/// A comparison with a constant, turned so that the constant is on the right.
pub(super) struct ConstantComparison<'a> {
    pub value: &'a Value,
    pub comparison: Function,
    pub constant: &'a Scalar,
}

impl Predicate {
    pub fn as_constant_comparison(&self) -> Option<ConstantComparison<'_>> {
        match self {
            Self::Compare(value, comparison, Value::Constant(constant)) => {
                Some(ConstantComparison { value, comparison: *comparison, constant })
            }
            Self::Compare(Value::Constant(constant), comparison, value) => {
                Some(ConstantComparison { value, comparison: comparison.mirrored(), constant })
            }
            _ => None,
        }
    }

    pub fn operands(&self) -> impl Iterator<Item = &Value> {
        let (first, rest) = match self {
            Self::Compare(a, _, b) | Self::IsA { lower: a, upper: b, .. } => (a, std::slice::from_ref(b)),
            Self::Between(value, ends) => (value, &ends[..]),
            Self::In(value, items) => (value, &items[..]),
            Self::Boolean(value) | Self::IsNotNull(value) => (value, &[][..]),
        };
        [first].into_iter().chain(rest)
    }

    /// Whether the predicate also applies to objects that have no value of their own (no text and no place).
    pub fn accepts_objects(&self) -> bool {
        matches!(self, Self::IsNotNull(Value::Field(_)) | Self::IsA { .. })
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
            Self::Null | Self::Constant(_) | Self::Slot(_) | Self::Now | Self::Quality(_) | Self::Attribute(_) => false,
            Self::Field(step) => test(*step),
            Self::Call(_, values) | Self::Coalesce(values) => values.iter().any(|value| value.reads(test)),
            Self::Case(branches) => branches.iter().any(|(when, then)| when.reads(test) || then.reads(test)),
        }
    }
}
