//! Counts and timings of the gateway's traffic.
//!
//! A count of secret events is itself a secret. So traffic is counted apart for each security label, and a [`Scrape`]
//! gets the sum over the labels that its reader passes. Any thread may record; one short lock guards all the counts.

mod scrape;

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
pub use scrape::Scrape;

use crate::model::Label;

/// Traffic under further labels is counted together, and shown only to the operator.
const MAX_LABELS: usize = 1024;
/// The upper bounds of the histograms' buckets, in seconds.
const BOUNDS: [f64; 16] =
    [0.0001, 0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 15.0, 60.0, 600.0, 3600.0];

/// Defines an enum of series, and a table of their names and help texts in the same order.
macro_rules! series {
    ($name:ident { $($variant:ident = $text:literal $(, $help:literal)?;)* }) => {
        #[derive(Clone, Copy)]
        pub enum $name { $($variant,)* }

        impl $name {
            const ALL: &[(&str, &str)] = &[$(($text, concat!($($help)?)),)*];
        }
    };
}

series!(Count {
    Events = "events", "Events that were published.";
    EventBytes = "event_bytes", "Their size, as stored.";
    Rejected = "messages_rejected", "Messages of inputs that could not be read, and were set aside.";
    Composites = "composites", "Events that compositions made.";
    Inconsistencies = "inconsistencies", "Events that contradicted the knowledge.";
    Matches = "pattern_matches", "Matches that patterns found.";
    Late = "late_records", "Records that came too late for a pattern or an alert.";
    Troubles = "reader_troubles", "Times that a composition, a pattern or an alert gave something up: for its memory, its budget or its depth.";
    Queued = "notifications_queued", "Notifications that were queued.";
    Candidates = "candidates", "Subscriptions that the index could not rule out for an event, and so were looked at one by one.";
    Overruns = "evaluation_overruns", "Subscriptions and constraints that overran their budget on an event.";
    Posted = "notifications_posted", "Notifications that an endpoint accepted.";
    PostedBytes = "posted_bytes", "The bodies of all requests to endpoints.";
    Failures = "post_failures", "Requests to endpoints that failed.";
    Pulled = "notifications_pulled", "Notifications that were pulled or streamed, repeats included.";
    DeadLetters = "dead_letters_made", "Notifications that were set aside.";
    Dropped = "notifications_dropped", "Notifications that were dropped: by a backlog's bound, or as old dead letters.";
    Overloads = "overload_refusals", "Requests that were refused as the gateway was overloaded.";
});

series!(Stage {
    Wait = "wait";
    Lift = "lift";
    Reason = "reason";
    Match = "match";
    Commit = "commit";
    Post = "post";
    Delivery = "delivery";
});

#[derive(Debug, Clone, Copy, Default)]
struct Histogram {
    /// Not cumulative. The last is for what is above all bounds.
    counts: [u64; BOUNDS.len() + 1],
    seconds: f64,
}

/// The counters, and the histogram of each stage, under one label.
#[derive(Debug, Default)]
pub struct Traffic {
    counts: [u64; Count::ALL.len()],
    stages: [Histogram; Stage::ALL.len()],
}

impl Traffic {
    pub fn add(&mut self, count: Count, amount: usize) {
        self.counts[count as usize] += amount as u64;
    }

    pub fn time(&mut self, stage: Stage, took: Duration) {
        let histogram = &mut self.stages[stage as usize];
        let seconds = took.as_secs_f64();
        histogram.counts[BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
        histogram.seconds += seconds;
    }

    fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(own, other)| *own += other);
        for (own, other) in self.stages.iter_mut().zip(other.stages) {
            own.counts.iter_mut().zip(other.counts).for_each(|(own, other)| *own += other);
            own.seconds += other.seconds;
        }
    }
}

impl Collector for Traffic {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for ((name, help), count) in Count::ALL.iter().zip(&self.counts) {
            let mut counter = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            counter.encode_counter::<NoLabelSet, _, u64>(count, None)?;
        }
        let help = "The time of each stage on the way of an event.";
        let mut family = encoder.encode_descriptor("stage_seconds", help, None, MetricType::Histogram)?;
        for ((stage, _), Histogram { counts, seconds }) in Stage::ALL.iter().zip(self.stages) {
            let buckets: Vec<_> = BOUNDS.into_iter().chain([f64::INFINITY]).zip(counts).collect();
            let labels = [("stage", *stage)];
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                seconds,
                counts.iter().sum(),
                &buckets,
                None,
            )?;
        }
        Ok(())
    }
}

/// Says whether a reader may see what is under a label or, for `None`, under one that is not known.
pub type LabelFilter<'a> = &'a (dyn Fn(Option<&Label>) -> bool + Sync);

#[derive(Default)]
pub struct Metrics(Mutex<TrafficByLabel>);

#[derive(Default)]
struct TrafficByLabel {
    by_label: HashMap<String, (Label, Traffic)>,
    /// What only the operator sees.
    operator_only: Traffic,
}

impl Metrics {
    /// Updates the traffic under a label. With `None`, only the operator will see it.
    pub fn record(&self, label: Option<&Label>, change: impl FnOnce(&mut Traffic)) {
        let TrafficByLabel { by_label, operator_only } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = by_label.len() < MAX_LABELS;
        change(match label.filter(|label| has_room || label.is_empty() || by_label.contains_key(label.json())) {
            Some(label) => {
                &mut by_label.entry_ref(label.json()).or_insert_with(|| (label.clone(), Traffic::default())).1
            }
            None => operator_only,
        });
    }

    /// Counts one under each of the labels.
    pub fn count<'a>(&self, count: Count, labels: impl IntoIterator<Item = &'a Label>) {
        let labels = Vec::from_iter(labels);
        for run in labels.chunk_by(|one, other| one == other) {
            self.record(Some(run[0]), |traffic| traffic.add(count, run.len()));
        }
    }

    /// Adds the sum of the traffic that a reader may see.
    pub fn add_to(&self, scrape: &mut Scrape, is_visible: LabelFilter<'_>) {
        let mut sum = Traffic::default();
        let TrafficByLabel { by_label, operator_only } = &*self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let all = by_label.values().map(|(label, traffic)| (Some(label), traffic)).chain([(None, operator_only)]);
        all.filter(|(label, _)| is_visible(*label)).for_each(|(_, traffic)| sum.merge(traffic));
        scrape.add(sum);
    }
}
