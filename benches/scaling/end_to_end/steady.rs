//! The gateway's resident memory under the sustained load of the part `webhooks`, which should stay level.
//!
//! Caches and the allocator grow at first. So the last third of the run is compared with the middle third.

use super::scenarios::Webhooks;
use crate::harness::gateway::Gateway;
use crate::harness::load::Limit;
use crate::timing::median;
use crate::{Outcome, sized};

pub fn run() -> Outcome {
    let webhooks = Webhooks::fast(Gateway::start()?)?;
    let server = &webhooks.gateway.server;
    let mut events = 0;
    let mut thirds = Vec::new();
    for name in ["first", "middle", "last"] {
        let mut samples = Vec::new();
        for _ in 0..sized(5, 1) {
            events += webhooks.round(Limit::seconds(2))?.events;
            samples.push(server.resident_mebibytes());
        }
        let resident = median(samples);
        println!("  {resident:.1} MiB in the {name} third, up to {events} events delivered");
        thirds.push(resident);
    }
    let peak = server.peak_mebibytes();
    println!(
        "  the last third has {:.2} times the middle one (target: level); the peak is {peak:.1} MiB",
        thirds[2] / thirds[1]
    );
    Ok(())
}
