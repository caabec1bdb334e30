//! Changes that are made on an even schedule, while some load runs.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

use super::http::{Connection, flood_with};
use super::load::{Client, Limit, Round, block_on, median_rate};
use crate::timing::take_turns;
use crate::{Outcome, sized};

const CHANGES_PER_SECOND: u32 = 100;
/// The changes are spread over several connections, so that a slow one does not delay the next.
const CONNECTIONS: u32 = 10;

struct Churn<'a> {
    address: &'a str,
    change: &'a dyn Fn(usize) -> Vec<String>,
    is_running: Cell<bool>,
    count: Cell<usize>,
}

/// The rates of publishing without the changes and with them, and the rate at which those were made.
pub struct ChurnRates {
    pub quiet: f64,
    pub busy: f64,
    pub changes: f64,
    pub rounds: Vec<Round>,
}

impl Churn<'_> {
    /// Each change that is begun is also finished before this returns.
    async fn during<T>(&self, load: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        self.is_running.set(true);
        let load = async { load.await.inspect(|_| self.is_running.set(false)) };
        let changes = try_join_all((0..CONNECTIONS).map(|index| self.run_connection(index)));
        Ok(tokio::try_join!(load, changes)?.0)
    }

    async fn run_connection(&self, index: u32) -> Outcome {
        let interval = Duration::from_secs(1) / CHANGES_PER_SECOND;
        let mut connection = Connection::open(self.address).await?;
        let mut schedule = tokio::time::interval_at((Instant::now() + index * interval).into(), CONNECTIONS * interval);
        loop {
            schedule.tick().await;
            if !self.is_running.get() {
                return Ok(());
            }
            for request in (self.change)(self.count.replace(self.count.get() + 1)) {
                connection.send(&request).await?;
            }
        }
    }
}

/// Floods a gateway with `requests`, in turns with and without 100 changes a second. `change` gives the requests of the
/// change with a number.
pub fn publish_under_churn(
    address: &str,
    requests: &[String],
    change: &dyn Fn(usize) -> Vec<String>,
) -> Outcome<ChurnRates> {
    let churn = Churn { address, change, is_running: Cell::new(false), count: Cell::new(0) };
    let rounds = take_turns(sized(11, 1), &mut [None, Some(&churn)], |churn, _| {
        let load = flood_with(address, Limit::seconds(1), requests);
        match churn {
            Some(churn) => block_on(churn.during(load)),
            None => block_on(load),
        }
    })?;
    let [quiet, busy] = [0, 1].map(|side| median_rate(&rounds[side]));
    let seconds: f64 = rounds[1].iter().map(|round| round.elapsed.as_secs_f64()).sum();
    Ok(ChurnRates { quiet, busy, changes: churn.count.get() as f64 / seconds, rounds: rounds.concat() })
}
