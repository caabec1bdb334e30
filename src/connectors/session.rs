//! What the sessions with all message brokers share: finding a server that answers, and telling that one has failed.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::watch;

use crate::model::{BrokerUrl, Error, Result, Server};
use crate::runtime::outgoing::AddressGuard;

/// How long one server has to accept a connection and its credentials.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Tries each address of each server that the guard allows, in their order, until `connect` succeeds.
pub async fn connect_to_any<'a, T, F: Future<Output = Result<T>>>(
    url: &'a BrokerUrl,
    guard: &AddressGuard,
    connect: impl Fn(&'a Server, SocketAddr) -> F,
) -> Result<T> {
    let mut failures = Vec::new();
    for server in &url.servers {
        let addresses = guard.addresses_of(&server.host, server.port).await;
        let mut failure = addresses.as_ref().err().cloned();
        for address in addresses.into_iter().flatten() {
            failure = Some(match tokio::time::timeout(CONNECT_TIMEOUT, connect(server, address)).await {
                Ok(Ok(session)) => return Ok(session),
                Ok(Err(error)) => error,
                Err(_) => Error::unavailable(format!("it did not answer within {} s", CONNECT_TIMEOUT.as_secs())),
            });
        }
        failures.extend(failure.map(|error| format!("{server}: {error}")));
    }
    Err(Error::unavailable(failures.join("; ")))
}

/// Why a session has failed, once it has. Its clones share that.
#[derive(Clone, Default)]
pub struct Failure(watch::Sender<Option<Error>>);

impl Failure {
    /// Only the first cause counts.
    pub fn set(&self, cause: Error) {
        self.0.send_modify(|first| _ = first.get_or_insert(cause));
    }

    pub async fn wait(&self) -> Error {
        let cause = self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        cause.unwrap_or_else(|| Error::unavailable("the session has ended"))
    }
}
