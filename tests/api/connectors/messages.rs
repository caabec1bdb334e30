//! What becomes of a message on its way in, and of a notification on its way out.

use super::*;
use crate::cloud_events::TRACE;
use crate::harness::buses::Message;

for_each_bus!(
    a_message_goes_the_way_of_a_request,
    a_cloud_event_is_read_in_both_modes_with_its_label,
    a_trace_and_a_cloud_events_identity_go_through_and_a_repeat_does_not,
    a_rejected_message_is_labelled_and_can_be_replayed_after_a_fix,
    a_long_message_is_read_and_one_over_the_limit_is_rejected,
    an_empty_message_is_a_tombstone_or_a_record_of_defaults,
    an_input_starts_at_the_latest_and_a_quota_drops_and_repeats_nothing,
    notifications_go_out_in_both_formats_within_the_connections_claims,
    a_source_without_history_stores_only_what_a_queue_needs,
    a_connection_comes_back_with_what_waited_for_it,
);

fn numbered(numbers: std::ops::Range<usize>) -> Vec<Message> {
    numbers.map(|n| Message::new("a", json!({"n": n}))).collect()
}

fn a_message_goes_the_way_of_a_request<B: Bus>() {
    let bus = B::start();
    let (gateway, ann) = connected(&bus);
    gateway.admin().vocabulary("heat", "data", record(json!({"id": "string", "heat": "number"}))).ok();
    let filter = format!("heat > 20 AND attribute('topic') = '{}' AND attribute('key') = 'a'", B::topic("a"));
    ann.subscribe("c", json!({"vocabulary": "heat", "filter": filter})).ok();
    listen::<B>(&ann, json!({"vocabulary": "heat", "key": "id", "derive": {"topic": "attribute('Site')"}}));
    bus.send(&[
        Message::new("b", json!({"id": "b", "heat": 30})).with("site", "south"),
        Message::new("a", json!({"id": "a", "heat": 10})).with("site", "north"),
        Message::new("a", json!({"id": "a", "heat": 21})).with("site", "north"),
        Message::new("a", "id,heat\na,22").with("site", "north").with("content-type", CSV),
        Message::new("a", ""),
    ]);
    let changes = [(); 3].map(|()| ann.next("c")).map(|it| json!([it["change"], it["data"]["heat"], it["topic"]]));
    assert_eq!(json!(changes), json!([["added", 21, "north"], ["changed", 22, "north"], ["removed", 22, "north"]]));
    assert_eq!(input_is(&ann, |it| it["lag"] == 0)["rejected"], 0);
}

fn a_cloud_event_is_read_in_both_modes_with_its_label<B: Bus>() {
    let bus = B::start();
    let (gateway, ann) = connected(&bus);
    let bob = gateway.user("bob");
    ann.subscribe("c", json!({})).ok();
    bob.subscribe("open", json!({})).ok();
    listen::<B>(&ann, json!({}));
    let attributes = |id: &str| json!({"specversion": "1.0", "id": id, "source": "urn:x", "type": "t", "time": "2020-01-01T00:00:00Z"});
    let binary = |n: u8, classification: &str| {
        let mut attributes = attributes(&n.to_string());
        attributes["classification"] = classification.into();
        attributes.as_object().unwrap().iter().fold(Message::new("a", json!({"n": n})), |message, (name, value)| {
            message.with(&format!("{}{name}", B::ATTRIBUTE_PREFIX), value.as_str().unwrap())
        })
    };
    let mut structured = attributes("3");
    structured["data"] = json!({"n": 3});
    bus.send(&[
        binary(1, "SECRET"),
        binary(2, "UNCLASSIFIED"),
        Message::new("a", structured).with("content-type", "application/cloudevents+json"),
        Message::new("a", json!({"n": 4})).with("classification", "SECRET"),
    ]);
    assert_eq!(next(&ann, 4, "/data/n"), json!([1, 2, 3, 4]));
    let open = Vec::from_iter(bob.drain("open").iter().map(|it| json!([it["data"]["n"], it["time"]])));
    assert_eq!(open, [2, 3].map(|n| json!([n, "2020-01-01T00:00:00Z"])));
}

fn a_trace_and_a_cloud_events_identity_go_through_and_a_repeat_does_not<B: Bus>() {
    let bus = B::start();
    let (_gateway, ann) = connected(&bus);
    forward(&ann, json!({}));
    listen::<B>(&ann, json!({}));
    let event = |id: &str| {
        let event = json!({"specversion": "1.0", "id": id, "source": "urn:x", "type": "t", "data": {}});
        Message::new("a", event).with("content-type", "application/cloudevents+json").with("traceparent", TRACE)
    };
    bus.send(&[event("1"), event("1"), event("2")]);
    // Messages without a key may go to different partitions.
    let mut written = bus.written(2);
    written.sort_by_key(|message| message.json()["originid"].to_string());
    for (message, id) in written.iter().zip(["1", "2"]) {
        assert_eq!((&message.json()["originid"], message.header("traceparent")), (&json!(id), Some(TRACE)));
    }
}

fn a_rejected_message_is_labelled_and_can_be_replayed_after_a_fix<B: Bus>() {
    let bus = B::start();
    let (gateway, ann) = connected(&bus);
    gateway.admin().vocabulary("count", "data", record(json!({"n": "integer"}))).ok();
    ann.subscribe("c", json!({})).ok();
    listen::<B>(&ann, json!({"vocabulary": "count"}));
    bus.send(&[
        Message::new("a", json!({"n": "one"})),
        Message::new("a", json!({"n": "two"})).with("classification", "SECRET"),
        Message { payload: vec![b'{', 0xff], ..Message::new("a", "") }.with("note", "x"),
        Message::new("a", json!({"n": 4})),
    ]);
    assert_eq!(next(&ann, 1, "/data/n"), json!([4]));
    let items = rejected(&ann, 3);
    assert_eq!((&items[0]["data"], &items[0]["topic"]), (&json!(r#"{"n":"one"}"#), &json!(B::topic("a"))));
    assert!(items[0]["reason"].as_str().unwrap().contains("integer"), "{}", items[0]);
    assert_eq!((&items[1]["label"]["classification"], &items[2]["data_base64"]), (&json!("SECRET"), &json!("e/8=")));
    let uncleared = gateway.user("ann");
    assert_eq!(rejected(&uncleared, 2), [items[0].clone(), items[2].clone()]);
    assert_eq!(input_is(&uncleared, |_| true)["rejected"], 2);
    assert_eq!(gateway.cleared("bob", "SECRET").get("/v1/data-sources/s/rejected").status, 403);

    listen::<B>(&ann, json!({}));
    let replay = || ann.post("/v1/data-sources/s/rejected/replay", json!({})).ok();
    assert_eq!([replay(), replay()], [2, 0].map(|count| json!({"replayed": count, "rejected": 1})));
    let replayed = Vec::from_iter(ann.drain("c").iter().map(|it| json!([it["data"]["n"], it["classification"]])));
    assert_eq!(json!(replayed), json!([["one", "UNCLASSIFIED"], ["two", "SECRET"]]));
    assert_eq!(ann.post("/v1/data-sources/s/rejected/discard", json!({})).ok()["discarded"], 1);
    assert!(rejected(&ann, 0).is_empty());
}

fn a_long_message_is_read_and_one_over_the_limit_is_rejected<B: Bus>() {
    let bus = B::start();
    let gateway = Gateway::with(&["--allow-private", "127.0.0.1", "--max-request-bytes", "200000"]);
    gateway.admin().enter("admin/connections/bus", json!({"url": bus.url(), "users": ["ann"]}));
    let ann = gateway.user("ann");
    ann.subscribe("c", json!({"select": ["length"]})).ok();
    listen::<B>(&ann, json!({}));
    for length in [300_000, 100_000] {
        bus.send(&[Message::new("a", json!({"length": length, "text": "x".repeat(length)}))]);
    }
    assert_eq!(next(&ann, 1, "/data/length"), json!([100_000]));
    assert!(rejected(&ann, 1)[0]["reason"].as_str().unwrap().contains("--max-request-bytes"));
}

fn an_empty_message_is_a_tombstone_or_a_record_of_defaults<B: Bus>() {
    let bus = B::start();
    let (gateway, ann) = connected(&bus);
    gateway.admin().vocabulary("heat", "data", "syntax = 'proto3'; message Heat { int32 celsius = 1; }".into()).ok();
    ann.subscribe("c", json!({})).ok();
    listen::<B>(&ann, json!({"vocabulary": "heat"}));
    bus.send(&[Message::new("a", "").with("value", "empty")]);
    assert_eq!(next(&ann, 1, "/data"), json!([{"celsius": 0}]));

    ann.enter("data-sources/s", json!({"key": ["site", "room"]}));
    ann.report("s", json!({"site": "a", "room": 1}));
    listen::<B>(&ann, json!({"key": ["site", "room"], "input": {"start": "latest"}}));
    bus.send(&[Message::new("a", ""), Message::new(B::KEY_OF_TWO_PARTS, "")]);
    assert_eq!(next(&ann, 2, "/change"), json!(["added", "removed"]));
    assert!(rejected(&ann, 1)[0]["reason"].as_str().unwrap().contains("lacks the 2 parts"));
}

fn an_input_starts_at_the_latest_and_a_quota_drops_and_repeats_nothing<B: Bus>() {
    let bus = B::start();
    let (gateway, ann) = connected(&bus);
    gateway.admin().enter(
        "admin/principals/ann",
        json!({"roles": ["publisher", "subscriber", "consumer"], "quota": {"events_per_second": 10}}),
    );
    ann.subscribe("c", json!({})).ok();
    bus.send(&numbered(0..5));
    listen::<B>(&ann, json!({"input": {"start": "latest"}}));
    bus.send(&numbered(5..85));
    assert_eq!(next(&ann, 1, "/data/n"), json!([5]));
    // This has the input opened again.
    gateway.admin().enter("admin/connections/bus", json!({"url": bus.url(), "users": ["ann", "bob"]}));
    assert_eq!(next(&ann, 79, "/data/n"), Value::from_iter(6..85));
}

fn notifications_go_out_in_both_formats_within_the_connections_claims<B: Bus>() {
    let bus = B::start();
    let (_gateway, ann) = connected(&bus);
    ann.enter("data-sources/s", json!({"key": "id"}));
    forward(&ann, json!({}));
    ann.source("mixed");
    ann.report("mixed?classification=SECRET", json!({"id": "secret"}));
    (0..50).for_each(|n| _ = ann.report("s", json!({"id": "a b", "n": n})));
    let events = bus.written(50);
    assert_eq!(Value::from_iter(events.iter().map(|it| it.json()["data"]["n"].clone())), Value::from_iter(0..50));
    assert_eq!(events[0].header("content-type"), Some("application/cloudevents+json"));
    assert_eq!(events[0].json()["subject"], "a b");

    eventually("an empty queue", || (ann.get("/v1/consumers/out/queue").ok()["backlog"] == 0).then_some(()));
    forward(&ann, json!({"endpoint": {"format": "data"}}));
    ann.report("s", json!({"id": "a b", "n": 50}));
    let data = bus.written(51).pop().unwrap();
    assert_eq!((data.json(), data.header("content-type")), (json!({"id": "a b", "n": 50}), Some(JSON)));
    let attribute = |name: &str| data.header(&format!("{}{name}", B::ATTRIBUTE_PREFIX)).unwrap().replace("%20", " ");
    assert_eq!(["specversion", "subject", "change"].map(attribute), ["1.0", "a b", "changed"]);
}

fn a_source_without_history_stores_only_what_a_queue_needs<B: Bus>() {
    let bus = B::start();
    let (_gateway, ann) = connected(&bus);
    forward(&ann, json!({"delivery": {"queue": false}}));
    ann.subscribe("c", json!({"filter": "n = 7"})).ok();
    listen::<B>(&ann, json!({"history": false}));
    bus.send(&[Message::new("a", json!({"n": "secret"})).with("classification", "SECRET")]);
    bus.send(&numbered(0..20));
    assert_eq!(
        Value::from_iter(bus.written(20).iter().map(|it| it.json()["data"]["n"].clone())),
        Value::from_iter(0..20)
    );
    assert_eq!(next(&ann, 1, "/data/n"), json!([7]));
    assert!(ann.post("/v1/query", json!({"since": "PT1H"})).items().is_empty());
}

fn a_connection_comes_back_with_what_waited_for_it<B: Bus>() {
    let mut bus = B::start();
    let (gateway, ann) = connected(&bus);
    let admin = gateway.admin();
    let becomes = |state: &str| {
        let shown =
            eventually(state, || Some(admin.get("/v1/admin/connections/bus").ok()).filter(|it| it["state"] == state));
        let tested = admin.post("/v1/admin/connections/bus/test", json!({})).ok();
        assert_eq!(tested["state"], state);
        assert_eq!([&shown["last_error"], &tested["error"]].map(Value::is_string), [state == "down"; 2]);
    };
    becomes("up");
    ann.source("s");
    forward(&ann, json!({}));
    bus.stop();
    becomes("down");
    ann.report("s", json!([{"n": 1}, {"n": 2}]));
    bus.resume();
    becomes("up");
    let mut numbers = Vec::from_iter(bus.written(2).iter().map(|it| it.json()["data"]["n"].as_u64().unwrap()));
    numbers.sort();
    assert_eq!(numbers, [1, 2]);
}
