//! Works out when time alone may next change the result of a filter that reads `now()`.
//!
//! Sums and differences of `now()` only rise or only fall. So the two sides of a comparison cross once, and that moment
//! is found by bisection. A function that does not keep to one direction, such as `EXTRACT(HOUR FROM now())`, first cuts
//! the search short at the next change of its own value. The answer may be too early, which costs one evaluation, and is
//! never too late.

use std::cmp::Ordering;

use super::{Availability, EvalContext, Evaluation, Truth};
use crate::engine::filter::tree::{Condition, Filter, Predicate, Value};
use crate::engine::scalar::{Function, Scalar};
use crate::model::Timestamp;

/// How far ahead a change is looked for: a hundred years.
const HORIZON_MS: i64 = 100 * 366 * 86_400_000;
/// A value that never stands still, such as the remainder of a time, is looked at again this often.
const MIN_STEP_MS: i64 = 1000;

/// The times that are still to be searched, in milliseconds since the epoch. Nothing changes between them.
struct Span {
    start: i64,
    end: i64,
}

fn reads_clock(value: &Value) -> bool {
    match value {
        Value::Now => true,
        Value::Call(_, values) | Value::Coalesce(values) => values.iter().any(reads_clock),
        // Its conditions are looked into when it is searched.
        Value::Case(_) => true,
        _ => false,
    }
}

/// Whether a call keeps to one direction for as long as its arguments do.
fn is_monotonic(function: Function, arguments: &[Value]) -> bool {
    use Function::*;
    match (function, arguments) {
        (Add | Subtract | Negate | Epoch | Round | Floor | Ceil | Least | Greatest, _) => true,
        (Multiply, [one, other]) => !(reads_clock(one) && reads_clock(other)),
        (Divide, [_, divisor]) => !reads_clock(divisor),
        (Extract, [Value::Constant(Scalar::Text(part)), _]) => part.eq_ignore_ascii_case("epoch"),
        _ => false,
    }
}

impl Filter {
    /// The next time after the context's `now` at which the filter may give another result for the same record.
    pub fn next_change(&self, context: &EvalContext<'_>) -> Option<Timestamp> {
        let start = context.now.filter(|_| self.paths.uses_now)?.as_millisecond();
        let mut span = Span { start, end: start + HORIZON_MS };
        Evaluation::for_records(&self.paths, context, true, &mut |evaluation| {
            evaluation.search_condition(&self.condition, &mut span);
            Truth::FALSE
        });
        Timestamp::from_millisecond(span.end).ok().filter(|_| span.end < start + HORIZON_MS)
    }
}

impl<'a> Evaluation<'a> {
    fn value_at(&mut self, time: i64, value: &'a Value) -> Option<Scalar> {
        self.now = Timestamp::from_millisecond(time).ok();
        if let Availability::Known(value) = self.value(value) { Some(value.into_owned()) } else { None }
    }

    /// Ends the span at the first time at which `read` differs from its start. Once it does, it must go on differing.
    fn bisect<T: PartialEq>(&mut self, span: &mut Span, mut read: impl FnMut(&mut Self, i64) -> T) {
        let first = read(self, span.start);
        if read(self, span.end) == first {
            return;
        }
        let mut same = span.start;
        while span.end - same > 1 {
            let middle = same.midpoint(span.end);
            if read(self, middle) == first { same = middle } else { span.end = middle }
        }
    }

    /// Ends the span where one value passes another.
    fn search_crossing(&mut self, [one, other]: [&'a Value; 2], span: &mut Span) {
        let order = |this: &mut Self, time| -> Option<Ordering> {
            this.value_at(time, one)?.compare(&this.value_at(time, other)?)
        };
        self.bisect(span, order);
    }

    fn search_condition(&mut self, condition: &'a Condition, span: &mut Span) {
        match condition {
            Condition::And(parts) | Condition::Or(parts) => parts.iter().for_each(|it| self.search_condition(it, span)),
            Condition::Not(inner) | Condition::IsTrue(inner) => self.search_condition(inner, span),
            Condition::Test(leaves, predicate) if predicate.operands().any(reads_clock) => {
                self.for_leaf_values(leaves, predicate.accepts_objects(), &mut |this| {
                    predicate.operands().for_each(|operand| this.search_value(operand, span));
                    if let Predicate::Compare(first, ..) | Predicate::Between(first, _) | Predicate::In(first, _) =
                        &**predicate
                    {
                        predicate.operands().skip(1).for_each(|other| this.search_crossing([first, other], span));
                    }
                    Truth::FALSE
                });
            }
            Condition::Test(..) => {}
        }
    }

    /// Ends the span where a value may turn, or jump.
    fn search_value(&mut self, value: &'a Value, span: &mut Span) {
        match value {
            Value::Coalesce(values) => values.iter().for_each(|inner| self.search_value(inner, span)),
            Value::Case(branches) => {
                for (when, then) in branches {
                    self.search_condition(when, span);
                    self.search_value(then, span);
                }
            }
            Value::Call(function, arguments) if reads_clock(value) => {
                arguments.iter().for_each(|inner| self.search_value(inner, span));
                match (function, &arguments[..]) {
                    _ if is_monotonic(*function, arguments) => {}
                    (Function::Abs, [inner]) => self.search_crossing([value, inner], span),
                    _ => self.search_step(value, span),
                }
            }
            _ => {}
        }
    }

    /// Ends the span at the next change of a value that may later come back. Strides that double cannot step over a
    /// whole cycle.
    fn search_step(&mut self, value: &'a Value, span: &mut Span) {
        let read = |this: &mut Self, time| this.value_at(time, value).map(|value| value.to_string());
        let first = read(self, span.start);
        let mut stride = MIN_STEP_MS;
        while span.start + stride < span.end && read(self, span.start + stride) == first {
            stride *= 2;
        }
        let mut within = Span { start: span.start, end: span.end.min(span.start + stride) };
        self.bisect(&mut within, read);
        span.end = span.end.min(within.end.max(span.start + MIN_STEP_MS));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::filter::ParseContext;
    use crate::engine::routing::Snapshot;
    use crate::model::{Content, Event, EventKind, Limits};

    #[test]
    fn the_next_change_is_when_a_comparison_with_the_clock_turns() {
        let limits = &Limits::DEFAULT;
        let record = serde_json::json!({"due": "2030-01-01T12:00:00Z", "dues": ["2029-01-01T00:00:00Z", "2030-03-01T00:00:00Z"]});
        let event =
            Event::new(EventKind::Published, &"s".parse().unwrap(), &"o".parse().unwrap(), Content::json(&record));
        let reasoned = Snapshot::new(Default::default()).parse_and_reason(&event, None, limits).unwrap();
        let now = "2030-01-01T07:20:00Z".parse().ok();
        let context = EvalContext::new(&reasoned.knowledge, reasoned.entailed.as_ref().into(), now);
        for (text, expected) in [
            ("due < now()", Some("2030-01-01T12:00:00Z")),
            ("dues < now()", Some("2030-03-01T00:00:00Z")),
            ("now() - due > INTERVAL '1' HOUR", Some("2030-01-01T13:00:00Z")),
            ("due + INTERVAL '1' MONTH < now()", Some("2030-02-01T12:00:00Z")),
            ("due BETWEEN now() AND now() + INTERVAL '1' HOUR", Some("2030-01-01T11:00:00Z")),
            ("EXTRACT(HOUR FROM now()) >= 9", Some("2030-01-01T08:00:00Z")),
            ("CASE WHEN due < now() THEN 1 ELSE 0 END = 1", Some("2030-01-01T12:00:00Z")),
            ("due - INTERVAL '1' DAY < now()", None),
            ("missing < now()", None),
        ] {
            let next = Filter::parse(text, ParseContext::plain(limits)).unwrap().next_change(&context);
            assert_eq!(next.map(|time| time.to_string()).as_deref(), expected, "{text}");
        }
    }
}
