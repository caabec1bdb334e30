//! A party's profile, or the records that are joined to an event, converted into the form that filters read.

use serde_json::Value;

use crate::engine::filter::paths::PROPERTIES_PREFIX;
use crate::engine::formats::records::TEXT;
use crate::engine::scalar::{Place, Scalar};
use crate::model::{Id, Profile, Result};

/// The id, name, location and properties of a party, as a tree. Each node has a value, named children, or both. A field
/// with several values appears once for each value.
#[derive(Debug, Default)]
pub struct PartyRecord {
    pub(in crate::engine::filter) value: Option<Scalar>,
    pub(in crate::engine::filter) fields: Box<[(Box<str>, PartyRecord)]>,
}

/// The records that a subscription joins to an event.
#[derive(Default)]
pub struct JoinedRecords {
    /// An object with the record of each join under its name. If a key has several values, that is a list of records.
    pub json: Value,
    pub(in crate::engine::filter) facts: PartyRecord,
}

impl JoinedRecords {
    pub fn new(json: Value) -> Self {
        Self { facts: PartyRecord::from_json(&json), json }
    }
}

impl PartyRecord {
    pub fn new(id: &Id, profile: &Profile) -> Result<Self> {
        let mut fields = Vec::new();
        add(&mut fields, "id", &id.as_str().into());
        add(&mut fields, "name", &profile.name.as_deref().into());
        if let Some(location) = &profile.location {
            let location = location.value();
            let place = Place::of_json(&location).map_err(|error| error.in_field("location"))?;
            let parts = if location.get("type").is_some() { Box::default() } else { Self::from_json(&location).fields };
            fields.push(("location".into(), Self { value: Some(place.into()), fields: parts }));
        }
        for (vocabulary, record) in &profile.properties {
            add(&mut fields, &format!("{PROPERTIES_PREFIX}{vocabulary}"), &record.value());
        }
        Ok(Self { value: None, fields: fields.into() })
    }

    /// The party's `location`.
    pub fn location(&self) -> Option<&Scalar> {
        self.fields.iter().find(|(name, _)| &**name == "location")?.1.value.as_ref()
    }

    /// The party's `location`, as a place.
    pub fn place(&self) -> Option<&Place> {
        if let Scalar::Place(place) = self.location()? { Some(place) } else { None }
    }

    fn from_json(value: &Value) -> Self {
        let mut fields = Vec::new();
        value.as_object().into_iter().flatten().for_each(|(name, value)| add(&mut fields, name, value));
        Self { value: Scalar::of_json(value.get(TEXT).unwrap_or(value)), fields: fields.into() }
    }
}

/// Adds a JSON field: nothing for null, and one node for each item of an array.
fn add(fields: &mut Vec<(Box<str>, PartyRecord)>, name: &str, value: &Value) {
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter().for_each(|item| add(fields, name, item)),
        _ => fields.push((name.into(), PartyRecord::from_json(value))),
    }
}
