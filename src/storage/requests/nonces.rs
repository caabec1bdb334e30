//! The nonces of WS-Security password digests. Each is accepted once, so a captured request cannot be replayed.

use crate::model::{Result, Timestamp};
use crate::storage::Store;
use crate::storage::backend::{query, values};

impl Store {
    /// Records a nonce until `expires`, and returns whether it is new. Of two concurrent calls, only one gets `true`.
    pub async fn use_nonce(&self, name: &str, expires: Timestamp) -> Result<bool> {
        let sql = "INSERT INTO nonces (name, expires) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING";
        Ok(query(sql, values![name, expires]).execute(&self.writers).await? == 1)
    }
}
