//! The answers that requests with an `Idempotency-Key` got.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::sql::{for_rows, listed, read_for, values};
use super::{LogWriter, Store};
use crate::model::{Key, Result, now};

#[derive(Clone)]
pub struct IdempotencyReceipt {
    /// The source's key, and then the request's.
    pub name: String,
    /// Of the request.
    pub digest: String,
    pub answer: String,
}

impl IdempotencyReceipt {
    pub fn name(source: Key, key: &str) -> String {
        format!("{} {key}", source.0)
    }
}

async fn read(connection: &mut AnyConnection, names: Vec<&str>) -> Result<Vec<IdempotencyReceipt>> {
    let receipt = |row: &AnyRow| {
        Ok(IdempotencyReceipt {
            name: row.try_get("name")?,
            digest: row.try_get("digest")?,
            answer: row.try_get("answer")?,
        })
    };
    read_for(connection, "SELECT * FROM receipts WHERE name IN", &[], listed(names), receipt).await
}

impl LogWriter {
    pub async fn receipts(&mut self, names: Vec<&str>) -> Result<Vec<IdempotencyReceipt>> {
        read(&mut self.transaction, names).await
    }

    pub async fn write_receipts(&mut self, receipts: &[IdempotencyReceipt]) -> Result<()> {
        let rows = receipts.iter().map(|it| values![it.name.as_str(), it.digest.as_str(), it.answer.as_str(), now()]);
        for_rows(&mut self.transaction, "INSERT INTO receipts (name, digest, answer, time) VALUES", &[], rows.collect())
            .await
            .map(drop)
    }
}

impl Store {
    pub async fn receipt(&self, name: &str) -> Result<Option<IdempotencyReceipt>> {
        Ok(read(&mut *self.readers.acquire().await?, vec![name]).await?.pop())
    }
}
