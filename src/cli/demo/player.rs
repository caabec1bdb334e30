//! Playing a scenario's steps as an ordinary client, and printing what comes of each.

use std::collections::BTreeMap;
use std::io::Write;
use std::mem::discriminant;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::network::DemoNetwork;
use super::receiver::{ReceivedRequest, WebhookReceiver};
use super::scenario::{CastMember, Example, MANIFESTS, Scenario, Step};
use crate::cli::client::apply::apply;
use crate::cli::client::manifest::Manifest;
use crate::cli::client::outcome::Applied;
use crate::cli::client::{ApiRequest, Client, Credential, TlsFiles, apply, error_kind};
use crate::engine::formats::xml;
use crate::model::{Aspect, Content, EntryName, Error, Kind, Result, WebhookSecret};

/// How long to wait for an expected notification, or for the gateways to exchange their subscriptions.
const MAX_WAIT: Duration = Duration::from_secs(10);
/// How long to listen for a notification that should not come.
const QUIET_PERIOD: Duration = Duration::from_millis(150);

/// Plays one scenario once, and fails at the first step that does not go as the scenario says.
pub struct Player<'a> {
    example: &'a Example,
    scenario: &'a Scenario,
    manifests: Vec<Manifest>,
    network: &'a DemoNetwork,
    receiver: WebhookReceiver,
    /// Each consumer's secret, to verify signatures with.
    secrets: BTreeMap<String, WebhookSecret>,
    /// For each consumer, how many notifications it got, by the name of the published file or the kind of message.
    received: BTreeMap<String, IndexMap<String, usize>>,
    /// The items of the last answer that had some.
    listed: Vec<Value>,
    out: &'a mut dyn Write,
}

impl<'a> Player<'a> {
    pub fn new(
        example: &'a Example,
        scenario: &'a Scenario,
        network: &'a DemoNetwork,
        receiver: WebhookReceiver,
        out: &'a mut dyn Write,
    ) -> Result<Self> {
        let mut manifests = example.manifests(scenario)?;
        for (id, path) in &scenario.webhooks {
            let name = EntryName::new(Kind::Consumer, id)?;
            let consumer = manifests.iter_mut().find(|manifest| manifest.name == name);
            let spec = &mut consumer.ok_or_else(|| missing_manifest(&name).in_field("webhooks"))?.spec;
            spec.insert("endpoint".to_owned(), json!({"url": format!("{}/{path}", receiver.url)}));
        }
        for Manifest { name, spec, .. } in &mut manifests {
            if let Some(input) = spec.get_mut("input").filter(|input| input.get("url").is_some()) {
                input["url"] = receiver.feed_url(&name.id).into();
                input["every"] = "PT1S".into();
            }
        }
        Ok(Self {
            example,
            scenario,
            manifests,
            network,
            receiver,
            secrets: BTreeMap::new(),
            received: BTreeMap::new(),
            listed: Vec::new(),
            out,
        })
    }

    fn say(&mut self, line: &str) -> Result<()> {
        writeln!(self.out, "{line}").map_err(Error::internal)
    }

    pub async fn play(mut self) -> Result<()> {
        let scenario = self.scenario;
        self.say(&format!(
            "{}\nThe gateway is at {}, and the webhook receiver, which checks each signature, at {}.",
            scenario.title,
            self.network.gateway(None)?.1.url,
            self.receiver.url
        ))?;
        for (index, step) in scenario.steps.iter().enumerate() {
            self.step(step).await.map_err(|error| error.within(format_args!("step {}", index + 1)))?;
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

    async fn step(&mut self, step: &Step) -> Result<()> {
        if let Some(words) = &step.say {
            self.say(&format!("\n{words}"))?;
        }
        let member = self.scenario.cast.get(&step.by);
        let member = member.ok_or_else(|| Error::invalid(format!("`{}` is not in the cast", step.by)))?;
        let client = self.network.gateway(step.at.as_deref())?.1.client(&step.by, member.claims())?;
        let started = Instant::now();
        while step.notifies.is_some() && !self.network.is_settled().await? && started.elapsed() < MAX_WAIT {
            tokio::time::sleep(QUIET_PERIOD).await;
        }
        let has_more = step.file.is_some() || step.json.is_some() || step.show;
        match &step.request {
            None if let Some(subscription) = &step.direct => self.send_direct(step, subscription).await?,
            None if let Some(source) = &step.feed => self.change_feed(step, source).await?,
            Some(request) if step.apply.is_empty() && step.without.is_empty() => {
                self.request(&client, step, request).await.map_err(|error| error.within(request))?;
            }
            None if !step.apply.is_empty() && !has_more => self.apply(&client, step).await?,
            _ => {
                return Err(Error::invalid(
                    "a step has either `apply` and perhaps `without`, or `request` and perhaps `file`, `json` and `show`",
                ));
            }
        }
        match &step.notifies {
            Some(expected) => self.expect_notifications(step, expected).await,
            None => Ok(()),
        }
    }

    async fn apply(&mut self, client: &Client, step: &Step) -> Result<()> {
        let chosen = |name: &String| {
            let name: EntryName = name.parse()?;
            let mut manifest =
                self.manifests.iter().find(|it| it.name == name).ok_or_else(|| missing_manifest(&name))?.clone();
            manifest.spec.retain(|field, _| !step.without.contains(field));
            Ok(manifest)
        };
        let manifests = step.apply.iter().map(chosen).collect::<Result<Vec<_>>>()?;
        let report = |name: &EntryName, result: Result<Applied>| match (result, step.refused) {
            (Ok(applied), None) => {
                self.say(&format!("  {}: apply {name} → {}", step.actor(), applied.outcome))?;
                applied.secret.map_or(Ok(()), |secret| self.register_secret(&name.id, &secret))
            }
            (Err(error), Some(status)) if discriminant(&error.kind) == discriminant(&error_kind(status, None)) => {
                self.say(&format!("  {}: apply {name} → {status}\n    {error}", step.actor()))
            }
            (Ok(_), Some(_)) => Err(Error::invalid("it is not refused").within(name)),
            (Err(error), _) => Err(Error::invalid(error)),
        };
        apply(client, &manifests, apply::Options::default(), report).await
    }

    fn register_secret(&mut self, consumer: &str, secret: &str) -> Result<()> {
        self.secrets.insert(consumer.to_owned(), secret.parse()?);
        self.received.entry(consumer.to_owned()).or_default();
        Ok(())
    }

    async fn request(&mut self, client: &Client, step: &Step, request: &str) -> Result<()> {
        let (method, path) =
            request.split_once(' ').ok_or_else(|| Error::invalid("`request` is a method and a path"))?;
        let call =
            ApiRequest::new(method.parse().map_err(Error::invalid)?, format!("/{}", path.trim_start_matches('/')));
        let reply = client.exchange(&self.body(step)?.into_iter().fold(call, ApiRequest::body)).await?;
        let status = reply.status;
        let text = String::from_utf8_lossy(&reply.content.bytes);
        let answer = text.parse::<Value>().unwrap_or_default();
        let envelope = xml::parse_without_doctype(&text).ok();
        let elements =
            |name| envelope.iter().flat_map(|it| it.descendants()).filter(move |it| it.tag_name().name() == name);
        let file = step.file.as_ref().map(|name| format!(" < {name}")).unwrap_or_default();
        self.say(&format!("  {}: {request}{file} → {}", step.actor(), status.as_u16()))?;
        let detail =
            answer["detail"].as_str().or_else(|| elements("Description").next()?.text()).unwrap_or("it is not refused");
        match step.refused {
            Some(expected) if status == expected => self.say(&format!("    {detail}"))?,
            None if status.is_success() => {}
            _ => return Err(Error::invalid(detail)),
        }
        answer["items"].as_array().into_iter().for_each(|items| self.listed.clone_from(items));
        if step.show {
            for payload in elements("Message").filter_map(|message| message.first_element_child()) {
                self.say(&format!("    {}", &text[payload.range()]))?;
                let point = path.rsplit('/').next().unwrap_or_default().to_owned();
                *self.received.entry(point).or_default().entry("messages".to_owned()).or_default() += 1;
            }
            for item in answer["items"].as_array().into_iter().flatten() {
                let chosen =
                    |names: &Vec<String>| names.iter().map(|name| (name.clone(), item[name].clone())).collect();
                self.say(&format!("    {}", step.fields.as_ref().map_or_else(|| item.clone(), chosen)))?;
            }
            solutions(&answer["results"]["bindings"]).try_for_each(|row| self.say(&format!("    {row}")))?;
        }
        if let (Some(consumer), Some(secret)) = (answer["id"].as_str(), answer["secret"].as_str()) {
            self.register_secret(consumer, secret)?;
        }
        Ok(())
    }

    /// Sends a file straight to a consumer. It refuses any address but the receiver's, so a demo posts to no other
    /// host.
    async fn send_direct(&mut self, step: &Step, subscription: &str) -> Result<()> {
        let (Some(name), Some(content)) = (&step.file, self.body(step)?) else {
            return Err(Error::invalid("`direct` needs a `file`"));
        };
        let demand = self.listed.iter().find(|demand| demand["subscription"] == subscription);
        let address = demand.and_then(|demand| demand["addresses"][0].as_str()).unwrap_or_default().to_owned();
        let path = address.strip_prefix(&self.receiver.url).filter(|path| path.starts_with('/'));
        let path = path.ok_or_else(|| {
            Error::invalid(format!("no demand of `{subscription}` was listed with an address at the receiver"))
        })?;
        let direct_client = Client::new(&self.receiver.url, Credential::Token(String::new()), &TlsFiles::default())?;
        direct_client.send(&ApiRequest::post(path, content)).await?;
        let arrival = self.receiver.requests.recv().await.ok_or_else(|| Error::internal("the receiver has ended"))?;
        self.say(&format!(
            "  {}: POST {address} < {name}\n    {} receives {} bytes, past the gateway",
            step.by,
            arrival.endpoint,
            arrival.body.len()
        ))?;
        *self.received.entry(arrival.endpoint).or_default().entry(name.clone()).or_default() += 1;
        Ok(())
    }

    async fn change_feed(&mut self, step: &Step, source: &str) -> Result<()> {
        let name = step.file.as_ref().ok_or_else(|| Error::invalid("`feed` needs a `file`"))?;
        let fetched = tokio::time::timeout(MAX_WAIT, self.receiver.serve(source, self.example.file(name)?)).await;
        fetched.map_err(|_| Error::invalid(format!("no source `{source}` polls a feed")))?;
        self.say(&format!("  {source} polls {} < {name}", self.receiver.feed_url(source)))
    }

    fn body(&self, step: &Step) -> Result<Option<Content>> {
        let Some(json) = &step.json else {
            let file = step.file.as_ref().map(|name| self.example.file(name)).transpose()?;
            return Ok(file.map(|it| Content { media_type: step.media_type.clone().unwrap_or(it.media_type), ..it }));
        };
        let text = Value::from(json.clone()).to_string().replace("{receiver}", &self.receiver.url);
        let (own, _) = self.network.gateway(step.at.as_deref())?;
        let claims = self.scenario.cast.get(&step.by).map(CastMember::claims).unwrap_or_default();
        Ok(Some(Content::new("application/json", self.network.expand_placeholders(text, own, claims)?)))
    }

    /// Prints the notifications that arrive, and fails unless they are for exactly the `expected` consumers.
    async fn expect_notifications(&mut self, step: &Step, expected: &[String]) -> Result<()> {
        let mut requests = Vec::new();
        let timeout = |count: usize| if count < expected.len() { MAX_WAIT } else { QUIET_PERIOD };
        while let Ok(Some(arrival)) = tokio::time::timeout(timeout(requests.len()), self.receiver.requests.recv()).await
        {
            requests.push(arrival);
        }
        requests.sort_by(|a, b| a.consumer.cmp(&b.consumer));
        for arrival in &requests {
            self.print_notification(step, arrival)?;
        }
        if requests.is_empty() {
            self.say("    nobody is notified")?;
        }
        let mut expected = expected.to_vec();
        expected.sort();
        if requests.iter().map(|arrival| &arrival.consumer).ne(&expected) {
            return Err(Error::invalid(format!("the scenario expects notifications for [{}]", expected.join(", "))));
        }
        Ok(())
    }

    fn print_notification(&mut self, step: &Step, arrival: &ReceivedRequest) -> Result<()> {
        let consumer = &arrival.consumer;
        if !self.secrets.get(consumer).is_some_and(|secret| arrival.is_signed_with(secret)) {
            return Err(Error::invalid(format!("what `{consumer}` received is not signed with its secret")));
        }
        let notification = &arrival.notification;
        let endpoint = &arrival.endpoint;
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

fn missing_manifest(name: &EntryName) -> Error {
    Error::invalid(format!("{MANIFESTS} has no {name}"))
}

fn summary(notification: &Value) -> String {
    let data = &notification["data"];
    let text = |name: &str| notification[name].as_str().unwrap_or_default();
    let joined = |rows: &Value| solutions(rows).collect::<Vec<_>>().join("; ");
    match text("type") {
        "infod.registry.changed" => {
            format!("a changed result: + [{}] − [{}]", joined(&data["added"]), joined(&data["removed"]))
        }
        "infod.event" if data["results"].is_object() => joined(&data["results"]["bindings"]),
        "infod.event" if text("datacontenttype") != "application/json" => text("datacontenttype").to_owned(),
        "infod.event" => {
            let quality = Aspect::ALL.map(Aspect::name).into_iter().filter(|name| !text(name).is_empty());
            let quality: String = quality.map(|name| format!(", {name} {}", text(name))).collect();
            format!("{} {data}{quality}", text("change")).trim_start().to_owned()
        }
        notice => format!("{notice} {data}"),
    }
}

/// Formats rows of SPARQL JSON results, with IRIs cut to their last part.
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
