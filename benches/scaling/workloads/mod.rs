//! Seeded workloads. Each has a million distinct subscriptions, and events that match as many of the first thousand as of all.

pub mod deep;
mod graphs;
pub mod lubm;
pub mod records;
pub mod situations;

use std::ops::Range;

use fastrand::Rng;
pub use graphs::{Convoys, KnownPosts, Shapes};
use infod::bench::{Core, Entry, Matched, Sent};
use serde_json::Value;

use crate::{Outcome, sized};

/// Each has one consumer.
const OWNERS: usize = 100;
pub const PUBLISHER: &str = "publisher";

/// As long as one that the gateway picks.
pub fn id(number: usize) -> String {
    format!("00000000-0000-7000-8000-{number:012}")
}

/// Three digits to the base of 100, a different set for each number below a million.
fn scattered(number: usize) -> [usize; 3] {
    let scattered = number * 618_033 % 1_000_000;
    [scattered % 100, scattered / 100 % 100, scattered / 10_000]
}

pub trait Workload: Sync {
    fn name(&self) -> &'static str;

    fn knowledge(&self) -> Vec<Entry> {
        Vec::new()
    }

    /// Its fields, but for its consumers.
    fn subscription(&self, number: usize) -> Value;

    /// An event that is meant for one subscription. No two serial numbers give the same.
    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent>;

    /// Whether an event matches its aim and nothing else.
    fn is_exact(&self) -> bool {
        true
    }

    /// All that the subscriptions need.
    fn setting(&self) -> Vec<Entry> {
        let consumers = (0..OWNERS).map(|owner| Entry::consumer(format!("c{owner}"), format!("owner{owner}")));
        self.knowledge().into_iter().chain([Entry::source(PUBLISHER)]).chain(consumers).collect()
    }

    fn entry(&self, number: usize) -> Entry {
        let mut fields = self.subscription(number);
        fields["consumers"] = [format!("c{}", number % OWNERS)].into_iter().collect();
        Entry::subscription(id(number), format!("owner{}", number % OWNERS), fields)
    }

    fn subscribe(&self, core: &mut Core, numbers: Range<usize>) -> Outcome {
        for first in numbers.clone().step_by(10_000) {
            core.add(&(first..numbers.end.min(first + 10_000)).map(|number| self.entry(number)).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn core(&self, subscriptions: usize) -> Outcome<Core> {
        let mut core = Core::new(self.setting())?;
        self.subscribe(&mut core, 0..subscriptions).map(|()| core)
    }

    /// Each is aimed at any of the subscriptions, and what it matches is checked.
    fn events(&self, core: &Core, subscriptions: usize, count: usize) -> Outcome<Vec<Sent>> {
        let mut aims = Rng::with_seed(1);
        let mut random = Rng::with_seed(2);
        let event = |serial| {
            let aim = aims.usize(..subscriptions);
            let sent = self.event(aim, serial, &mut random)?;
            let matched = core.publish(&sent)?;
            if self.is_exact() && matched.subscriptions().ne([id(aim).as_str()]) {
                return Err(format!("{}: event {serial} does not match just its aim", self.name()).into());
            }
            if serial < sized(3, 1) {
                check(core, &matched, subscriptions).map_err(|error| format!("{}: {error}", self.name()))?;
            }
            Ok(sent)
        };
        (0..count).map(event).collect()
    }
}

/// The textbook matcher judges what the index found, and a thousand subscriptions spread over all.
fn check(core: &Core, matched: &Matched, subscriptions: usize) -> Outcome {
    let sample: Vec<_> = (0..subscriptions).step_by(subscriptions.div_ceil(1000) | 1).map(id).collect();
    let judged: std::collections::BTreeSet<_> =
        sample.iter().map(String::as_str).chain(matched.subscriptions()).collect();
    if core.by_the_textbook(matched, judged.into_iter())?.into_iter().eq(matched.subscriptions()) {
        Ok(())
    } else {
        Err("the textbook matcher disagrees".into())
    }
}
