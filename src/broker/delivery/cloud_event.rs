//! A notification as a structured [CloudEvent](https://cloudevents.io/).
//!
//! This is the form in which pulls, streams, queries and JSON webhooks all give a notification.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use crate::engine::access::{Cleared, Policy};
use crate::engine::formats::{Format, RdfSyntax, text};
use crate::model::{AccessAttributes, Aspect, Content, Id, Kind, Label, QueuedNotification, RecordChange, Topic, now};

/// What a consumer gets: a CloudEvent in JSON.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = Notification)]
pub struct CloudEvent {
    #[schema(examples("1.0"))]
    specversion: &'static str,
    /// The notification's id, which is the same on each retry. Use it to acknowledge the notification, and to drop
    /// duplicates.
    pub id: String,
    /// `infod.event`, `infod.route.added`, `infod.route.changed`, `infod.route.removed`, `infod.registry.changed`,
    /// `infod.demand.added`, `infod.demand.changed`, `infod.demand.removed`, `infod.vocabulary.found`,
    /// `infod.event.recalled`, `infod.queue.dropped`, `infod.claims.lapsing`, `infod.composition.trouble`, `infod.pattern.trouble` or
    /// `infod.ping`.
    #[schema(examples("infod.event"))]
    r#type: &'static str,
    /// The URL of the data source, composition, subscription, standing query or consumer that the notification comes
    /// from.
    source: String,
    /// When the event happened, as stated by its publisher.
    #[schema(format = DateTime)]
    time: String,
    /// The subscription that matched. It is absent if the notification does not come from a subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    subscription: Option<Id>,
    /// The consumer that the notification is for, since one endpoint may serve many. It is absent in the answer to a
    /// query that names no consumer.
    #[serde(skip_serializing_if = "Option::is_none")]
    consumer: Option<Id>,
    /// A keyed record's key, or the values of an alert's `by`.
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    /// For a keyed record or an alert: `added`, `changed` or `removed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<&'static str>,
    /// How many notifications the subscription's `throttle` has held back since the last one. It is absent for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    suppressed: Option<u32>,
    /// The URL of the vocabulary that `data` is a record of, if the subscription has `deliver_as`.
    #[serde(skip_serializing_if = "Option::is_none")]
    dataschema: Option<String>,
    /// The event's precision. `precision`, `accuracy`, `importance` and `trust` are numbers written as text, and are
    /// present only if the publisher states them.
    #[serde(skip_serializing_if = "Option::is_none")]
    precision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accuracy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    importance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trust: Option<String>,
    /// The event's id, as it was returned to the publisher.
    #[schema(value_type = Id)]
    eventid: String,
    /// The `type` of the CloudEvent that was published, if the event came as one.
    #[serde(skip_serializing_if = "Option::is_none")]
    origintype: Option<String>,
    /// That CloudEvent's `source`.
    #[serde(skip_serializing_if = "Option::is_none")]
    originsource: Option<String>,
    /// That CloudEvent's `id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    originid: Option<String>,
    /// The publisher's trace, as in W3C Trace Context.
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tracestate: Option<String>,
    classification: String,
    /// The whole label, as JSON text.
    label: String,
    datacontenttype: String,
    /// The content: a record as an object, RDF as it was published, SPARQL JSON results from a SELECT, or Turtle from a
    /// CONSTRUCT.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    data: Option<Box<RawValue>>,
    /// The content in base64. It replaces `data` for a payload that is not text, and for a consumer that asks for
    /// original bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    data_base64: Option<String>,
    /// The URL of an information object's payload. Fetching it needs a token that passes the event's label.
    #[serde(skip_serializing_if = "Option::is_none")]
    payloadurl: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payloadtype: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payloadname: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payloadsize: Option<usize>,
    /// The payload itself in base64, unless the consumer asks for links.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<String>,
}

/// The URL from which the payload of a notification's information object is fetched.
pub fn payload_url(queued: &QueuedNotification, consumer: Option<&Id>, public_url: &str) -> String {
    format!(
        "{public_url}/v1/events/{}/payload{}",
        queued.id.event,
        consumer.map(|id| format!("?consumer={id}")).unwrap_or_default()
    )
}

impl CloudEvent {
    /// The whole CloudEvent. With `is_exact`, the data is always in base64, so that no byte of it changes.
    pub fn new(
        queued: &Cleared<QueuedNotification>,
        consumer: Option<&Id>,
        is_exact: bool,
        public_url: &str,
        policy: &Policy,
    ) -> Self {
        let payload = queued.attachment.as_ref().and_then(|it| it.bytes.as_ref()).map(|bytes| STANDARD.encode(bytes));
        let content = &queued.data;
        let attributes = Self { payload, ..Self::attributes(queued, consumer, public_url, policy) };
        match (!is_exact).then(|| as_json(content)).flatten() {
            Some(data) => {
                Self { datacontenttype: text::without_charset(&content.media_type), data: Some(data), ..attributes }
            }
            None => Self { data_base64: Some(STANDARD.encode(&content.bytes)), ..attributes },
        }
    }

    /// The CloudEvent's attributes alone, without data or payload.
    pub fn attributes(
        queued: &Cleared<QueuedNotification>,
        consumer: Option<&Id>,
        public_url: &str,
        policy: &Policy,
    ) -> Self {
        let AccessAttributes { label, kind, source, subscription, .. } = &queued.attributes;
        let attachment = queued.attachment.as_deref();
        let [precision, accuracy, importance, trust] = Aspect::ALL.map(|aspect| queued.quality.get(&aspect).cloned());
        let inherited =
            |wanted| queued.inherited_attributes().find(|(name, _)| *name == wanted).map(|it| it.1.to_owned());
        Self {
            origintype: inherited("origintype"),
            originsource: inherited("originsource"),
            originid: inherited("originid"),
            traceparent: inherited("traceparent"),
            tracestate: inherited("tracestate"),
            precision,
            accuracy,
            importance,
            trust,
            specversion: "1.0",
            id: queued.id.to_string(),
            r#type: kind.cloud_type(),
            source: kind.origin().url(public_url, source),
            time: queued.time.to_string(),
            subscription: subscription.as_ref().map(|(id, _)| id.clone()),
            consumer: consumer.cloned(),
            subject: queued.subject.clone(),
            topic: queued.topic.as_ref().map(Topic::to_string),
            change: queued.change.map(RecordChange::name),
            // An integer of CloudEvents has 32 bits and a sign.
            suppressed: Some(queued.suppressed.min(i32::MAX as u64) as u32).filter(|count| *count > 0),
            dataschema: queued.data_schema.as_ref().map(|id| Kind::Vocabulary.url(public_url, id)),
            eventid: queued.id.event.to_string(),
            classification: policy.classification(label).to_owned(),
            label: label.json().to_owned(),
            datacontenttype: queued.data.media_type.clone(),
            data: None,
            data_base64: None,
            payloadurl: attachment.map(|_| payload_url(queued, consumer, public_url)),
            payloadtype: attachment.map(|it| it.media_type.clone()),
            payloadname: attachment.and_then(|it| it.name.clone()),
            payloadsize: attachment.map(|it| it.size),
            payload: None,
        }
    }

    /// The `infod.ping` event, which tests an endpoint.
    pub fn ping(id: &str, consumer: &Id, public_url: &str, policy: &Policy) -> Self {
        let label = Label::default();
        Self {
            specversion: "1.0",
            id: id.to_owned(),
            r#type: "infod.ping",
            source: Kind::Consumer.url(public_url, consumer),
            time: now().to_string(),
            consumer: Some(consumer.clone()),
            eventid: id.to_owned(),
            classification: policy.classification(&label).to_owned(),
            label: label.json().to_owned(),
            datacontenttype: "application/json".to_owned(),
            data: RawValue::from_string("{}".to_owned()).ok(),
            ..Self::default()
        }
    }
}

/// The value of `data`: JSON as itself, and other text as a string. Returns `None` if the content needs base64.
///
/// An opaque payload counts as text only if decoding changes no byte of it.
fn as_json(content: &Content) -> Option<Box<RawValue>> {
    let format = Format::of(&content.media_type).ok()?;
    let text = text::decode(content).ok()?;
    match format {
        Format::Json | Format::Rdf(RdfSyntax::JsonLd) => RawValue::from_string(text.into_owned()).ok(),
        Format::Opaque
            if !text::essence(&content.media_type).starts_with("text/") || text.as_bytes() != content.bytes =>
        {
            None
        }
        _ => to_raw_value(&text).ok(),
    }
}
