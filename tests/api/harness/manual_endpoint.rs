use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Value, eventually, runtime};

/// A request that waits for its answer.
pub struct HeldRequest {
    pub body: Value,
    reply: oneshot::Sender<Response>,
}

impl HeldRequest {
    /// The field `n` of the record that it carries.
    pub fn number(&self) -> u64 {
        self.body["data"]["n"].as_u64().unwrap()
    }

    pub fn answer(self, status: u16) {
        self.reply.send(StatusCode::from_u16(status).unwrap().into_response()).unwrap();
    }

    pub fn answer_with_retry_after(self, status: u16, seconds: u32) {
        let response = (StatusCode::from_u16(status).unwrap(), [("retry-after", seconds.to_string())]);
        self.reply.send(response.into_response()).unwrap();
    }
}

/// A webhook endpoint on loopback whose requests the test answers one by one, in any order.
pub struct ManualEndpoint {
    pub url: String,
    held: Arc<Mutex<Vec<HeldRequest>>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl ManualEndpoint {
    pub fn start() -> Self {
        let held = Arc::new(Mutex::new(Vec::new()));
        let arrived = Arc::clone(&held);
        let receive = async move |bytes: Bytes| {
            let (reply, response) = oneshot::channel();
            arrived.lock().unwrap().push(HeldRequest { body: serde_json::from_slice(&bytes).unwrap(), reply });
            response.await.unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
        };
        let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let server = runtime().spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
        Self { url, held, server }
    }

    /// Waits until at least `count` requests have come, and takes all that have.
    #[track_caller]
    pub fn take(&self, count: usize) -> Vec<HeldRequest> {
        eventually("requests", || {
            let mut held = self.held.lock().unwrap();
            (held.len() >= count).then(|| std::mem::take(&mut *held))
        })
    }

    /// Waits for a request, which must be the only one.
    #[track_caller]
    pub fn next(&self) -> HeldRequest {
        let mut requests = self.take(1);
        assert_eq!(requests.len(), 1);
        requests.remove(0)
    }
}

impl Drop for ManualEndpoint {
    fn drop(&mut self) {
        self.server.abort();
    }
}
