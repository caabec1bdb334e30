use crate::constraints::amend;
use crate::harness::*;

struct Market {
    gateway: Gateway,
    dealer: Client,
    buyer: Client,
}

/// A dealer whose source `s` tells `office` of its routes, and a buyer with the consumer `c`.
fn market() -> Market {
    let gateway = Gateway::posting("1h");
    let dealer = gateway.user("dealer");
    let buyer = gateway.user("buyer");
    dealer.enter("consumers/office", json!({}));
    dealer.enter("data-sources/s", json!({"notify": "office"}));
    buyer.enter("consumers/c", json!({}));
    Market { gateway, dealer, buyer }
}

#[track_caller]
fn told(dealer: &Client) -> Vec<String> {
    each(&dealer.drain("office"), "type").iter().map(|kind| kind.replace("infod.route.", "")).collect()
}

fn listed(reader: &Client, query: &str) -> Vec<String> {
    let mut routes = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = reader.get(&format!("/v1/routes?limit=2&{query}{cursor}"));
        routes.extend(
            page.items().iter().map(|route| {
                ["subscription", "source", "consumer"].map(|part| route[part].as_str().unwrap()).join(" ")
            }),
        );
        match page.ok()["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return routes,
        }
    }
}

#[test]
fn notices_follow_a_route_through_its_life() {
    let Market { gateway: _gateway, dealer, buyer } = market();
    buyer.subscribe("c", json!({"filter": "n > 1"})).ok();
    assert_eq!(
        dealer.got("office", "/data"),
        json!([{"subscription": "c", "source": "s", "consumer": "c", "filter": "n > 1"}])
    );
    amend(&buyer, "subscriptions/c", "name", "no news to the dealer".into());
    amend(&buyer, "subscriptions/c", "filter", "n > 2".into());
    amend(&buyer, "consumers/c", "constraint", "source.id = 'other'".into());
    amend(&buyer, "consumers/c", "constraint", "source.id = 'other' OR n < 9".into());
    buyer.post("/v1/subscriptions/c/pause", json!({})).ok();
    buyer.post("/v1/subscriptions/c/resume", json!({})).ok();
    assert_eq!(told(&dealer), ["changed", "removed", "added", "removed", "added"]);

    buyer.post("/v1/subscriptions/c/renew", json!({"expires": "PT0.1S"})).ok();
    assert_eq!(dealer.next("office")["type"], "infod.route.removed");
    buyer.post("/v1/subscriptions/c/renew", json!({"expires": null})).ok();
    buyer.delete("/v1/consumers/c?cascade=true").ok();
    assert_eq!(told(&dealer), ["added", "removed"]);
}

#[test]
fn a_publisher_learns_an_address_only_while_the_consumer_agrees() {
    let Market { gateway, dealer, buyer } = market();
    let endpoint = json!({"url": "http://127.0.0.1:9/buyer", "headers": {"X-Key": "hidden"}});
    buyer.enter("consumers/c", json!({"endpoint": endpoint, "shared": true}));
    let broker = gateway.user("broker");
    broker.enter("subscriptions/u", json!({"consumers": ["c"]}));
    amend(&buyer, "consumers/c", "direct", true.into());
    assert!(!broker.get("/v1/routes").text.contains("/buyer") && !dealer.get("/v1/routes").text.contains("hidden"));
    amend(&buyer, "consumers/c", "direct", false.into());
    assert_eq!(dealer.got("office", "/data/address"), json!([null, endpoint["url"], null]));
}

#[test]
fn routes_follow_the_knowledge() {
    let Market { gateway, dealer, buyer } = market();
    let admin = gateway.admin();
    ["a", "b", "c"].into_iter().for_each(|id| _ = admin.vocabulary(id, "data", json!({})).ok());
    amend(&dealer, "data-sources/s", "vocabulary", "a".into());
    buyer.subscribe("bridged", json!({"vocabulary": "b"})).ok();
    buyer.subscribe("apart", json!({"vocabulary": "c"})).ok();
    buyer.subscribe("by-kind", json!({"constraint": "is_a(source.id, 'trusted')"})).ok();
    assert!(told(&dealer).is_empty());

    admin
        .know("rule", "CONSTRUCT { ?r a <urn:infod:vocabulary:b#Record> } WHERE { ?r <urn:infod:vocabulary:a#n> 1 }")
        .ok();
    admin.know("kinds", ":s rdfs:label 's' ; a [ rdfs:label 'trusted' ] .").ok();
    assert_eq!(dealer.got("office", "/data/subscription"), json!(["bridged", "by-kind"]));
    admin.delete("/v1/admin/knowledge/rule").ok();
    assert_eq!(
        (told(&dealer), listed(&dealer, "")),
        (vec!["removed".to_owned()], vec!["by-kind s by-kind".to_owned()])
    );
}

#[test]
fn vocabularies_are_bridged_by_equality_and_by_rules_with_variables_too() {
    let Market { gateway, dealer, buyer } = market();
    let admin = gateway.admin();
    ["a", "b", "c"].into_iter().for_each(|id| _ = admin.vocabulary(id, "data", json!({})).ok());
    amend(&dealer, "data-sources/s", "vocabulary", "a".into());
    buyer.subscribe("bridged", json!({"vocabulary": "b"})).ok();
    buyer.subscribe("apart", json!({"vocabulary": "c"})).ok();
    let a = "urn:infod:vocabulary:a#";
    let b = "urn:infod:vocabulary:b#";
    for (facts, rule) in [
        (format!("<{a}Record> owl:sameAs <{b}Record> ."), None),
        (format!("<{a}n> owl:sameAs :n . :n rdfs:domain <{b}Record> ."), None),
        (
            format!("<{b}Record> :code 1 ."),
            Some(format!("CONSTRUCT {{ ?r a ?c }} WHERE {{ ?r <{a}n> ?n . ?c :code ?n }}")),
        ),
        (":a :b :c .".to_owned(), Some(format!("CONSTRUCT {{ ?r a <{b}Record> }} WHERE {{ ?r ?field 1 }}"))),
    ] {
        admin.know("facts", &facts).ok();
        if let Some(rule) = &rule {
            admin.know("rule", rule).ok();
        }
        assert_eq!(listed(&dealer, ""), ["bridged s bridged"], "{facts} {rule:?}");
        dealer.report("s", json!({"n": 1}));
        assert_eq!(buyer.drain("bridged").len(), 1, "{facts} {rule:?}");
    }
}

#[test]
fn each_sees_the_routes_that_they_have_a_part_in() {
    let Market { gateway, dealer, buyer } = market();
    let rival = gateway.user("rival");
    let friend = gateway.user("friend");
    rival.source("r");
    friend.enter("consumers/f", json!({"shared": true}));
    buyer.enter("subscriptions/all", json!({"consumers": "*"}));
    buyer.enter("subscriptions/one", json!({"consumers": ["c"], "sources": ["s"]}));
    let all = ["all r c", "all r f", "all s c", "all s f", "one s c"];
    assert_eq!([listed(&buyer, ""), listed(&gateway.admin(), "")], [all, all]);
    assert_eq!(listed(&dealer, ""), all[2..]);
    assert_eq!(listed(&friend, ""), ["all r f", "all s f"]);
    assert_eq!(listed(&buyer, "source=s&consumer=c"), ["all s c", "one s c"]);
    assert!(listed(&rival, "subscription=one").is_empty());
    assert_eq!(told(&dealer), ["added"; 3]);
}
