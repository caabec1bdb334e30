//! `infod lookup` and `infod mine`: finding vocabularies, and a field's terms.

use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::cli::arguments::{non_empty_fields, time_or_duration};
use crate::cli::client::{ApiRequest, Client, items, yaml};
use crate::cli::output::{Exit, Output, note, to_text};
use crate::model::{Content, Id, Result};

#[derive(Args)]
pub struct Lookup {
    /// What the vocabulary may be called
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// The fields that it should have
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    fields: Vec<String>,
    /// One of your consumers, which is then told of each new vocabulary that fits
    #[arg(long, value_name = "ID")]
    notify: Option<String>,
    /// Until this time, or for this long
    #[arg(long, value_name = "TIME", value_parser = time_or_duration, requires = "notify")]
    expires: Option<String>,
}

impl Lookup {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let request = non_empty_fields(
            json!({"name": self.name, "fields": self.fields, "notify": self.notify, "expires": self.expires}),
        );
        let answer = client.json(&ApiRequest::post("/v1/lookup", Content::json(&request.into()))).await?;
        let found = items(&answer["items"]);
        let row = |item: &Value| {
            let pairs = item["mapping"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(asked, own)| format!("{asked}={}", to_text(own)));
            vec![to_text(&item["id"]), to_text(&item["score"]), pairs.collect::<Vec<_>>().join(" ")]
        };
        match (out.wants_json, found.is_empty()) {
            (true, _) => out.json(&answer)?,
            (false, true) => note("No vocabulary is like it."),
            (false, false) => out.table(["ID", "SCORE", "MAPPING"].map(str::to_owned).into(), found.iter().map(row))?,
        }
        answer["standing"].as_str().into_iter().for_each(|id| note(format!("It stands as registry-query/{id}.")));
        Ok(if found.is_empty() && self.notify.is_none() { Exit::NoMatch } else { Exit::Success })
    }
}

#[derive(Args)]
pub struct Mine {
    /// A data vocabulary
    #[arg(value_name = "VOCABULARY")]
    vocabulary: Id,
    /// The path of one of its numeric fields
    #[arg(value_name = "FIELD")]
    field: String,
    /// From the lowest term to the highest [default: as many as there are clusters]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
    /// Only events from this time on, or from this long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_duration)]
    since: Option<String>,
}

impl Mine {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let field = utf8_percent_encode(&self.field, NON_ALPHANUMERIC);
        let request = Content::json(&non_empty_fields(json!({"names": self.names, "since": self.since})).into());
        let answer = client
            .json(&ApiRequest::post(format!("/v1/admin/vocabularies/{}/terms/{field}/mine", self.vocabulary), request))
            .await?;
        items(&answer["warnings"]).iter().for_each(|warning| note(to_text(warning)));
        let has_none = answer["terms"] == json!({});
        match (out.wants_json, has_none) {
            (true, _) => out.json(&answer)?,
            (false, true) => {}
            (false, false) => out.text(&yaml::write(&json!({"terms": {&self.field: answer["terms"]}})))?,
        }
        Ok(if has_none { Exit::NoMatch } else { Exit::Success })
    }
}
