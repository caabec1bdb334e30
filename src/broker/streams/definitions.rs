//! The definition that each reader is at: its earliest [retired](RetiredDefinition) one, or else the registry's.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::broker::replica::{Replica, compile_change};
use crate::engine::routing::{RetiredDefinition, Snapshot, StreamDefinition};
use crate::model::{Key, Result};
use crate::runtime::workers;

#[derive(Clone, Default)]
pub struct Definitions(Arc<BTreeMap<Key, RetiredDefinition>>);

impl Definitions {
    /// Reads which are retired now. It compiles only those that it did not have.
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

    pub fn retired(&self, reader: Key) -> Option<&RetiredDefinition> {
        self.0.get(&reader)
    }

    pub fn all_retired(&self) -> impl Iterator<Item = &RetiredDefinition> {
        self.0.values()
    }

    pub fn get(&self, reader: Key, snapshot: &Snapshot) -> Option<StreamDefinition> {
        self.retired(reader).map(|retired| retired.definition.clone()).or_else(|| snapshot.stream_definition(reader))
    }
}
