use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::harness::*;

impl Authority {
    /// Whether a client that trusts this authority gets an answer, with a certificate from `identity`.
    fn reaches(&self, gateway: &Gateway, identity: Option<&Self>) -> bool {
        let root = reqwest::Certificate::from_pem(self.issuer.pem().as_bytes()).unwrap();
        let _ = cryptography().install_default();
        let mut client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([root]);
        if let Some(authority) = identity {
            let pem = ["cert", "key"].map(|name| std::fs::read(authority.path(name)).unwrap()).concat();
            client = client.identity(reqwest::Identity::from_pem(&pem).unwrap());
        }
        client.build().unwrap().get(format!("{}/healthz", gateway.url)).send().is_ok_and(|reply| reply.status() == 200)
    }
}

#[test]
fn the_listener_serves_tls_past_a_silent_client_and_takes_up_a_renewed_certificate() {
    let first = Authority::new("first");
    let second = Authority::new("second");
    let gateway = Gateway::with(&["--tls-cert", &first.path("cert"), "--tls-key", &first.path("key")]);
    let _silent = TcpStream::connect(gateway.url.strip_prefix("https://").unwrap()).unwrap();
    assert!(first.reaches(&gateway, None) && !second.reaches(&gateway, None));
    assert!(Client::new(&gateway.url.replace("https", "http"), None).try_send("GET", "/healthz", "", "").is_none());

    ["cert", "key"].iter().for_each(|name| _ = std::fs::copy(second.path(name), first.path(name)).unwrap());
    eventually("the new certificate", || second.reaches(&gateway, None).then_some(()));
}

#[test]
fn with_a_client_authority_only_its_certificates_get_in() {
    let server = Authority::new("server");
    let clients = Authority::new("clients");
    let gateway = Gateway::with(&[
        "--tls-cert",
        &server.path("cert"),
        "--tls-key",
        &server.path("key"),
        "--tls-client-ca",
        &clients.path("ca"),
    ]);
    assert_eq!(
        [Some(&clients), Some(&server), None].map(|identity| server.reaches(&gateway, identity)),
        [true, false, false]
    );
}

/// Answers one request of a client with a certificate from `clients`, and gives what it read first.
fn endpoint(own: &Authority, clients: &Authority) -> (String, std::thread::JoinHandle<Option<String>>) {
    let config = Arc::new(own.server_config(clients));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/hook", listener.local_addr().unwrap());
    let serve = move || {
        let mut stream =
            rustls::StreamOwned::new(rustls::ServerConnection::new(config).unwrap(), listener.accept().unwrap().0);
        let mut request = [0; 10];
        stream.read_exact(&mut request).ok()?;
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").ok()?;
        Some(String::from_utf8_lossy(&request).into_owned())
    };
    (url, std::thread::spawn(serve))
}

#[test]
fn an_endpoint_that_offers_http2_gets_it() {
    let partner = Authority::new("partner");
    let builder = rustls::ServerConfig::builder_with_provider(cryptography().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let chain = CertificateDer::from_pem_file(partner.path("cert")).unwrap();
    let mut config =
        builder.with_single_cert(vec![chain], PrivateKeyDer::from_pem_file(partner.path("key")).unwrap()).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/hook", listener.local_addr().unwrap());
    let server = runtime().spawn(async move {
        let (stream, _) = listener.accept().await.unwrap();
        let stream = tokio_rustls::TlsAcceptor::from(Arc::new(config)).accept(stream).await.unwrap();
        let service = TowerToHyperService::new(axum::Router::new().fallback(async |_: axum::body::Bytes| ()));
        let http2 = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        http2.serve_connection(TokioIo::new(stream), service).await
    });

    let gateway = Gateway::with(&["--outgoing-ca", &partner.path("ca"), "--allow-private", "127.0.0.1"]);
    let user = gateway.user("user");
    user.source("s");
    user.enter("consumers/c", json!({"endpoint": {"url": url}}));
    user.report("s?to=c", json!({}));
    assert_eq!(eventually("an attempt", || user.get("/v1/consumers/c/attempts").items().pop())["status"], 200);
    server.abort();
}

#[test]
fn a_webhook_is_reached_with_a_private_authority_and_a_client_certificate_and_not_without() {
    let partner = Authority::new("partner");
    let ours = Authority::new("ours");
    let ca = partner.path("ca");
    let chain = ours.path("cert");
    let key = ours.path("key");
    let flags = ["--outgoing-ca", &ca, "--outgoing-cert", &chain, "--outgoing-key", &key];
    for (flags, expected) in [(&flags[..], Some("POST /hook")), (&flags[..2], None), (&flags[2..], None)] {
        let gateway = Gateway::with(&[flags, &["--allow-private", "127.0.0.1"]].concat());
        let (url, served) = endpoint(&partner, &ours);
        let user = gateway.user("user");
        user.source("s");
        user.enter("consumers/c", json!({"endpoint": {"url": url}}));
        user.report("s?to=c", json!({}));
        assert_eq!(served.join().unwrap().as_deref(), expected, "{flags:?}");
    }
}
