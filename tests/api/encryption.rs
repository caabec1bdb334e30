//! Credentials in the database: that they are unreadable there, and the life of their key.

use std::process::Command;

use tempfile::TempDir;

use crate::command::{Serving, infod, outcome};
use crate::harness::*;

const OTHER: &str = "another-key-0123456789abcdef-0123456";
const PASSWORD: &str = "Nightjar-password";

/// A data folder and a database, on which gateways start with any keys.
struct Installation {
    folder: TempDir,
    database: Option<Database>,
}

/// A gateway with an administrator's client.
struct Running {
    admin: Client,
    _process: Serving,
}

impl Installation {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), database: Database::create() }
    }

    fn serving(&self, keys: &str) -> Command {
        let flags = format!("serve --listen 127.0.0.1:0 --allow-private 127.0.0.0/8 {keys}");
        let mut command = infod(self.folder.path(), flags.trim_end());
        command.args(self.database.iter().flat_map(|database| ["--database-url".to_owned(), database.url()]));
        command
    }

    fn start(&self, keys: &str) -> Running {
        let process = Serving::start(&mut self.serving(keys));
        let secret = keys.split(' ').skip_while(|word| *word != "--jwt-secret").nth(1);
        let mut token = infod(self.folder.path(), "token --sub admin --role admin");
        token.args(secret.into_iter().flat_map(|secret| ["--jwt-secret", secret]));
        Running { admin: process.caller(outcome(token).unwrap()), _process: process }
    }

    fn refusal(&self, keys: &str) -> String {
        outcome(self.serving(keys)).unwrap_err()
    }
}

/// Stores one credential of each kind, all but the signing secrets with the word `Nightjar`. Gives the consumer.
fn store_credentials(admin: &Client, hook: &Receiver) -> Value {
    admin.enter("admin/principals/camera", json!({"roles": ["consumer"]}));
    admin.enter("admin/principals/camera/password", json!({"password": PASSWORD}));
    admin.enter("admin/peers/far", json!({"url": hook.url, "token": "Nightjar-token"}));
    let broker = hook.url.replace("http", "nats").replace("/hook", "");
    admin.enter("admin/connections/bus", json!({"url": broker, "credentials": {"token": "Nightjar-broker"}}));
    let feed = json!({"url": broker.replace("nats", "https"), "every": "PT1H", "headers": {"X-Key": "Nightjar-feed"}});
    admin.enter("data-sources/feed", json!({"input": feed}));
    let endpoint = json!({
        "url": format!("{}?key=Nightjar-query", hook.url), "headers": {"Authorization": "Bearer Nightjar-header"},
        "format": "wsn", "soap": {"reference_parameters": ["<k:Key xmlns:k='urn:k'>Nightjar-parameter</k:Key>"]},
    });
    admin.enter("consumers/c", json!({"endpoint": endpoint, "name": "Kept"}))
}

fn by_password(admin: &Client) -> Reply {
    let mut anonymous = admin.clone();
    anonymous.token = None;
    let token = format!("<UsernameToken><Username>camera</Username><Password>{PASSWORD}</Password></UsernameToken>");
    anonymous.soap_with("/soap", &format!("<Security xmlns='{WSSE}'>{token}</Security>"), "<n:CreatePullPoint/>")
}

#[track_caller]
fn assert_has_credentials(Running { admin, .. }: &Running, consumer: &Value) {
    assert_eq!(admin.get("/v1/consumers/c").ok(), *consumer);
    assert_eq!(admin.get("/v1/admin/peers/far").ok()["warnings"], json!([]));
    by_password(admin).is(200);
}

#[test]
fn a_backup_has_no_credential_and_a_restart_has_them_all() {
    let mut gateway = Gateway::posting("1h");
    let hook = Receiver::answering(Some(500));
    let admin = gateway.admin();
    let old = store_credentials(&admin, &hook)["secret"].clone();
    let new = admin.post("/v1/consumers/c/rotate-secret", json!({})).ok()["secret"].clone();
    // The answer quotes the header.
    admin.post("/v1/consumers/c/ping", json!({})).ok();
    let publisher = reference("b:PublisherReference", &format!("{}?key=Nightjar-publisher", hook.url));
    admin.soap(&format!("<b:RegisterPublisher>{publisher}<b:Demand>true</b:Demand></b:RegisterPublisher>")).is(200);
    let is_subscribe = |request: &Request| request.body.contains("ConsumerReference");
    let subscribe = eventually("the Subscribe", || hook.requests().into_iter().find(is_subscribe));
    let demand_key = texts(&subscribe.body, "Address").concat().rsplit("key=").next().unwrap()[..32].to_owned();

    let dump = String::from_utf8_lossy(&gateway.dump()).into_owned();
    let holds =
        |text: &str| dump.contains(text) || dump.contains(&String::from_iter(text.bytes().map(|b| format!("{b:02x}"))));
    assert!(holds("Kept"));
    for credential in ["Nightjar", &old.as_str().unwrap()[6..], &new.as_str().unwrap()[6..], &demand_key] {
        assert!(!holds(credential), "{credential}");
    }

    let gateway = gateway.twin();
    gateway.admin().post("/v1/consumers/c/ping", json!({})).ok();
    let ping = hook.requests().into_iter().rfind(|request| request.headers.contains_key("webhook-id")).unwrap();
    assert!(ping.is_signed_with(&old) && ping.is_signed_with(&new) && ping.body.contains("Nightjar-parameter"));
    assert_eq!(ping.header("authorization"), "Bearer Nightjar-header");
    by_password(&gateway.admin()).is(200);
}

#[test]
fn a_wrong_key_is_refused_and_the_previous_one_moves_the_database_to_it() {
    let installation = Installation::new();
    let hook = Receiver::answering(Some(200));
    let first = installation.start(&format!("--jwt-secret {SECRET}"));
    let consumer = store_credentials(&first.admin, &hook);
    for keys in [format!("--jwt-secret {OTHER}"), format!("--jwt-secret {OTHER} --previous-key no --lost-key no")] {
        let refusal = installation.refusal(&keys);
        assert!(refusal.contains("--previous-key") && !refusal.contains(OTHER), "{refusal}");
    }

    let moved = installation.start(&format!("--jwt-secret {OTHER} --previous-key {SECRET}"));
    assert_has_credentials(&moved, &consumer);
    assert_eq!(moved.admin.get("/v1/admin/audit?target=encryption-key").items().len(), 1);
    // One that still runs under the old key must not write what the others cannot read.
    first.admin.get("/readyz").refused(503, "restart this one with the new key");
    assert_eq!(first.admin.put("/v1/consumers/d", json!({})).status, 503);

    drop((first, moved));
    assert!(installation.refusal(&format!("--jwt-secret {SECRET}")).contains("--previous-key"));
    assert_has_credentials(&installation.start(&format!("--jwt-secret {OTHER}")), &consumer);
}

#[test]
fn a_key_that_is_given_for_the_first_time_needs_no_previous_one() {
    let installation = Installation::new();
    let hook = Receiver::answering(Some(200));
    let consumer = store_credentials(&installation.start("").admin, &hook);
    assert!(installation.refusal("--encryption-key short").contains("at least 32"));
    let own = "a-key-of-its-own-0123456789abcdef-01";
    for keys in [
        String::new(),
        format!("--jwt-secret {SECRET}"),
        format!("--jwt-secret {SECRET} --encryption-key {own}"),
        format!("--jwt-secret {OTHER} --encryption-key {own}"),
    ] {
        assert_has_credentials(&installation.start(&keys), &consumer);
    }
    assert!(installation.refusal(&format!("--jwt-secret {OTHER}")).contains("--encryption-key"));
}

#[test]
fn a_lost_key_costs_the_credentials_and_nothing_that_is_queued() {
    let installation = Installation::new();
    let hook = Receiver::answering(Some(410));
    let first = installation.start(&format!("--jwt-secret {SECRET}"));
    let old = store_credentials(&first.admin, &hook)["secret"].clone();
    first.admin.source("s");
    first.admin.enter("subscriptions/c", json!({"consumers": ["c"]}));
    first.admin.report("s", json!({"n": 1}));
    eventually("the endpoint's end", || {
        (first.admin.get("/v1/consumers/c/queue").ok()["state"] == "disabled").then_some(())
    });
    drop(first);

    let refusal = installation.refusal(&format!("--jwt-secret {OTHER}"));
    let flag = refusal.split('`').nth(1).unwrap();
    let Running { admin, .. } = &installation.start(&format!("--jwt-secret {OTHER} {flag}"));
    for entry in ["consumers/c", "admin/peers/far", "admin/connections/bus", "data-sources/feed"] {
        let shown = admin.get(&format!("/v1/{entry}")).ok();
        assert!(shown["warnings"][0].as_str().unwrap().contains("lost encryption key"), "{shown}");
    }
    assert_eq!(by_password(admin).status, 401);
    let mended = Receiver::answering(Some(200));
    let new = admin.enter("consumers/c", json!({"endpoint": {"url": mended.url}}))["secret"].clone();
    let delivery = mended.answered(200, 1).remove(0);
    assert!(new != old && delivery.is_signed_with(&new) && delivery.json()["data"]["n"] == 1);
}
