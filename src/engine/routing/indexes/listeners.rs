//! How many subscriptions concern each source, so that a change of the knowledge need not look at them all.

use imbl::OrdMap;

use crate::engine::routing::entries::{AnyMember, Member};
use crate::model::{Id, Subscription};

/// A count for each source that has one. `None` stands for all sources.
#[derive(Clone, Default)]
pub struct SourceCounts(OrdMap<Option<Id>, isize>);

#[derive(Clone, Default)]
pub struct Listeners {
    pub all: SourceCounts,
    /// Those whose own conditions read the knowledge.
    pub reading_knowledge: SourceCounts,
    /// These are counted under the sources that they join.
    pub joining: SourceCounts,
}

impl SourceCounts {
    fn add(&mut self, sources: Option<&[Id]>, step: isize) {
        let named = sources.into_iter().flatten().cloned().map(Some);
        for source in named.chain(sources.is_none().then_some(None)) {
            let count = self.0.entry(source.clone()).or_default();
            *count += step;
            if *count == 0 {
                self.0.remove(&source);
            }
        }
    }

    pub fn include(&self, source: &Id) -> bool {
        self.0.contains_key(&None) || self.0.contains_key(&Some(source.clone()))
    }

    pub fn named(&self) -> impl Iterator<Item = &Id> {
        self.0.keys().flatten()
    }
}

impl Listeners {
    /// Counts a subscription in, with a `step` of 1, or out with -1.
    pub(super) fn count(&mut self, spec: &Member<Subscription>, step: isize) {
        self.all.add(spec.sources.as_deref(), step);
        if spec.sparql.is_some() || spec.plan.producer.is_some() || spec.uses_taxonomy() {
            self.reading_knowledge.add(spec.sources.as_deref(), step);
        }
        self.joining.add(Some(&spec.party.sources_read), step);
    }
}
