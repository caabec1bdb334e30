//! GetResourceProperty, of the broker, of a subscription and of a registration.

use std::collections::BTreeMap;

use serde_json::Value;

use super::call::{Answer, Call, Outcome};
use super::fault::Fault;
use super::{names, subscriptions, topics};
use crate::engine::formats::markup::{attribute, element_with, encode_name, escaped, text_element};
use crate::engine::formats::soap::{self, FILTER_DIALECT, SPARQL_DIALECT, WSNT, XPATH_DIALECT};
use crate::model::forms::{ConsumerForm, SubscriptionForm};
use crate::model::{
    Endpoint, EndpointReference, Error, Id, Kind, Result, Step, Timestamp, Topic, Topics, excerpt, listing, now,
};

pub const UNKNOWN_PROPERTY: &str = "wsrf-rp:InvalidResourcePropertyQNameFault";

/// Each property's name, with its elements.
type Properties = Vec<(&'static str, String)>;

pub async fn get(call: &Call<'_>) -> Outcome {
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
            (of_broker(&topics), label)
        }
        None => (of_broker(&[]), Default::default()),
        Some((kind, id)) => {
            let properties = match kind {
                Kind::Subscription => of_subscription(call, &subscriptions::addressed(call)?.id).await?,
                Kind::Source => of_registration(call, &call.addressed(Kind::Source, "registration")?).await?,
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
        let why = format!("the resource has no property `{}`; it has {known}", excerpt(&text, 100));
        return Err(Fault::named(UNKNOWN_PROPERTY, Error::invalid(why)));
    };
    Ok(Answer { content: content.clone(), label })
}

fn valued(name: &'static str, values: impl IntoIterator<Item = impl ToString>) -> (&'static str, String) {
    (name, values.into_iter().map(|value| names::element(name, &escaped(&value.to_string()))).collect())
}

/// Declares the prefix on an element that is written already.
fn declaring(name: &str, element: &str) -> String {
    crate::engine::formats::markup::with_attributes(element, &names::declaration(name))
}

fn of_broker(topics: &[Topic]) -> Properties {
    let expressions =
        topics.iter().map(|topic| soap::topic_element("wsnt:TopicExpression", std::slice::from_ref(topic.path())));
    vec![
        ("wsnt:TopicExpression", expressions.collect()),
        valued("wsnt:FixedTopicSet", [false]),
        valued("wsnt:TopicExpressionDialect", topics::dialects()),
        ("wstop:TopicSet", names::element("wstop:TopicSet", &Tree::of(topics).written())),
        valued("wsn-br:RequiresRegistration", [false]),
    ]
}

/// Topics by the namespace and the name of each level.
#[derive(Default)]
struct Tree<'a> {
    is_a_topic: bool,
    below: BTreeMap<(&'a str, &'a str), Self>,
}

impl<'a> Tree<'a> {
    /// The schema of a topic set has no place for a root without a namespace.
    fn of(topics: &'a [Topic]) -> Self {
        let mut tree = Self::default();
        for path in topics.iter().map(Topic::path) {
            let Some(root) = path.namespace.as_deref().filter(|namespace| !namespace.is_empty()) else { continue };
            let levels = path.steps.iter().enumerate().filter_map(|(index, step)| match step {
                Step::Name(own, name) => Some((own.as_deref().unwrap_or(if index == 0 { root } else { "" }), &**name)),
                _ => None,
            });
            levels.fold(&mut tree, |tree, level| tree.below.entry(level).or_default()).is_a_topic = true;
        }
        tree
    }

    fn written(&self) -> String {
        let level = |((namespace, name), tree): (&(&str, &str), &Self)| {
            let mark = if tree.is_a_topic { " wstop:topic=\"true\"" } else { "" };
            element_with(&encode_name(name), &(attribute("xmlns", namespace) + mark), &tree.written())
        };
        self.below.iter().map(level).collect()
    }
}

/// An id that the gateway picked tells when.
fn creation_time(id: &Id) -> Option<Timestamp> {
    let (seconds, nanoseconds) = uuid::Uuid::parse_str(id.as_str()).ok()?.get_timestamp()?.to_unix();
    Timestamp::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?).ok()
}

fn lifetime(end: Option<String>) -> Properties {
    let name = "wsrf-rl:TerminationTime";
    let never = || element_with(name, &(names::declaration(name) + " xsi:nil=\"true\""), "");
    vec![
        valued("wsrf-rl:CurrentTime", [now()]),
        (name, end.map_or_else(never, |end| declaring(name, &text_element(name, &end)))),
    ]
}

fn filter(subscription: &Value) -> Result<String> {
    let topics = subscription["topic"].as_str().map(str::parse::<Topics>).transpose()?;
    let mut content: String =
        topics.iter().flat_map(|it| &it.0).map(|union| soap::topic_element("wsnt:TopicExpression", union)).collect();
    let prefixes: BTreeMap<_, _> = serde_json::from_value(subscription["namespaces"].clone()).unwrap_or_default();
    for (pointer, name, dialect) in [
        ("/xpath", "MessageContent", XPATH_DIALECT),
        ("/filter", "MessageContent", FILTER_DIALECT),
        ("/sparql", "MessageContent", SPARQL_DIALECT),
        ("/producer/xpath", "ProducerProperties", XPATH_DIALECT),
        ("/constraint", "ProducerProperties", FILTER_DIALECT),
        ("/producer/sparql", "ProducerProperties", SPARQL_DIALECT),
    ] {
        let text = subscription.pointer(pointer).and_then(Value::as_str);
        content.extend(text.map(|text| soap::query_element((WSNT, name), dialect, text, &prefixes)));
    }
    Ok(names::element("wsnt:Filter", &content))
}

async fn of_subscription(call: &Call<'_>, id: &Id) -> Result<Properties> {
    let (subscription, _) = call.read::<SubscriptionForm>(id).await?;
    let mut references = String::new();
    let mut policy = String::new();
    for consumer in subscription["consumers"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        let consumer = consumer.parse()?;
        let shown = call.read::<ConsumerForm>(&consumer).await.ok().map(|(mut form, _)| form["endpoint"].take());
        references += &match shown.and_then(|endpoint| serde_json::from_value::<Endpoint>(endpoint).ok()) {
            Some(Endpoint { url, soap, .. }) => {
                let options = soap.unwrap_or_default();
                if options.raw {
                    policy = names::element("wsnt:SubscriptionPolicy", "<wsnt:UseRaw/>");
                }
                let to =
                    EndpointReference { address: url, parameters: options.reference_parameters.unwrap_or_default() };
                soap::whole_reference("wsnt:ConsumerReference", &to)
            }
            None => call.reference("wsnt:ConsumerReference", Kind::Consumer, &consumer),
        };
    }
    let own = vec![
        ("wsnt:ConsumerReference", references),
        ("wsnt:Filter", filter(&subscription)?),
        ("wsnt:SubscriptionPolicy", policy),
        valued("wsnt:CreationTime", creation_time(id)),
    ];
    Ok([own, lifetime(subscription["expires"].as_str().map(str::to_owned))].concat())
}

async fn of_registration(call: &Call<'_>, id: &Id) -> Result<Properties> {
    let mut registration = call.app.registry.registration(&call.caller, id).await?;
    // They may be credentials, which an administrator does not see.
    if !call.app.replica.cached().meta(Kind::Source, id).is_some_and(|source| call.caller.owns(source)) {
        registration.publisher.iter_mut().for_each(|publisher| publisher.parameters.clear());
    }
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
                .map(|to| declaring(reference, &soap::whole_reference(reference, to)))
                .collect(),
        ),
        (topic, paths.map(|path| declaring(topic, &soap::topic_element(topic, std::slice::from_ref(path)))).collect()),
        valued("wsn-br:Demand", [registration.demand_key.is_some()]),
        valued("wsn-br:CreationTime", creation_time(id)),
    ];
    Ok([own, lifetime(registration.expires.map(|end| end.to_string()))].concat())
}
