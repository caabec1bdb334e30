//! Events that are accepted and delivered by webhook, under a sustained load, against an earlier release.
//!
//! 32 connections publish one event a request, and each event goes to one of ten webhooks that answer at once. The
//! publisher is held back while 1,000 events are undelivered, so the rate is one that the gateway can keep up.

use super::scenarios::Webhooks;
use crate::harness::gateway::{Gateway, print_against_baseline};
use crate::harness::load::{Limit, median_rate, total_events};
use crate::timing::take_turns;
use crate::{Outcome, sized};

pub fn run() -> Outcome {
    let mut sides = Gateway::start_with_baseline()?.into_iter().map(Webhooks::fast).collect::<Outcome<Vec<_>>>()?;
    let before = sides[0].gateway.server.usage()?;
    let rounds = take_turns(sized(5, 1), &mut sides, |side, _| side.round(Limit::seconds(2)))?;
    let cpu_seconds = sides[0].gateway.server.usage()?.cpu_seconds - before.cpu_seconds;
    print_against_baseline(&rounds.iter().map(|side| median_rate(side)).collect::<Vec<_>>(), 3);
    println!("  infod takes {:.0} µs of CPU for each event", 1e6 * cpu_seconds / total_events(&rounds[0]) as f64);
    Ok(())
}
