//! Sources that poll a feed.

use std::io::Write;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::AppendHeaders;

use super::*;

#[derive(Default)]
struct Served {
    status: StatusCode,
    headers: Vec<(HeaderName, String)>,
    body: Vec<u8>,
}

/// A web server that gives one answer to all requests, or 304 to one that has its ETag.
struct Feed {
    url: String,
    served: Arc<Mutex<Served>>,
    server: Mock,
}

impl Feed {
    fn at(ip: &str) -> Self {
        let served = Arc::new(Mutex::new(Served::default()));
        let shared = Arc::clone(&served);
        let server = Mock::at(ip, move |call| {
            let served = shared.lock().unwrap();
            let is_known =
                |(name, value): &(HeaderName, String)| name == "etag" && call.header("if-none-match") == value;
            let status = if served.headers.iter().any(is_known) { StatusCode::NOT_MODIFIED } else { served.status };
            (status, AppendHeaders(served.headers.clone()), axum::body::Body::from(served.body.clone()))
        });
        Self { url: format!("{}/feed", server.url), served, server }
    }

    fn serve(&self, status: u16, headers: &[(&'static str, &str)], body: impl Into<Vec<u8>>) {
        let mut served = self.served.lock().unwrap();
        served.status = StatusCode::from_u16(status).unwrap();
        served.headers =
            headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.to_string())).collect();
        served.body = body.into();
    }

    fn requests(&self, count: usize) -> Vec<HeaderMap> {
        self.server.calls(count).into_iter().map(|call| call.head.headers).collect()
    }

    fn input(&self) -> Value {
        json!({"url": self.url, "every": "PT1S", "headers": {"X-Key": "mine"}})
    }
}

const AS_JSON: (&str, &str) = ("content-type", JSON);

#[test]
fn an_error_or_an_error_page_removes_nothing() {
    let (gateway, feed) = (Gateway::posting("1h"), Feed::at("127.0.0.1"));
    let ann = gateway.user("ann");
    ann.subscribe("c", json!({})).ok();
    feed.serve(200, &[AS_JSON], r#"{"items": [{"id": "a"}, {"id": "b"}]}"#);
    let mut input = feed.input();
    input["snapshot"] = true.into();
    ann.enter("data-sources/s", json!({"key": "id", "records": "items", "input": input}));
    assert_eq!(next(&ann, 2, "/subject"), json!(["a", "b"]));
    for (status, body, words) in [
        (503, "[]", "the feed answered 503"),
        (200, "<!DOCTYPE html><p>Down for maintenance", "answered with a web page"),
        (200, r#"{"error": "quota exceeded"}"#, "finds nothing"),
        (200, "", "is empty"),
        (200, "null", "finds nothing"),
    ] {
        feed.serve(status, &[AS_JSON], body);
        // A new version of the source is polled at once, which saves waiting for the backoff.
        ann.enter("data-sources/s", json!({"key": "id", "records": "items", "input": input, "name": words}));
        input_fails(&ann, words);
    }
    assert!(ann.drain("c").is_empty());
    feed.serve(200, &[AS_JSON], r#"{"items": [{"id": "a"}]}"#);
    let removal = ann.next("c");
    assert_eq!([&removal["change"], &removal["subject"]], ["removed", "b"]);
}

#[test]
fn one_gateway_polls_with_conditions_and_another_goes_on_from_there() {
    let (mut first, feed) = (Gateway::posting("1h"), Feed::at("127.0.0.1"));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"n\n1\n").unwrap();
    feed.serve(200, &[("content-type", CSV), ("content-encoding", "gzip"), ("etag", "\"1\"")], gzip.finish().unwrap());
    first.user("ann").subscribe("c", json!({})).ok();
    first.user("ann").enter("data-sources/s", json!({"input": feed.input()}));
    let requests = feed.requests(2);
    assert_eq!(["x-key", "accept-encoding", "if-none-match"].map(|name| &requests[1][name]), ["mine", "gzip", "\"1\""]);

    let second = first.twin();
    let ann = second.user("ann");
    feed.requests(feed.requests(0).len() + 2);
    assert_eq!(input_is(&ann, |it| it["state"] == "up")["gateways"], 1);
    first.kill();
    assert!(feed.requests(feed.requests(0).len() + 2).last().unwrap().contains_key("if-none-match"));
    feed.serve(200, &[("content-type", CSV)], "n\n2\n");
    assert_eq!(next(&ann, 2, "/data/n"), json!(["1", "2"]));
    feed.requests(feed.requests(0).len() + 2);
    assert!(ann.drain("c").is_empty());
}

#[test]
fn a_redirect_is_under_the_guard_and_gets_no_headers() {
    let gateway = Gateway::with(&["--allow-private", "127.0.0.1/32"]);
    let [feed, moved, beyond] = ["127.0.0.1", "127.0.0.1", "127.0.0.2"].map(Feed::at);
    let ann = gateway.user("ann");
    ann.put("/v1/data-sources/s", json!({"input": beyond.input()})).refused(422, "--allow-private");
    moved.serve(204, &[], "");
    feed.serve(302, &[("location", &moved.url)], "");
    ann.enter("data-sources/s", json!({"input": feed.input()}));
    assert!(!moved.requests(1)[0].contains_key("x-key"));
    feed.serve(302, &[("location", &beyond.url)], "");
    input_fails(&ann, "the feed's redirect");
    assert!(beyond.requests(0).is_empty());
}
