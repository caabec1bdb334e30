//! The definition that each processor runs under.
//!
//! When a composition or a subscription is replaced or deleted, its old definition is [retired](RetiredDefinition):
//! kept until the inputs that were accepted before the change are processed. A processor runs under its earliest
//! retired definition if it has one, and otherwise under the one in the registry.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::broker::replica::{Replica, compile_change};
use crate::engine::routing::{RetiredDefinition, Snapshot, StreamDefinition};
use crate::model::{Key, Result};
use crate::runtime::workers;

/// The earliest retired definition of each processor that has one.
#[derive(Clone, Default)]
pub struct Definitions(Arc<BTreeMap<Key, RetiredDefinition>>);

impl Definitions {
    /// Reads which definitions are retired now, and compiles those that are new.
    pub async fn refresh(&mut self, replica: &Replica) -> Result<()> {
        let mut all = BTreeMap::new();
        let limits = replica.limits.for_stored_data();
        for retirement in replica.store.retirements().await? {
            let definition = match self.retired(retirement.processor) {
                Some(known) if known.retirement.until == retirement.until => Some(known.definition.clone()),
                _ => match replica.store.retired_entry(retirement.until).await? {
                    Some(row) => StreamDefinition::of(
                        workers::run_unqueued(move || compile_change(row.decode()?, &limits)).await?,
                    ),
                    None => None,
                },
            };
            all.extend(
                definition.map(|definition| (retirement.processor, RetiredDefinition { definition, retirement })),
            );
        }
        self.0 = all.into();
        Ok(())
    }

    pub fn retired(&self, processor: Key) -> Option<&RetiredDefinition> {
        self.0.get(&processor)
    }

    pub fn all_retired(&self) -> impl Iterator<Item = &RetiredDefinition> {
        self.0.values()
    }

    pub fn get(&self, processor: Key, snapshot: &Snapshot) -> Option<StreamDefinition> {
        self.retired(processor)
            .map(|retired| retired.definition.clone())
            .or_else(|| snapshot.stream_definition(processor))
    }
}
