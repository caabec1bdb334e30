//! Sending the changes in the results of standing queries to their consumers.
//!
//! The database keeps each query's last results. When the registry has changed, each query is evaluated again on a
//! worker, and the difference is queued in the same commit that stores the new results.
//!
//! Every gateway does this. The stored results have the registry position that they were found at, and only results
//! from a later position replace them, so each difference is sent once.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::broker::registry::Registry;
use crate::engine::access::{Reader, clear_route};
use crate::engine::routing::Snapshot;
use crate::model::{
    Content, Entry, EntryMetadata, Error, Event, EventKind, Label, Lookup, Notification, Result, StandingQuery,
};
use crate::storage::StandingResults;

/// The `min_score` of a standing lookup that states none.
const DEFAULT_MIN_SCORE: f64 = 0.3;

/// The solutions of the sorted list `one` that the sorted list `other` lacks.
fn solutions_only_in(one: &[String], other: &[String]) -> Vec<Value> {
    one.iter()
        .filter(|solution| other.binary_search(solution).is_err())
        .filter_map(|solution| solution.parse().ok())
        .collect()
}

/// A standing query sees only what both it and its consumer may see.
fn query_reader<'a>(snapshot: &'a Snapshot, query: &'a Entry<StandingQuery>) -> Reader<'a> {
    let own = snapshot.access.entry_reader(&query.meta);
    snapshot
        .consumers
        .get(&query.spec.consumer)
        .map_or(own, |consumer| own.capped_by(&consumer.meta.stored_claims.claims))
}

impl Registry {
    /// Deletes expired standing queries. If the registry has changed, evaluates the others and sends their differences.
    ///
    /// The evaluation runs outside the log's lock, so changes that come close together are reported as one.
    pub async fn refresh_standing_queries(&self) -> Result<()> {
        self.expire_standing_queries().await?;
        let mut evaluated_at = self.standing_queries_evaluated_at.lock().await;
        let snapshot = self.replica.fresh().await?;
        if *evaluated_at == snapshot.position {
            return Ok(());
        }
        for query in snapshot.queries.iter_after(None).cloned().collect::<Vec<_>>() {
            // Nothing could be sent at present. Once it can be, the consumer gets the whole difference.
            if !query_reader(&snapshot, &query).passes(&query.meta.label) {
                continue;
            }
            let earlier = self
                .replica
                .store
                .query_results(query.meta.key)
                .await?
                .filter(|results| query_reader(&snapshot, &query).passes(&results.label));
            let results = match self.evaluate(Arc::clone(&snapshot), Arc::clone(&query)).await {
                Ok((solutions, label)) => {
                    StandingResults { position: snapshot.position, solutions, label, failure: None }
                }
                // A query that fails keeps its last solutions, so that they are not reported as removed.
                Err(error) => StandingResults {
                    position: snapshot.position,
                    solutions: earlier.as_ref().map(|earlier| earlier.solutions.clone()).unwrap_or_default(),
                    label: earlier.as_ref().map(|earlier| earlier.label.clone()).unwrap_or_default(),
                    failure: Some(error.detail),
                },
            };
            if earlier
                .is_none_or(|earlier| earlier.solutions != results.solutions || earlier.failure != results.failure)
            {
                self.notify_of_results(&query, results).await?;
            }
        }
        *evaluated_at = snapshot.position;
        Ok(())
    }

    /// Returns a query's sorted solutions, each as JSON, and their label.
    ///
    /// For a lookup, the solutions are the vocabularies found, in the order of their scores. They have no common label,
    /// as each notice gets its own.
    async fn evaluate(
        &self,
        snapshot: Arc<Snapshot>,
        query: Arc<Entry<StandingQuery>>,
    ) -> Result<(Vec<String>, Label)> {
        let public_url = self.delivery.settings.public_url.clone();
        let limits = self.replica.limits;
        let owner = query.meta.owner.clone();
        self.workers
            .run(&owner, move || {
                let visible = snapshot.visible_to(query_reader(&snapshot, &query));
                if let Some(lookup) = &query.spec.lookup {
                    let lookup = Lookup { min_score: lookup.min_score.or(Some(DEFAULT_MIN_SCORE)), ..lookup.clone() };
                    let found = visible.rank_vocabularies(&lookup, Some(&query.meta.label), &limits)?;
                    return Ok((found.iter().map(|it| json!(it).to_string()).collect(), Label::default()));
                }
                let (answer, label) = visible.answer_sparql(
                    query.spec.sparql.as_deref().unwrap_or_default(),
                    "",
                    &public_url,
                    false,
                    &limits,
                )?;
                let answer: Value = serde_json::from_slice(&answer.bytes).map_err(Error::internal)?;
                let solutions = answer["results"]["bindings"].as_array().into_iter().flatten().map(Value::to_string);
                Ok((solutions.collect::<BTreeSet<_>>().into_iter().collect(), label))
            })
            .await
    }

    /// Stores new results, and queues a notice of how they differ from the stored ones.
    ///
    /// It does nothing if the query has changed, or if another gateway has stored these or later results meanwhile.
    async fn notify_of_results(&self, query: &Entry<StandingQuery>, results: StandingResults) -> Result<()> {
        let Entry { meta, spec } = query;
        let mut log = self.log.begin().await?;
        let snapshot = Arc::clone(&log.snapshot);
        let is_unchanged = snapshot.queries.get(&meta.id).is_some_and(|entry| entry.meta.position == meta.position);
        let mut earlier = log.writer().query_results(meta.key).await?.unwrap_or_default();
        // After its claims are lowered the query starts afresh, as `removed` would repeat what it may not see any more.
        if !query_reader(&snapshot, query).passes(&earlier.label) {
            earlier = StandingResults { position: earlier.position, ..StandingResults::default() };
        }
        let Some(consumer) =
            snapshot.consumers.get(&spec.consumer).filter(|_| is_unchanged && earlier.position < results.position)
        else {
            return Ok(());
        };

        let added = solutions_only_in(&results.solutions, &earlier.solutions);
        let removed = solutions_only_in(&earlier.solutions, &results.solutions);
        let data = json!({"query": meta.id, "added": added, "removed": removed});
        let event = Event::new(EventKind::ResultChanged, &meta.id, &meta.owner, Content::json(&data));
        let event = Event {
            label: snapshot.join_labels(&meta.label, &snapshot.join_labels(&earlier.label, &results.label)),
            ..event
        };
        let failure = results.failure.as_ref().map(|why| format!("the standing query `{}` failed: {why}", meta.id));
        let is_lookup = spec.lookup.is_some() && failure.is_none();
        let events = if is_lookup {
            lookup_notices(query, &results.solutions, &earlier.solutions, &snapshot)
        } else {
            vec![event]
        };
        for event in events {
            let notification =
                Notification { failure: failure.clone(), ..Notification::for_event(&event, &meta.owner) };
            log.journal.append(event, clear_route(notification, None, &consumer.meta, &snapshot.access));
        }
        log.writer().write_query_results(meta.key, &results).await?;
        log.commit().await
    }
}

/// Makes a notice for each vocabulary in `found` that was written after the lookup's creation, and is not in
/// `notified`.
///
/// The items of both lists are results of a lookup, as JSON.
fn lookup_notices(
    query: &Entry<StandingQuery>,
    found: &[String],
    notified: &[String],
    snapshot: &Snapshot,
) -> Vec<Event> {
    let vocabulary = |text: &String| {
        let id = serde_json::from_str::<serde_json::Value>(text).ok()?["id"].as_str()?.parse().ok()?;
        Some(&snapshot.vocabularies.get(&id)?.meta)
    };
    let notified: Vec<_> = notified.iter().filter_map(vocabulary).map(|meta| meta.key).collect();
    let new = found.iter().filter_map(|text| {
        Some((text, vocabulary(text).filter(|it| !notified.contains(&it.key) && it.position.0 > query.meta.key.0)?))
    });
    let notice = |(text, vocabulary): (&String, &EntryMetadata)| Event {
        label: snapshot.join_labels(&query.meta.label, &vocabulary.label),
        ..Event::new(
            EventKind::VocabularyFound,
            &query.meta.id,
            &query.meta.owner,
            Content::new("application/json", text.clone()),
        )
    };
    new.map(notice).collect()
}
