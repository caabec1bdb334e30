use crate::harness::*;

pub fn queue(user: &Client) -> Value {
    user.get("/v1/consumers/c/queue").ok()
}

/// Sends every event of the source `s` to the receiver, and gives the consumer.
pub fn hook(user: &Client, id: &str, receiver: &Receiver) -> Value {
    user.source("s");
    let endpoint = json!({"url": receiver.url, "headers": {"X-Partner": "north"}});
    let consumer = user.put(&format!("/v1/consumers/{id}"), json!({"endpoint": endpoint})).ok();
    user.subscribe(id, json!({})).ok();
    consumer
}

#[test]
fn a_webhook_is_signed_as_standard_webhooks_say() {
    let gateway = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    let consumer = hook(&user, "c", &receiver);
    user.state("s", ":a :p 1 .");
    let request = receiver.answered(200, 1).remove(0);

    assert!(request.is_signed_with(&consumer["secret"]));
    assert_eq!(request.json()["id"], request.header("webhook-id"));
    assert_eq!(
        (request.header("content-type"), request.header("x-partner")),
        ("application/cloudevents+json", "north")
    );
}

#[test]
fn after_an_outage_all_arrives_in_order_under_the_same_ids() {
    let gateway = Gateway::posting(&["50ms"; 2000].join(","));
    let receiver = Receiver::answering(Some(503));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let ids: Vec<_> = (0..10).map(|n| user.state("s", &format!(":a :p {n} ."))).collect();
    let failed = receiver.answered(503, 3);
    receiver.answer(200);
    assert_eq!(receiver.event_ids(10), ids);
    let first = receiver.answered(200, 1).remove(0);
    assert!(failed.iter().all(|request| request.body == first.body));
}

#[test]
fn after_the_last_pause_it_is_a_dead_letter_until_it_is_replayed() {
    let gateway = Gateway::posting("10ms,10ms");
    let receiver = Receiver::answering(Some(307));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let id = user.state("s", ":a :p 1 .");
    let letter = eventually("a dead letter", || user.dead_letters("c").pop());
    assert!(letter["reason"].as_str().unwrap().contains("redirects are not followed"));
    assert_eq!((&letter["attempts"], receiver.requests().len()), (&json!(3), 3));

    receiver.answer(200);
    assert_eq!(user.post("/v1/consumers/c/replay", json!({})).ok()["replayed"], 1);
    assert_eq!(receiver.event_ids(1), [id]);
    assert!(user.dead_letters("c").is_empty());
}

#[test]
fn a_refusal_is_a_dead_letter_at_once_and_the_queue_goes_on() {
    let gateway = Gateway::posting("1h");
    let receiver = Receiver::answering(Some(422));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let refused = user.state("s", ":a :p 1 .");
    assert_eq!(eventually("a dead letter", || user.dead_letters("c").pop())["eventid"], refused);
    receiver.answer(200);
    let next = user.state("s", ":a :p 2 .");
    assert_eq!(receiver.event_ids(1), [next]);
}

#[test]
fn an_endpoint_that_hangs_delays_no_other() {
    let gateway = Gateway::posting("1h");
    let hanging = Receiver::answering(None);
    let working = Receiver::answering(Some(200));
    let user = gateway.user("user");
    hook(&user, "hanging", &hanging);
    hook(&user, "working", &working);
    let ids: Vec<_> = (0..5).map(|n| user.state("s", &format!(":a :p {n} ."))).collect();
    assert_eq!(working.event_ids(5), ids);
    assert!(hanging.requests().is_empty());
}

#[test]
fn mending_an_endpoint_ends_its_pause() {
    let gateway = Gateway::posting("1h");
    let broken = Receiver::answering(Some(500));
    let mended = Receiver::answering(Some(200));
    let user = gateway.user("user");
    hook(&user, "c", &broken);
    let id = user.state("s", ":a :p 1 .");
    broken.answered(500, 1);
    hook(&user, "c", &mended);
    assert_eq!(mended.event_ids(1), [id]);
}

#[test]
fn an_address_that_is_not_public_needs_the_flag() {
    let gateway = Gateway::start();
    for url in ["http://127.0.0.1:9/", "http://localhost:9/", "http://[::1]:9/"] {
        gateway.user("user").put("/v1/consumers/c", json!({"endpoint": {"url": url}})).refused(422, "--allow-private");
    }
}

#[test]
fn a_410_disables_the_endpoint_and_keeps_its_backlog() {
    let mut gateway = Gateway::posting("10ms");
    let receiver = Receiver::answering(Some(410));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let first = user.state("s", ":a :p 1 .");
    eventually("the 410", || (queue(&user)["state"] == "disabled").then_some(()));
    gateway.crash_and_restart();
    let user = gateway.user("user");
    let second = user.state("s", ":a :p 2 .");
    let status = queue(&user);
    assert_eq!(
        json!([status["state"], status["backlog"], status["dead_letters"], status["last_error"]]),
        json!(["disabled", 2, 0, "the endpoint answered 410 Gone"])
    );

    receiver.answer(200);
    assert_eq!(user.post("/v1/consumers/c/enable", json!({})).ok()["state"], "posting");
    assert_eq!((receiver.event_ids(2), receiver.requests().len()), (vec![first, second], 3));
}

#[test]
fn retry_after_holds_the_whole_queue_whatever_the_priority_and_past_an_empty_replay() {
    let gateway = Gateway::posting("10ms,10ms");
    let receiver = Receiver::answering(Some(429));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let first = user.state("s", ":a :p 1 .");
    let until = eventually("the hold", || {
        queue(&user)["next_attempt"].as_str().map(|time| time.parse::<jiff::Timestamp>().unwrap())
    });
    assert!(until.duration_since(jiff::Timestamp::now()).as_mins() > 55);
    receiver.answer(200);
    let urgent = user.state("s?priority=9", ":a :p 2 .");
    assert_eq!(user.post("/v1/consumers/c/replay", json!({})).ok()["replayed"], 0);
    assert_eq!((&queue(&user)["state"], &queue(&user)["backlog"]), (&json!("waiting"), &json!(2)));
    user.post("/v1/consumers/c/enable", json!({})).ok();
    assert_eq!(receiver.event_ids(2), [urgent, first]);
}

#[test]
fn the_attempt_log_has_the_status_and_the_start_of_each_answer_and_a_ping_adds_to_it() {
    let gateway = Gateway::posting("1h");
    let receiver = Receiver::answering(Some(500));
    let user = gateway.cleared("user", "SECRET");
    let lower = gateway.user("user");
    user.source("s");
    let consumer = user.enter(
        "consumers/c",
        json!({"endpoint": {"url": receiver.url, "headers": {"Authorization": "Bearer Nightjar"}}}),
    );
    user.report("s?to=c&classification=SECRET", json!({}));
    let failed = eventually("an attempt", || user.get("/v1/consumers/c/attempts").items().pop());
    let response = failed["response"].as_str().unwrap();
    assert!(response.starts_with("answering 500 to Some(\"Bearer …\") xxx") && response.len() < 600, "{response}");
    assert_eq!(
        json!([failed["status"], failed["delivered"], failed["id"]]),
        json!([500, false, receiver.requests()[0].json()["id"]])
    );

    receiver.answer(204);
    let ping = user.post("/v1/consumers/c/ping", json!({})).ok();
    let request = receiver.answered(204, 1).remove(0);
    assert!(
        ping["delivered"] == true
            && request.json()["type"] == "infod.ping"
            && request.is_signed_with(&consumer["secret"])
    );
    assert_eq!(user.get("/v1/consumers/c/attempts").items(), [ping.clone(), failed]);
    assert_eq!((lower.get("/v1/consumers/c/attempts").items(), &queue(&lower)["backlog"]), (vec![ping], &json!(0)));
    assert_eq!(queue(&user)["state"], "waiting");
}

#[test]
fn dead_letters_are_replayed_one_by_one_or_by_when_they_were_queued() {
    let gateway = Gateway::posting("1h");
    let receiver = Receiver::answering(Some(400));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let mut letters = Vec::new();
    for count in 1..=4 {
        user.state("s", ":a :p 1 .");
        letters = eventually("a dead letter", || Some(user.dead_letters("c")).filter(|letters| letters.len() == count));
    }
    receiver.answer(200);
    let replay = |which| user.post("/v1/consumers/c/replay", which);
    assert_eq!(replay(json!({"since": letters[1]["queued"], "until": letters[2]["queued"]})).ok()["replayed"], 2);
    assert_eq!(replay(json!({"ids": [letters[3]["id"]]})).ok()["replayed"], 1);
    replay(json!({"since": letters[2]["queued"], "until": letters[1]["queued"]})).refused(422, "later than");
    assert_eq!(receiver.event_ids(3), each(&letters[1..], "eventid"));
    assert_eq!(user.dead_letters("c"), letters[..1]);
}

#[test]
fn a_rotated_secret_signs_too_until_its_overlap_ends() {
    let gateway = Gateway::posting("1h");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    let first = hook(&user, "c", &receiver);
    let rotate = |overlap: &str| user.post("/v1/consumers/c/rotate-secret", json!({"overlap": overlap})).ok();
    let second = rotate("PT1H");
    let third = rotate("PT0S");
    hook(&user, "c", &receiver);
    user.state("s", ":a :p 1 .");
    let request = receiver.answered(200, 1).remove(0);
    assert_eq!([first, second, third].map(|it| request.is_signed_with(&it["secret"])), [true, false, true]);
    gateway.admin().post("/v1/consumers/c/rotate-secret", json!({})).refused(403, "someone else");
}

#[test]
fn an_administrator_sees_to_the_queue_of_a_partner_without_a_token() {
    let gateway = Gateway::posting("1h");
    let receiver = Receiver::answering(Some(400));
    let officer = gateway.officer();
    let admin = gateway.admin();
    officer.enter("admin/principals/partner", json!({"clearance": "SECRET"}));
    officer.enter("consumers/c", json!({"owner": "partner", "endpoint": {"url": receiver.url}, "shared": true}));
    officer.source("s");
    officer.report("s?to=c&classification=SECRET", json!({}));
    eventually("a dead letter", || officer.dead_letters("c").pop());
    assert!(admin.dead_letters("c").is_empty() && admin.get("/v1/consumers/c/attempts").items().is_empty());
    officer.post("/v1/consumers/c/pull", json!({})).refused(403, "someone else");
    receiver.answer(200);
    assert_eq!(officer.post("/v1/consumers/c/replay", json!({})).ok()["replayed"], 1);
    receiver.answered(200, 1);
}

#[test]
fn with_few_senders_all_queues_are_still_posted_and_large_events_too() {
    let gateway = Gateway::with(&["--allow-private", "127.0.0.1", "--max-senders", "2"]);
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    (0..6).for_each(|n| _ = hook(&user, &format!("c{n}"), &receiver));
    let ids: Vec<_> =
        [10, 200_000, 10].map(|size| user.report("s", json!({"text": "x".repeat(size)}))["ids"][0].clone()).into();
    let got: Vec<_> = receiver.answered(200, 18).iter().map(Request::json).collect();
    for consumer in (0..6).map(|n| format!("c{n}")) {
        let own: Vec<_> = got.iter().filter(|it| it["consumer"] == consumer).collect();
        assert!(
            own.iter().map(|it| &it["eventid"]).eq(&ids) && own[1]["data"]["text"].as_str().unwrap().len() == 200_000
        );
    }
}
