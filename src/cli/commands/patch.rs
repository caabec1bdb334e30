//! `infod patch`: changing the triples of a knowledge document.

use clap::Args;
use reqwest::Method;

use crate::cli::arguments::text_or_file;
use crate::cli::client::{ApiRequest, Client, warnings};
use crate::cli::output::{Exit, Output, note};
use crate::model::{Content, EntryName, ErrorKind, Kind, Result};

#[derive(Args)]
pub struct Patch {
    /// The id of a knowledge document
    id: String,
    /// A SPARQL Update with INSERT DATA, DELETE DATA or DELETE/INSERT WHERE, or @FILE
    #[arg(value_parser = text_or_file)]
    update: String,
    /// Make the change even if a keyed source then refuses records
    #[arg(long)]
    cascade: bool,
}

impl Patch {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let name = EntryName::new(Kind::Knowledge, self.id.trim_start_matches("knowledge/"))?;
        let update = Content::new("application/sparql-update", self.update.clone());
        let request = ApiRequest::new(Method::PATCH, name.path()).body(update).cascading(self.cascade);
        let report = client.json(&request).await.map_err(|error| match error.kind {
            ErrorKind::NotFound => name.not_found(),
            _ => error.with_cascade_spelled("--cascade"),
        })?;
        warnings(&report).iter().for_each(|warning| note(format_args!("warning: {warning}")));
        match out.wants_json {
            true => out.json(&report)?,
            false => out.line(format_args!("{name} patched; it states {} triples", report["triples"]))?,
        }
        Ok(Exit::Success)
    }
}
