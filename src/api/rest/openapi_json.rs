//! The OpenAPI document as it is served. What `utoipa` derives is valid, but generators of clients misread parts of it.

use serde_json::{Map, Value, json};
use utoipa::openapi::OpenApi;

use crate::model::Content;

/// The names of the free-form objects that bodies of these types are. A generator needs a class for each, to tell which
/// type a body is to be sent as.
const NAMED_BODIES: [(&str, &str, &str); 4] = [
    ("application/json", "Record", "An object of any fields."),
    ("application/geo+json", "GeoJson", "A GeoJSON Feature or FeatureCollection."),
    ("application/ld+json", "JsonLd", "A JSON-LD document."),
    ("application/cloudevents+json", "StructuredCloudEvent", "A CloudEvent in structured mode."),
];

pub fn for_generators(document: &OpenApi) -> Content {
    let mut document = json!(document);
    refer_to_items(&mut document["components"]["schemas"]);
    for (_, name, description) in NAMED_BODIES {
        document["components"]["schemas"][name] = json!({"type": "object", "description": description});
    }
    adjust(&mut document);
    Content::json(&document)
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

/// Makes a page such as `Listed_Consumer` refer to `Consumer`, of which it has a copy.
fn refer_to_items(schemas: &mut Value) {
    let names: Vec<_> = schemas.as_object().into_iter().flat_map(Map::keys).cloned().collect();
    for (page, (_, item)) in names.iter().filter_map(|name| Some((name, name.split_once('_')?))) {
        if let Some(copy) = schemas[page].pointer_mut("/properties/items/items") {
            schemas[item] = std::mem::replace(copy, reference(item));
        }
    }
}

fn adjust(value: &mut Value) {
    if let Some(bodies) = value.pointer_mut("/requestBody/content").and_then(Value::as_object_mut) {
        bodies.iter_mut().for_each(|(media_type, body)| name_body(media_type, body));
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(adjust),
        Value::Object(members) => {
            for property in
                members.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut)
            {
                move_default_to_description(property);
            }
            open_free_form_object(members);
            members.values_mut().for_each(adjust);
        }
        _ => {}
    }
}

fn name_body(media_type: &str, body: &mut Value) {
    match NAMED_BODIES.iter().find(|(known, ..)| *known == media_type) {
        Some((_, name, _)) if body["schema"] == json!({"type": "object"}) => body["schema"] = reference(name),
        _ if media_type == "application/octet-stream" => body["schema"] = json!({"type": "string", "format": "binary"}),
        _ => {}
    }
}

/// Generators take a property with a `default` for one that is always there, or always send that value.
fn move_default_to_description(property: &mut Value) {
    let Some(default) = property.as_object_mut().and_then(|it| it.shift_remove("default")) else { return };
    if default.is_number() || default == true || default.as_str().is_some_and(|text| !text.is_empty()) {
        let description = property["description"].as_str().unwrap_or_default();
        property["description"] = format!("{description} The default is {default}.").trim_start().into();
    }
}

/// Generators take an object that names no properties for one that may have none.
fn open_free_form_object(schema: &mut Map<String, Value>) {
    let is_object = schema.get("type").is_some_and(|kind| kind == "object" || kind[0] == "object");
    if is_object && !schema.contains_key("properties") {
        schema.entry("additionalProperties").or_insert(true.into());
    }
}
