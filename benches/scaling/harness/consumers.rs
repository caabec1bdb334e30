//! A group of consumers and their subscriptions, registered over HTTP so that any binary and any database will do.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::caller::{Caller, JSON};
use super::gateway::Gateway;
use super::http::flood_with;
use super::load::{Limit, block_on};
use crate::{Outcome, sized};

const BACKLOG_TIMEOUT: Duration = Duration::from_secs(10);
const BACKLOG_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Subscriptions are registered in steps of this many, so that a slow disk does not run into a step's timeout.
const SUBSCRIPTIONS_PER_STEP: usize = 1000;

/// Consumers that are numbered from 0. Each has an owner of its own, up to 100 owners.
pub struct Consumers {
    name: &'static str,
    count: usize,
    owners: Vec<Caller>,
}

impl Consumers {
    /// Registers `count` consumers with the same `fields`. Their ids start with `name`.
    pub fn register(gateway: &Gateway, name: &'static str, count: usize, fields: &Value) -> Outcome<Self> {
        let owner = |number| gateway.caller(&format!("--sub owner{number} --role subscriber consumer"));
        let owners = (0..count.min(sized(100, 2))).map(owner).collect::<Outcome<_>>()?;
        let consumers = Self { name, count, owners };
        for number in 0..count {
            consumers.owner(number).put(&format!("consumers/{}", consumers.id(number)), fields.clone())?;
        }
        Ok(consumers)
    }

    pub fn id(&self, consumer: usize) -> String {
        format!("{}-{consumer}", self.name)
    }

    pub fn owner(&self, consumer: usize) -> &Caller {
        &self.owners[consumer % self.owners.len()]
    }

    /// Registers `count` subscriptions, which go to the consumers in rotation. `filter` makes each from its number.
    pub fn subscribe(&self, count: usize, filter: impl Fn(usize) -> String) -> Outcome {
        let request = |number: usize| {
            let consumer = number % self.count;
            let fields = json!({"consumers": [self.id(consumer)], "filter": filter(number)});
            let path = format!("subscriptions/{}-{number}", self.name);
            self.owner(consumer).request("PUT", &path, JSON, &fields.to_string())
        };
        for requests in (0..count).map(request).collect::<Vec<_>>().chunks(SUBSCRIPTIONS_PER_STEP) {
            block_on(flood_with(&self.owner(0).address, Limit::requests(requests.len()), requests))?;
        }
        Ok(())
    }

    /// Gives each consumer one subscription, to the records in which the field with the group's name has its number.
    pub fn subscribe_by_number(&self) -> Outcome {
        self.subscribe(self.count, |number| format!("{} = {number}", self.name))
    }

    /// Fails unless the queues together hold `expected` notifications.
    pub fn expect_backlog(&self, expected: usize) -> Outcome {
        self.expect_backlog_within(expected..=expected)
    }

    pub fn expect_backlog_within(&self, expected: RangeInclusive<usize>) -> Outcome {
        wait_for_backlog(expected, || (0..self.count).map(|consumer| self.backlog(consumer)).sum())
    }

    fn backlog(&self, consumer: usize) -> Outcome<usize> {
        let queue = self.owner(consumer).get(&format!("consumers/{}/queue", self.id(consumer)))?;
        Ok(queue["backlog"].as_u64().ok_or("the queue states no backlog")?.try_into()?)
    }
}

/// Fails unless `read` gives the expected backlog within a few seconds. A server may record a delivery some time after
/// it has made it.
pub fn wait_for_backlog(expected: RangeInclusive<usize>, read: impl Fn() -> Outcome<usize>) -> Outcome {
    let deadline = Instant::now() + BACKLOG_TIMEOUT;
    loop {
        let backlog = read()?;
        if expected.contains(&backlog) {
            return Ok(());
        }
        if Instant::now() > deadline {
            return Err(format!("the queues hold {backlog} notifications, and not {expected:?}").into());
        }
        std::thread::sleep(BACKLOG_POLL_INTERVAL);
    }
}
