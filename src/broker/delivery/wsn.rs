//! Notifications as the messages of WS-Notification.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::envelope::payload_url;
use super::parcel::Packer;
use crate::engine::access::Cleared;
use crate::engine::formats::markup::{attribute, element, element_with, text_element};
use crate::engine::formats::soap::{self, FILTER_DIALECT, INFOD, SPARQL_DIALECT, WSN_ACTION, XPATH_DIALECT, reference};
use crate::engine::formats::stanag::write_label;
use crate::engine::schema::xml_form;
use crate::model::{
    Content, Endpoint, EndpointReference, EventKind, Kind, Label, QueuedNotification, Step, Topics, now,
};

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

impl Packer<'_> {
    /// The element that is the message.
    pub(super) fn payload(&self, queued: &QueuedNotification) -> String {
        let change = queued.attributes.kind.name().strip_prefix("infod.route.");
        let role = queued.topic.as_ref().and_then(|topic| topic.path().steps.first());
        if let (Some(change), Some(Step::Name(_, role))) = (change, role) {
            return self.notice(role, change, &serde_json::from_slice(&queued.data.bytes).unwrap_or_default());
        }
        let vocabulary =
            queued.attributes.vocabulary.as_ref().filter(|_| queued.attributes.kind == EventKind::Published);
        xml_form(&queued.data, &queued.id.event, vocabulary.and_then(|id| self.snapshot.vocabulary(id)))
    }

    fn notice(&self, name: &str, change: &str, route: &Value) -> String {
        let mut content = String::new();
        for (field, name, kind) in [
            ("subscription", "infod:SubscriptionReference", Kind::Subscription),
            ("source", "infod:DataSourceEntryReference", Kind::Source),
            ("consumer", "infod:ConsumerEntryReference", Kind::Consumer),
            ("publisher", "infod:PublisherEntryReference", Kind::Publisher),
            ("subscriber", "infod:SubscriberEntryReference", Kind::Subscriber),
            ("vocabulary", "infod:VocabularyReference", Kind::Vocabulary),
        ] {
            content.extend(texts(&route[field]).map(|id| reference(name, &kind.url(self.public_url, id))));
        }
        content.extend(texts(&route["address"]).map(|address| reference("infod:StaticConsumers", address)));
        let topics = texts(&route["topic"]).filter_map(|text| text.parse::<Topics>().ok()).flat_map(|topics| topics.0);
        content.extend(topics.map(|union| soap::topic_element("wsnt:TopicExpression", &union)));
        let prefixes: BTreeMap<_, _> = serde_json::from_value(route["namespaces"].clone()).unwrap_or_default();
        for (field, dialect) in [("filter", FILTER_DIALECT), ("sparql", SPARQL_DIALECT), ("xpath", XPATH_DIALECT)] {
            content.extend(
                texts(&route[field])
                    .map(|text| soap::query_element((INFOD, "DataConstraint"), dialect, text, &prefixes)),
            );
        }
        content.extend(texts(&route["select"]).map(|text| text_element("infod:Selection", text)));
        let area = Some(&route["area"]).filter(|area| !area.is_null());
        content.extend(
            area.map(|area| text_element("infod:Area", &area.as_str().map_or_else(|| area.to_string(), str::to_owned))),
        );
        content.extend(texts(&route["constraints"]).map(|text| text_element("infod:DynamicConsumerConstraint", text)));
        element_with(&format!("infod:{name}"), &attribute("change", change), &content)
    }

    /// What a CloudEvent has as its attributes.
    pub(super) fn about(&self, queued: &Cleared<QueuedNotification>) -> String {
        let stated = [
            ("id", Some(queued.id.to_string())),
            ("type", Some(queued.attributes.kind.cloud_type().to_owned())),
            ("event", Some(queued.id.event.to_string())),
            ("time", Some(queued.time.to_string())),
            ("subject", queued.subject.clone()),
            ("change", queued.change.map(|change| change.name().to_owned())),
        ];
        let quality = queued.quality.iter().map(|(aspect, value)| (aspect.name(), Some(value.clone())));
        let attributes: String =
            stated.into_iter().chain(quality).filter_map(|(name, value)| Some(attribute(name, &value?))).collect();
        let attached = queued.attachment.iter().map(|it| {
            let named = it.name.as_deref().map(|name| attribute("name", name)).unwrap_or_default();
            let link = payload_url(queued, Some(&self.consumer.meta.id), self.public_url);
            let attributes = attribute("href", &link)
                + &attribute("mediaType", &it.media_type)
                + &attribute("size", &it.size.to_string())
                + &named;
            element_with("infod:Attachment", &attributes, &STANDARD.encode(it.bytes.as_deref().unwrap_or_default()))
        });
        element_with("infod:Delivery", &attributes, "") + &attached.collect::<String>()
    }

    pub(super) fn message(&self, queued: &Cleared<QueuedNotification>) -> String {
        let subscription = queued
            .attributes
            .subscription
            .iter()
            .map(|(id, _)| soap::address_of(self.public_url, Kind::Subscription, id));
        let mut content: String =
            subscription.map(|address| reference("wsnt:SubscriptionReference", &address)).collect();
        content.extend(
            queued.topic.iter().map(|topic| soap::topic_element("wsnt:Topic", std::slice::from_ref(topic.path()))),
        );
        let origin = queued.attributes.kind.origin().url(self.public_url, &queued.attributes.source);
        let metadata = element("wsa:Metadata", &(self.about(queued) + &self.label(&queued.attributes.label)));
        content += &element("wsnt:ProducerReference", &(text_element("wsa:Address", &origin) + &metadata));
        element("wsnt:NotificationMessage", &(content + &element("wsnt:Message", &self.payload(queued))))
    }

    fn label(&self, label: &Label) -> String {
        if label.is_empty() { String::new() } else { write_label(label, &self.snapshot.access.policy, now()) }
    }

    /// The envelope of a request, and the HTTP header that goes with it.
    pub(super) fn soap_request(
        &self,
        to: &Endpoint,
        id: &str,
        label: &Label,
        headers: &str,
        body: &str,
    ) -> (Content, Vec<(String, String)>) {
        let options = to.soap.clone().unwrap_or_default();
        let action = format!("{WSN_ACTION}NotificationConsumer/Notify");
        let to =
            EndpointReference { address: to.url.clone(), parameters: options.reference_parameters.unwrap_or_default() };
        let headers = soap::addressing_headers(&to, &format!("urn:infod:message:{id}")) + headers + &self.label(label);
        (
            soap::envelope(options.version, &action, &headers, body),
            Vec::from_iter(soap::action_header(options.version, &action)),
        )
    }
}
