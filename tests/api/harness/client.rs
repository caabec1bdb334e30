use std::sync::LazyLock;

use reqwest::header::HeaderMap;

use super::{JSON, SPARQL, TURTLE, Value, each, json, prefixed};

static HTTP: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
    let _ = super::cryptography().install_default();
    let builder = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    builder.timeout(std::time::Duration::from_secs(600)).build().unwrap()
});

/// One caller of one gateway.
#[derive(Clone)]
pub struct Client {
    url: String,
    pub token: Option<String>,
    headers: Vec<(String, String)>,
}

#[must_use = "a reply says whether the request worked"]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    /// The JSON of a success, or null if it has no body.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.ok()
    }

    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        self.ok()["items"].as_array().unwrap().clone()
    }

    /// Asserts a problem+json whose detail has the words.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &str) {
        assert_eq!((self.status, self.header("content-type")), (status, "application/problem+json"), "{}", self.text);
        let problem: Value = serde_json::from_str(&self.text).unwrap();
        assert!(problem["detail"].as_str().unwrap().contains(words), "`{words}` is not in {problem}");
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Client {
    pub fn new(url: &str, token: Option<String>) -> Self {
        Self { url: url.to_owned(), token, headers: Vec::new() }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    fn request(
        &self,
        method: &str,
        path: &str,
        media_type: &str,
        body: impl Into<Vec<u8>>,
    ) -> reqwest::blocking::RequestBuilder {
        let mut request = HTTP.request(method.parse().unwrap(), format!("{}{path}", self.url)).body(body.into());
        if !media_type.is_empty() {
            request = request.header("content-type", media_type.as_bytes());
        }
        request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    /// A GET whose body is read as it comes.
    pub fn open(&self, path: &str) -> reqwest::blocking::Response {
        self.request("GET", path, "", "").send().unwrap()
    }

    /// `None` if the gateway does not answer.
    pub fn try_send(&self, method: &str, path: &str, media_type: &str, body: impl Into<Vec<u8>>) -> Option<Reply> {
        let response = self.request(method, path, media_type, body).send().ok()?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Some(Reply { status, headers, text: String::from_utf8_lossy(&response.bytes().ok()?).into_owned() })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, media_type: &str, body: impl Into<Vec<u8>>) -> Reply {
        self.try_send(method, path, media_type, body).expect("the gateway answers")
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "", "")
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "", "")
    }

    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.send("PUT", path, "application/json", body.to_string())
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, "application/json", body.to_string())
    }

    /// Writes a knowledge document: Turtle, or a rule if it starts with CONSTRUCT.
    pub fn know(&self, id: &str, text: &str) -> Reply {
        let media_type = if text.starts_with("CONSTRUCT") { SPARQL } else { TURTLE };
        self.send("PUT", &format!("/v1/admin/knowledge/{id}"), media_type, prefixed(text))
    }

    /// Changes a knowledge document by a SPARQL Update.
    pub fn patch(&self, id: &str, update: &str) -> Reply {
        self.send("PATCH", &format!("/v1/admin/knowledge/{id}"), "application/sparql-update", prefixed(update))
    }

    pub fn query(&self, sparql: &str) -> Reply {
        self.send("POST", "/v1/knowledge/sparql", SPARQL, prefixed(sparql))
    }

    #[track_caller]
    pub fn holds(&self, pattern: &str) -> bool {
        self.query(&format!("ASK {{ {pattern} }}")).ok()["boolean"].as_bool().unwrap()
    }

    #[track_caller]
    pub fn source(&self, id: &str) {
        self.put(&format!("/v1/data-sources/{id}"), json!({})).ok();
    }

    /// A string is an XSD.
    pub fn vocabulary(&self, id: &str, kind: &str, schema: Value) -> Reply {
        self.put(&format!("/v1/admin/vocabularies/{id}"), json!({"kind": kind, "schema": schema}))
    }

    /// `path` is below `/v1`.
    #[track_caller]
    pub fn enter(&self, path: &str, entry: Value) -> Value {
        self.put(&format!("/v1/{path}"), entry).ok()
    }

    /// Publishes a record, or an array of them.
    #[track_caller]
    pub fn report(&self, source: &str, records: Value) -> Value {
        self.publish(source, JSON, records.to_string()).is(202)
    }

    /// What is at a JSON pointer in each notification of the queue.
    #[track_caller]
    pub fn got(&self, consumer: &str, pointer: &str) -> Value {
        self.drain(consumer).iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    /// Waits for the next notification.
    #[track_caller]
    pub fn next(&self, consumer: &str) -> Value {
        let item = self.pull(consumer, json!({"max": 1, "wait": "PT60S"})).pop().expect("a notification");
        self.post(&format!("/v1/consumers/{consumer}/ack"), json!({"ids": [item["id"]]})).ok();
        item
    }

    /// Writes a subscription, with a pulling consumer of the same id.
    #[track_caller]
    pub fn subscribe(&self, id: &str, mut fields: Value) -> Reply {
        if self.get(&format!("/v1/consumers/{id}")).status == 404 {
            self.put(&format!("/v1/consumers/{id}"), json!({})).ok();
        }
        fields["consumers"] = json!([id]);
        self.put(&format!("/v1/subscriptions/{id}"), fields)
    }

    #[track_caller]
    pub fn watch(&self, id: &str, sparql: &str) {
        self.subscribe(id, json!({"sparql": prefixed(sparql)})).ok();
    }

    /// `source` may end in a query string.
    pub fn publish(&self, source: &str, media_type: &str, body: impl Into<Vec<u8>>) -> Reply {
        let (id, query) = source.split_once('?').unwrap_or((source, ""));
        self.send("POST", &format!("/v1/data-sources/{id}/events?{query}"), media_type, body)
    }

    /// Publishes Turtle, and gives the event's id.
    #[track_caller]
    pub fn state(&self, source: &str, turtle: &str) -> String {
        self.publish(source, TURTLE, prefixed(turtle)).is(202)["ids"][0].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn pull(&self, consumer: &str, request: Value) -> Vec<Value> {
        self.post(&format!("/v1/consumers/{consumer}/pull"), request).items()
    }

    /// Pulls and acknowledges all that is queued.
    #[track_caller]
    pub fn drain(&self, consumer: &str) -> Vec<Value> {
        let mut all = Vec::new();
        loop {
            let items = self.pull(consumer, json!({"max": 1000}));
            if items.is_empty() {
                return all;
            }
            self.post(&format!("/v1/consumers/{consumer}/ack"), json!({"ids": each(&items, "id")})).ok();
            all.extend(items);
        }
    }

    #[track_caller]
    pub fn event_ids(&self, consumer: &str) -> Vec<String> {
        each(&self.drain(consumer), "eventid").into_iter().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn dead_letters(&self, consumer: &str) -> Vec<Value> {
        self.get(&format!("/v1/consumers/{consumer}/dead-letters")).items()
    }
}
