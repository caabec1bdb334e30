//! A subscription. There may be millions, so the fields that few have are boxed.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::{Alert, Event, Id, Json, Mode, Period, RecordChange, Timestamp, Trouble};
use crate::model::collections::Interner;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Subscription {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscriber: Option<Id>,
    pub consumers: Recipients,
    /// `None` for events of any source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<Box<[Id]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sparql: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// It has expired, and the notices that its routes are removed have been sent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lapsed: bool,
    /// It is deleted when it expires.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_transient: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extras: Option<Box<SubscriptionExtras>>,
}

/// A keyed source whose current record a subscription reads beside each event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    pub source: Id,
    /// An expression on the event that gives the record's key. For a key of several fields, give one for each, with commas
    /// between them.
    #[schema(examples("zone"))]
    pub key: String,
}

/// The fields that most subscriptions do not use.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SubscriptionExtras {
    pub xpath: Option<String>,
    pub namespaces: BTreeMap<String, String>,
    pub producer: Option<ProducerQuery>,
    pub select: Option<Vec<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub join: BTreeMap<String, Join>,
    pub area: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Period>,
    /// Quality-of-service wishes, which are passed on to publishers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qos: Option<Json>,
    /// The highest classification that it wants.
    pub up_to: Option<String>,
    /// When it was paused for its owner's backlog quota, until it is resumed.
    pub over_quota: Option<Timestamp>,
    pub pattern: Option<RowPattern>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alert: Option<Box<Alert>>,
    /// The changes that it wants, or none for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<RecordChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deliver_as: Option<Id>,
    /// The time from which it wants past events too.
    pub since: Option<Timestamp>,
    /// It is being sent past events, and takes no new one until it has caught up.
    pub is_replaying: bool,
    #[serde(skip_serializing_if = "Mode::is_mixed")]
    pub mode: Mode,
    /// If the subscription is a peer's, the declaration that it was made from.
    #[serde(rename = "tiding", skip_serializing_if = "Option::is_none")]
    pub declaration: Option<Json>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowPattern {
    /// The body of a `MATCH_RECOGNIZE`.
    pub text: String,
    pub within: Option<Period>,
    /// Counts the times that matching started afresh, because the subscription was resumed or asks for something else.
    pub run: i64,
    pub trouble: Option<Trouble>,
}

impl SubscriptionExtras {
    /// `None` if nothing is given. `namespaces` and `is_replaying` only qualify other fields.
    pub fn if_any(self) -> Option<Box<Self>> {
        let Self {
            xpath,
            namespaces: _,
            producer,
            select,
            join,
            area,
            max_age,
            qos,
            up_to,
            over_quota,
            pattern,
            alert,
            changes,
            body,
            deliver_as,
            since,
            is_replaying: _,
            mode,
            declaration,
        } = &self;
        let given = [
            xpath.is_some(),
            producer.is_some(),
            select.is_some(),
            !join.is_empty(),
            area.is_some(),
            max_age.is_some(),
            qos.is_some(),
            up_to.is_some(),
            over_quota.is_some(),
            pattern.is_some(),
            alert.is_some(),
            !changes.is_empty(),
            body.is_some(),
            deliver_as.is_some(),
            since.is_some(),
            !mode.is_mixed(),
            declaration.is_some(),
        ];
        given.contains(&true).then(|| self.into())
    }

    /// If the subscription is a stream processor, the number of its present run. Its state lasts for one run.
    pub fn run(&self) -> Option<i64> {
        self.pattern.as_ref().map(|pattern| pattern.run).or(self.alert.as_ref().map(|alert| alert.run))
    }

    /// If the subscription is a stream processor, the last time that it had to give something up.
    pub fn trouble_mut(&mut self) -> Option<&mut Option<Trouble>> {
        self.pattern
            .as_mut()
            .map(|pattern| &mut pattern.trouble)
            .or(self.alert.as_mut().map(|alert| &mut alert.trouble))
    }

    pub fn wants_change(&self, change: RecordChange) -> bool {
        self.changes.is_empty() || self.changes.contains(&change)
    }
}

/// A condition on the properties of an event's source and publisher. To write one in the filter language, use
/// `constraint`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProducerQuery {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xpath: Option<String>,
    /// A SPARQL query that must match one of their property records, as if that record were an event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sparql: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Active,
    Paused,
    Expired,
}

impl Subscription {
    pub fn extras(&self) -> &SubscriptionExtras {
        static NONE: LazyLock<SubscriptionExtras> = LazyLock::new(SubscriptionExtras::default);
        self.extras.as_deref().unwrap_or_else(|| &NONE)
    }

    pub fn change_extras(&mut self, change: impl FnOnce(&mut SubscriptionExtras)) {
        let mut extras = self.extras().clone();
        change(&mut extras);
        self.extras = extras.if_any();
    }

    /// A value that is equal for two subscriptions that match the same events of a source, and make the same data of
    /// them.
    pub fn match_signature(&self, now: Timestamp) -> impl PartialEq {
        let extras = self.extras();
        let pattern = extras.pattern.as_ref().map(|pattern| (&pattern.text, serde_json::json!(pattern.within)));
        (
            (&self.vocabulary, &self.filter, &self.sparql, &self.topic),
            (&extras.xpath, &extras.namespaces, &extras.select, &extras.up_to, extras.area.as_ref().map(Json::text)),
            (pattern, extras.max_age.map(|age| age.to_string()), &extras.join),
            (
                extras.alert.as_ref().map(|alert| alert.settings()),
                extras.body.as_ref().map(Json::text),
                &extras.deliver_as,
                &extras.changes,
            ),
            self.status(now) == Status::Active,
        )
    }

    /// Keeps the partial matches or the partitions of the `previous` version, unless they would have a gap, or records
    /// that are no longer wanted.
    pub fn continue_run_from(&mut self, previous: &Self, now: Timestamp) {
        let Some(run) = previous.extras().run() else { return };
        let is_stopped = self.status(now) != Status::Active && previous.status(now) == Status::Active;
        let paused_alike = Self { paused: self.paused, expires: self.expires, ..previous.clone() };
        // A pause only holds a replay up, so it leaves no gap.
        let has_no_gap = is_stopped || previous.extras().is_replaying;
        let asks_otherwise =
            self.match_signature(now) != (if has_no_gap { &paused_alike } else { previous }).match_signature(now);
        let starts_again =
            asks_otherwise || (&self.sources, self.extras().since) != (&previous.sources, previous.extras().since);
        let run = run + i64::from(starts_again);
        self.change_extras(|extras| {
            extras.pattern.iter_mut().for_each(|pattern| pattern.run = run);
            extras.alert.iter_mut().for_each(|alert| alert.run = run);
        });
    }

    /// Whether the subscription is being sent past events. A replay continues after the subscription expires, for the
    /// events from before then.
    pub fn is_catching_up(&self) -> bool {
        self.extras().is_replaying && !self.paused
    }

    pub fn status(&self, now: Timestamp) -> Status {
        match self.expires {
            Some(end) if end <= now => Status::Expired,
            _ if self.paused => Status::Paused,
            _ => Status::Active,
        }
    }

    /// When an event passes its `max_age`.
    pub fn too_old_at(&self, event: &Event) -> Option<Timestamp> {
        self.extras().max_age?.after(event.time).ok()
    }

    /// When an event becomes too old for it, by its lifetime or by `max_age`.
    pub fn expiry_of(&self, event: &Event) -> Option<Timestamp> {
        event.expires.into_iter().chain(self.too_old_at(event)).min()
    }

    pub fn listens_to(&self, source: &Id) -> bool {
        self.sources.as_ref().is_none_or(|sources| sources.contains(source))
    }
}

/// The consumers of a subscription: a list of ids, or `"*"`.
#[derive(Debug, Clone, Default)]
pub enum Recipients {
    /// Every consumer that is open to the subscription's owner.
    #[default]
    All,
    Named(Arc<[Id]>),
}

impl Recipients {
    pub fn of(ids: Vec<Id>) -> Self {
        static LISTS: Interner<[Id]> = Interner::new();
        Self::Named(LISTS.intern(ids))
    }

    pub fn named(&self) -> &[Id] {
        match self {
            Self::All => &[],
            Self::Named(ids) => ids,
        }
    }
}

impl Serialize for Recipients {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::All => serializer.serialize_str("*"),
            Self::Named(ids) => ids.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Recipients {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListOrStar;

        impl<'de> Visitor<'de> for ListOrStar {
            type Value = Recipients;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of consumer ids, or \"*\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Recipients, E> {
                match text {
                    "*" => Ok(Recipients::All),
                    _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
                }
            }

            fn visit_seq<A: SeqAccess<'de>>(self, ids: A) -> Result<Recipients, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(ids)).map(Recipients::of)
            }
        }

        deserializer.deserialize_any(ListOrStar)
    }
}

impl utoipa::PartialSchema for Recipients {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ArrayBuilder, ObjectBuilder, OneOfBuilder, Ref, Type};
        OneOfBuilder::new()
            .item(ArrayBuilder::new().items(Ref::from_schema_name("Id")).min_items(Some(1)))
            .item(ObjectBuilder::new().schema_type(Type::String).enum_values(Some(["*"])))
            .description(Some("Consumer ids, or \"*\" for every consumer that is open to the owner."))
            .into()
    }
}

impl ToSchema for Recipients {}
