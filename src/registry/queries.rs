//! Queries of the registry: asked once, or standing, so that a consumer is told when the result changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::form::{Draft, Reading};
use super::subscription::expiry;
use super::{Form, Registry, lookup};
use crate::access::{Principal, Reader, Role, clear_route};
use crate::model::{
    Content, Entry, Error, Event, EventKind, Id, Kind, Label, Lookup, Marking, Notification, Owner, Result,
    StandingQuery,
};
use crate::replica::Locked;
use crate::routing::{Item, Shelf, Snapshot};
use crate::sparql;
use crate::store::Told;

/// A query of the registry. Its consumer gets `infod.registry.changed` with the first result, and then with each difference.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = StandingQuery)]
pub struct QueryForm {
    #[schema(read_only)]
    id: Option<Id>,
    /// Its creator, unless `admin` names another.
    owner: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// It is shown only to those who pass this, which its results carry too.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Marking>,
    /// A SELECT.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("SELECT ?consumer { ?consumer a <urn:infod:Consumer> }"))]
    sparql: Option<String>,
    /// In place of `sparql`. The consumer then gets `infod.vocabulary.found` for each new vocabulary that fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    lookup: Option<Lookup>,
    /// One of the owner's.
    consumer: Id,
    /// When it is deleted: an RFC 3339 time, or an ISO 8601 duration from now. Read back as a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<String>,
}

impl QueryForm {
    pub(super) fn of_lookup(lookup: Lookup, consumer: Id, expires: Option<String>) -> Self {
        Self {
            id: None,
            owner: None,
            name: None,
            description: None,
            label: None,
            sparql: None,
            lookup: Some(lookup),
            consumer,
            expires,
        }
    }
}

impl Form for QueryForm {
    const KIND: Kind = Kind::Query;
    type Spec = StandingQuery;

    fn shelf(snapshot: &Snapshot) -> &Shelf<StandingQuery> {
        &snapshot.queries
    }

    fn name(query: &StandingQuery) -> Option<&str> {
        query.name.as_deref()
    }

    fn identity(&self) -> (Option<&Id>, Option<&Owner>) {
        (self.id.as_ref(), self.owner.as_ref())
    }

    fn label(&self) -> Option<&Marking> {
        self.label.as_ref()
    }

    fn build(self, draft: &Draft<'_, StandingQuery>) -> Result<Item> {
        let check = |text| {
            sparql::parse(text, draft.limits).and_then(|query| match &query {
                spargebra::Query::Select { pattern, .. } => sparql::refuse_chance(pattern, "a standing query"),
                _ => Err(Error::invalid("a standing query is a SELECT")),
            })
        };
        match (&self.sparql, &self.lookup) {
            (Some(text), None) => check(text).map_err(|error| error.in_field("sparql"))?,
            (None, Some(wanted)) => lookup::check(wanted).map_err(|error| error.in_field("lookup"))?,
            _ => return Err(Error::invalid("give either `sparql` or `lookup`")),
        }
        Ok(Item::Query(StandingQuery {
            name: self.name,
            description: self.description,
            sparql: self.sparql,
            lookup: self.lookup,
            expires: expiry(self.expires.as_deref(), None)?,
            consumer: self.consumer,
        }))
    }

    fn show(Entry { stamp, spec }: &Entry<StandingQuery>, _: &Reading<'_>) -> Self {
        let StandingQuery { name, description, sparql, lookup, consumer, expires } = spec.clone();
        Self {
            id: Some(stamp.id.clone()),
            owner: Some(stamp.owner.clone()),
            name,
            description,
            label: stamp.label.stated(),
            sparql,
            lookup,
            consumer,
            expires: expires.map(|end| end.to_string()),
        }
    }
}

/// The solutions of one sorted list that the other lacks.
fn only_in(one: &[String], other: &[String]) -> Vec<Value> {
    one.iter()
        .filter(|solution| other.binary_search(solution).is_err())
        .filter_map(|solution| solution.parse().ok())
        .collect()
}

/// It sees what both it and its consumer may.
fn reader<'a>(snapshot: &'a Snapshot, query: &'a Entry<StandingQuery>) -> Reader<'a> {
    let own = snapshot.access.behind(&query.stamp);
    snapshot.consumers.get(&query.spec.consumer).map_or(own, |consumer| own.within(&consumer.stamp.standing.claims))
}

impl Registry {
    /// Over the entries that the caller sees. `accept` is an `Accept` header.
    pub async fn query(&self, caller: &Principal, query: String, accept: String) -> Result<Content> {
        Ok(self.labelled_query(caller, query, accept).await?.0)
    }

    /// With the label of all that the query could read.
    pub async fn labelled_query(&self, caller: &Principal, query: String, accept: String) -> Result<(Content, Label)> {
        let (snapshot, caller) = (self.replica.fresh().await?, caller.clone());
        let (base, limits) = (self.delivery.settings.public_url.clone(), self.replica.limits);
        let answer = move || {
            snapshot.seen_by(snapshot.access.caller(&caller)).answer(
                &query,
                &accept,
                &base,
                caller.has(Role::Admin),
                &limits,
            )
        };
        self.workers.run(answer).await
    }

    /// A standing query's solutions, sorted, with their label; or what a lookup finds, whose notices have their own.
    async fn solutions(
        &self,
        snapshot: Arc<Snapshot>,
        query: Arc<Entry<StandingQuery>>,
    ) -> Result<(Vec<String>, Label)> {
        let (base, limits) = (self.delivery.settings.public_url.clone(), self.replica.limits);
        self.workers
            .run(move || {
                let seen = snapshot.seen_by(reader(&snapshot, &query));
                if let Some(lookup) = &query.spec.lookup {
                    let found = seen.look_up(&lookup.standing(), &limits)?;
                    return Ok((found.iter().map(|it| json!(it).to_string()).collect(), Label::default()));
                }
                let (answer, label) =
                    seen.answer(query.spec.sparql.as_deref().unwrap_or_default(), "", &base, false, &limits)?;
                let answer: Value = serde_json::from_slice(&answer.bytes).map_err(Error::internal)?;
                let solutions = answer["results"]["bindings"].as_array().into_iter().flatten().map(Value::to_string);
                Ok((solutions.collect::<BTreeSet<_>>().into_iter().collect(), label))
            })
            .await
    }

    /// Evaluates the standing queries if the registry has changed, and tells of their differences.
    ///
    /// This runs outside the log's lock, so changes that come close together are told of as one.
    pub async fn answer_standing_queries(&self) -> Result<()> {
        self.lapse_queries().await?;
        let (mut queried, snapshot) = (self.queried.lock().await, self.replica.fresh().await?);
        if *queried == snapshot.position {
            return Ok(());
        }
        for query in snapshot.queries.after(None).cloned().collect::<Vec<_>>() {
            // Nothing could be sent. When that changes, it is told of the difference.
            if !reader(&snapshot, &query).passes(&query.stamp.label) {
                continue;
            }
            let earlier = self
                .replica
                .store
                .told(query.stamp.key)
                .await?
                .filter(|told| reader(&snapshot, &query).passes(&told.label));
            let ((solutions, label), failure) = match self.solutions(Arc::clone(&snapshot), Arc::clone(&query)).await {
                Ok(answer) => (answer, None),
                Err(error) => (
                    earlier.as_ref().map(|told| (told.solutions.clone(), told.label.clone())).unwrap_or_default(),
                    Some(error.detail),
                ),
            };
            if earlier.is_none_or(|told| (&told.solutions, &told.failure) != (&solutions, &failure)) {
                self.tell(&query, Told { position: snapshot.position, solutions, label, failure }).await?;
            }
        }
        *queried = snapshot.position;
        Ok(())
    }

    /// Another gateway may have told of this result, or of a later one, meanwhile.
    async fn tell(&self, query: &Entry<StandingQuery>, told: Told) -> Result<()> {
        let Entry { stamp, spec } = query;
        let Locked { mut log, snapshot } = self.replica.lock().await?;
        let is_unchanged = snapshot.queries.get(&stamp.id).is_some_and(|entry| entry.stamp.position == stamp.position);
        let mut earlier = log.told(stamp.key).await?.unwrap_or_default();
        // With lowered claims it starts again: what is `removed` would repeat what it may no longer see.
        if !reader(&snapshot, query).passes(&earlier.label) {
            earlier = Told { position: earlier.position, ..Told::default() };
        }
        let Some(consumer) =
            snapshot.consumers.get(&spec.consumer).filter(|_| is_unchanged && earlier.position < told.position)
        else {
            return Ok(());
        };

        let data = json!({"query": stamp.id, "added": only_in(&told.solutions, &earlier.solutions), "removed": only_in(&earlier.solutions, &told.solutions)});
        let event = Event::new(EventKind::ResultChanged, &stamp.id, &stamp.owner, Content::json(&data));
        let event = Event { label: snapshot.join(&stamp.label, &snapshot.join(&earlier.label, &told.label)), ..event };
        let failure = told.failure.as_ref().map(|why| format!("the standing query `{}` failed: {why}", stamp.id));
        let is_lookup = spec.lookup.is_some() && failure.is_none();
        let events = if is_lookup {
            lookup::notices(query, &told.solutions, &earlier.solutions, &snapshot)
        } else {
            vec![event]
        };
        let mut journal = log.journal();
        for event in events {
            let notification = Notification { failure: failure.clone(), ..Notification::of(&event, &stamp.owner) };
            journal.append(event, clear_route(notification, None, &consumer.stamp, &snapshot.access));
        }
        log.write(&journal).await?;
        log.write_told(stamp.key, &told).await?;
        log.commit().await?;
        self.delivery.wake_for(&snapshot, &journal);
        Ok(())
    }
}
