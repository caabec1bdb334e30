//! A composition, compiled.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::registry_view::RegistryView;
use super::subscription::field_removed_from_query;
use crate::engine::graph::record_terms;
use crate::engine::patterns::CompositionPlan;
use crate::model::{Composition, Id, Limits, Result};

/// A composition as it was written, with the plan that runs it.
#[derive(Clone)]
pub struct CompiledComposition {
    pub spec: Box<Composition>,
    pub plan: Arc<CompositionPlan>,
    /// The vocabularies whose fields its texts name.
    pub(in crate::engine::routing) vocabularies: BTreeSet<Id>,
}

impl CompiledComposition {
    pub fn compile(id: &Id, spec: Composition, limits: &Limits) -> Result<Self> {
        let texts = [&spec.construct].into_iter().chain(&spec.knowledge).chain(&spec.rules);
        let vocabularies = texts.flat_map(|text| record_terms::vocabularies_in(text)).collect();
        Ok(Self { plan: CompositionPlan::compile(id, &spec, limits)?.into(), vocabularies, spec: spec.into() })
    }

    /// Finds a field that the composition reads, and that a vocabulary has in `before` but not in `after`.
    pub fn find_removed_field(&self, before: &dyn RegistryView, after: &dyn RegistryView) -> Option<String> {
        let mut queries =
            [&self.spec.construct].into_iter().chain(&self.spec.rules).filter(|_| !self.vocabularies.is_empty());
        queries.find_map(|text| field_removed_from_query(text, None, before, after))
    }
}
