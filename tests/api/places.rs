use crate::harness::*;

const OSLO: &str = "BOX(10 59, 11 60)";

/// `POINT(lon lat)` as a parameter.
fn at(source: &str, lon: f64, lat: f64) -> String {
    format!("{source}?area=POINT({lon}%20{lat})")
}

#[test]
fn an_area_is_a_polygon_a_box_or_a_circle_anywhere_on_the_globe() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    let cases = [
        (json!(OSLO), [(10.5, 59.5), (59.5, 10.5)]),
        (json!({"bbox": [170, -5, -170, 5]}), [(-175.0, 0.0), (0.0, 0.0)]),
        (json!({"bbox": [-170, -5, 170, 5]}), [(0.0, 0.0), (180.0, 0.0)]),
        (json!({"lat": 89.9, "lon": 0, "radius_km": 50}), [(180.0, 89.9), (0.0, 89.0)]),
        (
            json!("POLYGON((170 -9, -170 -9, -170 9, 170 9, 170 -9), (-178 -2, -174 -2, -176 2, -178 -2))"),
            [(175.0, 0.0), (-176.0, 0.0)],
        ),
        (
            json!("POLYGON((180 -5, -180 -5, -170 -5, -170 5, -180 5, 180 5, 170 5, 170 -5, 180 -5))"),
            [(175.0, 0.0), (0.0, 0.0)],
        ),
        (json!("LINESTRING(170 0, 180 0, -180 0, -170 0) 10"), [(-175.0, 0.0), (0.0, 0.0)]),
        (json!("POLYGON((-180 -70, 0 -60, 180 -70, 180 -90, -180 -90, -180 -70))"), [(10.0, -80.0), (0.0, 0.0)]),
        (
            json!("POLYGON((0 70, 120 70, -120 70, 0 70), (10 85, -110 85, 130 85, 10 85))"),
            [(-100.0, 80.0), (-100.0, 88.0)],
        ),
        (json!("POLYGON((0 70, 120 70, -120 70, 0 70), (-5 75, 5 75, 0 80, -5 75))"), [(170.0, 76.0), (-1.0, 76.0)]),
        (
            json!({"type": "Polygon", "coordinates": [[[-130, 20], [60, 20], [60, 70], [-130, 70], [-130, 20]]]}),
            [(10.7, 59.9), (139.7, 35.7)],
        ),
        (json!("POINT(0 -90)"), [(120.0, -90.0), (0.0, -89.0)]),
        (json!("LINESTRING(0 0, 10 0) 112"), [(5.0, 1.0), (5.0, 1.1)]),
    ];
    for (area, points) in cases {
        assert_eq!(user.subscribe("c", json!({"area": area, "filter": "n >= 0"})).ok()["warnings"], json!([]));
        (0..).zip(points).for_each(|(n, (lon, lat))| _ = user.report(&at("s", lon, lat), json!({"n": n})));
        user.report("s", json!({"n": 2}));
        assert_eq!(user.got("c", "/data/n"), json!([0]), "{area}");
    }
}

#[test]
fn a_filter_that_keeps_to_a_place_is_indexed_by_it() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    for filter in
        [format!("within(at, '{OSLO}')"), "distance_km(point(at.lon, at.lat), point(10.5, 59.4)) < 12".to_owned()]
    {
        assert_eq!(user.subscribe("c", json!({"filter": filter})).ok()["warnings"], json!([]));
        user.report(
            "s",
            json!([{"n": 0, "at": {"lon": 10.5, "lat": 59.5}}, {"n": 1, "at": {"lon": 10.5, "lat": 60.1}}]),
        );
        assert_eq!(user.got("c", "/data/n"), json!([0]), "{filter}");
    }
}

#[test]
fn a_records_geojson_keeps_its_meaning_as_an_area_and_is_within_a_place_that_is_cut_in_two() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"derive": {"area": "route"}}));
    user.subscribe("oslo", json!({"area": OSLO})).ok();
    let pacific = "BOX(160 50, 180 70); BOX(-180 50, -120 70)";
    user.subscribe("pacific", json!({"filter": format!("within(route, '{pacific}')")})).ok();
    let long = json!({"type": "LineString", "coordinates": [[-130, 59.5], [170, 59.5]]});
    let cut = json!({"type": "MultiLineString", "coordinates": [[[170, 60], [180, 60]], [[-180, 60], [-130, 60]]]});
    let across = json!({"type": "LineString", "coordinates": [[170, 60], [230, 60]]});
    user.report("s", json!([{"n": 0, "route": long}, {"n": 1, "route": cut}, {"n": 2, "route": across}]));
    assert_eq!([user.got("oslo", "/data/n"), user.got("pacific", "/data/n")], [json!([0]), json!([1, 2])]);
}

#[test]
fn geometry_that_is_not_valid_is_refused_by_name() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.enter("consumers/c", json!({}));
    for (place, words) in [
        ("POINT(10 95)", "the latitude 95 is beyond 90"),
        ("POLYGON((0 0, 2 2, 2 0, 0 2, 0 0))", "edges cross each other at longitude 1.00000, latitude 1.00000"),
        ("POLYGON((0 0, 1 0, 1 1, 0 1))", "not closed"),
        ("POLYGON((0 0, 1 1, 2 2, 0 0))", "no area"),
        ("BOX(0 5, 1 4)", "lies north of"),
        ("59,10 -1", "radius is not negative"),
        (r#"{"lat": 1, "lon": 2, "radius": 3}"#, "`radius_km`"),
        (r#"{"lat": 1, "lon": 2, "km": 3}"#, "`km` is unknown"),
        ("POINT(1 2) POINT(3 4)", "is not a place"),
        ("Oslo", "is not a place"),
    ] {
        let given = place.parse().unwrap_or(json!(place));
        user.subscribe("c", json!({"area": given})).refused(422, words);
        user.put("/v1/consumers/c", json!({"location": given})).refused(422, words);
        let encoded: String = form_urlencoded::byte_serialize(place.as_bytes()).collect();
        user.publish(&format!("s?area={encoded}"), JSON, "{}").refused(422, words);
    }
}

#[test]
fn max_age_holds_when_an_event_arrives_and_when_it_is_delivered() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({"max_age": "PT1H"})).ok();
    let ago = |seconds| format!("s?time={}", jiff::Timestamp::now() - jiff::SignedDuration::from_secs(seconds));
    [7200, 3598, 0].into_iter().for_each(|age| _ = user.report(&ago(age), json!({"age": age})));
    eventually("the second to grow too old", || (user.get("/v1/consumers/c/queue").ok()["backlog"] == 1).then_some(()));
    assert_eq!(user.got("c", "/data/age"), json!([0]));
    assert_eq!(user.post("/v1/query", json!({"since": "P1D", "max_age": "PT1H"})).items().len(), 1);
}

#[test]
fn an_announcement_reaches_each_cleared_consumer_in_its_area_that_its_constraint_lets_through() {
    let gateway = Gateway::start();
    gateway.admin().vocabulary("vehicle", "property", record(json!({"Tonnes": "number"}))).ok();
    let driver = gateway.user("driver");
    let police = gateway.caller("police", &["publisher", "announcer"]);
    police.source("s");
    for (id, lon, tonnes) in [("car", 10.5, 1), ("lorry", 10.6, 30), ("far", 5.3, 30)] {
        driver.enter(
            &format!("consumers/{id}"),
            json!({"location": {"lon": lon, "lat": 59.5}, "properties": {"vehicle": {"Tonnes": tonnes}}}),
        );
    }
    driver.subscribe("nowhere", json!({})).ok();
    let announce = |more: &str| format!("s?announce=true&area=59.5,10.5+20{more}");
    let first = police.report(&announce(""), json!({"n": 1}))["ids"][0].as_str().unwrap().to_owned();
    police.report(&announce("&constraint=consumer.Tonnes+>+most"), json!({"n": 2, "most": 20}));
    police.report(&announce("&classification=SECRET"), json!({"n": 3}));
    driver.put("/v1/consumers/far/location", json!({"lon": 10.4, "lat": 59.5})).ok();
    driver.put("/v1/consumers/car/location", json!({"lon": 0, "lat": 0})).ok();
    police.report(&announce(""), json!({"n": 4}));
    let got = ["car", "lorry", "far", "nowhere"].map(|id| driver.got(id, "/data/n"));
    assert_eq!(got, [json!([1]), json!([1, 2, 4]), json!([4]), json!([])]);
    assert_eq!(driver.get("/v1/consumers/far").ok()["properties"]["vehicle"]["Tonnes"], 30);

    driver.get(&format!("/v1/events/{first}?consumer=lorry")).ok();
    driver.get(&format!("/v1/events/{first}?consumer=nowhere")).refused(404, "no event");
    gateway.caller("police", &["publisher"]).publish(&announce(""), JSON, "{}").refused(403, "`announcer`");
    police.publish("s?announce=true", JSON, "{}").refused(422, "`area`");
    police.publish("s?constraint=true", JSON, "{}").refused(422, "`announce=true`");
    police.publish(&announce("&constraint=consumer.Tons+>+1"), JSON, "{}").refused(422, "did you mean `Tonnes`");
}

const GEO: &str =
    "PREFIX geof: <http://www.opengis.net/def/function/geosparql/> PREFIX geo: <http://www.opengis.net/ont/geosparql#>
    PREFIX uom: <http://www.opengis.net/def/uom/OGC/1.0/> ";

#[test]
fn the_functions_of_geosparql_measure_and_relate_on_the_globe() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let ask = |condition: &str| {
        user.query(&format!(
            "{GEO} ASK {{ FILTER({}) }}",
            condition.replace("SQUARE", "'POLYGON((179 0, -179 0, -179 2, 179 2, 179 0))'")
        ))
    };
    for condition in [
        "ABS(geof:distance('POINT(5 1)'^^geo:wktLiteral, 'LINESTRING(0 0, 10 0)', uom:kilometre) - 110.574) < 0.001",
        "ABS(geof:metricDistance('<http://www.opengis.net/def/crs/EPSG/0/4326> POINT(0 178)', SQUARE) - 111319.5) < 1",
        "geof:sfWithin('POINT(-179.5 1)', SQUARE) && geof:sfContains(SQUARE, 'POINT(180 1)')",
        "!geof:sfWithin('POINT(179 1)', SQUARE) && geof:sfTouches('POINT(179 1)', SQUARE) && geof:sfIntersects('POINT(179 1)', SQUARE)",
        "geof:sfCrosses('LINESTRING(178 1, -178 1)', SQUARE) && geof:sfDisjoint('POINT(0 1)', SQUARE)",
        "geof:sfOverlaps('BOX(-179.5 1, -170 5)', SQUARE) && geof:sfEquals('BOX(179 0, -179 2)', SQUARE)",
        "geof:rcc8ec('BOX(-179 0, -170 2)', SQUARE) && geof:ehInside('BOX(179.5 1, 179.6 1.5)', SQUARE) && geof:relate('POINT(180 1)', SQUARE, 'T********')",
        "geof:sfWithin(SQUARE, 'BOX(-180 -90, 180 90)') && !geof:sfTouches('POINT(180 1)', 'BOX(-180 -9, 180 9)')",
        "geof:sfEquals(SQUARE, 'BOX(179 0, 180 2); BOX(-180 0, -179 2)') && geof:sfContains('BOX(170 0, 180 2); BOX(-180 0, -170 2)', SQUARE)",
        "geof:sfWithin('POINT(178 1)', geof:buffer(SQUARE, 112, uom:kilometre)) && !geof:sfIntersects('POINT(178 1)', geof:metricBuffer(SQUARE, 110000))",
    ] {
        assert_eq!(ask(condition).ok()["boolean"], true, "{condition}");
    }
    ask("geof:sfWithn(?a, ?b)").refused(422, "did you mean `sfWithin`");
    ask("geof:distance(?a, ?b, uom:degree)").refused(422, "no unit of length");
    ask("geof:sfWithin(?a, 'POINT(0 91)')").refused(422, "beyond 90");
}

#[test]
fn subscriptions_rules_and_compositions_call_them() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    admin
        .know(
            "zones",
            &format!("{GEO} :oslo geo:asWKT 'POLYGON((10 59, 11 59, 11 60, 10 60, 10 59))'^^geo:wktLiteral ."),
        )
        .ok();
    let rule = "CONSTRUCT { ?ship :in ?zone } WHERE { ?ship :at ?here . ?zone geo:asWKT ?shape FILTER(geof:sfWithin(?here, ?shape)) }";
    admin.send("PUT", "/v1/admin/knowledge/in", SPARQL, prefixed(&format!("{GEO} {rule}"))).ok();
    let near = "CONSTRUCT { ?a :near ?b } WHERE { ?a :at ?x . ?b :at ?y FILTER(STR(?a) < STR(?b) && geof:metricDistance(?x, ?y) < 2000) }";
    user.enter("compositions/near", json!({"window": "PT1H", "construct": prefixed(&format!("{GEO} {near}"))}));
    user.source("s");
    user.watch("inside", "ASK { ?ship :in :oslo }");
    user.watch(
        "close",
        &format!("{GEO} ASK {{ ?ship :at ?here FILTER(geof:distance(?here, 'POINT(11 59.5)', uom:mile) < 1) }}"),
    );
    user.watch("pairs", "ASK { :a :near :b }");
    let events = [(":a", 10.99), (":b", 11.01), (":c", 12.0)]
        .map(|(ship, lon)| user.state("s", &format!("{ship} :at 'POINT({lon} 59.5)' .")));
    assert_eq!((user.event_ids("inside"), user.event_ids("close")), (events[..1].to_vec(), events[..2].to_vec()));
    assert!(user.next("pairs")["data"].as_str().unwrap().contains("near"));
}
