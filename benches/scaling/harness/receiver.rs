//! Endpoints for webhooks: one that accepts every notification, and one that is down.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::http::Connection;
use super::load::{RUNTIME, block_on};
use super::tracker::Tracker;
use crate::Outcome;

const RESPONSE: &str = "HTTP/1.1 204 No Content\r\n\r\n";

/// Starts an endpoint that answers each request after `delay`, and then reports its event to `tracker` as delivered.
pub fn start_receiver(tracker: &Arc<Tracker>, delay: Duration) -> Outcome<SocketAddr> {
    let listener = block_on(async { Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?) })?;
    let address = listener.local_addr()?;
    let tracker = Arc::clone(tracker);
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream, Arc::clone(&tracker), delay));
        }
    });
    Ok(address)
}

/// Serves one connection until the sender closes it.
async fn answer(stream: TcpStream, tracker: Arc<Tracker>, delay: Duration) -> io::Result<()> {
    let mut connection = Connection::new(stream)?;
    loop {
        let serial = Tracker::serial_of(connection.read().await?.body);
        let arrived = Instant::now();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        connection.write(RESPONSE).await?;
        if let Some(serial) = serial {
            tracker.record_delivery(serial, arrived);
        }
    }
}

/// An address that refuses connections. Its socket is bound and does not listen, so no other server can take the port.
pub struct DeadEndpoint {
    _socket: TcpSocket,
    pub address: SocketAddr,
}

impl DeadEndpoint {
    pub fn reserve() -> Outcome<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self { address: socket.local_addr()?, _socket: socket })
    }
}

/// The fields of a consumer whose notifications are posted to `address`.
pub fn webhook(address: SocketAddr) -> Value {
    json!({"endpoint": {"url": format!("http://{address}/")}})
}
