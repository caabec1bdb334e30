//! Databases of released versions, each of which must open whole. Those in `fixtures/` never change.
//!
//! A release that adds a migration adds one for SQLite and one for Postgres: see `docs/testing.md`.

mod areas;
mod charsets;
mod credentials;
mod filling;
mod later_labels;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use self::filling::*;
use crate::harness::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/fixtures");
const FLAGS: [&str; 10] = [
    "--public-url",
    "http://gateway",
    "--allow-private",
    "127.0.0.0/8",
    "--retention",
    "P30000D",
    "--dead-letter-retention",
    "P30000D",
    "--audit-retention",
    "P30000D",
];
const LISTS: [&str; 14] = [
    "admin/knowledge",
    "admin/principals",
    "admin/peers",
    "admin/audit",
    "vocabularies",
    "publishers",
    "data-sources",
    "subscribers",
    "consumers",
    "subscriptions",
    "compositions",
    "registry/queries",
    "routes",
    "consumers/hook/dead-letters",
];
const QUEUES: [&str; 5] = ["cars", "units", "all", "alerts", "western"];
/// Fields that tell of the moment, and not of what is stored.
const PASSING: [&str; 5] = ["warnings", "state", "last_error", "since", "bytes_sent"];

/// A gateway on a kept database.
struct Kept {
    gateway: Gateway,
    /// It stands where the endpoint and the peer stood when the database was written.
    receiver: Receiver,
    /// What [`contents`] gave then.
    contents: Value,
}

/// Those of the kind of database that the tests run on.
fn folder() -> PathBuf {
    Path::new(FIXTURES).join(if Database::server().is_some() { "postgres" } else { "sqlite" })
}

fn origin(url: &str) -> &str {
    url.trim_end_matches("/hook")
}

impl Kept {
    fn open(name: &str) -> Self {
        let file = folder().join(name);
        let mut dump = Vec::new();
        GzDecoder::new(std::fs::File::open(file.with_extension("gz")).unwrap()).read_to_end(&mut dump).unwrap();
        let contents = std::fs::read_to_string(file.with_extension("json")).unwrap();
        let written: Value = contents.parse().unwrap();
        let receiver = Receiver::answering(Some(200));
        let then = origin(written["receiver"].as_str().unwrap());
        let now = origin(&receiver.url);
        let body = match Database::server() {
            Some(_) => format!("convert_to(replace(convert_from(body, 'UTF8'), '{then}', '{now}'), 'UTF8')"),
            None => format!("CAST(replace(CAST(body AS TEXT), '{then}', '{now}') AS BLOB)"),
        };
        let redirect = format!("UPDATE entries SET body = {body} WHERE kind IN ('consumer', 'peer')");
        let mut contents: Value = contents.replace(then, now).parse().unwrap();
        contents.as_object_mut().unwrap().remove("receiver");
        Self { gateway: Gateway::restored(&dump, &redirect, &FLAGS), receiver, contents }
    }

    fn each() -> impl Iterator<Item = Self> {
        let files = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let names: Vec<_> = files.filter_map(|file| Some(file.strip_suffix(".json")?.to_owned())).collect();
        assert!(!names.is_empty());
        names.into_iter().map(|name| Self::open(&name))
    }
}

/// It empties the queues.
fn contents(officer: &Client) -> Value {
    let mut all: Value =
        LISTS.iter().map(|path| (path.to_string(), officer.get(&format!("/v1/{path}?limit=1000")).items())).collect();
    all["queues"] = QUEUES.iter().map(|id| Value::from(officer.drain(id))).collect();
    all["current"] = officer.post("/v1/query", json!({})).items().into();
    all
}

/// A later version may add fields, a media type's `charset`, and lines to the audit log.
fn assert_within(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| !PASSING.contains(&name.as_str()))
            .for_each(|(name, old)| assert_within(old, &new[name], &format!("{path}/{name}"))),
        // The migration writes a longitude across the antimeridian as one that runs on past 180.
        Value::Number(_) if path.contains("/coordinates/") => {
            assert_eq!(
                old.as_f64().map(|it| it.rem_euclid(360.0)),
                new.as_f64().map(|it| it.rem_euclid(360.0)),
                "{path}"
            )
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, old)| assert_within(old, &new[index], &format!("{path}/{index}"))),
        Value::String(old) if path.ends_with("/media_type") => {
            assert!(new.as_str().unwrap().starts_with(old), "{path}")
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

fn write_fixture(name: &str) {
    let file = folder().join(name);
    let receiver = Receiver::answering(Some(200));
    let mut gateway = Gateway::with(&FLAGS);
    fill(&gateway, &receiver);
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(&gateway.dump()).unwrap();
    std::fs::write(file.with_extension("gz"), packed.finish().unwrap()).unwrap();
    let mut all = contents(&gateway.twin().officer());
    all["receiver"] = receiver.url.as_str().into();
    std::fs::write(file.with_extension("json"), format!("{all:#}\n")).unwrap();
}

#[test]
fn entries_knowledge_queues_and_dead_letters_read_as_they_did() {
    std::env::var("WRITE_FIXTURE").iter().for_each(|name| write_fixture(name));
    for Kept { gateway, contents: then, receiver: _receiver } in Kept::each() {
        let officer = gateway.officer();
        assert_within(&then, &contents(&officer), "");
        assert!(officer.holds(":Truck rdfs:subClassOf :Vehicle"));
        officer.state("road", ":lorry a :Truck ; :tows :trailer .");
        assert_eq!(officer.got("units", "/data/results/bindings/0/v/value"), json!(["http://example.org/lorry"]));
    }
}

#[test]
fn keyed_sources_go_on_from_their_state() {
    for kept in Kept::each() {
        let officer = kept.gateway.officer();
        ["cars", "alerts"].iter().for_each(|consumer| _ = officer.drain(consumer));
        assert_eq!(officer.report("lot", json!([{"id": "a", "price": 6}, {"id": "b", "price": 50}]))["unchanged"], 1);
        assert_eq!(officer.got("cars", "/change"), json!(["changed"]));
        assert_eq!(officer.report("alerts", json!({"identifier": "1", "sender": "flood"}))["unchanged"], 1);
        officer.delete("/v1/data-sources/alerts/records/2").is(204);
        assert_eq!(officer.got("alerts", "/change"), json!(["removed"]));
    }
}

#[test]
fn windows_and_partial_matches_are_completed_and_nothing_fires_again() {
    for kept in Kept::each() {
        let officer = kept.gateway.officer();
        officer.state("sensors", ":late :by :bridge .");
        let meeting = officer.next("meetings")["data"]["results"]["bindings"][0].take();
        assert_eq!(
            [&meeting["a"]["value"], &meeting["b"]["value"]],
            ["http://example.org/held", "http://example.org/late"]
        );
        officer.report("sensors", json!([{"k": "sent", "v": 0}, {"k": "held", "v": 3}]));
        assert_eq!(officer.next("falls")["data"], json!({"high": 9, "low": 3}));
    }
}

#[test]
fn secrets_headers_passwords_and_peers_tokens_still_work() {
    for Kept { gateway, receiver, .. } in Kept::each() {
        let officer = gateway.officer();
        officer.post("/v1/consumers/hook/enable", json!({})).ok();
        let shown = |credential: &str| {
            let has_it = |request: &Request| request.headers.get("authorization").is_some_and(|it| it == credential);
            eventually(credential, || receiver.requests().into_iter().find(has_it))
        };
        let posted = shown(ENDPOINT_CREDENTIAL);
        assert_eq!(posted.json()["data"]["letter"], "waiting");
        assert!([SIGNING_SECRET, EARLIER_SIGNING_SECRET].iter().all(|secret| posted.is_signed_with(&json!(secret))));
        shown(&format!("Bearer {PEER_TOKEN}"));
        let basic = base64::engine::general_purpose::STANDARD.encode(format!("camera:{PASSWORD}"));
        gateway.anonymous().with_header("Authorization", &format!("Basic {basic}")).notify("", &wind(1)).is(202);
    }
}

#[test]
fn a_database_of_a_later_version_is_refused() {
    let mut gateway = Gateway::start();
    gateway.kill();
    let later = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
        SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    Database::run(&gateway.database_url(), later).unwrap();
    let run = gateway.serving().output().unwrap();
    assert!(!run.status.success() && String::from_utf8_lossy(&run.stderr).contains("written by a later version"));
}
