//! A database that changes under a running gateway. `tests/python/test_faults.py` has the faults that need a server of
//! their own.

use std::sync::atomic::{AtomicBool, Ordering};

use sqlx::{Connection, Executor};

use crate::harness::*;

const LATER_MIGRATION: &str = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
    SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";

fn wait_for_readiness(gateway: &Gateway, status: u16) {
    eventually("a change of readiness", || (gateway.anonymous().get("/readyz").status == status).then_some(()));
}

fn publish_once_it_can(user: &Client, n: u64) {
    eventually("a 202", || (user.publish("s", JSON, json!({"n": n}).to_string()).status == 202).then_some(()));
}

/// A gateway with the source `s`, whose events all go to the consumer `c`.
fn scene() -> (Gateway, Client) {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({})).ok();
    (gateway, user)
}

/// Changes a setting of the gateway's Postgres database, and ends its connections. On SQLite it returns `false`.
fn alter_database(gateway: &Gateway, change: &str) -> bool {
    let Some(server) = Database::server() else { return false };
    let name = gateway.database_url().rsplit('/').next().unwrap().split('?').next().unwrap().to_owned();
    Database::run(&server, &format!("ALTER DATABASE {name} {change}")).unwrap();
    let terminate = format!("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'");
    Database::run(&server, &terminate).unwrap();
    true
}

#[test]
fn a_gateway_loads_the_registry_again_if_its_last_position_means_another_change() {
    let (gateway, user) = scene();
    let other_history = "BEGIN; UPDATE entries SET id = 'other' WHERE kind = 'subscription'; \
        UPDATE registry_history SET stamp = stamp / 2; UPDATE log_head SET registry_stamp = registry_stamp / 2; COMMIT";
    Database::run(&gateway.database_url(), other_history).unwrap();
    publish_once_it_can(&user, 1);
    assert_eq!(user.got("c", "/subscription"), json!(["other"]));
}

#[test]
fn a_gateway_loads_the_registry_again_if_it_has_gone_on_from_another_history() {
    let (gateway, user) = scene();
    let other_history = "BEGIN; UPDATE entries SET id = 'other', position = position + 1 WHERE kind = 'subscription'; \
        UPDATE registry_history SET position = position + 1 WHERE position = (SELECT registry_position FROM log_head); \
        UPDATE log_head SET position = position + 1, registry_position = registry_position + 1; COMMIT";
    Database::run(&gateway.database_url(), other_history).unwrap();
    publish_once_it_can(&user, 1);
    assert_eq!(user.got("c", "/subscription"), json!(["other"]));
}

#[test]
fn publishing_goes_on_through_a_compatible_migration() {
    let (gateway, user) = scene();
    user.enter("data-sources/keyed", json!({"key": "n"}));
    let tables = ["log_head", "entries", "segments", "intake", "chunks", "queues", "records", "holdings", "receipts"];
    let lock = if Database::server().is_some() { "BEGIN; LOCK TABLE compatible_migrations" } else { "BEGIN IMMEDIATE" };
    let columns = tables.map(|table| format!("ALTER TABLE {table} ADD COLUMN later TEXT")).join("; ");
    let migration =
        format!("{lock}; INSERT INTO compatible_migrations VALUES (9999, 13); {columns}; {LATER_MIGRATION}; COMMIT");
    let publish = |n: u64| {
        let source = if n.is_multiple_of(2) { "s" } else { "keyed" };
        user.with_header("Idempotency-Key", &n.to_string()).report(source, json!({"n": n}));
    };
    (0..10).for_each(publish);
    let is_migrated = AtomicBool::new(false);
    let count = std::thread::scope(|scope| {
        let publisher = scope.spawn(|| (10..).take_while(|_| !is_migrated.load(Ordering::SeqCst)).map(publish).count());
        // As a gateway does, it tries again if it loses a deadlock.
        let run = || Database::run(&gateway.database_url(), &migration);
        let outcome = run().or_else(|_| run()).or_else(|_| run());
        is_migrated.store(true, Ordering::SeqCst);
        outcome.unwrap();
        10 + publisher.join().unwrap() as u64
    });
    (count..count + 10).for_each(publish);
    // A gateway of the earlier version can also still be started.
    assert_eq!(gateway.twin().user("user").got("c", "/data/n"), Value::from_iter(0..count + 10));
}

#[test]
fn a_gateway_that_meets_a_schema_it_cannot_serve_is_not_ready_and_writes_nothing() {
    let (gateway, user) = scene();
    user.report("s", json!({"n": 1}));
    Database::run(&gateway.database_url(), LATER_MIGRATION).unwrap();
    user.publish("s", JSON, r#"{"n": 2}"#).refused(503, "later version");
    user.put("/v1/consumers/d", json!({})).refused(503, "later version");
    gateway.anonymous().get("/readyz").refused(503, "later version");
    gateway.anonymous().get("/healthz").ok();

    Database::run(&gateway.database_url(), "DELETE FROM _sqlx_migrations WHERE version = 9999").unwrap();
    wait_for_readiness(&gateway, 200);
    assert_eq!(user.got("c", "/data/n"), json!([1]));
    assert_eq!(user.get("/v1/consumers/d").status, 404);
}

#[test]
fn format_4_is_not_migrated_while_one_of_its_gateways_is_connected() {
    let mut gateway = Gateway::start();
    gateway.kill();
    let url = gateway.database_url();
    Database::run(&url, "DELETE FROM _sqlx_migrations WHERE version > 4").unwrap();
    let _connections = runtime().block_on(async {
        if Database::server().is_some() {
            let mut connection = sqlx::PgConnection::connect(&url).await.unwrap();
            connection.execute(sqlx::raw_sql(r#"LISTEN "infod_queues""#)).await.unwrap();
            return (Some(connection), None);
        }
        let mut connection = sqlx::SqliteConnection::connect(&url).await.unwrap();
        connection.execute(sqlx::raw_sql("SELECT * FROM log_head")).await.unwrap();
        (None, Some(connection))
    });
    let run = gateway.serving().output().unwrap();
    let message = String::from_utf8_lossy(&run.stderr);
    assert!(!run.status.success() && message.contains("stop all gateways of the earlier version"), "{message}");
}

#[test]
fn a_gateway_is_not_ready_while_its_database_is_read_only() {
    let (gateway, user) = scene();
    if !alter_database(&gateway, "SET default_transaction_read_only = on") {
        return;
    }
    eventually("the cause", || gateway.anonymous().get("/readyz").text.contains("read-only").then_some(()));
    assert_eq!(user.publish("s", JSON, "{}").status, 503);
    let name = gateway.database_url().rsplit('/').next().unwrap().to_owned();
    Database::run(&Database::server().unwrap(), &format!("ALTER DATABASE {name} RESET ALL")).unwrap();
    wait_for_readiness(&gateway, 200);
    publish_once_it_can(&user, 1);
}

#[test]
fn the_metrics_say_that_the_database_is_away() {
    let (gateway, _) = scene();
    if !alter_database(&gateway, "ALLOW_CONNECTIONS false") {
        return;
    }
    let metrics = gateway.admin().get("/metrics");
    assert!(metrics.status == 200 && metrics.text.contains("\ninfod_database_up 0\n"), "{}", metrics.text);
    assert_eq!(gateway.user("user").get("/metrics").status, 403);
}

#[test]
fn a_bound_that_drops_the_oldest_does_not_deadlock_with_the_sender() {
    let gateway = Gateway::posting("10ms");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    user.source("s");
    let delivery = json!({"backlog": {"limit": 5, "policy": "drop_oldest"}});
    user.enter("consumers/c", json!({"endpoint": {"url": receiver.url}, "delivery": delivery}));
    user.enter("subscriptions/c", json!({"consumers": ["c"]}));
    let is_cut = || user.get("/v1/consumers/c/queue").ok()["dropped"].as_u64();
    let mut totals = std::collections::BTreeSet::new();
    eventually("several cuts", || {
        user.report("s", (0..200).map(|n| json!({"n": n})).collect());
        totals.insert(is_cut());
        (totals.len() > 4).then_some(())
    });
    user.report("s", json!({"n": "last"}));
    eventually("the last event", || receiver.requests().iter().any(|it| it.body.contains("last")).then_some(()));
    assert!(!gateway.log().contains("the database failed"), "{}", gateway.log());
}
