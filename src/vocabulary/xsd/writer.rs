//! A record as the XML that its schema describes.

use quick_xml::escape::escape;
use serde_json::Value;

use crate::formats::records::{Record, TEXT};
use crate::model::{Error, Result, excerpt, suggestion};
use crate::scalar::Number;
use crate::vocabulary::outline::{Content, Field, Openness, Outline, Shape};

const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
const NIL: &str = r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true""#;

/// Fields that the schema allows without naming them are left out, as nothing says where they go.
pub fn write(record: &Record, name: (&str, &str), shape: &Shape, outline: &Outline) -> Result<String> {
    let mut writer = Writer { outline, text: String::new(), path: Vec::new() };
    writer.object(record, name, shape)?;
    Ok(writer.text)
}

struct Writer<'a> {
    outline: &'a Outline,
    text: String,
    path: Vec<&'a str>,
}

impl<'a> Writer<'a> {
    fn refuse(&self, why: &str) -> Error {
        if self.path.is_empty() { Error::invalid(why) } else { Error::invalid(why).in_field(&self.path.join(".")) }
    }

    fn object(&mut self, record: &Record, (namespace, name): (&str, &str), shape: &'a Shape) -> Result<()> {
        if let Some(name) =
            record.keys().find(|name| shape.openness == Openness::Closed && !shape.fields.contains_key(*name))
        {
            return Err(self.refuse(&format!(
                "the field `{}` is unknown; {}",
                excerpt(name, 60),
                suggestion(name, shape.names())
            )));
        }
        let given = || shape.fields.iter().filter_map(|(name, field)| Some((name, field, record.get(name)?)));
        self.text += &format!("<{name} xmlns=\"{}\"", escape(namespace));
        for (number, (name, field, value)) in given().filter(|(_, field, _)| field.is_attribute).enumerate() {
            self.path.push(name);
            let value = self.lexical(value, field)?;
            self.text += &match field.namespace.as_str() {
                "" => format!(" {name}=\"{value}\""),
                XML_NAMESPACE => format!(" xml:{name}=\"{value}\""),
                namespace => format!(" xmlns:a{number}=\"{}\" a{number}:{name}=\"{value}\"", escape(namespace)),
            };
            self.path.pop();
        }
        self.text.push('>');
        for (name, field, value) in given().filter(|(_, field, _)| !field.is_attribute) {
            self.path.push(name);
            match value {
                _ if name == TEXT => self.text += &self.lexical(value, field)?,
                Value::Array(items) if field.repeats => {
                    items.iter().try_for_each(|item| self.element(item, name, field))?
                }
                one => self.element(one, name, field)?,
            }
            self.path.pop();
        }
        self.text += &format!("</{name}>");
        Ok(())
    }

    fn element(&mut self, value: &Value, name: &str, field: &Field) -> Result<()> {
        let (nil, text) = match (value, self.outline.shape_of(field)) {
            (Value::Object(record), Some(shape)) => return self.object(record, (&field.namespace, name), shape),
            (Value::Object(_), None) if field.content == Content::Any => ("", String::new()),
            (Value::Null, _) if field.is_nullable => (NIL, String::new()),
            (Value::Null, _) => return Ok(()),
            _ => ("", self.lexical(value, field)?),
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
                Ok(Number::read(number.as_str()).map_or(number.to_string(), |number| number.to_string()))
            }
            Value::Array(_) if !field.repeats => Err(self.refuse("it has several values, and may have only one")),
            Value::Array(_) | Value::Object(_) | Value::Null => Err(self.refuse("it must be a plain value")),
            Value::Bool(value) => Ok(value.to_string()),
        }
    }
}
