use fastrand::Rng;

use crate::harness::*;

const MINE: &str = "/v1/admin/vocabularies/cars/terms/Price/mine";

fn define(admin: &Client, cheap: Value, more: &str) -> Reply {
    let schema =
        record(json!({"n": "integer", "Price": {"type": "integer", "minimum": 0}, "Age": "number", "Make": "string"}));
    let terms = json!({"Price": {"fair": [8000, 12000, 16000, 20000], "dear": [16000, 20000, null, null]}});
    let mut body = json!({"schema": schema, "terms": terms});
    cheap.is_array().then(|| body["terms"]["Price"]["cheap"] = cheap);
    admin.put(&format!("/v1/admin/vocabularies/cars{more}"), body)
}

fn market() -> (Gateway, Client) {
    let gateway = Gateway::start();
    define(&gateway.admin(), json!([0, 0, 8000, 12000]), "").ok();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"vocabulary": "cars"}));
    (gateway, user)
}

#[test]
fn degrees_are_combined_and_delivered_through_select() {
    let (_gateway, user) = market();
    let cheap = "possibly(Price, 'cheap')";
    let young = "possibly(Age, triangle(0, 2, 6))";
    let select = [
        "Price".to_owned(),
        "necessarily(Price, 'cheap') AS must".to_owned(),
        format!("min({cheap}, {young}, 1) AS both"),
        format!("greatest({cheap}, {young}) AS either"),
        format!("product({cheap}, {young}) AS product"),
        format!("weighted({cheap}, 3, {young}, 1) AS weighted"),
        "probability(Price, 0, 9500) AS chance".to_owned(),
    ];
    user.subscribe("c", json!({"select": select})).ok();
    user.report("s", json!({"Price": {"between": [9000, 11000]}, "Age": 4}));
    let expected = json!({"Price": {"between": [9000, 11000]}, "must": 0.25, "both": 0.5, "either": 0.75, "product": 0.375, "weighted": 0.6875, "chance": 0.25});
    assert_eq!(user.got("c", "/data"), json!([expected]));
}

#[test]
fn an_uncertain_value_comes_in_any_format_and_is_unknown_to_a_plain_comparison() {
    let (gateway, user) = market();
    let schema = xsd(
        "",
        "<xs:element name='car'><xs:complexType><xs:sequence><xs:element name='Price' type='xs:int'/></xs:sequence></xs:complexType></xs:element>",
    );
    gateway.admin().enter(
        "admin/vocabularies/xml",
        json!({"schema": schema, "terms": {"Price": {"fair": [8000, 12000, 16000, 20000]}}}),
    );
    user.enter("data-sources/x", json!({"vocabulary": "xml"}));
    user.subscribe("c", json!({"filter": "possibly(Price, 'cheap') > 0", "select": ["possibly(Price, 'cheap') AS p"]}))
        .ok();
    user.subscribe("plain", json!({"filter": "Price < 99999 OR NOT Price < 99999 OR Price <> 1"})).ok();
    user.publish("s", CSV, "Price\n fair\n\"{\"\"between\"\": [11000, 13000]}\"\ndear\n").is(202);
    user.publish("x", XML, "<car><Price>fair</Price></car>").is(202);
    user.publish("x", XML, "<car><Price><normal>100</normal><normal>5</normal></Price></car>").is(202);
    assert_eq!((user.got("c", "/data/p"), user.got("plain", "/data")), (json!([0.5, 0.25, 0.5, 1]), json!([])));
    for (record, words) in [
        (json!({"Price": "cheep"}), "`Price`: `cheep` is no number and no term; did you mean `cheap`?"),
        (json!({"Price": {"between": [2, 1]}}), "must not descend"),
        (json!({"Price": {"normal": [1, -1]}}), "not negative"),
        (json!({"Price": {"trapezoid": [1, 2]}}), "an uncertain value is"),
        (json!({"Price": {"between": [-9, -5]}}), "minimum"),
        (json!({"Age": {"between": [1, 2]}}), "Age"),
    ] {
        user.publish("s", JSON, record.to_string()).refused(422, words);
    }
}

#[test]
fn terms_are_checked_where_they_are_defined_and_where_they_are_named() {
    let (gateway, user) = market();
    let with = |terms: Value| {
        gateway.admin().put(
            "/v1/admin/vocabularies/x",
            json!({"schema": record(json!({"a": "number", "s": "string"})), "terms": terms}),
        )
    };
    with(json!({"a": {"t": [1, 3, 2, 4]}})).refused(422, "`terms.a.t`: the numbers must not descend");
    with(json!({"s": {"t": [1, 2, 3, 4]}})).refused(422, "`s` is no number");
    with(json!({"b": {"t": [1, 2, 3, 4]}})).refused(422, "no field `b`");
    for (filter, words) in [
        ("possibly(Price, 'cheep') > 0", "did you mean `cheap`"),
        ("possibly(Age, 'cheap') > 0", "`Age` has no term 'cheap'"),
        ("possibly(Price + 1, 'cheap') > 0", "give a shape"),
        ("possibly(Price, trapezoid(4, 3, 2, 1)) > 0", "must not descend"),
        ("possibly(Make, trapezoid(1, 2, 3, 4)) > 0", "`Make`, which is text"),
    ] {
        user.subscribe("c", json!({"vocabulary": "cars", "filter": filter})).refused(422, words);
    }
}

#[test]
fn a_subscription_follows_its_vocabularys_terms() {
    let (mut gateway, user) = market();
    user.subscribe("c", json!({"filter": "possibly(Price, 'cheap') >= 0.5"})).ok();
    user.report("s", json!({"n": 1, "Price": 11000}));
    define(&gateway.admin(), json!([0, 0, 11000, 12000]), "").ok();
    gateway.crash_and_restart();
    let user = gateway.user("user");
    user.report("s", json!({"n": 2, "Price": 11000}));
    assert_eq!(user.got("c", "/data/n"), json!([2]));
    define(&gateway.admin(), Value::Null, "").refused(409, "`Price` has no term 'cheap'");
    define(&gateway.admin(), Value::Null, "?cascade=true").ok();
    assert_eq!(user.get("/v1/subscriptions/c").ok()["status"], "paused");
}

#[test]
fn an_indexed_threshold_matches_what_its_evaluation_and_its_sparql_do() {
    let (_gateway, user) = market();
    let random = &mut Rng::with_seed(1);
    let price = |n: u32| {
        let low = 1000 * random.u32(6..22);
        let forms = [
            json!(low),
            json!({"between": [low, low + 2000]}),
            json!({"trapezoid": [low, low + 1000, low + 1000, low + 4000]}),
            json!({"normal": [low, 500]}),
            json!("fair"),
        ];
        json!({"n": n, "Price": forms[random.usize(..forms.len())]})
    };
    let records: Value = (0..60).map(price).collect();
    let degrees = [
        "possibly(Price, 'cheap')",
        "necessarily(Price, 'dear')",
        "least(possibly(Price, 'fair'), possibly(Price, 'dear'))",
        "possibly(Price, 'fair') * necessarily(Price, trapezoid(9000, 9000, 15000, 15000))",
        "probability(Price, 9000, 12000)",
    ];
    for (degree, threshold) in degrees.iter().flat_map(|degree| ["> 0", ">= 0.5"].map(|threshold| (degree, threshold)))
    {
        let indexed =
            user.subscribe("indexed", json!({"vocabulary": "cars", "filter": format!("{degree} {threshold}")})).ok();
        assert_eq!(indexed["warnings"], json!([]), "{degree}");
        user.subscribe("scanned", json!({"vocabulary": "cars", "filter": format!("{degree} + 0 {threshold}")})).ok();
        user.subscribe("compiled", json!({"sparql": indexed["compiled"]})).ok();
        user.report("s", records.clone());
        let [indexed, scanned, compiled] = ["indexed", "scanned", "compiled"].map(|id| user.got(id, "/data/n"));
        assert!(
            indexed == scanned && indexed == compiled && indexed != json!([]),
            "{degree} {threshold}: {indexed} {scanned} {compiled}"
        );
    }
}

#[test]
fn mining_reads_the_events_and_subscriptions_that_its_caller_may_see_or_says_that_there_is_no_structure() {
    let (gateway, user) = market();
    let admin = gateway.admin();
    let officer = gateway.officer();
    let heap = |centre: u32| (0..60).map(|n| json!({"Price": centre + n * 37 % 41 * 10 + n * 11 % 19 * 10})).collect();
    assert!(admin.post(MINE, json!({})).ok()["warnings"].to_string().contains("there are 0 values"));
    user.report("s", heap(3000));
    user.report("s?classification=SECRET", heap(20_000));
    user.subscribe("c", json!({"vocabulary": "cars", "filter": "Price BETWEEN 3000 AND 3500"})).ok();

    let low = admin.post(MINE, json!({})).ok();
    assert_eq!(json!([low["terms"], low["from_events"], low["from_subscriptions"]]), json!([{}, 60, 1]));
    assert!(low["warnings"].to_string().contains("no such structure"));
    assert_eq!(officer.post(MINE, json!({})).ok()["counts"], json!({"low": 61, "high": 60}));
    let terms = officer.post(MINE, json!({"names": ["cheap", "dear"]})).ok()["terms"].clone();
    assert_eq!((&terms["cheap"][2], &terms["cheap"][3]), (&terms["dear"][0], &terms["dear"][1]));
    define(&admin, terms["cheap"].clone(), "").ok();
    admin.post(MINE, json!({"names": ["a", "a"]})).refused(422, "all different");
    admin.post(&MINE.replace("Price", "Make"), json!({})).refused(422, "no number");
}
