use std::io::Read;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::header::{LOCATION, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Value, eventually, runtime};

#[derive(Clone)]
pub struct Request {
    pub headers: HeaderMap,
    /// Decompressed.
    pub body: String,
    pub bytes: Bytes,

    pub status: u16,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn is_signed_with(&self, secret: &Value) -> bool {
        let key = STANDARD.decode(secret.as_str().unwrap().strip_prefix("whsec_").unwrap()).unwrap();
        let signed = format!("{}.{}.{}", self.header("webhook-id"), self.header("webhook-timestamp"), self.body);
        let signature =
            Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(signed).finalize().into_bytes();
        self.header("webhook-signature").split(' ').any(|given| given == format!("v1,{}", STANDARD.encode(signature)))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

/// A webhook endpoint on loopback. It refuses a body with the word `poison`, and asks for an hour's rest with a 429.
pub struct Receiver {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    /// `None` keeps requests waiting.
    status: watch::Sender<Option<u16>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Receiver {
    pub fn answering(status: Option<u16>) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (status, answers) = watch::channel(status);
        let seen = Arc::clone(&requests);
        let receive = async move |headers: HeaderMap, bytes: Bytes| {
            let mut body = String::from_utf8_lossy(&bytes).into_owned();
            if headers.contains_key("content-encoding") {
                body.clear();
                flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut body).unwrap();
            }
            let status = answers.clone().wait_for(Option::is_some).await.map_or(500, |status| status.unwrap());
            let status = if body.contains("poison") { 422 } else { status };
            let answer = format!("answering {status} to {:?} {}", headers.get("authorization"), "x".repeat(100_000));
            seen.lock().unwrap().push(Request { headers, body, bytes, status });
            let rest = (status == 429).then_some([(RETRY_AFTER, "3600")]);
            (
                StatusCode::from_u16(status).unwrap(),
                [(LOCATION, "/elsewhere")],
                rest,
                if status < 300 { String::new() } else { answer },
            )
        };
        let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let server = runtime().spawn(
            axum::serve(listener, Router::new().fallback(receive).layer(axum::extract::DefaultBodyLimit::disable()))
                .into_future(),
        );
        Self { url, requests, status, server }
    }

    pub fn answer(&self, status: u16) {
        self.status.send_replace(Some(status));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Waits until at least `count` requests have had this answer.
    #[track_caller]
    pub fn answered(&self, status: u16, count: usize) -> Vec<Request> {
        eventually("deliveries", || {
            let requests: Vec<_> = self.requests().into_iter().filter(|request| request.status == status).collect();
            (requests.len() >= count).then_some(requests)
        })
    }

    #[track_caller]
    pub fn event_ids(&self, count: usize) -> Vec<String> {
        self.answered(200, count).iter().map(|request| request.json()["eventid"].as_str().unwrap().to_owned()).collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.abort();
    }
}
