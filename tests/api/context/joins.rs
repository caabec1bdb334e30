use super::*;

fn join(source: &str, key: &str, filter: &str) -> Value {
    json!({"sources": ["s"], "join": {"sp": {"source": source, "key": key}}, "filter": filter, "select": ["temp", "sp.temp AS set"]})
}

#[test]
fn a_join_reads_the_current_record_at_every_gateway_and_after_a_crash() {
    let mut gateway = Gateway::start();
    let twin = gateway.twin();
    let user = scene(&gateway);
    user.enter("data-sources/points", json!({"key": ["house", "zone"]}));
    user.report("points", json!([{"house": "a,b", "zone": 1, "temp": 20}, {"house": "a", "zone": 2, "temp": 30}]));
    user.subscribe("c", join("points", "house, zone + 1", "temp > sp.temp OR sp.temp IS NULL")).ok();
    let sets = |gateway: &Gateway| {
        let user = gateway.user("user");
        user.report("s", json!([{"house": "a,b", "zone": 0, "temp": 25}, {"house": "a", "zone": 1, "temp": 25}]));
        user.got("c", "/data/set")
    };
    assert_eq!(sets(&twin), json!([20]));
    user.report("points", json!({"house": "a", "zone": 2, "temp": 21}));
    assert_eq!(sets(&twin), json!([20, 21]));
    twin.user("user").delete("/v1/data-sources/points/records/a,2").is(204);
    assert_eq!(sets(&gateway), json!([20, null]));
    gateway.crash_and_restart();
    assert_eq!(sets(&gateway), json!([20, null]));
}

#[test]
fn the_joined_sources_constraint_and_label_hold() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief.enter("data-sources/points", json!({"key": "zone", "constraint": "open = true"}));
    chief.report("points", json!([{"zone": 1, "temp": 20, "open": true}, {"zone": 2, "temp": 21, "open": false}]));
    user.subscribe("low", join("points", "zone", "temp > 0")).ok();
    chief.subscribe("high", join("points", "zone", "temp > 0")).ok();
    let publish = || user.report("s", json!([{"zone": 1, "temp": 5}, {"zone": 2, "temp": 5}]));
    publish();
    assert_eq!(user.got("low", "/data/set"), json!([20, null]));

    chief.enter("consumers/friend", json!({"shared": true}));
    let mut draft = join("points", "zone", "sp.temp = 20");
    draft["consumers"] = json!(["friend"]);
    user.post("/v1/explain", json!({"subscription": draft, "payload": "{}"})).refused(403, "constraint");

    // A label that comes later holds for what is queued too.
    publish();
    chief.enter("data-sources/points", json!({"key": "zone", "label": secret()}));
    publish();
    assert!(user.drain("low").is_empty());
    assert_eq!(chief.got("high", "/classification"), json!(vec!["SECRET"; 6]));
    user.subscribe("again", join("points", "zone", "temp > 0")).refused(403, "`join`");
}

#[test]
fn an_explanation_and_a_query_read_the_joined_record() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    user.enter("data-sources/points", json!({"key": "zone"}));
    user.report("points", json!({"zone": "z", "temp": 20}));
    let explain = |zone| {
        let payload = json!({"zone": zone, "temp": 19}).to_string();
        user.post(
            "/v1/explain",
            json!({"subscription": join("points", "zone", "temp > sp.temp"), "source": "s", "payload": payload}),
        )
        .ok()
    };
    assert_eq!(
        (&explain("z")["stage"], &explain("z")["joined"]),
        (&json!("filter"), &json!({"sp": {"zone": "z", "temp": 20}}))
    );
    assert_eq!(explain("y")["joined"], json!({"sp": null}));

    user.report("s", json!([{"zone": "z", "temp": 19}, {"zone": "z", "temp": 22}]));
    let mut query = join("points", "zone", "temp > sp.temp");
    query["since"] = "PT1H".into();
    assert_eq!(
        Value::from_iter(user.post("/v1/query", query).items().iter().map(|it| it["data"].clone())),
        json!([{"temp": 22, "set": 20}])
    );
}

#[test]
fn a_join_that_cannot_work_is_refused() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    gateway.admin().vocabulary("point", "data", record(json!({"zone": "string", "temp": "number"}))).ok();
    user.enter("data-sources/points", json!({"key": "zone", "vocabulary": "point"}));
    for (fields, words) in [
        (join("s", "zone", "temp > 0"), "no `key`"),
        (join("nowhere", "zone", "temp > 0"), "nowhere"),
        (join("points", "house, zone", "temp > 0"), "needs 1"),
        (join("points", "sp.zone", "temp > 0"), "cannot read a join"),
        (join("points", "zone", "sp.tmp > 0"), "temp"),
        (join("points", "zone", "sp IS NULL"), "only as `sp.field`"),
        (json!({"join": {"source": {"source": "points", "key": "zone"}}}), "another name"),
    ] {
        user.subscribe("c", fields).refused(422, words);
    }
    user.subscribe("c", join("points", "zone", "temp > sp.temp")).ok();
    user.delete("/v1/data-sources/points").refused(409, "in use");
    user.delete("/v1/data-sources/points?cascade=true").is(204);
    user.get("/v1/subscriptions/c").refused(404, "no subscription");
}

#[test]
fn a_key_of_several_fields_is_found_in_another_spelling_but_is_not_guessed() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    user.enter("data-sources/points", json!({"key": ["house", "zone"]}));
    user.report("points", json!({"house": 1, "zone": "x", "temp": 20}));
    user.subscribe("c", join("points", "house, zone", "temp > 0")).ok();
    user.report(
        "s",
        json!([{"house": "01", "zone": "x", "temp": 1}, {"house": [1, 2], "zone": ["y", "x"], "temp": 1}]),
    );
    assert_eq!(user.got("c", "/data/set"), json!([20]));
    assert!(user.dead_letters("c")[0].to_string().contains("several values"));
}

#[test]
fn a_record_keeps_its_label_when_that_of_its_source_is_lowered() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief.enter("data-sources/points", json!({"key": "zone", "knowledge": true, "label": secret()}));
    chief.report("points", json!({"zone": 1, "temp": 20}));
    chief.enter("data-sources/points", json!({"key": "zone", "knowledge": true}));
    user.subscribe("low", join("points", "zone", "temp > 0")).ok();
    chief.subscribe("high", join("points", "zone", "temp > 0")).ok();
    let observe = || {
        user.report("s", json!({"zone": 1, "temp": 5}));
        json!([
            user.got("low", "/data/set"),
            user.holds("?r <urn:infod:field:temp> 20"),
            chief.got("high", "/classification")
        ])
    };
    assert_eq!(observe(), json!([[null], false, ["SECRET"]]));
    chief.report("points", json!({"zone": 1, "temp": 20}));
    assert_eq!(observe(), json!([[20], true, ["UNCLASSIFIED"]]));
}
