//! One endpoint that answers in 80 ms, with a `delivery.concurrency` of 64 against the default of 1.
//!
//! A round has 30 events for each request that may be in flight, so that both sides take about equally long. It is
//! timed from the first publication to the last delivery.

use std::time::Duration;

use serde_json::json;

use super::scenarios::Webhooks;
use crate::harness::gateway::Gateway;
use crate::harness::load::{Limit, median_rate};
use crate::timing::take_turns;
use crate::{Outcome, sized};

const RESPONSE_TIME: Duration = Duration::from_millis(80);
const CONCURRENCY: usize = 64;

pub fn run() -> Outcome {
    let side = |concurrency: usize| {
        let webhooks = Webhooks::new(Gateway::start()?, 1, RESPONSE_TIME, Some(json!({"concurrency": concurrency})))?;
        Outcome::Ok((webhooks, Limit::requests(sized(30, 1) * concurrency)))
    };
    let mut sides = [side(1)?, side(CONCURRENCY)?];
    let rounds = take_turns(sized(5, 1), &mut sides, |(webhooks, limit), _| webhooks.round(*limit))?;
    let [one, many] = [0, 1].map(|side| median_rate(&rounds[side]));
    println!("  {one:.1} notifications a second with a concurrency of 1, and {many:.0} with {CONCURRENCY}");
    println!("  that is {:.1} times as many (target: at least 50)", many / one);
    Ok(())
}
