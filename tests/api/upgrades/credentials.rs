//! Format 4 had its credentials in clear, and stored claims that never lapsed.

use super::Kept;
use super::filling::*;
use crate::harness::*;

#[test]
fn no_clear_copy_of_a_credential_is_left() {
    let Kept { mut gateway, receiver: _receiver, .. } = Kept::open("format-4");
    gateway.kill();
    // A dump would leave out SQLite's free pages and its log.
    let stored = match gateway.database_url().strip_prefix("sqlite://") {
        Some(file) => ["", "-wal"].map(|end| std::fs::read(format!("{file}{end}")).unwrap_or_default()).concat(),
        None => gateway.dump(),
    };
    let stored = String::from_utf8_lossy(&stored);
    let holds = |text: &str| {
        stored.contains(text) || stored.contains(&String::from_iter(text.bytes().map(|byte| format!("{byte:02x}"))))
    };
    assert!(holds("consumer.id <> 'x'"));
    for credential in [SIGNING_SECRET, EARLIER_SIGNING_SECRET, ENDPOINT_CREDENTIAL, PEER_TOKEN, PASSWORD] {
        assert!(!holds(credential), "{credential}");
    }
}

#[test]
fn stored_claims_get_a_whole_lifetime_once_they_can_lapse() {
    let Kept { mut gateway, receiver, .. } = Kept::open("format-4");
    gateway.kill();
    let mut serve = gateway.serving();
    serve.args(["--claims-lifetime", "P7D", "--allow-private", "127.0.0.0/8"]);
    Database::run(&gateway.database_url(), "UPDATE queues SET disabled = 0, leased_until = 0").unwrap();
    let later = crate::command::Serving::start(&mut serve);
    // The consumer's owner has not called.
    eventually("what was queued", || receiver.requests().into_iter().find(|request| request.body.contains("waiting")));
    let admin = later.caller(gateway.admin().token.unwrap());
    assert_eq!(admin.get("/v1/consumers/hook").ok()["warnings"], json!([]));
}
