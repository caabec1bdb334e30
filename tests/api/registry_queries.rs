use crate::harness::*;

const TERMS: &str = "PREFIX infod: <urn:infod:> PREFIX field: <urn:infod:field:>\n";

fn community() -> Gateway {
    let gateway = Gateway::posting("1h");
    let admin = gateway.admin();
    let dealer = gateway.user("dealer");
    let buyer = gateway.user("buyer");
    admin.vocabulary("cars", "data", record(json!({"Price": "integer"}))).ok();
    admin.vocabulary("party", "property", record(json!({"Rating": "integer"}))).ok();
    let rated = |rating: u8| json!({"party": {"Rating": rating}});
    dealer.enter("publishers/ford", json!({"properties": rated(5), "location": {"lat": 37.49, "lon": -122.22}}));
    dealer.enter("data-sources/lot", json!({"publisher": "ford", "vocabulary": "cars"}));
    buyer.enter(
        "consumers/home",
        json!({"properties": rated(7), "endpoint": {"url": "http://127.0.0.1:9/private"}, "direct": true}),
    );
    buyer.enter("subscribers/family", json!({"properties": rated(3)}));
    buyer.enter(
        "subscriptions/cheap",
        json!({"consumers": ["home"], "subscriber": "family", "vocabulary": "cars", "filter": "Price < 5"}),
    );
    gateway
}

#[track_caller]
fn rows(reader: &Client, query: &str) -> Vec<String> {
    let answer =
        reader.with_header("Accept", CSV).send("POST", "/v1/registry/sparql", SPARQL, format!("{TERMS}{query}"));
    answer.is(200);
    answer.text.lines().skip(1).map(str::to_owned).collect()
}

#[test]
fn every_query_in_the_manual_finds_something() {
    let gateway = community();
    let queries: Vec<_> = include_str!("../../docs/registry.md")
        .split("```sparql")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(queries.len() >= 6);
    for query in queries {
        assert!(!rows(&gateway.user("dealer"), query).is_empty(), "{query}");
    }
}

#[test]
fn the_graph_has_no_secret_and_only_the_readers_routes() {
    let gateway = community();
    let all = rows(&gateway.user("buyer"), "SELECT ?o { ?s ?p ?o }").concat();
    assert!(all.contains("Price < 5") && !all.contains("whsec_") && !all.contains("/private"));
    let routes = |reader| rows(&gateway.user(reader), "SELECT ?id { [] a infod:Route ; infod:consumer/infod:id ?id }");
    assert_eq!([routes("dealer"), routes("stranger")], [vec!["home"], vec![]]);
}

#[test]
fn the_graph_uses_only_terms_that_the_ontology_defines() {
    let gateway = community();
    let ontology = include_str!("../../ontologies/infod.ttl");
    let terms = rows(
        &gateway.admin(),
        "SELECT DISTINCT ?term { { ?s ?term ?o } UNION { ?s a ?term } UNION { ?s a infod:Route } }",
    );
    let own: Vec<_> =
        terms.iter().filter_map(|term| term.strip_prefix("urn:infod:")).filter(|name| !name.contains(':')).collect();
    assert!(own.len() > 20 && own.iter().all(|name| ontology.contains(&format!("\ninfod:{name} a "))), "{own:?}");
}

#[test]
fn a_standing_query_tells_of_each_difference_once_however_many_gateways_run() {
    let one = community();
    let other = one.twin();
    let user = one.user("user");
    user.enter("consumers/c", json!({}));
    let query = format!(
        "{TERMS} SELECT ?id {{ [] a infod:Publisher ; infod:id ?id ; infod:properties [ field:Rating ?rating ] FILTER(?rating > 4) }}"
    );
    user.enter("registry/queries/good", json!({"consumer": "c", "sparql": query}));
    let next = || {
        let notice = user.next("c");
        assert_eq!(notice["type"], "infod.registry.changed");
        ["added", "removed"].map(|side| {
            notice["data"][side]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["id"]["value"].as_str().unwrap())
                .collect::<String>()
        })
    };
    assert_eq!(next(), ["ford", ""]);
    other.user("user").enter("publishers/poor", json!({"properties": {"party": {"Rating": 1}}}));
    other.user("user").enter("publishers/fine", json!({"properties": {"party": {"Rating": 9}}}));
    assert_eq!(next(), ["fine", ""]);
    other.user("dealer").enter("publishers/ford/properties/party", json!({"Rating": 2}));
    assert_eq!(next(), ["", "ford"]);
    user.put("/v1/registry/queries/bad", json!({"consumer": "c", "sparql": "ASK {}"})).refused(422, "SELECT");
    user.put("/v1/registry/queries/bad", json!({"consumer": "home", "sparql": query})).refused(403, "someone else");
}
