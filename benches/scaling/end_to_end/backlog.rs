//! The rise in the gateway's peak memory while a million notifications queue up for ten endpoints that are down.

use serde_json::{Value, json};

use crate::harness::consumers::Consumers;
use crate::harness::gateway::Gateway;
use crate::harness::receiver::{DeadEndpoint, webhook};
use crate::{Outcome, sized};

const ENDPOINTS: usize = 10;

pub fn run() -> Outcome {
    let batches = sized(1000, 2);
    let batch_size = sized(100, 10);
    let endpoint = DeadEndpoint::reserve()?;
    let gateway = Gateway::start()?;
    let publisher = gateway.add_source()?;
    let consumers = Consumers::register(&gateway, "dead", ENDPOINTS, &webhook(endpoint.address))?;
    consumers.subscribe(ENDPOINTS, |_| "n >= 0".to_owned())?;
    let records: Value = (0..batch_size).map(|n| json!({"n": n, "text": "x".repeat(200)})).collect();
    let batch = publisher.publication(&records.to_string());

    let before = gateway.server.peak_mebibytes();
    for _ in 0..batches {
        publisher.exchange(&batch, |_| ())?;
    }
    let backlog = batches * batch_size * ENDPOINTS;
    consumers.expect_backlog(backlog)?;
    let after = gateway.server.peak_mebibytes();
    println!("  a backlog of {backlog}: peak memory goes from {before:.0} to {after:.0} MiB (target: under 100 more)");
    Ok(())
}
