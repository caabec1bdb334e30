//! Notifications and SPARQL solutions, as people read them.

use serde_json::Value;

use super::output::{Output, words};
use crate::cli::client::items;
use crate::model::Result;

/// An RDF term of SPARQL's JSON results.
pub fn term(term: &Value) -> String {
    let value = words(&term["value"]);
    match (term["type"].as_str(), term["xml:lang"].as_str()) {
        (Some("uri"), _) => format!("<{value}>"),
        (Some("bnode"), _) => format!("_:{value}"),
        (_, Some(language)) => format!("{value}@{language}"),
        _ => value,
    }
}

fn solution(bindings: &Value) -> String {
    let cells = bindings.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={}", term(value)));
    cells.collect::<Vec<_>>().join(" ")
}

/// A line that says what and whence, and the data indented below it. As JSON, one line.
pub fn print_match(notification: &Value, out: &Output) -> Result<()> {
    if out.wants_json {
        return out.line(notification);
    }
    let field = |name: &str| Some(words(&notification[name])).filter(|text| !text.is_empty() && text != "{}");
    let origin = field("source").map(|source| source.rsplit('/').next().unwrap_or_default().to_owned());
    let named =
        [("event", "eventid"), ("topic", "topic"), ("key", "subject"), ("change", "change"), ("label", "label")];
    let named = named.iter().filter_map(|(word, name)| Some(format!("{word}={}", field(name)?)));
    let payload = field("payloadsize").map(|size| format!("payload={size} bytes"));
    out.line(field("time").into_iter().chain(origin).chain(named).chain(payload).collect::<Vec<_>>().join("  "))?;
    let data = &notification["data"];
    let media_type = words(&notification["datacontenttype"]);
    let lines = match data {
        Value::Null => vec![format!("({media_type}; --json has it)")],
        Value::String(text) => text.lines().map(|line| line.replace('\t', "    ")).collect(),
        _ if media_type.contains("sparql-results") => {
            items(&data["results"]["bindings"]).iter().map(solution).collect()
        }
        _ => vec![data.to_string()],
    };
    lines.iter().try_for_each(|line| out.line(format_args!("  {line}")))
}
