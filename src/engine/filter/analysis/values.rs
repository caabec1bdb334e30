//! Finds the few values that a filter lets a field have, as `id = 7` or `id IN ('a', 'b')` does.

use super::keys::constant_value;
use crate::engine::filter::paths::PathRoot;
use crate::engine::filter::tree::{Condition, Filter, Predicate, Value};
use crate::engine::scalar::{Function, Scalar};

impl Filter {
    /// In every record that passes, the field at `path` equals one of these. `None` if there is no such list.
    pub fn required_values(&self, path: &[String]) -> Option<Vec<Scalar>> {
        self.values_required_by(&self.condition, path)
    }

    fn values_required_by(&self, condition: &Condition, path: &[String]) -> Option<Vec<Scalar>> {
        let one_of = |field: &Value, constants: &[Value]| {
            let Value::Field(last) = field else { return None };
            let steps = self.paths.steps_to(*last).into_iter().map(|step| &self.paths.steps[step]);
            let is_the_field =
                self.paths.steps[*last].root == PathRoot::Event && steps.map(|step| &*step.name).eq(path.iter());
            is_the_field.then(|| constants.iter().map(constant_value).collect())?
        };
        match condition {
            Condition::And(parts) => parts.iter().find_map(|part| self.values_required_by(part, path)),
            Condition::Or(parts) => {
                let lists: Option<Vec<_>> = parts.iter().map(|part| self.values_required_by(part, path)).collect();
                Some(lists?.into_iter().flatten().collect())
            }
            Condition::IsTrue(inner) => self.values_required_by(inner, path),
            Condition::Not(_) => None,
            Condition::Test(_, predicate) => match &**predicate {
                Predicate::Compare(a, Function::Equal, b) => {
                    one_of(a, std::slice::from_ref(b)).or_else(|| one_of(b, std::slice::from_ref(a)))
                }
                Predicate::In(field, items) => one_of(field, items),
                _ => None,
            },
        }
    }
}
