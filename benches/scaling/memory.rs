//! Starting with a million subscriptions, what they hold in memory, and that neither events nor a wide fan-out add much.

use std::time::{Duration, Instant};

use fastrand::Rng;
use infod::bench::{Entry, SOURCE};
use serde_json::json;

use crate::gateway::{Gateway, mebibytes};
use crate::workloads::records::{THRESHOLDS, Topics};
use crate::workloads::{Convoys, PUBLISHER, Workload};
use crate::{Outcome, sized};

/// Of this process, in MiB.
pub fn resident() -> f64 {
    mebibytes("self", "VmRSS").unwrap_or(f64::NAN)
}

/// The seconds until it listens, and the MiB that it then has resident.
fn started(workload: &dyn Workload, subscriptions: usize) -> Outcome<(f64, f64)> {
    let folder = Gateway::folder_with(
        workload.setting().into_iter().chain((0..subscriptions).map(|number| workload.entry(number))),
    )?;
    let began = Instant::now();
    let gateway = Gateway::on(folder, "")?;
    let seconds = began.elapsed().as_secs_f64();
    // The allocator takes a moment to give back what the start has freed.
    std::thread::sleep(Duration::from_secs(sized(3, 0) as u64));
    Ok((seconds, gateway.mebibytes("VmRSS").unwrap_or(f64::NAN)))
}

pub fn start() -> Outcome {
    println!("  targets: at most 12 times, under a minute, and under 1,024 bytes");
    let sizes = [sized(100_000, 20), sized(1_000_000, 200)];
    for workload in [&THRESHOLDS as &dyn Workload, &Convoys, &Topics] {
        let (short, less) = started(workload, sizes[0])?;
        let (long, more) = started(workload, sizes[1])?;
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

/// Each event brings IRIs that no other has. Its commit is left out, as ten million of those would measure the disk.
pub fn level() -> Outcome {
    let subscriptions = sized(10_000, 100);
    let tenth = sized(1_000_000, 10);
    let core = Convoys.core(subscriptions)?;
    let publish = |serials: std::ops::Range<usize>| {
        let mut random = Rng::with_seed(serials.start as u64);
        serials.into_iter().all(|serial| {
            Convoys
                .event(random.usize(..subscriptions), serial, &mut random)
                .is_ok_and(|sent| core.publish(&sent).is_ok_and(|it| it.subscriptions().count() == 1))
        })
    };
    for first in (0..10).map(|part| part * tenth) {
        let middle = first + tenth / 2;
        let is_sound = std::thread::scope(|threads| {
            let other = threads.spawn(|| publish(middle..first + tenth));
            publish(first..middle) && other.join().unwrap_or(false)
        });
        if !is_sound {
            return Err("an event did not match just its aim".into());
        }
        if [0, 4 * tenth, 9 * tenth].contains(&first) {
            println!("  {:.1} MiB after {} events", resident(), first + tenth);
        }
    }
    Ok(())
}

/// One event of a mebibyte, whole and as a selection of 4 KiB that each notification has a copy of.
pub fn fan_out() -> Outcome {
    let consumers = sized(100_000, 50);
    for (what, extras) in [("whole", json!(null)), ("selected", json!({"select": ["summary"]}))] {
        let entries = (0..consumers).map(|number| Entry::consumer(format!("c{number}"), PUBLISHER.to_owned()));
        let all =
            Entry::subscription("all".to_owned(), PUBLISHER.to_owned(), json!({"consumers": "*", "extras": extras}));
        let gateway = Gateway::on(Gateway::folder_with(entries.chain([Entry::source(PUBLISHER), all]))?, "")?;
        let caller = gateway.caller(&format!("--sub {PUBLISHER} --role publisher consumer"))?;
        let before = gateway.mebibytes("VmRSS").unwrap_or(f64::NAN);
        let began = Instant::now();
        caller.post(
            &format!("data-sources/{SOURCE}/events"),
            json!({"summary": "s".repeat(4 << 10), "text": "t".repeat(1 << 20)}),
        )?;
        let seconds = began.elapsed().as_secs_f64();
        let peak = gateway.mebibytes("VmHWM").unwrap_or(f64::NAN);
        if caller.post(&format!("consumers/c{}/pull", consumers - 1), json!({}))?["items"][0].is_null() {
            return Err("the last consumer got nothing".into());
        }
        println!(
            "  {what:>8} to {consumers} consumers: {seconds:.1} s, from {before:.0} MiB to a peak of {peak:.0} MiB"
        );
    }
    Ok(())
}
