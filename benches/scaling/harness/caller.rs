//! A client of a gateway's REST API, with one token and one connection.

use std::cell::Cell;
use std::time::{Duration, Instant};

use infod::bench::SOURCE;
use serde_json::Value;

use super::http::{Connection, request};
use super::load::{Client, block_on};
use super::number_after;
use crate::Outcome;

pub const JSON: &str = "application/json";
/// A connection that has been idle for longer is replaced, well before the gateway would close it.
const MAX_IDLE_TIME: Duration = Duration::from_secs(30);

/// The paths that its methods take are relative to `/v1/`.
pub struct Caller {
    pub address: String,
    pub token: String,
    /// The open connection, and when it was last used.
    idle: Cell<Option<(Connection, Instant)>>,
}

impl Caller {
    pub fn new(address: &str, token: &str) -> Self {
        Self { address: address.to_owned(), token: token.to_owned(), idle: Cell::default() }
    }

    /// The text of a request with this caller's token.
    pub fn request(&self, method: &str, path: &str, media_type: &str, body: &str) -> String {
        request(&format!("{method} /v1/{path}"), &self.token, media_type, body)
    }

    /// The text of a request that publishes JSON through the source [`SOURCE`].
    pub fn publication(&self, json: &str) -> String {
        self.request("POST", &format!("data-sources/{SOURCE}/events"), JSON, json)
    }

    /// Sends a request, and passes the body of the response to `read`.
    pub fn exchange<T>(&self, request: &str, read: impl FnOnce(&str) -> T) -> Outcome<T> {
        block_on(async {
            let mut connection = match self.idle.take() {
                Some((connection, last_used)) if last_used.elapsed() < MAX_IDLE_TIME => connection,
                _ => Connection::open(&self.address).await?,
            };
            let result = read(connection.send(request).await?);
            self.idle.set(Some((connection, Instant::now())));
            Ok(result)
        })
    }

    /// Sends a request, and parses the response as JSON.
    pub fn send(&self, method: &str, path: &str, media_type: &str, body: &str) -> Outcome<Value> {
        Ok(self.exchange(&self.request(method, path, media_type, body), str::parse)??)
    }

    pub fn get(&self, path: &str) -> Outcome<Value> {
        self.send("GET", path, JSON, "")
    }

    pub fn put(&self, path: &str, body: Value) -> Outcome {
        self.exchange(&self.request("PUT", path, JSON, &body.to_string()), |_| ())
    }

    pub fn post(&self, path: &str, body: Value) -> Outcome<Value> {
        self.send("POST", path, JSON, &body.to_string())
    }

    /// Pulls up to 1,000 notifications and acknowledges them. Returns how many there were.
    pub fn pull_and_acknowledge(&self, consumer: &str) -> Outcome<usize> {
        let pull = self.request("POST", &format!("consumers/{consumer}/pull"), JSON, r#"{"max":1000}"#);
        let (pulled, ids) = self.exchange(&pull, |page| {
            // The benchmarks' records have no `id` that is a string, so each of these is a notification's.
            let ids: Vec<_> = page.split(r#""id":""#).skip(1).filter_map(|rest| rest.split('"').next()).collect();
            (ids.len(), ids.join(r#"",""#))
        })?;
        if pulled == 0 {
            return Ok(0);
        }
        let ack = self.request("POST", &format!("consumers/{consumer}/ack"), JSON, &format!(r#"{{"ids":["{ids}"]}}"#));
        match self.exchange(&ack, |body| number_after(body, r#""acknowledged":"#))? {
            Some(acknowledged) if acknowledged == pulled => Ok(pulled),
            other => Err(format!("{pulled} notifications were pulled, but {other:?} were acknowledged").into()),
        }
    }
}
