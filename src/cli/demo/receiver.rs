//! A web server on loopback, with a webhook endpoint at `/NAME` and a feed at `/feeds/NAME` for any name.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::model::{Content, Error, Result, WebhookSecret};

/// A running receiver. It serves in a task of its own, and passes each request on through `requests`.
pub struct WebhookReceiver {
    pub url: String,
    pub requests: mpsc::UnboundedReceiver<ReceivedRequest>,
    feeds: Arc<Mutex<BTreeMap<String, Feed>>>,
}

struct Feed {
    content: Content,
    /// It is dropped when the content is first fetched.
    unfetched: Option<oneshot::Sender<()>>,
}

/// One request that the receiver got.
pub struct ReceivedRequest {
    pub endpoint: String,
    pub consumer: String,
    pub notification: Value,
    pub body: Bytes,
    headers: HeaderMap,
}

impl ReceivedRequest {
    /// Verifies the request's Standard Webhooks signature.
    pub fn is_signed_with(&self, secret: &WebhookSecret) -> bool {
        let header = |name| self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let expected = secret.sign(header("webhook-id"), header("webhook-timestamp"), &self.body);
        header("webhook-signature").split(' ').any(|signature| signature == expected)
    }
}

impl WebhookReceiver {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(Error::internal)?;
        let url = format!("http://{}", listener.local_addr().map_err(Error::internal)?);
        let (sender, requests) = mpsc::unbounded_channel();
        let receive = async move |Path(endpoint), headers, body: Bytes| {
            let notification: Value = serde_json::from_slice(&body).unwrap_or_default();
            let consumer = notification["consumer"].as_str().unwrap_or_default().to_owned();
            drop(sender.send(ReceivedRequest { endpoint, consumer, notification, body, headers }));
        };
        let feeds = Arc::new(Mutex::new(BTreeMap::<String, Feed>::new()));
        let served = Arc::clone(&feeds);
        let fetch = async move |Path(name): Path<String>| {
            let mut feeds = served.lock().unwrap_or_else(PoisonError::into_inner);
            let Some(Feed { content, unfetched }) = feeds.get_mut(&name) else {
                return StatusCode::NO_CONTENT.into_response();
            };
            *unfetched = None;
            ([(CONTENT_TYPE, content.media_type.clone())], content.bytes.clone()).into_response()
        };
        let router = Router::new().route("/{endpoint}", post(receive)).route("/feeds/{name}", get(fetch));
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { url, requests, feeds })
    }

    pub fn feed_url(&self, name: &str) -> String {
        format!("{}/feeds/{name}", self.url)
    }

    /// Gives a feed new content, and returns once that has been fetched.
    pub async fn serve(&self, name: &str, content: Content) {
        let (unfetched, fetched) = oneshot::channel();
        let feed = Feed { content, unfetched: Some(unfetched) };
        self.feeds.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned(), feed);
        let _ = fetched.await;
    }
}
