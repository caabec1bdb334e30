//! Subscriptions: what is wanted, from where, for whom, and for how long.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::activity::Activity;
use super::admission::check_terms;
use super::form::{Draft, Reading};
use super::lifetime::expiry;
use super::member::{MemberDraft, MemberForm, member_form, place};
use super::transaction::Transaction;
use super::troubles::warning;
use super::{Registry, Target};
use crate::engine::access::{Principal, is_open_to};
use crate::engine::filter::{ParseContext, SubscriptionFilter};
use crate::engine::routing::{Member, Snapshot, VisibleRegistry, why_scanned};
use crate::model::{
    Entry, Error, Id, Json, Kind, Marking, Mode, Period, ProducerQuery, PropertyVocabularies, Recipients, Result,
    RowPattern, Status, Subscription, SubscriptionExtras, Timestamp, VocabularyKind, now, parse_start,
};

member_form! {
    /// Which events go to which consumers. All the conditions that are given must hold.
    #[schema(as = Subscription)]
    SubscriptionForm {
        pub(super) consumers: Recipients,
        /// One of the owner's.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) subscriber: Option<Id>,
        /// The data sources to listen to; by default all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) sources: Option<Vec<Id>>,
        /// The event is, or is entailed to be, a record of this data vocabulary.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) vocabulary: Option<Id>,
        /// A condition as in SQL's WHERE, `SHOW (fields) FOR condition`, or XQuery's `for … where … return`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("is_a(Make, 'Italian') AND Price < 250000"))]
        pub(super) filter: Option<String>,
        /// An ASK, SELECT or CONSTRUCT over the event and the knowledge.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("ASK { ?unit a <http://example.org/Convoy> }"))]
        pub(super) sparql: Option<String>,
        /// The event's topic: a path with `*` for one level, `//` for any number, and `|` between alternatives.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("weather//."))]
        pub(super) topic: Option<String>,
        /// XPath 1.0, on the event as XML.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) xpath: Option<String>,
        /// The prefixes of `xpath` and of `producer.xpath`.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub(super) namespaces: BTreeMap<String, String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) producer: Option<ProducerQuery>,
        /// Fields, or `EXPRESSION AS name`, to deliver in place of the whole record.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) select: Option<Vec<String>>,
        /// The body of an SQL `MATCH_RECOGNIZE`, over the records that match otherwise. Its MEASURES are delivered.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PARTITION BY Station MEASURES A.Temp - B.Temp AS fall PATTERN (A X* B) DEFINE B AS B.Temp <= A.Temp - 10"))]
        pub(super) pattern: Option<String>,
        /// The longest time from the first row of a match to its last, or to the end of an absence.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) within: Option<Period>,
        /// It is first sent the past events from this RFC 3339 time on, or from this ISO 8601 duration ago. Read back as a time.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PT1H"))]
        since: Option<String>,
        /// True until it has been sent those.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(read_only)]
        replaying: Option<bool>,
        /// A place that the event's `area` must intersect.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) area: Option<serde_json::Value>,
        /// The event must be no older than this when it is delivered.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) max_age: Option<Period>,
        /// Wishes, such as a rate or a resolution, that are passed on to the sources of which it makes demand.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(value_type = Option<Object>)]
        qos: Option<serde_json::Map<String, serde_json::Value>>,
        /// The kinds of link over which it spreads to peers; by default all.
        #[serde(skip_serializing_if = "Option::is_none")]
        mode: Option<Mode>,
        /// The highest classification that it wants; by default its owner's clearance.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) up_to: Option<String>,
        /// An RFC 3339 time, or an ISO 8601 duration from now. Read back as a time.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PT1H"))]
        expires: Option<String>,
        /// Writing `paused` or `active` pauses or resumes it; otherwise a `PUT` leaves that as it is.
        status: Option<Status>,
        /// `vocabulary`, `filter` and `sparql` as SPARQL, or null if it has none of them.
        #[schema(read_only)]
        compiled: Option<String>,
        /// Shown to its owner and to `admin`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(read_only)]
        pub(super) activity: Option<Activity>,
        #[serde(skip)]
        pub is_transient: bool,
    }
}

/// A list without its repeats. An empty one would silently deliver nothing.
fn distinct<T: Eq + std::hash::Hash>(items: Vec<T>, field: &str, cure: &str) -> Result<Vec<T>> {
    if items.is_empty() {
        return Err(Error::invalid(format!("`{field}` is empty, so nothing would be delivered; {cure}")));
    }
    Ok(items.into_iter().collect::<IndexSet<_>>().into_iter().collect())
}

/// `since`, and whether it is still to be replayed. The one that it has already is not replayed again.
fn start(text: Option<&str>, current: Option<&SubscriptionExtras>) -> Result<(Option<Timestamp>, bool)> {
    let now = now();
    match (text.map(|text| parse_start(text, now)).transpose().map_err(|error| error.in_field("since"))?, current) {
        (Some(since), _) if since > now => {
            Err(Error::invalid(format!("`since`: {since} is still to come; the time is {now}")))
        }
        (since, Some(current)) if since == current.since => Ok((since, current.is_replaying)),
        (since, _) => Ok((since, since.is_some())),
    }
}

fn up_to(level: &str, seen: &VisibleRegistry<'_>) -> Result<String> {
    let level = seen.snapshot.access.policy.level(level)?.clone();
    match seen.reader.passes(&Marking { classification: Some(level.clone()), ..Marking::default() }) {
        true => Ok(level),
        false => Err(Error::forbidden(format!(
            "{level} is above the clearance of `{}`, as their token or principal record and the caller's own give it",
            seen.reader.name
        ))),
    }
}

impl SubscriptionForm {
    /// `vocabulary`, or else the one that the filter's own text names.
    fn vocabulary(&self, Draft { seen, limits, .. }: &MemberDraft<'_, Subscription>) -> Result<Option<Id>> {
        let Some(text) = &self.filter else { return Ok(self.vocabulary.clone()) };
        let Some(name) = SubscriptionFilter::parse(
            text,
            ParseContext { vocabulary: None, names: &PropertyVocabularies::new(), terms: &[], limits },
        )?
        .vocabulary
        else {
            return Ok(self.vocabulary.clone());
        };
        let known = [name.as_str(), name.trim_end_matches(".xml")]
            .into_iter()
            .filter_map(|name| name.parse().ok())
            .find(|id| seen.snapshot.vocabulary(id).is_some());
        match (known, &self.vocabulary) {
            (Some(named), Some(given)) if named != *given => {
                Err(Error::invalid(format!("it is over `{named}`, and `vocabulary` is `{given}`")))
            }
            (None, None) => seen.vocabulary_of_kind(&name.parse()?, VocabularyKind::Data).map(|_| None),
            (named, given) => Ok(named.or(given.clone())),
        }
    }
}

impl MemberForm for SubscriptionForm {
    type Details = Subscription;

    fn details(self, draft: &MemberDraft<'_, Subscription>) -> Result<Subscription> {
        let has_a_query = self.sparql.is_some()
            || self.filter.is_some()
            || self.vocabulary.is_some()
            || self.select.is_some()
            || self.pattern.is_some();
        if self.compiled.is_some() && !has_a_query {
            return Err(Error::invalid(
                "`compiled` is read-only; give the query as `sparql`, or leave both out to match every event",
            ));
        }
        if !self.namespaces.is_empty()
            && self.xpath.is_none()
            && self.producer.as_ref().is_none_or(|it| it.xpath.is_none())
        {
            return Err(Error::invalid(
                "`namespaces` are for `xpath`; a `topic` has its namespace in braces, and `sparql` has PREFIX",
            ));
        }
        let previous = draft.previous.map(|entry| &entry.spec.details);
        let expires = expiry(self.expires.as_deref(), previous.and_then(|previous| previous.expires))?;
        let paused = match self.status {
            Some(Status::Paused) => true,
            Some(Status::Active) => false,
            Some(Status::Expired) | None => previous.is_some_and(|previous| previous.paused),
        };
        let up_to = self
            .up_to
            .as_deref()
            .map(|level| up_to(level, &draft.seen))
            .transpose()
            .map_err(|error| error.in_field("up_to"))?;
        if self.within.is_some() && self.pattern.is_none() {
            return Err(Error::invalid("`within` is the longest time of a match of a `pattern`, and there is none"));
        }
        let (since, is_replaying) = start(self.since.as_deref(), previous.map(Subscription::extras))?;
        let mut details = Subscription {
            vocabulary: self.vocabulary(draft).map_err(|error| error.in_field("filter"))?,
            consumers: match self.consumers {
                Recipients::Named(ids) => {
                    Recipients::of(distinct(ids.to_vec(), "consumers", "name a consumer, or give \"*\"")?)
                }
                all => all,
            },
            sources: self
                .sources
                .map(|ids| distinct(ids, "sources", "leave it out to listen to all").map(Box::from))
                .transpose()?,
            subscriber: self.subscriber,
            filter: self.filter.map(Box::from),
            sparql: self.sparql.map(Box::from),
            topic: self.topic.map(Box::from),

            is_transient: self.is_transient,

            expires,
            paused,
            extras: SubscriptionExtras {
                xpath: self.xpath,
                namespaces: self.namespaces,
                producer: self.producer,
                select: self
                    .select
                    .map(|items| distinct(items, "select", "leave it out to get the whole record"))
                    .transpose()?,
                area: place("area", self.area.as_ref())?,
                max_age: self.max_age,
                qos: self.qos.map(|qos| Json::new(&qos)),
                up_to,
                pattern: self.pattern.map(|text| RowPattern { text, within: self.within, run: 0, trouble: None }),
                since,
                is_replaying,
                mode: self.mode.unwrap_or_default(),
                tiding: None,
                over_quota: previous.and_then(|previous| previous.extras().over_quota).filter(|_| paused),
            }
            .if_any(),
            has_lapsed: previous.is_some_and(|previous| previous.has_lapsed && previous.expires == expires),
        };
        if let Some(previous) = previous {
            details.continue_pattern_from(previous, now());
        }
        Ok(details)
    }

    fn admit(subscription: &Member<Subscription>, draft: &MemberDraft<'_, Subscription>) -> Result<()> {
        check_terms(subscription, &draft.seen, draft.limits)
    }

    async fn follow_up(transaction: &mut Transaction<'_>, target: &Target) -> Result<()> {
        transaction.check_quota(&target.id).await
    }

    async fn complete(forms: &mut [Self], registry: &Registry, reader: &Principal, snapshot: &Snapshot) -> Result<()> {
        registry.count_activity(reader, snapshot, forms).await
    }

    fn shown(
        entry @ Entry { meta, spec }: &Entry<Member<Subscription>>,
        Reading { reader, seen, .. }: &Reading<'_>,
    ) -> Self {
        let owner = seen.snapshot.access.entry_reader(meta).as_if_active();
        let is_its_keeper = reader.require_owner_or_admin(Kind::Subscription, meta).is_ok();
        let is_closed = |id: &&Id| {
            seen.is_visible(Kind::Consumer, id)
                && seen.snapshot.consumers.get(id).is_some_and(|consumer| !is_open_to(consumer, &owner))
        };
        let SubscriptionExtras {
            xpath,
            namespaces,
            producer,
            select,
            area,
            max_age,
            qos,
            up_to,
            over_quota,
            pattern,
            since,
            is_replaying,
            mode,
            tiding: _,
        } = spec.extras().clone();
        let trouble = pattern.as_ref().and_then(|pattern| warning(pattern.trouble.as_ref(), seen));
        let over_quota = over_quota.map(|time| format!("it was paused at {time}, as its owner's backlog was over their quota; resume it when the queues are shorter"));
        let closed = spec.consumers.named().iter().filter(is_closed);
        let of_filter = spec.plan.filter.as_ref().map(|filter| filter.to_sparql(seen));
        let Subscription { subscriber, consumers, sources, vocabulary, filter, sparql, topic, expires, .. } =
            spec.details.clone();
        let [filter, sparql, topic] = [filter, sparql, topic].map(|text| text.map(String::from));
        Self {
            compiled: match (&sparql, of_filter) {
                (Some(query), Some(filter)) => {
                    Some(format!("{query}\n\n# This must match too:\n# {}", filter.replace('\n', "\n# ")))
                }
                (query, filter) => filter.or(query.clone()),
            },
            consumers,
            subscriber,
            sources: sources.map(Vec::from),
            vocabulary,
            filter,
            sparql,
            topic,
            xpath,
            namespaces,
            producer,
            select,
            area: area.as_ref().map(Json::value),
            max_age,
            qos: qos.and_then(|qos| serde_json::from_str(qos.text()).ok()),
            up_to,
            mode: Some(mode).filter(|mode| !mode.is_mixed()),
            within: pattern.as_ref().and_then(|pattern| pattern.within),
            pattern: pattern.map(|pattern| pattern.text),
            since: since.map(|since| since.to_string()),
            replaying: since.map(|_| is_replaying),
            expires: expires.map(|end| end.to_string()),
            // A link's queue does not say for which of its subscriptions an event is there.
            activity: (is_its_keeper && !meta.owner.is_peer()).then(Activity::default),
            status: Some(if spec.is_catching_up() { Status::Active } else { spec.status(now()) }),
            warnings: closed
                .map(|id| format!("the consumer `{id}` is no longer `shared`, so it gets nothing"))
                .chain(over_quota)
                .chain(trouble)
                .chain(why_scanned(spec).map(str::to_owned))
                .chain(seen.query_warnings(entry))
                .chain(is_its_keeper.then(|| seen.no_route_warning(entry)).flatten())
                .collect(),
            ..Self::default()
        }
    }
}
