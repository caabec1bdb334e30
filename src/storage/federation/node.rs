//! This node among its peers. All gateways on one database are one node.

use crate::model::{Id, Result};
use crate::storage::Store;
use crate::storage::backend::{query, values};

/// What the database stores of this node.
pub struct NodeRow {
    /// The id that was generated with the database. `--node-id` overrides it.
    pub generated_id: Id,
    pub location: Option<String>,
}

impl Store {
    pub async fn node_row(&self) -> Result<NodeRow> {
        let row = query("SELECT id, location FROM node", []).fetch_one(&self.readers).await?;
        Ok(NodeRow { generated_id: row.parsed("id")?, location: row.optional_string("location")? })
    }

    pub async fn set_node_location(&self, location: Option<&str>) -> Result<()> {
        query("UPDATE node SET location = $1", values![location]).execute(&self.writers).await?;
        Ok(())
    }
}
