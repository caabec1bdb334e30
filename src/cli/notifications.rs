//! Printing notifications and SPARQL solutions for people.

use serde_json::Value;

use super::client::items;
use crate::cli::output::{Output, to_text};
use crate::model::Result;

/// Formats an RDF term of SPARQL's JSON results.
pub fn format_term(term: &Value) -> String {
    let value = to_text(&term["value"]);
    match (term["type"].as_str(), term["xml:lang"].as_str()) {
        (Some("uri"), _) => format!("<{value}>"),
        (Some("bnode"), _) => format!("_:{value}"),
        (_, Some(language)) => format!("{value}@{language}"),
        _ => value,
    }
}

fn format_solution(bindings: &Value) -> String {
    let cells =
        bindings.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={}", format_term(value)));
    cells.collect::<Vec<_>>().join(" ")
}

/// Prints a line with the notification's time and origin, and its data indented below. With `--json`, it prints one
/// line.
pub fn print_notification(notification: &Value, out: &Output) -> Result<()> {
    if out.wants_json {
        return out.line(notification);
    }
    let field = |name: &str| Some(to_text(&notification[name])).filter(|text| !text.is_empty() && text != "{}");
    let origin = field("source").map(|source| source.rsplit('/').next().unwrap_or_default().to_owned());
    let named = [
        ("event", "eventid"),
        ("topic", "topic"),
        ("key", "subject"),
        ("change", "change"),
        ("suppressed", "suppressed"),
        ("label", "label"),
    ];
    let named = named.iter().filter_map(|(word, name)| Some(format!("{word}={}", field(name)?)));
    let payload = field("payloadsize").map(|size| format!("payload={size} bytes"));
    out.line(field("time").into_iter().chain(origin).chain(named).chain(payload).collect::<Vec<_>>().join("  "))?;
    let data = &notification["data"];
    let media_type = to_text(&notification["datacontenttype"]);
    let lines = match data {
        Value::Null => vec![format!("({media_type}; --json has it)")],
        Value::String(text) => text.lines().map(|line| line.replace('\t', "    ")).collect(),
        _ if media_type.contains("sparql-results") => {
            items(&data["results"]["bindings"]).iter().map(format_solution).collect()
        }
        _ => vec![data.to_string()],
    };
    lines.iter().try_for_each(|line| out.line(format_args!("  {line}")))
}
