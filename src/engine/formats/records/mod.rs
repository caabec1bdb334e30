//! Reading a body as records. A record is a JSON object, whatever format it was written in.
//!
//! [`read`] picks the reader for the format. For example, the CSV `id,speed` with the row `7,80` and the XML `<car
//! id="7"><speed>80</speed></car>` both become `{"id": "7", "speed": "80"}`. Values from XML and CSV stay text here,
//! and `engine::schema` gives them types afterwards.
//!
//! JSON can also be [scanned](scanner), which finds its values without building a tree.
//!
//! Everything here is a plain function or plain data, without locks.

pub mod cloud_events;
mod column_profile;
mod csv;
mod csv_layout;
mod csv_quotes;
mod geo_json;
mod scanned;
mod scanner;
mod wrapper;
mod xml;

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use column_profile::ColumnProfile;
pub use csv::has_column;
pub use csv_layout::{CsvLayout, csv_options_for};
pub use csv_quotes::{CsvByte, QuoteState};
use geo_json::read_feature;
pub use scanned::{JsonKind, ScannedRecord, ValueIndex};
pub use scanner::{ScannedBody, scan_body, scan_record};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
pub use wrapper::read_at_path;

use super::{Format, text};
use crate::engine::json;
use crate::engine::scalar::Number;
use crate::model::{Content, CsvOptions, Error, ErrorCode, Limits, Result};

/// A record's fields by name, in the order in which they were written.
pub type Record = Map<String, Value>;

/// The name of the field that holds the text of an XML element which also has attributes or children.
pub const TEXT: &str = "#text";

/// The field that holds the local name of an XML element's `xsi:type`.
pub const XSI_TYPE: &str = "xsi:type";

/// Whether a field is one that the XML reader adds beside an element's content, and that no schema is expected to name:
/// its `xsi:type`, or `NAME@ATTRIBUTE` for an attribute of an element that is nil.
pub fn is_annotation(name: &str) -> bool {
    name == XSI_TYPE || name.find('@').is_some_and(|at| at > 0)
}

/// A record as it was read, before any vocabulary has typed it.
pub struct Row {
    pub fields: Record,
    pub format: RowFormat,
    /// The row's position in its batch, for error messages, such as `row 3`. It is `None` for a single record.
    pub place: Option<String>,
}

/// The format that a row was read from, with what typing its values needs.
#[derive(Clone)]
pub enum RowFormat {
    /// The values have their types already.
    Json,
    /// Holds the record's XML, which schema validation needs in its original form.
    Xml(Arc<str>),
    /// Holds the profiles of the table's columns, which say how to read numbers and dates.
    Csv(Arc<ColumnProfiles>),
}

/// The profiles of a table's columns, by column name.
pub type ColumnProfiles = hashbrown::HashMap<String, ColumnProfile>;

impl Row {
    /// Accepts a JSON value as a row if it is an object.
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

/// Marks CSV columns whose untyped cells must be delivered exactly as they are written. Key columns need this.
pub fn keep_verbatim(rows: &mut [Row], columns: impl Iterator<Item = String>) {
    let Some(RowFormat::Csv(profiles)) = rows.first().map(|row| &row.format) else { return };
    let mut profiles = ColumnProfiles::clone(profiles);
    for column in columns {
        profiles.entry(column).and_modify(|profile| profile.is_verbatim = true);
    }
    let format = RowFormat::Csv(profiles.into());
    rows.iter_mut().for_each(|row| row.format = format.clone());
}

/// Prefixes an error with the position of its row, if the row is in a batch.
pub fn locate_error(place: Option<&str>, error: Error) -> Error {
    match place {
        Some(place) => error.within(place),
        None => error,
    }
}

/// Reads all the records in a body. Returns `None` if the format does not hold records. `csv` is what the data source
/// says about its tables.
pub fn read(content: &Content, format: Format, csv: CsvOptions, limits: &Limits) -> Result<Option<Vec<Row>>> {
    let text = || text::decode(content);
    let rows = match format {
        Format::Json => match json::parse_without_duplicates(&text()?, limits.nesting)? {
            Value::Array(items) => collect_batch(items.into_iter().map(Row::from_json), row_place, limits)?,
            value => vec![Row::from_json(value)?],
        },
        Format::JsonLines => read_json_lines(&text()?, limits)?,
        Format::GeoJson => match json::parse_without_duplicates(&text()?, limits.nesting)? {
            Value::Object(mut all) if all.get("type").is_some_and(|kind| kind == "FeatureCollection") => {
                let Some(Value::Array(features)) = all.remove("features") else {
                    return Err(Error::invalid("the FeatureCollection has no list of `features`"));
                };
                collect_batch(features.into_iter().map(read_feature), row_place, limits)?
            }
            one => vec![read_feature(one)?],
        },
        Format::Xml => vec![xml::read(&text()?, limits.nesting)?],
        Format::Csv => csv::read(&text()?, csv_options_for(&content.media_type, csv), limits)?,
        // There is no wildcard, so that the compiler asks for a reader when a format is added.
        Format::Rdf(_) | Format::OtherRdf | Format::Sparql | Format::CloudEvents | Format::Form | Format::Opaque => {
            return Ok(None);
        }
    };
    Ok(Some(rows))
}

/// Refuses the row with this zero-based index if it would take the batch beyond `--max-batch-events`.
pub fn check_batch_size(index: usize, limits: &Limits) -> Result<()> {
    match limits.batch_events {
        max_events if index < max_events => Ok(()),
        max_events => {
            Err(Error::over_limit(format!("the batch has more than {max_events} events (--max-batch-events)"))
                .with_code(ErrorCode::TooManyEvents))
        }
    }
}

/// The position of a row in its batch, counted from 1, as error messages give it.
pub fn row_place(number: usize) -> String {
    format!("row {number}")
}

/// Collects rows up to the limit on a batch. `place` turns a row's number into text such as `row 3`, which is stored in
/// the row and prefixed to any error in it.
fn collect_batch(
    rows: impl Iterator<Item = Result<Row>>,
    place: impl Fn(usize) -> String,
    limits: &Limits,
) -> Result<Vec<Row>> {
    let placed = rows.enumerate().map(|(index, row)| {
        check_batch_size(index, limits)?;
        let place = place(index + 1);
        let row = row.map_err(|error| error.within(&place))?;
        Ok(Row { place: Some(place), ..row })
    });
    placed.collect()
}

fn read_json_lines(text: &str, limits: &Limits) -> Result<Vec<Row>> {
    collect_batch(json::sequence(text, limits.nesting)?.map(|value| Row::from_json(value?)), row_place, limits)
}

/// Refuses numbers such as 1e999999999, on which exact arithmetic would never end.
pub fn check_numbers(value: &Value) -> Result<()> {
    match value {
        Value::Number(number) if !Number::is_within_bounds(number.as_str()) => {
            Err(Error::invalid("the number has more than 400 digits, or lies too far from 1"))
        }
        Value::Array(items) => items.iter().try_for_each(check_numbers),
        Value::Object(fields) => {
            fields.iter().try_for_each(|(name, value)| check_numbers(value).map_err(|error| error.in_field(name)))
        }
        _ => Ok(()),
    }
}

/// Hashes a record. Two records get the same digest if they differ only in the order of their fields, in null fields,
/// or in how numbers are written.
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
