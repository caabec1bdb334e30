use crate::harness::*;

#[test]
fn every_route_but_the_open_ones_asks_for_a_token() {
    let gateway = Gateway::start();
    let anyone = gateway.anonymous();
    let document = anyone.get("/openapi.json").ok();
    let routes = document["paths"].as_object().unwrap();
    assert!(routes.len() > 10);
    for (route, operations) in routes.iter().filter(|(route, _)| !["/healthz", "/readyz"].contains(&route.as_str())) {
        for method in operations.as_object().unwrap().keys() {
            let reply = anyone.send(&method.to_uppercase(), &route.replace(['{', '}'], ""), "", "");
            reply.refused(401, "infod token");
            assert!(reply.header("www-authenticate").starts_with("Bearer"));
        }
    }
}

#[test]
fn a_token_that_is_not_quite_right_is_refused_with_the_reason() {
    let gateway = Gateway::start();
    for (claims, reason) in [
        (json!({"sub": "a", "exp": 1}), "expired"),
        (json!({"sub": "a", "exp": null}), "`exp`"),
        (json!({"sub": "a", "nbf": 3_999_999_999_u64}), "not valid yet"),
        (json!({"sub": "a", "iss": "other"}), "`iss`"),
        (json!({"sub": "a", "iss": null}), "`iss`"),
        (json!({"sub": "a", "aud": "other"}), "`aud`"),
        (json!({"sub": "a", "aud": null}), "`aud`"),
        (json!({"sub": ""}), "`sub`"),
        (json!({"sub": "a", "roles": "admin"}), "`roles`"),
    ] {
        gateway.bearing(claims, SECRET).get("/v1/consumers").refused(401, reason);
    }
    gateway.bearing(json!({"sub": "a"}), &"x".repeat(32)).get("/v1/consumers").refused(401, "not signed");

    let token = gateway.admin().token.unwrap();
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", token.split('.').nth(1).unwrap());
    Client::new(&gateway.url, Some(unsigned)).get("/v1/consumers").refused(401, "token");
}

#[test]
fn each_kind_of_entry_needs_its_role() {
    let gateway = Gateway::start();
    let nobody = gateway.caller("nobody", &["analyst"]);
    nobody.put("/v1/data-sources/a", json!({})).refused(403, "`publisher`");
    nobody.put("/v1/consumers/a", json!({})).refused(403, "`consumer`");
    nobody.put("/v1/subscriptions/a", json!({"consumers": "*"})).refused(403, "`subscriber`");
    gateway.user("user").know("a", ":a :b :c .").refused(403, "`admin`");
    assert!(!nobody.holds(":a :b :c"));
}

#[test]
fn only_the_owner_uses_an_entry_and_admin_may_also_change_it() {
    let gateway = Gateway::start();
    let (owner, other, admin) = (gateway.user("owner"), gateway.user("other"), gateway.admin());
    owner.source("a");
    owner.subscribe("a", json!({})).ok();
    for path in ["/v1/data-sources/a", "/v1/consumers/a", "/v1/subscriptions/a"] {
        let entry = owner.get(path).ok();
        other.put(path, entry.clone()).refused(403, "someone else");
        other.delete(path).refused(403, "someone else");
        assert_eq!(admin.put(path, entry).is(200)["owner"], "owner");
    }
    other.post("/v1/subscriptions/a/pause", json!({})).refused(403, "someone else");
    for stranger in [other, admin] {
        stranger.publish("a", TURTLE, "<a:a> <a:b> <a:c> .").refused(403, "someone else");
        stranger.post("/v1/consumers/a/pull", json!({})).refused(403, "someone else");
        stranger.post("/v1/consumers/a/ack", json!({"ids": []})).refused(403, "someone else");
        stranger.post("/v1/consumers/a/replay", json!({})).refused(403, "someone else");
        stranger.get("/v1/consumers/a/dead-letters").refused(403, "someone else");
    }
}

#[test]
fn only_admin_names_an_owner_and_a_deleted_id_stays_with_its_owner() {
    let gateway = Gateway::start();
    let (partner, other) = (gateway.user("partner"), gateway.user("other"));
    other.put("/v1/consumers/a", json!({"owner": "partner"})).refused(403, "only `admin`");
    gateway.admin().put("/v1/consumers/a", json!({"owner": "partner"})).is(201);
    partner.delete("/v1/consumers/a").is(204);
    other.put("/v1/consumers/a", json!({})).refused(403, "stays with the owner");
    partner.put("/v1/consumers/a", json!({})).is(201);
}

#[test]
fn secrets_are_shown_to_the_owner_and_endpoints_also_to_admin() {
    let gateway = Gateway::posting("1s");
    let endpoint = json!({"url": "http://127.0.0.1:9/hook", "headers": {"X-Key": "hidden"}});
    gateway.user("owner").put("/v1/consumers/a", json!({"endpoint": endpoint})).ok();
    let seen = |reader: Client| {
        let text = reader.get("/v1/consumers/a").text + &reader.get("/v1/consumers").text;
        ["whsec_", "hidden", "/hook"].map(|word| text.contains(word))
    };
    assert_eq!(seen(gateway.user("owner")), [true, true, true]);
    assert_eq!(seen(gateway.admin()), [false, false, true]);
    assert_eq!(seen(gateway.user("other")), [false, false, false]);
}

#[test]
fn a_consumer_takes_others_subscriptions_only_while_it_is_shared() {
    let gateway = Gateway::start();
    let (owner, other) = (gateway.user("owner"), gateway.user("other"));
    other.source("s");
    owner.put("/v1/consumers/c", json!({})).ok();
    other.put("/v1/subscriptions/a", json!({"consumers": ["c"]})).refused(403, "not `shared`");

    owner.put("/v1/consumers/c", json!({"shared": true})).ok();
    other.put("/v1/subscriptions/a", json!({"consumers": ["c"]})).ok();
    let first = other.state("s", ":a :p 1 .");
    owner.put("/v1/consumers/c", json!({})).ok();
    other.state("s", ":a :p 2 .");
    assert_eq!(owner.event_ids("c"), [first]);
    assert!(other.get("/v1/subscriptions/a").text.contains("no longer `shared`"));
}

#[test]
fn a_label_is_refused_and_never_ignored() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("all", json!({})).ok();
    for parameter in ["classification=SECRET", "releasable_to=NOR", "compartments=X", "roles=medic"] {
        user.publish(&format!("s?{parameter}"), TURTLE, "<a:a> <a:b> <a:c> .").refused(422, "not supported");
    }
    user.publish("s?clasification=SECRET", TURTLE, "<a:a> <a:b> <a:c> .").refused(422, "unknown");
    user.put("/v1/data-sources/s", json!({"label": {"classification": "SECRET"}})).refused(422, "not supported");
    user.subscribe("all", json!({"up_to": "SECRET"})).refused(422, "not supported");
    gateway.admin().know("k", ":X <urn:infod:classification> 'SECRET' .").refused(422, "labels");
    assert!(user.drain("all").is_empty());
}
