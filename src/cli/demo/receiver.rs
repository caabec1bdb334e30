//! Webhook endpoints, at `/NAME` for any name.

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::routing::post;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::model::WebhookSecret;
use crate::model::{Error, Result};

pub struct Receiver {
    pub url: String,
    pub arrivals: mpsc::UnboundedReceiver<Arrival>,
}

pub struct Arrival {
    pub endpoint: String,
    pub consumer: String,
    pub notification: Value,
    pub body: Bytes,
    headers: HeaderMap,
}

impl Arrival {
    pub fn is_signed_with(&self, secret: &WebhookSecret) -> bool {
        let header = |name| self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let expected = secret.sign(header("webhook-id"), header("webhook-timestamp"), &self.body);
        header("webhook-signature").split(' ').any(|signature| signature == expected)
    }
}

impl Receiver {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(Error::internal)?;
        let url = format!("http://{}", listener.local_addr().map_err(Error::internal)?);
        let (sender, arrivals) = mpsc::unbounded_channel();
        let receive = async move |Path(endpoint), headers, body: Bytes| {
            let notification: Value = serde_json::from_slice(&body).unwrap_or_default();
            let consumer = notification["consumer"].as_str().unwrap_or_default().to_owned();
            drop(sender.send(Arrival { endpoint, consumer, notification, body, headers }));
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/{endpoint}", post(receive))).into_future());
        Ok(Self { url, arrivals })
    }
}
