//! Endpoints and feeds behind OAuth 2.0.

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::harness::*;

/// Grants `t1`, `t2` and so on.
fn issuer(expires_in: Value) -> Mock {
    let mut count = 0;
    Mock::start(move |_| {
        count += 1;
        Json(json!({"access_token": format!("t{count}"), "token_type": "bearer", "expires_in": expires_in}))
    })
}

fn credentials(issuer: &Mock) -> Value {
    json!({"token_url": issuer.url, "client_id": "infod", "client_secret": "Night jar+", "scope": "events write"})
}

fn posting_to(gateway: &Gateway, endpoint: &Mock, issuer: &Mock) -> Client {
    let user = gateway.user("user");
    user.source("s");
    user.enter("consumers/c", json!({"endpoint": {"url": endpoint.url, "oauth2": credentials(issuer)}}));
    user.subscribe("c", json!({})).ok();
    user
}

fn tokens(endpoint: &Mock, count: usize) -> Vec<String> {
    endpoint.calls(count).iter().map(|call| call.header("authorization").replace("Bearer ", "")).collect()
}

#[test]
fn a_token_is_kept_until_it_is_refused() {
    let (gateway, issuer) = (Gateway::posting("1h"), issuer(json!("600")));
    let mut answers = [200, 200, 401, 200].into_iter();
    let endpoint = Mock::start(move |_| StatusCode::from_u16(answers.next().unwrap()).unwrap());
    posting_to(&gateway, &endpoint, &issuer).report("s", json!([{"n": 1}, {"n": 2}, {"n": 3}]));
    assert_eq!(tokens(&endpoint, 4), ["t1", "t1", "t1", "t2"]);
    let asked = issuer.calls(2).remove(0);
    assert_eq!(asked.body, "grant_type=client_credentials&scope=events+write");
    assert_eq!(asked.header("authorization"), "Basic aW5mb2Q6TmlnaHQramFyJTJC");
}

#[test]
fn a_token_that_has_expired_is_not_sent() {
    let (gateway, issuer, endpoint) = (Gateway::posting("1h"), issuer(json!(0)), Mock::start(|_| ()));
    posting_to(&gateway, &endpoint, &issuer).report("s", json!([{"n": 1}, {"n": 2}]));
    assert_eq!(tokens(&endpoint, 2), ["t1", "t2"]);
}

#[test]
fn an_issuer_may_want_the_credentials_in_the_body_and_its_refusal_loses_nothing() {
    let (gateway, endpoint) = (Gateway::posting(&["100ms"; 1000].join(",")), Mock::start(|_| ()));
    let mut refusals = 2;
    let issuer = Mock::start(move |call| {
        if refusals == 0 && call.body.contains("&client_id=infod&client_secret=Night+jar%2B") {
            return Json(json!({"access_token": "granted"})).into_response();
        }
        refusals = usize::saturating_sub(refusals, 1);
        (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_client"}))).into_response()
    });
    let user = posting_to(&gateway, &endpoint, &issuer);
    user.report("s", json!({"n": 1}));
    assert_eq!(tokens(&endpoint, 1), ["granted"]);
    let attempts = user.get("/v1/consumers/c/attempts").text;
    assert!(attempts.contains("no access token from `oauth2.token_url`: it answered 400 Bad Request (invalid_client)"));
}

#[test]
fn the_secret_is_its_owners_and_goes_only_where_it_was_meant_to() {
    let gateway = Gateway::with(&["--allow-private", "127.0.0.1/32"]);
    let (issuer, beyond) = (issuer(json!(600)), Mock::at("127.0.0.2", |_| ()));
    let endpoint = Mock::start(|call| (StatusCode::BAD_REQUEST, format!("bad {}", call.header("authorization"))));
    let (user, admin) = (posting_to(&gateway, &endpoint, &issuer), gateway.admin());
    assert!(user.get("/v1/consumers/c").text.contains("Night jar"));
    let shown = admin.get("/v1/consumers/c").ok()["endpoint"].take();
    for path in ["consumers/c", "consumers", "admin/audit"] {
        assert!(!admin.get(&format!("/v1/{path}")).text.contains("Night"), "{path}");
    }
    let put = |pointer: &str, url: &str| {
        let mut endpoint = shown.clone();
        *endpoint.pointer_mut(pointer).unwrap() = url.into();
        admin.put("/v1/consumers/c", json!({"endpoint": endpoint}))
    };
    put("/oauth2/token_url", &endpoint.url).refused(422, "`client_secret` is missing");
    put("/url", &issuer.url).refused(422, "`client_secret` is missing");
    put("/oauth2/token_url", &beyond.url).refused(422, "--allow-private");
    put("/url", &format!("{}/moved", endpoint.url)).is(200);
    user.report("s", json!({"n": 1}));
    eventually("a dead letter", || user.dead_letters("c").pop());
    assert_eq!(tokens(&endpoint, 1), ["t1"]);
    assert!(!user.get("/v1/consumers/c/attempts").text.contains("Bearer t1") && !gateway.log().contains("Night"));

    let both = json!({"url": endpoint.url, "oauth2": credentials(&issuer), "headers": {"Authorization": "Basic x"}});
    user.put("/v1/consumers/c", json!({"endpoint": both})).refused(422, "oauth2");
}

#[test]
fn a_feed_is_polled_with_a_token_that_does_not_follow_a_redirect_elsewhere() {
    let (gateway, issuer) = (Gateway::posting("1h"), issuer(json!(600)));
    let moved = Mock::start(|_| Json(json!({"n": 1})));
    let location = moved.url.clone();
    let feed = Mock::start(move |call| match call.header("authorization") {
        "Bearer t2" => (StatusCode::FOUND, [("location", location.clone())]).into_response(),
        _ => StatusCode::UNAUTHORIZED.into_response(),
    });
    let user = gateway.user("user");
    user.subscribe("c", json!({})).ok();
    user.enter("data-sources/s", json!({"input": {"url": feed.url, "every": "PT1H", "oauth2": credentials(&issuer)}}));
    assert_eq!(user.next("c")["data"], json!({"n": 1}));
    assert_eq!((tokens(&feed, 2), tokens(&moved, 1)), (vec!["t1".into(), "t2".into()], vec![String::new()]));
    for caller in [gateway.admin(), gateway.user("stranger")] {
        assert!(!caller.get("/v1/data-sources").text.contains("Night"));
    }
}

#[test]
fn a_handshake_has_the_credentials_that_a_put_keeps() {
    let (gateway, issuer) = (Gateway::posting("1h"), issuer(json!(600)));
    let endpoint = Mock::start(|_| [("webhook-allowed-origin", "*")]);
    let user = gateway.user("user");
    let with = |name: &str, value: Value| json!({"endpoint": {"url": endpoint.url, "handshake": true, name: value}});
    user.enter("consumers/c", with("headers", json!({"Authorization": "Bearer fixed"})));
    gateway.admin().enter("consumers/c", with("format", json!("json")));
    gateway.user("stranger").put("/v1/consumers/c", with("format", json!("json"))).refused(403, "someone else");
    let entry = user.enter("consumers/c", with("oauth2", credentials(&issuer)));
    user.enter("consumers/c", entry);
    gateway.admin().enter("consumers/c", gateway.admin().get("/v1/consumers/c").ok());
    assert_eq!(tokens(&endpoint, 5), ["fixed", "fixed", "t1", "t1", "t1"]);
}
