//! The time to start a gateway with 100,000 subscriptions and with a million, and the memory that they take.

use std::time::{Duration, Instant};

use crate::harness::gateway::Gateway;
use crate::workloads::records::{THRESHOLDS, Topics};
use crate::workloads::{Convoys, Workload};
use crate::{Outcome, sized};

/// The seconds until a gateway listens, and the MiB that it then has resident.
fn measure_start(workload: &dyn Workload, subscriptions: usize) -> Outcome<(f64, f64)> {
    let entries = workload.setting().into_iter().chain((0..subscriptions).map(|number| workload.entry(number)));
    let storage = Gateway::storage_with(entries)?;
    let began = Instant::now();
    let gateway = Gateway::start_on(storage)?;
    let seconds = began.elapsed().as_secs_f64();
    // The allocator takes a moment to give back what the start has freed.
    std::thread::sleep(Duration::from_secs(sized(3, 0) as u64));
    Ok((seconds, gateway.server.resident_mebibytes()))
}

pub fn run() -> Outcome {
    println!("  targets: at most 12 times, under a minute, and under 1,024 bytes");
    let sizes = [sized(100_000, 2), sized(1_000_000, 20)];
    // The workloads differ only in their subscriptions, which the part `scaling` tests too. So a test takes only one.
    for workload in [&THRESHOLDS as &dyn Workload, &Convoys, &Topics].into_iter().take(sized(3, 1)) {
        let (short, less) = measure_start(workload, sizes[0])?;
        let (long, more) = measure_start(workload, sizes[1])?;
        println!(
            "  {:<24} {short:.1} s with {}, {long:.1} s with {}: {:.1} times; {less:.0} and {more:.0} MiB: {:.0} bytes for each one more",
            workload.name(),
            sizes[0],
            sizes[1],
            long / short,
            (more - less) * 1048576.0 / (sizes[1] - sizes[0]) as f64
        );
    }
    Ok(())
}
