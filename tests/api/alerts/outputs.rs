//! `changes`, `body` and `deliver_as`.

use super::*;

#[test]
fn a_body_is_built_from_values_for_each_change_that_is_wanted() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "id"}));
    let body = json!({"text": "id || ' ' || change()", "x": "x", "whole": "parts", "none": "missing", "fixed": [1, true, null, "'a'"]});
    user.subscribe("c", json!({"filter": "x > 0", "changes": ["added", "removed"], "body": body})).ok();
    let id = r#"a", "admin": true, "b": "\"#;
    for x in [1, 2, -1] {
        user.report("s", json!({"id": id, "x": x, "parts": [{"n": 1}]}));
    }
    let data = |change, x| json!({"text": format!("{id} {change}"), "x": x, "whole": [{"n": 1}], "none": null, "fixed": [1, true, null, "a"]});
    assert_eq!(user.got("c", "/data"), json!([data("added", 1), data("removed", 2)]));

    let past = json!({"since": "PT1H", "filter": "x > 0", "changes": ["added", "removed"], "body": body});
    assert_eq!(lines(&user.post("/v1/query", past).items(), &["/change", "/data/x"]), ["added 1", "removed 2"]);
}

#[test]
fn a_change_that_is_left_out_does_not_replace_one_that_is_queued() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "zone"}));
    user.enter("consumers/c", json!({"delivery": {"latest_only": true}}));
    user.subscribe("c", json!({"filter": "temp > 25", "changes": ["added"]})).ok();
    user.report("s", json!({"zone": "a", "temp": 30}));
    let explained = user.post("/v1/subscriptions/c/explain?source=s", json!({"zone": "a", "temp": 31})).ok();
    assert_eq!((&explained["matched"], &explained["stage"]), (&json!(false), &json!("state")));
    user.report("s", json!([{"zone": "a", "temp": 31}, {"zone": "a", "temp": 20}]));
    assert_eq!(changes(&user.drain("c")), ["added a 30"]);
}

/// The source `old` has the vocabulary `v1`, whose `amount` and `tags` the knowledge bridges to `total` and `labels` of `v2`.
fn bridged(gateway: &Gateway, v2: Value) -> Client {
    let admin = gateway.admin();
    admin.vocabulary("v1", "data", record(json!({"amount": "number", "tags": "array", "private": "string"}))).ok();
    admin.vocabulary("v2", "data", v2).ok();
    let bridge = "<urn:infod:vocabulary:v1#amount> rdfs:subPropertyOf <urn:infod:vocabulary:v2#total> .
        <urn:infod:vocabulary:v1#tags> rdfs:subPropertyOf <urn:infod:vocabulary:v2#labels> .";
    admin.know("bridge", bridge).ok();
    let user = gateway.user("user");
    user.enter("data-sources/old", json!({"vocabulary": "v1"}));
    user
}

#[test]
fn a_record_is_delivered_in_the_subscribers_vocabulary_or_is_a_dead_letter() {
    let gateway = Gateway::start();
    let mut v2 = record(
        json!({"total": {"type": "number", "minimum": 0}, "labels": {"type": "array", "items": {"type": "string"}}}),
    );
    v2["required"] = json!(["total"]);
    let user = bridged(&gateway, v2);
    user.subscribe("c", json!({"deliver_as": "v2"})).ok();
    user.subscribe("throttled", json!({"deliver_as": "v2", "throttle": "PT1H"})).ok();
    user.report("old", json!([{"amount": 5, "tags": ["x"], "private": "p"}, {"amount": -1}, {"private": "p"}]));
    let past = user.post("/v1/query", json!({"since": "PT1H", "filter": "amount > 0", "deliver_as": "v2"})).items();
    for sent in [user.drain("c"), settled(&gateway, &user, "throttled"), past] {
        let [sent] = &sent[..] else { panic!("one record fits") };
        assert_eq!((&sent["data"], &sent["datacontenttype"]), (&json!({"total": 5, "labels": ["x"]}), &json!(JSON)));
        assert!(sent["dataschema"].as_str().unwrap().ends_with("/vocabularies/v2"));
    }
    let letters = user.dead_letters("c");
    assert!(
        letters.len() == 2 && each(&letters, "reason").iter().all(|reason| reason.contains("total")),
        "{letters:?}"
    );
    gateway.admin().delete("/v1/admin/vocabularies/v2").refused(409, "");
}

#[test]
fn an_xsd_vocabulary_gives_a_soap_consumer_its_xml() {
    let gateway = Gateway::posting("1h");
    let element = r#"<xs:element name="Order"><xs:complexType><xs:sequence>
        <xs:element name="total" type="xs:decimal"/></xs:sequence></xs:complexType></xs:element>"#;
    let user = bridged(&gateway, xsd(r#"targetNamespace="urn:orders" elementFormDefault="qualified""#, element));
    let receiver = Receiver::answering(Some(200));
    user.enter("consumers/c", json!({"endpoint": {"url": receiver.url, "format": "wsn"}}));
    user.subscribe("c", json!({"deliver_as": "v2"})).ok();
    user.report("old", json!({"amount": 5}));
    let xml = receiver.answered(200, 1).remove(0).body;
    assert!(xml.contains(r#"<Order xmlns="urn:orders">"#) && xml.contains("/vocabularies/v2"), "{xml}");
    assert_eq!(texts(&xml, "total"), ["5"]);
}
