//! Writes a record as the XML that its schema describes, for the validator and for SOAP consumers.

use quick_xml::escape::escape;
use serde_json::Value;

use super::layout::{DerivedType, element_sequence};
use super::outline_builder::Layouts;
use crate::engine::formats::records::{Record, TEXT, XSI_TYPE, is_annotation};
use crate::engine::scalar::Number;
use crate::engine::schema::outline::{Field, FieldContent, Openness, Outline};
use crate::model::{Error, Result, excerpt, suggestion};

const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
const XSI: &str = r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance""#;

/// Writes a record as the element with a namespace and a local name. Fields that the schema allows without naming them
/// are left out, as nothing says where they go.
pub fn write(
    record: &Record,
    name: (&str, &str),
    shape: usize,
    outline: &Outline,
    layouts: &Layouts,
) -> Result<String> {
    let mut writer = Writer { outline, layouts, text: String::new(), path: Vec::new() };
    writer.object(record, name, shape)?;
    Ok(writer.text)
}

struct Writer<'a> {
    outline: &'a Outline,
    layouts: &'a Layouts,
    text: String,
    /// The path of the current field, for errors.
    path: Vec<&'a str>,
}

impl<'a> Writer<'a> {
    fn error(&self, why: &str) -> Error {
        if self.path.is_empty() { Error::invalid(why) } else { Error::invalid(why).in_field(&self.path.join(".")) }
    }

    /// The derived type that the record's `xsi:type` names. Without an `xsi:type`, it is the first derived type that
    /// has the record's fields, if the base type lacks some of them.
    fn derived_type(&self, record: &Record, base: usize) -> Result<Option<&'a DerivedType>> {
        let Some((stated, layout)) = record.get(XSI_TYPE).zip(self.layouts.get(&base)) else {
            return Ok(self.derived_type_with_fields(record, base));
        };
        let stated = stated.as_str().unwrap_or_default();
        match layout.derived_types.iter().find(|derived_type| derived_type.name == stated) {
            None if stated != layout.name => {
                let hint =
                    suggestion(stated, layout.derived_types.iter().map(|derived_type| derived_type.name.as_str()));
                Err(self.error(&format!("`{XSI_TYPE}`: `{}` is no derived type; {hint}", excerpt(stated, 60))))
            }
            found => Ok(found),
        }
    }

    fn derived_type_with_fields(&self, record: &Record, base: usize) -> Option<&'a DerivedType> {
        let has_all = |index: usize| {
            let fields = &self.outline.shapes[index].fields;
            let own = self.layouts.get(&index).map_or(usize::MAX, |layout| layout.own_fields);
            record
                .keys()
                .filter(|name| self.outline.shapes[base].fields.contains_key(*name))
                .all(|name| fields.get_index_of(name).is_some_and(|at| at < own))
        };
        self.layouts
            .get(&base)?
            .derived_types
            .iter()
            .filter(|_| !has_all(base))
            .find(|derived_type| has_all(derived_type.shape))
    }

    fn object(&mut self, record: &Record, (namespace, name): (&str, &str), index: usize) -> Result<()> {
        let derived_type = self.derived_type(record, index)?;
        let index = derived_type.map_or(index, |derived_type| derived_type.shape);
        let shape = &self.outline.shapes[index];
        if let Some(name) = record.keys().find(|name| {
            shape.openness == Openness::Closed && !shape.fields.contains_key(*name) && !is_annotation(name)
        }) {
            return Err(self.error(&format!(
                "the field `{}` is unknown; {}",
                excerpt(name, 60),
                suggestion(name, shape.names())
            )));
        }
        self.text += &format!("<{name} xmlns=\"{}\"", escape(namespace));
        match derived_type {
            Some(DerivedType { namespace, name, .. }) if namespace.is_empty() => {
                self.text += &format!("{XSI} xsi:type=\"{name}\"")
            }
            Some(DerivedType { namespace, name, .. }) => {
                self.text += &format!("{XSI} xmlns:t=\"{}\" xsi:type=\"t:{name}\"", escape(namespace))
            }
            None => {}
        }
        let attributes = shape.fields.iter().filter(|(name, field)| field.is_attribute && record.contains_key(*name));
        for (number, (name, field)) in attributes.enumerate() {
            let value = &record[name];
            self.path.push(name);
            let name = name.trim_start_matches('@');
            let value = self.lexical(value, field)?;
            self.text += &match field.namespace.as_str() {
                "" => format!(" {name}=\"{value}\""),
                XML_NAMESPACE => format!(" xml:{name}=\"{value}\""),
                namespace => format!(" xmlns:a{number}=\"{}\" a{number}:{name}=\"{value}\"", escape(namespace)),
            };
            self.path.pop();
        }
        self.text.push('>');
        let values = |(name, field): (&String, &Field)| match record.get(name).filter(|_| !field.is_attribute) {
            Some(Value::Array(items)) if field.repeats => &items[..],
            one => one.map_or(&[][..], std::slice::from_ref),
        };
        let mut values: Vec<_> = shape.fields.iter().map(values).collect();
        let counts: Vec<_> = values.iter().map(|values| values.len()).collect();
        for at in element_sequence(self.layouts.get(&index).and_then(|layout| layout.order.as_ref()), counts) {
            let Some(((name, field), value)) = shape.fields.get_index(at).zip(values[at].split_off_first()) else {
                continue;
            };
            self.path.push(name);
            if name == TEXT {
                self.text += &self.lexical(value, field)?
            } else {
                self.element(value, name, field)?
            }
            self.path.pop();
        }
        self.text += &format!("</{name}>");
        Ok(())
    }

    fn element(&mut self, value: &Value, name: &str, field: &Field) -> Result<()> {
        let text = match (value, field.content) {
            (Value::Object(record), FieldContent::Object(shape)) => {
                return self.object(record, (&field.namespace, name), shape);
            }
            (Value::Object(_), FieldContent::Any) => String::new(),
            (Value::Object(record), _)
                if record.contains_key(XSI_TYPE) && record.len() == 2 && record.contains_key(TEXT) =>
            {
                self.lexical(&record[TEXT], field)?
            }
            (Value::Null, _) if field.is_nullable => String::new(),
            (Value::Null, _) => return Ok(()),
            _ => self.lexical(value, field)?,
        };
        let nil = if value.is_null() { format!("{XSI} xsi:nil=\"true\"") } else { String::new() };
        self.text += &format!("<{name} xmlns=\"{}\"{nil}>{text}</{name}>", escape(&field.namespace));
        Ok(())
    }

    /// A plain value as escaped XML text.
    fn lexical(&self, value: &Value, field: &Field) -> Result<String> {
        let is_xml = |c: char| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
        match value {
            Value::String(text) if text.chars().all(is_xml) => Ok(escape(text).into_owned()),
            Value::String(_) => Err(self.error("the text has a control character, which XML does not allow")),
            Value::Number(number) => {
                Ok(Number::parse(number.as_str()).map_or(number.to_string(), |number| number.to_string()))
            }
            Value::Array(_) if !field.repeats => Err(self.error("it has several values, and may have only one")),
            Value::Array(_) | Value::Object(_) | Value::Null => Err(self.error("it must be a plain value")),
            Value::Bool(value) => Ok(value.to_string()),
        }
    }
}
