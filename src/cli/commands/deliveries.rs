//! `infod deliveries`: who has had an event, or what a principal has had.

use clap::Args;
use serde_json::Value;

use crate::cli::arguments::{query_pairs, time_or_duration};
use crate::cli::client::{ApiRequest, Client};
use crate::cli::output::{Exit, Output, note, to_text};
use crate::model::{Id, Result};

const COLUMNS: [&str; 9] =
    ["eventid", "source", "owner", "consumer", "subscription", "via", "state", "time", "notified"];

#[derive(Args)]
pub struct Deliveries {
    /// The id of an event. What was made from it is listed too
    #[arg(required_unless_present = "owner", conflicts_with_all = ["owner", "since", "until"])]
    event: Option<Id>,
    /// Or all that this principal has had
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// From this time on, or from this long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_duration)]
    since: Option<String>,
    /// Up to this time, or to this long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_duration)]
    until: Option<String>,
    /// List no more than this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

fn cell(delivery: &Value, column: &str) -> String {
    match to_text(&delivery[column]) {
        state if column == "state" && state == "dead_letter" && delivery["exposed"] == true => {
            format!("{state} (sent)")
        }
        text => text,
    }
}

impl Deliveries {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let conditions = query_pairs([("owner", &self.owner), ("since", &self.since), ("until", &self.until)]);
        let request = match &self.event {
            Some(id) => ApiRequest::get(format!("/v1/events/{id}/deliveries")),
            None => ApiRequest::get("/v1/deliveries").query(conditions),
        };
        let deliveries = client.list(request, self.limit).await?;
        if deliveries.is_empty() {
            note("There is no delivery that you may see.");
            return Ok(Exit::NoMatch);
        }
        let row = |delivery: &Value| COLUMNS.map(|column| cell(delivery, column)).into();
        match out.wants_json {
            true => deliveries.iter().try_for_each(|delivery| out.json(delivery))?,
            false => out.table(COLUMNS.map(str::to_owned).into(), deliveries.iter().map(row))?,
        }
        Ok(Exit::Success)
    }
}
