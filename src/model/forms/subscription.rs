//! The form of a subscription.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::member_form;
use crate::model::{Id, Join, Mode, Period, Position, ProducerQuery, Recipients, RecordChange, Status, Timestamp};

member_form! {
    /// Says which events go to which consumers. An event must meet every condition that is given.
    #[schema(as = Subscription)]
    SubscriptionForm {
        pub consumers: Recipients,
        /// The subscriber behind this subscription. It must have the same owner.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub subscriber: Option<Id>,
        /// The data sources to listen to; by default all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub sources: Option<Vec<Id>>,
        /// The event must be a record of this data vocabulary, either as published or by entailment.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub vocabulary: Option<Id>,
        /// A condition as in SQL's WHERE, `SHOW (fields) FOR condition`, or XQuery's `for … where … return`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("is_a(Make, 'Italian') AND Price < 250000"))]
        pub filter: Option<String>,
        /// A SPARQL ASK, SELECT or CONSTRUCT over the event and the knowledge.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("ASK { ?unit a <http://example.org/Convoy> }"))]
        pub sparql: Option<String>,
        /// The topics to match: a path with `*` for one level, `//` for any number of levels, and `|` between
        /// alternatives.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("weather//."))]
        pub topic: Option<String>,
        /// An XPath 1.0 condition on the event as XML.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub xpath: Option<String>,
        /// The namespace of each prefix that `xpath` and `producer.xpath` use.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub namespaces: BTreeMap<String, String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub producer: Option<ProducerQuery>,
        /// Fields, or `EXPRESSION AS name`, to deliver in place of the whole record.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub select: Option<Vec<String>>,
        /// Keyed sources to read beside the event. In `filter` and `select`, `NAME.field` is a field of the current
        /// record, and is absent if there is none.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub join: BTreeMap<String, Join>,
        /// The body of an SQL `MATCH_RECOGNIZE`. It runs over the records that meet the other conditions, and its
        /// MEASURES are delivered.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PARTITION BY Station MEASURES A.Temp - B.Temp AS fall PATTERN (A X* B) DEFINE B AS B.Temp <= A.Temp - 10"))]
        pub pattern: Option<String>,
        /// For a `pattern`: the longest time from the first row of a match to its last, or to the end of an absence.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub within: Option<Period>,
        /// Expressions. `for`, `throttle`, `window` and `changes` hold for each combination of their values apart, which is
        /// the notification's `subject`. On a keyed source the default is its key.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub by: Vec<String>,
        /// Sends `added` once the filter has held for this long with no record against it, and `removed` when it stops.
        #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
        pub hold: Option<Period>,
        /// For `for`: the condition on a record that ends a raised alert. By default, that is that the filter fails.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("temp < 23"))]
        pub clear: Option<String>,
        /// Sends the first notification at once, and then none but a `removed` for this long.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub throttle: Option<Period>,
        /// Sends one notification for each window of this length that has records. `select`, `body` and `having` may use
        /// COUNT, SUM, AVG, MIN, MAX, FIRST and LAST.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub window: Option<Period>,
        /// How often a `window` starts. By default, that is as the last one ends.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub every: Option<Period>,
        /// The condition on a `window`'s aggregates under which it is sent.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("AVG(temp) > 25"))]
        pub having: Option<String>,
        /// The changes to send; by default all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub changes: Option<Vec<RecordChange>>,
        /// The data to deliver, as JSON whose strings are expressions.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub body: Option<serde_json::Value>,
        /// A data vocabulary. The record is delivered in its terms, as far as the knowledge entails them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub deliver_as: Option<Id>,
        /// Send past events first, starting from this RFC 3339 time or this ISO 8601 duration ago. It is read back as a
        /// time.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PT1H"))]
        pub since: Option<String>,
        /// True until the past events that `since` asks for have been sent.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(read_only)]
        pub replaying: Option<bool>,
        /// A place that the event's `area` must intersect.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub area: Option<serde_json::Value>,
        /// The event must be no older than this when it is delivered.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_age: Option<Period>,
        /// Quality-of-service wishes, such as a rate or a resolution. They are passed on to sources as part of the
        /// subscription's demand.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(value_type = Option<Object>)]
        pub qos: Option<serde_json::Map<String, serde_json::Value>>,
        /// The kinds of link over which the subscription is sent to peers; by default all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mode: Option<Mode>,
        /// The highest classification to deliver; by default the owner's clearance.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub up_to: Option<String>,
        /// When the subscription ends: an RFC 3339 time, or an ISO 8601 duration from now. It is read back as a time.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PT1H"))]
        pub expires: Option<String>,
        /// Write `paused` to pause the subscription, or `active` to resume it. Any other `PUT` leaves it paused or
        /// active as it was.
        pub status: Option<Status>,
        /// `vocabulary`, `filter` and `sparql` translated to SPARQL, or null if the subscription has none of them.
        #[schema(read_only)]
        pub compiled: Option<String>,
        /// Shown only to the subscription's owner and to `admin`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(read_only)]
        pub activity: Option<Activity>,
        #[serde(skip)]
        pub is_transient: bool,
        /// Whether it works out the changes of keyed records by itself, as a query of the past has to.
        #[serde(skip)]
        pub finds_changes: bool,
    }
}

/// A subscription's traffic. It counts only events and notifications whose labels the reader passes.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// How many events the subscription has been sent.
    pub matches: u64,
    /// How many of its notifications are waiting in its consumers' queues.
    pub queued: u64,
    pub dead_letters: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_match: Option<LastMatch>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct LastMatch {
    /// When the notification was queued.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// The event's id. It is shown until retention deletes the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Id>,
    #[serde(skip)]
    pub position: Position,
}
