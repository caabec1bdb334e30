//! Batches of 1,000 records that are accepted, pulled and acknowledged, against an earlier release.
//!
//! Every record matches the one subscription. The three requests for a batch follow one another, and the next batch
//! starts when they are done.

use std::time::Instant;

use serde_json::json;

use super::scenarios::zone_record;
use crate::harness::caller::Caller;
use crate::harness::consumers::Consumers;
use crate::harness::gateway::{Gateway, print_against_baseline};
use crate::harness::load::{Round, median_rate};
use crate::timing::take_turns;
use crate::{Outcome, sized};

fn batch_size() -> usize {
    sized(1000, 20)
}

struct Side {
    publisher: Caller,
    consumers: Consumers,
    /// The requests of one round.
    batches: Vec<String>,
}

impl Side {
    fn new(gateway: &Gateway) -> Outcome<Self> {
        let publisher = gateway.add_source()?;
        let consumers = Consumers::register(gateway, "zone", 1, &json!({}))?;
        consumers.subscribe_by_number()?;
        let records: Vec<_> = (0..sized(10, 2) * batch_size()).map(|serial| zone_record(serial, 1)).collect();
        let batches =
            records.chunks(batch_size()).map(|batch| publisher.publication(&format!("[{}]", batch.join(","))));
        Ok(Self { batches: batches.collect(), publisher, consumers })
    }

    fn round(&self) -> Outcome<Round> {
        let started = Instant::now();
        for batch in &self.batches {
            self.publisher.exchange(batch, |_| ())?;
            let pulled = self.consumers.owner(0).pull_and_acknowledge(&self.consumers.id(0))?;
            if pulled != batch_size() {
                return Err(format!("{pulled} records of a batch of {} were pulled", batch_size()).into());
            }
        }
        let elapsed = started.elapsed();
        self.consumers.expect_backlog(0)?;
        Ok(Round { events: self.batches.len() * batch_size(), elapsed })
    }
}

pub fn run() -> Outcome {
    let gateways = Gateway::start_with_baseline()?;
    let mut sides = gateways.iter().map(Side::new).collect::<Outcome<Vec<_>>>()?;
    let rounds = take_turns(sized(11, 1), &mut sides, |side, _| side.round())?;
    print_against_baseline(&rounds.iter().map(|side| median_rate(side)).collect::<Vec<_>>(), 4);
    Ok(())
}
