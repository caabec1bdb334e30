//! One event to a request over HTTP, each with a token and one match: beside a bare handler, and while subscriptions come and go.

use std::cell::Cell;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::try_join_all;
use infod::bench::SOURCE;
use serde_json::json;

use crate::gateway::Gateway;
use crate::load::{CONNECTIONS, Connection, flood, request, runtime};
use crate::timing::compare;
use crate::workloads::records::THRESHOLDS;
use crate::workloads::{PUBLISHER, Workload};
use crate::{Outcome, sized};

const CHURN: u32 = 100;
/// So that one change that waits does not hold up the next.
const CHURNERS: u32 = 10;

/// A gateway with its subscriptions, and a round's requests.
fn scene() -> Outcome<(Gateway, Vec<String>)> {
    let subscriptions = sized(10_000, 100);
    let mut random = Rng::with_seed(1);
    let entries = THRESHOLDS.setting().into_iter().chain((0..subscriptions).map(|number| THRESHOLDS.entry(number)));
    let gateway = Gateway::on(Gateway::folder_with(entries)?, "")?;
    let line = format!("POST /v1/data-sources/{SOURCE}/events");
    let token = gateway.token(&format!("--sub {PUBLISHER} --role publisher"))?;
    let bodies = (0..sized(300, 1) * CONNECTIONS)
        .map(|serial| THRESHOLDS.record(random.usize(..subscriptions), serial, &mut random));
    let requests = bodies.map(|body| request(&line, &token, "application/json", &body.to_string())).collect();
    Ok((gateway, requests))
}

pub fn beside_a_bare_handler() -> Outcome {
    let (gateway, requests) = scene()?;
    let bare = Gateway::bare()?;
    let runtime = runtime()?;
    let round = |server: &Gateway| runtime.block_on(flood(&server.url, &requests));
    let [own, peers] = compare(sized(11, 1), [&mut |_| round(&gateway), &mut |_| round(&bare)])?;
    println!(
        "  infod {:.0} requests a second, the bare handler {:.0}: {:.2} of its rate (target: 0.5)",
        1e6 / own,
        1e6 / peers,
        peers / own
    );
    Ok(())
}

pub fn under_churn() -> Outcome {
    let (gateway, requests) = scene()?;
    let runtime = runtime()?;
    let token = gateway.token("--sub owner0 --role subscriber")?;
    let come_and_gone = Cell::new(0);
    let mut seconds = 0.0;
    let churn = async |lane: u32| -> Outcome {
        let mut connection = Connection::open(&gateway.url).await?;
        let mut due = Instant::now() + lane * Duration::from_secs(1) / CHURN;
        loop {
            tokio::time::sleep_until(due.into()).await;
            let path = format!("/v1/subscriptions/passing-{lane}-{}", come_and_gone.get());
            let fields = json!({"consumers": ["c0"], "filter": format!("sensor = '{path}' AND value > 50")});
            connection.send(&request(&format!("PUT {path}"), &token, "application/json", &fields.to_string())).await?;
            connection.send(&request(&format!("DELETE {path}"), &token, "application/json", "")).await?;
            come_and_gone.set(come_and_gone.get() + 1);
            due += CHURNERS * Duration::from_secs(1) / CHURN;
        }
    };
    let mut busy = |_| {
        let started = Instant::now();
        let round = async {
            tokio::select! {
            sent = flood(&gateway.url, &requests) => sent,
            churned = try_join_all((0..CHURNERS).map(&churn)) => churned.map(|_| 0),
            }
        };
        runtime.block_on(round).inspect(|_| seconds += started.elapsed().as_secs_f64())
    };
    let [quiet, busy] = compare(sized(11, 1), [&mut |_| runtime.block_on(flood(&gateway.url, &requests)), &mut busy])?;
    println!(
        "  {:.0} events a second when quiet, {:.0} while {:.0} subscriptions a second are made and deleted: {:.0}% (target: 80%)",
        1e6 / quiet,
        1e6 / busy,
        come_and_gone.get() as f64 / seconds,
        100.0 * quiet / busy
    );
    Ok(())
}
