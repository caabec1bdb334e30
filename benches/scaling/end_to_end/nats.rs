//! infod beside NATS JetStream, with file storage and `sync_interval: always`, so that both sync before they answer.
//!
//! Both get the same records, one a request over 32 connections, and each record is for one of ten durable consumers.
//! NATS routes by subject and checks no token. infod checks a token, parses the record and matches it against filters.
//!
//! In the first comparison nobody reads the queues. In the second, every event is delivered and acknowledged, with at
//! most 1,000 undelivered. infod then posts to webhooks, one request at a time for each. NATS pushes over one
//! connection for each consumer, with its default of up to 1,000 unacknowledged messages.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::scenarios::{MAX_BACKLOG, Webhooks, ZONES, zone_record};
use crate::harness::consumers::{Consumers, wait_for_backlog};
use crate::harness::gateway::Gateway;
use crate::harness::http;
use crate::harness::load::{CONNECTIONS, Client, Limit, Round, block_on, flood, median_rate, total_events};
use crate::harness::nats::{Connection, can_sync_always, start_server};
use crate::harness::process::{Server, find_or_skip};
use crate::harness::tracker::Tracker;
use crate::timing::take_turns;
use crate::{Outcome, sized};

/// A NATS server with one stream, and a durable consumer for each zone.
struct JetStream(Server);

impl JetStream {
    /// With a tracker, the consumers' messages are pushed to clients that acknowledge them. Without one, they wait.
    fn start(program: &Path, tracker: Option<&Arc<Tracker>>) -> Outcome<Self> {
        let server = start_server(program)?;
        block_on(async {
            let mut admin = Connection::open(&server.address).await?;
            let stream = json!({"name": "events", "subjects": ["zone.*"], "storage": "file"});
            admin.send(&format!("$JS.API.STREAM.CREATE.events {stream}")).await?;
            for zone in 0..ZONES {
                let name = format!("zone-{zone}");
                let mut config =
                    json!({"durable_name": name, "filter_subject": format!("zone.{zone}"), "ack_policy": "explicit"});
                if let Some(tracker) = tracker {
                    let subscriber = Connection::open(&server.address).await?;
                    config["deliver_subject"] = subscriber.inbox.as_str().into();
                    tokio::spawn(subscriber.acknowledge_all(Arc::clone(tracker)));
                }
                let consumer = json!({"stream_name": "events", "config": config});
                admin.send(&format!("$JS.API.CONSUMER.DURABLE.CREATE.events.{name} {consumer}")).await?;
            }
            Ok(())
        })?;
        Ok(Self(server))
    }

    fn publication(serial: usize) -> String {
        format!("zone.{} {}", serial % ZONES, zone_record(serial, ZONES))
    }

    /// How many messages the consumers together have not been sent, or have not acknowledged.
    async fn backlog(&self) -> Outcome<usize> {
        let mut admin = Connection::open(&self.0.address).await?;
        let list: Value = admin.send("$JS.API.CONSUMER.LIST.events").await?.parse()?;
        let consumers = list["consumers"].as_array().ok_or("NATS lists no consumers")?;
        let counts = consumers.iter().flat_map(|consumer| [&consumer["num_pending"], &consumer["num_ack_pending"]]);
        Ok(counts.map(Value::as_u64).sum::<Option<u64>>().ok_or("NATS states no backlog")?.try_into()?)
    }

    fn expect_backlog(&self, expected: usize) -> Outcome {
        wait_for_backlog(expected..=expected, || block_on(self.backlog()))
    }
}

/// Runs a round on infod and one on NATS in turn, prints their rates, and returns how many events each has had.
fn compare_rates(title: &str, mut sides: [&dyn Fn() -> Outcome<Round>; 2]) -> Outcome<[usize; 2]> {
    let rounds = take_turns(sized(5, 1), &mut sides, |side, _| side())?;
    let [infod, nats] = [0, 1].map(|side| median_rate(&rounds[side]));
    println!("  {title}: infod {infod:.0} events a second, NATS {nats:.0}: {:.2} times its rate", infod / nats);
    Ok([0, 1].map(|side| total_events(&rounds[side])))
}

fn durable_publish(program: &Path) -> Outcome {
    let gateway = Gateway::start()?;
    let publisher = gateway.add_source()?;
    let consumers = Consumers::register(&gateway, "zone", ZONES, &json!({}))?;
    consumers.subscribe_by_number()?;
    let nats = JetStream::start(program, None)?;
    let limit = Limit::seconds(1);
    let to_infod = async |serial| publisher.publication(&zone_record(serial, ZONES));
    let to_nats = async |serial| JetStream::publication(serial);
    let on_infod = || block_on(flood::<http::Connection, _>(&publisher.address, limit, &to_infod));
    let on_nats = || block_on(flood::<Connection, _>(&nats.0.address, limit, &to_nats));
    let events = compare_rates("one durable publish a request", [&on_infod, &on_nats])?;
    consumers.expect_backlog(events[0])?;
    nats.expect_backlog(events[1])
}

fn acknowledged_delivery(program: &Path) -> Outcome {
    let webhooks = Webhooks::fast(Gateway::start()?)?;
    let tracker = Tracker::new(MAX_BACKLOG);
    let nats = JetStream::start(program, Some(&tracker))?;
    let limit = Limit::seconds(2);
    let on_nats = || {
        let round = block_on(tracker.publish_and_deliver::<Connection>(
            &[nats.0.address.as_str(); CONNECTIONS],
            limit,
            JetStream::publication,
        ))?;
        nats.expect_backlog(0).map(|()| round)
    };
    compare_rates("publish to acknowledged delivery", [&|| webhooks.round(limit), &on_nats]).map(drop)
}

pub fn run() -> Outcome {
    let Some(program) = find_or_skip("nats-server") else { return Ok(()) };
    if !can_sync_always(&program)? {
        println!("  skipped: `sync_interval` needs nats-server 2.10 or later");
        return Ok(());
    }
    durable_publish(&program)?;
    acknowledged_delivery(&program)
}
