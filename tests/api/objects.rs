use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::harness::*;

const IMAGE: &[u8] = b"\x89PNG\r\n\x1a\n\0\xff--\r\n";
const METADATA: (&str, &[u8]) = ("name=\"metadata\"", br#"{"sensor": "uav7", "cloud": 10}"#);
const PAYLOAD: (&str, &[u8]) = ("name=\"payload\"; filename=\"ford 1.png\"\r\nContent-Type: image/png", IMAGE);

fn publish(client: &Client, source: &str, boundary: &str, parts: &[(&str, &[u8])]) -> Reply {
    let part = |(headers, bytes): &(&str, &[u8])| {
        [format!("--{boundary}\r\nContent-Disposition: form-data; {headers}\r\n\r\n").as_bytes(), bytes, b"\r\n"]
            .concat()
    };
    let body = [parts.iter().flat_map(part).collect(), format!("--{boundary}--\r\n").into_bytes()].concat();
    client.publish(source, &format!("multipart/form-data; boundary={boundary}"), body)
}

#[test]
fn an_object_is_matched_by_its_metadata_and_comes_inline_or_as_a_link_that_checks_clearance() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let high = gateway.cleared("high", "SECRET");
    user.source("s");
    high.enter("consumers/linked", json!({"delivery": {"payloads": "link"}}));
    for (id, filter) in [("inline", "cloud < 20"), ("linked", "cloud < 20"), ("cloudy", "cloud > 20")] {
        high.subscribe(id, json!({"filter": filter})).ok();
    }
    publish(&user, "s?classification=SECRET", "b", &[PAYLOAD, METADATA]).is(202);
    let inline = high.next("inline");
    let linked = high.next("linked");
    assert_eq!(
        (&inline["data"]["sensor"], &inline["payload"], &linked["payload"]),
        (&json!("uav7"), &json!(STANDARD.encode(IMAGE)), &Value::Null)
    );
    assert_eq!(
        json!([linked["payloadtype"], linked["payloadname"], linked["payloadsize"]]),
        json!(["image/png", "ford 1.png", IMAGE.len()])
    );
    assert!(high.drain("cloudy").is_empty());

    let link = linked["payloadurl"].as_str().unwrap().strip_prefix(&gateway.url).unwrap();
    let answer =
        gateway.bearing(json!({"sub": "high", "roles": ["consumer"], "clearance": "SECRET"}), SECRET).open(link);
    assert_eq!(
        [&answer.headers()["content-type"], &answer.headers()["content-security-policy"]],
        ["image/png", "sandbox"]
    );
    assert_eq!(answer.bytes().unwrap(), IMAGE);
    gateway.user("high").get(link).refused(404, "no event");
    gateway.user("other").get(link).refused(403, "someone else");
    gateway.anonymous().get(link).refused(401, "Authorization");
}

#[test]
fn a_label_in_a_payload_of_xml_labels_the_object() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let high = gateway.cleared("high", "SECRET");
    user.source("s");
    user.subscribe("low", json!({})).ok();
    high.subscribe("high", json!({})).ok();
    let report = format!("<report>{}</report>", stanag("SECRET"));
    publish(&user, "s", "b", &[METADATA, ("name=\"payload\"\r\nContent-Type: text/xml", report.as_bytes())]).is(202);
    assert_eq!((user.drain("low").len(), high.got("high", "/classification")), (0, json!(["SECRET"])));
}

#[test]
fn a_retry_may_have_another_boundary_and_a_keyed_record_changes_with_its_payload() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "sensor"}));
    let once = user.with_header("idempotency-key", "k");
    assert_eq!(
        publish(&once, "s", "b", &[METADATA, PAYLOAD]).is(202),
        publish(&once, "s", "c", &[METADATA, PAYLOAD]).is(202)
    );
    assert_eq!(publish(&user, "s", "b", &[METADATA, PAYLOAD]).is(202)["unchanged"], 1);
    assert_eq!(publish(&user, "s", "b", &[METADATA, (PAYLOAD.0, b"other")]).is(202)["unchanged"], Value::Null);
    user.subscribe("state", json!({})).ok();
    user.delete("/v1/data-sources/s/records/uav7").is(204);
    assert_eq!(user.got("state", "/payload"), json!([STANDARD.encode("other"), null]));
}

#[test]
fn an_object_that_is_not_whole_is_refused_by_name() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    publish(&user, "s", "b", &[METADATA]).refused(422, "`payload` is missing");
    publish(&user, "s", "b", &[METADATA, PAYLOAD, PAYLOAD]).refused(422, "twice");
    publish(&user, "s", "b", &[(METADATA.0, b"[{}, {}]"), PAYLOAD]).refused(422, "one record");
    publish(&user, "s", "b", &[(METADATA.0, b"{"), PAYLOAD]).refused(400, "line 1");
    user.publish("s", "multipart/form-data", "x").refused(400, "`boundary`");
    user.publish("s", "multipart/mixed; boundary=b", "--b\r\n\r\n{}").refused(400, "parts");
}

#[test]
fn the_role_consumer_fetches_only_the_payloads_that_its_consumer_was_sent() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    let reader = gateway.caller("reader", &["consumer"]);
    for id in ["sent", "passed-over", "replayed"] {
        reader.enter(&format!("consumers/{id}"), json!({"shared": true}));
    }
    user.enter("subscriptions/sent", json!({"consumers": ["sent"]}));
    let id = publish(&user, "s", "b", &[METADATA, PAYLOAD]).is(202)["ids"][0].clone();
    user.enter("subscriptions/replayed", json!({"consumers": ["replayed"], "since": "2020-01-01T00:00:00Z"}));
    let fetch =
        |consumer: &str| reader.get(&format!("/v1/events/{}/payload?consumer={consumer}", id.as_str().unwrap()));
    for consumer in ["sent", "replayed"] {
        reader.next(consumer);
        fetch(consumer).is(200);
    }
    fetch("passed-over").refused(404, "no event");
}
