//! The nonces of password digests, so that no gateway takes one twice.

use super::Store;
use super::sql::{query, values};
use crate::model::{Result, Timestamp};

impl Store {
    /// Says whether it is new. It is remembered until `expires`.
    pub async fn use_nonce(&self, name: &str, expires: Timestamp) -> Result<bool> {
        let sql = "INSERT INTO nonces (name, expires) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING";
        Ok(query(sql, values![name, expires]).execute(&self.writers).await?.rows_affected() == 1)
    }
}
