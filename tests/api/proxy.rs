//! Outgoing requests by way of `--outgoing-proxy`.

use axum::Json;

use crate::harness::*;

fn behind(proxy: &Mock, flags: &[&str]) -> Gateway {
    let url = proxy.url.replace("//", "//gateway:Nightjar@");
    Gateway::with(&[&["--outgoing-proxy", &url, "--node-id", "a"], flags].concat())
}

#[test]
fn webhooks_tokens_feeds_and_peers_go_through_it_and_exceptions_do_not() {
    let proxy = Mock::start(|_| Json(json!({"access_token": "t"})));
    let [far, near] = ["127.0.0.2", "127.0.0.3"].map(|ip| Mock::at(ip, |_| ()));
    let gateway = behind(&proxy, &["--allow-private", "127.0.0.0/8", "--outgoing-no-proxy", "corp.example,127.0.0.3"]);
    let user = gateway.user("user");
    let oauth2 = json!({"token_url": format!("{}/token", far.url), "client_id": "a", "client_secret": "b"});
    user.enter("consumers/far", json!({"endpoint": {"url": format!("{}/hook", far.url), "oauth2": oauth2}}));
    user.enter("consumers/near", json!({"endpoint": {"url": near.url}}));
    user.enter("subscriptions/all", json!({"consumers": ["far", "near"]}));
    user.enter("data-sources/s", json!({"input": {"url": format!("{}/feed", far.url), "every": "PT1H"}}));
    gateway.admin().enter("admin/peers/b", json!({"url": format!("{}/peer", far.url), "token": "t"}));
    for path in ["feed", "token", "hook", "peer"] {
        let is_wanted = |call: &Call| call.head.uri.to_string().starts_with(&format!("{}/{path}", far.url));
        let call = eventually(path, || proxy.calls(0).into_iter().find(is_wanted));
        assert_eq!(call.header("proxy-authorization"), "Basic Z2F0ZXdheTpOaWdodGphcg==");
    }
    assert_eq!(near.calls(1)[0].header("proxy-authorization"), "");
    assert!(far.calls(0).is_empty() && !gateway.log().contains("Nightjar"));
}

#[test]
fn https_is_tunnelled() {
    let (proxy, far) = (Mock::start(|_| axum::http::StatusCode::FORBIDDEN), Mock::at("127.0.0.2", |_| ()));
    let gateway = behind(&proxy, &["--allow-private", "127.0.0.2"]);
    let user = gateway.user("user");
    user.enter("consumers/c", json!({"endpoint": {"url": far.url.replace("http", "https")}}));
    assert!(user.post("/v1/consumers/c/ping", json!({})).text.contains("tunnel"));
    let head = proxy.calls(1).remove(0).head;
    assert_eq!(format!("{} http://{}", head.method, head.uri), format!("CONNECT {}", far.url));
}

#[test]
fn the_address_guard_holds_although_the_proxy_is_private() {
    let far = Mock::start(|_| ());
    let location = far.url.replace("127.0.0.1", "localhost");
    let redirect = [("location", location.clone())];
    let proxy = Mock::start(move |_| (axum::http::StatusCode::FOUND, redirect.clone()));
    let (gateway, feed) = (behind(&proxy, &["--allow-private", "127.0.0.2"]), Mock::at("127.0.0.2", |_| ()));
    let user = gateway.user("user");
    for url in [&far.url, &location] {
        user.put("/v1/consumers/c", json!({"endpoint": {"url": url}})).refused(422, "--allow-private");
    }
    user.enter("data-sources/s", json!({"input": {"url": feed.url, "every": "PT1H"}}));
    eventually("the refusal", || user.get("/v1/data-sources/s/input").text.contains("--allow-private").then_some(()));
    assert!(proxy.calls(1).iter().all(|call| call.head.uri.host() == Some("127.0.0.2")));
}
