//! The columns of each list.

use serde_json::Value;

use super::Subject;
use crate::cli::client::items;
use crate::cli::output::{Output, note, to_text};
use crate::model::{Kind, Result, excerpt};

const MAX_SUMMARY_CHARS: usize = 60;

/// A column with its heading. Its cell is the value at a JSON pointer, or is computed from the item.
enum Column {
    Field(&'static str, &'static str),
    Computed(&'static str, fn(&Value) -> String),
}

/// Summarises what a subscription or a route asks for.
fn conditions(subscription: &Value) -> String {
    let fields = ["vocabulary", "topic", "filter", "xpath", "pattern", "sparql", "for", "throttle", "window", "having"];
    let stated = fields.iter().filter_map(|field| Some(format!("{field} {}", summary(subscription.get(field)?))));
    Some(excerpt(&stated.collect::<Vec<_>>().join("; "), MAX_SUMMARY_CHARS))
        .filter(|it| !it.is_empty())
        .unwrap_or("all".into())
}

/// The start of a query or filter, on one line and without its comments and prefixes.
fn summary(text: &Value) -> String {
    let is_preamble =
        |line: &&str| line.starts_with('#') || (line.to_uppercase().starts_with("PREFIX") && line.ends_with('>'));
    let lines = text.as_str().unwrap_or_default().lines().map(str::trim).skip_while(is_preamble);
    excerpt(&lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "), MAX_SUMMARY_CHARS)
}

/// Where an input reads, or an endpoint is: a URL, or a topic of a connection.
fn address(place: &Value) -> String {
    match place["topic"].as_str().zip(place["connection"].as_str()) {
        Some((topic, connection)) => format!("{topic} on {connection}"),
        None => place["url"].as_str().unwrap_or_default().to_owned(),
    }
}

impl Subject {
    fn columns(self) -> Vec<Column> {
        use Column::{Computed, Field};
        let entry = |own: Vec<Column>| {
            let warnings = Computed("WARNINGS", |it| {
                Some(items(&it["warnings"]).len()).filter(|n| *n > 0).map(|n| n.to_string()).unwrap_or_default()
            });
            let first = [Field("ID", "/id"), Field("OWNER", "/owner")];
            first.into_iter().chain(own).chain([Field("LABEL", "/label/classification"), warnings]).collect()
        };
        match self {
            Self::Entries(Kind::Knowledge) => {
                entry(vec![Field("TYPE", "/media_type"), Field("TRIPLES", "/triples"), Field("RULES", "/rules")])
            }
            Self::Entries(Kind::Vocabulary) => entry(vec![
                Field("KIND", "/kind"),
                Field("LANGUAGE", "/language"),
                Computed("FIELDS", |it| it["fields"].as_object().map_or(0, |fields| fields.len()).to_string()),
            ]),
            Self::Entries(Kind::Source) => entry(vec![
                Field("PUBLISHER", "/publisher"),
                Field("VOCABULARY", "/vocabulary"),
                Field("KEY", "/key"),
                Computed("INPUT", |it| address(&it["input"])),
                Field("HISTORY", "/history"),
            ]),
            Self::Entries(Kind::Consumer) => entry(vec![
                Computed("ENDPOINT", |it| address(&it["endpoint"])),
                Field("CONCURRENCY", "/delivery/concurrency"),
                Field("MAX ATTEMPTS", "/delivery/max_attempts"),
                Field("SHARED", "/shared"),
            ]),
            Self::Entries(Kind::Subscription) => entry(vec![
                Field("STATUS", "/status"),
                Field("CONSUMERS", "/consumers"),
                Field("MATCHES", "/activity/matches"),
                Field("QUEUED", "/activity/queued"),
                Field("DEAD", "/activity/dead_letters"),
                Field("LAST MATCH", "/activity/last_match/time"),
                Computed("WANTS", conditions),
            ]),
            Self::Entries(Kind::Composition) => entry(vec![Field("WINDOW", "/window"), Field("SERVES", "/serves")]),
            Self::Entries(Kind::Query) => entry(vec![
                Field("CONSUMER", "/consumer"),
                Computed("QUERY", |it| summary(&it["sparql"])),
                Field("LOOKUP", "/lookup"),
                Field("EXPIRES", "/expires"),
            ]),
            Self::Entries(Kind::Principal) => vec![
                Field("ID", "/id"),
                Field("SUSPENDED", "/suspended"),
                Field("CLEARANCE", "/clearance"),
                Field("AFFILIATIONS", "/affiliations"),
                Field("COMPARTMENTS", "/compartments"),
                Field("ROLES", "/roles"),
            ],
            Self::Entries(Kind::Peer) => vec![
                Field("ID", "/id"),
                Field("STATE", "/state"),
                Field("MODE", "/mode"),
                Field("CLEARANCE", "/clearance"),
                Field("BACKLOG", "/backlog"),
                Field("DEAD", "/dead_letters"),
                Computed("EVENTS OUT/IN", |it| format!("{}/{}", it["events_sent"], it["events_received"])),
                Computed("SUBSCRIPTIONS OUT/IN", |it| {
                    format!("{}/{}", it["subscriptions_sent"], it["subscriptions_held"])
                }),
                Field("BYTES OUT", "/bytes_sent"),
                Computed("DIFFERENCES", |it| items(&it["differences"]).len().to_string()),
                Computed("ERROR", |it| summary(&it["last_error"])),
            ],
            Self::Entries(Kind::Connection) => vec![
                Field("ID", "/id"),
                Field("STATE", "/state"),
                Field("URL", "/url"),
                Field("CLEARANCE", "/clearance"),
                Computed("USERS", |it| {
                    Vec::from_iter(items(&it["users"]).iter().map(|user| to_text(user.get("name").unwrap_or(user))))
                        .join(", ")
                }),
                Computed("ERROR", |it| summary(&it["last_error"])),
            ],
            Self::Entries(_) => {
                entry(vec![Field("NAME", "/name"), Computed("CONSTRAINT", |it| summary(&it["constraint"]))])
            }
            Self::Routes => vec![
                Field("SOURCE", "/source"),
                Field("SUBSCRIPTION", "/subscription"),
                Field("CONSUMER", "/consumer"),
                Computed("WANTS", conditions),
            ],
            Self::Audit => vec![
                Field("TIME", "/time"),
                Field("WHO", "/who"),
                Field("ACTION", "/action"),
                Field("TARGET", "/target"),
                Field("STATUS", "/status"),
                Field("COUNT", "/count"),
                Field("WHY", "/why"),
            ],
            Self::DeadLetters => vec![
                Field("ID", "/id"),
                Field("FAILED", "/failed"),
                Field("SUBSCRIPTION", "/subscription"),
                Field("EVENT", "/eventid"),
                Field("ATTEMPTS", "/attempts"),
                Field("REASON", "/reason"),
            ],
            Self::Attempts => vec![
                Field("TIME", "/time"),
                Field("ID", "/id"),
                Field("DELIVERED", "/delivered"),
                Field("STATUS", "/status"),
                Field("MS", "/milliseconds"),
                Field("ERROR", "/error"),
            ],
            Self::Demand => vec![
                Field("SUBSCRIPTION", "/subscription"),
                Field("WANTS", "/wants"),
                Field("QOS", "/qos"),
                Field("ADDRESSES", "/addresses"),
            ],
            Self::Rejected => vec![
                Field("ID", "/id"),
                Field("TIME", "/time"),
                Field("TOPIC", "/topic"),
                Field("BYTES", "/size"),
                Computed("DATA", |it| summary(&it["data"])),
                Field("REASON", "/reason"),
            ],
            Self::Queue | Self::Input | Self::Event | Self::Whoami | Self::Node => Vec::new(),
        }
    }
}

/// Prints a list as a table, without the columns that are empty in every row.
pub(super) fn list(subject: Subject, all: Vec<Value>, out: &Output) -> Result<()> {
    if out.wants_json {
        return out.json(&all.into());
    }
    if all.is_empty() {
        note("There are none that you may see.");
        return Ok(());
    }
    let cell = |column: &Column, item: &Value| match column {
        Column::Field(_, pointer) => item.pointer(pointer).map(to_text).unwrap_or_default(),
        Column::Computed(_, make) => make(item),
    };
    let mut columns = subject.columns();
    columns.retain(|column| all.iter().any(|item| !cell(column, item).is_empty()));
    let headings =
        columns.iter().map(|(Column::Field(heading, _) | Column::Computed(heading, _))| (*heading).to_owned());
    out.table(headings.collect(), all.iter().map(|item| columns.iter().map(|column| cell(column, item)).collect()))
}
