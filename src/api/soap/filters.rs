//! Translating a subscription's filter elements into the fields of its form.
//!
//! A request may have several elements of each kind, in several dialects, and an event must pass all of them. The form
//! has one field for each dialect, so the conditions in one dialect are joined with "and".

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::blocking::block_if_large;
use super::element::Element;
use super::fault::Fault;
use super::fault_names::{INVALID_CONTENT, INVALID_FILTER, INVALID_PRODUCER, INVALID_TOPIC};
use super::topics;
use crate::engine::filter::{Filter, ParseContext};
use crate::engine::formats::markup::prefixes_in;
use crate::engine::formats::soap::{FILTER_DIALECT, SPARQL_DIALECT, XPATH_DIALECT};
use crate::engine::xpath::XPath;
use crate::model::{Error, ErrorKind, Limits, Result, excerpt};

/// ONVIF's dialect, which is a subset of XPath 1.0.
const ONVIF_ITEM_FILTER: &str = "http://www.onvif.org/ver10/tev/messageContentFilter/ItemFilter";
/// The limit for each kind: topics, conditions on the content, and conditions on the producer.
const MAX_CONDITIONS: usize = 64;

/// The conditions that have been read from a request so far.
#[derive(Default)]
pub struct SubscriptionFilters {
    topics: Vec<String>,
    content: Conditions,
    producer: Conditions,
    /// The prefixes that the XPath expressions use, which must mean the same in all of them.
    namespaces: BTreeMap<String, String>,
}

/// The conditions on one subject, by dialect.
#[derive(Default)]
struct Conditions {
    filters: Vec<String>,
    xpaths: Vec<String>,
    sparql: Option<String>,
}

/// Joins conditions with the operator `and`. Each is followed by a line break, in case it ends in a comment.
fn conjunction(conditions: &[String], and: &str) -> Option<String> {
    match conditions {
        [] | [_] => conditions.first().cloned(),
        _ => Some(conditions.iter().map(|condition| format!("({condition}\n)")).collect::<Vec<_>>().join(and)),
    }
}

impl Conditions {
    /// Checks that each of several conditions parses alone. Otherwise unbalanced brackets in one could change the
    /// meaning of their [`conjunction`].
    fn check_separately(&self, namespaces: &BTreeMap<String, String>, limits: &Limits) -> Result<()> {
        let scope = ParseContext::plain(limits);
        let bytes = self.filters.iter().chain(&self.xpaths).map(String::len).sum();
        block_if_large(bytes, || {
            if self.filters.len() > 1 {
                self.filters.iter().try_for_each(|text| Filter::parse(text, scope).map(drop))?;
            }
            if self.xpaths.len() > 1 {
                self.xpaths.iter().try_for_each(|text| XPath::compile(text, namespaces, limits).map(drop))?;
            }
            Ok(())
        })
    }

    fn add(&mut self, element: Element<'_>, default: &str, namespaces: &mut BTreeMap<String, String>) -> Result<()> {
        let text = element.text()?;
        match element.dialect().unwrap_or(default) {
            _ if text.is_empty() => return Err(element.invalid("it is empty")),
            _ if self.filters.len() + self.xpaths.len() == MAX_CONDITIONS => {
                return Err(element.invalid(format!("there may be {MAX_CONDITIONS} of them")));
            }

            FILTER_DIALECT => self.filters.push(text),
            SPARQL_DIALECT if self.sparql.is_some() => return Err(element.invalid("only one may be in SPARQL")),
            SPARQL_DIALECT => self.sparql = Some(text),
            XPATH_DIALECT | ONVIF_ITEM_FILTER => {
                let used = prefixes_in(&text);
                for (prefix, uri) in element.0.namespaces().filter_map(|it| Some((it.name()?, it.uri()))) {
                    let is_needed = prefix != "xml" && used.contains(prefix);
                    if is_needed && namespaces.entry(prefix.to_owned()).or_insert_with(|| uri.to_owned()) != uri {
                        return Err(
                            element.invalid(format!("the prefix `{prefix}` means something else in another filter"))
                        );
                    }
                }
                self.xpaths.push(text);
            }
            other => {
                return Err(element.invalid(format!(
                    "the dialect `{}` is unknown; there are {XPATH_DIALECT}, {FILTER_DIALECT} and {SPARQL_DIALECT}",
                    excerpt(other, 200)
                )));
            }
        }
        Ok(())
    }
}

impl SubscriptionFilters {
    /// Reads the children of a `wsnt:Filter`.
    pub fn parse(filter: Option<Element<'_>>) -> Result<Self, Fault> {
        let mut filters = Self::default();
        for element in filter.into_iter().flat_map(Element::children) {
            match element.name() {
                "TopicExpression" => filters.add_topic(element)?,
                "MessageContent" => filters.add_content(element, XPATH_DIALECT)?,
                "ProducerProperties" => filters.add_producer(element, XPATH_DIALECT)?,
                _ => {
                    let reason = "is no filter; there are TopicExpression, MessageContent and ProducerProperties";
                    return Err(Fault::about_element(INVALID_FILTER, "wsnt:UnknownFilter", element, reason));
                }
            }
        }
        match filter.filter(|filter| !filter.own_text().is_empty()) {
            Some(filter) => Err(Fault::about_element(
                INVALID_FILTER,
                "wsnt:UnknownFilter",
                filter,
                "holds text, where filters belong",
            )),
            None => Ok(filters),
        }
    }

    pub fn add_topic(&mut self, element: Element<'_>) -> Result<(), Fault> {
        if self.topics.len() == MAX_CONDITIONS {
            return Err(Fault::named(INVALID_TOPIC, element.invalid(format!("there may be {MAX_CONDITIONS} of them"))));
        }
        topics::expression(element).map(|text| self.topics.push(text))
    }

    /// Adds a condition on the event. `default` is the dialect of an element that names none.
    pub fn add_content(&mut self, element: Element<'_>, default: &str) -> Result<(), Fault> {
        self.content.add(element, default, &mut self.namespaces).map_err(|error| Fault::named(INVALID_CONTENT, error))
    }

    /// Adds a condition on the properties of the event's producer.
    pub fn add_producer(&mut self, element: Element<'_>, default: &str) -> Result<(), Fault> {
        self.producer.add(element, default, &mut self.namespaces).map_err(|error| Fault::named(INVALID_PRODUCER, error))
    }

    /// The conditions as fields of a subscription's JSON. A field without a condition is null.
    pub fn fields(&self, limits: &Limits) -> Result<Value, Fault> {
        let Self { topics, content, producer, namespaces } = self;
        content.check_separately(namespaces, limits).map_err(|error| Fault::named(INVALID_CONTENT, error))?;
        producer.check_separately(namespaces, limits).map_err(|error| Fault::named(INVALID_PRODUCER, error))?;
        let xpath = conjunction(&producer.xpaths, " and ");
        let sparql = &producer.sparql;
        Ok(json!({
            "topic": (!topics.is_empty()).then(|| topics.join(" & ")),
            "filter": conjunction(&content.filters, " AND "),
            "xpath": conjunction(&content.xpaths, " and "),
            "sparql": content.sparql,
            "constraint": conjunction(&producer.filters, " AND "),
            "producer": (xpath.is_some() || sparql.is_some()).then(|| json!({"xpath": xpath, "sparql": sparql})),
            "namespaces": namespaces,
        }))
    }
}

/// Joins elements in the filter language into an entry's `constraint`.
pub fn constraint(elements: Vec<Element<'_>>, limits: &Limits) -> Result<Option<String>> {
    let mut conditions = Conditions::default();
    for element in elements {
        if element.dialect().is_some_and(|dialect| dialect != FILTER_DIALECT) {
            return Err(element.invalid(format!("its one dialect is {FILTER_DIALECT}")));
        }
        conditions.add(element, FILTER_DIALECT, &mut BTreeMap::new())?;
    }
    conditions.check_separately(&BTreeMap::new(), limits).map_err(|error| error.in_field("PropertyConstraint"))?;
    Ok(conjunction(&conditions.filters, " AND "))
}

/// Chooses the fault for the registry's refusal of a subscription, by the field that the error names.
pub fn fault_for_field(error: Error) -> Fault {
    let blames = |fields: &[&str]| error.kind != ErrorKind::Forbidden && fields.iter().any(|it| error.is_in_field(it));
    if blames(&["topic"]) {
        Fault::named(INVALID_TOPIC, error)
    } else if blames(&["filter", "xpath", "sparql"]) {
        Fault::named(INVALID_CONTENT, error)
    } else if blames(&["constraint", "producer"]) {
        Fault::named(INVALID_PRODUCER, error)
    } else {
        error.into()
    }
}
