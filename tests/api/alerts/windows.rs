//! `window`, `every` and `having`.

use super::*;

#[test]
fn a_window_gives_its_aggregates_and_its_bounds() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    let body = json!({"where": "upper(zone)", "span": ["window_start()", "window_end()"], "range": "MAX(temp) - MIN(temp)",
        "ends": ["FIRST(temp)", "LAST(temp)"], "known": "COUNT(temp)", "all": "COUNT(*)", "sum": "SUM(temp)"});
    user.subscribe("c", json!({"by": ["zone"], "window": "PT1H", "body": body})).ok();
    user.report("s", json!([reading("a", 20, "0.2"), reading("a", 30, Value::Null), reading("a", 40, 10)]));
    user.report("s", json!([reading("a", 10, 0.1), reading("a", 60, 1)]));
    let [window] = &settled(&gateway, &user, "c")[..] else { panic!("one window") };
    let data = json!({"where": "A", "span": [at(0), at(60)], "range": 9.9, "ends": [0.1, 10], "known": 3, "all": 4, "sum": 10.3});
    assert_eq!((&window["data"], &window["time"], &window["subject"]), (&data, &json!(at(60)), &json!("a")));
}

#[test]
fn each_value_of_a_list_counts_and_an_expression_of_by_may_be_selected() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    let select = ["floor(n / 10) * 10 AS tens", "COUNT(v) AS count", "SUM(v) AS sum"];
    user.subscribe("c", json!({"by": ["floor(n / 10)"], "window": "PT1H", "select": select})).ok();
    user.report("s", json!([{"n": 11, "at": at(0), "v": [5, 5, 5, 1]}, {"n": 12, "at": at(60)}]));
    assert_eq!(settled(&gateway, &user, "c")[0]["data"], json!({"tens": 10, "count": 4, "sum": 16}));
}

#[test]
fn a_window_closes_in_silence_and_by_default_counts_its_records() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({"by": ["zone"], "window": "PT0.5S"})).ok();
    user.report(&format!("s?time={}", at(0)), json!([{"zone": "a"}, {"zone": "a"}]));
    assert_eq!(user.next("c")["data"], json!({"zone": "a", "count": 2}));
}

#[test]
fn a_late_record_is_counted_and_told_of_and_sends_no_window_twice() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.enter("consumers/owner", json!({}));
    user.subscribe("c", json!({"window": "PT1H", "select": ["SUM(temp) AS sum"], "notify": "owner"})).ok();
    for minute in [0, 60, 10, 120] {
        user.report("s", reading("a", minute, minute + 1));
    }
    assert_eq!(lines(&settled(&gateway, &user, "c"), &["/data/sum"]), ["1", "61"]);
    assert!(each(&user.drain("owner"), "type").contains(&"infod.pattern.trouble"));
    assert!(user.get("/v1/subscriptions/c").ok()["warnings"].to_string().contains("too late"));
    assert!(gateway.admin().get("/metrics").text.contains("infod_late_records_total 1"));
}

#[test]
fn one_record_from_a_wrong_clock_does_not_make_the_others_late() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"window": "PT1H", "select": ["SUM(temp) AS sum"]})).ok();
    user.report("s", json!({"at": "2200-01-01T00:00:00Z", "temp": 99}));
    user.report("s", json!([reading("a", 0, 1), reading("a", 10, 2), reading("a", 60, 4)]));
    assert_eq!(lines(&settled(&gateway, &user, "c"), &["/data/sum"]), ["99", "3"]);
}

#[test]
fn a_keyed_sources_key_is_its_partition_and_a_repeat_counts() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "zone"}));
    user.subscribe("c", json!({"window": "PT1H", "select": ["zone", "COUNT(*) AS n"], "having": "n > 1"})).ok();
    for (zone, minute) in [("a", 0), ("b", 0), ("a", 10), ("a", 60), ("b", 60)] {
        user.report(&format!("s?time={}", at(minute)), json!({"zone": zone}));
    }
    assert_eq!(lines(&settled(&gateway, &user, "c"), &["/subject", "/data"]), [r#"a {"zone":"a","n":2}"#]);
}

#[test]
fn partitions_beyond_the_memory_limit_are_given_up_and_reported() {
    let gateway = Gateway::with(&["--max-window-bytes", "65536"]);
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"by": ["zone"], "window": "PT1H"})).ok();
    user.report("s", (0..500).map(|zone| reading(&format!("z{zone}"), 0, 1)).collect());
    settled(&gateway, &user, "c");
    assert!(user.dead_letters("c")[0]["reason"].as_str().unwrap().contains("--max-window-bytes"));

    user.subscribe("one", json!({"window": "PT1H"})).ok();
    user.report("s", (0..2000).map(|index| reading("z0", 10 + index / 1999 * 60, 1)).collect());
    assert_eq!(lines(&settled(&gateway, &user, "one"), &["/data/count"]), ["1999"]);
}
