//! Several gateways on one Postgres, against one, and what an event costs that database.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::json;

use super::scenarios::{Webhooks, ZONES, zone_record};
use crate::harness::caller::JSON;
use crate::harness::consumers::Consumers;
use crate::harness::database::Postgres;
use crate::harness::delay::delayed;
use crate::harness::gateway::Gateway;
use crate::harness::http::Connection;
use crate::harness::load::{CONNECTIONS, Limit, Round, block_on, flood_over, median_rate, total_events};
use crate::timing::take_turns;
use crate::{Outcome, sized};

const DELAY: Duration = Duration::from_millis(5);

pub fn run() -> Outcome {
    let Some(database) = Postgres::create()? else {
        println!("  skipped: BENCH_DATABASE_URL is not set");
        return Ok(());
    };
    behind_a_network(&database)?;
    on_shared_cores()?;
    cost_to_the_database()
}

/// The address for each connection, if every gateway gets `each` of them.
fn connections<'a>(gateways: impl IntoIterator<Item = &'a Gateway>, each: usize) -> Vec<&'a str> {
    gateways.into_iter().flat_map(|gateway| vec![gateway.server.address.as_str(); each]).collect()
}

/// Each event goes to one of ten queues, which are not pulled.
fn behind_a_network(database: &Postgres) -> Outcome {
    let url = delayed(&database.url(), DELAY)?;
    let first = Gateway::start_at(&url, None)?;
    let publisher = first.add_source()?;
    let consumers = Consumers::register(&first, "zone", ZONES, &json!({}))?;
    consumers.subscribe_by_number()?;
    let others = (0..3).map(|_| Gateway::start_at(&url, Some(&first))).collect::<Outcome<Vec<_>>>()?;
    let requests: Vec<_> = (0..ZONES).map(|serial| publisher.publication(&zone_record(serial, ZONES))).collect();

    let mut sides = [connections([&first], CONNECTIONS), connections(others.iter().chain([&first]), CONNECTIONS)];
    let rounds = take_turns(sized(5, 1), &mut sides, |addresses, _| {
        let request = async |number| &requests[number % ZONES];
        block_on(flood_over::<Connection, _>(addresses, Limit::seconds(2), request))
    })?;
    consumers.expect_backlog(rounds.iter().map(|side| total_events(side)).sum())?;
    let [one, four] = [0, 1].map(|side| median_rate(&rounds[side]));
    println!("  with {DELAY:?} more for each round trip, one gateway: {one:.0} events a second; four: {four:.0}");
    println!("  ratio {:.2} (target: 3)", four / one);
    with_keyed_sources(&first, &sides)
}

/// Each gateway has a keyed source of its own, and every event changes a record.
fn with_keyed_sources(gateway: &Gateway, sides: &[Vec<&str>; 2]) -> Outcome {
    let user = gateway.caller("--sub user --role publisher")?;
    (0..4).try_for_each(|source| user.put(&format!("data-sources/keyed{source}"), json!({"key": "id"})).map(drop))?;
    let mut sides = sides.clone();
    let rounds = take_turns(sized(3, 1), &mut sides, |addresses, _| {
        let flood = async |(source, addresses): (usize, &[&str])| {
            let path = format!("data-sources/keyed{source}/events");
            let request = async |number| {
                let record = json!({"id": number % 1000, "zone": number % ZONES, "version": fastrand::u32(..)});
                user.request("POST", &path, JSON, &record.to_string())
            };
            flood_over::<Connection, _>(addresses, Limit::seconds(2), request).await
        };
        let rounds = block_on(try_join_all(addresses.chunks(CONNECTIONS).enumerate().map(flood)))?;
        let elapsed = rounds.iter().map(|round| round.elapsed).max().unwrap_or_default();
        Ok(Round { events: total_events(&rounds), elapsed })
    })?;
    let [one, four] = [0, 1].map(|side| median_rate(&rounds[side]));
    println!("  the same with a keyed source each: {one:.0} and {four:.0}, a ratio of {:.2}", four / one);
    Ok(())
}

/// Each event is delivered to one of ten webhooks. The gateways share the connections.
fn on_shared_cores() -> Outcome {
    let alone = Webhooks::fast(Gateway::start()?)?;
    let paired = Webhooks::fast(Gateway::start()?)?;
    let url = paired.gateway.server.storage.database_url().ok_or("the gateway is not on Postgres")?;
    let second = Gateway::start_at(&url, Some(&paired.gateway))?;
    let mut sides = [
        (&alone, connections([&alone.gateway], CONNECTIONS)),
        (&paired, connections([&paired.gateway, &second], CONNECTIONS / 2)),
    ];
    let rounds =
        take_turns(sized(5, 1), &mut sides, |(side, addresses), _| side.round_over(addresses, Limit::seconds(2)))?;
    let [one, two] = [0, 1].map(|side| median_rate(&rounds[side]));
    println!("  delivered by webhook, one gateway: {one:.0} events a second; two: {two:.0}");
    println!("  ratio {:.2} (target: 0.9)", two / one);
    Ok(())
}

fn cost_to_the_database() -> Outcome {
    let webhooks = Webhooks::fast(Gateway::start()?)?;
    let gateway = &webhooks.gateway;
    let database = gateway.server.storage.postgres().ok_or("the gateway is not on Postgres")?;
    let cost = |name: &str, round: &dyn Fn() -> Outcome<Round>| -> Outcome {
        round()?;
        let before = [database.cpu_seconds()?, database.wal_bytes()?];
        let events = round()?.events as f64;
        let [micros, bytes] = [1e6 * (database.cpu_seconds()? - before[0]), database.wal_bytes()? - before[1]];
        println!(
            "  {name}: {:.0} µs of Postgres's CPU and {:.0} bytes of its log for each event",
            micros / events,
            bytes / events
        );
        Ok(())
    };
    cost("single events, delivered by webhook", &|| webhooks.round(Limit::seconds(3)))?;

    let user = gateway.caller("--sub user --role publisher subscriber consumer")?;
    user.put("consumers/pulled", json!({}))?;
    for (source, fields) in [("plain", json!({})), ("keyed", json!({"key": "id"}))] {
        user.put(&format!("data-sources/{source}"), fields)?;
        user.put(&format!("subscriptions/{source}"), json!({"consumers": ["pulled"], "sources": [source]}))?;
        cost(&format!("{source} batches of 1,000, pulled and acknowledged"), &|| {
            let started = std::time::Instant::now();
            let mut events = 0;
            for _ in 0..sized(30, 1) {
                let version = fastrand::u64(..1 << 40);
                let records = (0..sized(1000, 2)).map(|id| json!({"id": id, "version": version, "site": "north"}));
                user.post(&format!("data-sources/{source}/events"), records.collect())?;
                events += user.pull_and_acknowledge("pulled")?;
            }
            Ok(Round { events, elapsed: started.elapsed() })
        })?;
    }
    Ok(())
}
