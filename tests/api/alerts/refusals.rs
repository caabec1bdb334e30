use super::*;

#[test]
fn settings_that_make_no_sense_are_refused_with_the_reason() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    gateway.admin().vocabulary("v", "data", record(json!({"zone": "string", "temp": "number"}))).ok();
    let pattern = "PATTERN (A)";
    for (settings, words) in [
        (json!({"by": ["zone"]}), "none is given"),
        (json!({"by": ["now()"], "throttle": "PT1M"}), "a partition of its own"),
        (json!({"by": ["zoen"], "throttle": "PT1M", "vocabulary": "v"}), "zone"),
        (json!({"clear": "temp < 1"}), "there is no `for`"),
        (json!({"every": "PT1M"}), "there is none"),
        (json!({"having": "COUNT(*) > 1"}), "there is none"),
        (json!({"for": "PT0S"}), "shorter than a millisecond"),
        (json!({"for": "PT1M", "window": "PT1M"}), "no `window`"),
        (json!({"for": "PT1M", "changes": ["changed"]}), "only `added` and `removed`"),
        (json!({"for": "PT1M", "pattern": pattern}), "its own partitions"),
        (json!({"window": "P1M"}), "vary in length"),
        (json!({"window": "PT1M", "every": "PT2M"}), "between windows"),
        (json!({"window": "P1D", "every": "PT1S"}), "1/1440"),
        (json!({"window": "PT1M", "changes": ["added"]}), "not added"),
        (json!({"window": "PT1M", "deliver_as": "v"}), "no record"),
        (json!({"window": "PT1M", "select": ["temp"]}), "LAST(temp)"),
        (json!({"window": "PT1M", "by": ["floor(temp / 10)"], "select": ["temp"]}), "LAST(temp)"),
        (json!({"window": "PT1M", "select": ["COUNT(*)"]}), "AS name"),
        (json!({"window": "PT1M", "select": ["SUM(COUNT(*)) AS n"]}), "inside another"),
        (json!({"window": "PT1M", "select": ["COUNT(DISTINCT zone) AS n"]}), "DISTINCT"),
        (json!({"window": "PT1M", "select": ["AVG(now()) AS n"]}), "need numbers"),
        (json!({"window": "PT1M", "body": {"a": "change()"}}), "no change"),
        (json!({"select": ["AVG(temp) AS mean"]}), "reads a `window`"),
        (json!({"filter": "change() = 'added'"}), "`changes`"),
        (json!({"changes": []}), "is empty"),
        (json!({"changes": ["added"], "sources": ["s"]}), "no `key`"),
        (json!({"changes": ["added"], "pattern": pattern}), "not added"),
        (json!({"body": {"a": "temp"}, "select": ["temp"]}), "says what to deliver already"),
        (json!({"body": {"a": "temp"}, "deliver_as": "v"}), "says what to deliver already"),
        (json!({"body": {"a": "temp"}, "pattern": pattern}), "MEASURES"),
        (json!({"body": {"text": "It is hot"}}), "It is hot"),
        (json!({"deliver_as": "nothing"}), "nothing"),
    ] {
        user.subscribe("c", settings).refused(422, words);
    }
    user.post("/v1/query", json!({"window": "PT1M"})).refused(422, "give `since` or `until`");
}

#[test]
fn settings_are_read_back_as_they_were_written() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    for settings in [
        json!({"by": ["zone"], "for": "PT5M", "clear": "temp < 1", "throttle": "PT1H", "changes": ["added"], "body": {"a": "temp"}}),
        json!({"by": ["zone"], "window": "PT2M", "every": "PT1M", "having": "COUNT(*) > 1"}),
    ] {
        let shown = user.subscribe("c", settings.clone()).ok();
        settings.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&shown[name], value));
        user.put("/v1/subscriptions/c", shown).ok();
    }
}

#[test]
fn a_value_that_cannot_be_a_subject_is_a_dead_letter() {
    let gateway = Gateway::start();
    let user = with_readings(&gateway);
    user.subscribe("c", json!({"by": ["zone"], "throttle": "PT1H"})).ok();
    user.report("s", json!([reading("a\r\nX-Header: 1", 0, 1), reading(&"a".repeat(2000), 0, 1)]));
    assert_eq!((settled(&gateway, &user, "c").len(), user.dead_letters("c").len()), (0, 2));
}
