//! From a body to its records, each a JSON object whatever it was written as.

pub mod cloud_events;
mod csv;
mod geo_json;
mod heading;
mod quoting;
mod spelling;
mod wrapper;
mod xml;

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use csv::has_column;
use geo_json::feature;
pub use heading::{CsvLayout, csv_options_for};
pub use quoting::{CsvByte, QuoteState};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
pub use spelling::ColumnProfile;
pub use wrapper::read_at_path;

use super::{Format, text};
use crate::engine::json;
use crate::engine::scalar::Number;
use crate::model::{Content, CsvOptions, Error, ErrorCode, Limits, Result};

pub type Record = Map<String, Value>;

/// The field that holds the text of an XML element which has fields too.
pub const TEXT: &str = "#text";

/// The field that holds the local name of an XML element's `xsi:type`.
pub const XSI_TYPE: &str = "xsi:type";

/// Whether a field is one that XML adds beside an element's content, which no schema is expected to name:
/// its `xsi:type`, or `NAME@ATTRIBUTE` for an attribute of an element that is nil.
pub fn is_annotation(name: &str) -> bool {
    name == XSI_TYPE || name.find('@').is_some_and(|at| at > 0)
}

/// A record as it was read, before any vocabulary has typed it.
pub struct Row {
    pub fields: Record,
    pub format: RowFormat,
    /// Where it stands in a batch, as a message says it.
    pub place: Option<String>,
}

#[derive(Clone)]
pub enum RowFormat {
    Json,
    /// With the document, which a validator of XML wants as it is.
    Xml(Arc<str>),
    Csv(Arc<ColumnProfiles>),
}

/// Those of a table's columns, by name.
pub type ColumnProfiles = hashbrown::HashMap<String, ColumnProfile>;

impl Row {
    pub fn from_json(value: Value) -> Result<Self> {
        check_numbers(&value)?;
        match value {
            Value::Object(fields) => Ok(Self { fields, format: RowFormat::Json, place: None }),
            Value::Array(_) => Err(Error::invalid(
                "a record must be a JSON object, and this is a list; send one list of records as application/json",
            )),
            _ => Err(Error::invalid("a record must be a JSON object")),
        }
    }
}

/// Has the untyped cells of these columns delivered as they are written.
pub fn keep_verbatim(rows: &mut [Row], columns: impl Iterator<Item = String>) {
    let Some(RowFormat::Csv(habits)) = rows.first().map(|row| &row.format) else { return };
    let mut habits = ColumnProfiles::clone(habits);
    for column in columns {
        habits.entry(column).and_modify(|habit| habit.is_verbatim = true);
    }
    let origin = RowFormat::Csv(habits.into());
    rows.iter_mut().for_each(|row| row.format = origin.clone());
}

/// Says which row of a batch an error is in.
pub fn locate_error(place: Option<&str>, error: Error) -> Error {
    match place {
        Some(place) => error.within(place),
        None => error,
    }
}

/// `None` if the format is not one of records. `csv` is what a source says of its tables.
pub fn read(content: &Content, format: Format, csv: CsvOptions, limits: &Limits) -> Result<Option<Vec<Row>>> {
    let text = || text::decode(content);
    let rows = match format {
        Format::Json => match json::parse_without_duplicates(&text()?, limits.nesting)? {
            Value::Array(items) => batch(items.into_iter().map(Row::from_json), row, limits)?,
            value => vec![Row::from_json(value)?],
        },
        Format::JsonLines => lines(&text()?, limits)?,
        Format::GeoJson => match json::parse_without_duplicates(&text()?, limits.nesting)? {
            Value::Object(mut all) if all.get("type").is_some_and(|kind| kind == "FeatureCollection") => {
                let Some(Value::Array(features)) = all.remove("features") else {
                    return Err(Error::invalid("the FeatureCollection has no list of `features`"));
                };
                batch(features.into_iter().map(feature), row, limits)?
            }
            one => vec![feature(one)?],
        },
        Format::Xml => vec![xml::read(&text()?, limits.nesting)?],
        Format::Csv => csv::read(&text()?, csv_options_for(&content.media_type, csv), limits)?,
        _ => return Ok(None),
    };
    Ok(Some(rows))
}

/// Refuses the row with this index if the batch is full without it.
pub fn check_batch_size(index: usize, limits: &Limits) -> Result<()> {
    match limits.batch_events {
        most if index < most => Ok(()),
        most => Err(Error::over_limit(format!("the batch has more than {most} events (--max-batch-events)"))
            .with_code(ErrorCode::TooManyEvents)),
    }
}

fn row(number: usize) -> String {
    format!("row {number}")
}

fn batch(
    rows: impl Iterator<Item = Result<Row>>,
    place: impl Fn(usize) -> String,
    limits: &Limits,
) -> Result<Vec<Row>> {
    let placed = rows.enumerate().map(|(index, row)| {
        check_batch_size(index, limits)?;
        let place = place(index + 1);
        Ok(Row { place: Some(place.clone()), ..row.map_err(|error| error.within(place))? })
    });
    placed.collect()
}

fn lines(text: &str, limits: &Limits) -> Result<Vec<Row>> {
    batch(json::sequence(text, limits.nesting)?.map(|value| Row::from_json(value?)), row, limits)
}

/// Exact arithmetic on a number like 1e999999999 would never end.
pub fn check_numbers(value: &Value) -> Result<()> {
    match value {
        Value::Number(number) if Number::parse(number.as_str()).is_none() => {
            Err(Error::invalid("the number has more than 400 digits, or lies too far from 1"))
        }
        Value::Array(items) => items.iter().try_for_each(check_numbers),
        Value::Object(fields) => {
            fields.iter().try_for_each(|(name, value)| check_numbers(value).map_err(|error| error.in_field(name)))
        }
        _ => Ok(()),
    }
}

/// The same for two records that differ only in the order of their fields, in nulls, and in how numbers are written.
pub fn digest(record: &Value) -> String {
    fn canonical(value: &Value) -> Value {
        match value {
            Value::Number(number) => {
                Number::parse(number.as_str()).and_then(|number| number.canonical().parse().ok()).unwrap_or_default()
            }
            Value::Array(items) => items.iter().map(canonical).collect(),
            Value::Object(fields) => {
                let sorted: BTreeMap<_, _> = fields.iter().filter(|(_, value)| !value.is_null()).collect();
                sorted.into_iter().map(|(name, value)| (name, canonical(value))).collect()
            }
            other => other.clone(),
        }
    }
    STANDARD.encode(Sha256::digest(canonical(record).to_string()))
}
