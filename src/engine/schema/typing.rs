//! Gives a record that was read from text the types and the arrays that its schema has for it.
//!
//! What does not fit is left as it is, for the validator to refuse.

use serde_json::Value;

use super::outline::{Field, FieldContent, Outline, Shape};
use crate::engine::formats::records::{
    ColumnProfile, ColumnProfiles, Record, RowFormat, TEXT, XSI_TYPE, check_numbers, is_annotation,
};
use crate::engine::scalar::{Number, Scalar, Type, is_xsd_integer, parse_boolean, time_of_day};
use crate::model::{Error, Result, listing};

/// Unless it is to be `retyped`, only its nulls are seen to.
pub(super) fn typed(
    record: Record,
    origin: &RowFormat,
    outline: &Outline,
    shape: &Shape,
    retyped: bool,
) -> Result<Record> {
    let record = if let RowFormat::Csv(habits) = origin { by_path(record, outline, shape, habits)? } else { record };
    Ok(Typist { outline, origin, retyped }.object(record, shape))
}

pub(super) fn untyped(mut record: Record, origin: &RowFormat) -> Result<Record> {
    for (name, value) in &mut record {
        match origin {
            RowFormat::Csv(habits) if let Some(habit) = habits.get(name) => {
                *value = respelt(value.take(), FieldContent::Any, *habit).map_err(|error| error.in_field(name))?;
            }
            _ => tidy(value, origin),
        }
    }
    Ok(record)
}

/// A record from XML as a JSON Schema is to judge it: without the annotations that the schema does not name. `None` if it has none.
pub(super) fn without_annotations(record: &Record, outline: &Outline) -> Option<Record> {
    fn has_any(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(has_any),
            Value::Object(fields) => fields.iter().any(|(name, value)| is_annotation(name) || has_any(value)),
            _ => false,
        }
    }
    fn of_object(object: &Record, shape: Option<&Shape>, outline: &Outline) -> Record {
        let kept = object.iter().filter_map(|(name, value)| {
            let field = shape.and_then(|shape| shape.fields.get(name));
            let inner =
                field.or(shape.and_then(|shape| shape.others.as_ref())).and_then(|field| outline.shape_of(field));
            (field.is_some() || !is_annotation(name)).then(|| (name.clone(), of_value(value, inner, outline)))
        });
        kept.collect()
    }
    fn of_value(value: &Value, shape: Option<&Shape>, outline: &Outline) -> Value {
        match value {
            Value::Array(items) => items.iter().map(|item| of_value(item, shape, outline)).collect(),
            Value::Object(object) => match of_object(object, shape, outline) {
                mut rest if shape.is_none() && rest.len() == 1 && rest.contains_key(TEXT) => rest[TEXT].take(),
                rest => rest.into(),
            },
            other => other.clone(),
        }
    }
    let is_annotated = record.iter().any(|(name, value)| is_annotation(name) || has_any(value));
    is_annotated.then(|| of_object(record, Some(outline.root()), outline))
}

/// The spaces round an XML element's text are its layout.
fn tidy(value: &mut Value, origin: &RowFormat) {
    match (value, origin) {
        (Value::String(text), RowFormat::Xml(_)) => *text = text.trim().to_owned(),
        (Value::Array(items), RowFormat::Xml(_)) => items.iter_mut().for_each(|item| tidy(item, origin)),
        (Value::Object(fields), RowFormat::Xml(_)) => fields.values_mut().for_each(|item| tidy(item, origin)),
        _ => {}
    }
}

/// A column is the field of its name in any letter case, or else a nested one, as `address.town`.
fn by_path(columns: Record, outline: &Outline, root: &Shape, habits: &ColumnProfiles) -> Result<Record> {
    fn spelling<'a>(shape: &'a Shape, name: &str) -> Option<(&'a String, &'a Field)> {
        let is_alike =
            |known: &str| known.chars().flat_map(char::to_lowercase).eq(name.chars().flat_map(char::to_lowercase));
        shape.fields.get_key_value(name).or_else(|| shape.fields.iter().find(|(known, _)| is_alike(known)))
    }
    fn place(
        record: &mut Record,
        shape: &Shape,
        outline: &Outline,
        name: &str,
        cell: Value,
        habit: ColumnProfile,
    ) -> Result<()> {
        let nested = name.split_once('.').and_then(|(first, rest)| {
            let (first, field) = spelling(shape, first)?;
            Some((first, outline.shape_of(field)?, rest))
        });
        match (spelling(shape, name), nested) {
            (Some((known, _)), _) if habit.has_case_twin && known != name => {
                return Err(Error::invalid(format!("it and another column are both the field `{known}`; rename one")));
            }
            (Some((known, field)), _)
                if outline.shape_of(field).is_some_and(|shape| shape.fields.contains_key(TEXT))
                    && !known.contains('.') =>
            {
                place(record, shape, outline, &format!("{known}.{TEXT}"), cell, habit)?;
            }
            (Some((known, field)), _) if !record.contains_key(known) => {
                drop(record.insert(known.clone(), respelt(cell, field.content, habit)?))
            }
            (None, Some((first, shape, rest))) if record.get(first).is_none_or(Value::is_object) => {
                if let Value::Object(inner) = record.entry(first).or_insert(Record::new().into()) {
                    place(inner, shape, outline, rest, cell, habit)?;
                }
            }
            _ if record.contains_key(name) => {
                return Err(Error::invalid("it and another column are both one field; rename one"));
            }
            _ => {
                let content = shape.others.as_ref().map_or(FieldContent::Any, |field| field.content);
                record.insert(name.to_owned(), respelt(cell, content, habit)?);
            }
        }
        Ok(())
    }
    let mut record = Record::new();
    let is_known =
        |name: &String| [name, name.split('.').next().unwrap_or(name)].iter().any(|it| spelling(root, it).is_some());
    if root.openness != super::Openness::ExplicitlyOpen
        && !root.fields.is_empty()
        && !columns.keys().chain(habits.keys()).any(is_known)
    {
        let names = listing(root.names());
        return Err(Error::invalid(format!("the header names none of the vocabulary's fields, which are {names}")));
    }
    for (name, cell) in columns {
        let habit = habits.get(&name).copied().unwrap_or_default();
        place(&mut record, root, outline, &name, cell, habit).map_err(|error| error.in_field(&name))?;
    }
    Ok(record)
}

/// A cell as XML Schema would spell it.
fn respelt(cell: Value, content: FieldContent, habit: ColumnProfile) -> Result<Value> {
    let text = cell.as_str().unwrap_or_default();
    let respelt = match content {
        FieldContent::Any => habit.normalize_untyped(text)?,
        FieldContent::Number => habit.parse_number(text, false)?,
        FieldContent::Value(datatype) if Type::of_xsd(datatype) == Type::Number => {
            habit.parse_number(text, is_xsd_integer(datatype))?
        }
        FieldContent::Value("boolean") => parse_boolean(text).map(|truth| truth.to_string()),
        FieldContent::Value("date") => {
            habit.parse_time(text)?.map(|time| time.trim_end_matches("T00:00:00").to_owned())
        }
        FieldContent::Value("dateTime" | "dateTimeStamp") => habit.parse_time(text)?,
        FieldContent::Value("time") => time_of_day(text),
        _ => None,
    };
    Ok(respelt.map_or(cell, Value::from))
}

struct Typist<'a> {
    outline: &'a Outline,
    origin: &'a RowFormat,
    retyped: bool,
}

impl Typist<'_> {
    fn object(&self, record: Record, shape: &Shape) -> Record {
        let shape = self.outline.stated_shape(&record, shape);
        let fields = record.into_iter().filter_map(|(name, mut value)| {
            let Some(field) = shape.fields.get(&name).or(shape.others.as_ref()) else {
                tidy(&mut value, self.origin);
                return (!value.is_null() || shape.openness != super::Openness::Closed).then_some((name, value));
            };
            let value = match value {
                Value::Null if field.is_nullable => Value::Null,
                Value::Null => return None,
                Value::Array(items) => items.into_iter().map(|item| self.value(item, field)).collect(),
                one if field.repeats && self.retyped => Value::Array(vec![self.value(one, field)]),
                one => self.value(one, field),
            };
            (!value.is_null() || field.is_nullable).then_some((name, value))
        });
        let mut typed: Record = fields.collect();
        // Text has no other way to say null than to leave a field empty.
        for (name, _) in shape.fields.iter().filter(|(_, field)| {
            self.retyped && field.is_required && field.is_nullable && field.content != FieldContent::Any
        }) {
            typed.entry(name).or_insert(Value::Null);
        }
        typed
    }

    fn value(&self, mut value: Value, field: &Field) -> Value {
        let shape = self.outline.shape_of(field);
        match (&mut value, shape, field.content) {
            (Value::Object(fields), Some(shape), _) => self.object(std::mem::take(fields), shape).into(),
            _ if !self.retyped => value,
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
            (_, _, FieldContent::Number) => converted(&value, "decimal").unwrap_or(value),
            (_, _, FieldContent::Value(datatype)) => converted(&value, datatype).unwrap_or(value),
            _ => {
                tidy(&mut value, self.origin);
                value
            }
        }
    }

    /// An empty element is like an empty cell, where the field is not text.
    fn may_be_blank(&self, field: &Field) -> bool {
        matches!(self.origin, RowFormat::Xml(_)) && self.outline.type_of(field) != Some(Type::Text)
    }
}

/// JSON and XML have one spelling for each type, so unlike a filter it reads no other.
fn converted(value: &Value, datatype: &str) -> Option<Value> {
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
