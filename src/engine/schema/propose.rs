//! Drafts a JSON Schema from sample records or from a table's columns, for a person to refine.
//!
//! For samples, it gathers all the values of each field, and gives the field the narrowest type that fits them all. A
//! field is required if there are several samples and each has it. These are pure functions.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::engine::formats::Format;
use crate::engine::formats::records::{self, Record, Row, RowFormat, cloud_events};
use crate::engine::scalar::{Number, Place};
use crate::model::{Content, CsvOptions, Error, ErrorKind, Limits, Result};

const DRAFT: &str = "https://json-schema.org/draft/2020-12/schema";

/// A column of a table in someone else's database.
pub struct Column {
    pub name: String,
    /// The type's name, as that database spells it.
    pub sql_type: String,
    pub is_required: bool,
}

/// Proposes a JSON Schema that fits the records of all the samples.
pub fn propose_from_samples(samples: &[Content], limits: &Limits) -> Result<Value> {
    let mut rows = Vec::new();
    for sample in samples {
        if Format::of(&sample.media_type)? == Format::CloudEvents {
            for event in &cloud_events::read_structured(sample, None, limits)? {
                rows.extend(read_rows(&event.content, limits)?);
            }
        } else {
            rows.extend(read_rows(sample, limits)?);
        }
    }
    propose_from_rows(&rows)
}

fn read_rows(content: &Content, limits: &Limits) -> Result<Vec<Row>> {
    let rows = records::read(content, Format::of(&content.media_type)?, CsvOptions::default(), limits)?;
    rows.ok_or_else(|| {
        Error::new(
            ErrorKind::UnsupportedMedia,
            "samples are records; send JSON, NDJSON, XML, CSV, GeoJSON or CloudEvents",
        )
    })
}

fn propose_from_rows(rows: &[Row]) -> Result<Value> {
    let first = rows.first().ok_or_else(|| Error::invalid("there is no record to propose a vocabulary from"))?;
    let inferrer =
        SchemaInferrer { values_are_text: !matches!(first.format, RowFormat::Json), sample_count: rows.len() };
    let records: Vec<_> = rows.iter().map(normalized_fields).collect();
    Ok(with_draft(inferrer.object(&records.iter().map(|record| &**record).collect::<Vec<_>>())))
}

/// A row's fields, with CSV cells spelt as a vocabulary of the right types would read them.
fn normalized_fields(row: &Row) -> Cow<'_, Record> {
    let RowFormat::Csv(profiles) = &row.format else { return Cow::Borrowed(&row.fields) };
    let normalize = |name: &String, cell: &str| {
        let profile = profiles.get(name)?;
        let truth = ["true", "false"].into_iter().find(|word| cell.eq_ignore_ascii_case(word)).map(str::to_owned);
        // Only a number with a separator is rewritten. Digits with spaces or a plus may well be a telephone number.
        let number = profile.parse_number(cell, false).ok().flatten().filter(|_| cell.contains([',', '.']));
        truth.or(number).or_else(|| profile.parse_time(cell).ok()?)
    };
    let cells = row.fields.iter().map(|(name, cell)| {
        (name.clone(), cell.as_str().and_then(|text| normalize(name, text)).map_or_else(|| cell.clone(), Value::from))
    });
    Cow::Owned(cells.collect())
}

/// Proposes a JSON Schema for the rows of a table.
pub fn propose_from_columns(columns: &[Column]) -> Value {
    let properties: Record =
        columns.iter().map(|column| (column.name.clone(), schema_of_sql_type(&column.sql_type))).collect();
    let required: Vec<_> = columns.iter().filter(|column| column.is_required).map(|column| &column.name).collect();
    with_draft(json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false}))
}

fn with_draft(schema: Value) -> Value {
    let mut document = Record::from_iter([("$schema".to_owned(), DRAFT.into())]);
    document.extend(schema.as_object().cloned().unwrap_or_default());
    document.into()
}

fn schema_of_sql_type(name: &str) -> Value {
    let name = name.to_ascii_lowercase();
    if let Some(item) = name.strip_suffix("[]") {
        return json!({"type": "array", "items": schema_of_sql_type(item)});
    }
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match name.as_str() {
        "" | "any" | "json" | "jsonb" => json!({}),
        "date" => json!({"type": "string", "format": "date"}),
        // A time without a zone is not in RFC 3339.
        _ if name.starts_with("timestamp") && has(&["with time zone", "tz"]) => {
            json!({"type": "string", "format": "date-time"})
        }
        _ if has(&["interval", "point", "range"]) => json!({"type": "string"}),
        _ if has(&["bool"]) => json!({"type": "boolean"}),
        _ if has(&["int", "serial"]) => json!({"type": "integer"}),
        _ if has(&["real", "floa", "doub", "numeric", "decimal"]) => json!({"type": "number"}),
        _ => json!({"type": "string"}),
    }
}

/// Infers the schema of each field from its values in all samples.
struct SchemaInferrer {
    /// Whether the samples came as XML or CSV, where text may stand for a number or a boolean.
    values_are_text: bool,
    sample_count: usize,
}

impl SchemaInferrer {
    fn object(&self, objects: &[&Record]) -> Value {
        let mut fields = indexmap::IndexMap::<&String, Vec<&Value>>::new();
        objects.iter().copied().flatten().for_each(|(name, value)| {
            fields.entry(name).or_default().extend(Some(value).filter(|value| !value.is_null()))
        });
        // One sample does not show what is always there.
        let required: Vec<_> = fields
            .iter()
            .filter(|(_, values)| self.sample_count > 1 && values.len() == objects.len())
            .map(|(name, _)| name)
            .collect();
        let properties: Record = fields.iter().map(|(name, values)| ((*name).clone(), self.value(values))).collect();
        json!({"type": "object", "properties": properties, "required": required})
    }

    fn value(&self, values: &[&Value]) -> Value {
        let is_list = values.iter().any(|value| value.is_array())
            && (self.values_are_text || values.iter().all(|value| value.is_array()));
        if is_list {
            let items =
                values.iter().flat_map(|value| value.as_array().map_or(std::slice::from_ref(*value), Vec::as_slice));
            let items: Vec<_> = items.collect();
            return json!({"type": "array", "items": if items.iter().any(|item| item.is_null()) { json!({}) } else { self.value(&items) }});
        }
        let objects: Vec<_> = values.iter().filter_map(|value| value.as_object()).collect();
        let kinds: BTreeSet<_> = values.iter().filter_map(|value| self.kind(value)).collect();
        match Vec::from_iter(kinds)[..] {
            // Geometries of different types have differently nested coordinates.
            ["object"]
                if values.iter().all(|value| value.get("type").is_some() && Place::of_object(value).is_some()) =>
            {
                json!({"type": "object"})
            }
            ["object"] if objects.len() == values.len() => self.object(&objects),
            [format @ ("date" | "date-time")] => json!({"type": "string", "format": format}),
            ["integer", "number"] => json!({"type": "number"}),
            [kind] if kind != "object" => json!({"type": kind}),
            [_, ..] if values.iter().all(|value| value.is_string()) => json!({"type": "string"}),
            _ => json!({}),
        }
    }

    /// The JSON Schema type of a value, or its format if it is a date or a time.
    fn kind(&self, value: &Value) -> Option<&'static str> {
        let number = |text: &str| if text.contains(['.', 'e', 'E']) { "number" } else { "integer" };
        Some(match value {
            Value::Null => return None,
            Value::Bool(_) => "boolean",
            Value::Number(numeral) => number(numeral.as_str()),
            Value::Array(_) => "array",
            Value::Object(_) => "object",
            Value::String(text) => match if self.values_are_text { text.trim() } else { text } {
                "true" | "false" if self.values_are_text => "boolean",
                // A code with leading zeros is no number.
                text if self.values_are_text
                    && text.parse::<serde_json::Number>().is_ok()
                    && Number::parse(text).is_some() =>
                {
                    number(text)
                }
                text if text.len() == 10 && text.as_bytes()[4] == b'-' && text.parse::<jiff::civil::Date>().is_ok() => {
                    "date"
                }
                text if text.as_bytes().get(10) == Some(&b'T')
                    && text.as_bytes().get(16) == Some(&b':')
                    && crate::model::parse_time(text).is_ok() =>
                {
                    "date-time"
                }
                _ => "string",
            },
        })
    }
}
