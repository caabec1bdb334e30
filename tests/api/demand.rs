use crate::harness::*;

const OFFER: &str = "pixels BETWEEN 256 AND 1024 AND sector IN ('north', 'east')";

fn camera() -> (Gateway, Client) {
    let gateway = Gateway::posting("1s");
    let admin = gateway.admin();
    let drone = gateway.user("drone");
    let schema = record(
        json!({"pixels": "integer", "sector": "string", "tags": {"type": "array", "items": {"type": "string"}}}),
    );
    admin.enter(
        "admin/vocabularies/image",
        json!({"schema": schema, "terms": {"pixels": {"sharp": [500, 700, null, null]}}}),
    );
    admin.vocabulary("screen", "property", record(json!({"Width": "integer"}))).ok();
    drone.enter("consumers/tasking", json!({}));
    drone.enter("data-sources/camera", json!({"vocabulary": "image", "offer": OFFER, "notify": "tasking"}));
    (gateway, drone)
}

fn demand(reader: &Client) -> Vec<Value> {
    reader.get("/v1/data-sources/camera/demand").items()
}

#[test]
fn what_is_wanted_is_the_offer_as_far_as_the_filter_and_the_constraints_let_it_through() {
    let (gateway, drone) = camera();
    let user = gateway.user("user");
    user.enter("consumers/c", json!({"properties": {"screen": {"Width": 800}}}));
    let both = json!(["north", "east"]);
    let cases = [
        ("pixels >= 512 AND sector IN ('east', 'south')", json!([{"min": 512, "max": 1024}, ["east"]])),
        ("NOT (pixels >= 300 OR sector = 'north')", json!([{"min": 256, "max": 300, "below_max": true}, ["east"]])),
        (
            "(pixels = 512 AND sector = 'east') OR (pixels = 600 AND sector = 'west')",
            json!([{"min": 512, "max": 512, "values": [512]}, ["east"]]),
        ),
        ("sector LIKE 'n%' AND consumer.Width >= pixels", json!([{"min": 256, "max": 800}, ["north"]])),
        ("possibly(pixels, 'sharp') >= 0.5 AND tags = 'a' AND tags = 'b'", json!([{"min": 600, "max": 1024}, both])),
        ("pixels > 1024", json!(null)),
        ("sector NOT IN ('north', 'east')", json!(null)),
        ("consumer.Width > 1000", json!(null)),
    ];
    for (filter, expected) in cases {
        user.subscribe("c", json!({"vocabulary": "image", "filter": filter})).ok();
        let wants = demand(&drone).pop().map(|it| json!([it["wants"]["pixels"], it["wants"]["sector"]["values"]]));
        assert_eq!(json!(wants), expected, "{filter}");
    }
    user.enter("consumers/c", json!({"constraint": "pixels <= 400"}));
    user.subscribe("c", json!({"sparql": "ASK { ?s ?p ?o }"})).ok();
    assert_eq!(demand(&drone)[0]["wants"]["pixels"], json!({"min": 256, "max": 400}));
    user.get("/v1/data-sources/camera/demand").refused(403, "someone else");
    drone
        .put("/v1/data-sources/camera", json!({"vocabulary": "image", "offer": "pixel > 1"}))
        .refused(422, "did you mean `pixels`");
}

#[test]
fn a_source_is_told_when_demand_comes_changes_and_ends() {
    let (gateway, drone) = camera();
    let user = gateway.user("user");
    let receiver = Receiver::answering(Some(200));
    let told = || {
        let notices = drone.drain("tasking").into_iter().filter_map(|it| {
            Some(json!([
                it["type"].as_str()?.strip_prefix("infod.demand.")?,
                it["data"]["wants"]["pixels"]["min"],
                it["data"]["qos"]
            ]))
        });
        notices.collect::<Value>()
    };
    let want = |least: u32, rate: u32| {
        user.subscribe("c", json!({"filter": format!("pixels >= {least}"), "qos": {"rate": rate}})).ok()
    };
    user.enter("consumers/c", json!({"direct": true, "endpoint": {"url": receiver.url}}));
    want(2048, 1);
    assert_eq!(told(), json!([]));
    want(512, 1);
    want(512, 1);
    want(512, 2);
    assert_eq!(told(), json!([["added", 512, {"rate": 1}], ["changed", 512, {"rate": 2}]]));
    assert_eq!(
        (&demand(&drone)[0]["addresses"], &demand(&gateway.admin())[0]["addresses"]),
        (&json!([receiver.url]), &Value::Null)
    );
    drone.enter("data-sources/camera", json!({"vocabulary": "image", "offer": "pixels >= 600", "notify": "tasking"}));
    user.post("/v1/subscriptions/c/pause", json!({})).ok();
    assert_eq!(told(), json!([["changed", 600, {"rate": 2}], ["removed", 600, {"rate": 2}]]));
}

#[test]
fn demand_tells_nothing_of_a_subscription_that_the_publisher_may_not_see_or_will_not_serve() {
    let (gateway, drone) = camera();
    gateway.cleared("spy", "SECRET").subscribe("hidden", json!({"label": secret()})).ok();
    assert_eq!((demand(&drone), drone.drain("tasking")), (vec![], vec![]));
    assert_eq!(each(&demand(&gateway.cleared("drone", "SECRET")), "subscription"), ["hidden"]);
    drone
        .enter("data-sources/camera", json!({"offer": OFFER, "notify": "tasking", "constraint": "consumer.Width > 0"}));
    gateway.user("user").subscribe("unknown", json!({})).ok();
    assert_eq!((demand(&drone), drone.drain("tasking")), (vec![], vec![]));
}

#[test]
fn an_events_quality_is_asked_for_by_filters_constraints_and_queries_and_reaches_the_consumer() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"derive": {"precision": "digits"}}));
    let compiled =
        user.subscribe("filter", json!({"filter": "trust() >= 0.8 AND precision() > 2"})).ok()["compiled"].clone();
    user.subscribe("compiled", json!({"sparql": compiled})).ok();
    user.subscribe("constraint", json!({"constraint": "importance() > 5"})).ok();
    user.report("s?trust=0.90&accuracy=1e-2", json!([{"n": 1, "digits": 3}, {"n": 2, "digits": 1}]));
    user.report("s?trust=0.5", json!({"n": 3, "digits": 3}));
    user.publish("s?importance=7", "image/png", "x").is(202);
    let [got] = user.drain("filter").try_into().unwrap();
    assert_eq!(
        json!([got["data"]["n"], got["precision"], got["accuracy"], got["importance"], got["trust"]]),
        json!([1, "3", "0.01", null, "0.9"])
    );
    assert_eq!((user.got("compiled", "/data/n"), user.got("constraint", "/importance")), (json!([1]), json!(["7"])));
    assert_eq!(user.post("/v1/query", json!({"since": "PT1H", "filter": "trust() < 0.8"})).items()[0]["trust"], "0.5");
    user.publish("s?trust=high", JSON, "{}").refused(422, "`trust`: give a number");
    user.publish("s?trust=1e400", JSON, "{}").refused(422, "`trust`: the number lies too far");
}
