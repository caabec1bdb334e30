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
    let town = json!({"name": "Tromsø", "size": 1.5, "id": 7});
    let xml = "<town id='7'><name>Tromsø</name><size> 1.5 </size></town>";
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
        ("ce-id", "binary"),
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

#[test]
fn times_are_read_as_databases_and_logs_print_them() {
    let (_gateway, user) = listening(json!({"derive": {"time": "at"}}));
    user.subscribe("c", json!({"filter": "at = '2020-01-01T03:30:00Z' AND at < TIMESTAMP '2020-01-01 04:00:00+00'"}))
        .ok();
    for at in [
        "2020-01-01 05:30:00.000+02",
        "2020-01-01 03:30:00 UTC",
        "Wed, 01 Jan 2020 03:30:00 GMT",
        "01/Jan/2020:05:30:00 +0200",
    ] {
        user.report("s", json!({"at": at}));
        user.publish("s", XML, format!("<r><at>{at}</at></r>")).is(202);
        assert_eq!(user.got("c", "/time"), json!(["2020-01-01T03:30:00Z", "2020-01-01T03:30:00Z"]), "{at}");
    }
}

#[test]
fn nothing_that_xml_says_is_lost() {
    let (_gateway, user) = listening(json!({}));
    let namespaces = "xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance' xmlns:xs='http://www.w3.org/2001/XMLSchema' xmlns:m='urn:m'";
    for (content, record) in [
        ("<a xsi:type='m:Accident' type='x'/>", json!({"a": {"xsi:type": "Accident", "type": "x"}})),
        ("<a xsi:type='xs:int'>5</a>", json!({"a": "5"})),
        ("<a id='1'><id>2</id></a>", json!({"a": {"@id": "1", "id": "2"}})),
        ("<m:title>x</m:title><title>y</title><m:size>1</m:size>", json!({"m:title": "x", "title": "y", "size": "1"})),
        ("<a m:lang='x' lang='y'/>", json!({"a": {"m:lang": "x", "lang": "y"}})),
        ("<p>Do <b>not</b> drink</p>", json!({"p": {"b": "not", "#text": "Do not drink"}})),
        ("<p>Do <b>not</b></p>", json!({"p": {"b": "not", "#text": "Do not"}})),
        ("<p><b>Never</b> drink</p>", json!({"p": {"b": "Never", "#text": "Never drink"}})),
        ("<a>5<unit>kg</unit></a>", json!({"a": {"unit": "kg", "#text": "5"}})),
        ("<a>5 <unit>kg</unit></a>", json!({"a": {"unit": "kg", "#text": "5"}})),
        ("<a>Oslo\n  <code>NO</code>\n</a>", json!({"a": {"code": "NO", "#text": "Oslo"}})),
        ("<a xsi:nil='true' nilReason='withheld'/>", json!({"a": null, "a@nilReason": "withheld"})),
    ] {
        user.publish("s", XML, format!("<r {namespaces}>{content}</r>")).is(202);
        assert_eq!(user.got("all", "/data"), json!([record]), "{content}");
    }
}

#[test]
fn nothing_that_a_feature_says_is_lost() {
    let (_gateway, user) = listening(json!({}));
    let point = json!({"type": "Point", "coordinates": [1, 2]});
    let properties = json!({"id": "B-17", "geometry": "round", "title": "inner"});
    let feature = json!({"type": "Feature", "id": "layer.1", "bbox": [1, 2, 1, 2], "title": "outer", "geometry": point, "properties": properties});
    user.publish("s", "application/geo+json", feature.to_string()).is(202);
    let record = json!({
        "id": "layer.1", "geometry": point, "title": "inner", "bbox": [1, 2, 1, 2],
        "properties": {"id": "B-17", "geometry": "round"}, "feature": {"title": "outer"},
    });
    assert_eq!(user.got("all", "/data"), json!([record]));
}

#[test]
fn a_name_that_an_object_has_twice_is_refused() {
    let (_gateway, user) = listening(json!({}));
    let twice = r#"{"a": {"n": 1}, "b": {"n": ":", "\u006e": 2}}"#;
    user.publish("s", JSON, twice).refused(422, "line 1, column 33: an object has `n` twice");
    user.publish("s", "application/x-ndjson", format!("{{\"n\": 1}}\n{twice}"))
        .refused(422, "row 2: line 2, column 33");
    let event = cloud_event(json!({"data": 0})).to_string().replace("\"data\":0", &format!("\"data\":{twice}"));
    user.publish("s", "application/cloudevents+json", event).refused(422, "`n` twice");
}
