//! Reading the expressions of WS-Topics, whose prefixes are resolved where they stand.

use super::fault::Fault;
use super::names::PREFIXES;
use super::part::Part;
use crate::engine::formats::markup::decode_name;
use crate::engine::formats::soap::{SOAP_11, SOAP_12, TOPIC_DIALECT};
use crate::model::{Error, Result, Step, Topic, TopicPath, Topics, excerpt};

pub const DIALECT_UNKNOWN: &str = "wsnt:TopicExpressionDialectUnknownFault";
pub const INVALID: &str = "wsnt:InvalidTopicExpressionFault";
pub const SEVERAL: &str = "wsnt:MultipleTopicsSpecifiedFault";
const CONCRETE_SET: &str = "http://www.onvif.org/ver10/tev/topicExpression/ConcreteSet";
/// Checked first, as each prefix grows into a namespace.
const LONGEST: usize = 8192;

pub fn dialects() -> [String; 4] {
    let [simple, concrete, full] = ["Simple", "Concrete", "Full"].map(|name| format!("{TOPIC_DIALECT}{name}"));
    [simple, concrete, full, CONCRETE_SET.to_owned()]
}

/// The last part of its name. Without one, anything goes.
fn dialect(part: Part<'_>) -> Result<&str, Fault> {
    match part.dialect() {
        None => Ok("Full"),
        Some(stated) if dialects().iter().any(|known| known == stated) => {
            Ok(stated.rsplit('/').next().unwrap_or(stated))
        }
        Some(stated) => {
            let why = format!("the dialect `{}` is unknown; there are {}", excerpt(stated, 200), dialects().join(", "));
            Err(Fault::named(DIALECT_UNKNOWN, part.refusal(why)))
        }
    }
}

/// One path, with its namespaces in braces.
fn path(text: &str, part: Part<'_>) -> Result<String> {
    // Clients that make a protocol's namespace the default do not mean their topics to be in it.
    let is_a_protocols = |uri: &&str| [SOAP_11, SOAP_12].contains(uri) || PREFIXES.iter().any(|(_, it)| it == uri);
    let default = part.0.default_namespace().filter(|uri| !is_a_protocols(uri));
    let step = |(index, step): (usize, &str)| {
        let (namespace, name) = match step.split_once(':') {
            Some((prefix, name)) => (Some(part.namespace_of(prefix)?), name),
            None => (default.filter(|_| index == 0 && !["", "*"].contains(&step)), step),
        };
        let is_a_name = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c) || !(c.is_ascii() || c.is_whitespace()));
        if !(is_a_name || name == "*") || namespace.is_some_and(|uri| uri.contains(['{', '}']) || uri.len() > LONGEST) {
            return Err(part.refusal(format!("`{}` is not a topic's name", excerpt(step, 80))));
        }
        Ok(namespace.map(|uri| format!("{{{uri}}}")).unwrap_or_default() + &decode_name(name))
    };
    Ok(text.trim().split('/').enumerate().map(step).collect::<Result<Vec<_>>>()?.join("/"))
}

/// As REST writes it, and its alternatives.
fn union(part: Part<'_>) -> Result<(String, Vec<TopicPath>)> {
    let text = part.text()?;
    if text.len() > LONGEST {
        return Err(part.refusal(format!("it is longer than {LONGEST} bytes")));
    }
    let text = text.split('|').map(|text| path(text, part)).collect::<Result<Vec<_>>>()?.join(" | ");
    let Topics(unions) = text.parse().map_err(|error: Error| part.refusal(error))?;
    Ok((text, unions.concat()))
}

/// Concrete, or all below one that is.
fn is_of_a_concrete_set(path: &TopicPath) -> bool {
    let steps = path.steps.strip_suffix(&[Step::Descent]).unwrap_or(&path.steps);
    steps.iter().all(|step| matches!(step, Step::Name(..)))
}

/// An expression that keeps to its dialect, as REST writes it.
pub fn expression(part: Part<'_>) -> Result<String, Fault> {
    let dialect = dialect(part)?;
    let (text, paths) = union(part).map_err(|error| Fault::named(INVALID, error))?;
    let fits = match (dialect, &paths[..]) {
        ("Simple", [only]) => only.is_concrete() && only.steps.len() == 1,
        ("Concrete", [only]) => only.is_concrete(),
        ("ConcreteSet", paths) => paths.iter().all(is_of_a_concrete_set),
        (dialect, _) => dialect == "Full",
    };
    let misfit =
        || part.refusal(format!("`{}` is beyond the {dialect} dialect; use {TOPIC_DIALECT}Full", excerpt(&text, 200)));
    if fits { Ok(text) } else { Err(Fault::named(INVALID, misfit())) }
}

/// One topic, in whichever dialect it is said to be.
pub fn topic(part: Part<'_>) -> Result<Topic, Fault> {
    dialect(part)?;
    let (text, paths) = union(part).map_err(|error| Fault::named(INVALID, error))?;
    match &paths[..] {
        [only] if only.is_concrete() => text.parse().map_err(|error: Error| Fault::named(INVALID, part.refusal(error))),
        _ => Err(Fault::named(SEVERAL, part.refusal(format!("`{}` is not one topic", excerpt(&text, 200))))),
    }
}
