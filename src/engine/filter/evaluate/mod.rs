//! Evaluates a filter or an expression by walking its tree.
//!
//! **Logic.** As in SQL, a condition is false, unknown or true. The event or a party may also be
//! [pending](Availability::Pending), and then a condition has a range of possible results ([`truth`]). So the code that
//! decides an event also finds, ahead of any event, which routes might carry one.
//!
//! **Repeated fields.** A comparison holds if it holds for any value of its fields. A step with children is *shared*:
//! it refers to the same element throughout the filter. So `Tags = 'a' AND Tags = 'b'` holds for a record with both
//! tags, but `Item.Size = 1 AND Item.Colour = 'red'` needs one item that has both. Evaluation backtracks: it chooses a
//! record, then an element for each shared step, then within each comparison a value for each other step.
//!
//! **Concurrency.** An [`Evaluation`] lives on one thread's stack, and only reads the tree and the [`EvalContext`].
//! Call it inside [`budget::run`], which stops it if the choices multiply too far.

mod clock;
mod context;
mod labels;
mod party;
mod record_reader;
mod truth;

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

pub(super) use self::context::Element;
pub use self::context::{Availability, EvalContext};
pub use self::party::{JoinedRecords, PartyRecord};
pub use self::record_reader::{FieldPath, RecordClass, RecordReader};
pub(super) use self::truth::Truth;
use super::check::is_string;
use super::paths::{FieldPaths, PathRoot, StepId};
use super::tree::{Body, Condition, Filter, Predicate, Value, ValueExpression};
use crate::engine::budget;
use crate::engine::reasoning::Concepts;
use crate::engine::scalar::{Function, Scalar, Type};
use crate::model::Timestamp;

/// The value of an operand. Absent is NULL.
type Operand<'a> = Availability<Cow<'a, Scalar>>;

fn compare(a: &Operand<'_>, comparison: Function, b: &Operand<'_>) -> Truth {
    match (a, b) {
        (Availability::Known(a), Availability::Known(b))
            if a.kind() == Type::Uncertain || b.kind() == Type::Uncertain =>
        {
            Truth::UNKNOWN
        }
        (Availability::Known(a), Availability::Known(b)) => Truth::of(comparison.compares(a, b)),
        (Availability::Absent, _) | (_, Availability::Absent) => Truth::UNKNOWN,
        _ => Truth::PENDING,
    }
}

impl Filter {
    /// Whether the filter holds or, if something is pending, may hold. If the event is not a record, its fields are
    /// NULL.
    pub fn allows(&self, context: &EvalContext<'_>) -> bool {
        Evaluation::for_records(&self.paths, context, false, &mut |evaluation| evaluation.condition(&self.condition))
            .may_hold()
    }

    /// Like [`Self::allows`], when the parties marked in `hidden` are hidden from the filter's author.
    ///
    /// For an event, the filter must hold whatever those parties' properties are. Treating them as absent would let
    /// anyone who hides pass a constraint such as `consumer.Banned IS NULL`.
    pub fn allows_with_hidden_parties(&self, hidden: [bool; 4], context: &EvalContext<'_>) -> bool {
        if hidden == [false; 4] {
            return self.allows(context);
        }
        let is_route = matches!(context.event, Availability::Pending);
        let masked =
            context.with_hidden_parties_as(hidden, if is_route { Availability::Absent } else { Availability::Pending });
        let truth = Evaluation::for_records(&self.paths, &masked, false, &mut |evaluation| {
            evaluation.condition(&self.condition)
        });
        if is_route { truth.may_hold() } else { truth == Truth::TRUE }
    }

    /// Whether the filter is true or false, whatever the properties of the `hidden` parties are. `None` if it is unknown,
    /// or if the event is no record of the filter's vocabulary although `needs_record` is set.
    pub fn verdict(&self, hidden: [bool; 4], context: &EvalContext<'_>, needs_record: bool) -> Option<bool> {
        if needs_record && context.records(&self.paths).is_empty() {
            return None;
        }
        let masked = context.with_hidden_parties_as(hidden, Availability::Pending);
        let truth = Evaluation::for_records(&self.paths, &masked, false, &mut |it| it.condition(&self.condition));
        [Truth::FALSE, Truth::TRUE].contains(&truth).then(|| truth.may_hold())
    }

    /// Like [`Self::allows`], but the event must also be a record of the filter's vocabulary.
    pub fn matches(&self, context: &EvalContext<'_>) -> bool {
        Evaluation::for_records(&self.paths, context, true, &mut |evaluation| evaluation.condition(&self.condition))
            .may_hold()
    }
}

impl ValueExpression {
    /// The expression's values: one for each combination of values of the repeated fields that it reads.
    pub fn values(&self, context: &EvalContext<'_>) -> Vec<Scalar> {
        let mut values = Vec::new();
        let truth = Evaluation::for_records(&self.paths, context, false, &mut |evaluation| match &self.body {
            Body::Condition(condition) => evaluation.condition(condition),
            Body::Values(leaves, value) => evaluation.for_leaf_values(leaves, false, &mut |evaluation| {
                if let Availability::Known(value) = evaluation.value(value) {
                    budget::charge_bytes(if let Scalar::Text(text) = &*value { text.len() } else { 0 });
                    values.push(value.into_owned());
                }
                Truth::UNKNOWN
            }),
        });
        values.extend([Truth::FALSE, Truth::TRUE].contains(&truth).then(|| Scalar::Boolean(truth.may_hold())));
        values
    }

    /// Finds a case in which the expression is NULL although every field that it reads is filled in. Returns the paths
    /// of those fields, each with its value as text, or with `None` if it holds an object.
    pub fn unusable_fields<'a>(&'a self, context: &'a EvalContext<'a>) -> Option<Vec<(String, Option<String>)>> {
        let Body::Values(leaves, value) = &self.body else { return None };
        let mut found = None;
        let show = |evaluation: &Evaluation<'a>, leaf: &StepId| match evaluation.elements[*leaf] {
            Availability::Known(element) => {
                (self.paths.display_path(*leaf), context.value(element).map(|value| value.to_string()))
            }
            _ => (self.paths.display_path(*leaf), None),
        };
        let is_filled = |evaluation: &Evaluation<'a>, leaf: &StepId| match evaluation.elements[*leaf] {
            Availability::Known(element) => {
                !context.value(element).is_some_and(|value| value.to_string().trim().is_empty())
            }
            _ => false,
        };
        Evaluation::for_records(&self.paths, context, true, &mut |evaluation| {
            evaluation.for_leaf_values(leaves, true, &mut |evaluation| {
                let fails = leaves.iter().all(|leaf| is_filled(evaluation, leaf))
                    && matches!(evaluation.value(value), Availability::Absent);
                if fails {
                    found = Some(leaves.iter().map(|leaf| show(evaluation, leaf)).collect());
                }
                Truth::of(fails)
            })
        });
        found.filter(|_| value.is_strict() && !matches!(value, Value::Null))
    }
}

/// The state of the backtracking: the record being tried, and the element currently chosen for each step.
pub(super) struct Evaluation<'a> {
    pub paths: &'a FieldPaths,
    pub context: &'a EvalContext<'a>,
    pub record: Availability<Element<'a>>,
    /// The value of `now()`.
    now: Option<Timestamp>,
    /// Indexed by step.
    pub elements: SmallVec<[Availability<Element<'a>>; 12]>,
}

/// An operand of a taxonomy function.
pub(super) struct NamedConcepts {
    pub concepts: Concepts,
    /// The text that named them, in lower case.
    pub name: Option<String>,
}

/// What is evaluated for each choice of elements.
type Visitor<'a, 'b> = &'b mut dyn FnMut(&mut Evaluation<'a>) -> Truth;

impl<'a> Evaluation<'a> {
    /// The OR of `body` over all the event's records and all choices of the shared elements. If there is no record, the
    /// result is false when `needs_record` is set; otherwise `body` runs with the record absent.
    pub fn for_records(
        paths: &'a FieldPaths,
        context: &'a EvalContext<'a>,
        needs_record: bool,
        body: Visitor<'a, '_>,
    ) -> Truth {
        let mut records =
            if needs_record || paths.mentions(PathRoot::Event) { context.records(paths) } else { SmallVec::new() };
        if records.is_empty() && !needs_record {
            records.push(Availability::Absent);
        }
        let mut shared = SmallVec::<[StepId; 8]>::new();
        (0..paths.steps.len()).filter(|step| paths.steps[*step].is_shared).for_each(|step| shared.push(step));
        let mut evaluation = Self {
            paths,
            context,
            record: Availability::Absent,
            now: context.now,
            elements: smallvec![Availability::Absent; paths.steps.len()],
        };
        Truth::any(records.iter().map(|record| {
            evaluation.record = *record;
            evaluation.for_choices(&shared, true, body)
        }))
    }

    /// The OR of `body` over all choices of values for one comparison's `leaves`. Shared steps keep their elements.
    pub fn for_leaf_values(&mut self, leaves: &[StepId], accepts_objects: bool, body: Visitor<'a, '_>) -> Truth {
        let is_own = |step: &StepId| !self.paths.steps[*step].is_shared;
        if leaves.iter().all(is_own) {
            return self.for_choices(leaves, accepts_objects, body);
        }
        let own: SmallVec<[StepId; 4]> = leaves.iter().copied().filter(is_own).collect();
        self.for_choices(&own, accepts_objects, body)
    }

    /// The OR of `body` over all choices of one element for each of `steps`. It stops at the first that is true.
    fn for_choices(&mut self, steps: &[StepId], accepts_objects: bool, body: Visitor<'a, '_>) -> Truth {
        let Some((&id, rest)) = steps.split_first() else { return body(self) };
        let step = &self.paths.steps[id];
        let from = match step.parent {
            Some(parent) => self.elements[parent],
            None if step.root == PathRoot::Event => self.record,
            None => self.context.party(step.root),
        };
        let outer = self.elements[id];
        let truth = Truth::any(self.context.step(from, step, accepts_objects).iter().map(|element| {
            self.elements[id] = *element;
            self.for_choices(rest, accepts_objects, body)
        }));
        self.elements[id] = outer;
        truth
    }

    pub fn condition(&mut self, condition: &'a Condition) -> Truth {
        budget::charge(1);
        match condition {
            Condition::And(parts) => Truth::any(parts.iter().map(|part| self.condition(part).not())).not(),
            Condition::Or(parts) => Truth::any(parts.iter().map(|part| self.condition(part))),
            Condition::Not(inner) => self.condition(inner).not(),
            Condition::IsTrue(inner) => self.condition(inner).unknown_as_false(),
            Condition::Test(leaves, predicate) => {
                self.for_leaf_values(leaves, predicate.accepts_objects(), &mut |this| this.predicate(predicate))
            }
        }
    }

    /// Whether two values are ordered alphabetically: one is a field that is declared to be a string, and the other is
    /// such a field too, or a constant.
    fn are_strings(&self, values: [&Value; 2]) -> bool {
        let is_declared = |value: &&Value| match (value, self.context.catalogue) {
            (Value::Field(step), Some(catalogue)) => is_string(self.paths, *step, catalogue),
            (Value::Slot(slot), _) => self.context.string_slots.get(*slot) == Some(&true),
            _ => false,
        };
        values.iter().any(is_declared) && values.iter().all(|value| value.constant().is_some() || is_declared(value))
    }

    /// Compares the two `sides`. `a` is the first side, already evaluated; the second is evaluated here.
    fn comparison(&mut self, a: &Operand<'_>, comparison: Function, sides: [&'a Value; 2]) -> Truth {
        let b = self.value(sides[1]);
        let is_order = !comparison.is_equality();
        match (a, &b) {
            (Availability::Known(a), Availability::Known(b))
                if is_order && a.kind() == Type::Text && b.kind() == Type::Text && self.are_strings(sides) =>
            {
                Truth::of(comparison.holds_for(a.compare_as_text(b)))
            }
            _ => compare(a, comparison, &b),
        }
    }

    pub fn predicate(&mut self, predicate: &'a Predicate) -> Truth {
        let is_present = |given: Availability<()>| match given {
            Availability::Known(()) => Truth::TRUE,
            Availability::Absent => Truth::FALSE,
            Availability::Pending => Truth::PENDING,
        };
        match predicate {
            Predicate::Compare(Value::Call(function, places), comparison, Value::Constant(limit))
                if let Some(distance) = self.estimated_distance(*function, places, limit) =>
            {
                Truth::of(comparison.compares(&distance, limit))
            }
            Predicate::Compare(a, comparison, b) => {
                let first = self.value(a);
                self.comparison(&first, *comparison, [a, b])
            }
            Predicate::Between(value, ends) => {
                let first = self.value(value);
                let from_low = self.comparison(&first, Function::AtLeast, [value, &ends[0]]);
                from_low.and(self.comparison(&first, Function::AtMost, [value, &ends[1]]))
            }
            Predicate::In(value, items) => {
                let value = self.value(value);
                Truth::any(items.iter().map(|item| compare(&value, Function::Equal, &self.value(item))))
            }
            Predicate::Boolean(value) => {
                compare(&self.value(value), Function::Equal, &Availability::Known(Cow::Owned(Scalar::Boolean(true))))
            }
            Predicate::IsNotNull(Value::Field(step)) => is_present(self.elements[*step].and_then(|_| Some(()))),
            Predicate::IsNotNull(value) => is_present(self.value(value).and_then(|_| Some(()))),
            Predicate::IsA { lower, upper, is_direct } => match (self.concepts(lower), self.concepts(upper)) {
                (Availability::Known(lower), Availability::Known(upper)) => {
                    let taxonomy = self.context.knowledge.taxonomy();
                    let view = self.context.view_of_concepts();
                    let holds =
                        |a, b| if *is_direct { taxonomy.is_direct(a, b, view) } else { taxonomy.is_a(a, b, view) };
                    let is_itself = !is_direct && lower.name.is_some() && lower.name == upper.name;
                    Truth::of(is_itself || lower.concepts.iter().any(|a| upper.concepts.iter().any(|b| holds(*a, *b))))
                }
                (Availability::Absent, _) | (_, Availability::Absent) => Truth::UNKNOWN,
                _ => Truth::PENDING,
            },
        }
    }

    /// A fast path for `distance_km(a, b) < limit` and the like. Most distances are nowhere near their limit, so an
    /// estimate decides the comparison. `None` if the exact distance is needed.
    fn estimated_distance(&mut self, function: Function, places: &'a [Value], limit: &Scalar) -> Option<Scalar> {
        let [a @ Value::Field(_), b @ Value::Field(_)] = places else { return None };
        let (Function::DistanceKm | Function::DistanceMi, Scalar::Number(limit)) = (function, limit) else {
            return None;
        };
        let a = self.value(a).known()?;
        let b = self.value(b).known()?;
        function.distance_stand_in(&a, &b, limit)
    }

    /// The concepts that a value names by label or IRI. A blank node of the event is also a concept itself.
    pub fn concepts(&mut self, value: &'a Value) -> Availability<NamedConcepts> {
        let taxonomy = self.context.knowledge.taxonomy();
        let node = match value {
            Value::Field(step) => self.elements[*step].and_then(|element| self.context.blank_node(element)),
            _ => Availability::Absent,
        };
        let view = self.context.view_of_concepts();
        let named = self.value(value).and_then(|value| value.to(Type::Text).map(|name| name.to_string()));
        let named = named.and_then(|name| {
            Some(NamedConcepts { concepts: taxonomy.named(&name, view), name: Some(name.to_lowercase()) })
        });
        match (node, named) {
            (Availability::Known(node), Availability::Known(mut named)) => {
                named.concepts.push(node);
                Availability::Known(named)
            }
            (Availability::Known(node), _) => {
                Availability::Known(NamedConcepts { concepts: smallvec![node], name: None })
            }
            (_, named) => named,
        }
    }

    pub fn value(&mut self, value: &'a Value) -> Operand<'a> {
        budget::charge(1);
        match value {
            Value::Null => Availability::Absent,
            Value::Slot(slot) => self.context.slots.get(*slot).and_then(Option::as_deref).map(Cow::Borrowed).into(),
            Value::Constant(value) => Availability::Known(Cow::Borrowed(value)),
            Value::Field(step) => self.elements[*step].and_then(|element| self.context.value(element)),
            Value::Now => {
                self.now.map_or(Availability::Pending, |now| Scalar::of_timestamp(now).map(Cow::Owned).into())
            }
            Value::Quality(aspect) => self.context.quality(*aspect).and_then(|value| Some(Cow::Owned(value))),
            Value::Attribute(name) => self.context.attribute(name).and_then(|value| Some(Cow::Owned(value))),
            Value::Call(function, arguments) => {
                let operands: SmallVec<[Operand<'a>; 3]> =
                    arguments.iter().map(|argument| self.value(argument)).collect();
                let known = operands
                    .iter()
                    .map(|operand| if let Availability::Known(value) = operand { Some(&**value) } else { None });
                match known.collect::<Option<SmallVec<[&Scalar; 3]>>>() {
                    Some(known) => function.apply(&known).map(Cow::Owned).into(),
                    None if operands.iter().any(|operand| matches!(operand, Availability::Absent)) => {
                        Availability::Absent
                    }
                    None => Availability::Pending,
                }
            }
            Value::Coalesce(values) => values
                .iter()
                .map(|value| self.value(value))
                .find(|value| !matches!(value, Availability::Absent))
                .unwrap_or(Availability::Absent),
            Value::Case(branches) => {
                for (when, then) in branches {
                    match self.condition(when).unknown_as_false() {
                        Truth::FALSE => {}
                        Truth::TRUE => return self.value(then),
                        _ => return Availability::Pending,
                    }
                }
                Availability::Absent
            }
        }
    }
}
