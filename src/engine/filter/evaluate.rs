//! The value of a filter in a situation. Call it inside [`budget::run`].
//!
//! The logic is SQL's, of false, unknown and true. Where the event or a party is still pending, a
//! condition has a range of those, which is how routes are found by the same code that later decides.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::check::is_string;
use super::situation::{Availability, Element, EvalContext};
use super::tree::{Body, Condition, FieldPaths, Filter, PathRoot, Predicate, StepId, Value, ValueExpression};
use super::truth::Truth;
use crate::engine::budget;
use crate::engine::reasoning::Concepts;
use crate::engine::scalar::{Function, Scalar, Type};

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
    /// Whether it holds or, while something is pending, may. What it asks of an event that is no record is unknown.
    pub fn allows(&self, situation: &EvalContext<'_>) -> bool {
        Evaluation::over_records(&self.paths, situation, false, &mut |evaluation| evaluation.condition(&self.condition))
            .may_hold()
    }

    /// As [`Self::allows`], where some parties are hidden. For an event it must hold whatever they say: taking them
    /// for absent would open a constraint such as `consumer.Banned IS NULL` to whoever hides.
    pub fn allows_with_hidden_parties(&self, hidden: [bool; 4], situation: &EvalContext<'_>) -> bool {
        if hidden == [false; 4] {
            return self.allows(situation);
        }
        let is_route = matches!(situation.event, Availability::Pending);
        let masked = situation
            .with_hidden_parties_as(hidden, if is_route { Availability::Absent } else { Availability::Pending });
        let truth = Evaluation::over_records(&self.paths, &masked, false, &mut |evaluation| {
            evaluation.condition(&self.condition)
        });
        if is_route { truth.may_hold() } else { truth == Truth::TRUE }
    }

    /// As [`Self::allows`], but the event must be a record of its vocabulary.
    pub fn matches(&self, situation: &EvalContext<'_>) -> bool {
        Evaluation::over_records(&self.paths, situation, true, &mut |evaluation| evaluation.condition(&self.condition))
            .may_hold()
    }
}

impl ValueExpression {
    /// One for each way through the repeated fields that it reads.
    pub fn values(&self, situation: &EvalContext<'_>) -> Vec<Scalar> {
        let mut values = Vec::new();
        let truth = Evaluation::over_records(&self.paths, situation, false, &mut |evaluation| match &self.body {
            Body::Truth(condition) => evaluation.condition(condition),
            Body::Values(leaves, value) => evaluation.each(leaves, false, &mut |evaluation| {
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

    /// If it has no value although all the fields that it reads have one, those fields, each with its value unless that is an object.
    pub fn unusable_fields<'a>(&'a self, situation: &'a EvalContext<'a>) -> Option<Vec<(String, Option<String>)>> {
        let Body::Values(leaves, value) = &self.body else { return None };
        let mut found = None;
        let show = |evaluation: &Evaluation<'a>, leaf: &StepId| match evaluation.elements[*leaf] {
            Availability::Known(element) => {
                (self.paths.show(*leaf), situation.value(element).map(|value| value.to_string()))
            }
            _ => (self.paths.show(*leaf), None),
        };
        let is_filled = |evaluation: &Evaluation<'a>, leaf: &StepId| match evaluation.elements[*leaf] {
            Availability::Known(element) => {
                !situation.value(element).is_some_and(|value| value.to_string().trim().is_empty())
            }
            _ => false,
        };
        Evaluation::over_records(&self.paths, situation, true, &mut |evaluation| {
            evaluation.each(leaves, true, &mut |evaluation| {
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

/// One record, and the element that each step stands at while the choices are tried.
pub(super) struct Evaluation<'a> {
    pub paths: &'a FieldPaths,
    pub situation: &'a EvalContext<'a>,
    pub record: Availability<Element<'a>>,
    /// By step.
    pub elements: SmallVec<[Availability<Element<'a>>; 12]>,
}

type Inner<'a, 'b> = &'b mut dyn FnMut(&mut Evaluation<'a>) -> Truth;

impl<'a> Evaluation<'a> {
    /// The most that `body` is, for any record and any choice of the shared elements.
    pub fn over_records(
        paths: &'a FieldPaths,
        situation: &'a EvalContext<'a>,
        needs_record: bool,
        body: Inner<'a, '_>,
    ) -> Truth {
        let mut records =
            if needs_record || paths.mentions(PathRoot::Event) { situation.records(paths) } else { SmallVec::new() };
        if records.is_empty() && !needs_record {
            records.push(Availability::Absent);
        }
        let shared: SmallVec<[StepId; 8]> =
            (0..paths.steps.len()).filter(|step| paths.steps[*step].is_shared).collect();
        let mut evaluation = Self {
            paths,
            situation,
            record: Availability::Absent,
            elements: smallvec![Availability::Absent; paths.steps.len()],
        };
        Truth::any(records.into_iter().map(|record| {
            evaluation.record = record;
            evaluation.choose(&shared, true, body)
        }))
    }

    /// As [`Self::choose`], for a comparison's own steps.
    pub fn each(&mut self, leaves: &[StepId], takes_objects: bool, body: Inner<'a, '_>) -> Truth {
        let own: SmallVec<[StepId; 4]> =
            leaves.iter().copied().filter(|step| !self.paths.steps[*step].is_shared).collect();
        self.choose(&own, takes_objects, body)
    }

    /// The most that `body` is, for any choice of an element at each of the steps.
    fn choose(&mut self, steps: &[StepId], takes_objects: bool, body: Inner<'a, '_>) -> Truth {
        let Some((&id, rest)) = steps.split_first() else { return body(self) };
        let step = &self.paths.steps[id];
        let from = match step.parent {
            Some(parent) => self.elements[parent],
            None if step.root == PathRoot::Event => self.record,
            None => self.situation.party(step.root),
        };
        let outer = self.elements[id];
        let truth = Truth::any(self.situation.step(from, step, takes_objects).into_iter().map(|element| {
            self.elements[id] = element;
            self.choose(rest, takes_objects, body)
        }));
        self.elements[id] = outer;
        truth
    }

    pub fn condition(&mut self, condition: &'a Condition) -> Truth {
        budget::charge(1);
        match condition {
            Condition::All(parts) => Truth::any(parts.iter().map(|part| self.condition(part).not())).not(),
            Condition::Any(parts) => Truth::any(parts.iter().map(|part| self.condition(part))),
            Condition::Not(inner) => self.condition(inner).not(),
            Condition::Surely(inner) => self.condition(inner).surely(),
            Condition::Test(leaves, predicate) => {
                self.each(leaves, predicate.takes_objects(), &mut |this| this.predicate(predicate))
            }
        }
    }

    /// Whether each is text in quotes or a field that a vocabulary says is a string, and one is such a field.
    fn are_strings(&self, values: [&Value; 2]) -> bool {
        let is_declared = |value: &&Value| match (value, self.situation.catalogue) {
            (Value::Field(step), Some(catalogue)) => is_string(self.paths, *step, catalogue),
            (Value::Slot(slot), _) => self.situation.string_slots.get(*slot) == Some(&true),
            _ => false,
        };
        values.iter().any(is_declared) && values.iter().all(|value| value.constant().is_some() || is_declared(value))
    }

    /// `a` is the value of the first of `sides`, and the second is evaluated here.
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
        let is_there = |given: Availability<()>| match given {
            Availability::Known(()) => Truth::TRUE,
            Availability::Absent => Truth::FALSE,
            Availability::Pending => Truth::PENDING,
        };
        match predicate {
            Predicate::Compare(Value::Call(function, places), comparison, Value::Constant(limit))
                if let Some(distance) = self.rough_distance(*function, places, limit) =>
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
            Predicate::Holds(value) => {
                compare(&self.value(value), Function::Equal, &Availability::Known(Cow::Owned(Scalar::Boolean(true))))
            }
            Predicate::Present(Value::Field(step)) => is_there(self.elements[*step].and_then(|_| Some(()))),
            Predicate::Present(value) => is_there(self.value(value).and_then(|_| Some(()))),
            Predicate::Below { lower, upper, is_direct } => match (self.concepts(lower), self.concepts(upper)) {
                (Availability::Known((lower, lower_name)), Availability::Known((upper, upper_name))) => {
                    let taxonomy = self.situation.knowledge.taxonomy();
                    let view = self.situation.view();
                    let holds =
                        |a, b| if *is_direct { taxonomy.is_direct(a, b, view) } else { taxonomy.is_a(a, b, view) };
                    let is_itself = !is_direct && lower_name.is_some() && lower_name == upper_name;
                    Truth::of(is_itself || lower.iter().any(|a| upper.iter().any(|b| holds(*a, *b))))
                }
                (Availability::Absent, _) | (_, Availability::Absent) => Truth::UNKNOWN,
                _ => Truth::PENDING,
            },
        }
    }

    /// Most distances are nowhere near the limit that they are compared with.
    fn rough_distance(&mut self, function: Function, places: &'a [Value], limit: &Scalar) -> Option<Scalar> {
        let (
            Function::DistanceKm | Function::DistanceMi,
            [a @ Value::Field(_), b @ Value::Field(_)],
            Scalar::Number(limit),
        ) = (function, places, limit)
        else {
            return None;
        };
        let a = self.value(a).known()?;
        let b = self.value(b).known()?;
        function.stand_in(&a, &b, limit)
    }

    /// What a value names, and the name in lower case. A node of the event is a concept itself.
    pub fn concepts(&mut self, value: &'a Value) -> Availability<(Concepts, Option<String>)> {
        let taxonomy = self.situation.knowledge.taxonomy();
        let view = self.situation.view();
        let node = match value {
            Value::Field(step) => self.elements[*step].and_then(|element| match element {
                Element::Term(id) if view.term(id).is_blank_node() => Some(id),
                _ => None,
            }),
            _ => Availability::Absent,
        };
        let named = self.value(value).and_then(|value| value.to(Type::Text).map(|name| name.to_string()));
        match (node, named.and_then(|name| Some((taxonomy.named(&name, view), Some(name.to_lowercase()))))) {
            (Availability::Known(node), Availability::Known((mut concepts, name))) => {
                concepts.push(node);
                Availability::Known((concepts, name))
            }
            (Availability::Known(node), _) => Availability::Known((smallvec![node], None)),
            (_, named) => named,
        }
    }

    pub fn value(&mut self, value: &'a Value) -> Operand<'a> {
        budget::charge(1);
        match value {
            Value::Null => Availability::Absent,
            Value::Slot(slot) => self.situation.slots.get(*slot).and_then(Option::as_deref).map(Cow::Borrowed).into(),
            Value::Constant(value) => Availability::Known(Cow::Borrowed(value)),
            Value::Field(step) => self.elements[*step].and_then(|element| self.situation.value(element)),
            Value::Now => {
                self.situation.now.map_or(Availability::Pending, |now| Scalar::of_timestamp(now).map(Cow::Owned).into())
            }
            Value::Quality(aspect) => self.situation.quality(*aspect).and_then(|value| Some(Cow::Owned(value))),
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
                    match self.condition(when).surely() {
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
