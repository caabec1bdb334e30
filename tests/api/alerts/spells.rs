//! `for`, `clear`, `throttle` and `changes`.

use super::*;

fn too_warm() -> Value {
    json!({"filter": "temp > 25", "by": ["zone"], "for": "PT30M"})
}

#[test]
fn a_spell_is_raised_once_at_its_deadline_and_cleared_with_its_last_record() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", too_warm()).ok();
    user.report("s", series("a", 0, &[30, 31, 20, 32, 33, 34, 35, 36, 20, 20]));
    user.report("s", series("b", 0, &[30, 30, 30, 20]));
    let sent = settled(&gateway, &user, "c");
    assert_eq!(changes(&sent), ["added a 35", "removed a 36"]);
    assert_eq!(each(&sent, "time"), [at(60), at(80)]);
}

#[test]
fn silence_raises_an_alert_and_a_record_without_the_field_is_not_against_it() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({"filter": "temp > 25", "for": "PT0.5S"})).ok();
    user.report("s", json!([{"temp": 30}, {"humidity": 40}]));
    assert_eq!(changes(&[user.next("c")]), ["added - 30"]);
    user.report("s", json!([{"humidity": 41}, {"temp": 31}, {"temp": 20}]));
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["removed - 31"]);
}

#[test]
fn clear_gives_hysteresis_to_a_raised_alert_but_not_to_a_pending_one() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"filter": "temp > 25", "clear": "temp < 23", "by": ["zone"], "for": "PT20M"})).ok();
    user.report("s", series("a", 0, &[26, 24, 27, 28, 29, 24, 30, 24, 22, 26]));
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["added a 29", "removed a 30"]);
}

#[test]
fn an_alert_is_given_only_the_records_of_the_partitions_where_it_can_hold() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"filter": "zone = 'a' AND temp > 25", "by": ["zone"], "for": "PT10M"})).ok();
    let partitions =
        |zone| user.post("/v1/subscriptions/c/explain?source=s", reading(zone, 0, 1)).ok()["partitions"].clone();
    assert_eq!((partitions("a")[0]["subject"].clone(), partitions("b")), (json!("a"), Value::Null));
    user.report("s", series("a", 0, &[30, 30, 20]));
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["added a 30", "removed a 30"]);
}

#[test]
fn on_a_keyed_source_the_key_is_the_partition_and_a_deletion_clears_it() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "zone", "derive": {"time": "at"}}));
    user.report("s", reading("before", 0, 40));
    user.subscribe("c", json!({"filter": "temp > 25", "for": "PT30M"})).ok();
    user.report("s", series("before", 30, &[40]));
    user.report("s", series("a", 0, &[30, 30, 30, 31, 20]));
    user.report("s", series("pending", 0, &[30]));
    for key in ["before", "pending"] {
        user.delete(&format!("/v1/data-sources/s/records/{key}")).ok();
    }
    let expected = ["added before 40", "added a 31", "removed a 31", "removed before 40"];
    assert_eq!(changes(&settled(&gateway, &user, "c")), expected);
}

#[test]
fn a_keyed_record_that_moves_to_another_partition_ends_in_the_first() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "id"}));
    user.subscribe("c", json!({"by": ["zone"], "changes": ["added", "removed"]})).ok();
    for zone in ["a", "b"] {
        user.report("s", json!({"id": 1, "zone": zone, "temp": 1}));
    }
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["added a 1", "removed a 1", "added b 1"]);
}

#[test]
fn a_throttle_counts_what_it_holds_back_and_never_loses_a_removal() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "zone", "derive": {"time": "at"}}));
    user.subscribe("c", json!({"filter": "temp > 25", "throttle": "PT1H"})).ok();
    user.report("s", series("a", 0, &[30, 31, 32, 20, 33, 34, 35]));
    let sent = settled(&gateway, &user, "c");
    assert_eq!(lines(&sent, &["/change", "/data/temp", "/suppressed"]), ["added 30 -", "removed 32 2", "added 35 2"]);
}

#[test]
fn a_throttle_passes_on_events_that_are_no_records() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({"throttle": "PT1H"})).ok();
    for text in ["one", "two"] {
        user.publish("s?topic=notes", "text/plain", text).is(202);
    }
    assert_eq!(lines(&settled(&gateway, &user, "c"), &["/data", "/topic"]), ["one notes"]);
}

#[test]
fn by_and_changes_tell_of_entering_and_leaving_an_area_without_a_key() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"derive": {"area": "point(10, lat)"}}));
    let area = "BOX(9 59, 11 61)";
    user.subscribe("c", json!({"area": area, "by": ["zone"], "changes": ["added", "removed"]})).ok();
    for (lat, temp) in [(50, 1), (60, 2), (60, 3), (70, 4), (70, 5)] {
        user.report("s", json!({"zone": "a", "lat": lat, "temp": temp}));
    }
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["added a 2", "removed a 3"]);
}

#[test]
fn a_partition_of_keyed_records_holds_until_the_last_of_them_ends() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "id"}));
    let settings = json!({"filter": "temp > 25", "by": ["zone"], "changes": ["added", "removed"]});
    user.subscribe("c", settings.clone()).ok();
    for (id, temp) in [(1, 30), (2, 31), (3, 20), (1, 20)] {
        user.report("s", json!({"id": id, "zone": "a", "temp": temp}));
    }
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["added a 30"]);
    let mut past = settings;
    past["since"] = "PT1H".into();
    assert_eq!(changes(&user.post("/v1/query", past).items()), ["added a 30"]);
    user.delete("/v1/data-sources/s/records/2").ok();
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["removed a 31"]);
}

#[test]
fn an_added_that_was_held_back_is_sent_when_the_quiet_time_ends() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "zone"}));
    user.subscribe("c", json!({"filter": "temp > 25", "throttle": "PT1S"})).ok();
    user.report("s", json!([{"zone": "a", "temp": 30}, {"zone": "a", "temp": 20}, {"zone": "a", "temp": 31}]));
    let sent = [(); 3].map(|()| user.next("c"));
    assert_eq!(lines(&sent, &["/change", "/data/temp", "/suppressed"]), ["added 30 -", "removed 30 -", "added 31 -"]);
}

#[test]
fn records_that_state_the_same_time_do_not_keep_a_spell_from_lasting() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"filter": "temp > 25", "for": "PT2S"})).ok();
    eventually("the alert", || {
        user.report("s", reading("a", 0, 30));
        user.drain("c").pop()
    });
}

#[test]
fn a_changed_alert_clears_what_it_has_raised_and_a_deleted_one_forgets_it() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", too_warm()).ok();
    user.report("s", series("a", 0, &[30, 30, 30, 30]));
    user.report("s", series("pending", 0, &[30]));
    let mut renamed = too_warm();
    renamed["name"] = "Too warm".into();
    user.subscribe("c", renamed).ok();
    user.report("s", series("a", 40, &[31]));
    user.subscribe("c", json!({"filter": "temp > 35", "by": ["zone"], "for": "PT30M"})).ok();
    user.report("s", series("pending", 100, &[40]));
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["added a 30", "removed a 31"]);

    user.report("s", reading("a-room-to-forget", 0, 40));
    settled(&gateway, &user, "c");
    user.delete("/v1/subscriptions/c").ok();
    user.subscribe("c", too_warm()).ok();
    user.report("s", reading("a-room-to-forget", 500, 40));
    assert!(settled(&gateway, &user, "c").is_empty());
}

#[test]
fn explain_says_where_a_partition_stands() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"filter": "temp > 25", "by": ["zone"], "for": "PT30M", "throttle": "PT5H"})).ok();
    user.report("s", series("pending", 0, &[20, 30]));
    user.report("s", series("raised", 0, &[30, 30, 30, 30]));
    settled(&gateway, &user, "c");
    let explain = |zone, temp| user.post("/v1/subscriptions/c/explain?source=s", reading(zone, 100, temp)).ok();
    let pending = explain("pending", 30);
    assert_eq!(
        pending["partitions"],
        json!([{"consumer": "c", "subject": "pending", "pending_since": at(10), "suppressed": 0}])
    );
    assert_eq!((&pending["matched"], &pending["consumers"][0]["notified"]), (&json!(true), &json!(false)));
    let raised = explain("raised", 20);
    assert_eq!((&raised["matched"], &raised["stage"]), (&json!(false), &json!("filter")));
    let reason = format!("the partition `raised` is raised since {}, quiet until {}", at(30), at(330));
    assert!(raised["reasons"].to_string().contains(&reason), "{raised}");
}

#[test]
fn a_filter_with_a_joined_threshold_is_followed_too() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.enter("data-sources/limits", json!({"key": "zone"}));
    user.report("limits", json!({"zone": "a", "top": 25}));
    let join = json!({"limit": {"source": "limits", "key": "zone"}});
    user.subscribe(
        "c",
        json!({"sources": ["s"], "join": join, "filter": "temp > limit.top", "by": ["zone"], "for": "PT10M"}),
    )
    .ok();
    user.report("s", series("a", 0, &[30, 31, 20]));
    assert_eq!(changes(&settled(&gateway, &user, "c")), ["added a 31", "removed a 31"]);
}

#[test]
fn a_peer_forwards_the_records_against_an_alert_too() {
    let mut network = Network::of("ab");
    network.link("a-b", json!({}));
    let (publisher, subscriber) = (network.user('a'), network.user('b'));
    publisher.enter("data-sources/s", json!({"derive": {"time": "at"}}));
    subscriber.subscribe("c", too_warm()).ok();
    network.settle();
    publisher.report("s", series("a", 0, &[30, 20, 30, 30, 30, 31, 20]));
    assert_eq!(changes(&[subscriber.next("c"), subscriber.next("c")]), ["added a 31", "removed a 31"]);
}
