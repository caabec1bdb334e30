//! The resident memory over ten million events, each with IRIs that no other has. It should stay level.
//!
//! The events are parsed, reasoned over and matched in this process. They are not committed, because ten million
//! commits would measure the disk. The part `steady` measures a whole gateway.

use fastrand::Rng;

use crate::harness::procfs::resident_mebibytes;
use crate::workloads::{Convoys, Workload};
use crate::{Outcome, sized};

pub fn run() -> Outcome {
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
            return Err("an event did not match exactly one subscription".into());
        }
        if [0, 4 * tenth, 9 * tenth].contains(&first) {
            println!("  {:.1} MiB after {} events", resident_mebibytes(std::process::id()), first + tenth);
        }
    }
    Ok(())
}
