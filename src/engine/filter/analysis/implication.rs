//! Decides whether one filter implies another, that is, whether every record that passes the *narrow* filter also
//! passes the *wide* one. For example, `Price < 10 AND Make = 'Fiat'` implies `Price < 20`.
//!
//! The test follows the structure of AND and OR down to single comparisons, and then compares their ranges, lists,
//! concepts or places. It is sound but not complete: in doubt, the answer is no. It only reads the two filters, and
//! must run inside [`budget::run`].

use std::cmp::Ordering;

use crate::engine::budget;
use crate::engine::filter::paths::{FieldPaths, StepId};
use crate::engine::filter::tree::{Condition, ConstantComparison, Filter, Predicate, Value};
use crate::engine::graph::vocabulary::iri;
use crate::engine::reasoning::Knowledge;
use crate::engine::scalar::{Function, Scalar, Type, Uncertain};
use crate::model::collections::hash;

/// Compares the parts of two filters. Every method takes the narrow filter's part first.
#[derive(Clone, Copy)]
struct Implication<'a> {
    narrow: &'a FieldPaths,
    wide: &'a FieldPaths,
    knowledge: Option<&'a Knowledge>,
}

/// One end of a range.
#[derive(Clone, Copy)]
struct Bound<'a> {
    value: &'a Scalar,
    /// Whether the value itself is excluded.
    is_open: bool,
}

/// The lower and the upper end of a range. `None` is unbounded.
type Ends<'a> = [Option<Bound<'a>>; 2];

fn closed(value: &Scalar) -> Option<Bound<'_>> {
    Some(Bound { value, is_open: false })
}

/// The values that a comparison with constants allows. It is exact, whereas a [`Region`](super::Region) may allow more.
enum Allowed<'a> {
    OneOf(Vec<&'a Scalar>),
    Within(Ends<'a>),
}

/// If the predicate compares a value with constants, that value and what it may be.
fn allowed(predicate: &Predicate) -> Option<(&Value, Allowed<'_>)> {
    match predicate {
        Predicate::Between(value, ends) => {
            Some((value, Allowed::Within([closed(ends[0].constant()?), closed(ends[1].constant()?)])))
        }
        Predicate::In(value, items) => {
            Some((value, Allowed::OneOf(items.iter().map(Value::constant).collect::<Option<_>>()?)))
        }
        _ => {
            let ConstantComparison { value, comparison, constant } = predicate.as_constant_comparison()?;
            let end =
                Some(Bound { value: constant, is_open: matches!(comparison, Function::Greater | Function::Less) });
            let allowed = match comparison {
                Function::Equal => Allowed::OneOf(vec![constant]),
                Function::Greater | Function::AtLeast => Allowed::Within([end, None]),
                Function::Less | Function::AtMost => Allowed::Within([None, end]),
                _ => return None,
            };
            Some((value, allowed))
        }
    }
}

/// Orders two numbers or two times. Text is converted to the type that it meets, so other pairs have no fixed order.
fn order(a: &Scalar, b: &Scalar) -> Option<Ordering> {
    (a.kind() == b.kind() && matches!(a.kind(), Type::Number | Type::Time)).then(|| a.compare(b)).flatten()
}

fn is_identical(a: &Scalar, b: &Scalar) -> bool {
    budget::charge(1);
    a.kind() == b.kind() && a.to_string() == b.to_string()
}

fn is_inside(narrow: Ends<'_>, wide: Ends<'_>) -> bool {
    narrow.into_iter().zip(wide).zip([Ordering::Greater, Ordering::Less]).all(|(ends, inwards)| match ends {
        (_, None) => true,
        (None, Some(_)) => false,
        (Some(a), Some(b)) => {
            order(a.value, b.value).is_some_and(|order| order == inwards || (order.is_eq() && a.is_open >= b.is_open))
        }
    })
}

impl Allowed<'_> {
    fn is_within(&self, wide: &Self) -> bool {
        match (self, wide) {
            (Self::OneOf(some), Self::OneOf(all)) => {
                some.iter().all(|one| all.iter().any(|other| is_identical(one, other)))
            }
            (Self::OneOf(some), Self::Within(ends)) => some.iter().all(|one| is_inside([closed(one); 2], *ends)),
            (Self::Within(own), Self::Within(ends)) => is_inside(*own, *ends),
            (Self::Within(_), Self::OneOf(_)) => false,
        }
    }
}

impl Implication<'_> {
    fn is_same_step(self, a: StepId, b: StepId) -> bool {
        let a = &self.narrow.steps[a];
        let b = &self.wide.steps[b];
        (a.root, &a.name, a.is_shared) == (b.root, &b.name, b.is_shared)
            && a.parent.is_some() == b.parent.is_some()
            && a.parent.zip(b.parent).is_none_or(|(a, b)| self.is_same_step(a, b))
    }

    fn are_same<'v>(self, a: impl IntoIterator<Item = &'v Value>, b: impl IntoIterator<Item = &'v Value>) -> bool {
        let mut b = b.into_iter();
        a.into_iter().all(|a| b.next().is_some_and(|b| self.is_same(a, b))) && b.next().is_none()
    }

    fn is_same(self, a: &Value, b: &Value) -> bool {
        budget::charge(1);
        match (a, b) {
            (Value::Null, Value::Null) | (Value::Now, Value::Now) => true,
            (Value::Constant(a), Value::Constant(b)) => is_identical(a, b),
            (Value::Field(a), Value::Field(b)) => self.is_same_step(*a, *b),
            (Value::Quality(a), Value::Quality(b)) => a == b,
            (Value::Attribute(a), Value::Attribute(b)) => a == b,
            (Value::Call(f, a), Value::Call(g, b)) => f == g && self.are_same(a, b),
            (Value::Coalesce(a), Value::Coalesce(b)) => self.are_same(a, b),
            (Value::Case(a), Value::Case(b)) => {
                a.len() == b.len()
                    && a.iter().zip(b).all(|(a, b)| self.is_same_condition(&a.0, &b.0) && self.is_same(&a.1, &b.1))
            }
            _ => false,
        }
    }

    fn is_same_test(self, a: &Predicate, b: &Predicate) -> bool {
        let is_alike = match (a, b) {
            (Predicate::Compare(_, f, _), Predicate::Compare(_, g, _)) => f == g,
            (Predicate::IsA { is_direct: a, .. }, Predicate::IsA { is_direct: b, .. }) => a == b,
            _ => std::mem::discriminant(a) == std::mem::discriminant(b),
        };
        is_alike && self.are_same(a.operands(), b.operands())
    }

    fn is_same_condition(self, a: &Condition, b: &Condition) -> bool {
        match (a, b) {
            (Condition::And(a), Condition::And(b)) | (Condition::Or(a), Condition::Or(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.is_same_condition(a, b))
            }
            (Condition::Not(a), Condition::Not(b)) | (Condition::IsTrue(a), Condition::IsTrue(b)) => {
                self.is_same_condition(a, b)
            }
            (Condition::Test(_, a), Condition::Test(_, b)) => self.is_same_test(a, b),
            _ => false,
        }
    }

    /// Whether `a` and `b` are degrees to which one value fits two fuzzy terms, and the wide filter's term is nowhere
    /// lower than the narrow filter's.
    fn is_lesser_degree(self, a: &Value, b: &Value) -> bool {
        let (Value::Call(f @ (Function::Possibly | Function::Necessarily), a), Value::Call(g, b)) = (a, b) else {
            return false;
        };
        let corners = |arguments: &[Value]| match arguments.get(1)?.constant()?.to_uncertain()? {
            Uncertain::Trapezoid(shape) => Some(shape.0),
            Uncertain::Normal { .. } => None,
        };
        let is_under = |(a, b): ([f64; 4], [f64; 4])| a[0] >= b[0] && a[1] >= b[1] && a[2] <= b[2] && a[3] <= b[3];
        f == g && self.is_same(&a[0], &b[0]) && corners(a).zip(corners(b)).is_some_and(is_under)
    }

    /// Whether every concept that `lower` names lies at or below one that `upper` names.
    fn is_below(self, lower: &Value, upper: &Value) -> bool {
        let Some(knowledge) = self.knowledge else { return false };
        let (Some(Scalar::Text(lower)), Some(Scalar::Text(upper))) = (lower.constant(), upper.constant()) else {
            return false;
        };
        let taxonomy = knowledge.taxonomy();
        let view = knowledge.view();
        let lowers = taxonomy.named(lower, view);
        let uppers = taxonomy.named(upper, view);
        // A name that looks like an IRI might also name something that only an event has.
        let is_known = !lowers.is_empty() && (!lower.contains(':') || view.find(&iri(lower)).is_some());
        is_known && lowers.iter().all(|a| uppers.iter().any(|b| taxonomy.is_a(*a, *b, view)))
    }

    fn test_implies(self, a: &Predicate, b: &Predicate) -> bool {
        use Function::{Intersects, Within};
        match (a, b) {
            _ if self.is_same_test(a, b) => true,
            (Predicate::IsA { lower: x, upper: c, .. }, Predicate::IsA { lower: y, upper: d, is_direct: false }) => {
                self.is_same(x, y) && self.is_below(c, d)
            }
            (
                Predicate::Boolean(Value::Call(f @ (Within | Intersects), a)),
                Predicate::Boolean(Value::Call(g @ (Within | Intersects), b)),
            ) => {
                let (Some(Scalar::Place(inner)), Some(Scalar::Place(outer))) = (a[1].constant(), b[1].constant())
                else {
                    return false;
                };
                (f == g || *g == Intersects) && self.is_same(&a[0], &b[0]) && inner.is_within_by_margin(outer)
            }
            _ => allowed(a).zip(allowed(b)).is_some_and(|((x, narrow), (y, wide))| {
                let is_threshold = matches!(wide, Allowed::Within([_, None]));
                (self.is_same(x, y) || (is_threshold && self.is_lesser_degree(x, y))) && narrow.is_within(&wide)
            }),
        }
    }

    fn implies(self, a: &Condition, b: &Condition) -> bool {
        budget::charge(1);
        match (a, b) {
            (_, Condition::And(parts)) => parts.iter().all(|part| self.implies(a, part)),
            (Condition::Or(parts), _) => parts.iter().all(|part| self.implies(part, b)),
            (Condition::And(parts), _) if parts.iter().any(|part| self.implies(part, b)) => true,
            (_, Condition::Or(parts)) => parts.iter().any(|part| self.implies(a, part)),
            (Condition::Test(_, a), Condition::Test(_, b)) => self.test_implies(a, b),
            _ => self.is_same_condition(a, b),
        }
    }
}

impl Filter {
    /// Whether every record that passes this filter also passes `wide`. Without `knowledge`, the taxonomy is not used,
    /// so a yes is valid under any knowledge.
    pub fn implies(&self, wide: &Self, knowledge: Option<&Knowledge>) -> bool {
        self.paths.vocabulary == wide.paths.vocabulary
            && Implication { narrow: &self.paths, wide: &wide.paths, knowledge }
                .implies(&self.condition, &wide.condition)
    }

    /// A digest of each `field = constant` that the filter requires. A filter that implies this one usually has the
    /// same digests, so they serve to find candidates for [`Self::implies`].
    pub fn equality_digests(&self) -> Vec<u64> {
        let mut stack = vec![&self.condition];
        let mut found = Vec::new();
        while let Some(condition) = stack.pop() {
            match condition {
                Condition::And(parts) => stack.extend(parts),
                Condition::Test(_, predicate)
                    if let Some((Value::Field(step), Allowed::OneOf(values))) = allowed(predicate) =>
                {
                    found.extend(
                        (values.len() == 1).then(|| hash((self.paths.display_path(*step), values[0].equality_hash()))),
                    );
                }
                _ => {}
            }
        }
        found
    }
}
