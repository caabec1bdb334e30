//! Fetching entries from the gateway, and reducing them to what a manifest would state.
//!
//! The gateway shows read-only fields, and fills in defaults. Both have to go before an entry can be exported, or
//! compared with a manifest. Fields are addressed by JSON pointers (RFC 6901).

use serde_json::{Value, json};

use super::http::{ApiRequest, Client, items};
use super::manifest::{Spec, knowledge_spec};
use crate::engine::formats::text;
use crate::model::{Bundle, DeliveryOptions, EntryName, Kind, Language, Overflow, Owner, Result, list_path};

/// The fields that hold secrets.
pub(super) const SECRETS: [&str; 8] = [
    "/secret",
    "/credentials",
    "/input/headers",
    "/input/oauth2/client_secret",
    "/endpoint/headers",
    "/endpoint/oauth2/client_secret",
    "/endpoint/soap/reference_parameters",
    "/token",
];

/// An entry as the gateway shows it.
pub(super) struct RemoteEntry {
    /// The whole entry, with its read-only fields.
    pub body: Value,
    /// Its `ETag`.
    pub version: Option<String>,
}

/// Fetches an entry, or `None` if there is none.
pub(super) async fn fetch(client: &Client, name: &EntryName) -> Result<Option<RemoteEntry>> {
    let Some(response) = client.find(&name.read_path()).await? else { return Ok(None) };
    let body = match name.kind {
        Kind::Knowledge => {
            knowledge_spec(&response.content.media_type, text::decode(&response.content)?.into(), response.label()?)
                .into()
        }
        _ => response.json()?,
    };
    Ok(Some(RemoteEntry { body, version: response.version() }))
}

/// The warnings in an entry, and the inconsistencies in a report on a knowledge document.
pub fn warnings(body: &Value) -> Vec<String> {
    let texts = |field| items(&body[field]).iter().filter_map(Value::as_str);
    let inconsistencies = texts("inconsistencies").map(|text| format!("inconsistent: {text}"));
    inconsistencies.chain(texts("warnings").map(str::to_owned)).collect()
}

/// Removes the field at `pointer`, if there is one.
pub(super) fn remove(entry: &mut Value, pointer: &str) {
    let (parent, field) = pointer.rsplit_once('/').unwrap_or_default();
    entry.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|fields| fields.shift_remove(field));
}

fn read_only_fields(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Vocabulary => &["/fields", "/imports"],
        Kind::Subscription => &["/compiled", "/replaying", "/activity"],
        Kind::Composition => &["/serves"],
        Kind::Connection => &["/state", "/last_error"],
        Kind::Peer => &[
            "/state",
            "/last_heard",
            "/last_error",
            "/queue",
            "/backlog",
            "/dead_letters",
            "/subscriptions_sent",
            "/events_sent",
            "/bytes_sent",
            "/events_received",
            "/subscriptions_held",
            "/gateways",
            "/differences",
        ],
        _ => &[],
    }
}

/// The values that mean the same as leaving their fields out.
///
/// A part comes before its whole, so that an object which is left empty is removed in turn.
fn default_values(kind: Kind, entry: &Value) -> Vec<(String, Value)> {
    let below = |parent: &str, fields: Value| -> Vec<_> {
        let fields = fields.as_object().into_iter().flatten();
        fields.map(|(field, value)| (format!("{parent}/{field}"), value.clone())).collect()
    };
    let delivery = || {
        let parts = [
            below("/delivery/bundle", json!(Bundle::default())),
            below("/delivery/backlog", json!({"policy": Overflow::default()})),
        ];
        [parts.concat(), below("/delivery", json!(DeliveryOptions::default()))].concat()
    };
    let own = match kind {
        Kind::Vocabulary => {
            let language = Language::detect(
                &entry["schema"],
                entry["files"].as_object().into_iter().flat_map(|files| files.keys()),
            );
            below("", json!({"kind": "data", "attested": false, "language": language}))
        }
        Kind::Consumer => [
            below("/endpoint", json!({"format": "json", "handshake": false})),
            delivery(),
            below("", json!({"shared": false, "direct": false, "delivery": {}})),
        ]
        .concat(),
        Kind::Peer => {
            let default = json!({"affiliations": [], "compartments": [], "mode": "cloud", "entailments": false, "advertisements": false, "merge": false});
            [delivery(), below("", default)].concat()
        }
        Kind::Connection => below("", json!({"users": [], "affiliations": [], "compartments": []})),
        Kind::Source => [
            below("/input", json!({"start": "earliest", "snapshot": false, "headers": {}})),
            below("", json!({"history": true, "knowledge": false})),
        ]
        .concat(),
        Kind::Subscription => below("", json!({"namespaces": {}, "join": {}, "mode": "mixed"})),
        Kind::Composition => below("", json!({"rules": []})),
        Kind::Principal => below("", json!({"suspended": false, "quota": {}})),
        _ => Vec::new(),
    };
    let label = below("/label", json!({"releasable_to": [], "compartments": [], "roles": []}));
    [own, label, below("", json!({"label": {}, "properties": {}}))].concat()
}

/// Removes the fields that are read-only, null, or at their default.
pub(super) fn normalize(kind: Kind, mut entry: Value) -> Value {
    ["/id", "/warnings"].iter().chain(read_only_fields(kind)).for_each(|pointer| remove(&mut entry, pointer));
    entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    for (pointer, default) in default_values(kind, &entry) {
        if entry.pointer(&pointer) == Some(&default) {
            remove(&mut entry, &pointer);
        }
    }
    entry
}

/// Replaces each secret with the text that `mask` gives for its pointer.
pub fn mask_secrets(entry: &mut Value, mask: impl Fn(&str) -> &'static str) {
    for pointer in SECRETS {
        entry.pointer_mut(pointer).into_iter().for_each(|secret| *secret = mask(pointer).into());
    }
}

/// Fetches entries of a kind as manifests would state them: those with these ids, or else all that the caller sees.
pub async fn export(
    client: &Client,
    kind: Kind,
    ids: &[String],
    owner: Option<&str>,
    with_secrets: bool,
) -> Result<Vec<(EntryName, Spec)>> {
    let mut listed = Vec::new();
    if ids.is_empty() {
        let request = ApiRequest::get(list_path(kind)).query(owner.map(|owner| ("owner", owner.to_owned())));
        let belongs_to_peer =
            |body: &Value| body["owner"].as_str().and_then(|it| it.parse().ok()).is_some_and(|it: Owner| it.is_peer());
        for body in client.list(request, None).await?.into_iter().filter(|body| !belongs_to_peer(body)) {
            let name = EntryName::new(kind, body["id"].as_str().unwrap_or_default())?;
            // A list of knowledge has only a report on each document, so the document is fetched below.
            listed.push((name, Some(body).filter(|_| kind != Kind::Knowledge)));
        }
    }
    for id in ids {
        listed.push((EntryName::new(kind, id)?, None));
    }
    let mut entries = Vec::new();
    for (name, body) in listed {
        let body = match body {
            Some(body) => body,
            None => fetch(client, &name).await?.ok_or_else(|| name.not_found())?.body,
        };
        let mut entry = normalize(kind, body);
        SECRETS.iter().filter(|_| !with_secrets).for_each(|pointer| remove(&mut entry, pointer));
        if entry["status"] == "active" {
            remove(&mut entry, "/status");
        }
        entries.push((name, if let Value::Object(spec) = entry { spec } else { Spec::new() }));
    }
    Ok(entries)
}
