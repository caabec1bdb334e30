//! Gateways, callers and webhook endpoints for tests.

mod authority;
pub mod buses;
mod client;
mod database;
mod gateway;
mod line;
mod manual_endpoint;
mod mock;
mod network;
mod receiver;
mod soap;

use std::time::{Duration, Instant};

pub use authority::Authority;
pub use client::{Client, Reply};
pub use database::{Database, HeldLock};
pub use gateway::*;
pub use line::Line;
pub use manual_endpoint::{HeldRequest, ManualEndpoint};
pub use mock::{Call, Mock};
pub use network::Network;
pub use receiver::{Receiver, Request};
pub use serde_json::{Value, json};
pub use soap::*;

pub const JSON: &str = "application/json";
pub const XML: &str = "application/xml";
pub const CSV: &str = "text/csv";
pub const TURTLE: &str = "text/turtle";
pub const SPARQL: &str = "application/sparql-query";

/// Turtle and SPARQL both read these.
pub const PREFIXES: &str = "PREFIX : <http://example.org/> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#> \
    PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> PREFIX owl: <http://www.w3.org/2002/07/owl#>\n";

pub fn prefixed(text: &str) -> String {
    format!("{PREFIXES}{text}")
}

/// The JSON Schema of a record with these fields, each a type's name or a schema.
pub fn record(fields: Value) -> Value {
    let typed = |(name, field): (&String, &Value)| {
        (name.clone(), if field.is_string() { json!({"type": field}) } else { field.clone() })
    };
    json!({"type": "object", "properties": fields.as_object().unwrap().iter().map(typed).collect::<Value>()})
}

pub fn secret() -> Value {
    json!({"classification": "SECRET"})
}

pub fn xsd(attributes: &str, content: &str) -> Value {
    format!("<xs:schema xmlns:xs='http://www.w3.org/2001/XMLSchema' {attributes}>{content}</xs:schema>").into()
}

/// Waits for a value. The deadline is only there to end a test that has failed.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = look() {
            return value;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// One text field of each item.
pub fn each<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| item[field].as_str().unwrap_or_else(|| panic!("no `{field}` in {item}"))).collect()
}

#[allow(deprecated, reason = "the provider that the gateway links")]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    &RUNTIME
}
