//! `infod propose`: a first vocabulary, from files or from a table. It needs no gateway.

use std::path::PathBuf;

use clap::Args;

use super::arguments::Charset;
use crate::broker::registry::{self, VocabularyForm};
use crate::engine::formats::{media_type_of_file, text};
use crate::engine::schema::propose_from_columns;
use crate::model::{Content, Error, Limits, Result};
use crate::storage::tables;

#[derive(Args)]
pub struct Propose {
    /// Sample records: .json, .ndjson, .xml, .csv or .geojson
    #[arg(value_name = "FILE", required_unless_present = "database", conflicts_with = "database")]
    files: Vec<PathBuf>,

    /// A SQLite file or postgres://…, which is only read
    #[arg(long, value_name = "DATABASE", requires = "table")]
    database: Option<String>,

    /// A table or view of that database
    #[arg(long, value_name = "NAME", requires = "database")]
    table: Option<String>,

    #[command(flatten)]
    charset: Charset,
}

impl Propose {
    /// The body for `PUT /v1/admin/vocabularies/ID`.
    pub async fn vocabulary(&self) -> Result<VocabularyForm> {
        if let Some((database, table)) = self.database.as_ref().zip(self.table.as_ref()) {
            return Ok(VocabularyForm::proposing(propose_from_columns(&tables::columns(database, table).await?)));
        }
        let read = |file: &PathBuf| {
            let bytes = std::fs::read(file).map_err(|error| Error::invalid(error).within(file.display()))?;
            Ok(text::with_default_charset(
                Content::new(media_type_of_file(&file.to_string_lossy()), bytes),
                self.charset.name(),
            ))
        };
        registry::propose(
            &self.files.iter().map(read).collect::<Result<Vec<_>>>()?,
            &Limits { batch_events: usize::MAX, ..Limits::DEFAULT },
        )
    }
}
