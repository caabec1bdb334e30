//! Keeping the consumers of standing queries told of their results.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Registry, lookup};
use crate::engine::access::{Reader, clear_route};
use crate::engine::routing::Snapshot;
use crate::model::{Content, Entry, Error, Event, EventKind, Kind, Label, Notification, Result, StandingQuery};
use crate::storage::StandingResults;

/// The solutions of one sorted list that the other lacks.
fn only_in(one: &[String], other: &[String]) -> Vec<Value> {
    one.iter()
        .filter(|solution| other.binary_search(solution).is_err())
        .filter_map(|solution| solution.parse().ok())
        .collect()
}

/// It sees what both it and its consumer may.
fn reader<'a>(snapshot: &'a Snapshot, query: &'a Entry<StandingQuery>) -> Reader<'a> {
    let own = snapshot.access.entry_reader(&query.meta);
    snapshot
        .consumers
        .get(&query.spec.consumer)
        .map_or(own, |consumer| own.capped_by(&consumer.meta.stored_claims.claims))
}

impl Registry {
    /// Evaluates the standing queries if the registry has changed, and tells of their differences.
    ///
    /// This runs outside the log's lock, so changes that come close together are told of as one.
    pub async fn refresh_standing_queries(&self) -> Result<()> {
        self.lapse_queries().await?;
        let mut queried = self.queried.lock().await;
        let snapshot = self.replica.fresh().await?;
        if *queried == snapshot.position {
            return Ok(());
        }
        for query in snapshot.queries.iter_after(None).cloned().collect::<Vec<_>>() {
            // Nothing could be sent. When that changes, it is told of the difference.
            if !reader(&snapshot, &query).passes(&query.meta.label) {
                continue;
            }
            let earlier = self
                .replica
                .store
                .query_results(query.meta.key)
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
                self.tell(&query, StandingResults { position: snapshot.position, solutions, label, failure }).await?;
            }
        }
        *queried = snapshot.position;
        Ok(())
    }

    /// A standing query's solutions, sorted, with their label; or what a lookup finds, whose notices have their own.
    async fn solutions(
        &self,
        snapshot: Arc<Snapshot>,
        query: Arc<Entry<StandingQuery>>,
    ) -> Result<(Vec<String>, Label)> {
        let base = self.delivery.settings.public_url.clone();
        let limits = self.replica.limits;
        self.workers
            .run(move || {
                let seen = snapshot.visible_to(reader(&snapshot, &query));
                if let Some(lookup) = &query.spec.lookup {
                    let found = seen.rank_vocabularies(&lookup.standing(), &limits)?;
                    return Ok((found.iter().map(|it| json!(it).to_string()).collect(), Label::default()));
                }
                let (answer, label) =
                    seen.answer_sparql(query.spec.sparql.as_deref().unwrap_or_default(), "", &base, false, &limits)?;
                let answer: Value = serde_json::from_slice(&answer.bytes).map_err(Error::internal)?;
                let solutions = answer["results"]["bindings"].as_array().into_iter().flatten().map(Value::to_string);
                Ok((solutions.collect::<BTreeSet<_>>().into_iter().collect(), label))
            })
            .await
    }

    /// Another gateway may have told of this result, or of a later one, meanwhile.
    async fn tell(&self, query: &Entry<StandingQuery>, told: StandingResults) -> Result<()> {
        let Entry { meta, spec } = query;
        let mut log = self.log.begin().await?;
        let snapshot = Arc::clone(&log.snapshot);
        let is_unchanged = snapshot.queries.get(&meta.id).is_some_and(|entry| entry.meta.position == meta.position);
        let mut earlier = log.writer().query_results(meta.key).await?.unwrap_or_default();
        // With lowered claims it starts again: what is `removed` would repeat what it may no longer see.
        if !reader(&snapshot, query).passes(&earlier.label) {
            earlier = StandingResults { position: earlier.position, ..StandingResults::default() };
        }
        let Some(consumer) =
            snapshot.consumers.get(&spec.consumer).filter(|_| is_unchanged && earlier.position < told.position)
        else {
            return Ok(());
        };

        let data = json!({"query": meta.id, "added": only_in(&told.solutions, &earlier.solutions), "removed": only_in(&earlier.solutions, &told.solutions)});
        let event = Event::new(EventKind::ResultChanged, &meta.id, &meta.owner, Content::json(&data));
        let event = Event {
            label: snapshot.join_labels(&meta.label, &snapshot.join_labels(&earlier.label, &told.label)),
            ..event
        };
        let failure = told.failure.as_ref().map(|why| format!("the standing query `{}` failed: {why}", meta.id));
        let is_lookup = spec.lookup.is_some() && failure.is_none();
        let events = if is_lookup {
            lookup::notices(query, &told.solutions, &earlier.solutions, &snapshot)
        } else {
            vec![event]
        };
        for event in events {
            let notification =
                Notification { failure: failure.clone(), ..Notification::for_event(&event, &meta.owner) };
            log.journal.append(event, clear_route(notification, None, &consumer.meta, &snapshot.access));
        }
        log.writer().write_query_results(meta.key, &told).await?;
        log.commit().await
    }

    /// Deletes the standing queries that have expired.
    async fn lapse_queries(&self) -> Result<()> {
        let expired = |snapshot: &Arc<Snapshot>| {
            snapshot
                .queries
                .iter_after(None)
                .filter(|it| it.spec.has_expired())
                .map(|it| it.meta.id.clone())
                .collect::<Vec<_>>()
        };
        if expired(&self.replica.cached()).is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        transaction.because("it expired");
        expired(&transaction.before).iter().try_for_each(|id| transaction.rewrite(Kind::Query, id, None))?;
        transaction.commit().await.map(drop)
    }
}
