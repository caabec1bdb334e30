//! The time and the peak memory when one event of 1 MiB goes to 100,000 consumers.
//!
//! It is sent once whole, and once through a `select`, which gives each notification 4 KiB of data of its own.

use std::time::Instant;

use infod::bench::{Entry, SOURCE};
use serde_json::json;

use crate::harness::gateway::Gateway;
use crate::workloads::PUBLISHER;
use crate::{Outcome, sized};

pub fn run() -> Outcome {
    let consumers = sized(100_000, 10);
    let event = json!({"summary": "s".repeat(4 << 10), "text": "t".repeat(sized(1 << 20, 8 << 10))});
    for (what, extras) in [("whole", json!(null)), ("selected", json!({"select": ["summary"]}))] {
        let entries = (0..consumers).map(|number| Entry::consumer(format!("c{number}"), PUBLISHER.to_owned()));
        let all =
            Entry::subscription("all".to_owned(), PUBLISHER.to_owned(), json!({"consumers": "*", "extras": extras}));
        let gateway = Gateway::start_on(Gateway::storage_with(entries.chain([Entry::source(PUBLISHER), all]))?)?;
        let caller = gateway.caller(&format!("--sub {PUBLISHER} --role publisher consumer"))?;
        let before = gateway.server.resident_mebibytes();
        let began = Instant::now();
        caller.post(&format!("data-sources/{SOURCE}/events"), event.clone())?;
        let seconds = began.elapsed().as_secs_f64();
        let peak = gateway.server.peak_mebibytes();
        if caller.post(&format!("consumers/c{}/pull", consumers - 1), json!({}))?["items"][0].is_null() {
            return Err("the last consumer got nothing".into());
        }
        println!(
            "  {what:>8} to {consumers} consumers: {seconds:.1} s, from {before:.0} MiB to a peak of {peak:.0} MiB"
        );
    }
    Ok(())
}
