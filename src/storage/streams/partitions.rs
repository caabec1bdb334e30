//! The partitions of alerts. Each is one row, which is written whole in the commit of each step that changes it.

use std::collections::BTreeMap;

use crate::engine::patterns::AlertPartition;
use crate::model::{Id, Key, PartitionId, Result};
use crate::storage::backend::{Page, Row, execute_batched, query, values};
use crate::storage::{LogWriter, Store};

const PAGE_ROWS: usize = 4096;

fn decode(row: &Row) -> Result<(PartitionId, AlertPartition)> {
    let id = PartitionId { consumer: row.key("consumer")?, name: row.string("name")?.into() };
    Ok((id, AlertPartition::decode(row.bytes("state")?)?))
}

impl Store {
    pub async fn partition(&self, processor: Key, id: &PartitionId) -> Result<Option<AlertPartition>> {
        let sql = "SELECT state FROM partitions WHERE reader = $1 AND consumer = $2 AND name = $3";
        let row = query(sql, values![processor, id.consumer, id.name.as_str()]).fetch_optional(&self.readers).await?;
        row.map(|row| AlertPartition::decode(row.bytes("state")?)).transpose()
    }

    /// The next page of a processor's partitions.
    pub async fn partitions_after(
        &self,
        processor: Key,
        after: &PartitionId,
    ) -> Result<Page<(PartitionId, AlertPartition)>> {
        let sql = "SELECT consumer, name, state FROM partitions
            WHERE reader = $1 AND (consumer, name) > ($2, $3) ORDER BY consumer, name LIMIT $4";
        let parameters = values![processor, after.consumer, after.name.as_str(), PAGE_ROWS];
        let rows = query(sql, parameters).fetch_all(&self.readers).await?;
        Ok(Page { items: rows.iter().map(decode).collect::<Result<_>>()?, has_more: rows.len() == PAGE_ROWS })
    }
}

impl LogWriter {
    /// Writes the new states of partitions, and deletes those that have none.
    pub async fn write_partitions(&mut self, changes: BTreeMap<(Key, PartitionId), Option<Vec<u8>>>) -> Result<()> {
        let (mut written, mut deleted) = (Vec::new(), Vec::new());
        for ((processor, PartitionId { consumer, name }), state) in changes {
            match state {
                Some(state) => written.push(values![processor, consumer, name.as_str(), state]),
                None => deleted.push(values![processor, consumer, name.as_str()]),
            }
        }
        let sql = "INSERT INTO partitions (reader, consumer, name, state) VALUES {}
            ON CONFLICT (reader, consumer, name) DO UPDATE SET state = excluded.state";
        execute_batched(&mut self.transaction, sql, &[], written).await?;
        let sql = "DELETE FROM partitions WHERE (reader, consumer, name) IN (SELECT column1, column2, column3 FROM (VALUES {}) gone)";
        execute_batched(&mut self.transaction, sql, &[], deleted).await.map(drop)
    }

    /// Takes recalled events out of all partitions.
    pub async fn forget_in_partitions(&mut self, is_recalled: impl Fn(&Id) -> bool) -> Result<()> {
        if query("SELECT reader FROM partitions LIMIT 1", []).fetch_optional(&mut self.transaction).await?.is_none() {
            return Ok(());
        }
        self.edit_partitions(|_, partition| {
            partition.take_if(|it| it.is_recalled(&is_recalled)).is_some()
                || partition.as_mut().is_some_and(|it| it.forget(&is_recalled))
        })
        .await
    }

    /// Gives `edit` each partition, with the keys of its subscription and its consumer. It may take the partition to delete
    /// it, and says whether it has changed anything. The processors are then rebuilt.
    pub async fn edit_partitions(
        &mut self,
        edit: impl Fn((Key, Key), &mut Option<AlertPartition>) -> bool,
    ) -> Result<()> {
        let sql = "SELECT reader, consumer, name, state FROM partitions
            WHERE (reader, consumer, name) > ($1, $2, $3) ORDER BY reader, consumer, name LIMIT $4";
        let mut changes = BTreeMap::new();
        let mut after = (Key::default(), PartitionId::default());
        loop {
            let parameters = values![after.0, after.1.consumer, after.1.name.as_str(), PAGE_ROWS];
            let rows = query(sql, parameters).fetch_all(&mut self.transaction).await?;
            for row in &rows {
                let (id, partition) = decode(row)?;
                let mut partition = Some(partition);
                after = (row.key("reader")?, id);
                if edit((after.0, after.1.consumer), &mut partition) {
                    changes.insert(after.clone(), partition.map(|it| it.encode()));
                }
            }
            if rows.len() < PAGE_ROWS {
                break;
            }
        }
        // Also a step that is under way may have records that the edit is about.
        self.outdate_processors().await?;
        self.write_partitions(changes).await
    }
}
