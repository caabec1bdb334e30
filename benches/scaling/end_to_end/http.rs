//! One event and one match a request, over 32 connections, beside the [bare handler](crate::harness::bare).
//!
//! Both sides get the same requests. Besides their rates, this compares the bytes that they write for each event.

use super::scenarios::ManyFilters;
use crate::harness::bare;
use crate::harness::http::flood_with;
use crate::harness::load::{Limit, block_on, median_rate, total_events};
use crate::harness::process::Usage;
use crate::timing::take_turns;
use crate::{Outcome, sized};

pub fn run() -> Outcome {
    let ManyFilters { gateway, consumers, requests } = ManyFilters::start()?;
    let bare = bare::start(None)?;
    let mut sides = [&gateway.server, &bare].map(|server| (server, Usage::default()));
    let rounds = take_turns(sized(9, 1), &mut sides, |(server, usage), _| {
        // The usage is read for each turn, because on Postgres both sides write to one write-ahead log.
        let before = server.usage()?;
        let round = block_on(flood_with(&server.address, Limit::seconds(1), &requests))?;
        usage.add_period(before, server.usage()?);
        Ok(round)
    })?;
    let events = [0, 1].map(|side| total_events(&rounds[side]));
    consumers.expect_backlog(events[0])?;
    bare::expect_rows(&bare, events[1])?;

    let rates = [0, 1].map(|side| median_rate(&rounds[side]));
    let bytes = [0, 1].map(|side| sides[side].1.database_bytes / events[side] as f64);
    for (side, name) in ["infod", "the bare handler"].into_iter().enumerate() {
        let Usage { cpu_seconds, log_bytes, .. } = sides[side].1;
        println!(
            "  {name:>16}: {:.0} events a second; for each, {:.0} µs of CPU, {:.0} bytes written and {:.0} logged",
            rates[side],
            1e6 * cpu_seconds / events[side] as f64,
            bytes[side],
            log_bytes / events[side] as f64
        );
    }
    println!("  infod has {:.2} of the bare handler's rate (target: at least 0.5)", rates[0] / rates[1]);
    println!("  infod writes {:.1} times its bytes (target: at most 4)", bytes[0] / bytes[1]);
    Ok(())
}
