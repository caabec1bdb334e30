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
fn a_term_that_is_labelled_while_a_window_is_open_labels_the_window() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"window": "PT1H", "select": ["SUM(temp) AS temp"]})).ok();
    user.report("s", reading("a", 0, 1));
    settled(&gateway, &user, "c");
    gateway.officer().know("terms", "<urn:infod:field:temp> <urn:infod:classification> 'SECRET' .").ok();
    user.report("s", json!({"at": at(60)}));
    assert!(settled(&gateway, &user, "c").is_empty());
}

#[test]
fn a_recalled_record_leaves_alerts_and_the_windows_that_were_made_from_it_are_recalled() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("spell", json!({"filter": "temp > 25", "by": ["zone"], "for": "PT10M"})).ok();
    user.subscribe("window", json!({"by": ["zone"], "window": "PT1H", "select": ["FIRST(note) AS note"]})).ok();
    let noted = |zone, minute| json!({"zone": zone, "at": at(minute), "temp": 30, "note": "not-for-anyone"});
    let ids = user.report("s", json!([noted("sent", 0), noted("open", 0)]))["ids"].clone();
    user.report("s", json!([reading("sent", 5, 1), reading("sent", 60, 1)]));
    let [window] = &settled(&gateway, &user, "window")[..] else { panic!("one window") };
    for id in ids.as_array().unwrap() {
        user.post(&format!("/v1/events/{}/recall", id.as_str().unwrap()), json!({"reason": "wrong", "erase": true}))
            .ok();
    }
    assert_eq!(user.next("window")["data"]["eventid"], window["eventid"]);
    assert!(!gateway.has_stored("not-for-anyone"));

    user.report("s", reading("open", 60, 30));
    assert!(settled(&gateway, &user, "spell").is_empty() && user.drain("window").is_empty());
    assert!(user.dead_letters("window")[0]["reason"].as_str().unwrap().contains("recalled"));
}
