//! A record as the XML that its schema describes.

use quick_xml::escape::escape;
use serde_json::Value;

use super::layout::{Variant, arranged};
use super::outliner::Layouts;
use crate::engine::formats::records::{Record, TEXT, XSI_TYPE, is_annotation};
use crate::engine::scalar::Number;
use crate::engine::schema::outline::{Field, FieldContent, Openness, Outline};
use crate::model::{Error, Result, excerpt, suggestion};

const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
const XSI: &str = r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance""#;

/// Fields that the schema allows without naming them are left out, as nothing says where they go.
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
    path: Vec<&'a str>,
}

impl<'a> Writer<'a> {
    fn refuse(&self, why: &str) -> Error {
        if self.path.is_empty() { Error::invalid(why) } else { Error::invalid(why).in_field(&self.path.join(".")) }
    }

    /// The derived type that the record says it is of, or else one that has its fields.
    fn variant(&self, record: &Record, base: usize) -> Result<Option<&'a Variant>> {
        let Some((stated, layout)) = record.get(XSI_TYPE).zip(self.layouts.get(&base)) else {
            return Ok(self.variant_with_fields(record, base));
        };
        let stated = stated.as_str().unwrap_or_default();
        match layout.variants.iter().find(|variant| variant.name == stated) {
            None if stated != layout.name => {
                let hint = suggestion(stated, layout.variants.iter().map(|variant| variant.name.as_str()));
                Err(self.refuse(&format!("`{XSI_TYPE}`: `{}` is no derived type; {hint}", excerpt(stated, 60))))
            }
            found => Ok(found),
        }
    }

    fn variant_with_fields(&self, record: &Record, base: usize) -> Option<&'a Variant> {
        let has_all = |index: usize| {
            let fields = &self.outline.0[index].fields;
            let own = self.layouts.get(&index).map_or(usize::MAX, |layout| layout.own_fields);
            record
                .keys()
                .filter(|name| self.outline.0[base].fields.contains_key(*name))
                .all(|name| fields.get_index_of(name).is_some_and(|at| at < own))
        };
        self.layouts.get(&base)?.variants.iter().filter(|_| !has_all(base)).find(|variant| has_all(variant.shape))
    }

    fn object(&mut self, record: &Record, (namespace, name): (&str, &str), index: usize) -> Result<()> {
        let variant = self.variant(record, index)?;
        let index = variant.map_or(index, |variant| variant.shape);
        let shape = &self.outline.0[index];
        if let Some(name) = record.keys().find(|name| {
            shape.openness == Openness::Closed && !shape.fields.contains_key(*name) && !is_annotation(name)
        }) {
            return Err(self.refuse(&format!(
                "the field `{}` is unknown; {}",
                excerpt(name, 60),
                suggestion(name, shape.names())
            )));
        }
        let given = || shape.fields.iter().filter_map(|(name, field)| Some((name, field, record.get(name)?)));
        self.text += &format!("<{name} xmlns=\"{}\"", escape(namespace));
        match variant {
            Some(Variant { namespace, name, .. }) if namespace.is_empty() => {
                self.text += &format!("{XSI} xsi:type=\"{name}\"")
            }
            Some(Variant { namespace, name, .. }) => {
                self.text += &format!("{XSI} xmlns:t=\"{}\" xsi:type=\"t:{name}\"", escape(namespace))
            }
            None => {}
        }
        for (number, (name, field, value)) in given().filter(|(_, field, _)| field.is_attribute).enumerate() {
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
        for at in arranged(self.layouts.get(&index).and_then(|layout| layout.order.as_ref()), counts) {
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
        let (nil, text) = match (value, field.content) {
            (Value::Object(record), FieldContent::Object(shape)) => {
                return self.object(record, (&field.namespace, name), shape);
            }
            (Value::Object(_), FieldContent::Any) => (String::new(), String::new()),
            (Value::Object(record), _)
                if record.contains_key(XSI_TYPE) && record.len() == 2 && record.contains_key(TEXT) =>
            {
                (String::new(), self.lexical(&record[TEXT], field)?)
            }
            (Value::Null, _) if field.is_nullable => (format!("{XSI} xsi:nil=\"true\""), String::new()),
            (Value::Null, _) => return Ok(()),
            _ => (String::new(), self.lexical(value, field)?),
        };
        self.text += &format!("<{name} xmlns=\"{}\"{nil}>{text}</{name}>", escape(&field.namespace));
        Ok(())
    }

    fn lexical(&self, value: &Value, field: &Field) -> Result<String> {
        let is_xml = |c: char| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
        match value {
            Value::String(text) if text.chars().all(is_xml) => Ok(escape(text).into_owned()),
            Value::String(_) => Err(self.refuse("the text has a control character, which XML does not allow")),
            Value::Number(number) => {
                Ok(Number::parse(number.as_str()).map_or(number.to_string(), |number| number.to_string()))
            }
            Value::Array(_) if !field.repeats => Err(self.refuse("it has several values, and may have only one")),
            Value::Array(_) | Value::Object(_) | Value::Null => Err(self.refuse("it must be a plain value")),
            Value::Bool(value) => Ok(value.to_string()),
        }
    }
}
