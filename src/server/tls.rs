//! TLS on the listener.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::serve::Listener;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::model::{Error, Result};
use crate::runtime::outgoing::{cryptography, read_file};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The files are read again this often, so that a renewed certificate needs no restart.
const REREAD_INTERVAL: Duration = Duration::from_secs(1);

pub struct TlsFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
    /// If set, a client must show a certificate that chains to one of the authorities in this file.
    pub client_authorities: Option<PathBuf>,
}

#[derive(PartialEq)]
struct Pem {
    chain: Vec<u8>,
    key: Vec<u8>,
    client_authorities: Option<Vec<u8>>,
}

fn certificates(pem: &[u8], flag: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| Error::invalid(format!("{flag} has no certificate in PEM")))
}

impl TlsFiles {
    fn read(&self) -> Result<Pem> {
        Ok(Pem {
            chain: read_file(&self.chain, "--tls-cert")?,
            key: read_file(&self.key, "--tls-key")?,
            client_authorities: self
                .client_authorities
                .as_deref()
                .map(|path| read_file(path, "--tls-client-ca"))
                .transpose()?,
        })
    }
}

impl Pem {
    fn acceptor(&self) -> Result<TlsAcceptor> {
        let verifier = match &self.client_authorities {
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(pem, "--tls-client-ca")?);
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography().into()).build();
                verifier.map_err(|error| Error::invalid(error).within("--tls-client-ca"))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| Error::invalid("--tls-key has no unencrypted key in PEM"))?;
        let builder = ServerConfig::builder_with_provider(cryptography().into()).with_safe_default_protocol_versions();
        let builder = builder.map_err(Error::internal)?.with_client_cert_verifier(verifier);
        let mut config = builder
            .with_single_cert(certificates(&self.chain, "--tls-cert")?, key)
            .map_err(|error| Error::invalid(format!("--tls-cert and --tls-key cannot be used together: {error}")))?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

pub struct Tls {
    files: TlsFiles,
    pem: Pem,
    read: Instant,
    acceptor: TlsAcceptor,
}

impl Tls {
    pub fn load(files: TlsFiles) -> Result<Self> {
        let pem = files.read()?;
        Ok(Self { acceptor: pem.acceptor()?, files, pem, read: Instant::now() })
    }

    /// The acceptor for the files as they are now. While they are half replaced, the last good ones stay in use.
    fn current(&mut self) -> TlsAcceptor {
        if self.read.elapsed() > REREAD_INTERVAL {
            self.read = Instant::now();
            if let Some(pem) = self.files.read().ok().filter(|pem| *pem != self.pem) {
                match pem.acceptor() {
                    Ok(acceptor) => self.acceptor = acceptor,
                    Err(error) => tracing::warn!(%error, "the changed TLS files are not used"),
                }
                self.pem = pem;
            }
        }
        self.acceptor.clone()
    }

    pub fn on(self, tcp: TcpListener) -> TlsListener {
        TlsListener { tcp, tls: self, handshakes: JoinSet::new() }
    }
}

pub struct TlsListener {
    tcp: TcpListener,
    tls: Tls,
    /// Each handshake runs in a task of its own, so that a slow client holds up no other.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    let _ = stream.set_nodelay(true);
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.tls.current().accept(stream));
                    self.handshakes.spawn(async move {
                        let failed = |error: &std::io::Error| tracing::info!(%peer, %error, "a TLS handshake failed");
                        Some((handshake.await.ok()?.inspect_err(failed).ok()?, peer))
                    });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
