//! One gateway has high knowledge that keeps changing, and the other has none.

use fastrand::Rng;

use super::{comparable, pick, seeds};
use crate::harness::*;

const QUERIES: [&str; 6] = [
    "ASK { ?u :at ?place ; :in :u0 }",
    "SELECT ?u { ?u :at ?place FILTER NOT EXISTS { ?u a :C1 } }",
    "SELECT ?u ?whole { ?u :at ?place OPTIONAL { ?u :in ?whole } } ORDER BY ?u ?whole",
    "SELECT ?u (COUNT(?class) AS ?n) { ?u :at ?place ; a ?class } GROUP BY ?u ORDER BY ?u",
    "ASK { ?u a :Spie ; :at :hideout }",
    "ASK { ?report a <urn:infod:Inconsistency> }",
];
const FILTERS: [&str; 4] = ["is_a(kind, 'C0')", "NOT is_a(kind, 'C2')", "unit = 'u1' OR is_a(kind, 'Spy')", "rank = 1"];
const ROWS: &str = "CONSTRUCT { ?u :in ?p } WHERE { ?row <urn:infod:recordOf> ?table ; <urn:infod:field:unit> ?a ;
    <urn:infod:field:parent> ?b BIND(IRI(CONCAT(STR(:), ?a)) AS ?u) BIND(IRI(CONCAT(STR(:), ?b)) AS ?p) }";

fn fact(random: &mut Rng) -> String {
    let [u, v] = [(); 2].map(|()| format!(":u{}", random.u8(..5)));
    let [c, d] = [(); 2].map(|()| format!(":C{}", random.u8(..4)));
    match random.u8(..12) {
        0..4 => format!("{u} :in {v} ."),
        4..7 => format!("{u} a {c} ."),
        7 | 8 => format!("{c} rdfs:subClassOf {d} ."),
        9 => format!("{c} owl:disjointWith {d} ."),
        10 => format!("{u} owl:sameAs {v} ."),
        _ => format!(":at rdfs:domain {c} ."),
    }
}

fn change_high_knowledge(high: &Client, random: &mut Rng) {
    let id = pick(random, &["one?classification=SECRET", "two?releasable_to=NOR", "three?compartments=X"]);
    let bare = id.split('?').next().unwrap();
    let [unit, parent] = [(); 2].map(|()| format!("u{}", random.u8(..5)));
    let reply = match random.u8(..8) {
        0 => high.delete(&format!("/v1/admin/knowledge/{bare}")),
        1 => high.know(id, "CONSTRUCT { ?r <urn:infod:field:rank> 1 } WHERE { ?r <urn:infod:field:unit> 'u2' }"),
        2 | 3 => high.patch(bare, &format!("DELETE WHERE {{ :{unit} ?p ?o }} ; INSERT DATA {{ {} }}", fact(random))),
        4 | 5 => high.publish("orbat", JSON, json!({"unit": unit, "parent": parent}).to_string()),
        _ => high.know(
            id,
            &[
                ":Spy rdfs:subClassOf :C0 . :u1 a :Spy ; rdfs:label 'u1' . :Spy rdfs:label 'Spy' .".into(),
                fact(random),
                fact(random),
                fact(random),
            ]
            .concat(),
        ),
    };
    assert!(matches!(reply.status, 200..300 | 404 | 409), "{}", reply.text);
}

fn set_up(gateway: &Gateway) -> Client {
    let claims = json!({"clearance": "SECRET", "affiliations": ["NOR"], "compartments": ["X"], "roles": ["admin", "publisher", "subscriber", "consumer"]});
    let (high, admin, low) = (gateway.holding("high", claims), gateway.admin(), gateway.user("low"));
    admin.know("terms", ":in a owl:TransitiveProperty . :C3 rdfs:subClassOf :C0 . :u4 :in :u0 .").ok();
    admin.know("names", &String::from_iter((0..4).map(|number| format!(":C{number} rdfs:label 'C{number}' . ")))).ok();
    admin.know("rows", ROWS).ok();
    high.enter("data-sources/orbat", json!({"key": "unit", "knowledge": true, "label": secret()}));
    low.source("s");
    low.enter("data-sources/keyed", json!({"key": "unit"}));
    low.enter("consumers/inbox", json!({"shared": true}));
    // A high subscription serves a low consumer, and a high one.
    high.enter("consumers/high", json!({}));
    for (number, query) in QUERIES.iter().enumerate() {
        high.enter(
            &format!("subscriptions/high-{number}"),
            json!({"consumers": ["inbox", "high"], "sparql": prefixed(query)}),
        );
    }
    high
}

/// One request of a low user, or of an administrator without clearance.
fn observe(gateway: &Gateway, random: &mut Rng) -> Reply {
    let (low, admin) = (gateway.user("low"), gateway.admin());
    let condition = match random.bool() {
        true => json!({"sparql": prefixed(pick(random, &QUERIES))}),
        false => json!({"filter": pick(random, &FILTERS)}),
    };
    let with = |field: &str, value: Value| {
        let mut all = condition.clone();
        all[field] = value;
        all
    };
    let turtle = prefixed(&format!(":u{} :at :bridge ; a :C{} .", random.u8(..5), random.u8(..4)));
    let record =
        json!({"unit": format!("u{}", random.u8(..3)), "kind": pick(random, &["C1", "C2", "C3", "u1", "Spy"])})
            .to_string();
    match random.u8(..20) {
        0..3 => low.put(&format!("/v1/subscriptions/low-{}", random.u8(..4)), with("consumers", json!(["inbox"]))),
        3..7 => low.publish("s", TURTLE, turtle),
        7..10 => low.publish(pick(random, &["s", "keyed"]), JSON, record),
        10 => low.query("SELECT * { ?s ?p ?o } ORDER BY ?s ?p ?o"),
        11 => low.post("/v1/explain", json!({"subscription": condition, "payload": turtle, "media_type": TURTLE})),
        12 => low.post("/v1/explain", json!({"subscription": condition, "payload": record})),
        13 => low.post("/v1/query?limit=1000", with("since", "PT1H".into())),
        14 => admin.know("open", &[fact(random), fact(random)].concat()),
        15 => admin.get("/v1/admin/knowledge?count=true"),
        16 => low.get("/v1/routes?limit=1000"),
        _ => {
            let reply = low.post("/v1/consumers/inbox/pull", json!({"max": 1000}));
            low.post("/v1/consumers/inbox/ack", json!({"ids": each(&reply.items(), "id")})).ok();
            reply
        }
    }
}

#[test]
fn what_a_low_principal_observes_does_not_depend_on_high_knowledge() {
    let (mut delivered, mut labelled) = (0, 0);
    for seed in seeds() {
        let gateways = [Gateway::start(), Gateway::start()];
        let [high, _] = gateways.each_ref().map(set_up);
        let mut random = Rng::with_seed(seed);
        for step in 0..100 {
            change_high_knowledge(&high, &mut random);
            let script = random.u64(..);
            let [one, other] =
                gateways.each_ref().map(|gateway| comparable(&observe(gateway, &mut Rng::with_seed(script))));
            assert_eq!(one, other, "seed {seed}, step {step}");
            delivered += one.matches("infod.event").count();
        }
        labelled += high.drain("high").iter().filter(|it| it["label"] != "{}").count();
    }
    assert!(delivered > 0 && labelled > 0, "{delivered} and {labelled}");
}
