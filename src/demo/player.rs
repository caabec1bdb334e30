//! Plays a scenario's steps as an ordinary client, and tells what comes of each.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method};
use serde_json::Value;

use super::receiver::{Arrival, Receiver};
use super::scenario::{Example, Scenario, Step};
use crate::access::Tokens;
use crate::delivery::Secret;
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
    /// For each consumer, the steps that notified it.
    received: BTreeMap<String, Vec<String>>,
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
            "{}\nThe gateway is at {}, and the webhook receiver at {}.",
            scenario.title, self.gateway, self.receiver.url
        ))?;
        for step in &scenario.steps {
            self.step(&scenario, step).await.map_err(|error| error.within(&step.request))?;
        }
        self.say("\nWho received what")?;
        for (consumer, events) in std::mem::take(&mut self.received) {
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
        let roles =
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
        let response =
            request.bearer_auth(self.tokens.issue(&step.by, roles, PATIENCE)?).send().await.map_err(Error::internal)?;
        let status = response.status();
        let answer: Value =
            serde_json::from_slice(&response.bytes().await.map_err(Error::internal)?).unwrap_or_default();
        let file =
            step.file.as_ref().or(step.with.values().next()).map(|name| format!(" < {name}")).unwrap_or_default();
        self.say(&format!("  {}: {}{file} → {}", step.by, step.request, status.as_u16()))?;
        if !status.is_success() {
            return Err(Error::invalid(answer["detail"].as_str().unwrap_or_default()));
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
            json.insert(field.clone(), self.example.text(name)?.into());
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
        let notification: Value = serde_json::from_slice(&arrival.body).map_err(Error::internal)?;
        let what = match notification["data"]["results"]["bindings"].as_array() {
            Some(rows) => rows.iter().map(solution).collect::<Vec<_>>().join("; "),
            None => notification["datacontenttype"].as_str().unwrap_or_default().to_owned(),
        };
        self.say(&format!("    {consumer} receives {what}, signed, by subscription {}", notification["subscription"]))?;
        self.received
            .entry(consumer.clone())
            .or_default()
            .push(step.file.clone().unwrap_or_else(|| step.request.clone()));
        Ok(())
    }
}

/// A row of SPARQL JSON results, with IRIs cut to their last part.
fn solution(row: &Value) -> String {
    let cells = row.as_object().into_iter().flatten().map(|(variable, term)| {
        let value = term["value"].as_str().unwrap_or_default();
        format!(
            "{variable}={}",
            if term["type"] == "uri" { value.rsplit(['/', '#']).next().unwrap_or(value) } else { value }
        )
    });
    cells.collect::<Vec<_>>().join(" ")
}
