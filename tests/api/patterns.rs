use crate::harness::*;

const FALL: &str = "PARTITION BY Station MEASURES B.Station AS station, A.Temp - B.Temp AS fall PATTERN (A X* B) DEFINE B AS B.Temp <= A.Temp - 10";

/// A user with a source `s` of readings.
fn scene(gateway: &Gateway) -> Client {
    let user = gateway.user("user");
    let at = json!({"type": "string", "format": "date-time"});
    gateway
        .admin()
        .vocabulary("weather", "data", record(json!({"Station": "string", "Temp": "number", "At": at})))
        .ok();
    user.enter("data-sources/s", json!({"vocabulary": "weather", "derive": {"time": "At"}}));
    user
}

fn seek(client: &Client, id: &str, pattern: &str, within: &str) -> Reply {
    client.subscribe(id, json!({"vocabulary": "weather", "pattern": pattern, "within": within}))
}

/// Each with its minute on a day long past.
fn readings(station: &str, values: &[(i64, i64)]) -> Value {
    let reading = |(minute, temp): &(i64, i64)| json!({"Station": station, "Temp": temp, "At": format!("2020-01-01T{:02}:{:02}:00Z", minute / 60, minute % 60)});
    values.iter().map(reading).collect()
}

/// Inputs are taken in order, so once a last fall has come, nothing before it is still to come.
fn assert_no_more(publisher: &Client, client: &Client, consumer: &str) {
    let station = uuid::Uuid::new_v4().to_string();
    publisher.report("s", readings(&station, &[(1400, 50), (1401, 0)]));
    assert_eq!(client.next(consumer)["data"]["station"], station);
}

#[test]
fn a_batch_is_searched_in_the_order_of_its_times_and_only_within_the_time() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    seek(&user, "falls", FALL, "PT30M").ok();
    user.report("s", readings("slow", &[(0, 20), (20, 15), (31, 9)]));
    user.report("s", readings("fast", &[(25, 5), (10, 16), (0, 20), (20, 9)]));
    let found = user.next("falls");
    assert_eq!(
        (&found["data"], &found["time"], &found["type"]),
        (&json!({"station": "fast", "fall": 11}), &json!("2020-01-01T00:20:00Z"), &json!("infod.event"))
    );
    assert_no_more(&user, &user, "falls");
}

#[test]
fn rising_for_two_hours_is_found_across_a_kill() {
    let mut gateway = Gateway::start();
    let user = scene(&gateway);
    let rising = "PARTITION BY Station MEASURES A.Temp AS low, C.Temp AS high, COUNT(*) AS readings PATTERN (A B* C)
        DEFINE B AS B.Temp > PREV(B.Temp), C AS C.Temp > PREV(C.Temp) AND C.At - A.At >= INTERVAL '2' HOUR";
    seek(&user, "rises", rising, "PT3H").ok();
    user.report("s", readings("x", &[(0, 5), (30, 6), (60, 4), (90, 5), (120, 6)]));
    gateway.crash_and_restart();
    let user = gateway.user("user");
    user.report("s", readings("x", &[(150, 7), (180, 8)]));
    assert_eq!(user.next("rises")["data"], json!({"low": 4, "high": 8, "readings": 5}));
}

#[test]
fn a_silence_is_told_of_once_by_the_next_record_or_by_the_clock_also_after_a_kill() {
    let mut gateway = Gateway::start();
    let user = scene(&gateway);
    let silent = "PARTITION BY Station MEASURES A.Temp AS last PATTERN (A $)";
    seek(&user, "long", silent, "PT10M").ok();
    user.report("s", readings("x", &[(0, 1), (10, 2), (21, 3)]));
    let found = user.next("long");
    assert_eq!((&found["data"], &found["time"]), (&json!({"last": 2}), &json!("2020-01-01T00:20:00Z")));
    seek(&user, "short", silent, "PT1S").ok();
    user.report("s", json!({"Station": "y", "Temp": 4}));
    gateway.crash_and_restart();
    let user = gateway.user("user");
    assert_eq!(user.next("short")["data"], json!({"last": 4}));
    assert!(user.drain("long").is_empty());
}

#[test]
fn each_consumer_has_the_matches_of_the_records_that_it_may_see() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    let high = gateway.cleared("high", "SECRET");
    user.enter("consumers/low", json!({"shared": true}));
    high.enter("consumers/high", json!({}));
    high.enter(
        "subscriptions/falls",
        json!({"consumers": ["low", "high"], "vocabulary": "weather", "pattern": FALL, "within": "PT30M"}),
    );
    user.report("s", readings("x", &[(0, 20)]));
    user.report("s?classification=SECRET", readings("x", &[(1, 5)]));
    user.report("s", readings("x", &[(2, 8)]));
    let [above, below] =
        [high.next("high"), user.next("low")].map(|found| json!([found["data"]["fall"], found["classification"]]));
    assert_eq!([above, below], [json!([15, "SECRET"]), json!([12, "UNCLASSIFIED"])]);
    assert_no_more(&user, &high, "high");
}

#[test]
fn partial_matches_outlast_a_new_name_but_not_a_pause() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    let mut entry = seek(&user, "falls", FALL, "PT30M").ok();
    ["kept", "lost"].iter().for_each(|station| _ = user.report("s", readings(station, &[(0, 20)])));
    entry["name"] = "Falls".into();
    user.enter("subscriptions/falls", entry);
    user.report("s", readings("kept", &[(1, 5)]));
    assert_eq!(user.next("falls")["data"]["station"], "kept");
    ["pause", "resume"]
        .iter()
        .for_each(|step| _ = user.post(&format!("/v1/subscriptions/falls/{step}"), json!({})).ok());
    user.report("s", readings("lost", &[(1, 5)]));
    assert_no_more(&user, &user, "falls");
}

#[test]
fn a_pattern_is_sought_in_the_past_by_a_query_and_by_a_subscription() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    user.report("s", readings("x", &[(0, 40), (1, 29), (2, 30), (3, 18), (4, 20)]));
    let query = json!({"vocabulary": "weather", "pattern": FALL, "within": "PT30M", "since": "2020-01-01T00:00:00Z"});
    let first = user.post("/v1/query?limit=1", query.clone()).ok();
    let second = user.post(&format!("/v1/query?cursor={}", first["next"].as_str().unwrap()), query.clone()).ok();
    assert_eq!(
        json!([first["items"][0]["data"]["fall"], second["items"][0]["data"]["fall"], second["next"]]),
        json!([11, 12, null])
    );
    user.subscribe("falls", query).ok();
    user.report("s", readings("x", &[(5, 7)]));
    assert_eq!([(); 3].map(|()| user.next("falls")["data"]["fall"].clone()), [11, 12, 13]);
}

#[test]
fn partial_matches_that_overflow_are_told_of() {
    let gateway = Gateway::with(&["--max-window-bytes", "20000"]);
    let user = scene(&gateway);
    user.enter("consumers/told", json!({}));
    user.subscribe("falls", json!({"pattern": FALL, "notify": "told"})).ok();
    user.drain("told");
    user.report("s", (0..100).map(|n| json!({"Station": format!("s{n}"), "Temp": 20})).collect());
    assert_eq!(user.next("told")["type"], "infod.pattern.trouble");
    assert!(user.get("/v1/subscriptions/falls").ok()["warnings"].to_string().contains("--max-window-bytes"));
    assert_eq!(user.dead_letters("falls").len(), 1);
    assert_no_more(&user, &user, "falls");
}

#[test]
fn a_pattern_is_held_against_its_vocabulary() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    seek(&user, "c", "PATTERN (A) DEFINE A AS A.Tmep > 1", "PT1M").refused(422, "did you mean `Temp`");
    seek(&user, "c", "PATTERN (A B) DEFINE B AS B.Temp > A.At", "PT1M").refused(422, "cannot be compared");
    seek(&user, "c", "MEASURES SUM(Station) AS n PATTERN (A)", "PT1M").refused(422, "need numbers");
    seek(&user, "c", "ORDER BY point(Temp, Temp) PATTERN (A)", "PT1M").refused(422, "needs a time, a number or text");
    user.subscribe("c", json!({"within": "PT1M"})).refused(422, "`pattern`");
    user.subscribe("c", json!({"pattern": FALL, "select": ["Temp"]})).refused(422, "MEASURES");
}

const PAIRS: &str = "MEASURES A.n AS n PATTERN (A B)";

#[test]
fn a_long_batch_in_any_order_gives_the_same_matches_live_in_a_replay_and_in_a_query() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/timed", json!({"derive": {"time": "epoch(n)"}}));
    user.source("plain");
    let by_time = json!({"sources": ["timed"], "pattern": PAIRS, "since": "1970-01-01T00:00:00Z"});
    let by_field = json!({"sources": ["plain"], "pattern": format!("ORDER BY epoch(n) {PAIRS}")});
    user.subscribe("live", by_field.clone()).ok();
    user.subscribe("numbered", json!({"sources": ["plain"], "pattern": format!("ORDER BY n {PAIRS}")})).ok();
    ["timed", "plain"]
        .iter()
        .for_each(|source| _ = user.report(source, (0..700).rev().map(|n| json!({"n": n})).collect()));
    user.subscribe("replayed", by_time.clone()).ok();
    let expected = Vec::from_iter((0..700).step_by(2));
    let numbers = |items: &[Value]| items.iter().map(|item| item["data"]["n"].as_i64().unwrap()).collect::<Vec<_>>();
    for consumer in ["live", "numbered", "replayed"] {
        let mut got = Vec::new();
        eventually(consumer, || {
            got.extend(user.drain(consumer));
            (got.len() >= expected.len()).then_some(())
        });
        assert_eq!(numbers(&got), expected, "{consumer}");
    }
    for mut query in [by_time, by_field] {
        query["since"] = "1970-01-01T00:00:00Z".into();
        assert_eq!(numbers(&user.post("/v1/query?limit=1000", query).items()), expected);
    }
}

#[test]
fn a_held_row_is_not_sent_once_its_source_forbids_that() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    ["x", "y"].iter().for_each(|source| user.source(source));
    let entry = user.subscribe("pairs", json!({"pattern": PAIRS})).ok();
    user.enter("subscriptions/pairs", entry);
    user.report("x", json!({"n": 1}));
    user.enter("data-sources/x", json!({"constraint": "n > 1"}));
    user.report("y", json!({"n": 2}));
    user.report("x", json!([{"n": 3}, {"n": 4}]));
    assert_eq!(user.next("pairs")["data"]["n"], 3);
}

#[test]
fn a_record_that_is_too_late_is_told_of() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    seek(&user, "falls", FALL, "PT30M").ok();
    user.report("s", readings("x", &[(10, 20), (11, 5)]));
    user.report("s", readings("x", &[(0, 30)]));
    eventually("the warning", || {
        user.get("/v1/subscriptions/falls").ok()["warnings"].to_string().contains("too late").then_some(())
    });
}

#[test]
fn a_greedy_match_is_sent_when_a_row_does_not_fit_or_its_time_is_up() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    let dip = "PARTITION BY Station MEASURES LAST(U.Temp) AS back PATTERN (S D+ U+) DEFINE D AS Temp < PREV(Temp), U AS Temp > PREV(Temp)";
    seek(&user, "long", dip, "PT1H").ok();
    user.report("s", readings("x", &[(0, 10), (1, 6), (2, 7), (3, 12), (4, 11)]));
    assert_eq!(user.next("long")["data"], json!({"back": 12}));
    seek(&user, "short", dip, "PT1S").ok();
    user.report(
        "s",
        [10, 6, 7, 9].map(|temp| json!({"Station": "y", "Temp": temp, "At": "2020-01-01T00:00:00Z"})).into(),
    );
    assert_eq!(user.next("short")["data"], json!({"back": 9}));
}

#[test]
fn a_terms_new_label_reaches_the_rows_of_partial_matches() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let officer = gateway.officer();
    user.source("s");
    let pattern = json!({"pattern": "PARTITION BY k MEASURES A.n AS n PATTERN (A B)"});
    user.subscribe("low", pattern.clone()).ok();
    officer.subscribe("high", pattern).ok();
    user.report("s", json!([{"k": 1, "n": 1, "informant": "x"}, {"k": 2, "n": 0}, {"k": 2}]));
    assert_eq!([user.next("low"), officer.next("high")].map(|it| it["data"]["n"].clone()), [0, 0]);
    officer.know("labels", "<urn:infod:field:informant> <urn:infod:classification> 'SECRET' .").ok();
    user.report("s", json!([{"k": 1, "n": 2}, {"k": 1, "n": 3}]));
    let [low, high] = [user.next("low"), officer.next("high")].map(|it| json!([it["data"]["n"], it["classification"]]));
    assert_eq!([low, high], [json!([2, "UNCLASSIFIED"]), json!([1, "SECRET"])]);
}

#[test]
fn secret_rows_do_not_crowd_out_a_lower_consumers_partial_match() {
    let gateway = Gateway::with(&["--max-window-bytes", "20000"]);
    let user = scene(&gateway);
    let high = gateway.cleared("high", "SECRET");
    user.enter("consumers/low", json!({"shared": true}));
    high.enter("consumers/high", json!({}));
    high.enter("subscriptions/falls", json!({"consumers": ["low", "high"], "pattern": FALL}));
    user.report("s", json!({"Station": "x", "Temp": 20}));
    user.report("s?classification=SECRET", (0..100).map(|n| json!({"Station": format!("s{n}"), "Temp": 20})).collect());
    user.report("s", json!({"Station": "x", "Temp": 5}));
    assert_eq!(user.next("low")["data"]["fall"], 15);
}

#[test]
fn numerals_that_a_vocabulary_calls_strings_stay_text() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    let pattern = "ORDER BY Station MEASURES MIN(Station) AS low, MAX(Station) AS high PATTERN (A B) DEFINE B AS B.Station > A.Station";
    seek(&user, "codes", pattern, "PT1H").ok();
    user.report("s", json!([{"Station": "9"}, {"Station": "010"}]));
    assert_eq!(user.next("codes")["data"], json!({"low": "010", "high": "9"}));
}
