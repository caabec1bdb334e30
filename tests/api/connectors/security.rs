//! Signing in to brokers, and TLS.

use std::process::Command;

use async_nats::ConnectOptions;

use super::*;
use crate::harness::buses::{Mosquitto, Nats, free_port};

/// Gives the connection `bus` these credentials, and returns the error of its test.
fn refusal(gateway: &Gateway, url: &str, credentials: Value) -> String {
    let admin = gateway.admin();
    admin.enter("admin/connections/bus", json!({"url": url, "credentials": credentials, "users": ["ann"]}));
    admin.post("/v1/admin/connections/bus/test", json!({})).ok()["error"].as_str().unwrap_or_default().to_owned()
}

/// An event goes out over the connection `bus`, and comes in again through another source.
fn assert_round_trip<B: Bus>(gateway: &Gateway) {
    let ann = gateway.user("ann");
    listen::<B>(&ann, json!({}));
    ann.source("posted");
    ann.enter("consumers/out", json!({"endpoint": {"connection": "bus", "topic": B::topic("a")}}));
    ann.enter("subscriptions/out", json!({"sources": ["posted"], "consumers": ["out"]}));
    ann.subscribe("c", json!({"sources": ["s"]})).ok();
    ann.report("posted", json!({"n": 1}));
    assert_eq!(next(&ann, 1, "/data"), json!([{"n": 1}]));
}

fn trusting(server: &Authority, client: &Authority, mut more: Value) -> Value {
    more["authority"] = format!("\u{feff}{}", server.text("ca").replace('\n', "\r\n")).into();
    more["certificate"] = client.text("cert").into();
    more["key"] = client.text("key").into();
    more
}

/// Requires that only the right authority and the right client certificate get through. The right ones stay set.
fn assert_mutual_tls(gateway: &Gateway, url: &str, [server, clients]: [&Authority; 2], sign_in: &Value) {
    assert!(refusal(gateway, url, trusting(clients, clients, sign_in.clone())).contains("certificate"));
    assert_ne!(refusal(gateway, url, trusting(server, server, sign_in.clone())), "");
    assert_eq!(refusal(gateway, url, trusting(server, clients, sign_in.clone())), "");
}

#[test]
#[ignore = "needs mosquitto and its clients"]
fn mqtt_takes_a_password_and_a_client_certificate() {
    let (server, clients) = (Authority::new("server"), Authority::new("clients"));
    let passwords = server.path("passwords");
    assert!(
        Command::new("mosquitto_passwd")
            .args(["-c", "-b", &passwords, "infod", "pässword"])
            .status()
            .unwrap()
            .success()
    );
    let (port, ca, cert, key) = (free_port(), clients.path("ca"), server.path("cert"), server.path("key"));
    let _bus = Mosquitto::with(&format!(
        "listener {port} 127.0.0.1\npassword_file {passwords}\ncafile {ca}\ncertfile {cert}\nkeyfile {key}\nrequire_certificate true"
    ));
    let gateway = Gateway::posting("1s");
    // The first server is not there.
    let url = format!("mqtt+tls://127.0.0.1:{},127.0.0.1:{port}", free_port());
    let wrong = trusting(&server, &clients, json!({"username": "infod", "password": "wrong"}));
    assert!(refusal(&gateway, &url, wrong).contains("does not accept the credentials"));
    assert_mutual_tls(&gateway, &url, [&server, &clients], &json!({"username": "infod", "password": "pässword"}));
    assert_round_trip::<Mosquitto>(&gateway);
}

#[test]
#[ignore = "needs nats-server"]
fn nats_takes_a_token_and_a_client_certificate() {
    let (server, clients) = (Authority::new("server"), Authority::new("clients"));
    let _ = cryptography().install_default();
    let (ca, cert, key) = (clients.path("ca"), server.path("cert"), server.path("key"));
    let own = [server.path("ca"), clients.path("cert"), clients.path("key")].map(std::path::PathBuf::from);
    let bus = Nats::with(
        &format!(
            "authorization {{ token: right }}\ntls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true, timeout: 20 }}"
        ),
        move || {
            let [ca, cert, key] = own.clone();
            ConnectOptions::with_token("right".to_owned()).add_root_certificates(ca).add_client_certificate(cert, key)
        },
    );
    let gateway = Gateway::posting("1s");
    let url = bus.url().replace("nats", "nats+tls");
    let wrong = trusting(&server, &clients, json!({"token": "wrong"}));
    assert!(refusal(&gateway, &url, wrong).contains("does not accept the credentials"));
    assert_mutual_tls(&gateway, &url, [&server, &clients], &json!({"token": "right"}));
    assert_round_trip::<Nats>(&gateway);
}

#[test]
#[ignore = "needs nats-server"]
fn nats_takes_a_password_which_a_put_without_credentials_keeps() {
    let own = || ConnectOptions::with_user_and_password("infod".to_owned(), "right".to_owned());
    let bus = Nats::with("authorization { user: infod, password: right }", own);
    let gateway = Gateway::posting("1s");
    assert!(refusal(&gateway, &bus.url(), json!({})).contains("does not accept the credentials"));
    assert_eq!(refusal(&gateway, &bus.url(), json!({"username": "infod", "password": "right"})), "");
    assert_eq!(refusal(&gateway, &bus.url(), Value::Null), "");
    assert_round_trip::<Nats>(&gateway.twin());
}

/// The mock cluster has no TLS, so it advertises a proxy that has. It has no SASL either.
#[cfg(feature = "kafka")]
#[test]
#[ignore = "waits for the timeouts of a mock cluster"]
fn kafka_takes_a_client_certificate_and_asks_for_sasl() {
    use crate::harness::buses::Kafka;

    let (server, clients) = (Authority::new("server"), Authority::new("clients"));
    let bus = Kafka::start();
    let plain = bus.url();
    let gateway = Gateway::posting("1s");
    let scram = json!({"username": "infod", "password": "right", "mechanism": "scram-sha-512"});
    assert!(refusal(&gateway, &plain, scram).contains("SASL"));

    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(server.server_config(&clients)));
    let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let _proxy = tokio_util::task::AbortOnDropHandle::new(runtime().spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            let (handshake, broker) = (acceptor.accept(caller), plain.replace("kafka://", ""));
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut tokio::net::TcpStream::connect(broker).await?)
                    .await
            });
        }
    }));
    bus.advertise(address);
    assert_mutual_tls(&gateway, &format!("kafka+tls://{address}"), [&server, &clients], &json!({}));
    assert_round_trip::<Kafka>(&gateway);
}
