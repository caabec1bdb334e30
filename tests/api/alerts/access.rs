//! What alerts show of records that are labelled, or recalled.

use super::*;

#[test]
fn secret_records_change_nothing_for_a_low_reader_and_label_what_a_high_one_gets() {
    let gateway = Gateway::start();
    let [publisher, high] = ["publisher", "high"].map(|name| gateway.cleared(name, "SECRET"));
    let low = gateway.user("low");
    publisher.enter("data-sources/s", json!({"derive": {"time": "at"}}));
    let kinds = [
        ("spell", json!({"filter": "temp > 25", "for": "PT20M"})),
        ("throttle", json!({"throttle": "PT1H"})),
        ("window", json!({"window": "PT1H", "select": ["SUM(temp) AS temp"]})),
    ];
    for (name, settings) in kinds {
        low.subscribe(&format!("low-{name}"), settings.clone()).ok();
        high.subscribe(&format!("high-{name}"), settings).ok();
    }
    publisher.report("s", series("a", 0, &[30, 30, 30]));
    publisher.report("s?classification=SECRET", reading("a", 30, 1));
    publisher.report("s", reading("a", 60, 31));
    let got =
        |user, consumer| lines(&settled(&gateway, user, consumer), &["/data/temp", "/suppressed", "/classification"]);
    assert_eq!(got(&low, "low-spell"), ["30 - UNCLASSIFIED"]);
    assert_eq!(got(&high, "high-spell"), ["30 - UNCLASSIFIED", "30 - SECRET"]);
    assert_eq!(got(&low, "low-throttle"), ["30 - UNCLASSIFIED", "31 2 UNCLASSIFIED"]);
    assert_eq!(got(&high, "high-throttle"), ["30 - UNCLASSIFIED", "31 3 SECRET"]);
    assert_eq!(got(&low, "low-window"), ["90 - UNCLASSIFIED"]);
    assert_eq!(got(&high, "high-window"), ["91 - SECRET"]);
}

#[test]
fn a_term_that_is_labelled_while_a_window_is_open_keeps_the_window_from_lower_readers() {
    let gateway = Gateway::start();
    let (user, high) = (with_readings(&gateway), gateway.cleared("high", "SECRET"));
    let settings = json!({"by": ["zone"], "window": "PT1H", "select": ["SUM(temp) AS temp"]});
    user.subscribe("c", settings.clone()).ok();
    high.subscribe("high", settings).ok();
    let marked = |zone| json!({"zone": zone, "at": at(0), "temp": 99, "mark": 1});
    user.report("s", json!([marked("alone"), marked("first"), reading("first", 10, 1), reading("plain", 0, 1)]));
    settled(&gateway, &user, "c");
    gateway.officer().know("terms", "<urn:infod:field:mark> <urn:infod:classification> 'SECRET' .").ok();
    user.report("s", ["alone", "first", "plain"].map(|zone| reading(zone, 60, 0)).into());
    let got = |user, consumer| lines(&settled(&gateway, user, consumer), &["/subject", "/classification"]);
    assert_eq!(got(&user, "c"), ["plain UNCLASSIFIED"]);
    assert_eq!(got(&high, "high"), ["alone SECRET", "first SECRET", "plain UNCLASSIFIED"]);
}

#[test]
fn a_new_constraint_keeps_a_window_that_may_have_a_barred_record_from_being_sent() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"window": "PT1H", "select": ["MAX(temp) AS temp"]})).ok();
    user.report("s", series("a", 0, &[99, 1]));
    settled(&gateway, &user, "c");
    user.enter("data-sources/s", json!({"derive": {"time": "at"}, "constraint": "temp < 50"}));
    user.report("s", json!([reading("a", 60, 2), reading("a", 120, 0)]));
    assert_eq!(lines(&settled(&gateway, &user, "c"), &["/data/temp"]), ["2"]);
    assert!(user.dead_letters("c")[0]["reason"].as_str().unwrap().contains("a new constraint"));
}

#[test]
fn explain_shows_a_partition_only_to_those_who_may_have_all_its_records() {
    let gateway = Gateway::start();
    with_readings(&gateway);
    gateway.cleared("high", "SECRET").subscribe("c", json!({"throttle": "PT1H"})).ok();
    let explain = |caller: Client| caller.post("/v1/subscriptions/c/explain?source=s", reading("a", 0, 1)).ok();
    assert_eq!(explain(gateway.officer())["partitions"][0]["consumer"], "c");
    let of_low_token = explain(gateway.user("high"));
    assert!(of_low_token["partitions"].is_null() && of_low_token["warnings"].to_string().contains("is not shown"));
}

#[test]
fn a_recalled_record_leaves_alerts_and_the_windows_that_were_made_from_it_are_recalled() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("spell", json!({"filter": "temp > 25", "by": ["zone"], "for": "PT30M"})).ok();
    user.subscribe("window", json!({"by": ["zone"], "window": "PT1H", "select": ["FIRST(note) AS note"]})).ok();
    user.subscribe("throttle", json!({"filter": "note IS NOT NULL", "by": ["note"], "throttle": "PT1H"})).ok();
    let noted = |zone| json!({"zone": zone, "at": at(0), "temp": 30, "note": format!("not-for-anyone-{zone}")});
    let ids = user.report("s", json!([noted("sent"), noted("open"), noted("alone")]))["ids"].clone();
    user.report("s", json!([reading("sent", 5, 1), reading("sent", 60, 1), reading("open", 20, 30)]));
    let [window] = &settled(&gateway, &user, "window")[..] else { panic!("one window") };
    for id in ids.as_array().unwrap() {
        user.post(&format!("/v1/events/{}/recall", id.as_str().unwrap()), json!({"reason": "wrong", "erase": true}))
            .ok();
    }
    assert_eq!(user.next("window")["data"]["eventid"], window["eventid"]);
    assert!(!gateway.has_stored("not-for-anyone"));

    user.report("s", json!([reading("open", 40, 30), reading("alone", 40, 30)]));
    assert!(settled(&gateway, &user, "spell").is_empty());
    user.report("s", json!([reading("open", 60, 1), reading("alone", 60, 1)]));
    assert_eq!(lines(&settled(&gateway, &user, "window"), &["/subject", "/data"]), ["alone {}"]);
    assert!(user.dead_letters("window")[0]["reason"].as_str().unwrap().contains("recalled"));
}

#[test]
fn a_window_in_a_query_counts_as_a_reading_of_all_its_records() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    let ids = user.report("s", series("a", 0, &[1, 2]))["ids"].clone();
    assert_eq!(user.post("/v1/query", json!({"since": at(0), "window": "PT1H"})).items().len(), 1);
    for id in ids.as_array().unwrap() {
        let deliveries = gateway.admin().get(&format!("/v1/events/{}/deliveries", id.as_str().unwrap())).items();
        assert_eq!(each(&deliveries, "via"), ["query"]);
    }
}
