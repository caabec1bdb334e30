//! What an envelope says about an event: a CloudEvent's attributes, a broker's headers, and the trace context.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A longer `tracestate` need not be passed on, by the specification.
const MAX_TRACE_STATE_BYTES: usize = 512;

/// The values that filters read with `attribute`. Names are in lower case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Attributes(Option<Arc<[(String, String)]>>);

fn is_trace_parent(text: &str) -> bool {
    let is_hex =
        |part: &str, length| part.len() == length && part.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    let is_id = |part: &str, length| is_hex(part, length) && part.bytes().any(|digit| digit != b'0');
    matches!(text.split('-').collect::<Vec<_>>()[..], [version, trace, parent, flags]
        if is_hex(version, 2) && version != "ff" && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2))
}

impl Attributes {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.as_deref().unwrap_or_default().iter()
    }

    /// The first value of this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn bytes(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.len()).sum()
    }

    /// The `traceparent` and any `tracestate` of [W3C Trace Context](https://www.w3.org/TR/trace-context/). One that is
    /// not valid is dropped, as that prescribes.
    pub fn trace_context(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let parent = self.get("traceparent").filter(|text| is_trace_parent(text));
        let is_state =
            |text: &&str| text.len() <= MAX_TRACE_STATE_BYTES && text.bytes().all(|it| matches!(it, b' '..=b'~'));
        let state = parent.and(self.get("tracestate")).filter(is_state);
        [("traceparent", parent), ("tracestate", state)].into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// The `type`, `source` and `id` of the CloudEvent that was published, under the names that notifications give them.
    pub fn origin(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = [("origintype", "type"), ("originsource", "source"), ("originid", "id")];
        let is_cloud_event = self.get("specversion").is_some();
        names.into_iter().filter(move |_| is_cloud_event).filter_map(|(name, stated)| Some((name, self.get(stated)?)))
    }

    /// Adds those of the message or request that has carried a CloudEvent. The CloudEvent's own come first, except that
    /// it cannot say which `topic` and `key` a broker had it under.
    pub fn carried_by(&self, carrier: &Self) -> Self {
        if self.is_empty() || carrier.is_empty() {
            return if self.is_empty() { carrier } else { self }.clone();
        }
        let is_of_broker = |name: &str| carrier.get("topic").is_some() && ["topic", "key"].contains(&name);
        self.iter().filter(|(name, _)| !is_of_broker(name)).chain(carrier.iter()).cloned().collect()
    }
}

impl FromIterator<(String, String)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(Some(pairs.into_iter().collect::<Arc<[_]>>()).filter(|pairs| !pairs.is_empty()))
    }
}
