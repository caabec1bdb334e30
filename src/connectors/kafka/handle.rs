//! Makes the library's clients. Each connects only to addresses that the guard allows, whatever a cluster advertises.
//!
//! librdkafka has a hook for that, `connect_cb`, which the crate `rdkafka` does not offer. So a client is made without
//! any brokers, is given the hook, and only then learns where to connect.

use std::ffi::{CString, c_char, c_int, c_void};
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Deref;
use std::sync::{Mutex, PoisonError};

use rdkafka::bindings::{rd_kafka_brokers_add, rd_kafka_conf, rd_kafka_conf_set_connect_cb};
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::connectors::tls::without_bom;
use crate::model::{Connection, Credentials, Error, Result, SaslMechanism, excerpt};
use crate::runtime::outgoing::AddressGuard;

/// What all clients of one connection are made with.
#[derive(Clone)]
pub struct Settings {
    config: ClientConfig,
    servers: String,
    guard: AddressGuard,
}

/// The part of a client's context that decides on its network connections, and notes why they fail.
pub struct Network {
    guard: AddressGuard,
    last_failure: Mutex<Option<String>>,
}

impl Network {
    /// Keeps the reason for a failure, unless it only sums up others.
    pub fn note(&self, error: &KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            // The rest tells of the library's own states.
            let reason = reason.split(" (after ").next().unwrap_or(reason);
            *self.last_failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(excerpt(reason, 300));
        }
    }

    /// The error of a request, with what is known of its cause.
    pub fn explain(&self, error: KafkaError) -> Error {
        let cause = self.last_failure.lock().unwrap_or_else(PoisonError::into_inner).take();
        Error::unavailable(cause.unwrap_or_else(|| describe(&error)))
    }
}

/// An error in the library's words for users, without its names in code.
pub fn describe(error: &KafkaError) -> String {
    let text = error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string());
    text.split_once(" (").map_or(&*text, |(_, words)| words.trim_end_matches(')')).to_owned()
}

/// Connects a socket for the library, if the guard allows the address. Returns an `errno`.
///
/// # Safety
///
/// `address` points to `length` bytes of a socket address, and `context` to a `C`.
unsafe extern "C" fn connect_if_allowed<C: AsRef<Network>>(
    socket: c_int,
    address: *const libc::sockaddr,
    length: c_int,
    _: *const c_char,
    context: *mut c_void,
) -> c_int {
    // SAFETY: by this function's contract. An address has the size and layout that its family says.
    let (network, ip) = unsafe {
        let ip: IpAddr = match c_int::from((*address).sa_family) {
            libc::AF_INET => {
                Ipv4Addr::from(u32::from_be(address.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr))
                    .into()
            }
            libc::AF_INET6 => address.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr.into(),
            _ => return libc::EAFNOSUPPORT,
        };
        ((*context.cast::<C>()).as_ref(), ip)
    };
    if network.guard.check(ip).is_err() {
        return libc::EACCES;
    }
    // SAFETY: the arguments are the ones that the library would give.
    if unsafe { libc::connect(socket, address, length.cast_unsigned()) } == 0 {
        return 0;
    }
    std::io::Error::last_os_error().raw_os_error().filter(|code| *code != libc::EINPROGRESS).unwrap_or(0)
}

impl Settings {
    pub fn new(connection: &Connection, guard: &AddressGuard) -> Self {
        let Credentials { username, password, mechanism, certificate, key, authority, .. } =
            connection.credentials.clone().unwrap_or_default();
        let mut config = ClientConfig::new();
        let protocol = match (username.is_some(), connection.url.uses_tls) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        config.set("security.protocol", protocol).set("client.id", "infod").set_log_level(RDKafkaLogLevel::Emerg);
        config.set("socket.keepalive.enable", "true").set("socket.nagle.disable", "true");
        config.set("reconnect.backoff.max.ms", "2000").set("enable.metrics.push", "false");
        if let Some((username, password)) = username.zip(password) {
            let mechanism = match mechanism {
                None | Some(SaslMechanism::Plain) => "PLAIN",
                Some(SaslMechanism::ScramSha256) => "SCRAM-SHA-256",
                Some(SaslMechanism::ScramSha512) => "SCRAM-SHA-512",
            };
            config.set("sasl.mechanism", mechanism).set("sasl.username", username).set("sasl.password", password);
        }
        for (name, pem) in [("ssl.certificate.pem", certificate), ("ssl.key.pem", key), ("ssl.ca.pem", authority)] {
            pem.inspect(|pem| _ = config.set(name, without_bom(pem)));
        }
        let servers = Vec::from_iter(connection.url.servers.iter().map(ToString::to_string)).join(",");
        Self { config, servers, guard: guard.clone() }
    }

    pub fn network(&self) -> Network {
        Network { guard: self.guard.clone(), last_failure: Mutex::default() }
    }

    /// Makes a consumer or a producer with further `properties`. `client` gives its inner client.
    pub fn create<C: ClientContext + AsRef<Network>, T: FromClientConfigAndContext<C>>(
        &self,
        properties: &[(&str, &str)],
        context: C,
        client: impl Fn(&T) -> &Client<C>,
    ) -> Result<T> {
        let mut config = self.config.clone();
        properties.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        let created: T = config.create_with_context(context).map_err(|error| match error {
            KafkaError::ClientCreation(reason) => Error::invalid(reason),
            // The other errors quote a value.
            _ => Error::invalid("the `credentials` hold a character that cannot be sent"),
        })?;
        let servers = CString::new(&*self.servers).map_err(Error::internal)?;
        let native = client(&created).native_ptr();
        // SAFETY: the client is alive. Only the threads of brokers read the hook, and there are none before the second
        // call. The crate sets the library's opaque pointer to the client's context, which outlives those threads.
        unsafe {
            rd_kafka_conf_set_connect_cb(rd_kafka_conf(native).cast_mut(), Some(connect_if_allowed::<C>));
            rd_kafka_brokers_add(native, servers.as_ptr());
        }
        Ok(created)
    }
}

/// A client that is dropped on a thread of its own, as that waits for the library's threads.
pub struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only when it is dropped")
    }
}

impl<T: Send + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        let _ = std::thread::Builder::new().spawn(move || drop(client));
    }
}
