//! Subscriptions: what is wanted, from where, for whom, and for how long.

use indexmap::IndexSet;

use super::form::{Draft, Reading};
use super::member::{MemberDraft, MemberForm, member_form};
use super::{Registry, Target, Versioned};
use crate::access::{Principal, is_open_to};
use crate::filter::{Catalogue, Scope, Wish};
use crate::model::{
    Entry, Error, Id, Json, Kind, Names, Owner, Recipients, Result, Status, Subscription, Timestamp, VocabularyKind,
    now, parse_expiry,
};
use crate::routing::{AnyMember, Item, Member, Snapshot};

/// Keeps each transaction that ends subscriptions short.
const MOST_LAPSING: usize = 100;

member_form! {
    /// Which events go to which consumers. All of `vocabulary`, `filter`, `sparql` and `area` that are given must hold.
    #[schema(as = Subscription)]
    SubscriptionForm {
        consumers: Recipients,
        /// One of the owner's.
        #[serde(skip_serializing_if = "Option::is_none")]
        subscriber: Option<Id>,
        /// The data sources to listen to; by default all.
        #[serde(skip_serializing_if = "Option::is_none")]
        sources: Option<Vec<Id>>,
        /// The event is, or is entailed to be, a record of this data vocabulary.
        #[serde(skip_serializing_if = "Option::is_none")]
        vocabulary: Option<Id>,
        /// A condition as in SQL's WHERE, `SHOW (fields) FOR condition`, or XQuery's `for … where … return`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("is_a(Make, 'Italian') AND Price < 250000"))]
        filter: Option<String>,
        /// An ASK, SELECT or CONSTRUCT over the event and the knowledge.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("ASK { ?unit a <http://example.org/Convoy> }"))]
        sparql: Option<String>,
        /// Fields, or `EXPRESSION AS name`, to deliver in place of the whole record.
        #[serde(skip_serializing_if = "Option::is_none")]
        select: Option<Vec<String>>,
        /// A place that the event's `area` must intersect.
        #[serde(skip_serializing_if = "Option::is_none")]
        area: Option<serde_json::Value>,
        /// An RFC 3339 time, or an ISO 8601 duration from now. Read back as a time.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("PT1H"))]
        expires: Option<String>,
        /// Writing `paused` or `active` pauses or resumes it; otherwise a `PUT` leaves that as it is.
        status: Option<Status>,
        /// `vocabulary`, `filter` and `sparql` as SPARQL, or null if it has none of them.
        #[schema(read_only)]
        compiled: Option<String>,
    }
}

/// A list without its repeats. An empty one would silently deliver nothing.
fn distinct<T: Eq + std::hash::Hash>(items: Vec<T>, field: &str, cure: &str) -> Result<Vec<T>> {
    if items.is_empty() {
        return Err(Error::invalid(format!("`{field}` is empty, so nothing would be delivered; {cure}")));
    }
    Ok(items.into_iter().collect::<IndexSet<_>>().into_iter().collect())
}

/// An end that is past is refused, unless it is the one that the subscription has.
fn expiry(text: Option<&str>, current: Option<Timestamp>) -> Result<Option<Timestamp>> {
    let now = now();
    match text.map(|text| parse_expiry(text, now)).transpose().map_err(|error| error.in_field("expires"))? {
        Some(end) if end <= now && Some(end) != current => {
            Err(Error::invalid(format!("`expires`: {end} is past; the time is {now}")))
        }
        end => Ok(end),
    }
}

impl SubscriptionForm {
    /// `vocabulary`, or else the one that the filter's own text names.
    fn vocabulary(&self, Draft { snapshot, limits, .. }: &MemberDraft<'_, Subscription>) -> Result<Option<Id>> {
        let Some(text) = &self.filter else { return Ok(self.vocabulary.clone()) };
        let Some(name) = Wish::parse(text, Scope { vocabulary: None, names: &Names::new(), limits })?.vocabulary else {
            return Ok(self.vocabulary.clone());
        };
        let known = [name.as_str(), name.trim_end_matches(".xml")]
            .into_iter()
            .filter_map(|name| name.parse().ok())
            .find(|id| snapshot.vocabulary(id).is_some());
        match (known, &self.vocabulary) {
            (Some(named), Some(given)) if named != *given => {
                Err(Error::invalid(format!("it is over `{named}`, and `vocabulary` is `{given}`")))
            }
            (None, None) => snapshot.vocabulary_of_kind(&name.parse()?, VocabularyKind::Data).map(|_| None),
            (named, given) => Ok(named.or(given.clone())),
        }
    }
}

impl MemberForm for SubscriptionForm {
    type Details = Subscription;
    const UNSUPPORTED: &[&str] = &["label", "topic", "xpath", "pattern", "within", "max_age", "qos", "up_to"];

    fn details(self, draft: &MemberDraft<'_, Subscription>) -> Result<Subscription> {
        if self.compiled.is_some()
            && [self.sparql.is_none(), self.filter.is_none(), self.vocabulary.is_none(), self.select.is_none()]
                == [true; 4]
        {
            return Err(Error::invalid(
                "`compiled` is read-only; give the query as `sparql`, or leave both out to match every event",
            ));
        }
        let previous = draft.previous.map(|entry| &entry.spec.details);
        let expires = expiry(self.expires.as_deref(), previous.and_then(|previous| previous.expires))?;
        Ok(Subscription {
            vocabulary: self.vocabulary(draft).map_err(|error| error.in_field("filter"))?,
            consumers: match self.consumers {
                Recipients::Named(ids) => {
                    Recipients::Named(distinct(ids, "consumers", "name a consumer, or give \"*\"")?)
                }
                all => all,
            },
            sources: self.sources.map(|ids| distinct(ids, "sources", "leave it out to listen to all")).transpose()?,
            select: self
                .select
                .map(|items| distinct(items, "select", "leave it out to get the whole record"))
                .transpose()?,
            subscriber: self.subscriber,
            filter: self.filter,
            sparql: self.sparql,
            area: self.area.as_ref().map(Json::new),
            expires,
            paused: match self.status {
                Some(Status::Paused) => true,
                Some(Status::Active) => false,
                Some(Status::Expired) | None => previous.is_some_and(|previous| previous.paused),
            },
            has_lapsed: previous.is_some_and(|previous| previous.has_lapsed && previous.expires == expires),
        })
    }

    fn shown(Entry { stamp, spec }: &Entry<Member<Subscription>>, Reading { snapshot, .. }: &Reading<'_>) -> Self {
        let is_closed =
            |id: &&Id| snapshot.consumers.get(id).is_some_and(|consumer| !is_open_to(consumer, &stamp.owner));
        let closed = spec.consumers.named().iter().filter(is_closed);
        let of_filter = spec.plan.filter.as_ref().map(|filter| filter.to_sparql(*snapshot));
        let Subscription { subscriber, consumers, sources, vocabulary, filter, sparql, select, area, expires, .. } =
            spec.details.clone();
        Self {
            compiled: match (&sparql, of_filter) {
                (Some(query), Some(filter)) => {
                    Some(format!("{query}\n\n# This must match too:\n# {}", filter.replace('\n', "\n# ")))
                }
                (query, filter) => filter.or(query.clone()),
            },
            consumers,
            subscriber,
            sources,
            vocabulary,
            filter,
            sparql,
            select,
            area: area.as_ref().map(Json::value),
            expires: expires.map(|end| end.to_string()),
            status: Some(spec.status(now())),
            warnings: closed
                .map(|id| format!("the consumer `{id}` is no longer `shared`, so it gets nothing"))
                .collect(),
            ..Self::default()
        }
    }
}

impl Registry {
    /// Gives a subscription a new end, or with `None` no end. One that has expired comes back to life.
    pub async fn renew(
        &self,
        caller: &Principal,
        target: &Target,
        expires: Option<String>,
    ) -> Result<Versioned<SubscriptionForm>> {
        let renew = move |subscription: &mut Member<Subscription>, _: &Snapshot| {
            (subscription.details.expires, subscription.details.has_lapsed) =
                (expiry(expires.as_deref(), None)?, false);
            Ok(())
        };
        self.amend(caller, target, renew).await
    }

    pub async fn set_paused(
        &self,
        caller: &Principal,
        target: &Target,
        paused: bool,
    ) -> Result<Versioned<SubscriptionForm>> {
        let set = move |subscription: &mut Member<Subscription>, snapshot: &Snapshot| {
            if !paused && let Err(error) = subscription.check(snapshot) {
                return Err(Error::conflict(format!(
                    "it no longer fits its vocabularies, so PUT it mended first: {error}"
                )));
            }
            subscription.details.paused = paused;
            Ok(())
        };
        self.amend(caller, target, set).await
    }

    async fn amend(
        &self,
        caller: &Principal,
        target: &Target,
        change: impl Fn(&mut Member<Subscription>, &Snapshot) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Versioned<SubscriptionForm>> {
        caller.may_handle(Kind::Subscription)?;
        let id = target.id.clone();
        let build = move |snapshot: &Snapshot| {
            let mut subscription = snapshot.subscriptions.shelf.require(&id)?.spec.clone();
            change(&mut subscription, snapshot).map(|()| Item::Subscription(subscription))
        };
        let (mut transaction, item) = self.begin_with(caller, Kind::Subscription, &target.id, build).await?;
        transaction.existing(caller, Kind::Subscription, target)?;
        transaction.rewrite(Kind::Subscription, &target.id, Some(item));
        self.read(caller, transaction.commit().await?, &target.id, false).await
    }

    /// Ends the routes of the subscriptions that have expired. They stopped matching when they did.
    pub async fn lapse_subscriptions(&self) -> Result<()> {
        while self.replica.cached().subscriptions.due_to_lapse(now()).next().is_some() {
            let mut transaction = self.begin().await?;
            let before = std::sync::Arc::clone(&transaction.before);
            for Entry { stamp, spec } in before.subscriptions.due_to_lapse(now()).take(MOST_LAPSING) {
                let lapsed =
                    Member { details: Subscription { has_lapsed: true, ..spec.details.clone() }, ..spec.clone() };
                transaction.rewrite(Kind::Subscription, &stamp.id, Some(Item::Subscription(lapsed)));
            }
            transaction.commit().await?;
        }
        Ok(())
    }
}
