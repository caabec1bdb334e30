//! The latency from publishing to a webhook, at 1,000 events a second to 100 webhooks that answer in 10 ms.
//!
//! There are three sides: a gateway, the [bare handler](crate::harness::bare), and a gateway that also has 1,000 dead
//! endpoints. Each dead endpoint has a backlog, and one event in ten adds to one of those.
//!
//! Events are sent at an even rate, whether or not the responses keep up. An event's latency runs from when it was due
//! to be sent until it reaches the webhook, so a stall counts against every event that it delays.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::harness::bare;
use crate::harness::caller::Caller;
use crate::harness::consumers::Consumers;
use crate::harness::gateway::Gateway;
use crate::harness::http::Connection;
use crate::harness::load::{Client, block_on};
use crate::harness::receiver::{DeadEndpoint, start_receiver, webhook};
use crate::harness::tracker::Tracker;
use crate::timing::{percentile, take_turns};
use crate::{Outcome, sized};

const EVENTS_PER_SECOND: u32 = 1000;
const RESPONSE_TIME: Duration = Duration::from_millis(10);
/// Keeps a stall from using up the process's file descriptors.
const MAX_REQUESTS_IN_FLIGHT: usize = 128;

fn webhooks() -> usize {
    sized(100, 2)
}

fn dead_endpoints() -> usize {
    sized(1000, 1)
}

fn events_in_a_round() -> u32 {
    sized(2 * EVENTS_PER_SECOND as usize, 10) as u32
}

/// The publisher of one side. All sides draw the same events.
struct Publisher {
    caller: Caller,
    idle: Vec<Connection>,
    random: Rng,
}

impl Publisher {
    fn new(caller: Caller) -> Self {
        Self { caller, idle: Vec::new(), random: Rng::with_seed(1) }
    }

    /// Returns each event's latency in milliseconds.
    async fn round(&mut self, tracker: &Tracker) -> Outcome<Vec<f64>> {
        let started = Instant::now();
        let mut in_flight = JoinSet::new();
        let mut due_times = Vec::new();
        for number in 0..events_in_a_round() {
            let due = started + number * Duration::from_secs(1) / EVENTS_PER_SECOND;
            tokio::time::sleep_until(due.into()).await;
            let serial = tracker.next_serial().await;
            due_times.push((serial, due));
            let zone = self.random.usize(..webhooks());
            let dead = self.random.usize(..10 * dead_endpoints());
            let request = self.caller.publication(&json!({"serial": serial, "zone": zone, "dead": dead}).to_string());
            let mut connection = self.take_connection(&mut in_flight).await?;
            in_flight.spawn(async move {
                connection.send(&request).await?;
                Ok(connection)
            });
        }
        for connection in in_flight.join_all().await {
            self.idle.push(connection?);
        }
        tracker.drain().await?;
        let latency = |(serial, due)| {
            let arrival = tracker.arrival(serial).ok_or("an event did not arrive")?;
            Ok(1e3 * arrival.duration_since(due).as_secs_f64())
        };
        due_times.into_iter().map(latency).collect()
    }

    /// Reuses a connection whose request has been answered, or else opens one.
    async fn take_connection(&mut self, in_flight: &mut JoinSet<io::Result<Connection>>) -> Outcome<Connection> {
        let answered = match in_flight.len() < MAX_REQUESTS_IN_FLIGHT {
            true => in_flight.try_join_next(),
            false => in_flight.join_next().await,
        };
        match answered.transpose()?.transpose()?.or_else(|| self.idle.pop()) {
            Some(connection) => Ok(connection),
            None => Ok(Connection::open(&self.caller.address).await?),
        }
    }
}

/// Registers a source and the live webhooks, and returns the source's owner.
fn add_webhooks(gateway: &Gateway, receiver: SocketAddr) -> Outcome<Caller> {
    Consumers::register(gateway, "zone", webhooks(), &webhook(receiver))?.subscribe_by_number()?;
    gateway.add_source()
}

/// Registers the dead endpoints, and queues one event for each.
fn add_dead_endpoints(gateway: &Gateway, publisher: &Caller, endpoint: &DeadEndpoint) -> Outcome {
    let consumers = Consumers::register(gateway, "dead", dead_endpoints(), &webhook(endpoint.address))?;
    consumers.subscribe_by_number()?;
    let events: Value = (0..dead_endpoints()).map(|number| json!({"dead": number})).collect();
    publisher.exchange(&publisher.publication(&events.to_string()), |_| ())?;
    consumers.expect_backlog(dead_endpoints())
}

pub fn run() -> Outcome {
    // The backlog may hold a whole round, so the tracker never holds a publisher back.
    let tracker = Tracker::new(events_in_a_round());
    let receiver = start_receiver(&tracker, RESPONSE_TIME)?;
    let dead_endpoint = DeadEndpoint::reserve()?;
    let bare = bare::start(Some(receiver))?;
    let gateways = [Gateway::start()?, Gateway::start()?];
    let callers =
        [Caller::new(&bare.address, ""), add_webhooks(&gateways[0], receiver)?, add_webhooks(&gateways[1], receiver)?];
    add_dead_endpoints(&gateways[1], &callers[2], &dead_endpoint)?;

    let mut sides = callers.map(Publisher::new);
    // The first round opens the connections, and is not counted.
    let rounds = take_turns(1 + sized(4, 1), &mut sides, |side, _| block_on(side.round(&tracker)))?;
    let [medians, tails] =
        [50, 99].map(|percent| [0, 1, 2].map(|side| percentile(rounds[side][1..].concat(), percent)));
    for (side, name) in ["the bare handler", "infod", "infod with dead endpoints"].into_iter().enumerate() {
        println!("  {name:>25}: {:.1} ms in the median, {:.1} ms at the 99th percentile", medians[side], tails[side]);
    }
    println!("  infod's 99th percentile is {:.2} times the bare handler's (target: at most 1.5)", tails[1] / tails[0]);
    println!(
        "  {} dead endpoints make the median {:.2} times as long, and the 99th percentile {:.2} (target: under 1.1)",
        dead_endpoints(),
        medians[2] / medians[1],
        tails[2] / tails[1]
    );
    Ok(())
}
