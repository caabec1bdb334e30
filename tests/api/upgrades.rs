//! Databases of other versions. Those in `fixtures/` never change: a release that adds a migration adds one of each kind,
//! by running these tests with `WRITE_FIXTURE=NAME` on SQLite and on Postgres.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::harness::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/fixtures");
const FLAGS: [&str; 8] = [
    "--public-url",
    "http://gateway",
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
    "consumers/cars/dead-letters",
];

fn fill(gateway: &Gateway) {
    let officer = gateway.officer();
    officer.know("vehicles", ":Truck rdfs:subClassOf :Vehicle .").ok();
    officer.know("near", "CONSTRUCT { ?a :near ?b } WHERE { ?a :tows ?b }").ok();
    let terms = json!({"price": {"cheap": [0, 0, 5, 9]}});
    officer.enter(
        "admin/vocabularies/car",
        json!({"schema": record(json!({"id": "string", "price": "number"})), "terms": terms}),
    );
    officer.vocabulary("party", "property", record(json!({"level": "integer"}))).ok();
    officer.enter("admin/principals/partner", json!({"clearance": "RESTRICTED"}));
    officer.enter("admin/peers/far", json!({"clearance": "SECRET", "mode": "mobile", "merge": true}));
    officer.enter("publishers/p", json!({"properties": {"party": {"level": 1}}, "location": "POINT(10 60)"}));
    officer
        .enter("data-sources/lot", json!({"publisher": "p", "vocabulary": "car", "key": "id", "offer": "price < 100"}));
    officer.enter("data-sources/road", json!({"label": secret(), "constraint": "consumer.id <> 'x'"}));
    officer.enter("subscribers/b", json!({"name": "Bø"}));
    officer
        .subscribe("cars", json!({"subscriber": "b", "vocabulary": "car", "filter": "possibly(price, 'cheap') > 0"}))
        .ok();
    officer.watch("units", "SELECT ?v { ?v a :Vehicle ; :near ?w }");
    officer.subscribe("all", json!({"sources": ["road"]})).ok();
    officer.enter(
        "compositions/pair",
        json!({"construct": prefixed("CONSTRUCT { ?a :meets ?b } WHERE { ?a :at ?p . ?b :by ?p }"), "window": "PT1H"}),
    );
    officer.enter("consumers/changes", json!({}));
    officer.enter("registry/queries/q", json!({"consumer": "changes", "sparql": "SELECT ?s { ?s a <urn:nothing> }"}));
    officer.report("lot", json!([{"id": "a", "price": 4.50}, {"id": "b", "price": 50}]));
    officer.state("road?priority=8&topic=t/u&area=60,10+5&trust=0.5&mode=cloud", ":t a :Truck ; :tows :u .");
    officer.publish("road", XML, "<r a='1'><b>ø</b></r>").is(202);
    officer.publish("road", "image/png", [0x89, 0, 0xff]).is(202);
}

/// It empties the queues.
fn contents(officer: &Client) -> Value {
    let mut all: Value =
        LISTS.iter().map(|path| (path.to_string(), officer.get(&format!("/v1/{path}")).items())).collect();
    all["queues"] = ["cars", "units", "all"].iter().map(|id| Value::from(officer.drain(id))).collect();
    all
}

/// A later version may add fields, and lines to the audit log.
fn assert_within(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "warnings")
            .for_each(|(name, old)| assert_within(old, &new[name], &format!("{path}/{name}"))),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, old)| assert_within(old, &new[index], &format!("{path}/{index}"))),
        _ => assert_eq!(old, new, "{path}"),
    }
}

/// Those of the kind of database that the tests run on.
fn folder() -> PathBuf {
    Path::new(FIXTURES).join(if Database::server().is_some() { "postgres" } else { "sqlite" })
}

fn write_fixture(file: &Path) {
    let mut gateway = Gateway::with(&FLAGS);
    fill(&gateway);
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(&gateway.dump()).unwrap();
    std::fs::write(file.with_extension("gz"), packed.finish().unwrap()).unwrap();
    std::fs::write(file.with_extension("json"), format!("{:#}\n", contents(&gateway.twin().officer()))).unwrap();
}

#[test]
fn each_kept_database_opens_whole_and_goes_on() {
    std::env::var_os("WRITE_FIXTURE").into_iter().for_each(|name| write_fixture(&folder().join(name)));
    let files = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|file| file.extension().is_some_and(|it| it == "json")).collect();
    assert!(!files.is_empty());
    for file in files {
        let mut bytes = Vec::new();
        GzDecoder::new(std::fs::File::open(file.with_extension("gz")).unwrap()).read_to_end(&mut bytes).unwrap();
        let gateway = Gateway::restored(&bytes, &FLAGS);
        let officer = gateway.officer();
        assert_within(
            &std::fs::read_to_string(&file).unwrap().parse().unwrap(),
            &contents(&officer),
            &file.display().to_string(),
        );
        assert_eq!(officer.report("lot", json!([{"id": "a", "price": 6}, {"id": "b", "price": 50}]))["unchanged"], 1);
        assert_eq!(officer.got("cars", "/change"), json!(["changed"]));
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
