//! The results that each standing query's consumer was last sent. The next evaluation is compared with them.

use crate::model::{Error, Key, Label, Position, Result};
use crate::storage::backend::{Connection, query, values};
use crate::storage::{LogWriter, Store};

/// The outcome of a standing query's last evaluation.
#[derive(Default, PartialEq)]
pub struct StandingResults {
    /// The registry's position when the query was evaluated.
    pub position: Position,
    /// The solutions as JSON texts, sorted.
    pub solutions: Vec<String>,
    pub label: Label,
    /// Why the evaluation failed, if it did. `solutions` are then those of the last evaluation that succeeded.
    pub failure: Option<String>,
}

async fn read(connection: &mut Connection, key: Key) -> Result<Option<StandingResults>> {
    let select = query("SELECT position, solutions, label, failure FROM results WHERE query = $1", values![key]);
    let Some(row) = select.fetch_optional(connection).await? else { return Ok(None) };
    Ok(Some(StandingResults {
        position: row.position("position")?,
        solutions: serde_json::from_slice(row.bytes("solutions")?).map_err(Error::internal)?,
        label: row.label()?,
        failure: row.optional_string("failure")?,
    }))
}

impl Store {
    pub async fn query_results(&self, query: Key) -> Result<Option<StandingResults>> {
        read(&mut self.readers.acquire().await?, query).await
    }
}

impl LogWriter {
    pub async fn query_results(&mut self, query: Key) -> Result<Option<StandingResults>> {
        read(&mut self.transaction, query).await
    }

    pub async fn write_query_results(&mut self, key: Key, results: &StandingResults) -> Result<()> {
        let sql =
            "INSERT INTO results (query, position, solutions, label, failure) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (query)
            DO UPDATE SET position = excluded.position, solutions = excluded.solutions, label = excluded.label,
                 failure = excluded.failure";
        let solutions = serde_json::to_vec(&results.solutions).map_err(Error::internal)?;
        query(sql, values![key, results.position, &solutions[..], &results.label, results.failure.as_deref()])
            .execute(&mut self.transaction)
            .await?;
        Ok(())
    }
}
