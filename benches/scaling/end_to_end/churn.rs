//! The load of the part `http`, with and without 100 subscriptions a second being created and deleted.

use serde_json::json;

use super::scenarios::ManyFilters;
use crate::Outcome;
use crate::harness::caller::JSON;
use crate::harness::churn::{ChurnRates, publish_under_churn};
use crate::harness::load::total_events;

pub fn run() -> Outcome {
    let ManyFilters { gateway, consumers, requests } = ManyFilters::start()?;
    let come_and_go = |number| {
        let (owner, path) = (consumers.owner(0), format!("subscriptions/passing-{number}"));
        let fields =
            json!({"consumers": [consumers.id(0)], "filter": format!("sensor = 'passing-{number}' AND value > 50")});
        vec![owner.request("PUT", &path, JSON, &fields.to_string()), owner.request("DELETE", &path, JSON, "")]
    };
    let ChurnRates { quiet, busy, changes, rounds } =
        publish_under_churn(&gateway.server.address, &requests, &come_and_go)?;
    consumers.expect_backlog(total_events(&rounds))?;
    println!("  {quiet:.0} events a second alone, and {busy:.0} while {changes:.0} subscriptions a second come and go");
    println!("  the changes cost {:.1}% of the throughput (target: at most 10%)", 100.0 * (1.0 - busy / quiet));
    Ok(())
}
