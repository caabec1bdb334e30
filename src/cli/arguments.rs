//! Flags that several commands share, and parsers of their values. The flags' doc comments are the text of `--help`.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use serde_json::{Map, Value, json};

use super::client::read_content;
use crate::engine::formats::{media_type_of_file, text};
use crate::engine::json;
use crate::model::{Error, Period, Result};

const UNKNOWN_TYPE: &str = "application/octet-stream";

/// Returns the text itself or, if it is `@NAME`, the text of that file.
pub fn text_or_file(given: &str) -> Result<String> {
    given
        .strip_prefix('@')
        .map_or(Ok(given.to_owned()), |path| Ok(text::decode(&read_content(Path::new(path))?)?.into_owned()))
}

/// Turns `90s` and `1h` into ISO 8601. Anything else is left for the gateway to judge.
pub fn time_or_duration(given: &str) -> Result<String> {
    Ok(humantime::parse_duration(given).map_or(given.to_owned(), |length| format!("PT{}S", length.as_secs_f64())))
}

/// Parses a duration such as `90s` or `PT90S`.
pub fn duration(given: &str) -> Result<Duration> {
    time_or_duration(given)?.parse::<Period>()?.length()
}

/// Parses a media type, or a file ending such as `csv` as a short name for one.
pub fn media_type(given: &str) -> Result<String> {
    let (name, parameters) = given.split_at(given.find(';').unwrap_or(given.len()));
    match media_type_of_file(if name == "turtle" { "ttl" } else { name }) {
        _ if name.contains('/') => Ok(given.to_owned()),
        UNKNOWN_TYPE => {
            Err(Error::invalid("give a media type, or one of json, ndjson, geojson, csv, xml, ttl, nt, rdf and jsonld"))
        }
        known => Ok(format!("{known}{parameters}")),
    }
}

#[derive(Args)]
pub struct Charset {
    /// The encoding of the files, such as windows-1252 [default: that of the data source, if any, else UTF-8]
    #[arg(long, alias = "encoding", value_name = "NAME", value_parser = encoding_name)]
    charset: Option<&'static str>,
}

fn encoding_name(given: &str) -> Result<&'static str> {
    Ok(text::encoding_by_name(given.as_bytes())?.name())
}

impl Charset {
    pub fn name(&self) -> Option<&'static str> {
        self.charset
    }
}

/// The media type that is `given`, or else the one that the file's name suggests.
///
/// An unknown ending is refused. A table would otherwise pass for an opaque payload, which nothing matches.
pub fn type_of_file(path: &Path, given: Option<&String>) -> Result<String> {
    match (given, media_type_of_file(&path.to_string_lossy())) {
        (Some(given), _) => Ok(given.clone()),
        (None, UNKNOWN_TYPE) => Err(Error::usage(format!(
            "say what {} is with --type, such as json, ndjson, geojson, csv, xml, ttl or a media type",
            display_path(path)
        ))),
        (None, known) => Ok(known.to_owned()),
    }
}

/// A file's name for a message.
pub fn display_path(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// Turns the flags that are set into the query parameters of a request.
pub fn query_pairs<const N: usize>(flags: [(&'static str, &Option<String>); N]) -> Vec<(&'static str, String)> {
    flags.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect()
}

/// The fields of a JSON object that are not null, `[]` or `{}`.
pub fn non_empty_fields(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    fields
}

/// Parses a place. One in JSON becomes an object, and any other, such as WKT, stays text.
pub fn place(given: &str) -> Result<Value> {
    let text = text_or_file(given)?;
    if text.trim_start().starts_with('{') { json::parse(&text, usize::MAX) } else { Ok(text.into()) }
}

fn binding(given: &str) -> Result<(String, String)> {
    let (prefix, namespace) = given.split_once('=').ok_or_else(|| Error::invalid("give PREFIX=URI"))?;
    Ok((prefix.to_owned(), namespace.to_owned()))
}

fn join(given: &str) -> Result<(String, Value)> {
    let parts = given.split_once('=').and_then(|(name, rest)| Some((name, rest.split_once(':')?)));
    let (name, (source, key)) =
        parts.ok_or_else(|| Error::invalid("give NAME=SOURCE:KEY, such as sp=setpoints:zone"))?;
    Ok((name.to_owned(), json!({"source": source, "key": key})))
}

fn json_or_file(given: &str) -> Result<Value> {
    serde_json::from_str(&text_or_file(given)?).map_err(|error| Error::invalid(format!("it is not JSON: {error}")))
}

// What a subscription asks of an event's content. A doc comment here would end up in `--help`.
#[derive(Args)]
#[command(next_help_heading = "What to match (@FILE reads a text from a file)")]
pub struct Selectors {
    /// A filter, such as "speed > 80"
    #[arg(long, value_name = "TEXT", value_parser = text_or_file, allow_hyphen_values = true)]
    filter: Option<String>,
    /// An ASK, SELECT or CONSTRUCT over each event and the knowledge
    #[arg(long, value_name = "TEXT", value_parser = text_or_file)]
    sparql: Option<String>,
    /// An XPath 1.0 expression
    #[arg(long, value_name = "TEXT", value_parser = text_or_file)]
    xpath: Option<String>,
    /// A namespace of --xpath; may be repeated
    #[arg(long, value_name = "PREFIX=URI", value_parser = binding)]
    namespace: Vec<(String, String)>,
    /// Only records of this vocabulary
    #[arg(long, value_name = "ID")]
    vocabulary: Option<String>,
    /// A filter over the other parties
    #[arg(long, value_name = "TEXT", value_parser = text_or_file)]
    constraint: Option<String>,
    /// One of your subscribers, whom others' constraints then see
    #[arg(long, value_name = "ID")]
    subscriber: Option<String>,
    /// A field, or "EXPRESSION AS name", in place of the whole record; may be repeated
    #[arg(long, value_name = "TEXT")]
    select: Vec<String>,
    /// Read the current record of a keyed source as NAME.field, where KEY is an expression on the event; may be repeated
    #[arg(long, value_name = "NAME=SOURCE:KEY", value_parser = join)]
    join: Vec<(String, Value)>,
    /// The body of a MATCH_RECOGNIZE
    #[arg(long, value_name = "TEXT", value_parser = text_or_file)]
    pattern: Option<String>,
    /// The longest time of a match of --pattern
    #[arg(long, value_name = "DURATION", value_parser = time_or_duration)]
    within: Option<String>,
    /// An expression for whose every value --for, --throttle, --window and --changes hold apart; may be repeated
    #[arg(long, value_name = "TEXT")]
    by: Vec<String>,
    /// Send `added` once the filter has held for this long, and `removed` when it stops
    #[arg(long = "for", id = "for", value_name = "DURATION", value_parser = time_or_duration)]
    hold: Option<String>,
    /// The condition that ends what --for has raised
    #[arg(long, value_name = "TEXT", value_parser = text_or_file, allow_hyphen_values = true)]
    clear: Option<String>,
    /// Send the first at once, and then none for this long
    #[arg(long, value_name = "DURATION", value_parser = time_or_duration)]
    throttle: Option<String>,
    /// Send one notification for each window of this length; --select may use COUNT, SUM, AVG, MIN, MAX, FIRST and LAST
    #[arg(long, value_name = "DURATION", value_parser = time_or_duration)]
    window: Option<String>,
    /// How often a --window starts
    #[arg(long, value_name = "DURATION", value_parser = time_or_duration)]
    every: Option<String>,
    /// The condition under which a --window is sent, such as "AVG(temp) > 25"
    #[arg(long, value_name = "TEXT", value_parser = text_or_file, allow_hyphen_values = true)]
    having: Option<String>,
    /// The changes to send, with commas between them
    #[arg(long, value_name = "CHANGES", value_delimiter = ',', value_parser = ["added", "changed", "removed"])]
    changes: Vec<String>,
    /// The data to deliver, as JSON whose strings are expressions
    #[arg(long, value_name = "JSON", value_parser = json_or_file)]
    body: Option<Value>,
    /// Deliver each record in the terms of this vocabulary
    #[arg(long, value_name = "ID")]
    deliver_as: Option<String>,
    /// Only events that are no older than this
    #[arg(long, value_name = "DURATION", value_parser = time_or_duration)]
    max_age: Option<String>,
    /// The highest classification that is wanted
    #[arg(long, value_name = "LEVEL")]
    up_to: Option<String>,
}

impl Selectors {
    pub fn fields(&self) -> Map<String, Value> {
        let joins: Value = self.join.iter().cloned().collect();
        let namespaces: Value = self.namespace.iter().cloned().collect();
        non_empty_fields(json!({
            "filter": self.filter, "sparql": self.sparql, "xpath": self.xpath, "namespaces": namespaces,
            "vocabulary": self.vocabulary, "constraint": self.constraint, "subscriber": self.subscriber,
            "select": self.select, "join": joins, "pattern": self.pattern, "within": self.within, "up_to": self.up_to,
            "max_age": self.max_age, "by": self.by, "for": self.hold, "clear": self.clear, "throttle": self.throttle,
            "window": self.window, "every": self.every, "having": self.having, "changes": self.changes,
            "body": self.body, "deliver_as": self.deliver_as,
        }))
    }
}

// `Selectors`, and the conditions on an event's source, topic and area. They are apart because `explain` uses these
// three flags to describe the event itself.
#[derive(Args)]
pub struct EventSelectors {
    #[command(flatten)]
    selectors: Selectors,
    /// Only events of these data sources
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    source: Vec<String>,
    /// Only events under this topic, such as weather//.
    #[arg(long, value_name = "TOPIC")]
    topic: Option<String>,
    /// Only events whose area intersects this one, in WKT or GeoJSON
    #[arg(long, value_name = "PLACE", value_parser = place, allow_hyphen_values = true)]
    area: Option<Value>,
}

impl EventSelectors {
    pub fn fields(&self) -> Map<String, Value> {
        let mut fields = self.selectors.fields();
        fields.extend(non_empty_fields(json!({"sources": self.source, "topic": self.topic, "area": self.area})));
        fields
    }
}

#[derive(Args)]
#[command(next_help_heading = "Parameters of the events")]
pub struct Parameters {
    /// A path such as weather/wind
    #[arg(long, value_name = "TOPIC")]
    topic: Option<String>,
    /// When it happened, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    time: Option<String>,
    /// From 0 to 9, which is delivered first [default: 4]
    #[arg(long, value_name = "N")]
    priority: Option<String>,
    /// It is never delivered later than this after its time
    #[arg(long, value_name = "DURATION", value_parser = time_or_duration)]
    lifetime: Option<String>,
    /// Where it happened: WKT, GeoJSON, lat,lon pairs as in CAP, or @FILE
    #[arg(long, value_name = "PLACE", value_parser = text_or_file, allow_hyphen_values = true)]
    area: Option<String>,
    /// Own or shared consumers, in place of subscriptions
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    to: Vec<String>,
    /// To every cleared consumer in --area, in place of subscriptions; a constraint after `=` narrows it
    #[arg(long, value_name = "CONSTRAINT", require_equals = true, value_parser = text_or_file)]
    announce: Option<Option<String>>,
    /// The kinds of link that it may cross: mixed, cloud, mobile or local
    #[arg(long, value_name = "MODE")]
    mode: Option<String>,
    /// How much detail it has
    #[arg(long, value_name = "N")]
    precision: Option<String>,
    /// How free of error it is
    #[arg(long, value_name = "N")]
    accuracy: Option<String>,
    /// How much it matters
    #[arg(long, value_name = "N")]
    importance: Option<String>,
    /// How far it can be relied on
    #[arg(long, value_name = "N")]
    trust: Option<String>,
    /// The clearance that a reader needs
    #[arg(long, value_name = "LEVEL")]
    classification: Option<String>,
    /// Affiliations, of which a reader needs one
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    releasable_to: Vec<String>,
    /// Compartments, of which a reader needs all
    #[arg(long, alias = "compartment", value_name = "NAME", value_delimiter = ',')]
    compartments: Vec<String>,
    /// Roles, of which a reader needs one
    #[arg(long, value_name = "ROLE", value_delimiter = ',')]
    roles: Vec<String>,
    /// A whole label, in JSON or in the XML of STANAG 4774, or @FILE
    #[arg(long, value_name = "TEXT", value_parser = text_or_file)]
    label: Option<String>,
}

impl Parameters {
    pub fn pairs(&self) -> Vec<(&'static str, String)> {
        let list = |words: &[String]| (!words.is_empty()).then(|| words.join(","));
        query_pairs([
            ("topic", &self.topic),
            ("time", &self.time),
            ("priority", &self.priority),
            ("lifetime", &self.lifetime),
            ("area", &self.area),
            ("to", &list(&self.to)),
            ("announce", &self.announce.as_ref().map(|_| "true".to_owned())),
            ("constraint", &self.announce.clone().flatten()),
            ("mode", &self.mode),
            ("precision", &self.precision),
            ("accuracy", &self.accuracy),
            ("importance", &self.importance),
            ("trust", &self.trust),
            ("classification", &self.classification),
            ("releasable_to", &list(&self.releasable_to)),
            ("compartments", &list(&self.compartments)),
            ("roles", &list(&self.roles)),
            ("label", &self.label),
        ])
    }
}
