//! What a kept database holds: some of everything that a gateway stores.

use crate::harness::*;

pub const SIGNING_SECRET: &str = "whsec_a2VwdC1zaWduaW5nLXNlY3JldC0wMTIzNDU2Nzg5";
/// Rotated out, and still within its overlap.
pub const EARLIER_SIGNING_SECRET: &str = "whsec_ZWFybGllci1zaWduaW5nLXNlY3JldC0wMTIzNDU2";
pub const ENDPOINT_CREDENTIAL: &str = "Bearer kept-endpoint-key";
pub const PEER_TOKEN: &str = "kept-peer-token";
pub const PASSWORD: &str = "kept-password-of-length";
/// So that no window, overlap or partial match ends while the database is kept.
const AGES: &str = "P30000D";

/// `receiver` is the endpoint of the consumer `hook`, and the address of the peer `dialled`.
pub fn fill(gateway: &Gateway, receiver: &Receiver) {
    let officer = gateway.officer();
    entries_and_queues(&officer);
    keyed_state(&officer);
    stream_state(&officer);
    credentials(&officer, receiver);
    windows_1252(&officer);
    areas(&officer);
}

fn entries_and_queues(officer: &Client) {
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
        json!({"construct": prefixed("CONSTRUCT { ?a :meets ?b } WHERE { ?a :at ?p . ?b :by ?p }"), "window": AGES}),
    );
    officer.enter("consumers/changes", json!({}));
    officer.enter("registry/queries/q", json!({"consumer": "changes", "sparql": "SELECT ?s { ?s a <urn:nothing> }"}));
    officer.report("lot", json!([{"id": "a", "price": 4.50}, {"id": "b", "price": 50}]));
    officer.state("road?priority=8&topic=t/u&area=60,10+5&trust=0.5&mode=cloud", ":t a :Truck ; :tows :u .");
    officer.publish("road", XML, "<r a='1'><b>ø</b></r>").is(202);
    officer.publish("road", "image/png", [0x89, 0, 0xff]).is(202);
}

/// The alert `2` has superseded `1`.
fn keyed_state(officer: &Client) {
    officer.enter("data-sources/alerts", json!({"key": "identifier", "replaces": "references"}));
    officer.subscribe("alerts", json!({"sources": ["alerts"]})).ok();
    officer.report("alerts", json!({"identifier": "1", "sender": "flood"}));
    let update = json!({"identifier": "2", "sender": "flood", "references": "flood,1,2026-01-01T10:00:00+00:00"});
    officer.report("alerts", update);
}

/// The window of `pair` holds half of a solution, and the pattern `falls` half of a match.
fn stream_state(officer: &Client) {
    officer.source("sensors");
    officer.watch("meetings", "SELECT ?a ?b { ?a :meets ?b }");
    let pattern = "PARTITION BY k MEASURES A.v AS high, B.v AS low PATTERN (A B) DEFINE B AS B.v < A.v";
    officer.subscribe("falls", json!({"sources": ["sensors"], "pattern": pattern, "within": AGES})).ok();
    officer.state("sensors", ":held :at :bridge . :early :at :ford . :partner :by :ford .");
    officer.report("sensors", json!([{"k": "held", "v": 9}, {"k": "sent", "v": 2}, {"k": "sent", "v": 1}]));
    ["meetings", "falls"].iter().for_each(|consumer| _ = officer.next(consumer));
}

/// The consumer `hook` has a dead letter, and one notification that waits as its endpoint is disabled.
fn credentials(officer: &Client, receiver: &Receiver) {
    let endpoint = json!({"url": receiver.url, "headers": {"Authorization": ENDPOINT_CREDENTIAL}});
    officer.enter("consumers/hook", json!({"endpoint": endpoint, "secret": EARLIER_SIGNING_SECRET}));
    officer.post("/v1/consumers/hook/rotate-secret", json!({"secret": SIGNING_SECRET, "overlap": AGES})).ok();
    officer.source("letters");
    officer.enter("subscriptions/hook", json!({"consumers": ["hook"], "sources": ["letters"]}));
    receiver.answer(410);
    officer.report("letters", json!([{"letter": "poison"}, {"letter": "waiting"}]));
    eventually("the endpoint to be disabled", || {
        (officer.get("/v1/consumers/hook/queue").ok()["state"] == "disabled").then_some(())
    });
    officer.enter("admin/principals/camera", json!({"roles": ["publisher"]}));
    officer.put("/v1/admin/principals/camera/password", json!({"password": PASSWORD})).ok();
    let origin = receiver.url.trim_end_matches("/hook");
    officer.enter("admin/peers/dialled", json!({"url": origin, "token": PEER_TOKEN}));
}

/// Format 4 stored these bytes as they came, with no `charset`.
fn windows_1252(officer: &Client) {
    let turtle = [PREFIXES.as_bytes(), b":town :name \"Troms\xF8\" ."].concat();
    officer.send("PUT", "/v1/admin/knowledge/western", TURTLE, turtle).ok();
    officer.source("western");
    officer.subscribe("western", json!({"sources": ["western"]})).ok();
    officer.enter("consumers/originals", json!({"delivery": {"original": true}}));
    officer.enter("subscriptions/originals", json!({"consumers": ["originals"], "sources": ["western"]}));
    officer.publish("western", TURTLE, [PREFIXES.as_bytes(), b":ferry :to \"Bod\xF8\" ."].concat()).is(202);
    officer.publish("western", "text/plain", b"5 \x80 in M\xE1laga").is(202);
    officer.publish("western", JSON, b"{\"town\": \"Malm\xF6\"}").is(202);
    officer.publish("western", CSV, b"town;n\nK\xF6ln;1\n").is(202);
}

/// In format 4, each of these reaches from 170° E to 170° W the short way, across the antimeridian.
fn areas(officer: &Client) {
    let geojson =
        json!({"type": "Polygon", "coordinates": [[[170, -10], [-170, -10], [-170, 10], [170, 10], [170, -10]]]});
    let wkt = "POLYGON((170 -10, -170 -10, -170 10, 170 10, 170 -10))";
    officer.source("sea");
    officer.subscribe("geojson", json!({"sources": ["sea"], "area": geojson})).ok();
    officer.subscribe("wkt", json!({"sources": ["sea"], "area": wkt})).ok();
    officer.subscribe("constant", json!({"sources": ["sea"], "filter": format!("within(at, '{wkt}')")})).ok();
    officer.enter("consumers/fleet", json!({"location": geojson}));
    officer.enter("data-sources/storms", json!({"key": "id", "derive": {"area": "geometry"}}));
    officer.report("storms", json!({"id": "cyclone", "geometry": geojson}));
}
