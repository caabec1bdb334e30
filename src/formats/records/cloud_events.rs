//! Takes events out of their [CloudEvents](https://cloudevents.io/) envelopes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Record, check_count};
use crate::formats::{Format, RdfSyntax, stanag, text};
use crate::json;
use crate::model::{Choices, Content, Error, Limits, Marking, Result, Timestamp, excerpt, parse_time, words_of};

const JSON: &str = "application/json";
const LABELLING: [&str; 5] = ["classification", "releasableto", "compartments", "roles", "label"];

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

/// One event, or an array of them. Attributes in headers beside them count only for their labels.
pub fn structured(content: &Content, headers: Option<&Record>, limits: &Limits) -> Result<Vec<Carried>> {
    let text = text::decode(content)?;
    json::check(&text, limits.nesting)?;
    let beside = headers.map(labels).transpose()?.unwrap_or_default();
    if !text.trim_start().starts_with('[') {
        let event = serde_json::from_str(&text).map_err(|error| json::syntax_error(&error))?;
        return Ok(vec![opened(event, &beside)?]);
    }
    let events: Vec<&RawValue> = serde_json::from_str(&text).map_err(|error| json::syntax_error(&error))?;
    let carried = events.into_iter().enumerate().map(|(index, event)| {
        check_count(index, limits)?;
        let place = format!("row {}", index + 1);
        Ok(Carried { place: Some(place.clone()), ..opened(event, &beside).map_err(|error| error.within(place))? })
    });
    carried.collect()
}

/// Refuses one that is given twice, as the second could lower a label.
pub fn attributes(given: impl IntoIterator<Item = (String, Value)>) -> Result<Record> {
    given.into_iter().try_fold(Record::new(), |mut attributes, (name, value)| {
        if attributes.contains_key(&name) {
            return Err(Error::invalid(format!("the CloudEvent has `{}` twice", excerpt(&name, 60))));
        }
        attributes.insert(name, value);
        Ok(attributes)
    })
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
            other if let Some(meant) = misspelt(other) => {
                let name = excerpt(name, 60);
                return Err(Error::invalid(format!(
                    "the CloudEvent's `{name}` labels nothing; did you mean `{meant}`?"
                )));
            }
            _ => None,
        };
        labels.extend(part);
    }
    Ok(labels)
}

/// An event may have attributes of any name, so only a near miss counts: one letter, or two of a long name.
fn misspelt(name: &str) -> Option<&'static str> {
    let is_near = |known: &&str| {
        let most = if known.len() > 10 { 2 } else { 1 };
        name.len().abs_diff(known.len()) <= most && (1..=most).contains(&strsim::damerau_levenshtein(name, known))
    };
    LABELLING.into_iter().find(is_near)
}

/// No attribute may be an object or a list, so in an event without data it is the data, misnamed.
fn refuse_stray_data(event: &Record) -> Result<()> {
    let Some((name, _)) = event.iter().find(|(_, value)| value.is_object() || value.is_array()) else { return Ok(()) };
    Err(Error::invalid(format!("the CloudEvent has no `data`, and `{}` can be no attribute", excerpt(name, 60))))
}

fn opened(event: &RawValue, beside: &[Marking]) -> Result<Carried> {
    if !event.get().starts_with('{') {
        return Err(Error::invalid("a CloudEvent must be a JSON object"));
    }
    let event = attributes(json::members(event.get())?)?;
    let time = checked_time(&event)?;
    let stated_type = attribute(&event, "datacontenttype")?;
    let content = match (event.get("data").filter(|data| !data.is_null()), attribute(&event, "data_base64")?) {
        (Some(_), Some(_)) => return Err(Error::invalid("the CloudEvent has both `data` and `data_base64`")),
        (None, None) => refuse_stray_data(&event).map(|()| Content::new(JSON, "{}"))?,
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
    Ok(Carried { content, time, labels: [beside, &labels(&event)?].concat(), place: None })
}
