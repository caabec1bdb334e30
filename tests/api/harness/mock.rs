use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use tokio_util::task::AbortOnDropHandle;

use super::{eventually, runtime};

/// A request that a [`Mock`] has had.
#[derive(Clone)]
pub struct Call {
    pub head: Parts,
    pub body: String,
}

impl Call {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.head.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// A web server on loopback whose answers a test makes.
pub struct Mock {
    /// Without a path.
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Mock {
    pub fn start<R: IntoResponse>(answer: impl FnMut(&Call) -> R + Send + 'static) -> Self {
        Self::at("127.0.0.1", answer)
    }

    pub fn at<R: IntoResponse>(ip: &str, answer: impl FnMut(&Call) -> R + Send + 'static) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let (seen, answer) = (Arc::clone(&calls), Arc::new(Mutex::new(answer)));
        let receive = async move |head: Parts, body: Bytes| {
            let call = Call { head, body: String::from_utf8_lossy(&body).into_owned() };
            let response = answer.lock().unwrap()(&call).into_response();
            seen.lock().unwrap().push(call);
            response
        };
        let listener = runtime().block_on(tokio::net::TcpListener::bind((ip, 0))).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = runtime().spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        Self { url, calls, _server: AbortOnDropHandle::new(server) }
    }

    /// Waits until there have been at least `count`.
    #[track_caller]
    pub fn calls(&self, count: usize) -> Vec<Call> {
        eventually("requests", || Some(self.calls.lock().unwrap().clone()).filter(|all| all.len() >= count))
    }
}
