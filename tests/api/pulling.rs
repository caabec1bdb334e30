use std::collections::BTreeSet;
use std::thread;

use crate::harness::*;

struct Queue {
    gateway: Gateway,
    user: Client,
    ids: Vec<String>,
}

fn queue_of(count: usize) -> Queue {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({})).ok();
    let ids = (0..count).map(|n| user.state("s", &format!(":a :p {n} ."))).collect();
    Queue { gateway, user, ids }
}

#[test]
fn what_is_not_acknowledged_comes_again_under_the_same_id() {
    let Queue { gateway: _gateway, user, ids } = queue_of(3);
    let held = user.pull("c", json!({"max": 1, "lease": "PT1H"}));
    let brief = user.pull("c", json!({"lease": "PT0.1S"}));
    assert_eq!([each(&held, "eventid"), each(&brief, "eventid")].concat(), ids);

    let acknowledge =
        || user.post("/v1/consumers/c/ack", json!({"ids": [brief[0]["id"]]})).ok()["acknowledged"].clone();
    assert_eq!([acknowledge(), acknowledge()], [1, 0]);
    assert_eq!(user.pull("c", json!({"wait": "PT60S"})), brief[1..]);
}

#[test]
fn a_waiting_pull_gets_what_is_published_meanwhile() {
    let Queue { gateway: _gateway, user, .. } = queue_of(0);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| user.pull("c", json!({"wait": "PT60S"})));
        let id = user.state("s", ":a :p 1 .");
        assert_eq!(each(&waiting.join().unwrap(), "eventid"), [id]);
    });
}

#[test]
fn pulls_at_the_same_time_never_share_a_notification() {
    let Queue { gateway: _gateway, user, ids } = queue_of(40);
    let take = || (0..10).flat_map(|_| user.pull("c", json!({"max": 1, "lease": "PT1H"}))).collect::<Vec<_>>();
    let taken = thread::scope(|scope| [(); 4].map(|()| scope.spawn(take)).map(|pulls| pulls.join().unwrap()).concat());
    assert_eq!(BTreeSet::from_iter(each(&taken, "eventid")), ids.iter().map(String::as_str).collect());
}

#[test]
fn an_acknowledgement_reaches_only_the_callers_own_queue() {
    let Queue { gateway, user, .. } = queue_of(1);
    let other = gateway.user("other");
    other.put("/v1/consumers/other", json!({})).ok();
    let pulled = user.pull("c", json!({"lease": "PT0S"}));
    assert_eq!(other.post("/v1/consumers/other/ack", json!({"ids": each(&pulled, "id")})).ok()["acknowledged"], 0);
    assert_eq!(user.drain("c"), pulled);
}

#[test]
fn a_bad_pull_or_acknowledgement_is_refused() {
    let Queue { gateway: _gateway, user, ids } = queue_of(1);
    user.post("/v1/consumers/c/pull", json!({"max": 1001})).refused(422, "`max`");
    user.post("/v1/consumers/c/pull", json!({"wait": "5s"})).refused(422, "ISO 8601");
    user.post("/v1/consumers/c/ack", json!({"ids": ids})).refused(422, "`eventid` will not do");
}
