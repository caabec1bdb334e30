//! `infod explain`: why an event matches a subscription, or why not, and what a release makes of it.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Map, Value, json};

use crate::cli::arguments::{
    Charset, Parameters, Selectors, media_type, non_empty_fields, place, query_pairs, type_of_file,
};
use crate::cli::client::{ApiRequest, Client, items, read_content};
use crate::cli::output::{Exit, Output, to_text};
use crate::engine::formats::text;
use crate::model::{Content, EntryName, Error, Kind, Result};

#[derive(Args)]
pub struct Explain {
    /// A subscription's id. Without it, the flags under "What to match" stand for one
    #[arg(value_name = "SUBSCRIPTION")]
    subscription: Option<String>,
    /// Or a data source with a `release`, to see what it would make of the event
    #[arg(long, value_name = "ID", conflicts_with_all = ["subscription", "event", "source", "attribute", "match_topic", "match_area"])]
    release: Option<String>,
    /// An event to try, or - for standard input; nothing is published
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["data", "event"])]
    file: Option<PathBuf>,
    /// Or the event itself, in JSON unless --type says otherwise
    #[arg(short, long, value_name = "TEXT", conflicts_with = "file")]
    data: Option<String>,
    /// Or the id of a past event
    #[arg(long, value_name = "ID", conflicts_with_all = ["file", "data", "media_type", "source", "attribute"])]
    event: Option<String>,
    /// A media type, or an ending such as csv [default: by the file's name]
    #[arg(short = 't', long = "type", alias = "content-type", value_name = "TYPE", value_parser = media_type)]
    media_type: Option<String>,
    #[command(flatten)]
    charset: Charset,
    /// The data source that the event would come through
    #[arg(long, value_name = "ID")]
    source: Option<String>,
    /// What a message broker would say of it, such as topic=rooms/1; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = attribute)]
    attribute: Vec<(String, Value)>,
    #[command(flatten)]
    selectors: Selectors,
    /// Only events under this topic
    #[arg(long, value_name = "TOPIC")]
    match_topic: Option<String>,
    /// Only events whose area intersects this one
    #[arg(long, value_name = "PLACE", value_parser = place, allow_hyphen_values = true)]
    match_area: Option<Value>,
    #[command(flatten)]
    parameters: Parameters,
}

fn attribute(text: &str) -> Result<(String, Value), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.into())).ok_or("write it as NAME=VALUE")
}

impl Explain {
    /// Reads the event of `--file` or `--data`, if there is one.
    fn content(&self, source_charset: Option<&str>) -> Result<Option<Content>> {
        Ok(match (&self.file, &self.data) {
            (Some(path), _) => {
                let content = Content::new(type_of_file(path, self.media_type.as_ref())?, read_content(path)?.bytes);
                Some(text::with_source_charset(
                    text::with_default_charset(content, self.charset.name()),
                    source_charset,
                )?)
            }
            (_, Some(text)) => {
                let media_type = text::with_charset(self.media_type.as_deref().unwrap_or("application/json"), "utf-8");
                Some(Content::new(media_type, text.clone()))
            }
            (None, None) => None,
        })
    }

    /// Makes the request for a registered subscription, or for a draft that the flags describe.
    fn request(&self, source_charset: Option<&str>) -> Result<ApiRequest> {
        let mut selectors = self.selectors.fields();
        let parameters = self.parameters.pairs();
        let content = self.content(source_charset)?;
        let attributes = (!self.attribute.is_empty()).then(|| Value::from_iter(self.attribute.iter().cloned()));
        selectors.extend(non_empty_fields(json!({"topic": self.match_topic, "area": self.match_area})));
        if let (Some(_), Some((name, _))) = (&self.event, parameters.first()) {
            return Err(Error::usage(format!("a past event has its own `{name}`, so leave that flag out")));
        }
        let Some(id) = &self.subscription else {
            let parameters: Map<_, _> =
                parameters.into_iter().map(|(name, text)| (name.to_owned(), text.into())).collect();
            let mut body = non_empty_fields(json!({
                "source": self.source, "event": self.event, "parameters": parameters, "attributes": attributes,
                "payload": content.as_ref().map(text::decode).transpose()?,
                "media_type": content.as_ref().map(|content| text::without_charset(&content.media_type)),
            }));
            body.insert("subscription".to_owned(), selectors.into());
            return Ok(ApiRequest::post("/v1/explain", Content::json(&body.into())));
        };
        if let Some(field) = selectors.keys().next() {
            return Err(Error::usage(format!("`{id}` has its own `{field}`; leave out either its id or that flag")));
        }
        let path = format!("{}/explain", EntryName::new(Kind::Subscription, id)?.path());
        let request = match content {
            Some(content) => ApiRequest::post(path, content),
            None => ApiRequest::get(path),
        };
        let attributes = attributes.map(|attributes| attributes.to_string());
        let own = [("source", &self.source), ("event", &self.event), ("attributes", &attributes)];
        Ok(request.query(query_pairs(own)).query(parameters))
    }

    async fn preview(&self, release: &str, client: &Client, out: &Output) -> Result<Exit> {
        if let Some(field) = self.selectors.fields().keys().next() {
            return Err(Error::usage(format!("`{field}` is for a subscription, and does not go with --release")));
        }
        let path = format!("{}/explain", EntryName::new(Kind::Source, release)?.path());
        let request = ApiRequest::post(path, self.content(None)?.unwrap_or_default()).query(self.parameters.pairs());
        let answer = client.json(&request).await?;
        let records = items(&answer["records"]);
        let line = |record: &Value| match record["released"] == true {
            true => format!("released as {} under the label {}", record["data"], record["label"]),
            false => format!("not released: {}", to_text(&record["reason"])),
        };
        match out.wants_json {
            true => out.json(&answer)?,
            false => records.iter().try_for_each(|record| out.line(line(record)))?,
        }
        Ok(if records.iter().any(|record| record["released"] == true) { Exit::Success } else { Exit::NoMatch })
    }

    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        if let Some(release) = &self.release {
            return self.preview(release, client, out).await;
        }
        // A draft's payload is decoded here, which needs the source's charset. If the source cannot be read, the
        // gateway will say why.
        let source = match self.source.as_ref().filter(|_| self.file.is_some() && self.subscription.is_none()) {
            Some(id) => {
                client.json(&ApiRequest::get(EntryName::new(Kind::Source, id)?.path())).await.unwrap_or_default()
            }
            None => Value::Null,
        };
        let answer = client.json(&self.request(source["charset"].as_str())?).await?;
        match out.wants_json {
            true => out.json(&answer)?,
            false => lines(&answer).iter().try_for_each(|line| out.line(line))?,
        }
        Ok(if answer["matched"] == true { Exit::Success } else { Exit::NoMatch })
    }
}

fn verdict(answer: &Value) -> String {
    match answer["stage"].as_str() {
        _ if answer["matched"] == true => "match".to_owned(),
        Some(stage) => format!("no match (stage: {stage})"),
        None => "no match".to_owned(),
    }
}

/// Formats an explanation for people.
fn lines(answer: &Value) -> Vec<String> {
    let record = answer["record"].as_u64().map(|number| format!(" for record {number}")).unwrap_or_default();
    let mut lines = vec![format!("Verdict{record}: {}", verdict(answer))];
    lines.extend(items(&answer["reasons"]).iter().map(|reason| format!("  {}", to_text(reason))));
    let mut proof = Vec::new();
    items(&answer["proof"]).iter().for_each(|step| draw_proof(step, "", "", &mut proof));
    let consumer = |consumer: &Value| {
        let outcome = if consumer["notified"] == true { "is notified" } else { "is not notified" };
        let reason = consumer["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("{} {outcome}{reason}", to_text(&consumer["id"]))
    };
    let record = |(index, record): (usize, &Value)| {
        let reasons = items(&record["reasons"]).iter().map(|reason| format!("; {}", to_text(reason)));
        format!("{}: {}{}", index + 1, verdict(record), reasons.collect::<String>())
    };
    for (heading, section) in [
        ("Proof", proof),
        (
            "Joined",
            answer["joined"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, record)| format!("{name}: {record}"))
                .collect(),
        ),
        ("Consumers", items(&answer["consumers"]).iter().map(consumer).collect()),
        ("Records", items(&answer["records"]).iter().enumerate().map(record).collect()),
        ("Warnings", items(&answer["warnings"]).iter().map(to_text).collect()),
    ] {
        lines.extend((!section.is_empty()).then(|| format!("{heading}:")));
        lines.extend(section.iter().map(|line| format!("  {line}")));
    }
    lines
}

/// Draws a step of a proof and its causes as a tree.
///
/// `branch` is printed before the step, and `trunk` before each line below it. The JSON parser bounds the depth.
fn draw_proof(step: &Value, branch: &str, trunk: &str, lines: &mut Vec<String>) {
    let one_line = |text: &Value| to_text(text).lines().map(str::trim).collect::<Vec<_>>().join(" ");
    let mark = if step["holds"] == false { '✗' } else { '✓' };
    let kind = if step["kind"] == "above" { "proved above".to_owned() } else { to_text(&step["kind"]) };
    let rule = step.get("rule").map(|rule| format!(": {}", one_line(rule))).unwrap_or_default();
    let document = step["document"].as_str().map(|id| format!(", in {id}")).unwrap_or_default();
    lines.push(format!("{branch}{mark} {}  [{kind}{rule}{document}]", one_line(&step["statement"])));
    let causes = items(&step["because"]);
    for (index, cause) in causes.iter().enumerate() {
        let (fork, stem) = if index + 1 == causes.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        draw_proof(cause, &format!("{trunk}{fork}"), &format!("{trunk}{stem}"), lines);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_is_a_tree_whose_steps_name_their_rules_and_documents() {
        let fact = json!({"statement": ":c a :Convoy", "kind": "event", "holds": true});
        let unit = json!({"statement": ":c a :Unit", "kind": "axiom", "holds": true, "rule": ":Convoy ⊑ :Unit", "document": "units", "because": [fact]});
        let speed = json!({"statement": "60 > 80", "kind": "condition", "holds": false});
        let answer = json!({
            "matched": false, "stage": "sparql", "reasons": ["it is too slow"], "warnings": [],
            "proof": [{"statement": "the query", "kind": "pattern", "holds": false, "because": [unit, speed]}],
            "consumers": [{"id": "outpost", "notified": false, "reason": "no match"}],
        });
        let expected = "\
Verdict: no match (stage: sparql)
  it is too slow
Proof:
  ✗ the query  [pattern]
  ├─ ✓ :c a :Unit  [axiom: :Convoy ⊑ :Unit, in units]
  │  └─ ✓ :c a :Convoy  [event]
  └─ ✗ 60 > 80  [condition]
Consumers:
  outpost is not notified: no match";
        assert_eq!(lines(&answer).join("\n"), expected);
    }
}
