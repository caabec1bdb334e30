//! `infod import`: copying knowledge and vocabularies from a peer.

use clap::Args;
use serde_json::{Value, json};

use super::report::EntryReport;
use crate::cli::client::{ApiRequest, Client, items};
use crate::cli::output::{Exit, Output, note};
use crate::model::{Content, EntryName, Kind, Result, kind_name};

#[derive(Args)]
pub struct Import {
    /// The peer's node id
    peer: String,
    /// knowledge/ID or vocabulary/ID, each in place of any here [default: all that only the peer has]
    #[arg(value_name = "KIND/ID")]
    names: Vec<String>,
}

impl Import {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let path = EntryName::new(Kind::Peer, &self.peer)?.path();
        let mut words = self.names.clone();
        if words.is_empty() {
            for difference in items(&client.json(&ApiRequest::get(&path)).await?["differences"]) {
                let [kind, id, state] =
                    ["kind", "id", "state"].map(|name| difference[name].as_str().unwrap_or_default());
                match state {
                    "only there" => words.push(format!("{kind}/{id}")),
                    "differs" => note(format_args!("warning: {kind}/{id} differs; name it to replace the one here")),
                    _ => {}
                }
            }
        }
        let mut results = EntryReport::new(out);
        for name in words.iter().map(|word| word.parse()).collect::<Result<Vec<EntryName>>>()? {
            let wanted = Content::json(&json!({kind_name(name.kind): name.id}));
            match client.send(&ApiRequest::post(format!("{path}/import"), wanted)).await {
                Ok(_) => results.done(&name, "imported", "", Value::Null)?,
                Err(error) => results.refused(&name, &error)?,
            }
        }
        results.finish(Ok(()))
    }
}
