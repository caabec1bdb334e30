use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Value, eventually, runtime};

#[derive(Clone)]
pub struct Request {
    pub headers: HeaderMap,
    pub body: String,
    pub status: u16,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

/// A webhook endpoint on loopback.
pub struct Receiver {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    /// `None` keeps requests waiting.
    status: watch::Sender<Option<u16>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Receiver {
    pub fn answering(status: Option<u16>) -> Self {
        let (requests, (status, answers)) = (Arc::new(Mutex::new(Vec::new())), watch::channel(status));
        let seen = Arc::clone(&requests);
        let receive = async move |headers: HeaderMap, body: String| {
            let status = answers.clone().wait_for(Option::is_some).await.map_or(500, |status| status.unwrap());
            seen.lock().unwrap().push(Request { headers, body, status });
            (StatusCode::from_u16(status).unwrap(), [(LOCATION, "/elsewhere")])
        };
        let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let server = runtime().spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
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
