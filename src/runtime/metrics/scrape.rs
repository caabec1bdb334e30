//! The answer to one request for metrics, in [Prometheus's text format](https://prometheus.io/docs/instrumenting/exposition_formats/).
//!
//! What it shows depends on who asks, so each scrape has a registry of its own, filled with the values of that moment.

use std::fmt::{self, Debug};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::model::{Content, Error, Result};

/// Every name in it gets the prefix `infod_`.
pub struct Scrape(Registry);

/// A family of gauges, each with its labels.
#[derive(Debug)]
struct Gauges<T> {
    name: &'static str,
    help: &'static str,
    samples: Vec<(Vec<(&'static str, String)>, T)>,
}

/// A number that a gauge can show.
pub trait GaugeValue: EncodeGaugeValue + Debug + Send + Sync + 'static {}

impl<T: EncodeGaugeValue + Debug + Send + Sync + 'static> GaugeValue for T {}

impl<T: GaugeValue> Collector for Gauges<T> {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut family = encoder.encode_descriptor(self.name, self.help, None, MetricType::Gauge)?;
        self.samples.iter().try_for_each(|(labels, value)| family.encode_family(labels)?.encode_gauge(value))
    }
}

impl Default for Scrape {
    fn default() -> Self {
        Self(Registry::with_prefix("infod"))
    }
}

impl Scrape {
    pub(super) fn add(&mut self, collector: impl Collector) {
        self.0.register_collector(Box::new(collector));
    }

    pub fn gauge(&mut self, name: &'static str, help: &'static str, value: impl GaugeValue) {
        self.add(Gauges { name, help, samples: vec![(Vec::new(), value)] });
    }

    /// One gauge for each value of `label`. A family without samples is left out.
    pub fn gauges_by<T: GaugeValue>(
        &mut self,
        label: &'static str,
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = (impl ToString, T)>,
    ) {
        let samples: Vec<_> = samples.into_iter().map(|(key, value)| (vec![(label, key.to_string())], value)).collect();
        if !samples.is_empty() {
            self.add(Gauges { name, help, samples });
        }
    }

    pub fn encode(&self) -> Result<Content> {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).map_err(Error::internal)?;
        Ok(Content::new(prometheus_text::CONTENT_TYPE, text))
    }
}
