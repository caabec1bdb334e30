//! One notification as the XML of WS-Notification. The sink and the SOAP pull points both use it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::broker::delivery::{MessageContext, payload_url};
use crate::engine::access::Cleared;
use crate::engine::formats::markup::{attribute, element, element_with, text_element};
use crate::engine::formats::soap::{self, FILTER_DIALECT, INFOD, SPARQL_DIALECT, XPATH_DIALECT, reference};
use crate::engine::formats::stanag::write_label;
use crate::engine::schema::xml_form;
use crate::model::{EventKind, Kind, Label, QueuedNotification, Step, Topics, now};

/// The strings of a JSON value that is a string or an array of them.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

/// The element that carries the notification's data: a route notice, or the event's content as XML.
pub(super) fn payload(context: MessageContext<'_>, queued: &QueuedNotification) -> String {
    let change = queued.attributes.kind.name().strip_prefix("infod.route.");
    let role = queued.topic.as_ref().and_then(|topic| topic.path().steps.first());
    if let (Some(change), Some(Step::Name(_, role))) = (change, role) {
        return route_notice(context, role, change, &serde_json::from_slice(&queued.data.bytes).unwrap_or_default());
    }
    let is_a_record = matches!(queued.attributes.kind, EventKind::Published | EventKind::Match);
    let vocabulary = queued.data_schema.as_ref().or(queued.attributes.vocabulary.as_ref().filter(|_| is_a_record));
    xml_form(&queued.data, &queued.id.event, vocabulary.and_then(|id| context.snapshot.vocabulary(id)))
}

/// The element `infod:ROLE`, from the JSON of a route that was added, changed or removed.
fn route_notice(context: MessageContext<'_>, role: &str, change: &str, route: &Value) -> String {
    let mut content = String::new();
    let mut add_references = |field: &str, name: &str, kind: Kind| {
        content.extend(texts(&route[field]).map(|id| reference(name, &kind.url(context.public_url, id))));
    };
    add_references("subscription", "infod:SubscriptionReference", Kind::Subscription);
    add_references("source", "infod:DataSourceEntryReference", Kind::Source);
    add_references("consumer", "infod:ConsumerEntryReference", Kind::Consumer);
    add_references("publisher", "infod:PublisherEntryReference", Kind::Publisher);
    add_references("subscriber", "infod:SubscriberEntryReference", Kind::Subscriber);
    add_references("vocabulary", "infod:VocabularyReference", Kind::Vocabulary);
    content.extend(texts(&route["address"]).map(|address| reference("infod:StaticConsumers", address)));
    let topics = texts(&route["topic"]).filter_map(|text| text.parse::<Topics>().ok()).flat_map(|topics| topics.0);
    content.extend(topics.map(|union| soap::topic_element("wsnt:TopicExpression", &union, None)));
    let prefixes: BTreeMap<_, _> = serde_json::from_value(route["namespaces"].clone()).unwrap_or_default();
    for (field, dialect) in [("filter", FILTER_DIALECT), ("sparql", SPARQL_DIALECT), ("xpath", XPATH_DIALECT)] {
        content.extend(
            texts(&route[field]).map(|text| soap::query_element((INFOD, "DataConstraint"), dialect, text, &prefixes)),
        );
    }
    content.extend(texts(&route["select"]).map(|text| text_element("infod:Selection", text)));
    let area = Some(&route["area"]).filter(|area| !area.is_null());
    content.extend(
        area.map(|area| text_element("infod:Area", &area.as_str().map_or_else(|| area.to_string(), str::to_owned))),
    );
    content.extend(texts(&route["constraints"]).map(|text| text_element("infod:DynamicConsumerConstraint", text)));
    element_with(&format!("infod:{role}"), &attribute("change", change), &content)
}

/// The element `infod:Delivery`, with the same attributes as a CloudEvent, followed by any `infod:Attachment`.
pub(super) fn delivery_metadata(context: MessageContext<'_>, queued: &Cleared<QueuedNotification>) -> String {
    let standard = [
        ("id", Some(queued.id.to_string())),
        ("type", Some(queued.attributes.kind.cloud_type().to_owned())),
        ("event", Some(queued.id.event.to_string())),
        ("time", Some(queued.time.to_string())),
        ("subject", queued.subject.clone()),
        ("change", queued.change.map(|change| change.name().to_owned())),
        ("suppressed", (queued.suppressed > 0).then(|| queued.suppressed.to_string())),
        ("dataschema", queued.data_schema.as_ref().map(|id| Kind::Vocabulary.url(context.public_url, id))),
    ];
    let quality = queued.quality.iter().map(|(aspect, value)| (aspect.name(), Some(value.clone())));
    let inherited = queued.inherited_attributes().map(|(name, value)| (name, Some(value.to_owned())));
    let attributes: String = standard
        .into_iter()
        .chain(quality)
        .chain(inherited)
        .filter_map(|(name, value)| Some(attribute(name, &value?)))
        .collect();
    let attached = queued.attachment.iter().map(|it| {
        let named = it.name.as_deref().map(|name| attribute("name", name)).unwrap_or_default();
        let link = payload_url(queued, Some(&context.consumer.meta.id), context.public_url);
        let attributes = attribute("href", &link)
            + &attribute("mediaType", &it.media_type)
            + &attribute("size", &it.size.to_string())
            + &named;
        element_with("infod:Attachment", &attributes, &STANDARD.encode(it.bytes.as_deref().unwrap_or_default()))
    });
    element_with("infod:Delivery", &attributes, "") + &attached.collect::<String>()
}

/// A whole `wsnt:NotificationMessage`.
pub fn notification_message(context: MessageContext<'_>, queued: &Cleared<QueuedNotification>) -> String {
    let subscription = queued
        .attributes
        .subscription
        .iter()
        .map(|(id, _)| soap::address_of(context.public_url, Kind::Subscription, id));
    let mut content: String = subscription.map(|address| reference("wsnt:SubscriptionReference", &address)).collect();
    content.extend(
        queued
            .topic
            .iter()
            .map(|topic| soap::topic_element("wsnt:Topic", std::slice::from_ref(topic.path()), topic.spelling())),
    );
    let origin = queued.attributes.kind.origin().url(context.public_url, &queued.attributes.source);
    let label = label_element(context, &queued.attributes.label);
    let metadata = element("wsa:Metadata", &(delivery_metadata(context, queued) + &label));
    content += &element("wsnt:ProducerReference", &(text_element("wsa:Address", &origin) + &metadata));
    element("wsnt:NotificationMessage", &(content + &element("wsnt:Message", &payload(context, queued))))
}

/// A label as STANAG 4774 XML, or nothing for the empty label.
pub(super) fn label_element(context: MessageContext<'_>, label: &Label) -> String {
    if label.is_empty() { String::new() } else { write_label(label, &context.snapshot.access.policy, now()) }
}
