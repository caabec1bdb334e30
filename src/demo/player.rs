//! Plays a scenario's steps as an ordinary client, and tells what comes of each.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use indexmap::IndexMap;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method};
use serde_json::Value;

use super::receiver::{Arrival, Receiver};
use super::scenario::{Example, Scenario, Step};
use crate::access::Tokens;
use crate::delivery::Secret;
use crate::formats::xml;
use crate::model::{Content, Error, Result};

const PATIENCE: Duration = Duration::from_secs(10);
/// How long to listen for a notification that should not come.
const SILENCE: Duration = Duration::from_millis(150);

pub struct Player<'a> {
    example: &'a Example,
    gateway: String,
    tokens: Tokens,
    client: Client,
    receiver: Receiver,
    secrets: BTreeMap<String, Secret>,
    /// For each consumer, how many notifications of what.
    received: BTreeMap<String, IndexMap<String, usize>>,
    out: &'a mut dyn Write,
}

impl<'a> Player<'a> {
    pub fn new(
        example: &'a Example,
        gateway: String,
        tokens: Tokens,
        receiver: Receiver,
        out: &'a mut dyn Write,
    ) -> Result<Self> {
        let client = Client::builder().no_proxy().tls_certs_only([]).build().map_err(Error::internal)?;
        Ok(Self {
            example,
            gateway,
            tokens,
            client,
            receiver,
            secrets: BTreeMap::new(),
            received: BTreeMap::new(),
            out,
        })
    }

    fn say(&mut self, line: &str) -> Result<()> {
        writeln!(self.out, "{line}").map_err(Error::internal)
    }

    pub async fn play(mut self) -> Result<()> {
        let scenario = self.example.scenario()?;
        self.say(&format!(
            "{}\nThe gateway is at {}, and the webhook receiver, which checks each signature, at {}.",
            scenario.title, self.gateway, self.receiver.url
        ))?;
        for step in &scenario.steps {
            self.step(&scenario, step).await.map_err(|error| error.within(&step.request))?;
        }
        self.say("\nWho received what")?;
        for (consumer, events) in std::mem::take(&mut self.received) {
            let events: Vec<_> = events
                .into_iter()
                .map(|(what, count)| if count == 1 { what } else { format!("{what} ({count})") })
                .collect();
            self.say(&format!(
                "  {consumer:<14} {}",
                if events.is_empty() { "nothing".to_owned() } else { events.join(", ") }
            ))?;
        }
        Ok(())
    }

    async fn step(&mut self, scenario: &Scenario, step: &Step) -> Result<()> {
        if let Some(words) = &step.say {
            self.say(&format!("\n{words}"))?;
        }
        let part =
            scenario.cast.get(&step.by).ok_or_else(|| Error::invalid(format!("`{}` is not in the cast", step.by)))?;
        let (method, path) =
            step.request.split_once(' ').ok_or_else(|| Error::invalid("`request` is a method and a path"))?;
        let mut request = self.client.request(
            method.parse::<Method>().map_err(Error::invalid)?,
            format!("{}/{}", self.gateway, path.trim_start_matches('/')),
        );
        if let Some(Content { media_type, bytes }) = self.body(step)? {
            request = request.header(CONTENT_TYPE, media_type).body(bytes);
        }
        let response = request
            .bearer_auth(self.tokens.issue(&step.by, &part.claims(), PATIENCE)?)
            .send()
            .await
            .map_err(Error::internal)?;
        let status = response.status();
        let text = response.text().await.map_err(Error::internal)?;
        let (answer, envelope) = (text.parse::<Value>().unwrap_or_default(), xml::parse_without_doctype(&text).ok());
        let elements =
            |name| envelope.iter().flat_map(|it| it.descendants()).filter(move |it| it.tag_name().name() == name);
        let file =
            step.file.as_ref().or(step.with.values().next()).map(|name| format!(" < {name}")).unwrap_or_default();
        self.say(&format!("  {}: {}{file} → {}", step.by, step.request, status.as_u16()))?;
        let detail =
            answer["detail"].as_str().or_else(|| elements("Description").next()?.text()).unwrap_or("it is not refused");
        match step.refused {
            Some(expected) if status == expected => self.say(&format!("    {detail}"))?,
            None if status.is_success() => {}
            _ => return Err(Error::invalid(detail)),
        }
        if step.show {
            for payload in elements("Message").filter_map(|message| message.first_element_child()) {
                self.say(&format!("    {}", &text[payload.range()]))?;
                let point = path.rsplit('/').next().unwrap_or_default().to_owned();
                *self.received.entry(point).or_default().entry("messages".to_owned()).or_default() += 1;
            }
            for item in answer["items"].as_array().into_iter().flatten() {
                self.say(&format!("    {item}"))?;
            }
            solutions(&answer["results"]["bindings"]).try_for_each(|row| self.say(&format!("    {row}")))?;
        }
        if let (Some(consumer), Some(secret)) = (answer["id"].as_str(), answer["secret"].as_str()) {
            self.secrets.insert(consumer.to_owned(), secret.parse()?);
            self.received.entry(consumer.to_owned()).or_default();
        }
        match &step.notifies {
            Some(expected) => self.listen(step, expected).await,
            None => Ok(()),
        }
    }

    fn body(&self, step: &Step) -> Result<Option<Content>> {
        let Some(json) = &step.json else { return step.file.as_ref().map(|name| self.example.file(name)).transpose() };
        let mut json = json.clone();
        for (field, name) in &step.with {
            let text = self.example.text(name)?;
            let value = if name.ends_with(".json") {
                crate::json::parse(&text, usize::MAX).map_err(|error| error.within(name))?
            } else {
                text.into()
            };
            json.insert(field.clone(), value);
        }
        Ok(Some(Content::new(
            "application/json",
            Value::from(json).to_string().replace("{receiver}", &self.receiver.url),
        )))
    }

    async fn listen(&mut self, step: &Step, expected: &[String]) -> Result<()> {
        let mut arrivals = Vec::new();
        let patience = |count: usize| if count < expected.len() { PATIENCE } else { SILENCE };
        while let Ok(Some(arrival)) =
            tokio::time::timeout(patience(arrivals.len()), self.receiver.arrivals.recv()).await
        {
            arrivals.push(arrival);
        }
        arrivals.sort_by(|a, b| a.consumer.cmp(&b.consumer));
        for arrival in &arrivals {
            self.tell(step, arrival)?;
        }
        if arrivals.is_empty() {
            self.say("    nobody is notified")?;
        }
        let mut expected = expected.to_vec();
        expected.sort();
        if arrivals.iter().map(|arrival| &arrival.consumer).ne(&expected) {
            return Err(Error::invalid(format!("the scenario expects notifications for [{}]", expected.join(", "))));
        }
        Ok(())
    }

    fn tell(&mut self, step: &Step, arrival: &Arrival) -> Result<()> {
        let consumer = &arrival.consumer;
        if !self.secrets.get(consumer).is_some_and(|secret| arrival.is_signed_with(secret)) {
            return Err(Error::invalid(format!("what `{consumer}` received is not signed with its secret")));
        }
        let (notification, endpoint) = (&arrival.notification, &arrival.endpoint);
        let place = if endpoint == consumer { String::new() } else { format!(" at /{endpoint}") };
        let cause =
            notification["subscription"].as_str().map(|id| format!(", by subscription {id}")).unwrap_or_default();
        let label = notification["label"]
            .as_str()
            .filter(|label| *label != "{}")
            .map(|label| format!(", labelled {label}"))
            .unwrap_or_default();
        self.say(&format!("    {consumer} receives{place} {}{cause}{label}", summary(notification)))?;
        let what = match notification["type"].as_str() {
            Some("infod.event") => step.file.as_deref().unwrap_or("records"),
            _ => "notices",
        };
        *self.received.entry(consumer.clone()).or_default().entry(what.to_owned()).or_default() += 1;
        Ok(())
    }
}

fn summary(notification: &Value) -> String {
    let (data, text) = (&notification["data"], |name: &str| notification[name].as_str().unwrap_or_default());
    let joined = |rows: &Value| solutions(rows).collect::<Vec<_>>().join("; ");
    match text("type") {
        "infod.registry.changed" => {
            format!("a changed result: + [{}] − [{}]", joined(&data["added"]), joined(&data["removed"]))
        }
        "infod.event" if data["results"].is_object() => joined(&data["results"]["bindings"]),
        "infod.event" if text("datacontenttype") != "application/json" => text("datacontenttype").to_owned(),
        "infod.event" => format!("{} {data}", text("change")).trim_start().to_owned(),
        notice => format!("{notice} {data}"),
    }
}

/// Rows of SPARQL JSON results, with IRIs cut to their last part.
fn solutions(rows: &Value) -> impl Iterator<Item = String> {
    let cell = |(variable, term): (&String, &Value)| {
        let value = term["value"].as_str().unwrap_or_default();
        format!(
            "{variable}={}",
            if term["type"] == "uri" { value.rsplit(['/', '#']).next().unwrap_or(value) } else { value }
        )
    };
    rows.as_array()
        .into_iter()
        .flatten()
        .map(move |row| row.as_object().into_iter().flatten().map(cell).collect::<Vec<_>>().join(" "))
}
