//! Taking events out of their [CloudEvents](https://cloudevents.io/) envelopes, in binary, structured or batch mode.
//!
//! Some extension attributes state a security label. They are looked for generously, even in CloudEvents that come as
//! plain JSON or XML, because a label that was missed would leave its event unprotected.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode;
use roxmltree::Node;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Record, check_batch_size};
use crate::engine::formats::{Format, RdfSyntax, stanag, text};
use crate::engine::json;
use crate::model::{
    Attributes, Choices, Content, Error, ErrorKind, Limits, Marking, Result, Timestamp, excerpt, parse_time, words_of,
};

const JSON: &str = "application/json";
const XML_NAMESPACE: &str = "http://cloudevents.io/xmlformat/";
/// The attributes that state a label, in lower case and without `_` or `-`.
const LABEL_ATTRIBUTES: [&str; 6] =
    ["classification", "dataclassification", "releasableto", "compartments", "roles", "label"];

/// The attributes that are not kept, as they are the data, or describe it only as it was sent.
const DATA_ATTRIBUTES: [&str; 3] = ["data", "data_base64", "datacontenttype"];
/// The bound on each required attribute. They are passed on in headers.
const MAX_REQUIRED_BYTES: usize = 2048;

/// One event's content, with what its envelope says about it.
#[derive(Default)]
pub struct EventPayload {
    pub content: Content,
    pub time: Option<Timestamp>,
    /// The labels that the envelope states. A gateway's own notifications have the attributes `classification` and
    /// `label`.
    pub labels: Vec<Marking>,
    /// They are empty unless it is a CloudEvent.
    pub attributes: Attributes,
    /// The event's position in its batch, for error messages.
    pub place: Option<String>,
}

/// Reads an event in binary mode, where the attributes are headers and the body is the data.
pub fn read_binary(attributes: &Record, content: Content) -> Result<EventPayload> {
    let content = if content.bytes.is_empty() { Content::new(JSON, "{}") } else { content };
    let (time, labels) = (validate_and_read_time(attributes)?, labels(attributes)?);
    Ok(EventPayload { content, time, labels, attributes: kept_attributes(attributes), place: None })
}

/// The media type of the data of an event in binary mode that has no `Content-Type`, as some SDKs send it.
pub fn implied_media_type(attributes: &Record, data: &[u8]) -> String {
    let by_start = match data.trim_ascii_start().first() {
        Some(b'{' | b'[') => JSON,
        Some(b'<') => "application/xml",
        _ => "application/octet-stream",
    };
    attributes.get("datacontenttype").and_then(Value::as_str).unwrap_or(by_start).to_owned()
}

fn kept_attributes(event: &Record) -> Attributes {
    // An extension such as `TYPE` must not pass for the attribute `type`.
    let is_shadowed = |name: &str| name.contains(char::is_uppercase) && event.contains_key(&name.to_lowercase());
    let kept = event
        .iter()
        .filter(|(name, value)| !DATA_ATTRIBUTES.contains(&name.as_str()) && !value.is_null() && !is_shadowed(name));
    kept.map(|(name, value)| (name.to_lowercase(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        .collect()
}

/// Collects the attributes from `ce-` headers, or returns `None` if there are none. Each value is unquoted, and then
/// percent-decoded.
pub fn in_headers<'a>(headers: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Option<Record>> {
    let attribute = |(header, value): (&str, &[u8])| {
        let name = header.strip_prefix("ce-").or_else(|| header.strip_prefix("ce_"))?;
        let text = percent_decode(&unquoted(value.trim_ascii())).decode_utf8().map(|text| text.into_owned());
        let refuse = |_| Error::invalid(format!("the header `{}` is not percent-encoded UTF-8", excerpt(header, 60)));
        Some(text.map(|text| (name.to_owned(), text.into())).map_err(refuse))
    };
    let given = headers.into_iter().filter_map(attribute).collect::<Result<Vec<_>>>()?;
    Ok(Some(attributes(given)?).filter(|attributes| !attributes.is_empty()))
}

/// Removes the quotes of HTTP's quoted strings, in which a backslash escapes the next byte. A value with an unclosed
/// quote stays as it is.
fn unquoted(value: &[u8]) -> Vec<u8> {
    let mut bytes = value.iter().copied();
    let mut text = Vec::new();
    let mut is_quoted = false;
    // A label in JSON or XML has quotes of its own.
    if value.starts_with(b"{") || value.starts_with(b"<") {
        return value.to_vec();
    }
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => text.extend(bytes.next()),
            _ => text.push(byte),
        }
    }
    if is_quoted { value.to_vec() } else { text }
}

/// Refuses every event format but JSON. Another would pass for a record or an opaque payload, and lose its label.
pub fn check_format(media_type: &str) -> Result<()> {
    match text::essence(media_type).as_str() {
        "application/cloudevents+json" | "application/cloudevents-batch+json" => Ok(()),
        other => Err(Error::new(
            ErrorKind::UnsupportedMedia,
            format!(
                "CloudEvents in `{}` are not read; send application/cloudevents+json, or the data with `ce-` headers",
                excerpt(other, 80)
            ),
        )),
    }
}

/// Reads one event in structured mode, or an array of them. Attributes in `headers` count only for their labels.
pub fn read_structured(content: &Content, headers: Option<&Record>, limits: &Limits) -> Result<Vec<EventPayload>> {
    check_format(&content.media_type)?;
    let text = text::decode(content)?;
    json::check(&text, limits.nesting)?;
    let header_labels = headers.map(labels).transpose()?.unwrap_or_default();
    if !text.trim_start().starts_with('[') {
        let event = serde_json::from_str(&text).map_err(|error| json::syntax_error(&error, &text))?;
        return Ok(vec![read_json_event(event, &header_labels)?]);
    }
    let events: Vec<&RawValue> = serde_json::from_str(&text).map_err(|error| json::syntax_error(&error, &text))?;
    let payloads = events.into_iter().enumerate().map(|(index, event)| {
        check_batch_size(index, limits)?;
        let place = format!("row {}", index + 1);
        Ok(EventPayload {
            place: Some(place.clone()),
            ..read_json_event(event, &header_labels).map_err(|error| error.within(place))?
        })
    });
    payloads.collect()
}

/// Collects attributes, and refuses one that is given twice, as the second could lower a label.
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

/// Checks the required attributes, and returns the event's time if it has one.
fn validate_and_read_time(event: &Record) -> Result<Option<Timestamp>> {
    for name in ["specversion", "id", "source", "type"] {
        match attribute(event, name)?.unwrap_or_default().len() {
            0 => return Err(Error::invalid(format!("the CloudEvent lacks `{name}`"))),
            1..=MAX_REQUIRED_BYTES => {}
            _ => {
                return Err(Error::invalid(format!(
                    "the CloudEvent's `{name}` has more than {MAX_REQUIRED_BYTES} bytes"
                )));
            }
        }
    }
    if !matches!(attribute(event, "specversion")?, Some("1.0" | "0.3")) {
        return Err(Error::invalid("the CloudEvent's `specversion` must be 1.0"));
    }
    attribute(event, "time")?.map(parse_time).transpose().map_err(|error| error.in_field("time"))
}

/// The labels of the CloudEvents that stand anywhere below an XML node.
pub fn labels_in_xml(node: Node<'_, '_>) -> Result<Vec<Marking>> {
    let is_event = |node: &Node<'_, '_>| {
        let is_in_namespace = node.tag_name().namespace().is_some_and(|name| name.starts_with(XML_NAMESPACE));
        node.tag_name().name() == "event" && (is_in_namespace || node.has_attribute("specversion"))
    };
    let mut found = Vec::new();
    for event in node.descendants().filter(is_event) {
        let elements = event.children().filter(|child| child.is_element() && child.tag_name().name() != "data");
        let elements = elements.map(|child| (child.tag_name().name(), stanag::text_of(child)));
        for (name, text) in elements.chain(event.attributes().map(|it| (it.name(), it.value().to_owned()))) {
            found.extend(labels(&Record::from_iter([(name.to_owned(), text.into())]))?);
        }
    }
    Ok(found)
}

/// Adds to `found` one list of labels for each CloudEvent in plain JSON. The labels of an event inside another join the
/// outer one's list.
pub fn labels_in_json(value: &Value, found: &mut Vec<Vec<Marking>>) -> Result<()> {
    match value {
        Value::Object(event) if event.contains_key("specversion") => {
            let mut all = vec![labels(event)?];
            event.values().try_for_each(|inner| labels_in_json(inner, &mut all))?;
            found.push(all.concat());
            Ok(())
        }
        Value::Object(fields) => fields.values().try_for_each(|inner| labels_in_json(inner, found)),
        Value::Array(items) => items.iter().try_for_each(|inner| labels_in_json(inner, found)),
        _ => Ok(()),
    }
}

/// The labels that one event's attributes state. Names match in any letter case, and a near miss is refused, so that a
/// slip does not leave an event unprotected.
pub fn labels(event: &Record) -> Result<Vec<Marking>> {
    let mut labels = Vec::new();
    for name in event.keys() {
        let stated = |build: fn(&str) -> Marking| attribute(event, name).map(|text| text.map(build));
        let part = match name.to_ascii_lowercase().replace(['_', '-'], "").as_str() {
            // This is the data classification extension of CloudEvents, whose lowest level restricts nothing.
            "dataclassification" if attribute(event, name)?.is_some_and(|it| it.eq_ignore_ascii_case("public")) => None,
            "classification" | "dataclassification" => {
                stated(|text| Marking { classification: Some(text.to_owned()), ..Marking::default() })?
            }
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
            other if let Some(meant) = misspelt_label_attribute(other) => {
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

/// The label attribute that `name` is probably a misspelling of. An event may have attributes of any name, so only a
/// near miss counts: one letter, or two in a long name.
fn misspelt_label_attribute(name: &str) -> Option<&'static str> {
    let is_near = |known: &&str| {
        let max_distance = if known.len() > 10 { 2 } else { 1 };
        name.len().abs_diff(known.len()) <= max_distance
            && (1..=max_distance).contains(&strsim::damerau_levenshtein(name, known))
    };
    LABEL_ATTRIBUTES.into_iter().find(is_near)
}

/// Refuses an object or a list in an event without `data`. No attribute may have such a value, so it must be the
/// event's data under a wrong name.
fn refuse_stray_data(event: &Record) -> Result<()> {
    let Some((name, _)) = event.iter().find(|(_, value)| value.is_object() || value.is_array()) else { return Ok(()) };
    Err(Error::invalid(format!("the CloudEvent has no `data`, and `{}` can be no attribute", excerpt(name, 60))))
}

/// Reads one event in the JSON format. `header_labels` apply to it beside its own.
fn read_json_event(event: &RawValue, header_labels: &[Marking]) -> Result<EventPayload> {
    if !event.get().starts_with('{') {
        return Err(Error::invalid("a CloudEvent must be a JSON object"));
    }
    let event = attributes(json::members(event.get())?)?;
    let time = validate_and_read_time(&event)?;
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
                // The XML came as a JSON string, so it is decoded already, whatever its declaration says.
                (Value::String(text), _) if text.trim_start().starts_with("<?xml") => {
                    Content::new(text::with_charset(&media_type, "utf-8"), text.clone())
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
    let labels = [header_labels, &labels(&event)?].concat();
    Ok(EventPayload { content, time, labels, attributes: kept_attributes(&event), place: None })
}
