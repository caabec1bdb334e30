//! Demand-based publishing: the gateway subscribes to a publisher, and pauses that while nobody listens.
//!
//! How each subscription stands is in the database, so any gateway can take its next step, and one at a time does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Client;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::envelope::text_of;
use super::part::Part;
use super::{address, in_proportion_to};
use crate::broker::delivery::Settings;
use crate::broker::replica::Replica;
use crate::engine::formats::markup::{element, text_element};
use crate::engine::formats::soap::{self, WSN_ACTION};
use crate::engine::formats::xml;
use crate::engine::routing::Snapshot;
use crate::model::{
    Content, EndpointReference, Error, ErrorKind, Id, Key, Kind, Limits, Position, Registration, Result, SoapVersion,
    Timestamp, Topics, excerpt, now,
};
use crate::runtime::outgoing::{AddressGuard, causes, start_of};
use crate::runtime::workers;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const LEASE: Duration = Duration::from_secs(20);
/// What the gateway asks for, so that a subscription that it loses track of ends by itself.
const TERM: Duration = Duration::from_secs(600);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MAX_TRIES_TO_UNSUBSCRIBE: u32 = 5;
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub struct DemandSubscriber {
    replica: Arc<Replica>,
    client: Client,
    guard: AddressGuard,
    public_url: String,
    /// Worked out once for each position of the registry.
    wants: Mutex<(Position, Arc<BTreeMap<Key, Want>>)>,
}

/// A demand-based publisher.
#[derive(Clone)]
struct Want {
    source: Id,
    registration: Registration,
    is_in_demand: bool,
}

/// This is stored: add fields with defaults, and never rename one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    /// That of the subscription, once there is one.
    manager: Option<EndpointReference>,
    version: SoapVersion,
    is_paused: bool,
    renew_at: Option<Timestamp>,
    ends: Option<Timestamp>,
    failures: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Subscribe,
    Renew,
    PauseSubscription,
    ResumeSubscription,
    Unsubscribe,
}

/// What a response says of the subscription.
struct Terms {
    manager: Option<EndpointReference>,
    /// `None` if it does not end.
    length: Option<Duration>,
}

impl State {
    fn next(&self, want: Option<&Want>) -> Option<Step> {
        let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= now());
        Some(match want {
            None => Step::Unsubscribe,
            Some(_) if self.manager.is_none() || is_due(self.ends) => Step::Subscribe,
            Some(_) if is_due(self.renew_at) => Step::Renew,
            Some(want) if want.is_in_demand != self.is_paused => return None,
            Some(_) if self.is_paused => Step::ResumeSubscription,
            Some(_) => Step::PauseSubscription,
        })
    }

    fn take_term(&mut self, length: Option<Duration>) {
        let length = length.map(|length| length.clamp(Duration::from_secs(2), 1000 * TERM));
        self.renew_at = length.map(|length| now() + length / 2);
        self.ends = length.map(|length| now() + length);
    }
}

fn wants(snapshot: &Snapshot, limits: &Limits) -> BTreeMap<Key, Want> {
    let on_demand = snapshot.registrations().filter(|(_, registration)| registration.demand_key.is_some());
    let wants = on_demand.map(|(source, registration)| {
        let is_in_demand = snapshot.is_in_demand(source, registration, limits);
        (source.meta.key, Want { source: source.meta.id.clone(), registration: registration.clone(), is_in_demand })
    });
    wants.collect()
}

/// A fault is an error, which is `NotFound` if the publisher does not know the subscription.
fn terms(answer: &Content) -> Result<Terms> {
    let text = text_of(answer, &Limits::DEFAULT)?;
    let document = xml::parse_without_doctype(&text)?;
    let body = Part(document.root_element()).child("Body").and_then(|body| body.children().next());
    let body = body.ok_or_else(|| Error::invalid("the answer is no SOAP response"))?;
    if body.name() == "Fault" {
        let is_unknown = body.0.descendants().any(|node| node.tag_name().name() == "ResourceUnknownFault");
        let reason = body.child("faultstring").or_else(|| body.child("Reason")?.child("Text")).map(Part::own_text);
        let detail = format!("the publisher answered with a fault: {}", excerpt(&reason.unwrap_or_default(), 200));
        return Err(Error::new(if is_unknown { ErrorKind::NotFound } else { ErrorKind::Invalid }, detail));
    }
    let time = |name| body.child(name).map(Part::time).transpose();
    // The two clocks may differ.
    let start = time("CurrentTime")?.flatten().unwrap_or_else(now);
    let length = |end: Timestamp| end.duration_since(start).try_into().unwrap_or_default();
    Ok(Terms {
        manager: body.child("SubscriptionReference").map(address::endpoint).transpose()?,
        length: time("TerminationTime")?.map_or(Some(TERM), |end| end.map(length)),
    })
}

impl DemandSubscriber {
    pub fn new(replica: Arc<Replica>, settings: &Settings) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            replica,
            client: settings.outgoing.guarded_client(TIME_LIMIT)?,
            guard: settings.outgoing.guard.clone(),
            public_url: settings.public_url.clone(),
            wants: Mutex::default(),
        }))
    }

    async fn wants(&self, snapshot: Arc<Snapshot>) -> Result<Arc<BTreeMap<Key, Want>>> {
        let mut known = self.wants.lock().await;
        let limits = self.replica.limits;
        if known.0 < snapshot.position {
            *known = workers::run_unqueued(move || Ok((snapshot.position, wants(&snapshot, &limits).into()))).await?;
        }
        Ok(Arc::clone(&known.1))
    }

    /// Starts each step that is due, in a task of its own, so that a publisher who hangs holds up no other.
    pub async fn run_due_steps(self: &Arc<Self>) -> Result<()> {
        // In this order, a row is never newer than the registry, and so never taken for a deleted source's.
        let rows = self.replica.store.demands().await?;
        let wants = self.wants(self.replica.fresh().await?).await?;
        let mut due: BTreeSet<_> = wants.keys().copied().collect();
        for row in rows {
            let state: State = serde_json::from_str(&row.state).map_err(Error::internal)?;
            match row.is_free && state.next(wants.get(&row.source)).is_some() {
                true => due.insert(row.source),
                false => due.remove(&row.source),
            };
        }
        for source in due {
            let Some(state) = self.replica.store.lease_demand(source, LEASE).await? else { continue };
            let state = serde_json::from_str(&state).map_err(Error::internal)?;
            let want = wants.get(&source).cloned();
            // The store logs a failure, and the step is taken again when the lease ends.
            tokio::spawn(Arc::clone(self).advance(source, state, want));
        }
        Ok(())
    }

    async fn advance(self: Arc<Self>, source: Key, mut state: State, want: Option<Want>) -> Result<()> {
        let step = state.next(want.as_ref());
        let outcome = match step {
            Some(step) => self.take(step, &mut state, want.as_ref()).await,
            None => Ok(()),
        };
        state.failures = if outcome.is_ok() { 0 } else { state.failures.saturating_add(1) };
        if let Err(error) = &outcome {
            let source = want.as_ref().map(|want| want.source.as_str());
            tracing::warn!(source, ?step, %error, "a demand-based publisher failed, and is tried again");
            if error.kind == ErrorKind::NotFound {
                state.manager = None;
            }
        }
        let is_over = want.is_none() && (state.manager.is_none() || state.failures >= MAX_TRIES_TO_UNSUBSCRIBE);
        // None after a success, and then 1, 2, 4 seconds and so on.
        let pause = Duration::from_secs((1 << state.failures.min(8)) / 2).min(LONGEST_PAUSE);
        let state = (!is_over).then(|| serde_json::json!(state).to_string());
        self.replica.store.release_demand(source, state.as_deref(), pause).await
    }

    async fn take(&self, step: Step, state: &mut State, want: Option<&Want>) -> Result<()> {
        if let (Step::Subscribe, Some(Want { source, registration, .. })) = (step, want) {
            let to = registration.publisher.clone().unwrap_or_default();
            let terms = self.ask(&to, registration.version, step, &self.subscription(source, registration)?).await?;
            let manager = terms.manager.ok_or_else(|| Error::invalid("the answer has no SubscriptionReference"))?;
            *state = State { manager: Some(manager), version: registration.version, ..State::default() };
            state.take_term(terms.length);
            return Ok(());
        }
        let Some(manager) = &state.manager else { return Ok(()) };
        let content = if step == Step::Renew { text_element("wsnt:TerminationTime", &term()) } else { String::new() };
        let terms = self.ask(manager, state.version, step, &content).await?;
        match step {
            Step::Renew => state.take_term(terms.length),
            Step::Unsubscribe => state.manager = None,
            _ => state.is_paused = step == Step::PauseSubscription,
        }
        Ok(())
    }

    /// The content of a `Subscribe`.
    fn subscription(&self, source: &Id, registration: &Registration) -> Result<String> {
        let key = registration.demand_key.as_deref().unwrap_or_default();
        let address = format!("{}?key={key}", soap::address_of(&self.public_url, Kind::Source, source));
        let topics = registration.topics.as_deref().map(str::parse::<Topics>).transpose()?;
        let filter = topics
            .map(|topics| element("wsnt:Filter", &soap::topic_element("wsnt:TopicExpression", &topics.0.concat())));
        let consumer = soap::reference("wsnt:ConsumerReference", &address);
        Ok(consumer + &filter.unwrap_or_default() + &text_element("wsnt:InitialTerminationTime", &term()))
    }

    async fn ask(&self, to: &EndpointReference, version: SoapVersion, step: Step, content: &str) -> Result<Terms> {
        let port = if step == Step::Subscribe { "NotificationProducer" } else { "SubscriptionManager" };
        let action = format!("{WSN_ACTION}{port}/{step:?}Request");
        let id = format!("urn:uuid:{}", Id::generate());
        let envelope = soap::envelope(
            version,
            &action,
            &soap::addressing_headers(to, &id),
            &element(&format!("wsnt:{step:?}"), content),
        );
        let request = self.client.post(self.guard.parse(&to.address)?).header("content-type", envelope.media_type);
        let request =
            soap::action_header(version, &action).into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let mut response =
            request.body(envelope.bytes).send().await.map_err(|error| Error::invalid(causes(&error.without_url())))?;
        let media_type =
            response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
        let answer = Content::new(media_type.to_owned(), start_of(&mut response, MAX_ANSWER_BYTES).await);
        match (in_proportion_to(answer.bytes.len(), || terms(&answer)), response.status()) {
            (_, status) if status.is_success() && answer.bytes.is_empty() => {
                Ok(Terms { manager: None, length: Some(TERM) })
            }
            (Ok(_), status) if !status.is_success() => Err(Error::invalid(format!("the publisher answered {status}"))),
            (terms, status) => terms.map_err(|error| error.within(status)),
        }
    }
}

fn term() -> String {
    format!("PT{}S", TERM.as_secs())
}
