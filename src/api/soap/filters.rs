//! What a subscription wants, from the elements that say so to the fields of its form. All of them must hold.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fault::Fault;
use super::part::Part;
use super::{in_proportion_to, topics};
use crate::engine::filter::{Filter, ParseContext};
use crate::engine::formats::markup::prefixes_in;
use crate::engine::formats::soap::{FILTER_DIALECT, SPARQL_DIALECT, XPATH_DIALECT};
use crate::engine::xpath::XPath;
use crate::model::{Error, ErrorKind, Limits, PropertyVocabularies, Result, excerpt};

pub const INVALID_FILTER: &str = "wsnt:InvalidFilterFault";
pub const INVALID_CONTENT: &str = "wsnt:InvalidMessageContentExpressionFault";
pub const INVALID_PRODUCER: &str = "wsnt:InvalidProducerPropertiesExpressionFault";
/// A part of XPath 1.0.
const ONVIF_ITEM_FILTER: &str = "http://www.onvif.org/ver10/tev/messageContentFilter/ItemFilter";
const MAX_OF_A_KIND: usize = 64;

#[derive(Default)]
pub struct Wishes {
    topics: Vec<String>,
    content: Queries,
    producer: Queries,
    namespaces: BTreeMap<String, String>,
}

#[derive(Default)]
struct Queries {
    filters: Vec<String>,
    xpaths: Vec<String>,
    sparql: Option<String>,
}

/// Each ends its line, in case it ends in a comment.
fn conjunction(conditions: &[String], and: &str) -> Option<String> {
    match conditions {
        [] | [_] => conditions.first().cloned(),
        _ => Some(conditions.iter().map(|condition| format!("({condition}\n)")).collect::<Vec<_>>().join(and)),
    }
}

impl Queries {
    /// Each of several must parse alone, or its brackets could reach out of their [`conjunction`].
    fn check_apart(&self, namespaces: &BTreeMap<String, String>, limits: &Limits) -> Result<()> {
        let scope = ParseContext { vocabulary: None, names: &PropertyVocabularies::new(), terms: &[], limits };
        let bytes = self.filters.iter().chain(&self.xpaths).map(String::len).sum();
        in_proportion_to(bytes, || {
            if self.filters.len() > 1 {
                self.filters.iter().try_for_each(|text| Filter::parse(text, scope).map(drop))?;
            }
            if self.xpaths.len() > 1 {
                self.xpaths.iter().try_for_each(|text| XPath::compile(text, namespaces, limits).map(drop))?;
            }
            Ok(())
        })
    }

    fn add(&mut self, part: Part<'_>, default: &str, namespaces: &mut BTreeMap<String, String>) -> Result<()> {
        let text = part.text()?;
        match part.dialect().unwrap_or(default) {
            _ if text.is_empty() => return Err(part.refusal("it is empty")),
            _ if self.filters.len() + self.xpaths.len() == MAX_OF_A_KIND => {
                return Err(part.refusal(format!("there may be {MAX_OF_A_KIND} of them")));
            }

            FILTER_DIALECT => self.filters.push(text),
            SPARQL_DIALECT if self.sparql.is_some() => return Err(part.refusal("only one may be in SPARQL")),
            SPARQL_DIALECT => self.sparql = Some(text),
            XPATH_DIALECT | ONVIF_ITEM_FILTER => {
                let used = prefixes_in(&text);
                for (prefix, uri) in part.0.namespaces().filter_map(|it| Some((it.name()?, it.uri()))) {
                    let is_needed = prefix != "xml" && used.contains(prefix);
                    if is_needed && namespaces.entry(prefix.to_owned()).or_insert_with(|| uri.to_owned()) != uri {
                        return Err(
                            part.refusal(format!("the prefix `{prefix}` means something else in another filter"))
                        );
                    }
                }
                self.xpaths.push(text);
            }
            other => {
                return Err(part.refusal(format!(
                    "the dialect `{}` is unknown; there are {XPATH_DIALECT}, {FILTER_DIALECT} and {SPARQL_DIALECT}",
                    excerpt(other, 200)
                )));
            }
        }
        Ok(())
    }
}

impl Wishes {
    /// Those of a `wsnt:Filter`.
    pub fn of(filter: Option<Part<'_>>) -> Result<Self, Fault> {
        let mut wishes = Self::default();
        for part in filter.into_iter().flat_map(Part::children) {
            match part.name() {
                "TopicExpression" => wishes.add_topic(part)?,
                "MessageContent" => wishes.add_content(part, XPATH_DIALECT)?,
                "ProducerProperties" => wishes.add_producer(part, XPATH_DIALECT)?,
                _ => {
                    let why = "is no filter; there are TopicExpression, MessageContent and ProducerProperties";
                    return Err(Fault::naming(INVALID_FILTER, "wsnt:UnknownFilter", part, why));
                }
            }
        }
        match filter.filter(|filter| !filter.own_text().is_empty()) {
            Some(filter) => {
                Err(Fault::naming(INVALID_FILTER, "wsnt:UnknownFilter", filter, "holds text, where filters belong"))
            }
            None => Ok(wishes),
        }
    }

    pub fn add_topic(&mut self, part: Part<'_>) -> Result<(), Fault> {
        if self.topics.len() == MAX_OF_A_KIND {
            return Err(Fault::named(topics::INVALID, part.refusal(format!("there may be {MAX_OF_A_KIND} of them"))));
        }
        topics::expression(part).map(|text| self.topics.push(text))
    }

    /// `default` is the dialect of one that names none.
    pub fn add_content(&mut self, part: Part<'_>, default: &str) -> Result<(), Fault> {
        self.content.add(part, default, &mut self.namespaces).map_err(|error| Fault::named(INVALID_CONTENT, error))
    }

    pub fn add_producer(&mut self, part: Part<'_>, default: &str) -> Result<(), Fault> {
        self.producer.add(part, default, &mut self.namespaces).map_err(|error| Fault::named(INVALID_PRODUCER, error))
    }

    /// A field that is not given is null.
    pub fn fields(&self, limits: &Limits) -> Result<Value, Fault> {
        let Self { topics, content, producer, namespaces } = self;
        content.check_apart(namespaces, limits).map_err(|error| Fault::named(INVALID_CONTENT, error))?;
        producer.check_apart(namespaces, limits).map_err(|error| Fault::named(INVALID_PRODUCER, error))?;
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

/// An entry's `constraint`, from elements in the filter language.
pub fn constraint(parts: Vec<Part<'_>>, limits: &Limits) -> Result<Option<String>> {
    let mut queries = Queries::default();
    for part in parts {
        if part.dialect().is_some_and(|dialect| dialect != FILTER_DIALECT) {
            return Err(part.refusal(format!("its one dialect is {FILTER_DIALECT}")));
        }
        queries.add(part, FILTER_DIALECT, &mut BTreeMap::new())?;
    }
    queries.check_apart(&BTreeMap::new(), limits).map_err(|error| error.in_field("PropertyConstraint"))?;
    Ok(conjunction(&queries.filters, " AND "))
}

/// The fault for the registry's refusal of a subscription, by the field that it blames.
pub fn blamed(error: Error) -> Fault {
    let blames = |fields: &[&str]| error.kind != ErrorKind::Forbidden && fields.iter().any(|it| error.is_in_field(it));
    if blames(&["topic"]) {
        Fault::named(topics::INVALID, error)
    } else if blames(&["filter", "xpath", "sparql"]) {
        Fault::named(INVALID_CONTENT, error)
    } else if blames(&["constraint", "producer"]) {
        Fault::named(INVALID_PRODUCER, error)
    } else {
        error.into()
    }
}
