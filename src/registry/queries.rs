//! Queries of the registry: asked once, or standing, so that a consumer is told when the result changes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::form::{Draft, Reading};
use super::{Form, Registry};
use crate::access::{Principal, clear_route};
use crate::model::{Content, Entry, Error, Event, EventKind, Id, Kind, Notification, Owner, Result, StandingQuery};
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
    /// A SELECT.
    #[schema(examples("SELECT ?consumer { ?consumer a <urn:infod:Consumer> }"))]
    sparql: String,
    /// One of the owner's.
    consumer: Id,
}

impl Form for QueryForm {
    const KIND: Kind = Kind::Query;
    const UNSUPPORTED: &[&str] = &["label"];
    type Spec = StandingQuery;

    fn shelf(snapshot: &Snapshot) -> &Shelf<StandingQuery> {
        &snapshot.queries
    }

    fn identity(&self) -> (Option<&Id>, Option<&Owner>) {
        (self.id.as_ref(), self.owner.as_ref())
    }

    fn build(self, draft: &Draft<'_, StandingQuery>) -> Result<Item> {
        let checked = sparql::parse(&self.sparql, draft.limits).and_then(|query| match &query {
            spargebra::Query::Select { pattern, .. } => sparql::refuse_chance(pattern, "a standing query"),
            _ => Err(Error::invalid("a standing query is a SELECT")),
        });
        checked.map_err(|error| error.in_field("sparql"))?;
        Ok(Item::Query(StandingQuery {
            name: self.name,
            description: self.description,
            sparql: self.sparql,
            consumer: self.consumer,
        }))
    }

    fn show(Entry { stamp, spec }: &Entry<StandingQuery>, _: &Reading<'_>) -> Self {
        let StandingQuery { name, description, sparql, consumer } = spec.clone();
        Self { id: Some(stamp.id.clone()), owner: Some(stamp.owner.clone()), name, description, sparql, consumer }
    }
}

/// The solutions of one sorted list that the other lacks.
fn only_in(one: &[String], other: &[String]) -> Vec<Value> {
    one.iter()
        .filter(|solution| other.binary_search(solution).is_err())
        .filter_map(|solution| solution.parse().ok())
        .collect()
}

impl Registry {
    /// Every token may read the entries. `accept` is an `Accept` header.
    pub async fn query(&self, reader: &Principal, query: String, accept: String) -> Result<Content> {
        self.answer(self.replica.fresh().await?, reader.clone(), query, accept).await
    }

    async fn answer(
        &self,
        snapshot: Arc<Snapshot>,
        reader: Principal,
        query: String,
        accept: String,
    ) -> Result<Content> {
        let (base, limits) = (self.delivery.settings.public_url.clone(), self.replica.limits);
        self.workers.run(move || snapshot.answer(&reader, &query, &accept, &base, &limits)).await
    }

    /// Evaluates the standing queries if the registry has changed, and tells of their differences.
    ///
    /// This runs outside the log's lock, so changes that come close together are told of as one.
    pub async fn answer_standing_queries(&self) -> Result<()> {
        let (mut queried, snapshot) = (self.queried.lock().await, self.replica.fresh().await?);
        if *queried == snapshot.position {
            return Ok(());
        }
        for query in snapshot.queries.after(None).cloned().collect::<Vec<_>>() {
            let answer = self
                .answer(
                    Arc::clone(&snapshot),
                    Principal::behind(&query.stamp),
                    query.spec.sparql.clone(),
                    String::new(),
                )
                .await;
            let earlier = self.replica.store.told(query.stamp.key).await?;
            let (solutions, failure) = match answer
                .and_then(|answer| serde_json::from_slice::<Value>(&answer.bytes).map_err(Error::internal))
            {
                Ok(answer) => {
                    let solutions =
                        answer["results"]["bindings"].as_array().into_iter().flatten().map(Value::to_string);
                    (solutions.collect::<std::collections::BTreeSet<_>>().into_iter().collect(), None)
                }
                Err(error) => (earlier.iter().flat_map(|told| told.solutions.clone()).collect(), Some(error.detail)),
            };
            if earlier.is_none_or(|told| (&told.solutions, &told.failure) != (&solutions, &failure)) {
                self.tell(&query, Told { position: snapshot.position, solutions, failure }).await?;
            }
        }
        *queried = snapshot.position;
        Ok(())
    }

    /// Another gateway may have told of this result, or of a later one, meanwhile.
    async fn tell(&self, Entry { stamp, spec }: &Entry<StandingQuery>, told: Told) -> Result<()> {
        let Locked { mut log, snapshot } = self.replica.lock().await?;
        let is_unchanged = snapshot.queries.get(&stamp.id).is_some_and(|entry| entry.stamp.position == stamp.position);
        let earlier = log.told(stamp.key).await?.unwrap_or_default();
        let Some(consumer) =
            snapshot.consumers.get(&spec.consumer).filter(|_| is_unchanged && earlier.position < told.position)
        else {
            return Ok(());
        };

        let data = json!({"query": stamp.id, "added": only_in(&told.solutions, &earlier.solutions), "removed": only_in(&earlier.solutions, &told.solutions)});
        let event = Event::new(EventKind::ResultChanged, &stamp.id, &stamp.owner, Content::json(&data));
        let failure = told.failure.as_ref().map(|why| format!("the standing query `{}` failed: {why}", stamp.id));
        let notification = clear_route(Notification { failure, ..Notification::of(&event) }, &stamp.owner, consumer);
        let mut journal = log.journal();
        journal.append(event, notification);
        log.write(&journal).await?;
        log.write_told(stamp.key, &told).await?;
        log.commit().await?;
        self.delivery.wake_for(&snapshot, &journal);
        Ok(())
    }
}
