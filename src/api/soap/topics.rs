//! Reading the topic expressions of WS-Topics into the notation that REST uses.
//!
//! A prefix is resolved against the element that holds the expression: with `xmlns:w="urn:w"`, `w:weather/wind` becomes
//! `{urn:w}weather/wind`.

use std::collections::BTreeMap;

use super::element::Element;
use super::fault::Fault;
use super::fault_names::{INVALID_TOPIC, MULTIPLE_TOPICS, UNKNOWN_TOPIC_DIALECT};
use super::names::PREFIXES;
use crate::engine::formats::markup::decode_name;
use crate::engine::formats::soap::{SOAP_11, SOAP_12, TOPIC_DIALECT};
use crate::model::{Error, Result, Step, Topic, TopicPath, TopicSpelling, Topics, excerpt};

const CONCRETE_SET: &str = "http://www.onvif.org/ver10/tev/topicExpression/ConcreteSet";
/// The length is checked before prefixes are resolved, as each of them grows into a whole namespace.
const MAX_EXPRESSION_BYTES: usize = 8192;

/// The URIs of the supported dialects.
pub fn dialects() -> [String; 4] {
    let [simple, concrete, full] = ["Simple", "Concrete", "Full"].map(|name| format!("{TOPIC_DIALECT}{name}"));
    [simple, concrete, full, CONCRETE_SET.to_owned()]
}

/// A topic expression: one or more paths with `|` between them.
struct TopicUnion {
    /// The expression as REST writes it, with namespaces in braces.
    text: String,
    paths: Vec<TopicPath>,
}

/// The last segment of the dialect's URI, such as `Simple`. An element that names no dialect may use all of `Full`.
fn dialect(element: Element<'_>) -> Result<&str, Fault> {
    match element.dialect() {
        None => Ok("Full"),
        Some(stated) if dialects().iter().any(|known| known == stated) => {
            Ok(stated.rsplit('/').next().unwrap_or(stated))
        }
        Some(stated) => {
            let reason =
                format!("the dialect `{}` is unknown; there are {}", excerpt(stated, 200), dialects().join(", "));
            Err(Fault::named(UNKNOWN_TOPIC_DIALECT, element.invalid(reason)))
        }
    }
}

/// Clients that make a protocol's namespace the default do not mean their topics to be in it.
fn default_namespace(element: Element<'_>) -> Option<&str> {
    let is_of_protocol = |uri: &&str| [SOAP_11, SOAP_12].contains(uri) || PREFIXES.iter().any(|(_, it)| it == uri);
    element.0.default_namespace().filter(|uri| !is_of_protocol(uri))
}

/// How valid expressions are written, as one union. `None` if they have no namespace, or one prefix for two.
pub fn spelling(elements: &[Element<'_>]) -> Option<TopicSpelling> {
    let mut namespaces = BTreeMap::new();
    let mut texts = Vec::new();
    for element in elements {
        let text = element.text().ok()?;
        for (index, step) in text.split('|').flat_map(|path| path.trim().split('/').enumerate()) {
            let (prefix, namespace) = match step.split_once(':') {
                Some((prefix, _)) => (prefix, element.namespace_of(prefix).ok()?),
                None if index == 0 => ("", default_namespace(*element).unwrap_or_default()),
                None => continue,
            };
            (namespaces.entry(prefix.to_owned()).or_insert_with(|| namespace.to_owned()) == namespace).then_some(())?;
        }
        texts.push(text.trim().to_owned());
    }
    namespaces.retain(|_, namespace| !namespace.is_empty());
    (!namespaces.is_empty()).then(|| TopicSpelling { text: texts.join("|"), namespaces })
}

/// Rewrites one path with its namespaces in braces.
fn resolve_path(text: &str, element: Element<'_>) -> Result<String> {
    let default = default_namespace(element);
    let step = |(index, step): (usize, &str)| {
        let (namespace, name) = match step.split_once(':') {
            Some((prefix, name)) => (Some(element.namespace_of(prefix)?), name),
            None => (default.filter(|_| index == 0 && !["", "*"].contains(&step)), step),
        };
        let is_a_name = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c) || !(c.is_ascii() || c.is_whitespace()));
        if !(is_a_name || name == "*")
            || namespace.is_some_and(|uri| uri.contains(['{', '}']) || uri.len() > MAX_EXPRESSION_BYTES)
        {
            return Err(element.invalid(format!("`{}` is not a topic's name", excerpt(step, 80))));
        }
        Ok(namespace.map(|uri| format!("{{{uri}}}")).unwrap_or_default() + &decode_name(name))
    };
    Ok(text.trim().split('/').enumerate().map(step).collect::<Result<Vec<_>>>()?.join("/"))
}

/// Reads an element's expression, resolves its prefixes, and splits it into its paths.
fn parse_union(element: Element<'_>) -> Result<TopicUnion> {
    let text = element.text()?;
    if text.len() > MAX_EXPRESSION_BYTES {
        return Err(element.invalid(format!("it is longer than {MAX_EXPRESSION_BYTES} bytes")));
    }
    let text = text.split('|').map(|text| resolve_path(text, element)).collect::<Result<Vec<_>>>()?.join(" | ");
    let Topics(unions) = text.parse().map_err(|error: Error| element.invalid(error))?;
    Ok(TopicUnion { text, paths: unions.concat() })
}

/// Whether ONVIF's ConcreteSet dialect allows a path: one concrete topic, or everything below one.
fn fits_concrete_set(path: &TopicPath) -> bool {
    let steps = path.steps.strip_suffix(&[Step::Descent]).unwrap_or(&path.steps);
    steps.iter().all(|step| matches!(step, Step::Name(..)))
}

/// Reads an expression, checks that it keeps to its dialect, and returns it as REST writes it.
pub fn expression(element: Element<'_>) -> Result<String, Fault> {
    let dialect = dialect(element)?;
    let TopicUnion { text, paths } = parse_union(element).map_err(|error| Fault::named(INVALID_TOPIC, error))?;
    let fits = match (dialect, &paths[..]) {
        ("Simple", [only]) => only.is_concrete() && only.steps.len() == 1,
        ("Concrete", [only]) => only.is_concrete(),
        ("ConcreteSet", paths) => paths.iter().all(fits_concrete_set),
        (dialect, _) => dialect == "Full",
    };
    let wrong_dialect = || {
        element.invalid(format!("`{}` is beyond the {dialect} dialect; use {TOPIC_DIALECT}Full", excerpt(&text, 200)))
    };
    if fits { Ok(text) } else { Err(Fault::named(INVALID_TOPIC, wrong_dialect())) }
}

/// Reads an expression that must name exactly one topic. Any known dialect will do.
pub fn topic(element: Element<'_>) -> Result<Topic, Fault> {
    dialect(element)?;
    let TopicUnion { text, paths } = parse_union(element).map_err(|error| Fault::named(INVALID_TOPIC, error))?;
    match &paths[..] {
        [only] if only.is_concrete() => {
            let topic = text.parse::<Topic>().map_err(|error| Fault::named(INVALID_TOPIC, element.invalid(error)))?;
            Ok(topic.spelt(spelling(&[element])))
        }
        _ => Err(Fault::named(MULTIPLE_TOPICS, element.invalid(format!("`{}` is not one topic", excerpt(&text, 200))))),
    }
}
