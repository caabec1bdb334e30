//! Demand-based publishing: the gateway subscribes to a publisher, and pauses that subscription while nobody listens.
//!
//! The registry says which publishers are demand-based, and whether each is in demand. The database has one row for
//! each, with the state of the gateway's subscription there. [`DemandSubscriber::run_due_steps`] compares the two, and
//! sends the one request that brings them closer: Subscribe, Renew, Pause, Resume or Unsubscribe. A step that fails is
//! retried with exponential backoff.
//!
//! A gateway takes a lease on the row before a step. So any gateway can take the next step, and only one at a time
//! does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::address;
use super::blocking::block_if_large;
use super::element::Element;
use super::envelope::decode_checked;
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
use crate::runtime::outgoing::{HttpClient, causes, start_of};
use crate::runtime::workers;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a gateway has a publisher's row to itself. It is longer than a request may take.
const LEASE: Duration = Duration::from_secs(20);
/// How long a subscription is asked to last, so that one which the gateway loses track of ends by itself.
const REQUESTED_DURATION: Duration = Duration::from_secs(600);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_UNSUBSCRIBE_ATTEMPTS: u32 = 5;
const MAX_RESPONSE_BYTES: usize = 64 << 10;

/// Keeps the gateway's subscriptions at demand-based publishers in step with the registry.
pub struct DemandSubscriber {
    replica: Arc<Replica>,
    client: HttpClient,
    public_url: String,
    /// Computed once for each position of the registry.
    publishers: Mutex<PublishersAt>,
}

/// The demand-based publishers at one position of the registry, by the key of their data source.
#[derive(Default)]
struct PublishersAt {
    position: Position,
    by_source: Arc<BTreeMap<Key, DemandPublisher>>,
}

/// A demand-based publisher, as the registry has it.
#[derive(Clone)]
struct DemandPublisher {
    source: Id,
    registration: Registration,
    is_in_demand: bool,
}

/// The state of the gateway's subscription at one publisher. It is stored as JSON: add fields with defaults, and never
/// rename one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SubscriptionState {
    /// The address at which the subscription is managed, once there is a subscription.
    manager: Option<EndpointReference>,
    version: SoapVersion,
    is_paused: bool,
    renew_at: Option<Timestamp>,
    ends: Option<Timestamp>,
    failures: u32,
}

/// A request to a publisher. The variants' names are sent as the names of the SOAP elements.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Subscribe,
    Renew,
    PauseSubscription,
    ResumeSubscription,
    Unsubscribe,
}

/// What a publisher's response says about the subscription.
struct SubscriptionTerms {
    manager: Option<EndpointReference>,
    /// How long the subscription lasts, or `None` if it does not end.
    length: Option<Duration>,
}

impl SubscriptionState {
    /// The step that is due, if any. `publisher` is `None` once its registration is gone.
    fn next_step(&self, publisher: Option<&DemandPublisher>) -> Option<Step> {
        let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= now());
        Some(match publisher {
            None => Step::Unsubscribe,
            Some(_) if self.manager.is_none() || is_due(self.ends) => Step::Subscribe,
            Some(_) if is_due(self.renew_at) => Step::Renew,
            Some(publisher) if publisher.is_in_demand != self.is_paused => return None,
            Some(_) if self.is_paused => Step::ResumeSubscription,
            Some(_) => Step::PauseSubscription,
        })
    }

    /// Sets the subscription's end, and schedules its renewal for halfway there.
    fn set_duration(&mut self, length: Option<Duration>) {
        let length = length.map(|length| length.clamp(Duration::from_secs(2), 1000 * REQUESTED_DURATION));
        self.renew_at = length.map(|length| now() + length / 2);
        self.ends = length.map(|length| now() + length);
    }
}

fn find_publishers(snapshot: &Snapshot, limits: &Limits) -> BTreeMap<Key, DemandPublisher> {
    let on_demand = snapshot.registrations().filter(|(_, registration)| registration.demand_key.is_some());
    let publishers = on_demand.map(|(source, registration)| {
        let is_in_demand = snapshot.is_in_demand(source, registration, limits);
        (
            source.meta.key,
            DemandPublisher { source: source.meta.id.clone(), registration: registration.clone(), is_in_demand },
        )
    });
    publishers.collect()
}

/// Reads a publisher's response. A fault becomes an error, which is `NotFound` if the publisher does not know the
/// subscription.
fn parse_response(answer: &Content) -> Result<SubscriptionTerms> {
    let text = decode_checked(answer, &Limits::DEFAULT)?;
    let document = xml::parse_without_doctype(&text)?;
    let body = Element(document.root_element()).child("Body").and_then(|body| body.children().next());
    let body = body.ok_or_else(|| Error::invalid("the answer is no SOAP response"))?;
    if body.name() == "Fault" {
        let is_unknown = body.0.descendants().any(|node| node.tag_name().name() == "ResourceUnknownFault");
        let reason = body.child("faultstring").or_else(|| body.child("Reason")?.child("Text")).map(Element::own_text);
        let detail = format!("the publisher answered with a fault: {}", excerpt(&reason.unwrap_or_default(), 200));
        return Err(Error::new(if is_unknown { ErrorKind::NotFound } else { ErrorKind::Invalid }, detail));
    }
    let time = |name| body.child(name).map(Element::time).transpose();
    // The publisher's clock may differ from ours, so the duration is measured from the time that it states.
    let start = time("CurrentTime")?.flatten().unwrap_or_else(now);
    let length = |end: Timestamp| end.duration_since(start).try_into().unwrap_or_default();
    Ok(SubscriptionTerms {
        manager: body.child("SubscriptionReference").map(address::endpoint).transpose()?,
        length: time("TerminationTime")?.map_or(Some(REQUESTED_DURATION), |end| end.map(length)),
    })
}

impl DemandSubscriber {
    pub fn new(replica: Arc<Replica>, settings: &Settings) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            replica,
            client: settings.outgoing.guarded_client(REQUEST_TIMEOUT)?,
            public_url: settings.public_url.clone(),
            publishers: Mutex::default(),
        }))
    }

    async fn publishers(&self, snapshot: Arc<Snapshot>) -> Result<Arc<BTreeMap<Key, DemandPublisher>>> {
        let mut cached = self.publishers.lock().await;
        let limits = self.replica.limits;
        if cached.position < snapshot.position {
            *cached = workers::run_unqueued(move || {
                Ok(PublishersAt { position: snapshot.position, by_source: find_publishers(&snapshot, &limits).into() })
            })
            .await?;
        }
        Ok(Arc::clone(&cached.by_source))
    }

    /// Starts each step that is due in a task of its own, so that a publisher that hangs holds up no other. The server
    /// calls this periodically.
    pub async fn run_due_steps(self: &Arc<Self>) -> Result<()> {
        // The rows are read before the registry. So a row is never newer than the registry, and is never mistaken for
        // that of a deleted source.
        let rows = self.replica.store.demands().await?;
        let publishers = self.publishers(self.replica.fresh().await?).await?;
        let mut due: BTreeSet<_> = publishers.keys().copied().collect();
        for row in rows {
            let state: SubscriptionState = serde_json::from_str(&row.state).map_err(Error::internal)?;
            match row.is_free && state.next_step(publishers.get(&row.source)).is_some() {
                true => due.insert(row.source),
                false => due.remove(&row.source),
            };
        }
        for source in due {
            let Some(state) = self.replica.store.lease_demand(source, LEASE).await? else { continue };
            let state = serde_json::from_str(&state).map_err(Error::internal)?;
            let publisher = publishers.get(&source).cloned();
            // The store logs a failure, and the step is taken again when the lease ends.
            tokio::spawn(Arc::clone(self).advance(source, state, publisher));
        }
        Ok(())
    }

    /// Takes one step under the lease, and then stores the new state, or deletes it if the subscription is over.
    async fn advance(
        self: Arc<Self>,
        source: Key,
        mut state: SubscriptionState,
        publisher: Option<DemandPublisher>,
    ) -> Result<()> {
        let step = state.next_step(publisher.as_ref());
        let outcome = match step {
            Some(step) => self.perform(step, &mut state, publisher.as_ref()).await,
            None => Ok(()),
        };
        state.failures = if outcome.is_ok() { 0 } else { state.failures.saturating_add(1) };
        if let Err(error) = &outcome {
            let source = publisher.as_ref().map(|publisher| publisher.source.as_str());
            tracing::warn!(source, ?step, %error, "a demand-based publisher failed, and is tried again");
            if error.kind == ErrorKind::NotFound {
                state.manager = None;
            }
        }
        let is_finished =
            publisher.is_none() && (state.manager.is_none() || state.failures >= MAX_UNSUBSCRIBE_ATTEMPTS);
        // The backoff is zero after a success, and 1, 2, 4 seconds and so on after failures.
        let backoff = Duration::from_secs((1 << state.failures.min(8)) / 2).min(MAX_BACKOFF);
        let state = (!is_finished).then(|| serde_json::json!(state).to_string());
        self.replica.store.release_demand(source, state.as_deref(), backoff).await
    }

    /// Sends the request for `step`, and updates `state` from the response.
    async fn perform(
        &self,
        step: Step,
        state: &mut SubscriptionState,
        publisher: Option<&DemandPublisher>,
    ) -> Result<()> {
        if let (Step::Subscribe, Some(DemandPublisher { source, registration, .. })) = (step, publisher) {
            let to = registration.publisher.clone().unwrap_or_default();
            let terms =
                self.send(&to, registration.version, step, &self.subscribe_content(source, registration)?).await?;
            let manager = terms.manager.ok_or_else(|| Error::invalid("the answer has no SubscriptionReference"))?;
            *state = SubscriptionState {
                manager: Some(manager),
                version: registration.version,
                ..SubscriptionState::default()
            };
            state.set_duration(terms.length);
            return Ok(());
        }
        let Some(manager) = &state.manager else { return Ok(()) };
        let content = if step == Step::Renew {
            text_element("wsnt:TerminationTime", &requested_termination())
        } else {
            String::new()
        };
        let terms = self.send(manager, state.version, step, &content).await?;
        match step {
            Step::Renew => state.set_duration(terms.length),
            Step::Unsubscribe => state.manager = None,
            _ => state.is_paused = step == Step::PauseSubscription,
        }
        Ok(())
    }

    /// The content of a `Subscribe`. The consumer's address carries the key with which the publisher authenticates.
    fn subscribe_content(&self, source: &Id, registration: &Registration) -> Result<String> {
        let key = registration.demand_key.as_deref().unwrap_or_default();
        let address = format!("{}?key={key}", soap::address_of(&self.public_url, Kind::Source, source));
        let topics = registration.topics.as_deref().map(str::parse::<Topics>).transpose()?;
        let filter = topics.map(|topics| {
            element(
                "wsnt:Filter",
                &soap::topic_element("wsnt:TopicExpression", &topics.0.concat(), registration.spelling.as_ref()),
            )
        });
        let consumer = soap::reference("wsnt:ConsumerReference", &address);
        Ok(consumer
            + &filter.unwrap_or_default()
            + &text_element("wsnt:InitialTerminationTime", &requested_termination()))
    }

    async fn send(
        &self,
        to: &EndpointReference,
        version: SoapVersion,
        step: Step,
        content: &str,
    ) -> Result<SubscriptionTerms> {
        let port = if step == Step::Subscribe { "NotificationProducer" } else { "SubscriptionManager" };
        let action = format!("{WSN_ACTION}{port}/{step:?}Request");
        let id = format!("urn:uuid:{}", Id::generate());
        let envelope = soap::envelope(
            version,
            &action,
            &soap::addressing_headers(to, &id),
            &element(&format!("wsnt:{step:?}"), content),
        );
        let request = self.client.request(Method::POST, &to.address).await?.header("content-type", envelope.media_type);
        let request =
            soap::action_header(version, &action).into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let mut response =
            request.body(envelope.bytes).send().await.map_err(|error| Error::invalid(causes(&error.without_url())))?;
        let media_type =
            response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
        let answer = Content::new(media_type.to_owned(), start_of(&mut response, MAX_RESPONSE_BYTES).await);
        match (block_if_large(answer.bytes.len(), || parse_response(&answer)), response.status()) {
            (_, status) if status.is_success() && answer.bytes.is_empty() => {
                Ok(SubscriptionTerms { manager: None, length: Some(REQUESTED_DURATION) })
            }
            (Ok(_), status) if !status.is_success() => Err(Error::invalid(format!("the publisher answered {status}"))),
            (terms, status) => terms.map_err(|error| error.within(status)),
        }
    }
}

fn requested_termination() -> String {
    format!("PT{}S", REQUESTED_DURATION.as_secs())
}
