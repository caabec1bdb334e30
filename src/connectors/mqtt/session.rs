//! One network connection to an MQTT broker, with the task that drives it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use rumqttc::{
    AckMode, AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, MqttOptions, Packet, PersistedAckMode,
    PersistedSession, Publish, SessionStore, SessionStoreError, SessionStoreKey, TlsConfiguration, Transport,
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::connectors::session::{Failure, connect_to_any};
use crate::connectors::tls;
use crate::model::{Connection, Credentials, Error, Result, Server};
use crate::runtime::outgoing::AddressGuard;

const KEEP_ALIVE_SECONDS: u16 = 20;
/// How many messages the broker may send before the first of them is acknowledged.
const MAX_UNACKNOWLEDGED: u16 = 4000;
/// Beyond this, the socket is not read. Nothing else holds back messages of QoS 0.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// Roughly what a message takes in memory, beside its packet.
const MESSAGE_OVERHEAD_BYTES: usize = 256;
/// The protocol's own limit.
const MAX_PACKET_BYTES: usize = 268_435_455;
const NEVER_EXPIRES: u32 = u32::MAX;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Opens sessions with the servers of one connection.
pub struct Dialer {
    connection: Connection,
    tls: Option<Arc<ClientConfig>>,
    guard: AddressGuard,
}

/// Dropping it cuts the network connection.
pub struct Session {
    pub client: AsyncClient,
    pub failure: Failure,
    pub max_packet_bytes: usize,
    /// It is closed when the session has failed. A message counts against the bound until its permit is dropped.
    pub received: mpsc::UnboundedReceiver<(Publish, OwnedSemaphorePermit)>,
    task: AbortOnDropHandle<()>,
}

/// The client's half of a lasting session, which is always empty: an input publishes nothing, and receives at QoS 1.
/// Without it the library would not resume a session that another gateway has begun.
#[derive(Debug)]
struct EmptyStore;

type Stored<'a, T> = BoxFuture<'a, Result<T, SessionStoreError>>;

impl SessionStore for EmptyStore {
    fn load<'a>(&'a self, key: &'a SessionStoreKey) -> Stored<'a, Option<PersistedSession>> {
        let session = PersistedSession {
            format_version: 1,
            client_id: key.client_id().to_owned(),
            clean_start: false,
            session_expiry_interval: Some(NEVER_EXPIRES),
            outgoing_inflight_upper_limit: None,
            ack_mode: PersistedAckMode::Manual,
            last_pkid: 0,
            last_puback: 0,
            replay: Vec::new(),
            incoming_qos2: Vec::new(),
        };
        ready(Ok(Some(session))).boxed()
    }

    fn save<'a>(&'a self, _: &'a SessionStoreKey, _: &'a PersistedSession) -> Stored<'a, ()> {
        ready(Ok(())).boxed()
    }

    fn clear<'a>(&'a self, _: &'a SessionStoreKey) -> Stored<'a, ()> {
        ready(Ok(())).boxed()
    }
}

fn describe(error: ConnectionError) -> Error {
    use ConnectReturnCode::{BadUserNamePassword, NotAuthorized, RefusedProtocolVersion, UnsupportedProtocolVersion};
    Error::unavailable(match error {
        ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized) => {
            "it does not accept the credentials".to_owned()
        }
        ConnectionError::ConnectionRefused(RefusedProtocolVersion | UnsupportedProtocolVersion) => {
            "it does not speak MQTT 5".to_owned()
        }
        ConnectionError::Io(error) => error.to_string(),
        other => other.to_string(),
    })
}

impl Dialer {
    pub fn new(connection: &Connection, guard: &AddressGuard) -> Result<Self> {
        Ok(Self {
            tls: tls::client_config(connection)?.map(Arc::new),
            connection: connection.clone(),
            guard: guard.clone(),
        })
    }

    fn options(&self, client_id: &str, server: &Server, address: SocketAddr) -> MqttOptions {
        let mut options = MqttOptions::new(client_id, (server.name(), server.port));
        // The name is only for TLS. Looking it up again could give an address that the guard has not seen.
        options.set_socket_connector(move |_, _| async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true).map(|()| stream)
        });
        options.set_keep_alive(KEEP_ALIVE_SECONDS);
        if let Some(config) = &self.tls {
            options.set_transport(Transport::tls_with_config(TlsConfiguration::Rustls(Arc::clone(config))));
        }
        match self.connection.credentials.clone().unwrap_or_default() {
            Credentials { username: Some(name), password: Some(password), .. } => {
                options.set_credentials(name, password)
            }
            Credentials { username: Some(name), .. } => options.set_username(name),
            _ => &mut options,
        };
        options
    }

    /// A session that ends with its network connection. It replaces any that the broker keeps under this id.
    pub async fn open_clean(&self, client_id: &str) -> Result<Session> {
        let open = |server, address| Session::open(self.options(client_id, server, address));
        connect_to_any(&self.connection.url, &self.guard, open).await
    }

    /// Resumes or begins a session that the broker keeps, and whose messages are acknowledged by hand.
    pub async fn open_lasting(&self, client_id: &str) -> Result<Session> {
        let open = |server, address| {
            let mut options = self.options(client_id, server, address);
            options
                .set_clean_start(false)
                .set_session_expiry_interval(Some(NEVER_EXPIRES))
                .set_session_store(EmptyStore);
            options.set_ack_mode(AckMode::Manual).set_receive_maximum(Some(MAX_UNACKNOWLEDGED));
            Session::open(options)
        };
        connect_to_any(&self.connection.url, &self.guard, open).await
    }
}

/// Polls until the network connection ends, and returns why it has.
async fn drive(mut events: EventLoop, received: &mpsc::UnboundedSender<(Publish, OwnedSemaphorePermit)>) -> Error {
    let room = Arc::new(Semaphore::new(MAX_WAITING_BYTES));
    loop {
        match events.poll().await {
            Ok(Event::Incoming(Packet::Publish(publish))) => {
                let bytes = (publish.size() + MESSAGE_OVERHEAD_BYTES).min(MAX_WAITING_BYTES);
                if let Ok(permit) = Arc::clone(&room).acquire_many_owned(bytes as u32).await {
                    // If the input is being closed, the broker sends the message again.
                    let _ = received.send((publish, permit));
                }
            }
            Ok(_) => {}
            Err(error) => return describe(error),
        }
    }
}

impl Session {
    async fn open(mut options: MqttOptions) -> Result<Self> {
        // A message over the limit would end the session each time that it is sent. Other options reset the limit.
        options.set_unlimited_incoming_packet_size();
        // What waits to be sent is bounded by the senders' windows, and by the messages that are not acknowledged.
        let (client, mut events) = AsyncClient::builder(options).unbounded().try_build().map_err(Error::invalid)?;
        let limits = loop {
            if let Event::Incoming(Packet::ConnAck(accepted)) = Box::pin(events.poll()).await.map_err(describe)? {
                break accepted.properties;
            }
        };
        if limits.as_ref().is_some_and(|it| it.max_qos == Some(0)) {
            return Err(Error::unavailable("it has only QoS 0, and so acknowledges nothing"));
        }
        let max_packet_bytes =
            limits.and_then(|it| it.max_packet_size).map_or(MAX_PACKET_BYTES, |bytes| bytes as usize);
        let failure = Failure::default();
        let (sender, received) = mpsc::unbounded_channel();
        let of_task = failure.clone();
        let task = tokio::spawn(async move { of_task.set(Box::pin(drive(events, &sender)).await) });
        Ok(Self { client, failure, max_packet_bytes, received, task: AbortOnDropHandle::new(task) })
    }

    /// Sends what is waiting, and disconnects.
    pub async fn close(self) {
        drop(self.received);
        if self.client.disconnect().await.is_ok() {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.task).await;
        }
    }
}
