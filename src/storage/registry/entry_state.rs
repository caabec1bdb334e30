//! The rows that are created and deleted with an entry, such as a consumer's queue or a peer's link.
//!
//! The inputs and the replay of a stream processor are not among them. They outlast its entry, until its retired
//! definition has processed them.

use crate::engine::routing::{EntryContent, RegistryChange};
use crate::model::{Key, Kind, Result};
use crate::storage::LogWriter;
use crate::storage::backend::{query, values};

impl LogWriter {
    async fn delete_entry_state(&mut self, kind: Kind, key: Key) -> Result<()> {
        let statements: &[&'static str] = match kind {
            Kind::Source => {
                self.forget_input(key).await?;
                &[
                    "DELETE FROM records WHERE source = $1",
                    "DELETE FROM holdings WHERE source = $1",
                    "DELETE FROM rejected_messages WHERE source = $1",
                    "DELETE FROM rejection_counts WHERE source = $1",
                    "DELETE FROM released_records WHERE source = $1",
                    "DELETE FROM release_refreshes WHERE source = $1",
                    "DELETE FROM release_failures WHERE source = $1",
                ]
            }
            Kind::Subscription => {
                self.end_activity(key).await?;
                return self.delete_abandoned_sent_records(key).await;
            }
            Kind::Consumer => return self.delete_abandoned_sent_records(key).await,
            Kind::Peer => {
                self.lock_intake().await?;
                &["DELETE FROM links WHERE peer = $1"]
            }
            Kind::Knowledge => &["DELETE FROM knowledge_patches WHERE document = $1"],
            Kind::Query => &["DELETE FROM results WHERE query = $1"],
            _ => &[],
        };
        for sql in statements {
            query(sql, values![key]).execute(&mut self.transaction).await?;
        }
        Ok(())
    }

    /// Creates the rows that a written entry needs, and deletes those of a deleted entry.
    pub(super) async fn update_entry_state(
        &mut self,
        RegistryChange { kind, meta, content }: &RegistryChange,
    ) -> Result<()> {
        match (kind, content) {
            (_, Some(EntryContent::Consumer(consumer))) => {
                self.open_queue(meta.key, meta.position, consumer.endpoint.is_some()).await
            }
            (_, Some(EntryContent::Peer(_))) => self.open_link(meta.key).await,
            // A new text replaces the patches too.
            (Kind::Knowledge, _) => self.delete_entry_state(*kind, meta.key).await,
            (_, Some(_)) => Ok(()),
            (Kind::Consumer, None) => {
                self.delete_queue(meta.key).await?;
                self.delete_entry_state(*kind, meta.key).await
            }
            (_, None) => self.delete_entry_state(*kind, meta.key).await,
        }
    }
}
