//! The operation GetResourceProperty of WS-ResourceProperties, for the broker, a subscription or a publisher's
//! registration.

use std::collections::BTreeMap;

use serde_json::Value;

use super::call::{Call, OperationResult, ResponseBody};
use super::fault::Fault;
use super::fault_names::UNKNOWN_PROPERTY;
use super::{names, subscriptions, topics};
use crate::engine::formats::markup::{attribute, element_with, encode_name, escaped, text_element};
use crate::engine::formats::soap::{self, FILTER_DIALECT, SPARQL_DIALECT, WSNT, XPATH_DIALECT};
use crate::model::forms::{ConsumerForm, SubscriptionForm};
use crate::model::{
    Endpoint, EndpointReference, Error, Id, Kind, Result, Step, Timestamp, Topic, Topics, excerpt, listing, now,
};

/// Each property's qualified name, with the XML of its values.
type Properties = Vec<(&'static str, String)>;

pub async fn get(call: &Call<'_>) -> OperationResult {
    let text = call.body.text()?;
    let (namespace, local) = match text.split_once(':') {
        Some((prefix, local)) => {
            (call.body.namespace_of(prefix).map_err(|it| Fault::named(UNKNOWN_PROPERTY, it))?, local)
        }
        None => (call.body.0.default_namespace().unwrap_or_default(), text.as_str()),
    };
    let name = names::prefixed(namespace, local).unwrap_or_default();
    let (properties, label) = match &call.target {
        None if matches!(name.as_str(), "wsnt:TopicExpression" | "wstop:TopicSet") => {
            let (topics, label) = call.app.queries.topics(&call.caller).await?;
            (broker_properties(&topics), label)
        }
        None => (broker_properties(&[]), Default::default()),
        Some((kind, id)) => {
            let properties = match kind {
                Kind::Subscription => {
                    subscription_properties(call, &subscriptions::target_subscription(call)?.id).await?
                }
                Kind::Source => registration_properties(call, &call.target_id(Kind::Source, "registration")?).await?,
                _ => {
                    return Err(Fault::named(
                        UNKNOWN_PROPERTY,
                        Error::invalid(format!("a {kind} has no resource properties")),
                    ));
                }
            };
            (properties, call.app.replica.cached().entry_label(*kind, id).unwrap_or_default())
        }
    };
    let Some((_, content)) = properties.iter().find(|(known, _)| *known == name) else {
        let known = listing(properties.iter().map(|(name, _)| name));
        let reason = format!("the resource has no property `{}`; it has {known}", excerpt(&text, 100));
        return Err(Fault::named(UNKNOWN_PROPERTY, Error::invalid(reason)));
    };
    Ok(ResponseBody { content: content.clone(), label })
}

/// A property with one element of text for each value.
fn text_property(name: &'static str, values: impl IntoIterator<Item = impl ToString>) -> (&'static str, String) {
    (name, values.into_iter().map(|value| names::element(name, &escaped(&value.to_string()))).collect())
}

/// Adds the declaration of the prefix of `name` to an element that is already written.
fn with_prefix_declared(name: &str, element: &str) -> String {
    crate::engine::formats::markup::with_attributes(element, &names::declaration(name))
}

fn broker_properties(topics: &[Topic]) -> Properties {
    let expressions = topics
        .iter()
        .map(|topic| soap::topic_element("wsnt:TopicExpression", std::slice::from_ref(topic.path()), topic.spelling()));
    vec![
        ("wsnt:TopicExpression", expressions.collect()),
        text_property("wsnt:FixedTopicSet", [false]),
        text_property("wsnt:TopicExpressionDialect", topics::dialects()),
        ("wstop:TopicSet", names::element("wstop:TopicSet", &TopicTree::of(topics).to_xml())),
        text_property("wsn-br:RequiresRegistration", [false]),
    ]
}

/// Topics as the tree that a `wstop:TopicSet` shows. A child's key is its namespace and its name.
#[derive(Default)]
struct TopicTree<'a> {
    is_a_topic: bool,
    children: BTreeMap<(&'a str, &'a str), Self>,
}

impl<'a> TopicTree<'a> {
    /// Topics without a namespace are left out, because the schema of a topic set has no place for them.
    fn of(topics: &'a [Topic]) -> Self {
        let mut tree = Self::default();
        for path in topics.iter().map(Topic::path) {
            let Some(root) = path.namespace.as_deref().filter(|namespace| !namespace.is_empty()) else { continue };
            let levels = path.steps.iter().enumerate().filter_map(|(index, step)| match step {
                Step::Name(own, name) => Some((own.as_deref().unwrap_or(if index == 0 { root } else { "" }), &**name)),
                _ => None,
            });
            levels.fold(&mut tree, |tree, level| tree.children.entry(level).or_default()).is_a_topic = true;
        }
        tree
    }

    fn to_xml(&self) -> String {
        let level = |((namespace, name), tree): (&(&str, &str), &Self)| {
            let mark = if tree.is_a_topic { " wstop:topic=\"true\"" } else { "" };
            element_with(&encode_name(name), &(attribute("xmlns", namespace) + mark), &tree.to_xml())
        };
        self.children.iter().map(level).collect()
    }
}

/// Reads the time out of an id that the gateway generated, which is a UUID with a timestamp.
fn creation_time(id: &Id) -> Option<Timestamp> {
    let (seconds, nanoseconds) = uuid::Uuid::parse_str(id.as_str()).ok()?.get_timestamp()?.to_unix();
    Timestamp::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?).ok()
}

fn lifetime_properties(end: Option<String>) -> Properties {
    let name = "wsrf-rl:TerminationTime";
    let never = || element_with(name, &(names::declaration(name) + " xsi:nil=\"true\""), "");
    vec![
        text_property("wsrf-rl:CurrentTime", [now()]),
        (name, end.map_or_else(never, |end| with_prefix_declared(name, &text_element(name, &end)))),
    ]
}

/// How one field of a subscription is shown in a `wsnt:Filter`.
struct FilterField {
    /// Where the field is in the subscription's JSON.
    pointer: &'static str,
    element: &'static str,
    dialect: &'static str,
}

const FILTER_FIELDS: [FilterField; 6] = [
    FilterField { pointer: "/xpath", element: "MessageContent", dialect: XPATH_DIALECT },
    FilterField { pointer: "/filter", element: "MessageContent", dialect: FILTER_DIALECT },
    FilterField { pointer: "/sparql", element: "MessageContent", dialect: SPARQL_DIALECT },
    FilterField { pointer: "/producer/xpath", element: "ProducerProperties", dialect: XPATH_DIALECT },
    FilterField { pointer: "/constraint", element: "ProducerProperties", dialect: FILTER_DIALECT },
    FilterField { pointer: "/producer/sparql", element: "ProducerProperties", dialect: SPARQL_DIALECT },
];

fn filter_element(subscription: &Value) -> Result<String> {
    let topics = subscription["topic"].as_str().map(str::parse::<Topics>).transpose()?;
    let mut content: String = topics
        .iter()
        .flat_map(|it| &it.0)
        .map(|union| soap::topic_element("wsnt:TopicExpression", union, None))
        .collect();
    let prefixes: BTreeMap<_, _> = serde_json::from_value(subscription["namespaces"].clone()).unwrap_or_default();
    for FilterField { pointer, element: name, dialect } in FILTER_FIELDS {
        let text = subscription.pointer(pointer).and_then(Value::as_str);
        content.extend(text.map(|text| soap::query_element((WSNT, name), dialect, text, &prefixes)));
    }
    Ok(names::element("wsnt:Filter", &content))
}

async fn subscription_properties(call: &Call<'_>, id: &Id) -> Result<Properties> {
    let subscription = call.read::<SubscriptionForm>(id).await?.fields;
    let mut references = String::new();
    let mut policy = String::new();
    for consumer in subscription["consumers"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        let consumer = consumer.parse()?;
        let endpoint = call.read::<ConsumerForm>(&consumer).await.ok().map(|mut entry| entry.fields["endpoint"].take());
        references += &match endpoint.and_then(|endpoint| serde_json::from_value::<Endpoint>(endpoint).ok()) {
            Some(Endpoint { url: Some(url), soap, .. }) => {
                let options = soap.unwrap_or_default();
                if options.raw {
                    policy = names::element("wsnt:SubscriptionPolicy", "<wsnt:UseRaw/>");
                }
                let to =
                    EndpointReference { address: url, parameters: options.reference_parameters.unwrap_or_default() };
                soap::whole_reference("wsnt:ConsumerReference", &to)
            }
            _ => call.reference("wsnt:ConsumerReference", Kind::Consumer, &consumer),
        };
    }
    let own = vec![
        ("wsnt:ConsumerReference", references),
        ("wsnt:Filter", filter_element(&subscription)?),
        ("wsnt:SubscriptionPolicy", policy),
        text_property("wsnt:CreationTime", creation_time(id)),
    ];
    Ok([own, lifetime_properties(subscription["expires"].as_str().map(str::to_owned))].concat())
}

async fn registration_properties(call: &Call<'_>, id: &Id) -> Result<Properties> {
    let registration = call.app.registry.registration(&call.caller, id).await?;
    let reference = "wsn-br:PublisherReference";
    let topic = "wsn-br:Topic";
    let offered = registration.topics.as_deref().map(str::parse::<Topics>).transpose()?;
    let paths = offered.iter().flat_map(|topics| topics.0.iter().flatten());
    let own = vec![
        (
            reference,
            registration
                .publisher
                .iter()
                .map(|to| with_prefix_declared(reference, &soap::whole_reference(reference, to)))
                .collect(),
        ),
        (
            topic,
            paths
                .map(|path| {
                    with_prefix_declared(
                        topic,
                        &soap::topic_element(topic, std::slice::from_ref(path), registration.spelling.as_ref()),
                    )
                })
                .collect(),
        ),
        text_property("wsn-br:Demand", [registration.demand_key.is_some()]),
        text_property("wsn-br:CreationTime", creation_time(id)),
    ];
    Ok([own, lifetime_properties(registration.expires.map(|end| end.to_string()))].concat())
}
