//! A webhook receiver on loopback, with an endpoint at `/NAME` for any name.

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::routing::post;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::model::{Error, Result, WebhookSecret};

/// A running receiver. It serves in a task of its own, and passes each request on through `requests`.
pub struct WebhookReceiver {
    pub url: String,
    pub requests: mpsc::UnboundedReceiver<ReceivedRequest>,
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
        tokio::spawn(axum::serve(listener, Router::new().route("/{endpoint}", post(receive))).into_future());
        Ok(Self { url, requests })
    }
}
