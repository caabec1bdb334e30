//! Subscriptions: what is wanted, from where, for whom, and for how long.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::entries::read;
use super::form::{Admission, Reading};
use super::transaction::Transaction;
use super::{Form, Registry, Target, Versioned};
use crate::access::{Principal, is_open_to};
use crate::matching::Selector;
use crate::model::{
    Entry, Error, Id, Kind, Owner, Recipients, Result, Status, Subscription, Timestamp, listing, now, parse_expiry,
};
use crate::routing::{Item, Shelf, Snapshot};

/// Which events go to which consumers.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Subscription)]
pub struct SubscriptionForm {
    #[schema(read_only)]
    id: Option<Id>,
    /// Its creator, unless `admin` names another.
    owner: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    consumers: Recipients,
    /// The data sources to listen to; by default all.
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<Vec<Id>>,
    /// An ASK, SELECT or CONSTRUCT over the event and the knowledge. Without it, every event matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("ASK { ?unit a <http://example.org/Convoy> }"))]
    sparql: Option<String>,
    /// An RFC 3339 time, or an ISO 8601 duration from now. Read back as a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("PT1H"))]
    expires: Option<String>,
    /// Writing `paused` or `active` pauses or resumes it; otherwise a `PUT` leaves that as it is.
    status: Option<Status>,
    /// The SPARQL that is evaluated, or null if every event matches.
    #[schema(read_only)]
    compiled: Option<String>,
    #[serde(default)]
    #[schema(read_only)]
    warnings: Vec<String>,
}

/// A list of ids without its repeats. An empty one would silently deliver nothing.
fn distinct(ids: Vec<Id>, field: &str, cure: &str) -> Result<Vec<Id>> {
    if ids.is_empty() {
        return Err(Error::invalid(format!("`{field}` is empty, so nothing would be delivered; {cure}")));
    }
    Ok(ids.into_iter().collect::<IndexSet<_>>().into_iter().collect())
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

impl Form for SubscriptionForm {
    const KIND: Kind = Kind::Subscription;
    const UNSUPPORTED: &[&str] = &[
        "location",
        "label",
        "properties",
        "constraint",
        "notify",
        "subscriber",
        "vocabulary",
        "topic",
        "filter",
        "xpath",
        "select",
        "pattern",
        "within",
        "area",
        "max_age",
        "qos",
        "up_to",
    ];

    type Spec = Subscription;
    type Prepared = (Self, Option<Arc<Selector>>);

    fn shelf(snapshot: &Snapshot) -> &Shelf<Subscription> {
        &snapshot.subscriptions.shelf
    }

    fn identity(&self) -> (Option<&Id>, Option<&Owner>) {
        (self.id.as_ref(), self.owner.as_ref())
    }

    async fn prepare(mut self, registry: &Registry) -> Result<Self::Prepared> {
        if let Recipients::Named(ids) = self.consumers {
            self.consumers = Recipients::Named(distinct(ids, "consumers", "name a consumer, or give \"*\"")?);
        }
        self.sources = self.sources.map(|ids| distinct(ids, "sources", "leave it out to listen to all")).transpose()?;
        let Some(text) = self.sparql.clone() else {
            if self.compiled.is_some() {
                return Err(Error::invalid(
                    "`compiled` is read-only; give the query as `sparql`, or leave both out to match every event",
                ));
            }
            return Ok((self, None));
        };
        let limits = registry.replica.limits;
        let selector = registry
            .workers
            .run(move || Selector::compile(&text, &limits))
            .await
            .map_err(|error| error.in_field("sparql"))?;
        Ok((self, Some(Arc::new(selector))))
    }

    fn admit(
        (form, selector): Self::Prepared,
        Admission { stamp, previous, snapshot, .. }: &Admission<'_, Subscription>,
    ) -> Result<Item> {
        let missing = |field: &str, error: Error| Error::invalid(error).in_field(field);
        for id in form.consumers.named() {
            if !is_open_to(snapshot.consumers.require(id).map_err(|error| missing("consumers", error))?, &stamp.owner) {
                return Err(Error::forbidden(format!(
                    "`consumers`: the consumer `{id}` belongs to someone else, and is not `shared`"
                )));
            }
        }
        for id in form.sources.iter().flatten() {
            snapshot.sources.require(id).map_err(|error| missing("sources", error))?;
        }
        let subscription = Subscription {
            expires: expiry(form.expires.as_deref(), previous.and_then(|previous| previous.expires))?,
            paused: match form.status {
                Some(Status::Paused) => true,
                Some(Status::Active) => false,
                Some(Status::Expired) | None => previous.is_some_and(|previous| previous.paused),
            },
            name: form.name,
            description: form.description,
            consumers: form.consumers,
            sources: form.sources,
            sparql: form.sparql,
        };
        Ok(Item::Subscription(subscription, selector))
    }

    fn show(Entry { stamp, spec }: &Entry<Subscription>, Reading { snapshot, .. }: &Reading<'_>) -> Self {
        let is_closed =
            |id: &&Id| snapshot.consumers.get(id).is_some_and(|consumer| !is_open_to(consumer, &stamp.owner));
        let closed = spec.consumers.named().iter().filter(is_closed);
        let closed = closed.map(|id| format!("the consumer `{id}` is no longer `shared`, so it gets nothing"));
        let of_query = snapshot.subscriptions.selector(stamp.key).into_iter().flat_map(|selector| selector.warnings());
        Self {
            id: Some(stamp.id.clone()),
            owner: Some(stamp.owner.clone()),
            name: spec.name.clone(),
            description: spec.description.clone(),
            consumers: spec.consumers.clone(),
            sources: spec.sources.clone(),
            sparql: spec.sparql.clone(),
            expires: spec.expires.map(|end| end.to_string()),
            status: Some(spec.status(now())),
            compiled: spec.sparql.clone(),
            warnings: of_query.cloned().chain(closed).collect(),
        }
    }
}

impl Registry {
    /// Gives a subscription a new end, or with `None` no end. One that has expired comes back to life.
    pub async fn renew(
        &self,
        caller: &Principal,
        target: &Target,
        expires: Option<&str>,
    ) -> Result<Versioned<SubscriptionForm>> {
        self.amend(caller, target, |subscription| expiry(expires, None).map(|end| subscription.expires = end)).await
    }

    pub async fn set_paused(
        &self,
        caller: &Principal,
        target: &Target,
        paused: bool,
    ) -> Result<Versioned<SubscriptionForm>> {
        self.amend(caller, target, |subscription| {
            subscription.paused = paused;
            Ok(())
        })
        .await
    }

    async fn amend(
        &self,
        caller: &Principal,
        target: &Target,
        change: impl FnOnce(&mut Subscription) -> Result<()>,
    ) -> Result<Versioned<SubscriptionForm>> {
        caller.may_handle(Kind::Subscription)?;
        let mut transaction = self.begin().await?;
        transaction.existing(caller, Kind::Subscription, target)?;
        let mut entry = Entry::clone(transaction.snapshot().subscriptions.shelf.require(&target.id)?);
        change(&mut entry.spec)?;
        rewrite(&mut transaction, entry);
        read(caller, &*transaction.commit().await?, &target.id, false)
    }
}

/// Writes a subscription whose query is as it was.
fn rewrite(transaction: &mut Transaction<'_>, Entry { stamp, spec }: Entry<Subscription>) {
    let selector = transaction.snapshot().subscriptions.selector(stamp.key).cloned();
    let stamp = transaction.renewed(stamp);
    transaction.push(Kind::Subscription, stamp, Some(Item::Subscription(spec, selector)));
}

/// Takes an entry that is about to be deleted out of the subscriptions that name it.
pub(super) fn let_go_of(transaction: &mut Transaction<'_>, kind: Kind, id: &Id, cascade: bool) -> Result<()> {
    let snapshot = transaction.snapshot();
    let users: Vec<_> = snapshot.subscriptions.using(kind, id).collect();
    if !users.is_empty() && !cascade {
        let names = listing(users.iter().map(|user| &user.stamp.id));
        return Err(Error::conflict(format!(
            "the {kind} `{id}` is in use by the subscriptions {names}; with ?cascade=true, it is taken out of them, \
             and those that name no other are deleted"
        )));
    }
    for user in users {
        let mut entry = Entry::clone(user);
        let ids = match (kind, &mut entry.spec.consumers, &mut entry.spec.sources) {
            (Kind::Consumer, Recipients::Named(ids), _) | (Kind::Source, _, Some(ids)) => ids,
            _ => continue,
        };
        ids.retain(|other| other != id);
        if ids.is_empty() {
            let stamp = transaction.renewed(entry.stamp);
            transaction.push(Kind::Subscription, stamp, None);
        } else {
            rewrite(transaction, entry);
        }
    }
    Ok(())
}
