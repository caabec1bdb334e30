//! An entry as the gateway has it, brought to the form in which a manifest would state it.

use serde_json::{Value, json};

use super::manifest::{Spec, knowledge_spec};
use super::{ApiRequest, Client, Name, items, list_path};
use crate::engine::formats::text;
use crate::model::{Bundle, DeliveryOptions, Kind, Overflow, Owner, Result};

/// As JSON pointers.
pub(super) const SECRETS: [&str; 4] = ["/secret", "/endpoint/headers", "/endpoint/soap/reference_parameters", "/token"];

pub(super) struct Stored {
    /// With the read-only fields.
    pub shown: Value,
    pub version: Option<String>,
}

pub(super) async fn fetch(client: &Client, name: &Name) -> Result<Option<Stored>> {
    let Some(answer) = client.find(&name.reading_path()).await? else { return Ok(None) };
    let shown = match name.kind {
        Kind::Knowledge => knowledge_spec(&answer.content.media_type, text::decode(&answer.content)?.into()).into(),
        _ => answer.json()?,
    };
    Ok(Some(Stored { shown, version: answer.version() }))
}

pub(super) fn warnings(shown: &Value) -> Vec<String> {
    let texts = |field| items(&shown[field]).iter().filter_map(Value::as_str);
    let inconsistencies = texts("inconsistencies").map(|text| format!("inconsistent: {text}"));
    inconsistencies.chain(texts("warnings").map(str::to_owned)).collect()
}

pub(super) fn remove(entry: &mut Value, pointer: &str) {
    let (parent, field) = pointer.rsplit_once('/').unwrap_or_default();
    entry.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|fields| fields.shift_remove(field));
}

fn read_only(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Vocabulary => &["/fields", "/imports"],
        Kind::Subscription => &["/compiled", "/replaying", "/activity"],
        Kind::Composition => &["/serves"],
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

/// The values that say no more than leaving their fields out. A part comes before its whole.
fn defaults(kind: Kind, entry: &Value) -> Vec<(String, Value)> {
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
            let language = if entry["schema"].is_string() { "xsd" } else { "json-schema" };
            below("", json!({"kind": "data", "attested": false, "language": language}))
        }
        Kind::Consumer => [
            below("/endpoint", json!({"format": "json"})),
            delivery(),
            below("", json!({"shared": false, "direct": false, "delivery": {}})),
        ]
        .concat(),
        Kind::Peer => {
            let usual = json!({"affiliations": [], "compartments": [], "mode": "cloud", "entailments": false, "advertisements": false, "merge": false});
            [delivery(), below("", usual)].concat()
        }
        Kind::Subscription => below("", json!({"namespaces": {}, "mode": "mixed"})),
        Kind::Composition => below("", json!({"rules": []})),
        Kind::Principal => below("", json!({"suspended": false, "quota": {}})),
        _ => Vec::new(),
    };
    let label = below("/label", json!({"releasable_to": [], "compartments": [], "roles": []}));
    [own, label, below("", json!({"label": {}, "properties": {}}))].concat()
}

/// Without what is read-only, and what goes without saying.
pub(super) fn essence(kind: Kind, mut entry: Value) -> Value {
    ["/id", "/warnings"].iter().chain(read_only(kind)).for_each(|pointer| remove(&mut entry, pointer));
    entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    for (pointer, usual) in defaults(kind, &entry) {
        if entry.pointer(&pointer) == Some(&usual) {
            remove(&mut entry, &pointer);
        }
    }
    entry
}

/// Puts `mask` in the place of each secret.
pub fn mask_secrets(entry: &mut Value, mask: impl Fn(&str) -> &'static str) {
    for pointer in SECRETS {
        entry.pointer_mut(pointer).into_iter().for_each(|secret| *secret = mask(pointer).into());
    }
}

/// The entries of a kind as manifests state them: those with these ids, or else all that the caller sees.
pub async fn export(
    client: &Client,
    kind: Kind,
    ids: &[String],
    owner: Option<&str>,
    with_secrets: bool,
) -> Result<Vec<(Name, Spec)>> {
    let mut listed = Vec::new();
    if ids.is_empty() {
        let call = ApiRequest::get(list_path(kind)).query(owner.map(|owner| ("owner", owner.to_owned())));
        let is_of_a_link = |shown: &Value| {
            shown["owner"].as_str().and_then(|it| it.parse().ok()).is_some_and(|it: Owner| it.is_peer())
        };
        for shown in client.list(call, None).await?.into_iter().filter(|shown| !is_of_a_link(shown)) {
            let name = Name::new(kind, shown["id"].as_str().unwrap_or_default())?;
            // The list has only a report on each document.
            listed.push((name, Some(shown).filter(|_| kind != Kind::Knowledge)));
        }
    }
    for id in ids {
        listed.push((Name::new(kind, id)?, None));
    }
    let mut entries = Vec::new();
    for (name, shown) in listed {
        let shown = match shown {
            Some(shown) => shown,
            None => fetch(client, &name).await?.ok_or_else(|| name.not_found())?.shown,
        };
        let mut entry = essence(kind, shown);
        SECRETS.iter().filter(|_| !with_secrets).for_each(|pointer| remove(&mut entry, pointer));
        if entry["status"] == "active" {
            remove(&mut entry, "/status");
        }
        entries.push((name, if let Value::Object(spec) = entry { spec } else { Spec::new() }));
    }
    Ok(entries)
}
