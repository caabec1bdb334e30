use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::harness::*;
use crate::webhooks::queue;

struct Scene {
    gateway: Gateway,
    user: Client,
    consumer: Value,
}

/// A source `s` whose events all go to the consumer `c`, with these options.
fn scene(receiver: Option<&Receiver>, delivery: Value) -> Scene {
    let gateway = Gateway::posting("1h");
    let user = gateway.user("user");
    user.source("s");
    let consumer =
        user.enter("consumers/c", json!({"endpoint": receiver.map(|it| json!({"url": it.url})), "delivery": delivery}));
    user.subscribe("c", json!({})).ok();
    Scene { gateway, user, consumer }
}

fn numbered(numbers: std::ops::Range<u32>) -> Value {
    numbers.map(|n| json!({"n": n})).collect()
}

fn numbers(bundles: &[Request]) -> Value {
    let of_bundle = |bundle: &Request| {
        bundle.json().as_array().unwrap().iter().map(|it| it["data"]["n"].clone()).collect::<Value>()
    };
    bundles.iter().map(of_bundle).collect()
}

#[test]
fn a_bundle_goes_when_it_is_full_and_is_signed_before_it_is_compressed() {
    let receiver = Receiver::answering(Some(200));
    let Scene { gateway: _gateway, user, consumer } =
        scene(Some(&receiver), json!({"bundle": {"count": 3, "delay": "PT1H"}, "gzip": true}));
    (0..7).for_each(|n| _ = user.report("s", json!({"n": n})));
    let bundles = receiver.answered(200, 2);
    assert_eq!(numbers(&bundles), json!([[0, 1, 2], [3, 4, 5]]));
    assert_eq!(bundles[0].header("content-type"), "application/cloudevents-batch+json");
    assert!(bundles[0].is_signed_with(&consumer["secret"]) && bundles[0].bytes.len() < bundles[0].body.len() / 2);

    // It does not wait so long that something in it expires.
    user.report("s?lifetime=PT4S", json!({"n": 7}));
    assert_eq!(numbers(&receiver.answered(200, 3)[2..]), json!([[6, 7]]));
    assert_eq!(user.enter("consumers/c", consumer.clone())["delivery"], consumer["delivery"]);
}

#[test]
fn a_bundle_keeps_to_its_bytes_and_the_rest_goes_after_the_delay() {
    let receiver = Receiver::answering(Some(200));
    let Scene { gateway: _gateway, user, .. } =
        scene(Some(&receiver), json!({"bundle": {"bytes": 900, "delay": "PT0.3S"}}));
    user.report("s", json!([{"n": 0}, {"n": 1}, {"n": 2, "text": "x".repeat(2000)}, {"n": 3}, {"n": 4}, {"n": 5}]));
    assert_eq!(numbers(&receiver.answered(200, 4)), json!([[0, 1], [2], [3, 4], [5]]));
}

#[test]
fn of_a_refused_bundle_only_the_notification_at_fault_is_a_dead_letter() {
    let receiver = Receiver::answering(Some(200));
    let Scene { gateway: _gateway, user, .. } = scene(Some(&receiver), json!({"bundle": {}}));
    let mut records = numbered(0..20);
    records[13]["text"] = "poison".into();
    let ids = user.report("s", records)["ids"].clone();
    eventually("the queue's end", || (queue(&user)["backlog"] == 0).then_some(()));
    let delivered = numbers(&receiver.answered(200, 1))
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it.as_array().unwrap().clone())
        .collect::<Vec<_>>();
    assert_eq!(delivered, (0..20).filter(|n| *n != 13).collect::<Vec<_>>());
    assert_eq!(each(&user.dead_letters("c"), "eventid"), [&ids[13]]);
}

#[test]
fn a_rate_limit_holds_the_endpoint_between_requests() {
    for rate in [json!({"requests_per_second": 0.001}), json!({"bytes_per_second": 0.3})] {
        let receiver = Receiver::answering(Some(200));
        let Scene { gateway: _gateway, user, .. } = scene(Some(&receiver), json!({"rate": rate}));
        user.report("s", numbered(0..3));
        let next = eventually("the hold", || {
            queue(&user)["next_attempt"].as_str().map(|time| time.parse::<jiff::Timestamp>().unwrap())
        });
        assert!((800..1500).contains(&next.duration_since(jiff::Timestamp::now()).as_secs()));
        assert_eq!((receiver.requests().len(), &queue(&user)["backlog"]), (1, &json!(2)));
    }
}

#[test]
fn only_the_latest_change_of_each_key_stays_queued() {
    let Scene { gateway: _gateway, user, .. } = scene(None, json!({"latest_only": true}));
    user.enter("data-sources/k", json!({"key": "id"}));
    user.report("k", json!([{"id": "a", "n": 1}, {"id": "b", "n": 2}, {"id": "a", "n": 3}, {"id": "c", "n": 4}]));
    user.report("k", json!({"id": "a", "n": 5}));
    user.delete("/v1/data-sources/k/records/b").is(204);
    user.report("s", numbered(6..8));
    assert_eq!(user.got("c", "/data/n"), json!([4, 5, 2, 6, 7]));
}

#[test]
fn original_bytes_are_posted_in_binary_mode_and_pulled_in_base64() {
    let receiver = Receiver::answering(Some(200));
    let Scene { gateway: _gateway, user, consumer } = scene(Some(&receiver), json!({"original": true}));
    user.enter("consumers/p", json!({"delivery": {"original": true}}));
    user.subscribe("p", json!({})).ok();
    let bodies: [(&str, &[u8]); 3] = [
        (JSON, b"{ \"n\" : 1.50 }\n"),
        ("text/xml; charset=latin1", b"<r xmlns='urn:x'><n>\xe6</n></r>"),
        ("image/png", b"\x89PNG"),
    ];
    bodies
        .iter()
        .for_each(|(media_type, body)| _ = user.publish("s?classification=unclassified", media_type, *body).is(202));
    let requests = receiver.answered(200, 3);
    for (((media_type, body), request), pulled) in bodies.iter().zip(&requests).zip(user.drain("p")) {
        assert_eq!((request.header("content-type"), &request.bytes[..]), (*media_type, *body));
        assert_eq!(
            (request.header("ce-id"), request.header("ce-label")),
            (request.header("webhook-id"), "{%22classification%22:%22UNCLASSIFIED%22}")
        );
        assert_eq!(
            (&pulled["datacontenttype"], &pulled["data_base64"]),
            (&json!(media_type), &json!(STANDARD.encode(body)))
        );
    }
    assert!(requests[0].is_signed_with(&consumer["secret"]));
}

#[test]
fn a_backlog_over_its_bound_follows_its_policy_and_says_so() {
    for (policy, kept) in [
        ("dead_letter_oldest", json!([9, 5, 6])),
        ("drop_oldest", json!([null, 9, 5, 6])),
        ("drop_newest", json!([null, 9, 0, 1])),
    ] {
        let Scene { gateway: _gateway, user, .. } = scene(None, json!({"backlog": {"limit": 3, "policy": policy}}));
        user.report("s?priority=8", json!({"n": 9}));
        for (records, excess) in [(numbered(0..4), 2), (numbered(4..7), 5)] {
            user.report("s", records);
            eventually("the cut", || {
                Some(queue(&user)).filter(|it| it["dropped"] == excess || it["dead_letters"] == excess)
            });
        }
        let got = user.drain("c");
        assert_eq!(got.iter().map(|it| it["data"]["n"].clone()).collect::<Value>(), kept, "{policy}");
        assert!(kept[0] == 9 || (got[0]["type"] == "infod.queue.dropped" && got[0]["data"]["dropped"] == 5));
    }
}

#[test]
fn an_old_dead_letter_is_dropped_with_a_notice() {
    let gateway = Gateway::with(&["--allow-private", "127.0.0.1", "--dead-letter-retention", "PT0S"]);
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    crate::webhooks::hook(&user, "c", &receiver);
    user.report("s", json!({"text": "poison"}));
    let notice = receiver.answered(200, 1)[0].json();
    assert!(
        notice["data"]["dropped"] == 1
            && notice["data"]["reason"].as_str().unwrap().contains("--dead-letter-retention")
    );
    assert!(user.dead_letters("c").is_empty());
}

#[test]
fn options_that_cannot_be_kept_are_refused() {
    let Scene { gateway: _gateway, user, .. } = scene(None, Value::Null);
    user.put("/v1/consumers/c", json!({"delivery": {"gzip": true}})).refused(422, "need an `endpoint`");
    assert_eq!(user.with_header("accept-encoding", "gzip").post("/v1/consumers/c/pull", json!({})).status, 200);
    for (delivery, words) in [
        (json!({"bundle": {"count": 0}}), "`bundle.count`"),
        (json!({"bundle": {"delay": "P2D"}}), "`bundle.delay`"),
        (json!({"rate": {}}), "`rate` needs"),
        (json!({"rate": {"requests_per_second": 0}}), "at least"),
        (json!({"backlog": {"limit": 1, "policy": "drop"}}), "drop_oldest"),
        (json!({"latest": true}), "latest_only"),
    ] {
        user.put("/v1/consumers/c", json!({"endpoint": {"url": "http://127.0.0.1:9/"}, "delivery": delivery}))
            .refused(422, words);
    }
}

#[test]
fn what_is_replayed_does_not_count_against_the_bound() {
    let Scene { gateway: _gateway, user, .. } = scene(None, json!({"backlog": {"limit": 2}}));
    user.report("s", numbered(0..6));
    eventually("dead letters", || (user.dead_letters("c").len() == 4).then_some(()));
    assert_eq!(user.post("/v1/consumers/c/replay", json!({})).ok()["replayed"], 4);
    user.report("s", json!({"n": 6}));
    eventually("one more", || (!user.dead_letters("c").is_empty()).then_some(()));
    assert_eq!(user.got("c", "/data/n"), json!([0, 1, 2, 3, 5, 6]));
}

#[test]
fn a_queue_that_gets_an_endpoint_keeps_its_order_and_odd_media_types_do_not_stop_it() {
    let Scene { gateway: _gateway, user, .. } = scene(None, json!({"original": true}));
    for (media_type, text) in [("text/plain", "0"), ("text/plain; x=\"é\"", "1"), ("text/plain", "2")] {
        user.publish("s", media_type, text).is(202);
    }
    assert_eq!(user.pull("c", json!({"max": 2, "lease": "P1D"})).len(), 2);
    let receiver = Receiver::answering(Some(200));
    user.enter("consumers/c", json!({"endpoint": {"url": receiver.url}, "delivery": {"original": true}}));
    assert_eq!(receiver.answered(200, 3).into_iter().map(|it| it.body).collect::<String>(), "012");
}
