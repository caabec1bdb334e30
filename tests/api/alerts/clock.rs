//! Filters with `now()` on keyed sources.

use jiff::SignedDuration;

use super::*;

fn from_now(seconds: i64) -> String {
    (Timestamp::now() + SignedDuration::from_secs(seconds)).to_string()
}

fn with_tasks(gateway: &Gateway) -> Client {
    let user = gateway.user("user");
    user.enter("data-sources/tasks", json!({"key": "id"}));
    user
}

fn next_change(user: &Client, consumer: &str) -> String {
    lines(&[user.next(consumer)], &["/change", "/subject"]).remove(0)
}

#[test]
fn time_alone_adds_a_record_and_removes_it_again_also_across_a_crash() {
    let mut gateway = Gateway::start();
    let user = with_tasks(&gateway);
    user.subscribe("c", json!({"filter": "due < now() AND now() - due < INTERVAL '8' SECOND"})).ok();
    user.report("tasks", json!([{"id": "soon", "due": from_now(2)}, {"id": "never", "due": "9999-12-31T00:00:00Z"}]));
    assert_eq!(next_change(&user, "c"), "added soon");
    gateway.crash_and_restart();
    let user = gateway.user("user");
    assert_eq!(next_change(&user, "c"), "removed soon");
    assert!(user.drain("c").is_empty());
}

#[test]
fn a_new_subscription_follows_the_records_that_there_are_and_a_new_version_moves_the_time() {
    let gateway = Gateway::start();
    let user = with_tasks(&gateway);
    user.report("tasks", json!([{"id": "put-off", "due": from_now(5)}, {"id": "due", "due": from_now(6)}]));
    user.subscribe("c", json!({"filter": "due < now()"})).ok();
    user.subscribe("other", json!({"select": ["now() AS seen"]})).ok();
    user.report("tasks", json!({"id": "put-off", "due": from_now(3600)}));
    assert_eq!(next_change(&user, "c"), "added due");
    assert_eq!(each(&user.drain("other"), "change"), ["added", "added", "changed"]);
}

#[test]
fn time_alone_starts_a_spell() {
    let gateway = Gateway::start();
    let user = with_tasks(&gateway);
    user.subscribe("c", json!({"filter": "due < now()", "for": "PT1S"})).ok();
    let due = from_now(1);
    user.report("tasks", json!({"id": "a", "due": due}));
    let raised = user.next("c");
    let time = |text: &str| text.parse::<Timestamp>().unwrap();
    assert!(time(raised["time"].as_str().unwrap()).duration_since(time(&due)) >= SignedDuration::from_millis(999));
}
