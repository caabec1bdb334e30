//! A GeoJSON Feature as a record: its properties, with the Feature's own members beside them.

use serde_json::Value;

use super::{Record, Row};
use crate::model::{Error, Result, excerpt};

/// Flattens a Feature into one record. If a property and a member have the same name and different values, both are
/// kept. The Feature's `id` and `geometry` keep their names, and the property moves below `properties`. Any other
/// member gives way to the property, and moves below `feature`.
pub(super) fn read_feature(feature: Value) -> Result<Row> {
    let mut members = match feature {
        Value::Object(members) if members.get("type").is_some_and(|kind| kind == "Feature") => members,
        other => {
            let kind = excerpt(&other["type"].to_string(), 40);
            return Err(Error::invalid(format!(
                "GeoJSON must be a Feature, or a FeatureCollection of them, and this has the `type` {kind}"
            )));
        }
    };
    let mut fields = match members.shift_remove("properties").unwrap_or_default() {
        Value::Null => Record::new(),
        Value::Object(properties) => properties,
        _ => return Err(Error::invalid("a Feature's `properties` must be an object")),
    };
    let reserved =
        ["id", "geometry"].into_iter().filter_map(|name| Some((name.to_owned(), members.shift_remove(name)?)));
    let reserved = Vec::from_iter(reserved);
    let mut displaced_properties = Record::new();
    let mut displaced_members = Record::new();
    for (name, value) in reserved.into_iter().filter(|(_, value)| !value.is_null()) {
        let property = fields.insert(name.clone(), value).filter(|it| !it.is_null() && *it != fields[&name]);
        displaced_properties.extend(property.map(|property| (name, property)));
    }
    for (name, value) in members.into_iter().filter(|(name, value)| name != "type" && !value.is_null()) {
        match fields.get(&name) {
            None => drop(fields.insert(name, value)),
            Some(property) if *property != value => drop(displaced_members.insert(name, value)),
            Some(_) => {}
        }
    }
    for (name, mut group) in [("properties", displaced_properties), ("feature", displaced_members)] {
        if !group.is_empty() {
            // A field with the group's own name moves into it.
            let inner_name = if group.contains_key(name) { "properties" } else { name };
            group.extend(fields.shift_remove(name).map(|field| (inner_name.to_owned(), field)));
            fields.insert(name.to_owned(), group.into());
        }
    }
    Row::from_json(fields.into())
}
