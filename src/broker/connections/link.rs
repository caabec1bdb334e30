//! One version of one connection, kept open: it connects, waits for the session to fail, and connects again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use super::connector::{Acknowledgement, Client, Connector};
use crate::broker::delivery::{BrokerRoute, Message, SendReport};
use crate::model::{Connection, Entry, Error, Position, Result};

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// The pauses between tries of something that keeps failing. They double, and start again after a long try.
pub struct Backoff {
    next: Duration,
    last_try: Instant,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { next: MIN_BACKOFF, last_try: Instant::now() }
    }
}

impl Backoff {
    pub async fn wait(&mut self) {
        if self.last_try.elapsed() > 4 * MAX_BACKOFF {
            self.next = MIN_BACKOFF;
        }
        tokio::time::sleep(self.next.mul_f64(1.0 - fastrand::f64() / 4.0)).await;
        *self = Self { next: (2 * self.next).min(MAX_BACKOFF), last_try: Instant::now() };
    }
}

/// The outcome of the last try to connect, or `None` during the first.
pub type LinkState = Option<Result<Arc<dyn Client>>>;

/// Dropping it closes the session.
pub struct Link {
    pub version: Position,
    state: watch::Receiver<LinkState>,
    /// Set when the link comes up after it was down.
    has_recovered: Arc<AtomicBool>,
    /// Messages take their turns on it, in the order of their arrival.
    sending: Mutex<()>,
    _task: AbortOnDropHandle<()>,
}

pub async fn connect(connector: &Result<Arc<dyn Connector>>, connection: &Connection) -> Result<Arc<dyn Client>> {
    connection.check_credentials_kept()?;
    connector.clone()?.connect(connection).await
}

impl Link {
    pub fn open(connector: Result<Arc<dyn Connector>>, entry: Arc<Entry<Connection>>) -> Self {
        let (states, state) = watch::channel(LinkState::None);
        let version = entry.meta.position;
        let has_recovered = Arc::new(AtomicBool::new(false));
        let recovered = Arc::clone(&has_recovered);
        let keep_open = async move {
            let mut backoff = Backoff::default();
            loop {
                let error = match connect(&connector, &entry.spec).await {
                    Ok(client) => {
                        let before = states.send_replace(Some(Ok(Arc::clone(&client))));
                        recovered.fetch_or(before.is_some(), Ordering::Relaxed);
                        client.failed().await
                    }
                    Err(error) => error,
                };
                if !matches!(states.send_replace(Some(Err(error.clone()))), Some(Err(_))) {
                    tracing::warn!(connection = %entry.meta.id, %error, "a connection is down");
                }
                backoff.wait().await;
            }
        };
        let task = AbortOnDropHandle::new(tokio::spawn(keep_open));
        Self { version, state, has_recovered, sending: Mutex::default(), _task: task }
    }

    pub fn state(&self) -> LinkState {
        self.state.borrow().clone()
    }

    /// Whether the link has come up again since this was last asked.
    pub fn take_recovery(&self) -> bool {
        self.has_recovered.swap(false, Ordering::Relaxed)
    }

    /// The session, or why there is none. It waits only for the first try to connect.
    pub async fn client(&self) -> Result<Arc<dyn Client>> {
        let mut state = self.state();
        if state.is_none() {
            state = self.state.clone().wait_for(Option::is_some).await.ok().and_then(|state| state.clone());
        }
        let client = state.unwrap_or_else(|| Err(Error::unavailable("it is closed")));
        client.map_err(|error| Error::unavailable(format!("the connection is down: {error}")))
    }

    /// Returns once the message has its place in the order of sending.
    pub async fn publish(&self, route: &BrokerRoute, message: &Message) -> Acknowledgement {
        let _turn = self.sending.lock().await;
        match self.client().await {
            Ok(client) => client.publish(route, message).await,
            Err(error) => std::future::ready(SendReport::unsent(error)).boxed(),
        }
    }
}
