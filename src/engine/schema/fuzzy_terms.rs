//! Fuzzy terms: names such as "warm" that a vocabulary defines for ranges of a numeric field.
//!
//! A field that has terms also accepts uncertain values: one of its terms, or a shape that is given as an object. Its
//! schema knows nothing of those, and expects a number. So the validator is shown a copy of the record in which each
//! uncertain value is replaced by a typical number, while the record itself keeps the uncertain value.

use serde_json::Value;

use super::Vocabulary;
use crate::engine::formats::records::{Record, RowFormat};
use crate::engine::scalar::{Number, Type, Uncertain};
use crate::model::{Error, Result, Terms, VocabularyKind, excerpt, suggestion};

/// Calls `visit` for each value at a dotted path, including each item of the arrays on the way.
pub fn visit_values(record: &mut Record, path: &str, visit: &mut dyn FnMut(&mut Value) -> Result<()>) -> Result<()> {
    let (name, rest) = path.split_once('.').filter(|_| !record.contains_key(path)).unwrap_or((path, ""));
    let values = match record.get_mut(name) {
        Some(Value::Array(items)) => &mut items[..],
        Some(one) => std::slice::from_mut(one),
        None => &mut [],
    };
    values.iter_mut().try_for_each(|value| match value {
        _ if rest.is_empty() => visit(value),
        Value::Object(inner) => visit_values(inner, rest, visit),
        _ => Ok(()),
    })
}

impl Vocabulary {
    /// Fails unless the schema has a field at `path` that can hold a number.
    pub fn check_numeric(&self, path: &str) -> Result<()> {
        let paths = self.outline.paths();
        match self
            .outline
            .fields_along(path)
            .last()
            .filter(|_| paths.contains_key(path))
            .map(|field| self.outline.type_of(field))
        {
            Some(Some(Type::Number | Type::Any)) => Ok(()),
            Some(_) => Err(Error::invalid(format!("the field `{path}` is no number, so it has no terms"))),
            None => Err(Error::invalid(format!(
                "the schema has no field `{}`; {}",
                excerpt(path, 80),
                suggestion(path, paths.keys().map(String::as_str))
            ))),
        }
    }

    /// Fails if a field with terms is not numeric, or if a term's name could be mistaken for something else.
    pub fn check_terms(&self) -> Result<()> {
        self.spec.terms.iter().try_for_each(|(path, terms)| {
            self.check_numeric(path)?;
            match terms
                .keys()
                .find(|name| name.trim().is_empty() || name.trim() != *name || Number::parse(name).is_some())
            {
                Some(name) => Err(Error::invalid(format!(
                    "`{path}`: `{}` cannot name a term, as it is a number or has spaces round it",
                    excerpt(name, 60)
                ))),
                None => Ok(()),
            }
        })
    }

    /// Reads a value as an uncertain one, and normalizes it in place. Returns `None` for a value that is left to the
    /// schema.
    fn parse_uncertain(&self, value: &mut Value, terms: &Terms, format: &RowFormat) -> Result<Option<Uncertain>> {
        let Value::String(text) = value else {
            let found = Uncertain::of_object(value).transpose()?;
            found.filter(|_| !matches!(format, RowFormat::Json)).into_iter().for_each(|found| *value = found.to_json());
            return Ok(found);
        };
        let name = text.trim();
        if let (RowFormat::Csv(_), Ok(object @ Value::Object(_))) = (format, crate::engine::json::parse(name, 2)) {
            *value = object;
            return self.parse_uncertain(value, terms, format);
        }
        match terms.get_key_value(name) {
            None if Number::parse_double(name).is_some() || name.is_empty() => Ok(None),
            Some(_) if self.spec.kind == VocabularyKind::Property => Err(Error::invalid(format!(
                "a party gives a shape in place of the term `{name}`: {}",
                Uncertain::FORMS
            ))),
            Some((name, shape)) => {
                *value = name.as_str().into();
                Ok(Some(Uncertain::Trapezoid(*shape)))
            }
            None => Err(Error::invalid(format!(
                "`{}` is no number and no term; {}",
                excerpt(name, 60),
                suggestion(name, terms.keys().map(String::as_str))
            ))),
        }
    }

    /// A copy of the record with a typical number in place of each uncertain value, or `None` if it has no such value.
    pub(super) fn defuzzify(&self, record: &mut Record, format: &RowFormat) -> Result<Option<Record>> {
        let mut has_uncertain = false;
        for (path, terms) in &self.spec.terms {
            let check = &mut |value: &mut Value| {
                self.parse_uncertain(value, terms, format).map(|found| has_uncertain |= found.is_some())
            };
            visit_values(record, path, check).map_err(|error| error.in_field(path))?;
        }
        let Some(mut defuzzified) = has_uncertain.then(|| record.clone()) else { return Ok(None) };
        for (path, terms) in &self.spec.terms {
            let is_integer = self.outline.fields_along(path).last().is_some_and(|field| field.is_integer());
            visit_values(&mut defuzzified, path, &mut |value| {
                let typical = self.parse_uncertain(value, terms, format)?.map(Uncertain::typical);
                let number = typical.and_then(|it| Number::rounded_from(if is_integer { it.round() } else { it }));
                number.into_iter().for_each(|number| *value = number.to_json());
                Ok(())
            })?;
        }
        Ok(Some(defuzzified))
    }
}
