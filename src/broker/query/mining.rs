//! Proposing fuzzy terms, such as "cheap" and "dear", for a numeric field.
//!
//! The field's values are gathered from past events and from the bounds in subscriptions' filters. [`find_clusters`]
//! groups them on a worker, and each cluster becomes one term. Nothing is stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::QueryService;
use crate::engine::access::Principal;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, EvalContext, Region};
use crate::engine::routing::{HistoryOutcome, VisibleRegistry};
use crate::engine::scalar::Scalar;
use crate::engine::schema::{MAX_CLUSTERS, MIN_CLUSTER_SAMPLES, find_clusters, visit_values};
use crate::model::forms::SubscriptionForm;
use crate::model::{Error, Id, Kind, Limits, Result, Terms, VocabularyKind};
use crate::storage::{EventRange, Page};

const MAX_READ_TIME: Duration = Duration::from_secs(30);
const MAX_VALUES: usize = 1_000_000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Mining)]
pub struct MiningRequest {
    /// The names of the terms, from the lowest to the highest. If they are given, the gateway looks for exactly that
    /// many terms.
    #[schema(examples(json!(["cheap", "fair", "dear"])))]
    names: Option<Vec<String>>,
    /// Only events from this time on. Give an RFC 3339 time, or an ISO 8601 duration that is counted back from the
    /// present.
    since: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Mined)]
pub struct MinedTerms {
    /// The proposed terms, from the lowest to the highest. It is empty if the values do not fall into such clusters.
    #[schema(value_type = std::collections::BTreeMap<String, [f64; 4]>)]
    terms: Terms,
    /// How many of the values belong to each term.
    #[schema(value_type = std::collections::BTreeMap<String, usize>)]
    counts: indexmap::IndexMap<String, usize>,
    /// How many values came from events. `from_subscriptions` counts those that came from subscriptions.
    from_events: usize,
    from_subscriptions: usize,
    /// Says why there are no terms, or that not all events were read.
    warnings: Vec<String>,
}

/// The values of one field in past events.
struct EventValues {
    numbers: Vec<f64>,
    /// False if reading stopped at a limit before the last event.
    is_complete: bool,
}

/// The names of `count` terms from the lowest to the highest, for a request that gives none.
fn default_names(count: usize) -> Vec<String> {
    let names: &[&str] = match count {
        2 => &["low", "high"],
        3 => &["low", "medium", "high"],
        4 => &["very low", "low", "high", "very high"],
        5 => &["very low", "low", "medium", "high", "very high"],
        _ => return (1..=count).map(|number| format!("level {number}")).collect(),
    };
    names.iter().map(|name| (*name).to_owned()).collect()
}

/// The single number by which a value is clustered. Clustering squares the numbers, so one that would overflow is left
/// out.
fn typical_value(value: &serde_json::Value) -> Option<f64> {
    Some(Scalar::of_json(value)?.to_uncertain()?.typical()).filter(|number| number.abs() < 1e150)
}

/// One value for each visible subscription whose filter bounds the field: the middle of its range, or its only bound.
fn values_from_subscriptions(visible: &VisibleRegistry<'_>, vocabulary: &Id, field: &str, limits: &Limits) -> Vec<f64> {
    let snapshot = visible.snapshot;
    let mut budgets = OwnerBudgets::new(limits);
    let knowledge = snapshot.knowledge.view_of(&visible.reader);
    let context = EvalContext {
        parties: [Availability::Pending; 4],
        ..EvalContext::new(&knowledge, Availability::Pending, None)
    };
    let referrers = snapshot
        .referrers(Kind::Vocabulary, vocabulary)
        .filter(|(kind, id)| *kind == Kind::Subscription && visible.is_visible(*kind, id));
    let middles = referrers.filter_map(|(_, id)| snapshot.subscriptions.table.get(id)).filter_map(|entry| {
        let filter =
            entry.spec.plan.filter.as_ref().filter(|filter| filter.paths.applies_to_vocabulary(Some(vocabulary)))?;
        let extent = budgets
            .evaluate(&entry.meta.owner, || filter.narrow(&Region::everything(), &context, None).field_extents())
            .ok()?
            .remove(field)?;
        [extent.min, extent.max].iter().flatten().filter_map(serde_json::Value::as_f64).reduce(f64::midpoint)
    });
    middles.collect()
}

impl QueryService {
    /// Proposes terms for a field of a data vocabulary, from the events that a query of the caller's would find.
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
            return Err(Error::invalid(format!("give from 1 to {MAX_CLUSTERS}, all different")).in_field("names"));
        }
        let snapshot = self.replica.fresh().await?;
        snapshot.vocabularies.require(vocabulary)?;
        snapshot
            .visible_to(snapshot.access.caller_reader(caller))
            .vocabulary_of_kind(vocabulary, VocabularyKind::Data)?
            .check_numeric(&field)?;
        let EventValues { mut numbers, is_complete } =
            self.values_from_events(caller, vocabulary, &field, since).await?;
        let miner = caller.name();
        let caller = caller.clone();
        let vocabulary = vocabulary.clone();
        let limits = self.replica.limits;
        let from_events = numbers.len();
        let mine = move || {
            numbers.extend(values_from_subscriptions(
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
            let unread = (!is_complete).then(|| "only the earliest events were read; `since` starts later".to_owned());
            let named: Vec<_> = names.unwrap_or_else(|| default_names(found.len())).into_iter().zip(&found).collect();
            Ok(MinedTerms {
                terms: named.iter().map(|(name, (shape, _))| (name.clone(), *shape)).collect(),
                counts: named.into_iter().map(|(name, (_, count))| (name, *count)).collect(),
                from_events,
                from_subscriptions: total - from_events,
                warnings: found.is_empty().then_some(why_none).into_iter().chain(unread).collect(),
            })
        };
        self.workers.run(miner, mine).await
    }

    /// Reads the field from past events. An uncertain value counts as its middle, and a term's name does not count.
    async fn values_from_events(
        &self,
        caller: &Principal,
        vocabulary: &Id,
        field: &str,
        since: Option<String>,
    ) -> Result<EventValues> {
        let quoted: Vec<_> = field.split('.').map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect();
        let form = SubscriptionForm {
            vocabulary: Some(vocabulary.clone()),
            select: Some(vec![quoted.join(".")]),
            ..SubscriptionForm::default()
        };
        let matcher = self.history_matcher(caller, form, None).await?;
        let deadline = Instant::now() + MAX_READ_TIME;
        let mut range = EventRange { only_current_records: false, ..EventRange::parse(&since, &None)? };
        let mut numbers = Vec::new();
        loop {
            let Page { items: events, has_more } =
                self.replica.history.events_in(range, &Default::default(), &matcher.snapshot).await?;
            range.after = events.last().map_or(range.after, |(position, routed)| (routed.event.time, *position));
            let matcher = Arc::clone(&matcher);
            let field = field.to_owned();
            let read = move || {
                let mut numbers = Vec::new();
                for (position, routed) in events {
                    let HistoryOutcome::Found(found) = matcher.query_event(position, routed, None)? else { continue };
                    for queued in found {
                        let mut record = serde_json::from_slice(&queued.data.bytes).map_err(Error::internal)?;
                        visit_values(&mut record, &field, &mut |value| {
                            numbers.extend(typical_value(value));
                            Ok(())
                        })?;
                    }
                }
                Ok(numbers)
            };
            numbers.extend(self.workers.run(caller.name(), read).await?);
            if !has_more || numbers.len() >= MAX_VALUES || Instant::now() > deadline {
                return Ok(EventValues { numbers, is_complete: !has_more });
            }
        }
    }
}
