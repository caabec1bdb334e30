//! What each standing query's consumer has been told.

use sqlx::{AnyConnection, Row};

use super::sql::{Columns, query, values};
use super::{LogWriter, Store};
use crate::model::{Error, Key, Label, Position, Result};

#[derive(Default, PartialEq)]
pub struct StandingResults {
    /// The registry's, when the query was evaluated.
    pub position: Position,
    /// Each as JSON text, sorted.
    pub solutions: Vec<String>,
    pub label: Label,
    /// Why it could not be evaluated then. `solutions` are those from before.
    pub failure: Option<String>,
}

async fn told(connection: &mut AnyConnection, key: Key) -> Result<Option<StandingResults>> {
    let Some(row) = query("SELECT * FROM results WHERE query = $1", values![key]).fetch_optional(connection).await?
    else {
        return Ok(None);
    };
    let solutions = serde_json::from_slice(&row.try_get::<Vec<u8>, _>("solutions")?).map_err(Error::internal)?;
    Ok(Some(StandingResults {
        position: row.position("position")?,
        solutions,
        label: row.label()?,
        failure: row.try_get("failure")?,
    }))
}

impl Store {
    pub async fn query_results(&self, query: Key) -> Result<Option<StandingResults>> {
        told(&mut *self.readers.acquire().await?, query).await
    }
}

impl LogWriter {
    pub async fn query_results(&mut self, query: Key) -> Result<Option<StandingResults>> {
        told(&mut self.transaction, query).await
    }

    pub async fn write_query_results(&mut self, key: Key, told: &StandingResults) -> Result<()> {
        let sql =
            "INSERT INTO results (query, position, solutions, label, failure) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (query)
            DO UPDATE SET position = excluded.position, solutions = excluded.solutions, label = excluded.label,
                 failure = excluded.failure";
        let solutions = serde_json::to_vec(&told.solutions).map_err(Error::internal)?;
        query(sql, values![key, told.position, &solutions[..], &told.label, told.failure.as_deref()])
            .execute(&mut *self.transaction)
            .await?;
        Ok(())
    }
}
