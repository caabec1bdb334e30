//! Gives a record the types and the arrays that its schema has for it.
//!
//! XML and CSV have only text, and XML cannot tell one item from a list of one. So `<size>3</size>` is read as
//! `{"size": "3"}`, and becomes `{"size": [3]}` if the schema has a list of integers there. A value that does not fit
//! is left as it is, for the validator to refuse. These are pure functions.

use serde_json::Value;

use super::outline::{Field, FieldContent, Openness, Outline, Shape};
use crate::engine::formats::records::{
    ColumnProfile, ColumnProfiles, Record, RowFormat, TEXT, XSI_TYPE, check_numbers, is_annotation,
};
use crate::engine::scalar::{Number, Scalar, Type, is_xsd_integer, parse_boolean, time_of_day};
use crate::model::{Error, Result, listing};

/// Coerces a record to a shape. Without `converts_values`, as for JSON under a JSON Schema, its values keep their
/// types, and only the nulls that the schema does not allow are removed.
pub(super) fn to_shape(
    record: Record,
    format: &RowFormat,
    outline: &Outline,
    shape: &Shape,
    converts_values: bool,
) -> Result<Record> {
    let record = if let RowFormat::Csv(profiles) = format {
        columns_to_fields(record, outline, shape, profiles)?
    } else {
        record
    };
    Ok(Coercer { outline, format, converts_values }.object(record, shape))
}

/// Normalizes a record that has no vocabulary: CSV cells get their standard spelling, and XML text is trimmed.
pub(super) fn without_schema(mut record: Record, format: &RowFormat) -> Result<Record> {
    for (name, value) in &mut record {
        match format {
            RowFormat::Csv(profiles) if let Some(profile) = profiles.get(name) => {
                *value =
                    normalize_cell(value.take(), FieldContent::Any, *profile).map_err(|error| error.in_field(name))?;
            }
            _ => trim_xml_text(value, format),
        }
    }
    Ok(record)
}

/// A copy of a record from XML without the annotations, such as `xsi:type`, that its JSON Schema does not name. The
/// validator sees the copy. Returns `None` if the record has no annotations.
pub(super) fn without_annotations(record: &Record, outline: &Outline) -> Option<Record> {
    fn has_annotations(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(has_annotations),
            Value::Object(fields) => fields.iter().any(|(name, value)| is_annotation(name) || has_annotations(value)),
            _ => false,
        }
    }
    fn strip_object(object: &Record, shape: Option<&Shape>, outline: &Outline) -> Record {
        let kept = object.iter().filter_map(|(name, value)| {
            let field = shape.and_then(|shape| shape.fields.get(name));
            let inner =
                field.or(shape.and_then(|shape| shape.other_fields.as_ref())).and_then(|field| outline.shape_of(field));
            (field.is_some() || !is_annotation(name)).then(|| (name.clone(), strip_value(value, inner, outline)))
        });
        kept.collect()
    }
    fn strip_value(value: &Value, shape: Option<&Shape>, outline: &Outline) -> Value {
        match value {
            Value::Array(items) => items.iter().map(|item| strip_value(item, shape, outline)).collect(),
            Value::Object(object) => match strip_object(object, shape, outline) {
                mut rest if shape.is_none() && rest.len() == 1 && rest.contains_key(TEXT) => rest[TEXT].take(),
                rest => rest.into(),
            },
            other => other.clone(),
        }
    }
    let is_annotated = record.iter().any(|(name, value)| is_annotation(name) || has_annotations(value));
    is_annotated.then(|| strip_object(record, Some(outline.root()), outline))
}

/// Trims the text of XML elements, as the spaces round it are only layout.
fn trim_xml_text(value: &mut Value, format: &RowFormat) {
    match (value, format) {
        (Value::String(text), RowFormat::Xml(_)) => *text = text.trim().to_owned(),
        (Value::Array(items), RowFormat::Xml(_)) => items.iter_mut().for_each(|item| trim_xml_text(item, format)),
        (Value::Object(fields), RowFormat::Xml(_)) => fields.values_mut().for_each(|item| trim_xml_text(item, format)),
        _ => {}
    }
}

/// A column such as `address.town`, split at its first dot.
struct NestedColumn<'a> {
    /// The field that holds the nested object, as the schema spells it.
    name: &'a String,
    shape: &'a Shape,
    /// The path within that object.
    rest: &'a str,
}

/// Maps a CSV row's columns to fields. A column is the field of its name in any letter case, or else a nested field, as
/// in `address.town`.
fn columns_to_fields(columns: Record, outline: &Outline, root: &Shape, profiles: &ColumnProfiles) -> Result<Record> {
    fn field_named<'a>(shape: &'a Shape, name: &str) -> Option<(&'a String, &'a Field)> {
        let equals_ignoring_case =
            |known: &str| known.chars().flat_map(char::to_lowercase).eq(name.chars().flat_map(char::to_lowercase));
        shape.fields.get_key_value(name).or_else(|| shape.fields.iter().find(|(known, _)| equals_ignoring_case(known)))
    }
    fn insert_cell(
        record: &mut Record,
        shape: &Shape,
        outline: &Outline,
        name: &str,
        cell: Value,
        profile: ColumnProfile,
    ) -> Result<()> {
        let nested = name.split_once('.').and_then(|(first, rest)| {
            let (name, field) = field_named(shape, first)?;
            Some(NestedColumn { name, shape: outline.shape_of(field)?, rest })
        });
        match (field_named(shape, name), nested) {
            (Some((known, _)), _) if profile.has_case_twin && known != name => {
                return Err(Error::invalid(format!("it and another column are both the field `{known}`; rename one")));
            }
            (Some((known, field)), _)
                if outline.shape_of(field).is_some_and(|shape| shape.fields.contains_key(TEXT))
                    && !known.contains('.') =>
            {
                insert_cell(record, shape, outline, &format!("{known}.{TEXT}"), cell, profile)?;
            }
            (Some((known, field)), _) if !record.contains_key(known) => {
                drop(record.insert(known.clone(), normalize_cell(cell, field.content, profile)?))
            }
            (None, Some(NestedColumn { name, shape, rest })) if record.get(name).is_none_or(Value::is_object) => {
                if let Value::Object(inner) = record.entry(name).or_insert(Record::new().into()) {
                    insert_cell(inner, shape, outline, rest, cell, profile)?;
                }
            }
            _ if record.contains_key(name) => {
                return Err(Error::invalid("it and another column are both one field; rename one"));
            }
            _ => {
                let content = shape.other_fields.as_ref().map_or(FieldContent::Any, |field| field.content);
                record.insert(name.to_owned(), normalize_cell(cell, content, profile)?);
            }
        }
        Ok(())
    }
    let mut record = Record::new();
    let is_known =
        |name: &String| [name, name.split('.').next().unwrap_or(name)].iter().any(|it| field_named(root, it).is_some());
    if root.openness != Openness::ExplicitlyOpen
        && !root.fields.is_empty()
        && !columns.keys().chain(profiles.keys()).any(is_known)
    {
        let names = listing(root.names());
        return Err(Error::invalid(format!("the header names none of the vocabulary's fields, which are {names}")));
    }
    for (name, cell) in columns {
        let profile = profiles.get(&name).copied().unwrap_or_default();
        insert_cell(&mut record, root, outline, &name, cell, profile).map_err(|error| error.in_field(&name))?;
    }
    Ok(record)
}

/// Rewrites a CSV cell as XML Schema spells its field's type, for example `1,234.5` as `1234.5`.
fn normalize_cell(cell: Value, content: FieldContent, profile: ColumnProfile) -> Result<Value> {
    let text = cell.as_str().unwrap_or_default();
    let normalized = match content {
        FieldContent::Any => profile.normalize_untyped(text)?,
        FieldContent::Number => profile.parse_number(text, false)?,
        FieldContent::Value(datatype) if Type::of_xsd(datatype) == Type::Number => {
            profile.parse_number(text, is_xsd_integer(datatype))?
        }
        FieldContent::Value("boolean") => parse_boolean(text).map(|truth| truth.to_string()),
        FieldContent::Value("date") => {
            profile.parse_time(text)?.map(|time| time.trim_end_matches("T00:00:00").to_owned())
        }
        FieldContent::Value("dateTime" | "dateTimeStamp") => profile.parse_time(text)?,
        FieldContent::Value("time") => time_of_day(text),
        _ => None,
    };
    Ok(normalized.map_or(cell, Value::from))
}

/// Walks a record beside its outline.
struct Coercer<'a> {
    outline: &'a Outline,
    format: &'a RowFormat,
    converts_values: bool,
}

impl Coercer<'_> {
    fn object(&self, record: Record, shape: &Shape) -> Record {
        let shape = self.outline.stated_shape(&record, shape);
        let fields = record.into_iter().filter_map(|(name, mut value)| {
            let Some(field) = shape.fields.get(&name).or(shape.other_fields.as_ref()) else {
                trim_xml_text(&mut value, self.format);
                return (!value.is_null() || shape.openness != Openness::Closed).then_some((name, value));
            };
            let value = match value {
                Value::Null if field.is_nullable => Value::Null,
                Value::Null => return None,
                Value::Array(items) => items.into_iter().map(|item| self.value(item, field)).collect(),
                one if field.repeats && self.converts_values => Value::Array(vec![self.value(one, field)]),
                one => self.value(one, field),
            };
            (!value.is_null() || field.is_nullable).then_some((name, value))
        });
        let mut coerced: Record = fields.collect();
        // XML and CSV can only say null by leaving a field out or empty, so a required field that is missing becomes
        // null.
        for (name, _) in shape.fields.iter().filter(|(_, field)| {
            self.converts_values && field.is_required && field.is_nullable && field.content != FieldContent::Any
        }) {
            coerced.entry(name).or_insert(Value::Null);
        }
        coerced
    }

    fn value(&self, mut value: Value, field: &Field) -> Value {
        let shape = self.outline.shape_of(field);
        match (&mut value, shape, field.content) {
            (Value::Object(fields), Some(shape), _) => self.object(std::mem::take(fields), shape).into(),
            _ if !self.converts_values => value,
            (Value::Null | Value::Array(_), ..) => value,
            (Value::Object(fields), None, _) if fields.contains_key(XSI_TYPE) && fields.contains_key(TEXT) => {
                fields[TEXT] = self.value(fields[TEXT].take(), field);
                value
            }
            (_, Some(shape), _) if shape.fields.contains_key(TEXT) => {
                self.object(Record::from_iter([(TEXT.to_owned(), value)]), shape).into()
            }
            (Value::String(text), Some(_), _) if text.trim().is_empty() => Record::new().into(),
            (Value::String(_), _, FieldContent::Value("string")) => value,
            (Value::String(text), _, FieldContent::Value(_) | FieldContent::Number)
                if text.trim().is_empty() && self.may_be_blank(field) =>
            {
                Value::Null
            }
            (Value::String(text), _, FieldContent::Value("token")) => {
                text.split_whitespace().collect::<Vec<_>>().join(" ").into()
            }
            (Value::String(text), _, FieldContent::Mixed) => Some(text.trim())
                .filter(|text| !text.starts_with(['[', '{', '"', 'n']))
                .and_then(|text| text.parse().ok())
                .filter(|value| check_numbers(value).is_ok())
                .unwrap_or(value),
            (_, _, FieldContent::Number) => convert(&value, "decimal").unwrap_or(value),
            (_, _, FieldContent::Value(datatype)) => convert(&value, datatype).unwrap_or(value),
            _ => {
                trim_xml_text(&mut value, self.format);
                value
            }
        }
    }

    /// Whether an empty value means null. An empty XML element does, like an empty cell, unless the field is text.
    fn may_be_blank(&self, field: &Field) -> bool {
        matches!(self.format, RowFormat::Xml(_)) && self.outline.type_of(field) != Some(Type::Text)
    }
}

/// Converts a value to an XSD datatype. Unlike a filter, it accepts only the standard spellings of JSON and XML, and
/// none that depends on a locale.
fn convert(value: &Value, datatype: &str) -> Option<Value> {
    let text = Scalar::of_json(value).filter(|_| !value.is_object())?.to_string();
    Some(match (Type::of_xsd(datatype), text.trim()) {
        (Type::Number, text) => match Number::parse_double(text).filter(|_| !value.is_boolean())? {
            number if is_xsd_integer(datatype) && number.is_integer() => Number::parse(&number.canonical())?.to_json(),
            _ if value.is_number() => value.clone(),
            number => number.to_json(),
        },
        (Type::Boolean, _) if value.is_number() => return None,
        (Type::Boolean, text @ ("true" | "TRUE" | "True" | "1" | "false" | "FALSE" | "False" | "0")) => {
            parse_boolean(text)?.into()
        }
        (Type::Boolean, _) => return None,
        (_, text) => text.into(),
    })
}
