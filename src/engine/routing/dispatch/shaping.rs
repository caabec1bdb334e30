//! Making what a route gets of an event: the subscription's output, or the row for its alert.

use bytes::Bytes;
use serde_json::json;

use super::reasoning::ReasonedContent;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{EvalContext, Filter, Output};
use crate::engine::formats::records::Row;
use crate::engine::knowledge::compose_key;
use crate::engine::patterns::{AlertPlan, AlertRow, RowVerdict};
use crate::engine::routing::entries::SubscriptionEntry;
use crate::engine::routing::routes::CandidateRoute;
use crate::engine::routing::snapshot::Snapshot;
use crate::engine::scalar::Scalar;
use crate::model::{Content, Entry, Event, Fingerprint, NotificationData, RecordChange};

/// As for the key of a record. A subject goes into headers, and into an index of the database.
const MAX_SUBJECT_BYTES: usize = 1024;

/// What a route gets of an event.
#[derive(Clone)]
pub(super) enum Shaped {
    Nothing,
    /// A notification, which has the whole event unless data is given.
    Notification(Option<NotificationData>),
    /// An encoded [`AlertRow`].
    Row(Bytes),
}

/// Shapes one event.
pub(super) struct Shaper<'a, 'b> {
    pub snapshot: &'a Snapshot,
    pub event: &'a Event,
    pub reasoned: &'a ReasonedContent,
    /// Whether the event matches the subscription, as far as is known without a route.
    pub is_match: bool,
    pub budgets: &'a mut OwnerBudgets<'b>,
}

impl Shaper<'_, '_> {
    /// Shapes the event for a subscription. `context` is that of the route, and `restricted` has only the parties that
    /// an output may show. `results` are those of its SELECT or CONSTRUCT. An error makes a dead letter.
    pub(super) fn shape(
        &mut self,
        subscription: &SubscriptionEntry,
        route: &CandidateRoute<'_>,
        [context, restricted]: [&EvalContext<'_>; 2],
        results: &Option<Content>,
    ) -> Result<Shaped, String> {
        let plan = &subscription.spec.plan;
        let data = |this: &mut Self, is_a_change| match &plan.output {
            Some(output) => this.render(subscription, output, restricted, is_a_change).map(Some),
            None => Ok(results.clone().map(NotificationData::Made)),
        };
        let Some(alert) = &plan.alert else {
            return data(self, self.event.subject.is_some()).map(Shaped::Notification);
        };
        let Some(verdict) = self.verdict(subscription, alert, route, context)? else { return Ok(Shaped::Nothing) };
        let mut row = match self.row_in_partition(subscription, alert, verdict, restricted) {
            Ok(row) => row,
            // There can be no such partition, so there is nothing to end.
            Err(_) if matches!(verdict, RowVerdict::Fails | RowVerdict::Clears) => return Ok(Shaped::Nothing),
            Err(reason) => return Err(reason),
        };
        row.record = self.event.subject.as_ref().map(|key| Fingerprint::of(format!("{} {key}", self.event.source)).0);
        if let Some(window) = &alert.window {
            let time = self.event.time.as_millisecond();
            let has_same_names =
                subscription.spec.vocabulary.is_none() || subscription.spec.vocabulary == self.event.vocabulary;
            let published =
                (has_same_names && self.event.content.bytes.contains(&b'[')).then(|| self.reasoned.record()).flatten();
            let read = || window.output.aggregates.iter().map(|it| it.read(restricted, published, time)).collect();
            row.totals = self.budgets.evaluate(&subscription.meta.owner, read)?;
        } else if row.matches()
            && let Some(data) = data(self, verdict == RowVerdict::Holds)?
        {
            row.set_data(&data);
        }
        Ok(Shaped::Row(row.encode()))
    }

    /// Applies a subscription's output to the event.
    fn render(
        &mut self,
        Entry { meta, spec }: &SubscriptionEntry,
        output: &Output,
        context: &EvalContext<'_>,
        is_a_change: bool,
    ) -> Result<NotificationData, String> {
        let target = spec.extras().deliver_as.as_ref();
        let names = target.or(spec.vocabulary.as_ref());
        let published =
            (names.is_none() || names == self.event.vocabulary.as_ref()).then(|| self.reasoned.record()).flatten();
        let vocabulary = names.and_then(|id| self.snapshot.vocabulary(id));
        let mut content = |change| {
            let apply = || output.apply(context, change, published, vocabulary.map(|it| &it.outline));
            let data = self.budgets.evaluate(&meta.owner, apply)?;
            let Some(id) = target else { return Ok(Content::json(&data)) };
            let vocabulary =
                vocabulary.ok_or_else(|| format!("the vocabulary `{id}` of `deliver_as` has been deleted"))?;
            let record = vocabulary.with_validator(|accept| accept(Row::from_json(data)?));
            let record = record.map_err(|error| format!("the record does not fit `deliver_as`: {error}"))?;
            Ok::<_, String>(Content::record_in(id, &record.into()))
        };
        if !(output.uses_change && is_a_change) {
            return content(None).map(NotificationData::Made);
        }
        let [added, changed, removed] = RecordChange::ALL.map(|change| content(Some(change)));
        Ok(NotificationData::MadeByChange([added?, changed?, removed?].into()))
    }

    /// What the event says of an alert's partition. `None` if it says nothing, as a record does that lacks the fields
    /// which the filter reads.
    fn verdict(
        &mut self,
        Entry { meta, spec }: &SubscriptionEntry,
        alert: &AlertPlan,
        route: &CandidateRoute<'_>,
        context: &EvalContext<'_>,
    ) -> Result<Option<RowVerdict>, String> {
        let (event, plan, is_match) = (self.event, &spec.plan, self.is_match);
        let is_decided = is_match && plan.filter.as_ref().is_none_or(|filter| !filter.paths.mentions_a_party());
        if is_decided {
            return Ok(Some(alert.verdict_on_match(event)));
        }
        let hidden = route.parties_hidden_from(meta, spec);
        let needs_record = !plan.needs_no_record_in(event);
        let [passes, clears] = [plan.filter.as_deref(), alert.clear.as_ref()].map(|filter| {
            let verdict =
                |filter| self.budgets.evaluate(&meta.owner, || Filter::verdict(filter, hidden, context, needs_record));
            filter.map(verdict).transpose()
        });
        let passes = passes?.unwrap_or(Some(true));
        let is_unknown = passes.is_none() || (passes == Some(true) && plan.area.is_some() && event.area.is_none());
        Ok(match clears? {
            _ if is_match && passes == Some(true) => Some(alert.verdict_on_match(event)),
            _ if !alert.needs_failing(event, true) => None,
            Some(Some(true)) => Some(RowVerdict::Clears),
            // A keyed record is all that its source knows, so what it lacks does not hold.
            _ if is_unknown && event.subject.is_none() => None,
            Some(_) => Some(RowVerdict::Fails),
            None => Some(RowVerdict::Clears),
        })
    }

    /// The event's row, with nothing but its partition and its verdict.
    fn row_in_partition(
        &mut self,
        subscription: &SubscriptionEntry,
        alert: &AlertPlan,
        verdict: RowVerdict,
        context: &EvalContext<'_>,
    ) -> Result<AlertRow, String> {
        if alert.by.is_empty() {
            let key = self.event.subject.clone();
            let name = key.as_ref().map(|key| json!({self.event.source.as_str(): key}).to_string());
            return Ok(AlertRow::new(name.unwrap_or_default(), key, verdict));
        }
        let text =
            |value: Scalar| if let Scalar::Number(number) = value { number.canonical() } else { value.to_string() };
        let read = || Vec::from_iter(alert.by.iter().map(|it| it.values(context).into_iter().next().map(text)));
        let values = self.budgets.evaluate(&subscription.meta.owner, read)?;
        let subject = compose_key(&Vec::from_iter(values.iter().map(|value| value.as_deref().unwrap_or_default())));
        if subject.len() > MAX_SUBJECT_BYTES || subject.contains(char::is_control) {
            return Err("the values of `by` must have at most 1,024 bytes, and no control character".to_owned());
        }
        Ok(AlertRow::new(json!(values).to_string(), Some(subject).filter(|it| !it.is_empty()), verdict))
    }
}
