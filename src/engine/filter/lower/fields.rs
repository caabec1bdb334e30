//! Lowers a field's name, such as `Car.Make` or `consumer.Budget`, into steps of the filter's paths.

use sqlparser::ast::Ident;

use super::Lowering;
use crate::engine::filter::paths::{BUILT_IN_FIELDS, PROPERTIES_PREFIX, PathRoot, Step, StepId};
use crate::engine::filter::tree::Value;
use crate::engine::graph::record_terms;
use crate::model::{Error, Result};

/// Evaluation recurses once for each step, so this bounds the depth of its stack.
const MAX_STEPS: usize = 256;

impl Lowering<'_> {
    pub(super) fn field(&mut self, names: &[Ident]) -> Result<Value> {
        let named_root = PathRoot::NAMES
            .iter()
            .find(|(name, _)| names.len() > 1 && names[0].quote_style.is_none() && names[0].value == *name);
        let is_joined = names.first().is_some_and(|first| self.context.joins.contains(&first.value.as_str()));
        let unnamed_root = if is_joined && names.len() > 1 { PathRoot::Joined } else { PathRoot::Event };
        let (root, names) = named_root.map_or((unnamed_root, names), |(_, root)| (*root, &names[1..]));
        let mut path: Vec<_> = names.iter().map(|name| (name.value.clone(), name.quote_style.is_some())).collect();
        // A party's properties are nested under their vocabulary, so that step is inserted. A name that is bound to no
        // vocabulary is taken to be a vocabulary's id itself.
        if !matches!(root, PathRoot::Event | PathRoot::Joined) && !BUILT_IN_FIELDS.contains(&path[0].0.as_str()) {
            match self.context.names.get(&path[0].0) {
                Some(vocabulary) => path.insert(0, (format!("{PROPERTIES_PREFIX}{vocabulary}"), false)),
                None => path[0].0.insert(0, PROPERTIES_PREFIX),
            }
        }
        let mut last = None;
        for (name, is_quoted) in path {
            last = Some(self.step(root, last, &name, is_quoted)?);
        }
        self.leaves.extend(last.filter(|step| !self.leaves.contains(step)));
        Ok(last.map_or(Value::Null, Value::Field))
    }

    /// Returns the id of the step, adding the step if it is new.
    fn step(&mut self, root: PathRoot, parent: Option<StepId>, name: &str, is_quoted: bool) -> Result<StepId> {
        if let Some(parent) = parent {
            self.steps[parent].is_shared = true;
        }
        let is_it = |step: &Step| (step.root, step.parent, &*step.name) == (root, parent, name);
        if let Some(known) = self.steps.iter().position(is_it) {
            return Ok(known);
        }
        if self.steps.len() == MAX_STEPS {
            return Err(Error::over_limit(format!("it names more than {MAX_STEPS} fields")));
        }
        let predicate = (root == PathRoot::Event).then(|| record_terms::field(self.context.vocabulary, name));
        let name_digest = record_terms::name_digest(name.as_bytes());
        self.steps.push(Step { root, parent, predicate, name: name.into(), name_digest, is_shared: false, is_quoted });
        Ok(self.steps.len() - 1)
    }
}
