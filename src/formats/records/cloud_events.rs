//! Takes events out of their [CloudEvents](https://cloudevents.io/) envelopes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{Record, check_count};
use crate::formats::{Format, RdfSyntax, stanag, text};
use crate::json;
use crate::model::{Choices, Content, Error, Limits, Marking, Result, Timestamp, parse_time, words_of};

const JSON: &str = "application/json";

/// What one CloudEvent carries.
pub struct Carried {
    pub content: Content,
    pub time: Option<Timestamp>,
    /// Those of its attributes. A gateway's own notifications have `classification` and `label`.
    pub labels: Vec<Marking>,
    /// Where it stands in a batch.
    pub place: Option<String>,
}

/// In binary mode the attributes are headers, and the body is the data.
pub fn binary(attributes: &Record, content: Content) -> Result<Carried> {
    let content = if content.bytes.is_empty() { Content::new(JSON, "{}") } else { content };
    Ok(Carried { content, time: checked_time(attributes)?, labels: labels(attributes)?, place: None })
}

/// One event, or an array of them.
pub fn structured(content: &Content, limits: &Limits) -> Result<Vec<Carried>> {
    let events = match json::parse(&text::decode(content)?, limits.nesting)? {
        Value::Array(events) => events,
        event => return Ok(vec![opened(event)?]),
    };
    let carried = events.into_iter().enumerate().map(|(index, event)| {
        check_count(index, limits)?;
        let place = format!("row {}", index + 1);
        Ok(Carried { place: Some(place.clone()), ..opened(event).map_err(|error| error.within(place))? })
    });
    carried.collect()
}

fn attribute<'a>(event: &'a Record, name: &str) -> Result<Option<&'a str>> {
    match event.get(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(Error::invalid(format!("the CloudEvent's `{name}` must be text"))),
    }
}

/// Checks the attributes, and gives the event's time.
fn checked_time(event: &Record) -> Result<Option<Timestamp>> {
    for name in ["specversion", "id", "source", "type"] {
        if attribute(event, name)?.is_none_or(str::is_empty) {
            return Err(Error::invalid(format!("the CloudEvent lacks `{name}`")));
        }
    }
    if !matches!(attribute(event, "specversion")?, Some("1.0" | "0.3")) {
        return Err(Error::invalid("the CloudEvent's `specversion` must be 1.0"));
    }
    attribute(event, "time")?.map(parse_time).transpose().map_err(|error| error.in_field("time"))
}

/// In any letter case, so that a slip does not leave an event open.
fn labels(event: &Record) -> Result<Vec<Marking>> {
    let mut labels = Vec::new();
    for name in event.keys() {
        let stated = |build: fn(&str) -> Marking| attribute(event, name).map(|text| text.map(build));
        let part = match name.to_ascii_lowercase().replace(['_', '-'], "").as_str() {
            "classification" => stated(|text| Marking { classification: Some(text.to_owned()), ..Marking::default() })?,
            "releasableto" => {
                stated(|text| Marking { releasable_to: Choices::one_of(words_of(text)), ..Marking::default() })?
            }
            "compartments" => stated(|text| Marking { compartments: words_of(text), ..Marking::default() })?,
            "roles" => stated(|text| Marking { roles: Choices::one_of(words_of(text)), ..Marking::default() })?,
            "label" if let Some(text) = attribute(event, name)? => {
                labels.extend(
                    stanag::read_label(text, Limits::DEFAULT.nesting).map_err(|error| error.in_field("label"))?,
                );
                None
            }
            _ => None,
        };
        labels.extend(part);
    }
    Ok(labels)
}

fn opened(event: Value) -> Result<Carried> {
    let Value::Object(event) = event else { return Err(Error::invalid("a CloudEvent must be a JSON object")) };
    let time = checked_time(&event)?;
    let stated_type = attribute(&event, "datacontenttype")?;
    let content = match (event.get("data").filter(|data| !data.is_null()), attribute(&event, "data_base64")?) {
        (Some(_), Some(_)) => return Err(Error::invalid("the CloudEvent has both `data` and `data_base64`")),
        (None, None) => Content::new(JSON, "{}"),
        (None, Some(encoded)) => {
            let bytes = STANDARD.decode(encoded).map_err(|error| Error::invalid(error).in_field("data_base64"))?;
            Content::new(stated_type.unwrap_or("application/octet-stream"), bytes)
        }
        (Some(data), None) => {
            let media_type = text::without_charset(stated_type.unwrap_or(JSON));
            match (data, Format::of(&media_type)?) {
                (_, Format::Json | Format::GeoJson | Format::Rdf(RdfSyntax::JsonLd)) => {
                    Content::new(media_type, data.to_string())
                }
                (Value::String(text), _) => Content::new(media_type, text.clone()),
                _ => {
                    return Err(Error::invalid(
                        "the CloudEvent's `data` must be text, as its `datacontenttype` is not JSON",
                    ));
                }
            }
        }
    };
    Ok(Carried { content, time, labels: labels(&event)?, place: None })
}
