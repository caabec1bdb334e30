use crate::harness::*;

const KINDS: [&str; 7] =
    ["publishers", "data-sources", "subscribers", "consumers", "subscriptions", "compositions", "registry/queries"];

/// What any token may call. Every other operation must refuse a wrong role and a wrong owner.
fn is_for_every_token(method: &str, route: &str) -> bool {
    let of_entries = |kind: &&str| {
        ["", "/{id}", "/{id}/properties/{vocabulary}"].iter().any(|rest| route == format!("/v1/{kind}{rest}"))
    };
    let is_reading =
        ["/v1/routes", "/v1/whoami"].contains(&route) || KINDS.iter().chain(&["vocabularies"]).any(of_entries);
    (method == "GET" && is_reading)
        || ["/v1/knowledge/sparql", "/v1/registry/sparql", "/v1/labels", "/v1/lookup"].contains(&route)
}

#[test]
fn every_route_refuses_no_token_a_wrong_role_and_a_wrong_owner() {
    let gateway = Gateway::start();
    let owner = gateway.user("owner");
    gateway.admin().vocabulary("x", "property", record(json!({}))).ok();
    let body = |route: &str| match route.rsplit('/').find(|part| !part.starts_with('{')).unwrap() {
        "subscriptions" => json!({"consumers": "*"}),
        "queries" => json!({"sparql": "SELECT * {}", "consumer": "x"}),
        "compositions" => json!({"window": "PT1M", "construct": "CONSTRUCT WHERE { ?s ?p ?o }"}),
        "location" => json!({"lat": 0, "lon": 0}),
        "ack" => json!({"ids": []}),
        "recall" => json!({"reason": "x"}),
        "renew" => json!({"expires": null}),
        _ => json!({}),
    };
    KINDS.iter().for_each(|kind| _ = owner.enter(&format!("{kind}/x"), body(kind)));
    let state = || KINDS.map(|kind| owner.get(&format!("/v1/{kind}")).text);
    let before = state();

    let document = gateway.anonymous().get("/openapi.json").ok();
    let routes = document["paths"].as_object().unwrap();
    assert!(routes.len() > 30);
    let placeholder = regex::Regex::new(r"\{\w+\}").unwrap();
    for (route, operations) in routes.iter().filter(|(route, _)| !["/healthz", "/readyz"].contains(&route.as_str())) {
        // A webhook's handshake comes without a token, and has the same answer for every id.
        for method in operations.as_object().unwrap().keys().filter(|it| *it != "options").map(|it| it.to_uppercase()) {
            let call = |caller: Client| {
                let query = if method == "GET" && route.ends_with("/explain") { "?event=x" } else { "" };
                caller.send(&method, &(placeholder.replace_all(route, "x") + query), JSON, body(route).to_string())
            };
            let reply = call(gateway.anonymous());
            reply.refused(401, "infod token");
            assert!(reply.header("www-authenticate").starts_with("Bearer"));
            if is_for_every_token(&method, route) {
                continue;
            }
            assert_eq!(call(gateway.caller("owner", &["analyst"])).status, 403, "{method} {route} with a wrong role");
            let is_creation = method == "POST" && KINDS.iter().any(|kind| *route == format!("/v1/{kind}"));
            // The past, a draft and a batch have no owner. Their own modules test who may do what with them.
            let is_unowned = ["/v1/query", "/v1/explain", "/v1/registry/changes"].contains(&route.as_str())
                || route.starts_with("/v1/events/");
            assert!(
                is_creation || is_unowned || call(gateway.user("other")).status == 403,
                "{method} {route} with a wrong owner"
            );
        }
    }
    assert_eq!(state(), before);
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
        (json!({"sub": "a", "compartments": "A"}), "`compartments`"),
        (json!({"sub": "a", "clearance": "SECRT"}), "`clearance`"),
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
    let owner = gateway.user("owner");
    let other = gateway.user("other");
    let admin = gateway.admin();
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
    let partner = gateway.user("partner");
    let other = gateway.user("other");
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
    let owner = gateway.user("owner");
    let other = gateway.user("other");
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
