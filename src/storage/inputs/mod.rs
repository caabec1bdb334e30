//! The state of the inputs that sources read by themselves.

mod positions;
mod readers;
mod rejected;

pub use readers::{ReaderReport, ReaderRow};

use crate::model::{Key, Result};
use crate::storage::LogWriter;
use crate::storage::backend::{query, values};

impl LogWriter {
    /// Deletes what a source's input has read so far, as it is gone or reads something else.
    pub async fn forget_input(&mut self, source: Key) -> Result<()> {
        for sql in ["DELETE FROM input_positions WHERE source = $1", "DELETE FROM input_readers WHERE source = $1"] {
            query(sql, values![source]).execute(&mut self.transaction).await?;
        }
        Ok(())
    }
}
