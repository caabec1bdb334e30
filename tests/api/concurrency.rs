//! Many requests to one endpoint, and notifications that an endpoint always fails on.

use std::collections::BTreeMap;

use crate::harness::*;
use crate::webhooks::queue;

/// A gateway that posts every event of the source `s` to an endpoint, and tries again quickly for a long time.
fn scene(source: Value, delivery: Value) -> (Gateway, Client, ManualEndpoint) {
    let gateway = Gateway::posting(&["10ms"; 500].join(","));
    let endpoint = ManualEndpoint::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", source);
    user.enter("consumers/c", json!({"endpoint": {"url": endpoint.url}, "delivery": delivery}));
    user.enter("subscriptions/c", json!({"consumers": ["c"]}));
    (gateway, user, endpoint)
}

fn publish(user: &Client, numbers: std::ops::Range<u64>) {
    user.report("s", numbers.map(|n| json!({"n": n})).collect());
}

fn numbers(requests: &[HeldRequest]) -> Vec<u64> {
    let mut numbers: Vec<_> = requests.iter().map(HeldRequest::number).collect();
    numbers.sort_unstable();
    numbers
}

/// Expects these requests, one at a time, and gives each its answer.
#[track_caller]
fn answer_in_turn(endpoint: &ManualEndpoint, script: &[(u64, u16)]) {
    for (number, status) in script {
        let request = endpoint.next();
        assert_eq!(request.number(), *number);
        request.answer(*status);
    }
}

/// Answers 500 to each bundle that has the number `bad`, until the others have brought `count` numbers.
fn take_bundles_without(endpoint: &ManualEndpoint, bad: u64, count: usize) -> Vec<u64> {
    let mut delivered = Vec::new();
    while delivered.len() < count {
        let request = endpoint.next();
        let items = request.body.as_array().unwrap().iter();
        let carried: Vec<_> = items.map(|item| item["data"]["n"].as_u64().unwrap()).collect();
        let is_taken = !carried.contains(&bad);
        delivered.extend(carried.into_iter().filter(|_| is_taken));
        request.answer(if is_taken { 200 } else { 500 });
    }
    delivered
}

#[track_caller]
fn wait_until_drained(user: &Client) -> Value {
    eventually("an empty backlog", || Some(queue(user)).filter(|queue| queue["backlog"] == 0))
}

#[test]
fn an_endpoint_gets_as_many_requests_at_once_as_it_has_asked_for() {
    let (_gateway, user, endpoint) = scene(json!({}), json!({"concurrency": 8}));
    publish(&user, 0..10);
    let mut first = endpoint.take(8);
    assert_eq!(numbers(&first), Vec::from_iter(0..8));
    // Later ones pass those that are slow.
    first.pop().unwrap().answer(200);
    answer_in_turn(&endpoint, &[(8, 200), (9, 200)]);
    first.into_iter().for_each(|request| request.answer(200));
    assert_eq!(wait_until_drained(&user)["dead_letters"], 0);
}

#[test]
fn the_changes_of_one_key_stay_in_order_whatever_fails() {
    let (_gateway, user, endpoint) = scene(json!({"key": "id"}), json!({"concurrency": 16}));
    let mut random = fastrand::Rng::with_seed(1);
    let mut published = BTreeMap::<String, Vec<u64>>::new();
    let mut delivered = BTreeMap::<String, Vec<u64>>::new();
    let mut most_at_once = 0;
    for round in 0..6 {
        for n in 20 * round..20 * (round + 1) {
            let key = format!("k{}", random.u8(..8));
            user.report(&format!("s?priority={}", random.u8(3..6)), json!({"id": key, "n": n}));
            published.entry(key).or_default().push(n);
        }
        while delivered != published {
            let mut requests = endpoint.take(1);
            most_at_once = most_at_once.max(requests.len());
            random.shuffle(&mut requests);
            for request in requests {
                let status = random.choice([200, 200, 200, 200, 200, 200, 200, 200, 500, 503]).unwrap();
                let key = request.body["subject"].as_str().unwrap();
                let so_far = delivered.entry(key.to_owned()).or_default();
                assert_eq!(Some(&request.number()), published[key].get(so_far.len()), "{key}");
                so_far.extend((status == 200).then(|| request.number()));
                request.answer(status);
            }
        }
    }
    assert!(most_at_once > 1);
}

#[test]
fn an_overloaded_endpoint_gets_fewer_requests_at_once_and_loses_none() {
    for status in [429, 503] {
        let (_gateway, user, endpoint) = scene(json!({}), json!({"concurrency": 8, "max_attempts": 1}));
        publish(&user, 0..8);
        let mut requests = endpoint.take(8);
        requests.sort_by_key(HeldRequest::number);
        let others = requests.split_off(1);
        requests.remove(0).answer(status);
        eventually("the attempt", || user.get("/v1/consumers/c/attempts").items().pop());
        publish(&user, 8..16);
        // With the window halved, the seven that are under way leave no room.
        assert_eq!(queue(&user)["backlog"], 16);
        assert!(endpoint.take(0).is_empty());

        others.into_iter().for_each(|request| request.answer(200));
        let mut rest = Vec::new();
        while rest.len() < 9 {
            let requests = endpoint.take(1);
            assert!(requests.len() < 8);
            rest.extend(numbers(&requests));
            requests.into_iter().for_each(|request| request.answer(200));
        }
        rest.sort_unstable();
        assert_eq!(rest, [0, 8, 9, 10, 11, 12, 13, 14, 15]);
        assert_eq!(wait_until_drained(&user)["dead_letters"], 0);
    }
}

#[test]
fn a_notification_that_always_fails_is_set_aside_and_the_queue_goes_on() {
    let (_gateway, user, endpoint) = scene(json!({}), json!({"max_attempts": 3}));
    publish(&user, 0..3);
    answer_in_turn(&endpoint, &[(0, 500), (0, 500), (0, 500), (1, 200), (2, 200)]);
    wait_until_drained(&user);
    // One that has nothing behind it is set aside too.
    publish(&user, 3..4);
    answer_in_turn(&endpoint, &[(3, 500), (3, 500), (3, 500)]);
    wait_until_drained(&user);

    let letters = user.dead_letters("c");
    assert_eq!(letters.iter().map(|letter| &letter["attempts"]).collect::<Vec<_>>(), [3, 3]);
    assert!(each(&letters, "reason").iter().all(|reason| reason.contains("500") && reason.contains("max_attempts")));
    assert_eq!(user.post("/v1/consumers/c/replay", json!({})).ok()["replayed"], 2);
    answer_in_turn(&endpoint, &[(0, 200), (3, 200)]);
}

#[test]
fn several_in_a_row_that_always_fail_are_all_set_aside() {
    let (_gateway, user, endpoint) = scene(json!({}), json!({"max_attempts": 1}));
    publish(&user, 0..3);
    answer_in_turn(&endpoint, &[(0, 500), (1, 500), (0, 500), (2, 200)]);
    assert_eq!(wait_until_drained(&user)["dead_letters"], 2);
}

#[test]
fn an_endpoint_that_is_down_altogether_loses_nothing_to_max_attempts() {
    let (_gateway, user, endpoint) = scene(json!({}), json!({"max_attempts": 2}));
    publish(&user, 0..2);
    answer_in_turn(&endpoint, &[(0, 502), (0, 503), (0, 404), (0, 500), (0, 500), (1, 500), (0, 500), (1, 500)]);
    answer_in_turn(&endpoint, &[(0, 500), (0, 500), (0, 200), (1, 200)]);
    assert_eq!(wait_until_drained(&user)["dead_letters"], 0);
}

#[test]
fn a_bundle_that_always_fails_is_split_to_find_the_one_at_fault() {
    let (_gateway, user, endpoint) = scene(json!({}), json!({"max_attempts": 2, "bundle": {"count": 8}}));
    publish(&user, 0..8);
    assert_eq!(take_bundles_without(&endpoint, 5, 7), [0, 1, 2, 3, 4, 6, 7]);
    assert_eq!(wait_until_drained(&user)["dead_letters"], 1);
}

#[test]
fn setting_max_attempts_on_a_failing_bundle_sets_aside_only_the_one_at_fault() {
    let (_gateway, user, endpoint) = scene(json!({}), json!({"bundle": {"count": 4}}));
    publish(&user, 0..6);
    (0..3).for_each(|_| endpoint.next().answer(500));
    let delivery = json!({"bundle": {"count": 4}, "max_attempts": 2});
    user.put("/v1/consumers/c", json!({"endpoint": {"url": endpoint.url}, "delivery": delivery})).ok();
    assert_eq!(take_bundles_without(&endpoint, 1, 5), [0, 2, 3, 4, 5]);
    assert_eq!(wait_until_drained(&user)["dead_letters"], 1);
}

#[test]
fn a_notification_is_tried_at_a_new_endpoint_before_it_is_set_aside() {
    let (_gateway, user, old) = scene(json!({}), json!({"max_attempts": 1}));
    publish(&user, 0..2);
    let last_try = old.next();
    let new = ManualEndpoint::start();
    user.put("/v1/consumers/c", json!({"endpoint": {"url": new.url}, "delivery": {"max_attempts": 1}})).ok();
    last_try.answer(500);
    answer_in_turn(&new, &[(0, 200), (1, 200)]);
    assert_eq!(wait_until_drained(&user)["dead_letters"], 0);
}

#[test]
fn a_later_failure_does_not_shorten_the_pause_that_an_endpoint_has_asked_for() {
    let (_gateway, user, endpoint) = scene(json!({}), json!({"concurrency": 2}));
    publish(&user, 0..2);
    let mut requests = endpoint.take(2);
    requests.remove(0).answer_with_retry_after(429, 3600);
    let pause = eventually("the pause", || Some(queue(&user)["next_attempt"].take()).filter(|it| !it.is_null()));
    requests.remove(0).answer(502);
    eventually("both attempts", || (user.get("/v1/consumers/c/attempts").items().len() == 2).then_some(()));
    let minute = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second() / 60;
    assert!(minute(&queue(&user)["next_attempt"]) + 1 >= minute(&pause));
}

#[test]
fn a_bundle_that_is_filling_gives_its_sender_to_a_queue_that_waits() {
    let gateway = Gateway::with(&["--allow-private", "127.0.0.1", "--max-senders", "1"]);
    let user = gateway.user("user");
    user.source("s");
    let [filling, waiting] =
        [("filling", json!({"bundle": {"delay": "PT1H"}})), ("waiting", json!({}))].map(|(id, delivery)| {
            let endpoint = ManualEndpoint::start();
            user.enter(&format!("consumers/{id}"), json!({"endpoint": {"url": endpoint.url}, "delivery": delivery}));
            user.enter(&format!("subscriptions/{id}"), json!({"consumers": [id]}));
            endpoint
        });
    for n in 0..2 {
        publish(&user, n..n + 1);
        answer_in_turn(&waiting, &[(n, 200)]);
    }
    assert!(filling.take(0).is_empty());
}

#[test]
fn a_consumer_whose_backlog_waits_for_one_request_at_a_time_is_told_of_concurrency() {
    let (gateway, user, endpoint) = scene(json!({}), json!({}));
    let warnings = |caller: &Client| caller.get("/v1/consumers/c").ok()["warnings"].to_string();
    publish(&user, 0..1000);
    let first = endpoint.next();
    assert!(!warnings(&user).contains("concurrency"));
    // The endpoint takes 20 ms for a request.
    std::thread::sleep(std::time::Duration::from_millis(20));
    first.answer(200);
    let _second = endpoint.next();
    assert!(warnings(&user).contains("`delivery.concurrency`"), "{}", warnings(&user));
    assert!(user.get("/v1/consumers").items()[0]["warnings"].to_string().contains("`delivery.concurrency`"));
    assert!(!warnings(&gateway.user("stranger")).contains("concurrency"));

    user.put("/v1/consumers/c", json!({"endpoint": {"url": endpoint.url}, "delivery": {"concurrency": 2}})).ok();
    assert!(!warnings(&user).contains("concurrency"));
}

#[test]
fn the_options_are_refused_where_they_mean_nothing() {
    let gateway = Gateway::posting("1s");
    let user = gateway.user("user");
    let endpoint = json!({"url": "http://127.0.0.1:9/"});
    let put =
        |endpoint: &Value, delivery| user.put("/v1/consumers/c", json!({"endpoint": endpoint, "delivery": delivery}));
    put(&endpoint, json!({"concurrency": 0})).refused(422, "from 1 to 256");
    put(&endpoint, json!({"concurrency": 257})).refused(422, "from 1 to 256");
    put(&endpoint, json!({"max_attempts": 0})).refused(422, "at least 1");
    put(&Value::Null, json!({"concurrency": 2})).refused(422, "need an `endpoint`");
    put(&Value::Null, json!({"max_attempts": 2})).refused(422, "need an `endpoint`");
    let link = json!({"delivery": {"concurrency": 2}});
    gateway.admin().put("/v1/admin/peers/other", link).refused(422, "no `queue`, `concurrency`");
    assert_eq!(put(&endpoint, json!({"concurrency": 256})).ok()["delivery"]["concurrency"], 256);
}
