//! Adds routed events to a transaction, whether they come from a publisher, a peer or a stream.
//!
//! Events are routed before the lock is taken, so the registry may have changed since. Each is first routed for the
//! entries that have changed. A plain event then goes straight into the journal. A keyed record goes through the
//! ledger, which decides whether it changes the source's state, and what each route must be sent.

use std::sync::Arc;

use super::transaction::LogTransaction;
use crate::engine::routing::{FanOutBudget, RoutedEvent, Snapshot, SnapshotAge};
use crate::model::{Event, Id, Key, Position, Result};

/// Events that were routed outside the log's lock.
///
/// The caller has checked that the knowledge, and how their sources are read, have not changed since `routed_at`.
pub struct EventBatch<'a> {
    pub events: Vec<RoutedEvent>,
    /// The position of the registry that they were routed on.
    pub routed_at: Position,
    /// Their share of the memory for notifications. Events that did not fit in it are routed again in full.
    pub fan_out: FanOutBudget,
    pub record_keys: RecordKeys<'a>,
}

/// Which events of a batch are keyed records.
pub enum RecordKeys<'a> {
    None,
    /// All events are records of this source. `snapshot` is set if the batch is the source's complete state.
    OfSource {
        source: Key,
        snapshot: Option<&'a SnapshotAge>,
    },
    /// Each event with a subject is a record of the source that the event names. If it has no content, it removes that
    /// record.
    BySubject,
}

impl RecordKeys<'_> {
    fn source_of(&self, event: &Event, registry: &Snapshot) -> Option<Key> {
        match self {
            Self::None => None,
            Self::OfSource { source, .. } => Some(*source),
            Self::BySubject => {
                event.subject.as_ref()?;
                registry.sources.get(&event.source).map(|source| source.meta.key)
            }
        }
    }
}

impl LogTransaction {
    /// Adds the events in order, and returns the ids of those that were added. A keyed record that changes nothing,
    /// such as a repeat or an older version, adds no event.
    ///
    /// A batch with keyed records needs [`Self::read_records`] first, and must be added in [`Self::run_blocking`].
    pub fn add_events(&mut self, batch: EventBatch<'_>) -> Result<Vec<Id>> {
        let EventBatch { events, routed_at, fan_out, record_keys } = batch;
        let registry = Arc::clone(&self.snapshot);
        let limits = self.limits();
        let age = match record_keys {
            RecordKeys::OfSource { snapshot, .. } => snapshot,
            _ => None,
        };
        let mut ids = Vec::new();
        self.for_each_record(
            events,
            |routed| match record_keys.source_of(&routed.event, &registry) {
                Some(source) => routed.keys().map(|key| (source, key)).collect(),
                None => Vec::new(),
            },
            |mut routed, ledger, journal| {
                let is_removal = matches!(record_keys, RecordKeys::BySubject) && routed.event.is_removal();
                if !is_removal {
                    fan_out.finish_routing(&mut routed, routed_at, &registry, &limits)?;
                }
                let id = routed.event.id.clone();
                match record_keys.source_of(&routed.event, &registry) {
                    Some(source) if is_removal => {
                        ledger.remove_versions_before(source, routed.event, &registry, journal, &limits);
                    }
                    Some(source) => {
                        let is_news = ledger.publish(routed, source, age, &registry, journal, &limits);
                        ids.extend(is_news.then_some(id));
                    }
                    None => {
                        journal.append_routed(routed);
                        ids.push(id);
                    }
                }
                Ok(())
            },
        )?;
        Ok(ids)
    }
}
