//! The rows that live and die with an entry: its queue, link and keyed state.
//!
//! The inputs and the replay of a reader outlast its entry, until its [retired](super::retired) definition has read them.

use super::LogWriter;
use super::sql::{query, values};
use crate::engine::routing::{EntryContent, RegistryChange};
use crate::model::{Key, Kind, Result};

impl LogWriter {
    /// Deletes the state that a deleted entry had.
    async fn forget(&mut self, kind: Kind, key: Key) -> Result<()> {
        let statements: &[&'static str] = match kind {
            Kind::Source => &["DELETE FROM records WHERE source = $1", "DELETE FROM holdings WHERE source = $1"],
            Kind::Subscription => {
                &["DELETE FROM holdings WHERE subscription = $1", "DELETE FROM activity WHERE subscription = $1"]
            }

            Kind::Consumer => &["DELETE FROM holdings WHERE consumer = $1"],
            Kind::Peer => &["DELETE FROM links WHERE peer = $1"],
            Kind::Query => &["DELETE FROM results WHERE query = $1"],
            _ => &[],
        };
        for sql in statements {
            query(*sql, values![key]).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    /// Makes the rows that a written entry needs, and deletes those of a deleted one.
    pub(super) async fn update_entry_state(
        &mut self,
        RegistryChange { kind, meta, content: item }: &RegistryChange,
    ) -> Result<()> {
        match (kind, item) {
            (_, Some(EntryContent::Consumer(consumer))) => {
                self.open_queue(meta.key, meta.position, consumer.endpoint.is_some()).await
            }
            (_, Some(EntryContent::Peer(_))) => self.open_link(meta.key).await,
            (_, Some(_)) => Ok(()),
            (Kind::Consumer, None) => {
                self.delete_queue(meta.key).await?;
                self.forget(*kind, meta.key).await
            }
            (_, None) => self.forget(*kind, meta.key).await,
        }
    }
}
