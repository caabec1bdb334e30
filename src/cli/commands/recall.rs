//! `infod recall`: taking events back.

use clap::Args;
use serde_json::json;

use crate::cli::arguments::{non_empty_fields, time_or_duration};
use crate::cli::client::{ApiRequest, Client};
use crate::cli::output::{Exit, Output, count, note};
use crate::model::{Content, EntryName, Id, Kind, Result};

#[derive(Args)]
pub struct Recall {
    /// The id of one event
    #[arg(required_unless_present = "source", conflicts_with_all = ["source", "since", "until", "record", "dry_run"])]
    event: Option<Id>,
    /// Why. All who have had the event are told this, so it must not repeat what is taken back
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Also erase it from the database's files. On SQLite, all writes wait meanwhile
    #[arg(long)]
    erase: bool,
    /// Or many events of this data source, by --since, --until or --record
    #[arg(long, value_name = "ID")]
    source: Option<String>,
    /// Events from this time on, or from this long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_duration)]
    since: Option<String>,
    /// Events up to this time, or to this long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_duration)]
    until: Option<String>,
    /// The versions of the record with this key
    #[arg(long, value_name = "KEY")]
    record: Option<String>,
    /// Only count the events
    #[arg(long)]
    dry_run: bool,
}

impl Recall {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let Self { event, reason, erase, source, since, until, record, dry_run } = self;
        let mut body = non_empty_fields(json!({"reason": reason, "since": since, "until": until, "key": record}));
        body.extend(
            [("erase", erase), ("dry_run", dry_run)]
                .into_iter()
                .filter(|(_, is_set)| **is_set)
                .map(|(name, _)| (name.to_owned(), true.into())),
        );
        let path = match event {
            Some(id) => format!("/v1/events/{id}"),
            None => EntryName::new(Kind::Source, source.as_deref().unwrap_or_default())?.path(),
        };
        let answer = client.json(&ApiRequest::post(format!("{path}/recall"), Content::json(&body.into()))).await?;
        let events = answer["events"].as_u64().unwrap_or_default() as usize;
        let what = match answer["erased"].as_bool() {
            _ if *dry_run => "would be recalled",
            Some(true) => "recalled and erased",
            _ => "recalled",
        };
        match out.wants_json {
            true => out.json(&answer)?,
            false => out.line(format_args!("{} {what}", count(events, "event")))?,
        }
        if answer["erased"] == false {
            note("The erasure is not done yet. The gateway goes on with it, and logs any failure.");
        }
        Ok(if events == 0 { Exit::NoMatch } else { Exit::Success })
    }
}
