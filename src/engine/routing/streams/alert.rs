//! Processing the inputs of an alert: each goes to the tracker, and each of its messages becomes an event.

use std::sync::Arc;

use super::step::{LATE, StoredInput, StreamContext, StreamFault, StreamOutput};
use crate::engine::patterns::{
    AlertContext, AlertMessage, AlertPartition, AlertRecord, AlertRow, AlertTracker, InputState, Restriction,
};
use crate::engine::routing::dispatch::RoutedEvent;
use crate::engine::routing::entries::SubscriptionEntry;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{
    Audience, DeliveryFact, DeliveryRecord, EntryMetadata, Event, EventKind, Id, Key, Label, Limits, Position,
    RecordChange, StreamInput, Timestamp, now,
};

impl Snapshot {
    pub(super) fn alert_context<'a>(&'a self, limits: &'a Limits) -> AlertContext<'a> {
        let (messages, pane_links, lost_windows) = Default::default();
        AlertContext {
            knowledge: self.knowledge.common(),
            policy: &self.access.policy,
            limits,
            messages,
            pane_links,
            lost_windows,
        }
    }

    /// Applies to a stored partition of a window that terms may have higher labels now, or that some sources have new
    /// constraints. Returns whether that changes it.
    pub fn restrict_partition(
        &self,
        (subscription, consumer): (Key, Key),
        partition: &mut AlertPartition,
        has_higher_terms: bool,
        constrained: &[&Id],
    ) -> bool {
        let policy = &self.access.policy;
        let highest = if has_higher_terms { self.term_labels.highest(policy) } else { Label::default() };
        let readers = [
            self.subscriptions.table.by_key(subscription).map(|it| &it.meta),
            self.consumers.by_key(consumer).map(|it| &it.meta),
        ];
        let passes = readers.into_iter().flatten().all(|meta| self.access.entry_reader(meta).passes(&highest));
        let of_terms = has_higher_terms.then_some(if passes { Restriction::Label(&highest) } else { Restriction::All });
        let all = of_terms.into_iter().chain(constrained.iter().map(|source| Restriction::Source(source)));
        all.filter(|restriction| partition.restrict(restriction, policy)).count() > 0
    }

    /// Whether any subscription has a `window`.
    pub fn has_windows(&self) -> bool {
        self.subscriptions.processed().any(|entry| entry.spec.plan.alert.as_ref().is_some_and(|it| it.window.is_some()))
    }

    /// The event that carries an alert's message. `None` if its consumer has been deleted. If the message is of the record
    /// `current`, it also gets that one's lifetime, quality and attributes.
    pub(super) fn event_of_message(
        &self,
        message: &AlertMessage,
        subscription: &EntryMetadata,
        current: Option<&Event>,
    ) -> Option<Event> {
        let AlertMessage { consumer, subject, time, data, vocabulary, topic, suppressed, basis, .. } = message;
        let mut event = Event {
            time: Timestamp::from_millisecond(*time).unwrap_or(Timestamp::MAX),
            subject: subject.clone(),
            vocabulary: vocabulary.clone(),
            topic: topic.clone(),
            suppressed: *suppressed,
            priority: basis.priority(),
            label: basis.label.clone(),
            audience: Audience::Consumers([self.consumers.by_key(*consumer)?.meta.id.clone()].into()),
            lineage: Some(basis.lineage().into()),
            ..Event::new(EventKind::Match, &subscription.id, &subscription.owner, data.clone())
        };
        let is_of_one_record = message.panes.is_empty() && message.change != Some(RecordChange::Removed);
        if let Some(record) = current.filter(|record| is_of_one_record && Some(&record.id) == basis.event()) {
            (event.expires, event.quality, event.attributes) =
                (record.expires, record.quality.clone(), record.attributes.clone());
        }
        Some(event)
    }
}

/// The record that an input brings an alert. `None` if its event has been recalled meanwhile.
pub(super) fn alert_record<'a>(position: Position, input: &StreamInput, event: &'a Event) -> Option<AlertRecord<'a>> {
    let row = AlertRow::decode(input.alert_row.as_deref()?).filter(|row| !(row.matches() && event.is_blank()))?;
    Some(AlertRecord { position, consumer: input.consumer, label: input.label.clone(), event, row })
}

/// Runs `work` with a context, and adds the resulting events and faults to the output. `current` is the record that it
/// works on, if any.
pub(super) fn run_alert<T>(
    subscription: &Arc<SubscriptionEntry>,
    current: Option<&Event>,
    StreamContext { snapshot, limits, .. }: &StreamContext<'_>,
    output: &mut StreamOutput,
    work: impl FnOnce(&mut AlertContext<'_>) -> T,
) -> T {
    let meta = &subscription.meta;
    let mut context = snapshot.alert_context(limits);
    let outcome = work(&mut context);
    let derivation = |from: Id, kind, made: &Id, label: &Label| {
        let fact = DeliveryFact::Derivation(made.clone());
        DeliveryRecord { event: from, kind, source: meta.id.clone(), label: label.clone(), time: now(), fact }
    };
    output
        .derivations
        .extend(context.pane_links.into_iter().map(|it| derivation(it.record, EventKind::Pane, &it.pane, &it.label)));
    for (consumer, label, reason) in context.lost_windows {
        output.faults.push(StreamFault { consumer: Some(consumer), ..StreamFault::new(meta.key, reason, &label) });
    }
    for message in context.messages {
        let Some(event) = snapshot.event_of_message(&message, meta, current) else { continue };
        output
            .derivations
            .extend(message.panes.into_iter().map(|pane| derivation(pane, event.kind, &event.id, &event.label)));
        let mut routed = RoutedEvent::new(event, None);
        routed.matched_subscription = Some(Arc::clone(subscription));
        routed.change = message.change;
        routed.labelled_at = Some(message.basis.position());
        output.events.push(routed);
    }
    outcome
}

/// Processes one input. The tracker keeps what it needs of it, so the input is dropped.
pub(super) fn track(
    subscription: &Arc<SubscriptionEntry>,
    tracker: &mut AlertTracker,
    StoredInput { position, input, event, .. }: &StoredInput,
    context: &StreamContext<'_>,
    output: &mut StreamOutput,
) {
    output.input_states.insert(*position, InputState::Dropped);
    let Some(mut record) = alert_record(*position, input, event) else { return };
    let snapshot = context.snapshot;
    // A window may not keep this record to check it later.
    if snapshot.knowledge_positions.reasoning > *position && !snapshot.term_labels.is_empty() {
        record.label = snapshot.join_labels(&record.label, &snapshot.stored_event_label(event, context.limits));
    }
    // While past records are still to come, the time of arrival says nothing of silence.
    let is_live = !(input.is_past || subscription.spec.extras().is_replaying);
    let clock =
        is_live.then(|| record.row.found.unwrap_or(event.received.as_millisecond()).min(now().as_millisecond()));
    let is_in_time = run_alert(subscription, Some(event), context, output, |alert| {
        if let Some(clock) = clock {
            tracker.advance_time(clock, alert);
        }
        tracker.push(&record, clock, alert)
    });
    if !is_in_time {
        output.faults.push(StreamFault::new(subscription.meta.key, LATE, &record.label));
        output.late_labels.push(record.label);
    }
}
