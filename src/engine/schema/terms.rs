//! The fields that have fuzzy terms, and the uncertain values that they take beside what their schema allows.

use serde_json::Value;

use super::Vocabulary;
use crate::engine::formats::records::{Record, RowFormat};
use crate::engine::scalar::{Number, Type, Uncertain};
use crate::model::{Error, Result, Terms, VocabularyKind, excerpt, suggestion};

/// Gives `each` all the values at a path.
pub fn visit_values(record: &mut Record, path: &str, each: &mut dyn FnMut(&mut Value) -> Result<()>) -> Result<()> {
    let (name, rest) = path.split_once('.').filter(|_| !record.contains_key(path)).unwrap_or((path, ""));
    let values = match record.get_mut(name) {
        Some(Value::Array(items)) => &mut items[..],
        Some(one) => std::slice::from_mut(one),
        None => &mut [],
    };
    values.iter_mut().try_for_each(|value| match value {
        _ if rest.is_empty() => each(value),
        Value::Object(inner) => visit_values(inner, rest, each),
        _ => Ok(()),
    })
}

impl Vocabulary {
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

    /// `None` for what is left to the schema.
    fn uncertain(&self, value: &mut Value, terms: &Terms, origin: &RowFormat) -> Result<Option<Uncertain>> {
        let Value::String(text) = value else {
            let found = Uncertain::of_object(value).transpose()?;
            found.filter(|_| !matches!(origin, RowFormat::Json)).into_iter().for_each(|found| *value = found.to_json());
            return Ok(found);
        };
        let name = text.trim();
        if let (RowFormat::Csv(_), Ok(object @ Value::Object(_))) = (origin, crate::engine::json::parse(name, 2)) {
            *value = object;
            return self.uncertain(value, terms, origin);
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

    /// The record with a number in the place of each uncertain value, for the schema to judge. `None` if it has none.
    pub(super) fn made_certain(&self, record: &mut Record, origin: &RowFormat) -> Result<Option<Record>> {
        let mut has_any = false;
        for (path, terms) in &self.spec.terms {
            let check =
                &mut |value: &mut Value| self.uncertain(value, terms, origin).map(|found| has_any |= found.is_some());
            visit_values(record, path, check).map_err(|error| error.in_field(path))?;
        }
        let Some(mut certain) = has_any.then(|| record.clone()) else { return Ok(None) };
        for (path, terms) in &self.spec.terms {
            let is_whole = self.outline.fields_along(path).last().is_some_and(|field| field.is_whole());
            visit_values(&mut certain, path, &mut |value| {
                let typical = self.uncertain(value, terms, origin)?.map(Uncertain::typical);
                let number = typical.and_then(|it| Number::rounded_from(if is_whole { it.round() } else { it }));
                number.into_iter().for_each(|number| *value = number.to_json());
                Ok(())
            })?;
        }
        Ok(Some(certain))
    }
}
