//! `infod query`: past events, current records, and SPARQL over the knowledge or the registry.

use clap::Args;
use serde_json::{Value, json};

use crate::cli::arguments::{EventSelectors, non_empty_fields, text_or_file, time_or_duration};
use crate::cli::client::{ApiRequest, Client, items};
use crate::cli::notifications::{format_term, print_notification};
use crate::cli::output::{Exit, Output, note, to_text};
use crate::engine::formats::text;
use crate::model::{Content, Error, Result};

#[derive(Args)]
pub struct Query {
    /// Events from this time on, or from this long ago. Without it and --until: the current records of keyed sources
    #[arg(long, value_name = "TIME", value_parser = time_or_duration)]
    since: Option<String>,
    /// Events up to this time, or to this long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_duration)]
    until: Option<String>,
    /// One of your consumers, whom constraints then see
    #[arg(long, value_name = "ID")]
    consumer: Option<String>,
    /// List no more than this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// In place of events, ask the knowledge and its entailments; the query, or @FILE
    #[arg(long, value_name = "SPARQL", value_parser = text_or_file, conflicts_with_all = ["registry", "limit"])]
    knowledge: Option<String>,
    /// In place of events, ask the entries that you may see; the query, or @FILE
    #[arg(long, value_name = "SPARQL", value_parser = text_or_file, conflicts_with = "limit")]
    registry: Option<String>,
    #[command(flatten)]
    selectors: EventSelectors,
}

impl Query {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let mut fields = self.selectors.fields();
        fields.extend(non_empty_fields(json!({"since": self.since, "until": self.until, "consumer": self.consumer})));
        for (graph, sparql) in [("knowledge", &self.knowledge), ("registry", &self.registry)] {
            match (sparql, fields.keys().next()) {
                (Some(sparql), None) => return run_sparql(client, graph, sparql, out).await,
                (Some(_), Some(field)) => {
                    return Err(Error::usage(format!("`{field}` selects events, and --{graph} asks for none")));
                }
                (None, _) => {}
            }
        }
        let mut found = 0;
        let print = |page: &Value| {
            items(&page["warnings"]).iter().for_each(|warning| note(format!("warning: {}", to_text(warning))));
            let page = items(&page["items"]);
            found += page.len();
            page.iter().try_for_each(|notification| print_notification(notification, out)).map(|()| !out.is_closed())
        };
        client.for_each_page(ApiRequest::post("/v1/query", Content::json(&fields.into())), self.limit, print).await?;
        match (found, self.since.as_ref().or(self.until.as_ref())) {
            (1.., _) => return Ok(Exit::Success),
            (0, Some(_)) => note("No event matches."),
            (0, None) => {
                note("No current record of a keyed source matches. For past events, give --since, such as 1h.")
            }
        }
        Ok(Exit::NoMatch)
    }
}

/// Sends a SPARQL query to `graph`, which is `knowledge` or `registry`, and prints the answer.
async fn run_sparql(client: &Client, graph: &str, sparql: &str, out: &Output) -> Result<Exit> {
    let graphs = if out.wants_json { "application/ld+json" } else { "text/turtle" };
    let request =
        ApiRequest::post(format!("/v1/{graph}/sparql"), Content::new("application/sparql-query", sparql.to_owned()));
    let answer =
        client.send(&request.header("accept", format!("application/sparql-results+json, {graphs};q=0.9"))).await?;
    if text::essence(&answer.content.media_type) == "text/turtle" {
        return out.text(&text::decode(&answer.content)?).map(|()| Exit::Success);
    }
    let results = answer.json()?;
    let variables = items(&results["head"]["vars"]);
    let rows = &results["results"]["bindings"];
    match results["boolean"].as_bool() {
        _ if out.wants_json => out.json(&results),
        Some(truth) => out.line(truth),
        None => {
            let cells = |row: &Value| variables.iter().map(|name| format_term(&row[to_text(name)])).collect();
            out.table(variables.iter().map(to_text).collect(), items(rows).iter().map(cells))
        }
    }?;
    Ok(if results["boolean"] == false || *rows == json!([]) { Exit::NoMatch } else { Exit::Success })
}
