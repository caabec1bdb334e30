//! The answers to requests with an `Idempotency-Key`, so that a retry gets the same answer and publishes nothing.
//! A CloudEvent leaves such a receipt too.
//!
//! A receipt is written in the same transaction as its request's events. A lookup can miss a request that is about to
//! commit on another gateway, so a commit fails if it finds a name taken.

use indexmap::IndexMap;

use crate::model::{Key, Result, now};
use crate::storage::backend::{Connection, Inserts, Row, Value, execute_batched, fetch_batched, in_list, values};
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

/// Receipts by their names, in the order in which they were added.
pub type Receipts = IndexMap<String, IdempotencyReceipt>;

impl IdempotencyReceipt {
    pub fn name(source: Key, key: &str) -> String {
        format!("{} {key}", source.0)
    }
}

async fn read(connection: &mut Connection, names: Vec<&str>) -> Result<Receipts> {
    let receipt = |row: &Row| {
        Ok(IdempotencyReceipt {
            name: row.string("name")?,
            digest: row.string("digest")?,
            answer: row.string("answer")?,
        })
    };
    let sql = "SELECT name, digest, answer FROM receipts WHERE name IN";
    let found = fetch_batched(connection, sql, &[], in_list(names), receipt).await?;
    Ok(found.into_iter().map(|receipt| (receipt.name.clone(), receipt)).collect())
}

/// The rows are sorted, so that two commits which have the same names do not each wait for the other.
fn rows(receipts: &[IdempotencyReceipt]) -> Vec<[Value; 4]> {
    let mut sorted: Vec<_> = receipts.iter().collect();
    sorted.sort_by_key(|receipt| &receipt.name);
    sorted.into_iter().map(|it| values![it.name.as_str(), it.digest.as_str(), it.answer.as_str(), now()]).collect()
}

pub fn pack_receipts(receipts: &[IdempotencyReceipt], inserts: &mut Inserts) {
    inserts.add("INSERT INTO receipts (name, digest, answer, time)", 0, rows(receipts));
}

impl LogWriter {
    pub async fn receipts(&mut self, names: Vec<&str>) -> Result<Receipts> {
        read(&mut self.transaction, names).await
    }

    /// Returns `false` if one of the names is taken, and the transaction must then be dropped.
    pub async fn write_receipts(&mut self, receipts: &[IdempotencyReceipt]) -> Result<bool> {
        let sql = "INSERT INTO receipts (name, digest, answer, time) VALUES {} ON CONFLICT (name) DO NOTHING";
        Ok(execute_batched(&mut self.transaction, sql, &[], rows(receipts)).await? == receipts.len() as u64)
    }
}

impl Store {
    pub async fn receipts(&self, names: Vec<&str>) -> Result<Receipts> {
        read(&mut self.readers.acquire().await?, names).await
    }
}
