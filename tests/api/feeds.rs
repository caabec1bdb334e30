use crate::harness::*;

const COAST: &str = "<polygon>59,10 59,11 60,11 60,10 59,10</polygon>";

#[track_caller]
fn changes(user: &Client, consumer: &str) -> Vec<String> {
    let show = |item: &Value| {
        format!("{} {} {}", item["change"].as_str().unwrap(), item["subject"].as_str().unwrap(), item["data"]["n"])
    };
    user.drain(consumer).iter().map(show).collect()
}

fn warnings(gateway: &Gateway, more: Value) -> Client {
    let user = gateway.user("user");
    let mut source = json!({"key": "id", "replaces": "after"});
    source.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    user.enter("data-sources/s", source);
    user
}

#[test]
fn records_are_found_inside_wrappers_of_json_and_what_is_not_found_is_named() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"records": "entity.vehicle", "key": "id"}));
    user.subscribe("c", json!({})).ok();
    let feed =
        json!({"entity": [{"vehicle": {"id": "a", "n": 1}}, {"vehicle": null}, {"vehicle": [{"id": "b", "n": 2}]}]});
    let answer = user.report("s", feed);
    assert_eq!(
        answer["warnings"],
        json!(["`records`: no `vehicle` is in 1 of 3 `entity`, so nothing of those is published"])
    );
    assert_eq!(changes(&user, "c"), ["added a 1", "added b 2"]);
    for (body, words) in [
        (json!({"entities": []}), "the path `entity.vehicle` finds nothing, as no document has `entity`"),
        (json!({"entity": [{"vehicles": {}}]}), "no `entity` has `vehicle`; did you mean `vehicles`"),
        (json!({"entity": [{"vehicle": 5}]}), "record 1 of `entity.vehicle`: a record must be a JSON object"),
        (json!({"entity": [{"vehicle": [{"id": "c"}, {}]}]}), "record 2 of `entity.vehicle`: `id` is the source's key"),
    ] {
        user.publish("s?snapshot=true", JSON, body.to_string()).refused(422, words);
    }
    user.publish("s", CSV, "id\na").refused(422, "CSV has no wrapper");
    assert_eq!(user.report("s?snapshot=true", json!({"entity": []})), json!({"ids": [], "removed": 2}));
    user.put("/v1/data-sources/t", json!({"records": "a..b"})).refused(422, "`records`");
    user.put("/v1/data-sources/t", json!({"replaces": "after"})).refused(422, "no `key`");
}

#[test]
fn an_element_of_a_wrapper_is_a_document_of_its_own_and_may_also_come_bare() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let alert = "<xs:element name='alert'><xs:complexType><xs:sequence><xs:element name='n' type='xs:int'/></xs:sequence></xs:complexType></xs:element>";
    gateway
        .admin()
        .vocabulary("alert", "data", xsd("targetNamespace='urn:a' elementFormDefault='qualified'", alert))
        .ok();
    user.enter("data-sources/s", json!({"vocabulary": "alert", "records": "entry.alert"}));
    user.subscribe("c", json!({"xpath": "/a:alert/a:n > 0", "namespaces": {"a": "urn:a"}})).ok();
    let feed = |doctype: &str, n: &str| {
        format!(
            "{doctype}<feed xmlns='urn:f' xmlns:a='urn:a'><entry><a:alert><a:n>1</a:n></a:alert></entry><entry><a:alert><a:n>{n}</a:n></a:alert></entry></feed>"
        )
    };
    user.publish("s", "application/atom+xml", feed("", "2")).is(202);
    user.publish("s", XML, feed("<!DOCTYPE feed [<!ENTITY n '3'>]>", "&n;")).is(202);
    user.publish("s", XML, "<alert xmlns='urn:a'><n>4</n></alert>").is(202);
    user.publish("s", XML, feed("", "many")).refused(422, "record 2 of `entry.alert`: `n`");
    user.publish("s", XML, "<feed><entry><link/></entry></feed>").refused(422, "no `entry` has `alert`");
    assert_eq!(user.got("c", "/data/n"), json!([1, 2, 1, 3, 4]));
    let swelling =
        format!("<feed xmlns='urn:{}'><entry>{}</entry></feed>", "x".repeat(50_000), "<alert/>".repeat(50_000));
    user.publish("s", XML, swelling).refused(413, "namespaces");
}

#[test]
fn several_derived_places_are_their_union_and_a_value_that_cannot_be_read_is_named() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter(
        "data-sources/s",
        json!({"derive": {"area": "area.polygon, area.circle, at", "time": "epoch(time / 1000)"}}),
    );
    for (id, place) in [("oslo", "59.9,10.7"), ("bergen", "60.39,5.32"), ("bodo", "67.3,14.4")] {
        user.subscribe(id, json!({"area": place})).ok();
    }
    user.publish("s", XML, format!("<a><area>{COAST}<circle>60.4,5.3 10</circle></area><area><polygon/></area></a>"))
        .is(202);
    assert_eq!(["oslo", "bergen", "bodo"].map(|id| user.drain(id).len()), [1, 1, 0]);
    for (record, words) in [
        (json!({"area": {"circle": "north"}}), "`derive.area`: `north` is not a place"),
        (json!({"at": {"lat": 95, "lon": 0}}), "in `at`, the latitude 95 is beyond 90"),
        (json!({"time": "noon"}), "`time` is `noon`"),
    ] {
        user.publish("s", JSON, json!([{}, record]).to_string()).refused(422, words);
    }
}

#[test]
fn a_successor_reaches_exactly_those_who_got_the_original_and_those_it_matches() {
    let mut gateway = Gateway::start();
    let user = warnings(&gateway, json!({}));
    for (id, filter) in [("both", "n < 3"), ("first", "n = 1"), ("second", "n = 2"), ("none", "n = 9")] {
        user.subscribe(id, json!({"filter": filter})).ok();
    }
    let all = |user: &Client| ["both", "first", "second", "none"].map(|id| changes(user, id).join(", "));
    user.report("s", json!([{"id": "a", "n": 1}, {"id": "b", "n": 2, "after": "met,a,2030 met,b,2031"}]));
    assert_eq!(all(&user), ["added a 1, changed b 2", "added a 1, removed b 2", "added b 2", ""]);
    assert_eq!(each(&user.post("/v1/query", json!({})).items(), "subject"), ["b"]);

    gateway.crash_and_restart();
    let user = gateway.user("user");
    let explained = user.post("/v1/subscriptions/second/explain?source=s", json!({"id": "c", "after": "b"})).ok();
    assert!(explained["reasons"].to_string().contains("told that the record is `removed`"));
    assert_eq!((&explained["matched"], &explained["consumers"][0]["notified"]), (&json!(false), &json!(true)));
    user.report("s", json!({"id": "c", "n": 7, "after": ["a"]}));
    assert_eq!(all(&user), ["removed c 7", "", "", ""]);
    user.report("s", json!({"id": "d", "n": 8, "after": ["a", "b"]}));
    assert_eq!(all(&user), ["removed d 8", "", "removed d 8", ""]);
    user.publish("s", JSON, json!({"id": "e", "after": {"id": "d"}}).to_string())
        .refused(422, "`after` lists the keys");
}

#[test]
fn a_successor_that_a_constraint_keeps_back_or_that_comes_in_a_pause_takes_back_the_original_instead() {
    let gateway = Gateway::start();
    let user = warnings(&gateway, json!({"constraint": "n < 5 OR consumer.id <> 'kept'"}));
    user.subscribe("kept", json!({"filter": "n = 1"})).ok();
    user.subscribe("paused", json!({"filter": "n = 1"})).ok();
    user.subscribe("selecting", json!({"filter": "n = 1 AND consumer.id <> ''", "select": ["n * 10 AS n"]})).ok();
    user.report("s?priority=1", json!({"id": "a", "n": 1}));
    user.post("/v1/subscriptions/paused/pause", json!({})).ok();
    user.report("s?priority=9", json!({"id": "b", "n": 6, "after": "a"}));
    user.post("/v1/subscriptions/paused/resume", json!({})).ok();
    let all = ["kept", "paused", "selecting"].map(|id| changes(&user, id).join(", ").replace(" b 1", " a 1"));
    assert_eq!(all, ["added a 1, removed a 1", "added a 1, removed a 1", "added a 10, removed b 60"]);
}

#[test]
fn a_polled_feed_does_not_bring_back_what_is_superseded_or_past_its_lifetime() {
    let mut gateway = Gateway::start();
    warnings(&gateway, json!({"derive": {"time": "sent", "lifetime": "ends"}})).subscribe("c", json!({})).ok();
    let day = |day: u8| format!("2020-01-0{day}T00:00:00Z");
    let feed = json!([
        {"id": "b", "n": 2, "sent": day(2), "after": "a"}, {"id": "a", "n": 1, "sent": day(1)},
        {"id": "c", "n": 3, "sent": day(1)}, {"id": "d", "n": 4, "sent": day(2), "after": "c"},
        {"id": "e", "n": 5, "sent": day(1), "ends": day(2)},
    ]);
    assert_eq!(gateway.user("user").report("s", feed.clone())["unchanged"], 1);
    assert_eq!(changes(&gateway.user("user"), "c"), ["added b 2", "added c 3", "changed d 4"]);
    for source in ["s", "s?snapshot=true"] {
        assert_eq!(gateway.user("user").report(source, feed.clone()), json!({"ids": [], "unchanged": 5}));
        gateway.crash_and_restart();
    }
    let user = gateway.user("user");
    user.report("s", json!([{"id": "a", "n": 6, "sent": day(1)}, {"id": "c", "n": 7, "sent": day(3)}]));
    assert_eq!(changes(&user, "c"), ["added c 7"]);
}

#[test]
fn a_chain_of_successors_that_comes_newest_first_leaves_only_the_newest() {
    let gateway = Gateway::start();
    let user = warnings(&gateway, json!({}));
    user.subscribe("c", json!({"filter": "n < 3"})).ok();
    user.report("s", json!({"id": "a", "n": 1}));
    let feed = json!([
        {"id": "c", "n": 3, "after": "b"}, {"id": "b", "n": 2, "after": "a"}, {"id": "a", "n": 1},
        {"id": "z", "n": 3, "after": "y"}, {"id": "y", "n": 2, "after": "x"}, {"id": "x", "n": 1},
    ]);
    for unchanged in [4, 6] {
        assert_eq!(user.report("s", feed.clone())["unchanged"], unchanged);
    }
    assert_eq!(changes(&user, "c"), ["added a 1", "removed a 1"]);
    assert_eq!(each(&user.post("/v1/query", json!({})).items(), "subject"), ["c", "z"]);
}

#[test]
fn a_snapshot_without_records_must_show_that_it_is_the_feed() {
    let gateway = Gateway::start();
    let user = warnings(&gateway, json!({}));
    user.report("s", json!({"id": "a"}));
    let post = |media_type, text: &str| user.send("POST", "/v1/data-sources/s/events?snapshot=true", media_type, text);
    post(CSV, "Forbidden: invalid key\n").refused(422, "the key `id`");
    post("application/x-ndjson", "\n").refused(422, "publish `[]`");
    assert_eq!(post(CSV, "n;Id\n").ok()["removed"], 1);
}

#[test]
fn a_misspelt_path_that_an_open_vocabulary_allows_gets_a_warning() {
    let gateway = Gateway::start();
    let schema = json!({"properties": {"id": {}, "references": {}}, "additionalProperties": true});
    gateway.admin().vocabulary("open", "data", schema).ok();
    let source = json!({"vocabulary": "open", "key": "id", "replaces": "referenses"});
    let warnings = gateway.user("user").put("/v1/data-sources/s", source).ok()["warnings"].to_string();
    assert!(warnings.contains("`replaces`") && warnings.contains("did you mean `references`"), "{warnings}");
}

#[test]
fn a_repeated_record_is_news_again_once_anything_that_bears_on_it_has_changed() {
    let gateway = Gateway::start();
    let user = warnings(&gateway, json!({}));
    user.subscribe("c", json!({})).ok();
    let feed = json!([{"id": "a", "n": 1}, {"id": "b", "n": 2}]);
    let poll = |source: &str, feed: &Value| {
        user.report(source, feed.clone());
        changes(&user, "c").join(", ")
    };
    assert_eq!([poll("s", &feed), poll("s", &feed)], ["added a 1, added b 2", ""]);
    user.delete("/v1/data-sources/s/records/a").is(204);
    user.report("s", json!({"id": "b", "n": 3}));
    assert_eq!(poll("s", &feed), "removed a 1, changed b 3, added a 1, changed b 2");
    assert_eq!(poll("s", &json!([{"id": "a", "n": 0}, feed[0], feed[1]])), "changed a 0, changed a 1");
    assert_eq!(poll("s?topic=t", &feed), "changed a 1, changed b 2");
    warnings(&gateway, json!({"derive": {"trust": "n"}}));
    assert_eq!(poll("s?topic=t", &feed), "changed a 1, changed b 2");
    let twice = json!([{"id": "a", "n": 4}, {"id": "a", "n": 5}]);
    assert_eq!([poll("s?snapshot=true", &twice), poll("s?snapshot=true", &twice)], ["changed a 5, removed b 2", ""]);
}

#[test]
fn two_senders_may_use_one_identifier_and_a_reference_names_its_sender() {
    let gateway = Gateway::start();
    let sent = "2020-01-01T10:00:00+00:00";
    for (key, reference) in [
        (json!(["sender", "identifier"]), json!(format!("fire,1,{sent}"))),
        (json!(["sender", "identifier"]), json!(format!("met,7,{sent}\n fire, 1, {sent}"))),
        (json!(["sender", "identifier"]), json!(format!("met,7,{sent},fire,1,{sent}"))),
        (json!(["sender", "identifier"]), json!(["fire,1"])),
        (json!(["sender", "identifier"]), json!([{"identifier": 1, "sender": "fire"}])),
        (json!(["identifier", "sender"]), json!(format!("fire,1,{sent}"))),
        (json!(["sender", "identifier", "sent"]), json!("fire,1,2020-01-01T11:00:00+01:00")),
    ] {
        let user = warnings(&gateway, json!({"key": key}));
        assert_eq!(user.get("/v1/data-sources/s").ok()["key"], key);
        user.subscribe("c", json!({"filter": "n < 3"})).ok();
        user.report("s", json!({"sender": "flood", "identifier": 1, "sent": sent, "n": 1}));
        user.report("s", json!({"sender": "fire", "identifier": 1, "sent": sent, "n": 2}));
        user.report("s", json!({"sender": "fire", "identifier": 2, "sent": sent, "n": 3, "after": reference}));
        assert_eq!(user.got("c", "/change"), json!(["added", "added", "removed"]), "{reference}");
        let current = user.post("/v1/query", json!({"filter": "n < 3"})).items();
        assert!(matches!(&current[..], [only] if only["data"]["sender"] == "flood"), "{reference}");
        user.delete("/v1/data-sources/s").ok();
        user.drain("c");
    }
}

#[test]
fn a_key_of_several_fields_is_unambiguous_and_its_subject_names_the_record() {
    let gateway = Gateway::start();
    let user = warnings(&gateway, json!({"key": ["a", "b.c"]}));
    user.subscribe("c", json!({})).ok();
    let record = |a: &str, c: &str, n: u8| json!({"a": a, "b": {"c": c}, "n": n});
    user.report("s", json!([record("x,y", "z", 1), record("x", "y,z", 2), record("x\\", "y z", 3)]));
    assert_eq!(changes(&user, "c"), [r"added x\,y,z 1", r"added x,y\,z 2", r"added x\\,y z 3"]);
    user.delete("/v1/data-sources/s/records/x%5C,y,z").is(204);
    user.report("s", json!({"a": "p", "b": {"c": "q"}, "n": 4, "after": [r"x,y\,z", r"x\\,y z"]}));
    assert_eq!(changes(&user, "c"), [r"removed x\,y,z 1", "changed p,q 4"]);
    assert_eq!(each(&user.post("/v1/query", json!({})).items(), "subject"), ["p,q"]);

    for (record, words) in [
        (json!({"a": "x"}), "`b.c` is part of the source's key, and the record lacks it"),
        (record(&"x".repeat(600), &"y".repeat(600), 1), "at most 1,024 bytes"),
        (json!({"a": 1, "b": {"c": 2}, "after": "q"}), "`q` does not have the form of the source's key, `a,b.c`"),
    ] {
        user.publish("s", JSON, record.to_string()).refused(422, words);
    }
    user.put("/v1/data-sources/s", json!({"key": ["b.c", "a"]})).refused(409, "holds records");
    for (key, words) in [(json!([]), "1 to 16"), (json!(["a", "a"]), "`a` twice"), (json!([1]), "list of such paths")] {
        user.put("/v1/data-sources/t", json!({"key": key})).refused(422, words);
    }
}

#[test]
fn the_sender_in_a_reference_is_not_taken_for_a_key() {
    let gateway = Gateway::start();
    let user = warnings(&gateway, json!({}));
    user.report("s", json!([{"id": "met"}, {"id": "a"}, {"id": "b", "after": "met,a,2020-01-01T10:00:00+00:00"}]));
    assert_eq!(each(&user.post("/v1/query", json!({})).items(), "subject"), ["met", "b"]);
}

#[test]
fn an_acknowledgement_in_cap_leaves_the_alert_that_it_answers() {
    let gateway = Gateway::start();
    let user = warnings(&gateway, json!({"replaces": "references"}));
    user.subscribe("c", json!({"filter": "n = 1"})).ok();
    user.report("s", json!({"id": "a", "n": 1}));
    for (kind, expected) in [("Ack", "added a 1"), ("Error", ""), ("Cancel", "removed Cancel 2")] {
        user.report("s", json!({"id": kind, "n": 2, "msgType": kind, "references": "met,a,2020-01-01T10:00:00Z"}));
        assert_eq!(changes(&user, "c").join(", "), expected);
    }
}
