//! Works out which records a filter may want, before there is any event.
//!
//! It starts from a [`Region`] and intersects it with the range that each comparison allows: an AND narrows in turn,
//! and an OR gives alternatives. What is known of the parties is filled in, so for a consumer whose budget is 100,
//! `Price < consumer.Budget` leaves the prices below 100. A condition that cannot be expressed as a range narrows
//! nothing, so the result may be too large but is never too small.
//!
//! It only reads shared data, and must run inside [`budget::run`].

use std::borrow::Cow;

use super::degrees::cuts;
use super::region::{Cell, Range, Region};
use crate::engine::budget;
use crate::engine::filter::evaluate::{Availability, Element, EvalContext, Evaluation, PartyRecord, Truth};
use crate::engine::filter::paths::{PathRoot, StepId};
use crate::engine::filter::tree::{Condition, Filter, Predicate, Value};
use crate::engine::scalar::{Function, Number, Scalar};
use crate::engine::schema::Outline;

struct Narrowing<'a> {
    /// The values that the region lists one by one. Any condition on a single field can be evaluated on those.
    listed: &'a [PartyRecord],
    outline: Option<&'a Outline>,
}

impl Filter {
    /// The part of `region` in which the filter may hold. The context's event must be pending.
    ///
    /// `outline` says which fields repeat. Those are not narrowed, since a record may satisfy each comparison with a
    /// different value.
    pub fn narrow(&self, region: &Region, context: &EvalContext<'_>, outline: Option<&Outline>) -> Region {
        let values = region.0.iter().flat_map(Cell::values).flat_map(|range| range.values.iter().flatten());
        let listed: Vec<_> = values
            .inspect(|_| budget::charge(1))
            .map(|value| PartyRecord { value: Some(value.clone()), ..PartyRecord::default() })
            .collect();
        let narrowing = Narrowing { listed: &listed, outline };
        let mut all = Region::default();
        Evaluation::for_records(&self.paths, context, false, &mut |evaluation| {
            all = std::mem::take(&mut all).or(narrowing.narrow(&self.condition, true, region.clone(), evaluation));
            Truth::FALSE
        });
        all
    }
}

impl<'a> Narrowing<'a> {
    /// The part of `region` in which the condition may have the truth value `wanted`.
    fn narrow(
        &self,
        condition: &'a Condition,
        wanted: bool,
        region: Region,
        evaluation: &mut Evaluation<'a>,
    ) -> Region {
        budget::charge(region.0.iter().map(|cell| 1 + cell.len() as u64).sum());
        match (condition, wanted) {
            (Condition::And(parts), true) | (Condition::Or(parts), false) => {
                parts.iter().fold(region, |so_far, part| self.narrow(part, wanted, so_far, evaluation))
            }
            (Condition::Or(parts), true) | (Condition::And(parts), false) => {
                parts.iter().fold(Region::default(), |so_far, part| {
                    so_far.or(self.narrow(part, wanted, region.clone(), evaluation))
                })
            }
            (Condition::Not(inner), _) => self.narrow(inner, !wanted, region, evaluation),
            (Condition::IsTrue(inner), true) => self.narrow(inner, true, region, evaluation),
            (Condition::IsTrue(_), false) => region,
            (Condition::Test(..), _) if !evaluation.condition(condition).may_be(wanted) => Region::default(),
            (Condition::Test(leaves, predicate), _) => {
                let (fields, parties): (Vec<_>, Vec<_>) =
                    leaves.iter().partition(|leaf| evaluation.paths.steps[**leaf].root == PathRoot::Event);
                let [field] = &fields[..] else { return region };
                let mut all = Region::default();
                let path = evaluation.paths.display_path(*field);
                if self.outline.is_some_and(|outline| outline.repeats(&path)) {
                    return region;
                }
                evaluation.for_leaf_values(&parties, predicate.accepts_objects(), &mut |evaluation| {
                    for range in self.ranges(predicate, wanted, *field, evaluation) {
                        let cells = region.0.iter().filter_map(|cell| {
                            let mut own = cell.get(&path).cloned().unwrap_or_default();
                            own.values.iter_mut().for_each(|all| {
                                all.retain(|it| self.passes(it, *field, predicate, wanted, evaluation))
                            });
                            let range = own.and(&range)?;
                            Some(cell.clone().into_iter().chain([(path.clone(), range)]).collect())
                        });
                        all = std::mem::take(&mut all).or(Region(cells.collect()));
                    }
                    Truth::FALSE
                });
                all
            }
        }
    }

    /// Whether the predicate may be `wanted` when the field has this listed value.
    fn passes(
        &self,
        value: &Scalar,
        field: StepId,
        predicate: &'a Predicate,
        wanted: bool,
        evaluation: &mut Evaluation<'a>,
    ) -> bool {
        budget::charge(self.listed.len() as u64 / 8);
        let is_equal = |node: &&PartyRecord| node.value.as_ref().is_some_and(|it| Function::Equal.compares(it, value));
        let element = self
            .listed
            .iter()
            .find(is_equal)
            .map_or(Availability::Pending, |node| Availability::Known(Element::Party(node)));
        let outer = std::mem::replace(&mut evaluation.elements[field], element);
        let truth = evaluation.predicate(predicate);
        evaluation.elements[field] = outer;
        truth.may_be(wanted)
    }

    /// The predicate can have the truth value `wanted` only if the field's value lies in one of the returned ranges.
    fn ranges(
        &self,
        predicate: &'a Predicate,
        wanted: bool,
        field: StepId,
        evaluation: &mut Evaluation<'a>,
    ) -> Vec<Range> {
        let mut known = |value: &'a Value| evaluation.value(value).known().map(Cow::into_owned);
        let mut compared = |comparison: Function, other: &'a Value| {
            known(other)
                .map(|it| Range::compared(if wanted { comparison } else { comparison.negated() }, it))
                .unwrap_or_default()
        };
        let is_same_field = |value: &Value| matches!(value, Value::Field(step) if *step == field);
        match predicate {
            Predicate::Compare(a, comparison, b) if is_same_field(a) => vec![compared(*comparison, b)],
            Predicate::Compare(a, comparison, b) if is_same_field(b) => vec![compared(comparison.mirrored(), a)],
            Predicate::Between(value, ends) if is_same_field(value) => {
                let low = compared(Function::AtLeast, &ends[0]);
                let high = compared(Function::AtMost, &ends[1]);
                if wanted { Vec::from_iter(low.and(&high)) } else { vec![low, high] }
            }
            Predicate::In(value, items) if is_same_field(value) && wanted => {
                vec![items.iter().map(known).collect::<Option<_>>().map(Range::of).unwrap_or_default()]
            }
            Predicate::Boolean(value) if is_same_field(value) => vec![Range::of(vec![Scalar::Boolean(wanted)])],
            _ => {
                let end = |comparison, end: f64| {
                    Number::rounded_from(end)
                        .map(|it| Range::compared(comparison, Scalar::Number(it)))
                        .unwrap_or_default()
                };
                let cuts = cuts(predicate, 0.0).into_iter().filter(|_| wanted);
                Vec::from_iter(
                    cuts.flat_map(|(_, [low, high])| [end(Function::AtLeast, low), end(Function::AtMost, high)])
                        .try_fold(Range::default(), |all, range| all.and(&range)),
                )
            }
        }
    }
}
