//! `infod propose`: a first vocabulary, from sample files or from a database's table. It needs no gateway.

mod table;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use serde_json::Value;

use crate::cli::arguments::Charset;
use crate::engine::formats::{media_type_of_file, text};
use crate::engine::schema::{propose_from_columns, propose_from_samples};
use crate::model::forms::VocabularyForm;
use crate::model::{Content, Error, Limits, Result};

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
    /// Prints a body for `PUT /v1/admin/vocabularies/ID`.
    pub async fn run(&self) -> Result<()> {
        let vocabulary = VocabularyForm::from_json_schema(self.schema().await?);
        let text = serde_json::to_string_pretty(&vocabulary).map_err(Error::internal)?;
        writeln!(io::stdout(), "{text}").map_err(Error::internal)
    }

    async fn schema(&self) -> Result<Value> {
        if let Some((database, name)) = self.database.as_ref().zip(self.table.as_ref()) {
            return Ok(propose_from_columns(&table::read_columns(database, name).await?));
        }
        let read = |file: &PathBuf| {
            let bytes = std::fs::read(file).map_err(|error| Error::invalid(error).within(file.display()))?;
            let content = Content::new(media_type_of_file(&file.to_string_lossy()), bytes);
            Ok(text::with_default_charset(content, self.charset.name()))
        };
        let samples = self.files.iter().map(read).collect::<Result<Vec<_>>>()?;
        propose_from_samples(&samples, &Limits { batch_events: usize::MAX, ..Limits::DEFAULT })
    }
}
