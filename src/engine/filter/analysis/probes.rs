//! Derives from a filter the look-ups by which the matching index can find it.
//!
//! The filter is put into disjunctive normal form, keeping only the simple tests on the event's fields. Each
//! alternative is a [`Probe`]. For example, `(Make = 'Fiat' OR Year > 2000) AND Colour <> 'red'` gives two:
//! `Make` is one of `'Fiat'`, and `Year` lies between 2000 and infinity.
//!
//! A record that passes the filter passes at least one probe. The converse does not hold, so the filter itself is still
//! evaluated on what the index finds.

use super::degrees::{ROUNDING, cuts};
use super::keys::{KeyKind, Operand, constant_value};
use crate::engine::filter::evaluate::{FieldPath, RecordClass};
use crate::engine::filter::paths::{PathRoot, StepId};
use crate::engine::filter::tree::{Condition, Filter, Predicate, Value};
use crate::engine::scalar::{Function, Scalar, Type};

/// Beyond these limits a test is left out, which only lets more records through to the filter itself.
const MAX_ALTERNATIVES: usize = 64;
const MAX_LISTS: usize = 4;
const MAX_PATH_STEPS: usize = 8;

/// One alternative of a filter: tests that a record of `class` must all pass.
pub struct Probe {
    pub class: RecordClass,
    pub tests: Vec<(FieldPath, ProbeTest)>,
}

/// A test on one field that an index can look up.
#[derive(Clone)]
pub enum ProbeTest {
    /// The value's key of this kind is one of these.
    OneOf(KeyKind, Vec<u64>),
    /// The value's [magnitude](Scalar::magnitude) lies between these bounds or, for an uncertain value, may do so.
    Within(f64, f64),
    /// The field has some value.
    Present,
}

/// An OR of ANDs of tests. An alternative without tests passes every record.
type Alternatives<'a> = Vec<Vec<(Operand<'a>, ProbeTest)>>;

impl Filter {
    /// The filter's probes. Every record that passes the filter passes at least one of them.
    pub fn probes(&self) -> Vec<Probe> {
        self.probes_where(|_| true)
    }

    /// Probes of only these fields. A record passes one if it agrees on them with any record that passes the filter.
    pub fn probes_of_fields(&self, fields: &[String]) -> Vec<Probe> {
        self.probes_where(
            |operand| matches!(operand, Operand::Field(step) if fields.contains(&self.paths.display_path(*step))),
        )
    }

    fn probes_where(&self, is_tested: impl Fn(&Operand<'_>) -> bool) -> Vec<Probe> {
        let probe = |mut tests: Vec<(Operand<'_>, ProbeTest)>| {
            tests.retain(|(operand, _)| is_tested(operand));
            // Lists of values come first, as they are the most selective. The index can look up only one range.
            tests.sort_by_key(|(operand, test)| {
                let rank = match test {
                    ProbeTest::OneOf(..) => 0,
                    ProbeTest::Within(low, high) if low.is_finite() && high.is_finite() => 1,
                    ProbeTest::Within(..) => 2,
                    ProbeTest::Present => 3,
                };
                match operand {
                    Operand::Field(step) => (rank, self.paths.display_path(*step)),
                    Operand::Attribute(name) => (rank, (*name).to_owned()),
                }
            });
            let (lists, rest): (Vec<_>, Vec<_>) =
                tests.into_iter().partition(|(_, test)| matches!(test, ProbeTest::OneOf(..)));
            let range =
                rest.into_iter().next().filter(|(_, test)| lists.is_empty() || matches!(test, ProbeTest::Within(..)));
            let tests = lists.into_iter().take(MAX_LISTS).chain(range);
            let tests = tests.map(|(operand, test)| match operand {
                Operand::Field(step) => (self.paths.path_to(step), test),
                Operand::Attribute(name) => (FieldPath::of_attribute(name), test),
            });
            Probe { class: self.paths.record_class(), tests: tests.collect() }
        };
        self.required_tests(&self.condition, true).into_iter().map(probe).collect()
    }

    /// The tests that a record must pass for the condition to have the truth value `wanted`.
    fn required_tests<'a>(&self, condition: &'a Condition, wanted: bool) -> Alternatives<'a> {
        match (condition, wanted) {
            (Condition::And(parts), true) | (Condition::Or(parts), false) => {
                parts.iter().fold(vec![Vec::new()], |so_far, part| {
                    let more = self.required_tests(part, wanted);
                    if so_far.len() * more.len() > MAX_ALTERNATIVES || so_far[0].len() > 4 * MAX_LISTS {
                        return so_far;
                    }
                    so_far.iter().flat_map(|tests| more.iter().map(move |more| [&tests[..], more].concat())).collect()
                })
            }
            (Condition::Or(parts), true) | (Condition::And(parts), false) => {
                let mut all = Alternatives::new();
                for tests in parts.iter().flat_map(|part| self.required_tests(part, wanted)) {
                    // `a = 1 OR a = 2` is merged into one list.
                    match (all.last_mut().map(Vec::as_mut_slice), &tests[..]) {
                        (Some([(last, ProbeTest::OneOf(kind, keys))]), [(step, ProbeTest::OneOf(same, more))])
                            if last == step && kind == same =>
                        {
                            keys.extend_from_slice(more)
                        }
                        _ => all.push(tests),
                    }
                }
                if all.is_empty() || all.len() > MAX_ALTERNATIVES || all.iter().any(Vec::is_empty) {
                    vec![Vec::new()]
                } else {
                    all
                }
            }
            (Condition::Not(inner), _) => self.required_tests(inner, !wanted),
            (Condition::IsTrue(inner), true) => self.required_tests(inner, true),
            (Condition::IsTrue(_), false) => vec![Vec::new()],
            (Condition::Test(_, predicate), _) => {
                let is_indexed = |(operand, _): &(Operand<'_>, ProbeTest)| match operand {
                    Operand::Field(step) => {
                        self.paths.steps[*step].root == PathRoot::Event
                            && self.paths.steps_to(*step).len() <= MAX_PATH_STEPS
                    }
                    Operand::Attribute(_) => true,
                };
                let of_field = |(step, test)| (Operand::Field(step), test);
                let cuts = cuts(predicate, ROUNDING)
                    .into_iter()
                    .filter(|_| wanted)
                    .map(|(step, [low, high])| of_field((step, widened_range(low, high))));
                let by_keys = wanted.then(|| key_tests(predicate)).flatten().filter(|tests| !tests.is_empty());
                let tests =
                    by_keys.unwrap_or_else(|| field_test(predicate, wanted).map(of_field).into_iter().collect());
                vec![tests.into_iter().chain(cuts).filter(is_indexed).collect()]
            }
        }
    }
}

/// A test for a range, widened slightly to allow for rounding errors.
fn widened_range(low: f64, high: f64) -> ProbeTest {
    match (low, high) {
        (f64::NEG_INFINITY, f64::INFINITY) => ProbeTest::Present,
        _ => ProbeTest::Within(low - low.abs() * 1e-12, high + high.abs() * 1e-12),
    }
}

/// The keys that a field must have for the predicate to be true, if it is an equality, a list, a prefix or a suffix.
fn key_tests<'a>(predicate: &'a Predicate) -> Option<Vec<(Operand<'a>, ProbeTest)>> {
    let one_of = |value: &'a Value, constants: &[Value]| {
        let (step, kind) = KeyKind::of(value)?;
        let keys = constants.iter().map(|value| Some(constant_value(value)?.equality_hash()));
        Some(vec![(step, ProbeTest::OneOf(kind, keys.collect::<Option<_>>()?))])
    };
    match predicate {
        Predicate::Compare(a, Function::Equal, b) => {
            one_of(a, std::slice::from_ref(b)).or_else(|| one_of(b, std::slice::from_ref(a)))
        }
        Predicate::In(value, items) => one_of(value, items),
        Predicate::Boolean(value @ Value::Field(_)) => one_of(value, &[Value::Constant(Scalar::Boolean(true))]),
        Predicate::Boolean(Value::Call(function, arguments)) => {
            let (value, rest) = arguments.split_first()?;
            let (step, kind) = KeyKind::of(value)?;
            let keys = kind.affix_keys(*function, rest)?;
            Some(keys.into_iter().map(|(kind, key)| (step, ProbeTest::OneOf(kind, vec![key]))).collect())
        }
        _ => None,
    }
}

/// The range or the presence that a field must have for the predicate to have the truth value `wanted`.
fn field_test(predicate: &Predicate, wanted: bool) -> Option<(StepId, ProbeTest)> {
    use Value::{Constant, Field};
    // A text constant gives no bound, because a value that is not a number is compared with it alphabetically.
    let end = |value: &Value, open: f64| match value {
        Constant(value) if matches!(value.kind(), Type::Number | Type::Time) => {
            value.magnitude().filter(|end| end.is_finite()).unwrap_or(open)
        }
        _ => open,
    };
    let within = |low: &Value, high: &Value| widened_range(end(low, f64::NEG_INFINITY), end(high, f64::INFINITY));
    let (step, test) = match predicate {
        Predicate::Compare(Field(step), comparison, other) | Predicate::Compare(other, comparison, Field(step)) => {
            let is_first = matches!(predicate, Predicate::Compare(Field(_), ..));
            let test = match (comparison, is_first) {
                (Function::Less | Function::AtMost, true) | (Function::Greater | Function::AtLeast, false) => {
                    within(&Value::Null, other)
                }
                (Function::Equal | Function::NotEqual, _) => ProbeTest::Present,
                _ => within(other, &Value::Null),
            };
            (step, test)
        }
        Predicate::Between(Field(step), ends) => (step, within(&ends[0], &ends[1])),
        Predicate::In(Field(step), _) | Predicate::Boolean(Field(step)) => (step, ProbeTest::Present),
        Predicate::IsNotNull(Field(step)) if wanted => (step, ProbeTest::Present),
        Predicate::IsA { lower: Field(step), .. } | Predicate::IsA { upper: Field(step), .. } => {
            (step, ProbeTest::Present)
        }
        Predicate::Boolean(Value::Call(_, arguments)) if let Some(Field(step)) = arguments.first() => {
            (step, ProbeTest::Present)
        }
        _ => return None,
    };
    Some((*step, if wanted { test } else { ProbeTest::Present }))
}
