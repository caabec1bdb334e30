//! The registries and the events that several parts share.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::caller::Caller;
use crate::harness::consumers::Consumers;
use crate::harness::gateway::Gateway;
use crate::harness::http::Connection;
use crate::harness::load::{CONNECTIONS, Limit, Round, block_on};
use crate::harness::receiver::{start_receiver, webhook};
use crate::harness::tracker::Tracker;
use crate::workloads::records::THRESHOLDS;
use crate::{Outcome, sized};

/// How many consumers share the events of [`zone_record`].
pub const ZONES: usize = 10;
/// How many events may be published and not yet delivered under a sustained load.
pub const MAX_BACKLOG: u32 = 1000;

/// A gateway with 10,000 filters for 100 consumers that do not pull. Each request has one event with one match.
pub struct ManyFilters {
    pub gateway: Gateway,
    pub consumers: Consumers,
    pub requests: Vec<String>,
}

impl ManyFilters {
    pub fn start() -> Outcome<Self> {
        let subscriptions = sized(10_000, 10);
        let gateway = Gateway::start()?;
        let publisher = gateway.add_source()?;
        let consumers = Consumers::register(&gateway, "queue", sized(100, 2), &json!({}))?;
        consumers.subscribe(subscriptions, |number| THRESHOLDS.spellings(number).0)?;
        let mut random = Rng::with_seed(1);
        let records = (0..subscriptions).map(|id| THRESHOLDS.record(random.usize(..subscriptions), id, &mut random));
        let requests = records.map(|record| publisher.publication(&record.to_string())).collect();
        Ok(Self { gateway, consumers, requests })
    }
}

/// A small record of about 100 bytes. Consecutive serial numbers go to the zones in rotation.
pub fn zone_record(serial: usize, zones: usize) -> String {
    let zone = serial % zones;
    let value = serial % 100;
    format!(r#"{{"serial":{serial},"zone":{zone},"sensor":"n{value}","value":{value}.5,"site":"north","state":"on"}}"#)
}

/// A gateway that posts each event to the webhook of its zone.
pub struct Webhooks {
    pub gateway: Gateway,
    publisher: Caller,
    consumers: Consumers,
    zones: usize,
    tracker: Arc<Tracker>,
}

impl Webhooks {
    /// [`ZONES`] webhooks with the default options, which answer at once.
    pub fn fast(gateway: Gateway) -> Outcome<Self> {
        Self::new(gateway, ZONES, Duration::ZERO, None)
    }

    /// Each webhook answers after `delay`. `options` is its consumer's `delivery`.
    pub fn new(gateway: Gateway, zones: usize, delay: Duration, options: Option<Value>) -> Outcome<Self> {
        let tracker = Tracker::new(MAX_BACKLOG);
        let mut fields = webhook(start_receiver(&tracker, delay)?);
        if let Some(options) = options {
            fields["delivery"] = options;
        }
        let publisher = gateway.add_source()?;
        let consumers = Consumers::register(&gateway, "zone", zones, &fields)?;
        consumers.subscribe_by_number()?;
        Ok(Self { gateway, publisher, consumers, zones, tracker })
    }

    /// Publishes one event a request, until `limit`. Returns when all have arrived and the gateway's queues are empty.
    pub fn round(&self, limit: Limit) -> Outcome<Round> {
        self.round_over(&[self.publisher.address.as_str(); CONNECTIONS], limit)
    }

    /// The same over one connection for each of `addresses`, which are of gateways on the same database.
    pub fn round_over(&self, addresses: &[&str], limit: Limit) -> Outcome<Round> {
        let request = |serial| self.publisher.publication(&zone_record(serial, self.zones));
        let round = block_on(self.tracker.publish_and_deliver::<Connection>(addresses, limit, request))?;
        self.consumers.expect_backlog(0)?;
        Ok(round)
    }
}
