//! Decides whether one filter implies another, that is, whether every record that passes the *narrow* filter also
//! passes the *wide* one. For example, `Price < 10 AND Make = 'Fiat'` implies `Price < 20`.
//!
//! The test follows the structure of AND and OR down to single comparisons, and then compares their ranges, lists,
//! concepts or places. It is sound but not complete: in doubt, the answer is no. It only reads the two filters, and
//! must run inside [`budget::run`].

use std::cmp::Ordering;

use super::tree::{Condition, FieldPaths, Filter, Predicate, StepId, Value};
use crate::engine::budget;
use crate::engine::graph::vocabulary::iri;
use crate::engine::reasoning::Knowledge;
use crate::engine::scalar::{Function, Scalar, Type, Uncertain};
use crate::model::collections::hash;

/// Compares the parts of two filters. Every method takes the narrow filter's part first.
#[derive(Clone, Copy)]
struct Pair<'a> {
    narrow: &'a FieldPaths,
    wide: &'a FieldPaths,
    knowledge: Option<&'a Knowledge>,
}

/// One end of a range. `None` is unbounded.
type End<'a> = Option<(&'a Scalar, bool)>;

/// The values that a comparison with constants allows. It is exact, whereas a [`Region`](super::Region) may allow more.
enum Allowed<'a> {
    OneOf(Vec<&'a Scalar>),
    Within([End<'a>; 2]),
}

/// If the predicate compares a value with constants, that value and what it may be.
fn allowed(predicate: &Predicate) -> Option<(&Value, Allowed<'_>)> {
    let (value, comparison, other) = match predicate {
        Predicate::Compare(value, comparison, Value::Constant(other)) => (value, *comparison, other),
        Predicate::Compare(Value::Constant(other), comparison, value) => (value, comparison.mirrored(), other),
        Predicate::Between(value, ends) => {
            return Some((
                value,
                Allowed::Within([Some((ends[0].constant()?, false)), Some((ends[1].constant()?, false))]),
            ));
        }
        Predicate::In(value, items) => {
            return Some((value, Allowed::OneOf(items.iter().map(Value::constant).collect::<Option<_>>()?)));
        }
        _ => return None,
    };
    let allowed = match comparison {
        Function::Equal => Allowed::OneOf(vec![other]),
        Function::Greater | Function::AtLeast => {
            Allowed::Within([Some((other, comparison == Function::Greater)), None])
        }
        Function::Less | Function::AtMost => Allowed::Within([None, Some((other, comparison == Function::Less))]),
        _ => return None,
    };
    Some((value, allowed))
}

/// Orders two numbers or two times. Text is converted to the type that it meets, so other pairs have no fixed order.
fn order(a: &Scalar, b: &Scalar) -> Option<Ordering> {
    (a.kind() == b.kind() && matches!(a.kind(), Type::Number | Type::Time)).then(|| a.compare(b)).flatten()
}

fn is_identical(a: &Scalar, b: &Scalar) -> bool {
    budget::charge(1);
    a.kind() == b.kind() && a.to_string() == b.to_string()
}

fn is_inside(narrow: [End<'_>; 2], wide: [End<'_>; 2]) -> bool {
    narrow.into_iter().zip(wide).zip([Ordering::Greater, Ordering::Less]).all(|(ends, inwards)| match ends {
        (_, None) => true,
        (None, Some(_)) => false,
        (Some((a, is_a_open)), Some((b, is_b_open))) => {
            order(a, b).is_some_and(|order| order == inwards || (order.is_eq() && is_a_open >= is_b_open))
        }
    })
}

impl Allowed<'_> {
    fn is_within(&self, wide: &Self) -> bool {
        match (self, wide) {
            (Self::OneOf(some), Self::OneOf(all)) => {
                some.iter().all(|one| all.iter().any(|other| is_identical(one, other)))
            }
            (Self::OneOf(some), Self::Within(ends)) => some.iter().all(|one| is_inside([Some((one, false)); 2], *ends)),
            (Self::Within(own), Self::Within(ends)) => is_inside(*own, *ends),
            (Self::Within(_), Self::OneOf(_)) => false,
        }
    }
}

impl Pair<'_> {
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
            (Predicate::Below { is_direct: a, .. }, Predicate::Below { is_direct: b, .. }) => a == b,
            _ => std::mem::discriminant(a) == std::mem::discriminant(b),
        };
        is_alike && self.are_same(a.operands(), b.operands())
    }

    fn is_same_condition(self, a: &Condition, b: &Condition) -> bool {
        match (a, b) {
            (Condition::All(a), Condition::All(b)) | (Condition::Any(a), Condition::Any(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.is_same_condition(a, b))
            }
            (Condition::Not(a), Condition::Not(b)) | (Condition::Surely(a), Condition::Surely(b)) => {
                self.is_same_condition(a, b)
            }
            (Condition::Test(_, a), Condition::Test(_, b)) => self.is_same_test(a, b),
            _ => false,
        }
    }

    /// Whether both are degrees of the same value in fuzzy terms, and the wide term is nowhere lower than the narrow
    /// one.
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
        let (Some(knowledge), Some(Scalar::Text(lower)), Some(Scalar::Text(upper))) =
            (self.knowledge, lower.constant(), upper.constant())
        else {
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
            (
                Predicate::Below { lower: x, upper: c, .. },
                Predicate::Below { lower: y, upper: d, is_direct: false },
            ) => self.is_same(x, y) && self.is_below(c, d),
            (
                Predicate::Holds(Value::Call(f @ (Within | Intersects), a)),
                Predicate::Holds(Value::Call(g @ (Within | Intersects), b)),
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
            (_, Condition::All(parts)) => parts.iter().all(|part| self.implies(a, part)),
            (Condition::Any(parts), _) => parts.iter().all(|part| self.implies(part, b)),
            (Condition::All(parts), _) if parts.iter().any(|part| self.implies(part, b)) => true,
            (_, Condition::Any(parts)) => parts.iter().any(|part| self.implies(a, part)),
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
            && Pair { narrow: &self.paths, wide: &wide.paths, knowledge }.implies(&self.condition, &wide.condition)
    }

    /// A digest of each `field = constant` that the filter requires. A filter that implies this one usually has the
    /// same digests, so they serve to find candidates for [`Self::implies`].
    pub fn equality_digests(&self) -> Vec<u64> {
        let mut open = vec![&self.condition];
        let mut found = Vec::new();
        while let Some(condition) = open.pop() {
            match condition {
                Condition::All(parts) => open.extend(parts),
                Condition::Test(_, predicate)
                    if let Some((Value::Field(step), Allowed::OneOf(values))) = allowed(predicate) =>
                {
                    found
                        .extend((values.len() == 1).then(|| hash((self.paths.show(*step), values[0].equality_hash()))));
                }
                _ => {}
            }
        }
        found
    }
}
