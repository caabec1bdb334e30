//! The sources and consumers that use connections, and what those connections allow them.

use std::sync::Arc;

use super::Snapshot;
use crate::engine::routing::entries::{ConsumerEntry, SourceEntry};
use crate::model::{Connection, Entry, Error, Id, Kind, Owner, Result, TopicUse};

impl Snapshot {
    pub fn sources_with_inputs(&self) -> impl Iterator<Item = &Arc<SourceEntry>> {
        self.input_sources.iter().filter_map(|key| self.sources.by_key(*key))
    }

    /// The consumers whose notifications leave over a connection.
    pub fn consumers_over<'a>(&'a self, connection: &'a Id) -> impl Iterator<Item = &'a Arc<ConsumerEntry>> {
        let consumers = self.referrers(Kind::Connection, connection).filter(|(kind, _)| *kind == Kind::Consumer);
        consumers.filter_map(|(_, id)| self.consumers.get(id))
    }

    /// Finds a connection, if `owner` may use this topic of it.
    pub fn usable_connection(
        &self,
        id: &Id,
        owner: &Owner,
        topic: &str,
        usage: TopicUse,
    ) -> Result<&Arc<Entry<Connection>>> {
        let connection = self.connections.require(id).map_err(Error::invalid)?;
        connection.spec.check_use(id, owner, topic, usage).map(|()| connection)
    }

    /// Whether the source's events are stored only where a queue needs them.
    pub fn is_streaming(&self, source: &Id) -> bool {
        !self.input_sources.is_empty() && self.sources.get(source).is_some_and(|source| source.spec.is_streaming)
    }

    /// Refuses a source that keeps no history.
    pub fn require_history<'a>(&self, sources: impl IntoIterator<Item = &'a Id>) -> Result<()> {
        sources.into_iter().find(|source| self.is_streaming(source)).map_or(Ok(()), |source| {
            Err(Error::invalid(format!(
                "it needs past events, and the data source `{source}` has `\"history\": false`"
            )))
        })
    }

    /// Makes the claims of a consumer's connection part of each access decision on the consumer.
    pub(super) fn cap_by_connection(&mut self, Entry { meta, spec }: &ConsumerEntry) {
        let Some((id, topic)) = spec.output_topic() else { return };
        let connection = self.usable_connection(id, &meta.owner, topic, TopicUse::Write).ok();
        let claims = connection.map(|connection| Arc::new(connection.spec.claims.clone()));
        self.access.connection_claims.update(&meta.key, |cap| *cap = claims);
    }

    pub(super) fn cap_consumers_of(&mut self, connection: &Id) {
        let consumers: Vec<_> = self.consumers_over(connection).cloned().collect();
        consumers.iter().for_each(|consumer| self.cap_by_connection(consumer));
    }
}
