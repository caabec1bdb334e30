//! The form of a subscription.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::member_form;
use crate::model::{Id, Mode, Period, Position, ProducerQuery, Recipients, Status, Timestamp};

member_form! {
    /// Which events go to which consumers. All the conditions that are given must hold.
    #[schema(as = Subscription)]
    SubscriptionForm {
        pub consumers: Recipients,
        /// One of the owner's.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub subscriber: Option<Id>,
        /// The data sources to listen to; by default all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub sources: Option<Vec<Id>>,
        /// The event is, or is entailed to be, a record of this data vocabulary.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub vocabulary: Option<Id>,
        /// A condition as in SQL's WHERE, `SHOW (fields) FOR condition`, or XQuery's `for … where … return`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("is_a(Make, 'Italian') AND Price < 250000"))]
        pub filter: Option<String>,
        /// An ASK, SELECT or CONSTRUCT over the event and the knowledge.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("ASK { ?unit a <http://example.org/Convoy> }"))]
        pub sparql: Option<String>,
        /// The event's topic: a path with `*` for one level, `//` for any number, and `|` between alternatives.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("weather//."))]
        pub topic: Option<String>,
        /// XPath 1.0, on the event as XML.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub xpath: Option<String>,
        /// The prefixes of `xpath` and of `producer.xpath`.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub namespaces: BTreeMap<String, String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub producer: Option<ProducerQuery>,
        /// Fields, or `EXPRESSION AS name`, to deliver in place of the whole record.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub select: Option<Vec<String>>,
        /// The body of an SQL `MATCH_RECOGNIZE`, over the records that match otherwise. Its MEASURES are delivered.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PARTITION BY Station MEASURES A.Temp - B.Temp AS fall PATTERN (A X* B) DEFINE B AS B.Temp <= A.Temp - 10"))]
        pub pattern: Option<String>,
        /// The longest time from the first row of a match to its last, or to the end of an absence.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub within: Option<Period>,
        /// It is first sent the past events from this RFC 3339 time on, or from this ISO 8601 duration ago. Read back as a time.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PT1H"))]
        pub since: Option<String>,
        /// True until it has been sent those.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(read_only)]
        pub replaying: Option<bool>,
        /// A place that the event's `area` must intersect.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub area: Option<serde_json::Value>,
        /// The event must be no older than this when it is delivered.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_age: Option<Period>,
        /// Wishes, such as a rate or a resolution, that are passed on to the sources of which it makes demand.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(value_type = Option<Object>)]
        pub qos: Option<serde_json::Map<String, serde_json::Value>>,
        /// The kinds of link over which it spreads to peers; by default all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mode: Option<Mode>,
        /// The highest classification that it wants; by default its owner's clearance.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub up_to: Option<String>,
        /// An RFC 3339 time, or an ISO 8601 duration from now. Read back as a time.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PT1H"))]
        pub expires: Option<String>,
        /// Writing `paused` or `active` pauses or resumes it; otherwise a `PUT` leaves that as it is.
        pub status: Option<Status>,
        /// `vocabulary`, `filter` and `sparql` as SPARQL, or null if it has none of them.
        #[schema(read_only)]
        pub compiled: Option<String>,
        /// Shown to its owner and to `admin`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(read_only)]
        pub activity: Option<Activity>,
        #[serde(skip)]
        pub is_transient: bool,
    }
}

/// Of what has a label that the reader passes.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// The events that it has been sent.
    pub matches: u64,
    /// Its notifications that wait in its consumers' queues.
    pub queued: u64,
    pub dead_letters: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_match: Option<LastMatch>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct LastMatch {
    /// When it was queued.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// Until retention deletes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Id>,
    #[serde(skip)]
    pub position: Position,
}
