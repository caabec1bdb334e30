//! The answers to requests with an `Idempotency-Key`, so that a retry gets the same answer and publishes nothing.
//!
//! A receipt is written in the same transaction as its request's events. Only the lookup under the log's lock is final:
//! the one on the [`Store`] can miss a request that is about to commit. An append makes no lookup, and fails if a name is
//! taken.

use crate::model::{Key, Result, now};
use crate::storage::backend::{Connection, Inserts, Row, fetch_batched, in_list, values};
use crate::storage::{LogWriter, Store};

/// The stored answer to one request.
#[derive(Clone)]
pub struct IdempotencyReceipt {
    /// What [`Self::name`] made of the source and the request's key.
    pub name: String,
    /// A digest of the request, which tells a retry from another request with the same key.
    pub digest: String,
    pub answer: String,
}

impl IdempotencyReceipt {
    pub fn name(source: Key, key: &str) -> String {
        format!("{} {key}", source.0)
    }
}

async fn read(connection: &mut Connection, names: Vec<&str>) -> Result<Vec<IdempotencyReceipt>> {
    let receipt = |row: &Row| {
        Ok(IdempotencyReceipt {
            name: row.string("name")?,
            digest: row.string("digest")?,
            answer: row.string("answer")?,
        })
    };
    fetch_batched(connection, "SELECT name, digest, answer FROM receipts WHERE name IN", &[], in_list(names), receipt)
        .await
}

/// The rows are sorted, so that two appends which have the same names do not each wait for the other.
pub fn pack_receipts(receipts: &[IdempotencyReceipt], inserts: &mut Inserts) {
    let mut sorted: Vec<_> = receipts.iter().collect();
    sorted.sort_by_key(|receipt| &receipt.name);
    let rows = sorted.into_iter().map(|it| values![it.name.as_str(), it.digest.as_str(), it.answer.as_str(), now()]);
    inserts.add("INSERT INTO receipts (name, digest, answer, time)", 0, rows.collect());
}

impl LogWriter {
    pub async fn receipts(&mut self, names: Vec<&str>) -> Result<Vec<IdempotencyReceipt>> {
        read(&mut self.transaction, names).await
    }

    pub async fn write_receipts(&mut self, receipts: &[IdempotencyReceipt]) -> Result<()> {
        let mut inserts = Inserts::default();
        pack_receipts(receipts, &mut inserts);
        inserts.execute(&mut self.transaction).await
    }
}

impl Store {
    pub async fn receipt(&self, name: &str) -> Result<Option<IdempotencyReceipt>> {
        Ok(read(&mut self.readers.acquire().await?, vec![name]).await?.pop())
    }
}
