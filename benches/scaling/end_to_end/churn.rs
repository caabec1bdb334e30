//! The load of the part `http`, with and without 100 subscriptions a second being created and deleted.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use serde_json::json;

use super::scenarios::ManyFilters;
use crate::harness::caller::JSON;
use crate::harness::consumers::Consumers;
use crate::harness::http::{Connection, flood_with};
use crate::harness::load::{Client, Limit, block_on, median_rate, total_events};
use crate::timing::take_turns;
use crate::{Outcome, sized};

const SUBSCRIPTIONS_PER_SECOND: u32 = 100;
/// The changes are spread over several connections, so that a slow one does not delay the next.
const CHURN_CONNECTIONS: u32 = 10;

/// Creates and deletes subscriptions on an even schedule.
struct Churn<'a> {
    consumers: &'a Consumers,
    is_running: Cell<bool>,
    created: Cell<usize>,
}

impl Churn<'_> {
    /// Runs `load` while subscriptions come and go. Each one that is created is also deleted before this returns.
    async fn during<T>(&self, load: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        self.is_running.set(true);
        let load = async { load.await.inspect(|_| self.is_running.set(false)) };
        let changes = try_join_all((0..CHURN_CONNECTIONS).map(|index| self.run_connection(index)));
        Ok(tokio::try_join!(load, changes)?.0)
    }

    async fn run_connection(&self, index: u32) -> Outcome {
        let interval = Duration::from_secs(1) / SUBSCRIPTIONS_PER_SECOND;
        let owner = self.consumers.owner(0);
        let mut connection = Connection::open(&owner.address).await?;
        let mut schedule =
            tokio::time::interval_at((Instant::now() + index * interval).into(), CHURN_CONNECTIONS * interval);
        loop {
            schedule.tick().await;
            if !self.is_running.get() {
                return Ok(());
            }
            let id = format!("passing-{}", self.created.replace(self.created.get() + 1));
            let path = format!("subscriptions/{id}");
            let fields =
                json!({"consumers": [self.consumers.id(0)], "filter": format!("sensor = '{id}' AND value > 50")});
            connection.send(&owner.request("PUT", &path, JSON, &fields.to_string())).await?;
            connection.send(&owner.request("DELETE", &path, JSON, "")).await?;
        }
    }
}

pub fn run() -> Outcome {
    let ManyFilters { gateway, consumers, requests } = ManyFilters::start()?;
    let churn = Churn { consumers: &consumers, is_running: Cell::new(false), created: Cell::new(0) };
    let rounds = take_turns(sized(11, 1), &mut [None, Some(&churn)], |churn, _| {
        let load = flood_with(&gateway.server.address, Limit::seconds(1), &requests);
        match churn {
            Some(churn) => block_on(churn.during(load)),
            None => block_on(load),
        }
    })?;
    consumers.expect_backlog(total_events(&rounds.concat()))?;

    let [quiet, busy] = [0, 1].map(|side| median_rate(&rounds[side]));
    let seconds: f64 = rounds[1].iter().map(|round| round.elapsed.as_secs_f64()).sum();
    let churn_rate = churn.created.get() as f64 / seconds;
    println!(
        "  {quiet:.0} events a second alone, and {busy:.0} while {churn_rate:.0} subscriptions a second come and go"
    );
    println!("  the changes cost {:.1}% of the throughput (target: at most 10%)", 100.0 * (1.0 - busy / quiet));
    Ok(())
}
