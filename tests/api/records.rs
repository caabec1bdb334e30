use crate::harness::*;

fn listening(source: Value) -> (Gateway, Client) {
    let gateway = Gateway::with(&["--max-batch-events", "5", "--max-batch-notifications", "6"]);
    let user = gateway.user("user");
    gateway
        .admin()
        .vocabulary("towns", "data", record(json!({"name": "string", "size": "number", "id": "integer"})))
        .ok();
    user.enter("data-sources/s", source);
    user.subscribe("all", json!({})).ok();
    (gateway, user)
}

fn cloud_event(fields: Value) -> Value {
    let mut event = json!({"specversion": "1.0", "id": "1", "source": "urn:s", "type": "t"});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event
}

#[test]
fn every_format_gives_the_same_record() {
    let (_gateway, user) = listening(json!({"vocabulary": "towns"}));
    let (town, xml) =
        (json!({"name": "Tromsø", "size": 1.5, "id": 7}), "<town id='7'><name>Tromsø</name><size> 1.5 </size></town>");
    let bodies = [
        ("application/vnd.town+json", json!([town]).to_string()),
        ("application/x-ndjson", format!("{town}\r\n\r\n")),
        ("text/xml", xml.to_owned()),
        (CSV, "\u{feff}Name;SIZE;id\r\n\"Tromsø\";1.5;7\r\n;;\r\n".to_owned()),
        ("application/geo+json", json!({"type": "FeatureCollection", "features": [{"type": "Feature", "id": 7, "geometry": null, "properties": {"name": "Tromsø", "size": 1.5}}]}).to_string()),
        ("application/cloudevents+json", cloud_event(json!({"data": town})).to_string()),
        ("application/cloudevents-batch+json", json!([cloud_event(json!({"datacontenttype": XML, "data": xml}))]).to_string()),
    ];
    for (media_type, body) in bodies {
        user.publish("s", media_type, body).is(202);
        assert_eq!(user.got("all", "/data"), json!([town]), "{media_type}");
    }
    let headers = [
        ("ce-specversion", "1.0"),
        ("ce-id", "1"),
        ("ce-source", "urn:s"),
        ("ce-type", "t"),
        ("ce-time", "2030-01-01T00:00:00Z"),
    ];
    headers
        .iter()
        .fold(user.clone(), |user, (name, value)| user.with_header(name, value))
        .publish("s", XML, xml)
        .is(202);
    let sent = user.next("all");
    assert_eq!(
        (&sent["data"], &sent["time"], &sent["datacontenttype"]),
        (&town, &json!("2030-01-01T00:00:00Z"), &json!(JSON))
    );
}

#[test]
fn numbers_arrive_as_they_were_written() {
    let (_gateway, user) = listening(json!({}));
    user.subscribe("chosen", json!({"select": ["a", "b", "b + 0.1 AS c"]})).ok();
    user.publish("s", JSON, r#"{"a": 123456789012345678901234567890, "b": 0.20}"#).ok();
    assert_eq!(user.got("all", "/data").to_string(), r#"[{"a":123456789012345678901234567890,"b":0.20}]"#);
    assert_eq!(user.got("chosen", "/data").to_string(), r#"[{"a":123456789012345678901234567890,"b":0.20,"c":0.30}]"#);
}

#[test]
fn a_bad_record_names_its_row_and_field_and_its_batch_stores_nothing() {
    let (_gateway, user) = listening(json!({"vocabulary": "towns"}));
    for (media_type, body, status, words) in [
        (JSON, r#"[{"size": 1}, {"size": "large"}]"#.to_owned(), 422, "row 2: `size`"),
        (JSON, "[{}, 5]".to_owned(), 422, "row 2: a record must be"),
        ("application/x-ndjson", "{}\n{\"a\": }".to_owned(), 400, "line 2, column 7"),
        (CSV, "name,size\r\nA,1\r\n\r\nB,large\r\n".to_owned(), 422, "row 2 (line 4): `size`"),
        (CSV, "name,size\nA,1,2\n".to_owned(), 422, "3 cells"),
        (CSV, "name,size\n\"A,1\nB,2\n".to_owned(), 400, "line 2, column 1"),
        (CSV, "name,name\nA,B\n".to_owned(), 422, "twice"),
        (XML, "<r>\n<size>1</r>".to_owned(), 400, "line 2"),
        ("application/geo+json", r#"{"type": "Point"}"#.to_owned(), 422, "Feature"),
        ("application/cloudevents+json", r#"{"specversion": "1.0", "data": {}}"#.to_owned(), 422, "lacks `id`"),
        ("application/cloudevents+json", cloud_event(json!({"classification": "SECRT"})).to_string(), 422, "SECRT"),
        (JSON, "[{}, {}, {}, {}, {}, {}]".to_owned(), 413, "--max-batch-events"),
        ("image/png", "x".to_owned(), 415, "is no record"),
    ] {
        user.publish("s", media_type, body).refused(status, words);
    }
    user.subscribe("second", json!({})).ok();
    user.publish("s", JSON, "[{}, {}, {}, {}]").refused(413, "--max-batch-notifications");
    assert!(user.drain("all").is_empty());
}

#[test]
fn select_keeps_the_records_structure_and_adds_what_is_computed_or_entailed() {
    let (gateway, user) = listening(json!({}));
    gateway
        .admin()
        .know("rule", "CONSTRUCT { ?r <urn:infod:field:kind> 'trip' } WHERE { ?r <urn:infod:field:stops> ?stop }")
        .ok();
    let select = [
        "stops.id",
        "stops.open",
        "stops.id AS ids",
        "same",
        "kind",
        "absent",
        "same > 1 AS large",
        "consumer.id AS reader",
    ];
    user.subscribe("c", json!({"select": select})).ok();
    user.report("s", json!({"stops": [{"id": "x", "open": true, "more": 1}, {"id": "y"}], "same": [1, 1], "other": 1}));
    let expected = json!({"stops": [{"id": "x", "open": true}, {"id": "y"}], "ids": ["x", "y"], "same": [1, 1], "kind": "trip", "large": false, "reader": "c"});
    assert_eq!(user.got("c", "/data"), json!([expected]));
    user.subscribe("c", json!({"select": ["a"], "sparql": "SELECT * { ?s ?p ?o }"})).refused(422, "make it an ASK");
}

#[test]
fn a_filter_and_a_query_must_both_hold() {
    let (_gateway, user) = listening(json!({}));
    user.subscribe("c", json!({"filter": "a = 1", "sparql": "ASK { ?r <urn:infod:field:b> 1 }"})).ok();
    user.report("s", json!([{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": 1, "b": 1}]));
    assert_eq!(user.got("c", "/data"), json!([{"a": 1, "b": 1}]));
}

#[test]
fn a_record_gives_its_own_parameters_unless_the_request_does() {
    let (_gateway, user) = listening(
        json!({"derive": {"time": "epoch(ms / 1000)", "priority": "urgency", "lifetime": "until", "area": "places"}}),
    );
    user.subscribe("oslo", json!({"area": "59.91,10.75 5"})).ok();
    user.report("s", json!([{"n": 0, "ms": 1500}, {"n": 1, "urgency": 9, "places": ["POINT(5 60)", {"lat": 59.9, "lon": 10.7}]}, {"n": 2, "ms": 0, "until": "PT1H"}]));
    user.report(
        "s?priority=0&time=2030-01-01T00:00:00Z",
        json!({"n": 3, "urgency": 9, "ms": 0, "places": "POINT(5 60)"}),
    );
    let sent = user.drain("all");
    assert_eq!(sent.iter().map(|item| &item["data"]["n"]).collect::<Vec<_>>(), [1, 0, 3]);
    assert_eq!(each(&sent, "time")[1..], ["1970-01-01T00:00:01.5Z", "2030-01-01T00:00:00Z"]);
    assert_eq!(user.got("oslo", "/data/n"), json!([1]));
    user.publish("s", JSON, r#"[{}, {"urgency": "high"}]"#).refused(422, "row 2: `derive.priority`: `high`");
    user.publish("s", JSON, r#"{"ms": "soon"}"#).refused(422, "`derive.time`");
    user.publish("s", JSON, r#"{"places": {"lat": 91, "lon": 0}}"#).refused(422, "`derive.area`");
    user.put("/v1/data-sources/s", json!({"vocabulary": "towns", "derive": {"time": "size"}}))
        .refused(422, "needs a time");
}
