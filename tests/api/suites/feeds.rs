//! Real records from public feeds.

use std::fs::{read, read_to_string};

use super::*;

/// Publishes through a source whose vocabulary is proposed from the very same samples.
fn publish_as_proposed(gateway: &Gateway, source: Value, media_type: &str, body: &[u8]) -> usize {
    let admin = gateway.admin();
    let user = gateway.user("user");
    admin.enter(
        "admin/vocabularies/proposed",
        admin.send("POST", "/v1/admin/vocabulary-proposals", media_type, body).ok(),
    );
    user.enter("data-sources/s", source);
    user.publish("s", media_type, body).is(202)["ids"].as_array().unwrap().len()
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn earthquakes_in_geojson_match_by_strength_and_place() {
    let gateway = Gateway::start();
    let text = read_to_string(suite("usgs/earthquakes.json")).unwrap();
    let user = gateway.user("user");
    user.subscribe("strong", json!({"filter": "mag >= 4.5"})).ok();
    user.subscribe("alaska", json!({"area": "POLYGON((172 50, -130 50, -130 72, 172 72, 172 50))"})).ok();
    let source =
        json!({"vocabulary": "proposed", "key": "id", "derive": {"time": "epoch(time / 1000)", "area": "geometry"}});
    assert_eq!(publish_as_proposed(&gateway, source, "application/geo+json", text.as_bytes()), 1707);

    let feed: Value = text.parse().unwrap();
    let ids = |is_wanted: fn(&Value) -> bool| {
        feed["features"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|quake| is_wanted(quake))
            .map(|quake| quake["id"].clone())
            .collect::<Value>()
    };
    assert_eq!(user.got("strong", "/subject"), ids(|quake| quake["properties"]["mag"].as_f64().unwrap() >= 4.5));
    let is_in_alaska = |quake: &Value| {
        let [lon, lat] = [0, 1].map(|axis| quake["geometry"]["coordinates"][axis].as_f64().unwrap());
        (50.0..=72.0).contains(&lat) && !(-130.0..172.0).contains(&lon)
    };
    assert_eq!(user.got("alaska", "/subject"), ids(is_in_alaska));
    assert_eq!(user.publish("s", "application/geo+json", text).ok(), json!({"ids": [], "unchanged": 1707}));
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn earthquakes_in_csv_match_with_and_without_a_vocabulary() {
    let gateway = Gateway::start();
    let bytes = read(suite("usgs/all_month.csv")).unwrap();
    let user = gateway.user("user");
    user.subscribe("strong", json!({"filter": "mag >= 5.5 AND place LIKE '%,%'"})).ok();
    let rows: Vec<_> = csv::Reader::from_reader(&bytes[..]).into_records().map(Result::unwrap).collect();
    let strong: Value = rows
        .iter()
        .filter(|row| row[4].parse().is_ok_and(|mag: f64| mag >= 5.5) && row[13].contains(','))
        .map(|row| &row[11])
        .collect();
    assert_ne!(strong, json!([]));
    for source in [json!({}), json!({"vocabulary": "proposed"})] {
        assert_eq!(publish_as_proposed(&gateway, source, CSV, &bytes), rows.len());
        assert_eq!(user.got("strong", "/data/id"), strong);
    }
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn googles_cloud_events_arrive_whole_in_every_mode() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("all", json!({})).ok();
    user.subscribe("audit", json!({"filter": "protoPayload.serviceName LIKE 'bigquery%'"})).ok();
    let parsed = |folder: &str| {
        files(&suite(folder))
            .into_iter()
            .map(|file| read_to_string(file).unwrap().parse().unwrap())
            .collect::<Vec<Value>>()
    };
    let binary = parsed("cloudevents/google/binary");
    let structured = parsed("cloudevents/google/structured");
    let sender = [("specversion", "1.0"), ("source", "//test"), ("type", "test")]
        .iter()
        .fold(user.clone(), |user, (name, value)| user.with_header(&format!("ce-{name}"), value));
    for (id, data) in binary.iter().enumerate() {
        sender.with_header("ce-id", &id.to_string()).report("s", data.clone());
    }
    structured
        .iter()
        .for_each(|event| _ = user.publish("s", "application/cloudevents+json", event.to_string()).is(202));
    let as_batch = |source| user.publish(source, "application/cloudevents-batch+json", json!(structured).to_string());
    assert_eq!(as_batch("s").is(202)["duplicates"], structured.len());
    user.source("other");
    as_batch("other").is(202);

    let data = structured.iter().map(|event| event["data"].clone());
    assert_eq!(user.got("all", "/data"), binary.iter().cloned().chain(data.clone()).chain(data).collect::<Value>());
    assert_eq!(user.drain("audit").len(), 3);
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn bare_alerts_publish_and_the_valid_ones_pass_their_schema() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("plain");
    user.subscribe(
        "plain",
        json!({"sources": ["plain"], "filter": "identifier IS NOT NULL AND sent > DATE '2000-01-01'"}),
    )
    .ok();
    for version in ["1.1", "1.2"] {
        gateway
            .admin()
            .vocabulary(version, "data", read_to_string(suite(&format!("cap/xsd/CAP-v{version}.xsd"))).unwrap().into())
            .ok();
        user.enter(&format!("data-sources/{version}"), json!({"vocabulary": version}));
        user.subscribe(version, json!({"vocabulary": version, "filter": "sent < now()"})).ok();
    }
    let mut outcomes = BTreeMap::new();
    for file in files(&suite("cap"))
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "cap" || ending == "xml"))
    {
        let bytes = read(&file).unwrap();
        let name = file.strip_prefix(suite("cap")).unwrap().display().to_string();
        let version = if String::from_utf8_lossy(&bytes).contains("emergency:cap:1.2") { "1.2" } else { "1.1" };
        let outcome = ["plain", version].into_iter().try_for_each(|source| {
            let reply = user.publish(source, "application/cap+xml", bytes.clone());
            let sent = if reply.status == 202 {
                user.got(source, "/data")
            } else {
                return Err(format!("{source}: {}", reply.text));
            };
            if sent == json!([]) {
                return Err(format!("{source}: no match"));
            }
            // What the gateway made of the XML must pass the same schema as JSON.
            user.report(source, sent[0].clone());
            assert_eq!(user.got(source, "/data"), sent, "{name}");
            Ok(())
        });
        outcomes.insert(name, outcome);
    }
    judge(&outcomes, include_str!("feeds.skip"));
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn wrapped_alerts_are_found_validated_and_no_news_the_second_time() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    for (version, file) in [("1.1", "CAP-v1.1.xsd"), ("1.2", "CAP-v1.2.xsd")] {
        gateway
            .admin()
            .vocabulary(version, "data", read_to_string(suite(&format!("cap/xsd/{file}"))).unwrap().into())
            .ok();
    }
    let derive = json!({"time": "sent", "lifetime": "info.expires", "area": "info.area.polygon, info.area.circle"});
    let atom = "entry.content.alert";
    let cases = [
        ("google/amber.atom", atom, "1.1", 1),
        ("google/weather.atom", atom, "1.1", 1),
        ("capparselib/weather.atom", atom, "1.1", 1),
        ("capparselib/rfs.xml", "contentObject.xmlContent.embeddedXMLContent.alert", "1.2", 1),
        ("capparselib/smhi.se.alerts.cap", "alert", "", 17),
        ("google/canada.cap", atom, "1.2", 1),
        ("capparselib/weather_index.atom", atom, "", 0),
    ];
    for (number, (file, path, version, count)) in cases.into_iter().enumerate() {
        let vocabulary = Some(version).filter(|it| !it.is_empty());
        let source = json!({"vocabulary": vocabulary, "records": path, "key": "identifier", "replaces": "references", "derive": derive});
        user.enter(&format!("data-sources/{number}"), source);
        let post = || user.publish(&number.to_string(), XML, read(suite(&format!("cap/{file}"))).unwrap());
        if count == 0 {
            post().refused(422, "finds nothing");
            continue;
        }
        assert_eq!(post().is(202)["ids"].as_array().unwrap().len(), count, "{file}");
        assert_eq!(post().is(202), json!({"ids": [], "unchanged": count}), "{file}");
    }
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn a_condition_on_a_stop_and_its_status_means_the_same_stop() {
    let feed: Value = read_to_string(suite("gtfs-rt/TripUpdates_enhanced.json")).unwrap().parse().unwrap();
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"records": "entity.trip_update", "key": "trip.trip_id"}));
    let filter = "stop_time_update.stop_id = 'Back Bay' AND stop_time_update.boarding_status IS NOT NULL";
    user.subscribe("c", json!({"filter": filter})).ok();
    user.subscribe("other", json!({"filter": filter.replace("Back Bay", "South Station")})).ok();
    user.report("s?snapshot=true", feed.clone());
    let is_it = |stop: &Value| stop["stop_id"] == "Back Bay" && stop["boarding_status"].is_string();
    let trips = feed["entity"].as_array().unwrap().iter().map(|entity| &entity["trip_update"]);
    let wanted: Value = trips
        .filter(|trip| trip["stop_time_update"].as_array().into_iter().flatten().any(is_it))
        .map(|trip| trip["trip"]["trip_id"].clone())
        .collect();
    assert_ne!(wanted, json!([]));
    assert_eq!([user.got("c", "/subject"), user.got("other", "/subject")], [wanted, json!([])]);
}
