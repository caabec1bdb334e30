//! What a CloudEvent keeps of its envelope, and trace context.

use crate::harness::*;

pub const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const STRUCTURED: &str = "application/cloudevents+json";
const BATCH: &str = "application/cloudevents-batch+json";

fn listening(gateway: &Gateway, subscription: Value) -> Client {
    let user = gateway.cleared("user", "SECRET");
    user.source("s");
    user.subscribe("c", subscription).ok();
    user
}

fn order(id: &str, data: Value) -> Value {
    json!({"specversion": "1.0", "id": id, "source": "/erp", "type": "order.created", "data": data})
}

fn in_binary_mode(user: &Client, id: &str) -> Client {
    let attributes = [("ce-specversion", "1.0"), ("ce-id", id), ("ce-source", "/erp"), ("ce-type", "order.created")];
    attributes.iter().fold(user.clone(), |user, (name, value)| user.with_header(name, value))
}

#[test]
fn attributes_are_read_by_filters_and_passed_on_also_from_the_history() {
    let mut gateway = Gateway::start();
    let filter = "attribute('type') LIKE 'order.%' AND attribute('plant') = 'Bodø 2' AND attribute('rank') = '3'";
    let user = listening(&gateway, json!({"filter": filter}));
    for (id, plant) in [("1", "Bodø 2"), ("2", "Oslo")] {
        let mut event = order(id, json!({"n": 1}));
        (event["plant"], event["rank"]) = (plant.into(), 3.into());
        user.publish("s", STRUCTURED, event.to_string()).is(202);
    }
    let binary = in_binary_mode(&user, "3").with_header("ce-plant", "Bod%C3%B8%202").with_header("ce-rank", "3");
    binary.report("s", json!({"n": 1}));
    gateway.crash_and_restart();
    let user = gateway.cleared("user", "SECRET");
    user.subscribe("past", json!({"filter": filter, "since": "2020-01-01T00:00:00Z"})).ok();
    for consumer in ["c", "past"] {
        let origins = [(); 2]
            .map(|()| user.next(consumer))
            .map(|it| json!([it["origintype"], it["originsource"], it["originid"]]));
        assert_eq!(origins, ["1", "3"].map(|id| json!(["order.created", "/erp", id])));
    }
}

#[test]
fn a_filter_on_attributes_alone_takes_any_data_also_from_a_peer() {
    let mut network = Network::of("ab");
    network.link("a-b", json!({}));
    let (sender, filter) = (network.user('a'), json!({"filter": "attribute('id') <> 'other'"}));
    sender.source("s");
    for node in ['a', 'b'] {
        network.user(node).subscribe("records", json!({"filter": "TRUE"})).ok();
        network.user(node).subscribe("c", filter.clone()).ok();
    }
    network.settle();
    for (id, media_type) in [("other", "text/plain"), ("text", "text/plain"), ("rdf", TURTLE), ("bytes", "image/png")] {
        in_binary_mode(&sender, id).publish("s", media_type, "<urn:a> <urn:b> 1 .").is(202);
        let explained = in_binary_mode(&sender, id).send(
            "POST",
            "/v1/subscriptions/c/explain?source=s",
            media_type,
            "<urn:a> <urn:b> 1 .",
        );
        assert_eq!(explained.ok()["matched"], id != "other", "{}", explained.text);
    }
    network.settle();
    for reader in ['a', 'b'].map(|node| network.user(node)) {
        assert_eq!(reader.got("c", "/originid"), json!(["text", "rdf", "bytes"]));
        assert!(reader.drain("records").is_empty());
    }
}

#[test]
fn a_repeat_makes_no_second_event_in_any_mode_or_after_a_crash() {
    let mut gateway = Gateway::start();
    let user = listening(&gateway, json!({}));
    let first = user.publish("s", STRUCTURED, order("1", json!({"a": 1, "b": 2})).to_string()).is(202);
    gateway.crash_and_restart();
    let user = gateway.cleared("user", "SECRET");
    let again = in_binary_mode(&user, "1").publish("s", JSON, r#"{ "b": 2, "a": 1 }"#).is(202);
    assert_eq!((&again["ids"], &again["duplicates"]), (&first["ids"], &json!(1)));

    let batch = json!([order("2", json!({"a": 2})), order("1", json!({"a": 1, "b": 2})), order("2", json!({"a": 2}))]);
    let answer = user.publish("s", BATCH, batch.to_string()).is(202);
    assert_eq!((&answer["ids"][1], &answer["ids"][2]), (&first["ids"][0], &answer["ids"][0]));
    assert_eq!(user.got("c", "/originid"), json!(["1", "2"]));
}

#[test]
fn an_id_that_is_used_again_for_anything_else_loses_nothing() {
    let gateway = Gateway::start();
    let user = listening(&gateway, json!({}));
    user.source("other");
    let with = |name: &str, value: &str| {
        let mut event = order("1", json!({"n": 1}));
        event[name] = value.into();
        event
    };
    for (source, event) in [
        ("s", order("1", json!({"n": 1}))),
        ("s", order("1", json!({"n": 2}))),
        ("s", with("source", "/crm")),
        ("s", with("type", "order.deleted")),
        ("s", with("subject", "a")),
        ("s?topic=a", order("1", json!({"n": 1}))),
        ("other", order("1", json!({"n": 1}))),
        ("s?classification=SECRET", order("1", json!({"n": 1}))),
    ] {
        user.publish(source, STRUCTURED, event.to_string()).is(202);
    }
    assert_eq!(user.drain("c").len(), 8);
}

#[test]
fn repeats_that_arrive_at_once_through_two_gateways_make_one_event() {
    let gateway = Gateway::start();
    let (user, twin) = (listening(&gateway, json!({})), gateway.twin());
    std::thread::scope(|scope| {
        for user in [user.clone(), user.clone(), twin.cleared("user", "SECRET"), twin.cleared("user", "SECRET")] {
            scope.spawn(move || {
                (0..20).for_each(|n| _ = in_binary_mode(&user, &n.to_string()).report("s", json!({"n": n})))
            });
        }
    });
    assert_eq!(user.got("c", "/data/n"), json!(Vec::from_iter(0..20)));
}

#[test]
fn binary_mode_needs_no_content_type() {
    let gateway = Gateway::start();
    let user = listening(&gateway, json!({"filter": "n = 1"}));
    in_binary_mode(&user, "1").publish("s", "", r#"{"n": 1}"#).is(202);
    in_binary_mode(&user, "2").publish("s", "", "<a><n>1</n></a>").is(202);
    in_binary_mode(&user, "3").publish("s", "", "n").is(202);
    assert_eq!(user.got("c", "/originid"), json!(["1", "2"]));
    user.publish("s", "", r#"{"n": 1}"#).refused(415, "Content-Type");
}

#[test]
fn the_handshake_is_answered_without_a_token_and_reveals_no_source() {
    let gateway = Gateway::start();
    gateway.user("user").source("s");
    let sender = gateway.anonymous().with_header("webhook-request-origin", "eventgrid.example");
    for source in ["s", "none"] {
        let reply = sender.send("OPTIONS", &format!("/v1/data-sources/{source}/events"), "", "");
        assert_eq!((reply.status, reply.header("webhook-allowed-origin")), (200, "eventgrid.example"));
        assert!(reply.header("allow").contains("POST") && reply.header("access-control-allow-origin").is_empty());
    }
}

#[test]
fn a_consumer_that_asks_for_a_handshake_is_written_only_with_its_endpoints_consent() {
    let gateway = Gateway::posting("1s");
    let user = gateway.user("user");
    let endpoint = Mock::start(|call| match call.head.uri.path() {
        "/silent" => [("allow", "POST"), ("webhook-allowed-rate", "*")],
        "/other" => [("webhook-allowed-origin", "other.example"), ("webhook-allowed-rate", "*")],
        _ => [("webhook-allowed-origin", "127.0.0.1"), ("webhook-allowed-rate", "120")],
    });
    let put = |path: &str, delivery: Value| {
        let endpoint = json!({"url": format!("{}{path}", endpoint.url), "handshake": true});
        user.put("/v1/consumers/c", json!({"endpoint": endpoint, "delivery": delivery}))
    };
    put("/silent", json!({})).refused(422, "without `WebHook-Allowed-Origin: 127.0.0.1`");
    put("/other", json!({})).refused(422, "without `WebHook-Allowed-Origin: 127.0.0.1`");
    put("/hook", json!({})).refused(422, "allows 120 requests a minute");
    put("/hook", json!({"rate": {"requests_per_second": 2}})).is(201);
    user.source("s");
    user.subscribe("c", json!({})).ok();
    user.report("s", json!({"n": 1}));
    let calls = endpoint.calls(5);
    assert_eq!((calls[3].head.method.as_str(), calls[3].header("webhook-request-rate")), ("OPTIONS", "120"));
    assert_eq!((calls[4].head.method.as_str(), calls[4].header("webhook-request-origin")), ("POST", "127.0.0.1"));
}

#[test]
fn a_trace_reaches_webhooks_in_every_form_and_a_malformed_one_is_dropped() {
    let gateway = Gateway::posting("1s");
    let user = listening(&gateway, json!({}));
    let forms = [
        json!({}),
        json!({"delivery": {"original": true}}),
        json!({"endpoint": {"format": "data"}}),
        json!({"endpoint": {"format": "wsn"}}),
    ];
    let receivers = forms.clone().map(|_| Receiver::answering(Some(200)));
    for (index, (mut consumer, receiver)) in forms.into_iter().zip(&receivers).enumerate() {
        consumer["endpoint"]["url"] = receiver.url.clone().into();
        user.enter(&format!("consumers/hook{index}"), consumer);
        user.subscribe(&format!("hook{index}"), json!({})).ok();
    }
    let traced =
        user.with_header("traceparent", TRACE).with_header("tracestate", "a=1").with_header("tracestate", "b=2");
    traced.report("s", json!({"n": 1}));
    traced.notify("", &wind(7)).is(202);
    let mut event = order("1", json!({"n": 1}));
    (event["traceparent"], event["tracestate"]) = (TRACE.into(), "a=1,b=2".into());
    let of_transport = user.with_header("traceparent", &TRACE.replace("0af7", "1111"));
    of_transport.publish("s", STRUCTURED, event.to_string()).is(202);
    user.with_header("traceparent", "00-0-0-01").report("s", json!({"n": 1}));
    assert_eq!(user.got("c", "/traceparent"), json!([TRACE, TRACE, TRACE, null]));
    for requests in receivers.map(|receiver| receiver.answered(200, 4)) {
        assert!(
            requests[..3].iter().all(|it| [it.header("traceparent"), it.header("tracestate")] == [TRACE, "a=1,b=2"])
        );
        assert!(!requests[3].headers.contains_key("traceparent"));
    }
}

#[test]
fn attributes_and_a_trace_cross_peers() {
    let mut network = Network::of("ab");
    network.link("a-b", json!({}));
    let (sender, reader) = (network.user('a'), network.user('b'));
    sender.source("s");
    reader.subscribe("c", json!({"filter": "attribute('plant') = 'north'"})).ok();
    network.settle();
    for (id, plant) in [("1", "south"), ("2", "north")] {
        in_binary_mode(&sender, id)
            .with_header("ce-plant", plant)
            .with_header("traceparent", TRACE)
            .report("s", json!({}));
    }
    let notification = reader.next("c");
    assert_eq!([&notification["originid"], &notification["traceparent"]], ["2", TRACE]);
}

#[test]
fn a_late_repeat_does_not_bring_back_a_keyed_records_former_state() {
    let gateway = Gateway::start();
    let user = listening(&gateway, json!({}));
    user.enter("data-sources/s", json!({"key": "lamp"}));
    for (id, state) in [("1", "on"), ("2", "on"), ("3", "off"), ("2", "on"), ("1", "on")] {
        in_binary_mode(&user, id).report("s", json!([{"lamp": "a", "state": state}]));
    }
    assert_eq!(user.got("c", "/data/state"), json!(["on", "off"]));
}
