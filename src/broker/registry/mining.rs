//! Proposing a field's fuzzy terms from past events and from what subscriptions ask for.

use std::time::{Duration, Instant};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::history::span_of;
use super::{Registry, SubscriptionForm};
use crate::engine::access::Principal;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, EvalContext, Region};
use crate::engine::routing::{HistoryOutcome, VisibleRegistry};
use crate::engine::scalar::Scalar;
use crate::engine::schema::{MAX_CLUSTERS, MIN_CLUSTER_SAMPLES, find_clusters, visit_values};
use crate::model::{Error, Id, Kind, Limits, Result, Terms, VocabularyKind};
use crate::storage::EventRange;

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_NUMBERS: usize = 1_000_000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Mining)]
pub struct MiningRequest {
    /// From the lowest term to the highest. With them, that many terms are sought.
    #[schema(examples(json!(["cheap", "fair", "dear"])))]
    names: Option<Vec<String>>,
    /// Only events from then on: an RFC 3339 time, or an ISO 8601 duration ago.
    since: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Mined)]
pub struct MinedTerms {
    /// From the lowest to the highest. It is empty if the data has no such structure.
    #[schema(value_type = std::collections::BTreeMap<String, [f64; 4]>)]
    terms: Terms,
    /// How many of the values each term has.
    #[schema(value_type = std::collections::BTreeMap<String, usize>)]
    counts: indexmap::IndexMap<String, usize>,
    /// How many values came from events, and how many from subscriptions.
    from_events: usize,
    from_subscriptions: usize,
    /// Why there are no terms, or that not all was read.
    warnings: Vec<String>,
}

fn usual_names(count: usize) -> Vec<String> {
    let names: &[&str] = match count {
        2 => &["low", "high"],
        3 => &["low", "medium", "high"],
        4 => &["very low", "low", "high", "very high"],
        5 => &["very low", "low", "medium", "high", "very high"],
        _ => return (1..=count).map(|number| format!("level {number}")).collect(),
    };
    names.iter().map(|name| (*name).to_owned()).collect()
}

/// Clustering squares the numbers, so one that would then overflow is left out.
fn typical(value: &serde_json::Value) -> Option<f64> {
    Some(Scalar::of_json(value)?.to_uncertain()?.typical()).filter(|number| number.abs() < 1e150)
}

/// For each subscription that bounds the field: the middle of its range, or its one bound.
fn asked_for(seen: &VisibleRegistry<'_>, vocabulary: &Id, field: &str, limits: &Limits) -> Vec<f64> {
    let snapshot = seen.snapshot;
    let mut purse = OwnerBudgets::new(limits);
    let situation = EvalContext {
        parties: [Availability::Pending; 4],
        ..EvalContext::new(&snapshot.knowledge, Availability::Pending, None)
    };
    let users = snapshot
        .referrers(Kind::Vocabulary, vocabulary)
        .filter(|(kind, id)| *kind == Kind::Subscription && seen.is_visible(*kind, id));
    let middles = users.filter_map(|(_, id)| snapshot.subscriptions.table.get(id)).filter_map(|entry| {
        let filter =
            entry.spec.plan.filter.as_ref().filter(|filter| filter.paths.applies_to_vocabulary(Some(vocabulary)))?;
        let extent = purse
            .evaluate(&entry.meta.owner, || filter.narrow(&Region::everything(), &situation, None).field_extents())
            .ok()?
            .remove(field)?;
        [extent.min, extent.max].iter().flatten().filter_map(serde_json::Value::as_f64).reduce(f64::midpoint)
    });
    middles.collect()
}

impl Registry {
    /// It stores nothing, and reads the events that a query of the caller's would find.
    pub async fn mine_terms(
        &self,
        caller: &Principal,
        vocabulary: &Id,
        field: String,
        MiningRequest { names, since }: MiningRequest,
    ) -> Result<MinedTerms> {
        caller.require_role_for(Kind::Vocabulary)?;
        if names.as_ref().is_some_and(|names| {
            !(1..=MAX_CLUSTERS).contains(&names.len()) || IndexSet::<_>::from_iter(names).len() < names.len()
        }) {
            return Err(Error::invalid(format!("`names`: give from 1 to {MAX_CLUSTERS}, all different")));
        }
        let snapshot = self.replica.fresh().await?;
        snapshot.vocabularies.require(vocabulary)?;
        snapshot
            .visible_to(snapshot.access.caller_reader(caller))
            .vocabulary_of_kind(vocabulary, VocabularyKind::Data)?
            .check_numeric(&field)?;
        let (mut numbers, is_whole) = self.past_values(caller, vocabulary, &field, since).await?;
        let caller = caller.clone();
        let vocabulary = vocabulary.clone();
        let limits = self.replica.limits;
        let from_events = numbers.len();
        let mine = move || {
            numbers.extend(asked_for(
                &snapshot.visible_to(snapshot.access.caller_reader(&caller)),
                &vocabulary,
                &field,
                &limits,
            ));
            let total = numbers.len();
            let wanted = names.as_ref().map(Vec::len);
            let mut found = if total < MIN_CLUSTER_SAMPLES { Vec::new() } else { find_clusters(numbers, wanted) };
            let is_as_wanted = wanted.map_or(found.len() > 1, |wanted| wanted == found.len());
            if !is_as_wanted {
                found.clear();
            }
            let why_none = match wanted {
                _ if total < MIN_CLUSTER_SAMPLES => {
                    format!("there are {total} values that the caller may see, and terms need {MIN_CLUSTER_SAMPLES}")
                }
                Some(count) => format!(
                    "the values do not fall into {count} clusters; leave `names` out to learn how many there are"
                ),
                None => "the data has no such structure: the values do not fall into separate clusters".to_owned(),
            };
            let unread = (!is_whole).then(|| "only the earliest events were read; `since` starts later".to_owned());
            let named: Vec<_> = names.unwrap_or_else(|| usual_names(found.len())).into_iter().zip(&found).collect();
            Ok(MinedTerms {
                terms: named.iter().map(|(name, (shape, _))| (name.clone(), *shape)).collect(),
                counts: named.into_iter().map(|(name, (_, count))| (name, *count)).collect(),
                from_events,
                from_subscriptions: total - from_events,
                warnings: found.is_empty().then_some(why_none).into_iter().chain(unread).collect(),
            })
        };
        self.workers.run(mine).await
    }

    /// With whether that is all. An uncertain value counts as its middle, and a term's name not at all.
    async fn past_values(
        &self,
        caller: &Principal,
        vocabulary: &Id,
        field: &str,
        since: Option<String>,
    ) -> Result<(Vec<f64>, bool)> {
        let mut form = SubscriptionForm::default();
        let quoted: Vec<_> = field.split('.').map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect();
        form.vocabulary = Some(vocabulary.clone());
        form.select = Some(vec![quoted.join(".")]);
        let recall = self.recall(caller, form, None).await?;
        let deadline = Instant::now() + PATIENCE;
        let mut span = EventRange { only_current_records: false, ..span_of(&since, &None)? };
        let mut numbers = Vec::new();
        loop {
            let (events, has_more) = self.replica.store.events_in(span, &recall.snapshot).await?;
            span.after = events.last().map_or(span.after, |(position, routed)| (routed.event.time, *position));
            let recall = std::sync::Arc::clone(&recall);
            let field = field.to_owned();
            let read = move || {
                let mut numbers = Vec::new();
                for (position, routed) in events {
                    let HistoryOutcome::Found(found) = recall.query_event(position, routed, None)? else { continue };
                    for queued in found {
                        let mut record = serde_json::from_slice(&queued.data.bytes).map_err(Error::internal)?;
                        visit_values(&mut record, &field, &mut |value| {
                            numbers.extend(typical(value));
                            Ok(())
                        })?;
                    }
                }
                Ok(numbers)
            };
            numbers.extend(self.workers.run(read).await?);
            if !has_more || numbers.len() >= MAX_NUMBERS || Instant::now() > deadline {
                return Ok((numbers, !has_more));
            }
        }
    }
}
